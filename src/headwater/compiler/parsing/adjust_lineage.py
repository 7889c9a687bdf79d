"""Adjusts a query's lineage to what its template and its settings add."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from itertools import takewhile
from typing import TypeVar

from msgspec.structs import replace

from headwater.digests import digest
from headwater.graph.graph import Node
from headwater.lineage.paths import ANY_KEY, paths_of_both
from headwater.lineage.values import ROLES, ROW_ROLES, BaseColumn, BaseColumns, ColumnTrace, QueryTrace, RowsTrace
from headwater.project.model import THIS, Model
from headwater.project.templates.render import PLACEHOLDER_NOW
from headwater.sql.columns import spellings
from headwater.sql.effects.volatile_functions import mentions_chance, mentions_clock
from headwater.sql.tokens.word_scan import scan

_Trace = TypeVar("_Trace", ColumnTrace, RowsTrace)


def merge_traces(traces: Sequence[QueryTrace]) -> QueryTrace:
    """Return the lineage of a table that any of these queries may write. Columns match by name."""
    columns = {column.name: column for column in traces[0].columns}
    rows = traces[0].rows
    for trace in traces[1:]:
        rows = _merged(rows, trace.rows, ROW_ROLES)
        for column in trace.columns:
            if (first := columns.get(column.name)) is None:
                columns[column.name] = replace(column, span=None)
            else:
                kinds = {first.kind, column.kind}
                kind = first.kind if len(kinds) == 1 else "aggregated" if "aggregated" in kinds else "transformed"
                members = first.members if first.members == column.members else ()
                columns[column.name] = replace(_merged(first, column, ROLES), kind=kind, members=members)
    return traces[0] if len(traces) == 1 else QueryTrace(tuple(columns.values()), rows)


def without_this(trace: QueryTrace) -> QueryTrace:
    """Replace columns of the model's own table by their origins, since it holds what the query wrote before."""
    if THIS not in trace.rows.tables and not any(THIS in column.tables for column in trace.columns):
        return trace
    by_name = {column.name: column for column in trace.columns}

    def followed(columns: BaseColumns) -> BaseColumns:
        found: set[BaseColumn] = set()
        waiting = list(columns)
        while waiting:
            if (base := waiting.pop()) not in found:
                found.add(base)
                if base[0] == THIS:
                    own = [by_name[base[1]]] if base[1] in by_name else trace.columns if base[1] == "*" else ()
                    waiting += [origin for column in own for origin in column.origins]
        return tuple(sorted(base for base in found if base[0] != THIS))

    def cleared(part: _Trace, roles: Iterable[str]) -> _Trace:
        tables = tuple(table for table in part.tables if table != THIS)
        paths = tuple(each for each in part.paths if not _reads_this(part, [each.role]))
        return replace(part, tables=tables, paths=paths, **{role: followed(getattr(part, role)) for role in roles})

    def cleared_column(column: ColumnTrace) -> ColumnTrace:
        result = cleared(column, ROLES)
        if THIS not in column.tables and not _reads_this(column, ROLES):
            return result
        # Each field of what was written before may hold any of those origins.
        return replace(result, members=(replace(result, name=ANY_KEY, members=()),))

    return QueryTrace(tuple(map(cleared_column, trace.columns)), cleared(trace.rows, ROW_ROLES))


def _reads_this(part: ColumnTrace | RowsTrace, roles: Iterable[str]) -> bool:
    return any(table == THIS for role in roles for table, _ in getattr(part, role))


def only_from(trace: QueryTrace, tables: Container[str]) -> QueryTrace:
    """Drop what the trace reads from other tables than these, such as an unknown one or one that closes a cycle."""

    def cleared(part: _Trace, roles: Iterable[str]) -> _Trace:
        sets = {role: tuple(base for base in getattr(part, role) if base[0] in tables) for role in roles}
        return replace(part, tables=tuple(table for table in part.tables if table in tables), **sets)

    columns = tuple(replace(cleared(column, ROLES), members=()) for column in trace.columns)
    return QueryTrace(columns, cleared(trace.rows, ROW_ROLES))


