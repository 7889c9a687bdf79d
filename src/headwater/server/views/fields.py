"""What the fields of structs and JSON add to a column's path.

A page follows the hops on cards, which are between whole columns. `lineage` and `impact` follow single fields, and so
leave out some of those hops. Their walks say which, and the page leaves out the same.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from headwater.graph.columns import ColumnFinder, Hop, Reach, downstream, hops_into, shared_hops, upstream
from headwater.graph.graph import Graph, Node
from headwater.graph.origins import Composer
from headwater.lineage.values import ColumnTrace
from headwater.server.views.cards import Outflow
from headwater.workspace.index import ProjectIndex


class FieldPath(Struct, frozen=True):
    fields: tuple[str, ...] = ()
    """The paths that the column's value reads inside the columns of seeds and sources."""
    up: tuple[Hop, ...] = ()
    down: tuple[Hop, ...] = ()
    """The hops on each side that concern other fields only."""
    spared: dict[str, tuple[Outflow, ...]] = {}
    """For a table downstream, the readers that have no other hop from that column in that role."""


def reads_fields(graph: Graph) -> bool:
    """Return whether any model reads a field of a column."""
    return any(node.rows.paths or any(column.paths for column in node.columns) for node in graph.nodes.values())


def field_path(index: ProjectIndex, table: str, name: str) -> FieldPath:
    """Describe one column."""
    graph, node = index.graph, index.node(table)
    if (column := node.column(name)) is None:
        return FieldPath()
    composer, lookup, above = Composer(graph), ColumnFinder(graph), upstream(graph, node, column)
    # Parents first, to keep the recursion shallow.
    for parent, names in above.columns.items():
        composer.rows(graph.nodes[parent])
        for trace in (trace for each in names for trace in lookup.meant_by((parent, each), copied=True)):
            composer.column(graph.nodes[parent], trace)
    return _narrowed(index, node, column, tuple(sorted(composer.column(node, column).fields)))


def all_field_paths(index: ProjectIndex) -> dict[str, dict[str, FieldPath]]:
    """Describe the columns for which fields matter, by table. Only those near a struct that SQL builds are walked."""
    graph, composer = index.graph, Composer(index.graph)
    if not reads_fields(graph):
        return {}
    structs = [(node, column) for node in graph.nodes.values() for column in node.columns if column.members]
    walks = (walk(graph, node, column) for node, column in structs for walk in (upstream, downstream))
    near = {(table, name) for reach in walks for table, names in reach.columns.items() for name in names}
    found: dict[str, dict[str, FieldPath]] = {}
    for node in graph.nodes.values():
        composer.rows(node)
        for column in node.columns:
            fields = tuple(sorted(composer.column(node, column).fields))
            path = _narrowed(index, node, column, fields) if (node.name, column.name) in near else FieldPath(fields)
            if path != FieldPath():
                found.setdefault(node.name, {})[column.name] = path
    return found


def _narrowed(index: ProjectIndex, node: Node, column: ColumnTrace, fields: tuple[str, ...]) -> FieldPath:
    below = downstream(index.graph, node, column)
    down = tuple(_not_taken_down(index, below))
    used = {(hop.table, hop.column, hop.role, hop.model) for hop in below.hops}
    spared: dict[str, tuple[Outflow, ...]] = {}
    for hop in down:
        if (hop.table, hop.column, hop.role, hop.model) not in used:
            spared[hop.table] = (*spared.get(hop.table, ()), Outflow(hop.column, hop.role, (hop.model,)))
    return FieldPath(fields, tuple(_not_taken_up(index.graph, upstream(index.graph, node, column))), down, spared)


def _not_taken_up(graph: Graph, reach: Reach) -> Iterator[Hop]:
    taken = set(reach.hops)
    for table, names in reach.columns.items():
        node = graph.nodes[table]
        for column in (each for each in node.columns if each.members and each.name in names):
            yield from (hop for hop in hops_into(node, column) if hop not in taken)
            yield from (
                Hop(each, None, table, column.name, "rows") for each in column.tables if each not in reach.columns
            )


def _not_taken_down(index: ProjectIndex, reach: Reach) -> Iterator[Hop]:
    taken = set(reach.hops)
    for name in dict.fromkeys(reader for table in reach.columns for reader in index.readers[table]):
        if node := index.graph.nodes.get(name):
            own = (hop for column in node.columns if column.paths for hop in hops_into(node, column))
            hops = (*own, *(shared_hops(node) if node.rows.paths else ()))
            yield from (hop for hop in hops if hop.column in reach.columns.get(hop.table, ()) and hop not in taken)
