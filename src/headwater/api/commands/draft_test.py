"""Drafts a unit test from real rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from headwater.api.commands.test import benches
from headwater.engines.protocol import ConnectionLostError, EngineError
from headwater.engines.registry import in_memory_session
from headwater.errors import error, refuse_errors
from headwater.files.sources.read import read_source_sql
from headwater.graph.columns import UNKNOWN, columns_read
from headwater.graph.graph import Graph, Node
from headwater.graph.tags import Flow
from headwater.lineage.values import BaseColumn
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.model import Model
from headwater.project.secrets import looks_secret, redact
from headwater.project.settings.config import Config
from headwater.project.settings.fields import entries
from headwater.project.settings.yaml import parse_yaml
from headwater.project.unit_tests import unit_test
from headwater.sql.types import family
from headwater.unit_tests.clock import run_values
from headwater.unit_tests.compare import in_order
from headwater.unit_tests.draft_yaml import StandIns, Values, as_yaml
from headwater.unit_tests.join_columns import Link, links
from headwater.unit_tests.run import Result, Trial, sql_model
from headwater.workspace.locations import model_named, shown_at, warehouse_of, warn_if_only_prod
from headwater.workspace.workspace import Workspace

Tables = dict[str, list[Values]]

_POOL = 400
"""How many rows of the first parent are searched for a few that give a result."""
_FEW = 3
_MATCHES = 2
"""How many rows of another parent are kept for each row that they join."""


def draft_test(workspace: Workspace, name: str, now: datetime | None) -> str:
    node, config, now = model_named(workspace, name), workspace.config, now or datetime.now(UTC)
    model = sql_model(node, None)
    refuse_errors([problem for problem in workspace.problems([node.name]) if problem.model != node.name])
    joined = links(node, model)
    pool = _Sampler(workspace, workspace.graph, node, joined).pool()
    pool = _with_stand_ins(pool, _personal(workspace.graph, node, joined))
    variables = _variables(node, model, config, now)

    def written(given: Tables, expect: Sequence[Values] = ()) -> str:
        return as_yaml(f"{model.table}_from_real_rows", node.name, variables, given, expect)

    with benches(workspace) as made:

        def result_of(given: Tables) -> Result:
            [test] = map(unit_test, entries(parse_yaml("<draft>", written(given))).values())
            with in_memory_session(config.root, config.timezone) as session:
                return Trial(session, made.for_test(test), node, test, now).result()

        given = _few(pool, joined, lambda tables: bool(result_of(tables).rows))
        text = written(given, _expected(node, result_of(given)))
    if redact(text, config) != text:
        raise error(f"the rows of {node.name} hold a secret, so no test is drafted", hint="write this one by hand")
    return text


class _Sampler:
    """Reads rows of a model's parents, each after one that it joins, and only those that match."""

    def __init__(self, workspace: Workspace, graph: Graph, node: Node, joined: list[Link]) -> None:
        self._session = workspace.engines.session(node.runs_at)
        self._links = joined
        self._read = columns_read(node)
        self._is_exact = node.exact
        warehouse, named = warehouse_of(workspace), {name for _, name in node.bindings}
        warn_if_only_prod(workspace, warehouse)
        self._places = {
            name: _place(workspace, warehouse, graph.nodes[name], node) for name in node.parents if name in named
        }
        self._columns = {
            table: {column.name.lower(): column.name for column in self._session.describe(f"SELECT * FROM {place}")}
            for table, place in self._places.items()
        }

    def pool(self) -> Tables:
        tables: Tables = {}
        while left := [name for name in self._places if name not in tables]:
            linked = (own[0] for own, other in self._links if own[0] in left and other[0] in tables)
            table = next(linked, left[0])
            tables[table] = self._rows(table, tables)
        return tables

    def _rows(self, table: str, earlier: Tables) -> list[Values]:
        own_links = [(self._quoted(own), other) for own, other in self._links if own[0] == table]
        matching = [f"{own} IN ({self._values(other, earlier)})" for own, other in own_links if other[0] in earlier]
        matched = [
            f"{own} IN (SELECT {self._quoted(other)} FROM {self._places[other[0]]} AS other)"
            for own, other in own_links
            if other[0] not in earlier
        ]
        limit = _POOL * _MATCHES**2 if matching else _POOL
        # Rows that a later parent matches make the better test, but there may be none.
        for conditions in ([*matching, *matched], matching):
            try:
                if rows := self._select(table, conditions, limit):
                    return rows
            except ConnectionLostError:
                raise
            except EngineError:
                continue  # The model casts or computes before it joins, so the columns themselves do not compare.
        return self._select(table, [], limit)

    def _select(self, table: str, conditions: list[str], limit: int) -> list[Values]:
        read = {name.lower() for name in self._read[table]}
        takes_all = UNKNOWN in read or not self._is_exact
        names = [name for folded, name in self._columns[table].items() if takes_all or folded in read]
        items, where = ", ".join(map(self._session.quote, names)) or "1", " AND ".join(conditions) or "1 = 1"
        found = self._session.query(f"SELECT {items} FROM {self._places[table]} AS own WHERE {where} LIMIT {limit}")
        return [dict(zip(map(str.lower, names), row, strict=False)) for row in found.rows]

    def _quoted(self, column: BaseColumn) -> str:
        return self._session.quote(self._columns[column[0]].get(column[1].lower(), column[1]))

    def _values(self, column: BaseColumn, tables: Tables) -> str:
        values = {str(value) for row in tables[column[0]] if (value := row.get(column[1].lower())) is not None}
        return ", ".join(map(self._session.literal, sorted(values))) or "NULL"


