"""What readers outside the project read of it."""

from __future__ import annotations

from collections.abc import Container, Iterator

from headwater.graph.graph import Graph
from headwater.project.settings.config import Exposure


def readings(graph: Graph, exposure: Exposure) -> Iterator[tuple[str, str | None]]:
    """List each table that an exposure reads, with the column if it names one."""
    for name in exposure.reads:
        if found := split_name(name, graph.nodes):
            yield found


def split_name(name: str, tables: Container[str]) -> tuple[str, str | None] | None:
    """Split `TABLE[.COLUMN]`. Either part may hold dots, so the longest known table wins."""
    table = name
    while table and table not in tables:
        table = table.rpartition(".")[0]
    return (table, name[len(table) + 1 :] or None) if table else None
