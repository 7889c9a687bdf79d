"""What the resolver knows of a value, of a relation's rows and of a relation, while it works."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from headwater.lineage.paths import is_nested_type
from headwater.lineage.places import DefinitionKind, ReferenceKind
from headwater.lineage.values import ROW_ROLES, BaseColumn, ColumnKind, LineageWarning
from headwater.sql.text import Span
from headwater.sql.types import sql_type

if TYPE_CHECKING:
    from sqlglot.expressions.core import Expr

COMPUTED, AGGREGATED, WINDOWED, VOLATILE, READS_CLOCK = 1, 2, 4, 8, 16
UNSTABLE = VOLATILE | READS_CLOCK
NOTHING: frozenset[BaseColumn] = frozenset()
STAR = "*"


class Value(Struct, frozen=True, gc=False, eq=False):
    """The lineage of one expression, down to base columns."""

    origins: frozenset[BaseColumn] = NOTHING
    aggregates: frozenset[BaseColumn] = NOTHING
    window: frozenset[BaseColumn] = NOTHING
    own: ResolvedRows | None = None
    """The clauses of its subqueries and FILTERs, and the doubts about it."""
    flags: int = 0
    digest: str = ""
    type: str | None = None
    span: Span | None = None
    comment: str | None = None
    spelled: str = ""
    """The unquoted alias that last named it, if that has capitals."""
    marks: tuple[Mark, ...] = ()
    """The last things that its inputs have passed. Empty unless places are kept."""
    shape: Shape | None = None
    """What is known of its parts. With none, an unchanged column has that column's, and any other value has none."""

    @property
    def kind(self) -> ColumnKind:
        if self.flags & AGGREGATED:
            return "aggregated"
        if not self.origins and not self.flags & WINDOWED:
            return "constant"
        return "transformed" if self.flags & COMPUTED else "direct"


CONSTANT = Value(flags=COMPUTED)


Pick = Callable[[str, bool], Value | None]
Rebuild = Callable[[list[Value]], Value]


class Shape(Struct, eq=False):
    """How to find the parts of a struct, a JSON value or a list. `fields/parts.py` does that."""

    whole: Value
    """The value as it was when it got this shape."""
    pick: Pick | None = None
    options: Sequence[Value] = ()
    rebuild: Rebuild | None = None
    """Without `pick`: gives a part of the whole from that part of each of the `options`."""
    names: tuple[str, ...] | None = None
    """Of all the members that the SQL builds it with, in lower case."""
    is_in_column: bool = False
    """Whether it is itself a part of a base column, as it is."""
    is_built: bool = False
    is_list: bool = False
    is_nested: bool = False
    parts: dict[str, Value | None] = {}


def made_of(whole: Value, options: Sequence[Value], rebuild: Rebuild, *, is_nested: bool = False) -> Value:
    """Return `whole` as a value that is one of `options`, so that it has their parts."""
    shapes = [option.shape for option in options if option.shape]
    shape = Shape(whole, None, options, rebuild, is_nested=is_nested or bool(whole.type and is_nested_type(whole.type)))
    if shapes:
        names = {option.shape.names if option.shape else None for option in options if option.origins or option.shape}
        shape.names = names.pop() if len(names) == 1 else None
        shape.is_built, shape.is_list = any(s.is_built for s in shapes), any(s.is_list for s in shapes)
        shape.is_nested = shape.is_nested or any(s.is_nested for s in shapes)
    return replace(whole, shape=shape)


def same_parts(whole: Value, inner: Value) -> Value:
    """Return `whole` with the parts of `inner`, which is the same value."""
    return made_of(whole, [inner], lambda parts: parts[0])


def changed(value: Value, change: Callable[[Value], Value]) -> Value:
    """Apply a change to a value, and to each part that is later taken from it."""
    if value.shape is None:
        return change(value)
    return made_of(change(value), [value], lambda parts: changed(parts[0], change))


class Mark(Struct, frozen=True, eq=False):
    """Something that a value has passed on its way through a query."""

    value: Value
    """As it was before."""


class FromTable(Mark, frozen=True, eq=False):
    """It is a table's column."""


class Referred(Mark, frozen=True, eq=False):
    node: Expr
    kind: ReferenceKind
    clause: str


