"""Parquet to Avro, ORC and Excel, a batch of rows at a time."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from datetime import date, datetime
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet, types

from headwater.errors import error
from headwater.files.progress import Meter
from headwater.project.settings.exports import ExportForm

_BATCH_ROWS = 16_384
_SHEET_LIMITS = {"xlsx": (1_048_576, 16_384), "xls": (65_536, 256)}
_CELL_CHARACTERS = 32_767
_CELL_DIGITS = 15
# Excel takes 1900 for a leap year, so readers disagree on the days before March.
_FIRST_DAY = date(1900, 3, 1)
_DAY, _MOMENT = "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"
_AVRO_TYPES: dict[str, Any] = {
    "bool": "boolean",
    **dict.fromkeys(["int8", "int16", "int32"], "int"),
    "int64": "long",
    "float": "float",
    "double": "double",
    "string": "string",
    "binary": "bytes",
    "date32[day]": {"type": "int", "logicalType": "date"},
    "timestamp[us]": {"type": "long", "logicalType": "local-timestamp-micros"},
    "timestamp[us, tz=UTC]": {"type": "long", "logicalType": "timestamp-micros"},
}
_AVRO_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class _Rows:
    def __init__(self, file: parquet.ParquetFile, meter: Meter) -> None:
        self._file, self._meter = file, meter
        self.schema: pyarrow.Schema = file.schema_arrow
        self.count: int = file.metadata.num_rows

    def batches(self) -> Iterator[pyarrow.RecordBatch]:
        done = 0
        for group in range(self._file.num_row_groups):
            for batch in self._file.iter_batches(_BATCH_ROWS, [group], use_threads=False):
                self._meter.say(f"{done:,} of {self.count:,} rows")
                yield batch
                done += batch.num_rows


def convert(source: Path, target: Path, form: ExportForm, meter: Meter) -> None:
    """Convert a Parquet file to the export's format."""
    write = {"avro": _avro, "orc": _orc, "xlsx": _xlsx, "xls": _xls}[form.format]
    try:
        with parquet.ParquetFile(source) as file:
            write(_Rows(file, meter), target, form)
    except (OverflowError, pyarrow.ArrowException) as failure:
        raise error(f"a value does not fit {form.format}: {failure}", hint="cast its column to text") from None


def _orc(rows: _Rows, target: Path, form: ExportForm) -> None:
    from pyarrow import orc

    compression = "uncompressed" if form.compression == "none" else form.compression
    with orc.ORCWriter(str(target), compression=compression, stripe_size=16 << 20) as writer:
        writer.write(rows.schema.empty_table())
        for batch in rows.batches():
            writer.write(pyarrow.Table.from_batches([batch]))


def _avro(rows: _Rows, target: Path, form: ExportForm) -> None:
    import fastavro

    schema = _avro_record(list(rows.schema), count())
    has_maps = "map<" in str(rows.schema)
    records = (
        record for batch in rows.batches() for record in batch.to_pylist(maps_as_pydicts="strict" if has_maps else None)
    )
    with target.open("wb") as file:
        fastavro.writer(file, schema, records, codec="null" if form.compression == "none" else form.compression)


def _avro_record(fields: list[pyarrow.Field], numbers: Iterator[int]) -> dict[str, Any]:
    for field in fields:
        if not _AVRO_NAME.fullmatch(field.name):
            raise error(f"Avro does not allow the name `{field.name}`", hint="use only ASCII letters, digits and _")
    return {
        "type": "record",
        "name": f"row{next(numbers) or ''}",
        "fields": [{"name": f.name, "type": _avro_type(f.type, f.name, numbers), "default": None} for f in fields],
    }


def _avro_type(kind: pyarrow.DataType, column: str, numbers: Iterator[int]) -> list[Any]:
    if types.is_decimal(kind):
        return ["null", {"type": "bytes", "logicalType": "decimal", "precision": kind.precision, "scale": kind.scale}]
    if types.is_struct(kind):
        return ["null", _avro_record(list(kind), numbers)]
    if types.is_map(kind) and types.is_string(kind.key_type):
        return ["null", {"type": "map", "values": _avro_type(kind.item_type, column, numbers)}]
    if types.is_list(kind):
        return ["null", {"type": "array", "items": _avro_type(kind.value_type, column, numbers)}]
    if str(kind) not in _AVRO_TYPES:
        raise error(f"Avro has no type for the {kind} in `{column}`", hint="cast it to text")
    return ["null", _AVRO_TYPES[str(kind)]]


