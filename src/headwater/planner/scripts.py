"""Plans scripts, which run at every `run` in prod and nowhere else."""

from __future__ import annotations

from msgspec.structs import replace

from headwater.errors import Problem
from headwater.graph.fingerprints import metadata_digest
from headwater.graph.graph import Node
from headwater.planner.intervals.calendar import has_ticked
from headwater.planner.plan import Change, Request
from headwater.planner.steps import ScriptStep
from headwater.planner.upstream import Upstream
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import SOURCE, Fingerprints, Publication


def script_step(
    node: Node, code: str, request: Request, warehouse: WarehouseState
) -> tuple[ScriptStep, Change | None, Problem | None]:
    """Return a script's step, how its text has changed, and a warning if it is skipped."""
    shown, in_prod = warehouse.baseline.get(node.name), warehouse.prod.get(node.name)
    new = Publication(
        environment=request.environment,
        model=node.name,
        version=None,
        relation=None,
        code=code,
        metadata=metadata_digest(node),
        script=node.text_digest,
        script_run=(in_prod.script_run if in_prod else "") or assumed_run(node, request),
        run_id=in_prod.run_id if in_prod else "",
        ran_at=in_prod.ran_at if in_prod else None,
    )
    change = notice = None
    if shown is None or shown.script != new.script:
        change = Change(model=node.name, change="modified" if shown else "added", category="forward_only")
    step = ScriptStep(name=node.name, node=node, parents=node.parents, status="skipped", reason="a plan runs no script")
    if not request.is_prod:
        step = replace(step, reason="scripts run only in prod")
        notice = Problem(f"the script {node.name} is skipped outside prod", severity="warning")
    elif request.takes_data and new.run_id == request.run_id:
        step = replace(step, status="unchanged", reason="it ran under this run id")
    elif request.takes_data and not _is_due(node, new, request):
        step = replace(step, status="unchanged", reason="its schedule is not due")
    elif request.takes_data:
        step = replace(step, status="built", reason="scripts run every time")
        new = replace(new, run_id=request.run_id, script_run=new.script, ran_at=request.now)
    return replace(step, publication=None if new == warehouse.own.get(node.name) else new), change, notice


def _is_due(node: Node, script: Publication, request: Request) -> bool:
    schedule = node.model.settings.schedule if node.model else None
    if schedule is None or script.ran_at is None or request.force:
        return True
    return has_ticked(schedule, script.ran_at, request.now, request.timezone)


def assumed_run(node: Node, request: Request) -> str:
    """Return the text that stands for the last run of a script that Headwater has never run.

    Adopted tables are taken to come from today's code, scripts included, so that a script's first run is no edit.
    """
    return node.text_digest if request.adopt else ""


def script_upstream(script_run: str) -> Upstream:
    """Return what a script gives its readers, from the digest of the text that it last ran with."""
    prints = Fingerprints(script_run)
    return Upstream(SOURCE + script_run, prints, prints)
