"""Finds a project's files, and reads them as text."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import webencodings

from headwater.errors import Position, error

MAX_FILE_BYTES = 5_000_000
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


def find_files(root: Path, folder: str, extensions: Collection[str], unsaved: Collection[str] = ()) -> list[str]:
    """List the files under `folder`, sorted, as paths from `root`. Hidden files and editors' leftovers are left out.

    `unsaved` are the paths of files that are open in an editor, which need not be on the disk yet.
    """
    found = {*_walk(root, folder, frozenset()), *(path for path in unsaved if path.startswith(f"{folder}/"))}
    paths = sorted(path for path in found if extension(path) in extensions)
    if unreadable := next(filter(_NOT_UTF8.search, paths), None):
        raise error("this path is not UTF-8 text", Position(_NOT_UTF8.sub("?", unreadable)), "rename it")
    return paths


def extension(path: str) -> str:
    """Return a path's last ending in lower case, with its dot."""
    return "." + path.rpartition(".")[2].lower()


def _walk(root: Path, folder: str, ancestors: frozenset[Path]) -> Iterator[str]:
    real = (root / folder).resolve()
    if real in ancestors or not real.is_dir():
        return
    try:
        children = list(os.scandir(real))
    except OSError as failure:
        raise error(f"cannot read this folder: {failure.strerror}", Position(folder)) from None
    for child in children:
        if child.name.startswith((".", "#", "~", "__pycache__")):
            continue
        if child.is_dir():
            yield from _walk(root, f"{folder}/{child.name}", ancestors | {real})
        elif child.is_file() or child.is_symlink():
            yield f"{folder}/{child.name}"


def read_bytes(root: Path, path: str, limit: int | None = None) -> bytes:
    """Read a file, or raise an error if it cannot be read or has more than `limit` bytes."""
    try:
        # Building a Path for each file would be a third of the time of a warm load.
        with open(f"{root}/{path}" if path[0] != "/" else path, "rb", buffering=0) as file:  # noqa: PTH123
            if limit and os.fstat(file.fileno()).st_size > limit:
                raise error(f"this file is over the limit of {limit // 1_000_000} MB", Position(path), "split it up")
            return file.readall()
    except OSError as failure:
        raise error(f"cannot read this file: {failure.strerror}", Position(path)) from None


def decode(data: bytes, path: str) -> str:
    """Return a file's bytes as text: UTF-8, unless a byte order mark says UTF-16. The mark is dropped."""
    try:
        text: str = webencodings.decode(data, webencodings.UTF8, errors="strict")[0]
    except UnicodeDecodeError as failure:
        line = failure.object.count(b"\n", 0, failure.start) + 1
        raise error("this file is not UTF-8 text", Position(path, line), "save it as UTF-8") from None
    if "\0" in text:
        raise error("this file is not UTF-8 text", Position(path), "save it as UTF-8")
    return text


def encode_like(stored: bytes, text: str) -> bytes:
    """Return the text in the encoding of a file's present bytes, with a byte order mark if they have one."""
    encoding = webencodings.decode(stored, webencodings.UTF8)[1]
    mark: bytes = webencodings.encode("\ufeff", encoding)
    data: bytes = webencodings.encode(text, encoding)
    return mark + data if stored.startswith(mark) else data


def with_line_feeds(text: str) -> str:
    """Turn CRLF and CR line ends into LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(root: Path, path: str, unsaved: Mapping[str, str] = {}) -> str:
    """Read a file's text, without a byte order mark and with LF line ends. Text in `unsaved` wins over the disk."""
    if path in unsaved:
        return with_line_feeds(unsaved[path])
    return with_line_feeds(decode(read_bytes(root, path, MAX_FILE_BYTES), path))
