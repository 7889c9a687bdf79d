"""Sources that are files. DuckDB reads Parquet in place, and text from typed copies that the reader for seeds makes."""

from __future__ import annotations

import glob
import os
import re
import shutil
from collections.abc import Container
from pathlib import Path

from msgspec import Struct

from headwater.digests import digest
from headwater.errors import error
from headwater.files.sources.folder import COPY_ENDING, ENDING, read_index, source_folder, status_of, write_index
from headwater.files.sources.mirrors import mirror_path, mirrored
from headwater.files.sources.stamps import FileStamps, read_stamps
from headwater.files.storage import is_remote
from headwater.project.settings.config import Source
from headwater.sql.quote import quote_literal

_FORMATS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".parquet": "parquet",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
}
_RULES = 2
"""Raise it when the reader starts to give other rows for the same file, so that the copies are made again."""


class _Copies(Struct, frozen=True):
    stamp: str = ""
    """Of the files that they were made from."""
    statuses: dict[str, str | None] = {}
    """By each copy's path in their folder."""


def source_files(root: Path, source: Source) -> list[Path]:
    """Return the files that the source's path matches, in order."""
    written = source.path or ""
    if is_remote(written):
        return [mirror_path(root, source, key) for key in mirrored(root, source)]
    # Path.glob takes no absolute pattern. DuckDB, which reads them, matches hidden files too.
    matches = glob.glob(written, root_dir=root, recursive=True, include_hidden=True)  # noqa: PTH207
    files = sorted(root / match for match in matches if _is_data(root / match))
    if not files:
        is_folder = bool(written) and (root / written).is_dir()
        hint = (
            f"name the files in it: {written.rstrip('/')}/*.csv" if is_folder else "paths start at the project's folder"
        )
        raise error(f"no file matches `{written}`, the path of the source {source.name}", source.position, hint)
    return files


def files_stamp(root: Path, source: Source) -> str:
    """Return a digest that changes when a file of the source comes, goes, moves or has other bytes."""
    return files_stamps(root, source)[0]


def files_stamps(root: Path, source: Source) -> tuple[str, str | None]:
    """Return the stamp, and the one that the first release stored for the same content, if that is known."""
    _, stamps = _stamped_files(root, source)
    return stamps.by_content, stamps.by_size_and_time


def read_source_sql(root: Path, source: Source) -> str:
    """Return the call of the DuckDB table function that reads the source. Several files are joined by column name."""
    return _read_call(paths_read(root, source)[0])


def last_accepted_sql(root: Path, source: Source) -> str | None:
    """Return the call that published views make for a source whose files are now refused, if there is one."""
    if (source.path or "").lower().endswith(".parquet"):
        return _read_call(_parquet_pattern(root, source))
    folder = _copies_folder(root, source)
    return _read_call(_copies_pattern(folder)) if any(folder.rglob(f"*{COPY_ENDING}")) else None


def paths_read(root: Path, source: Source) -> list[str]:
    """Return the pattern that DuckDB is given, and then the files that it matches. Copies are brought up to date."""
    files, stamps = _stamped_files(root, source)
    formats = {_format(file, source) for file in files.values()}
    if len(formats) > 1:
        message = f"the files of the source {source.name} are not all of one format"
        raise error(message, source.position, "end the pattern with an extension")
    if formats == {"parquet"}:
        if source.null_values or source.reading_settings:
            key = "null_values" if source.null_values else source.reading_settings[0][0]
            raise error(f"the source {source.name} has `{key}`, which is for text files", source.position, "remove it")
        return [_parquet_pattern(root, source), *map(str, files.values())]
    folder = _copies_folder(root, source)
    return [_copies_pattern(folder), *map(str, _current_copies(folder, source, files, stamps))]


def drop_other_copies(root: Path, source: Source, in_use: Container[str]) -> list[Path]:
    """Remove the copies that other settings made of a source. Returns the folders of those that have to stay.

    `in_use` are digests of the calls that views make.
    """
    own, kept = _copies_folder(root, source), []
    for folder in (each.parent for each in own.parent.glob("*/copies") if each.parent != own):
        if digest(_read_call(_copies_pattern(folder))) in in_use:
            kept.append(folder)
        else:
            shutil.rmtree(folder)
    return kept


def _read_call(pattern: str) -> str:
    return f"read_parquet({quote_literal(pattern, 'duckdb')}, union_by_name = true)"


def _copies_folder(root: Path, source: Source) -> Path:
    types = sorted((name.casefold(), column.type) for name, column in source.columns.items() if column.type)
    # Other settings get other copies, so that trying them in one environment changes no view in another.
    return source_folder(root, source) / digest(_RULES, source.null_values, source.reading_settings, types)


def _copies_pattern(folder: Path) -> str:
    return str(Path(glob.escape(str(folder)), "copies", "**", f"*{COPY_ENDING}"))


def _is_data(file: Path) -> bool:
    """Tell whether a match is a data file, and not another source's copy of an object store that `**` has reached."""
    parts = file.parts
    return file.is_file() and not any(
        part.endswith(ENDING) and parts[at + 2 : at + 3] == ("objects",) for at, part in enumerate(parts)
    )


def _stamped_files(root: Path, source: Source) -> tuple[dict[str, Path], FileStamps]:
    """Return the files by the names that messages give them, and their stamps."""
    written = source.path or ""
    if is_remote(written):
        versions = mirrored(root, source)
        files = {key: mirror_path(root, source, key) for key in versions}
        by_size_and_time = digest(versions)
    else:
        found = source_files(root, source)
        files = {str(file) if Path(written).is_absolute() else os.path.relpath(file, root): file for file in found}
        stats = ((os.path.relpath(file, root), file.stat()) for file in found)
        by_size_and_time = digest([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats])
    return files, read_stamps(source_folder(root, source), files, by_size_and_time)


def _current_copies(folder: Path, source: Source, files: dict[str, Path], stamps: FileStamps) -> list[Path]:
    index = folder / "copies.index"
    made = read_index(index, _Copies)
    if made.stamp == stamps.by_content and all(status_of(folder / n) == status for n, status in made.statuses.items()):
        return [folder / name for name in made.statuses]
    from headwater.files.sources.copies import update_copies

    try:
        index.unlink(missing_ok=True)
        copies = update_copies(folder, source, files, stamps.digests)
        write_index(index, _Copies(stamps.by_content, {str(c.relative_to(folder)): status_of(c) for c in copies}))
    except OSError as failure:
        message = f"the files of {source.name} cannot be copied to {folder.parents[1]}: {failure.strerror}"
        raise error(message, source.position, "check the folder's permissions and the free space") from None
    return copies


def _parquet_pattern(root: Path, source: Source) -> str:
    """Return what matches the source's files on this disk, from any working directory."""
    folder, pattern = root, source.path or ""
    if is_remote(pattern):
        folder, pattern = mirror_path(root, source, ""), re.sub(r"^\w+://[^/]*/*", "*/", pattern)
    return str(Path(glob.escape(str(folder.absolute())), pattern))


def _format(file: Path, source: Source) -> str:
    extension = Path(re.sub(r"\.(gz|zst)$", "", file.name.lower())).suffix
    if extension not in _FORMATS:
        message = f"the format of {file.name}, in the source {source.name}, is not known"
        raise error(message, source.position, f"its name must end in one of {', '.join(_FORMATS)}")
    return _FORMATS[extension]
