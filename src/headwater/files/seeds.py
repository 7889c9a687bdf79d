"""A seed's file to typed Arrow batches.

DuckDB splits the rows and casts the values. Only distinct values pass through Python, to choose each column's type:
of a large file, those of its first rows and those that could change what these suggest.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from arro3.core import Array, DataType, RecordBatchReader, Table

from headwater.errors import Position, Problem, error
from headwater.files import column_types
from headwater.files.column_types import TEXT, Habits, Reading, UnreadableError
from headwater.files.plain_values import is_plain, plain_pattern
from headwater.files.progress import Meter
from headwater.files.seed_files import SeedFile, seed_file
from headwater.files.stray_rows import total_label, unit_label
from headwater.project.model import Model
from headwater.project.nodes import Faults
from headwater.project.seed_columns import parquet_table
from headwater.project.text_files import extension
from headwater.sql.quoting import quote_identifier, quote_literal

LARGE_BYTES = 1 << 20
SAMPLE_CELLS = 10_000

_Values = Sequence[list[str]]
"""Distinct values, by column."""


@contextmanager
def read_seed(root: Path, model: Model, meter: Meter | None = None) -> Iterator[RecordBatchReader]:
    """The seed's rows, to be read once. Every value has been checked by then."""
    meter = meter or Meter()
    with _database().cursor() as cursor, TemporaryDirectory(prefix="headwater-") as folder:
        meter.say(f"reading {model.path}")
        try:
            types = _declared_types(cursor, model)
            if extension(model.path) == ".parquet":
                query = _parquet_query(cursor, parquet_table(root, model), model, types)
            else:
                query = _SeedLoad(cursor, model, seed_file(root, model, Path(folder)), types).query()
        except duckdb.Error as failure:
            raise error(f"cannot read this seed: {str(failure).splitlines()[0]}", Position(model.path)) from None
        meter.say(f"loading {model.path}")
        yield RecordBatchReader.from_stream(cursor.sql(query))


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """Opening one costs more than reading a small seed. Each load has its own cursor and temporary tables."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    database.execute("set global TimeZone = 'UTC'; set global enable_external_file_cache = false")
    return database


def _declared_types(cursor: duckdb.DuckDBPyConnection, model: Model) -> dict[str, str]:
    """By the column's folded name, as DuckDB spells them."""

    def spelled(column: str, written: str) -> str:
        from sqlglot import exp
        from sqlglot.errors import SqlglotError

        for dialect in (model.dialect, "duckdb", "snowflake", "bigquery"):
            try:
                name = exp.DataType.build(written, dialect=None if dialect == "ansi" else dialect).sql("duckdb")
                return str(cursor.sqltype(name))
            except (SqlglotError, duckdb.Error):
                continue
        hint = "such as text, bigint, decimal(18, 2), date, timestamp or boolean"
        raise error(f"the type `{written}` of the column `{column}` is not known", Position(model.path), hint)

    return {name.casefold(): spelled(name, each.type) for name, each in model.settings.columns.items() if each.type}


def _parquet_query(cursor: duckdb.DuckDBPyConnection, table: str, model: Model, types: Mapping[str, str]) -> str:
    """Its own types stand. A declared one has to hold every value unchanged."""
    items, faults = [], Faults()
    for name, own, *_ in cursor.execute(f"describe from {table}").fetchall():
        column, wanted = quote_identifier(name, "duckdb"), types.get(name.casefold())
        items.append(f"cast({column} as {wanted}) as {column}" if wanted else column)
        if wanted and wanted != TEXT:
            cast = f"try_cast({column} as {wanted})"
            changed = f"{cast} is null or try_cast({cast} as {own}) is distinct from {column}"
            if own == TEXT:
                is_exact = re.search("INT$|INTEGER|DECIMAL", wanted)
                changed = f"{cast} is null or {cast} <> try_cast({column} as double)" if is_exact else f"{cast} is null"
            misfits = f"select {column}::text from {table} where {column} is not null and ({changed}) limit 1"
            for (value,) in cursor.execute(misfits).fetchall():
                message = f"`{value[:60]}` in the column `{name}` does not fit {wanted}"
                faults.add(message, Position(model.path), "change the type, or cast it in a model")
    faults.raise_any()
    return f"select {', '.join(items)} from {table}"


