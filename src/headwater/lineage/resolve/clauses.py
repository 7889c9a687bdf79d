"""The clauses that follow a select list, and what each does to the rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from sqlglot import exp

from headwater.lineage.resolve.expressions import value_of, values_in
from headwater.lineage.resolve.marks import referred
from headwater.lineage.resolve.resolved import STAR, VOLATILE, RelationField, Value, with_warning
from headwater.lineage.resolve.rows import row_of
from headwater.lineage.resolve.scope import Scope, with_new_digest
from headwater.lineage.resolve.stars import star_of
from headwater.lineage.resolve.tables import any_of_fields
from headwater.lineage.spans import span_of
from headwater.lineage.values import LineageWarning

_FILTERS = {"prewhere": "where", "where": "where", "having": "having", "qualify": "qualify"}
_SORTS = ("order", "sort", "cluster", "distribute")
_GROUPINGS = (exp.Rollup, exp.Cube, exp.GroupingSets, exp.Tuple, exp.Paren)
_RESOLVED_ELSEWHERE = frozenset(
    {"expressions", "from_", "joins", "laterals", "with_", "windows", "match", "pivots", "exclude", "into", "hint"}
    | {"this", "expression", "alias", "by_name", "side", "on", "locks"}
)
_READ_NO_COLUMNS = frozenset({"kind", "settings", "format", "options", "for_", "operation_modifiers", "sample"})
_KNOWN = frozenset({*_FILTERS, *_SORTS, "group", "distinct", "connect", "limit", "offset"}) | _READ_NO_COLUMNS


def resolve_clauses(
    args: Mapping[str, Any],
    query: exp.Expr,
    fields: Sequence[RelationField],
    ungrouped: Sequence[Value],
    scope: Scope,
    existence: bool,
) -> None:
    """Resolve a query's clauses. With `existence`, all that counts is whether there is a row."""
    clauses = {key: clause for key, clause in args.items() if clause and key not in _RESOLVED_ELSEWHERE}
    if not clauses and not (scope.aggregate_count and scope.context.detailed):
        return
    if group := clauses.get("group"):
        _group_by(group, fields, ungrouped, scope)
    for key, name in _FILTERS.items():
        if key in clauses:
            _enter(name, scope)
            scope.use("filters", values_in(clauses[key].this, scope), clauses[key])
            condition = clauses[key].this
            scope.note(key, condition.unnest() if type(condition) is exp.Paren else condition)
    if connect := clauses.get("connect"):
        _enter("where", scope)
        scope.use("filters", values_in(connect.args.get("start"), scope), connect)
        scope.use("joins", values_in(connect.args.get("connect"), scope), connect)
        scope.note("connect", connect)
    _enter("order", scope)
    distinct = clauses.get("distinct")
    if isinstance(distinct, exp.Distinct) and not (existence and "offset" not in clauses):
        _distinct(distinct, fields, "order" in clauses, scope)
    for key in _SORTS:
        if clause := clauses.get(key):
            _order_by(key, clause, fields, scope)
    if "limit" in clauses or "offset" in clauses:
        _limit(clauses, fields, scope, existence)
    if not _KNOWN.issuperset(clauses):
        for key in sorted(clauses.keys() - _KNOWN):
            _unknown_clause(key, clauses[key], query, scope)
    if scope.context.detailed:
        if scope.aggregate_count and not any(key.origins for key in scope.group_keys):
            scope.note("aggregates")
        for key in sorted(clauses.keys() & _READ_NO_COLUMNS):
            scope.note(key, clauses[key], [field.name for field in fields] if key in ("kind", "for_") else None)


def _enter(clause: str, scope: Scope) -> None:
    scope.clause = clause
    scope.aliases_first = clause in scope.context.dialect.alias_beats_column and bool(
        scope.aliases or scope.later_aliases
    )


def _ordinal(node: exp.Expr, fields: Sequence[RelationField], scope: Scope) -> Value | None:
    number = node.this if type(node) is exp.PositionalColumn and scope.clause == "order" else node
    if type(number) is not exp.Literal or number.is_string or not number.name.isdigit():
        return None
    position = int(number.name[:9])
    if any(field.name == STAR for field in fields[:position]):
        return referred(
            with_new_digest(any_of_fields(fields, node, scope.context), number.name), node, scope, "position"
        )
    if not 0 < position <= len(fields):
        scope.context.report("invalid", f"there is no column {position}: the select list has {len(fields)}", node)
        return None
    return referred(fields[position - 1].value, node, scope, "position")


