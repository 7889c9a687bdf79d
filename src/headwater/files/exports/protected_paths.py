"""The paths that no export may write: what sources and models read, warehouses and the project's own files.

Links are followed and letter case is ignored, since some file systems ignore it.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from headwater.errors import error
from headwater.files.sources.folder import ENDING
from headwater.files.storage import is_remote, local_path, plain_url
from headwater.project.model_files.locate import SEED_EXTENSIONS
from headwater.project.settings.config import Config
from headwater.project.text_files import extension, find_files

_PROJECT_FOLDERS = ("models", "seeds", "macros", "checks", "tests")
_OWN_NAMES = ("headwater.yml", ".env", ".headwater", ".git")
_CODE_ENDINGS = (".py", ".sql", ".yml", ".yaml", ".jinja", ".j2")
_BESIDE_A_WAREHOUSE = ("", ".wal", ".holder", ".tmp", ENDING)


class ProtectedPaths:
    """Refuses paths that an export must not write.

    `read_by_models` has a model's name for each path or pattern that SQL reads. With `may_add_files`, a new file may go
    into a folder of the project, as when a user makes a seed.
    """

    def __init__(self, config: Config, read_by_models: Mapping[str, str], *, may_add_files: bool) -> None:
        self._config, self._root, self._may_add_files = config, config.root, may_add_files
        self._read_by_models = read_by_models

    def refuse(self, path: str) -> None:
        """Raise an error if a file at this path or URL is protected."""
        if what := self._remote_use(path) if is_remote(path) else self._local_use(local_path(self._root, path)):
            raise error(f"that path {what}", hint="choose another path")

    @cached_property
    def _read(self) -> list[tuple[str, str]]:
        """Each path or pattern that the project reads, with the words for who does."""
        sources = self._config.sources.values()
        read = [(source.path, f"is read by the source {source.name}") for source in sources if source.path]
        for path, model in self._read_by_models.items():
            read.append((os.path.expanduser(path), f"is read by the model {model}"))  # noqa: PTH111
        return read

    def _remote_use(self, url: str) -> str | None:
        for pattern, use in self._read:
            if is_remote(pattern) and _matches(plain_url(url).split("/"), plain_url(pattern).split("/")):
                return use
        return None

    def _local_use(self, file: Path) -> str | None:
        parts = _folded(file)
        for use, pattern in self._patterns:
            if _matches(parts, pattern):
                return use
        if any(_is_within(parts, each) for each in self._warehouses) or _is_database(file):
            return "belongs to a warehouse"
        exists = os.path.lexists(file)
        is_code = exists and extension(file.name) in _CODE_ENDINGS and _is_within(parts, _folded(self._root.resolve()))
        folders = self._own_places + ([] if self._may_add_files and not exists else self._project_folders)
        if is_code or any(_is_within(parts, each) for each in folders):
            return "belongs to the project's own files"
        return self._linked.get(parts) if exists else None

    @cached_property
    def _patterns(self) -> list[tuple[str, list[str]]]:
        """Who reads each local pattern, and its absolute parts. Links before its first wildcard are followed."""
        patterns = []
        for written, use in self._read:
            if not is_remote(written):
                parts = Path(written).parts
                fixed = next((at for at, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts))
                start = _folded(self._root.joinpath(*parts[:fixed]).resolve())
                patterns.append((use, [*map(glob.escape, start), *map(str.casefold, parts[fixed:])]))
        return patterns

    @cached_property
    def _warehouses(self) -> list[tuple[str, ...]]:
        connections = self._config.connections.values()
        paths = (local_path(self._root, connection.local_path) for connection in connections if connection.local_path)
        return [_folded(Path(f"{path}{ending}")) for path in paths for ending in _BESIDE_A_WAREHOUSE]

    @cached_property
    def _own_places(self) -> list[tuple[str, ...]]:
        return [_folded((self._root / name).resolve()) for name in _OWN_NAMES]

    @cached_property
    def _project_folders(self) -> list[tuple[str, ...]]:
        folders = (_folded((self._root / name).resolve()) for name in (*_PROJECT_FOLDERS, *self._config.macro_paths))
        return [each for each in folders if not _is_within(_folded(self._root.resolve()), each)]

    @cached_property
    def _linked(self) -> dict[tuple[str, ...], str]:
        """Where seeds and the files that are read really are, which a link may put anywhere."""
        return {_folded(file.resolve()): use for file, use in self._data_files()}

    def _data_files(self) -> Iterator[tuple[Path, str]]:
        for path in find_files(self._root, "seeds", SEED_EXTENSIONS):
            yield self._root / path, "belongs to the project's own files"
        for pattern, use in self._read:
            for match in glob.iglob(pattern, root_dir=self._root, recursive=True, include_hidden=True):  # noqa: PTH207
                yield self._root / match, use


def _folded(path: Path) -> tuple[str, ...]:
    return tuple(part.casefold() for part in path.parts)


def _is_within(parts: tuple[str, ...], folder: tuple[str, ...]) -> bool:
    return parts[: len(folder)] == folder


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Tell whether a path matches a pattern, both in parts. `**` stands for any number of folders."""
    if not pattern or not parts:
        return not pattern and not parts
    if pattern[0] == "**":
        return len(pattern) == 1 or any(_matches(parts[at:], pattern[1:]) for at in range(len(parts)))
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _is_database(file: Path) -> bool:
    """Tell whether it is named as a DuckDB database or its log is. Opening it would drop this process's lock on it."""
    return extension(file.name.casefold().removesuffix(".wal")) in (".duckdb", ".ddb", ".db")
