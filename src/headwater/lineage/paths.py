"""Paths inside struct and JSON columns, as `ColumnTrace` holds them. Nothing here imports sqlglot.

A path lists keys only. The levels of lists on the way are left out, so `items[1].sku` reads `items.sku`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TypeVar

from msgspec.structs import replace

from headwater.lineage.values import BaseColumn, ColumnTrace, Path, PathRead, RowsTrace
from headwater.sql.types import sql_type

ANY_KEY = "\1"
"""The name of the member that stands for all that are not listed. In its paths, it stands for the rest of the path."""

JSON_TYPES = ("json", "variant", "super")

Read = tuple[str, str, Path]
"""A table, a column, and a path in it. An empty path is the whole column."""
_Trace = TypeVar("_Trace", ColumnTrace, RowsTrace)


def reads_of(trace: ColumnTrace | RowsTrace, role: str) -> Iterator[Read]:
    """Yield what has a role in the trace, each column with the paths that are read of it."""
    listed: dict[BaseColumn, list[Path]] = {}
    for each in trace.paths:
        if each.role == role:
            listed.setdefault((each.table, each.column), []).append(each.path)
    for table, column in getattr(trace, role):
        for path in listed.get((table, column), ((),)):
            yield table, column, path


def paths_of_both(first: _Trace, second: _Trace, roles: Iterable[str]) -> tuple[PathRead, ...]:
    """Return the `paths` of a trace that reads all that these two do."""
    if not (first.paths or second.paths):
        return ()
    reads = {PathRead(role, *read) for trace in (first, second) for role in roles for read in reads_of(trace, role)}
    return tuple(sorted(reads))


def member_at(column: ColumnTrace, path: Path, *, is_copy: bool) -> ColumnTrace | None:
    """Return the lineage of what holds a path of a column. None if only the whole column's is known.

    `is_copy` says that the column is its origins unchanged, field for field.
    """
    if is_copy:
        origins = (PathRead("origins", table, name, path) for table, name in column.origins)
        return replace(column, paths=(*origins, *(each for each in column.paths if each.role != "origins")))
    found = None
    for depth, key in enumerate(path):
        members = {member.name: member for member in (found or column).members}
        if key.lower() not in members:
            return _with_rest(members[ANY_KEY], path[depth:]) if ANY_KEY in members else found
        found = members[key.lower()]
    return found


def _with_rest(member: ColumnTrace, rest: Path) -> ColumnTrace:
    paths = (
        replace(each, path=each.path[:-1] + rest) if each.path[-1:] == (ANY_KEY,) else each for each in member.paths
    )
    return replace(member, paths=tuple(paths))


def overlap(first: Path, second: Path) -> bool:
    """Tell whether one path lies inside the other, in any letter case."""
    return all(ours.lower() == theirs.lower() for ours, theirs in zip(first, second, strict=False))


def path_named(text: str) -> Path:
    """Return the path that a dotted text names. A number is a position in a list, and so no part of it."""
    return tuple(key for key in text.split(".") if not key.isdigit())


@lru_cache(maxsize=4096)
def is_nested_type(text: str) -> bool:
    """Tell whether a type has keys inside it: a struct, a map, JSON, or a list of these."""
    kind = sql_type(text)
    while kind.element:
        kind = kind.element
    return kind.name.startswith(("struct", "row", "record", "tuple", "map", "object", *JSON_TYPES))
