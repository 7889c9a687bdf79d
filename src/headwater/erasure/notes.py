"""Remembers the tables in which an erasure found a person by values that it then deleted, such as her address.

No later erasure can look for those values, so it names such a table for as long as the note stands. A note is on the
table's record, and holds only the name of the key column: nothing of whom.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from msgspec.structs import replace

from headwater.erasure.keys import Key
from headwater.records import Inventory, Records, Store, Version
from headwater.sql.names import Relation
from headwater.warehouse.state.tables import State


class Notes:
    """The notes, as an erasure by one key sees them."""

    def __init__(self, records: Records, inventory: Inventory, key: Key) -> None:
        self._own = ".".join(key.own)
        self._same_key = {".".join(each) for each in key.members}
        self._tables: list[Version | Store] = [*records.versions.values(), *records.stores.values()]
        self.open = {
            each.relation
            for each in self._tables
            if self._same_key.intersection(each.unerased) and inventory.kind_of(each.relation)
        }
        """The tables that an earlier erasure by this key left someone in."""

    def add(self, state: State, tables: Collection[Relation]) -> None:
        """Note these tables. Call it before anything is deleted."""
        self._change(state, tables, lambda noted: noted | {self._own})

    def remove(self, state: State, *, rebuilt: Collection[Relation], deleted_from: Collection[Relation]) -> None:
        """Take the notes from what was built again. Deleting by another key is the cure that a note asks for."""
        self._change(state, deleted_from, lambda noted: noted & self._same_key)
        self._change(state, rebuilt, lambda noted: noted - self._same_key)

    def _change(self, state: State, tables: Collection[Relation], change: Callable[[set[str]], set[str]]) -> None:
        for known in (each for each in self._tables if each.relation in tables):
            now = state.stores.claim(known.id) if isinstance(known, Store) else state.versions.claim(known.id)
            if now is None or (noted := tuple(sorted(change(set(now.unerased))))) == now.unerased:
                continue
            if isinstance(now, Store):
                state.revise_store(now, unerased=noted)
            else:
                state.versions.put({now.id: replace(now, unerased=noted)})
