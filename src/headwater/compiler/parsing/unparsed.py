"""A query that its engine accepts and the parser refuses. It is built as if it said `parse: false`."""

from __future__ import annotations

import re

from msgspec.structs import replace

from headwater.errors import Problem
from headwater.graph.graph import Node
from headwater.project.model import THIS, Model
from headwater.sql.text import Hole, SqlError, TableName
from headwater.sql.tokens.lexer import code_tokens, split_statements
from headwater.sql.tokens.splice_unparsed import mentions
from headwater.sql.tokens.word_scan import name_parts, scan

_NAME = r'(?:\w+|"[^"]+")'
_ROW_TYPE = re.compile(rf"{_NAME}\.{_NAME}|(?<=setof ){_NAME}|{_NAME}(?=\s*%\s*rowtype)", re.IGNORECASE)
_DECLARATIONS = re.compile(r"\bdeclare\b.*?\bbegin\b", re.IGNORECASE | re.DOTALL)


def as_unparsed(model: Model) -> Model:
    return replace(model, settings=replace(model.settings, parse=False))


def queries_of(model: Model) -> list[str]:
    """Return each rendering without its semicolon, or none at all unless each is one statement that only reads."""
    from headwater.sql.effects.writes import require_only_reads

    found = []
    for sql in filter(None, (model.sql, model.incremental_sql)):
        statements = split_statements(code_tokens(sql, model.dialect))
        if len(statements) != 1:
            return []
        try:
            require_only_reads(sql, model.dialect)
        except SqlError:
            return []
        found.append(sql[: statements[0][-1].end])
    return found


def likely_tables(model: Model) -> tuple[TableName, ...]:
    """Return every name that may be a table's. Most that are not will mean nothing to the project."""
    found = {
        mention.table: TableName(mention.table, mention.span)
        for sql in filter(None, (model.sql, model.incremental_sql))
        for mention in mentions(sql, model.dialect, sorted(scan(sql, model.dialect).reads))
    }
    return tuple(name for parts, name in found.items() if parts[-1] != THIS)


def likely_row_types(model: Model) -> tuple[TableName, ...]:
    """Return the names that a Postgres function may use for the type of a table's rows, or of one of its columns."""
    if model.function is None or model.dialect != "postgres":
        return ()
    declared = _DECLARATIONS.findall(model.sql) if model.function.language == "plpgsql" else []
    names = {name_parts(found) for text in (model.function.before, *declared) for found in _ROW_TYPE.findall(text)}
    return tuple(TableName(name, model.function.body) for name in sorted(names))


def row_types_in_head(node: Node) -> list[Hole]:
    """Return where a Postgres function's parameters and result take a type from one of its parents."""
    model = node.model
    if model is None or model.function is None or model.dialect != "postgres":
        return []
    tables = (parts for parts, _ in node.bindings if parts[0])
    return [Hole(each.span, each.table) for each in mentions(model.function.before, model.dialect, tables)]


def assumed_warning(syntax_error: Problem) -> Problem:
    """Return what takes the place of the parser's error."""
    return replace(
        syntax_error,
        severity="warning",
        message="the engine accepts this syntax, but Headwater cannot trace it, "
        "so each column is taken to come from all columns of the tables that the query names",
        hint="for exact lineage, write it another way; to silence this, set `parse: false` and `depends_on`",
    )
