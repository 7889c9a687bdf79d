"""Says which columns may pair a model's rows in a diff."""

from __future__ import annotations

from headwater.compiler.samples.joins import BaseJoins
from headwater.graph.graph import Graph, Node

_NAMED = BaseJoins(Graph(nodes={}))


def own_key(node: Node) -> tuple[str, ...]:
    """Return the columns that a model's settings say tell its rows apart."""
    assert node.model is not None
    settings, write = node.model.settings, node.model.settings.write
    return (*write.key, write.valid_from) if write.strategy == "scd2" else settings.primary_key or write.key


def declared_key(node: Node) -> tuple[str, ...]:
    """Return the key in a table's settings, or else that of a `unique` test."""
    tested = (check.columns for check in node.checks if check.name == "unique" and not check.where)
    return (own_key(node) if node.model else ()) or next(tested, ())


def is_likely_key(graph: Graph, node: Node, name: str) -> bool:
    """Tell whether a column, or one that it is a copy of, is named or declared as its table's key."""
    if _NAMED.is_key((node.name, name)) or [each.lower() for each in declared_key(node)] == [name.lower()]:
        return True
    column = node.column(name)
    copied = column.origins if column and column.kind == "direct" else ()
    return any(is_likely_key(graph, graph.nodes[table], each) for table, each in copied if table in node.parents)
