"""What the warehouse knows of one table: its types, its past runs, its intervals and its freshness."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from headwater.engines.protocol import Column, EngineError
from headwater.errors import HeadwaterError
from headwater.graph.graph import Graph, Node
from headwater.planner.intervals.calendar import Calendar, without
from headwater.planner.warehouse_state import WarehouseState
from headwater.queries.environments import history
from headwater.queries.freshness import TableFreshness, freshness
from headwater.records import Interval, Run
from headwater.server.views.health import Failed, LastResult, failures, last_results, recent_runs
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
    is_borrowed: bool = False
    """Whether the environment has not built it, and reads prod's."""
    built_at: datetime | None = None
    rows: int | None = None
    columns: tuple[Column, ...] = ()
    runs: tuple[Run, ...] = ()
    intervals: Intervals | None = None
    freshness: TableFreshness | None = None
    failed: Failed | None = None
    checks: dict[str, LastResult] = {}


def activity(index: ProjectIndex, workspace: Workspace, name: str, now: datetime) -> Activity:
    """Read a table's columns, runs, intervals and freshness from the warehouse."""
    node = workspace.graph.nodes.get(name) or index.node(name)
    warehouse = warehouse_of(workspace)
    location = location_of(workspace, warehouse, node.name)
    version = warehouse.readable(node.name) if node.model else None
    store = warehouse.records.stores.get(version.store or "") if version else None
    columns: list[Column] = []
    ages: tuple[TableFreshness, ...] = ()
    rows = version.rows if version and not store else None
    # A broken view or a model with errors still has a past.
    with suppress(EngineError, HeadwaterError):
        columns = workspace.engines.session(location.site).columns(location) if isinstance(location, Relation) else []
        ages = freshness(workspace.narrowed_to(node), [name], now, is_whole_project=False).tables if location else ()
        if version and store:
            # A record of a table that is written in place has no count.
            session = workspace.engines.session(version.relation.site)
            rows = session.query(f"SELECT count(*) FROM {session.qualify(version.relation)}").rows[0][0]
    own = history(workspace, node.name, _RUNS)
    recent = recent_runs(workspace)
    # Recent runs show whether a failure still stands; the table's last results may be older than they are.
    runs = [*recent, *own[sum(any(each.name == name for each in run.models) for run in recent) :]]
    return Activity(
        exists=location is not None,
        is_borrowed=version is not None and name not in warehouse.own,
        built_at=(store and store.written_at) or (version.built_at if version else None),
        rows=rows,
        columns=tuple(columns),
        runs=tuple(replace(run, unchanged=(), check_digests={}) for run in own) if node.model else (),
        intervals=_intervals(warehouse, node, index.config.timezone, now),
        freshness=ages[0] if ages else None,
        failed=failures(Graph(nodes={name: node}), runs).get(name),
        checks=last_results(node, runs),
    )


def _intervals(warehouse: WarehouseState, node: Node, timezone: str, now: datetime) -> Intervals | None:
    if node.model is None or node.model.settings.incremental is None:
        return None
    version = warehouse.readable(node.name)
    store = warehouse.records.stores.get(version.store or "") if version else None
    done = store.intervals if store else ()
    due = Calendar(node.model.settings.incremental, timezone).complete(now)
    return Intervals(done, tuple(without(due, done)), timezone)
