"""Rows from the warehouse: those of a user's query, with the project's names in it, and an `scd2` table's changes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from headwater.compiler.model_sql import Tables, prepare_text
from headwater.compiler.names import UnknownTableError
from headwater.engines.protocol import ConnectionLostError, EngineError, Rows, Session
from headwater.errors import HeadwaterError, Position, Problem, error
from headwater.graph.graph import Node
from headwater.planner.warehouse_state import WarehouseState
from headwater.queries.edited import edited_files, edited_models
from headwater.runner.incremental.scd2 import changes_query
from headwater.sql.names import HOME, Relation, Site, site_of
from headwater.sql.text import SqlError, Statement
from headwater.warehouse.events import Notice
from headwater.workspace.locations import built, location_of, model_named, shown_at, warehouse_of, warn_if_only_prod
from headwater.workspace.workspace import Workspace


def query(workspace: Workspace, sql: str, *, warn_of_edits: bool) -> Rows:
    """Run a user's query on the one connection that has its tables. An unknown name is left to the engine."""
    config, nodes, engines = workspace.config, workspace.graph.nodes, workspace.engines
    written_in = config.dialect or workspace.engine.traits.dialect
    statement, names = _prepared_query(sql, written_in, nodes)
    locations, unknown = _locate_tables(workspace, names, warn_of_edits=warn_of_edits)
    sites = {engines.server(site_of(location)) for location in locations.values()} or {HOME}
    if len(sites) > 1:
        listed = " and ".join(
            f"`{Site(site.connection or config.connection.name, site.database)}`" for site in sorted(sites)
        )
        raise error(f"this query reads both {listed}", hint="query each alone, or join them in a model")
    session = engines.session(site := sites.pop())
    tables = {parts: session.name_at(location) for parts, location in locations.items()}
    if session.dialect != written_in:
        statement = _translated(sql, config.dialect or session.dialect, session, tables)
    if not engines.at(site).traits.has_transactions:
        session.confine(())
    try:
        return session.query(statement.fill(tables))
    except ConnectionLostError:
        raise
    except EngineError as failure:
        if unknown and failure.code == "missing_table":
            raise unknown from None
        offset = failure.offset if statement.verbatim else None
        position = None if offset is None else Position.at("<query>", sql, statement.original_offset(offset, tables))
        raise error(failure.message, position, failure.hint, code=failure.code) from None


def _locate_tables(
    workspace: Workspace, names: list[tuple[str, ...]], *, warn_of_edits: bool
) -> tuple[dict[tuple[str, ...], Relation | str], HeadwaterError | None]:
    """Return where each name is read, and the error for the first name that is not known."""
    resolved, unknown, nodes = {}, None, workspace.graph.nodes
    for parts in names:
        try:
            resolved[parts] = workspace.compiler.names.resolve(parts)
        except UnknownTableError as failure:
            unknown = unknown or error(failure.message, hint=failure.hint, code="unknown_table")
    warehouse = warehouse_of(workspace)
    warn_if_only_prod(workspace, warehouse)
    read = [name for name in dict.fromkeys(resolved.values()) if name in nodes]
    _warn_of_samples(workspace, warehouse, read)
    if warn_of_edits:
        _warn_of_edits(workspace, warehouse, read)
    locations: dict[tuple[str, ...], Relation | str] = {}
    for parts in names:
        name = resolved.get(parts, ".".join(parts))
        if (name in nodes and nodes[name].model) or (parts not in resolved and warehouse.publication(name)):
            locations[parts] = shown_at(warehouse, name)
        elif parts in resolved:
            address = name if name in nodes else workspace.catalog.address(name)[1]
            locations |= {parts: location} if (location := location_of(workspace, warehouse, address)) else {}
    return locations, unknown


def _warn_of_samples(workspace: Workspace, warehouse: WarehouseState, names: list[str]) -> None:
    for name in names:
        if (version := warehouse.readable(name)) and version.sample:
            _warn(workspace, name, f"was built from a sample ({version.sample})")


def _warn_of_edits(workspace: Workspace, warehouse: WarehouseState, names: list[str]) -> None:
    """Say which of these tables were built from other code than their files, or their ancestors', give now."""
    whole = [name for name in names if (version := warehouse.readable(name)) and not version.sample]
    edits = edited_models(workspace, warehouse, whole) if whole else {}
    edited = edited_files(workspace, warehouse, edits)
    for name in (name for name in whole if name in edits):
        upstream = workspace.graph.ancestors([name])
        if name in edited:
            _warn(workspace, name, "has been edited since it was built")
        elif cause := next((each for each in edited if each in upstream), None):
            _warn(workspace, name, f"reads {cause}, which has changed since it was built")
        else:
            _warn(workspace, name, "was built with other variables, macros, settings or parents than it has now")


def _warn(workspace: Workspace, name: str, said: str) -> None:
    hint = f"`headwater show {name}` gives the rows of the files as they are now"
    workspace.emit(Notice(Problem(f"{name} {said}", hint=hint, severity="warning")))


def _prepared_query(sql: str, dialect: str, nodes: Mapping[str, Node]) -> tuple[Statement, list[tuple[str, ...]]]:
    """Return the query ready to have its tables filled in, and the names of those tables."""
    from headwater.sql.parsing.parser import parse
    from headwater.sql.splice import prepare, prepare_unparsed

    try:
        trees = parse(sql, dialect)
    except SqlError:
        statement = prepare_unparsed(sql, dialect, [tuple(name.split(".")) for name in nodes])
    else:
        if len(trees) != 1:
            raise error(f"`query` takes one statement, and got {len(trees)}", hint="write one SELECT")
        statement = prepare(trees[0], sql, dialect, dialect)
    return statement, list(dict.fromkeys(hole.table for hole in statement.holes if hole.table))


def _translated(sql: str, dialect: str, session: Session, tables: Tables) -> Statement:
    """Return the query in the session's dialect, for the types that its tables have there."""

    def columns_of(parts: tuple[str, ...]) -> dict[str, str]:
        return session.types_at(tables[parts]) if parts in tables else {}

    try:
        return prepare_text(sql, (dialect, session.dialect), tables, columns_of=columns_of)[0]
    except SqlError as failure:
        raise error(failure.message, Position.at("<query>", sql, *failure.span), failure.hint) from None


def changes(workspace: Workspace, model: str) -> Iterator[Rows]:
    """Return a snapshot's rows in parts, with what its last write did to each."""
    name, warehouse = model_named(workspace, model).name, warehouse_of(workspace)
    warn_if_only_prod(workspace, warehouse)
    version = built(warehouse, name)
    store = warehouse.records.stores.get(version.store or "")
    if store is None or store.write.strategy != "scd2":
        raise error(f"{name} keeps no versions of its rows", hint="`changes` is for a model with `write: scd2`")
    session = workspace.engines.session(store.relation.site)
    return session.query_in_parts(changes_query(session, store, version.columns))
