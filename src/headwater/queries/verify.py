"""Compares an environment's tables with those that another tool built. Rows are compared by value, never by a hash."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from headwater.engines.protocol import Column, ConnectionLostError, EngineError
from headwater.errors import HeadwaterError, Problem, did_you_mean, error
from headwater.graph.graph import Node
from headwater.planner.names import STORED_PREFIX, name_shown
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.secrets.hide import redacted
from headwater.project.settings.config import Config, Connection, unknown_connection
from headwater.queries.diff import as_environment, rows_diff
from headwater.queries.diff_keys import own_key
from headwater.queries.diff_result import Diff, columns_diff, is_reordered, paired
from headwater.queries.personal_columns import PersonalColumns
from headwater.records import PROD
from headwater.runner.privacy.errors import without_pii
from headwater.runner.publish.cleanup import own_objects
from headwater.runner.sessions import Sessions
from headwater.sql.columns import by_name
from headwater.sql.names import Relation, Site, may_mean
from headwater.sql.types import family, holds
from headwater.warehouse.connections import Engines
from headwater.warehouse.row_diffs import RowComparison, Shared
from headwater.workspace.locations import shown_at, warehouse_of
from headwater.workspace.workspace import Workspace

Status = Literal["same", "different", "missing", "not_built", "failed"]


class VerifiedModel(Struct, frozen=True):
    """One model beside the other tool's table."""

    name: str
    table: str
    """The other tool's."""
    status: Status
    """`missing` if the other tool has no such table, and `failed` if the two could not be compared."""
    diff: Diff | None = None
    """Its `old` is the other tool's table."""
    error: str | None = None


class Verification(Struct, frozen=True):
    environment: str
    models: tuple[VerifiedModel, ...]
    unmatched: tuple[str, ...] = ()
    """The other tool's tables in the same schemas that are no model or source. They do not count against `ok`."""

    @property
    def ok(self) -> bool:
        return all(model.status == "same" for model in self.models)


class VerifyOptions(Struct, frozen=True, kw_only=True):
    schemas: Mapping[str, str] = {}
    """The other tool's schema for each of ours, or under `*` for the rest. `{schema}` in it stands for ours."""
    connection: str | None = None
    ignore: Sequence[str] = ()
    key: Sequence[str] = ()
    decimals: int | None = None
    threads: int | None = None


def with_file_connection(config: Config, given: str | None) -> tuple[Config, str | None]:
    """Return settings that have the given connection, and its name. What is no name is the path of a DuckDB file."""
    if given is None or given in config.connections:
        return config, given
    if not (path := Path(given).resolve()).is_file():
        raise unknown_connection(given, list(config.connections), None)
    for connection in (config.connection, *config.connections.values()):
        if connection.local_path and (config.root / connection.local_path).resolve() == path:
            return config, connection.name
    other = Connection("theirs", "duckdb", {"path": str(path)}, dialect="duckdb")
    return replace(config, connections={**config.connections, other.name: other}), other.name


def verify(workspace: Workspace, names: Collection[str], options: VerifyOptions) -> Verification:
    """Compare the published ones among these models with their namesakes."""
    config, graph = workspace.config, workspace.graph
    nodes = [n for n in map(graph.nodes.__getitem__, names) if n.model and n.model.settings.is_published]
    nodes = [node for node in nodes if node.materialized not in ("script", "function")]
    if not nodes:
        raise error("the selection has no table or view to verify")
    _refuse_unknown_schemas(workspace, options.schemas)
    found = as_environment(warehouse_of(workspace), config.environment)
    wanted = {node.name: _namesake(workspace, found, node, options) for node in nodes}
    theirs, others = _existing(workspace, found, wanted)
    if not theirs:
        hint = "say where its tables are, with --against-schema or --against-connection"
        raise error(f"no other tool has built a table like {next(iter(wanted.values()))}", hint=hint)
    personal = PersonalColumns(workspace, [found])
    pairs = [(node, shown_at(found, node.name), theirs[node.name]) for node in nodes if _is_paired(node, found, theirs)]
    crossing = {ours.site for _, ours, their in pairs if not _are_joined(workspace.engines, ours, their)}
    with _with_temporary_tables(workspace, crossing) as engines:
        for _, ours, their in pairs:
            engines.opened(ours.site)
            workspace.engines.opened(their.site)
        with ThreadPoolExecutor(options.threads or workspace.engine.threads) as pool:
            verifier = _Verifier(workspace, engines, personal, options)
            compared = {each.name: each for each in pool.map(lambda pair: verifier.verified(*pair), pairs)}
    models = (
        compared.get(name) or VerifiedModel(name, str(table), "not_built" if name in theirs else "missing")
        for name, table in wanted.items()
    )
    is_whole = len(names) == len(graph.nodes)
    return Verification(config.environment, tuple(models), others if is_whole else ())


