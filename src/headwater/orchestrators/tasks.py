"""Cuts a pipeline into tasks, each one `headwater run`, that together give the tables of a single run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct

from headwater.compiler.rules.schedules import Pipeline, reads_of
from headwater.errors import Position, Problem
from headwater.graph.graph import Graph, Node, reachable

ALLOWANCE = 15 * 60
"""Seconds that a task gets beyond its models' own `timeout`, to compile and to wait for a lock."""


class Task(Struct, frozen=True, kw_only=True):
    name: str
    models: tuple[str, ...]
    after: tuple[str, ...] = ()
    """Other tasks of the pipeline."""
    reads: tuple[str, ...] = ()
    """The models of other pipelines that it needs."""
    timeout: int | None = None
    """Seconds."""


def tasks_of(graph: Graph, pipeline: Pipeline, *, single: bool) -> list[Task]:
    """Cut a pipeline into tasks, each after those that it needs.

    Models share a task where neither can be checked without the other. With `single`, all share one.
    """
    models = [name for name in pipeline.nodes if graph.nodes[name].model]
    if single:
        return [_task(graph, "run", models, set(models), ())]
    inside, position = set(models), {name: index for index, name in enumerate(models)}
    needs = {name: inside.intersection(_models_read(graph, name, checks_too=True)) - {name} for name in models}
    for view in models:
        if len(feeding := _checked_with(graph, view) & inside) > 1:
            needs[view] |= feeding - {view}
            for name in feeding - {view}:
                needs[name].add(view)
    groups, after = _without_cycles(needs, position)
    tasks, order = [], TopologicalSorter(after)
    order.prepare()
    while ready := sorted(order.get_ready(), key=position.__getitem__):
        for name in ready:
            group = sorted(groups[name], key=position.__getitem__)
            tasks.append(_task(graph, name, group, inside, sorted(after[name], key=position.__getitem__)))
        order.done(*ready)
    return tasks


def shared_appends(graph: Graph, pipelines: Iterable[Pipeline]) -> list[Problem]:
    """Return a warning for each `append` that several schedules build, since it then appends on each of them."""
    counts = Counter(name for pipeline in pipelines for name in pipeline.nodes)
    return [
        Problem(
            f"{name} appends on each of {count} schedules",
            Position(model.path),
            "give it a `schedule` of its own",
            "warning",
        )
        for name, count in counts.items()
        if count > 1 and (model := graph.nodes[name].model)
        if model.settings.write.strategy == "append" and not model.settings.incremental
    ]


def _task(graph: Graph, name: str, models: list[str], inside: set[str], after: Iterable[str]) -> Task:
    reads = {parent for model in models for parent in _models_read(graph, model, checks_too=False)} - inside
    limits = [model.settings.timeout for member in models if (model := graph.nodes[member].model)]
    timeout = round(sum(filter(None, limits))) + ALLOWANCE if all(limits) else None
    return Task(name=name, models=tuple(models), after=tuple(after), reads=tuple(sorted(reads)), timeout=timeout)


def _models_read(graph: Graph, name: str, *, checks_too: bool) -> set[str]:
    """Return the models that a model reads. A source counts as the scripts that write it."""

    def read_by(node: Node) -> Iterable[str]:
        return reads_of(node, graph) if checks_too else node.parents

    found = reachable(
        read_by(graph.nodes[name]), lambda each: () if graph.nodes[each].model else read_by(graph.nodes[each])
    )
    return {table for table in found if graph.nodes[table].model}


def _checked_with(graph: Graph, name: str) -> set[str]:
    """Return the tables whose data the checks of a view see.

    A run of any one of them checks the view, and would hold that table's new rows against the others' old ones.
    """
    node = graph.nodes[name]
    if not _is_view(node) or all(check.severity != "error" for check in node.checks):
        return set()
    nodes = graph.nodes
    seen = reachable(reads_of(node, graph), lambda each: nodes[each].parents if _is_view(nodes[each]) else ())
    return {table for table in seen if nodes[table].materialized in ("table", "materialized_view")}


def _is_view(node: Node) -> bool:
    return node.materialized in ("view", "ephemeral", "function")


def _without_cycles(
    needs: dict[str, set[str]], position: dict[str, int]
) -> tuple[dict[str, list[str]], dict[str, set[str]]]:
    """Merge the models of each cycle into a group, named after its last. Return the groups and what each needs."""
    groups = {name: [name] for name in needs}
    while True:
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as failure:
            cycle = set(failure.args[1])
        else:
            return groups, needs
        last = max(cycle, key=position.__getitem__)
        for name in cycle - {last}:
            groups[last] += groups.pop(name)
            needs[last] |= needs.pop(name)
        for name, needed in needs.items():
            if not cycle.isdisjoint(needed):
                needs[name] = (needed - cycle | {last}) - {name}
