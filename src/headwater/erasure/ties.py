"""Finds the readings of a query whose rows of one person go only into result rows that have her key.

Those are the readings that the key is copied from, and those that an equality of keys ties to them. An outer join ties
only one way: `users LEFT JOIN orders` never has her order without her, but may have her with no order, and so with NULL
for `orders.user_id`. A subtotal of a ROLLUP loses the key too, a window may carry a value to another person's row, and
a message's recipient does not find the messages that she sent.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence, Set

from sqlglot import exp
from sqlglot.optimizer.scope import find_all_in_scope

from headwater.compiler.query_reads import Equality, QueryReads, Read, Route, Select, alias_of
from headwater.lineage.values import ColumnTrace

_SUBTOTALS = (exp.Rollup, exp.Cube, exp.GroupingSets)


Roles = Mapping[str, Sequence[Set[str]]]
"""For each key column, the groups of equal columns that hold that key: a sender's and a recipient's are two."""


class Ties:
    """The ties of one query, given the roles in each parent that her rows reach."""

    def __init__(self, reads: QueryReads, parents: Mapping[str, Roles]) -> None:
        self._reads = reads
        self._parents = parents
        self._selects = [each for each in reads.selects if each.gives_values]
        self._windows = [(select, window) for select in self._selects for window in _windows(select)]
        self._hidden = {read for select in self._selects for read in self._behind_another(select)}
        self._ties = [
            (needed, tied)
            for select in self._selects
            for each in select.equalities
            for needed, tied in _ways(each, select.route)
            if needed and all(map(self._is_key, (*needed, *tied)))
        ]
        self._subtotals = [
            (each.route, kept) for each in self._selects if (kept := self._in_subtotals(each)) is not None
        ]

    def tied_to(self, key: Collection[Read], within: Route = ()) -> set[Route]:
        """Return the readings that are tied to some columns, given all that those are copies of."""
        if self._reads.is_recursive:
            return set()
        subtotals = [(route, kept) for route, kept in self._subtotals if _is_under(route, within)]
        shown = {
            read
            for read in key
            if read not in self._hidden and all(read in kept for at, kept in subtotals if _is_under(read.route, at))
        }
        found = {read.route for read in shown if self._has_every_role(read, shown)}
        while more := {
            read.route
            for needed, tied in self._ties
            if all(each.route in found for each in needed)
            for read in tied
            if read.route not in found and read not in self._hidden and self._has_every_role(read, {read})
        }:
            found |= more
        return found

    def crosses_people(self, column: ColumnTrace) -> bool:
        """Tell whether a window may take a column's value from one person's row to another's."""
        if not self._selects:
            return bool(column.window)
        used = {(table, name.lower()) for table, name in (*column.origins, *column.aggregates, *column.window)}
        hers = [route for route, table in self._reads.routes.items() if table in self._parents]
        for select, window in self._windows:
            routes = {route for route in hers if _is_under(route, select.route)}
            mentioned = list(window.find_all(exp.Column))
            may_feed = all(read[:2] in used for each in mentioned for read in self._value(select, each))
            if routes and may_feed and (mentioned or column.window) and not self._is_by_key(select, window, routes):
                return True
        return False

    def _is_key(self, read: Read) -> bool:
        return read.column in self._parents.get(read.table, ())

    def _has_every_role(self, read: Read, among: Set[Read]) -> bool:
        roles = self._parents.get(read.table, {}).get(read.column, ())
        return all(any(read._replace(column=name) in among for name in role) for role in roles)

    def _is_by_key(self, select: Select, window: exp.Window, routes: set[Route]) -> bool:
        named = {each.name.lower(): each for each in select.scope.expression.args.get("windows") or ()}
        partition = named.get(window.alias.lower(), window).args.get("partition_by") or ()
        parts = (self._value(select, each) for each in partition)
        return any(all(map(self._is_key, part)) and self.tied_to(part, select.route) >= routes for part in parts)

    def _value(self, select: Select, value: exp.Expr) -> list[Read]:
        return self._reads.value(select.scope, select.route, value)

    def _behind_another(self, select: Select) -> Iterator[Read]:
        """Yield the later arguments of a COALESCE, which another person's key may hide unless the two are joined."""
        joined = {pair for each in select.equalities if each.is_required for pair in each.pairs}
        joined |= {(b, a) for a, b in joined}
        for call in find_all_in_scope(select.scope.expression, exp.Coalesce):
            earlier = self._value(select, call.this)
            for part in (self._value(select, each) for each in call.expressions):
                yield from (read for read in part if not any((each, read) in joined for each in earlier))
                earlier = earlier + part

    def _in_subtotals(self, select: Select) -> list[Read] | None:
        """Return the group keys that even the subtotals of a SELECT have. None if it has no subtotals."""
        group = select.scope.expression.args.get("group")
        if not (group and (subtotals := list(group.find_all(*_SUBTOTALS)))):
            return None
        # `WITH ROLLUP` has no keys of its own, and rolls up all.
        keys = group.expressions if all(each.expressions for each in subtotals) else ()
        return [read for each in keys for read in self._value(select, each)]


def _windows(select: Select) -> list[exp.Window]:
    """Return the calls with an OVER. A WINDOW clause has the same class."""
    return [each for each in find_all_in_scope(select.scope.expression, exp.Window) if each.args.get("over")]


def _ways(equality: Equality, route: Route) -> Iterator[tuple[list[Read], list[Read]]]:
    """Yield the two sides in each order in which a row of the second never comes without one of the first."""
    join = equality.join
    for needed, tied in ((equality.left, equality.right), (equality.right, equality.left)):
        holds = equality.is_required
        if join and join.side:
            joined = (*route, alias_of(join))
            are_joined = tuple({_is_under(each.route, joined) for each in side} for side in (needed, tied))
            holds &= are_joined == {"LEFT": ({False}, {True}), "RIGHT": ({True}, {False})}.get(join.side)
        # The row of an outer query is there whatever its subquery finds.
        if holds and all(_is_under(each.route, route) for each in tied):
            yield needed, tied


def _is_under(route: Route, start: Route) -> bool:
    return route[: len(start)] == start
