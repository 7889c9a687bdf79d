"""A seed, or one file of a source, to typed rows.

DuckDB splits the rows and casts the values. Python chooses each column's type from its distinct values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import duckdb
from arro3.core import Array, DataType, RecordBatchReader, Table
from msgspec import Struct

from headwater.errors import Position, Problem, error
from headwater.files.progress import Meter
from headwater.files.seeds import column_types
from headwater.files.seeds.column_types import TEXT, Conventions, UnreadableError, ValueReading
from headwater.files.seeds.dbt_csv import dbt_query
from headwater.files.seeds.samples import DistinctValues, PlainForm, deciding_values, plain_form
from headwater.files.seeds.stray_rows import total_label, unit_label
from headwater.files.seeds.text_files import SeedFile, is_personal, seed_file
from headwater.project.model import Model
from headwater.project.seeds.columns import parquet_table
from headwater.project.settings.fields import Faults
from headwater.project.settings.model import Settings
from headwater.project.text_files import extension
from headwater.sql.quote import quote_identifier, quote_literal
from headwater.sql.scratch import scratch_cursor
from headwater.sql.types import sql_type

LARGE_BYTES = 1 << 20

_T = TypeVar("_T")


class OtherFiles(Struct, frozen=True):
    """What all the files of a source hold, so that each is read as a part of one table. Names are case-folded."""

    conventions: Conventions
    examples: dict[str, list[str]]
    quoted: frozenset[str]


@contextmanager
def read_seed(root: Path, model: Model, meter: Meter | None = None) -> Iterator[RecordBatchReader]:
    """Yield the seed's rows, to be read once. Every value has been checked by then."""
    meter = meter or Meter()
    with scratch_cursor() as cursor, TemporaryDirectory(prefix="headwater-") as folder:
        meter.say(f"reading {model.path}")
        try:
            types = declared_types(cursor, model)
            if model.settings.read_as:
                query = _as_dbt_reads(cursor, root, model, types, Path(folder))
            elif extension(model.path) == ".parquet":
                query = _parquet_query(cursor, parquet_table(root, model), model, types)
            else:
                query = FileLoad(cursor, model, seed_file(root, model, Path(folder)), types).query()
        except duckdb.Error as failure:
            raise error(f"cannot read this seed: {reason_of(failure, model.settings)}", Position(model.path)) from None
        meter.say(f"loading {model.path}")
        yield RecordBatchReader.from_stream(cursor.sql(query))


def _as_dbt_reads(
    cursor: duckdb.DuckDBPyConnection, root: Path, model: Model, types: Mapping[str, str], folder: Path
) -> str:
    """Return `dbt_query`. Where DuckDB cannot split the rows it names no line and no cause, so ours are given."""
    try:
        return dbt_query(cursor, root, model, types)
    except duckdb.InvalidInputException as failure:
        if "sniffing" not in str(failure):
            raise
        seed_file(root, model, folder).repair()
        hint = (
            "as in dbt, it needs the header on line 1, one kind of line end and no line of spaces; "
            "for another separator than a comma, set `delimiter`"
        )
        raise error("the rows of this seed cannot be split into its columns", Position(model.path), hint) from None


def reason_of(failure: Exception, settings: Settings) -> str:
    """Return the first line of a library's error, or only its kind where it could quote a `pii` value."""
    return type(failure).__name__ if is_personal(settings) else str(failure).partition("\n")[0]


def declared_types(cursor: duckdb.DuckDBPyConnection, model: Model) -> dict[str, str]:
    """Return the declared types as DuckDB spells them, by the column's folded name."""

    def spelled(column: str, written: str) -> str:
        from sqlglot import exp
        from sqlglot.errors import SqlglotError

        from headwater.sql.parsing.parser import dialect_named

        dialect = dialect_named(sql_type(written).only_dialect or model.dialect)
        try:
            return str(cursor.sqltype(exp.DataType.build(written, dialect=dialect).sql("duckdb")))
        except (SqlglotError, duckdb.Error):
            hint = "such as text, bigint, decimal(18, 2), date, timestamp or boolean"
            raise error(
                f"the type `{written}` of the column `{column}` is not known", Position(model.path), hint
            ) from None

    return {
        name.casefold(): spelled(name, column.type) for name, column in model.settings.columns.items() if column.type
    }


