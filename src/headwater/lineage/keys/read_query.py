"""Reads SQL into operators. Only listed syntax is understood, so that anything new makes its part opaque."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from sqlglot import exp

from headwater.lineage.keys.joins import joined, require
from headwater.lineage.keys.names import Named, Names, Scope, conjuncts, offset_of
from headwater.lineage.keys.operators import (
    Item,
    Obstacle,
    Opaque,
    Operator,
    Read,
    Select,
    SetOperation,
    Subquery,
    Term,
    both_ways,
    gives,
)
from headwater.sql.dialects import dialect_facts
from headwater.sql.parsing.parser import parse

_SELECT_PARTS = {"expressions", "from_", "joins", "where", "group", "having", "qualify", "windows", "distinct", "order"}
_SET_PARTS = {"this", "expression", "distinct", "order"}
_PART_NAMES = {"pivots": "PIVOT", "laterals": "LATERAL VIEW", "by_name": "UNION BY NAME"}
_MANY_COLUMNS = (exp.Columns, exp.Explode, exp.Unnest, exp.Inline)
_ORDER_DEPENDENT = (exp.GroupConcat, exp.ArrayAgg, exp.List, exp.First, exp.Last, exp.AnyValue, exp.JSONArrayAgg)


@dataclass
class Query:
    """An operator, with the name and slot of each of its columns if they are known."""

    operator: Operator
    columns: list[tuple[str, int]] | None
    has_row_subqueries: bool = False
    """Whether the engine may run a subquery once for each row, which is slow without the tables' indexes."""


_Ctes = Mapping[str, Query]


def read_query(sql: str, dialect: str, tables: Mapping[str, Sequence[str]]) -> Query:
    """Read a query. `tables` has the columns of each table that it names, and each is named just once."""
    [tree] = parse(sql, dialect)
    reader = _Reader(sql, dialect, tables)
    query = reader.query(tree, {}, None)
    outermost = tree
    while not outermost.args.get("order") and isinstance(outermost, exp.Subquery):
        outermost = outermost.this
    doubts = [
        *(Obstacle("a table in a place that is not understood", offset_of(each)) for each in reader.missed(tree)),
        *(Obstacle("ORDER BY, as the stored rows would lose their order", offset_of(o)) for o in _order(outermost)),
        *(Obstacle("an aggregate that depends on the order of rows", offset_of(each)) for each in _unordered(tree)),
    ]
    if doubts and not (isinstance(query.operator, Select) and query.operator.obstacle):
        return Query(Opaque([query.operator], doubts[0]), query.columns)
    return Query(query.operator, query.columns, reader.has_row_subqueries)


def _order(query: exp.Expr) -> list[exp.Expr]:
    return list(filter(None, [query.args.get("order")]))


def _unordered(tree: exp.Expr) -> Iterator[exp.Expr]:
    for call in tree.find_all(*_ORDER_DEPENDENT):
        is_sorted = call.find(exp.Order) or isinstance(call.parent, exp.WithinGroup | exp.Window)
        if not is_sorted:
            yield call


