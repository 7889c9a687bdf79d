"""A seed's bytes as text, a piece at a time."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from headwater.errors import Position, error
from headwater.project.model import Model
from headwater.project.text_files import marked_encoding

PIECE_BYTES = 1 << 20


@contextmanager
def opened_seed(root: Path, path: str) -> Iterator[io.BufferedReader]:
    try:
        file = (root / path).open("rb")
    except OSError as failure:
        raise error(f"cannot read this file: {failure.strerror}", Position(path)) from None
    with file:
        yield file


def byte_pieces(root: Path, path: str) -> Iterator[bytes]:
    with opened_seed(root, path) as file:
        yield from iter(lambda: file.read(PIECE_BYTES), b"")


def text_pieces(root: Path, model: Model) -> Iterator[str]:
    """Without a byte order mark and with LF line ends."""
    encoding = _encoding(root, model)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    hint, line = "save it as CSV in UTF-8, or set `encoding` in the .yml file beside it", 1
    try:
        for number, data in enumerate(byte_pieces(root, model.path)):
            text = decoder.decode(data)
            if "\0" in text:
                line += text.count("\n", 0, text.index("\0"))
                raise error("this seed holds a NUL character, which text does not", Position(model.path, line), hint)
            text = text if number else text.lstrip("\ufeff")
            yield text.removesuffix("\x1a") if len(data) < PIECE_BYTES else text
            line += text.count("\n")
        yield decoder.decode(b"", final=True)
    except UnicodeError as failure:
        line += failure.object.count(b"\n", 0, failure.start) if isinstance(failure, UnicodeDecodeError) else 0
        raise error(f"this seed is not {encoding} text", Position(model.path, line), hint) from None


def _encoding(root: Path, model: Model) -> str:
    """Windows-1252 if no byte beyond ASCII makes sense as UTF-8. Where some do, it is UTF-8, if perhaps damaged."""
    with opened_seed(root, model.path) as file:
        if known := marked_encoding(file.read(4)) or model.settings.encoding:
            return known
    lenient, encoding = codecs.getincrementaldecoder("utf-8")("ignore"), "utf-8"
    for data in byte_pieces(root, model.path):
        if not data.isascii():
            if b"\0" in data or not lenient.decode(data).isascii():
                return "utf-8"
            encoding = "windows-1252"
    return encoding


def head_text(root: Path, model: Model) -> str:
    """All of a small seed, or enough whole lines of a large one to tell its layout."""
    text = ""
    for piece in text_pieces(root, model):
        if len(text) >= PIECE_BYTES and "\n" in text:
            return text[: text.rindex("\n") + 1]
        text += piece
    return text
