"""What a change of a model or a column can reach."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from headwater.analysis.draw.diagram import Format, column_diagram
from headwater.analysis.draw.formats import draw
from headwater.analysis.edges import Edge, edges_of, qualified
from headwater.analysis.exposures import readings
from headwater.analysis.hop_text import hop_lines
from headwater.analysis.kept_quotes import KeptQuotes
from headwater.graph.columns import UNKNOWN, Reach, downstream
from headwater.graph.graph import Graph
from headwater.graph.selectors import find
from headwater.wording import counted


class ReachedExposure(Struct, frozen=True):
    name: str
    reads: tuple[str, ...]
    """Those of its tables and columns that the change reaches."""
    roles: tuple[str, ...]
    """The roles by which the change reaches what it reads. Empty if it reads only the changed thing itself."""
    url: str | None
    owner: str | None


class Impact(Struct, frozen=True):
    name: str
    """The table or column that changes, in full."""
    models: tuple[str, ...]
    """Downstream of it, parents first."""
    columns: tuple[str, ...]
    edges: tuple[Edge, ...]
    exposures: tuple[ReachedExposure, ...]

    def draw(self, output_format: Format = "text") -> str:
        """Format the impact as text, or as a drawing."""
        if output_format == "text":
            return _text(self)
        readers = {exposure.name: exposure.reads for exposure in self.exposures}
        return draw(column_diagram({}, self.edges, self.name, readers), output_format)


def impact(graph: Graph, name: str, kept: KeptQuotes | None = None) -> Impact:
    """Find every model, column and exposure that a change or removal of `TABLE[.COLUMN]` can reach."""
    start, column = find(graph, name)
    reach = downstream(graph, start, column)
    models = tuple(model for model in reach.columns if model != start.name)
    return Impact(
        name=qualified(start.name, column.name if column else None),
        models=models,
        columns=tuple(qualified(model, reached) for model in models for reached in reach.columns[model]),
        edges=edges_of(graph, reach.hops, kept),
        exposures=tuple(_exposures(graph, reach)),
    )


def _exposures(graph: Graph, reach: Reach) -> Iterator[ReachedExposure]:
    entering: dict[tuple[str, str | None], set[str]] = {}
    for hop in reach.hops if graph.exposures else ():
        entering.setdefault((hop.model, hop.model_column), set()).add(hop.role)
    for exposure in graph.exposures:
        reads, roles = [], set[str]()
        for table, column in readings(graph, exposure):
            if table not in reach.columns:
                continue
            reached = [name for name in reach.columns[table] if column in (None, name) or name == UNKNOWN]
            if reached or column is None:
                reads.append(qualified(table, column))
                roles.update(*(entering.get((table, name), ()) for name in (None, *reached)))
        if reads:
            yield ReachedExposure(exposure.name, tuple(reads), tuple(sorted(roles)), exposure.url, exposure.owner)


def _text(answer: Impact) -> str:
    if not (answer.models or answer.exposures):
        return f"Nothing reads {answer.name}.\n"
    totals = f"{counted(len(answer.columns), 'column')} in {counted(len(answer.models), 'model')}"
    if answer.exposures:
        totals += f", and {counted(len(answer.exposures), 'exposure')}"
    lines = [f"{answer.name} reaches {totals}.", "", *hop_lines(answer.edges)]
    for exposure in answer.exposures:
        lines.append("  ".join(filter(None, [f"exposure {exposure.name}", exposure.owner, exposure.url])))
        by = f" (by {', '.join(exposure.roles)})" if exposure.roles else ""
        lines.append(f"  reads {', '.join(exposure.reads)}{by}")
    return "\n".join(lines).rstrip("\n") + "\n"
