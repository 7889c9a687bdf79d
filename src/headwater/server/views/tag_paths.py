"""Where a tag goes, as `headwater tags` finds it, with each name split into its table and its column."""

from __future__ import annotations

from itertools import groupby

from msgspec import Struct

from headwater.analysis.tags import TaggedColumn, tags
from headwater.workspace.index import ProjectIndex


class TaggedEnd(Struct, frozen=True):
    table: str
    column: str
    way: tuple[str, ...]
    """From the column that declares the tag."""
    assumed: bool


class ShapedColumns(Struct, frozen=True):
    """Columns of one table whose rows the tagged data picks or orders in the same way."""

    table: str
    columns: tuple[str, ...]
    roles: tuple[str, ...]
    way: tuple[str, ...]


class Tagged(Struct, frozen=True):
    carried: tuple[TaggedEnd, ...] = ()
    masked: tuple[TaggedEnd, ...] = ()
    shaped: tuple[ShapedColumns, ...] = ()


def tagged(index: ProjectIndex, tag: str) -> Tagged:
    """Follow a tag, in any letter case. One that no column has reaches nothing."""
    if tag.casefold() not in index.flows:
        return Tagged()
    [reach] = tags(index.graph, tag).tags
    groups = groupby(reach.shaped, lambda each: (each.model, each.roles, each.path))
    return Tagged(
        tuple(map(_end, reach.columns)),
        tuple(map(_end, reach.masked)),
        tuple(
            ShapedColumns(table, tuple(each.column.removeprefix(f"{table}.") for each in columns), roles, way)
            for (table, roles, way), columns in groups
        ),
    )


def _end(found: TaggedColumn) -> TaggedEnd:
    return TaggedEnd(found.model, found.column.removeprefix(f"{found.model}."), found.path, found.assumed)
