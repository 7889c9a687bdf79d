"""One-hop lineage followed through every model, down to seeds and sources, as if the models were nested views."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from headwater.graph.columns import UNKNOWN, ColumnFinder
from headwater.graph.graph import Graph, Node
from headwater.lineage.values import ROW_ROLES, BaseColumns, ColumnKind, ColumnTrace, RowsTrace

ColumnNames = frozenset[str]
NamesByRole = tuple[ColumnNames, ...]
"""One set for each of `ROW_ROLES`."""

_NONE: ColumnNames = frozenset()
_NO_ROWS: NamesByRole = (_NONE,) * len(ROW_ROLES)


class Composed(Struct, frozen=True):
    """A column in terms of base columns."""

    kind: ColumnKind
    origins: ColumnNames
    aggregates: ColumnNames = _NONE
    window: ColumnNames = _NONE
    own: NamesByRole = _NO_ROWS


class Composer:
    """Follows columns down to base columns, and remembers each. Ask for parents first, to keep recursion shallow."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._lookup = ColumnFinder(graph)
        self._columns: dict[tuple[str, str, BaseColumns], Composed] = {}
        self._rows: dict[str, NamesByRole] = {}

    def rows(self, node: Node) -> NamesByRole:
        """Return what shapes the node's rows."""
        if node.name not in self._rows:
            self._rows[node.name] = self._row_sets(node.rows, [])
        return self._rows[node.name]

    def column(self, node: Node, column: ColumnTrace) -> Composed:
        """Return a column in terms of the columns of seeds and sources."""
        # A name that is picked through a chain of `*` is listed by none of them, so nobody has asked for it yet.
        waiting = [] if _key(node, column) in self._columns else [(node, column)]
        while waiting:
            reader, trace = waiting[-1]
            origins = self._meant_by(trace.origins, copied=trace.name == UNKNOWN) if _is_derived(reader) else ()
            if new := [origin for origin in origins if _key(*origin) not in self._columns]:
                waiting += new
            elif _key(*waiting.pop()) not in self._columns:
                self._columns[_key(reader, trace)] = self._compose(reader, trace)
        return self._columns[_key(node, column)]

    def _compose(self, node: Node, column: ColumnTrace) -> Composed:
        if not _is_derived(node) or (column.kind == "direct" and not column.origins):
            return Composed("direct", frozenset([f"{node.name}.{column.name}"]))
        values = self._sources(column.origins, copied=column.name == UNKNOWN)
        keys = self._sources(column.window)
        aggregated = self._sources(column.aggregates)
        window = _union([*(value.window for value in values), *_used(keys)])
        return Composed(
            kind=_kind(column, {value.kind for value in values}, window),
            origins=_union(value.origins for value in values),
            aggregates=_union([*(value.aggregates for value in values), *(value.origins for value in aggregated)]),
            window=window,
            own=self._row_sets(column, values + keys),
        )

    def _row_sets(self, trace: ColumnTrace | RowsTrace, inputs: list[Composed]) -> NamesByRole:
        """Return the base columns in each row-shaping role.

        A column that a clause uses takes the clause's role, and the sets that were its own keep theirs.
        """
        by_role = [self._sources(getattr(trace, role)) for role in ROW_ROLES]
        inherited = [source.own for sources in (inputs, *by_role) for source in sources]
        inherited += [self.rows(self._graph.nodes[table]) for table in trace.tables]
        inherited = [sets for sets in inherited if sets is not _NO_ROWS]
        if not inherited and not any(by_role):
            return _NO_ROWS
        return tuple(
            _union([*_used(sources), *(sets[index] for sets in inherited)]) for index, sources in enumerate(by_role)
        )

    def _sources(self, sources: BaseColumns, copied: bool = False) -> list[Composed]:
        return [self.column(node, column) for node, column in self._meant_by(sources, copied)]

    def _meant_by(self, sources: BaseColumns, copied: bool) -> list[tuple[Node, ColumnTrace]]:
        nodes = self._graph.nodes
        return [(nodes[source[0]], column) for source in sources for column in self._lookup.meant_by(source, copied)]


def _is_derived(node: Node) -> bool:
    return node.model is not None and node.model.language != "seed"


def _key(node: Node, column: ColumnTrace) -> tuple[str, str, BaseColumns]:
    return node.name, column.name, column.origins


def _used(sources: list[Composed]) -> list[ColumnNames]:
    return [names for source in sources for names in (source.origins, source.window)]


def _union(sets: Iterable[ColumnNames]) -> ColumnNames:
    """Unite sets. A single one is shared and not copied, since most columns are copies of their parent's."""
    filled = [names for names in sets if names]
    return filled[0] if len(filled) == 1 else _NONE.union(*filled)


def _kind(column: ColumnTrace, of_origins: set[ColumnKind], window: ColumnNames) -> ColumnKind:
    if column.kind == "aggregated" or "aggregated" in of_origins:
        return "aggregated"
    if of_origins == {"constant"} and not window:
        return "constant"
    return column.kind if of_origins <= {"direct"} else "transformed"
