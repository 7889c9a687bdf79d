"""Checks, held against the graph."""

from __future__ import annotations

from headwater.compiler.graph import Graph
from headwater.compiler.names import Names
from headwater.project.config import Config


def with_checks_resolved(graph: Graph, config: Config, names: Names) -> Graph:
    return graph
