"""The lineage of one query, one hop back.

`trace_query` is the way in. It hands the syntax tree to the resolver in `resolve/`, and turns the result into the plain
values of `values.py`. Tables are known only by their columns, so lineage across models is the compiler's job.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from collections.abc import Set as AbstractSet
from typing import TypeVar

from msgspec.structs import replace
from sqlglot import exp
from sqlglot.tokenizer_core import Token

from headwater.lineage.paths import ANY_KEY
from headwater.lineage.resolve.fields.parts import (
    ELEMENT,
    has_path,
    is_list,
    is_nested,
    listed_names,
    part_of,
    split_path,
)
from headwater.lineage.resolve.query import resolve
from headwater.lineage.resolve.resolved import (
    READS_CLOCK,
    VOLATILE,
    RelationField,
    ResolvedRelation,
    ResolvedRows,
    RowSets,
    Value,
    row_sets,
)
from headwater.lineage.resolve.scope import Scope, StatementContext
from headwater.lineage.resolve.tables import base_table
from headwater.lineage.spans import SelectSpans, span_of
from headwater.lineage.values import (
    BaseColumn,
    BaseColumns,
    ColumnTrace,
    LineageWarning,
    PathRead,
    QueryTrace,
    RowsTrace,
    TableSchema,
)
from headwater.sql.dialects import dialect_facts
from headwater.sql.parsing.parser import allow_deep_recursion
from headwater.sql.text import SqlError

SchemaOf = Callable[[tuple[str, ...]], TableSchema | None]
"""From a table's name parts (unquoted ones in lower case) to what is known of it, if anything."""

TOO_DEEP = "this query is nested too deeply to follow"
_DEEPEST_MEMBER = 6
_Trace = TypeVar("_Trace", ColumnTrace, RowsTrace)
_NO_SETS = row_sets(ResolvedRows())


def trace_query(
    tree: exp.Expr,
    sql: str,
    dialect: str,
    schema_of: SchemaOf,
    *,
    detailed: bool = True,
    tokens: list[Token] | None = None,
) -> QueryTrace:
    """Trace a query that was parsed from `sql`. The tree is only read.

    Without `detailed` there are no digests, volatility, spans or comments, and it takes a third of the time.
    A query that is past a limit has no columns and one `invalid` finding.
    """
    context = query_context(sql, dialect, schema_of, detailed)
    context.known_select_spans = SelectSpans(sql, dialect, (0, len(sql)), tokens) if tokens else None
    try:
        return to_query_trace(resolve(tree, Scope(context)), context)
    except SqlError as fault:
        return QueryTrace(findings=(LineageWarning("invalid", fault.message, fault.span, fault.hint),))
    except RecursionError:
        return QueryTrace(findings=(LineageWarning("invalid", TOO_DEEP, span_of(tree)),))


def query_context(sql: str, dialect: str, schema_of: SchemaOf, detailed: bool) -> StatementContext:
    """Set up the resolving of one query over base tables."""
    facts = dialect_facts(dialect)

    def table_of(parts: tuple[str, ...], _node: exp.Expr) -> ResolvedRelation:
        return base_table(schema_of(parts) or TableSchema(".".join(parts), complete=False), facts, detailed)

    allow_deep_recursion()
    return StatementContext(sql, facts, table_of, resolve, detailed)


def to_query_trace(relation: ResolvedRelation, context: StatementContext) -> QueryTrace:
    """Turn a resolved relation into plain values that can be cached."""
    shared = row_sets(relation.rows)
    owned = {own: row_sets(own) for own in {field.value.own for field in relation.fields} if own}
    columns = [_column(f, owned[f.value.own] if f.value.own else _NO_SETS) for f in relation.fields]
    for position, field in enumerate(relation.fields) if context.detailed else ():
        if field.value.shape and field.value.kind != "direct":
            members = _members(field.value, context.dialect.fields_go_by_position, _DEEPEST_MEMBER)
            columns[position] = replace(columns[position], members=members)
    rows = RowsTrace(
        filters=_sorted(shared.roles["filters"]),
        joins=_sorted(shared.roles["joins"]),
        group_by=_sorted(shared.roles["group_by"]),
        sort=_sorted(shared.roles["sort"]),
        tables=tuple(sorted(shared.tables)),
        digest=relation.rows.digest if context.detailed else "",
        volatile=bool(shared.flags & VOLATILE),
        reads_clock=bool(shared.flags & READS_CLOCK),
    )
    if any(map(has_path, shared.roles.values())):
        rows = _with_paths(rows, shared.roles)
    findings = shared.warnings.union(context.errors, *(sets.warnings for sets in owned.values()))
    return QueryTrace(tuple(columns), rows, tuple(sorted(findings, key=lambda found: (found.span, found.message))))


def _column(field: RelationField, own: RowSets) -> ColumnTrace:
    value = field.value
    kind, flags = value.kind, value.flags | own.flags
    filters, joins, group_by, sort = ((), (), (), ()) if own is _NO_SETS else map(_sorted, own.roles.values())
    column = ColumnTrace(
        field.name,
        kind,
        _sorted(value.origins),
        _sorted(value.aggregates) if value.aggregates else (),
        _sorted(value.window) if value.window else (),
        filters,
        joins,
        group_by,
        sort,
        tables=tuple(sorted(own.tables)) if own.tables else (),
        digest=value.digest,
        volatile=flags & VOLATILE > 0,
        reads_clock=flags & READS_CLOCK > 0,
        span=value.span,
        comment=value.comment,
        type=value.type if kind == "direct" else None,
        spelled=value.spelled if value.spelled.lower() == field.name else "",
    )
    if (
        has_path(value.origins)
        or (value.window and has_path(value.window))
        or any(map(has_path, own.roles.values() if own is not _NO_SETS else ()))
    ):
        sets = {"origins": value.origins, "aggregates": value.aggregates, "window": value.window, **own.roles}
        return _with_paths(column, sets)
    return column


def _with_paths(trace: _Trace, sets: Mapping[str, AbstractSet[BaseColumn]]) -> _Trace:
    """Move the paths out of the names in a trace's sets, and into its `paths`."""
    columns, paths = {}, []
    for role, origins in sets.items():
        if not origins:
            continue
        reads = list(map(split_path, origins))
        columns[role], in_part = _sorted({base for base, _ in reads}), {base for base, path in reads if path}
        paths += [PathRead(role, *base, path) for base, path in reads if base in in_part]
    return replace(trace, paths=tuple(sorted(paths)), **columns)


def _members(value: Value, by_position: bool, depth: int) -> tuple[ColumnTrace, ...]:
    """Return the lineage of each field of a value, or of its items if it is a list."""
    if not depth or not is_nested(value):
        return ()
    if is_list(value) and (item := part_of(value, ELEMENT, by_position)):
        return _members(item, by_position, depth - 1)
    members = []
    for name in (*listed_names(value), ANY_KEY):
        part = part_of(value, name, by_position)
        if part is None and name != ANY_KEY:
            return ()
        if part is not None:
            member = _column(RelationField(name, name, part), row_sets(part.own) if part.own else _NO_SETS)
            members.append(replace(member, members=() if name == ANY_KEY else _members(part, by_position, depth - 1)))
    return tuple(members)


def _sorted(columns: Iterable[BaseColumn]) -> BaseColumns:
    return tuple(sorted(columns))
