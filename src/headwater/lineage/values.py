"""What the resolver takes and gives. Nothing here imports sqlglot, and all of it can be cached."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from headwater.sql.text import Span

ColumnKind = Literal["direct", "aggregated", "constant", "transformed"]
BaseColumn = tuple[str, str]
"""A `TableSchema.name`, and a column as that schema spells it. `*` is all columns, where they are unknown."""
BaseColumns = tuple[BaseColumn, ...]
"""Sorted, without repeats."""
Path = tuple[str, ...]
"""The keys that lead to a field inside a struct or JSON column."""

ROW_ROLES = ("filters", "joins", "group_by", "sort")
ROLES = ("origins", "aggregates", "window", *ROW_ROLES)


class TableSchema(Struct, frozen=True):
    """What is known of a table that a query reads."""

    name: str
    columns: tuple[str, ...] = ()
    types: tuple[str | None, ...] = ()
    """Empty, or one for each column. Only the fields of structs are read from them."""
    complete: bool = True
    """False when the table may have more columns than those listed."""


class PathRead(Struct, frozen=True, order=True, array_like=True):
    """One part of a base column that has a role. An empty path is the whole column."""

    role: str
    table: str
    column: str
    path: Path


class ColumnTrace(Struct, frozen=True, omit_defaults=True):
    """One output column, one hop back. The four row-shaping sets hold only what is this column's own."""

    name: str
    kind: ColumnKind = "direct"
    origins: BaseColumns = ()
    aggregates: BaseColumns = ()
    window: BaseColumns = ()
    filters: BaseColumns = ()
    joins: BaseColumns = ()
    group_by: BaseColumns = ()
    sort: BaseColumns = ()
    tables: tuple[str, ...] = ()
    """The tables whose rows its own subqueries read."""
    digest: str = ""
    """Of the expression that computes it, through every CTE and subquery, without its name."""
    volatile: bool = False
    """Whether two builds from the same data can give different values."""
    reads_clock: bool = False
    span: Span | None = None
    """The select item that computes or names it: the last one on the way that does more than pass it on."""
    comment: str | None = None
    """The trailing comment of the last select item on the way that has one, as far back as it is a plain copy."""
    type: str | None = None
    """Known only for a direct copy of a column of known type."""
    spelled: str = ""
    """Its name in the query's own letter case, if that is not `name`. Some engines keep it."""
    paths: tuple[PathRead, ...] = ()
    """What it reads of the columns in its sets. One that is not listed for a role is read whole."""
    members: tuple[ColumnTrace, ...] = ()
    """The lineage of each field, if it is a struct, a JSON object or a list of them. See `paths.py`."""


class RowsTrace(Struct, frozen=True, omit_defaults=True):
    """What shapes a query's rows, and so belongs to every one of its columns."""

    filters: BaseColumns = ()
    joins: BaseColumns = ()
    group_by: BaseColumns = ()
    sort: BaseColumns = ()
    tables: tuple[str, ...] = ()
    """The tables whose rows decide these rows. One that only dead code or a column's own subquery reads is not here."""
    digest: str = ""
    """Of all of the statement but its select lists and dead code, and of whether it aggregates."""
    volatile: bool = False
    reads_clock: bool = False
    paths: tuple[PathRead, ...] = ()


class LineageWarning(Struct, frozen=True):
    """Something in a query that could not be resolved, or not with certainty."""

    code: Literal["unknown_column", "ambiguous_column", "unknown_star", "unknown_construct", "invalid"]
    message: str
    span: Span
    hint: str | None = None
    lacks_columns: bool = False
    """Whether knowing the tables' columns could settle it."""
    in_view: bool = False
    """Whether it arose in a view or a created table, whose name the message then starts with."""


class QueryTrace(Struct, frozen=True, omit_defaults=True):
    """The lineage of one query. A `*` that could not be expanded is a column named `*`."""

    columns: tuple[ColumnTrace, ...] = ()
    rows: RowsTrace = RowsTrace()
    findings: tuple[LineageWarning, ...] = ()


class ColumnLineage(Struct, frozen=True):
    """An output column and its base columns, each as `table.column`, sorted."""

    name: str
    kind: ColumnKind
    origins: tuple[str, ...]
    aggregates: tuple[str, ...]
    window: tuple[str, ...]
    filters: tuple[str, ...]
    joins: tuple[str, ...]
    group_by: tuple[str, ...]
    sort: tuple[str, ...]
    fields: tuple[str, ...] = ()
    """The paths that its value reads inside struct and JSON columns, each as `table.column.key`."""
