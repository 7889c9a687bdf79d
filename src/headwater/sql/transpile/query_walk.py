"""Walks a statement from its tables to its results, and gives each column the type that it has where it is read.

A subclass says what type each other expression has, and may replace it on the way. Types are spelled as DuckDB spells
them, and kept in each node's `meta`. None is a type that is not known.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from headwater.sql.text import SqlError

_CLAUSES_WALKED_FIRST = ("with_", "from_", "joins", "laterals", "expressions")
_WRITES = (exp.Update, exp.Delete, exp.Merge)


class Field(Struct, frozen=True):
    name: str
    type: str | None


class Rows(Struct, frozen=True, dict=True):
    """The columns of a table, or of a query's result."""

    fields: tuple[Field, ...] = ()
    is_complete: bool = True
    """False if there may be more columns than these."""
    is_scalar: bool = False
    """True for a function that gives one column, which the function's alias names too."""

    def find(self, name: str) -> Field | None:
        return self._by_name.get(name.lower())

    @cached_property
    def _by_name(self) -> dict[str, Field]:
        return {field.name.lower(): field for field in reversed(self.fields)}

    def renamed(self, names: list[str]) -> Rows:
        """Give the first columns other names, as an alias with a list of columns does."""
        if not names:
            return self
        known = self.fields if self.is_complete else ()
        first = (Field(name, known[place].type if place < len(known) else None) for place, name in enumerate(names))
        return replace(self, fields=(*first, *known[len(names) :]))


UNKNOWN_ROWS = Rows(is_complete=False)


