"""A database of which nothing is known but its dialect: JDBC's own catalog, and standard SQL."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from typing import Any

import pyarrow as pa

from headwater.engines.arrow_streams import streamed
from headwater.engines.jdbc import BUILT_IN_FUNCTION_SCHEMAS, SYSTEM_SCHEMAS, types
from headwater.engines.jdbc.client import JdbcConnection, rows_of
from headwater.engines.protocol import (
    PLAIN,
    ArrowStream,
    Column,
    EngineError,
    Match,
    Rows,
    Session,
    TableLayout,
    unless_refused,
)
from headwater.engines.protocol.transfer_rules import TransferRules
from headwater.engines.snowflake.names import shown, stored_column
from headwater.sql.effects.user_functions import UserFunction
from headwater.sql.names import ObjectKind, Relation

_KINDS: dict[str, ObjectKind] = {"TABLE": "table", "BASE TABLE": "table", "VIEW": "view"}
_INSERTED_AT_ONCE = 5000
_HASH_DIGITS = 12


class JdbcSession(Session):
    """A session on any database, in standard SQL."""

    transfer_rules = TransferRules(name="JDBC")

    def __init__(self, connection: JdbcConnection, dialect: str, timezone: str) -> None:
        self.dialect = dialect
        self._connection = connection
        with connection.translated(""):
            self._folds_up = bool(connection.java.getMetaData().storesUpperCaseIdentifiers())
        # Standard, but not everywhere.
        with suppress(EngineError):
            self.execute(f"SET TIME ZONE {self.literal(timezone)}")

    def execute(self, sql: str) -> int | None:
        return self._connection.execute(sql)

    def query(self, sql: str) -> Rows:
        found = self._connection.query(sql)
        return Rows(tuple(map(self._shown, found.columns)), found.rows)

    def quote(self, name: str) -> str:
        return super().quote(stored_column(name) if self._folds_up else name)

    @contextmanager
    def read(self, sql: str) -> Iterator[ArrowStream]:
        with self._connection.results(sql) as results:
            schema, batches = types.batches(results, self._shown)

            def translated() -> Iterator[pa.RecordBatch]:
                with self._connection.translated(sql):
                    yield from batches

            with streamed(schema, translated()) as rows:
                yield rows

    def load(self, table: Relation, rows: ArrowStream) -> int:
        reader, name, count = pa.RecordBatchReader.from_stream(rows), self.qualify(table), 0
        columns = [f"{self.quote(field.name)} {self._loaded_type(field)}" for field in reader.schema]
        self.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
        inserting = f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))})"
        with self._connection.statement(inserting, prepared=True) as statement:
            for batch in reader:
                for start in range(0, len(batch), _INSERTED_AT_ONCE):
                    values = [column.to_pylist() for column in batch.slice(start, _INSERTED_AT_ONCE).columns]
                    for row in zip(*values, strict=True):
                        for index, value in enumerate(row, 1):
                            statement.setObject(index, types.to_java(value))
                        statement.addBatch()
                    statement.executeBatch()
                count += len(batch)
        return count

    def loaded_columns(self, rows: ArrowStream) -> list[Column]:
        schema = pa.RecordBatchReader.from_stream(rows).schema
        return [Column(field.name, self._loaded_type(field)) for field in schema]

    def _loaded_type(self, field: pa.Field) -> str:
        return types.standard_type(field.type, field.name, self.type_named)

    def describe(self, sql: str) -> list[Column]:
        with self._connection.statement(sql, prepared=True) as statement:
            return [Column(self._shown(field.name), field.type) for field in types.fields_of(statement)]

    def objects(self, database: str = "") -> dict[Relation, ObjectKind]:
        return {
            self._relation(schema or catalog, name): _KINDS[kind]
            for catalog, schema, name, kind, *_ in self._catalog("getTables", "%", None)
            if kind in _KINDS and (schema or catalog).lower() not in SYSTEM_SCHEMAS
        }

    def all_columns(self, database: str = "") -> Mapping[Relation, list[Column]]:
        found = defaultdict(list)
        for catalog, schema, table, name, code, type_name, size, _, scale, *_ in self._catalog("getColumns", "%", "%"):
            field = types.JdbcField(name, code, type_name, size or 0, scale or 0)
            found[self._relation(schema or catalog, table)].append(Column(self._shown(name), field.type))
        return dict(found)

    def schemas(self, database: str = "") -> set[str]:
        return {self._shown(name) for name, *_ in self._catalog("getSchemas")}

    def view_definitions(self, except_in: str, database: str = "") -> dict[Relation, str]:
        return {
            view: text.lower() if self._folds_up else text
            for view, text in self._views().items()
            if not view.schema.startswith(except_in)
        }

    def user_functions(self, database: str = "") -> list[UserFunction]:
        """List the functions by name alone, if the database has `information_schema.routines`."""
        found: list[tuple[Any, ...]] = []
        with unless_refused():
            found = self.query("SELECT routine_schema, routine_name FROM information_schema.routines").rows
        names = ((str(schema).lower(), str(name).lower()) for schema, name in found)
        return [UserFunction(*parts, changes_rows=True) for parts in names if parts[0] not in BUILT_IN_FUNCTION_SCHEMAS]

    def create(self, relation: Relation, kind: ObjectKind, query: str, layout: TableLayout = PLAIN) -> int | None:
        # Many a driver says 0, however many rows there are.
        return super().create(relation, kind, query, layout) or None

    def update(self, table: Relation, values: Mapping[str, str], where: str, match: Match | None = None) -> None:
        if match is None or match.absent:
            super().update(table, values, where, match)
            return
        joined = f"{self.qualify(table)} AS t USING {match.source} AS i ON {match.on}"
        self.execute(f"MERGE INTO {joined} WHEN MATCHED AND {where} THEN UPDATE SET {self.assignments(values)}")

    def declare_key(self, table: Relation, columns: Sequence[str]) -> None:
        for column in columns:
            self.execute(f"ALTER TABLE {self.qualify(table)} ALTER COLUMN {self.quote(column)} SET NOT NULL")
        super().declare_key(table, columns)

    def type_named(self, standard: str) -> str:
        from headwater.sql.transpile.transpiler import transpile_type

        return transpile_type(standard, "duckdb", self.dialect)

    def row_hash(self, values: Mapping[str, str]) -> str:
        """Build a hash from the digits of an MD5. Standard SQL has no hash, and cannot read hexadecimal."""
        from headwater.sql.transpile.transpiler import transpile_expression

        text = self.type_named("TEXT")
        parts = [
            f"CASE WHEN {value} IS NULL THEN '-' ELSE concat('+', CAST({value} AS {text})) END" for value in values
        ]
        joined = reduce(lambda left, right: f"concat({left}, {right})", parts, "''")
        digit = "(strpos('0123456789abcdef', lower(substring(md5(joined), {}, 1))) - 1) * CAST({} AS BIGINT)"
        number = " + ".join(digit.format(index + 1, 16**index) for index in range(_HASH_DIGITS))
        return f"({transpile_expression(number, 'duckdb', self.dialect).replace('joined', joined)})"

    def same_key(self, left: str, right: str, *, nullable: bool) -> str:
        return f"({left} = {right} OR ({left} IS NULL AND {right} IS NULL))" if nullable else f"{left} = {right}"

    def confine(self, files: Sequence[str]) -> None:
        """Ask for a read-only connection, and commit nothing, since not every driver heeds that."""
        with self._connection.translated(""):
            self._connection.java.setReadOnly(True)
            self._connection.java.setAutoCommit(False)

    def interrupt(self) -> None:
        self._connection.interrupt()

    def close(self) -> None:
        self._connection.close()

    def _views(self) -> dict[Relation, str]:
        found = self.query("SELECT table_schema, table_name, view_definition FROM information_schema.views").rows
        return {self._relation(schema, name): text or "" for schema, name, text in found}

    def _shown(self, name: str) -> str:
        """Return a name as Headwater spells it: in lower case, where the database folds names to upper case."""
        return shown(name) if self._folds_up else name

    def _relation(self, schema: str, name: str) -> Relation:
        return Relation(self._shown(schema), self._shown(name))

    def _catalog(self, method: str, *patterns: str | None) -> list[tuple[Any, ...]]:
        """Call a method of `java.sql.DatabaseMetaData` for every schema, and return its rows."""
        java = self._connection.java
        with self._connection.translated(""):
            return rows_of(getattr(java.getMetaData(), method)(java.getCatalog(), None, *patterns)).rows
