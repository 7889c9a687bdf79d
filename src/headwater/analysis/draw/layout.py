"""Places cards in layers from left to right, so that links are short, cross little and pass behind no card.

It is a layered (Sugiyama) layout. Each card gets a layer to the right of all that it reads. A link that skips layers
gets a lane in each, which takes room like a flat card. Sweeps from side to side then sort each layer by the height at
which its links would be level, and stack it without overlaps.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean

from msgspec import Struct, field

from headwater.analysis.draw.diagram import Diagram, Link, Port

Point = tuple[float, float]

_CARD_GAP = 22
_LANE_GAP = 7
_SWEEPS = 6
_MOST_LANES = 50_000
"""Beyond this, long links go straight: nobody can follow them, and their lanes would cost quadratic time."""


class Layout(Struct, frozen=True):
    corners: list[Point]
    """The top left of each card."""
    widths: list[float]
    """The cards of a layer are equally wide."""
    paths: list[list[Point]]
    """For each link: its start, both ends of each lane that it takes through a layer, and its end."""
    width: float
    height: float


class _Box(Struct, eq=False):
    """A card, or a lane that links from one port share through a layer."""

    layer: int
    height: float = 0
    top: float = 0
    ties: tuple[list[_Tie], list[_Tie]] = field(default_factory=lambda: ([], []))
    """Its links to the left, and those to the right."""


class _Tie(Struct, frozen=True):
    other: _Box
    shift: float
    """How far below the other's top this box's top is when the link is level."""


def lay_out(diagram: Diagram, sizes: Sequence[Point], port_offset: Callable[[Port], float]) -> Layout:
    """Place the cards, and route the links.

    `sizes` are the cards' least widths and heights. `port_offset` is how far below a card's top a link meets it.
    """
    cards = [_Box(layer, height) for layer, (_, height) in zip(_layers(diagram), sizes, strict=True)]
    routes = _routes(diagram.links, cards, port_offset)
    layers: list[list[_Box]] = [[] for _ in range(max((card.layer for card in cards), default=0) + 1)]
    for box in dict.fromkeys([*cards, *(lane for route in routes for lane in route)]):
        layers[box.layer].append(box)
    _arrange(layers)

    widths = [0.0] * len(layers)
    for card, (width, _) in zip(cards, sizes, strict=True):
        widths[card.layer] = max(widths[card.layer], width)
    lefts = [0.0]
    for width, layer in zip(widths[:-1], layers[1:], strict=True):
        lefts.append(lefts[-1] + width + _gap_before(layer))
    paths = []
    for link, route in zip(diagram.links, routes, strict=True):
        source, target = cards[link.source[0]], cards[link.target[0]]
        path = [(lefts[source.layer] + widths[source.layer], source.top + port_offset(link.source))]
        for lane in route:
            path += [(lefts[lane.layer], lane.top), (lefts[lane.layer] + widths[lane.layer], lane.top)]
        paths.append([*path, (lefts[target.layer], target.top + port_offset(link.target))])
    return Layout(
        corners=[(lefts[card.layer], card.top) for card in cards],
        widths=[widths[card.layer] for card in cards],
        paths=paths,
        width=lefts[-1] + widths[-1],
        height=max((box.top + box.height for layer in layers for box in layer), default=0),
    )


def _layers(diagram: Diagram) -> list[int]:
    """Return each card's layer. One that has no more parents than readers is moved up close to its readers."""
    parents: dict[int, set[int]] = {index: set() for index in range(len(diagram.cards))}
    children: dict[int, set[int]] = {index: set() for index in parents}
    for link in diagram.links:
        parents[link.target[0]].add(link.source[0])
        children[link.source[0]].add(link.target[0])
    order = list(TopologicalSorter(parents).static_order())
    layers = [0] * len(order)
    for index in order:
        layers[index] = max((layers[parent] + 1 for parent in parents[index]), default=0)
    for index in reversed(order):
        if children[index] and len(parents[index]) <= len(children[index]):
            layers[index] = min(layers[child] for child in children[index]) - 1
    return layers


def _routes(links: Sequence[Link], cards: list[_Box], port_offset: Callable[[Port], float]) -> list[list[_Box]]:
    """Return the lanes that each link takes, and tie each box to its neighbours on the way."""
    spans = [range(cards[link.source[0]].layer + 1, cards[link.target[0]].layer) for link in links]
    with_lanes = sum(map(len, spans)) <= _MOST_LANES
    lanes: dict[tuple[Port, bool, int], _Box] = {}
    routes = []
    for link, span in zip(links, spans, strict=True):
        route = [lanes.setdefault((link.source, link.shapes_rows, layer), _Box(layer)) for layer in span if with_lanes]
        stops = [(cards[link.source[0]], port_offset(link.source)), *((lane, 0.0) for lane in route)]
        for (left, leaves), (right, enters) in pairwise([*stops, (cards[link.target[0]], port_offset(link.target))]):
            left.ties[1].append(_Tie(right, enters - leaves))
            right.ties[0].append(_Tie(left, leaves - enters))
        routes.append(route)
    return routes


def _arrange(layers: list[list[_Box]]) -> None:
    """Sweep to and fro, putting each box where its links would be level; then settle without changing the order."""
    for layer in layers:
        _stack(layer, [0] * len(layer))
    for sweep in range(_SWEEPS):
        side = 1 - sweep % 2
        for layer in reversed(layers) if side else layers:
            ideal_tops = {box: _ideal_top(box, box.ties[side] or box.ties[1 - side]) for box in layer}
            layer.sort(key=lambda box: ideal_tops[box] + box.height / 2)
            _stack(layer, [ideal_tops[box] for box in layer])
    for layer in [*reversed(layers), *layers] * 2:
        _stack(layer, [_ideal_top(box, box.ties[0] + box.ties[1]) for box in layer])
    highest = min((layer[0].top for layer in layers if layer), default=0)
    for layer in layers:
        for box in layer:
            box.top = round(box.top - highest)


def _ideal_top(box: _Box, ties: list[_Tie]) -> float:
    """Return the top at which a box's links would be level, on average."""
    return fmean([tie.other.top + tie.shift for tie in ties]) if ties else box.top


def _stack(layer: list[_Box], ideal_tops: Sequence[float]) -> None:
    """Put boxes, in order, as near to their ideal tops as they can be. Those that would overlap move as one block."""
    offsets = [0.0]
    for upper, lower in pairwise(layer):
        offsets.append(offsets[-1] + upper.height + (_CARD_GAP if upper.height or lower.height else _LANE_GAP))
    blocks: list[tuple[float, int]] = []
    for ideal_top, offset in zip(ideal_tops, offsets, strict=False):
        total, size = ideal_top - offset, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / size:
            above = blocks.pop()
            total, size = total + above[0], size + above[1]
        blocks.append((total, size))
    starts = (total / size for total, size in blocks for _ in range(size))
    for box, start, offset in zip(layer, starts, offsets, strict=False):
        box.top = start + offset


def _gap_before(layer: list[_Box]) -> float:
    """Return the gap to leave before a layer. Steep links need more room to be told apart."""
    steepest = max((abs(tie.other.top + tie.shift - box.top) for box in layer for tie in box.ties[0]), default=0)
    return round(min(320, 64 + steepest / 4))