def _place(workspace: Workspace, warehouse: WarehouseState, node: Node, reader: Node) -> str:
    if not warehouse.inventory.are_joined(node.stored_at, reader.runs_at):
        raise error(f"{reader.name} reads {node.name} from another connection", hint="write this test by hand")
    if node.source and node.source.path:
        return read_source_sql(workspace.config.root, node.source)
    relation = shown_at(warehouse, node.name) if node.model else warehouse.inventory.find(node.address)
    if relation is None:
        raise error(f"the source {node.name} is not in the warehouse", hint="a draft needs real rows; write it by hand")
    return workspace.engines.session(relation.site).qualify(relation)


def _personal(graph: Graph, node: Node, joined: list[Link]) -> Callable[[str, str], bool]:
    """Whether a parent's column holds personal data. So does one that is joined to it, or that the model tags."""
    flow = Flow(graph, "pii")
    tagged_here = (name for name, arrival in flow.carried.get(node.name, {}).items() if arrival.previous is None)
    columns = (node.column(name) or node.column(UNKNOWN) for name in tagged_here)
    hidden = {(table, name.lower()) for column in columns if column for table, name in column.origins}

    def is_personal(table: str, name: str) -> bool:
        return bool({(table, name.lower()), (table, UNKNOWN)} & hidden or flow.carrying((table, name)))

    for _ in joined:
        hidden.update([(table, name.lower()) for own, (table, name) in joined if is_personal(*own)])
    return is_personal


def _with_stand_ins(pool: Tables, is_personal: Callable[[str, str], bool]) -> Tables:
    stand_ins = StandIns()
    return {
        table: [{name: stand_ins.of(v) if is_personal(table, name) else v for name, v in row.items()} for row in rows]
        for table, rows in pool.items()
    }


def _few(pool: Tables, joined: list[Link], gives_rows: Callable[[Tables], bool]) -> Tables:
    """Halve the pool for as long as one half still gives a result."""
    size = max((len(rows) for rows in pool.values()), default=0)
    places = range(min(size, _POOL))
    while len(places) > _FEW:
        middle = max(_FEW, len(places) // 2)
        halves = (places[:middle], places[-middle:] if len(places) <= 2 * middle else places[middle:])
        half = next((each for each in halves if gives_rows(_part(pool, joined, each))), None)
        if half is None:
            places = places if len(places) <= _FEW**2 else places[:_FEW]
            break
        places = half
    return _part(pool, joined, places)


def _part(pool: Tables, joined: list[Link], places: range) -> Tables:
    """These rows of the first parent, and of each other one the rows that join them."""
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
        part[table] = matches or rows[places.start : places.stop] or rows[:_FEW]
    return part


def _variables(node: Node, model: Model, config: Config, now: datetime) -> dict[str, Any]:
    """All that the result depends on besides the rows, so that the test still passes tomorrow."""
    asked = (lookup.removeprefix("var:") for lookup in model.lookups if lookup.startswith("var:"))
    variables = {
        name: config.variables[name]
        for name in asked
        if name in config.variables and name not in config.variable_origins and not looks_secret(name)
    }
    values = run_values(model, {}, now, config.timezone, is_incremental=False)
    reads_clock = "clock" in model.run_values or node.rows.reads_clock or any(each.reads_clock for each in node.columns)
    times = {"SL_CURRENT_TIMESTAMP": now if reads_clock else None, "start_time": values.start, "end_time": values.end}
    zone = ZoneInfo(config.timezone)
    return variables | {name: f"{at.astimezone(zone):%Y-%m-%d %H:%M:%S}" for name, at in times.items() if at}


def _expected(node: Node, result: Result) -> list[Values]:
    """Without the columns that are random."""
    random = {column.name.lower() for column in node.columns if column.volatile and not column.reads_clock}
    return [
        {
            column.name: _typed(text, column.type)
            for column, text in zip(result.columns, row, strict=True)
            if column.name.lower() not in random
        }
        for row in sorted(result.rows, key=in_order)
    ]


def _typed(text: str | None, type_: str) -> Any:
    """So that numbers and booleans are written without quotes."""
    kind = family(type_)
    if text is None or kind not in ("boolean", "integer", "decimal", "float"):
        return text
    return text == "true" if kind == "boolean" else float(text) if kind == "float" else Decimal(text)
