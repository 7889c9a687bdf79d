"""`Workspace`: an opened project, with its settings, its connections and its compiled graph.

A command makes a workspace, compiles it, and closes it when it has its answer. A warehouse is connected to only when
something asks it a question. A program that stays up keeps the last compiled workspace (see `live.py`), and calls
`reopened` for each request, which gives the same graph with connections of its own. Unsaved files are an overlay in
the `Config`, so they are loaded and compiled by the same code as saved ones; they only never reach the cache on disk.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from types import TracebackType

from msgspec.structs import replace

from headwater.compiler.cache import FOLDER, Cache, cache_path, read_cache, write_cache
from headwater.compiler.compile import Compiler
from headwater.engines.protocol import Engine, EngineError
from headwater.engines.registry import engine_for
from headwater.errors import HeadwaterError, Problem, error
from headwater.graph.graph import Graph, Node
from headwater.project.secrets.hide import concealable, redacted
from headwater.project.settings.config import Config
from headwater.runner.privacy.errors import without_pii
from headwater.sql.names import Site
from headwater.warehouse.connections import Engines
from headwater.warehouse.events import Event, Listener, Notice
from headwater.warehouse.listings import Listings
from headwater.warehouse.warehouse import Warehouse
from headwater.workspace.catalog import WarehouseCatalog
from headwater.workspace.garbage_collection import few_collections


class Workspace:
    """As a context manager, it closes its connections, and takes secrets and `pii` values out of any error."""

    def __init__(
        self, config: Config, *, write: bool = False, wait: float | None = 0, listener: Listener | None = None
    ) -> None:
        """`wait` is how many seconds to wait for a warehouse that is in use. None means the default."""
        self.config = config
        self.listeners = [listener] if listener else []
        self.engines = Engines(self._engine_named, write=write, wait=wait, notify=self._warn)
        self.engine = self.engines.home
        self.listings = Listings(self.engines, config.environment, self._model_schemas)
        self._warehouse: Warehouse | None = None
        self.graph = Graph(nodes={})
        """Empty until `compile`."""
        self.widen_pii: Callable[[Graph], Graph] | None = None
        """As in `OpenOptions`."""
        self._cache = self._saved = Cache()
        self.catalog = self._new_catalog()
        self.compiler = Compiler(config, self.catalog, self._cache)

    def compile(self, *, strict: bool = False, offline: bool = False, typed: bool = False) -> None:
        """Compile the project into `graph`, and update the cache on disk.

        With `strict`, sources are read from the warehouse and never from the cache; if `offline`, from neither. If
        `typed`, the engines are asked for the types and the mistakes of all models that the cache does not know.
        """
        config = self.config
        with few_collections():
            self._cache = read_cache(config.root, concealable(config))
            self._saved = self._cache.copy()
            self.catalog = self._new_catalog(strict=strict, offline=offline)
            self.compiler = Compiler(config, self.catalog, self._cache)
            self.graph = self.compiler.compile()
            for gone in self._cache.types.keys() - self.graph.nodes.keys():
                del self._cache.types[gone]
            if typed:
                self.add_types(self.graph.nodes)
            else:
                self.save_cache()

    def add_types(self, names: Iterable[str]) -> None:
        """Give these nodes and their ancestors their types, and the mistakes that their engines find. Call it once."""
        with few_collections():
            self.graph = self.compiler.typer.typed(self.graph, names)
        self.save_cache()

    def save_cache(self) -> None:
        """Save the cache if it has changed, after dropping what the engines made to describe queries."""
        self.catalog.dismiss_judges()
        if self._cache != self._saved and not self.config.unsaved:
            write_cache(self.config.root, self._cache, concealable(self.config))
            self._saved = self._cache.copy()

    def reopened(self, *, wait: float | None) -> Workspace:
        """Return a read-only workspace with the same graph and with connections of its own, for one thread."""
        other = Workspace(self.config, wait=wait)
        other.graph = self.graph
        other._cache = self._cache.copy()
        other.catalog = other._new_catalog()
        other.catalog.reuse_answers(self.catalog)
        other.listings.reuse_look_ups(self.listings)
        return other

    def narrowed_to(self, node: Node, tables: Mapping[str, Node] | None = None) -> Workspace:
        """Return this workspace with a graph of just one node and its parents, so that questions about it are quick.

        The parents are taken from `tables` if that is given.
        """
        known = tables or self.graph.nodes
        parents = {name: replace(known[name], parents=(), problems=()) for name in node.parents}
        narrowed = copy(self)
        narrowed.graph = Graph(nodes={**parents, node.name: node})
        return narrowed

    def problems(self, models: Collection[str] | None = None) -> list[Problem]:
        """Return the problems of these models and their ancestors, and those of the project as a whole."""
        if models is None:
            return self.graph.problems
        relevant = self.graph.ancestors(models)
        return [problem for problem in self.graph.problems if problem.model is None or problem.model in relevant]

    def write_lineage(self, *, if_stale: bool = False) -> None:
        """Write `.headwater/lineage.db`; with `if_stale`, only if it is out of date, and with cached types."""
        from headwater.analysis.lineage_db import write_lineage_db

        root = self.config.root
        path, inputs = root / FOLDER / "lineage.db", (cache_path(root), root / self.config.file)
        with suppress(OSError):
            if if_stale and all(path.stat().st_mtime_ns > file.stat().st_mtime_ns for file in inputs):
                return
        graph = self.graph
        if if_stale and self._cache.types:
            graph = self.compiler.typer.starting_from({}, may_ask=False).typed(graph, graph.nodes)
        write_lineage_db(graph, path)

    def warehouse(self) -> Warehouse:
        """Return the warehouse with its state and locks, which are set up on first use."""
        if self._warehouse is None:
            self._warehouse = Warehouse(self.config, self.engines, self.listings, self.emit)
        return self._warehouse

    def release(self) -> None:
        """Close the connections. The next question opens them again."""
        self._warehouse = None
        self.engines.release()

    def emit(self, event: Event) -> None:
        """Pass an event to each listener."""
        for listener in self.listeners:
            listener(event)

    def __enter__(self) -> Workspace:
        return self

    def __exit__(self, _: object, failure: BaseException | None, __: TracebackType | None) -> None:
        self.engines.close()
        if isinstance(failure, EngineError):
            problem = Problem(failure.message, hint=failure.hint, code=failure.code)
            raise HeadwaterError(*self._redacted([problem], failure)) from None
        if isinstance(failure, HeadwaterError):
            failure.problems = failure.args = self._redacted(failure.problems, failure)

    def _new_catalog(self, *, strict: bool = False, offline: bool = False) -> WarehouseCatalog:
        cache = Cache() if offline else self._cache
        return WarehouseCatalog(
            self.config, self.engines, self.listings, self.warehouse, cache, strict=strict, offline=offline
        )

    def _model_schemas(self, site: Site) -> set[str]:
        return {node.model.schema for node in self.graph.nodes.values() if node.model and node.stored_at == site}

    def _engine_named(self, name: str) -> Engine:
        config = self.config
        chosen = config.connections.get(name) if name else config.connection
        if chosen is None:
            hint = "put it back in headwater.yml under that name until nothing is stored there"
            raise error(f"the project has stored objects on the connection `{name}`, which is gone", hint=hint)
        if chosen.problems:
            raise HeadwaterError(*chosen.problems)
        return engine_for(
            chosen.name,
            chosen.type,
            chosen.options,
            root=config.root,
            timezone=config.timezone,
            position=chosen.position,
        )

    def _warn(self, message: str) -> None:
        self.emit(Notice(Problem(message, severity="warning")))

    def _redacted(self, problems: Sequence[Problem], failure: BaseException) -> tuple[Problem, ...]:
        return tuple(redacted(problem, self.config) for problem in without_pii(problems, failure, self.graph))
