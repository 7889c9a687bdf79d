"""A diagram as one SVG file, with no script and nothing to fetch."""

from __future__ import annotations

import html
import re
import unicodedata
from itertools import pairwise

from headwater.analysis.draw.diagram import Card, Diagram, Link, Port, Style
from headwater.analysis.draw.layout import Point, lay_out
from headwater.wording import shortened

COLOURS: dict[Style, tuple[str, str]] = {
    "source": ("#dcfce7", "#4d9a6a"),
    "model": ("#e0ecfb", "#6b8fbf"),
    "focus": ("#fef0c7", "#c98a12"),
    "exposure": ("#f1e4fb", "#9a6bc4"),
}
"""Fill and outline."""

_MARGIN = 24
_TITLE = 30
_NOTE = 14
_ROW = 21
_PADDING = 11
_LEGEND = 30
_LONGEST_NAME = 60
# A monospaced font is the only kind whose width is known without the font at hand.
_CHARACTER = 7.3
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_STYLE = """<style>
text { font-family: ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; font-size: 12px; fill: #1f2937 }
.title { font-weight: bold }
.note { font-size: 10px; fill: #5b6675 }
.value, .rows { fill: none; stroke-width: 1.3 }
.value { stroke: #3f6ba5; marker-end: url(#value) }
.rows { stroke: #c0803a; stroke-dasharray: 5 4; marker-end: url(#rows) }
.value:hover, .rows:hover { stroke-width: 3 }
</style>"""
_ARROW = (
    '<marker id="{}" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse"'
    ' orient="auto"><path d="M0 0.5L8 4L0 7.5z" fill="{}"/></marker>'
)


def svg(diagram: Diagram) -> list[str]:
    """Return the lines of an SVG file that shows the diagram."""
    cards = diagram.cards
    layout = lay_out(diagram, [_size(card) for card in cards], lambda port: _offset(cards[port[0]], port))
    with_legend = any(link.shapes_rows for link in diagram.links)
    width = round(max(layout.width, 400 * with_legend)) + 2 * _MARGIN
    height = round(layout.height) + 2 * _MARGIN + _LEGEND * with_legend
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        _STYLE,
        f"<defs>{_ARROW.format('value', '#3f6ba5')}{_ARROW.format('rows', '#c0803a')}</defs>",
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        f'<g transform="translate({_MARGIN} {_MARGIN})">',
    ]
    values_on_top = sorted(zip(diagram.links, layout.paths, strict=True), key=lambda pair: not pair[0].shapes_rows)
    lines += [_link(diagram, link, path) for link, path in values_on_top]
    lines += map(_card, cards, layout.corners, layout.widths)
    if with_legend:
        lines.append(_legend(layout.height + _LEGEND))
    return [*lines, "</g>", "</svg>"]


def markup(text: str) -> str:
    """Escape text for XML."""
    return html.escape(_NOT_IN_XML.sub("\ufffd", text))


def _size(card: Card) -> Point:
    longest = max(_cells(shortened(text, _LONGEST_NAME)) for text in (card.title, card.note, *card.columns))
    body = _ROW * len(card.columns) + 4 if card.columns else 0
    return round(longest * _CHARACTER) + 2 * _PADDING, _heading(card) + body


def _cells(text: str) -> int:
    """Return a text's width in characters. East Asian ones count twice."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _heading(card: Card) -> int:
    return _TITLE + _NOTE * bool(card.note)


def _offset(card: Card, port: Port) -> float:
    return _heading(card) // 2 if port[1] is None else _heading(card) + _ROW * port[1] + _ROW // 2 + 2


def _card(card: Card, corner: Point, width: float) -> str:
    fill, stroke = COLOURS[card.style]
    heading, height = _heading(card), _size(card)[1]
    parts = [f'<rect width="{width:g}" height="{height:g}" rx="6" fill="{fill}"/>']
    if card.columns:
        body = f"M0 {heading}H{width:g}V{height - 6:g}q0 6 -6 6H6q-6 0 -6 -6z"
        parts.append(f'<path d="{body}" fill="#fff"/>')
    parts.append(f'<rect width="{width:g}" height="{height:g}" rx="6" fill="none" stroke="{stroke}"/>')
    parts.append(_text(card.title, 19, ' class="title"'))
    if card.note:
        parts.append(_text(card.note, 19 + _NOTE + 1, ' class="note"'))
    parts += [_text(name, _offset(card, (0, row)) + 4) for row, name in enumerate(card.columns)]
    return f'<g transform="translate({corner[0]:.0f} {corner[1]:.0f})">{"".join(parts)}</g>'


def _text(text: str, baseline: float, attributes: str = "") -> str:
    shown = shortened(text, _LONGEST_NAME)
    in_full = "" if shown == text else f"<title>{markup(text)}</title>"
    return f'<text x="{_PADDING}" y="{baseline:g}"{attributes}>{markup(shown)}{in_full}</text>'


def _link(diagram: Diagram, link: Link, path: list[Point]) -> str:
    steps = [f"M{path[0][0]:.0f} {path[0][1]:.0f}"]
    for (left, top), (right, bottom) in pairwise(path):
        middle = (left + right) / 2
        curve = f"C{middle:.0f} {top:.0f} {middle:.0f} {bottom:.0f} {right - 8:.0f} {bottom:.0f}"
        steps.append(f"{'' if top == bottom else curve}H{right:.0f}")
    ends = " → ".join(_name(diagram, port) for port in (link.source, link.target))
    tooltip = "\n".join(markup(line) for line in (ends, ", ".join(link.roles), link.expression) if line)
    kind = "rows" if link.shapes_rows else "value"
    return f'<path class="{kind}" d="{"".join(steps)}"><title>{tooltip}</title></path>'


def _name(diagram: Diagram, port: Port) -> str:
    card = diagram.cards[port[0]]
    return card.title if port[1] is None else f"{card.title}.{card.columns[port[1]]}"


def _legend(top: float) -> str:
    return (
        f'<g transform="translate(0 {top:.0f})">'
        '<path class="value" d="M0 -4H32"/><text class="note" x="40">value</text>'
        '<path class="rows" d="M96 -4H128"/><text class="note" x="136">filters, joins, groups or orders the rows</text>'
        "</g>"
    )
