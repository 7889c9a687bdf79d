"""Joins the stages for `run`, `plan` and `adopt`: select, plan, and carry the plan out."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from headwater.api.commands.request import Selection, selected_nodes
from headwater.api.results import RunResult, preview
from headwater.errors import Problem, error, refuse_errors
from headwater.graph.graph import Graph
from headwater.openlineage.client import has_collector, unheard_setting
from headwater.planner.plan import Plan, Request
from headwater.planner.run_hooks import is_run_hook
from headwater.planner.steps import ModelStep
from headwater.planner.warehouse_state import WarehouseState
from headwater.runner.locking import begin_run
from headwater.runner.unreadable_sources import LeftOut, left_out_by
from headwater.workspace.garbage_collection import usual_collections
from headwater.workspace.planning.inputs import Planning
from headwater.workspace.planning.rounds import Rounds, stand_ins_for_outdated
from headwater.workspace.planning.type_changes import with_types
from headwater.workspace.workspace import Workspace


class RunOptions(Struct, frozen=True, kw_only=True):
    """How to go about a plan."""

    apply: bool
    threads: int | None = None
    fail_fast: bool = False
    review: Callable[[RunResult], None] | None = None
    """Sees the plan just before it is carried out, and may raise to stop it."""


def build(workspace: Workspace, request: Request, selection: Selection, options: RunOptions) -> RunResult:
    """Plan a request and, if the options say so, carry it out and report it to OpenLineage."""
    building = partial(_build, workspace, request, selection, options)
    if not options.apply:
        return building()
    if not has_collector():
        result = building()
        if name := unheard_setting(workspace.config.process_environment):
            hint = "OpenLineage's client does not read .env: set it in the environment"
            warning = Problem(f"no lineage was reported, as {name} is only in .env", hint=hint, severity="warning")
            return replace(result, problems=(*result.problems, warning))
        return result
    from headwater.api.commands.openlineage import reported

    return reported(building, workspace, request)


def _build(workspace: Workspace, request: Request, selection: Selection, options: RunOptions) -> RunResult:
    named, chosen = _chosen(workspace, request, selection)
    if request.full_refresh:
        refreshed = workspace.compiler.with_seeds_anew(workspace.graph.nodes if chosen is None else chosen)
        workspace.graph = workspace.graph if refreshed is None else refreshed
    stand_ins_for_outdated(workspace, chosen)
    left_out = LeftOut()
    if request.takes_data and request.publishes and options.apply and not options.fail_fast:
        left_out, chosen = _without_unreadable(workspace, chosen)

    def warnings() -> list[Problem]:
        return [each for each in workspace.problems(chosen) if each.severity == "warning"]

    problems = [problem for problem in workspace.problems(chosen) if problem not in left_out.problems]
    refuse_errors([*problems, *_missing_sources(workspace, chosen).values()])
    warehouse = workspace.warehouse()
    planning = Planning(workspace, warehouse, request)
    rounds = Rounds(workspace, planning, request, chosen, named, _run_hooks(workspace, request, selection))
    models = workspace.graph.nodes if chosen is None else chosen
    if not warehouse.is_alone:
        planning.open_files(models)

    def make_plan() -> tuple[Plan, WarehouseState]:
        found = planning.read_state(save_upgrade=options.apply)
        plan = rounds.first_plan(found, asks_ahead=not (options.apply and request.takes_data))
        # What is built at once and is all new has no old type, and the engine is about to judge it anyway.
        is_reviewed = request.command == "plan" and any(change.change != "added" for change in plan.changes)
        return with_types(workspace, plan, found) if is_reviewed or not options.apply else plan, found

    def previewed(plan: Plan) -> RunResult:
        later = "asks the warehouse once its parents are built, so it and its readers may change in other ways too"
        notices = [Problem(f"{name} {later}", severity="warning", model=name) for name in sorted(rounds.unsettled)]
        return preview(plan, [*warnings(), *notices])

    if not options.apply:
        planning.look_at(models)
        with warehouse.locks.project():
            return previewed(make_plan()[0])

    with begin_run(
        warehouse,
        workspace.config,
        request,
        models=chosen,
        make_plan=make_plan,
        look_at_sources=partial(planning.look_at, models),
        review=lambda plan: options.review(previewed(plan)) if options.review else None,
    ) as runner:
        _write_lineage(workspace)
        compiled = workspace.graph
        runner.left_out, runner.tracker.looks = left_out, planning.sources.looks
        steps = runner.plan.steps.values()
        has_python = any(isinstance(step, ModelStep) and step.model.language == "python" for step in steps)
        with usual_collections() if has_python else nullcontext():
            threads = options.threads or workspace.engine.threads
            report = runner.carry_out(threads=threads, fail_fast=options.fail_fast, replanner=rounds)
    if workspace.graph is not compiled:
        _write_lineage(workspace)
    result = preview(runner.plan, warnings())
    found_problems = (*result.problems, *report.warnings, *report.problems)
    return replace(
        result, ok=not report.problems, applied=report.published, models=report.models, problems=found_problems
    )


def _write_lineage(workspace: Workspace) -> None:
    # It can be made again, so a folder that is read-only or full stops no run.
    with suppress(OSError):
        workspace.write_lineage(if_stale=True)


def _chosen(workspace: Workspace, request: Request, selection: Selection) -> tuple[list[str], list[str] | None]:
    """Return the models that the selectors name, and those with all that comes along; None for the whole project."""
    if not selection.selectors and not selection.exclude:
        return [], None
    graph = workspace.graph
    names = selected_nodes(workspace, selection)
    chosen = graph.ancestors(names) if selection.recursive else set(names)
    chosen |= {seed for name in names for seed in _seeds_behind(graph, name)}
    if selection.selectors and not any(graph.nodes[name].model for name in chosen) and not request.restates:
        raise error(
            "the selection has no model to build",
            hint=f"`{names[0]}+` is all that reads that source" if names else None,
        )
    if request.restates:
        chosen |= graph.descendants(names)
    if selection.exclude and len(chosen) > len(names):
        chosen &= set(selected_nodes(workspace, Selection((), selection.exclude)))
    return names if selection.selectors else [], [
        name for name, node in graph.nodes.items() if name in chosen and node.model
    ]


def _run_hooks(workspace: Workspace, request: Request, selection: Selection) -> list[str]:
    """Return the `on-run-start` and `on-run-end` that come along with a selection, as in dbt.

    A given run id marks one task among many. A script runs once under it, so one for the end would run too early.
    """
    if not (selection.selectors and request.takes_data and request.is_prod) or request.run_id != request.nonce:
        return []
    hooks = [name for name, node in workspace.graph.nodes.items() if is_run_hook(node)]
    if hooks and selection.exclude:
        kept = selected_nodes(workspace, Selection((), selection.exclude))
        return [name for name in hooks if name in kept]
    return hooks


def _seeds_behind(graph: Graph, name: str) -> list[str]:
    """Return the seed that a model is the copy of, if it stands for a dbt seed with hooks."""
    node = graph.nodes[name]
    parents = (graph.nodes[parent].model for parent in node.parents)
    return [
        each.name
        for each in parents
        if node.model and each and each.language == "seed" and each.path == node.model.path
    ]


def _without_unreadable(workspace: Workspace, chosen: list[str] | None) -> tuple[LeftOut, list[str] | None]:
    """Split the models into those that a fault keeps back, and the rest, if there is any."""
    graph = workspace.graph
    failed = {name: node.errors for name, node in graph.nodes.items() if node.errors}
    if workspace.config.dbt is None:
        failed = {name: errors for name, errors in failed.items() if (at := graph.nodes[name].source) and at.path}
    else:
        # As in dbt, a fault stops only the models below it.
        failed |= {name: [problem] for name, problem in _missing_sources(workspace, chosen).items()}
    left_out = left_out_by(graph, chosen, failed)
    if not left_out.problems:
        return left_out, chosen
    names = {model.name for model in left_out.models}
    rest = [name for name in (graph.nodes if chosen is None else chosen) if graph.nodes[name].model]
    rest = [name for name in rest if name not in names]
    return (left_out, rest) if rest else (LeftOut(), chosen)


def _missing_sources(workspace: Workspace, chosen: list[str] | None) -> dict[str, Problem]:
    """Return a problem for each source that is only declared. That is enough to compile, but not to build."""
    graph, hint = workspace.graph, workspace.catalog.trouble() or "load it first, or correct its name"
    read = graph.ancestors([name for name, node in graph.nodes.items() if node.model] if chosen is None else chosen)
    return {
        name: Problem(f"the source {name} is not in the warehouse", source.position, hint)
        for name, node in graph.nodes.items()
        if (source := node.source) and name in read
        if not (source.path or node.parents or workspace.catalog.table_schema(name))
    }
