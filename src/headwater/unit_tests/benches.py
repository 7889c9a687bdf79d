"""Compiles the project as each unit test needs it: with the test's variables, and its rows in place of sources."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from headwater.compiler.cache import read_cache
from headwater.compiler.compile import Compiler
from headwater.engines.registry import in_memory_session
from headwater.graph.columns import UNKNOWN
from headwater.project.secrets import concealable
from headwater.project.settings.config import Source
from headwater.project.settings.model import ColumnSettings
from headwater.project.unit_tests import UnitTest
from headwater.unit_tests.clock import CLOCK, END, START
from headwater.unit_tests.column_types import ColumnTypes
from headwater.unit_tests.run import Bench
from headwater.workspace.workspace import Workspace


class Benches:
    """Compiles the project once for each set of variables that tests ask for."""

    def __init__(self, workspace: Workspace, stack: ExitStack) -> None:
        self.config = workspace.config
        self._dialect = workspace.engine.traits.dialect
        self._workspace = workspace
        self._stack = stack
        self._by_key: dict[str, Bench] = {}

    def for_test(self, test: UnitTest) -> Bench:
        """Return the project as it compiles for this test."""
        variables = {name: node.plain() for name, node in test.variables.items() if name not in (*CLOCK, *START, *END)}
        changed = {
            name: value for name, value in variables.items() if (name, value) not in self.config.variables.items()
        }
        graph, sources = self._workspace.graph, self._sources_from(test)
        if (key := repr((changed, sources))) not in self._by_key:
            config = replace(
                self.config, variables=self.config.variables | changed, sources=self.config.sources | sources
            )
            if changed or sources:
                cache = read_cache(config.root, concealable(config))
                graph = Compiler(config, self._workspace.catalog, cache).compile()
            session = self._stack.enter_context(in_memory_session(config.root, config.timezone))
            types = ColumnTypes(session, graph, config, (config.dialect or self._dialect, self._dialect))
            self._by_key[key] = Bench(config, graph, types)
        return self._by_key[key]

    def _sources_from(self, test: UnitTest) -> dict[str, Source]:
        """Declare sources from the given rows, where a model fails because only the warehouse knows their columns."""
        graph, sources = self._workspace.graph, {}
        failing = [node for node in graph.nodes.values() if node.errors]
        read = {parent for node in failing for parent in node.parents}
        for entry, rows in test.given if failing else ():
            written = entry.key.lower()
            meant = [node for node in graph.nodes.values() if f".{node.name}".lower().endswith(f".{written}")]
            if not meant and "." in written:
                sources[written] = Source(written)
            for node in meant:
                if node.source and node.name in read and not node.column(UNKNOWN):
                    more = {name: ColumnSettings() for row in rows for name in row if not node.column(name)}
                    sources[node.name] = replace(node.source, columns=node.source.columns | more)
        return sources


@contextmanager
def benches(workspace: Workspace) -> Iterator[Benches]:
    """Give a `Benches`, and close its in-memory databases afterwards."""
    with ExitStack() as stack:
        yield Benches(workspace, stack)
