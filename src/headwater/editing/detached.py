"""A view of the warehouse for a program that stays up beside the user's runs, and must never be in their way.

A warehouse that is one file lets nobody write while anybody reads. So all that a compile asks of it is read in one
short visit, and the types of queries come from an empty database in memory. A server is asked as usual, and
disconnected from after each piece of work.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from headwater.compiler.cache import FOLDER, Cache
from headwater.compiler.types.judge import RefusedError, Types, UncheckedError
from headwater.engines.protocol import Column, Engine, EngineError
from headwater.engines.registry import engine_for
from headwater.errors import HeadwaterError
from headwater.lineage.values import TableSchema
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.settings.config import Config
from headwater.records import Code, Inventory
from headwater.sql.effects.user_functions import UserFunction
from headwater.sql.names import HOME, Site
from headwater.warehouse.connections import Engines
from headwater.warehouse.state.format import SCHEMA
from headwater.workspace.catalog import WarehouseCatalog, columns_if_readable
from headwater.workspace.judge import EngineJudge
from headwater.workspace.workspace import Workspace

_OWN_NAMES = (
    "SELECT type_name FROM duckdb_types() WHERE NOT internal UNION SELECT sequence_name FROM duckdb_sequences()"
)
_SECONDS_BETWEEN_VISITS = 10
_MOST_TABLES_AHEAD = 1000
_NOWHERE = "nowhere"
_NOT_FOUND = re.compile(r"does not exist|not in the catalog", re.IGNORECASE)


class DetachedCatalog(WarehouseCatalog):
    """Call `visit` first, and `release` at the end of each piece of work, on the thread that did it."""

    def __init__(self, config: Config, cache: Cache, seeds_at: Path | None = None) -> None:
        """`seeds_at` is a copy of the project, from which seeds are to be read."""
        self._workspace = workspace = Workspace(config)
        super().__init__(config, workspace.engines, workspace.listings, workspace.warehouse, cache, strict=False)
        for site in filter(self._is_file, (Site(config.other_connection(name)) for name in config.connections)):
            self._engines.at(site).ends_soon = True
        self._in_memory = Engines(self._empty_engine, write=False, wait=None, notify=lambda _: None)
        self._depth = 0
        self._own_names: set[str] = set()
        self._ours: set[str] = set()
        self._defined: dict[Site, tuple[UserFunction, ...]] = {}
        self._seeds_at = seeds_at or config.root
        self._stamp, self._visited_at = workspace.engine.stamp(), time.monotonic()
        self.state: WarehouseState | None = None
        """As the visit found it. None if the warehouse could not be read."""

    def visit(self) -> None:
        """Read the state, and from a warehouse that is a file all else that a compile is likely to ask."""
        try:
            with self._briefly():
                if inventory := self._inventory(HOME):
                    self._read_state()
                    if self._is_file(HOME):
                        self._read_catalog(inventory)
        except EngineError as failure:
            self._trouble = failure.message
        except HeadwaterError as failure:
            self._trouble = failure.problems[0].message

    @property
    def has_true_types(self) -> bool:
        """Whether its types are sure to be the warehouse's. A macro there may take a built-in function's place."""
        return not (self._own_names or self._trouble)

    def may_be_outdated(self) -> bool:
        """Tell whether another visit is worth making. Only a file shows whether it has changed."""
        if self._stamp and not self._trouble:
            return self._workspace.engine.stamp() != self._stamp
        return bool(self._stamp) or time.monotonic() - self._visited_at > _SECONDS_BETWEEN_VISITS

    def is_confirmed_by(self, later: DetachedCatalog) -> bool:
        """Tell whether a later visit has nothing to add, because it failed or found the same."""
        self._visited_at = later._visited_at
        if later._trouble:
            return True
        if self._trouble or self._listing() != later._listing():
            return False
        is_same = all(later._table_schema(*key) == schema for key, schema in self._schemas.items())
        if is_same := is_same and all(later._user_functions(site) == known for site, known in self._defined.items()):
            self._stamp = later._stamp
        return is_same

    def _listing(self) -> object:
        inventory = self._inventories.get(HOME)
        return inventory and inventory.objects, self._all_columns, self.state and self.state.records.publications

    def listed_tables(self) -> dict[str, list[Column]]:
        """Return the columns of the tables outside the project, as far as they are in memory."""
        return {
            str(relation): columns
            for relation, columns in self._all_columns.get(HOME, {}).items()
            if columns and not relation.schema.startswith(SCHEMA) and str(relation).lower() not in self._ours
        }

    def release(self) -> None:
        """Close every connection."""
        self.dismiss_judges()
        self._judges.clear()
        self._in_memory.release()
        self._workspace.release()

    def _read_state(self) -> None:
        warehouse = self._open_warehouse()
        if warehouse.has_state():
            # Without the project's lock, which a run may be waiting for.
            self.state = WarehouseState(*warehouse.read(), self._config.environment)
        # Both are remembered from their first use on.
        self._ours, _ = set(self._published), self._shown

    def _read_catalog(self, inventory: Inventory) -> None:
        session = self._engines.session(HOME)
        named = {name.lower() for name in (*self._config.sources, *(key.partition("/")[2] for key in self._remembered))}
        outside = [
            each
            for each in inventory.objects
            if not each.schema.startswith(SCHEMA) and str(each).lower() not in self._ours
        ]
        # A view may take long to bind, so only one that is known to be read is asked about now.
        tables = [each for each in outside if inventory.kind_of(each) == "table"][:_MOST_TABLES_AHEAD]
        likely = {*tables, *(each for each in outside if str(each).lower() in named)}
        self._all_columns[HOME] = {each: columns_if_readable(session, each) for each in likely if each.site == HOME}
        self._read_views(HOME, inventory)
        self._own_names = {name.lower() for (name,) in session.query(_OWN_NAMES).rows}
        self.functions(HOME)

    def _is_file(self, site: Site) -> bool:
        return self._is_usable(site) and self._engines.at(Site(site.connection)).traits.has_one_writer

    @contextmanager
    def _briefly(self) -> Iterator[None]:
        """Let go of any file that the block opens."""
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            if not self._depth and self._engines.holds_a_file():
                self._judges = {site: judge for site, judge in self._judges.items() if self._is_file(site)}
                self._workspace.release()

    def _may_ask(self, site: Site) -> bool:
        return self._inventory(site) is not None

    def _inventory(self, site: Site) -> Inventory | None:
        if site in self._inventories:
            return self._inventories[site]
        with self._briefly():
            return super()._inventory(site)

    def _read_or_recall(self, site: Site, table: str) -> TableSchema | None:
        with self._briefly(), suppress(HeadwaterError):
            return super()._read_or_recall(site, table)
        return None

    def _user_functions(self, site: Site) -> tuple[UserFunction, ...]:
        with self._briefly():
            found = self._defined[site] = super()._user_functions(site)
        self._own_names.update(function.name.lower() for function in found)
        return found

    def view_query(self, name: str) -> str | None:
        with self._briefly():
            return super().view_query(name)

    def published_code(self, model: str) -> Code | None:
        with self._briefly():
            return super().published_code(model)

    def is_ours(self, name: str) -> bool:
        with self._briefly():
            return super().is_ours(name)

    def source_at(self, name: str, site: Site) -> str | None:
        return None if self._is_file(site) else super().source_at(name, site)

    def _connect_judge(self, site: Site) -> EngineJudge:
        if self._is_file(site):
            return _InMemoryJudge(self._in_memory, site, self._seeds_at, self._own_names)
        return EngineJudge(self._engines, site, self._seeds_at)

    def _new_judge(self, site: Site) -> EngineJudge | str:
        """Ask the empty database also while a run holds the file."""
        if not self._is_file(site):
            return super()._new_judge(site)
        try:
            return self._connect_judge(site)
        except (EngineError, HeadwaterError):
            return "no empty database could be opened with its connection's settings"

    def _empty_engine(self, name: str) -> Engine:
        """Return an engine with a connection's settings for a file that is not there, which reads as empty."""
        config, real = self._config, self._engines.at(Site(name))
        chosen = config.connections.get(name, config.connection)
        if not real.traits.has_one_writer:
            return real
        options = {**chosen.options, "path": f"{FOLDER}/{_NOWHERE}{id(self)}/{real.database}.duckdb"}
        return engine_for(chosen.name, chosen.type, options, root=config.root, timezone=config.timezone, position=None)


class _InMemoryJudge(EngineJudge):
    """Does not take it for a mistake when the empty database lacks a macro or a type that the warehouse has."""

    def __init__(self, engines: Engines, site: Site, root: Path, own_names: set[str]) -> None:
        super().__init__(engines, site, root)
        self._own_names = own_names

    def describe(self, sql: str) -> Types:
        try:
            return super().describe(sql)
        except RefusedError as refusal:
            if not self._own_names.isdisjoint(re.findall(r"\w+", sql.lower())) and _NOT_FOUND.search(refusal.message):
                raise UncheckedError("it uses a macro or a type of the warehouse") from None
            raise
