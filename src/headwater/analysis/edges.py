"""One hop of lineage, with the place in the user's SQL that makes it."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct, field

from headwater.analysis.kept_quotes import KeptQuotes
from headwater.analysis.quotes import Step
from headwater.graph.columns import Hop
from headwater.graph.graph import Graph


class Edge(Struct, frozen=True):
    """One hop of lineage, at one of the places that make it.

    An end is a column, or a table if the hop concerns all of its columns.
    """

    source: str = field(name="from")
    target: str = field(name="to")
    role: str
    file: str | None
    line: int | None
    expression: str | None
    source_table: str = field(name="from_table")
    target_table: str = field(name="to_table")
    steps: tuple[Step, ...] = ()
    """The way inside the model, from the parent's column on."""

    @property
    def source_column(self) -> str | None:
        return self.source[len(self.source_table) + 1 :] or None

    @property
    def target_column(self) -> str | None:
        return self.target[len(self.target_table) + 1 :] or None


def qualified(table: str, column: str | None) -> str:
    """Return `table.column`, or just the table if there is no column."""
    return table if column is None else f"{table}.{column}"


def edges_of(graph: Graph, hops: Iterable[Hop], kept: KeptQuotes | None = None) -> tuple[Edge, ...]:
    """Turn hops into edges: one for each clause or item that makes the hop. That parses each model that is not kept."""
    unique, by_model = dict.fromkeys(hops), dict[str, list[Hop]]()
    for hop in unique:
        by_model.setdefault(hop.model, []).append(hop)
    places, edges = (kept or KeptQuotes(graph)).of(by_model), []
    for hop in unique:
        file = model.path if (model := graph.nodes[hop.model].model) else None
        source, target = qualified(hop.table, hop.column), qualified(hop.model, hop.model_column)
        for line, expression, steps in places[hop.model].get(hop) or [(1 if file else None, None, ())]:
            edges.append(Edge(source, target, hop.role, file, line, expression, hop.table, hop.model, steps))
    return tuple(edges)
