"""Which compiler this is. What another one worked out is worked out again."""

from __future__ import annotations

from functools import cache
from hashlib import blake2b
from importlib.util import find_spec
from pathlib import Path

_PACKAGES = ("sql", "lineage", "project", "checks", "graph", "compiler")
_WITH_EXTERNALS = "2."


@cache
def compiler_id() -> str:
    """A digest of our compiling code and of sqlglot's version. Two installs from git can share a version number."""
    ours = Path(__file__).parents[1]
    files = [file for package in _PACKAGES for file in sorted((ours / package).rglob("*.py"))]
    sqlglot = find_spec("sqlglot")
    if sqlglot and sqlglot.origin:
        files += Path(sqlglot.origin).parent.glob("_version.py")
    return _WITH_EXTERNALS + blake2b(b"".join(file.read_bytes() for file in files), digest_size=6).hexdigest()


def records_externals(compiler: str) -> bool:
    """Whether the compiler of that id stored a model's `Externals`. The first releases did not."""
    return compiler.startswith(_WITH_EXTERNALS)
