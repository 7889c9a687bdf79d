"""Decides which models a run builds from their files, and which it reads as they are published."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from msgspec import Struct

from headwater.graph.graph import Graph, reachable
from headwater.planner.run_hooks import is_run_hook
from headwater.planner.warehouse_state import WarehouseState


class RunScope(Struct, frozen=True, kw_only=True):
    """The models that a run works on."""

    whole: bool
    """Whether the user gave no selection."""
    selected: frozenset[str]
    named: frozenset[str] = frozenset()
    """Those that the user's selectors matched, without any that came along."""
    targets: frozenset[str]
    """The selected models that are not held, and the parents that they need and that were never built."""
    followers: frozenset[str] = frozenset()
    """Published views outside the targets that read one. They keep their SQL and are pointed at new versions."""
    held: dict[str, str] = {}
    """The models that a rollback holds, with the code that it undid."""
    recording: frozenset[str] = frozenset()
    """The followers that are held and yet take in data: tables that are written in place, and those that feed one."""
    written: frozenset[str]
    """The targets and the followers."""


def scope_of(
    graph: Graph,
    warehouse: WarehouseState,
    selection: Collection[str] | None,
    held: Mapping[str, str],
    along: Collection[str] = (),
    behind: Collection[str] = (),
) -> RunScope:
    """Return the scope of a selection, or for None of the whole project.

    `held` are the rolled-back models. `along` came along in an earlier round of the run, and stay. `behind` are
    followers whatever their kind.
    """
    nodes = graph.nodes
    selected = frozenset(name for name in (nodes if selection is None else selection) if nodes[name].model)
    if selection is None and not held:
        return RunScope(whole=True, selected=selected, targets=selected, written=selected)

    def unbuilt_parents(name: str) -> list[str]:
        if is_run_hook(nodes[name]):
            # One at the end has every model upstream, but only has to come after those that the run builds.
            return []
        checked = [nodes[name], *(nodes[p] for p in nodes[name].parents if nodes[p].source)]
        read = [*nodes[name].parents, *(table for node in checked for table in node.checked_against if table in nodes)]
        return [p for p in read if nodes[p].model and not _is_there(p, warehouse)]

    # A held model that shows nothing was new in the release that was undone, so its readers have nothing to read.
    waiting = graph.descendants(name for name in held if name in nodes and not _is_there(name, warehouse))
    targets = reachable((selected - held.keys() - waiting).union(along), unbuilt_parents)
    readers: dict[str, list[str]] = {}
    for name, publication in warehouse.baseline.items():
        version = warehouse.version_of(publication)
        is_gone = selection is None and name not in nodes and name not in held
        if version and version.kind == "view" and version.holds_parents and not is_gone:
            for parent in version.parents:
                readers.setdefault(parent, []).append(name)
    recording = _recording(graph, warehouse, [name for name in held if selection is None or name in selected])
    followers = _with_parents_there(
        reachable({*targets, *recording, *behind}, lambda name: readers.get(name, ())) - targets, targets, warehouse
    )
    return RunScope(
        whole=selection is None,
        selected=selected,
        targets=frozenset(targets),
        followers=frozenset(followers),
        written=frozenset(targets | followers),
        held=dict(held),
        recording=frozenset(recording & followers),
    )


def _recording(graph: Graph, warehouse: WarehouseState, held: Collection[str]) -> set[str]:
    """Return the held models that have to go on with their published code, or else history would have a gap."""
    shown = {name: warehouse.version_of(each) for name, each in warehouse.baseline.items()} if held else {}
    in_place = (name for name, version in shown.items() if version and version.store)
    feeding = reachable(in_place, lambda name: version.parents if (version := shown.get(name)) else ())
    return {
        name
        for name in feeding.intersection(held)
        if (version := warehouse.readable(name)) and (version.store or version.kind != "view")
        if name not in graph.nodes or graph.nodes[name].materialized != "seed"
    }


def _is_there(name: str, warehouse: WarehouseState) -> bool:
    publication = warehouse.publication(name)
    return publication is not None and (publication.version is None or warehouse.readable(name) is not None)


def _with_parents_there(followers: set[str], targets: set[str], warehouse: WarehouseState) -> set[str]:
    """Leave out the views whose other parent was dropped by hand. They wait for a run that selects them."""
    while True:
        written = targets | followers
        broken = {
            name
            for name in followers
            if (version := warehouse.version_of(warehouse.baseline[name]))
            for parent in version.parents
            if warehouse.publication(parent) and parent not in written and not _is_there(parent, warehouse)
        }
        if not broken:
            return followers
        followers = followers - broken
