"""Plans for a project that is spread over several connections."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from headwater.errors import Problem
from headwater.graph.graph import Graph, Node
from headwater.planner.scope import RunScope
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import Inventory
from headwater.sql.names import ObjectKind, Site


def kind_of(node: Node, sites: Mapping[str, Site], inventory: Inventory) -> ObjectKind:
    """Return the kind of object that a model is stored as. A view that would read across connections is a table."""
    if node.materialized == "function":
        return "view"
    read = (node.runs_at, *(sites[name] for _, name in node.bindings if name in sites))
    if not all(inventory.are_joined(site, node.stored_at) for site in read):
        return "table"
    if node.materialized in ("view", "ephemeral"):
        return "view"
    native = node.materialized == "materialized_view" and inventory.rules_at(node.stored_at).has_materialized_views
    return "materialized view" if native else "table"


def sites_of(graph: Graph, models: Iterable[str]) -> set[Site]:
    """Return the sites where these models run, are stored, and read."""
    nodes = [graph.nodes[name] for name in models if name in graph.nodes]
    read = (graph.nodes.get(name) for node in nodes for name in (*node.parents, *node.checked_against))
    return {*(site for node in nodes for site in (node.runs_at, node.stored_at)), *(n.stored_at for n in read if n)}


def unreachable(
    graph: Graph, scope: RunScope, removed: Iterable[str], warehouse: WarehouseState
) -> tuple[Problem, ...]:
    """Refuse a plan that touches a site which cannot be reached, as all that is there would be taken for missing."""
    inventory = warehouse.inventory
    if not inventory.unreachable:
        return ()
    touched = {*graph.nodes, *removed, *(warehouse.baseline.keys() - warehouse.own.keys())}
    versions = (warehouse.version_of(warehouse.publication(name)) for name in touched)
    stores = (store for name in touched for store in warehouse.recorded_stores(name))
    needed = sites_of(graph, scope.written) | {each.relation.site for each in (*versions, *stores) if each}
    return tuple(replace(problem, model=None) for site, problem in inventory.unreachable.items() if site in needed)
