"""Notices changes to a project's files by their sizes and times."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from headwater.errors import HeadwaterError
from headwater.project.model_files.locate import SEED_EXTENSIONS
from headwater.project.settings.config import CONFIG_FILE, DBT_FILE
from headwater.project.text_files import find_files

Stamp = tuple[int, int, int] | None
"""None for a file that is not there."""

_FOLDERS = ("models", "seeds", "macros", "checks")
_EXTENSIONS = (".sql", ".py", ".jinja", ".j2", ".yml", ".yaml", *SEED_EXTENSIONS)


def file_stamps(root: Path, macro_paths: Iterable[str] = ()) -> dict[str, Stamp]:
    """Return a stamp for each file that a compile may read."""
    paths = [CONFIG_FILE, ".env"]
    if (root / DBT_FILE).is_file() or (root / "dbt_packages").is_dir():
        from headwater.project.dbt.files.packages import project_paths

        paths += project_paths(root)
    for folder in sorted({*_FOLDERS, *macro_paths}):
        with suppress(HeadwaterError):
            paths += find_files(root, folder, _EXTENSIONS)
    return {path: stamp(f"{root}/{path}") for path in paths}


def stamp(path: Path | str) -> Stamp:
    try:
        # Making a Path for each of 10,000 files would double the time.
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