def _is_paired(node: Node, found: WarehouseState, theirs: Mapping[str, Relation]) -> bool:
    return node.name in theirs and found.readable(node.name) is not None


def _are_joined(engines: Engines, first: Relation, second: Relation) -> bool:
    return engines.server(first.site) == engines.server(second.site)


def _refuse_unknown_schemas(workspace: Workspace, schemas: Mapping[str, str]) -> None:
    known = {node.model.schema.lower() for node in workspace.graph.nodes.values() if node.model}
    for name in (name for name in schemas if name != "*" and name.lower() not in known):
        hint = did_you_mean(name, known) or "write this project's schema first, as in marts=dbt_marts"
        raise error(f"no model is in the schema `{name}`", hint=hint)


def _namesake(workspace: Workspace, found: WarehouseState, node: Node, options: VerifyOptions) -> Relation:
    """Return where the other tool would have a model's table."""
    assert node.model is not None
    given = {name.lower(): schema for name, schema in options.schemas.items()}
    written = given.get(node.model.schema.lower()) or given.get("*") or "{schema}"
    database, _, schema = written.replace("{schema}", node.model.schema).rpartition(".")
    site = node.stored_at
    if options.connection or database:
        site = workspace.catalog.site(options.connection or site.connection, database)
    return site.relation(schema, name_shown(node, PROD, found.inventory).name)


def _existing(
    workspace: Workspace, found: WarehouseState, wanted: Mapping[str, Relation]
) -> tuple[dict[str, Relation], tuple[str, ...]]:
    """Return those of the tables that are there and are not this project's, and the names of their neighbours."""
    sites = {table.site for table in wanted.values()}
    for site in sites:
        if not (engine := workspace.engines.at(site)).exists():
            raise error(f"the connection `{engine.name}` has no warehouse", hint="check its path")
        workspace.listings.look_up(site, [table for table in wanted.values() if table.site == site])
    inventory = workspace.listings.inventory(sites)
    for problem in filter(None, map(inventory.unreachable.get, sites)):
        raise HeadwaterError(problem)
    # A published name that someone else has replaced is theirs.
    published = (each for shown in found.records.publications.values() for each in shown.values())
    replaced = {each.relation for each in published if not found.stands(each)}
    ours = set(map(inventory.key, own_objects(found.records) - replaced))
    foreign = {each.folded(): each for each in inventory.objects if each not in ours}
    theirs = {
        name: table if inventory.kind_of(table) and inventory.key(table) not in ours else foreign[table.folded()]
        for name, table in wanted.items()
        if table.folded() in foreign
    }
    schemas = {table.folded().beside("") for table in theirs.values()}
    known = {name.lower() for name in workspace.graph.nodes} | {str(table).lower() for table in theirs.values()}
    others = (
        str(table)
        for folded, table in foreign.items()
        if folded.beside("") in schemas and not folded.schema.startswith(STORED_PREFIX)
        if known.isdisjoint((str(folded).lower(), f"{folded.schema}.{folded.name}"))
    )
    return theirs, tuple(sorted(others))


