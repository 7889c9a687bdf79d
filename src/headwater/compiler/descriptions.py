"""Descriptions of models and columns: written in settings, in a trailing comment, or inherited by a direct copy."""

from __future__ import annotations

from collections.abc import Mapping
from operator import attrgetter

from msgspec.structs import replace

from headwater.graph.graph import Node
from headwater.lineage.values import ColumnTrace
from headwater.sql.columns import ColumnMap


def with_descriptions(node: Node, nodes: Mapping[str, Node]) -> Node:
    """Return the node with its descriptions. `nodes` holds its parents."""
    documented = node.model.settings if node.model else node.source
    if documented is None:
        return node
    written = ColumnMap({name: column.description for name, column in documented.columns.items()})
    inherits = any(nodes[parent].column_descriptions for parent in node.parents if parent in nodes)
    descriptions = {}
    for column in node.columns if written or inherits else filter(attrgetter("comment"), node.columns):
        text = written.get(column.name) or column.comment or (inherits and _inherited(column, nodes))
        if text:
            descriptions[column.name] = text
    return replace(node, description=documented.description, column_descriptions=descriptions)


def _inherited(column: ColumnTrace, nodes: Mapping[str, Node]) -> str | None:
    """Return the origins' description, if those that have one agree."""
    if column.kind != "direct":
        return None
    texts = {nodes[table].column_descriptions.get(name) for table, name in column.origins if table in nodes} - {None}
    return texts.pop() if len(texts) == 1 else None
