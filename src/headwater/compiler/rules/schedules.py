"""Groups models into pipelines by their schedules, and finds schedules that wait for each other."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from msgspec import Struct

from headwater.digests import digest
from headwater.errors import Problem
from headwater.graph.graph import Graph, Node, reachable
from headwater.project.model_files.positions import setting_position
from headwater.project.settings.config import Config
from headwater.project.settings.forms import CRON_NAMES

DAILY = CRON_NAMES["@daily"]

Crons = tuple[str, ...]
"""Sorted. Several stand for models that follow parents on each of them."""


class Pipeline(Struct, frozen=True):
    """What an orchestrator runs as one DAG, job or task graph."""

    name: str
    crons: Crons
    nodes: tuple[str, ...]
    """Parents first. A model that has no schedule of its own may be in several pipelines."""


class Schedules(Struct, frozen=True):
    pipelines: tuple[Pipeline, ...]
    crons: dict[str, Crons]
    """For each node, its own or those that it follows. Empty where nothing upstream has a schedule."""


def schedules(graph: Graph, prefix: str, default: str = DAILY, *, joined: bool = True) -> Schedules:
    """Group the models into pipelines.

    A model that follows several schedules gets a pipeline of its own if `joined`, and else is in each of theirs.

    One that follows none runs wherever it is needed, or else on the default.
    """
    crons = _followed(graph)
    homes: dict[Crons, set[str]] = defaultdict(set)
    for name, followed in crons.items():
        for key in [followed] if joined and followed else [(cron,) for cron in followed]:
            homes[key].add(name)

    def with_needs(key: Crons, names: Iterable[str]) -> set[str]:
        def needed_by(name: str) -> list[str]:
            node = graph.nodes[name]
            following = [parent for parent in node.parents if len(key) == 1 and key[0] in crons[parent]]
            return following + [each for each in reads_of(node, graph) if not crons[each]]

        return reachable(names, needed_by)

    members = {key: with_needs(key, names) for key, names in homes.items()}
    placed = set[str]().union(*members.values())
    if rest := {name for name, node in graph.nodes.items() if node.model and name not in placed}:
        members[(default,)] = with_needs((default,), rest | homes[(default,)])
    position_of = {name: index for index, name in enumerate(graph.nodes)}
    pipelines = (
        Pipeline(_name(prefix, key), key, tuple(sorted(names, key=position_of.__getitem__)))
        for key, names in members.items()
    )
    return Schedules(tuple(sorted(pipelines, key=lambda each: each.name)), crons)


def reads_of(node: Node, graph: Graph) -> list[str]:
    """Return a node's parents, and the other tables of the project that its checks read."""
    return [*node.parents, *(name for name in node.checked_against if name in graph.nodes)]


def plain_name(name: str, allowed: str = "A-Za-z0-9_") -> str:
    """Restrict a name to these characters. One that had to change ends in a digest, so that it stays unique."""
    plain = re.sub(f"[^{allowed}]+", "_", name)[:100]
    return name if plain == name else f"{plain.strip('_')}_{digest(name)[:6]}"


def name_prefix(config: Config) -> str:
    """Return what the names of a project's pipelines start with."""
    return plain_name(config.name if config.environment == "prod" else f"{config.name}_{config.environment}")


def schedule_problems(graph: Graph, config: Config, default: str = DAILY) -> list[Problem]:
    """Return an error if the pipelines wait for each other in a cycle."""
    models = {name: node.model for name, node in graph.nodes.items() if node.model}
    if not any(model.settings.schedule or model.settings.triggers for model in models.values()):
        return []
    links = _links(graph, schedules(graph, name_prefix(config), default))
    order = TopologicalSorter[str]()
    for before, after in links:
        order.add(after, before)
    try:
        order.prepare()
    except CycleError as failure:
        cycle: list[str] = failure.args[1]
        steps = [links[pair] for pair in pairwise(cycle)]
        model, key, _ = next((step for step in steps if step[1] == "triggers"), steps[-1])
        message = f"the schedules form a cycle: {'; '.join(description for _, _, description in steps)}"
        hint = "remove that trigger" if key == "triggers" else "give them one schedule, or let one follow its parents"
        return [Problem(message, setting_position(models[model], key, config=config), hint, model=model)]
    return []


def _links(graph: Graph, found: Schedules) -> Mapping[tuple[str, str], tuple[str, str, str]]:
    """Return, for each pipeline that comes after another, the model and setting that cause it, and a description."""
    names = {pipeline.crons: pipeline.name for pipeline in found.pipelines}
    links = {}
    for pipeline in found.pipelines:
        members = set(pipeline.nodes)
        for node in (graph.nodes[name] for name in pipeline.nodes):
            if node.model is None:
                continue
            own = f"{node.name} ({_label(pipeline.crons)})"
            for parent in (parent for parent in node.parents if parent not in members):
                description = f"{own} reads {parent} ({_label(found.crons[parent])})"
                links[names[found.crons[parent]], pipeline.name] = node.name, "schedule", description
            for dag in node.model.settings.triggers:
                links[pipeline.name, dag] = node.name, "triggers", f"{own} triggers {dag}"
    return links


def _followed(graph: Graph) -> dict[str, Crons]:
    crons: dict[str, Crons] = {}
    for name, node in graph.nodes.items():
        own = node.model.settings.schedule if node.model else None
        inherited = {cron for parent in node.parents for cron in crons.get(parent, ())}
        crons[name] = (" ".join(own.split()),) if own else tuple(sorted(inherited))
    return crons


def _label(crons: Crons) -> str:
    names = {cron: name for name, cron in reversed(CRON_NAMES.items())}
    return " and ".join(names.get(cron, cron) for cron in crons)


def _name(prefix: str, crons: Crons) -> str:
    """Name a pipeline: `shop_daily`, `shop_30_6_x_x_1to5`, `shop_after_hourly_and_daily`."""
    spelled = _label(crons).lower().translate(_SPELLING)
    return plain_name(f"{prefix}_after_{spelled}" if len(crons) > 1 else f"{prefix}_{spelled}")


_SPELLING = str.maketrans({"@": "", " ": "_", "*": "x", "/": "by", "-": "to", ",": "and", "#": "nth"})