class _SeedLoad:
    """The steps of one load, over `fields`, which has a text column `c0`, `c1`... for each field.

    It is a table if the file is small, and else a view, so that the rows are never all in memory.
    """

    def __init__(
        self, cursor: duckdb.DuckDBPyConnection, model: Model, file: SeedFile, types: Mapping[str, str]
    ) -> None:
        self._cursor, self._model, self._file = cursor, model, file
        self._types = [types.get(name.casefold()) for name in file.header]
        self._fields = [f"c{index}" for index in range(len(file.header))]
        self._is_large = file.size > LARGE_BYTES

    def query(self) -> str:
        try:
            values = self._telling_values()
        except duckdb.Error:
            self._file.mend()
            values = self._telling_values()
        if self._file.may_have_stray_rows and not self._is_large:
            self._refuse_stray_rows(values)
        readings = self._readings(values)
        self._refuse_misfits(readings, values)
        items, joins = [], []
        for index, reading in readings.items():
            field = self._fields[index]
            if reading.respelled and self._is_large:
                joins.append(f"left join {self._spellings(index, reading)} s{index} on {field} = s{index}.written")
                field = f"if(s{index}.written is null, {field}, s{index}.respelled)"
            elif reading.respelled:
                spellings = self._spellings(index, reading)
                self._cursor.execute(f"update fields set {field} = respelled from {spellings} where {field} = written")
            items.append(f"cast({field} as {reading.type}) as {quote_identifier(self._file.header[index], 'duckdb')}")
        return f"select {', '.join(items)} from fields {' '.join(joins)}"

    def _telling_values(self) -> _Values:
        """Enough of each column's values to give the type that all of them would."""
        rows = self._file.query()
        if nulls := self._model.settings.null_values:
            listed, spaces = quote_literal(list(nulls), "duckdb"), quote_literal(" \t\n\u00a0", "duckdb")
            items = (f"if(list_contains({listed}, trim({f}, {spaces})), null, {f}) as {f}" for f in self._fields)
            rows = f"select {', '.join(items)} from ({rows})"
        self._cursor.execute(f"create or replace temporary {'view' if self._is_large else 'table'} fields as {rows}")
        if not self._is_large:
            return self._distinct("fields")
        sample = self._distinct(f"(from fields limit {SAMPLE_CELLS // len(self._fields) + 1})")
        assumed = self._plain_forms(sample)
        while True:
            others = self._distinct(self._other_values(assumed))
            values = [list({*first, *rest}) for first, rest in zip(sample, others, strict=True)]
            # The values that were passed over have to be plain for the type that the others lead to as well.
            found = self._plain_forms(values)
            kept = {i: form for i, form in assumed.items() if i in found and _covers(found[i][0], form[0])}
            if kept == assumed:
                return values
            assumed = kept

    def _plain_forms(self, values: _Values) -> dict[int, tuple[str, str]]:
        """The type and the pattern of plain values, for the columns that have such."""
        habits, forms = self._habits(values), {}
        for index, written in enumerate(values):
            if not (self._file.header[index] and any(map(str.strip, written))):
                continue
            try:
                reading = self._reading(index, written, habits)
            except UnreadableError:
                continue
            pattern = plain_pattern(reading.type, declared=self._types[index] is not None)
            if pattern and not any(_changes(old, new, pattern) for old, new in reading.respelled.items()):
                forms[index] = reading.type, pattern
        return forms

    def _other_values(self, plain: Mapping[int, tuple[str, str]]) -> str:
        items = (
            f"if({is_plain(field, *plain[index])}, null, {field}) as {field}" if index in plain else field
            for index, field in enumerate(self._fields)
        )
        return f"(from (select {', '.join(items)} from fields) where coalesce({', '.join(self._fields)}) is not null)"

    def _distinct(self, table: str) -> _Values:
        # One DISTINCT for all columns: setting up one for each costs more than the rest of a small load.
        cells = f"select distinct field, cell from {table} unpivot (cell for field in ({', '.join(self._fields)}))"
        found = dict(self._cursor.execute(f"select field, list(cell) from ({cells}) group by field").fetchall())
        return [found.get(field, []) for field in self._fields]

    def _habits(self, values: _Values) -> Habits:
        return column_types.file_habits(self._model.settings, self._file.separator, values)

    def _reading(self, index: int, values: list[str], habits: Habits) -> Reading:
        if type_name := self._types[index]:
            return column_types.declared(values, type_name, habits)
        return column_types.inferred(values, habits, quoted=index in self._file.quoted)

    def _readings(self, distinct: _Values) -> dict[int, Reading]:
        habits, faults, readings = self._habits(distinct), Faults(), {}
        for index, (name, values) in enumerate(zip(self._file.header, distinct, strict=True)):
            try:
                if name:
                    readings[index] = self._reading(index, values, habits)
                elif any(map(str.strip, values)):
                    raise UnreadableError(max(values), "stands under no name", "name the column in the header")
            except UnreadableError as failure:
                faults.problems.append(self._problem(index, failure))
        faults.raise_any()
        return readings

    def _refuse_stray_rows(self, distinct: _Values) -> None:
        """They would be counted as data, or make a column of numbers text."""
        ends = "from fields where rowid in (select unnest([min(rowid), max(rowid)]) from fields) order by rowid"
        if len(rows := self._cursor.execute(ends).fetchall()) < 2:
            return
        first, last = rows
        found = (first, unit_label(first, distinct), "units"), (last, total_label(last), "totals")
        for row, index, kind in found:
            if index is not None and self._types[index] != TEXT:
                hint = "remove the row; if it is data, set this column's `type` to text"
                position = self._file.position(index, row[index].strip(), last=row is last)
                raise error(f"this looks like a row of {kind}, not of data", position, hint)

    def _refuse_misfits(self, readings: Mapping[int, Reading], distinct: _Values) -> None:
        faults = Faults()
        for index, reading in readings.items():
            if self._types[index] not in (None, TEXT) and distinct[index]:
                whole = Reading(reading.type, {value: value for value in distinct[index]} | reading.respelled)
                misfits = f"""select written from {self._spellings(index, whole)}
                    where respelled is not null and try_cast(respelled as {reading.type}) is null order by 1 limit 1"""
                for (value,) in self._cursor.execute(misfits).fetchall():
                    faults.problems.append(self._problem(index, column_types.misfit(value, reading.type)))
        faults.raise_any()

    def _spellings(self, index: int, reading: Reading) -> str:
        old, new = (Array(list(side), DataType.string()) for side in (reading.respelled, reading.respelled.values()))
        self._cursor.register(f"spellings{index}", Table.from_pydict({"written": old, "respelled": new}))
        return f"spellings{index}"

    def _problem(self, index: int, failure: UnreadableError) -> Problem:
        value = failure.value.strip()
        column = f"the column `{name}`" if (name := self._file.header[index]) else f"column {index + 1}"
        return Problem(f"`{value[:60]}` in {column} {failure.reason}", self._file.position(index, value), failure.hint)


def _covers(found: str, assumed: str) -> bool:
    is_wider = found.startswith("DECIMAL") and assumed.startswith(("BIGINT", "DECIMAL"))
    return found in (assumed, TEXT) or is_wider or (assumed, found) == ("DATE", "TIMESTAMP")


def _changes(old: str, new: str | None, pattern: str) -> bool:
    """Whether a value that looks plain means something else here, as `1.234` does beside decimal commas."""
    return bool(re.fullmatch(pattern, old)) and not (new or "").startswith(old[:10])