def _group_by(group: exp.Expr, fields: Sequence[RelationField], ungrouped: Sequence[Value], scope: Scope) -> None:
    _enter("group", scope)
    keys: list[Value] = []
    spellings: dict[str, set[exp.Expr]] = {}
    waiting = list(group.iter_expressions())
    is_all = (group.args.get("all") and not waiting) or (len(waiting) == 1 and type(waiting[0]) is exp.Star)
    is_plain = not any(type(part) in _GROUPINGS for part in waiting) and not group.args.get("totals")
    while waiting and not is_all:
        node = waiting.pop()
        if type(node) in _GROUPINGS:
            waiting += node.iter_expressions()
        else:
            keys.append(_ordinal(node, fields, scope) or value_of(node, scope))
            scope.context.meanings[id(node)] = keys[-1].digest
            if not is_plain:
                spellings.setdefault(keys[-1].digest, set()).add(node)
    scope.group_keys = keys = list(ungrouped) if is_all else keys
    scope.use("group_by", keys, group)
    if scope.context.detailed:
        scope.note("group", sorted({key.digest for key in keys}) if is_plain else group)
        # In a subtotal each spelling of one value is NULL or not by itself.
        if group.parent and any(len(alike) > 1 for alike in spellings.values()):
            scope.note("keys alike", group.sql(), [item.sql() for item in group.parent.expressions])


def _distinct(distinct: exp.Distinct, fields: Sequence[RelationField], is_ordered: bool, scope: Scope) -> None:
    if on := distinct.args.get("on"):
        nodes = on.expressions if isinstance(on, exp.Tuple) else [on]
        keys = [key for node in nodes for key in _sort_key(node, fields, scope)]
        scope.own_rows.flags |= 0 if is_ordered else VOLATILE
    else:
        keys = [field.value for field in fields]
    scope.use("group_by", keys, on or distinct.parent or distinct)
    if scope.context.detailed:
        scope.note("distinct on" if on else "distinct", sorted(key.digest for key in keys))


def _order_by(name: str, clause: exp.Expr, fields: Sequence[RelationField], scope: Scope) -> None:
    keys: list[Value] = []
    for ordered in clause.expressions:
        is_wrapped = type(ordered) is exp.Ordered
        found = _sort_key(ordered.this if is_wrapped else ordered, fields, scope)
        keys += found
        if scope.context.detailed:
            options = [(key, child) for key, child in sorted(ordered.args.items()) if child and key != "this"]
            for key in found:
                scope.note(name, key.digest, options if is_wrapped else None, clause.args.get("siblings"))
    scope.use("sort", keys, clause)


def _sort_key(node: exp.Expr, fields: Sequence[RelationField], scope: Scope) -> list[Value]:
    """Resolve a sort key. In ORDER BY and DISTINCT ON, a bare name means an output column before anything else."""
    bare = node.this if type(node) is exp.Collate else node.unnest() if type(node) is exp.Paren else node
    found: list[Value] = []
    if type(bare) is exp.Column and not bare.args.get("table") and not star_of(bare):
        key = scope.context.dialect.key(bare.this)
        alias = scope.aliases.get(bare.name.lower())
        found = (
            [field.value for field in fields if field.key == key]
            if alias is None or alias.key != key
            else [alias.value]
        )
        found = [referred(value, bare.this, scope) for value in found]
    if not found and type(bare) in (exp.Var, exp.Column) and bare.name.upper() == "ALL":
        found = [field.value for field in fields]
    if not found and (value := _ordinal(bare, fields, scope)):
        found = [value]
    if found and type(node) is exp.Collate:
        return [with_new_digest(value, node.expression.sql().lower()) for value in found]
    return found or [value_of(node, scope)]


def _limit(clauses: dict[str, exp.Expr], fields: Sequence[RelationField], scope: Scope, existence: bool) -> None:
    for name in ("limit", "offset"):
        if clause := clauses.get(name):
            keys = [key for node in clause.expressions for key in _sort_key(node, fields, scope)]
            counts = values_in([child for key, child in clause.args.items() if key != "expressions"], scope)
            scope.use("group_by", keys, clause)
            scope.use("filters", counts, clause)
            scope.note(name, clause, [key.digest for key in keys])
    if "order" not in clauses and not existence:
        scope.own_rows.flags |= VOLATILE


def _unknown_clause(key: str, clause: object, query: exp.Expr, scope: Scope) -> None:
    node = clause if isinstance(clause, exp.Expr) else query
    warning = LineageWarning("unknown_construct", f"the `{key}` clause is not understood", span_of(node))
    everything = [field for source in scope.visible for field in source.relation.fields]
    scope.use("filters", [with_warning(row_of(everything, node), warning)], node)
    scope.note(key, clause, [field.value.digest for field in everything])
