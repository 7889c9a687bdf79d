"""A local copy of the files that a source names in an object store. Only what changed there is fetched again."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from headwater.digests import digest
from headwater.errors import error
from headwater.files.sources.folder import read_index, replacing, source_folder, write_index
from headwater.files.storage import object_store
from headwater.project.settings.config import Source

_VERSION_MARKS = ("size", "ETag", "etag", "generation", "md5Hash", "LastModified", "updated", "last_modified")


def mirror_path(root: Path, source: Source, key: str) -> Path:
    """Return where an object's copy is kept. The key keeps its folders, since their names may be partitions."""
    return source_folder(root, source) / "objects" / key


def mirrored(root: Path, source: Source) -> dict[str, str]:
    """Bring the copy up to date. Returns a digest of each file's version, by bucket and key."""
    folder = mirror_path(root, source, "")
    index = folder.with_suffix(".index")
    known = read_index(index, dict[str, str])
    with object_store(source.path or "", root, source.position) as (store, pattern):
        found = {key: info for key, info in store.glob(pattern, detail=True).items() if _is_file(key, info)}
        if not found:
            hint = "name the files, as in s3://bucket/folder/*.parquet"
            raise error(f"no file matches `{source.path}`, the path of the source {source.name}", source.position, hint)
        versions = {key: digest([str(found[key].get(mark)) for mark in _VERSION_MARKS]) for key in sorted(found)}
        for key, version in versions.items():
            if {"..", ".", ""} & set(key.split("/")) or "\\" in key:
                message = f"the source {source.name} matches `{key}`, which cannot be a file's name"
                raise error(message, source.position, "rename it, or leave it out of the pattern")
            if known.get(key) != version or not (folder / key).is_file():
                _fetch(store, key, folder)
    for file in list(folder.rglob("*")):
        if file.is_file() and file.relative_to(folder).as_posix() not in versions:
            file.unlink()
    if versions != known:
        write_index(index, versions)
    return versions


def _is_file(key: str, info: dict[str, Any]) -> bool:
    return info["type"] == "file" and not key.endswith("/")


def _fetch(store: Any, key: str, folder: Path) -> None:
    """Download an object. The copy gets the object's time, which `freshness` reads."""
    with replacing(folder / key, folder.parent) as new:
        store.get_file(key, str(new))
        modified = store.modified(key).timestamp()
        os.utime(new, (modified, modified))
