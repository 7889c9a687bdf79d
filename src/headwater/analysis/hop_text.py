"""Hops as text for a terminal."""

from __future__ import annotations

from collections.abc import Iterable

from headwater.analysis.edges import Edge
from headwater.wording import shortened

_EXPRESSION_WIDTH = 100


def hop_lines(edges: Iterable[Edge], heading: str | None = None) -> list[str]:
    """Format edges as a block for each model. Unlike a tree, that grows only with the number of edges."""
    models: dict[str, dict[tuple[str | None, str], list[Edge]]] = {}
    for edge in edges:
        item = (edge.target_column, "" if edge.target_column else edge.role)
        models.setdefault(edge.target_table, {}).setdefault(item, []).append(edge)
    lines = [heading, ""] if heading and models else []
    for model, items in models.items():
        lines.append(model)
        for (column, _), hops in items.items():
            lines += _item(column, hops)
        lines.append("")
    return lines


def _item(column: str | None, hops: list[Edge]) -> list[str]:
    first = hops[0]
    by_role: dict[str, list[str]] = {}
    for hop in hops:
        by_role.setdefault(hop.role, []).append(hop.source)
    if column is None and first.role in ("rows", "depends_on"):
        return [f"  {'its rows' if first.role == 'rows' else 'depends on'}: {', '.join(by_role[first.role])}"]
    expression = shortened(first.expression or "", _EXPRESSION_WIDTH)
    title = f"  {column or 'every column'}: {expression}".rstrip(": ")
    sources = [f"    {role:<10}  {', '.join(names)}" for role, names in by_role.items()]
    return [f"{title}  ({first.file}:{first.line})", *sources]
