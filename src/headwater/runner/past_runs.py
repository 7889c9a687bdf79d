"""Keeps the record that each command leaves of itself, which `history` shows."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from headwater.checks.bound import BoundCheck
from headwater.digests import digest
from headwater.errors import Problem
from headwater.graph.graph import Graph
from headwater.planner.plan import Request
from headwater.records import ModelResult, Run
from headwater.warehouse.state.tables import State

RUNS_KEPT = 500


def new_run(request: Request, command: str) -> Run:
    """Return the record of a command that is beginning."""
    return Run(
        id=request.run_id,
        command=command,
        environment=request.environment,
        started_at=request.now,
        waived=request.waive,
    )


def add_run(state: State, key: str, run: Run) -> None:
    """Add a run's record, and drop the oldest now, since it may never clean up. Call it under the project's lock."""
    state.runs.remove(sorted(state.runs.all_keys(), reverse=True)[RUNS_KEPT - 1 :])
    state.runs.add({key: run})


def check_digest(check: BoundCheck) -> str:
    """Return a digest that changes when a check is edited, but not when it moves in its list."""
    return digest(replace(check, declared=replace(check.declared, index=None)))


def check_digests(results: Iterable[ModelResult], project: Graph) -> dict[str, dict[str, str]]:
    """Return `Run.check_digests` for these results."""
    checked = (project.nodes[each.name] for each in results if each.checks and each.name in project.nodes)
    return {node.name: {check.label: check_digest(check) for check in node.checks} for node in checked}


def error_text(problems: Iterable[Problem]) -> str | None:
    return "\n".join(str(problem).removeprefix("error: ") for problem in problems) or None
