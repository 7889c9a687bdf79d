"""Runs the lint rules on one model, with only its neighbours in view."""

from __future__ import annotations

from functools import cached_property

from msgspec.structs import replace

from headwater.analysis.lint import Finding, LintedProject, findings_in
from headwater.analysis.usage import marts, uses
from headwater.compiler.recompile import Recompiler
from headwater.graph.graph import Graph, Node
from headwater.project.settings.config import Config


class NearbyLint:
    """Remembers what the rules need of the whole project, for as long as that holds."""

    def __init__(self, compiler: Recompiler, config: Config) -> None:
        self._compiler = compiler
        self._config = config
        self._marts: tuple[int, set[str]] = -1, set()
        self._uses: dict[str, tuple[object, set[str] | None]] = {}

    def findings(self, name: str) -> list[Finding]:
        compiler, node = self._compiler, self._compiler.nodes[name]
        if node.model is None or node.model.path.startswith("dbt_packages/"):
            return []
        if self._marts[0] != compiler.layouts:
            self._marts = compiler.layouts, {each.name for each in marts(Graph(nodes=compiler.nodes))}
        alike = (
            other
            for parts, _ in node.bindings
            if len(parts) == 1
            for other in self._namesakes.get(parts[0].lower(), ())
        )
        nodes = {other: Node(name=other, model=node.model) for other in alike}
        nodes |= self._parents(node) | {name: node}
        project = LintedProject(Graph(nodes=nodes), self._config)
        project.models, project.marts = [(node, node.model)], self._marts[1]
        used = self._used(node)
        project.uses = {} if used is None else {name: used}
        readers = compiler.readers[name]
        if any(problem.model in readers for problem in compiler.problems() if problem.severity == "error"):
            project.inner_models = []
        return [each for each in findings_in(project) if each.problem.model == name]

    @cached_property
    def _namesakes(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self._compiler.nodes:
            found.setdefault(name.rpartition(".")[2].lower(), []).append(name)
        return found

    def _parents(self, node: Node) -> dict[str, Node]:
        """Return a model's parents. One that is a view over a source stands as that source would, without a model."""
        nodes, found = self._compiler.nodes, {}
        for parent in node.parents:
            waiting = [parent]
            for name in waiting:
                if nodes[name].materialized in ("view", "ephemeral") and node.checks:
                    waiting += [each for each in nodes[name].parents if each not in waiting]
            is_live = any(nodes[name].model is None for name in waiting)
            found[parent] = Node(name=parent, model=None if is_live else node.model)
        return found

    def _used(self, node: Node) -> set[str] | None:
        compiler, name = self._compiler, node.name
        users = [compiler.nodes[each] for each in (*compiler.readers[name], *compiler.checkers.get(name, ()))]
        key = users, node.model and node.model.settings, node.model and node.model.incremental_sql, compiler.exposures
        if name not in self._uses or self._uses[name][0] != key:
            nodes = {each.name: each for each in (*users, node)}
            stubs = {parent: Node(name=parent) for each in nodes.values() for parent in each.parents}
            graph = replace(Graph(nodes=stubs | nodes), exposures=compiler.exposures)
            self._uses[name] = key, uses(graph, self._config).get(name)
        return self._uses[name][1]
