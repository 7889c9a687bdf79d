"""Finds and reads the files that paths on a command line name."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from headwater.errors import HeadwaterError, Position, error
from headwater.project.text_files import decode, find_files, read_bytes, with_line_feeds

STANDARD_INPUT = "-"


def sql_files_at(paths: Sequence[str]) -> list[str]:
    """List the files that the paths name, each once. A folder stands for the `.sql` files under it."""
    names = []
    for path in paths:
        if path == STANDARD_INPUT or not Path(path).is_dir():
            names.append(path)
        elif found := find_files(Path(path), ".", (".sql",)):
            names += [str(Path(path, file)) for file in found]
        else:
            raise error("there is no .sql file in this folder", Position(path))
    first_names: dict[str, str] = {}
    for name in names:
        first_names.setdefault(os.path.realpath(name), name)
    return list(first_names.values())


def read_input(name: str, limit: int | None) -> str:
    """Read a file, or standard input for `-`, as text."""
    data = sys.stdin.buffer.read() if name == STANDARD_INPUT else read_bytes(Path(), name or ".", limit)
    try:
        text = decode(data, name)
    except HeadwaterError:
        raise error("this file is not text, or not in UTF-8", Position(name), "save it as UTF-8") from None
    return with_line_feeds(text)
