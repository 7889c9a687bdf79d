"""Where a model or a column comes from."""

from __future__ import annotations

from msgspec import Struct

from headwater.analysis.draw.diagram import Format, column_diagram
from headwater.analysis.draw.formats import draw
from headwater.analysis.edges import Edge, edges_of, qualified
from headwater.analysis.hop_text import hop_lines
from headwater.analysis.kept_quotes import KeptQuotes
from headwater.errors import Problem
from headwater.graph.columns import ColumnFinder, Reach, hops_into, shared_hops, upstream
from headwater.graph.graph import Graph, Node
from headwater.graph.origins import Composer
from headwater.graph.selectors import find
from headwater.lineage.values import ROLES, ColumnLineage, ColumnTrace


class TypedLineage(ColumnLineage, frozen=True):
    type: str | None = None


class ModelLineage(Struct, frozen=True):
    name: str
    warnings: tuple[str, ...]
    error: str | None
    columns: tuple[TypedLineage, ...]


class Lineage(Struct, frozen=True):
    name: str | None
    """The table or column that was asked for, in full."""
    models: tuple[ModelLineage, ...]
    """The named one first, then those on the way to it, with the columns that it needs."""
    edges: tuple[Edge, ...]

    def draw(self, output_format: Format = "text") -> str:
        """Format the lineage as text, or as a drawing."""
        if output_format == "text":
            return _text(self)
        columns = {model.name: [column.name for column in model.columns] for model in self.models}
        return draw(column_diagram(columns, self.edges, self.name), output_format)


def lineage(graph: Graph, name: str | None = None, kept: KeptQuotes | None = None) -> Lineage:
    """Return the lineage of `TABLE[.COLUMN]`, or of every model."""
    start, column = (None, None) if name is None else find(graph, name)
    reach = upstream(graph, start, column) if start else _everything(graph)
    composer, lookup, models = Composer(graph), ColumnFinder(graph), []
    for table, names in reach.columns.items():
        node = graph.nodes[table]
        model = _model(node, _traces(node, names, lookup), composer)
        if node.model or node is start:
            models.append(model)
    edges = edges_of(graph, reach.hops, kept)
    if start is None:
        return Lineage(None, tuple(models), edges)
    return Lineage(qualified(start.name, column.name if column else None), (*models[::-1],), edges)


def _everything(graph: Graph) -> Reach:
    hops = []
    for node in graph.nodes.values():
        hops += [*(hop for column in node.columns for hop in hops_into(node, column)), *shared_hops(node)]
    return Reach({name: [column.name for column in node.columns] for name, node in graph.nodes.items()}, hops)


def _traces(node: Node, names: list[str], lookup: ColumnFinder) -> list[ColumnTrace]:
    return [trace for name in dict.fromkeys(names) for trace in lookup.meant_by((node.name, name), copied=True)]


def _model(node: Node, traces: list[ColumnTrace], composer: Composer) -> ModelLineage:
    shared = composer.rows(node)
    shared_in_order = [tuple(sorted(names)) for names in shared]
    columns = []
    for trace in traces:
        column = composer.column(node, trace)
        sets = [tuple(sorted(names)) for names in (column.origins, column.aggregates, column.window)]
        for own, names, in_order in zip(column.own, shared, shared_in_order, strict=True):
            sets.append(in_order if own <= names else tuple(sorted(own | names)))
        by_role = dict(zip(ROLES, sets, strict=True), fields=tuple(sorted(column.fields)))
        columns.append(TypedLineage(trace.name, column.kind, **by_role, type=node.type_of(trace)))
    warnings = tuple(_sentence(problem) for problem in node.problems if problem.severity == "warning")
    return ModelLineage(node.name, warnings, "; ".join(map(_sentence, node.errors)) or None, tuple(columns))


def _sentence(problem: Problem) -> str:
    return f"{problem.position}: {problem.message}" if problem.position else problem.message


def _text(answer: Lineage) -> str:
    lines = []
    for model in answer.models[:1] if answer.name else ():
        lines += _summary(model)
    lines += hop_lines(answer.edges, "Hop by hop:" if answer.name else None)
    notes = [f"warning: {warning}" for model in answer.models for warning in model.warnings]
    notes += [f"error: {model.error}" for model in answer.models if model.error]
    return "\n".join([*lines, *notes]).strip("\n") + "\n"


def _summary(model: ModelLineage) -> list[str]:
    """List the base columns of each column. For a whole table, what all columns have in common is listed once."""
    sets = [{role: set(getattr(column, role)) for role in ROLES} for column in model.columns]
    common = {role: set[str]() for role in ROLES}
    if len(sets) > 1:
        common |= {role: set.intersection(*(roles[role] for roles in sets)) for role in ROLES[3:]}
    lines = []
    for column, own in zip(model.columns, sets, strict=True):
        shown = {"type": {column.type} if column.type else set()} | {role: own[role] - common[role] for role in ROLES}
        shown["fields"] = set(column.fields)
        lines += [f"{model.name}.{column.name} ({column.kind})", *_sets(shown)]
    if any(common.values()):
        lines += [f"{model.name}, every column", *_sets(common)]
    return [*lines, ""]


def _sets(sets: dict[str, set[str]]) -> list[str]:
    return [f"  {role:<10}  {', '.join(sorted(names))}" for role, names in sets.items() if names]
