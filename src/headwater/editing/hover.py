"""What to say of the symbol under the pointer, in Markdown."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from headwater.editing.copies import Column, column_of, output_named, way_back
from headwater.editing.macros import MacroPlace
from headwater.editing.project import OpenProject
from headwater.editing.symbols import Cte, Symbol, Table
from headwater.graph.columns import ColumnFinder
from headwater.graph.graph import Graph, Node
from headwater.graph.tags import TagFlow, declared_tags
from headwater.lineage.places import Definition, Star
from headwater.lineage.values import BaseColumn
from headwater.wording import first_few

_MOST_LISTED = 40
_MOST_ORIGINS = 8


def hover(project: OpenProject, symbol: Symbol) -> str:
    """Describe a symbol from what is in memory."""
    lines: Iterable[str] = ()
    match symbol.meaning:
        case Column() as column:
            lines = _of_column(project, symbol, column)
        case Table(name) if name in project.nodes:
            node = project.node(name)
            columns = [_typed(each.name, node.type_of(each)) for each in node.columns]
            function = node.model and node.model.function
            takes = f"({', '.join(each.name or each.type for each in function.parameters)})" if function else ""
            lines = f"**{name}{takes}** ({node.materialized})", node.description or "", first_few(columns, _MOST_LISTED)
        case Cte(place):
            name = symbol.model.text[slice(*place.span)]
            own = [
                each for each in symbol.places.definitions if (each.relation or "").lower() == name.strip('"`').lower()
            ]
            lines = f"**{name}** (CTE)", _listed(own)
        case Star(_, definitions):
            lines = [_listed(definitions)]
        case MacroPlace(signature, position):
            lines = f"`{signature}`", f"A macro in {position.file}"
    return project.without_secrets("\n\n".join(filter(None, lines)))


def _of_column(project: OpenProject, symbol: Symbol, column: Column) -> Iterator[str]:
    *_, first = way_back(project, column)
    table = None if first.definition else project.nodes.get(first.table)
    if table and not (table.column(first.name) or table.column("*")):
        return
    stored = _as_stored(project, symbol, column)
    node = project.node(stored.table) if stored else None
    found = node and stored and node.column(stored.name)
    if node and found:
        yield f"**{node.name}.{found.name}**" + (f": `{type_}`" if (type_ := node.type_of(found)) else "")
        yield node.column_descriptions.get(found.name, "")
        direct, own = list(found.origins), [(node.name, found.name)]
    else:
        relation = column.definition.relation if column.definition else column.table
        yield f"**{'.'.join(filter(None, (relation, column.name)))}**"
        direct = own = sorted(_read_by(symbol, column.definition, set())) if column.definition else []
    direct, own = ([each for each in columns if each[0] in project.nodes] for columns in (direct, own))
    graph = project.graph_of(table for table, _ in (*direct, *own)) if project.compiler.has_tags else Graph(nodes={})
    flows = {tag: TagFlow(graph, tag) for tag in declared_tags(graph)}
    if tags := [tag for tag, flow in flows.items() if any(map(flow.carrying, own))]:
        yield f"Tags: {', '.join(f'`{tag}`' for tag in tags)}"
    if direct:
        yield f"From: {_names(direct)}"
    if (origins := _first_origins(project.nodes, direct)) and origins != sorted(direct):
        yield f"Origins: {_names(origins)}"


def _as_stored(project: OpenProject, symbol: Symbol, column: Column) -> Column | None:
    """Return the column of a table that is the same as this one: the model's own that it becomes, or one it copies."""
    if column.definition is None:
        return column if column.table in project.nodes else None
    for target in output_named(symbol.places, column.name):
        for each in way_back(project, column_of(column.table, target)):
            if each.definition is column.definition:
                return Column(column.table, column.name)
            if each.definition is None:
                break
    return next(
        (each for each in way_back(project, column) if not each.definition and each.table in project.nodes), None
    )


def _read_by(symbol: Symbol, definition: Definition, seen: set[Definition]) -> set[BaseColumn]:
    """Return the columns of tables that a select item reads, through the model's CTEs."""
    start, end = definition.item.span
    inside = (each for each in symbol.places.references if start <= each.place.span[0] < end)
    found: set[BaseColumn] = set()
    seen.add(definition)
    for target in definition.copies or [target for reference in inside for target in reference.targets]:
        if not isinstance(target, Definition):
            found.add((target.table, target.name))
        elif target not in seen:
            found |= _read_by(symbol, target, seen)
    return found


def _first_origins(nodes: dict[str, Node], columns: list[BaseColumn]) -> list[BaseColumn]:
    """Return the columns of seeds and sources that these come from."""
    finder, waiting, seen = ColumnFinder(Graph(nodes=nodes)), list(columns), set(columns)
    first = set()
    for column in waiting:
        origins = {origin for each in finder.meant_by(column) for origin in each.origins if origin[0] in nodes}
        first |= set() if origins else {column}
        waiting += origins - seen
        seen |= origins
    return sorted(first)


def _names(columns: Iterable[BaseColumn]) -> str:
    return first_few([f"`{table}.{name}`" for table, name in columns], _MOST_ORIGINS)


def _listed(definitions: Iterable[Definition]) -> str:
    return first_few(list(dict.fromkeys(f"`{each.name}`" for each in definitions)), _MOST_LISTED)


def _typed(name: str, type_: str | None) -> str:
    return f"`{name}` {type_}" if type_ else f"`{name}`"
