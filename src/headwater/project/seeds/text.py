"""Reads a seed as text, a piece at a time."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import webencodings

from headwater.errors import Position, error
from headwater.project.model import Model

PIECE_BYTES = 1 << 20


@contextmanager
def opened_seed(root: Path, path: str) -> Iterator[io.BufferedReader]:
    """Open a seed's file for the block, or raise an error that names it."""
    try:
        file = (root / path).open("rb")
    except OSError as failure:
        raise error(f"cannot read this file: {failure.strerror}", Position(path)) from None
    with file:
        yield file


def byte_pieces(root: Path, path: str) -> Iterator[bytes]:
    """Yield a file's bytes a megabyte at a time."""
    with opened_seed(root, path) as file:
        yield from iter(lambda: file.read(PIECE_BYTES), b"")


def text_pieces(root: Path, model: Model) -> Iterator[str]:
    """Yield a seed's text a piece at a time, without a byte order mark and with LF line ends."""
    name = model.settings.encoding or _usual_encoding(root, model.path)
    # Python's own codec, because the web's names differ: there, latin-1 means windows-1252.
    decoder = webencodings.IncrementalDecoder(webencodings.Encoding(name, codecs.lookup(name)), errors="strict")
    line_ends = io.IncrementalNewlineDecoder(decoder, translate=True)
    hint, line = "save it as CSV in UTF-8, or set `encoding` in the .yml file beside it", 1
    try:
        for number, data in enumerate(byte_pieces(root, model.path)):
            text = line_ends.decode(data, final=len(data) < PIECE_BYTES)
            if "\0" in text:
                line += text.count("\n", 0, text.index("\0"))
                raise error("this seed holds a NUL character, which text does not", Position(model.path, line), hint)
            text = text if number else text.lstrip("\ufeff")
            yield text.removesuffix("\x1a") if len(data) < PIECE_BYTES else text
            line += text.count("\n")
        yield line_ends.decode(b"", final=True)
    except UnicodeError as failure:
        line += failure.object.count(b"\n", 0, failure.start) if isinstance(failure, UnicodeDecodeError) else 0
        raise error(f"this seed is not {decoder.encoding.name} text", Position(model.path, line), hint) from None


def _usual_encoding(root: Path, path: str) -> str:
    """Return the default of the setting `encoding`: UTF-8, or Windows-1252 if no byte beyond ASCII is valid UTF-8.

    A file with both valid and invalid bytes is damaged UTF-8. It is refused, where a general detector would guess.
    """
    lenient, encoding = codecs.getincrementaldecoder("utf-8")("ignore"), "utf-8"
    for data in byte_pieces(root, path):
        if not data.isascii():
            if b"\0" in data or not lenient.decode(data).isascii():
                return "utf-8"
            encoding = "windows-1252"
    return encoding


def head_text(root: Path, model: Model) -> str:
    """Return all of a small seed, or enough whole lines of a large one to tell its layout."""
    text = ""
    for piece in text_pieces(root, model):
        if len(text) >= PIECE_BYTES and "\n" in text:
            return text[: text.rindex("\n") + 1]
        text += piece
    return text
