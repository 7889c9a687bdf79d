"""Refuses a model whose `*` would copy a column that has left its parent's query, if a tag or a policy had reached it.

A table that is written in place keeps such a column. Lineage knows nothing of it, so it would arrive with neither.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from headwater.compiler.stored_code import code_of, restored
from headwater.errors import Position, Problem
from headwater.graph.graph import Node
from headwater.lineage.values import ColumnTrace
from headwater.planner.plan import Plan
from headwater.planner.steps import ModelStep
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.secrets.hide import concealable
from headwater.workspace.workspace import Workspace


def former_column_refusals(workspace: Workspace, plan: Plan, found: WarehouseState) -> Iterator[Problem]:
    nodes = workspace.graph.nodes
    former = {name: columns for name in nodes if (columns := _guarded_former_columns(nodes[name], plan, found))}
    for name, step in plan.steps.items() if former else ():
        if not isinstance(step, ModelStep) or step.status not in ("built", "reused") or name in plan.waiting:
            continue
        if name in nodes and not former.keys().isdisjoint(nodes[name].parents):
            for parent, column in _read_by(nodes[name], former, workspace):
                message = f"{name} would copy {parent}.{column} without its tags or policy"
                hint = (
                    f"that column has left the query of {parent}, but is still stored; name the columns in the place "
                    "of `*`, or drop it with `on_schema_change: all`"
                )
                yield Problem(message, Position(step.model.path), hint, model=name)


def _guarded_former_columns(node: Node, plan: Plan, found: WarehouseState) -> list[str]:
    step = plan.steps.get(node.name)
    shown = (step.publication if isinstance(step, ModelStep) else None) or found.publication(node.name)
    if shown is None or not (shown.sensitive or shown.guard.columns) or node.column("*"):
        return []
    return sorted({name.lower() for name in (*shown.sensitive, *shown.guard.columns) if not node.column(name)})


def _read_by(node: Node, former: dict[str, list[str]], workspace: Workspace) -> list[tuple[str, str]]:
    """Trace a model again over parents that have those columns, and return the ones that reach its values."""
    environment, nodes = concealable(workspace.config), workspace.graph.nodes
    definition = restored(code_of(node, environment), environment)
    assert definition is not None
    parents = {
        name: replace(nodes[name], columns=(*nodes[name].columns, *map(ColumnTrace, former.get(name, ()))), parents=())
        for name in node.parents
    }
    traced = workspace.compiler.relink({node.name: definition}, parents).nodes[node.name]
    read = {origin for column in traced.columns for origin in column.origins}
    return sorted((parent, column) for parent, column in read if column in former.get(parent, ()))
