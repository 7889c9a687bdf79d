"""Works out how a CSV file is laid out: its separator, and where its header is.

The first rows are read with each separator that could apply, and the one that splits them most regularly wins. Lines
above the header are skipped only where they are clearly a title.
"""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct

from headwater.errors import Position, error
from headwater.project.model import Model
from headwater.project.text_files import extension

MAX_COLUMNS = 5_000
MAX_ROW_CHARACTERS = 16_000_000
_SAMPLE_ROWS = 60
_MAX_TITLE_ROWS = 10
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_VALUE = re.compile(r"[-+]?\d[\d.,:/ -]*")

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))


class CsvLayout(Struct, frozen=True):
    """A CSV file's separator and header."""

    separator: str
    header: tuple[str, ...]
    """A name for each field of a row. Only a column that holds nothing may have an empty one."""
    header_line: int
    body_start: int
    """Where in the text the rows start."""
    spaced: bool
    """The header has a space after each separator, so a space there is no part of a value."""


class Row(Struct, frozen=True):
    """A row's cells, with its line and its span in the text."""

    cells: list[str]
    line: int
    start: int
    end: int

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


def rows(text: str, separator: str, start: int = 0, *, strict: bool = False) -> Iterator[Row]:
    """Yield the rows from the offset `start` on."""
    end, line = start, text.count("\n", 0, start) + 1

    def lines() -> Iterator[str]:
        nonlocal end
        for found in _LINE.finditer(text, end):
            end = found.end()
            yield found[0]

    for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=separator != " ", strict=strict):
        yield Row(cells, line, start, end)
        start, line = end, line + text.count("\n", start, end)


def seed_layout(model: Model, text: str) -> CsvLayout:
    """Find the separator and the header in the start of a seed's text."""
    announced = _SEPARATOR_LINE.match(text)
    separators = model.settings.separator or (announced and announced[1])
    separators = separators or ("\t,;|" if extension(model.path) == ".tsv" else ",;\t|")
    separators = separators[0] + "".join(other for other in separators[1:] if other in text)
    try:
        readings = {separator: _table(text, separator, announced.end() if announced else 0) for separator in separators}
    except csv.Error:
        raise error("this seed has a field that never ends", Position(model.path), "is a quote not closed?") from None
    separator, table = max(readings.items(), key=lambda reading: _regularity(reading[1]))
    if not table:
        raise error("this seed is empty", Position(model.path), "its first line names the columns")
    header = table[0]
    names = tuple(" ".join(cell.split("\n")).strip() for cell in header.cells)
    position = Position.at(model.path, text, header.start, header.end)
    check_names(names, position)
    written = text[header.start : header.end]
    if "\n" in header.cells[-1] and written.count('"') % 2:
        raise error("a quote in the header is never closed", position)
    spaced = written.count(f"{separator} ") == written.count(separator) >= len(names) - 1 > 0
    return CsvLayout(separator, names, header.line, header.end, spaced)


def check_names(names: Sequence[str], position: Position) -> None:
    """Raise an error for too many columns, or for a name that is used twice."""
    if len(names) > MAX_COLUMNS:
        raise error(f"this seed has {len(names):,} columns, over the limit of {MAX_COLUMNS:,}", position)
    for name, count in Counter(name.casefold() for name in names if name).items():
        if count > 1:
            raise error(f"the header names the column `{name}` twice", position, "rename one")


def _table(text: str, separator: str, start: int) -> list[Row]:
    """Return the first rows, from the header on, as this separator would give them."""
    sample = list(islice((row for row in rows(text, separator, start) if row.filled), _SAMPLE_ROWS))
    for index, row in enumerate(sample[: _MAX_TITLE_ROWS + 1]):
        if index and _follows_title(sample[:index], row, sample[index + 1 :], text):
            return sample[index:]
    return sample


def _follows_title(above: list[Row], header: Row, below: list[Row], text: str) -> bool:
    """Tell whether the rows above are a title. In doubt they are not: that ends in an error, not in a lost row."""
    names, set_apart = header.filled, header.start > above[-1].end
    if len(names) < 2 or any(_VALUE.fullmatch(name) for name in names):
        return False
    if 2 * sum(len(row.cells) == len(header.cells) for row in below) < max(1, len(below)):
        return False
    if set_apart:
        return all(len(row.filled) < len(names) for row in above)
    if ", " in text[header.start : header.end]:
        return False  # As likely a value with commas, in a file of one column.
    return all(len(row.filled) == 1 and (" " in row.filled[0] or text[row.start] == "#") for row in above)


def _regularity(table: list[Row]) -> tuple[bool, float]:
    """Score a separator by whether it splits the header, and by the share of rows that it splits alike."""
    if not table or len(table[0].cells) < 2:
        return False, 0
    return True, sum(len(row.cells) == len(table[0].cells) for row in table) / len(table)
