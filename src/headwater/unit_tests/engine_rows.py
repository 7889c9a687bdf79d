"""Writes a test's given rows for the model's own engine, in that engine's types."""

from __future__ import annotations

import re

from sqlglot import exp

from headwater.compiler.model_sql import no_rows
from headwater.engines.protocol import Session
from headwater.project.settings.fields import YamlNode
from headwater.sql.dialects import dialect_facts
from headwater.sql.parsing.parser import dialect_named
from headwater.sql.transpile.transpiler import transpile_type
from headwater.sql.types import SqlType, sql_type
from headwater.unit_tests.cells import as_written
from headwater.unit_tests.column_types import Types
from headwater.unit_tests.given import GivenTable

_DOCUMENTS = ("json", "variant", "object", "array")


def given_on_engine(session: Session, table: GivenTable, own_types: Types) -> str:
    """Return a query for a table's rows. A column that is not in `own_types` has the type that its values suggest."""
    types = {
        name: own_types.get(name) or (transpile_type(type_, "duckdb", session.dialect) if type_ else None)
        for name, type_ in table.types.items()
    }
    if not table.rows:
        return no_rows(types, session.quote)
    selects = (
        ", ".join(
            f"{_value(session, row.get(name.lower()), sql_type(type_)) if type_ else 'NULL'} AS {session.quote(name)}"
            for name, type_ in types.items()
        )
        for row in table.rows
    )
    # The limit keeps Postgres from computing with a lone row's values before it has filtered the row out.
    return " UNION ALL ".join(f"SELECT {each or 'NULL'}" for each in selects) + f" LIMIT {len(table.rows)}"


def _value(session: Session, cell: YamlNode | None, type_: SqlType) -> str:
    if cell is None or cell.value is None:
        return f"CAST(NULL AS {type_.text})"
    text = session.literal(as_written(cell))
    if isinstance(cell.value, list) and (element := type_.element):
        items = ", ".join(_value(session, item, element) for item in cell.value)
        text = dialect_facts(session.dialect).list_literal.format(items)
    elif isinstance(cell.value, dict) and (fields := type_.fields):
        members = {name.lower(): member for name, member in cell.value.items()}
        values = {name: exp.var(_value(session, members.get(name.lower()), each)) for name, each in fields.items()}
        struct = exp.Struct(
            expressions=[exp.PropertyEQ(this=exp.to_identifier(n), expression=v) for n, v in values.items()]
        )
        text = dialect_named(session.dialect).generate(struct)
    elif type_.name == "bytea":
        # A test writes a byte as DuckDB prints it.
        pieces = re.findall(r"\\x([0-9a-fA-F]{2})|(.)", cell.written, re.S)
        text = session.literal("\\x" + "".join(byte or plain.encode().hex() for byte, plain in pieces))
    elif type_.name in _DOCUMENTS and session.dialect not in ("duckdb", "postgres"):
        return f"PARSE_JSON({text})"
    return f"CAST({text} AS {type_.text})"
