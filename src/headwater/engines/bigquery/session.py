"""Work on BigQuery. Every change to an object is one job, and so all or nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
from google.cloud import bigquery

from headwater.engines.arrow_files import as_parquet, spooled
from headwater.engines.bigquery import types as bigquery_types
from headwater.engines.bigquery.access import BigQueryAccess
from headwater.engines.bigquery.catalog import DATASET_NAME, Seen, columns_in
from headwater.engines.bigquery.client import BigQueryClient, is_one_statement
from headwater.engines.bigquery.layout import OURS, lasting_part, layout_clauses, layout_of, option_changes
from headwater.engines.bigquery.partition_filters import refused_table, tables_named, with_filters
from headwater.engines.bigquery.views import BigQueryViews
from headwater.engines.bigquery.writes import BigQueryWrites
from headwater.engines.in_place import Receipt, TableEdits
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
from headwater.engines.protocol.transfer_rules import TransferRules
from headwater.sql.access.rules import OPEN, Guard, sealed_for
from headwater.sql.columns import ColumnMap
from headwater.sql.names import ObjectKind, Relation
from headwater.sql.partitions import Partitions
from headwater.sql.quote import as_subquery

# Floats have one, but a window cannot be partitioned by them.
_WITHOUT_EQUALITY = ("ARRAY", "STRUCT", "JSON", "GEOGRAPHY", "FLOAT64")


class BigQuerySession(BigQueryViews, BigQueryWrites):
    """A session on BigQuery."""

    dialect = "bigquery"
    quantile_is_window = True
    transfer_rules = TransferRules(
        name="bigquery", holds=frozenset({"TIME", "STRUCT"}), to_json="IF({0} IS NULL, NULL, TO_JSON_STRING({0}))"
    )

    def __init__(self, client: BigQueryClient, seen: Seen, builders: Sequence[str] = ()) -> None:
        self._seen = seen
        self._is_confined = False
        self._builders = builders
        self._sealed: set[Relation] = set()
        self._client = client
        self._api = client.api

    def working_on(self, model: str) -> None:
        self._client.working_on(model)

    def execute(self, sql: str) -> int | None:
        count: int | None = self._run(sql).num_dml_affected_rows
        return count

    def query(self, sql: str) -> Rows:
        result = self._run(sql)
        with self._client.translated(sql):
            return Rows(tuple(field.name for field in result.schema), [tuple(row) for row in result])

    @contextmanager
    def read(self, sql: str) -> Iterator[ArrowStream]:
        result = self._run(sql)
        schema = pa.schema([(field.name, bigquery_types.arrow_type(field)) for field in result.schema])
        narrowings = dict(enumerate(map(bigquery_types.narrowings, result.schema)))
        with spooled(self._pages(result), schema, narrowings) as rows:
            yield rows

    def load(self, table: Relation, rows: ArrowStream) -> int:
        with (
            bigquery_types.with_least_decimals(rows) as narrowed,
            as_parquet(narrowed, lambda field: field, bigquery_types.refuse_null_in_lists) as (schema, path),
        ):
            fields = [bigquery_types.schema_field(field) for field in schema]
            if self.is_sealing:
                empty = bigquery.Table(self._client.reference(table), fields)
                self._client.call(lambda: self._api.create_table(empty, exists_ok=True, retry=self._client.retry))
                self._seal(table)
            config = bigquery.LoadJobConfig(
                source_format="PARQUET",
                schema=fields,
                # Only appending keeps a table's row policies.
                write_disposition="WRITE_APPEND" if self.is_sealing else "WRITE_EMPTY",
                decimal_target_types=["NUMERIC", "BIGNUMERIC"],
                column_name_character_map="STRICT",
                parquet_options=bigquery.ParquetOptions.from_api_repr({"enableListInference": True}),
                labels=self._client.labels(),
            )

            def upload(job_id: str) -> Any:
                with path.open("rb") as file:
                    target = self._client.reference(table)
                    return self._api.load_table_from_file(file, target, num_retries=0, job_id=job_id, job_config=config)

            return self._client.run_job(upload).output_rows or 0

    def loaded_columns(self, rows: ArrowStream) -> list[Column]:
        with bigquery_types.with_least_decimals(rows) as narrowed, as_parquet(narrowed, lambda field: field) as file:
            return columns_in([bigquery_types.schema_field(field) for field in file[0]])

    def describe(self, sql: str) -> list[Column]:
        return columns_in(self._run(sql, dry=True).schema)

    def statements_of(self, write: TableEdits, receipt: Receipt) -> list[str]:
        """A transaction is sent only once, so it has the filter that its table requires from the start."""
        name, statements = self.qualify(write.table), super().statements_of(write, receipt)
        if name not in self._seen.filters:
            self._table(write.table)
        column = self._seen.filters[name]
        return [with_filters(each, {name: column}) for each in statements] if column else statements

    def change_token(self, table: Relation) -> str | None:
        """Return when a plain table was made and last changed. Streamed rows do not move that until they settle."""
        with suppress(DeniedError, MissingError):
            found = self._table(table)
            if found.table_type in ("TABLE", "SNAPSHOT") and found.modified and not _changes_unseen(found):
                return f"{found.created} {found.modified} {found.num_rows}"
        return None

    def may_create_schemas(self) -> bool | None:
        try:
            self._client.run(f"CREATE SCHEMA IF NOT EXISTS {self.qualify_schema('headwater_doctor')}", dry=True)
        except DeniedError:
            return False
        # A dry run that passes is no promise.
        return None

    def qualify_schema(self, name: str, database: str = "") -> str:
        return f"{self.quote(database or self._client.account.project)}.{self.quote(name)}"

    def type_named(self, standard: str) -> str:
        return bigquery_types.STANDARD[standard]

    def as_one(self, values: Sequence[str]) -> str:
        fields = ", ".join(f"{value} AS f{index}" for index, value in enumerate(values))
        return f"to_json_string(STRUCT({fields}))"

    def like(self, text: str, pattern: str) -> str:
        return f"{text} LIKE {self.literal(pattern)}"

    def interval(self, count: float, unit: str) -> str:
        return f"INTERVAL {count} {unit}"

    def quantile(self, number: str, share: float) -> str:
        return f"percentile_cont({number}, {share!r}) OVER ()"

    def epoch(self, instant: str) -> str:
        return f"unix_micros({instant}) / 1000000"

    def row_hash(self, values: Mapping[str, str]) -> str:
        return f"farm_fingerprint({self.as_one(list(values) or ['0'])})"

    def sum_of(self, hashed: str) -> str:
        return f"sum(CAST({hashed} AS NUMERIC))"

    def same_key(self, left: str, right: str, *, nullable: bool) -> str:
        # An outer join, and EXISTS with it, is refused without an equality of its two sides.
        return f"{self.as_one([left])} = {self.as_one([right])}" if nullable else f"{left} = {right}"

    def comparable(self, value: str, type_: str) -> str:
        return f"to_json_string({value})" if type_.upper().startswith(_WITHOUT_EQUALITY) else value

    def greatest(self, *values: str) -> str:
        """Let each value fall back on the others, since GREATEST is NULL if any value is."""
        turns = (", ".join((*values[first:], *values[:first])) for first in range(len(values)))
        return f"greatest({', '.join(f'coalesce({turn})' for turn in turns)})"

    def regex_search(self, text: str, pattern: str) -> str:
        return f"regexp_contains({text}, {self.literal(pattern)})"

    def create_schema(self, name: str, database: str = "") -> None:
        if not DATASET_NAME.fullmatch(name):
            hint = "a dataset's name has only letters, digits and `_`: rename the folder, or set `schema`"
            raise EngineError(f"BigQuery cannot have a schema `{name}`", hint=hint)
        super().create_schema(name, database)

    def create(self, relation: Relation, kind: ObjectKind, query: str, layout: TableLayout = PLAIN) -> int | None:
        clauses = self._layout_clauses(query, layout) if kind != "view" else ""
        head = f"CREATE {kind.upper()} {self.qualify(relation)}{clauses}"
        if not (self.is_sealing and kind == "table"):
            self.execute(f"{head} AS {query}")
            return None
        self.execute(f"{head} AS SELECT * FROM {as_subquery(query)} LIMIT 0")
        self._seal(relation)
        return self.execute(f"INSERT INTO {self.qualify(relation)} {query}")

    def set_partition_options(self, table: Relation, partitions: Partitions | None) -> None:
        if changes := option_changes(self._table(table), partitions):
            self._client.change(table, changes)
            del self._seen.filters[self.qualify(table)]

    def clone(self, original: Relation, copy: Relation, layout: TableLayout = PLAIN) -> None:
        self.execute(f"CREATE TABLE {self.qualify(copy)} CLONE {self.qualify(original)}")
        if layout.partitions:
            self.set_partition_options(copy, layout.partitions)

    def put_in_place(self, staged: Relation, table: Relation, layout: TableLayout = PLAIN) -> None:
        """Replace the table by a copy job, which is free and keeps the grants. Clones of clones go only three deep."""
        new, old = self._table(staged), None
        with suppress(MissingError):
            old = self._table(table)
        if old and lasting_part(layout_of(old)) != lasting_part(layout_of(new)):
            self.drop(table, "table")
            old = None
        elif old:
            # First, or the old expiry would apply to the new rows.
            self.set_partition_options(table, layout_of(new).partitions)
        config = bigquery.CopyJobConfig(write_disposition="WRITE_TRUNCATE", labels=self._client.labels())
        source, target = self._client.reference(staged), self._client.reference(table)
        self._client.run_job(lambda job_id: self._api.copy_table(source, target, job_id, job_config=config, retry=None))  # type: ignore[arg-type]
        if layout_of(new) != lasting_part(layout_of(new)):
            self.set_partition_options(table, layout_of(new).partitions)
        if new.description or (old and old.description):
            self.comment(table, "table", new.description, {})
        self.drop(staged, "table")

    def move(self, relation: Relation, kind: ObjectKind, to: Relation) -> None:
        """Copy an object and drop the old one. RENAME stays within a dataset, and is not for views."""
        if kind == "table":
            self.put_in_place(relation, to)
            return
        view = self._table(relation)
        texts = {field.name: field.description for field in view.schema if field.description}
        self.define(to, kind, view.view_query or view.mview_query, view.description, texts)
        self.drop(relation, kind)

    def retype(self, table: Relation, column: Column, using: str) -> None:
        """Write the table again. ALTER can only widen a number, and a copy job refuses a table that was altered so."""
        stored, name = self._table(table), self.qualify(table)
        value = f"CAST({using} AS {column.type}) AS {self.quote(column.name)}"
        query = f"SELECT * REPLACE ({value}) FROM {name} AS headwater_stored"
        if self.is_sealing:
            # CREATE OR REPLACE would leave the rows without policies. The name still ends in the run's mark.
            aside = table.beside(f"headwater_retyped_{table.name}")
            self.create(aside, "table", query, layout_of(stored))
            self.drop(table, "table")
            self.put_in_place(aside, table)
            self._sealed.add(table)
        else:
            self.execute(f"CREATE OR REPLACE TABLE {name}{self._layout_clauses(query, layout_of(stored))} AS {query}")
        if key := stored.table_constraints and stored.table_constraints.primary_key:
            self.declare_key(table, key.columns)

    def declare_key(self, table: Relation, columns: Sequence[str]) -> None:
        key = ", ".join(map(self.quote, columns))
        self.execute(f"ALTER TABLE {self.qualify(table)} ADD PRIMARY KEY ({key}) NOT ENFORCED")

    def drop_key(self, table: Relation) -> None:
        self.execute(f"ALTER TABLE {self.qualify(table)} DROP PRIMARY KEY IF EXISTS")

    def access_control(self) -> AccessControl:
        return BigQueryAccess(self, self._client, self._builders, self._seen.authorized, self._sealed)

    def confine(self, files: Sequence[str]) -> None:
        """BigQuery has no read-only session, so the caller has to check its query. A required filter holds for it."""
        self._is_confined = True

    def cancel_run(self, run: str) -> None:
        self._client.cancel_run(run)

    def interrupt(self) -> None:
        self._client.interrupt()

    def close(self) -> None:
        self._api.close()  # type: ignore[no-untyped-call]

    def _seal(self, table: Relation) -> None:
        self.access_control().restrict(table, Guard(rows=sealed_for()), OPEN)

    def _run(self, sql: str, *, dry: bool = False) -> Any:
        """Run a statement. If a table of Headwater's refuses it for want of a filter, it is given one.

        So checks and models read past `require_filter`, which is for those who read the published name.
        """
        columns: dict[str, str] = {}
        while True:
            try:
                return self._client.run(with_filters(sql, columns) if columns else sql, dry=dry)
            except EngineError as failure:
                if not (wanted := self._filters_wanted(sql, failure)).keys() - columns.keys():
                    raise
                columns |= wanted

    def _filters_wanted(self, sql: str, failure: EngineError) -> dict[str, str]:
        """Return the column that a refusal names, by each table or view of the statement that has it."""
        refused = refused_table(failure.message)
        if not refused or self._is_confined or not is_one_statement(sql):
            return {}
        table, column = refused
        self._table(table)
        if not self._seen.filters[self.qualify(table)]:
            return {}
        wanted = {}
        for each in tables_named(sql):
            with suppress(MissingError, DeniedError):
                found = self._table(each)
                if each == table or (found.view_query and column in (field.name for field in found.schema)):
                    wanted[self.qualify(each)] = column
        return wanted

    def _table(self, relation: Relation) -> Any:
        table = self._client.table(relation)
        is_ours = relation.schema.startswith("headwater__") or OURS.items() <= table.labels.items()
        columns = layout_of(table).partition_by if is_ours and table.require_partition_filter else ()
        self._seen.filters[self.qualify(relation)] = next(iter(columns), None)
        return table

    def _layout_clauses(self, query: str, layout: TableLayout) -> str:
        columns = self.describe(query) if layout.partition_by else ()
        return layout_clauses(layout, ColumnMap({column.name: column.type for column in columns}))

    def _pages(self, result: Any) -> Iterator[Any]:
        with self._client.translated():
            yield from result.to_arrow_iterable()


def _changes_unseen(table: Any) -> bool:
    """Tell whether a table's rows can change while its metadata does not."""
    expires = table.time_partitioning and table.time_partitioning.expiration_ms
    return bool(table.streaming_buffer or table.max_staleness or table.biglake_configuration or expires)
