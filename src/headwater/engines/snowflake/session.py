"""A session on Snowflake. Every change to an object is one statement, and so all or nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from headwater.engines.arrow_files import as_parquet, spooled
from headwater.engines.protocol import (
    PLAIN,
    AccessControl,
    ArrowStream,
    Column,
    DeniedError,
    EngineError,
    MissingError,
    Rows,
    TableLayout,
)
from headwater.engines.protocol.row_scanner import RowScanner
from headwater.engines.protocol.transfer_rules import TransferRules
from headwater.engines.snowflake import types
from headwater.engines.snowflake.access import SnowflakeAccess
from headwater.engines.snowflake.catalog import SnowflakeCatalog, is_true
from headwater.engines.snowflake.client import ExistsError, SnowflakeClient
from headwater.engines.snowflake.names import Seen, exact, shown, stored_column
from headwater.engines.snowflake.writes import SnowflakeWrites
from headwater.sql.names import ObjectKind, Relation
from headwater.sql.quote import as_subquery
from headwater.sql.types import family, holds

_CHANGE_UNSEEN = ("external", "iceberg", "hybrid", "event", "dynamic")
_WRITES = ("number of rows inserted", "number of rows updated", "number of rows deleted")
# By default the text \N would be loaded as NULL, bytes as text, and a timestamp as a number.
_PARQUET = "TYPE = PARQUET USE_LOGICAL_TYPE = TRUE BINARY_AS_TEXT = FALSE NULL_IF = ()"


class SnowflakeSession(SnowflakeCatalog, SnowflakeWrites):
    """A session on Snowflake."""

    dialect = "snowflake"
    transfer_rules = TransferRules(name="snowflake", to_json="TO_JSON({0})")

    def __init__(self, client: SnowflakeClient, database: str, seen: Seen) -> None:
        self._client = client
        self._database = database
        self._seen = seen
        self._loads_transient = False
        self._in_lower_case: set[str] = set()
        """The columns that really were in lower case, and so need their quotes, when they were last described."""

    def working_on(self, model: str) -> None:
        self._client.model = model
        self._in_lower_case.clear()

    def execute(self, sql: str) -> int | None:
        with self._client.sent(sql, several=";" in sql) as cursor:
            return cursor.rowcount if cursor.description and cursor.description[0].name in _WRITES else None

    def query(self, sql: str) -> Rows:
        with self._client.sent(sql) as cursor:
            return Rows(tuple(shown(column.name) for column in cursor.description), cursor.fetchall())

    @contextmanager
    def read(self, sql: str) -> Iterator[ArrowStream]:
        with self._client.sent(sql) as cursor:
            columns = cursor.description
            schema = pa.schema([(shown(column.name), types.arrow_type(column)) for column in columns])
            tables = cursor.fetch_arrow_batches(force_microsecond_precision=True)
            batches = (batch for table in tables for batch in table.to_batches())
            with spooled(batches, schema, dict(enumerate(map(types.narrowings, columns)))) as rows:
                yield rows

    def load(self, table: Relation, rows: ArrowStream) -> int:
        name = self.qualify(table)
        with as_parquet(rows, _stored_field) as (schema, path):
            columns = ", ".join(f"{exact(field.name)} {types.column_type(field)}" for field in schema)
            words = "TEMPORARY TABLE" if table == self.loads_temporary else _table(transient=self._loads_transient)
            self.execute(f"CREATE {words} {name} ({columns})")
            # A table's own stage needs no right, and goes with the table.
            database, schema_name, table_name = map(exact, self._parts(table))
            stage = self.literal(f"@{database}.{schema_name}.%{table_name}")
            self.query(f"PUT {self.literal(f'file://{path.as_posix()}')} {stage} AUTO_COMPRESS = FALSE")
        options = f"FILE_FORMAT = ({_PARQUET}) MATCH_BY_COLUMN_NAME = CASE_SENSITIVE PURGE = TRUE"
        loaded = self.query(f"COPY INTO {name} FROM {stage} {options}").to_dicts()
        return sum(file.get("rows_loaded", 0) for file in loaded)

    @contextmanager
    def loading_transient(self) -> Iterator[None]:
        self._loads_transient = True
        try:
            yield
        finally:
            self._loads_transient = False

    def loaded_columns(self, rows: ArrowStream) -> list[Column]:
        with as_parquet(rows, _stored_field) as (schema, _):
            return [Column(field.name, types.column_type(field)) for field in schema]

    def describe(self, sql: str) -> list[Column]:
        described = self._client.described(f"SELECT * FROM {as_subquery(sql)}")
        self._in_lower_case -= {shown(column.name) for column in described}
        self._in_lower_case |= {column.name for column in described if stored_column(column.name) != column.name}
        return [Column(shown(column.name), types.described_type(column)) for column in described]

    def change_token(self, table: Relation) -> str | None:
        """Return when a table was made and its last commit. None if its rows are kept, or worked out, elsewhere."""
        details = self._details(table)
        if not details or any(is_true(details.get(f"is_{kind}")) for kind in _CHANGE_UNSEEN):
            return None
        with suppress(DeniedError, MissingError):
            commit = self.scalar(f"SELECT SYSTEM$LAST_CHANGE_COMMIT_TIME({self.literal(self.qualify(table))})")
            return None if commit is None else f"{details['created_on']} {commit}"
        return None

    def quote(self, name: str) -> str:
        return exact(name if name in self._in_lower_case else stored_column(name))

    def type_named(self, standard: str) -> str:
        # What plain TIMESTAMP means is a setting of the account.
        return {"TEXT": "VARCHAR", "TIMESTAMP": "TIMESTAMP_NTZ"}.get(standard, standard)

    def as_one(self, values: Sequence[str]) -> str:
        # Where two rows have one hash the count is too low, which only sends a check the long way.
        return f"hash({', '.join(values)})"

    def epoch(self, instant: str) -> str:
        return f"date_part(epoch_microsecond, {instant}) / 1000000"

    def row_scanner(self) -> RowScanner:
        return RowScanner(self)

    def row_hash(self, values: Mapping[str, str]) -> str:
        return f"hash({', '.join(values) or 0})"

    def same_key(self, left: str, right: str, *, nullable: bool) -> str:
        return f"equal_null({left}, {right})" if nullable else f"{left} = {right}"

    def greatest(self, *values: str) -> str:
        return f"greatest_ignore_nulls({', '.join(values)})"

    def regex_search(self, text: str, pattern: str) -> str:
        # REGEXP_LIKE wants the whole text to match.
        return f"(regexp_instr({text}, {self.literal(pattern)}) > 0)"

    def drop_schema(self, name: str, database: str = "") -> None:
        """Drop a schema if it is empty. Snowflake would drop it with all that is in it."""
        if self.objects_in([name], database).objects:
            raise EngineError(f"the schema {name} is not empty")
        super().drop_schema(name, database)

    def create(self, relation: Relation, kind: ObjectKind, query: str, layout: TableLayout = PLAIN) -> int | None:
        if kind == "table":
            # Rows that come in order are not written again by the service that keeps the order, which is billed.
            rows = f"SELECT * FROM {as_subquery(query)} ORDER BY {key}" if (key := self._key_of(layout)) else query
            self.execute(f"CREATE {_table(transient=layout.transient)} {self.qualify(relation)} AS {rows}")
        else:
            self.define(relation, kind, query)
        if kind != "view":
            self._cluster(relation, kind, layout)
        return None

    def define_knowing(
        self, view: Relation, kind: ObjectKind, query: str, description: str | None, columns: Mapping[str, str | None]
    ) -> None:
        # `columns_of` leaves out each table that has a name in lower case.
        self._in_lower_case.difference_update(columns)
        super().define_knowing(view, kind, query, description, columns)

    def create_or_replace(
        self, view: Relation, kind: ObjectKind, query: str, description: str | None, columns: Mapping[str, str | None]
    ) -> None:
        items = [
            self.quote(name) + (f" COMMENT {self.literal(text)}" if text else "") for name, text in columns.items()
        ]
        listed = f" ({', '.join(items)})" if items else ""
        rest = f"{f' COMMENT = {self.literal(description)}' if description else ''} AS {query}"
        if kind == "view":
            self.create_view("VIEW", view, (listed, " COPY GRANTS COPY TAGS", rest))
        else:
            self.create_view(kind.upper(), view, ("", " COPY GRANTS", listed + rest))

    def create_view(self, words: str, view: Relation, clauses: tuple[str, str, str]) -> None:
        """Create or replace a view. The clause in the middle copies from the old one, and is left out if there is none.

        A view that is made with COPY GRANTS gets no future grants.
        """
        name, (before, copying, after) = f"{words} {self.qualify(view)}", clauses
        if self._key(view) not in self._seen.views:
            with suppress(ExistsError):
                self.execute(f"CREATE {name}{before}{after}")
                self._seen.views[self._key(view)] = ""
                return
        self.execute(f"CREATE OR REPLACE {name}{before}{copying}{after}")

    def drop(self, relation: Relation, kind: ObjectKind) -> None:
        super().drop(relation, kind)
        self._seen.views.pop(self._key(relation), None)

    def repoint(self, view: Relation, query: str) -> bool:
        self.define(view, "view", query)
        return True

    def clone(self, original: Relation, copy: Relation, layout: TableLayout = PLAIN) -> None:
        """With the original's grants, a clone gets no future ones, which would open a sealed table."""
        words = self._table_like(original, transient=layout.transient)
        self.execute(f"CREATE {words} {self.qualify(copy)} CLONE {self.qualify(original)} COPY GRANTS")

    def put_in_place(self, staged: Relation, table: Relation, layout: TableLayout = PLAIN) -> None:
        name = f"{self._table_like(staged)} {self.qualify(table)}"
        self.execute(f"CREATE OR REPLACE {name} CLONE {self.qualify(staged)} COPY GRANTS COPY TAGS")
        # A clone keeps its key, but is not kept in its order until it is told to.
        if layout.partition_by or layout.cluster_by:
            self._cluster(table, "table", layout)
            self.execute(f"ALTER TABLE {self.qualify(table)} RESUME RECLUSTER")
        self.drop(staged, "table")

    def move(self, relation: Relation, kind: ObjectKind, to: Relation) -> None:
        self.execute(f"ALTER {kind.upper()} {self.qualify(relation)} RENAME TO {self.qualify(to)}")

    def retype(self, table: Relation, column: Column, using: str) -> None:
        """Change a column's type, by writing the table again unless ALTER can do it.

        ALTER can only lengthen text, and give a number more digits before the point.
        """
        stored = {field.name: field.type for field in self.columns(table)}
        name, quoted, old = self.qualify(table), self.quote(column.name), stored[column.name]
        if using == quoted and holds(column.type, old) and family(old) == family(column.type) in ("text", "integer"):
            self.execute(f"ALTER TABLE {name} ALTER COLUMN {quoted} SET DATA TYPE {column.type}")
            return
        key = sorted(self.query(f"SHOW PRIMARY KEYS IN TABLE {name}").to_dicts(), key=lambda row: row["key_sequence"])
        values = [f"CAST({using} AS {column.type}) AS {quoted}" if n == column.name else self.quote(n) for n in stored]
        query = f"SELECT {', '.join(values)} FROM {name}"
        self.execute(f"CREATE OR REPLACE {self._table_like(table)} {name} COPY GRANTS COPY TAGS AS {query}")
        if key:
            self.declare_key(table, [shown(row["column_name"]) for row in key])

    def comment(
        self, relation: Relation, kind: ObjectKind, description: str | None, columns: Mapping[str, str | None]
    ) -> None:
        name = f"{kind.upper()} {self.qualify(relation)}"
        statements = [f"COMMENT ON {name} IS {self.literal(description or '')}"]
        if columns:
            items = (
                f"COLUMN {self.quote(column)} COMMENT {self.literal(text or '')}" for column, text in columns.items()
            )
            statements.append(f"ALTER {name} ALTER {', '.join(items)}")
        self.execute(";\n".join(statements))

    def drop_key(self, table: Relation) -> None:
        if self.query(f"SHOW PRIMARY KEYS IN TABLE {self.qualify(table)}").rows:
            self.execute(f"ALTER TABLE {self.qualify(table)} DROP PRIMARY KEY")

    def access_control(self) -> AccessControl:
        return SnowflakeAccess(self, self.create_view)

    def confine(self, files: Sequence[str]) -> None:
        """Do nothing: Snowflake has no read-only session. `query` sends one statement, which the caller has checked."""

    def cancel_run(self, run: str) -> None:
        self._client.cancel_run(run, self._database_name(""))

    def interrupt(self) -> None:
        self._client.interrupt()

    def close(self) -> None:
        self._client.close()

    def _cluster(self, relation: Relation, kind: ObjectKind, layout: TableLayout) -> None:
        if key := self._key_of(layout):
            self.execute(f"ALTER {kind.upper()} {self.qualify(relation)} CLUSTER BY ({key})")

    def _table_like(self, original: Relation, *, transient: bool = False) -> str:
        """Return the words for a table that is made from another. A transient one has only transient clones."""
        return _table(transient=transient or self._details(original).get("kind") == "TRANSIENT")

    def _key_of(self, layout: TableLayout) -> str:
        """Return the clustering key. Snowflake has no partitions to declare, so those columns lead it."""
        return ", ".join(dict.fromkeys(map(self.quote, (*layout.partition_by, *layout.cluster_by))))


def _table(*, transient: bool) -> str:
    return "TRANSIENT TABLE" if transient else "TABLE"


def _stored_field(field: Any) -> Any:
    return field.with_name(stored_column(field.name))