class _Reader:
    def __init__(self, sql: str, dialect: str, tables: Mapping[str, Sequence[str]]) -> None:
        self._names = Names(sql, dialect)
        self._facts = dialect_facts(dialect)
        self._tables = tables
        self._slots = count()
        self._met: set[int] = set()
        self.has_row_subqueries = False

    def missed(self, tree: exp.Expr) -> list[exp.Expr]:
        """Return the places that name a table or a CTE, and that no operator stands for."""
        tables = [table for table in tree.find_all(exp.Table) if id(table) not in self._met]
        others = (each for each in tree.find_all(exp.Identifier) if not isinstance(each.parent, exp.Table))
        return [*tables, *(each for each in others if each.name.lower() in self._tables)]

    def query(self, node: exp.Expr, ctes: _Ctes, outer: Scope | None) -> Query:
        if (with_ := node.args.get("with_")) and with_.args.get("recursive"):
            return self._opaque(node, ctes, "a recursive CTE")
        for cte in with_.expressions if with_ else ():
            alias = cte.args["alias"]
            ctes = {**ctes, self._names.folded(alias.this): self._renamed(self.query(cte.this, ctes, None), alias)}
        if isinstance(node, exp.Select):
            return self._select(node, ctes, outer)
        allowed = _SET_PARTS if isinstance(node, exp.SetOperation) else {"this", "alias", "order"}
        if obstacle := _other_part(node, allowed):
            return self._blocked(node, ctes, obstacle)
        if isinstance(node, exp.SetOperation):
            return self._set_operation(node, ctes)
        if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Query):
            return self.query(node.this, ctes, outer)
        return self._opaque(node, ctes, "a kind of table that is not understood")

    def _opaque(self, node: exp.Expr, ctes: _Ctes, what: str) -> Query:
        return self._blocked(node, ctes, Obstacle(what, offset_of(node)))

    def _blocked(self, node: exp.Expr, ctes: _Ctes, obstacle: Obstacle) -> Query:
        """Return an operator that depends on all that is named in a piece of SQL."""
        named = (self._table(table, ctes) for table in node.find_all(exp.Table))
        return Query(Opaque([each.operator for each in named if each], obstacle), None)

    def _table(self, table: exp.Table, ctes: _Ctes) -> Query | None:
        self._met.add(id(table))
        name = "" if table.args.get("db") else self._names.folded(table.this)
        if (columns := self._tables.get(name.lower())) is None:
            return ctes.get(name)
        slots = {next(self._slots): column for column in columns}
        named = [(self._names.folded(column), slot) for slot, column in slots.items()]
        return Query(Read(name.lower(), slots, offset_of(table)), named)

    def _renamed(self, query: Query, alias: exp.Expr | None) -> Query:
        names = [self._names.folded(each) for each in alias.args.get("columns") or ()] if alias else []
        if not names or query.columns is None:
            return query
        renamed = [(name, slot) for name, (_, slot) in zip(names, query.columns, strict=False)]
        return Query(query.operator, [*renamed, *query.columns[len(names) :]])

    def _set_operation(self, node: exp.SetOperation, ctes: _Ctes) -> Query:
        branches, waiting = [], [node.expression, node.this]
        while waiting:
            part = waiting.pop()
            if isinstance(part, exp.SetOperation) and not (part.args.get("with_") or _other_part(part, _SET_PARTS)):
                waiting += [part.expression, part.this]
            else:
                branches.append(self.query(part, ctes, None))
        first = branches[0].columns or []
        if not first or any(len(each.columns or ()) != len(first) for each in branches):
            obstacle = Obstacle("a union of columns that are not known", offset_of(node))
            return Query(Opaque([each.operator for each in branches], obstacle), None)
        columns = [(name, next(self._slots)) for name, _ in first]
        items = [
            Item(each.operator, {own[1]: theirs[1] for own, theirs in zip(columns, each.columns or (), strict=True)})
            for each in branches
        ]
        return Query(SetOperation(items), columns)

    def _select(self, node: exp.Select, ctes: _Ctes, outer: Scope | None) -> Query:
        scope, subqueries = Scope(outer=outer), list[Subquery]()
        source, placed = self._from(node, ctes, scope, subqueries)
        outputs = self._outputs(node, scope)
        conditions = conjuncts(node.args.get("where"))
        equalities = list(filter(None, (self._names.equality(part, scope) for part in conditions)))
        require(source, equalities)
        own = list(_own_parts(node, placed))
        for nested in (part for part in own if isinstance(part, exp.Query)):
            in_join = isinstance(nested.find_ancestor(exp.Join, exp.Select), exp.Join)
            subqueries.append(self._subquery(nested, ctes, None if in_join else scope, conditions))
        partitions = [self._partition(each, node, scope) for each in own if _is_window_call(each)]
        if on := node.args.get("distinct") and node.args["distinct"].args.get("on"):
            terms = (self._names.term(each, scope, alias_may_win=True) for each in on.expressions)
            partitions.append((list(filter(None, terms)), Obstacle("DISTINCT ON", offset_of(on))))
        obstacle = _other_part(node, _SELECT_PARTS) or _grouping_sets(node)
        slots = [(name, next(self._slots), term) for name, term in outputs or ()]
        where = offset_of(node.expressions[0]) if node.expressions else None
        select = Select(source, {slot: term for _, slot, term in slots}, partitions, subqueries, obstacle, where)
        if outer:
            select.correlations = [pair for pair in both_ways(equalities) if gives(source, pair[1:])]
        is_known = outputs is not None and not (node.args.get("pivots") or node.args.get("laterals"))
        return Query(select, [(name, slot) for name, slot, _ in slots] if is_known else None)

    def _from(
        self, node: exp.Select, ctes: _Ctes, scope: Scope, subqueries: list[Subquery]
    ) -> tuple[Operator, set[int]]:
        """Return the FROM as an operator, and the ids of its items. `scope` gains their names."""
        if not (from_ := node.args.get("from_")):
            return Opaque([], Obstacle("a SELECT without FROM", offset_of(node))), set()
        joins: list[exp.Join] = node.args.get("joins") or []
        source, columns = self._item(from_.this, ctes, scope, subqueries)
        scope.columns, scope.is_complete = list(columns or ()), columns is not None and not node.args.get("laterals")
        for join in joins:
            item, columns = self._item(join.this, ctes, scope, subqueries)
            source = joined(source, item, columns, join, scope, self._names, self._facts)
        # A comma binds less tightly than JOIN. That matters to these outer joins, and to where USING puts its columns.
        is_comma = [not (j.side or j.kind or j.args.get("on") or j.args.get("using")) for j in joins]
        for join in joins[is_comma.index(True) :] if any(is_comma) else ():
            if join.side in ("RIGHT", "FULL") or join.args.get("using"):
                what = "USING" if join.args.get("using") else "an outer join"
                source = Opaque([source], Obstacle(f"{what} after a comma", offset_of(joins[0])))
        return source, {id(each.this) for each in (from_, *joins)}

    def _item(
        self, node: exp.Expr, ctes: _Ctes, scope: Scope, subqueries: list[Subquery]
    ) -> tuple[Operator, Named | None]:
        alias = node.args.get("alias")
        name = self._names.folded(alias.this if alias else node.this)
        if isinstance(node, exp.Lateral) and isinstance(node.this, exp.Subquery) and not node.args.get("view"):
            self.has_row_subqueries = True
            query = self.query(node.this, ctes, scope)
            subqueries.append(Subquery(query.operator))
            query = Query(Opaque([], Obstacle("a lateral join", offset_of(node))), query.columns)
        elif isinstance(node, exp.Subquery):
            query = self.query(node, ctes, None)
        elif obstacle := _other_part(node, {"this", "alias"}) if isinstance(node, exp.Table) else None:
            query = self._blocked(node, ctes, obstacle)
        else:
            known = self._table(node, ctes) if isinstance(node, exp.Table) and not node.find(exp.Query) else None
            query = known or self._opaque(node, ctes, "a table function")
        query = self._renamed(query, alias)
        slots = {next(self._slots): column for column in query.columns or ()}
        columns: Named = [(column, (slot,)) for slot, (column, _) in slots.items()]
        known_columns = None if query.columns is None else columns
        scope.tables[name] = None if name in scope.tables else known_columns
        return Item(query.operator, {slot: theirs for slot, (_, theirs) in slots.items()}), known_columns

    def _outputs(self, node: exp.Select, scope: Scope) -> Named | None:
        """Return the select list's columns, or None if it is not known how many there are."""
        outputs: Named | None = []
        for item in node.expressions:
            if item.is_star or item.find(*_MANY_COLUMNS):
                found = self._star(item, scope) if item.is_star else self._one_of_a_list(item)
            else:
                name = self._names.folded(item.args.get("alias") or (item.this if type(item) is exp.Column else None))
                found = [(name, self._names.term(item, scope))]
                scope.aliases |= {name: None if name in scope.aliases else found[0][1]} if item.alias else {}
            outputs = None if outputs is None or found is None else [*outputs, *found]
        return outputs

    def _one_of_a_list(self, item: exp.Expr) -> Named | None:
        """Return the column of an UNNEST in the select list. The caller's count of columns tells if it was a struct."""
        is_one = isinstance(item, exp.Alias) and not item.find(exp.Columns, exp.Inline)
        return [(self._names.folded(item.args["alias"]), None)] if is_one else None

    def _star(self, item: exp.Expr, scope: Scope) -> Named | None:
        if isinstance(item, exp.Star):
            star, columns = item, scope.columns if scope.is_complete else None
        elif isinstance(item, exp.Column) and not item.args.get("db"):
            star, columns = item.this, scope.tables.get(self._names.folded(item.args.get("table")))
        else:
            return None
        left_out = star.args.get("except_") or []
        if columns is None or _other_part(star, {"except_", "replace"}) or any(each.table for each in left_out):
            return None
        excluded = {self._names.folded(each.this) for each in left_out}
        replaced = {self._names.folded(each.args.get("alias")): each for each in star.args.get("replace") or ()}
        return [
            (name, self._names.term(replaced[name], scope) if name in replaced else term)
            for name, term in columns
            if name not in excluded
        ]

    def _subquery(self, node: exp.Expr, ctes: _Ctes, scope: Scope | None, conditions: list[exp.Expr]) -> Subquery:
        query, test = self.query(node, ctes, scope), node.parent
        is_correlated = isinstance(query.operator, Select) and bool(query.operator.correlations)
        self.has_row_subqueries |= is_correlated and not isinstance(test, exp.Exists)
        is_filter = isinstance(test, exp.In) and test.args.get("query") is node and any(test is c for c in conditions)
        if not (test and is_filter and scope and query.columns):
            return Subquery(query.operator)
        tested = test.this.expressions if isinstance(test.this, exp.Tuple) else [test.this]
        pairs = zip((self._names.term(each, scope) for each in tested), query.columns, strict=False)
        is_paired = len(tested) == len(query.columns)
        return Subquery(query.operator, [(term, (slot,)) for term, (_, slot) in pairs if term and is_paired])

    def _partition(self, window: exp.Expr, select: exp.Select, scope: Scope) -> tuple[list[Term], Obstacle]:
        named = {self._names.folded(each.this): each for each in select.args.get("windows") or ()}
        defined: exp.Expr | None = window
        while defined and not defined.args.get("partition_by"):
            defined = named.pop(self._names.folded(defined.args.get("alias")), None)
        in_qualify = isinstance(window.find_ancestor(exp.Qualify, exp.Select), exp.Qualify)
        parts = defined.args["partition_by"] if defined else ()
        terms = (self._names.term(each, scope, alias_may_win=in_qualify) for each in parts)
        what = "a window that is partitioned by other columns" if parts else "a window without PARTITION BY"
        return list(filter(None, terms)), Obstacle(what, offset_of(window))


