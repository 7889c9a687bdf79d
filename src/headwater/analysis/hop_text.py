"""Hops as text for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from headwater.analysis.edges import Edge
from headwater.wording import shortened

_EXPRESSION_WIDTH = 100
_COMPARE_WHAT_IS_SELECTED = ("distinct", "union", "intersect", "except")
_WHOLE_TABLES = {"rows": "its rows", "depends_on": "depends on"}


def hop_lines(edges: Iterable[Edge], heading: str | None = None) -> list[str]:
    """Format edges as a block for each model. Unlike a tree, that grows only with the number of edges."""
    models: dict[str, dict[tuple[object, ...], list[Edge]]] = {}
    for edge in edges:
        is_whole_table = edge.target_column is None and edge.role in _WHOLE_TABLES
        item = (edge.role,) if is_whole_table else (edge.target_column, edge.line, edge.expression)
        models.setdefault(edge.target_table, {}).setdefault(item, []).append(edge)
    lines = [heading, ""] if heading and models else []
    for model, items in models.items():
        lines.append(model)
        columns = {column: n for n, column in enumerate(dict.fromkeys(h[0].target_column for h in items.values()))}
        for hops in sorted(items.values(), key=lambda hops: (columns[hops[0].target_column], _order(hops[0]))):
            lines += _item(hops)
        lines.append("")
    return lines


def _order(edge: Edge) -> tuple[bool, int]:
    return edge.role in _WHOLE_TABLES, edge.line or 0


def _item(hops: list[Edge]) -> list[str]:
    first = hops[0]
    by_role: dict[str, dict[str, None]] = {}
    for hop in hops:
        by_role.setdefault(hop.role, {})[hop.source] = None
    if first.target_column is None and first.role in _WHOLE_TABLES:
        return [f"  {_WHOLE_TABLES[first.role]}: {', '.join(by_role[first.role])}"]
    expression = shortened(first.expression or "", _EXPRESSION_WIDTH)
    if first.steps and first.steps[-1].clause in _COMPARE_WHAT_IS_SELECTED:
        expression += f", under {first.steps[-1].clause}"
    title = f"  {first.target_column or 'every column'}: {expression}".rstrip(": ")
    sources = [f"    {role:<10}  {', '.join(names)}" for role, names in by_role.items()]
    return [f"{title}  ({first.file}:{first.line})", *sources, *dict.fromkeys(_other_steps(hops))]


def _other_steps(hops: list[Edge]) -> Iterator[str]:
    """Yield the steps before and after the quoted one. Those that only pass a column on are left out."""
    for hop in hops:
        word = "through"
        for step in hop.steps:
            if (step.line, step.expression) == (hop.line, hop.expression):
                word = "then"
            elif not step.passes_on:
                inside = f", in {step.relation}" if step.relation else ""
                yield f"    {word:<10}  {shortened(step.expression, _EXPRESSION_WIDTH)}  (line {step.line}{inside})"
