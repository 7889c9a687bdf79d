"""Digests of the bytes of a source's files. A file is read again only when the file system says that it changed."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from headwater.digests import digest
from headwater.files.sources.folder import read_index, write_index
from headwater.project.seeds.columns import file_digest

_CLOCK_STEP_NS = 2_000_000_000
"""Two writes that are closer than this can leave a file with the same times."""


class FileStamps(Struct, frozen=True):
    digests: dict[str, str] = {}
    """By the file's name."""
    statuses: dict[str, str] = {}
    """What the file system said of each file when it was read."""
    first: tuple[str, str] | None = None
    """The stamp by size and time, and the stamp by content, when the files were first seen."""

    @property
    def by_content(self) -> str:
        return digest(self.digests)

    @property
    def by_size_and_time(self) -> str | None:
        """The stamp that the first release stored, for as long as the content is what it stood for."""
        return self.first[0] if self.first and self.first[1] == self.by_content else None


def read_stamps(folder: Path, files: Mapping[str, Path], by_size_and_time: str) -> FileStamps:
    """Return the stamps of these files, and note them in the source's folder."""
    index = folder / "stamps.index"
    known = read_index(index, FileStamps)
    digests, statuses = {}, {}
    for name, file in files.items():
        stat = file.stat()
        # No program can set the time of the last change back, except on Windows, where it is that of creation.
        if os.name != "nt" and time.time_ns() - stat.st_ctime_ns > _CLOCK_STEP_NS:
            statuses[name] = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"
        is_known = name in statuses and statuses[name] == known.statuses.get(name) and name in known.digests
        digests[name] = known.digests[name] if is_known else file_digest(file.parent, file.name)
    stamps = FileStamps(digests, statuses, known.first or (by_size_and_time, digest(digests)))
    if stamps != known:
        with suppress(OSError):  # A reader who may not write there only takes longer.
            write_index(index, stamps)
    return stamps
