"""A table in which an erasure looks for a person, and what it has found there."""

from __future__ import annotations

from dataclasses import dataclass, field

from msgspec import Struct

from headwater.erasure.keys import Key
from headwater.erasure.remains import Trace
from headwater.erasure.rows import Table
from headwater.erasure.stored import Traced
from headwater.records import Store, Version
from headwater.sql.names import Relation


class Left(Struct, frozen=True):
    """A value that is left in a table."""

    kind: tuple[str, str]
    """The own column of the key that it is a value of, since the same number means something else under another."""
    value: str


@dataclass(eq=False)
class Place:
    """A stored table or a source that her rows can reach."""

    name: str
    table: Table
    traced: list[Traced]
    """The versions that show it, newest first, or the source."""
    store: Store | None = None
    keys: dict[str, Key] = field(default_factory=dict)
    leads: set[tuple[str, str]] = field(default_factory=set)
    """Pairs of columns: one that says whose row it is, and a key of that row which other tables refer to."""
    remains: Trace = Trace.NONE
    """What is left of her without the rows that `keys` find."""
    rows: int = 0
    is_referred_to: bool = False
    """Whether other people's rows in it have her key."""
    left: set[Left] = field(default_factory=set)
    """The values in it that are known to be hers only by rows that this erasure deletes, or an earlier one deleted."""

    @property
    def versions(self) -> list[Version]:
        return [each.version for each in self.traced if each.version]

    @property
    def relation(self) -> Relation:
        assert isinstance(self.table.location, Relation)
        return self.table.location

    def deleting(self, depth: int) -> dict[str, Key]:
        """Return the columns to delete by, of the keys at one depth.

        A column that leads to other tables goes last, with its owner, so that an erasure that was killed can still find
        the others.
        """
        return {name: key for name, key in self.keys.items() if self._depth_of(name) == depth}

    def _depth_of(self, name: str) -> int:
        return min((self._depth_of(owner) for owner, led in self.leads if led == name), default=self.keys[name].depth)
