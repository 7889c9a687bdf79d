"""A cursor on a DuckDB file."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from secrets import token_hex

import duckdb

from headwater.engines.duckdb import indexes
from headwater.engines.duckdb.macros import macros, types
from headwater.engines.duckdb.row_scanner import DuckDBScanner
from headwater.engines.protocol import (
    PLAIN,
    ArrowStream,
    Column,
    EngineError,
    InvalidQueryError,
    MissingError,
    Rows,
    Session,
    TableLayout,
    fetched_in_parts,
)
from headwater.engines.protocol.transfer_rules import TransferRules
from headwater.sql.effects.user_functions import UserFunction
from headwater.sql.names import ObjectKind, Relation
from headwater.sql.types import family, sql_type

_MISTAKES = ("Binder", "Parser", "Syntax", "Catalog", "Conversion", "Mismatch Type", "Not implemented", "Invalid type")
_MACROS = "FROM duckdb_functions() WHERE NOT internal AND database_name = current_database()"
_SYSTEM_SCHEMAS = ("information_schema", "pg_catalog")


class DuckDBSession(Session):
    """A session on DuckDB."""

    has_read_only_transactions = True
    dialect = "duckdb"
    transfer_rules = TransferRules(
        name="duckdb",
        holds=frozenset({"TIME", "STRUCT", "MAP"}),
        from_text={"UUID": "UUID", "INTERVAL": "INTERVAL"}
        | dict.fromkeys(("JSON", "JSONB", "VARIANT", "OBJECT"), "JSON"),
        has_infinite_times=True,
        has_nested_lists=True,
        casts_lists=True,
        reads_own_text=True,
        reads_plus_in_intervals=False,
        unreadable=r"\b(VARIANT\b(?! )|UNION\()|(STRUCT|MAP)\(.*\bU?HUGEINT\b(?! )",
    )

    def __init__(self, cursor: duckdb.DuckDBPyConnection, database: str) -> None:
        self._cursor = cursor
        self._database = self.quote(database)
        # Without the second, a missing table would resolve to a Python variable of that name.
        cursor.execute("SET errors_as_json = true; SET python_enable_replacements = false")
        cursor.execute("SET enable_progress_bar = false")

    def execute(self, sql: str) -> int | None:
        with _translated(sql):
            result = self._cursor.execute(sql)  # None for a text that is only comments.
            row = result.fetchone() if result else None
        return row[0] if row and len(row) == 1 and isinstance(row[0], int) else None

    def query(self, sql: str) -> Rows:
        with _translated(sql):
            result = self._cursor.execute(sql)
            return Rows(tuple(column[0] for column in result.description or ()), result.fetchall())

    def query_in_parts(self, sql: str) -> Iterator[Rows]:
        with _translated(sql):
            yield from fetched_in_parts(self._cursor.execute(sql))

    @contextmanager
    def read(self, sql: str) -> Iterator[ArrowStream]:
        # A stream cannot be read while its own cursor runs something else.
        with _translated(sql), self._cursor.cursor() as cursor:
            yield cursor.sql(sql)

    @contextmanager
    def read_alone(self, sql: str) -> Iterator[ArrowStream]:
        with _translated(sql):
            yield self._cursor.sql(sql)

    def load(self, table: Relation, rows: ArrowStream) -> int:
        return self.load_as(table, rows, {})

    def load_as(self, table: Relation, rows: ArrowStream, types: Mapping[str, str]) -> int:
        casts = ", ".join(f"CAST({self.quote(name)} AS {type_}) AS {self.quote(name)}" for name, type_ in types.items())
        with self.reading(rows) as incoming:
            return self.create(table, "table", f"SELECT * {casts and f'REPLACE ({casts})'} FROM {incoming}") or 0

    @contextmanager
    def reading(self, rows: ArrowStream) -> Iterator[str]:
        """Yield a name under which queries can read these rows, once."""
        with _translated(""):
            self._cursor.register("incoming_rows", _OneStream(rows))
        try:
            yield "incoming_rows"
        finally:
            with suppress(duckdb.Error):
                self._cursor.unregister("incoming_rows")

    def describe(self, sql: str) -> list[Column]:
        return [Column(name, type_) for name, type_, *_ in self.query(f"DESCRIBE {sql}").rows]

    def describe_only(self, sql: str) -> list[Column]:
        # A PIVOT that lists no values is several statements, the first of which reads the rows.
        if "pivot" in sql.lower():
            problem = self.scalar(f"SELECT json_serialize_sql({self.literal(sql)}) ->> 'error_type'")
            if problem == "not implemented":
                raise EngineError("the columns of its PIVOT follow from the data")
        return self.describe(sql)

    def loaded_columns(self, rows: ArrowStream) -> list[Column]:
        with self.reading(rows) as incoming:
            return self.describe(f"SELECT * FROM {incoming}")

    def room_for_stand_ins(self) -> str:
        room = f"headwater_empty_{token_hex(4)}"
        self.execute(f"ATTACH ':memory:' AS {room} (READ_WRITE)")
        return room

    def stand_in(self, types: Mapping[str, str], room: str) -> str:
        """Make an empty table, which is quicker to bind than a subquery, and has a `rowid`."""
        name, untyped = f"{room}.main.t{token_hex(6)}", '"NULL"'
        columns = ", ".join(f"{self.quote(column)} {type_ or untyped}" for column, type_ in types.items())
        self.execute(f"CREATE TABLE {name} ({columns or 'headwater_nothing BOOLEAN'})")
        return name

    def drop_stand_ins(self, room: str) -> None:
        self.execute(f"DETACH {room}")

    def can_cast(self, source: str, target: str) -> bool:
        """Cast DuckDB's own sample values, since it binds any cast, and refuses only when a value comes."""
        samples = f"test_vector_types(CAST(NULL AS {source}))"
        if sql_type(source).name == "decimal":
            # It has samples only of a few widths.
            samples = f"(SELECT CAST(0 AS {source}) AS test_vector)"
        try:
            self.query(f"SELECT CAST(test_vector AS {target}) FROM {samples}")
        except EngineError as failure:
            return not failure.message.startswith("Unimplemented type for cast")
        return True

    def as_portable(self, value: str, column: Column, destination: TransferRules) -> str | None:
        """Cast a timestamp in nanoseconds to microseconds, and fail the query if that would lose any."""
        if sql_type(column.type).name != "timestamp_ns" or destination == self.transfer_rules:
            return None
        refusal = self.literal(f"the column `{column.name}` has nanoseconds, which {destination.name} would lose")
        is_whole = f"{value} IS NULL OR epoch_ns({value}) % 1000 = 0"
        return f"CASE WHEN {is_whole} THEN CAST({value} AS TIMESTAMP) ELSE error({refusal}) END"

    def objects(self, database: str = "") -> dict[Relation, ObjectKind]:
        found = self.query(
            "SELECT schema_name, table_name, 'table' FROM duckdb_tables() WHERE database_name = current_database() "
            "UNION ALL SELECT schema_name, view_name, 'view' FROM duckdb_views() "
            "WHERE database_name = current_database() AND NOT internal"
        )
        return {Relation(schema, name): kind for schema, name, kind in found.rows}

    def view_definitions(self, except_in: str, database: str = "") -> dict[Relation, str]:
        found = self.query(
            "SELECT schema_name, view_name, sql FROM duckdb_views() WHERE database_name = current_database() "
            f"AND NOT internal AND NOT starts_with(schema_name, {self.literal(except_in)})"
        )
        return {Relation(schema, name): sql for schema, name, sql in found.rows}

    def user_functions(self, database: str = "") -> list[UserFunction]:
        return [*macros(self), *types(self)]

    def functions_in(self, schemas: Collection[str], database: str = "") -> list[tuple[str, str]]:
        return self.query(f"SELECT DISTINCT schema_name, function_name {_MACROS}").rows

    def define_function(self, function: Relation, statement: str, description: str | None = None) -> None:
        # A macro cannot replace one of the other kind.
        self.drop_function(function)
        super().define_function(function, self._for_view(statement))
        if description:
            self.execute(
                f"COMMENT ON {self._macro_kinds(function)[0]} {self.qualify(function)} IS {self.literal(description)}"
            )

    def drop_function(self, function: Relation) -> None:
        for kind in self._macro_kinds(function):
            self.execute(f"DROP {kind} {self.qualify(function)}")

    def _macro_kinds(self, function: Relation) -> list[str]:
        name = self.literal(f"{function.schema}.{function.own_name}".lower())
        found = self.query(
            f"SELECT DISTINCT function_type {_MACROS} AND lower(schema_name || '.' || function_name) = {name}"
        )
        return ["MACRO TABLE" if kind == "table_macro" else "MACRO" for (kind,) in found.rows]

    def schemas(self, database: str = "") -> set[str]:
        found = self.query("SELECT schema_name FROM duckdb_schemas() WHERE database_name = current_database()")
        return {name for (name,) in found.rows}

    def qualify_schema(self, name: str, database: str = "") -> str:
        # The file's stem is a catalog's name, so two parts are ambiguous when a schema is called the same.
        return self.quote(name) if name in _SYSTEM_SCHEMAS else f"{self._database}.{self.quote(name)}"

    def create(self, relation: Relation, kind: ObjectKind, query: str, layout: TableLayout = PLAIN) -> int | None:
        return super().create(relation, kind, self._for_view(query) if kind == "view" else query)

    def repoint(self, view: Relation, query: str) -> bool:
        return super().repoint(view, self._for_view(query))

    def _for_view(self, query: str) -> str:
        """Repeat the catalog where a schema has its name. A view drops one part, which would leave it ambiguous."""
        ambiguous = re.escape(f"{self._database}.{self._database}.")
        return re.sub(ambiguous, lambda found: f"{self._database}.{found[0]}", query, flags=re.I)

    def move(self, relation: Relation, kind: ObjectKind, to: Relation) -> None:
        with indexes.renaming(self, relation, to):
            super().move(relation, kind, to)

    @contextmanager
    def altering(self, table: Relation, ours: Callable[[Relation], bool]) -> Iterator[None]:
        with indexes.altering(self, table):
            yield

    def declare_key(self, table: Relation, columns: Sequence[str]) -> None:
        with indexes.altering(self, table):
            super().declare_key(table, columns)

    def indexes(self, prefix: str) -> list[tuple[Relation, str]]:
        found = self.query(
            "SELECT schema_name, table_name, index_name FROM duckdb_indexes() WHERE database_name = current_database() "
            f"AND starts_with(lower(index_name), lower({self.literal(prefix)}))"
        )
        return [(Relation(schema, table), name) for schema, table, name in found.rows]

    def row_scanner(self) -> DuckDBScanner:
        return DuckDBScanner(self)

    def exactly(self, value: str, type_: str) -> str:
        # One day equals 24 hours.
        return f"CAST({value} AS text) COLLATE C" if family(type_) in ("text", "interval") else value

    def row_hash(self, values: Mapping[str, str]) -> str:
        return f"hash({', '.join(values) or 0})"

    def insert_summing(
        self, table: Relation, columns: Sequence[str], query: str, summed: str
    ) -> tuple[int, int | None] | None:
        """Insert, then sum the rows whose row ids are new. Not if a column named `rowid` hides the ids."""
        if any(column.name.lower() == "rowid" for column in self.columns(table)):
            return None
        last = self.scalar(f"SELECT coalesce(max(rowid), -1) FROM {self.qualify(table)}")
        rows = self.insert(table, columns, query) or 0
        return rows, self.scalar(f"SELECT sum({summed}) FROM {self.qualify(table)} WHERE rowid > {last}")

    def regex_search(self, text: str, pattern: str) -> str:
        return f"regexp_matches({text}, {self.literal(pattern)})"

    def same_key(self, left: str, right: str, *, nullable: bool) -> str:
        return f"{left} IS NOT DISTINCT FROM {right}" if nullable else f"{left} = {right}"

    def confine(self, files: Sequence[str]) -> None:
        # A read-only database can still read and write any file, and load extensions.
        self.execute(f"SET allowed_paths = [{', '.join(map(self.literal, files))}]")
        self.execute("SET enable_external_access = false; SET lock_configuration = true; BEGIN TRANSACTION READ ONLY")

    def flush(self) -> None:
        with suppress(EngineError):
            self.execute("CHECKPOINT")

    def roll_back(self) -> None:
        with suppress(duckdb.Error):
            self._cursor.execute("ROLLBACK")

    def interrupt(self) -> None:
        with suppress(duckdb.Error):
            self._cursor.interrupt()

    def close(self) -> None:
        self._cursor.close()


