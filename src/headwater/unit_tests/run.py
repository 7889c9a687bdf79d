"""Runs one model on one test's rows, on its own engine or in an empty DuckDB."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

from msgspec import Struct

from headwater.compiler.model_sql import subquery, with_casts
from headwater.engines.protocol import Column, EngineError, Session
from headwater.engines.transfer import carry
from headwater.errors import HeadwaterError, Position, did_you_mean, error
from headwater.graph.graph import Graph, Node
from headwater.project.model import THIS, Model
from headwater.project.settings.config import Config
from headwater.project.settings.fields import Faults
from headwater.project.templates.render import RunValues
from headwater.project.unit_tests import UnitTest
from headwater.sql.columns import ColumnMap
from headwater.sql.names import Relation
from headwater.sql.quote import as_subquery
from headwater.sql.text import SqlError
from headwater.unit_tests.clock import CLOCK, END, START, run_values, with_stopped_clock
from headwater.unit_tests.column_types import ColumnTypes
from headwater.unit_tests.compare import Texts
from headwater.unit_tests.engine_rows import given_on_engine
from headwater.unit_tests.given import GivenTable, given_table, rows_by_table
from headwater.unit_tests.queries import Tables, tables_read

_RESULT = Relation("", "result")


class Bench(Struct, frozen=True):
    """The project as it compiles with a test's variables."""

    session: Session
    """An empty DuckDB, which reads and prints values. Opening one costs more than a test, so they share it."""
    config: Config
    graph: Graph
    types: ColumnTypes
    engine_of: Callable[[Node], Session | None]
    """Gives a session on the model's engine, or None if the model is to run in memory."""


class Result(Struct, frozen=True):
    columns: list[Column]
    rows: list[Texts]
    engine: str
    """The dialect of the engine that gave them."""


def sql_model(node: Node, position: Position | None) -> Model:
    """Return the node's model, or raise if a unit test cannot run it."""
    model = node.model
    if model is None or model.language != "sql" or node.materialized in ("script", "function"):
        kind = "Python model" if model and model.language == "python" else node.materialized
        raise error(f"{node.name} is a {kind}, which a unit test cannot run", position, "name a model that is a query")
    if model.broken or (node.errors and not node.exact):
        raise HeadwaterError(*node.errors)
    return model


