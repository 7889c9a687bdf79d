"""Converts between the protocol's URIs and positions, and a project's paths and offsets."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path

from headwater.errors import Position
from headwater.sql.text import Span

_BYTES_A_UNIT = {"utf-8": 1, "utf-16": 2, "utf-32": 4}


def file_of(uri: str) -> Path | None:
    """Return the file that a URI names."""
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return Path(path) if path and "\0" not in path else None


class Units:
    """Counts the columns of a line as the client does, which by default is in UTF-16."""

    def __init__(self, encoding: str = "utf-16") -> None:
        self._size = _BYTES_A_UNIT[encoding]
        self._codec = encoding if self._size == 1 else f"{encoding}-le"

    def length(self, text: str) -> int:
        return len(text.encode(self._codec, "surrogatepass")) // self._size

    def offset(self, text: str, position: types.Position) -> int:
        """Return the offset of a position in a text with LF line ends. One past a line's end means its end."""
        lines = text.split("\n")
        if position.line >= len(lines):
            return len(text)
        before = lines[position.line].encode(self._codec, "replace")[: position.character * self._size]
        return sum(len(line) + 1 for line in lines[: position.line]) + len(before.decode(self._codec, "ignore"))

    def range(self, text: str, span: Span) -> types.Range:
        start, end = (
            types.Position(text.count("\n", 0, at), self.length(text[text.rfind("\n", 0, at) + 1 : at])) for at in span
        )
        return types.Range(start, end)

    def range_of(self, position: Position, text: str | None = None) -> types.Range:
        """Return the range of a place in a file. One that names only a line is all of that line's `text`."""
        line, start, end = position.text, position.column - 1, position.column - 1 + position.length
        if not line and text is not None:
            with suppress(IndexError):
                line = text.split("\n")[max(position.line - 1, 0)]
                if position.length == position.column == 1:
                    start, end = len(line) - len(line.lstrip()), len(line)
        number = max(position.line - 1, 0)
        first, last = (self.length(line[:at]) if line else at for at in (start, end))
        return types.Range(types.Position(number, first), types.Position(number, last))
