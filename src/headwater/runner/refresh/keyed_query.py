"""A model's query together with the keys by which it can be refreshed."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from headwater.errors import Position
from headwater.graph.graph import Node
from headwater.runner.refresh.flat_query import FlatQuery, NotKeyedError

if TYPE_CHECKING:
    from headwater.lineage.keys.find import Key


class KeyedQuery:
    """Raises NotKeyedError for a model that has no key."""

    def __init__(
        self,
        node: Node,
        views: Mapping[str, Node],
        dialect: str,
        tables: Mapping[str, Sequence[str]],
        functions: Mapping[str, str] = {},
    ) -> None:
        """`tables` has the columns of each stored table and source that the model or its views read."""
        self.flat = FlatQuery(node, views, dialect, functions)
        self.columns = [column.spelled or column.name for column in node.columns]
        from headwater.lineage.keys.find import find_keys

        reads = {read: tables[name] for read, name in self.flat.reads.items()}
        keys = find_keys(self.flat.text, dialect, reads, self.columns)
        if keys.obstacle:
            raise NotKeyedError(f"it has {keys.obstacle.what}", self.flat.position(keys.obstacle.offset))
        for each in (node, *views.values()):
            if each.model and (each.rows.volatile or any(column.volatile for column in each.columns)):
                raise NotKeyedError("its rows can differ from one build to the next", Position(each.model.path))
        self.keys = [key for key in keys.found if self.read_whole(key) != set(self.flat.reads.values())]
        if not self.keys:
            offset = next((read.offset for key in keys.found for read in key.routes.whole), None)
            raise NotKeyedError("each of its rows may depend on every row of its inputs", self.flat.position(offset))
        self.has_row_subqueries = keys.has_row_subqueries

    def names_of(self, key: Key) -> tuple[str, ...]:
        return tuple(self.columns[place] for place in key.places)

    def has_columns(self, names: Collection[str]) -> bool:
        """Tell whether these are the query's columns. Engines have their own names for those that it does not name."""
        places = {place for key in self.keys for place in key.places}
        pairs = enumerate(zip(names, self.columns, strict=False))
        is_alike = all(one.lower() == other.lower() for place, (one, other) in pairs if place in places)
        return is_alike and len(names) == len(self.columns)

    def read_whole(self, key: Key) -> set[str]:
        """Return the tables in which any change can matter to every value of a key."""
        return {self.flat.reads[read.name] for read in key.routes.whole}

    def keys_for(self, changed: Collection[str]) -> list[Key]:
        """Return the keys that can be found from changes in these tables, and that read the fewest others whole."""
        usable = [key for key in self.keys if self.read_whole(key).isdisjoint(changed)]
        fewest = min((len(key.routes.whole) for key in usable), default=0)
        return [key for key in usable if len(key.routes.whole) == fewest]
