"""Where a model's file names and uses columns. It is worked out on demand, so a compile pays nothing for it."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct

from headwater.compiler.sources import schema_of
from headwater.graph.graph import Graph, Node
from headwater.lineage.places import Place, QueryPlaces
from headwater.lineage.values import TableSchema
from headwater.project.model import THIS
from headwater.project.written_places import WrittenText
from headwater.sql.text import Span, SqlError

if TYPE_CHECKING:
    from headwater.lineage.trails.query import PlacedQuery

_Schemas = tuple[tuple[tuple[str, ...], TableSchema], ...]


class Rendering(Struct, frozen=True):
    """One query that a model's file gives, and the way from its text back to the file's."""

    query: PlacedQuery
    written: WrittenText

    def place(self, span: Span) -> Place:
        return Place(*self.written.span(span))


def model_places(graph: Graph, name: str) -> tuple[QueryPlaces, ...]:
    """Return the references and definitions in each rendering of a model. Spans are in `Model.text`."""
    return tuple(
        each.query.places(each.place, lambda table: name if table == THIS else table)
        for each in renderings(graph, graph.nodes[name])
    )


def renderings(graph: Graph, node: Node) -> list[Rendering]:
    """Return a model's query, and the one for incremental runs if it has one. None if its SQL is not read."""
    model = node.model
    if not model or model.language != "sql" or model.broken or not model.settings.parse:
        return []
    if model.settings.materialized == "script" or not model.sql:
        return []
    schemas = node.inputs or tuple(
        (parts, schema_of(graph.nodes[table]) if table in node.parents else TableSchema(table, complete=False))
        for parts, table in node.bindings
    )
    own = TableSchema(THIS, schema_of(node).columns, complete=False) if model.reads_itself else None
    texts = [(model.sql, model.lines), (model.incremental_sql, model.incremental_lines)]
    return [
        Rendering(query, WrittenText(model.text, sql, lines))
        for sql, lines in texts
        if sql is not None and (query := _placed(sql, model.dialect, schemas, own))
    ]


@lru_cache(maxsize=64)
def _placed(sql: str, dialect: str, schemas: _Schemas, own: TableSchema | None) -> PlacedQuery | None:
    from headwater.lineage.trails.query import PlacedQuery

    known = dict(schemas)
    try:
        return PlacedQuery(sql, dialect, lambda parts: own if parts[-1].lower() == THIS else known.get(parts))
    except (SqlError, RecursionError):
        return None  # The compile has reported it.
