"""Says what stands at a place in a model: a column, a table, a CTE, a star or a macro."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from msgspec import Struct

from headwater.analysis.places import call_places
from headwater.editing.copies import Column, column_of, places_of
from headwater.editing.macros import MacroPlace, macros_of
from headwater.editing.project import OpenProject
from headwater.editing.scopes import table_of_tag
from headwater.lineage.places import Place, QueryPlaces, Star
from headwater.project.model import Model
from headwater.sql.template_tags import find_tags
from headwater.sql.text import Span


class Table(Struct, frozen=True):
    name: str


class Cte(Struct, frozen=True):
    place: Place
    """Where it is defined."""


class Symbol(Struct, frozen=True):
    model: Model
    span: Span
    """In the text that was asked about."""
    meaning: Column | Table | Cte | Star | MacroPlace
    places: QueryPlaces = QueryPlaces()


def symbol_at(project: OpenProject, path: str, text: str, offset: int) -> Symbol | None:
    """Return what is at an offset. If the text is not the compiled one, it answers where the two are alike."""
    node = project.node_at(path)
    if node is None or node.model is None or node.model.language != "sql":
        return None
    model = node.model
    if found := _in_tag(project, model, text, offset):
        return found
    if (shift := _shift(model.text, text, offset)) is None:
        return None
    fitting = [
        Symbol(model, (place.span[0] + shift, place.span[1] + shift), meaning, places)
        for places in places_of(project, node.name)
        for place, meaning in _meanings(node.name, places)
        if place.span[0] <= offset - shift <= place.span[1] and place.is_written
    ]
    fitting += [
        Symbol(model, (place.span[0] + shift, place.span[1] + shift), Table(function))
        for place, function in call_places(node)
        if place.span[0] <= offset - shift <= place.span[1] and place.is_written
    ]
    return min(fitting, key=lambda each: (each.span[1] == offset, each.span[1] - each.span[0]), default=None)


def _meanings(model: str, places: QueryPlaces) -> Iterator[tuple[Place, Column | Table | Cte | Star]]:
    for reference in places.references:
        if reference.targets and reference.kind not in ("row", "natural"):
            yield reference.place, column_of(model, reference.targets[0])
    for definition in places.definitions:
        if definition.identifier:
            yield definition.identifier, column_of(model, definition)
    for table in places.tables:
        if table.table:
            yield table.place, Table(table.table)
        elif table.cte:
            yield from ((place, Cte(table.cte)) for place in (table.place, table.cte))
    yield from ((star.place, star) for star in places.stars)


def _in_tag(project: OpenProject, model: Model, text: str, offset: int) -> Symbol | None:
    tags = find_tags(text) if model.template else ()
    if (tag := next((each for each in tags if each.start <= offset < each.end), None)) is None:
        return None
    if (name := table_of_tag(project, model, tag.code)) in project.nodes and name:
        quoted = [*re.finditer(r"""(?<=['"])[\w.]+(?=['"])""", text[tag.start : tag.end])][-1:]
        span = (tag.start + quoted[0].start(), tag.start + quoted[0].end()) if quoted else (tag.start, tag.end)
        return Symbol(model, span, Table(name))
    for word in re.compile(r"[\w.]+").finditer(text, tag.start, tag.end):
        if word.start() <= offset <= word.end() and (macro := macros_of(project.config).get(word[0])):
            return Symbol(model, word.span(), macro)
    return None


def _shift(compiled: str, text: str, offset: int) -> int | None:
    """Return how much later a place is in the text than in the compiled one. None if it is in what was edited."""
    if compiled == text or offset < len(os.path.commonprefix([compiled, text])):  # noqa: RUF071
        return 0
    is_in_the_end = len(text) - offset <= len(os.path.commonprefix([compiled[::-1], text[::-1]]))  # noqa: RUF071
    return len(text) - len(compiled) if is_in_the_end else None
