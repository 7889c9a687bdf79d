"""Looks for a person by her tagged values, such as her address, where lineage cannot say whose a row is."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from headwater.erasure.keys import Key, Keys
from headwater.erasure.notes import Notes
from headwater.erasure.place import Left, Place
from headwater.erasure.remains import tagged
from headwater.erasure.stored import Traced
from headwater.graph.graph import Graph
from headwater.lineage.values import BaseColumn
from headwater.sql.types import family


class TaggedValues:
    """Her values of the columns that have a tag, or are joined to one that has."""

    def __init__(self, graph: Graph, tables: list[Traced], keys: Keys, notes: Notes) -> None:
        self._graph, self._tables, self._keys, self._notes = graph, tables, keys, notes
        self.hers = Key(("", ""), set(), is_exact=False)

    def columns(self, traced: Traced) -> list[str]:
        """Return a version's copies of those columns."""
        return [name for name, origins in traced.origins.items() if any(each.base in self._marked for each in origins)]

    def collect(self, places: Iterable[Place]) -> None:
        """Take her values from the rows that have her own key."""
        for place in (each for each in places if each.rows):
            own = {name: key for name, key in place.keys.items() if key.owner is None}
            for name in self._text_columns(place):
                self.hers.values |= set(filter(str.strip, place.table.values(name, own)))

    def find_in(self, place: Place) -> dict[str, set[Left]]:
        """Return, by column, her values in rows that have no key of hers, and the values that earlier erasures left."""
        found = {name: self._notes.left_in(place, name, self.hers) for name in self._text_columns(place)}
        return {name: left for name, left in found.items() if left}

    def of_earlier_code(self, place: Place) -> bool:
        """Tell whether a history has such a column that code filled which is no longer stored."""
        store = place.store
        if not (store and store.is_irreplaceable and place.keys and (names := self._text_columns(place))):
            return False
        first = {name.lower(): digest for name, digest in store.shown.columns.items()}
        known = (each.fingerprints for each in place.versions if each.fingerprints.rows == store.shown.rows)
        digests = {(name.lower(), digest) for each in known for name, digest in each.columns.items()}
        return store.adopted or any((name, first.get(name)) not in digests for name in names)

    def shared(self, places: Iterable[Place]) -> set[str]:
        """Return those of her values, in lower case, that other people have where their rows first appear."""
        firsts = (each for each in places if each.traced and not each.traced[0].parents)
        return {
            left.value.strip().lower() for place in firsts for found in self.find_in(place).values() for left in found
        }

    def _text_columns(self, place: Place) -> list[str]:
        names, columns = {name for traced in place.traced for name in self.columns(traced)}, place.table.columns
        return sorted(name for name in names if name in columns and family(columns[name].type) == "text")

    @cached_property
    def _marked(self) -> set[BaseColumn]:
        marked = {
            origin.base
            for table in self._tables
            for name in tagged(table, self._graph)
            for origin in table.origins.get(name, ())
        }
        return marked | {other for base in marked for other in self._keys.equal.get(base, ())}
