"""Finds which reading of which table a query's columns are copies of, and which such columns it holds equal.

Samples and erasures rely on it, so it never guesses by a column's name: what it cannot resolve, it leaves out.
It also tells two readings of one table apart, as in a join of a table to itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import NamedTuple

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, build_scope

from headwater.graph.graph import Node
from headwater.sql.parsing.parser import parse

Route = tuple[str, ...]
"""The aliases that lead to one reading of a table."""


class Read(NamedTuple):
    """A parent's column, in lower case, as one place in the query reads it."""

    table: str
    column: str
    route: Route


class Equality(NamedTuple):
    """Two values that a SELECT compares, each as all the reads that it may be a copy of."""

    left: list[Read]
    right: list[Read]
    join: exp.Join | None
    """The join whose condition it is in. None for a WHERE."""
    is_required: bool
    """False for one side of an OR."""

    @property
    def pairs(self) -> Iterator[tuple[Read, Read]]:
        return product(self.left, self.right)


class Select(NamedTuple):
    """One SELECT of the query, wherever it is nested."""

    scope: Scope
    route: Route
    gives_values: bool
    """False inside a WHERE."""
    equalities: list[Equality]


class QueryReads:
    """What one model's query reads. It is empty for a model whose SQL cannot be followed."""

    def __init__(self, node: Node, parents: Mapping[str, Node]) -> None:
        self._parents = parents
        self._tables = {tuple(part.lower() for part in parts): name for parts, name in node.bindings}
        self._joined_on = sorted({column.lower() for _, column in node.rows.joins})
        self.routes: dict[Route, str] = {}
        """The table of each reading that may give the result its values."""
        self.selects: list[Select] = []
        self._root: Scope | None = None
        model = node.model
        if model and model.language == "sql" and model.settings.parse and not model.function:
            with suppress(SqlglotError):
                self._root = build_scope(parse(model.sql, model.dialect)[0])
        if self._root:
            self._walk(self._root, (), gives_values=True)
        self.equalities = [each for select in self.selects for each in select.equalities]

    def copied_by(self, column: str) -> list[Read]:
        """Return what a column of the result is a copy or a cast of. It is empty if that is anything else."""
        return self._output(self._root, (), column.lower()) if self._root else []

    @cached_property
    def is_recursive(self) -> bool:
        """Whether a CTE reads itself. Its readings are then listed only for the first round."""
        ctes = self._root.expression.find_all(exp.CTE) if self._root else ()
        return any(
            not table.db and table.name.lower() == cte.alias.lower()
            for cte in ctes
            if isinstance(cte.this.unnest(), exp.Union)
            for table in cte.this.find_all(exp.Table)
        )

    def value(self, scope: Scope, route: Route, value: exp.Expr) -> list[Read]:
        """Return what an expression of one SELECT is a copy or a cast of. It is empty if that is anything else."""
        while isinstance(value, exp.Cast | exp.Paren):
            value = value.this
        if isinstance(value, exp.Coalesce):
            parts = [self.value(scope, route, each) for each in (value.this, *value.expressions)]
            return [read for part in parts for read in part] if all(parts) else []
        if not isinstance(value, exp.Column):
            return []
        name, table = value.name.lower(), value.table.lower()
        aliases = [alias for alias in _sources(scope) if table in ("", alias)]
        found = self._of_sources(scope, route, aliases, name)
        if not found and not (table and aliases) and scope.is_subquery and scope.parent:
            return self.value(scope.parent, route[:-1], value) if table else []
        return found

    def _walk(self, scope: Scope, route: Route, *, gives_values: bool) -> None:
        for number, branch in enumerate(scope.set_operation_scopes):
            self._walk(branch, (*route, str(number)), gives_values=gives_values)
        for alias, source in _sources(scope).items():
            if isinstance(source, Scope):
                self._walk(source, (*route, alias), gives_values=gives_values)
            elif gives_values and (table := self._table(source)):
                self.routes[*route, alias] = table
        for number, inner in enumerate(scope.subquery_scopes):
            is_filter = inner.expression.find_ancestor(exp.Where, exp.Select).__class__ is exp.Where
            self._walk(inner, (*route, f"({number})"), gives_values=gives_values and not is_filter)
        if isinstance(scope.expression, exp.Select):
            self.selects.append(Select(scope, route, gives_values, list(self._equalities(scope, route))))

    def _equalities(self, scope: Scope, route: Route) -> Iterator[Equality]:
        select, aliases = scope.expression, list(_sources(scope))
        joins, where = select.args.get("joins") or (), select.args.get("where")
        for join, condition in ((None, where and where.this), *((each, each.args.get("on")) for each in joins)):
            for term, is_required in _terms(condition):
                if sides := self._sides(scope, route, term):
                    yield Equality(*sides, join, is_required)
        for join in (each for each in joins if alias_of(each) in aliases):
            earlier = aliases[: aliases.index(alias_of(join))]
            for name in self._merged_by(join):
                joined = self._of_source(scope, route, alias_of(join), name)
                yield Equality(self._of_sources(scope, route, earlier, name), joined, join, is_required=True)

    def _sides(self, scope: Scope, route: Route, term: exp.Expr) -> tuple[list[Read], list[Read]] | None:
        if isinstance(term, exp.EQ | exp.NullSafeEQ):
            return self.value(scope, route, term.this), self.value(scope, route, term.expression)
        if isinstance(term, exp.In) and (query := term.args.get("query")):
            for number, inner in enumerate(scope.subquery_scopes):
                if inner.expression is query.unnest() and (names := query.unnest().selects):
                    listed = self.value(inner, (*route, f"({number})"), names[0].unalias())
                    return self.value(scope, route, term.this), listed
        return None

    def _merged_by(self, join: exp.Join) -> list[str]:
        using = [each.name.lower() for each in join.args.get("using") or ()]
        return self._joined_on if join.method == "NATURAL" else using

    def _of_sources(self, scope: Scope, route: Route, aliases: list[str], name: str) -> list[Read]:
        """Return the column of the first of these sources that has it, and of those that an outer join merges in."""
        joins = scope.expression.args.get("joins") or ()
        merged = {alias_of(each) for each in joins if each.side in ("FULL", "RIGHT") and name in self._merged_by(each)}
        found: list[Read] = []
        for alias in aliases:
            if not found or alias in merged:
                found += self._of_source(scope, route, alias, name)
        return found

    def _of_source(self, scope: Scope, route: Route, alias: str, name: str) -> list[Read]:
        source = _sources(scope)[alias]
        if isinstance(source, Scope):
            return self._output(source, (*route, alias), name)
        table = self._table(source)
        is_there = table in self._parents and self._parents[table].column(name) and not source.alias_column_names
        return [Read(table, name, (*route, alias))] if is_there else []

    def _output(self, scope: Scope, route: Route, name: str) -> list[Read]:
        select = scope.expression
        if scope.outer_columns or not isinstance(select, exp.Query):
            return []
        if scope.set_operation_scopes:
            return self._of_union(scope, route, name)
        for item in select.selects:
            if not item.is_star and item.alias_or_name.lower() == name:
                return self.value(scope, route, item.unalias())
        for item in (each for each in select.selects if each.is_star):
            if name not in _changed_by(item) and (
                found := self.value(scope, route, exp.column(name, item.text("table") or None))
            ):
                return found
        return []

    def _of_union(self, scope: Scope, route: Route, name: str) -> list[Read]:
        branches = scope.set_operation_scopes
        theirs = [name] * len(branches)
        if not scope.expression.args.get("by_name"):
            names = [self._names(each) for each in branches]
            if name not in names[0] or any(len(each) != len(names[0]) for each in names):
                return []
            theirs = [each[names[0].index(name)] for each in names]
        parts = [self._output(each, (*route, str(number)), theirs[number]) for number, each in enumerate(branches)]
        return [read for part in parts for read in part] if all(parts) else []

    def _names(self, source: Scope | exp.Table) -> list[str]:
        """Return the names of the columns of a query or table, in order. It is empty if they are not plain to see."""
        if isinstance(source, exp.Table):
            parent = None if source.alias_column_names else self._parents.get(self._table(source))
            return [each.name.lower() for each in parent.columns] if parent and not parent.column("*") else []
        query = source.expression
        if source.outer_columns or not isinstance(query, exp.Query) or query.args.get("by_name"):
            return []
        if source.set_operation_scopes:
            return self._names(source.set_operation_scopes[0])
        parts = [
            self._of_star(source, each) if each.is_star else [each.alias_or_name.lower()] for each in query.selects
        ]
        return [name for part in parts for name in part] if all(parts) else []

    def _of_star(self, scope: Scope, star: exp.Expr) -> list[str]:
        table = star.text("table").lower()
        if _changed_by(star) or (not table and any(map(self._merged_by, scope.expression.args.get("joins") or ()))):
            return []
        parts = [self._names(source) for alias, source in _sources(scope).items() if table in ("", alias)]
        return [name for part in parts for name in part] if all(parts) else []

    def _table(self, table: exp.Table) -> str:
        return self._tables.get(tuple(part.name.lower() for part in table.parts), "")


def alias_of(join: exp.Join) -> str:
    return str(join.this.alias_or_name).lower()


def _sources(scope: Scope) -> dict[str, Scope | exp.Table]:
    return {alias.lower(): source for alias, (_, source) in scope.selected_sources.items()}


def _changed_by(item: exp.Expr) -> set[str]:
    """Return the names in a star's EXCLUDE, REPLACE or RENAME."""
    star = item.this if isinstance(item, exp.Column) else item
    named = (each for value in star.args.values() if isinstance(value, list) for each in value)
    return {word.name.lower() for each in named for word in each.find_all(exp.Identifier)}


def _terms(condition: exp.Expr | None, *, is_required: bool = True) -> Iterator[tuple[exp.Expr, bool]]:
    """Yield the parts of a condition, and whether each must be true for the whole to be."""
    if isinstance(condition, exp.And | exp.Or | exp.Paren):
        for part in (condition.this, condition.args.get("expression")):
            yield from _terms(part, is_required=is_required and not isinstance(condition, exp.Or))
    elif condition:
        yield condition, is_required
