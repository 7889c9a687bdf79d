"""The tables that a statement names, told apart from its CTEs, aliases and table functions.

A name is looked up by climbing from its node to the root. Each WITH and each query on the way adds a `_Scope`, which
says which CTEs can be read from there. What no scope defines is a real table.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from sqlglot import exp

from headwater.sql.dialects import dialect_facts
from headwater.sql.text import Span, TableName

_NOT_A_TABLE_UNDER = (exp.Lock, exp.JoinHint, exp.UserDefinedFunction)
_HAS_SOURCES = (exp.Select, exp.Update, exp.Delete, exp.Merge)
_CHANGE_ROWS = (exp.Update, exp.Delete)
_NAME_A_TARGET = (exp.Insert, exp.Create, exp.Schema, exp.Into)
_HOLD_NOTHING = frozenset({exp.Identifier, exp.Literal, str, bool})
_FILE_NAME = re.compile(r".*\.(csv|tsv|parquet|json|jsonl|ndjson|xlsx|avro|db|duckdb)(\.gz|\.zst)?", re.I | re.S)
_BIGQUERY_PART = r"(?:`[^`]*`|\w+(?:-\w+)*\*?|\*)"
_BIGQUERY_PATH = re.compile(rf"{_BIGQUERY_PART}(?:\s*\.\s*{_BIGQUERY_PART})*")
_BIGQUERY_PATH_BEFORE = re.compile(rf"(?:{_BIGQUERY_PART}\s*\.\s*)+\Z")
_LONGEST_PATH = 300


class Reference(Struct, frozen=True):
    """One place where a statement names a real table."""

    node: exp.Table
    identifiers: tuple[exp.Identifier, ...]
    span: Span

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(part.name if part.quoted else part.name.lower() for part in self.identifiers)


class _Scope(Struct, frozen=True):
    """The names that one WITH or one FROM offers, inside those that the queries around it offer."""

    outer: _Scope | None
    ctes: dict[str, int] = {}
    """Each with its place in the WITH."""
    readable: range = range(0)
    """The places of those that can be read from here."""
    recursion: exp.Expr | None = None
    """The CTE that this is the inside of, if it may read itself."""
    query: exp.Expr | None = None


def table_names(tree: exp.Expr, sql: str, dialect: str) -> list[TableName]:
    """Return every real table that the statement names, once, in the order of the text. Dead code counts."""
    return Scopes(sql, dialect).table_names(tree)


class Scopes:
    """Answers what a name means at a place in one text. It remembers each climb, so long chains cost once."""

    def __init__(self, sql: str, dialect: str) -> None:
        self._sql = sql
        self._dialect = dialect_facts(dialect)
        self._scopes: dict[int, _Scope | None] = {}
        self._ctes: dict[int, dict[str, int]] = {}
        self._sources: dict[int, dict[str, list[exp.Expr]]] = {}
        self._references: dict[int, list[Reference]] = {}

    def references(self, tree: exp.Expr) -> list[Reference]:
        """Return each place where the statement names a real table, in the order of the text."""
        if id(tree) not in self._references:
            found = filter(None, map(self._reference, _tables_under(tree)))
            self._references[id(tree)] = sorted(found, key=lambda reference: reference.span)
        return self._references[id(tree)]

    def table_names(self, tree: exp.Expr) -> list[TableName]:
        """Return the real tables that the statement names, each once."""
        first: dict[tuple[str, ...], Span] = {}
        for reference in self.references(tree):
            first.setdefault(reference.parts, reference.span)
        return [TableName(parts, span) for parts, span in first.items()]

    def key(self, identifier: exp.Expr) -> str:
        """Return the spelling under which the dialect compares a name."""
        if self._dialect.case == "ignored":
            return identifier.name.lower()
        return identifier.name if identifier.args.get("quoted") else self._dialect.folded(identifier.name)

    def sources_named(self, key: str, node: exp.Expr) -> Iterator[list[exp.Expr]]:
        """Yield the FROM items that go by a name, for each query in reach of `node` that has some, innermost first."""
        scope = self._scope(node)
        while scope:
            if scope.query and (sources := self._sources_of(scope.query).get(key)):
                yield sources
            scope = scope.outer

    def _reference(self, table: exp.Table) -> Reference | None:
        if not table.args.get("this") or isinstance(table.parent, _NOT_A_TABLE_UNDER):
            return None
        if isinstance(table.this, exp.DynamicIdentifier):
            return self._spelled_in_a_string(table)
        parts = table.parts
        identifiers = tuple([part for part in parts if isinstance(part, exp.Identifier)])
        if len(identifiers) < len(parts) or self._is_local(table, identifiers):
            return None
        positions = [part.meta for part in identifiers if "start" in part.meta]
        if not positions:
            return None
        span = (positions[0]["start"], positions[-1]["end"] + 1)
        if self._dialect.table_paths:
            span = self._whole_path(span)
        elif self._dialect.files_as_tables and len(identifiers) == 1 and self._is_file(identifiers[0].name, span):
            return None
        return Reference(table, identifiers, span)

    def _is_local(self, table: exp.Table, identifiers: tuple[exp.Identifier, ...]) -> bool:
        """Tell whether the name is a CTE, an array of another FROM item, or an alias that a write targets."""
        key = self.key(identifiers[0])
        if len(identifiers) > 1:
            return self._dialect.from_reads_arrays and self._follows_source(key, table)
        if isinstance(table.parent, _CHANGE_ROWS) and table.arg_key in ("this", "tables"):
            return any(source.alias and source is not table for source in self._sources_of(table.parent).get(key, ()))
        if isinstance(table.parent, _NAME_A_TARGET):
            return False
        scope = self._scope(table)
        while scope:
            if scope.ctes.get(key, -1) in scope.readable:
                return True
            scope = scope.outer
        return False

    def _follows_source(self, key: str, table: exp.Table) -> bool:
        query = table.parent_select
        index = table.parent.index if isinstance(table.parent, exp.Join) else None
        for sources in self.sources_named(key, table):
            for source in sources:
                source_index = source.parent.index if isinstance(source.parent, exp.Join) else -1
                if source.parent_select is not query or (index is not None and (source_index or 0) < index):
                    return True
        return False

    def _is_file(self, name: str, span: Span) -> bool:
        in_a_string = self._sql[span[0]] == "'"
        return (in_a_string and ("." in name or "/" in name)) or bool(_FILE_NAME.fullmatch(name))

    def _whole_path(self, span: Span) -> Span:
        """Widen a span to a whole BigQuery path. sqlglot's positions leave out dashes, wildcards and what comes before
        a dotted quoted part.
        """
        before = _BIGQUERY_PATH_BEFORE.search(self._sql, max(0, span[0] - _LONGEST_PATH), span[0])
        start = before.start() if before else span[0]
        path = _BIGQUERY_PATH.match(self._sql, start)
        return start, max(span[1], path.end() if path else 0)

    def _spelled_in_a_string(self, table: exp.Table) -> Reference | None:
        """Return the table that Snowflake's `IDENTIFIER('a.b')` names."""
        call, text = table.this, table.this.this
        if not (isinstance(text, exp.Literal) and text.is_string and "start" in call.meta):
            return None
        names = re.findall(r'"((?:[^"]|"")+)"|([^.]+)', text.name)
        identifiers = tuple(exp.Identifier(this=bare or q.replace('""', '"'), quoted=not bare) for q, bare in names)
        if not identifiers or self._is_local(table, identifiers):
            return None
        return Reference(table, identifiers, (call.meta["start"], self._sql.index(")", text.meta["end"]) + 1))

    def _scope(self, start: exp.Expr) -> _Scope | None:
        path: list[exp.Expr] = []
        node: exp.Expr | None = start
        while node is not None and id(node) not in self._scopes:
            path.append(node)
            node = node.parent
        scope = None if node is None else self._scopes[id(node)]
        for node in reversed(path):
            scope = self._scopes[id(node)] = self._entering(node, scope)
        return scope

    def _entering(self, node: exp.Expr, scope: _Scope | None) -> _Scope | None:
        """Return the scope at `node`, given the one at its parent."""
        parent = node.parent
        if parent is None or node.arg_key == "with_":
            return scope
        if isinstance(parent, exp.With):
            return self._entering_cte(parent, node.index or 0, scope)
        if isinstance(parent, exp.Union) and node.arg_key == "expression":
            scope = self._entering_later_branch(scope)
        if clause := parent.args.get("with_"):
            scope = _Scope(scope, self._ctes_of(clause), range(len(clause.expressions)))
        if isinstance(parent, _HAS_SOURCES):
            return _Scope(scope, query=parent)
        if self._dialect.from_reads_arrays and scope and scope.query and _is_derived_table(node):
            return scope.outer
        return scope

    def _entering_cte(self, clause: exp.With, index: int, scope: _Scope | None) -> _Scope:
        ctes, recursive = self._ctes_of(clause), clause.args.get("recursive")
        if recursive and self._dialect.recursive_ctes_see_later_ones:
            scope = _Scope(scope, ctes, range(index + 1, len(clause.expressions)))
        may_recur = recursive or not self._dialect.recursion_needs_keyword
        return _Scope(scope, ctes, range(index), recursion=clause.expressions[index] if may_recur else None)

    def _entering_later_branch(self, scope: _Scope | None) -> _Scope | None:
        """Return the scope in a later branch of a union, which is the only place where a CTE can read itself."""
        around = scope
        while around and not around.recursion and not around.query:
            around = around.outer
        if not (around and around.recursion):
            return scope
        index = around.recursion.index or 0
        return _Scope(scope, around.ctes, range(index, index + 1))

    def _ctes_of(self, clause: exp.With) -> dict[str, int]:
        if id(clause) not in self._ctes:
            names = (cte.args["alias"].this for cte in clause.expressions)
            self._ctes[id(clause)] = {self.key(name): index for index, name in enumerate(names) if name}
        return self._ctes[id(clause)]

    def _sources_of(self, query: exp.Expr) -> dict[str, list[exp.Expr]]:
        if id(query) not in self._sources:
            named: dict[str, list[exp.Expr]] = {}
            for source in _sources(query):
                if name := _name_of(source):
                    named.setdefault(self.key(name), []).append(source)
            self._sources[id(query)] = named
        return self._sources[id(query)]