class Defined(Mark, frozen=True, eq=False):
    item: Expr
    kind: DefinitionKind
    name: str
    identifier: Expr | None

    @property
    def passes_on(self) -> bool:
        """Whether the item is only the column's name, or a `*`."""
        if self.kind == "alias":
            inner = self.item.unalias().unnest()
            return inner.key == "column" and inner.name.lower() == self.name.lower() and self._is_unchanged
        return self.kind in ("name", "star") and self._is_unchanged

    @property
    def _is_unchanged(self) -> bool:
        return all(mark.value.flags == self.value.flags for mark in self.value.marks[:1] if len(self.value.marks) == 1)


class Keyed(Mark, frozen=True, eq=False):
    """It orders or partitions a window."""


class Aggregated(Mark, frozen=True, eq=False):
    """It is the argument of an aggregate."""


class WholeRow(Mark, frozen=True, eq=False):
    """It is several columns that are used as one value."""


class LaterBranch(Mark, frozen=True, eq=False):
    """It is in a set operation whose first branch names the column."""


class Picked(Mark, frozen=True, eq=False):
    """It is a `*` of unknown columns, of which one is named."""

    name: str


def marked(value: Value, mark: Callable[[Value], Mark]) -> Value:
    """Return the value with a mark on it."""
    return changed(value, lambda each: replace(each, marks=(mark(each),)))


class ResolvedRows(Struct, eq=False):
    """What one query adds to the shaping of rows. It points at what it reads, so nothing is copied along a chain.

    Dead code is whatever no output column leads to. That goes for doubts too.
    """

    parents: list[ResolvedRows] = []
    uses: list[tuple[str, Sequence[Value], Expr]] = []
    """A role, the values that take it, and the clause."""
    table: str | None = None
    warning: LineageWarning | None = None
    flags: int = 0
    digest: str = ""


class RowSets(Struct):
    """Everything that a `ResolvedRows` leads to."""

    roles: dict[str, set[BaseColumn]]
    tables: set[str] = set()
    warnings: set[LineageWarning] = set()
    flags: int = 0


class RelationField(Struct, frozen=True, gc=False, eq=False):
    """A relation's column. One named `*` stands for any number of columns whose names are not known."""

    name: str
    key: str
    """The name as the dialect compares it."""
    value: Value
    unnamed: bool = False
    """Whether the name is the engine's choice, and so our guess."""
    excluded: frozenset[str] = frozenset()
    """The names, in lower case, that a `*` is known not to stand for."""
    written: str = ""
    """An unquoted name in its own case, which some engines keep."""

    @property
    def as_data(self) -> str:
        """For the digest of a value that holds the name, such as a row in JSON or the labels of an UNPIVOT."""
        return f"{self.written or self.name} {self.key}"


class ResolvedRelation(Struct, eq=False):
    """A table, or the result of a query."""

    fields: Sequence[RelationField]
    rows: ResolvedRows
    table: str | None = None
    """Set for a base table."""
    hidden: Sequence[RelationField] = ()
    """Columns that can be named but are no part of `*`."""
    loose: Value | None = None
    """What a name stands for that nothing else claims, where a function may give more columns than we know of."""
    carried: dict[str, list[FromItem]] | None = None
    """The table aliases that one stage of a pipe hands to the next."""
    by_name: dict[str, list[RelationField]] | None = None
    spread: Value | None = None
    """An unnested element of unknown type. If it is a struct, its fields are columns too."""

    def index(self) -> dict[str, list[RelationField]]:
        """Return the fields, by name in lower case."""
        if self.by_name is None:
            self.by_name = {}
            for field in (*self.fields, *self.hidden):
                self.by_name.setdefault(field.name.lower(), []).append(field)
        return self.by_name

    def with_fields(self, fields: Sequence[RelationField]) -> ResolvedRelation:
        return replace(self, fields=fields, by_name=None)


class FromItem(Struct, eq=False):
    """A relation in a FROM."""

    relation: ResolvedRelation
    columns: dict[str, list[RelationField]]
    """`relation.index()`, kept at hand for the hot path."""
    alias: Expr | None = None
    path: Sequence[Expr] = ()
    """The parts of the table's name, if it is a table or a CTE."""
    element: Value | None = None
    """What the alias means as a value, where that is not the whole row."""


def digest_of(*parts: str) -> str:
    return blake2b("\0".join(parts).encode("utf-8", "surrogatepass"), digest_size=12).hexdigest()


