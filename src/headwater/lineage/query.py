"""The lineage of one query, one hop back.

`trace_query` is the way in. It hands the syntax tree to the resolver in `resolve/`, and turns the result into the plain
values of `values.py`. Tables are known only by their columns, so lineage across models is the compiler's job.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from sqlglot import exp
from sqlglot.tokenizer_core import Token

from headwater.lineage.resolve.query import resolve
from headwater.lineage.resolve.resolved import (
    READS_CLOCK,
    VOLATILE,
    RelationField,
    ResolvedRelation,
    ResolvedRows,
    RowSets,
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
    QueryTrace,
    RowsTrace,
    TableSchema,
)
from headwater.sql.dialects import dialect_facts
from headwater.sql.parser import allow_deep_recursion
from headwater.sql.text import SqlError

SchemaOf = Callable[[tuple[str, ...]], TableSchema | None]
"""From a table's name parts (unquoted ones in lower case) to what is known of it, if anything."""

TOO_DEEP = "this query is nested too deeply to follow"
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
    findings = shared.warnings.union(context.errors, *(sets.warnings for sets in owned.values()))
    return QueryTrace(tuple(columns), rows, tuple(sorted(findings, key=lambda found: (found.span, found.message))))


def _column(field: RelationField, own: RowSets) -> ColumnTrace:
    value = field.value
    kind, flags = value.kind, value.flags | own.flags
    filters, joins, group_by, sort = ((), (), (), ()) if own is _NO_SETS else map(_sorted, own.roles.values())
    return ColumnTrace(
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


def _sorted(columns: Iterable[BaseColumn]) -> BaseColumns:
    return tuple(sorted(columns))
