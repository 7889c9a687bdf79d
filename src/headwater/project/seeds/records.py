"""Reads the rows of JSON and Excel seeds as text, so that their types are chosen as those of a CSV file are."""

from __future__ import annotations

import csv
import io
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from headwater.errors import Position, did_you_mean, error
from headwater.project.extras import require_extra
from headwater.project.model import Model
from headwater.project.seeds.csv_layout import CsvLayout, check_names, seed_layout
from headwater.project.seeds.text import opened_seed, text_pieces

_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_FORM = "a JSON seed is an array of objects, or one object on each line, with no comments and null for NaN"
_SAMPLE_ROWS = 200
_CELL_DIGITS = 15


def json_objects(root: Path, model: Model) -> Iterator[tuple[int, dict[str, Raw]]]:
    """Yield each object with its line. The file is one array, one object, or an object a line, whatever its name."""
    start = next(filter(None, map(str.lstrip, text_pieces(root, model))), "")
    is_indented = start.partition("\n")[0].rstrip() == "{"
    split = _array_items if start.startswith("[") else _whole_text if is_indented else _json_lines
    for line, written in split(root, model):
        try:
            yield line, _OBJECT.decode(written)
        except (msgspec.DecodeError, RecursionError) as failure:
            raise error(f"this row is not a JSON object: {failure}", Position(model.path, line), _FORM) from None


def json_names(root: Path, model: Model) -> tuple[str, ...]:
    """Return every key of any object, in the order of their first use."""
    names: dict[str, Raw] = {}
    for _, row in json_objects(root, model):
        names |= row
    if not names or "" in names:
        message = "this seed has a key with no name" if names else "this seed is empty"
        raise error(message, Position(model.path), "the keys of its objects name the columns")
    check_names(list(names), Position(model.path))
    return tuple(names)


def _array_items(root: Path, model: Model) -> Iterator[tuple[int, bytes]]:
    data, start, line = "".join(text_pieces(root, model)).encode(), 0, 1
    try:
        items = msgspec.json.decode(data, type=list[Raw])
    except (msgspec.DecodeError, RecursionError) as failure:
        offset = str(failure).rpartition("(byte ")[2].rstrip(")")
        line = data.count(b"\n", 0, int(offset) if offset.isdigit() else len(data.rstrip())) + 1
        raise error(f"this seed is not valid JSON: {failure}", Position(model.path, line), _FORM) from None
    for item in map(bytes, items):
        found = data.index(item, start)
        line += data.count(b"\n", start, found)
        yield line, item
        line, start = line + item.count(b"\n"), found + len(item)


def _whole_text(root: Path, model: Model) -> Iterator[tuple[int, bytes]]:
    yield 1, "".join(text_pieces(root, model)).encode()


def _json_lines(root: Path, model: Model) -> Iterator[tuple[int, bytes]]:
    def lines() -> Iterator[str]:
        rest = ""
        for piece in text_pieces(root, model):
            *whole, rest = (rest + piece).split("\n")
            yield from whole
        yield rest

    return ((number, line.encode()) for number, line in enumerate(lines(), 1) if line.strip())


def sheet_rows(root: Path, model: Model) -> Iterator[list[str | None]]:
    """Yield a sheet's rows as text, from the first on. A formula gives the value that was saved with it."""
    require_extra("files", "openpyxl", "an Excel seed", Position(model.path))
    import openpyxl

    with opened_seed(root, model.path) as file:
        try:
            with warnings.catch_warnings(action="ignore"):  # Of styles, which do not matter here.
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet = _sheet(book, model)
            sheet.reset_dimensions()  # Some programs note a wrong size, which would cut rows off.
            yield from (list(map(_cell_text, row)) for row in sheet.iter_rows(values_only=True))
        except (BadZipFile, KeyError, ValueError, TypeError, OSError, SyntaxError) as failure:
            hint = "save it as .xlsx, without a password"
            raise error(f"this seed is not an Excel workbook: {failure}", Position(model.path), hint) from None


def sheet_layout(root: Path, model: Model) -> CsvLayout:
    """Find a sheet's header as in a CSV file. `header_line` is its row."""
    rows = list(islice(sheet_rows(root, model), _SAMPLE_ROWS))
    width, text = max(map(len, rows), default=0), io.StringIO()
    padded = ([" ".join((cell or "").splitlines()) for cell in row] + [""] * (width - len(row)) for row in rows)
    csv.writer(text, lineterminator="\n").writerows(padded)
    return seed_layout(replace(model, settings=replace(model.settings, separator=",")), text.getvalue())


def _sheet(book: Any, model: Model) -> Any:
    sheets, wanted = {sheet.title: sheet for sheet in book.worksheets}, model.settings.sheet
    if not wanted:
        filled = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible" and _is_filled(sheet)]
        if len(filled) > 1:
            hint = f"set `sheet` in the .yml file beside it, to one of {', '.join(filled)}"
            raise error(f"this workbook has {len(filled)} sheets with data", Position(model.path), hint)
        wanted = next(iter(filled or sheets), "")
    if wanted not in sheets:
        hint = did_you_mean(wanted, sheets) or f"its sheets are {', '.join(sheets)}"
        raise error(f"this workbook has no sheet `{wanted}`", Position(model.path), hint)
    return sheets[wanted]


def _is_filled(sheet: Any) -> bool:
    sheet.reset_dimensions()
    return any(cell is not None for row in sheet.iter_rows(max_row=_SAMPLE_ROWS, values_only=True) for cell in row)


def _cell_text(value: object) -> str | None:
    if isinstance(value, float):
        # The digits that Excel shows. Beyond them, 0.1 + 0.2 is not 0.3.
        return format(value, f".{_CELL_DIGITS}g")
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return None if value is None else str(value)
