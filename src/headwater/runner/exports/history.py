"""Which files the project's exports wrote, so that an export replaces no other file.

A model's publication notes a digest of the bytes for each path, among the marks in `Publication.exported`.
Where the file system allows, the file carries a label too, which outlasts a dropped environment or a new warehouse.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from headwater.digests import digest, digest_of_text
from headwater.files.storage import is_remote, local_path, plain_url
from headwater.project.settings.exports import ExportForm
from headwater.records import Publication, Records

_PREFIX = "file:"
_ATTRIBUTE = "user.headwater"
_MOST_PATHS = 1000
"""For one model. A path with the date in it is another one each day."""


def file_key(root: Path, path: str) -> str:
    """Return the key for a path. It stays the same when the project's folder moves."""
    if is_remote(path):
        return _PREFIX + digest_of_text(plain_url(path))[:16]
    file, root = local_path(root, path), root.resolve()
    return _PREFIX + digest_of_text(os.path.relpath(file, root) if file.is_relative_to(root) else str(file))[:16]


def files_written(exported: Mapping[str, str]) -> dict[str, str]:
    """Return the latest of the entries that are about files. A value lists digests, with spaces between."""
    return dict([(key, value) for key, value in exported.items() if key.startswith(_PREFIX)][-_MOST_PATHS:])


def put_label(file: Path, project: str, key: str) -> None:
    """Mark a finished file as the project's export to the path of this key, for as long as it is not changed."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(file, _ATTRIBUTE, _label(file, project, key))


def has_label(root: Path, path: str, project: str) -> bool:
    if sys.platform == "linux" and not is_remote(path):
        with suppress(OSError):
            file = local_path(root, path)
            return os.getxattr(file, _ATTRIBUTE) == _label(file, project, file_key(root, path))
    return False


def _label(file: Path, project: str, key: str) -> bytes:
    # Not a digest of the bytes, which would add a seventh to the time of a large export.
    status = file.stat()
    return digest(project, key, status.st_size, status.st_mtime_ns).encode()


class ExportHistory:
    """What all environments had exported, in each of these states. A renamed model is only in an earlier one."""

    def __init__(self, *states: Records) -> None:
        self._states = states

    def contents(self, key: str) -> set[str]:
        """Return the digests of what exports may have left at a path."""
        return {each for shown in self._publications() for each in shown.exported.get(key, "").split()}

    def is_from_first_release(self, path: str, form: ExportForm) -> bool:
        """Whether the first release exported to the path. It noted only a digest of the path, form and version."""
        earlier = [each for each in self._publications() if each.exported and not files_written(each.exported)]
        marks, models = {key for each in earlier for key in each.exported}, {each.model for each in earlier}
        versions = {id_ for state in self._states for id_, each in state.versions.items() if each.model in models}
        forms = [replace(form, escape_formulas=escapes) for escapes in (False, True)]
        return any(digest(path, each, id_) in marks for id_ in versions for each in forms)

    def _publications(self) -> Iterable[Publication]:
        return (each for state in self._states for shown in state.publications.values() for each in shown.values())
