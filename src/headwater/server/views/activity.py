"""What the warehouse knows of one table: its types, its past runs, its intervals and its freshness."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime

from msgspec import Struct

from headwater.engines.protocol import Column, EngineError
from headwater.errors import HeadwaterError
from headwater.graph.graph import Node
from headwater.planner.intervals.calendar import Calendar, without
from headwater.planner.warehouse_state import WarehouseState
from headwater.queries.environments import history
from headwater.queries.freshness import TableFreshness, freshness
from headwater.records import Interval, Run
from headwater.sql.names import Relation
from headwater.workspace.index import ProjectIndex
from headwater.workspace.locations import location_of, warehouse_of
from headwater.workspace.workspace import Workspace

_RUNS = 20


class Intervals(Struct, frozen=True):
    done: tuple[Interval, ...]
    missing: tuple[Interval, ...]
    timezone: str


class Activity(Struct, frozen=True, kw_only=True):
    exists: bool
    built_at: datetime | None = None
    rows: int | None = None
    columns: tuple[Column, ...] = ()
    runs: tuple[Run, ...] = ()
    intervals: Intervals | None = None
    freshness: TableFreshness | None = None


def activity(index: ProjectIndex, workspace: Workspace, name: str, now: datetime) -> Activity:
    """Read a table's columns, runs, intervals and freshness from the warehouse."""
    node = index.node(name)
    warehouse = warehouse_of(workspace)
    location = location_of(workspace, warehouse, node.name)
    version = warehouse.readable(node.name) if node.model else None
    store = warehouse.records.stores.get(version.store or "") if version else None
    columns: list[Column] = []
    ages: tuple[TableFreshness, ...] = ()
    # A broken view or a model with errors still has a past.
    with suppress(EngineError, HeadwaterError):
        columns = workspace.engines.session(location.site).columns(location) if isinstance(location, Relation) else []
        ages = freshness(workspace.narrowed_to(node), [name], now, is_whole_project=False).tables if location else ()
    return Activity(
        exists=location is not None,
        built_at=(store and store.written_at) or (version.built_at if version else None),
        rows=version.rows if version and not store else None,
        columns=tuple(columns),
        runs=tuple(history(workspace, node.name, _RUNS)) if node.model else (),
        intervals=_intervals(warehouse, node, index.config.timezone, now),
        freshness=ages[0] if ages else None,
    )


def _intervals(warehouse: WarehouseState, node: Node, timezone: str, now: datetime) -> Intervals | None:
    if node.model is None or node.model.settings.incremental is None:
        return None
    version = warehouse.readable(node.name)
    store = warehouse.records.stores.get(version.store or "") if version else None
    done = store.intervals if store else ()
    due = Calendar(node.model.settings.incremental, timezone).complete(now)
    return Intervals(done, tuple(without(due, done)), timezone)
