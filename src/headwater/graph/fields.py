"""Follows a path inside a struct or JSON column from one model to its parents."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from headwater.errors import did_you_mean
from headwater.graph.graph import Node
from headwater.lineage.paths import ANY_KEY, member_at, path_named
from headwater.lineage.values import ColumnTrace, Path
from headwater.sql.columns import ColumnMap
from headwater.sql.dialects import dialect_facts
from headwater.sql.types import sql_type

_HOLD_NO_KEYS = ("integer", "decimal", "float", "time", "boolean")


def part_at(node: Node, column: ColumnTrace, path: Path) -> ColumnTrace | None:
    """Return the lineage of a path in a column, under the column's name. None if only the whole column's is known."""
    if not path or not _keeps_fields(node, column):
        return None
    part = member_at(column, path, is_copy=is_copy(node, column))
    return part and replace(part, name=column.name)


def _keeps_fields(node: Node, column: ColumnTrace) -> bool:
    """Tell whether the column holds what its query gives. A cast to a declared type may rename fields."""
    model = node.model
    if model is None or model.language != "sql" or not node.exact or node.externals.changes_rows:
        return False
    return not any(each.type and name.lower() == column.name.lower() for name, each in model.settings.columns.items())


def is_copy(node: Node, column: ColumnTrace) -> bool:
    """Tell whether each field of a column is the field of that name in its origins."""
    if column.kind != "direct" or column.members or node.model is None or not column.origins:
        return False
    if any(name == "*" for _, name in column.origins):
        return False
    return len(column.origins) == 1 or bool(column.type) or not dialect_facts(node.model.dialect).fields_go_by_position


def column_and_path(node: Node, name: str) -> Iterator[tuple[str, Path]]:
    """Yield the column and the path that a dotted key of `columns` may mean. None if a column has that very name."""
    if "." in name and (node.column(name) is None or node.column("*")):
        for at in (at for at, char in enumerate(name) if char == "."):
            column = node.column(name[:at])
            if column or (at == name.index(".") and node.column("*")):
                yield column.name if column else name[:at], path_named(name[at + 1 :])


def missing_field(column: ColumnTrace, type_text: str | None, path: Path) -> tuple[str, str | None] | None:
    """Return the first key of a path that the column is known to lack, and a hint."""
    kind, members = sql_type(type_text) if type_text else None, () if type_text else column.members
    for key in path:
        while kind and kind.element:
            kind = kind.element
        fields, built = kind.fields if kind else None, {member.name: member for member in members}
        if kind and kind.family in _HOLD_NO_KEYS:
            return key, f"what comes before it is of type {kind.text}"
        names = ColumnMap[object](fields or ({} if ANY_KEY in built else built))
        if names and key not in names:
            return key, did_you_mean(key, names) or f"the fields there are {', '.join(list(names)[:10])}"
        kind = ColumnMap(fields).get(key) if fields else None
        members = built[key.lower()].members if key.lower() in built else ()
    return None
