"""Adds one join to the operators and the names of a FROM."""

from __future__ import annotations

from sqlglot import exp

from headwater.lineage.keys.names import Named, Names, Scope, conjuncts, offset_of, only
from headwater.lineage.keys.operators import (
    Equality,
    FullJoin,
    InnerJoin,
    Obstacle,
    Opaque,
    Operator,
    OuterJoin,
    Term,
    between,
    either,
)
from headwater.sql.dialects.facts import DialectFacts


def joined(
    left: Operator,
    right: Operator,
    columns: Named | None,
    join: exp.Join,
    scope: Scope,
    names: Names,
    facts: DialectFacts,
) -> Operator:
    """Join `right`, which has these columns, to what came before. `scope` gains the columns that the join shows."""
    before, using = scope.columns, [names.folded(each) for each in join.args.get("using") or ()]
    scope.columns, scope.is_complete = [*before, *(columns or ())], scope.is_complete and columns is not None
    found = (names.equality(part, scope) for part in conjuncts(join.args.get("on")))
    pairs = {name: (only(before, name), only(columns or [], name)) for name in using}
    equalities = [*filter(None, found), *((first, second) for first, second in pairs.values() if first and second)]
    if join.kind in ("SEMI", "ANTI"):
        scope.columns = before
    elif using:
        merged = {name: _merged(join.side, *pair) for name, pair in pairs.items()}
        rest = [column for column in columns or () if column[0] not in merged]
        if facts.using_keeps_column_order:
            scope.columns = [*((name, merged.get(name, term)) for name, term in before), *rest]
        else:
            scope.columns = [*merged.items(), *(column for column in before if column[0] not in merged), *rest]

    is_odd = join.method or join.kind not in ("", "INNER", "OUTER", "CROSS", "SEMI", "ANTI")
    if is_odd or (join.side == "RIGHT" and join.kind in ("SEMI", "ANTI")):
        scope.columns, scope.is_complete = [], False
        return Opaque([left, right], Obstacle(f"a {join.method or join.kind} join".lower(), offset_of(join)))
    if join.side == "FULL":
        return FullJoin(left, right, between(left, right, equalities))
    if join.side == "RIGHT":
        return OuterJoin(right, left, between(right, left, equalities))
    if join.side or join.kind in ("SEMI", "ANTI"):
        return OuterJoin(left, right, between(left, right, equalities))
    inner = (
        InnerJoin([*left.sides, right], left.equalities)
        if isinstance(left, InnerJoin)
        else InnerJoin([left, right], [])
    )
    require(inner, equalities)
    return inner


def require(source: Operator, equalities: list[Equality]) -> None:
    """Tell the inner joins of a FROM that only rows with these equal values count, as after a WHERE."""
    if isinstance(source, OuterJoin):
        require(source.kept, equalities)
    elif isinstance(source, InnerJoin):
        source.equalities = [*source.equalities, *equalities]
        for side in source.sides:
            require(side, equalities)


def _merged(side: str, left: Term | None, right: Term | None) -> Term | None:
    if side == "FULL":
        return either(left, right) if left and right else None
    return right if side == "RIGHT" else left
