"""Refuses to build on a published model that still needs a policy which its file has lost.

The compiler follows policies through the files. A model outside the selection, or one that a rollback holds, is read as
it was published, so a reader that the compiler accepted could show what that version hides.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from headwater.errors import Position, Problem
from headwater.graph.graph import Graph, Node
from headwater.planner.plan import Change
from headwater.planner.publish.access import opened_access, with_kept_columns
from headwater.planner.scope import RunScope
from headwater.planner.warehouse_state import WarehouseState


def stale_policy_refusals(
    project: Graph, warehouse: WarehouseState, scope: RunScope, changes: Collection[Change]
) -> Iterator[Problem]:
    """Yield a problem for each such model that is upstream of one with new code or new access."""
    edited = {
        each.model for each in changes if each.access or (each.change != "indirect" and each.category != "metadata")
    }
    for name in sorted(project.ancestors(edited & scope.targets) - scope.targets):
        node = project.nodes[name]
        if node.model and (opened := _opened_in_file(node, warehouse)):
            reader = min(project.descendants([name]) & edited & scope.targets)
            message = (
                f"{reader} would read {name} as it is published, which hides more than its file: {'; '.join(opened)}"
            )
            cure = "apply a plan" if name in scope.held else "select it too"
            yield Problem(message, Position(node.model.path), f"restore its policies, or {cure}", model=reader)


def _opened_in_file(node: Node, warehouse: WarehouseState) -> list[str]:
    shown = warehouse.publication(node.name)
    if not (node.model and shown and shown.guard.is_sealed):
        return []
    version = warehouse.version_of(shown)
    store = warehouse.records.stores.get(version.store or "") if version else None
    in_file = replace(with_kept_columns(node.guard, shown, node, store), readers=())
    return opened_access(shown.guard, in_file, node.model)
