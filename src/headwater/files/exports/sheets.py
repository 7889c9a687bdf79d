"""Writes Excel's two formats. Text stays text, and a value that a cell would round or cannot hold becomes text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from datetime import date, datetime
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow
from msgspec import Struct
from pyarrow import compute, types

from headwater.errors import error
from headwater.files.exports.rows import FileRows, end_to_end, joined
from headwater.project.settings.exports import ExportForm

_SHEET_LIMITS = {"xlsx": (1_048_576, 16_384), "xls": (65_536, 256)}
_CELL_CHARACTERS = 32_767
_CELL_DIGITS = 15
# Excel takes 1900 for a leap year, so readers disagree on the days before March.
_FIRST_DAY, _LAST_DAY = date(1900, 3, 1), date.max
_DAYS_TO_1970 = 25_569
_MICROSECONDS_A_DAY = 86_400_000_000
_DAY, _MOMENT = "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"
_SHEET_PART = "xl/worksheets/sheet1.xml"
_NOT_IN_XML = "\x00-\x08\x0b-\x1f\ufffe\uffff"
_MAY_NEED_ESCAPES = f"[&<>{_NOT_IN_XML}]|_x"
# Excel reads `_x0041_` as `A`, so an underscore that would start such an escape gets one itself.
_ESCAPED = re.compile(f"[{_NOT_IN_XML}]|_(?=x[0-9a-fA-F]{{4}}[_{_NOT_IN_XML}])")


class _Cells(Struct, frozen=True):
    """Some rows of one column. Each is in one of the two arrays at most, and NULL in the other."""

    texts: pyarrow.Array | None
    others: pyarrow.Array | None


def write_xlsx(rows: FileRows, target: Path, form: ExportForm) -> None:
    """XlsxWriter makes the workbook. Arrow makes the XML of its cells, in a tenth of the library's time."""
    from xlsxwriter.utility import xl_col_to_name, xl_range

    _check_size(rows, form)
    with ZipFile(_empty_workbook(rows, form)) as empty:
        parts = {name: empty.read(name) for name in empty.namelist()}
    before, samples, after = re.split(rb"</?sheetData>", parts.pop(_SHEET_PART))
    day, moment = re.findall(rb' s="\d+"', samples)
    used = xl_range(0, 0, max(rows.count + form.header - 1, 0), len(rows.schema) - 1)
    before = re.sub(rb'(?<=<dimension ref=")[^"]*', used.encode(), before)
    starts = [f'<c r="{xl_col_to_name(column)}'.encode() for column in range(len(rows.schema))]
    with TemporaryDirectory(dir=target.parent) as folder:
        # A whole file, since only its size tells whether the archive needs ZIP64, which some readers lack.
        with Path(folder, "sheet").open("wb") as sheet:
            sheet.write(before + b"<sheetData>")
            for places, columns in _batches(rows, form):
                numbers = pyarrow.array(range(places.start + 1, places.stop + 1), "int32").cast("string")
                cells = (_xml(each, start, numbers, day, moment) for each, start in zip(columns, starts, strict=True))
                sheet.write(end_to_end(joined(b'<row r="', numbers, b'">', *cells, b"</row>")))
            sheet.write(b"</sheetData>" + after)
        with ZipFile(target, "w", ZIP_DEFLATED, compresslevel=3, strict_timestamps=False) as book:
            for name, content in parts.items():
                book.writestr(name, content)
            book.write(sheet.name, _SHEET_PART)


def write_xls(rows: FileRows, target: Path, form: ExportForm) -> None:
    import xlwt

    _check_size(rows, form)
    book = xlwt.Workbook()
    sheet = book.add_sheet(form.sheet)
    styles = {date: xlwt.easyxf(num_format_str=_DAY), datetime: xlwt.easyxf(num_format_str=_MOMENT)}
    for column, width in _widths(rows):
        sheet.col(column).width = width * 256
    for places, columns in _batches(rows, form):
        for column, cells in enumerate(columns):
            for values in (each for each in (cells.texts, cells.others) if each is not None):
                for row, value in zip(places, values.to_pylist(), strict=True):
                    if value is not None:
                        sheet.write(row, column, value, styles.get(type(value), xlwt.Style.default_style))
    book.save(str(target))


