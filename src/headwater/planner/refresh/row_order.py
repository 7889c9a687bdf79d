"""Finds the models for which the order of their inputs' rows matters, and not only the rows.

SQL promises no order, but engines keep that of a file or an ORDER BY through plain copies, and people rely on it: for
an export, a LIMIT, or a row number. No comparison of rows sees it, so such a model is built whenever its inputs are.
"""

from __future__ import annotations

from headwater.graph.graph import Graph, Node


def relying_on_order(graph: Graph) -> set[str]:
    """Return the models that use or pass on an order which a parent has, and which someone can see."""
    ordered: set[str] = set()
    for name, node in graph.nodes.items():
        if _makes_an_order(node) or (_is_a_copy(node) and not ordered.isdisjoint(node.parents)):
            ordered.add(name)
    wanted: set[str] = set()
    relying: set[str] = set()
    for name, node in reversed(graph.nodes.items()):
        if not ordered.isdisjoint(node.parents):
            is_exported = node.model is not None and bool(node.model.settings.export)
            passes_it_on = (is_exported or name in wanted) and _is_a_copy(node) and not node.rows.sort
            if passes_it_on or _depends_on_order(node):
                relying.add(name)
                wanted.update(node.parents)
    return relying


def _makes_an_order(node: Node) -> bool:
    if node.model is None:
        return node.source is not None and bool(node.source.path)
    return node.model.language != "sql" or bool(node.rows.sort)


def _is_a_copy(node: Node) -> bool:
    """Tell whether a model passes its parents' rows on one by one, as a filter or a UNION ALL does."""
    if node.rows.joins or node.rows.group_by:
        return False
    shown = {table for column in node.columns for table, _ in column.origins}
    return len(node.parents) == 1 or shown.issuperset(node.parents)


def _depends_on_order(node: Node) -> bool:
    return node.rows.volatile or any(column.volatile for column in node.columns)
