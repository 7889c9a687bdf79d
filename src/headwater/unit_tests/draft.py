"""Drafts a unit test from real rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from headwater.errors import error, refuse_errors
from headwater.graph.columns import UNKNOWN
from headwater.graph.graph import Graph, Node
from headwater.graph.tags import TagFlow
from headwater.project.model import Model
from headwater.project.secrets.hide import redact
from headwater.project.settings.config import Config
from headwater.project.settings.fields import entries
from headwater.project.settings.secret_names import looks_secret
from headwater.project.settings.yaml import parse_yaml
from headwater.project.unit_tests import unit_test
from headwater.sql.columns import by_name
from headwater.sql.types import family
from headwater.unit_tests.benches import benches
from headwater.unit_tests.clock import run_values
from headwater.unit_tests.compare import in_order
from headwater.unit_tests.draft_yaml import StandIns, Values, as_yaml
from headwater.unit_tests.join_columns import Link, links
from headwater.unit_tests.run import Result, Trial, sql_model
from headwater.unit_tests.sample_rows import RowSampler, Tables, fewest_rows
from headwater.workspace.locations import model_named
from headwater.workspace.workspace import Workspace


def draft_test(workspace: Workspace, name: str, now: datetime | None) -> str:
    """Return the YAML of a test that gives a model a few real rows, and expects what it makes of them today."""
    node, config, now = model_named(workspace, name), workspace.config, now or datetime.now(UTC)
    model = sql_model(node, None)
    refuse_errors([problem for problem in workspace.problems([node.name]) if problem.model != node.name])
    _refuse_functions_of_tables(workspace.graph, node)
    joined = links(node, model)
    pool = RowSampler(workspace, node, joined).pool()
    pool = _with_stand_ins(pool, _personal(workspace.graph, node, joined))
    variables = _variables(node, model, config, now)

    def written(given: Tables, expect: Sequence[Values] = ()) -> str:
        return as_yaml(f"{model.table}_from_real_rows", node.name, variables, given, expect)

    with benches(workspace) as compiles:

        def result_of(given: Tables) -> Result:
            [test] = map(unit_test, entries(parse_yaml("<draft>", written(given))).values())
            return Trial(compiles.for_test(test), node, test, now).result()

        given = fewest_rows(pool, joined, lambda tables: bool(result_of(tables).rows))
        text = written(given, _expected(node, result_of(given)))
    if redact(text, config) != text:
        raise error(f"the rows of {node.name} hold a secret, so no test is drafted", hint="write this one by hand")
    return text


def _refuse_functions_of_tables(graph: Graph, node: Node) -> None:
    """Refuse a model that reads a table through a function, since rows are picked only from its own parents."""
    for name in (name for name in node.parents if graph.nodes[name].materialized == "function"):
        if any(graph.nodes[each].materialized != "function" for each in graph.ancestors([name])):
            raise error(f"{node.name} calls {name}, which reads tables", hint="write this test by hand")


def _personal(graph: Graph, node: Node, joined: list[Link]) -> Callable[[str, str], bool]:
    """Return a test for whether a parent's column is personal: tagged `pii`, there or here, or joined to one."""
    flow = TagFlow(graph, "pii")
    tagged_here = (name for name, arrival in flow.carried.get(node.name, {}).items() if arrival.previous is None)
    columns = (node.column(name) or node.column(UNKNOWN) for name in tagged_here)
    hidden = {(table, name.lower()) for column in columns if column for table, name in column.origins}

    def is_personal(table: str, name: str) -> bool:
        return bool({(table, name.lower()), (table, UNKNOWN)} & hidden or flow.carrying((table, name)))

    for _ in joined:
        hidden.update([(table, name.lower()) for own, (table, name) in joined if is_personal(*own)])
    return is_personal


def _with_stand_ins(pool: Tables, is_personal: Callable[[str, str], bool]) -> Tables:
    """Replace each personal value by a made-up one. Equal values stay equal, so that joins still match."""
    stand_ins = StandIns()
    return {
        table: [{name: stand_ins.of(v) if is_personal(table, name) else v for name, v in row.items()} for row in rows]
        for table, rows in pool.items()
    }


def _variables(node: Node, model: Model, config: Config, now: datetime) -> dict[str, Any]:
    """Return the variables and times that the result depends on, so that the test still passes tomorrow."""
    looked_up = (lookup.removeprefix("var:") for lookup in model.lookups if lookup.startswith("var:"))
    variables = {
        name: config.variables[name]
        for name in looked_up
        if name in config.variables and name not in config.variable_origins and not looks_secret(name)
    }
    values = run_values(model, {}, now, config.timezone, is_incremental=False)
    reads_clock = (
        "clock" in model.run_values or node.rows.reads_clock or any(column.reads_clock for column in node.columns)
    )
    times = {"SL_CURRENT_TIMESTAMP": now if reads_clock else None, "start_time": values.start, "end_time": values.end}
    zone = ZoneInfo(config.timezone)
    return variables | {name: f"{time.astimezone(zone):%Y-%m-%d %H:%M:%S}" for name, time in times.items() if time}


def _expected(node: Node, result: Result) -> list[Values]:
    """Return the result's rows in order, without the columns that are random."""
    random = by_name(column for column in node.columns if column.volatile and not column.reads_clock)
    return [
        {
            column.name: _typed(text, column.type)
            for column, text in zip(result.columns, row, strict=True)
            if column.name not in random
        }
        for row in sorted(result.rows, key=in_order)
    ]


def _typed(text: str | None, type_: str) -> Any:
    """Convert text to a number or a boolean if its type is one, so that YAML has it without quotes."""
    kind = family(type_)
    if text is None or kind not in ("boolean", "integer", "decimal", "float"):
        return text
    return text == "true" if kind == "boolean" else float(text) if kind == "float" else Decimal(text)
