"""PIVOT, UNPIVOT and MATCH_RECOGNIZE: clauses that make one relation out of another."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from msgspec.structs import replace
from sqlglot import exp

from headwater.lineage.resolve.column_names import engine_name
from headwater.lineage.resolve.expressions import value_of, values_in
from headwater.lineage.resolve.identifiers import display_name
from headwater.lineage.resolve.marks import defined_field
from headwater.lineage.resolve.resolved import (
    CONSTANT,
    STAR,
    RelationField,
    ResolvedRelation,
    ResolvedRows,
    Value,
    aggregated,
    as_key,
    combine,
    digest_of,
    one_of,
    with_own_rows,
)
from headwater.lineage.resolve.scope import Scope, with_new_digest
from headwater.lineage.resolve.stars import is_column_set, matched_by, star_columns, star_of
from headwater.lineage.resolve.tables import with_star_warning

_MOST_COMBINATIONS = 10_000
"""Past the limit on columns, so the query is refused before any is missed."""


def pivoted(node: exp.Expr, scope: Scope) -> ResolvedRelation:
    """Return the result of a PIVOT or UNPIVOT over all that is in `scope`."""
    scope.clause = "pivot"
    fields = _unpivot(node, scope) if node.args.get("unpivot") else _pivot(node, scope)
    if scope.context.mentions:
        passed_on = {field for source in scope.visible for field in source.relation.fields}
        fields = [defined_field(f, "star" if f in passed_on else "made", node, scope.context) for f in fields]
    return ResolvedRelation(fields, scope.finish())


def _passed_on_columns(scope: Scope, used: Iterable[str], node: exp.Expr) -> list[RelationField]:
    """Return the columns that the clause does not mention, which it passes on."""
    names = frozenset(name.lower() for name in used)
    return [
        with_star_warning(replace(field, excluded=field.excluded | names), node) if field.name == STAR else field
        for source in scope.visible
        for field in source.relation.fields
        if field.name.lower() not in names
    ]


def _pivot(node: exp.Expr, scope: Scope) -> list[RelationField]:
    context, args = scope.context, node.args
    is_statement = node.this is not None
    measures = (args.get("using") if is_statement else node.expressions) or []
    axes = (node.expressions if is_statement else args.get("fields")) or []
    keys = [axis.this if isinstance(axis, exp.In) else axis for axis in axes]
    key_values = [value_of(key, scope) for key in keys]
    cells = [aggregated(value_of(measure.unalias(), scope)) for measure in measures] or [aggregated(CONSTANT)]
    if group := args.get("group"):
        groups = [
            RelationField(display_name(key.this), context.dialect.key(key.this), value_of(key, scope))
            for key in group.expressions
        ]
    else:
        groups = _passed_on_columns(
            scope, (c.name for part in [*measures, *keys] for c in part.find_all(exp.Column)), node
        )
    scope.use("group_by", [field.value for field in groups], node)
    scope.note("pivot", sorted(field.value.digest for field in groups), bool(axes))
    choices = [axis.expressions if isinstance(axis, exp.In) else [] for axis in axes]
    is_dynamic = not all(choices) or any(isinstance(c, exp.PivotAny | exp.Query) for some in choices for c in some)
    if is_dynamic:
        listed = [choice for some in choices for choice in some if isinstance(choice, exp.Query)]
        key_values += values_in([*listed, *(axis.args.get("query") for axis in axes)], scope)
    condition = ResolvedRows(uses=[("filters", key_values, node)])
    default = [value_of(args["default_on_null"], scope)] if args.get("default_on_null") else []

    def cell(values: list[Value], *picked: str) -> Value:
        digest = digest_of("cell", *(value.digest for value in [*values, *key_values, *default]), *picked)
        return with_own_rows(combine([*values, *default], digest=digest), condition)

    if is_dynamic:
        return [
            *groups,
            with_star_warning(
                RelationField(STAR, STAR, cell(cells, *(part.sql() for part in [*axes, *measures]))), node
            ),
        ]
    combinations = list(itertools.islice(itertools.product(*choices), _MOST_COMBINATIONS))
    given = args.get("columns") or []
    fields = list(groups)
    for position, (picked, index) in enumerate(itertools.product(combinations, range(len(cells)))):
        labels = [_label(choice) for choice in picked]
        if measures and (measures[index].alias or len(measures) > 1 or not axes):
            measure = measures[index]
            labels.append(
                display_name(measure.args["alias"]) if measure.alias else engine_name(measure, index, context)
            )
        name = "_".join(labels)
        if len(given) == len(combinations) * len(cells) and given[position].name.lower() != name.lower():
            name = name if context.dialect.pivot_names == "joined" else given[position].name
        if context.dialect.pivot_names == "no leading digit" and name[:1].isdigit():
            name = "_" + name
        value = cell([cells[index]], *(choice.unalias().sql() for choice in picked))
        fields.append(RelationField(name, context.dialect.key_of_text(name), value))
    return fields


def _label(choice: exp.Expr) -> str:
    if isinstance(choice, exp.Alias):
        return display_name(choice.args["alias"])
    if isinstance(choice, exp.Tuple):
        return "_".join(map(_label, choice.expressions))
    return display_name(choice.this) if isinstance(choice, exp.Column) else choice.name or choice.sql()


def _unpivot(node: exp.Expr, scope: Scope) -> list[RelationField]:
    context, into = scope.context, node.args.get("into")
    if node.this is None:
        axis = node.args["fields"][0]
        name_column, value_columns, entries = axis.this, node.expressions, axis.expressions
    else:
        name_column = into.this if into else exp.to_identifier("name")
        value_columns, entries = into.expressions if into else [exp.to_identifier("value")], node.expressions
    value_columns = [name for column in value_columns for name in _parts(column)]
    groups: list[list[Value]] = []
    used: list[str] = []
    labels: list[str] = []
    for entry in entries:
        inner = entry.unalias()
        if is_column_set(inner) or star_of(inner):
            stars = star_of(inner) and [field for _, field in star_columns(inner, scope, value_of)]
            matched = stars or matched_by(inner, scope, value_of)
            groups += [[field.value] for field in matched]
            names = [field.name for field in matched]
            labels += [field.as_data for field in matched]
        else:
            groups.append([value_of(part, scope) for part in _parts(inner)])
            names = [column.name for column in inner.find_all(exp.Column)]
            for spread in inner.find_all(exp.Columns):
                names += [field.name for field in matched_by(spread, scope, value_of)]
        used += names
        labels += [*names, entry.alias]
    sources = [value for group in groups for value in group]
    keeps_nulls = bool(node.args.get("include_nulls"))
    if not keeps_nulls:
        scope.use("filters", sources, node)
    scope.note("unpivot", keeps_nulls, [[value.digest for value in group] for group in groups])

    def named(column: exp.Expr, value: Value) -> RelationField:
        name = column.this if isinstance(column, exp.Column) else column
        return RelationField(display_name(name), context.dialect.key(name), value)

    label = replace(CONSTANT, digest=digest_of("labels", *labels))
    names_out = [named(column, with_new_digest(label, str(n))) for n, column in enumerate(_parts(name_column))]
    values_out = [
        named(column, one_of([g[n] for g in groups if n < len(g)] or [CONSTANT], context.detailed))
        for n, column in enumerate(value_columns)
    ]
    made = [*values_out, *names_out] if context.dialect.unpivot_values_first else [*names_out, *values_out]
    return [*_passed_on_columns(scope, used, node), *made]


def _parts(node: exp.Expr) -> list[exp.Expr]:
    return node.expressions if isinstance(node, exp.Tuple) else [node.unnest()]


def match_recognize(node: exp.Expr, scope: Scope) -> ResolvedRelation:
    """Resolve MATCH_RECOGNIZE. DEFINE filters the rows, and PARTITION BY and ORDER BY are each measure's window."""
    dialect, args = scope.context.dialect, node.args
    scope.clause = "match"
    pattern = args["pattern"].name if args.get("pattern") else ""
    for variable in "".join(char if char.isalnum() or char == "_" else " " for char in pattern).lower().split():
        scope.named[variable] = list(scope.visible)
    partitions = [(key, value_of(key, scope)) for key in args.get("partition_by") or ()]
    order = values_in(args["order"].expressions, scope) if args.get("order") else []
    scope.use("group_by", [value for _, value in partitions], node)
    scope.use("sort", order, node)
    scope.use("filters", values_in(args.get("define"), scope), node)
    keys = as_key([*order, *(value for _, value in partitions)])
    measures = []
    for measure in args.get("measures") or ():
        item = measure.this
        value, name = value_of(item.unalias(), scope), item.args.get("alias") or item
        value = combine([value, keys], digest=digest_of(value.digest, str(measure.args.get("window_frame"))))
        field = RelationField(display_name(name), dialect.key(name), value)
        measures.append(defined_field(field, "made", node, scope.context, name))
    scope.note("match", [(key, child) for key, child in sorted(args.items()) if key not in ("alias", "measures")])
    if args.get("rows") and args["rows"].name.upper().startswith("ALL"):
        kept = _passed_on_columns(scope, (), node)
    else:
        kept = [
            RelationField(key.name.lower(), dialect.key_of_text(key.name.lower()), value) for key, value in partitions
        ]
    return ResolvedRelation([*kept, *measures], scope.finish())