def _parquet_query(cursor: duckdb.DuckDBPyConnection, table: str, model: Model, types: Mapping[str, str]) -> str:
    """Return a query for a Parquet seed, which keeps its own types. A declared type has to hold every value."""
    items, faults = [], Faults()
    for name, own, *_ in cursor.execute(f"describe from {table}").fetchall():
        column, wanted = quote_identifier(name, "duckdb"), types.get(name.casefold())
        items.append(f"cast({column} as {wanted}) as {column}" if wanted else column)
        if wanted and wanted != TEXT:
            cast = f"try_cast({column} as {wanted})"
            changed = f"{cast} is null or try_cast({cast} as {own}) is distinct from {column}"
            if own == TEXT:
                is_exact = column_types.is_exact_number(sql_type(wanted))
                changed = f"{cast} is null or {cast} <> try_cast({column} as double)" if is_exact else f"{cast} is null"
            misfits = f"select {column}::text from {table} where {column} is not null and ({changed}) limit 1"
            for (value,) in cursor.execute(misfits).fetchall():
                shown = "a value" if is_personal(model.settings, name) else f"`{value[:60]}`"
                message = f"{shown} in the column `{name}` does not fit {wanted}"
                faults.add(message, Position(model.path), "change the type, or cast it in a model")
    faults.raise_any()
    return f"select {', '.join(items)} from {table}"