def with_written_keys(trace: QueryTrace, text: str) -> QueryTrace:
    """Cut each path at the first key that a model's file does not hold, since a template may have made it of a secret.

    A struct with such a key counts as one whole.
    """
    folded = text.lower()

    def is_written(key: str) -> bool:
        return key == ANY_KEY or key.lower() in folded

    def cut(part: _Trace) -> _Trace:
        paths = {replace(each, path=tuple(takewhile(is_written, each.path))) for each in part.paths}
        return replace(part, paths=tuple(sorted(paths))) if paths else part

    def cut_column(column: ColumnTrace) -> ColumnTrace:
        members = column.members if all(is_written(member.name) for member in column.members) else ()
        return replace(cut(column), members=tuple(map(cut_column, members)))

    return replace(trace, columns=tuple(map(cut_column, trace.columns)), rows=cut(trace.rows))


def at_another_time(sql: str) -> str:
    """Move the clock on in SQL that was rendered with placeholders."""
    date, time = PLACEHOLDER_NOW.isoformat(" ").split()
    return sql.replace(date, "1982-03-06").replace(time, "19:10:11")


def with_clock(trace: QueryTrace, later: QueryTrace) -> QueryTrace:
    """Mark what differs at another time. If nothing does, the template reworked the clock, and all may differ."""

    def marked(part: _Trace, differs: bool) -> _Trace:
        return replace(part, volatile=True, reads_clock=True) if differs else part

    columns = tuple(
        marked(now, now.digest != then.digest) for now, then in zip(trace.columns, later.columns, strict=True)
    )
    rows = marked(trace.rows, trace.rows.digest != later.rows.digest or columns == trace.columns)
    return replace(trace, columns=columns, rows=rows)


def assumed_trace(model: Model, parents: Sequence[Node], declared: dict[str, BaseColumns]) -> QueryTrace:
    """Return the lineage of a model whose code we do not read: each column comes from everything, unless it is
    declared.
    """
    everything = tuple(sorted((parent.name, column.name) for parent in parents for column in parent.columns))
    sql = f"{model.sql}\n;{model.incremental_sql or ''}" if model.settings.materialized != "script" else ""
    words = scan(sql, model.dialect)
    reads_clock = "clock" in model.run_values or mentions_clock(sql, words)
    volatile = model.language == "python" or reads_clock or mentions_chance(words)
    columns = tuple(
        ColumnTrace(name, "transformed", declared.get(name, everything), volatile=volatile)
        for name in (*model.settings.columns, "*")
    )
    tables = tuple(parent.name for parent in parents)
    return QueryTrace(columns, RowsTrace(tables=tables, volatile=volatile, reads_clock=reads_clock))


def with_validity(trace: QueryTrace, model: Model) -> QueryTrace:
    """Add the two columns that `scd2` keeps. They follow from the key and from what starts a new version."""
    write = model.settings.write
    if write.strategy != "scd2":
        return trace
    deciding = spellings((*write.key, *([write.timestamp] if write.timestamp else write.check)))
    watched = [c for c in trace.columns if c.name in deciding or not (write.timestamp or write.check)]
    starts = [column for column in trace.columns if column.name.lower() == (write.timestamp or "").lower()]
    added = (
        ColumnTrace(
            name,
            "transformed",
            origins=_union(column.origins for column in starts),
            window=_union(getattr(column, role) for column in watched for role in ROLES),
            digest=digest(name),
        )
        for name in (write.valid_from, write.valid_to)
    )
    return replace(trace, columns=(*trace.columns, *added))


def _merged(first: _Trace, second: _Trace, roles: Sequence[str]) -> _Trace:
    return replace(
        first,
        digest=digest(first.digest, second.digest),
        tables=tuple(sorted({*first.tables, *second.tables})),
        paths=paths_of_both(first, second, roles),
        volatile=first.volatile or second.volatile,
        reads_clock=first.reads_clock or second.reads_clock,
        **{role: _union([getattr(first, role), getattr(second, role)]) for role in roles},
    )


def _union(sets: Iterable[BaseColumns]) -> BaseColumns:
    return tuple(sorted({base for columns in sets for base in columns}))