def combine(values: Sequence[Value], flags: int = COMPUTED, digest: str = "") -> Value:
    """Return a value that is computed from all of `values`."""
    if len(values) == 1:
        only = values[0]
        return Value(only.origins, only.aggregates, only.window, only.own, only.flags | flags, digest, marks=only.marks)
    origins, aggregates, window, owns = [], [], [], []
    marks: list[Mark] = []
    for value in values:
        flags |= value.flags
        origins.append(value.origins)
        if value.aggregates:
            aggregates.append(value.aggregates)
        if value.window:
            window.append(value.window)
        if value.own is not None:
            owns.append(value.own)
        if value.marks:
            marks += value.marks
    own = (owns[0] if len(owns) == 1 else ResolvedRows(owns)) if owns else None
    return Value(
        NOTHING.union(*origins),
        NOTHING.union(*aggregates) if aggregates else NOTHING,
        NOTHING.union(*window) if window else NOTHING,
        own,
        flags,
        digest,
        marks=tuple(marks),
    )


def one_of(values: Sequence[Value], digests: bool) -> Value:
    """Return a value that is one of `values`, unchanged, as a column of a union is."""
    merged = _one_of(values, digests)
    has_no_parts = merged.flags & COMPUTED and not any(value.shape or not value.flags & COMPUTED for value in values)
    if has_no_parts or merged is values[0]:
        return merged
    return made_of(merged, values, lambda parts: _one_of(parts, digests))


def _one_of(values: Sequence[Value], digests: bool) -> Value:
    first = values[0]
    if not digests:
        distinct = list(dict.fromkeys(values))
        if len(distinct) == 1:
            return first
        merged = combine(distinct, 0)
        return replace(merged, type=first.type) if first.type else merged
    return replace(
        combine(values, 0, digest_of("either", *[value.digest for value in values])),
        type=first.type if all(value.type == first.type for value in values) else _type_of_structs(values),
        span=first.span,
        comment=next((value.comment for value in values if value.comment), None),
        spelled=first.spelled,
    )


def _type_of_structs(values: Sequence[Value]) -> str | None:
    """Return a type for structs that have the same fields, if one is built here and so has no exact type anyway."""
    built = next((value.type for value in values if value.type and value.shape and value.shape.is_built), None)
    names = {tuple(sql_type(value.type or "").fields or ()) for value in values} if built else set()
    return built if len(names) == 1 and () not in names else None


def spread_of(relations: Iterable[ResolvedRelation]) -> Value | None:
    """Return all the elements whose fields may be columns of these relations."""
    elements = [relation.spread for relation in relations if relation.spread]
    return one_of(elements, bool(elements[0].digest)) if elements else None


def with_own_rows(value: Value, rows: ResolvedRows) -> Value:
    """Return the value with `rows` among the row-shaping sets that are its own."""
    return replace(value, own=rows if value.own is None else ResolvedRows([value.own, rows]))


def with_warning(value: Value, warning: LineageWarning) -> Value:
    """Return the value with a warning, which counts only if the value reaches the output."""
    return with_own_rows(value, ResolvedRows(warning=warning))


def as_key(values: Iterable[Value]) -> Value:
    """Return what `values` add to a window function or aggregate that they order or partition."""
    merged = combine(list(values))
    flags, marks = WINDOWED | merged.flags & UNSTABLE, (Keyed(merged),) if merged.marks else ()
    return Value(window=merged.origins | merged.window, own=merged.own, flags=flags, marks=marks)


def reached_rows(rows: ResolvedRows) -> Iterator[ResolvedRows]:
    """Yield `rows` and all that it reads, each once."""
    seen, waiting = set(), [rows]
    while waiting:
        rows = waiting.pop()
        if rows not in seen:
            seen.add(rows)
            waiting += rows.parents
            for _, values, _ in rows.uses:
                waiting += [value.own for value in values if value.own is not None]
            yield rows


def row_sets(rows: ResolvedRows) -> RowSets:
    """Collect the columns, tables and warnings of `rows`, and of all that it reads."""
    sets = RowSets({role: set() for role in ROW_ROLES})
    for each in reached_rows(rows):
        sets.flags |= each.flags
        if each.table is not None:
            sets.tables.add(each.table)
        if each.warning is not None:
            sets.warnings.add(each.warning)
        for role, values, _ in each.uses:
            columns, flags = sets.roles[role], 0
            for value in values:
                columns |= value.origins
                flags |= value.flags
                if value.window:
                    columns |= value.window
            sets.flags |= flags & UNSTABLE
    return sets


def aggregated(value: Value) -> Value:
    """Return the value as an aggregate function gives it."""
    marks = (Aggregated(value),) if value.marks else ()
    return replace(value, aggregates=value.origins, flags=value.flags | COMPUTED | AGGREGATED, marks=marks)