class FileLoad:
    """The steps of one load, over `fields`, which has a text column `c0`, `c1`... for each field."""

    def __init__(
        self,
        cursor: duckdb.DuckDBPyConnection,
        model: Model,
        file: SeedFile,
        types: Mapping[str, str],
        others: OtherFiles | None = None,
        *,
        in_source: bool = False,
    ) -> None:
        self._in_source = in_source
        self._cursor, self._model, self._file, self._others = cursor, model, file, others
        self._types = [types.get(name.casefold()) for name in file.header]
        self._fields = [f"c{index}" for index in range(len(file.header))]

    def query(self) -> str:
        """Check every value, and return a query for the typed rows."""
        return self._repaired_if_needed(self._streamed if self._file.size > LARGE_BYTES else self._in_memory)

    def values(self) -> DistinctValues:
        """Return the distinct values that decide each column's type, without choosing one."""
        is_large = self._file.size > LARGE_BYTES
        return self._repaired_if_needed(self._scan if is_large else lambda: self._fetch()[1])

    def _repaired_if_needed(self, read: Callable[[], _T]) -> _T:
        try:
            return read()
        except duckdb.Error:
            self._file.repair()
            return read()

    def _fetch(self) -> tuple[Sequence[Sequence[Any]], DistinctValues]:
        """Return each column's cells, and its distinct values."""
        rows = self._cursor.execute(self._fields_query()).fetchall()
        columns = list(zip(*rows, strict=True)) or [()] * len(self._fields)
        values = [list(set(cells) - {None}) for cells in columns]
        if self._file.may_have_stray_rows and rows:
            self._refuse_stray_rows(rows[0], rows[-1] if len(rows) > 1 else (), values)
        return columns, values

    def _scan(self) -> DistinctValues:
        """Make the view `fields`, and return the values in it that could change a type."""
        self._cursor.execute(f"create or replace temporary view fields as {self._fields_query()}")
        values = deciding_values(self._cursor, self._fields, self._plain_forms)
        if self._file.may_have_stray_rows and (first := self._cursor.execute("from fields limit 1").fetchall()):
            nulls = self._model.settings.null_values
            last = [None if cell.strip() in nulls else cell for cell in self._file.last_row()]
            self._refuse_stray_rows(first[0], last, values)
        return values

    def _in_memory(self) -> str:
        """Load a small file.

        A statement costs more than a pass over a small file's cells, so all but the casts is done here.
        """
        columns, values = self._fetch()
        readings = self._readings(values)
        respelled = {
            self._fields[at]: map(reading.respelled.get, columns[at], columns[at]) for at, reading in readings.items()
        }
        self._register("fields", respelled)
        return self._typed(readings, {})

    def _streamed(self) -> str:
        """Load a large file, whose rows are never all in memory."""
        readings = self._readings(self._scan())
        spellings = {
            at: self._spellings(at, reading.respelled) for at, reading in readings.items() if reading.respelled
        }
        return self._typed(readings, spellings)

    def _fields_query(self) -> str:
        rows = self._file.query()
        if not (nulls := self._model.settings.null_values):
            return rows
        listed, spaces = quote_literal(list(nulls), "duckdb"), quote_literal(" \t\n\u00a0", "duckdb")
        items = (f"if(list_contains({listed}, trim({f}, {spaces})), null, {f}) as {f}" for f in self._fields)
        return f"select {', '.join(items)} from ({rows})"

    def _typed(self, readings: Mapping[int, ValueReading], spellings: Mapping[int, str]) -> str:
        """Return the query that casts each column.

        `spellings` has a table for each column that is still to be respelled.
        """
        items, joins = [], []
        for index, reading in readings.items():
            field = self._fields[index]
            if table := spellings.get(index):
                joins.append(f"left join {table} on {field} = {table}.written")
                field = f"if({table}.written is null, {field}, {table}.respelled)"
            items.append(f"cast({field} as {reading.type}) as {quote_identifier(self._file.header[index], 'duckdb')}")
        return f"select {', '.join(items)} from fields {' '.join(joins)}"

    def _plain_forms(self, values: DistinctValues) -> dict[int, PlainForm]:
        conventions, forms = self._conventions(values), {}
        for index, written in enumerate(values):
            if self._file.header[index] and any(map(str.strip, written)):
                with suppress(UnreadableError):
                    reading = self._reading(index, written, conventions)
                    forms[index] = plain_form(reading, conventions, declared=bool(self._types[index]))
        return {index: form for index, form in forms.items() if form}

    def _conventions(self, values: DistinctValues) -> Conventions:
        if self._others:
            return self._others.conventions
        return column_types.file_conventions(
            self._model.settings, self._file.separator, values, in_source=self._in_source
        )

    def _reading(self, index: int, values: list[str], conventions: Conventions) -> ValueReading:
        name = self._file.header[index].casefold()
        quoted = name in self._others.quoted if self._others else index in self._file.quoted
        return column_types.reading_of(self._with_others(index, values), self._types[index], conventions, quoted=quoted)

    def _with_others(self, index: int, values: list[str]) -> list[str]:
        others = self._others and self._others.examples.get(self._file.header[index].casefold())
        return [*values, *others] if others else values

    def _readings(self, distinct: DistinctValues) -> dict[int, ValueReading]:
        conventions, faults, readings = self._conventions(distinct), Faults(), {}
        for index, (name, values) in enumerate(zip(self._file.header, distinct, strict=True)):
            try:
                if name:
                    readings[index] = self._reading(index, values, conventions)
                elif any(map(str.strip, values)):
                    raise UnreadableError(max(values), "stands under no name", "name the column in the header")
            except UnreadableError as failure:
                faults.problems.append(self.problem(index, failure))
        faults.raise_any()
        self._refuse_misfits(readings, distinct)
        return readings

    def _refuse_stray_rows(self, first: Sequence[Any], last: Sequence[Any], distinct: DistinctValues) -> None:
        """Refuse rows of units or totals, which would count as data, or make a column of numbers text."""
        distinct = [self._with_others(index, values) for index, values in enumerate(distinct)]
        found = (first, unit_label(first, distinct), "units"), (last, total_label(last), "totals")
        for row, index, kind in found:
            if index is not None and self._types[index] != TEXT:
                hint = "remove the row; if it is data, set this column's `type` to text"
                position = self._file.position(index, row[index].strip(), last=row is last)
                raise error(f"this looks like a row of {kind}, not of data", position, hint)

    def _refuse_misfits(self, readings: Mapping[int, ValueReading], distinct: DistinctValues) -> None:
        faults = Faults()
        for index, reading in readings.items():
            if self._types[index] not in (None, TEXT) and distinct[index]:
                whole = {value: value for value in distinct[index]} | reading.respelled
                misfits = f"""select written from {self._spellings(index, whole)}
                    where respelled is not null and try_cast(respelled as {reading.type}) is null order by 1 limit 1"""
                for (value,) in self._cursor.execute(misfits).fetchall():
                    faults.problems.append(self.problem(index, column_types.misfit(value, reading.type)))
        faults.raise_any()

    def _spellings(self, index: int, respelled: Mapping[str, str | None]) -> str:
        self._register(f"spellings{index}", {"written": respelled, "respelled": respelled.values()})
        return f"spellings{index}"

    def _register(self, table: str, columns: Mapping[str, Iterable[str | None]]) -> None:
        arrays: dict[str, Any] = {name: Array(list(cells), DataType.string()) for name, cells in columns.items()}
        self._cursor.register(table, Table.from_pydict(arrays))

    def problem(self, index: int, failure: UnreadableError) -> Problem:
        """Return the failure with its place in the file."""
        value = failure.value.strip()
        column = f"the column `{name}`" if (name := self._file.header[index]) else f"column {index + 1}"
        message = f"`{value[:60]}` in {column} {failure.reason}"
        if is_personal(self._model.settings, name or None):
            message = f"a value in {column} {failure.private_reason}"
        return Problem(message, self._file.position(index, value), failure.hint)
