"""Identifies this build of the compiler, so that caches and fingerprints from another build are computed again."""

from __future__ import annotations

from functools import cache
from hashlib import blake2b
from importlib.util import find_spec
from pathlib import Path

_PACKAGES = ("sql", "lineage", "project", "checks", "graph", "compiler")
_WITH_EXTERNALS = "2."


@cache
def compiler_id() -> str:
    """Return a digest of the compiler's source and sqlglot's version.

    A version number would not do, because two installs from git can share one.
    """
    ours = Path(__file__).parents[1]
    files = [file for package in _PACKAGES for file in sorted((ours / package).rglob("*.py"))]
    sqlglot = find_spec("sqlglot")
    if sqlglot and sqlglot.origin:
        files += Path(sqlglot.origin).parent.glob("_version.py")
    return _WITH_EXTERNALS + blake2b(b"".join(file.read_bytes() for file in files), digest_size=6).hexdigest()


def records_externals(compiler: str) -> bool:
    """Return whether the compiler with that id stored a model's `Externals`. The first release did not."""
    return compiler.startswith(_WITH_EXTERNALS)
