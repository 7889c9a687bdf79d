"""What is in sight at one place in a statement, and what is shared by the whole statement."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from headwater.lineage.resolve.digests import digest_tree
from headwater.lineage.resolve.resolved import (
    Defined,
    FromItem,
    Referred,
    RelationField,
    ResolvedRelation,
    ResolvedRows,
    Value,
    changed,
    digest_of,
)
from headwater.lineage.spans import SelectSpans, span_of
from headwater.lineage.values import BaseColumn, LineageWarning
from headwater.sql.dialects.facts import DialectFacts
from headwater.sql.text import Span

TableOf = Callable[[tuple[str, ...], exp.Expr], ResolvedRelation]
"""From a table's name parts, and the node that names it, to the table."""


class ResolveQuery(Protocol):
    def __call__(self, node: exp.Expr, outer: Scope, existence: bool = False) -> ResolvedRelation: ...


class Cte(Struct):
    """A name that a WITH defines."""

    relation: ResolvedRelation | None = None
    define: Callable[[], None] | None = None
    """Set until it has been resolved, where an earlier CTE may read it."""
    was_read: bool = False
    name: exp.Expr | None = None


class NamedTable(Struct, frozen=True):
    """A table or a CTE in a FROM."""

    path: Sequence[exp.Expr]
    alias: exp.Expr | None
    table: str | None
    cte: exp.Expr | None


class Mentions(Struct):
    """All that a statement names and defines, dead code included."""

    references: list[Referred] = []
    definitions: list[Defined] = []
    starred: list[tuple[exp.Expr, Value]] = []
    """Each column of each `*` in a select list."""
    tables: list[NamedTable] = []


class Expansion(Struct, frozen=True):
    """What a `*` of a select list stands for."""

    item: exp.Expr
    scope: Scope
    columns: list[tuple[RelationField, RelationField]]
    """Each column as the FROM has it, and as it comes out."""


class StatementContext(Struct):
    """What all the scopes of one statement share."""

    sql: str
    dialect: DialectFacts
    table_of: TableOf
    resolve: ResolveQuery
    """Queries hold expressions and expressions hold queries. This is the way back up."""
    detailed: bool
    """Whether digests, volatility, spans and comments are worked out."""
    statement: Span | None = None
    """Where it stands, if `sql` is a whole script."""
    errors: dict[LineageWarning, None] = {}
    """In order and without repeats. Unlike doubts, these count in dead code too."""
    meanings: dict[int, str] = {}
    spellings: dict[BaseColumn, str] = {}
    """How the SQL spells a base column, where the schema spells it otherwise."""
    expansions: dict[int, Expansion] = {}
    in_receiver: int = 0
    """How many method calls, as in `x.lower()`, the expression in hand comes before."""
    unaliased: dict[int, list[int]] = {}
    """By a SELECT's `id`, the positions of the items that BigQuery numbers."""
    repeats: int = 0
    """How many times the body of a recursive CTE has been resolved again."""
    known_select_spans: SelectSpans | None = None
    variable: Callable[[str], Value | None] | None = None
    """Gives what a variable of the script holds, by its name in lower case."""
    columns_hide_variables: bool = True
    built_spans: set[Span] = set()
    """The insides of the structs whose members each have their own spelling."""
    mentions: Mentions | None = None
    """Set when places are kept."""

    def select_spans(self) -> SelectSpans:
        """Return the positions of the statement's select items, which are found on first use."""
        if self.known_select_spans is None:
            self.known_select_spans = SelectSpans(self.sql, self.dialect.name, self.statement or (0, len(self.sql)))
        return self.known_select_spans

    def report(
        self, code: Literal["unknown_column", "invalid"], message: str, node: exp.Expr, hint: str | None = None
    ) -> None:
        """Record an error at a node."""
        self.errors[LineageWarning(code, message, span_of(node), hint)] = None


