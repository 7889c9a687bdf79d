"""Remembers the values that an erasure left in a table after deleting the rows that said whose they were.

A later erasure could not tell that an address in a table with no key is an erased person's. So the first notes a salted
digest of it, and each later one by that key looks for it again. The note goes when no stored table has the value.
"""

from __future__ import annotations

import secrets
from collections.abc import Collection

from headwater.digests import digest
from headwater.erasure.keys import Key
from headwater.erasure.place import Left, Place
from headwater.records import Note
from headwater.warehouse.state.tables import State


class Notes:
    """The notes, as an erasure by one key sees them."""

    def __init__(self, stored: dict[str, Note], key: Key) -> None:
        self._own = ".".join(key.own)
        names = {".".join(each) for each in key.members}
        self._earlier = [note for name, note in stored.items() if name in names]

    def left_in(self, place: Place, column: str, key: Key) -> set[Left]:
        """Return what a column has, outside her own rows, of a key's values and of those that were noted earlier."""
        hers = {Left(key.own, value) for value in place.table.values(column, {column: key}, unless=place.keys)}
        return hers | {
            left
            for note in self._earlier
            for value in place.table.all_values(column, unless=place.keys)
            if digest(note.salt, left := Left(key.own, value)) in note.digests
        }

    def keep(self, state: State, values: Collection[Left]) -> None:
        """Note these values in the place of those before. Call it before anything is deleted."""
        if values:
            salt = secrets.token_hex(16)
            state.notes.put({self._own: Note(salt, frozenset(digest(salt, each) for each in values))})
        else:
            state.notes.remove([self._own])
