"""Remembers the values that an erasure left in a table after deleting the rows that said whose they were.

A later erasure could not tell that an address in a table with no key is an erased person's. So the first notes a salted
digest of it, and each later one by that key looks for it again. The note goes when no stored table has the value.
"""

from __future__ import annotations

import secrets
from collections.abc import Collection

from msgspec import Struct

from headwater.digests import digest
from headwater.erasure.keys import Key
from headwater.erasure.rows import Table
from headwater.records import Note
from headwater.warehouse.state.tables import State


class Left(Struct, frozen=True):
    """A value that is left in a table."""

    kind: tuple[str, str]
    """The own column of the key that it is a value of, since the same number means something else under another."""
    value: str


class Notes:
    """The notes, as an erasure by one key sees them."""

    def __init__(self, stored: dict[str, Note], key: Key) -> None:
        self._own = ".".join(key.own)
        names = {".".join(each) for each in key.members}
        self._earlier = [note for name, note in stored.items() if name in names]

    def left_in(self, table: Table, column: str, key: Key) -> set[Left]:
        """Return the values of a key that earlier erasures noted, and that this column has."""
        return {
            left
            for note in self._earlier
            for value in table.all_values(column)
            if digest(note.salt, left := Left(key.own, value)) in note.digests
        }

    def keep(self, state: State, values: Collection[Left]) -> None:
        """Note these values in the place of those before. Call it before anything is deleted."""
        if values:
            salt = secrets.token_hex(16)
            state.notes.put({self._own: Note(salt, frozenset(digest(salt, each) for each in values))})
        else:
            state.notes.remove([self._own])