def _empty_workbook(rows: FileRows, form: ExportForm) -> BytesIO:
    """Return a workbook with two blank cells, which have the styles of a day and of a moment."""
    import xlsxwriter

    with xlsxwriter.Workbook(file := BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet(form.sheet)
        for column, width in _widths(rows):
            sheet.set_column(column, column, width)
        for column, style in enumerate((_DAY, _MOMENT)):
            sheet.write_blank(0, column, None, book.add_format({"num_format": style}))
    return file


def _check_size(rows: FileRows, form: ExportForm) -> None:
    most_rows, most_columns = _SHEET_LIMITS[form.format]
    for found, most, what in (
        (rows.count, most_rows - form.header, "rows"),
        (len(rows.schema), most_columns, "columns"),
    ):
        if found > most:
            hint = "filter them, split them with `partition_by`, or choose another format"
            raise error(f"there are {found:,} {what}, and a sheet in .{form.format} holds {most:,}", hint=hint)


def _widths(rows: FileRows) -> Iterator[tuple[int, int]]:
    """Yield a width for each column, since a date in a column that is too narrow shows as ####."""
    for column, field in enumerate(rows.schema):
        yield column, min(60, max(len(field.name) + 2, 20 if types.is_timestamp(field.type) else 12))


def _batches(rows: FileRows, form: ExportForm) -> Iterator[tuple[range, list[_Cells]]]:
    """Yield the places of some rows, from 0, with the cells of each column. The header is the first."""
    names, done = rows.schema.names, int(form.header)
    if form.header:
        yield range(1), [_cells(pyarrow.array([name]), name, 0) for name in names]
    for batch in rows.batches():
        places = range(done, done := done + batch.num_rows)
        yield places, [_cells(values, name, places.start) for values, name in zip(batch.columns, names, strict=True)]


def _cells(values: pyarrow.Array, name: str, first_row: int) -> _Cells:
    if types.is_string(values.type):
        too_long = compute.index(compute.greater(compute.utf8_length(values), _CELL_CHARACTERS), True).as_py()
        if too_long >= 0:
            place = f"`{name}` in row {first_row + too_long + 1:,}"
            message = f"{place} has more than the {_CELL_CHARACTERS:,} characters of a cell"
            raise error(message, hint="shorten it, or choose another format")
        return _Cells(values, None)
    fits = _fits(values)
    if fits is None or not fits.false_count:
        return _Cells(None, values)
    texts = _changed(pyarrow.nulls(len(values), "string"), compute.invert(fits), values, _as_text)
    return _Cells(texts, compute.if_else(fits, values, None))


def _fits(values: pyarrow.Array) -> pyarrow.Array | None:
    """Tell for each value whether a cell holds it as it is. None if the type has no other values."""
    kind = values.type
    if types.is_decimal(kind) and kind.precision > _CELL_DIGITS:
        # A small number is written with an exponent.
        digits = compute.replace_substring_regex(values.cast("string"), r"(\.\d*?)0*(E.*)?$", r"\1")
        digits = compute.ascii_ltrim(compute.replace_substring(digits, ".", ""), "-0")
        return compute.less_equal(compute.binary_length(digits), _CELL_DIGITS)
    if types.is_floating(kind):
        return compute.is_finite(values)
    if types.is_integer(kind):
        return _between(values, 1 - 10**_CELL_DIGITS, 10**_CELL_DIGITS - 1)
    if types.is_date(kind):
        return _between(values, _FIRST_DAY, _LAST_DAY)
    if types.is_timestamp(kind):
        return _between(values, datetime.fromordinal(_FIRST_DAY.toordinal()), datetime.max)
    return None


def _between(values: pyarrow.Array, least: object, most: object) -> pyarrow.Array:
    return compute.and_(compute.greater_equal(values, least), compute.less_equal(values, most))


def _as_text(value: object) -> str:
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def _changed(
    texts: pyarrow.Array, where: pyarrow.Array, values: pyarrow.Array, change: Callable[[Any], str]
) -> pyarrow.Array:
    """Replace some texts by what a function makes of the values there. That is slow, so it is for rare values."""
    if not where.true_count:
        return texts
    new = pyarrow.array(map(change, values.filter(where).to_pylist()), texts.type)
    return compute.replace_with_mask(texts, where.fill_null(False), new)


def _xml(cells: _Cells, start: bytes, row_numbers: pyarrow.Array, day: bytes, moment: bytes) -> pyarrow.Array:
    """Return the XML of each cell. `start` is all of it up to the row's number, and the last two name the styles."""
    found = []
    if (texts := cells.texts) is not None:
        texts = _changed(texts, compute.match_substring_regex(texts, _MAY_NEED_ESCAPES), texts, _escaped)
        found.append(
            joined(start, row_numbers, b'" t="inlineStr"><is><t xml:space="preserve">', texts, b"</t></is></c>")
        )
    if (values := cells.others) is not None:
        kind, attribute = values.type, b""
        if types.is_boolean(kind):
            values, attribute = values.cast("int8"), b' t="b"'
        elif types.is_date(kind):
            values, attribute = compute.add(values.view("int32"), _DAYS_TO_1970), day
        elif types.is_timestamp(kind):
            since = compute.add(values.view("int64"), _DAYS_TO_1970 * _MICROSECONDS_A_DAY).cast("double", safe=False)
            values, attribute = compute.divide(since, float(_MICROSECONDS_A_DAY)), moment
        elif types.is_floating(kind):
            values = values.cast("double")
        found.append(joined(start, row_numbers, b'"' + attribute + b"><v>", values.cast("string"), b"</v></c>"))
    return compute.coalesce(*found).fill_null(b"")


def _escaped(text: str) -> str:
    return escape(_ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", text))
