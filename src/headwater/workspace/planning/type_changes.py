"""Has the engine judge what a plan changes, over the tables that it leaves as they are, and notes each new type."""

from __future__ import annotations

from contextlib import suppress

from msgspec.structs import replace

from headwater.compiler.types.judge import RefusedError, Types, Typing, UncheckedError
from headwater.errors import Problem
from headwater.graph.graph import Node, reachable
from headwater.planner.plan import Change, Plan, TypeChange
from headwater.planner.steps import ModelStep
from headwater.planner.warehouse_state import WarehouseState
from headwater.sql.columns import ColumnMap
from headwater.workspace.workspace import Workspace


def with_types(workspace: Workspace, plan: Plan, found: WarehouseState) -> Plan:
    """Return the plan with a refusal for each mistake in a changed model, and with the types that change."""
    graph = workspace.graph
    edited = {change.model for change in plan.changes if change.diff}
    made = {
        name
        for name, step in plan.steps.items()
        if isinstance(step, ModelStep) and name in graph.nodes and step.node.model == graph.nodes[name].model
        if (step.status in ("built", "reused") or name in edited) and name not in plan.waiting
    }
    changed = [change.model for change in plan.changes if change.model in made]
    read = reachable(changed, lambda name: graph.nodes[name].parents if name in made else ())
    kept = {name: _stored(workspace, found, name) for name in read - made if graph.nodes[name].model}
    typer = workspace.compiler.typer.starting_from(
        {name: Typing(types=types) if types else Typing(untyped=("*",)) for name, types in kept.items()}
    )
    nodes = {name: typer.node(name) for name in typer.work_out(changed)}
    changes = tuple(
        _with_new_types(change, nodes[change.model], _stored(workspace, found, change.model))
        if change.model in made and change.change != "added"
        else change
        for change in plan.changes
    )
    workspace.save_cache()
    mistakes: list[Problem] = [problem for name in changed for problem in typer.known[name].problems]
    return replace(plan, changes=changes, refusals=(*plan.refusals, *mistakes))


def _stored(workspace: Workspace, found: WarehouseState, name: str) -> Types:
    """Return the columns of what the environment shows now, if anything."""
    version = found.readable(name)
    if version:
        with suppress(RefusedError, UncheckedError):
            site = version.relation.site
            judge = workspace.catalog.judge(site)
            return judge.describe(f"SELECT * FROM {workspace.engines.session(site).qualify(version.relation)}")
    return {}


def _with_new_types(change: Change, node: Node, stored: Types) -> Change:
    before = ColumnMap(stored)
    # A table that is written in place may long have had another type than its query gives.
    is_kept = node.model is not None and node.model.is_written_in_place
    edited = ColumnMap(dict.fromkeys(change.columns.changed))
    types = (
        TypeChange(name, before[name], type_)
        for name, type_ in node.types.items()
        if before.get(name, type_) != type_ and (name in edited or not is_kept)
    )
    return replace(change, types=tuple(types))
