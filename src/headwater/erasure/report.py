"""What an erasure does, and what it cannot do. None of it holds a value."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct


class Erased(Struct, frozen=True, kw_only=True):
    """One stored table that is changed."""

    table: str
    """The model or source that it holds rows of."""
    stored_as: str
    environments: tuple[str, ...] = ()
    """Those that show it."""
    action: Literal["delete", "rebuild", "drop"]
    rows: int | None = None
    """How many are deleted."""
    by: tuple[str, ...] = ()
    """The columns that say which."""


class Unreached(Struct, frozen=True, kw_only=True):
    """Somewhere that the person may remain."""

    name: str
    kind: Literal["table", "total", "unlinked", "source", "export", "engine"]
    """Only `table` makes the erasure fail."""
    reason: str
    cure: str


class Erasure(Struct, frozen=True, kw_only=True):
    """The plan of an erasure, or what came of it."""

    ok: bool
    """Whether every stored table that the key leads to is reached."""
    applied: bool
    key: str
    followed: tuple[str, ...]
    """The other columns that were taken to name the person's rows."""
    tables: tuple[Erased, ...]
    unreached: tuple[Unreached, ...]
