"""The documented routes. Each gives the JSON of the command of its name, and its docstring is its documentation."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from headwater.analysis.impact import Impact, impact
from headwater.analysis.kept_quotes import KeptQuotes
from headwater.analysis.lineage import Lineage, lineage
from headwater.api.results import ModelInfo, model_info
from headwater.errors import HeadwaterError
from headwater.server.answers import RefusalError, versioned
from headwater.server.routes import Call, Endpoint
from headwater.sql_files.trace import trace
from headwater.sql_files.trace_json import TraceDocument, trace_document
from headwater.workspace.index import ProjectIndex
from headwater.workspace.redact import hidden


class Models(Struct, frozen=True):
    models: tuple[ModelInfo, ...]


class TraceRequest(Struct, frozen=True):
    """`schema` is `{table: {column: type}}` or `{table: [column]}`. A table's key may be dotted."""

    sql: str
    dialect: str | None = "ansi"
    schema: dict[str, dict[str, str | None] | list[str] | None] | None = None


def list_models(call: Call) -> object:
    """The models and seeds, parents first, as `headwater ls` gives them."""
    index = call.live.current()
    return _shown(index, Models(tuple(model_info(node) for node in index.graph.nodes.values() if node.model)))


def get_lineage(call: Call) -> object:
    """Where a table or a column comes from, as `headwater lineage` gives it."""
    return _of_name(call, lineage)


def get_impact(call: Call) -> object:
    """All that a change to a table or a column can reach, as `headwater impact` gives it."""
    return _of_name(call, impact)


def trace_sql(call: Call) -> object:
    """The column lineage of any SQL, as `headwater trace` gives it. It needs no project."""
    request: TraceRequest = call.body
    schema = {table: columns or {} for table, columns in (request.schema or {}).items()}
    return versioned(trace_document(trace(request.sql, request.dialect or "ansi", schema)))


def _of_name(call: Call, ask: Callable[..., Struct]) -> object:
    """Ask a question about the table or column in the route. An unknown name is a 404."""
    index = call.live.current()
    try:
        return _shown(index, ask(index.graph, call.parameter("name"), KeptQuotes(index.graph, index.config)))
    except HeadwaterError as failure:
        problem = failure.problems[0]
        if problem.model:
            raise HeadwaterError(*(other for other in index.problems if other.model == problem.model)) from None
        raise RefusalError(404, problem.message, problem.hint) from None


def _shown(index: ProjectIndex, answer: Struct) -> object:
    """Return the answer without environment variables, which can be in an error or in a column's generated name."""
    document = versioned(answer)
    return hidden(document, index.hide_from_guests) if index.reads_environment else document


ENDPOINTS = (
    Endpoint("GET", "/api/models", list_models, gives=Models),
    Endpoint("GET", "/api/lineage/{name}", get_lineage, gives=Lineage),
    Endpoint("GET", "/api/impact/{name}", get_impact, gives=Impact),
    Endpoint("POST", "/api/trace", trace_sql, takes=TraceRequest, gives=TraceDocument),
)
