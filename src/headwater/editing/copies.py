"""Follows a column for as long as it keeps its name: through bare names and stars, CTEs and models."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator

from msgspec import Struct

from headwater.analysis.places import model_places
from headwater.editing.project import OpenProject
from headwater.graph.graph import Graph, Node
from headwater.lineage.places import Definition, QueryPlaces, TableColumn, Target

Roots = Callable[[QueryPlaces], list[Definition]]
"""Picks, in one rendering of a model, the definitions that a walk starts from."""


class Column(Struct, frozen=True):
    """A column of a table, or of a query inside a model."""

    table: str
    name: str
    definition: Definition | None = None
    """None for the table's own column."""


class Reached(Struct, frozen=True):
    """What has the name in one rendering of a model."""

    model: str
    places: QueryPlaces
    roots: list[Definition]
    targets: set[Target]
    """Those of its definitions, and of the columns that it reads."""


class Copies(Struct, frozen=True):
    """All that a column's name reaches."""

    name: str
    tables: list[str]
    """Those that have the column, parents first."""
    renderings: list[Reached]
    unread: list[str]
    """The readers of those tables whose SQL is not read, or does not parse."""


def places_of(project: OpenProject, name: str) -> tuple[QueryPlaces, ...]:
    node = project.node(name)
    return model_places(Graph(nodes={parent: project.nodes[parent] for parent in node.parents} | {name: node}), name)


def declares_columns(node: Node) -> bool:
    """Tell whether it is a function whose columns get their names from its RETURNS TABLE, and not from its query."""
    return bool(node.model and node.model.function and node.model.function.columns)


def column_of(model: str, target: Target) -> Column:
    """Return the column that a target in a model is."""
    return Column(target.table, target.name) if isinstance(target, TableColumn) else Column(model, target.name, target)


def output_named(places: QueryPlaces, name: str) -> list[Target]:
    return [target for targets in places.output for target in targets if target.name.lower() == name.lower()]


def way_back(project: OpenProject, column: Column) -> Iterator[Column]:
    """Yield a column and then each that it takes its name from, as far as the one that is given it."""
    seen: set[object] = set()
    while (key := (column.table, column.definition and column.definition.item)) not in seen:
        seen.add(key)
        yield column
        if column.definition:
            earlier = column.definition.copies if column.definition.kind in ("name", "star") else ()
        elif column.table in project.nodes and not declares_columns(project.nodes[column.table]):
            first = places_of(project, column.table)[:1]
            earlier = tuple(target for places in first for target in output_named(places, column.name))
        else:
            return
        if not earlier or earlier[0].name.lower() not in (column.name.lower(), "*"):
            return
        found = column_of(column.table, earlier[0])
        column = Column(found.table, column.name, found.definition)


def same_as(definition: Definition) -> Roots:
    """Return what finds a definition again in each rendering."""
    key = definition.item, definition.name, definition.relation
    return lambda places: [each for each in places.definitions if (each.item, each.name, each.relation) == key]


def copies_of(project: OpenProject, table: str, name: str, roots: Roots | None) -> Copies:
    """Follow a name down from some definitions in a model, or without `roots` from a table's own column."""
    tables, depths = dict[str, None](), project.compiler.depths
    renderings, unread = list[Reached](), list[str]()
    waiting, seen = [(0, table)], {table}
    while waiting:
        _, model = heapq.heappop(waiting)
        queries = places_of(project, model)
        if model == table and roots is None:
            tables[model] = None
        elif not queries:
            unread.append(model)
        starts = [roots(places) if roots and model == table else [] for places in queries]
        # Twice, as a model that gives the column may read it back from its own table.
        for _ in range(2):
            found = [_reached(model, *each, name, tables) for each in zip(queries, starts, strict=True)]
            is_given = any(each.targets.intersection(output_named(each.places, name)) for each in found)
            if is_given and not declares_columns(project.nodes[model]):
                tables[model] = None
        renderings += found
        for reader in set(project.readers(model)) - seen if model in tables else ():
            seen.add(reader)
            heapq.heappush(waiting, (depths[reader], reader))
    return Copies(name, list(tables), renderings, unread)


def _reached(model: str, places: QueryPlaces, roots: list[Definition], name: str, tables: dict[str, None]) -> Reached:
    read = (
        *(target for reference in places.references for target in reference.targets),
        *(target for definition in places.definitions for target in definition.copies),
        *(target for targets in places.output for target in targets),
    )
    name, targets = name.lower(), set[Target](roots)
    targets.update(
        each for each in read if isinstance(each, TableColumn) and each.table in tables and each.name.lower() == name
    )
    passing = {each: each.copies for each in places.definitions if each.kind in ("name", "star")}
    # The item of a star's REPLACE has to keep the name of the column that it replaces.
    replaced = {each.place: each.targets for each in places.references if each.kind == "replace"}
    passing |= {each: replaced[each.identifier] for each in places.definitions if each.identifier in replaced}
    passing = {each: copied for each, copied in passing.items() if each.name.lower() == name}
    while added := [each for each, copied in passing.items() if each not in targets and targets.intersection(copied)]:
        targets.update(added)
    return Reached(model, places, roots, targets)
