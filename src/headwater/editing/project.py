"""`OpenProject`: the compiled project as an editor's features see it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cached_property

from headwater.analysis.lint import Finding
from headwater.compiler.cache import Cache
from headwater.compiler.recompile import Recompiler
from headwater.editing.detached import DetachedCatalog
from headwater.editing.lint import NearbyLint
from headwater.errors import HeadwaterError, Problem, error
from headwater.graph.graph import Graph, Node, reachable
from headwater.lineage.values import ColumnTrace
from headwater.project.secrets.hide import redact, redacted
from headwater.project.settings.config import Config
from headwater.queries.edited import Built
from headwater.workspace.options import OpenOptions


class OpenProject:
    """While its settings are broken, it answers from the last compile, if there was one."""

    def __init__(
        self,
        options: OpenOptions,
        config: Config | None = None,
        compiler: Recompiler | None = None,
        catalog: DetachedCatalog | None = None,
        cache: Cache | None = None,
    ) -> None:
        self.options = options
        self.loaded = config
        """None until the settings have been sound once."""
        self.cache = cache or Cache()
        self.faults: tuple[Problem, ...] = ()
        """What keeps the project from being compiled at all."""
        self._compiler = compiler
        self._catalog = catalog
        self._redacted: dict[Problem, Problem] = {}
        self._lint = NearbyLint(compiler, config) if compiler and config else None

    @property
    def config(self) -> Config:
        """Raises if the settings have never been sound."""
        if self.loaded is None:
            raise HeadwaterError(*self.faults) if self.faults else error("the project is not compiled yet")
        return self.loaded

    @property
    def compiler(self) -> Recompiler:
        assert self.config
        assert self._compiler is not None
        return self._compiler

    @property
    def nodes(self) -> dict[str, Node]:
        """All tables with their types, in no order. A model with errors may be as it last was without them."""
        return self._compiler.nodes if self._compiler else {}

    @property
    def graph(self) -> Graph:
        """The same in order, which takes a moment in a large project."""
        return self.graph_of(self.nodes)

    def graph_of(self, names: Iterable[str]) -> Graph:
        """Return a graph of these nodes and all whose data can reach them."""
        if (compiler := self._compiler) is None:
            return Graph(nodes={})
        nodes = compiler.nodes
        wanted = reachable(names, lambda name: (*nodes[name].parents, *nodes[name].fed_by))
        return Graph(nodes={name: nodes[name] for name in compiler.in_order(wanted)}, exposures=compiler.exposures)

    def readers(self, name: str) -> Collection[str]:
        return self.compiler.readers.get(name, ())

    @cached_property
    def built(self) -> Built | None:
        """What the environment showed at the last look. None if the warehouse could not be read."""
        if self._catalog is None or self._catalog.trouble():
            return None
        return Built.of(self._catalog.state) if self._catalog.state else Built()

    @cached_property
    def unused_tables(self) -> dict[str, Node]:
        """The warehouse's own tables that no model read at the last whole compile, by their names in lower case."""
        listed = self._catalog.listed_tables() if self._catalog else {}
        return {
            name.lower(): Node(name=name, columns=tuple(ColumnTrace(each.name, type=each.type) for each in columns))
            for name, columns in listed.items()
            if name not in self.nodes
        }

    def problems(self) -> list[Problem]:
        """Return every error and warning, without secrets."""
        found = self.faults or (self._compiler.problems() if self._compiler else ())
        if self.loaded is None:
            return list(found)
        known = self._redacted
        self._redacted = {problem: known.get(problem) or redacted(problem, self.loaded) for problem in found}
        return list(self._redacted.values())

    def lint(self, path: str) -> list[Finding]:
        """Return what `headwater lint` finds in a model, unless it has errors."""
        node = self.node_at(path)
        if node is None or self._lint is None or self.faults or self.is_faulty(path):
            return []
        return [Finding(each.rule, redacted(each.problem, self.config)) for each in self._lint.findings(node.name)]

    def node_at(self, path: str) -> Node | None:
        """Return a file's model. While its text does not parse, that is the last one that did."""
        name = self._compiler.by_path.get(path) if self._compiler else None
        return self.node(name) if name else None

    def node(self, name: str) -> Node:
        """Return a node as its text is now, if that parses, and else as it last did."""
        held = self.compiler.held.get(name)
        return held if held and held.statement else self.nodes[name]

    def is_faulty(self, path: str) -> bool:
        """Tell whether a file's model has errors."""
        node = self.node_at(path)
        return node is not None and (node.name in self.compiler.held or bool(node.errors))

    def without_secrets(self, text: str) -> str:
        return redact(text, self.config)
