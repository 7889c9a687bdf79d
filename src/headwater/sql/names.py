"""The names of tables and views in a warehouse."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from headwater.digests import digest

ObjectKind = Literal["table", "view", "materialized view"]


class Relation(Struct, frozen=True, array_like=True, order=True):
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    def folded(self) -> Relation:
        return Relation(self.schema.lower(), self.name.lower())


def fitted(name: str, suffix: str, limit: int) -> str:
    """`name + suffix` within `limit` bytes. A name that has to be cut ends in a digest, so that two stay two."""
    if len((name + suffix).encode()) <= limit:
        return name + suffix
    ending = f"_{digest(name)[:6]}{suffix}"
    return name.encode()[: limit - len(ending.encode())].decode(errors="ignore") + ending
