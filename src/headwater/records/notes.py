"""What an erasure remembers of the values that it could not remove."""

from __future__ import annotations

from msgspec import Struct


class Note(Struct, frozen=True):
    """The salted digests of the values that erasures by one key left in stored tables."""

    salt: str
    digests: frozenset[str]
