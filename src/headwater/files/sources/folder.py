"""Where Headwater keeps what it makes of a source's files.

That is beside the warehouse and not in `.headwater/`, because published views read it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from headwater.digests import digest_of_text
from headwater.files.storage import is_remote
from headwater.project.settings.config import Source

ENDING = ".sources"
COPY_ENDING = ".rows"
"""Not `.parquet`, which the pattern of a source could match."""

_T = TypeVar("_T")


def source_folder(root: Path, source: Source) -> Path:
    """Return the folder for the source's path. Two checkouts that share a warehouse each have their own."""
    warehouse = (root / os.path.expanduser(source.warehouse)).resolve()  # noqa: PTH111
    path = source.path or ""
    if not is_remote(path) and not Path(path).is_absolute():
        path = os.path.relpath(root.resolve() / path, warehouse.parent)
    return warehouse.with_name(warehouse.name + ENDING) / digest_of_text(path)[:16]


def read_index(file: Path, kind: type[_T]) -> _T:
    """Return what the file notes, or an empty index if it is missing or damaged."""
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except (OSError, ValueError):
        return kind()


def write_index(file: Path, index: object) -> None:
    with replacing(file, file.parent) as new:
        new.write_bytes(msgspec.json.encode(index))


@contextmanager
def replacing(file: Path, folder: Path) -> Iterator[Path]:
    """Yield a path in `folder` to write at. If the block succeeds, that takes the file's place in one step."""
    file.parent.mkdir(parents=True, exist_ok=True)
    new = folder / f"{os.urandom(4).hex()}.new"
    try:
        yield new
        new.replace(file)
    finally:
        new.unlink(missing_ok=True)


def copy_path(folder: Path, name: str) -> Path:
    """Return where the typed copy of a file goes. It keeps the file's folders, whose names may be partitions."""
    parts = (re.sub(r"^\.\.$|[:/\\]", "_", part) for part in Path(f"{name}{COPY_ENDING}").parts)
    return folder.joinpath("copies", *parts)


def status_of(file: Path) -> str | None:
    """Return text that changes when one of Headwater's own files is replaced or damaged, or None if it is gone."""
    try:
        stat = file.stat()
    except OSError:
        return None
    return f"{stat.st_size} {stat.st_mtime_ns}"
