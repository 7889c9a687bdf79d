"""The documented routes. Each gives the JSON of the command of its name, and its docstring is its documentation."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from headwater.analysis.impact import Impact, impact
from headwater.analysis.lineage import Lineage, lineage
from headwater.api.documents import TraceDocument, trace_document
from headwater.api.results import ModelInfo, model_info
from headwater.api.tracing import trace
from headwater.errors import HeadwaterError
from headwater.server.answers import RefusalError, versioned
from headwater.server.routing import Call, Endpoint


class Models(Struct, frozen=True):
    models: tuple[ModelInfo, ...]


class TraceRequest(Struct, frozen=True):
    """`schema` is `{table: {column: type}}` or `{table: [column]}`. A table's key may be dotted."""

    sql: str
    dialect: str | None = "ansi"
    schema: dict[str, dict[str, str | None] | list[str] | None] | None = None


def list_models(call: Call) -> object:
    """The models and seeds, parents first, as `headwater ls` gives them."""
    nodes = call.live.current().graph.nodes.values()
    return versioned(Models(tuple(model_info(node) for node in nodes if node.model)))


def get_lineage(call: Call) -> object:
    """Where a table or a column comes from, as `headwater lineage` gives it."""
    graph = call.live.current().graph
    return _of_name(lambda: lineage(graph, call.parameter("name")))


def get_impact(call: Call) -> object:
    """All that a change to a table or a column can reach, as `headwater impact` gives it."""
    graph = call.live.current().graph
    return _of_name(lambda: impact(graph, call.parameter("name")))


def trace_sql(call: Call) -> object:
    """The column lineage of any SQL, as `headwater trace` gives it. It needs no project."""
    asked: TraceRequest = call.body
    schema = {table: columns or {} for table, columns in (asked.schema or {}).items()}
    return versioned(trace_document(trace(asked.sql, asked.dialect or "ansi", schema)))


def _of_name(ask: Callable[[], Struct]) -> object:
    try:
        return versioned(ask())
    except HeadwaterError as failure:
        problem = failure.problems[0]
        if problem.model:
            raise
        raise RefusalError(404, problem.message, problem.hint) from None


ENDPOINTS = (
    Endpoint("GET", "/api/models", list_models, gives=Models),
    Endpoint("GET", "/api/lineage/{name}", get_lineage, gives=Lineage),
    Endpoint("GET", "/api/impact/{name}", get_impact, gives=Impact),
    Endpoint("POST", "/api/trace", trace_sql, takes=TraceRequest, gives=TraceDocument),
)
