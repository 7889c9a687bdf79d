"""Plans for models that a user's function or view reads. It uses their published names, so it sees only prod's."""

from __future__ import annotations

from collections.abc import Container, Mapping

from headwater.errors import Position, Problem
from headwater.graph.graph import Node
from headwater.planner.inputs import PlanInputs
from headwater.planner.plan import Request
from headwater.planner.upstream import Upstream
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import SOURCE, Version
from headwater.sql.names import Relation


def unpublished_reads(node: Node, given: Mapping[str, Upstream], warehouse: WarehouseState) -> list[str]:
    """Return the models that the node's functions read, and of which this plan has another version than prod shows."""
    return [
        name
        for name in node.externals.reads
        if (upstream := given.get(name)) and not upstream.id.startswith(SOURCE)
        if (shown := warehouse.prod.get(name)) is None or shown.version != upstream.id
    ]


def unpublished_read_problem(node: Node, unpublished: list[str], request: Request) -> Problem | None:
    """Return what to say of a build with such reads. A run in prod publishes them first, and has nothing to say."""
    if not unpublished or node.model is None or (request.is_prod and request.takes_data):
        return None
    names, position = " ".join(unpublished), Position(node.model.path)
    message = (
        f"{node.name} reads {', '.join(unpublished)} through a function or a view of the warehouse, "
        "which sees only what prod has published"
    )
    if request.is_prod:
        return Problem(
            message, position, f"apply `headwater plan {names}` first, or use `headwater run`", model=node.name
        )
    return Problem(f"{message}, so this build is never promoted", position, severity="warning", model=node.name)


def read_by_function(
    version: Version, warehouse: WarehouseState, inputs: PlanInputs, known: Container[str]
) -> dict[str, Relation | str]:
    """Return where the tables are that a published function reads, apart from those that are `known`."""
    found: dict[str, Relation | str] = {}
    for name, id_ in version.parents.items() if version.relation.is_function else ():
        if parent := warehouse.records.versions.get(id_):
            found |= {name: parent.relation} | read_by_function(parent, warehouse, inputs, known)
        elif (node := inputs.project.nodes.get(name)) and node.source:
            at = inputs.file_sources.get(name) or warehouse.inventory.find(node.address)
            found |= {name: at} if at else {}
    return {name: at for name, at in found.items() if name not in known}