def _xlsx(rows: _Rows, target: Path, form: ExportForm) -> None:
    import xlsxwriter

    _check_size(rows, form)
    options = {"constant_memory": True, "tmpdir": str(target.parent), "use_zip64": True}
    with xlsxwriter.Workbook(str(target), options) as book:
        sheet = book.add_worksheet(form.sheet)
        day, moment = (book.add_format({"num_format": style}) for style in (_DAY, _MOMENT))
        plain = book.add_format()

        def write_text(row: int, column: int, text: str) -> None:
            if text.startswith("<r>") and text.endswith("</r>"):
                # The library would take it for markup of its own, and write it unescaped.
                sheet.write_rich_string(row, column, text[:1], plain, text[1:])
            else:
                sheet.write_string(row, column, text)

        # Never `sheet.write`, which makes a formula or a link of text that looks like one.
        writers: dict[type, Callable[[int, int, Any], object]] = {
            str: write_text,
            bool: sheet.write_boolean,
            date: lambda row, column, value: sheet.write_datetime(row, column, value, day),
            datetime: lambda row, column, value: sheet.write_datetime(row, column, value, moment),
        }
        for column, width in _widths(rows):
            sheet.set_column(column, column, width)
        for row, column, value in _cells(rows, form):
            writers.get(type(value), sheet.write_number)(row, column, value)


def _xls(rows: _Rows, target: Path, form: ExportForm) -> None:
    import xlwt

    _check_size(rows, form)
    book = xlwt.Workbook()
    sheet = book.add_sheet(form.sheet)
    styles = {date: xlwt.easyxf(num_format_str=_DAY), datetime: xlwt.easyxf(num_format_str=_MOMENT)}
    for column, width in _widths(rows):
        sheet.col(column).width = width * 256
    for row, column, value in _cells(rows, form):
        sheet.write(row, column, value, styles.get(type(value), xlwt.Style.default_style))
    book.save(str(target))


def _check_size(rows: _Rows, form: ExportForm) -> None:
    most_rows, most_columns = _SHEET_LIMITS[form.format]
    for found, most, what in (
        (rows.count, most_rows - form.header, "rows"),
        (len(rows.schema), most_columns, "columns"),
    ):
        if found > most:
            hint = "filter them, split them with `partition_by`, or choose another format"
            raise error(f"there are {found:,} {what}, and a sheet in .{form.format} holds {most:,}", hint=hint)


def _widths(rows: _Rows) -> Iterator[tuple[int, int]]:
    """Yield a width for each column, since a date in a column that is too narrow shows as ####."""
    for column, field in enumerate(rows.schema):
        yield column, min(60, max(len(field.name) + 2, 20 if types.is_timestamp(field.type) else 12))


def _cells(rows: _Rows, form: ExportForm) -> Iterator[tuple[int, int, Any]]:
    names = rows.schema.names
    if form.header:
        yield from ((0, column, name) for column, name in enumerate(names))
    records = (each for batch in rows.batches() for each in zip(*(c.to_pylist() for c in batch.columns), strict=True))
    for row, record in enumerate(records, form.header):
        for column, value in enumerate(record):
            if isinstance(value, str) and len(value) > _CELL_CHARACTERS:
                message = (
                    f"`{names[column]}` in row {row + 1:,} has more than the {_CELL_CHARACTERS:,} characters of a cell"
                )
                raise error(message, hint="shorten it, or choose another format")
            if value is not None:
                yield row, column, _as_cell(value)


def _as_cell(value: Any) -> Any:
    """Return a value as a cell can hold it: as text, if it would be rounded or is out of range."""
    if isinstance(value, Decimal):
        written = format(value, "f")
        digits = written.rstrip("0") if "." in written else written
        return written if len(digits.replace(".", "").lstrip("-0")) > _CELL_DIGITS else float(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, int):
        return value if abs(value) < 10**_CELL_DIGITS else str(value)
    if isinstance(value, date) and value.toordinal() < _FIRST_DAY.toordinal():
        return str(value)
    return value
