"""Remembers what renderings gave, in `.headwater/`, for as long as what each really read stays the same."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from headwater.digests import digest_of_text
from headwater.project.dbt.files.scope import Scope
from headwater.project.dbt.files.secrets import Variable, note_what_was_made, secrets_in_configs, secrets_read
from headwater.project.settings.secret_names import looks_secret

T = TypeVar("T")
_Entry = tuple[tuple[str, ...], str, Any]
"""The lookups, a digest of their answers, and the value."""


class Memo:
    """Values by key. What was made from an environment variable, a secret or the clock never reaches the disk."""

    def __init__(self, root: Path) -> None:
        self._path = root / ".headwater" / "dbt"
        self._stored: dict[str, _Entry] = {}
        self._used: dict[str, _Entry] = {}
        self._private: set[str] = set()
        self._is_changed = False
        self.secrets: dict[str, Variable] = {}
        """Those that were read for any value, each with the variable that holds it."""
        with suppress(OSError, msgspec.MsgspecError, ValueError):
            header, body = self._path.read_bytes().split(b"\n", 1)
            if header == _header(body):
                self._stored = msgspec.json.decode(body, type=dict[str, _Entry])

    def get(self, scope: Scope, package: str, key: object, compute: Callable[[Scope], tuple[T, Collection[str]]]) -> T:
        """Return the value for a key. `compute` gives it, as plain JSON values, with the lookups that it made.

        If it read a secret, or the key holds one, it is called again with another value, to find what it made of that.
        """
        id_ = digest_of_text(f"{scope.stamp} {package} {key!r}")
        entry = self._used.get(id_) or self._stored.get(id_)
        if entry is None or entry[1] != scope.answers(entry[0], package):
            value, found = compute(scope)
            entry = (lookups := tuple(sorted(found))), scope.answers(lookups, package), value
            if secrets := secrets_in_configs(self.secrets, key, lookups, scope) | secrets_read(lookups, scope, package):
                self.secrets.update(secrets)
                note_what_was_made(secrets, scope, package, repr(key), value, lambda other: compute(other)[0])
            if secrets or any(_is_private(lookup, scope) for lookup in lookups):
                self._private.add(id_)
            else:
                self._is_changed = True
        self._used[id_] = entry
        known: T = entry[2]
        return known

    def save(self) -> None:
        """Write what was used, if any of it is new. A folder that cannot be written costs only speed."""
        if not self._is_changed:
            return
        self._is_changed = False
        aside = self._path.with_name(f"dbt.{os.getpid()}.{threading.get_ident()}.tmp")
        with suppress(OSError, msgspec.MsgspecError, UnicodeError):
            body = msgspec.json.encode(
                {id_: entry for id_, entry in list(self._used.items()) if id_ not in self._private}
            )
            aside.parent.mkdir(exist_ok=True)
            (aside.parent / ".gitignore").write_text("*\n")
            aside.write_bytes(_header(body) + b"\n" + body)
            aside.replace(self._path)


def _is_private(lookup: str, scope: Scope) -> bool:
    kind, _, name = lookup.partition(":")
    return (
        kind == "clock" or (kind == "env_var" and name in scope.environment) or (kind == "var" and looks_secret(name))
    )


def _header(body: bytes) -> bytes:
    import zlib

    return f"{_code_stamp()} {zlib.crc32(body)}".encode()


@cache
def _code_stamp() -> str:
    """Return a digest that changes with the code that renders."""
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    return digest_of_text(repr([(status.st_size, status.st_mtime_ns) for status in map(os.stat, files)]))
