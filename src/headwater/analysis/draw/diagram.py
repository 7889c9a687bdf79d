"""What a drawing shows, whatever its format: cards with columns, and links between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from headwater.analysis.edges import Edge
from headwater.analysis.exposures import split_name

Format = Literal["text", "mermaid", "dot", "svg"]
Style = Literal["source", "model", "focus", "exposure"]
Port = tuple[int, int | None]
"""The index of a card, and of one of its columns unless the whole card is meant."""

_VALUE_ROLES = frozenset({"origins", "aggregates"})


class Card(Struct, frozen=True):
    title: str
    style: Style
    note: str = ""
    columns: tuple[str, ...] = ()


class Link(Struct, frozen=True):
    source: Port
    target: Port
    roles: tuple[str, ...] = ()
    expression: str | None = None

    @property
    def shapes_rows(self) -> bool:
        """Whether it decides which rows there are or their order, and carries no value."""
        return bool(self.roles) and _VALUE_ROLES.isdisjoint(self.roles)

    @property
    def label(self) -> str:
        return ", ".join(role for role in self.roles if role != "origins")


class Diagram(Struct, frozen=True):
    cards: tuple[Card, ...]
    links: tuple[Link, ...]
    """They form no cycle."""


_End = tuple[str, str | None]


def column_diagram(
    columns: Mapping[str, Sequence[str]],
    edges: Sequence[Edge],
    focus: str | None,
    exposures: Mapping[str, Sequence[str]] | None = None,
) -> Diagram:
    """Make a card for each table, with `columns` and those that edges touch. Edges with the same ends are one link."""
    joined = _joined(edges)
    shown = {table: dict.fromkeys(names) for table, names in columns.items()}
    for table, column in [*(target for _, target in joined), *(source for source, _ in joined)]:
        shown.setdefault(table, {}).update({} if column is None else {column: None})
    reads = {name: [_split(read, shown) for read in names] for name, names in (exposures or {}).items()}
    in_focus = _split(focus, shown)[0] if focus else None

    ports: dict[_End, Port] = {}
    cards, fed = [], {target[0] for _, target in joined}
    for index, (table, names) in enumerate(shown.items()):
        style: Style = "focus" if table == in_focus else "model" if table in fed else "source"
        cards.append(Card(table, style, columns=tuple(names)))
        ports[table, None] = (index, None)
        ports |= {(table, name): (index, row) for row, name in enumerate(names)}
    links = [
        Link(ports[source], ports[target], tuple(dict.fromkeys(edge.role for edge in group)), group[0].expression)
        for (source, target), group in joined.items()
    ]
    for name, ends in reads.items():
        links += [Link(ports[end], (len(cards), None)) for end in ends]
        cards.append(Card(name, "exposure", "exposure"))
    return Diagram(tuple(cards), tuple(links))


def _joined(edges: Sequence[Edge]) -> dict[tuple[_End, _End], list[Edge]]:
    """Group edges by their ends. An edge for a table's rows is dropped if one of its columns is already linked."""
    linked = {(edge.source_table, edge.target_table) for edge in edges if edge.role != "rows"}
    joined: dict[tuple[_End, _End], list[Edge]] = {}
    for edge in edges:
        implied = edge.role == "rows" and (edge.source_table, edge.target_table) in linked
        if not implied:
            ends = (edge.source_table, edge.source_column), (edge.target_table, edge.target_column)
            joined.setdefault(ends, []).append(edge)
    return joined


def _split(name: str, shown: dict[str, dict[str, None]]) -> _End:
    """Return the table and the column that a name means, and add them to `shown`."""
    table, column = split_name(name, shown) or (name, None)
    shown.setdefault(table, {}).update({} if column is None else {column: None})
    return table, column
