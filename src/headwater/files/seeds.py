"""A seed's file to a typed Arrow table.

DuckDB splits the rows and casts the values. Only each column's distinct values pass through Python, to choose its type.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from arro3.core import Array, DataType, Table

from headwater.errors import HeadwaterError, Position, Problem, error
from headwater.files import column_types
from headwater.files.column_types import TEXT, Reading, UnreadableError
from headwater.project.model import Model
from headwater.project.nodes import Faults
from headwater.project.seed_layout import MAX_ROW_CHARACTERS, Layout, read_seed_text, rows, seed_layout
from headwater.project.text_files import read_bytes
from headwater.sql.quoting import quote_identifier, quote_literal

_SMALLEST_BUFFER = 1024


@contextmanager
def read_seed(root: Path, model: Model) -> Iterator[Table]:
    """The seed's rows, in the file's order, as an object with `__arrow_c_stream__`."""
    text = read_seed_text(model, read_bytes(root, model.path))
    with _database().cursor() as cursor:
        try:
            table = _SeedLoad(cursor, model, text, seed_layout(model, text)).table()
        except csv.Error:
            message = f"this seed has a field over the limit of {MAX_ROW_CHARACTERS:,} characters"
            raise error(message, Position(model.path), "is a quote not closed?") from None
    yield table


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """Opening one costs more than reading a small seed. Each load has its own cursor and temporary tables."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    database.execute("set global TimeZone = 'UTC'")
    return database


def _literal(value: object) -> str:
    return quote_literal(value, "duckdb")


