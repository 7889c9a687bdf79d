"""Puts finished files in their place, so that no reader meets half of one and no one else's file is touched."""

from __future__ import annotations

import hashlib
import os
import shutil
import stat
import sys
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from headwater.errors import error
from headwater.files.progress import Meter
from headwater.files.storage import is_remote, local_path, object_store

MANIFEST = "_HEADWATER"
"""Lists the files that an export wrote to a folder. Readers of data skip names that start with an underscore."""

_STAGING_PREFIX = ".headwater-"


class _Manifest(msgspec.Struct, frozen=True):
    complete: bool = False
    files: list[str] = []


def is_missing(root: Path, path: str, *, single_file: bool) -> bool:
    """Tell whether an export's local files are gone. An object store is not asked, which would slow every run."""
    if is_remote(path):
        return False
    target = local_path(root, path)
    try:
        files = [target] if single_file else [target / name for name in (MANIFEST, *_listed_in(target))]
        return not all(file.is_file() for file in files)
    except OSError:
        return True  # The export will say why.


def content_digest(root: Path, path: str) -> str | None:
    """Return a digest of the file at a path or a URL, or None if there is none or it is empty."""
    if is_remote(path):
        with object_store(path, root) as (store, key):
            if not store.isfile(key) or not store.size(key):
                return None
            with store.open(key, "rb") as remote:
                return _digest(remote)
    file = local_path(root, path)
    if not file.is_file() or not file.stat().st_size:
        return None
    with file.open("rb") as local:
        return _digest(local)


def _digest(file: Any) -> str:
    found = hashlib.sha256()
    while piece := file.read(1 << 22):
        found.update(piece)
    return found.hexdigest()[:16]


def deliver_to(root: Path, path: str, meter: Meter, *, single_file: bool) -> AbstractContextManager[Path]:
    """Give the block a local path to make a file or a folder at. If the block succeeds, move that to `path`."""
    if is_remote(path):
        return _to_store(root, path, meter, single_file=single_file)
    return (_to_file if single_file else _to_folder)(local_path(root, path))


@contextmanager
def _to_file(target: Path) -> Iterator[Path]:
    if target.is_dir():
        raise error("a folder has that name", hint="name a file, or end the path with / for a folder of files")
    if target.exists() and not target.is_file():
        raise error("that path is a device or a pipe, not a file", hint="name a file")
    with _staging_path(target.parent, target.name) as made:
        yield made
        _move(made, target)


@contextmanager
def _to_folder(target: Path) -> Iterator[Path]:
    if target.is_file():
        raise error("a file has that name, and this export is a folder", hint="remove it, or choose another path")
    with _staging_path(target if _is_shared(target) else target.parent, target.name) as made:
        yield made
        made.mkdir(exist_ok=True)
        # Only what is really there, so that no line in a manifest can reach outside the folder.
        new, ours = _files_in(made), _files_in(target) & _listed_in(target)
        # A link to a folder, or a name in another letter case, can lead to a file that the listing lacks.
        _refuse_clashes(new, {name for name in new - ours if os.path.lexists(target / name)})
        # Asked again, since someone may have put a file there while the rows were written.
        if made.is_relative_to(target) or _is_shared(target):
            _replace_one_by_one(made, target, new, ours)
        else:
            (made / MANIFEST).write_bytes(_manifest(new, complete=True))
            _keep_access(target, made)
            with suppress(FileNotFoundError):
                target.rename(made.with_name("old"))
            made.rename(target)


def _is_shared(folder: Path) -> bool:
    """Tell whether a folder is more than an export's files, and so cannot be swapped as a whole."""
    return bool(_files_in(folder) - _listed_in(folder) - {MANIFEST}) or os.path.ismount(folder)


def _replace_one_by_one(made: Path, target: Path, new: set[str], old: set[str]) -> None:
    def note(names: set[str], *, complete: bool) -> None:
        (made / MANIFEST).write_bytes(_manifest(names, complete=complete))
        _move(made / MANIFEST, target / MANIFEST)

    note(new | old, complete=False)
    for name in new:
        _move(made / name, target / name)
    for name in old - new:
        (target / name).unlink()
        with suppress(OSError):
            for folder in Path(name).parents[:-1]:
                (target / folder).rmdir()
    note(new, complete=True)


