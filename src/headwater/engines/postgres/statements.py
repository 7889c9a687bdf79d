"""The statements that a session sends to Postgres, whichever driver carries them."""

from __future__ import annotations

import random
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

from headwater.engines.postgres import functions, hashes, snapshots, views
from headwater.engines.postgres.access import PostgresAccess
from headwater.engines.postgres.row_scanner import PostgresScanner
from headwater.engines.postgres.settings import postgres_settings
from headwater.engines.protocol import AccessControl, ArrowStream, Column, EngineError, Session
from headwater.engines.protocol.transfer_rules import TransferRules
from headwater.sql.effects.user_functions import UserFunction
from headwater.sql.names import ObjectKind, Relation
from headwater.sql.quote import postgres_pattern
from headwater.sql.tokens.function_text import OWN_NAME
from headwater.sql.types import family

_HAVE_EQUALITY = ("integer", "decimal", "float", "time", "text", "boolean", "uuid", "jsonb")


class PostgresSql(Session):
    """The part of a session that psycopg and JDBC share."""

    dialect = "postgres"
    hash_name = "mixed"
    transfer_rules = TransferRules(
        name="postgres",
        from_text={"UUID": "uuid", "INTERVAL": "interval", "JSONB": "jsonb"}
        | dict.fromkeys(("JSON", "VARIANT", "OBJECT"), "json"),
        has_infinite_times=True,
        casts_lists=True,
        reads_own_text=True,
        has_unbounded_decimals=True,
    )

    def set_up(self, timezone: str, *, write: bool) -> None:
        """Set the time zone, the formats of values, and whether the session may write."""
        self.execute(
            f"SET TimeZone = {self.literal(timezone)}; SET standard_conforming_strings = on; SET DateStyle = 'ISO';"
            "SET bytea_output = hex; SET extra_float_digits = 3; SET IntervalStyle = postgres;"
            f"SET default_transaction_read_only = {not write}; SET default_transaction_isolation = 'read committed'"
        )
        # Ends a killed run's query, and with it its row locks. Not every server's platform has it.
        with suppress(EngineError):
            self.execute("SET client_connection_check_interval = 300")

    @abstractmethod
    def copy_in(self, statement: str, file: BinaryIO) -> int:
        """Run a COPY FROM STDIN on a file, and count its rows."""

    def load(self, table: Relation, rows: ArrowStream) -> int:
        return self._load(table, rows, None)

    def load_as(self, table: Relation, rows: ArrowStream, types: Mapping[str, str]) -> int:
        return self._load(table, rows, types)

    def _load(self, table: Relation, rows: ArrowStream, types: Mapping[str, str] | None) -> int:
        from headwater.engines.postgres.arrow import to_csv

        with to_csv(rows, types) as (columns, file):
            definitions = ", ".join(f"{self.quote(column.name)} {column.type}" for column in columns)
            self.execute(f"CREATE {'' if table.schema else 'TEMP '}TABLE {self.qualify(table)} ({definitions})")
            return self.copy_in(f"COPY {self.qualify(table)} FROM STDIN (FORMAT csv)", file)

    def loaded_columns(self, rows: ArrowStream) -> list[Column]:
        from headwater.engines.postgres.arrow import loaded_columns

        return loaded_columns(rows)

    def stand_in(self, types: Mapping[str, str], room: str) -> str:
        """Return a subquery of NULLs. Its LIMIT keeps the planner from taking them for constants."""
        return f"(SELECT {self.nulls(types)} LIMIT 0)"

    def as_portable(self, value: str, column: Column, destination: TransferRules) -> str | None:
        """Cast an enum to text."""
        name = self.literal(column.type.removesuffix("[]"))
        is_enum = self.query(f"SELECT 1 FROM pg_enum WHERE enumtypid = to_regtype({name})").rows
        return f"CAST({value} AS text)" if is_enum else None

    def objects(self, database: str = "") -> dict[Relation, ObjectKind]:
        found = self.query(
            "SELECT nspname, relname, relkind FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace "
            "WHERE relkind IN ('r', 'p', 'f', 'v', 'm') AND nspname <> 'information_schema' AND nspname !~ '^pg_'"
        )
        return {Relation(schema, name): views.kind_of(kind) for schema, name, kind in found.rows}

    def view_definitions(self, except_in: str, database: str = "") -> dict[Relation, str]:
        found = self.query(
            "SELECT nspname, relname, array_to_string(ARRAY(SELECT DISTINCT CAST(refobjid AS regclass) FROM pg_depend "
            "WHERE classid = 'pg_rewrite'::regclass AND objid = r.oid AND refclassid = 'pg_class'::regclass), ' ') "
            "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_rewrite r ON ev_class = c.oid "
            f"WHERE relkind = 'v' AND rulename = '_RETURN' AND nspname <> 'information_schema' AND nspname !~ '^pg_' "
            f"AND NOT starts_with(nspname, {self.literal(except_in)})"
        )
        return {Relation(schema, name): read for schema, name, read in found.rows}

    def view_queries(self, except_in: str, database: str = "") -> dict[Relation, str]:
        found = self.query(
            "SELECT nspname, relname, pg_get_viewdef(c.oid) "
            "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
            "WHERE relkind IN ('v', 'm') AND nspname <> 'information_schema' AND nspname !~ '^pg_' "
            f"AND NOT starts_with(nspname, {self.literal(except_in)})"
        )
        return {Relation(schema, name): query or "" for schema, name, query in found.rows}

    def user_functions(self, database: str = "") -> list[UserFunction]:
        return functions.functions(self)

    def functions_in(self, schemas: Collection[str], database: str = "") -> list[tuple[str, str]]:
        return functions.names_in(self, schemas)

    def define_function(self, function: Relation, statement: str, description: str | None = None) -> None:
        functions.define(self, function, statement.replace(OWN_NAME, self.qualify(function), 1), description)

    def drop_function(self, function: Relation) -> None:
        functions.drop(self, functions.overloads(self, function))

    def server_settings(self) -> Mapping[str, str]:
        found = self.query(
            "SELECT unnest(setconfig) FROM pg_db_role_setting "
            "WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database())) "
            "AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user)) "
            "ORDER BY setrole <> 0, setdatabase <> 0"
        )
        return postgres_settings(dict(setting.split("=", 1) for (setting,) in found.rows))

    def identities(self, relations: Sequence[Relation]) -> dict[Relation, str]:
        names = self.literal([self.qualify(relation) for relation in relations])
        found = (
            self.query(f"SELECT CAST(to_regclass(name) AS oid) FROM unnest({names}) AS name").rows if relations else []
        )
        return {relation: str(oid) for relation, (oid,) in zip(relations, found, strict=True)}

    def schemas(self, database: str = "") -> set[str]:
        return {name for (name,) in self.query("SELECT nspname FROM pg_namespace").rows}

    def may_create_schemas(self) -> bool:
        return bool(self.scalar("SELECT has_database_privilege(current_database(), 'CREATE')"))

    def qualify_schema(self, name: str, database: str = "") -> str:
        return self.quote(name)

    def access_control(self) -> AccessControl:
        return PostgresAccess(self)

    def row_scanner(self) -> PostgresScanner:
        return PostgresScanner(self)

    def row_hash(self, values: Mapping[str, str]) -> str:
        return hashes.row_hash(values)

    def exactly(self, value: str, type_: str) -> str:
        # One day equals 24 hours, and a `citext` any other letter case.
        is_loose = family(type_) in ("text", "interval") or type_.endswith("citext")
        return f'CAST({value} AS text) COLLATE "C"' if is_loose else value

    def comparable(self, value: str, type_: str) -> str:
        # Some types, json among them, have no equality.
        return value if family(type_) in _HAVE_EQUALITY else f"CAST({value} AS text)"

    def insert_summing(
        self, table: Relation, columns: Sequence[str], query: str, summed: str
    ) -> tuple[int, int | None]:
        names = ", ".join(map(self.quote, columns))
        inserted = f"INSERT INTO {self.qualify(table)} ({names}) {query} RETURNING {summed} AS summed"
        [(rows, total)] = self.query(f"WITH inserted AS ({inserted}) SELECT count(*), sum(summed) FROM inserted").rows
        return rows, total

    def regex_search(self, text: str, pattern: str) -> str:
        return f"{text} ~ {self.literal(postgres_pattern(pattern))}"

    def same_key(self, left: str, right: str, *, nullable: bool) -> str:
        # IS NOT DISTINCT FROM forces a nested loop. Arrays compare NULLs as equal, and can be hashed.
        return f"ARRAY[{left}] = ARRAY[{right}]" if nullable else f"{left} = {right}"

    @contextmanager
    def transaction(self, *, patient: bool = True) -> Iterator[None]:
        with super().transaction():
            if not patient:
                # Well under deadlock_timeout, so that this side gives way and a reader is not killed.
                self.send("SET LOCAL lock_timeout = 200")
            yield

    def hold(self, objects: Mapping[Relation, ObjectKind]) -> None:
        """Lock the objects in one round trip, so that no reader slips in between two locks.

        The order is random. Readers that lock two of them in the opposite order would otherwise defeat every attempt.
        """
        # LOCK on a view would lock its tables too. Resetting an option that ours never have locks only the view.
        locks = {"view": "ALTER VIEW {} RESET (check_option)", "table": "LOCK TABLE {}"}
        statements = [locks[kind].format(self.qualify(name)) for name, kind in objects.items() if kind in locks]
        if len(statements) > 1:
            self.execute(";".join(random.sample(statements, len(statements))))

    def create_views(self, queries: Mapping[Relation, str]) -> None:
        views.create(self, queries)

    def repoint(self, view: Relation, query: str) -> bool:
        return bool(self.repoint_views({view: query}))

    def repoint_views(self, queries: Mapping[Relation, str]) -> set[Relation]:
        return views.repoint(self, queries)

    @contextmanager
    def replacing(self, old: Mapping[Relation, ObjectKind], disposable: Callable[[Relation], bool]) -> Iterator[None]:
        with views.replacing(self, old, disposable):
            yield

    @contextmanager
    def altering(self, table: Relation, ours: Callable[[Relation], bool]) -> Iterator[None]:
        with views.altering(self, table, ours):
            yield

    def drop_key(self, table: Relation) -> None:
        name = self.qualify(table)
        keys = f"SELECT conname FROM pg_constraint WHERE contype = 'p' AND conrelid = to_regclass({self.literal(name)})"
        for (constraint,) in self.query(keys).rows:
            self.execute(f"ALTER TABLE {name} DROP CONSTRAINT {self.quote(constraint)}")
        # The key made its columns NOT NULL, and they stay so without it.
        for column in self.columns(table):
            self.execute(f"ALTER TABLE {name} ALTER COLUMN {self.quote(column.name)} DROP NOT NULL")

    def indexes(self, prefix: str) -> list[tuple[Relation, str]]:
        found = self.query(
            "SELECT nspname, t.relname, i.relname FROM pg_index JOIN pg_class i ON i.oid = indexrelid "
            "JOIN pg_class t ON t.oid = indrelid JOIN pg_namespace n ON n.oid = t.relnamespace "
            f"WHERE starts_with(i.relname, {self.literal(prefix)})"
        )
        return [(Relation(schema, table), name) for schema, table, name in found.rows]

    def retype(self, table: Relation, column: Column, using: str) -> None:
        if not table.schema.startswith("headwater__"):
            # It stands under its published name, with no view in front that could stop a reader.
            snapshots.await_snapshots(self, table)
        super().retype(table, column, using)

    def for_readers(self, query: str, stored: Relation) -> str:
        return snapshots.guarded(self, query, stored)

    def require_visible(self, table: Relation) -> None:
        snapshots.require_visible(self, table)

    def await_writers(self, table: Relation) -> None:
        with self.transaction():
            self.execute(f"LOCK TABLE {self.qualify(table)} IN SHARE MODE")

    def analyze(self, table: str) -> None:
        self.execute(f"ANALYZE {table}")

    def analyze_columns(self, table: str, columns: Sequence[str]) -> None:
        self.execute(f"ANALYZE {table} ({', '.join(map(self.quote, dict.fromkeys(columns)))})")
