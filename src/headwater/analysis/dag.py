"""Which model reads which."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from headwater.analysis.draw.diagram import Card, Diagram, Format, Link
from headwater.analysis.draw.formats import draw
from headwater.analysis.exposures import readings
from headwater.graph.graph import Graph

_DEEPEST_BRANCH = 24


class DagModel(Struct, frozen=True):
    name: str
    materialized: str
    parents: tuple[str, ...]
    """All its parents, selected or not."""


class DagExposure(Struct, frozen=True):
    name: str
    parents: tuple[str, ...]
    url: str | None
    owner: str | None


class Dag(Struct, frozen=True):
    models: tuple[DagModel, ...]
    """Parents first."""
    exposures: tuple[DagExposure, ...]
    """Those that read one of the models."""

    def draw(self, output_format: Format = "text") -> str:
        """Format the graph as a tree of text, or as a drawing."""
        diagram = _diagram(self)
        return _tree(diagram) if output_format == "text" else draw(diagram, output_format)


def dag(graph: Graph, names: Iterable[str]) -> Dag:
    """Return the part of the graph that holds these models, with the exposures that read them."""
    chosen = set(names)
    models = [DagModel(name, node.materialized, node.parents) for name, node in graph.nodes.items() if name in chosen]
    exposures = []
    for exposure in graph.exposures:
        parents = tuple(dict.fromkeys(table for table, _ in readings(graph, exposure)))
        if chosen.intersection(parents):
            exposures.append(DagExposure(exposure.name, parents, exposure.url, exposure.owner))
    return Dag(tuple(models), tuple(exposures))


def _diagram(answer: Dag) -> Diagram:
    indexes = {model.name: index for index, model in enumerate(answer.models)}
    cards = [
        Card(model.name, "source" if model.materialized in ("source", "seed") else "model", model.materialized)
        for model in answer.models
    ]
    cards += [Card(exposure.name, "exposure", "exposure") for exposure in answer.exposures]
    parents = [model.parents for model in answer.models] + [exposure.parents for exposure in answer.exposures]
    links = [
        Link((indexes[parent], None), (index, None))
        for index, names in enumerate(parents)
        for parent in names
        if parent in indexes
    ]
    return Diagram(tuple(cards), tuple(links))


def _tree(diagram: Diagram) -> str:
    """Print readers under what they read. Each node is expanded once, and a very deep branch gets a tree of its own."""
    children: list[list[int]] = [[] for _ in diagram.cards]
    for link in diagram.links:
        children[link.source[0]].append(link.target[0])
    read = {link.target[0] for link in diagram.links}
    roots = [index for index in range(len(diagram.cards)) if index not in read]
    lines, opened, deferred = [], set[int](), set[int]()
    for root in roots:
        pending = [(root, "", "", 0)]
        while pending:
            index, branch, indent, depth = pending.pop()
            label, below = f"{branch}{diagram.cards[index].title} ({diagram.cards[index].note})", children[index]
            if below and index in opened:
                lines.append(f"{label}, see above")
            elif below and depth and (depth >= _DEEPEST_BRANCH or index in deferred):
                lines.append(f"{label}, see below")
                roots += [] if index in deferred else [index]
                deferred.add(index)
            else:
                lines.append(label)
                opened.add(index)
                for child in reversed(below):
                    twig, gap = ("└── ", "    ") if child == below[-1] else ("├── ", "│   ")
                    pending.append((child, indent + twig, indent + gap, depth + 1))
    return "".join(f"{line}\n" for line in lines)