class _SeedLoad:
    """The steps of one load, over a temporary table `fields` that has a text column `c0`, `c1`... for each field."""

    def __init__(self, cursor: duckdb.DuckDBPyConnection, model: Model, text: str, layout: Layout) -> None:
        self._cursor, self._model, self._text, self._layout = cursor, model, text, layout
        self._fields = [f"c{index}" for index in range(len(layout.header))]

    def table(self) -> Table:
        self._split_rows()
        if self._layout.spaced:
            trims = ", ".join(f"{field} = if({field} = ' ', null, ltrim({field}, ' '))" for field in self._fields[1:])
            self._cursor.execute(f"update fields set {trims}")
        readings = self._readings(self._distinct_values())
        for index, reading in readings.items():
            self._respell(index, reading)
        columns = ", ".join(
            f"cast(c{index} as {reading.type}) as {quote_identifier(self._layout.header[index], 'duckdb')}"
            for index, reading in readings.items()
        )
        try:
            return Table.from_arrow(self._cursor.sql(f"select {columns} from fields").materialize())
        except duckdb.Error as failure:
            problems = list(self._misfits(readings)) or [Problem(str(failure), Position(self._model.path))]
            raise HeadwaterError(*problems) from None

    def _split_rows(self) -> None:
        body = self._body().encode() + b"\n"
        types = ", ".join(f"{field}: 'VARCHAR'" for field in self._fields)
        row_size = min(len(body) + _SMALLEST_BUFFER, MAX_ROW_CHARACTERS)
        with TemporaryDirectory(prefix="headwater-") as folder:
            # A copy, so that DuckDB sees one encoding, one kind of line end, and no title.
            copy = Path(folder, "rows.csv")
            copy.write_bytes(body)
            try:
                self._cursor.execute(
                    f"""create temporary table fields as from read_csv({_literal(str(copy))}, columns = {{{types}}},
                        auto_detect = false, header = false, delim = {_literal(self._layout.separator)}, quote = '"',
                        escape = '"', new_line = '\\n', allow_quoted_nulls = false, hive_partitioning = false,
                        max_line_size = {row_size}, buffer_size = {2 * row_size})
                        where coalesce({", ".join(self._fields)}) is not null"""
                )
            except duckdb.Error as failure:
                raise self._bad_row(failure) from None

    def _body(self) -> str:
        """The text of the rows, without those that hold only separators and spaces."""
        text, separator, start = self._text, self._layout.separator, self._layout.body_start
        blank_row = re.compile(rf'\n[ \t"{re.escape(separator)}]+$', re.MULTILINE)
        if len(self._fields) == 1 or not blank_row.search(text, start - 1):
            return text[start:]
        return "".join(text[row.start : row.end] for row in rows(text, separator, start) if row.filled)

    def _distinct_values(self) -> list[list[str]]:
        # One DISTINCT for all columns: setting up one for each costs more than the rest of a small load.
        cells = f"select distinct field, cell from fields unpivot (cell for field in ({', '.join(self._fields)}))"
        found = dict(self._cursor.execute(f"select field, list(cell) from ({cells}) group by field").fetchall())
        return [found.get(field, []) for field in self._fields]

    def _readings(self, distinct: Sequence[list[str]]) -> dict[int, Reading]:
        settings, faults, readings = self._model.settings, Faults(), {}
        types = {name.casefold(): column.type for name, column in settings.columns.items()}
        nulls = set(settings.null_values)
        present = [
            [value for value in values if value.strip() not in nulls] if nulls else values for values in distinct
        ]
        habits = column_types.file_habits(settings, self._layout.separator, present)
        for index, (name, values) in enumerate(zip(self._layout.header, present, strict=True)):
            try:
                if not name:
                    if any(map(str.strip, values)):
                        raise UnreadableError(max(values), "stands under no name", "name the column in the header")
                    continue
                with faults.gathered():
                    if type_name := types.get(name.casefold()):
                        reading = column_types.declared(values, self._duckdb_type(name, type_name), habits)
                    else:
                        reading = column_types.inferred(values, habits)
                    missing = dict.fromkeys(value for value in distinct[index] if nulls and value.strip() in nulls)
                    readings[index] = Reading(reading.type, reading.respelled | missing)
            except UnreadableError as failure:
                faults.problems.append(self._problem(index, failure))
        faults.raise_any()
        return readings

    def _duckdb_type(self, column: str, written: str) -> str:
        from sqlglot import exp
        from sqlglot.errors import SqlglotError

        for dialect in (self._model.dialect, "duckdb", "snowflake", "bigquery"):
            try:
                name = exp.DataType.build(written, dialect=None if dialect == "ansi" else dialect).sql("duckdb")
                return str(self._cursor.sqltype(name))
            except (SqlglotError, duckdb.Error):
                continue
        hint = "such as text, bigint, decimal(18, 2), date, timestamp or boolean"
        raise error(f"the type `{written}` of the column `{column}` is not known", Position(self._model.path), hint)

    def _respell(self, index: int, reading: Reading) -> None:
        if not reading.respelled:
            return
        old, new = (Array(list(side), DataType.string()) for side in (reading.respelled, reading.respelled.values()))
        self._cursor.register("spellings", Table.from_pydict({"written": old, "respelled": new}))
        self._cursor.execute(f"update fields set c{index} = respelled from spellings where c{index} = written")

    def _misfits(self, readings: dict[int, Reading]) -> Iterator[Problem]:
        for index, reading in readings.items():
            query = f"select c{index} from fields where c{index} is not null and try_cast(c{index} as {reading.type})"
            if reading.type != TEXT and (row := self._cursor.execute(f"{query} is null limit 1").fetchone()):
                written = next((old for old, new in reading.respelled.items() if new == row[0]), row[0])
                yield self._problem(index, column_types.misfit(written, reading.type))

    def _problem(self, index: int, failure: UnreadableError) -> Problem:
        value, position = failure.value.strip(), Position(self._model.path)
        for row in rows(self._text, self._layout.separator, self._layout.body_start):
            if index < len(row.cells) and row.cells[index].strip() == value:
                before = row.start + sum(len(cell) + 1 for cell in row.cells[:index])
                start = max(row.start, self._text.find(value, before, row.end))
                position = Position.at(self._model.path, self._text, start, start + len(value))
                break
        column = f"the column `{name}`" if (name := self._layout.header[index]) else f"column {index + 1}"
        return Problem(f"`{value[:60]}` in {column} {failure.reason}", position, failure.hint)

    def _bad_row(self, failure: duckdb.Error) -> HeadwaterError:
        """DuckDB counts rows and not lines, so the place is found again here."""
        path, text, layout = self._model.path, self._text, self._layout
        start, width = layout.body_start, len(layout.header)
        try:
            for row in rows(text, layout.separator, start, strict=True):
                if row.filled and len(row.cells) != width and (len(row.cells) < width or any(row.cells[width:])):
                    fields = f"{len(row.cells)} field{'s' * (len(row.cells) != 1)}"
                    message = f"this row has {fields}, but the header on line {layout.header_line} has {width}"
                    hint = f"put a value that holds {layout.separator!r} in double quotes, or set `separator`"
                    hint = hint if len(row.cells) > width else "add the missing fields, or remove the row"
                    return error(message, Position.at(path, text, row.start, row.end), hint)
                start = row.end
        except csv.Error:
            hint = 'close it at the end of the field, and write a quote inside it twice: ""'
            return error("a quote in this row is not closed", Position.at(path, text, start, len(text)), hint)
        return error(f"cannot read this seed: {str(failure).splitlines()[0]}", Position(path))
