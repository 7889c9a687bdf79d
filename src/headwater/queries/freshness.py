"""How old the data of sources and models is."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from headwater.engines.protocol import ConnectionLostError, EngineError, Session
from headwater.errors import HeadwaterError, Problem, error, refuse_errors
from headwater.files.sources.read import source_files
from headwater.graph.graph import Node
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.secrets.hide import redact
from headwater.project.settings.model import Freshness
from headwater.runner.privacy.errors import without_pii
from headwater.sql.names import Relation, site_of
from headwater.workspace.locations import location_of, warehouse_of, warn_if_only_prod
from headwater.workspace.workspace import Workspace


class TableFreshness(Struct, frozen=True, kw_only=True):
    """The age of one table's data, and its limits, in seconds."""

    name: str
    status: Literal["pass", "warn", "error"]
    column: str | None
    """None when it goes by the last build, or by the times of a source's files."""
    latest: datetime | None = None
    age: float | None = None
    warn_after: float | None = None
    error_after: float | None = None
    error: str | None = None
    """Why the age is not known."""


class FreshnessReport(Struct, frozen=True, kw_only=True):
    environment: str
    ok: bool
    tables: tuple[TableFreshness, ...]


def freshness(workspace: Workspace, names: Iterable[str], now: datetime, *, is_whole_project: bool) -> FreshnessReport:
    """Measure the age of each of these tables that has a `freshness` setting."""
    nodes = (workspace.graph.nodes[name] for name in names)
    limited = [(node, limits) for node in nodes if (limits := _limits(node))]
    broken = [name for name, node in workspace.graph.nodes.items() if node.model and node.model.broken]
    # A file that cannot be read may have a `freshness` too.
    unread = broken if is_whole_project else []
    refuse_errors(workspace.problems([*(node.name for node, _ in limited), *unread]))
    tables = tuple(_measure(workspace, limited, now)) if limited else ()
    ok = all(table.status != "error" for table in tables)
    return FreshnessReport(environment=workspace.config.environment, ok=ok, tables=tables)


def _limits(node: Node) -> Freshness | None:
    if node.source and (limits := node.source.freshness):
        return replace(limits, column=limits.column or node.source.loaded_at)
    return node.model.settings.freshness if node.model else None


def _measure(workspace: Workspace, limited: list[tuple[Node, Freshness]], now: datetime) -> list[TableFreshness]:
    warehouse = warehouse_of(workspace)
    warn_if_only_prod(workspace, warehouse)
    tables = []
    for node, limits in limited:
        table = TableFreshness(
            name=node.name, status="error", column=limits.column, warn_after=limits.warn, error_after=limits.error
        )
        try:
            latest = _latest(workspace, warehouse, node, limits.column)
        except HeadwaterError as failure:
            tables.append(replace(table, error=redact(failure.problems[0].message, workspace.config)))
            continue
        age = (now - latest).total_seconds()
        is_over = {
            word: limit is not None and age > limit for word, limit in (("error", limits.error), ("warn", limits.warn))
        }
        status = next((word for word in is_over if is_over[word]), "pass")
        tables.append(replace(table, status=status, latest=latest, age=age))
    return tables


def _latest(workspace: Workspace, warehouse: WarehouseState, node: Node, column: str | None) -> datetime:
    """Return when a table last got data: by `column`, or else by its last build or its files' times."""
    location = location_of(workspace, warehouse, node.name)
    if location is None:
        raise error(f"it is not built in {warehouse.environment}" if node.model else "it is not in the warehouse")
    if column:
        return _latest_value(workspace.engines.session(site_of(location)), workspace, node, location, column)
    if version := node.model and warehouse.readable(node.name):
        store = warehouse.records.stores.get(version.store or "")
        return (store and store.written_at) or version.built_at
    if node.source and node.source.path:
        files = source_files(workspace.config.root, node.source)
        return datetime.fromtimestamp(max(file.stat().st_mtime for file in files), UTC)
    raise error("nothing says when it was loaded: give it `loaded_at`, or its `freshness` a `column`")


def _latest_value(
    session: Session, workspace: Workspace, node: Node, location: Relation | str, column: str
) -> datetime:
    """Query the latest time in a column. One without a zone is read in the project's time zone."""
    table = session.name_at(location)
    name = session.quote(known.name if (known := node.column(column)) else column)
    try:
        latest = f"max(CAST({name} AS {session.type_named('TIMESTAMP WITH TIME ZONE')}))"
        seconds = session.scalar(f"SELECT {session.epoch(latest)} FROM {table} AS headwater_aged")
    except ConnectionLostError:
        raise
    except EngineError as failure:
        problem = Problem(f"`{column}` cannot be read as a time: {failure.message}")
        raise HeadwaterError(*without_pii([problem], failure, workspace.graph, node.name)) from None
    if seconds is None:
        raise error(f"`{column}` has no values")
    try:
        return datetime.fromtimestamp(float(seconds), UTC)
    except (OverflowError, ValueError):
        raise error(f"the latest `{column}` is not a real time") from None
