"""Where a query names and defines its columns. Nothing here imports sqlglot."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from headwater.sql.text import Span

ReferenceKind = Literal["name", "using", "exclude", "replace", "rename", "text", "position", "row", "natural"]
DefinitionKind = Literal["alias", "name", "star", "unnamed", "list", "made"]


class Place(Struct, frozen=True, order=True):
    """A stretch of the user's file."""

    span: Span
    is_written: bool = True
    """False if a template made the text. `span` is then the tag that did, or the nearest thing to it."""


class TableColumn(Struct, frozen=True):
    """A column of a table that the query reads."""

    table: str
    name: str


class Definition(Struct, eq=False):
    """A column of a CTE, of a subquery or of the output. Each branch of a union has its own."""

    name: str
    kind: DefinitionKind
    """How it gets its name: by `alias`, as a bare `name`, through a `star` or COLUMNS(), from the engine (`unnamed`),
    from a `list` as in `c(x, y)`, or `made` by a table function, a pivot or a named window."""
    relation: str | None
    """The name of the CTE or the alias of the subquery, empty if it has none. None for the output."""
    item: Place
    """The select item, or whatever else defines it."""
    identifier: Place | None = None
    """The alias, the bare name or the entry of the list."""
    copies: tuple[Target, ...] = ()
    """For `name` and `star`, the column whose name it takes."""


Target = TableColumn | Definition


class Reference(Struct, frozen=True):
    """One mention of a column."""

    place: Place
    """The column's own identifier with its quotes, without a qualifier or a struct's fields."""
    kind: ReferenceKind
    """A `name` in an expression; one in USING or in a star's EXCLUDE, REPLACE or RENAME; one inside a string (`text`);
    a `position`; a table's alias used as a `row`; or a NATURAL join."""
    targets: tuple[Target, ...]
    """Several for USING, a row, a union by name or a name that is ambiguous. None for a name that means nothing."""
    clause: str
    """Such as `select`, `from`, `where`, `group`, `order` or `pivot`."""


class Star(Struct, frozen=True):
    """A `*` or COLUMNS() of a select list."""

    place: Place
    columns: tuple[Definition, ...]
    """One named `*` stands for columns that are not known."""


class TableReference(Struct, frozen=True):
    """A table or a CTE, as a FROM names it."""

    place: Place
    table: str | None
    """None for a CTE."""
    cte: Place | None = None
    """The CTE's name where it is defined."""
    alias: Place | None = None


class QueryPlaces(Struct, frozen=True):
    """All that a query names, dead code included, in the order of its text."""

    references: tuple[Reference, ...] = ()
    definitions: tuple[Definition, ...] = ()
    output: tuple[tuple[Target, ...], ...] = ()
    """For each output column, what gives it its name."""
    stars: tuple[Star, ...] = ()
    tables: tuple[TableReference, ...] = ()
