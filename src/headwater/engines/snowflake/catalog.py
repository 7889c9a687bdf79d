"""Snowflake's catalog, by SHOW and DESCRIBE. They wake no warehouse, and do not fail on a large database."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from headwater.engines.by_schema import ListedBySchema, Listing, by_schema, in_parallel
from headwater.engines.protocol import (
    Column,
    DeniedError,
    MissingError,
    unless_refused,
)
from headwater.engines.snowflake import types
from headwater.engines.snowflake.names import Seen, exact, shown, stored_column, stored_object
from headwater.sql.effects.user_functions import UserFunction
from headwater.sql.names import ObjectKind, Relation

PAGE = 10_000
"""The most rows that SHOW gives."""

_NAMES_IN_A_QUERY = 500


class SnowflakeCatalog(ListedBySchema):
    """The part of a session that reads the catalog and spells names."""

    _database: str
    _seen: Seen

    def qualify(self, relation: Relation) -> str:
        return ".".join(map(exact, self._parts(relation)))

    def qualify_schema(self, name: str, database: str = "") -> str:
        return f"{self._database_name(database)}.{exact(stored_object(name))}"

    def schemas(self, database: str = "") -> set[str]:
        return set(map(shown, self._real_schemas(database)))

    def objects_in(self, schemas: Collection[str], database: str = "") -> Listing:
        wanted = {name.lower() for name in schemas}
        # In reverse, so that of two names that differ only in case, the one in upper case is the last.
        found = sorted((name for name in self._real_schemas(database) if name.lower() in wanted), reverse=True)
        objects: dict[Relation, ObjectKind] = {}
        denied = {}
        for schema, answer in zip(found, in_parallel(lambda name: self._list(name, database), found), strict=True):
            if isinstance(answer, DeniedError):
                denied[shown(schema)] = answer
                continue
            for name, (kind, text) in sorted(answer.items(), reverse=True):
                relation = Relation(shown(schema), shown(name), database)
                objects[relation], self._seen.spellings[self._key(relation)] = kind, Relation(schema, name)
                if kind != "table":
                    self._seen.views[self._key(relation)] = text
        return Listing(objects, denied)

    def definitions(self, views: Collection[Relation]) -> dict[Relation, str]:
        """Return the texts that came with the list of each view's schema."""
        return {view: text.lower() for view in views if (text := self._seen.views.get(self._key(view)))}

    def user_functions(self, database: str = "") -> list[UserFunction]:
        """Only the information schema has their bodies, so it is asked only about the schemas that have any."""
        name = self._database_name(database)
        wanted = (
            "function_schema, function_name, argument_signature, data_type, function_language, function_definition, "
            "function_schema IN ('PUBLIC', coalesce(current_schema(), ''))"
        )

        def in_schema(schema: str) -> list[tuple[Any, ...]]:
            where = f"function_schema = {self.literal(schema)}"
            return self.query(f"SELECT {wanted} FROM {name}.INFORMATION_SCHEMA.FUNCTIONS WHERE {where}").rows

        try:
            listed = self.query(f"SHOW USER FUNCTIONS IN DATABASE {name}").to_dicts()
        except MissingError:
            return []
        found = in_parallel(in_schema, sorted({row["schema_name"] for row in listed}))
        return [
            UserFunction(
                schema.lower(),
                function.lower(),
                f"{signature} {returns} {text}",
                text if language == "SQL" else None,
                changes_rows=language != "SQL",
                on_path=bool(on_path),
            )
            for rows in found
            for schema, function, signature, returns, language, text, on_path in rows
        ]

    def define_function(self, function: Relation, statement: str, description: str | None = None) -> None:
        old = self._overloads(function)
        super().define_function(function, statement)
        for signature in old if self._overloads(function) - old else ():
            self.execute(f"DROP FUNCTION IF EXISTS {signature}")

    def drop_function(self, function: Relation) -> None:
        for signature in self._overloads(function):
            self.execute(f"DROP FUNCTION IF EXISTS {signature}")

    def _overloads(self, function: Relation) -> set[str]:
        """Return each function of this name with the types of its arguments, as DROP takes it."""
        try:
            listed = self.query(
                f"SHOW USER FUNCTIONS IN SCHEMA {self.qualify_schema(function.schema, function.database)}"
            )
        except MissingError:
            return set()
        name = self._parts(function)[2]
        # As in `GROSS(NUMBER, DEFAULT FLOAT) RETURN NUMBER`, or with an optional one in square brackets.
        types = (
            row["arguments"].removeprefix(name).partition(" RETURN ")[0]
            for row in listed.to_dicts()
            if row["name"] == name
        )
        return {self.qualify(function) + re.sub(r"DEFAULT |[][]", "", each) for each in types}

    def columns_of(self, relations: Collection[Relation]) -> Mapping[Relation, list[Column]]:
        """Ask the information schema by schema and name. What it refuses is left for single look-ups."""
        groups = by_schema(relations).values()
        batches = [
            each[at : at + _NAMES_IN_A_QUERY] for each in groups for at in range(0, len(each), _NAMES_IN_A_QUERY)
        ]
        return {table: columns for found in in_parallel(self._columns, batches) for table, columns in found.items()}

    def _columns(self, tables: list[Relation]) -> dict[Relation, list[Column]]:
        (database, schema, _), named = self._parts(tables[0]), {self._parts(table)[2]: table for table in tables}
        found: list[tuple[Any, ...]] = []
        with unless_refused():
            found = self.query(
                "SELECT table_name, ordinal_position, column_name, data_type, character_maximum_length, "
                f"numeric_precision, numeric_scale FROM {exact(database)}.INFORMATION_SCHEMA.COLUMNS "
                f"WHERE table_schema = {self.literal(schema)} AND table_name IN ({', '.join(map(self.literal, named))})"
            ).rows
        # Only `describe` remembers that a name in lower case needs its quotes.
        left_out = {table for table, _, name, *_ in found if stored_column(name) != name}
        columns: dict[Relation, list[Column]] = {}
        for table, _, name, *type_ in sorted(row for row in found if row[0] not in left_out):
            columns.setdefault(named[table], []).append(Column(shown(name), types.type_name(*type_)))
        return columns

    def _list(self, schema: str, database: str) -> dict[str, tuple[ObjectKind, str]] | DeniedError:
        """Return the kind and the text of each object of a schema. Only the list of views tells which are stored."""
        place = f"IN SCHEMA {self._database_name(database)}.{exact(schema)}"
        try:
            listed = self._show(f"TERSE OBJECTS {place}")
            views = self._show(f"VIEWS {place}") if any("VIEW" in row["kind"] for row in listed) else []
        except MissingError:
            return {}
        except DeniedError as failure:
            return failure
        found: dict[str, tuple[ObjectKind, str]] = {
            row["name"]: ("view" if "VIEW" in row["kind"] else "table", "") for row in listed
        }
        for row in views:
            found[row["name"]] = "materialized view" if is_true(row["is_materialized"]) else "view", row["text"] or ""
        return found

    def _real_schemas(self, database: str) -> list[str]:
        """Another database that does not exist, or may not be used, has none."""
        try:
            found = self._show(f"TERSE SCHEMAS IN DATABASE {self._database_name(database)}")
        except (MissingError, DeniedError):
            if not database:
                raise
            return []
        return [row["name"] for row in found if row["name"] != "INFORMATION_SCHEMA"]

    def _show(self, what: str) -> list[dict[str, Any]]:
        """Run a SHOW page by page. Each page starts after the last name of the one before."""
        rows = page = self.query(f"SHOW {what} LIMIT {PAGE}").to_dicts()
        while len(page) >= PAGE:
            page = self.query(f"SHOW {what} LIMIT {PAGE} FROM {self.literal(page[-1]['name'])}").to_dicts()
            rows = rows + page
        return rows

    def _details(self, table: Relation) -> dict[str, Any]:
        """Return a table's row of SHOW TABLES. It is empty for anything else."""
        database, schema, name = self._parts(table)
        pattern = self.literal(re.sub(r"[\\%]", "_", name))
        with suppress(MissingError):
            found = self._show(f"TABLES LIKE {pattern} IN SCHEMA {exact(database)}.{exact(schema)}")
            return next((row for row in found if row["name"] == name), {})
        return {}

    def _database_name(self, database: str) -> str:
        return exact(stored_object(database or self._database))

    def _key(self, relation: Relation) -> Relation:
        return Relation(relation.schema, relation.name, relation.database or self._database).folded()

    def _parts(self, relation: Relation) -> tuple[str, str, str]:
        real = self._seen.spellings.get(self._key(relation))
        names = (real.schema, real.name) if real else (stored_object(relation.schema), stored_object(relation.own_name))
        return (stored_object(relation.database or self._database), *names)


def is_true(value: object) -> bool:
    """Read a flag of SHOW, which is a word in some of its forms and a letter in others."""
    return str(value).lower() in ("true", "y")