class Trial:
    """One run of a model on a test's rows."""

    def __init__(self, bench: Bench, node: Node, test: UnitTest, now: datetime) -> None:
        self._session = bench.session
        self._bench = bench
        self._node = node
        self._test = test
        self._model = sql_model(node, test.model.position)
        self._engine = bench.engine_of(node) or bench.session
        self._rows = rows_by_table(bench.graph, node, test)
        timezone = bench.config.timezone
        self._values = run_values(self._model, test.variables, now, timezone, is_incremental=THIS in self._rows)

    def result(self) -> Result:
        """Run the model, and return its rows as text."""
        session = self._session
        try:
            readers = self._readers()
            self._require_known_variables(readers)
            tables = self._bound(self._tables(readers), readers)
            sql = self._within_interval(self._in_memory(tables))
            columns = tables.columns(self._node.name) if self._engine is session else session.describe(sql)
            rows = session.query(f"SELECT CAST(COLUMNS(*) AS TEXT) FROM {as_subquery(sql)} AS headwater_result").rows
        except EngineError as failure:
            message = f"{self._node.name} fails on the given rows: {failure.message}"
            raise error(message, self._test.written.key_position, failure.hint) from None
        except SqlError as failure:
            raise error(
                f"{self._node.name}: {failure.message}", self._model.position(failure.span), failure.hint
            ) from None
        finally:
            if self._engine is not session:
                session.drop(_RESULT, "table")
        return Result(columns, rows, self._engine.dialect)

    def _in_memory(self, tables: Tables) -> str:
        """Return a query for the model's rows in memory. From another engine they are brought there first."""
        engine, query = self._engine, tables.rows(self._node.name)
        if engine is self._session:
            return f"SELECT * FROM {subquery(query)}"
        columns = engine.describe(query)
        foreign = (each.name for each in columns if not self._bench.types.local(each.type, engine.dialect))
        if as_text := ColumnMap(dict.fromkeys(foreign, engine.type_named("TEXT"))):
            query = with_casts(query, [each.name for each in columns], as_text, engine.quote)
            columns = engine.describe(query)
        with engine.read_only():
            carry(engine, query, columns, self._session, _RESULT)
        return f"SELECT * FROM {self._session.qualify(_RESULT)}"

    def _values_of(self, node: Node) -> RunValues:
        return self._values if node is self._node else RunValues(THIS, self._values.now)

    def _readers(self) -> list[Node]:
        """Return the models to run, in order: functions, ephemeral parents that are not given, and the model."""
        graph, faults = self._bench.graph, Faults()
        waiting = [self._node.name]
        for name in waiting:
            node = graph.nodes[name]
            if node.materialized != "function":
                sql_model(node, self._test.model.position)
            for parent in tables_read(node, self._bench.config, self._values_of(node)):
                if parent in self._rows or parent in waiting:
                    continue
                if (model := graph.nodes[parent].model) and model.function:
                    # One whose body cannot be written out is called as it is published.
                    waiting += [parent] * model.function.is_traced
                elif graph.nodes[parent].materialized == "ephemeral" and self._is_computable(graph.nodes[parent]):
                    waiting.append(parent)
                else:
                    hint = f"add its rows under `given`, or `{parent}: []` for none"
                    faults.add(f"{name} reads {parent}, which is not given", self._test.written.key_position, hint)
        faults.raise_any()
        return [node for name, node in graph.nodes.items() if name in waiting]

    def _is_computable(self, node: Node) -> bool:
        """Whether the test sets out to give what an ephemeral model reads, in place of its rows."""
        return not node.parents or not self._bench.graph.ancestors(node.parents).isdisjoint(self._rows)

    def _require_known_variables(self, readers: list[Node]) -> None:
        """Refuse a variable that the model does not use, as the test would then prove something else."""
        lookups = (lookup for node in readers if node.model for lookup in node.model.lookups)
        asked = [lookup.removeprefix("var:") for lookup in lookups if lookup.startswith("var:")]
        known = [*asked, *CLOCK, *((*START, *END) if self._model.settings.incremental else ())]
        faults = Faults()
        for name, value in self._test.variables.items():
            if name not in known and not self._bench.config.dbt:
                hint = did_you_mean(name, known) or "leave it out"
                faults.add(f"{self._node.name} does not use the variable `{name}`", value.key_position, hint)
        faults.raise_any()

    def _tables(self, readers: list[Node]) -> dict[str, GivenTable]:
        faults, tables = Faults(), {}
        own = {THIS: ()} if "this" in self._model.run_values else {}
        for name, rows in {**own, **self._rows}.items():
            node = self._node if name == THIS else self._bench.graph.nodes[name]
            with faults.gathered():
                tables[name] = given_table(self._session, node, rows, self._bench.types.of(node.name), readers)
        faults.raise_any()
        return tables

    def _bound(self, given: dict[str, GivenTable], readers: list[Node]) -> Tables:
        """Return the tables once the engine accepts the model. Until then, guessed types give way one at a time."""
        guesses = [(table, *guess) for table in given.values() for guess in table.second_guesses.items()]
        outcome = self._attempt(given, readers)
        while not isinstance(outcome, Tables):
            for place, (table, column, type_) in enumerate(guesses):
                first, table.types[column] = table.types[column], type_
                second = self._attempt(given, readers)
                if isinstance(second, Tables) or _got_further(outcome, second, type_):
                    del guesses[place]
                    break
                table.types[column] = first
            else:
                raise outcome
            outcome = second
        return outcome

    def _attempt(self, given: dict[str, GivenTable], readers: list[Node]) -> Tables | EngineError | SqlError:
        engine, config = self._engine, self._bench.config
        tables, now = Tables(engine), self._values.now.astimezone(ZoneInfo(config.timezone))
        try:
            for name, table in given.items():
                own_types = self._bench.types.on_engine(self._node.name if name == THIS else name)
                tables.add(
                    name, table.sql(engine) if engine.dialect == "duckdb" else given_on_engine(engine, table, own_types)
                )
            for node in readers:
                assert node.model is not None
                stopped = partial(with_stopped_clock, dialect=node.model.dialect, now=now)
                tables.add_model(node, config, self._values_of(node), stopped)
            tables.columns(self._node.name)
        except (EngineError, SqlError) as failure:
            return failure
        return tables

    def _within_interval(self, sql: str) -> str:
        """Leave out the rows that lie outside the batch, as a run does."""
        incremental, zone = self._model.settings.incremental, ZoneInfo(self._bench.config.timezone)
        if not (incremental and incremental.time_column and self._values.start and self._values.end):
            return sql
        column = f"CAST({self._session.quote(incremental.time_column)} AS TIMESTAMP)"
        bounds = (self._values.start, self._values.end)
        start, end = (self._session.literal(each.astimezone(zone).replace(tzinfo=None)) for each in bounds)
        return f"{sql} WHERE {column} >= {start} AND {column} < {end}"


def _got_further(before: EngineError | SqlError, after: EngineError | SqlError, tried_type: str) -> bool:
    """Whether the first complaint is gone, and the next is not about the type that was tried."""
    return before.message != after.message and tried_type.lower() not in after.message.lower()