@contextmanager
def _with_temporary_tables(workspace: Workspace, sites: Collection[Site]) -> Iterator[Engines]:
    """Give engines on which these sites can make temporary tables, which a server's read-only session cannot."""
    if all(workspace.engines.at(site).traits.has_one_writer for site in sites):
        yield workspace.engines
        return
    with Workspace(workspace.config, write=True, wait=workspace.engines.wait) as other:
        yield other.engines


class _Verifier:
    def __init__(
        self, workspace: Workspace, engines: Engines, personal: PersonalColumns, options: VerifyOptions
    ) -> None:
        self._workspace = workspace
        self._engines = engines
        self._personal = personal
        self._options = options

    def verified(self, node: Node, ours: Relation, theirs: Relation) -> VerifiedModel:
        workspace = self._workspace
        sessions = Sessions(self._engines, "verify", node.name, lambda _event: None)
        try:
            diff = self._diff(node, sessions, ours, theirs)
        except ConnectionLostError:
            raise
        except EngineError as failure:
            [problem] = without_pii([Problem(failure.message)], failure, workspace.graph, node.name)
            return VerifiedModel(node.name, str(theirs), "failed", error=redacted(problem, workspace.config).message)
        finally:
            sessions.tidy_up()
            sessions.release(reusable=True)
        return VerifiedModel(node.name, str(theirs), "same" if diff.same else "different", diff)

    def _diff(self, node: Node, sessions: Sessions, ours: Relation, theirs: Relation) -> Diff:
        session, compared = sessions.at(ours.site), partial(self._compared, node)
        new = compared(session.columns(ours))
        if _are_joined(self._engines, ours, theirs):
            old = native = compared(session.columns(theirs))
            table, is_same_engine = session.qualify(theirs), True
        else:
            with self._workspace.engines.borrowed(theirs.site) as source:
                native, is_same_engine = compared(source.columns(theirs)), source.dialect == session.dialect
                query = f"SELECT * FROM {source.qualify(theirs)} AS headwater_theirs"
                both = [column for column, _ in paired(native, new)]
                copy = sessions.load("theirs", ours.site, lambda at: sessions.transfer(source, query, at, both))
            old, table = session.columns(copy), session.qualify(copy)
        shared = [Shared(*pair) for pair in paired(old, new)]
        places = {pair.new.name.lower(): place for place, pair in enumerate(shared)}
        keys = ([name.lower() for name in key] for key in (self._options.key, own_key(node)))
        key = next(([places[name] for name in key] for key in keys if key and places.keys() >= set(key)), [])
        tally = RowComparison(session, (table, session.qualify(ours)), shared, key, self._options.decimals).tally()
        if not is_same_engine:
            arrived, own = by_name(old), by_name(new)
            native = [_as_ours(column, arrived.get(column.name), own.get(column.name)) for column in native]
        names = [pair.new.name for pair in shared]
        rows, samples = rows_diff(tally, names, key, partial(self._personal.holds, node))
        environment = self._workspace.config.environment
        keyed_by = tuple(names[place] for place in key)
        return Diff(
            node.name,
            environment,
            str(theirs),
            keyed_by,
            columns_diff(native, new),
            rows,
            samples,
            is_reordered(native, new),
        )

    def _compared(self, node: Node, columns: list[Column]) -> list[Column]:
        ignored = self._options.ignore
        return [each for each in columns if not any(may_mean(name, f"{node.name}.{each.name}") for name in ignored)]


def _as_ours(native: Column, arrived: Column | None, ours: Column | None) -> Column:
    """Give another engine's column our own type, if it arrived as one of the same kind."""
    if arrived is None or ours is None or family(arrived.type) != family(ours.type):
        return native
    is_same_time = holds(arrived.type, ours.type) and holds(ours.type, arrived.type)
    return Column(native.name, ours.type) if family(ours.type) != "time" or is_same_time else native
