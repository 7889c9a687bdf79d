"""A seed in any format of text as one plain CSV file for DuckDB, and the way back from a value to its line."""

from __future__ import annotations

import codecs
import csv
import glob
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec
from msgspec import Struct

from headwater.errors import Position, error
from headwater.project.model import Model
from headwater.project.seeds.csv_layout import MAX_ROW_CHARACTERS, seed_layout
from headwater.project.seeds.records import json_names, json_objects, sheet_layout, sheet_rows
from headwater.project.seeds.text import PIECE_BYTES, byte_pieces, head_text, text_pieces
from headwater.project.settings.model import Settings
from headwater.project.text_files import extension
from headwater.sql.quote import quote_literal
from headwater.wording import counted

_SMALLEST_BUFFER = 1024
_USUAL_ROW_BYTES = 1 << 20
"""DuckDB reads faster if it need not allow for longer rows."""
_TAIL_BYTES = 1 << 16
_BRACKETS = {b"[", b"{"}


class FileRow(Struct, frozen=True):
    line: int
    cells: list[str | None] | list[str]
    text: str = ""
    """As the file has it, where that can be shown."""

    @property
    def is_blank(self) -> bool:
        return not any(cell and cell.strip() for cell in self.cells)


class SeedFile(ABC):
    """A seed's file, made readable for DuckDB. There is a subclass for each format."""

    header: tuple[str, ...]
    separator = ","
    quoted: frozenset[int] = frozenset()
    """The columns that the format itself marks as text, so that they are not taken for numbers."""
    nested: frozenset[int] = frozenset()
    """The columns that hold only JSON arrays and objects."""
    may_have_stray_rows = True

    def __init__(self, root: Path, model: Model, folder: Path) -> None:
        self._root, self._model = root, model
        self._plain = folder / "rows.csv"
        self._row_bytes = _USUAL_ROW_BYTES

    @abstractmethod
    def records(self) -> Iterator[FileRow]: ...

    @abstractmethod
    def query(self) -> str:
        """Return the rows, with a text column `c0`, `c1`... for each field."""

    def repair(self) -> None:
        """Call this when DuckDB refused the file: raise the reason with its line, or remove what was in the way."""
        self._row_bytes = MAX_ROW_CHARACTERS

    @property
    def size(self) -> int:
        return self._plain.stat().st_size

    def last_row(self) -> list[str]:
        """Return the cells of the last line that holds any, without reading the rest. Empty if it is no whole row."""
        with self._plain.open("rb") as file:
            file.seek(max(0, self.size - _TAIL_BYTES))
            lines = file.read().decode(errors="replace").split("\n")
        last = next((line for line in reversed(lines) if line.strip(f'{self.separator} \t".')), "")
        cells = next(csv.reader([last], delimiter=self.separator)) if last.count('"') % 2 == 0 else []
        return cells[: len(self.header)] if len(cells) >= len(self.header) else []

    def position(self, index: int, value: str, *, last: bool = False) -> Position:
        """Return where a column first, or last, has this value."""
        for record in reversed(list(self.records())) if last else self.records():
            if index < len(record.cells) and (record.cells[index] or "").strip() == value:
                before = sum(len(cell or "") + 1 for cell in record.cells[:index])
                start = max(0, record.text.find(value, before))
                return self.position_in(record, start, start + len(value))
        return Position(self._model.path)

    def position_in(self, record: FileRow, start: int = 0, end: int | None = None) -> Position:
        found = Position.at(self._model.path, record.text, start, end or len(record.text))
        shown = "" if is_personal(self._model.settings) else found.text
        return msgspec.structs.replace(found, line=record.line + found.line - 1, text=shown)

    def _read_csv(self, width: int, *, header: bool = False) -> str:
        types = ", ".join(f"c{index}: 'VARCHAR'" for index in range(width))
        row_size = min(self.size + _SMALLEST_BUFFER, self._row_bytes)
        path, separator = (quote_literal(each, "duckdb") for each in (glob.escape(str(self._plain)), self.separator))
        return f"""read_csv({path}, columns = {{{types}}}, auto_detect = false, header = {header}, delim = {separator},
            quote = '"', escape = '"', new_line = '\\n', allow_quoted_nulls = false, hive_partitioning = false,
            max_line_size = {row_size}, buffer_size = {4 * row_size})"""


def seed_file(root: Path, model: Model, folder: Path) -> SeedFile:
    kinds = {".csv": _Delimited, ".tsv": _Delimited, ".txt": _Delimited, ".xlsx": _Sheet}
    return kinds.get(extension(model.path), _Json)(root, model, folder)


def is_personal(settings: Settings, column: str | None = None) -> bool:
    """Tell whether the column, or without one any column, is tagged `pii`, so that no error may show its values."""
    tagged = {name.casefold() for name, column in settings.columns.items() if "pii" in column.tags}
    tagged |= {name[:at] for name in tagged for at, char in enumerate(name) if char == "."}
    return "pii" in settings.tags or (column.casefold() in tagged if column else bool(tagged))


