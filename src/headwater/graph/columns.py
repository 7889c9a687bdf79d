"""Walks along the graph's one-hop lineage: what a column reaches, and what it is made from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from headwater.graph.fields import part_at
from headwater.graph.graph import Graph, Node
from headwater.lineage.paths import Read, reads_of
from headwater.lineage.values import ROLES, ROW_ROLES, BaseColumn, ColumnTrace, Path, RowsTrace
from headwater.sql.columns import ColumnMap, by_name

UNKNOWN = "*"
"""The name that stands for the columns that are not known."""


class Hop(Struct, frozen=True):
    """One step of lineage. An end with no column is the table's rows, and so all of its columns."""

    table: str
    column: str | None
    model: str
    model_column: str | None
    role: str
    """The name of a set; `rows`; or `depends_on`, where the SQL does not show how the model uses its parent."""


class Reach(Struct, frozen=True):
    """The result of a walk: the columns that it reached, and the hops between them."""

    columns: dict[str, list[str]]
    """For each node on the way, parents first, the columns that are. The node where the walk began is among them."""
    hops: list[Hop]


def unlisted_column(node: Node, name: str) -> ColumnTrace | None:
    """Return a column that is picked by name from those that a node's `*` stands for."""
    stars = [column for column in node.columns if column.name == UNKNOWN]
    if not stars:
        return None
    passed_on = all(star.kind == "direct" for star in stars)
    origins = {(table, name if passed_on and own == UNKNOWN else own) for star in stars for table, own in star.origins}
    return replace(stars[0], name=name, origins=tuple(sorted(origins)))


def hops_into(node: Node, column: ColumnTrace) -> Iterator[Hop]:
    """Yield the hops that are a column's own."""
    for role in ROLES:
        for table, name in getattr(column, role):
            yield Hop(table, name, node.name, column.name, role)


def shared_hops(node: Node) -> Iterator[Hop]:
    """Yield the hops that belong to all of a model's columns."""
    for role in ROW_ROLES:
        for table, name in getattr(node.rows, role):
            yield Hop(table, name, node.name, None, role)
    for parent in node.parents:
        yield Hop(parent, None, node.name, None, "rows")


def columns_read(node: Node) -> dict[str, set[str]]:
    """Return, for each parent, the columns that the node's lineage names in any role."""
    read: dict[str, set[str]] = {parent: set() for parent in node.parents}
    for hop in (*(hop for column in node.columns for hop in hops_into(node, column)), *shared_hops(node)):
        if hop.column is not None and hop.table in read:
            read[hop.table].add(hop.column)
    return read


Judge = Callable[[Read, ColumnTrace | None], bool | None]
"""Given a read and its own lineage if it has any, says yes, no, or None to have that lineage looked at."""


class ColumnFinder:
    """Looks columns up by name, without a search through a wide table each time."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._listed: dict[str, ColumnMap[ColumnTrace]] = {}

    def meant_by(self, source: BaseColumn, copied: bool = False) -> list[ColumnTrace]:
        """Return the columns that an entry of a set stands for.

        A `*` is all of them, or if `copied` the unlisted ones.
        """
        table, name = source
        node = self._graph.nodes[table]
        if table not in self._listed:
            self._listed[table] = by_name(node.columns)
        if name == UNKNOWN:
            stars = [column for column in node.columns if column.name == UNKNOWN]
            return (stars if copied and stars else list(node.columns)) or [ColumnTrace(UNKNOWN)]
        listed = self._listed[table].get(name)
        return [listed or unlisted_column(node, name) or ColumnTrace(name)]

    def part(self, read: Read) -> ColumnTrace | None:
        """Return the lineage of a path in a column. None if only the whole column's is known."""
        table, name, path = read
        return part_at(self._graph.nodes[table], self.meant_by((table, name))[0], path) if path else None

    def reaches(self, read: Read, roles: Iterable[str], judge: Judge) -> bool:
        """Tell whether `judge` finds anything in a path of a column, or in the parts that it is made from."""
        seen, waiting = {read}, [read]
        while waiting:
            read = waiting.pop()
            part = self.part(read)
            verdict = judge(read, part)
            if verdict:
                return True
            if verdict is None and part:
                further = {each for role in roles for each in reads_of(part, role)} - seen
                seen |= further
                waiting += further
        return False