@contextmanager
def _to_store(root: Path, url: str, meter: Meter, *, single_file: bool) -> Iterator[Path]:
    # A path that cannot work is refused before the rows are written.
    with object_store(url, root) as (_, key):
        if single_file and "/" not in key:
            raise error("that path names a bucket, not a file in it")
    with TemporaryDirectory(prefix="headwater-") as folder:
        made = Path(folder, "new")
        yield made
        with object_store(url, root) as (store, key):
            if single_file:
                _upload(store, made, key, meter)
            else:
                _upload_folder(store, made, key, meter)


def _upload_folder(store: Any, made: Path, key: str, meter: Meter) -> None:
    present = {name.removeprefix(f"{key}/") for name in store.find(key)}
    ours = present & _listed(store.cat_file(f"{key}/{MANIFEST}")) if MANIFEST in present else set()
    new = _files_in(made)
    _refuse_clashes(new, present - ours)
    store.pipe_file(f"{key}/{MANIFEST}", _manifest(new | ours, complete=False))
    for name in sorted(new):
        _upload(store, made / name, f"{key}/{name}", meter)
    for name in ours - new:
        store.rm_file(f"{key}/{name}")
    store.pipe_file(f"{key}/{MANIFEST}", _manifest(new, complete=True))


def _upload(store: Any, file: Path, key: str, meter: Meter) -> None:
    """Upload a file. The object appears only once all of it has arrived."""
    from fsspec.callbacks import Callback

    sent, size = Callback(), file.stat().st_size
    meter.watch(lambda: f"uploading {key.rpartition('/')[2]}, {sent.value / 1e6:,.0f} of {size / 1e6:,.0f} MB")
    store.put_file(str(file), key, callback=sent)


@contextmanager
def _staging_path(folder: Path, name: str) -> Iterator[Path]:
    """Yield a path on the target's own disk, where renaming is one step. Remove what a killed export left there."""
    prefix = f"{_STAGING_PREFIX}{name[:60]}-"
    folder.mkdir(parents=True, exist_ok=True)
    for left in folder.iterdir():
        if left.name.rpartition("-")[0] == prefix[:-1]:
            shutil.rmtree(left, ignore_errors=True)
    with TemporaryDirectory(prefix=prefix, dir=folder) as staging:
        yield Path(staging, "new")


def _move(file: Path, to: Path) -> None:
    # Or else a power cut could leave the new name on an empty file.
    with file.open("r+b") as opened:
        os.fsync(opened.fileno())
    to.parent.mkdir(parents=True, exist_ok=True)
    _keep_access(to, file)
    file.replace(to)


def _keep_access(old: Path, new: Path) -> None:
    """Give a file or folder the permissions of the one that it is to replace, so that no one gains access by that."""
    if not old.exists() or sys.platform == "win32":
        return
    before = old.stat()
    with suppress(OSError):
        os.chown(new, -1, before.st_gid)
    if sys.platform == "linux":
        for name in ("system.posix_acl_access", "system.posix_acl_default"):
            with suppress(OSError):
                os.setxattr(new, name, os.getxattr(old, name))
    # The old group's rights are not for another group.
    withheld = stat.S_IRWXG & ~((before.st_mode & stat.S_IRWXO) << 3) if new.stat().st_gid != before.st_gid else 0
    with suppress(PermissionError):  # A mounted share may have no modes to set.
        new.chmod(stat.S_IMODE(before.st_mode) & ~withheld)


def _files_in(folder: Path) -> set[str]:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.as_posix() for path in found if not path.parts[0].startswith(_STAGING_PREFIX)}


def _refuse_clashes(new: set[str], foreign: set[str]) -> None:
    if clashes := new & foreign:
        raise error(f"{min(clashes)} is there already, and no export wrote it", hint="move it, or choose another path")


def _manifest(names: Collection[str], *, complete: bool) -> bytes:
    return msgspec.json.format(msgspec.json.encode(_Manifest(complete, sorted(names))), indent=1)


def _listed_in(folder: Path) -> set[str]:
    return _listed((folder / MANIFEST).read_bytes()) if (folder / MANIFEST).is_file() else set()


def _listed(manifest: bytes) -> set[str]:
    try:
        return set(msgspec.json.decode(manifest, type=_Manifest).files)
    except ValueError:
        return set()
