"""Joins the stages for `rollback`: publish the earlier versions, then build the readers that kept none."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime

from msgspec.structs import replace

from headwater.api.commands.request import new_request
from headwater.api.results import RollbackResult
from headwater.errors import HeadwaterError, Problem
from headwater.planner.plan import Plan, Request
from headwater.planner.publish.rollback import stays
from headwater.planner.scope import scope_of
from headwater.planner.warehouse_state import WarehouseState
from headwater.runner.locking import begin_run
from headwater.runner.publish.environments import end_rollback, roll_back
from headwater.workspace.planning.inputs import Planning
from headwater.workspace.workspace import Workspace


def rollback(workspace: Workspace, now: datetime | None) -> RollbackResult:
    """Go back one release. The files are read only if a reader has to be built, and none of their edits is applied."""
    config, warehouse = workspace.config, workspace.warehouse()
    request = new_request(config, now, command="rollback")
    done = roll_back(warehouse, request)
    built: set[str] = set()
    problems: Collection[Problem] = ()
    if done.behind:
        try:
            built, problems = _catch_up(workspace, new_request(config, now, command="rollback"), done.behind)
        except HeadwaterError as failure:
            problems = failure.problems
        end_rollback(warehouse, request)
    reason = "it keeps no earlier version, and could not be built on what is restored; `headwater run` tries again"
    left = (stays(name, reason) for name in done.behind if name not in built)
    return RollbackResult(
        environment=config.environment,
        restored=(*(each.model for each in done.restored), *(name for name in done.behind if name in built)),
        unpublished=done.removed,
        held=tuple(sorted(done.held)),
        problems=(*done.notices, *(replace(each, severity="warning") for each in problems), *left),
    )


def _catch_up(workspace: Workspace, request: Request, behind: Collection[str]) -> tuple[set[str], Collection[Problem]]:
    """Build these models by their published code. Returns those that are up to date then, and what went wrong."""
    workspace.compile(strict=True)
    warehouse, graph = workspace.warehouse(), workspace.graph
    planning = Planning(workspace, warehouse, request)

    def make_plan() -> tuple[Plan, WarehouseState]:
        found = planning.read_state(save_upgrade=True)
        # The files at hand are not what is released by this.
        return replace(planning.plan(found, scope_of(graph, found, (), {}, behind=behind)), checkout=None), found

    with begin_run(
        warehouse,
        workspace.config,
        request,
        models=behind,
        make_plan=make_plan,
        look_at_sources=lambda: planning.look_at(graph.nodes.keys() & behind),
    ) as runner:
        runner.tracker.looks = planning.sources.looks
        report = runner.carry_out(threads=workspace.engine.threads, fail_fast=False)
    failed = {each.name for each in report.models if each.status in ("failed", "skipped")}
    return set(runner.plan.written - failed if report.published else ()), report.problems
