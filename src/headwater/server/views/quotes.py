"""The clauses and the steps that make each hop into a model, as `headwater lineage` quotes them."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from msgspec import Struct

from headwater.analysis.edges import Edge, edges_of
from headwater.analysis.kept_quotes import KeptQuotes
from headwater.analysis.quotes import Highlight
from headwater.graph.columns import ColumnFinder
from headwater.server.views.cards import card_hops, is_shown
from headwater.workspace.index import ProjectIndex


class QuotedStep(Struct, frozen=True):
    line: int
    expression: str
    references: tuple[Highlight, ...] = ()
    label: str | None = None
    """What it is, and in which CTE or subquery. None in the outermost query."""


class Quote(Struct, frozen=True):
    """One place that makes a hop."""

    table: str
    column: str | None
    into: str | None
    role: str
    steps: tuple[QuotedStep, ...]


def quotes(index: ProjectIndex, name: str) -> list[Quote]:
    """Quote the hops into a table. That parses its model, which is why a card does without."""
    return quotes_by_table(index, [name], KeptQuotes(index.graph))[name]


def quotes_by_table(index: ProjectIndex, names: Collection[str], kept: KeptQuotes) -> dict[str, list[Quote]]:
    """Quote the hops into many tables, which can be done side by side."""
    graph, lookup, found = index.graph, ColumnFinder(index.graph), {name: list[Quote]() for name in names}
    shown = (node for node in map(graph.nodes.get, names) if node and node.model and is_shown(index, node.model))
    for edge in edges_of(graph, (hop for node in shown for hop in card_hops(graph, node, lookup)), kept):
        quote = Quote(edge.source_table, edge.source_column, edge.target_column, edge.role, tuple(_steps(edge)))
        found[edge.target_table].append(quote)
    return found


def _steps(edge: Edge) -> Iterator[QuotedStep]:
    """Yield the steps that do something. Of those that only pass a column on, just the one that the edge quotes."""
    if not edge.steps and edge.line and edge.expression:
        yield QuotedStep(edge.line, edge.expression)
    for step in edge.steps:
        if not step.passes_on or (step.line, step.expression) == (edge.line, edge.expression):
            label = (
                None if step.relation is None else f"{step.column or step.clause} in {step.relation or 'a subquery'}"
            )
            yield QuotedStep(step.line, step.expression, step.references, label)
