"""How much of a project its lineage accounts for."""

from __future__ import annotations

from msgspec import Struct

from headwater.graph.columns import UNKNOWN
from headwater.graph.graph import Graph, Node
from headwater.lineage.values import ColumnTrace


class Coverage(Struct, frozen=True):
    """How many models and columns are fully traced. Seeds and sources do not count."""

    models: int
    traced_models: int
    """Those whose columns are all known and were followed with no guess."""
    columns: int
    traced_columns: int


def coverage(graph: Graph) -> Coverage:
    """Count the models and columns whose lineage needed no guess."""
    nodes = [node for node in graph.nodes.values() if node.model and node.model.language != "seed"]
    columns = [(node, column) for node in nodes for column in node.columns if column.name != UNKNOWN]
    whole = [node for node in nodes if node.exact and all(_is_traced(node, column) for column in node.columns)]
    return Coverage(len(nodes), len(whole), len(columns), sum(_is_traced(node, column) for node, column in columns))


def _is_traced(node: Node, column: ColumnTrace) -> bool:
    return node.exact and column.name != UNKNOWN and all(name != UNKNOWN for _, name in column.origins)
