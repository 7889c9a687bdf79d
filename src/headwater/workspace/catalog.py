"""Answers the compiler's questions about tables outside the project, on all its connections.

A name is first located: on the connection that it or its source declaration names, or else on the first connection that
has such a table. Its columns are then read from the warehouse, and remembered in the compile cache. If a connection is
busy or cannot be reached, the remembered columns are used. Each site is listed at most once, and only when a question
needs it. On an engine that lists by schema, only the tables that are asked about are looked up.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import get_args

from msgspec.structs import replace

from headwater.compiler.cache import Cache
from headwater.compiler.types.judge import UncheckedError
from headwater.digests import digest
from headwater.engines.by_schema import in_parallel
from headwater.engines.protocol import Column, ConnectionLostError, EngineError, Session
from headwater.errors import HeadwaterError, error
from headwater.lineage.values import TableSchema
from headwater.planner.names import STORED_PREFIX, published_name
from headwater.project.model import Model
from headwater.project.settings.config import Config, Source
from headwater.records import PROD, Code, Inventory, Publication
from headwater.sql.access.rules import Protection
from headwater.sql.columns import ColumnMap
from headwater.sql.effects.user_functions import FunctionListing, UserFunction
from headwater.sql.names import HOME, Relation, Site
from headwater.warehouse.connections import Engines
from headwater.warehouse.listings import Listings
from headwater.warehouse.state.format import SCHEMA
from headwater.warehouse.warehouse import Warehouse
from headwater.workspace.judge import EngineJudge

_LOOKED_UP_SINGLY = 2
"""After this many tables of a database, all its columns are asked for at once, or those of all known sources."""


class WarehouseCatalog:
    """The compiler's `Catalog`, whose methods are documented there.

    A name is `schema.table`, optionally after a database and a connection. With `strict`, the project's own connection
    must be readable, and remembered columns never stand in for it.
    """

    def __init__(
        self,
        config: Config,
        engines: Engines,
        listings: Listings,
        open_warehouse: Callable[[], Warehouse],
        cache: Cache,
        *,
        strict: bool,
        offline: bool = False,
    ) -> None:
        self._config = config
        self._engines = engines
        self._listings = listings
        self._open_warehouse = open_warehouse
        self._remembered = cache.sources
        self._without_functions = cache.without_functions
        self._strict = strict
        self._offline = offline
        self._trouble: str | None = None
        self._schemas: dict[tuple[Site, str], TableSchema | None] = {}
        self._inventories: dict[Site, Inventory | None] = {}
        self._all_columns: dict[Site, Mapping[Relation, list[Column] | None]] = {}
        self._views: dict[Site, dict[Relation, str]] = {}
        self._settings: dict[Site, Mapping[str, str]] = {}
        self._functions: dict[Site, FunctionListing] = {}
        self._judges: dict[Site, EngineJudge | str] = {}
        self._declared = {
            name.lower(): source.connection for name, source in config.sources.items() if source.connection
        }
        self._searched = [config.connection.name]
        self.connections = list(dict.fromkeys([config.connection.name, *config.connections]))

    def site(self, connection: str | None, database: str | None = None) -> Site:
        site = Site(self._config.other_connection(connection))
        if not database or database.lower() == self.database(site).lower():
            return site
        site = Site(site.connection, database)
        if self._is_usable(site):
            self._engines.at(site)
        return site

    def dialect(self, site: Site) -> str:
        if self._is_usable(site):
            return self._engines.at(Site(site.connection)).traits.dialect
        return self._config.connections[site.connection].dialect

    def enforces(self, site: Site) -> Collection[Protection]:
        return self._engines.at(site).traits.enforces if self._is_usable(site) else get_args(Protection)

    def database(self, site: Site) -> str:
        engine = self._engines.at(site) if self._is_usable(site) else None
        # A connection need not say which database it leads to.
        return (engine and (engine.database or (self._inventory(site) and engine.database))) or ""

    def default_schema(self, site: Site) -> str:
        return self._engines.at(site).traits.default_schema if self._is_usable(site) else "public"

    def look_on(self, connections: Collection[str]) -> None:
        self._searched = [name for name in self.connections if name in connections or name in self._searched]

    def qualified(self, name: str) -> tuple[str | None, str]:
        starts = (known for known in self.connections if name.startswith(f"{known}.") and "." in name[len(known) + 1 :])
        connection = next(starts, None)
        return connection, name[len(connection) + 1 :] if connection else name

    def address(self, name: str) -> tuple[Site, str]:
        site, table = self._locate(name)
        return site, f"{site}.{table}" if site != HOME else table

    def table_schema(self, name: str) -> TableSchema | None:
        site, table = self._locate(name)
        schema = self._table_schema(site, table)
        return schema and replace(schema, name=f"{name[: -len(table)]}{schema.name}")

    def settings(self, site: Site) -> Mapping[str, str]:
        if site not in self._settings and self._is_usable(site):
            engine = self._engines.at(site)
            is_asked = not engine.traits.has_one_writer and self._may_ask(site)
            on_server = self._engines.session(site).server_settings() if is_asked else {}
            self._settings[site] = {**on_server, **engine.result_settings}
        return self._settings.get(site, {})

    def functions(self, site: Site) -> FunctionListing:
        if site not in self._functions and self._is_usable(site):
            prefixes = self._engines.at(site).traits.builtin_prefixes
            self._functions[site] = FunctionListing(self._user_functions(site), prefixes)
        return self._functions.get(site, FunctionListing())

    def _user_functions(self, site: Site) -> tuple[UserFunction, ...]:
        """Ask for the user's functions, unless there were none and the warehouse has not changed since.

        That spares a command that only looks the opening of an embedded warehouse. A definition is never cached, as it
        may hold a secret.
        """
        stamp = None if self._strict else self._engines.at(site).stamp()
        if (stamp and self._without_functions.get(str(site)) == stamp) or not self._may_ask(site):
            return ()
        found = tuple(self._engines.session(site).user_functions(site.database))
        if stamp and not found:
            self._without_functions[str(site)] = stamp
        return found

    def reuse_answers(self, earlier: WarehouseCatalog) -> None:
        """Take over the settings and functions that another catalog read, so that an edit needs no connection."""
        self._settings, self._functions = dict(earlier._settings), dict(earlier._functions)

    def _may_ask(self, site: Site) -> bool:
        """Return whether to ask for what is never cached. An engine that is slow to reach is asked only for a plan."""
        is_quick = self._engines.at(site).traits.has_transactions
        return (self._strict or is_quick) and self._inventory(site) is not None

    def view_query(self, name: str) -> str | None:
        site, address = self.address(name)
        self.table_schema(name)
        inventory = self._inventory(site)
        if not inventory or not (relation := inventory.find(address)) or inventory.kind_of(relation) == "table":
            return None
        if session := self._listings.by_schema(site):
            return session.definitions([relation]).get(relation, "")
        if site not in self._views:
            self._read_views(site, inventory)
        return self._views[site].get(inventory.key(relation), "")

    def _read_views(self, site: Site, inventory: Inventory) -> None:
        found = self._engines.session(site).view_queries(STORED_PREFIX, site.database)
        self._views[site] = {inventory.key(site.relation(r.schema, r.name)): sql for r, sql in found.items()}

    def file_schema(self, source: Source) -> TableSchema | None:
        """Return the columns of a file source. They are cached until its files or settings change."""
        from headwater.files.sources.read import files_stamp, read_source_sql

        engine, root = self._engines.home, self._config.root
        if not engine.traits.reads_files:
            hint = "load the files as a seed, or into a table"
            raise error(f"the connection `{engine.name}` cannot read the files of {source.name} in place", hint=hint)
        sql = read_source_sql(root, source)
        key, known = f"{engine.name}/{source.name}", f"{sql} {files_stamp(root, source)}"
        if (schema := self._remembered.get(key)) is None or schema.name != known:
            try:
                with engine.scratch_session() as session:
                    schema = self._remembered[key] = _schema_of(known, session.describe(f"SELECT * FROM {sql}"))
            except EngineError as failure:
                raise error(f"the files of {source.name} cannot be read: {failure.message}") from None
        return TableSchema(source.name, schema.columns, schema.types)

    def judge(self, site: Site) -> EngineJudge:
        site = self._engines.server(site) if self._is_usable(site) else site
        if site not in self._judges:
            self._judges[site] = self._new_judge(site)
        if isinstance(judge := self._judges[site], str):
            raise UncheckedError(judge)
        return judge

    def _new_judge(self, site: Site) -> EngineJudge | str:
        """Connect, or say why that failed. A site that could not be listed is not waited for a second time."""
        if self._offline:
            return "the warehouse was not asked"
        try:
            if self._trouble and self._inventories.get(site, ()) is None and self._engines.at(site).exists():
                return self._trouble
            return self._connect_judge(site)
        except EngineError as failure:
            return failure.message
        except HeadwaterError as failure:
            return failure.problems[0].message

    def accepts_syntax(self, site: Site, query: str) -> bool:
        if self._is_usable(site) and (answer := self._engines.at(site).parses(query)) is not None:
            return answer
        try:
            return self.judge(site).accepts_syntax(query)
        except UncheckedError:
            return False

    def _connect_judge(self, site: Site) -> EngineJudge:
        return EngineJudge(self._engines, site, self._config.root)

    def judge_key(self, site: Site) -> str:
        engine = self._engines.at(site) if self._is_usable(site) else None
        return digest(engine.name, engine.traits.dialect, engine.result_settings) if engine else ""

    def source_at(self, name: str, site: Site) -> str | None:
        own, address = self.address(name)
        inventory = self._inventory(own) if self._engines.server(own) == self._engines.server(site) else None
        relation = inventory and inventory.find(address)
        return self._engines.session(site).qualify(relation) if relation else None

    def judges_at_once(self) -> int:
        return self._engines.home.threads

    def dismiss_judges(self) -> None:
        for site, judge in list(self._judges.items()):
            if isinstance(judge, EngineJudge):
                judge.close()
                del self._judges[site]

    def published_code(self, model: str) -> Code | None:
        """Return the code that the environment shows for a model, or that prod lends it."""
        if self._inventory(HOME) is None and (self._offline or self._trouble):
            raise error(self._trouble or "the warehouse is not asked")
        shown = self._shown.get((self._config.environment, model)) or self._shown.get((PROD, model))
        return self._open_warehouse().state.code.read([shown.code]).get(shown.code) if shown else None

    def shown_schema(self, model: Model) -> TableSchema | None:
        try:
            site = self.site(model.settings.sink or model.settings.connection, model.settings.database)
        except HeadwaterError:
            return None
        if not self._is_usable(site):
            return None
        limit = self._engines.at(site).traits.name_limit
        for environment in dict.fromkeys((self._config.environment, PROD)):
            name = published_name(model.schema, model.table, environment, limit, site)
            if schema := self._table_schema(site, f"{name.schema}.{name.name}"):
                return schema
        return None

    def has_column_policies(self, model: str) -> bool:
        with suppress(HeadwaterError):
            shown = (self._shown.get((environment, model)) for environment in (self._config.environment, PROD))
            return any(each and each.guard.columns for each in shown)
        return True

    def seed_types_to_keep(self, model: Model, stored: ColumnMap[str]) -> dict[str, str]:
        from headwater.files.seeds.dbt_csv import types_to_keep

        return types_to_keep(self._config.root, model, stored)

    @cached_property
    def _shown(self) -> dict[tuple[str, str], Publication]:
        warehouse = self._open_warehouse() if self._inventory(HOME) is not None else None
        found = warehouse.state.publications.read().values() if warehouse and warehouse.has_state() else ()
        return {(each.environment, each.model): each for each in found}

    def is_ours(self, name: str) -> bool:
        site, address = self.address(name)
        inventory = self._inventory(site)
        return any(
            inventory and inventory.kind_of(relation) == kind
            for relation, kind in self._published.get(address.lower(), ())
        )

    def names(self) -> Iterable[str]:
        inventory = self._inventory(HOME) and self._listings.inventory()
        return (
            str(relation)
            for relation in (inventory.objects if inventory else ())
            if not relation.schema.startswith(SCHEMA)
        )

    def trouble(self) -> str | None:
        return self._trouble

    def _is_usable(self, site: Site) -> bool:
        with suppress(HeadwaterError):
            return bool(self._engines.at(Site(site.connection)))
        return False

    def _locate(self, name: str) -> tuple[Site, str]:
        """Return the site of a table, and its `schema.table` there."""
        named, rest = self.qualified(name)
        named = named or self._declared.get(name.lower())
        sites, table = [self.site(connection) for connection in ([named] if named else self._searched)], rest
        # A table's own name may hold a dot.
        if rest.count(".") > 1 and not any(self._table_schema(site, rest) for site in sites):
            database, _, table = rest.partition(".")
            try:
                sites = [self.site(site.connection, database) for site in sites]
            except HeadwaterError:
                return sites[0], rest
        having = (site for site in sites if len(sites) > 1 and self._has(site, table))
        return next(having, sites[0]), table

    def _has(self, site: Site, table: str) -> bool:
        """Tell whether a table is known to be there. An engine may deny one that it does not have."""
        return bool(self._table_schema(site, table)) and _named(site, table) not in self._listings.denied

    def _table_schema(self, site: Site, table: str) -> TableSchema | None:
        if (site, table) not in self._schemas:
            self._schemas[site, table] = self._read_or_recall(site, table)
        return self._schemas[site, table]

    def _read_or_recall(self, site: Site, table: str) -> TableSchema | None:
        """Read a table's columns from the warehouse, or from the cache if the warehouse cannot be read."""
        address = f"{site}.{table}" if site != HOME else table
        key = f"{self.connections[0]}/{address.lower()}"
        traits = self._engines.at(Site(site.connection)).traits if self._is_usable(site) else None
        if traits and table.lower().partition(".")[0] in traits.system_schemas:
            return TableSchema(table.lower(), complete=False)
        if (inventory := self._inventory(site)) is None:
            return None if self._strict and site == HOME else self._remembered.get(key)
        if self._listings.by_schema(site):
            self._look_up(site, table, inventory)
        if (relation := inventory.find(address)) and relation.folded().site == Site(
            site.connection, site.database.lower()
        ):
            self._remembered[key] = self._read_columns(relation, inventory)
        else:
            self._remembered.pop(key, None)
        return self._remembered.get(key)

    def _look_up(self, site: Site, table: str, inventory: Inventory) -> None:
        """Make a table known. Once several have been asked about, all that are likely to follow are fetched at once."""
        tables = [_named(site, table)]
        if site not in self._all_columns and sum(other == site for other, _ in self._schemas) >= _LOOKED_UP_SINGLY:
            tables += self._likely_sources(site)
            self._listings.look_up(site, tables)
            keys = set(map(inventory.key, tables)) - self._listings.columns.keys() - self._listings.denied
            asked = {inventory.key(_named(site, name)) for other, name in self._schemas if other == site}
            found = sorted(key for key in keys - asked if inventory.kind_of(key))
            columns = in_parallel(partial(columns_if_readable, self._engines.session(site)), found)
            self._all_columns[site] = dict(zip(found, columns, strict=True))
        self._listings.look_up(site, tables)

    def _likely_sources(self, site: Site) -> list[Relation]:
        """Return a site's declared sources, and the last compile's, which are forgotten unless asked for again."""
        start = f"{self.connections[0]}/{f'{site}.'.lower() if site != HOME else ''}"
        asked = {f"{start}{table.lower()}" for other, table in self._schemas if other == site}
        known = [key for key, each in self._remembered.items() if key == f"{start}{each.name.lower()}"]
        names = [self._remembered.pop(key).name for key in known if key not in asked]
        for name, source in self._config.sources.items():
            *database, schema, table = name.split(".") if "." in name else ("", name)
            place = Site(self._config.other_connection(source.connection), ".".join(database))
            names += [f"{schema}.{table}"] if schema and place == site and not source.path else []
        return [_named(site, name) for name in names]

    def _inventory(self, site: Site) -> Inventory | None:
        """List the objects of a site, once. None if it does not exist or cannot be read."""
        if site not in self._inventories:
            self._inventories[site] = None
            try:
                if not self._offline and self._engines.at(site).exists():
                    inventory = self._listings.inventory([site])
                    if problem := inventory.unreachable.get(site):
                        raise HeadwaterError(problem)
                    self._inventories[site] = inventory
            except HeadwaterError as failure:
                if self._strict and site == HOME:
                    raise
                self._trouble = failure.problems[0].message
        return self._inventories[site]

    @cached_property
    def _published(self) -> dict[str, list[tuple[Relation, str]]]:
        """The objects that this project published or writes in place, with their kinds, by lower-case name."""
        published: dict[str, list[tuple[Relation, str]]] = {}
        try:
            warehouse = self._open_warehouse() if self._inventory(HOME) is not None else None
            if warehouse is None or not warehouse.has_state():
                return published
        except HeadwaterError:
            if self._strict:
                raise
            return published
        shown = (
            (publication.relation, publication.kind) for publication in self._shown.values() if publication.relation
        )
        for relation, kind in (
            *shown,
            *((store.relation, "table") for store in warehouse.state.stores.read().values()),
        ):
            published.setdefault(str(relation).lower(), []).append((relation, kind))
        return published

    def _read_columns(self, relation: Relation, inventory: Inventory) -> TableSchema:
        site, name = relation.site, f"{relation.schema}.{relation.name}"
        key, is_many = inventory.key(relation), sum(other == site for other, _ in self._schemas) >= _LOOKED_UP_SINGLY
        if site not in self._all_columns and is_many:
            found = self._engines.session(site).all_columns(site.database)
            self._all_columns[site] = {inventory.key(site.relation(r.schema, r.name)): c for r, c in found.items()}
        known = self._listings.columns.get(key) or self._all_columns.get(site, {}).get(key)
        is_denied = key in self._listings.denied
        columns = known or (None if is_denied else columns_if_readable(self._engines.session(site), relation))
        return TableSchema(name, complete=False) if columns is None else _schema_of(name, columns)


def _named(site: Site, table: str) -> Relation:
    return site.relation(*table.partition(".")[::2])


def columns_if_readable(session: Session, relation: Relation) -> list[Column] | None:
    """None for a table that cannot be read, as a broken view or without a grant. Its readers will be told why."""
    try:
        return session.columns(relation)
    except ConnectionLostError:
        raise
    except EngineError:
        return None


def _schema_of(name: str, columns: list[Column]) -> TableSchema:
    return TableSchema(name, tuple(column.name for column in columns), tuple(column.type for column in columns))
