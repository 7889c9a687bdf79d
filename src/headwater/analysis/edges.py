"""One hop of lineage, with the place in the user's SQL that makes it."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby

from msgspec import Struct, field

from headwater.graph.columns import UNKNOWN, Hop
from headwater.graph.graph import Graph, Node
from headwater.project.model import Model
from headwater.sql.text import Span


class Edge(Struct, frozen=True):
    """One hop of lineage. An end is a column, or a table if the hop concerns all of its columns."""

    source: str = field(name="from")
    target: str = field(name="to")
    role: str
    file: str | None
    line: int | None
    expression: str | None
    source_table: str = field(name="from_table")
    target_table: str = field(name="to_table")

    @property
    def source_column(self) -> str | None:
        return self.source[len(self.source_table) + 1 :] or None

    @property
    def target_column(self) -> str | None:
        return self.target[len(self.target_table) + 1 :] or None


def qualified(table: str, column: str | None) -> str:
    """Return `table.column`, or just the table if there is no column."""
    return table if column is None else f"{table}.{column}"


def edges_of(graph: Graph, hops: Iterable[Hop]) -> tuple[Edge, ...]:
    """Turn hops into edges, each with the file, the line and the expression that make it."""
    edges = []
    for name, into in groupby(dict.fromkeys(hops), key=lambda hop: hop.model):
        node = graph.nodes[name]
        file = node.model.path if node.model else None
        columns, tables = {column.name: column.span for column in node.columns}, _table_spans(node)
        locations: dict[Span | None, tuple[int | None, str | None]] = {None: (1 if file else None, None)}
        for hop in into:
            if hop.model_column is not None:
                span = columns.get(hop.model_column, columns.get(UNKNOWN))
            else:
                span = node.rows.spans.get(hop.role, tables.get(hop.table))
            if span and node.model and span not in locations:
                locations[span] = _line_and_text(node.model, span)
            source, target = qualified(hop.table, hop.column), qualified(name, hop.model_column)
            edges.append(Edge(source, target, hop.role, file, *locations[span], hop.table, name))
    return tuple(edges)


def _table_spans(node: Node) -> dict[str, Span]:
    """Return where the model's SQL first names each parent."""
    if not (node.statement and node.statement.verbatim):
        return {}
    bound = dict(node.bindings)
    return {bound[hole.table]: hole.span for hole in reversed(node.statement.holes) if hole.table in bound}


def _line_and_text(model: Model, span: Span) -> tuple[int, str | None]:
    position = model.position(span)
    rendered = model.sql[slice(*span)]
    # What a template rendered may hold a secret, so there the line is shown as it is written.
    text = rendered if rendered in model.text else position.text
    return position.line, " ".join(text.split())
