"""UNION, INTERSECT and EXCEPT. A chain of them is resolved in a loop, however long it is."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from msgspec.structs import replace
from sqlglot import exp

from headwater.lineage.resolve.resolved import (
    STAR,
    LaterBranch,
    RelationField,
    ResolvedRelation,
    ResolvedRows,
    Value,
    digest_of,
    marked,
    one_of,
)
from headwater.lineage.resolve.scope import Scope, StatementContext, with_new_digest
from headwater.lineage.resolve.tables import any_of_fields, pick_from_star

_Step = tuple[exp.Expr, ResolvedRelation]
"""An operator and the branch on its right."""
_OPERATOR = frozenset({"this", "expression", "distinct", "by_name", "side", "kind", "on"})


def set_operation(
    node: exp.Expr, scope: Scope, existence: bool, on_anchor: Callable[[ResolvedRelation], None] | None = None
) -> tuple[ResolvedRelation, list[ResolvedRelation]]:
    """Return the result and the branches. `on_anchor` sees the first branch before the others are resolved."""
    context, operators = scope.context, [node]
    while isinstance(left := operators[-1].this, exp.SetOperation) and not _has_clauses(left):
        operators.append(left)
    operators.reverse()
    existence = existence and not node.args.get("offset") and all(type(op) is exp.Union for op in operators)
    first = context.resolve(left, scope, existence)
    if on_anchor:
        on_anchor(first)
    steps = [(op, context.resolve(op.expression, scope, existence)) for op in operators]
    branches = [first, *(branch for _, branch in steps)]
    if context.dialect.intersect_binds_tighter:
        first, steps = _intersections_first(first, steps, context)
    return _fold(first, steps, context, existence), branches


def _has_clauses(node: exp.Expr) -> bool:
    return any(clause and key not in _OPERATOR for key, clause in node.args.items())


def _intersections_first(
    first: ResolvedRelation, steps: list[_Step], context: StatementContext
) -> tuple[ResolvedRelation, list[_Step]]:
    """Resolve each run of INTERSECTs into one branch.

    INTERSECT binds more tightly than the others, but sqlglot reads all three from left to right.
    """
    result: list[_Step] = []
    for intersects, run in itertools.groupby(steps, lambda step: type(step[0]) is exp.Intersect):
        if not intersects:
            result += run
        elif result:
            result[-1] = (result[-1][0], _fold(result[-1][1], list(run), context, False))
        else:
            first = _fold(first, list(run), context, False)
    return first, result


def _signature(step: _Step) -> tuple[str, ...]:
    args = step[0].args
    words = (step[0].key, "distinct" * bool(args.get("distinct")), "by name" * bool(args.get("by_name")))
    if not (args.get("side") or args.get("kind") or args.get("on")):
        return words
    return (
        *words,
        (args.get("side") or args.get("kind") or "").upper(),
        *(c.name.lower() for c in args.get("on") or ()),
    )


def _fold(result: ResolvedRelation, steps: list[_Step], context: StatementContext, existence: bool) -> ResolvedRelation:
    for signature, group in itertools.groupby(steps, _signature):
        run = list(group)
        operator, branches = run[0][0], [result, *(branch for _, branch in run)]
        aligned = _by_name(branches, signature, context) if signature[2] else _by_position(run, branches, context)
        if context.mentions and not signature[2]:
            aligned = [(f, [values[0], *(marked(v, LaterBranch) for v in values[1:])]) for f, values in aligned]
        rows = ResolvedRows([branch.rows for branch in branches])
        fields = [replace(field, value=one_of(values, context.detailed)) for field, values in aligned]
        merged = [field.value for field in fields]
        compares = type(operator) is not exp.Union or (bool(signature[1]) and not existence)
        if compares:
            rows.uses.append(("group_by" if type(operator) is exp.Union else "filters", merged, operator))
        if type(operator) is exp.Except:
            # The values are the first branch's, but their type is the one that all branches share.
            fields = [
                replace(field, value=replace(values[0], digest=shared.digest))
                for (field, values), shared in zip(aligned, merged, strict=True)
            ]
        if context.detailed:
            compared = sorted(value.digest for value in merged) if compares else []
            rows.digest = digest_of(*signature, *(branch.rows.digest for branch in branches), *compared)
        result = ResolvedRelation(fields, rows, loose=result.loose)
    return result


def _by_position(
    run: list[_Step], branches: list[ResolvedRelation], context: StatementContext
) -> list[tuple[RelationField, Sequence[Value]]]:
    names = branches[0].fields
    lists = [branch.fields for branch in branches]
    if not context.detailed:
        lists = list({id(fields): fields for fields in lists}.values())
    stars = {tuple([n for n, field in enumerate(fields) if field.name == STAR]) for fields in lists}
    if len(stars) == 1 and len(set(map(len, lists))) == 1:
        return [(column[0], [field.value for field in column]) for column in zip(*lists, strict=True)]
    columns: list[list[Value]] = [[field.value] for field in names]
    left_star = next((n for n, field in enumerate(names) if field.name == STAR), len(names))
    for operator, branch in run:
        fields = branch.fields
        right_star = next((n for n, field in enumerate(fields) if field.name == STAR), len(fields))
        is_known = left_star == len(names) and right_star == len(fields)
        if is_known and len(fields) != len(names) and not (branch.loose or branches[0].loose):
            message = f"this branch has {len(fields)} columns, and the first has {len(names)}"
            context.report("invalid", message, operator.expression)
        certain = min(left_star, right_star)
        rest = any_of_fields(fields[certain:], operator.expression, context) if fields[certain:] else None
        for position, column in enumerate(columns):
            if position < certain:
                column.append(fields[position].value)
            elif rest:
                column.append(with_new_digest(rest, str(position)))
    return list(zip(names, columns, strict=True))


def _by_name(
    branches: list[ResolvedRelation], signature: tuple[str, ...], context: StatementContext
) -> list[tuple[RelationField, Sequence[Value]]]:
    mode, listed = signature[3:4], signature[4:]
    names: dict[str, RelationField] = {}
    for branch in branches[:1] if mode == ("LEFT",) else branches:
        for field in branch.fields:
            names.setdefault(field.name.lower(), field)
    if listed:
        names = {name: names[name] for name in listed if name in names}
    elif mode == ("INNER",):
        names = {n: f for n, f in names.items() if all(n in b.index() or STAR in b.index() for b in branches)}
    columns: dict[str, list[Value]] = {name: [] for name in names}
    for position, branch in enumerate(branches):
        found = [(field.name.lower(), field.value) for field in branch.fields]
        for star in branch.index().get(STAR, ()):
            absent = [name for name in names if name not in branch.index() and name not in star.excluded]
            found += [(name, pick_from_star(star.value, names[name].name)) for name in absent]
        for name, value in found:
            if name in columns:
                columns[name].append(with_new_digest(value, str(position)) if context.detailed else value)
    return [(names[name], values) for name, values in columns.items()]
