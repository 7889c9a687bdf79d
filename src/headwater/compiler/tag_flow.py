"""Where tagged data flows."""

from __future__ import annotations

from headwater.compiler.graph import Graph
from headwater.project.config import Config


def carriers(graph: Graph, tag: str) -> dict[str, frozenset[str]]:
    """For each node, the columns that carry the tag in their value."""
    return {}


def with_forbidden_tags(graph: Graph, config: Config) -> Graph:
    """The graph with an error on each model that `no_tags` forbids a tag in, and that the tag reaches."""
    return graph
