"""Goes from a symbol to its definition, and to all its uses."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from headwater.analysis.places import call_places
from headwater.editing.copies import Column, copies_of, places_of, same_as, way_back
from headwater.editing.macros import MacroPlace
from headwater.editing.mentions import column_mentions, table_mentions
from headwater.editing.project import OpenProject
from headwater.editing.symbols import Cte, Symbol, Table
from headwater.errors import HeadwaterError, Position
from headwater.graph.tags import column_position, declaration_position
from headwater.lineage.places import Place, Star
from headwater.sql.text import Span


def definition(project: OpenProject, symbol: Symbol) -> Position | None:
    """Return where a symbol is defined. For a column that is the nearest select item that is not a `*`."""
    match symbol.meaning:
        case Column() as column:
            way = list(way_back(project, column))
            named = (each for each in way if each.definition and each.definition.kind != "star")
            return _column_position(project, next(named, way[-1]))
        case Table(name):
            return _table_position(project, name)
        case Cte(place):
            return _in_model(project, symbol.model.name, place)
        case MacroPlace(_, position):
            return position
    return None


def references(project: OpenProject, symbol: Symbol, *, with_definition: bool = True) -> list[Position]:
    """Return each use in the project. Those of a column are followed for as long as it keeps its name."""
    found: list[Position | None] = []
    own = definition(project, symbol)
    match symbol.meaning:
        case Column() as column:
            *_, root = way_back(project, column)
            own = _column_position(project, root)
            found += _column_uses(project, root) if root.table in project.nodes else ()
        case Table(name):
            for reader in project.readers(name):
                tables = (table for places in places_of(project, reader) for table in places.tables)
                found += [_in_model(project, reader, table.place) for table in tables if table.table == name]
                calls = call_places(project.node(reader))
                found += [_in_model(project, reader, place) for place, function in calls if function == name]
            found += [_in_file(project, each.path, each.span) for each in table_mentions(project, name, calls=False)]
        case Cte(place):
            tables = (table for table in symbol.places.tables if table.cte == place)
            found += [_in_model(project, symbol.model.name, table.place) for table in tables]
        case Star() | MacroPlace():
            return []
    positions = {each for each in (*found, own if with_definition else None) if each}
    return sorted(positions, key=lambda each: (each.file, each.line, each.column))


def _column_uses(project: OpenProject, root: Column) -> Iterator[Position]:
    copies = copies_of(project, root.table, root.name, same_as(root.definition) if root.definition else None)
    for each in copies.renderings:
        for reference in each.places.references:
            if each.targets.intersection(reference.targets):
                yield _in_model(project, each.model, reference.place)
    for mention in column_mentions(project, copies.tables, root.name):
        yield _in_file(project, mention.path, mention.span)


def _column_position(project: OpenProject, column: Column) -> Position | None:
    if column.definition:
        return _in_model(project, column.table, column.definition.identifier or column.definition.item)
    if (node := project.nodes.get(column.table)) is None:
        return None
    if node.model and node.model.language == "seed":
        with suppress(HeadwaterError):
            if span := header_span(project.config.read_text(node.model.path), column.name):
                return _in_file(project, node.model.path, span)
        return Position(node.model.path)
    if node.source and node.source.position is None:
        return None
    if node.source and project.config.is_dbt_project:
        return node.source.position
    return column_position(node, column.name, project.config)


def header_span(text: str, name: str) -> Span | None:
    """Return where the first line of a delimited file names a column."""
    cell = rf"(?:^|[,;|\t])\s*\"?({re.escape(name)})\"?\s*(?=[,;|\t]|$)"
    found = re.search(cell, text.partition("\n")[0], re.IGNORECASE)
    return found.span(1) if found else None


def _table_position(project: OpenProject, name: str) -> Position | None:
    if (node := project.nodes.get(name)) is None or node.model:
        return Position(node.model.path) if node and node.model else None
    if node.source is None or node.source.position is None or project.config.is_dbt_project:
        return node.source.position if node.source else None
    return declaration_position(node, project.config)


def _in_model(project: OpenProject, name: str, place: Place) -> Position:
    model = project.node(name).model
    assert model is not None
    return Position.at(model.path, model.text, *place.span)


def _in_file(project: OpenProject, path: str, span: Span) -> Position:
    return Position.at(path, project.config.read_text(path), *span)
