"""Puts a dbt project's `on-run-start` and `on-run-end` around the other steps of a run, whichever those are."""

from __future__ import annotations

from msgspec.structs import replace

from headwater.graph.graph import Graph, Node, reachable
from headwater.planner.steps import ScriptStep, Step


def is_run_hook(node: Node) -> bool:
    """Tell whether a node is the script of a package's `on-run-start` or `on-run-end`."""
    return node.model is not None and node.materialized == "script" and node.model.path.endswith("dbt_project.yml")


def between_run_hooks(steps: dict[str, Step], project: Graph) -> dict[str, Step]:
    """Have all wait for a hook at the start, and one at the end wait for all, as far as that closes no cycle."""
    for name, step in steps.items():
        if isinstance(step, ScriptStep) and step.has_work and is_run_hook(step.node):
            steps = _ordered_around(name, steps, project)
    return steps


def _ordered_around(hook: str, steps: dict[str, Step], project: Graph) -> dict[str, Step]:
    # A script's step lacks the parents that only its template asks about.
    asked = {name: node.asked for name, node in project.nodes.items()}
    needs = {name: (*step.after, *asked.get(name, ())) for name, step in steps.items()}
    if hook.rpartition(".")[2].startswith("on_run_start"):
        first = reachable([hook], lambda name: needs.get(name, ()))
        later = {name: _waiting(step, [hook]) for name, step in steps.items() if name not in first}
    else:
        later = {hook: steps[hook]}
        for name, step in steps.items():
            if not later.keys().isdisjoint(needs[name]):
                later[name] = step
        later[hook] = _waiting(steps[hook], [name for name in steps if name not in later])
    return {name: step for name, step in steps.items() if name not in later} | later


def _waiting(step: Step, names: list[str]) -> Step:
    return replace(step, waits_for=(*step.waits_for, *names))
