"""Views and descriptions on BigQuery. Both are changed in place, so that grants, tags and labels stay."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from google.cloud import bigquery

from headwater.engines.bigquery.catalog import BigQueryCatalog
from headwater.engines.bigquery.client import ConflictError
from headwater.engines.protocol import MissingError, unless_refused
from headwater.sql.columns import ColumnMap
from headwater.sql.names import ObjectKind, Relation

_LONGEST_DESCRIPTION, _LONGEST_COLUMN_DESCRIPTION = 16_384, 1024


class BigQueryViews(BigQueryCatalog):
    """The part of a session that defines views and describes objects."""

    def create_or_replace(
        self, view: Relation, kind: ObjectKind, query: str, description: str | None, columns: Mapping[str, str | None]
    ) -> None:
        """Change a view that exists in place, since a new one would lack its grants, tags and labels."""
        name = self.qualify(view)
        items = [self.quote(each) + self._options(text, _LONGEST_COLUMN_DESCRIPTION) for each, text in columns.items()]
        clauses = f" ({', '.join(items)})" if items and kind == "view" else ""
        clauses += self._options(description, _LONGEST_DESCRIPTION)
        if kind != "view":
            self.execute(f"CREATE OR REPLACE {kind.upper()} {name}{clauses} AS {query}")
            if columns:
                self.comment(view, kind, description, columns)
            return
        if name in self._seen.views:
            with suppress(MissingError):
                self._redefine(view, query, description, columns)
                return
        try:
            self.execute(f"CREATE VIEW {name}{clauses} AS {query}")
        except ConflictError:
            self._redefine(view, query, description, columns)
        self._seen.views.add(name)

    def drop(self, relation: Relation, kind: ObjectKind) -> None:
        super().drop(relation, kind)
        self._seen.views.discard(self.qualify(relation))

    def comment(
        self, relation: Relation, kind: ObjectKind, description: str | None, columns: Mapping[str, str | None]
    ) -> None:
        """Set all descriptions in one change, since a statement for each would exceed the table's quota."""
        changes: dict[str, Any] = {"description": description and description[:_LONGEST_DESCRIPTION]}
        if columns:
            changes["schema"] = _described(self._client.table(relation).schema, columns, keeps_others=True)
        self._client.change(relation, changes)

    def _redefine(self, view: Relation, query: str, description: str | None, columns: Mapping[str, str | None]) -> None:
        """Give a view another query. BigQuery works out its columns, which then need their descriptions again.

        Where the columns are known and plain, they go in the same request.
        """
        changes: dict[str, Any] = {
            "view": {"query": query, "useLegacySql": False},
            "description": description and description[:_LONGEST_DESCRIPTION],
        }
        known, changed = self._seen.columns.pop(query.removeprefix("SELECT * FROM "), []), None
        if known and all(column.type.isalnum() for column in known):
            fields = [bigquery.SchemaField(column.name, column.type) for column in known]
            with unless_refused():
                changed = self._client.change(
                    view, changes | {"schema": _described(fields, columns, keeps_others=False)}
                )
        changed = changed or self._client.change(view, changes)
        schema = _described(changed.schema, columns, keeps_others=False)
        if [field["description"] for field in schema["fields"]] != [
            each.description or None for each in changed.schema
        ]:
            self._client.change(view, {"schema": schema})

    def _options(self, description: str | None, longest: int) -> str:
        return f" OPTIONS (description = {self.literal(description[:longest])})" if description else ""


def _described(fields: Sequence[Any], columns: Mapping[str, str | None], *, keeps_others: bool) -> dict[str, Any]:
    """Return a schema of the API in which these columns have these descriptions."""
    texts = ColumnMap({name: text[:_LONGEST_COLUMN_DESCRIPTION] if text else None for name, text in columns.items()})
    return {
        "fields": [
            field.to_api_repr() | {"description": texts.get(field.name, field.description if keeps_others else None)}
            for field in fields
        ]
    }
