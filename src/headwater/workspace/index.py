"""One compile of a project, indexed so that a question about one table costs the same in a project of any size."""

from __future__ import annotations

from typing import TYPE_CHECKING

from headwater.analysis.exposures import readings
from headwater.errors import error
from headwater.graph.graph import Node
from headwater.graph.tags import TagFlow, declared_tags
from headwater.project.secrets.hide import redacted
from headwater.project.settings.config import Exposure
from headwater.workspace.redact import environment_of
from headwater.workspace.workspace import Workspace

if TYPE_CHECKING:
    from headwater.workspace.dbt_manifest import ManifestProject

EXPOSURE = "exposure:"
"""Sets an exposure's name apart from any table's."""


class ProjectIndex:
    """A compiled project, with each table's readers and each tag's flow worked out in advance."""

    def __init__(self, compiled: Workspace | ManifestProject) -> None:
        self.compiled = compiled
        self.config = compiled.config
        self.graph = graph = compiled.graph
        engine_dialect = compiled.engine.traits.dialect if isinstance(compiled, Workspace) else None
        self.dialect = str(self.config.dialect or engine_dialect)
        """What the models are written in, unless one says otherwise."""
        self.problems = tuple(redacted(problem, self.config) for problem in graph.problems)
        self.reads_environment = any(node.model and node.model.environment_variables for node in graph.nodes.values())
        self.hide_from_guests = environment_of(self.config, graph)
        self.flows = {tag: TagFlow(graph, tag) for tag in declared_tags(graph)}
        self.exposures: dict[str, Exposure] = {EXPOSURE + exposure.name: exposure for exposure in graph.exposures}
        self.readers = graph.children()
        """For each table, the models and exposures that read it."""
        for name, exposure in self.exposures.items():
            for table in dict.fromkeys(table for table, _ in readings(graph, exposure)):
                self.readers[table].append(name)

    def node(self, name: str) -> Node:
        """Return the node of that exact name, or raise."""
        if name not in self.graph.nodes:
            raise error(f"there is no model, seed or source `{name}`")
        return self.graph.nodes[name]
