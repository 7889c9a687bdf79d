"""Which models have failed and what each check last found, as far as that still holds.

A run leaves no result for a model that it finds up to date. So a failure stands only until a later run has found the
model so: the data or the code was then put back to what is published, and that passed its checks.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec import Struct

from headwater.graph.graph import Graph, Node
from headwater.queries.environments import history
from headwater.records import ModelResult, Run
from headwater.runner.past_runs import check_digest
from headwater.workspace.workspace import Workspace

_RECENT_RUNS = 50


class Failed(Struct, frozen=True):
    at: datetime
    command: str
    error: str | None


class LastResult(Struct, frozen=True):
    status: str
    failing_rows: int | None
    at: datetime


def recent_runs(workspace: Workspace) -> list[Run]:
    return history(workspace, None, _RECENT_RUNS)


def failures(graph: Graph, runs: Sequence[Run]) -> dict[str, Failed]:
    """Return the tables whose last result is a failure that still stands. `runs` are newest first."""
    suspects = {result.name for run in runs for result in run.models if result.status == "failed"}
    results = [{result.name: result for result in run.models if result.name in suspects} for run in runs]
    found = {}
    for name in suspects & graph.nodes.keys():
        run, result = next(_standing(graph.nodes[name], runs, [each.get(name) for each in results]), (None, None))
        if run and result and result.status == "failed":
            found[name] = Failed(run.started_at, run.command, result.error)
    return found


def last_results(node: Node, runs: Sequence[Run]) -> dict[str, LastResult]:
    """Return the latest result of each check that has run as it is now written. `runs` are newest first."""
    digests = {check.label: check_digest(check) for check in node.checks}
    results = [next((result for result in run.models if result.name == node.name), None) for run in runs]
    found: dict[str, LastResult] = {}
    for run, result in _standing(node, runs, results):
        # Runs of earlier releases have no digests.
        ran = run.check_digests.get(node.name, digests)
        for check in result.checks:
            if check.name in digests and ran.get(check.name) == digests[check.name]:
                found.setdefault(check.name, LastResult(check.status, check.failing_rows, run.started_at))
    return found


def _standing(
    node: Node, runs: Sequence[Run], results: Sequence[ModelResult | None]
) -> Iterator[tuple[Run, ModelResult]]:
    """Yield a table's results, newest first, without the failures that a later run has outdated."""
    outdated: set[str] = set()
    for run, result in zip(runs, results, strict=True):
        if result is None:
            is_well = node.model is not None and (run.unchanged is None or node.name in run.unchanged)
        else:
            is_well = result.status not in ("failed", "skipped")
            if is_well or (result.status == "failed" and run.command not in outdated):
                yield run, result
        if is_well:
            outdated.update(_outdated_by(run, node))


def _outdated_by(run: Run, node: Node) -> tuple[str, ...]:
    """Return the commands whose failures no longer hold once this run has found a table well."""
    if run.command != "run":
        # It looked at no new data.
        return (run.command,)
    # `check` reads the stored rows of a table, which a run that leaves it alone does not look at.
    return ("run", "plan", "adopt", *(["check"] if node.materialized in ("view", "ephemeral") else []))
