"""Turns base tables into relations, and handles the `*` that stands for columns that are not known."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import zip_longest

from msgspec.structs import replace
from sqlglot import exp

from headwater.lineage.resolve.identifiers import named_field
from headwater.lineage.resolve.marks import defined_field
from headwater.lineage.resolve.resolved import (
    STAR,
    Picked,
    RelationField,
    ResolvedRelation,
    ResolvedRows,
    Value,
    digest_of,
    one_of,
    with_warning,
)
from headwater.lineage.resolve.scope import StatementContext, with_new_digest
from headwater.lineage.spans import span_of
from headwater.lineage.values import BaseColumn, LineageWarning, TableSchema
from headwater.sql.dialects.facts import DialectFacts


@functools.lru_cache(maxsize=512)
def base_table(schema: TableSchema, dialect: DialectFacts, digests: bool) -> ResolvedRelation:
    """Return a table as a relation, each of whose columns is its own origin."""
    spelled = set(schema.columns)
    fields = [
        RelationField(
            name,
            name if name.upper() in spelled else dialect.key_of_text(name),
            base_value(schema.name, name, digests, kind),
        )
        for name, kind in zip(schema.columns, schema.types or [None] * len(schema.columns), strict=False)
    ]
    if not schema.complete:
        fields.append(RelationField(STAR, STAR, base_value(schema.name, STAR, digests)))
    return ResolvedRelation(
        fields, ResolvedRows(table=schema.name, digest=digest_of("table", schema.name)), schema.name
    )


def base_value(table: str, column: str, digests: bool, type_text: str | None = None) -> Value:
    return Value(frozenset(((table, column),)), digest=digest_of(table, column) if digests else "", type=type_text)


def pick_from_star(star: Value, name: str) -> Value:
    """Return the column of that name among those that a `*` stands for."""

    def named(columns: frozenset[BaseColumn]) -> frozenset[BaseColumn]:
        return frozenset((table, name if column == STAR else column) for table, column in columns)

    value = replace(star, origins=named(star.origins), own=_without_star_warnings(star.own), span=None, comment=None)
    if star.marks:
        value = replace(value, marks=(Picked(star, name),))
    return with_new_digest(value, name) if star.digest else value


def _without_star_warnings(own: ResolvedRows | None) -> ResolvedRows | None:
    kept, seen, waiting = [], set(), [own] if own else []
    while waiting:
        rows = waiting.pop()
        if rows in seen:
            continue
        seen.add(rows)
        if rows.uses or rows.table or rows.digest or (rows.warning and rows.warning.code != "unknown_star"):
            kept.append(rows)
        else:
            waiting += rows.parents
    return ResolvedRows(kept) if kept else None


def with_star_warning(star: RelationField, node: exp.Expr) -> RelationField:
    """Attach a warning to a `*` field, which counts only if the `*` is used whole and no name is picked from it."""
    if star.value.own is not None and star.value.own.warning is not None:
        return star
    tables = sorted(table for table, column in star.value.origins if column == STAR)
    if tables:
        message, hint = f"the columns of {', '.join(tables[:5])} are not known", "declare them, or name those you need"
    else:
        message, hint = "the columns here are not known until the query runs", "name those you need"
    warning = LineageWarning("unknown_star", message, span_of(node), hint, lacks_columns=bool(tables))
    return replace(star, value=with_warning(star.value, warning))


def with_column_names(
    relation: ResolvedRelation, names: Sequence[exp.Expr], context: StatementContext
) -> ResolvedRelation:
    """Return a relation under a list of column names, which apply by position."""
    if not names:
        return relation
    names = [name.this if isinstance(name, exp.ColumnDef) else name for name in names]
    fields = list(relation.fields)
    known = next((index for index, field in enumerate(fields) if field.name == STAR), len(fields))
    if known < len(fields) and known < len(names):
        rest = any_of_fields(fields[known:], names[known], context)
        values = [
            *(f.value for f in fields[:known]),
            *(with_new_digest(rest, str(n)) for n in range(known, len(names))),
        ]
        relation = replace(relation, loose=rest)
        fields = [RelationField("", "", value) for value in values]
    elif len(names) > len(fields) and relation.loose is not None:
        fields += [
            RelationField("", "", with_new_digest(relation.loose, str(n))) for n in range(len(fields), len(names))
        ]
    elif len(names) > len(fields):
        context.report("invalid", f"{len(names)} names are given to {len(fields)} columns", names[len(fields)])
    pairs = zip_longest(fields, names[: len(fields)])
    return relation.with_fields(
        [
            defined_field(named_field(name, field.value, context.dialect), "list", name, context, name)
            if name
            else field
            for field, name in pairs
        ]
    )


def any_of_fields(fields: Sequence[RelationField], node: exp.Expr, context: StatementContext) -> Value:
    """Return the value of a column that is asked for by position, where a `*` hides which of `fields` it is."""
    values = [(with_star_warning(field, node) if field.name == STAR else field).value for field in fields]
    return one_of(values, context.detailed)
