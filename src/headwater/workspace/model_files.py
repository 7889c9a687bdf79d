"""Reads and saves a model's file for an editor: only in the model folders, and never over another's change."""

from __future__ import annotations

import hashlib
import os
import shutil
import threading
from pathlib import Path

from msgspec import Struct

from headwater.errors import HeadwaterError, Position, Problem, error
from headwater.project.text_files import (
    MAX_FILE_BYTES,
    encode_like,
    extension,
    read_bytes,
    read_text,
    with_line_feeds,
)

_FOLDER = "models"
_EXTENSIONS = (".sql", ".py")
_SAVING = threading.Lock()


class OutsideModelsError(HeadwaterError):
    """The path is not that of a model's file."""


class ChangedMeanwhileError(HeadwaterError):
    """What was to be replaced or applied is no longer what its user saw."""


class ModelFile(Struct, frozen=True):
    path: str
    text: str
    digest: str | None
    """A digest of the file's bytes. None if there is no such file yet."""


def is_model_file(root: Path, path: str) -> bool:
    """Return whether the path, and the file that links lead it to, is SQL or Python in the model folders."""
    folder, *parts = path.split("/")
    is_plain = all(part and part[0] != "." and part.isprintable() and not {"\\", ":"} & set(part) for part in parts)
    if folder != _FOLDER or not is_plain or extension(path) not in _EXTENSIONS:
        return False
    real = Path(os.path.realpath(root / path))
    return real.is_relative_to(os.path.realpath(root / _FOLDER)) and extension(real.name) in _EXTENSIONS


def checked_path(root: Path, path: str) -> Path:
    """Return the real path of a model's file. Raise if it is outside the model folders."""
    if not is_model_file(root, path):
        hint = "a model is a .sql or .py file under models/, and no link may lead out of that folder"
        raise OutsideModelsError(Problem(f"{path[:200]!r} is not in the project's model folders", hint=hint))
    return Path(os.path.realpath(root / path))


def open_file(root: Path, path: str) -> ModelFile:
    """Read a model's file, with the digest that `save_file` needs. A file that does not exist is empty."""
    # The digest is taken first: if the file changes in between, the next save is refused.
    data = _stored(root, path)
    return ModelFile(path, "" if data is None else read_text(root, path), _digest(data))


def save_file(root: Path, edited: ModelFile) -> ModelFile:
    """Save a model's file, unless it no longer has `edited.digest`. Its encoding and line ends are kept."""
    real = checked_path(root, edited.path)
    with _SAVING:
        stored = _stored(root, edited.path)
        if _digest(stored) != edited.digest:
            message = f"{edited.path} {'changed on disk since it was opened' if edited.digest else 'already exists'}"
            raise ChangedMeanwhileError(Problem(message, hint="load it again, and repeat your edit"))
        data = _encoded_like(stored or b"", with_line_feeds(edited.text))
        aside = real.with_name(f".{os.getpid()}.saving")
        try:
            real.parent.mkdir(parents=True, exist_ok=True)
            aside.unlink(missing_ok=True)
            with aside.open("xb") as file:
                file.write(data)
            if stored is not None:
                shutil.copymode(real, aside)
            aside.replace(real)
        except OSError as failure:
            raise error(f"cannot write this file: {failure.strerror}", Position(edited.path)) from None
    return ModelFile(edited.path, edited.text, _digest(data))


def _stored(root: Path, path: str) -> bytes | None:
    return read_bytes(root, path, MAX_FILE_BYTES) if os.path.lexists(checked_path(root, path)) else None


def _digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def _encoded_like(stored: bytes, text: str) -> bytes:
    has_returns = encode_like(stored, "\r\n").removeprefix(encode_like(stored, "")) in stored
    return encode_like(stored, text.replace("\n", "\r\n") if has_returns else text)
