"""A SQLMesh file as nested pieces that lose nothing: macros are told apart, and brackets hold what is in them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from headwater.errors import Position, error
from headwater.project.source_yaml import Located, located
from headwater.sql.parsing.parser import parse
from headwater.sql.template_tags import MASK, masked
from headwater.sql.text import SqlError
from headwater.sql.tokens.brackets import TooDeepError, nest
from headwater.sql.tokens.lexer import lex

JINJA_BLOCK = re.compile(r"(?is)(?<!\w)JINJA_(?:QUERY|STATEMENT)_BEGIN\s*;(.*?)(?:JINJA_END\s*;|\Z)")

_WITH_MACRO = re.compile(r"\w*+(?:(?<!@)@(?:\{\w+\}|[^\W\d])\w*+)+")
_MAX_DEPTH = 100


class Piece(Struct):
    kind: str
    """A token's kind; `macro` for `@x`; `pattern` for a name with one in it; `jinja`; or `group` for brackets."""
    text: str
    """Of a group, its opening bracket."""
    gap: str
    """The white space before it."""
    position: Position
    start: int = 0
    """Its offset in the text that was read."""
    inner: list[Piece] = []
    closing: str = ""

    @property
    def word(self) -> str:
        return self.text.lower() if self.kind in ("word", "symbol") else ""


def read_pieces(text: str, dialect: str, start: Position) -> list[Piece]:
    """Cut a text into pieces, nested by their brackets. `start` has the file, and the line at which the text begins."""
    try:
        return nest(_flat_pieces(text, dialect, start), _group, _MAX_DEPTH)
    except SqlError as failure:
        position = Position(start.file, max(start.line, 1) + text.count("\n", 0, failure.span[0]))
        if isinstance(failure, TooDeepError):
            raise error(f"brackets are nested over {_MAX_DEPTH} deep", position, "move a part to a CTE") from None
        raise error(failure.message, position, "mend the brackets") from None


def _group(opening: Piece, inside: list[Piece], closing: Piece) -> Piece:
    return replace(opening, kind="group", inner=inside, closing=closing.gap + closing.text)


def _flat_pieces(text: str, dialect: str, start: Position) -> Iterator[Piece]:
    hidden = JINJA_BLOCK.sub(lambda block: _with_tags_hidden(block, start), text)
    at, line = 0, max(start.line, 1)
    for token in lex(hidden, dialect):
        if token.start < at:
            continue
        gap, end, kind = text[at : token.start], token.end, str(token.kind)
        line += gap.count("\n")
        position = Position(start.file, line)
        if (kind == "word" or token.text == "@") and (found := _WITH_MACRO.match(hidden, token.start)):
            end, kind = found.end(), "macro" if re.fullmatch(r"@\w+", found[0]) else "pattern"
        elif kind == "unclosed":
            raise error("this quote or comment never ends", position, "close it")
        piece = Piece("jinja" if MASK in token.text else kind, text[token.start : end], gap, position, token.start)
        at, line = end, line + piece.text.count("\n")
        yield piece


def _with_tags_hidden(block: re.Match[str], start: Position) -> str:
    before, after = block.start(1) - block.start(), block.end(1) - block.start()
    try:
        return block[0][:before] + masked(block[1]) + block[0][after:]
    except SqlError as failure:
        line = max(start.line, 1) + block.string.count("\n", 0, block.start(1) + failure.span[0])
        raise error(failure.message, Position(start.file, line), "close it") from None


def written(pieces: Sequence[Piece]) -> str:
    """Return the text of the pieces, as it was written."""
    return "".join(piece.gap + piece.text + written(piece.inner) + piece.closing for piece in pieces)


def code(pieces: Sequence[Piece]) -> list[Piece]:
    """Return the pieces without comments."""
    return [piece for piece in pieces if piece.kind != "comment"]


def split(pieces: Sequence[Piece], separator: str = ",") -> list[list[Piece]]:
    parts: list[list[Piece]] = [[]]
    for piece in pieces:
        if piece.word == separator:
            parts.append([])
        else:
            parts[-1].append(piece)
    return [part for part in parts if part]


def items(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """Return the items of `(a, b)`, `[a, b]` or `a, b`."""
    pieces = [piece for piece in code(pieces) if piece.word != "array"] if len(pieces) == 2 else code(pieces)
    return split(code(pieces[0].inner) if len(pieces) == 1 and pieces[0].kind == "group" else pieces)


def assignment(pieces: Sequence[Piece], *, plain_too: bool = False) -> tuple[str, list[Piece]] | None:
    """Return the two sides of `name := value`, or with `plain_too` of `name = value`."""
    signs = [piece.word for piece in pieces[1:3]]
    size = 2 if signs == [":", "="] else 1 if plain_too and signs[:1] == ["="] else 0
    return (unquoted(pieces[0].text), list(pieces[1 + size :])) if size else None


def assignments(pieces: Sequence[Piece]) -> dict[str, list[Piece]]:
    return dict(filter(None, (assignment(item, plain_too=True) for item in items(pieces))))


def properties(group: Piece) -> Located:
    """Read `(key value, ...)`, with each value as its pieces."""
    parts = split(code(group.inner))
    found = located({unquoted(part[0].text).lower(): part[1:] for part in parts}, group.position)
    found.lines = {unquoted(part[0].text).lower(): part[0].position.line for part in parts}
    return found


def unquoted(text: str) -> str:
    found = re.fullmatch(r"""(?s)(['"`])((?:(?!\1).|\1\1)*)\1""", text)
    return found[2].replace(found[1] * 2, found[1]) if found else text


def value_of(pieces: Sequence[Piece]) -> Any:
    """Return a literal's value, a list for brackets, and otherwise the text."""
    text = written(code(pieces)).strip()
    if [piece.kind for piece in pieces if piece.word != "array"] == ["group"]:
        return [value_of(item) for item in items(pieces)]
    if re.fullmatch(r"-?\d{1,30}(\.\d+)?", text):
        return float(text) if "." in text else int(text)
    return {"true": True, "false": False, "null": None}.get(text.lower(), unquoted(text))


def tree_of(sql: str, dialect: str) -> exp.Expression | None:
    with suppress(SqlError):
        return next(iter(parse(sql, dialect)), None)
    return None
