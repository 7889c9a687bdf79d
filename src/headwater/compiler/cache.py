"""What the last compile worked out, kept in `.headwater/`. A cache that is missing, damaged or foreign is ignored."""

from __future__ import annotations

import os
import threading
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from headwater.compiler.compiler_id import compiler_id
from headwater.compiler.drafts import CacheEntry
from headwater.lineage.values import TableSchema
from headwater.project.model import Model
from headwater.project.secrets.hide import conceal, reveal
from headwater.sql.access.rules import RowRule
from headwater.sql.text import TableName

FOLDER = ".headwater"
_FILE = "compiled"
_ABANDONED_SECONDS = 3600


class Cache(Struct):
    models: dict[str, Model] = field(default_factory=dict)
    """By path."""
    entries: dict[str, CacheEntry] = field(default_factory=dict)
    """By model name."""
    sources: dict[str, TableSchema] = field(default_factory=dict)
    """As last read from the warehouse, by connection and name."""
    without_functions: dict[str, str] = field(default_factory=dict)
    """By site, the stamp that its warehouse had when it was last found to hold no user-defined function."""
    types: dict[str, tuple[str, dict[str, str]]] = field(default_factory=dict)
    """By name, the columns that an engine last gave a table, after a digest of all that they follow from."""
    seed_types: dict[str, tuple[str, dict[str, str]]] = field(default_factory=dict)
    """By name, the stored types that a seed keeps, after a digest of its file and its table's types."""
    check_sql: dict[str, list[TableName]] = field(default_factory=dict)
    """For a digest of each piece of SQL in a check that was found sound, the tables that it reads."""
    predicates: dict[str, RowRule] = field(default_factory=dict)
    """The row policies that were found sound, by a digest of all that they were read with."""

    def copy(self) -> Cache:
        """Return a cache that keeps what this one knows of the warehouse now, which a catalog changes in place."""
        sources, types = dict(self.sources), dict(self.types)
        return replace(self, sources=sources, types=types, without_functions=dict(self.without_functions))


def cache_path(root: Path) -> Path:
    return root / FOLDER / _FILE


def read_cache(root: Path, environment: Mapping[str, str]) -> Cache:
    """Read the cache, or return an empty one."""
    try:
        with cache_path(root).open("rb") as file:
            header, rest, entries = file.readline(), file.readline(), file.read()
        if header != _header(rest, entries):
            return Cache()
        cache = msgspec.json.decode(rest, type=Cache)
        cache.entries = msgspec.msgpack.decode(entries, type=dict[str, CacheEntry])
    except (OSError, msgspec.MsgspecError):
        return Cache()
    return _rewritten(cache, lambda _, text: reveal(text, environment))


def write_cache(root: Path, cache: Cache, environment: Mapping[str, str]) -> None:
    def concealed(model: Model, text: str) -> str:
        return conceal(text, {name: environment[name] for name in model.environment_variables if name in environment})

    path = cache_path(root)
    aside = path.with_name(f"{_FILE}.{os.getpid()}.{threading.get_ident()}")
    # A read-only folder or a full disk costs the next compile its speed, and nothing else.
    with suppress(OSError):
        try:
            cache = _rewritten(cache, concealed)
            # MessagePack is read in half the time, but cannot hold every number that a setting can.
            body = msgspec.json.encode(replace(cache, entries={})) + b"\n", msgspec.msgpack.encode(cache.entries)
            path.parent.mkdir(exist_ok=True)
            (path.parent / ".gitignore").write_text("*\n")
            with aside.open("wb") as file:
                file.writelines((_header(*body), *body))
            aside.replace(path)
        finally:
            aside.unlink(missing_ok=True)
        _sweep(path.parent)


def _sweep(folder: Path) -> None:
    """Delete what a killed process, or another release, left beside the cache."""
    for each in (*folder.glob(f"{_FILE}.*"), *folder.glob("*.tmp")):
        if time.time() - each.stat().st_mtime > _ABANDONED_SECONDS:
            each.unlink()


def _header(*parts: bytes) -> bytes:
    return f"{compiler_id()} {list(map(zlib.crc32, parts))}\n".encode()


def _rewritten(cache: Cache, rewrite: Callable[[Model, str], str | None]) -> Cache:
    """Pass all text of the models that read environment variables through `rewrite`; drop those that it refuses."""
    result = replace(cache, models=dict(cache.models), entries=dict(cache.entries))
    for path, model in cache.models.items():
        if not model.environment_variables:
            continue
        try:
            pair = _each_text(msgspec.to_builtins((model, cache.entries.get(model.name))), model, rewrite)
            result.models[path], entry = msgspec.convert(pair, tuple[Model, CacheEntry | None])
        except (LookupError, msgspec.ValidationError):
            del result.models[path]
            entry = None
        if entry:
            result.entries[model.name] = entry
        else:
            result.entries.pop(model.name, None)
    return result


def _each_text(value: object, model: Model, rewrite: Callable[[Model, str], str | None]) -> object:
    if isinstance(value, dict):
        return {key: item if key in _NEVER_SECRET else _each_text(item, model, rewrite) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_each_text(item, model, rewrite) for item in value]
    if not isinstance(value, str):
        return value
    text = rewrite(model, value)
    if text is None:
        raise LookupError
    return text


_NEVER_SECRET = frozenset({"schema", "table", "language", "run_values", "kind", "code", "severity"})
