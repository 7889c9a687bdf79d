"""Takes the data tests off a graph that could fail only because it is built from a sample."""

from __future__ import annotations

from collections.abc import Collection

from msgspec.structs import replace

from headwater.checks.bound import BoundCheck
from headwater.checks.builtin import columns, rows
from headwater.errors import Problem
from headwater.graph.graph import Graph, Node
from headwater.graph.origins import Composer

_OF_EACH_ROW = {each.name for each in rows.ROW_CHECKS}
_OF_ANY_SAMPLE = {"unique", "primary_key", *(each.name for each in columns.COLUMN_CHECKS)}


def without_false_failures(graph: Graph, samples: Collection[str]) -> Graph:
    """Return the graph without those tests, and with a warning that names them."""
    sampled, composer = graph.descendants(samples), Composer(graph)
    # A row's manager or forerunner in the same table may be outside the sample.
    paired = graph.descendants(name for name in sampled if _reads_twice(graph.nodes[name], sampled))
    nodes, skipped = dict(graph.nodes), list[str]()

    def holds(node: Node, check: BoundCheck) -> bool:
        if not sampled.isdisjoint(check.reads):
            return False
        if node.name not in sampled or check.name in _OF_ANY_SAMPLE:
            return True
        if check.name not in _OF_EACH_ROW or check.mostly is not None or not node.exact or node.name in paired:
            return False
        named = [column for name in check.columns if (column := node.column(name))]
        read = (composer.column(node, column) for column in named or node.columns)
        # A total or a rank is another number when there are fewer rows.
        return not any(each.kind == "aggregated" or each.window for each in read)

    for node in graph.nodes.values():
        kept = tuple(check for check in node.checks if holds(node, check))
        if labels := [check.label for check in node.checks if check not in kept]:
            skipped.append(f"\n  {node.name}: {', '.join(labels)}")
        nodes[node.name] = replace(node, checks=kept)
    message = f"these tests are skipped, as a sample could fail them:{''.join(skipped)}"
    warnings = [Problem(message, severity="warning")] if skipped else []
    return replace(graph, nodes=nodes, project_problems=(*graph.project_problems, *warnings))


def _reads_twice(node: Node, sampled: Collection[str]) -> bool:
    """Tell whether a query joins, and names a sampled table more than once."""
    tables = {parts for parts, name in node.bindings if name in sampled}
    named = [hole.table for hole in node.statement.holes if hole.table in tables] if node.statement else []
    return len(named) > len(set(named)) and bool(node.rows.joins or any(each.joins for each in node.columns))
