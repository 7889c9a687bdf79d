"""Says which columns may pair a model's rows in a diff."""

from __future__ import annotations

from headwater.compiler.samples.joins import is_named_as_key
from headwater.graph.graph import Graph, Node, reachable
from headwater.lineage.values import BaseColumn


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

    def copied_from(base: BaseColumn) -> list[BaseColumn]:
        reader = graph.nodes[base[0]]
        column = reader.column(base[1])
        origins = column.origins if column and column.kind == "direct" else ()
        return [origin for origin in origins if origin[0] in reader.parents]

    return any(
        is_named_as_key((table, column))
        or [each.lower() for each in declared_key(graph.nodes[table])] == [column.lower()]
        for table, column in reachable([(node.name, name)], copied_from)
    )