class _OneStream:
    """Lets DuckDB ask for the schema as often as it likes, while the rows are produced once."""

    def __init__(self, rows: ArrowStream) -> None:
        from arro3.core import RecordBatchReader

        self._reader = RecordBatchReader.from_stream(rows)
        self._schema = self._reader.schema

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self._reader.__arrow_c_stream__()


@contextmanager
def _translated(sql: str) -> Iterator[None]:
    """Turn the driver's errors into an EngineError, with a code and an offset."""
    try:
        yield
    except duckdb.Error as failure:
        text = str(failure)
        try:
            details = json.loads(text[text.index("{") :])
            message, position, kind = details["exception_message"], details.get("position"), details["exception_type"]
        except (ValueError, KeyError):
            message, position, kind = text, None, ""
        # DuckDB has no error number for a missing schema or database, only these words.
        is_missing = re.match(r"((Table|Schema) with name|Catalog) .+ does not exist", message)
        offset = None if position is None else len(sql.encode()[: int(position)].decode(errors="ignore"))
        message = message.split("\n\tCandidate functions")[0].strip()
        if is_missing:
            raise MissingError(message, sql, offset) from None
        # Running out of memory comes as several classes of exception, depending on where it happens.
        lacks_memory = re.search("memory|allocate|pin block", message, re.IGNORECASE)
        error = InvalidQueryError if kind in _MISTAKES else EngineError
        raise error(message, sql, offset, code="out_of_memory" if lacks_memory else None) from None
    except RuntimeError as failure:
        # How DuckDB reports Ctrl-C during a query on the main thread.
        if isinstance(failure.__cause__, KeyboardInterrupt):
            raise failure.__cause__ from None
        raise
