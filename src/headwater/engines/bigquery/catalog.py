"""BigQuery's catalog, through requests that need rights on one dataset or table and none on its project."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from headwater.engines.bigquery.client import BigQueryClient
from headwater.engines.bigquery.types import type_name
from headwater.engines.by_schema import Described, ListedBySchema, Listing, by_schema, in_parallel
from headwater.engines.protocol import (
    Column,
    ConnectionLostError,
    DeniedError,
    EngineError,
    MissingError,
    unless_refused,
)
from headwater.sql.effects.user_functions import UserFunction
from headwater.sql.names import ObjectKind, Relation

DATASET_NAME = re.compile(r"\w+", re.ASCII)

_KINDS: dict[str, ObjectKind] = {"VIEW": "view", "MATERIALIZED_VIEW": "materialized view"}
_TABLE_NAME = re.compile(r"[\w -]+")
_PAGE = 1000
_FETCHED_SINGLY = 3
"""For more tables of a dataset, one query of its information schema is quicker."""


class Seen(Struct, frozen=True):
    """What an engine's sessions have learnt of the catalog, by quoted name. It saves requests, and may be stale."""

    views: set[str] = set()
    filters: dict[str, str | None] = {}
    """For a table of Headwater's, the column that it requires a filter on."""
    columns: dict[str, list[Column]] = {}
    """Of the tables that `columns_of` was asked about."""
    authorized: set[tuple[Relation, Relation, bool]] = set()
    """A dataset, a view or another dataset, and whether that may read it."""


class BigQueryCatalog(ListedBySchema):
    """The part of a session that reads the catalog."""

    _client: BigQueryClient
    _seen: Seen

    @abstractmethod
    def _table(self, relation: Relation) -> Any:
        """Fetch the metadata of a table or view."""

    def schemas(self, database: str = "") -> set[str]:
        """List the datasets that this account may see. Those whose names start with `_` are hidden otherwise."""
        client, project = self._client, database or self._client.account.project
        try:
            with client.translated():
                found = client.api.list_datasets(project, include_all=True, retry=client.retry, page_size=_PAGE)
                return {dataset.dataset_id for dataset in found}
        except MissingError:
            if not database:
                raise
            return set()

    def objects_in(self, schemas: Collection[str], database: str = "") -> Listing:
        names = [name for name in schemas if DATASET_NAME.fullmatch(name)]
        answers = dict(zip(names, in_parallel(lambda name: self._tables_in(name, database), names), strict=True))
        if missing := {name.lower() for name, answer in answers.items() if answer is None}:
            with suppress(DeniedError):
                others = [name for name in self.schemas(database) - answers.keys() if name.lower() in missing]
                answers |= {name: self._tables_in(name, database) for name in others}
        objects = {each: kind for found in answers.values() if isinstance(found, dict) for each, kind in found.items()}
        self._seen.views.update(self.qualify(each) for each, kind in objects.items() if kind == "view")
        return Listing(objects, {name: answer for name, answer in answers.items() if isinstance(answer, DeniedError)})

    def look_up(self, table: Relation) -> Described | None:
        if DATASET_NAME.fullmatch(table.schema) and _TABLE_NAME.fullmatch(table.name):
            try:
                found = self._table(table)
            except (DeniedError, ConnectionLostError):
                raise
            except EngineError:
                return None
            return Described(_KINDS.get(found.table_type, "table"), columns_in(found.schema))
        return None

    def columns(self, relation: Relation) -> list[Column]:
        # A query could be refused, by a table that requires a filter on its partitions.
        return columns_in(self._table(relation).schema)

    def definitions(self, views: Collection[Relation]) -> dict[Relation, str]:
        def fetched(view: Relation) -> str | None:
            with suppress(DeniedError, MissingError):
                found = self._table(view)
                return str(found.view_query or found.mview_query or "")
            return None

        texts: dict[Relation, str | None] = dict(self._information("VIEWS", "view_definition", views))
        left = [view for view in views if view not in texts]
        texts |= zip(left, in_parallel(fetched, left), strict=True)
        return {view: text for view, text in texts.items() if text}

    def columns_of(self, relations: Collection[Relation]) -> Mapping[Relation, list[Column]]:
        columns: dict[Relation, list[Column]] = {}
        wanted = "ordinal_position, column_name, data_type"
        for table, _, name, type_ in sorted(self._information("COLUMNS", wanted, relations, "is_hidden = 'NO'")):
            # A CAST takes no length or precision.
            columns.setdefault(table, []).append(Column(name, re.sub(r"\([\d, ]+\)", "", type_)))
        self._seen.columns.update({self.qualify(table): found for table, found in columns.items()})
        return columns

    def user_functions(self, database: str = "") -> list[UserFunction]:
        """Return none. A call always names the function's dataset, and is known by that."""
        return []

    def functions_in(self, schemas: Collection[str], database: str = "") -> list[tuple[str, str]]:
        client = self._client

        def listed(schema: str) -> list[tuple[str, str]]:
            with suppress(MissingError, DeniedError), client.translated():
                found = client.api.list_routines(client.dataset(Relation(schema, "", database)), retry=client.retry)
                return [(schema, each.routine_id) for each in found]
            return []

        return [each for found in in_parallel(listed, list(filter(DATASET_NAME.fullmatch, schemas))) for each in found]

    def drop_function(self, function: Relation) -> None:
        client = self._client
        with client.translated():
            client.api.delete_routine(f"{client.dataset(function)}.{function.own_name}", not_found_ok=True)

    def _tables_in(self, schema: str, database: str) -> dict[Relation, ObjectKind] | DeniedError | None:
        client = self._client
        try:
            with client.translated():
                dataset = client.dataset(Relation(schema, "", database))
                found = client.api.list_tables(dataset, retry=client.retry, page_size=_PAGE)
                return {Relation(schema, t.table_id, database): _KINDS.get(t.table_type, "table") for t in found}
        except DeniedError as failure:
            return failure
        except MissingError:
            return None

    def _information(
        self, view: str, columns: str, tables: Collection[Relation], where: str = "true"
    ) -> list[tuple[Any, ...]]:
        """Query a view of the information schemas of these tables' datasets. Each row starts with its table.

        There are none if the tables are few or the query is refused, and the caller then asks for each by itself.
        """
        if len(tables) <= _FETCHED_SINGLY:
            return []
        queries = (
            f"SELECT table_schema, table_name, {columns} "
            f"FROM {self.qualify_schema(dataset.schema, dataset.database)}.INFORMATION_SCHEMA.{view} WHERE {where}"
            for dataset in by_schema(tables)
        )
        rows: list[tuple[Any, ...]] = []
        with unless_refused():
            rows = self.query(" UNION ALL ".join(queries)).rows
        wanted = {(table.schema, table.name): table for table in tables}
        return [(wanted[row[:2]], *row[2:]) for row in rows if row[:2] in wanted]


def columns_in(fields: Sequence[Any]) -> list[Column]:
    """Return the columns of a schema of the API."""
    return [Column(field.name, type_name(field)) for field in fields]
