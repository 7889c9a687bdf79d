"""Runs the checks on published data."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from headwater.api.commands.request import Selection, selected_nodes
from headwater.errors import Problem, refuse_errors
from headwater.planner.checks import plan_checks
from headwater.planner.plan import Plan, Request
from headwater.planner.warehouse_state import WarehouseState
from headwater.runner.locking import begin_run
from headwater.workspace.locations import location_of, warn_if_only_prod
from headwater.workspace.workspace import Workspace


class CheckedTable(Struct, frozen=True, kw_only=True):
    name: str
    seconds: float
    checks: tuple[CheckOutcome, ...]


class CheckOutcome(Struct, frozen=True, kw_only=True):
    """What one check found."""

    name: str
    status: Literal["pass", "warn", "fail"]
    failing_rows: int | None
    """None for a check of the table as a whole that fails, and for one that could not run."""
    message: str | None = None


class CheckReport(Struct, frozen=True, kw_only=True):
    """The results of `check`, by table."""

    environment: str
    ok: bool
    models: tuple[CheckedTable, ...]
    problems: tuple[Problem, ...] = ()


def check(workspace: Workspace, request: Request, selection: Selection, threads: int | None) -> CheckReport:
    """Run the checks of the selected models and sources on what the environment shows."""
    names = selected_nodes(workspace, selection)
    refuse_errors(workspace.problems(names))
    nodes, warehouse = [node for name in names if (node := workspace.graph.nodes[name]).checks], workspace.warehouse()

    def make_plan() -> tuple[Plan, WarehouseState]:
        found = WarehouseState(*warehouse.read(), request.environment)
        warn_if_only_prod(workspace, found)
        read = {name for node in nodes for name in (node.name, *node.checked_against)}
        locations = {name: at for name in read if (at := location_of(workspace, found, name))}
        needs = frozenset(version.id for name in read if (version := found.readable(name)))
        return plan_checks(request, workspace.graph, nodes, locations, needs), found

    with begin_run(warehouse, workspace.config, request, models=(), make_plan=make_plan) as runner:
        report = runner.carry_out(threads=threads or workspace.engine.threads, fail_fast=False)
    outcomes = {node.name: report.outcomes[node.name] for node in nodes}
    tables = []
    for name, outcome in outcomes.items():
        checks = []
        for result in outcome.checks:
            problem = outcome.check_problems.get(result.name) or next(iter(outcome.problems), None)
            message = problem.message if problem and result.status != "pass" else None
            checks.append(
                CheckOutcome(name=result.name, status=result.status, failing_rows=result.failing_rows, message=message)
            )
        tables.append(CheckedTable(name=name, seconds=round(outcome.seconds, 3), checks=tuple(checks)))
    return CheckReport(
        environment=request.environment,
        ok=not any(outcome.problems for outcome in outcomes.values()),
        models=tuple(tables),
        problems=tuple(problem for outcome in outcomes.values() for problem in (*outcome.warnings, *outcome.problems)),
    )