def _own_parts(select: exp.Select, items: set[int]) -> Iterator[exp.Expr]:
    """Yield the nodes of a SELECT's own expressions. That includes each subquery, but nothing inside it."""
    waiting = [part for part in select.iter_expressions() if not isinstance(part, exp.With)]
    while waiting:
        if id(node := waiting.pop()) not in items:
            yield node
            waiting += () if isinstance(node, exp.Query) else node.iter_expressions()


def _is_window_call(node: exp.Expr) -> bool:
    return isinstance(node, exp.Window) and node.arg_key != "windows"


def _other_part(node: exp.Expr, allowed: set[str]) -> Obstacle | None:
    """Return the first clause of a node that is not among those allowed."""
    for key, part in node.args.items():
        if part and key not in allowed and key != "with_":
            first = part[0] if isinstance(part, list) else part
            where = offset_of(first if isinstance(first, exp.Expr) else node)
            return Obstacle(_PART_NAMES.get(key, key.strip("_").upper()), where)
    return None


def _grouping_sets(select: exp.Select) -> Obstacle | None:
    group = select.args.get("group")
    if group and (group.find(exp.Rollup, exp.Cube, exp.GroupingSets) or _other_part(group, {"expressions", "all"})):
        return Obstacle("ROLLUP, CUBE or GROUPING SETS", offset_of(group))
    return None
