"""Finds the places in a model's file that make a hop. That parses the model."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from headwater.analysis.places import Rendering, Schemas, renderings
from headwater.graph.columns import UNKNOWN, Hop
from headwater.graph.graph import Node
from headwater.lineage.values import ROLES
from headwater.project.model import THIS, Model
from headwater.project.written_places import WrittenText
from headwater.sql.text import Span

if TYPE_CHECKING:
    from headwater.lineage.trails import ways


class Highlight(Struct, frozen=True, gc=False):
    """Where a file names a column. Lines and columns count from 1."""

    line: int
    column: int
    length: int


class Step(Struct, frozen=True, gc=False):
    """A select item or a clause that a column passes inside a model."""

    clause: str
    relation: str | None
    """The CTE or subquery that it is in: empty if that has no name, None in the outermost query."""
    column: str | None
    """What it defines. None for a clause."""
    line: int
    end_line: int
    expression: str
    reads: tuple[str, ...]
    """The columns on this way that it reads: a parent's, or those of earlier steps."""
    passes_on: bool
    """Whether it is only the column's name, or a `*`."""
    references: tuple[Highlight, ...]


Quoted = tuple[int | None, str | None, tuple[Step, ...]]
"""The line, the expression and the steps of one place."""


class Quoter:
    """Quotes the places in one model's file."""

    def __init__(self, node: Node, model: Model, schemas: Schemas) -> None:
        self._schemas = schemas
        self._node = node
        self._model = model
        self._tables = _table_spans(node)
        self._steps: dict[tuple[WrittenText, ways.Step], Step] = {}

    @cached_property
    def _renderings(self) -> list[Rendering]:
        return renderings(self._node, self._schemas)

    @cached_property
    def _written(self) -> WrittenText:
        return WrittenText(self._model.text, self._model.sql, self._model.lines)

    def places(self, hop: Hop) -> list[Quoted]:
        """Return each place that makes a hop."""
        found: dict[tuple[int, str], dict[Step, None]] = {}
        for rendering in self._renderings if hop.role in ROLES else ():
            for way in self._ways(rendering, hop):
                quoted = self._step(rendering.written, way.quoted)
                steps = [self._step(rendering.written, step) for step in way.steps]
                found.setdefault((quoted.line, quoted.expression), {}).update(dict.fromkeys(steps))
        if found:
            return [(*place, tuple(found[place])) for place in sorted(found, key=lambda place: place[0])]
        column = hop.model_column and (self._node.column(hop.model_column) or self._node.column(UNKNOWN))
        if span := column.span if column else self._tables.get(hop.table):
            line, _, expression = _quote(self._written, span)
            return [(line, expression, ())]
        return []

    def _ways(self, rendering: Rendering, hop: Hop) -> list[ways.Way]:
        source = hop.table, hop.column or UNKNOWN
        # What a model reads of its own table counts as the origins of that.
        own = [c.name for c in self._node.columns if source in c.origins] if THIS in rendering.written.output else []
        sources = [source, *((THIS, name) for name in own)]
        return [way for each in sources for way in rendering.query.ways(each, hop.role, hop.model_column)]

    def _step(self, written: WrittenText, step: ways.Step) -> Step:
        if (known := self._steps.get((written, step))) is None:
            known = self._steps[written, step] = self._in_file(written, step)
        return known

    def _in_file(self, written: WrittenText, step: ways.Step) -> Step:
        spans = dict.fromkeys(written.span(span)[0] for span in step.references)
        return Step(
            step.clause,
            step.relation and self._shown(step.relation),
            step.column and self._shown(step.column),
            *_quote(written, step.span),
            tuple(self._shown(name.replace(THIS, self._node.name)) for name in step.reads),
            step.passes_on,
            tuple(Highlight(*written.line_and_column(start), end - start) for start, end in spans),
        )

    def _shown(self, name: str) -> str:
        """Return a name from inside the query, unless the template may have made it from a secret."""
        if not self._model.environment_variables or name.rpartition(".")[0] in (*self._node.parents, self._node.name):
            return name
        text = self._model.text.lower()
        return ".".join(part if part.lower() in text or self._node.column(part) else "..." for part in name.split("."))


def _table_spans(node: Node) -> dict[str, Span]:
    """Return where the model's SQL first names each parent."""
    if not (node.statement and node.statement.verbatim):
        return {}
    bound = dict(node.bindings)
    return {bound[hole.table]: hole.span for hole in reversed(node.statement.holes) if hole.table in bound}


def _quote(written: WrittenText, span: Span) -> tuple[int, int, str]:
    """Return the first line, the last line and the text of a span. What a template rendered may hold a secret, so the
    text is always the file's.
    """
    start, end = written.with_whole_tags(written.span(span)[0])
    first, last = (written.line_and_column(offset)[0] for offset in (start, max(start, end - 1)))
    return first, last, " ".join(written.text[start:end].split())