def _tables_under(tree: exp.Expr) -> list[exp.Table]:
    """Return the table nodes. It takes a third of the time of `find_all`, by skipping plain columns."""
    tables, nodes = [], list[Any]([tree])
    for node in nodes:
        kind = type(node)
        if kind in _HOLD_NOTHING or (kind is exp.Column and type(node.args.get("this")) is exp.Identifier):
            continue
        if kind is list:
            nodes += node
        elif isinstance(node, exp.Expr):
            nodes += filter(None, node.args.values())
            if isinstance(node, exp.Table):
                tables.append(node)
    return tables


def _sources(query: exp.Expr) -> Iterator[exp.Expr]:
    """Yield the FROM items of a query, those inside parenthesised joins too."""
    pending: list[object] = [query.args.get(key) for key in ("from_", "joins", "laterals", "using")]
    if not isinstance(query, exp.Select):
        pending.append(query.this)
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += item
        elif isinstance(item, exp.From | exp.Join):
            pending.append(item.this)
        elif isinstance(item, exp.Expr):
            pending.append(item.args.get("joins"))
            if isinstance(item, exp.Subquery) and not item.alias and isinstance(item.this, exp.Table | exp.Subquery):
                pending.append(item.this)
            else:
                yield item


def _name_of(source: exp.Expr) -> exp.Expr | None:
    """Return the name or alias of a FROM item. BigQuery's `UNNEST(x) AS a` is parsed with `a` as a column."""
    if alias := source.args.get("alias"):
        name: exp.Expr | None = alias.this or next(iter(alias.args.get("columns") or ()), None)
        return name if isinstance(name, exp.Expr) else None
    return source.parts[-1] if isinstance(source, exp.Table) and source.parts else None


def _is_derived_table(node: exp.Expr) -> bool:
    """Tell whether the node is a subquery in FROM, which cannot see its neighbours."""
    in_from = isinstance(node.parent, exp.From | exp.Join) and node.arg_key == "this"
    return in_from and isinstance(node, exp.Subquery) and not isinstance(node.this, exp.Table)
