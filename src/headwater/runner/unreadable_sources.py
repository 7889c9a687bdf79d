"""Finds what a run has to leave out because the files of a source cannot be read, so that the rest can be built."""

from __future__ import annotations

from collections.abc import Collection

from msgspec import Struct

from headwater.errors import Problem
from headwater.graph.graph import Graph, reachable
from headwater.records import ModelResult
from headwater.runner.past_runs import error_text


class LeftOut(Struct, frozen=True):
    """The models that are not planned, and the errors of the sources that keep them back."""

    models: tuple[ModelResult, ...] = ()
    problems: tuple[Problem, ...] = ()


def left_out_by_sources(graph: Graph, chosen: Collection[str] | None) -> LeftOut:
    """Fail the readers of each unreadable file source, and skip what reads them or is checked against them."""
    nodes = graph.nodes
    wanted = set(nodes) if chosen is None else set(chosen)
    failed = [name for name, node in nodes.items() if node.source and node.source.path and node.errors]
    if not failed:
        return LeftOut()
    dependants = graph.children()
    for node in nodes.values():
        for table in node.checked_against:
            dependants.setdefault(table, []).append(node.name)
    models: dict[str, ModelResult] = {}
    problems: list[Problem] = []
    for source in failed:
        kept_back = wanted.intersection(reachable([source], dependants.__getitem__))
        problems += nodes[source].errors if kept_back else ()
        for node in (node for node in nodes.values() if node.model and node.name in kept_back):
            is_reader = source in node.parents
            if is_reader or node.name not in models:
                models[node.name] = ModelResult(
                    name=node.name,
                    materialized=node.materialized,
                    status="failed" if is_reader else "skipped",
                    reason=f"{source} cannot be read",
                    error=error_text(nodes[source].errors) if is_reader else None,
                )
    return LeftOut(tuple(models.values()), tuple(problems))
