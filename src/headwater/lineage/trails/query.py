"""Resolves a query once more, keeping the place of everything that it names."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace
from sqlglot import exp

from headwater.lineage.places import QueryPlaces
from headwater.lineage.query import SchemaOf, query_context
from headwater.lineage.resolve.query import resolve
from headwater.lineage.resolve.resolved import STAR, FromTable, ResolvedRelation, marked
from headwater.lineage.resolve.scope import Mentions, Scope
from headwater.lineage.spans import SelectSpans
from headwater.lineage.trails.extents import Extents
from headwater.lineage.trails.names import Locate, Names
from headwater.lineage.trails.ways import Way, Ways
from headwater.lineage.values import ROW_ROLES, BaseColumn
from headwater.sql.parsing.parser import parse_with_tokens
from headwater.sql.text import SqlError


class PlacedQuery:
    """A query that can say where it uses each column."""

    def __init__(self, sql: str, dialect: str, schema_of: SchemaOf) -> None:
        """Parse and resolve the query, or raise `SqlError`."""
        trees, tokens = parse_with_tokens(sql, dialect)
        if len(trees) != 1:
            raise SqlError("this is not one query")
        context = query_context(sql, dialect, schema_of, detailed=False)
        context.known_select_spans = SelectSpans(sql, dialect, (0, len(sql)), tokens)
        context.mentions = self._mentions = Mentions()
        table_of = context.table_of

        def marked_table(parts: tuple[str, ...], node: exp.Expr) -> ResolvedRelation:
            table = table_of(parts, node)
            return table.with_fields([replace(field, value=marked(field.value, FromTable)) for field in table.fields])

        context.table_of = marked_table
        self._tree = trees[0]
        self._relation = resolve(self._tree, Scope(context))
        self._extents = Extents(context.known_select_spans)
        self._ways = Ways(sql, self._extents)

    @property
    def columns(self) -> list[str]:
        return [field.name for field in self._relation.fields]

    def ways(self, source: BaseColumn, role: str, column: str | None) -> list[Way]:
        """Return each use that gives `source` a role in an output column, or with None in all of them."""
        if column is None:
            ways = self._ways.to_rows(self._relation.rows, role, source)
        else:
            index, ways = self._relation.index(), []
            for field in index.get(column.lower()) or index.get(STAR) or []:
                value = field.value
                is_picked = field.name == STAR and (source[0], STAR) in value.origins and role == "origins"
                if role not in ROW_ROLES:
                    ways += self._ways.to_value(value, role, (source[0], STAR) if is_picked else source)
                elif value.own:
                    ways += self._ways.to_rows(value.own, role, source)
        return sorted(ways, key=lambda way: way.quoted.span)

    def places(self, locate: Locate, table_name: Callable[[str], str] = str) -> QueryPlaces:
        """Return all references and definitions. `table_name` may give a table another name than its schema has."""
        return Names(self._extents, locate, table_name).places(self._mentions, self._relation)
