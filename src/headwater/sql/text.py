"""Values that describe SQL text. Nothing here imports sqlglot, so a warm run never pays for it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from msgspec import Struct

Span = tuple[int, int]
"""Start and end in characters, as in a slice."""


class SqlError(Exception):
    """SQL that cannot be read or translated. The caller knows the file, and turns `span` into a position."""

    def __init__(self, message: str, span: Span = (0, 0), hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.span = span
        self.hint = hint


class SqlSyntaxError(SqlError):
    """The parser cannot read the SQL, which may still be valid."""


class TypesNotKnownError(SqlError):
    """SQL that could be translated if the types of its columns were known."""


def offset_at(sql: str, line: int, column: int) -> int | None:
    """Return the offset of a line and column that an engine reports. Lines count from 1, and columns from 0."""
    lines = sql.split("\n")
    return sum(len(each) + 1 for each in lines[: line - 1]) + column if line <= len(lines) else None


def spliced(text: str, edits: Iterable[tuple[Span, str]]) -> str:
    """Return a text with new text in the place of each span. The spans are in order, and do not overlap."""
    pieces, done = [], 0
    for (start, end), new in edits:
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])


class TableName(Struct, frozen=True, array_like=True):
    """A table as a query names it."""

    parts: tuple[str, ...]
    """Without quotes. An unquoted part is in lower case."""
    span: Span
    """Where it first stands."""


class Hole(Struct, frozen=True, array_like=True):
    """A stretch of a statement that gives way to other text when the statement is run."""

    span: Span
    table: tuple[str, ...] | None
    """The `TableName.parts` of the table that goes here, or None when only `text` does."""
    text: str = ""
    """Follows the table's name: the alias that keeps the query's own qualifiers valid."""


class Statement(Struct, frozen=True):
    """SQL in an engine's dialect, with holes where it names tables."""

    text: str
    holes: tuple[Hole, ...] = ()
    """In order of position."""
    verbatim: bool = True
    """Whether offsets in `text` are offsets in the user's SQL, which transpiling ends."""

    def fill(self, tables: Mapping[tuple[str, ...], str]) -> str:
        """Return the SQL with each table's name replaced. A table that is not in `tables` stays as it is written."""
        return spliced(self.text, [(hole.span, self._filling(hole, tables)) for hole in self.holes])

    def original_offset(self, offset: int, tables: Mapping[tuple[str, ...], str]) -> int:
        """Map an offset in `fill(tables)` back to its offset in `text`."""
        shift = 0
        for hole in self.holes:
            start, end = hole.span
            if offset < start + shift:
                break
            length = len(self._filling(hole, tables))
            if offset < start + shift + length:
                return start
            shift += length - (end - start)
        return offset - shift

    def _filling(self, hole: Hole, tables: Mapping[tuple[str, ...], str]) -> str:
        if hole.table is None:
            return hole.text
        return tables.get(hole.table, self.text[slice(*hole.span)]) + hole.text