class Scope(Struct):
    """The names that an expression can see."""

    outer: Scope | None = None
    ctes: dict[str, Rows] = {}
    sources: list[tuple[exp.Identifier | None, Rows]] = []
    """What is in FROM, each with its alias."""
    merged: set[str] = set()
    """The columns of USING, which `*` gives once."""
    aliases: dict[str, exp.Expr] = {}
    """The selected expressions so far, by their names in lower case."""
    reads: int = 0
    """How often a column of its tables has been read."""

    def outwards(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def starred(self, table: str = "") -> Iterator[tuple[exp.Identifier | None, Field]]:
        """Yield the columns that `*` or `table.*` gives, each with the alias of its table."""
        seen: set[str] = set()
        for alias, rows in self._named(table):
            yield from ((alias, field) for field in rows.fields if field.name.lower() not in seen)
            seen |= {field.name.lower() for field in rows.fields} & self.merged

    def find(self, name: str, table: str = "") -> Field | None:
        """Return the first column of that name, in any table or in that one."""
        for _, rows in self._named(table):
            if field := rows.find(name):
                return field
        return None

    def is_complete(self, table: str = "") -> bool:
        return all(rows.is_complete for _, rows in self._named(table))

    def _named(self, table: str) -> list[tuple[exp.Identifier | None, Rows]]:
        return [each for each in self.sources if not table or (each[0] and each[0].name.lower() == table.lower())]


def type_of(node: exp.Expr) -> str | None:
    found: str | None = node.meta.get("type")
    return found


def typed(node: exp.Expr, type_: str | None) -> exp.Expr:
    node.meta["type"] = type_
    return node


class QueryWalk(ABC):
    """One walk over one statement. A table's columns are in its node's `meta`, under `rows`."""

    def statement(self, tree: exp.Expr, columns: Mapping[str, str | None]) -> exp.Expr:
        """Walk a statement, or an expression over these columns, and return it or its replacement."""
        holder = exp.Paren(this=tree)
        row = Rows(tuple(Field(*each) for each in columns.items()), is_complete=False)
        try:
            self.visit(tree, Scope(sources=[(None, row)] if columns else []))
        except RecursionError:
            raise SqlError(
                "an expression is too long to translate", hint="compute a part of it in a subquery"
            ) from None
        walked: exp.Expr = holder.this.pop()
        return walked

    @abstractmethod
    def expression(self, node: exp.Expr, scope: Scope) -> None:
        """Visit the parts of a node that is no query and no column, and give it its type."""

    @abstractmethod
    def table_function(self, node: exp.Expr, scope: Scope) -> Rows:
        """Visit a function in FROM, and return its columns under the names that its alias gives."""

    @abstractmethod
    def common_type(self, values: list[exp.Expr]) -> str | None:
        """Return the type of a column that holds all these values, as in a UNION or in VALUES."""

    @abstractmethod
    def before_items(self, select: exp.Select, scope: Scope) -> None:
        """Called when the tables of a SELECT have been walked, and nothing else of it."""

    @abstractmethod
    def after_query(self, query: exp.Query, scope: Scope, rows: Rows) -> None:
        """Called when all of a SELECT or a set operation has been walked."""

    def alias_read(self, column: exp.Column, selected: exp.Expr) -> None:
        """Called for a name in an expression that means a selected expression."""
        typed(column, type_of(selected))

    def is_alias_in_having(self, _column: exp.Column, /) -> bool:
        """Tell whether a selected name wins here over a table's column of that name."""
        return False

    def row_read(self, column: exp.Column, _rows: Rows, _scope: Scope, /) -> None:
        """Called for a name that means a whole row of a table."""
        typed(column, None)

    def field_read(self, column: exp.Column, _scope: Scope, /) -> None:
        """Called for a name such as `a.b`, where `a` is a column."""
        typed(column, None)

    def visit(self, node: exp.Expr, scope: Scope) -> None:
        if isinstance(node, exp.Column):
            self._column(node, scope)
        elif isinstance(node, exp.Query | exp.Values):
            fields = self.query(node, scope).fields
            typed(node, fields[0].type if len(fields) == 1 else None)
        elif isinstance(node, exp.And | exp.Or):
            # A chain of thousands would be too deep to go down.
            for condition in list(node.flatten(unnest=False)):
                self.visit(condition, scope)
            typed(node, "BOOLEAN")
        elif isinstance(node, _WRITES):
            self._write(node, scope)
        elif isinstance(node, exp.Insert | exp.Create):
            self.visit_parts(node, self._with(node, scope), but=("with_",))
        else:
            self.expression(node, scope)

    def visit_parts(self, node: exp.Expr, scope: Scope, but: tuple[str, ...] = ()) -> None:
        for part in list(node.iter_expressions()):
            if part.arg_key not in but:
                self.visit(part, scope)

    def query(self, node: exp.Expr, outer: Scope) -> Rows:
        scope = self._with(node, outer)
        if isinstance(node, exp.Select):
            return self._select(node, scope)
        if isinstance(node, exp.Values):
            return self._values(node, scope)
        if isinstance(node, exp.SetOperation):
            rows = self._set_operation(node, scope)
        elif isinstance(node, exp.Subquery):
            rows = self.query(node.this, scope)
        else:
            self.expression(node, scope)
            return UNKNOWN_ROWS
        scope.sources.append((None, rows))
        self.visit_parts(node, scope, but=("with_", "this", "expression", "alias", "joins"))
        self.after_query(node, scope, rows)
        return rows

    def _with(self, node: exp.Expr, outer: Scope) -> Scope:
        scope = Scope(outer)
        for cte in node.args["with_"].expressions if node.args.get("with_") else ():
            if node.args["with_"].args.get("recursive"):
                cte.this.meta["recursive"] = cte.alias.lower(), cte.alias_column_names
            scope.ctes[cte.alias.lower()] = self.query(cte.this, scope).renamed(cte.alias_column_names)
        return scope

    def _set_operation(self, node: exp.SetOperation, scope: Scope) -> Rows:
        left = self.query(node.left, scope)
        if recursive := node.meta.get("recursive"):
            scope.ctes[recursive[0]] = left.renamed(recursive[1])
        right = self.query(node.right, scope)
        node.meta["sides"] = left, right
        if not (left.is_complete and right.is_complete):
            return Rows(tuple(Field(field.name, None) for field in left.fields), is_complete=False)
        if node.args.get("by_name"):
            names = [
                field.name for field in (*left.fields, *(each for each in right.fields if not left.find(each.name)))
            ]
            sides = [[typed(exp.column(n), f.type) for side in (left, right) if (f := side.find(n))] for n in names]
            return Rows(tuple(Field(name, self.common_type(values)) for name, values in zip(names, sides, strict=True)))
        fields = []
        for place, field in enumerate(left.fields[: len(right.fields)]):
            values = [*_selected(node.left, place, left), *_selected(node.right, place, right)]
            fields.append(Field(field.name, self.common_type(values)))
        return Rows(tuple(fields))

    def _values(self, node: exp.Values, scope: Scope) -> Rows:
        for row in node.expressions:
            self.visit_parts(row, scope)
        columns = zip(*(list(row.iter_expressions()) for row in node.expressions), strict=False)
        return Rows(tuple(Field("", self.common_type(list(values))) for values in columns))

    def _select(self, select: exp.Select, scope: Scope) -> Rows:
        if from_ := select.args.get("from_"):
            self._source(from_.this, scope)
        self._joins(select, scope)
        for lateral in select.args.get("laterals") or ():
            self._source(lateral, scope)
        self.before_items(select, scope)
        fields: list[Field] = []
        is_complete = True
        for place in range(len(select.expressions)):
            item = select.expressions[place]
            if item.is_star:
                self.visit_parts(item.this if isinstance(item, exp.Column) else item, scope, but=("except_", "rename"))
                fields += _star_fields(item, scope)
                is_complete &= scope.is_complete(item.text("table"))
                continue
            name = item.output_name
            self.visit(item.unalias(), scope)
            value = select.expressions[place].unalias()
            fields.append(Field(name, type_of(value)))
            if isinstance(item, exp.Alias):
                scope.aliases[name.lower()] = value
        self.visit_parts(select, scope, but=_CLAUSES_WALKED_FIRST)
        rows = Rows(tuple(fields), is_complete)
        self.after_query(select, scope, rows)
        return rows

    def _write(self, node: exp.Expr, outer: Scope) -> None:
        scope = self._with(node, outer)
        from_, using = node.args.get("from_"), node.args.get("using") or []
        for table in (node.this, *([from_.this] if from_ else []), *(using if isinstance(using, list) else [using])):
            if table:
                self._source(table, scope)
        self.visit_parts(node, scope, but=("with_", "this", "from_", "using"))

    def _joins(self, node: exp.Expr, scope: Scope) -> None:
        for join in node.args.get("joins") or ():
            before = len(scope.sources)
            self._source(join.this, scope)
            scope.merged |= {name.name.lower() for name in join.args.get("using") or ()}
            if join.method == "NATURAL":
                scope.merged |= {field.name.lower() for _, rows in scope.sources[:before] for field in rows.fields}
            self.visit_parts(join, scope, but=("this", "using"))
            if join.kind in ("SEMI", "ANTI"):
                del scope.sources[before:]

    def _source(self, node: exp.Expr, scope: Scope) -> None:
        alias = node.args.get("alias")
        name = alias.this if alias else None
        inner = node.this if isinstance(node, exp.Lateral) else node
        if isinstance(inner, exp.Subquery) and isinstance(inner.this, exp.Table) and not alias:
            self._source(inner.this, scope)
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            ctes = (each.ctes[node.name.lower()] for each in scope.outwards() if node.name.lower() in each.ctes)
            rows = (None if node.db else next(ctes, None)) or node.meta.get("rows", UNKNOWN_ROWS)
            self._add(node, name or node.this, rows.renamed(node.alias_column_names), scope)
        elif isinstance(inner, exp.Query | exp.Values):
            reads = scope.reads
            self._add(node, name, self.query(inner, scope).renamed(node.alias_column_names), scope)
            node.meta["is_lateral"] = scope.reads > reads
        else:
            rows = self.table_function(node, scope)
            self._add(node, name, rows, scope)
        self._joins(node, scope)

    def _add(self, node: exp.Expr, name: exp.Identifier | None, rows: Rows, scope: Scope) -> None:
        scope.sources.append((name, UNKNOWN_ROWS if node.args.get("pivots") else rows))

    def _column(self, column: exp.Column, innermost: Scope) -> None:
        name, table = column.name.lower(), column.table
        if not table and name in innermost.aliases and _names_a_result(column):
            typed(column, type_of(innermost.aliases[name]))
            return
        if not table and name in innermost.aliases and self.is_alias_in_having(column):
            self.alias_read(column, innermost.aliases[name])
            return
        for scope in innermost.outwards():
            if found := scope.find(name, table):
                typed(column, found.type)
                scope.reads += 1
                return
            if not scope.is_complete(table):
                break
            if not table and name in scope.aliases:
                self.alias_read(column, scope.aliases[name])
                return
            for alias, rows in () if table else scope.sources:
                if alias and alias.name.lower() == name and rows.is_scalar:
                    column.set("table", alias.copy())
                    column.set("this", exp.to_identifier(rows.fields[0].name))
                    typed(column, rows.fields[0].type)
                    if isinstance(column.parent, exp.Select):
                        column.replace(typed(column.copy(), type_of(column)).as_(alias.copy(), copy=False))
                    return
                if alias and alias.name.lower() == name:
                    self.row_read(column, rows, innermost)
                    return
        first = column.parts[0].name.lower()
        is_table = any(
            alias and alias.name.lower() == first for each in innermost.outwards() for alias, _ in each.sources
        )
        if table and not is_table and innermost.find(first):
            self.field_read(column, innermost)
        else:
            typed(column, None)


def _names_a_result(column: exp.Column) -> bool:
    """Tell whether a name is a whole key of ORDER BY or DISTINCT ON, where a selected name wins over a table's."""
    holder = column.parent
    return isinstance(holder, exp.Ordered | exp.Tuple) and (
        isinstance(holder.parent, exp.Order | exp.Distinct) and isinstance(holder.parent.parent, exp.Select)
    )


def _star_fields(item: exp.Expr, scope: Scope) -> Iterator[Field]:
    star = item.this if isinstance(item, exp.Column) else item
    left_out = {column.name.lower() for column in star.args.get("except_") or ()}
    replaced = {each.alias.lower(): type_of(each.this) for each in star.args.get("replace") or ()}
    renamed = {each.this.name.lower(): each.alias for each in star.args.get("rename") or ()}
    for _, field in scope.starred(item.text("table")):
        if (name := field.name.lower()) not in left_out:
            yield Field(renamed.get(name, field.name), replaced.get(name, field.type))


def _selected(query: exp.Expr, place: int, rows: Rows) -> list[exp.Expr]:
    """Return the expression behind one column of a query, or a stand-in of its type if it has no single one."""
    select = query.unnest()
    if isinstance(select, exp.Select) and not select.is_star:
        return [select.expressions[place].unalias()]
    return [typed(exp.column("_"), rows.fields[place].type)]
