"""A diagram as Mermaid, DOT or SVG. A user's names stay text in each."""

from __future__ import annotations

import re

from headwater.analysis.draw.diagram import Card, Diagram, Format, Port
from headwater.analysis.draw.svg import COLOURS, markup, svg
from headwater.errors import error


def draw(diagram: Diagram, output_format: Format) -> str:
    """Return a diagram as the text of a Mermaid, DOT or SVG file."""
    writers = {"mermaid": _mermaid, "dot": _dot, "svg": svg}
    if output_format not in writers:
        raise error(f"there is no format `{output_format}`", hint=f"the formats are text, {', '.join(writers)}")
    return "\n".join(writers[output_format](diagram)) + "\n"


def _mermaid(diagram: Diagram) -> list[str]:
    lines = ["flowchart LR"]
    for index, card in enumerate(diagram.cards):
        title = _mermaid_text(card.title) + (f"<br/><i>{card.note}</i>" if card.note else "")
        if card.columns:
            lines.append(f'  subgraph t{index}["{title}"]')
            lines += [f'    t{index}c{row}["{_mermaid_text(name)}"]' for row, name in enumerate(card.columns)]
            lines.append("  end")
        else:
            lines.append(f'  t{index}["{title}"]')
        fill, stroke = COLOURS[card.style]
        lines.append(f"  style t{index} fill:{fill},stroke:{stroke},color:#1f2937")
    for link in diagram.links:
        arrow = ("-.->" if link.shapes_rows else "-->") + (f"|{link.label}|" if link.label else "")
        lines.append(f"  {_mermaid_id(link.source)} {arrow} {_mermaid_id(link.target)}")
    return lines


def _mermaid_id(port: Port) -> str:
    return f"t{port[0]}" if port[1] is None else f"t{port[0]}c{port[1]}"


def _mermaid_text(text: str) -> str:
    return re.sub(r"[^\w .\-]", lambda special: f"#{ord(special[0])};", text)


def _dot(diagram: Diagram) -> list[str]:
    lines = [
        "digraph lineage {",
        "  rankdir=LR; ranksep=1;",
        '  node [shape=plain, fontname="Helvetica", fontsize=11];',
        '  edge [color="#64748b", fontcolor="#64748b", fontname="Helvetica", fontsize=9, arrowsize=0.7];',
    ]
    lines += [f"  t{index} [label=<{_dot_table(card)}>];" for index, card in enumerate(diagram.cards)]
    for link in diagram.links:
        attributes = ["style=dashed"] * link.shapes_rows + [f'label="{link.label}"'] * bool(link.label)
        ends = f"{_dot_port(link.source)}:e -> {_dot_port(link.target)}:w"
        lines.append(f"  {ends} [{', '.join(attributes)}];" if attributes else f"  {ends};")
    return [*lines, "}"]


def _dot_port(port: Port) -> str:
    return f"t{port[0]}:title" if port[1] is None else f"t{port[0]}:c{port[1]}"


def _dot_table(card: Card) -> str:
    fill, stroke = COLOURS[card.style]
    title = f"<b>{_dot_text(card.title)}</b>" + (f"<br/>{card.note}" if card.note else "")
    cells = [f'<td port="title" bgcolor="{fill}">{title}</td>']
    cells += [f'<td port="c{row}" align="left">{_dot_text(name)}</td>' for row, name in enumerate(card.columns)]
    rows = "".join(f"<tr>{cell}</tr>" for cell in cells)
    return f'<table border="0" cellborder="1" cellspacing="0" cellpadding="4" color="{stroke}">{rows}</table>'


def _dot_text(text: str) -> str:
    """Escape text for Graphviz, which reads a backslash as an escape even in a label of markup."""
    return markup(text).replace("\\", "\\\\")