def upstream(graph: Graph, start: Node, column: ColumnTrace | None = None) -> Reach:
    """Return all that can change a column, or any column of a node."""
    lookup = ColumnFinder(graph)
    wanted = [column] if column else start.columns
    needed: dict[str, dict[tuple[str, Path], ColumnTrace]] = {start.name: {(each.name, ()): each for each in wanted}}
    columns, hops = {}, []
    for node in reversed(graph.nodes.values()):
        if node.name not in needed:
            continue
        order = {each.name: position for position, each in enumerate(node.columns)}
        own = sorted(needed[node.name].values(), key=lambda each: order.get(each.name, len(order)))
        columns[node.name] = list(dict.fromkeys(each.name for each in own))
        hops += [*(hop for each in own for hop in hops_into(node, each)), *shared_hops(node)]
        for table in (*node.rows.tables, *opaque_parents(node), *(table for each in own for table in each.tables)):
            needed.setdefault(table, {})
        reads = [(read, each.name == UNKNOWN) for each in own for role in ROLES for read in reads_of(each, role)]
        reads += [(read, False) for role in ROW_ROLES for read in reads_of(node.rows, role)]
        for (table, name, path), copied in reads:
            if part := lookup.part((table, name, path)):
                needed.setdefault(table, {})[part.name, path] = part
            else:
                found = lookup.meant_by((table, name), copied=copied)
                needed.setdefault(table, {}).update(((each.name, ()), each) for each in found)
    return Reach(dict(reversed(columns.items())), hops)


def opaque_parents(node: Node) -> tuple[str, ...]:
    """Return the parents of which the node may use anything. A source's parents are the scripts that write it."""
    return node.depends_on if node.exact and node.model else node.read_parents


class _Change(Struct):
    """What has changed in one node."""

    columns: dict[str, None]
    rows: bool
    known: frozenset[str]

    def touches(self, name: str) -> bool:
        if self.rows or name in self.columns:
            return True
        if name == UNKNOWN:
            return bool(self.columns)
        return name not in self.known and any(column.lower() in (UNKNOWN, name.lower()) for column in self.columns)


def downstream(graph: Graph, start: Node, column: ColumnTrace | None = None) -> Reach:
    """Return all that a change of a column can change; with no column, a change of the node's rows."""
    changed = dict.fromkeys(each.name for each in ([column] if column else start.columns))
    changes = {start.name: _Change(changed, column is None, _known(start))}
    hops: list[Hop] = []
    lookup = ColumnFinder(graph)
    for node in graph.nodes.values():
        if not any(parent in changes for parent in node.parents):
            continue
        steps = list(_entering(node, changes, start.name, lookup))
        reached = {hop.model_column for hop in steps}
        if not steps and column is None and start.name in node.parents:
            # Only dead code names it, so no value changes, but the model would not survive its removal.
            steps = [Hop(start.name, None, node.name, None, "rows")]
        if steps:
            hops += steps
            names = [column.name for column in node.columns if None in reached or column.name in reached]
            changes[node.name] = _Change(dict.fromkeys(names), None in reached, _known(node))
    return Reach({name: list(change.columns) for name, change in changes.items()}, hops)


def _known(node: Node) -> frozenset[str]:
    return frozenset(column.name for column in node.columns)


def _entering(node: Node, changes: dict[str, _Change], start: str, lookup: ColumnFinder) -> Iterator[Hop]:
    """Yield the hops by which changes enter a node."""

    def is_changed(read: Read, part: ColumnTrace | None) -> bool | None:
        change = changes.get(read[0])
        if change is None or not change.touches(read[1]):
            return False
        if part is None or change.rows or read[0] == start:
            return True
        return any(table in changes and changes[table].rows for table in part.tables) or None

    def carries(hop: Hop, trace: ColumnTrace | RowsTrace) -> bool:
        change = changes.get(hop.table)
        if change is None:
            return False
        if hop.column is None:
            return change.rows and hop.table in node.rows.tables
        if not trace.paths:
            return change.touches(hop.column)
        reads = (read for read in reads_of(trace, hop.role) if read[:2] == (hop.table, hop.column))
        return any(lookup.reaches(read, ROLES, is_changed) for read in reads)

    for column in node.columns:
        yield from (hop for hop in hops_into(node, column) if carries(hop, column))
        for table in column.tables:
            if table in changes and changes[table].rows:
                yield Hop(table, None, node.name, column.name, "rows")
    yield from (hop for hop in shared_hops(node) if carries(hop, node.rows))
    for parent in opaque_parents(node):
        if change := changes.get(parent):
            through: list[str | None] = [None] if change.rows else [*change.columns]
            yield from (Hop(parent, name, node.name, None, "depends_on") for name in through)
