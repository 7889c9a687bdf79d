"""Finds which reading of which table a query's columns are copies of, and which such columns it holds equal.

Samples and erasures rely on it, so it never guesses by a column's name: what it cannot resolve, it leaves out.
It also tells two readings of one table apart, as in a join of a table to itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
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


class QueryReads:
    """What one model's query reads. It is empty for a model whose SQL cannot be followed."""

    def __init__(self, node: Node, parents: Mapping[str, Node]) -> None:
        self._parents = parents
        self._tables = {tuple(part.lower() for part in parts): name for parts, name in node.bindings}
        self._joined_on = sorted({column.lower() for _, column in node.rows.joins})
        self.routes: dict[Route, str] = {}
        """The table of each reading that may give the result its values."""
        self.equal: list[tuple[Read, Read]] = []
        self._root: Scope | None = None
        model = node.model
        if model and model.language == "sql" and model.settings.parse and not model.function:
            with suppress(SqlglotError):
                self._root = build_scope(parse(model.sql, model.dialect)[0])
        if self._root:
            self._walk(self._root, (), gives_values=True)

    def copied_by(self, column: str) -> list[Read]:
        """Return what a column of the result is a copy or a cast of. It is empty if that is anything else."""
        return self._output(self._root, (), column.lower()) if self._root else []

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
            for left, right in self._equalities(scope, route):
                self.equal += [(a, b) for a in left for b in right]

    def _equalities(self, scope: Scope, route: Route) -> Iterator[tuple[list[Read], list[Read]]]:
        select, aliases = scope.expression, list(_sources(scope))
        joins = select.args.get("joins") or ()
        where = select.args.get("where")
        for term in (t for each in (where and where.this, *(j.args.get("on") for j in joins)) for t in _terms(each)):
            if isinstance(term, exp.EQ | exp.NullSafeEQ):
                yield self._value(scope, route, term.this), self._value(scope, route, term.expression)
            elif isinstance(term, exp.In) and (query := term.args.get("query")):
                for number, inner in enumerate(scope.subquery_scopes):
                    if inner.expression is query.unnest() and (names := query.unnest().selects):
                        listed = self._value(inner, (*route, f"({number})"), names[0].unalias())
                        yield self._value(scope, route, term.this), listed
        for join in (each for each in joins if each.this.alias_or_name.lower() in aliases):
            alias = join.this.alias_or_name.lower()
            using = [each.name.lower() for each in join.args.get("using") or ()]
            for name in self._joined_on if join.method == "NATURAL" else using:
                earlier = (self._of_source(scope, route, each, name) for each in aliases[: aliases.index(alias)])
                yield next(filter(None, earlier), []), self._of_source(scope, route, alias, name)

    def _value(self, scope: Scope, route: Route, value: exp.Expr) -> list[Read]:
        while isinstance(value, exp.Cast | exp.Paren):
            value = value.this
        if isinstance(value, exp.Coalesce):
            parts = [self._value(scope, route, each) for each in (value.this, *value.expressions)]
            return [read for part in parts for read in part] if all(parts) else []
        if not isinstance(value, exp.Column):
            return []
        name, table = value.name.lower(), value.table.lower()
        aliases = [alias for alias in _sources(scope) if table in ("", alias)]
        found = next(filter(None, (self._of_source(scope, route, alias, name) for alias in aliases)), [])
        if not found and not (table and aliases) and scope.is_subquery and scope.parent:
            return self._value(scope.parent, route[:-1], value) if table else []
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
                return self._value(scope, route, item.unalias())
        for item in (each for each in select.selects if each.is_star):
            star = item.this if isinstance(item, exp.Column) else item
            named = (each for value in star.args.values() if isinstance(value, list) for each in value)
            if any(word.name.lower() == name for each in named for word in each.find_all(exp.Identifier)):
                continue
            if found := self._value(scope, route, exp.column(name, item.text("table") or None)):
                return found
        return []

    def _of_union(self, scope: Scope, route: Route, name: str) -> list[Read]:
        union = scope.expression
        assert isinstance(union, exp.Query)
        first = [each.lower() for each in union.named_selects]
        parts = []
        for number, branch in enumerate(scope.set_operation_scopes):
            own = [each.lower() for each in getattr(branch.expression, "named_selects", ())]
            by_place = name in first and len(own) == len(first) and "*" not in first + own
            theirs = own[first.index(name)] if by_place and not union.args.get("by_name") else name
            parts.append(self._output(branch, (*route, str(number)), theirs))
        return [read for part in parts for read in part] if all(parts) else []

    def _table(self, table: exp.Table) -> str:
        return self._tables.get(tuple(part.name.lower() for part in table.parts), "")


def _sources(scope: Scope) -> dict[str, Scope | exp.Table]:
    return {alias.lower(): source for alias, (_, source) in scope.selected_sources.items()}


def _terms(condition: exp.Expr | None) -> Iterator[exp.Expr]:
    if isinstance(condition, exp.And | exp.Or | exp.Paren):
        yield from _terms(condition.this)
        yield from _terms(condition.args.get("expression"))
    elif condition:
        yield condition
