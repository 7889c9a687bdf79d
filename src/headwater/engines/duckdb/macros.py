"""Reads the user's macros and types from DuckDB's catalog."""

from __future__ import annotations

import re

from headwater.engines.protocol import EngineError, Session
from headwater.sql.effects.user_functions import UserFunction


def macros(session: Session) -> list[UserFunction]:
    """Return each overload. A function that a program has registered has no body."""
    found = session.query(
        "SELECT schema_name, function_name, function_type, macro_definition, "
        "in_search_path(database_name, schema_name) FROM duckdb_functions() WHERE NOT internal"
    ).rows
    changing_rows = _changing_rows(session) if found else set()
    functions = []
    for schema, name, kind, body, on_path in found:
        signatures = _signatures(session, schema, name, kind) if body else ""
        changes_rows = kind != "table_macro" and not changing_rows.isdisjoint(_calls(body or ""))
        text = body and f"{body}\n;{' '.join(re.findall(r':= (.*)', signatures))}"
        functions.append(
            UserFunction(schema.lower(), name.lower(), f"{signatures} {body}", text, changes_rows, on_path)
        )
    return functions


def types(session: Session) -> list[UserFunction]:
    """Return each type, with what it stands for."""
    found = session.query(
        "SELECT schema_name, type_name, in_search_path(database_name, schema_name) FROM duckdb_types() "
        "WHERE NOT internal AND database_name = current_database()"
    ).rows
    casts = (f"CAST(NULL AS {session.qualify_schema(schema)}.{session.quote(name)})" for schema, name, _ in found)
    meanings = session.describe(f"SELECT {', '.join(casts)}") if found else []
    return [
        UserFunction(schema.lower(), name.lower(), meaning.type, "", on_path=on_path, is_type=True)
        for (schema, name, on_path), meaning in zip(found, meanings, strict=True)
    ]


def _changing_rows(session: Session) -> set[str]:
    """Return the names of aggregates, window functions and `unnest`, and of the built-in macros that call one."""
    found = session.query(
        "SELECT DISTINCT function_name, macro_definition FROM duckdb_functions() "
        "WHERE internal AND function_type IN ('aggregate', 'window', 'macro')"
    ).rows
    names = {"unnest", "unlist", *(name for name, body in found if body is None)}
    while more := {name for name, body in found if name not in names and not names.isdisjoint(_calls(body))}:
        names |= more
    return names


def _calls(body: str) -> list[str]:
    return re.findall(r'(\w+)"?\(', body.lower())


def _signatures(session: Session, schema: str, name: str, kind: str) -> str:
    """Return a macro's parameters with their defaults, which only the error for a wrong call lists."""
    call = f"{session.qualify_schema(schema)}.{session.quote(name)}(headwater_no_such_parameter := 1)"
    try:
        session.describe(f"SELECT * FROM {call}" if kind == "table_macro" else f"SELECT {call}")
    except EngineError as failure:
        return "\n".join(line.strip() for line in failure.message.split("\n") if line.startswith("\t"))
    return ""
