"""Where a model's file names and uses columns. It is worked out on demand, so a compile pays nothing for it."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from headwater.compiler.sources import schema_of
from headwater.graph.graph import Graph, Node
from headwater.lineage.places import Place, QueryPlaces
from headwater.lineage.values import TableSchema
from headwater.project.model import THIS, Model
from headwater.project.model_files.frontmatter import blank
from headwater.project.written_places import WrittenText
from headwater.sql.names import FUNCTION
from headwater.sql.text import Span, SqlError
from headwater.sql.tokens.calls import Call, calls_of
from headwater.sql.tokens.function_text import VALUE

if TYPE_CHECKING:
    from headwater.lineage.trails.query import PlacedQuery

Schemas = tuple[tuple[tuple[str, ...], TableSchema], ...]


class Rendering(Struct, frozen=True):
    """One query that a model's file gives, and the way from its text back to the file's."""

    query: PlacedQuery
    written: WrittenText

    def place(self, span: Span) -> Place:
        return Place(*self.written.span(span))


def model_places(graph: Graph, name: str) -> tuple[QueryPlaces, ...]:
    """Return the references and definitions in each rendering of a model. Spans are in `Model.text`."""
    node = graph.nodes[name]
    found = (
        each.query.places(each.place, lambda table: name if table == THIS else table)
        for each in renderings(node, parent_schemas(graph, node))
    )
    return tuple(_without_parameters(places, node.model) for places in found if node.model)


def call_places(node: Node) -> list[tuple[Place, str]]:
    """Return where a model names each of the project's functions that it calls, with that function."""
    if (model := node.model) is None:
        return []
    bound = dict(node.bindings)
    return [
        (Place(*WrittenText(model.text, sql, lines).span(call.span)), bound[call.parts])
        for sql, lines in ((model.sql, model.lines), (model.incremental_sql, model.incremental_lines))
        if sql
        for call in calls_of(sql, model.dialect, bound)
    ]


def _without_parameters(places: QueryPlaces, model: Model) -> QueryPlaces:
    """Drop the bare names that mean a parameter of a DuckDB macro, which wins over a column."""
    if model.function is None or model.dialect != "duckdb":
        return places
    names = {each.name for each in model.function.parameters}

    def is_parameter(start: int, end: int) -> bool:
        return model.text[start:end].strip('"').lower() in names and not model.text[:start].rstrip().endswith(".")

    kept = (each for each in places.references if each.kind != "name" or not is_parameter(*each.place.span))
    return replace(places, references=tuple(kept))


def renderings(node: Node, schemas: Schemas) -> list[Rendering]:
    """Return a model's query, and the one for incremental runs if it has one. None if its SQL is not read."""
    model = node.model
    if not model or model.language != "sql" or model.broken or not model.settings.parse:
        return []
    if model.settings.materialized == "script" or not model.sql:
        return []
    own = TableSchema(THIS, schema_of(node).columns, complete=False) if model.reads_itself else None
    texts = [(model.sql, model.lines), (model.incremental_sql, model.incremental_lines)]
    return [
        Rendering(query, WrittenText(model.text, sql, lines))
        for sql, lines in texts
        if sql is not None and (query := _placed(sql, model.dialect, schemas, own))
    ]


def parent_schemas(graph: Graph, node: Node) -> Schemas:
    """Return the columns of each table that a model's query names."""
    return node.inputs or tuple(
        (parts, schema_of(graph.nodes[table]) if table in node.parents else TableSchema(table, complete=False))
        for parts, table in node.bindings
    )


@lru_cache(maxsize=64)
def _placed(sql: str, dialect: str, schemas: Schemas, own: TableSchema | None) -> PlacedQuery | None:
    from headwater.lineage.trails.query import PlacedQuery

    known = dict(schemas)
    for call in calls_of(sql, dialect, known):
        if _reads_as_table(call, sql, known[call.parts]):
            sql = sql[: call.span[1]] + blank(sql[call.span[1] : call.end]) + sql[call.end :]
            known.setdefault((*call.parts[:-1], call.parts[-1].removesuffix(FUNCTION)), known[call.parts])
    try:
        return PlacedQuery(sql, dialect, lambda parts: own if parts[-1].lower() == THIS else known.get(parts))
    except (SqlError, RecursionError):
        return None  # The compile has reported it.


def _reads_as_table(call: Call, sql: str, function: TableSchema) -> bool:
    """Tell whether a call stands in a FROM, with arguments in which no column can be named."""
    if function.columns == (VALUE,) or not re.search(r"(?i)(\b(from|join)|,)\s*\Z", sql[: call.span[0]][-200:]):
        return False
    return all(
        token.kind not in ("word", "quoted")
        or token.word in ("true", "false", "null", "current_date")
        or any(after.kind == "string" or after.text in ("(", ":", ":=", "=>") for after in tokens[at + 1 : at + 2])
        for tokens in call.arguments
        for at, token in enumerate(tokens)
    )
