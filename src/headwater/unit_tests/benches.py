"""Compiles the project as each unit test needs it: with the test's variables, and its rows in place of sources."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property

from msgspec.structs import replace

from headwater.compiler.cache import read_cache
from headwater.compiler.compile import Compiler
from headwater.engines.protocol import EngineError, Session
from headwater.engines.registry import in_memory_session
from headwater.errors import HeadwaterError, Problem
from headwater.graph.columns import UNKNOWN
from headwater.graph.graph import Node
from headwater.project.secrets.hide import concealable
from headwater.project.settings.config import Source
from headwater.project.settings.model import ColumnSettings
from headwater.project.unit_tests import UnitTest
from headwater.sql.names import Site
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
        self.warnings: list[Problem] = []
        self._sessions: dict[Site, Session | None] = {}

    def for_test(self, test: UnitTest) -> Bench:
        """Return the project as it compiles for this test."""
        variables = {name: node.plain() for name, node in test.variables.items() if name not in (*CLOCK, *START, *END)}
        changed = {
            name: value for name, value in variables.items() if (name, value) not in self.config.variables.items()
        }
        typer = self._workspace.compiler.typer
        graph, sources = self._workspace.graph, self._sources_from(test)
        if (key := repr((changed, sources))) not in self._by_key:
            config = replace(
                self.config, variables=self.config.variables | changed, sources=self.config.sources | sources
            )
            if changed or sources:
                cache = read_cache(config.root, concealable(config))
                compiler = Compiler(config, self._workspace.catalog, cache)
                graph, typer = compiler.compile(), compiler.typer
            types = ColumnTypes(self._memory, graph, typer, config, (config.dialect or self._dialect, self._dialect))
            self._by_key[key] = Bench(self._memory, config, graph, types, self._engine_of)
        return self._by_key[key]

    @cached_property
    def _memory(self) -> Session:
        session = self._stack.enter_context(in_memory_session(self.config.root, self.config.timezone))
        # Statistics gain nothing on a few rows, and at 1,000 columns they take half of a test's time.
        session.execute("SET disabled_optimizers = 'statistics_propagation'")
        return session

    def _engine_of(self, node: Node) -> Session | None:
        """Return a session on a model's engine, unless an empty DuckDB does as well or it cannot be reached."""
        engines, site = self._workspace.engines, node.runs_at
        is_plain = not (node.externals.functions or node.externals.connection)
        if is_plain and self._workspace.catalog.dialect(site) == "duckdb":
            return None
        if site not in self._sessions:
            try:
                self._sessions[site] = engines.session(site)
            except (HeadwaterError, EngineError) as failure:
                self._sessions[site] = None
                reason = failure.message if isinstance(failure, EngineError) else failure.problems[0].message
                message = (
                    "the tests ran in an empty DuckDB, whose answers may differ from a run's, because the warehouse"
                    f" cannot be reached: {reason}"
                )
                self.warnings.append(Problem(message, severity="warning"))
        return self._sessions[site]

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
    """Give a `Benches`, and close its in-memory database afterwards."""
    with ExitStack() as stack:
        yield Benches(workspace, stack)
