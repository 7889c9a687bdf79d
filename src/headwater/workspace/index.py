"""One compile of a project, indexed so that a question about one table costs the same in a project of any size."""

from __future__ import annotations

from copy import copy

from msgspec.structs import replace

from headwater.analysis.exposures import readings
from headwater.errors import error
from headwater.graph.graph import Graph, Node
from headwater.graph.tags import Flow, declared_tags
from headwater.project.secrets import redacted
from headwater.project.settings.config import Exposure
from headwater.workspace.compilation import Compilation
from headwater.workspace.redact import environment_of

EXPOSURE = "exposure:"
"""Sets an exposure's name apart from any table's."""


class ProjectIndex:
    def __init__(self, compilation: Compilation, engine_dialect: str) -> None:
        self.compilation = compilation
        self.config = compilation.config
        self.graph = graph = compilation.graph
        self.engine_dialect = engine_dialect
        self.problems = tuple(redacted(problem, self.config) for problem in graph.problems)
        self.reads_environment = any(node.model and node.model.environment_variables for node in graph.nodes.values())
        self.hide_from_guests = environment_of(compilation)
        self.flows = {tag: Flow(graph, tag) for tag in declared_tags(graph)}
        self.exposures: dict[str, Exposure] = {EXPOSURE + exposure.name: exposure for exposure in graph.exposures}
        self.readers = graph.children()
        """For each table, the models and exposures that read it."""
        for name, exposure in self.exposures.items():
            for table in dict.fromkeys(table for table, _ in readings(graph, exposure)):
                self.readers[table].append(name)

    def node(self, name: str) -> Node:
        if name not in self.graph.nodes:
            raise error(f"there is no model, seed or source `{name}`")
        return self.graph.nodes[name]

    def around(self, node: Node, tables: dict[str, Node] | None = None) -> Compilation:
        """A compilation of just this node and its parents, as `tables` or else the project has them."""
        known = tables or self.graph.nodes
        parents = {name: replace(known[name], parents=(), problems=()) for name in node.parents}
        narrowed = copy(self.compilation)
        narrowed.graph = Graph(nodes={**parents, node.name: node})
        return narrowed
