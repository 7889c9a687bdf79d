"""Picks a few real rows from a model's parents, such that they join and the model gives a result.

A pool of rows is read from each parent, keeping those that match the parents read before. The pool is then halved for
as long as the model, run on one half, still gives rows.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from headwater.engines.protocol import unless_refused
from headwater.errors import error
from headwater.files.sources.read import read_source_sql
from headwater.graph.columns import UNKNOWN, columns_read
from headwater.graph.graph import Node
from headwater.lineage.values import BaseColumn
from headwater.planner.warehouse_state import WarehouseState
from headwater.sql.columns import spellings
from headwater.unit_tests.draft_yaml import Values
from headwater.unit_tests.join_columns import Link
from headwater.workspace.locations import shown_at, warehouse_of, warn_if_only_prod
from headwater.workspace.workspace import Workspace

Tables = dict[str, list[Values]]

_POOL = 400
"""How many rows of the first parent are searched for a few that give a result."""
_FEW = 3
_MATCHES = 2
"""How many rows of another parent are kept for each row that they join."""


class RowSampler:
    """Reads rows of a model's parents, each after one that it joins, and only those that match."""

    def __init__(self, workspace: Workspace, node: Node, joined: list[Link]) -> None:
        self._session = workspace.engines.session(node.runs_at)
        self._read = columns_read(node)
        self._is_exact = node.exact
        warehouse, named = warehouse_of(workspace), {name for _, name in node.bindings}
        warn_if_only_prod(workspace, warehouse)
        parents = (workspace.graph.nodes[name] for name in node.parents if name in named)
        self._table_sql_by_name = {
            each.name: _table_sql(workspace, warehouse, each, node)
            for each in parents
            if each.materialized != "function"
        }
        self._links = [link for link in joined if all(table in self._table_sql_by_name for table, _ in link)]
        self._columns = {
            table: spellings(column.name for column in self._session.describe(f"SELECT * FROM {table_sql}"))
            for table, table_sql in self._table_sql_by_name.items()
        }

    def pool(self) -> Tables:
        """Read the pool of rows, by parent."""
        tables: Tables = {}
        while left := [name for name in self._table_sql_by_name if name not in tables]:
            linked = (own[0] for own, other in self._links if own[0] in left and other[0] in tables)
            table = next(linked, left[0])
            tables[table] = self._rows(table, tables)
        return tables

    def _rows(self, table: str, earlier: Tables) -> list[Values]:
        own_links = [(self._quoted(own), other) for own, other in self._links if own[0] == table]
        matching = [f"{own} IN ({self._values(other, earlier)})" for own, other in own_links if other[0] in earlier]
        matched = [
            f"{own} IN (SELECT {self._quoted(other)} FROM {self._table_sql_by_name[other[0]]} AS headwater_other)"
            for own, other in own_links
            if other[0] not in earlier
        ]
        limit = _POOL * _MATCHES**2 if matching else _POOL
        # Rows that a later parent matches make the better test, but there may be none.
        for conditions in ([*matching, *matched], matching):
            # A model may cast or compute before it joins, and the columns themselves then do not compare.
            with unless_refused():
                if rows := self._select(table, conditions, limit):
                    return rows
        return self._select(table, [], limit)

    def _select(self, table: str, conditions: list[str], limit: int) -> list[Values]:
        read = spellings(self._read[table])
        takes_all = UNKNOWN in read or not self._is_exact
        names = [name for name in self._columns[table] if takes_all or name in read]
        items, where = ", ".join(map(self._session.quote, names)) or "1", " AND ".join(conditions) or "1 = 1"
        found = self._session.query(
            f"SELECT {items} FROM {self._table_sql_by_name[table]} AS headwater_own WHERE {where} LIMIT {limit}"
        )
        return [dict(zip(map(str.lower, names), row, strict=False)) for row in found.rows]

    def _quoted(self, column: BaseColumn) -> str:
        return self._session.quote(self._columns[column[0]].get(column[1], column[1]))

    def _values(self, column: BaseColumn, tables: Tables) -> str:
        values = {str(value) for row in tables[column[0]] if (value := row.get(column[1].lower())) is not None}
        return ", ".join(map(self._session.literal, sorted(values))) or "NULL"


def _table_sql(workspace: Workspace, warehouse: WarehouseState, node: Node, reader: Node) -> str:
    """Return the SQL that names a parent in a FROM clause."""
    if not warehouse.inventory.are_joined(node.stored_at, reader.runs_at):
        raise error(f"{reader.name} reads {node.name} from another connection", hint="write this test by hand")
    if node.source and node.source.path:
        return read_source_sql(workspace.config.root, node.source)
    relation = shown_at(warehouse, node.name) if node.model else warehouse.inventory.find(node.address)
    if relation is None:
        raise error(f"the source {node.name} is not in the warehouse", hint="a draft needs real rows; write it by hand")
    return workspace.engines.session(relation.site).qualify(relation)


def fewest_rows(pool: Tables, joined: list[Link], gives_rows: Callable[[Tables], bool]) -> Tables:
    """Halve the pool for as long as one half still gives a result."""
    size = max((len(rows) for rows in pool.values()), default=0)
    # The first rows mostly do, and a trial costs in step with its rows.
    starts = (range(count) for count in (_FEW, _POOL // 16) if count < size)
    indexes = next((each for each in starts if gives_rows(_part(pool, joined, each))), range(min(size, _POOL)))
    while len(indexes) > _FEW:
        middle = max(_FEW, len(indexes) // 2)
        halves = (indexes[:middle], indexes[-middle:] if len(indexes) <= 2 * middle else indexes[middle:])
        half = next((half for half in halves if gives_rows(_part(pool, joined, half))), None)
        if half is None:
            indexes = indexes if len(indexes) <= _FEW**2 else indexes[:_FEW]
            break
        indexes = half
    return _part(pool, joined, indexes)


def _part(pool: Tables, joined: list[Link], indexes: range) -> Tables:
    """Return these rows of the first parent, and of each other parent the rows that join them."""
    part: Tables = {}
    for table, rows in pool.items():
        own_links = [(own[1].lower(), other) for own, other in joined if own[0] == table and other[0] in part]
        wanted = [{str(row.get(name.lower())) for row in part[other]} for _, (other, name) in own_links]
        matches, seen = [], Counter[tuple[str, ...]]()
        for row in rows if own_links else ():
            key = tuple(str(row.get(name)) for name, _ in own_links)
            seen[key] += 1
            if seen[key] <= _MATCHES and all(value in values for value, values in zip(key, wanted, strict=True)):
                matches.append(row)
        part[table] = matches or rows[indexes.start : indexes.stop] or rows[:_FEW]
    return part
