"""Tells which published tables are behind their files or their sources, so that a difference has a plain cause."""

from __future__ import annotations

from typing import Literal

from msgspec.structs import replace

from headwater.digests import digest
from headwater.graph.graph import Graph
from headwater.planner.plan import Request
from headwater.planner.refresh.stamps import feeding_appends, source_tokens
from headwater.planner.upstream import ROWS_OF, Upstreams, combined, moved_on, tokens
from headwater.planner.warehouse_state import WarehouseState
from headwater.workspace.planning.inputs import Planning
from headwater.workspace.planning.source_stamps import SourceStamps
from headwater.workspace.workspace import Workspace

Cause = tuple[Literal["edited", "stale"], str]


def causes(workspace: Workspace, request: Request, found: WarehouseState, names: list[str]) -> dict[str, Cause]:
    """Return why each of these tables may differ from a fresh build, if it has a reason to."""
    return _stale(workspace, request, found, names) | _edited(workspace, request)


def _edited(workspace: Workspace, request: Request) -> dict[str, Cause]:
    graph, warehouse = workspace.graph, workspace.warehouse()
    planning = Planning(workspace, warehouse, replace(request, command="plan"))
    with warehouse.locks.project():
        found = planning.read_state()
        changes = [c for c in planning.plan(found, planning.scope(found, None)).changes if c.category != "metadata"]
    reached = {change.model for change in changes}
    return {
        name: ("edited", f"{'its file' if name == change.model else change.model} was edited since it was built")
        for change in changes
        if change.change in ("added", "modified")
        for name in graph.descendants([change.model]) & reached
    }


def _stale(workspace: Workspace, request: Request, found: WarehouseState, names: list[str]) -> dict[str, Cause]:
    graph, records = workspace.graph, found.records
    sources = SourceStamps(workspace, workspace.warehouse(), replace(request, command="run"))
    sources.look_at(names)
    known = source_tokens(
        sources.arrivals(records), sources.row_tokens(are_doubted=False), feeding_appends(graph, records)
    )
    upstreams, upstream = Upstreams(request, known, records.versions, records.stores), graph.ancestors(names)
    behind: dict[str, set[str]] = {}
    """For each model, the tables and sources whose present rows it has not taken in."""
    for name, node in graph.nodes.items():
        if name not in upstream or node.model is None or (version := found.readable(name)) is None:
            continue
        given = (upstreams.of(shown) for parent in node.parents if (shown := found.readable(parent)))
        read = (upstreams.source_stamps(parent) for parent in node.parents if graph.nodes[parent].source)
        present, store = combined([*(each.stamps for each in given), *read]), records.stores.get(version.store or "")
        is_seen = store is not None and store.sight is not None and store.sight.inputs == digest(tokens(present))
        moved = (
            []
            if is_seen or (version.kind == "view" and not store)
            else moved_on(store.inputs if store else version.inputs, present)
        )
        own = {each.removesuffix(ROWS_OF) for each in moved} & graph.nodes.keys()
        own = {
            each
            for each in own
            if each != name and graph.nodes[each].materialized not in ("view", "ephemeral", "function")
        }
        own |= {name} if node.reads_files else set()
        behind[name] = set() if node.model.keeps_history else own.union(*(behind.get(p, ()) for p in node.parents))
    return {name: ("stale", _why(graph, moved, known, request)) for name, moved in behind.items() if moved}


def _why(graph: Graph, moved: set[str], known: dict[str, str], request: Request) -> str:
    doubted = {
        n
        for n in moved
        if graph.nodes[n].reads_files or (graph.nodes[n].source and known.get(n, request.nonce) == request.nonce)
    }
    if sure := moved - doubted:
        return f"{min(sure)} has changed since the last run"
    return f"the data of {min(doubted)} may have changed since the last run"
