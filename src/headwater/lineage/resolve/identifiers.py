"""Turns an identifier of the syntax tree into a column's name."""

from __future__ import annotations

from msgspec.structs import replace
from sqlglot import exp

from headwater.lineage.resolve.resolved import RelationField, Value
from headwater.sql.dialects.facts import DialectFacts


def display_name(identifier: exp.Expr) -> str:
    """Return a quoted name as it is written, any other in lower case."""
    text: str = identifier.name
    return text if identifier.args.get("quoted") or identifier.is_string else text.lower()


def named_field(identifier: exp.Expr, value: Value, dialect: DialectFacts, *, is_alias: bool = True) -> RelationField:
    """Return the value under that name. In DuckDB, a column that is only referred to keeps its own letter case."""
    if is_alias or (not dialect.keeps_source_case and dialect.column_case in ("ignored", "kept")):
        spelled = "" if identifier.name.islower() else identifier.name
        value = value if spelled == value.spelled else replace(value, spelled=spelled)
    if (
        dialect.column_case in ("ignored", "lower")
        and type(identifier) is exp.Identifier
        and not identifier.args.get("quoted")
    ):
        written = identifier.args["this"]
        name = written.lower()
        return RelationField(name, name, value, written=written if dialect.column_case == "ignored" else "")
    return RelationField(display_name(identifier), dialect.key(identifier), value)