class Scope(Struct, eq=False):
    """One query's names. The resolver fills it as it goes from FROM to the select list to the other clauses."""

    context: StatementContext
    outer: Scope | None = None
    rows: ResolvedRows | None = None
    visible: list[FromItem] = []
    """Where bare names and `*` look. A join with USING puts one source in the place of its two sides."""
    named: dict[str, list[FromItem]] = {}
    """Where qualified names look, by alias in lower case."""
    ctes: dict[str, Cte] | None = None
    joined: bool = False
    join_keys: frozenset[RelationField] = frozenset()
    """The columns that a USING has named. In DuckDB they win over a later table's of the same name."""
    clause: str = "from"
    aliases: dict[str, RelationField] = {}
    later_aliases: dict[str, Callable[[], RelationField]] | None = None
    """Aliases that can be used before the select list has come to them."""
    aliases_first: bool = False
    group_keys: Sequence[Value] = ()
    assumed: set[str] | None = None
    """The names that have been taken to be columns of a table whose columns are unknown."""
    parameters: frozenset[str] = frozenset()
    """Of the lambdas around the expression in hand."""
    stand_ins: dict[int, Sequence[Value]] | None = None
    """By `id`, what each COLUMNS() stands for in the copy of the expression in hand."""
    windows: Sequence[exp.Expr] = ()
    aggregate_count: int = 0
    in_aggregate: bool = False
    aggregated_aliases: set[str] | None = None
    notes: list[str] = []
    """What goes into the digest of the rows."""

    @property
    def own_rows(self) -> ResolvedRows:
        if self.rows is None:
            self.rows = ResolvedRows()
        return self.rows

    def use(self, role: str, values: Sequence[Value], clause: exp.Expr) -> None:
        """Record that a clause uses these values in a role, such as `filters`."""
        self.own_rows.uses.append((role, values, clause))

    def note(self, label: str, *nodes: object) -> None:
        """Put resolved nodes, or plain text, into the digest of the rows."""
        if self.context.detailed:
            digest, flags = digest_tree(nodes, self.context.meanings)
            self.own_rows.flags |= flags
            self.notes.append(label + digest)

    def finish(self) -> ResolvedRows:
        """Return what shapes this query's rows, with its digest."""
        rows = self.own_rows
        if self.context.detailed:
            rows.digest = self.notes[0] if len(self.notes) == 1 else digest_of(*self.notes)
        return rows

    def add(self, relation: ResolvedRelation, alias: exp.Expr | None = None, path: Sequence[exp.Expr] = ()) -> FromItem:
        """Bring a relation into the FROM."""
        self.own_rows.parents.append(relation.rows)
        if relation.carried:
            self.named.update({name: list(sources) for name, sources in relation.carried.items()})
        if self.context.detailed:
            self.notes.append(relation.rows.digest)
            if self.joined:
                relation = _as_nth_source(relation, str(len(self.own_rows.parents)))
        source = FromItem(relation, relation.index(), alias, path)
        self.visible.append(source)
        if name := alias or (path and path[-1]):
            self.named.setdefault(name.name.lower(), []).append(source)
        return source

    def cte(self, key: str) -> ResolvedRelation | None:
        """Return the relation of the innermost CTE of that name."""
        found = self.cte_named(key)
        return found.relation if found else None

    def cte_named(self, key: str) -> Cte | None:
        """Return the innermost CTE of that name, resolving it first if need be."""
        scope: Scope | None = self
        while scope is not None:
            if scope.ctes and (cte := scope.ctes.get(key)):
                if cte.define:
                    cte.define()
                if cte.relation is not None:
                    cte.was_read = True
                    return cte
            scope = scope.outer
        return None


def with_new_digest(value: Value, *marks: str) -> Value:
    """Return the same lineage under another digest."""
    if value.shape and value.shape.is_built:
        return changed(value, lambda each: replace(each, digest=digest_of(each.digest, *marks)))
    return replace(value, digest=digest_of(value.digest, *marks))


def _as_nth_source(relation: ResolvedRelation, place: str) -> ResolvedRelation:
    """Tell this occurrence of a relation from any other in the same FROM."""
    fields, hidden = (
        [replace(f, value=with_new_digest(f.value, place)) for f in some] for some in (relation.fields, relation.hidden)
    )
    loose = relation.loose and with_new_digest(relation.loose, place)
    return ResolvedRelation(fields, relation.rows, relation.table, hidden, loose, spread=relation.spread)