class _Delimited(SeedFile):
    def __init__(self, root: Path, model: Model, folder: Path) -> None:
        super().__init__(root, model, folder)
        head = head_text(root, model)
        self._layout = layout = seed_layout(model, head)
        self.header, self.separator = layout.header, layout.separator
        self._first_line = head.count("\n", 0, layout.body_start) + 1
        self._copy = self._plain
        if self._first_line == 2 and not model.settings.encoding and _is_large_and_plain(root, model.path):
            self._plain = (root / model.path).absolute()
            return
        # A copy, so that DuckDB sees one encoding, one kind of line end, and no title.
        with self._copy.open("w", encoding="utf-8", newline="") as copy:
            skipped = layout.body_start
            for piece in text_pieces(root, model):
                copy.write(piece[skipped:])
                skipped = max(0, skipped - len(piece))
            copy.write("\n")

    def query(self) -> str:
        fields = [f"c{index}" for index in range(len(self.header))]
        spaced = fields[1:] if self._layout.spaced else ()
        trims = ", ".join(f"if({field} = ' ', null, ltrim({field}, ' ')) as {field}" for field in spaced)
        # The first test settles nearly every row, and costs far less than the second.
        filled = f"case when c0 >= '!' then true else trim(concat({', '.join(fields)}), ' ' || chr(9)) <> '' end"
        return f"""select * {f"replace ({trims})" if trims else ""}
            from {self._read_csv(len(fields), header=self._plain != self._copy)}
            where {filled if len(fields) > 1 else "c0 is not null"}"""

    def records(self, *, strict: bool = False) -> Iterator[FileRow]:
        taken: list[str] = []

        def lines() -> Iterator[str]:
            with self._plain.open(encoding="utf-8", newline="\n") as file:
                for text in islice(file, self._plain != self._copy, None):
                    taken.append(text)
                    yield text

        line = self._first_line
        reader = csv.reader(lines(), delimiter=self.separator, skipinitialspace=self.separator != " ", strict=strict)
        try:
            for cells in reader:
                yield FileRow(line, cells, "".join(taken))
                line += len(taken)
                taken.clear()
        except csv.Error:
            hint = 'close it at the end of the field, and write a quote inside it twice: ""'
            raise error(
                "a quote in this row is not closed", self.position_in(FileRow(line, [], taken[0])), hint
            ) from None

    def repair(self) -> None:
        """Report a row of the wrong width, and drop blank ones.

        DuckDB counts rows and not lines, and takes a row of spaces for one with too few fields.
        """
        super().repair()
        width, repaired = len(self.header), self._copy.with_name("mended.csv")
        with repaired.open("w", encoding="utf-8", newline="") as copy:
            for row in self.records(strict=True):
                found = len(row.cells)
                if not row.is_blank and (found < width or any(row.cells[width:])):
                    fields = counted(found, "field")
                    message = f"this row has {fields}, but the header on line {self._layout.header_line} has {width}"
                    hint = f"put a value that holds {self.separator!r} in double quotes, or set `separator`"
                    hint = hint if found > width else "add the missing fields, or remove the row"
                    raise error(message, self.position_in(row), hint)
                copy.write("\n" * row.text.count("\n") if row.is_blank else row.text)
        self._plain = self._copy = repaired


class _Converted(SeedFile):
    def _convert(self) -> None:
        # A last field keeps a row of one NULL from being an empty line.
        with self._plain.open("w", encoding="utf-8", newline="") as copy:
            for record in self.records():
                cells = ("" if cell is None else '"' + cell.replace('"', '""') + '"' for cell in record.cells)
                copy.write(f"{','.join(cells)},.\n")

    def query(self) -> str:
        return f"select * exclude (c{len(self.header)}) from {self._read_csv(len(self.header) + 1)}"


class _Json(_Converted):
    may_have_stray_rows = False

    def __init__(self, root: Path, model: Model, folder: Path) -> None:
        super().__init__(root, model, folder)
        self.header = model.seed_columns or json_names(root, model)
        self._first_bytes: list[set[bytes]] = [set() for _ in self.header]
        self._convert()
        self.quoted = frozenset(at for at, seen in enumerate(self._first_bytes) if b'"' in seen)
        self.nested = frozenset(at for at, seen in enumerate(self._first_bytes) if set() < seen - {b"n"} <= _BRACKETS)

    def records(self) -> Iterator[FileRow]:
        for line, row in json_objects(self._root, self._model):
            try:
                yield FileRow(line, [self._text(index, row.get(name)) for index, name in enumerate(self.header)])
            except (msgspec.DecodeError, UnicodeError) as failure:
                raise error(f"this row is not valid JSON: {failure}", Position(self._model.path, line)) from None

    def _text(self, index: int, value: msgspec.Raw | None) -> str | None:
        """Return a JSON value as text.

        A number keeps the digits that were written, and an array or an object stays JSON.
        """
        written = b"null" if value is None else bytes(value)
        self._first_bytes[index].add(written[:1])
        if written.startswith(b'"'):
            return msgspec.json.decode(written, type=str)
        if written.startswith((b"[", b"{")):
            written = msgspec.json.format(written, indent=-1)
        return None if written == b"null" else written.decode()


class _Sheet(_Converted):
    def __init__(self, root: Path, model: Model, folder: Path) -> None:
        super().__init__(root, model, folder)
        self._layout = sheet_layout(root, model)
        self.header = self._layout.header
        self._convert()

    def records(self) -> Iterator[FileRow]:
        width = len(self.header)
        for line, cells in islice(enumerate(sheet_rows(self._root, self._model), 1), self._layout.header_line, None):
            if stray := next(filter(None, cells[width:]), None):
                position = Position(self._model.path, line)
                shown = "a value" if is_personal(self._model.settings) else f"`{stray[:60]}`"
                raise error(f"{shown} stands under no name", position, "name the column in the header")
            if not (record := FileRow(line, cells[:width] + [None] * (width - len(cells)))).is_blank:
                yield record


def _is_large_and_plain(root: Path, path: str) -> bool:
    """Tell whether DuckDB can read it as it is, where a copy would take long."""
    if (root / path).stat().st_size <= PIECE_BYTES:
        return False
    decoder, data = codecs.getincrementaldecoder("utf-8")(), b""
    try:
        for data in byte_pieces(root, path):
            if b"\r" in data or b"\0" in data:
                return False
            decoder.decode(data)
    except UnicodeError:
        return False
    return data.endswith(b"\n")
