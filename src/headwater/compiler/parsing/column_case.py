"""Lets a dialect that ignores letter case read mixed-case columns on an engine that does not."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from headwater.lineage.values import QueryTrace, TableSchema
from headwater.sql.dialects import dialect_facts


def spellings_of(schemas: Iterable[TableSchema], dialect: str, engine_dialect: str) -> dict[str, str]:
    """Return the parents' columns that the engine would not find unquoted, by their names in lower case."""
    if dialect == engine_dialect or not dialect_facts(engine_dialect).folds_case:
        return {}
    names = {name for schema in schemas for name in schema.columns}
    return {name.lower(): name for name in sorted(names) if name.lower() not in names}


def respelled(trace: QueryTrace, spellings: Mapping[str, str]) -> QueryTrace:
    columns = tuple(replace(column, name=spellings.get(column.name.lower(), column.name)) for column in trace.columns)
    return replace(trace, columns=columns)


def without_case(trace: QueryTrace) -> QueryTrace:
    return replace(
        trace, columns=tuple(replace(column, spelled="") if column.spelled else column for column in trace.columns)
    )
