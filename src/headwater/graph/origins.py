"""One-hop lineage followed through every model, down to seeds and sources, as if the models were nested views."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from headwater.graph.columns import UNKNOWN, ColumnFinder
from headwater.graph.fields import part_at
from headwater.graph.graph import Graph, Node
from headwater.lineage.paths import reads_of
from headwater.lineage.values import ROW_ROLES, BaseColumns, ColumnKind, ColumnTrace, Path, RowsTrace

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
    fields: ColumnNames = _NONE
    """The paths that its value reads inside base columns."""


_Part = tuple[Node, ColumnTrace, Path]
_Key = tuple[str, str, BaseColumns, Path]


class Composer:
    """Follows columns down to base columns, and remembers each. Ask for parents first, to keep recursion shallow."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._lookup = ColumnFinder(graph)
        self._columns: dict[_Key, Composed] = {}
        self._rows: dict[str, NamesByRole] = {}

    def rows(self, node: Node) -> NamesByRole:
        """Return what shapes the node's rows."""
        if node.name not in self._rows:
            self._rows[node.name] = self._row_sets(node.rows, [])
        return self._rows[node.name]

    def column(self, node: Node, column: ColumnTrace) -> Composed:
        """Return a column in terms of the columns of seeds and sources."""
        return self._part((node, column, ()))

    def _part(self, part: _Part) -> Composed:
        # A path, or a name that is picked through a chain of `*`, is listed by no node, so nobody has asked for it yet.
        waiting = [] if _key(*part) in self._columns else [part]
        while waiting:
            reader, whole, path = waiting[-1]
            trace = (path and part_at(reader, whole, path)) or whole
            origins = self._meant_by(trace, "origins") if _is_derived(reader) else ()
            if new := [origin for origin in origins if _key(*origin) not in self._columns]:
                waiting += new
            elif _key(*waiting.pop()) not in self._columns:
                self._columns[_key(reader, whole, path)] = self._compose(reader, trace, path)
        return self._columns[_key(*part)]

    def _compose(self, node: Node, column: ColumnTrace, path: Path) -> Composed:
        if not _is_derived(node) or (column.kind == "direct" and not column.origins):
            name = f"{node.name}.{column.name}"
            return Composed("direct", frozenset([name]), fields=frozenset([".".join((name, *path))]) if path else _NONE)
        values, keys, aggregated = (self._sources(column, role) for role in ("origins", "window", "aggregates"))
        window = _union([*(value.window for value in values), *_used(keys)])
        return Composed(
            kind=_kind(column, {value.kind for value in values}, window),
            origins=_union(value.origins for value in values),
            aggregates=_union([*(value.aggregates for value in values), *(value.origins for value in aggregated)]),
            window=window,
            own=self._row_sets(column, values + keys),
            fields=_union(value.fields for value in values),
        )

    def _row_sets(self, trace: ColumnTrace | RowsTrace, inputs: list[Composed]) -> NamesByRole:
        """Return the base columns in each row-shaping role.

        A column that a clause uses takes the clause's role, and the sets that were its own keep theirs.
        """
        by_role = [self._sources(trace, role) for role in ROW_ROLES]
        inherited = [source.own for sources in (inputs, *by_role) for source in sources]
        inherited += [self.rows(self._graph.nodes[table]) for table in trace.tables]
        inherited = [sets for sets in inherited if sets is not _NO_ROWS]
        if not inherited and not any(by_role):
            return _NO_ROWS
        return tuple(
            _union([*_used(sources), *(sets[index] for sets in inherited)]) for index, sources in enumerate(by_role)
        )

    def _sources(self, trace: ColumnTrace | RowsTrace, role: str) -> list[Composed]:
        return list(map(self._part, self._meant_by(trace, role))) if getattr(trace, role) else []

    def _meant_by(self, trace: ColumnTrace | RowsTrace, role: str) -> list[_Part]:
        copied = role == "origins" and isinstance(trace, ColumnTrace) and trace.name == UNKNOWN
        return [
            (self._graph.nodes[table], column, path)
            for table, name, path in reads_of(trace, role)
            for column in self._lookup.meant_by((table, name), copied)
        ]


def _is_derived(node: Node) -> bool:
    return node.model is not None and node.model.language != "seed"


def _key(node: Node, column: ColumnTrace, path: Path) -> _Key:
    return node.name, column.name, column.origins, path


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
