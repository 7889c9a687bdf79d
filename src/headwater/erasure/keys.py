"""Finds the columns that name a person's rows: the given key, all that is joined to it, and the keys of her own rows.

A join is followed from a key to the tables that refer to it, so never to a table that her rows only look things up in.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product

from headwater.compiler.samples.joins import is_named_as_key
from headwater.erasure.stored import Origin, Traced
from headwater.errors import error
from headwater.graph.graph import Graph, Node
from headwater.lineage.values import BaseColumn

_NAMED_AS_A_KEY = re.compile(r".+_(id|key|uuid)")


@dataclass(eq=False)
class Key:
    """Columns that hold the same kind of value, with her values of it."""

    own: BaseColumn
    members: set[BaseColumn]
    owner: Key | None = None
    """The key by which the rows of `own`'s table are hers."""
    values: set[str] = field(default_factory=set, repr=False)
    is_exact: bool = True
    """False if letter case and the spaces around a value do not count."""

    @property
    def depth(self) -> int:
        return self.owner.depth + 1 if self.owner else 0


class Keys:
    """The keys that lead from one column, nearest first."""

    def __init__(self, graph: Graph, tables: list[Traced], start: set[BaseColumn], written: str) -> None:
        self.equal: dict[BaseColumn, set[BaseColumn]] = defaultdict(set)
        self._declared: set[BaseColumn] = set()
        for table in tables:
            self._note(table, graph, tables)
        first = Key(min(start), self._joined(start, {table for table, _ in start}))
        if not any(self._is_key(each) or _NAMED_AS_A_KEY.fullmatch(each[1]) for each in first.members):
            hint = "name a column that models join on, or give this one a `unique` test"
            raise error(f"{written} is no key of anything", hint=hint)
        self.all = [first]
        self._of = dict.fromkeys(first.members, first)
        depths = {table: 0 for table, _ in first.members}
        columns = sorted({origin.base for each in tables for origins in each.origins.values() for origin in origins})
        for key in self.all:
            hers = {table for table, _ in key.members}
            for base in (each for each in columns if each[0] in hers and each not in self._of and self._is_key(each)):
                # Her account's other users are not hers, though the account is.
                closed = {table for table, depth in depths.items() if depth < key.depth}
                closed |= {base[0], *(table for table, _ in start)}
                further = Key(base, self._joined({base}, closed) - self._of.keys(), key)
                self.all.append(further)
                self._of |= dict.fromkeys(further.members, further)
                depths = {table: further.depth for table, _ in further.members} | depths
        self.tables = set(depths)
        """Those in which her rows first appear."""

    def columns_of(self, table: Traced) -> dict[str, Key]:
        """Return the columns of a table that hold nothing but one of the keys."""
        found = {name: {self._of.get(each.base) for each in origins} for name, origins in table.origins.items()}
        return {name: key for name, keys in found.items() if len(keys) == 1 and (key := keys.pop())}

    def referring(self, table: Traced) -> dict[str, Key]:
        """Return the columns that may hold a key of hers in rows that are not hers, as a `referrer_id` does."""
        return {
            name: key
            for key in reversed(self.all)
            for name, origins in table.origins.items()
            for origin in origins
            if origin.base not in self._of and not key.members.isdisjoint(self.equal.get(origin.base, ()))
        }

    def leads(self, table: Traced) -> Iterator[tuple[str, str]]:
        """Yield the pairs of columns in which the first says whose row the second is the key of."""
        columns = self.columns_of(table)
        for name, key in columns.items():
            own = [each for each in table.origins[name] if each.base == key.own]
            for other in (other for other, theirs in columns.items() if theirs is key.owner):
                if any(self._is_owner(table, a, b, columns[other]) for a in own for b in table.origins[other]):
                    yield other, name

    def _is_owner(self, table: Traced, own: Origin, owner: Origin, key: Key) -> bool:
        beside = {Origin(base, own.route) for base in key.members if base[0] == own.base[0]}
        return owner in beside or any(frozenset((owner, each)) in table.equal for each in beside)

    def _is_key(self, base: BaseColumn) -> bool:
        return base in self._declared or is_named_as_key(base)

    def _joined(self, start: set[BaseColumn], closed: set[str]) -> set[BaseColumn]:
        """Return these columns and all that are joined to them, but for the other columns of the `closed` tables."""
        found = list(start)
        for base in found:
            joined = [each for each in sorted(self.equal[base]) if each not in found and each[0] not in closed]
            found += [each for each in joined if not self._is_mixed(each, base)]
        return set(found)

    def _is_mixed(self, column: BaseColumn, key: BaseColumn) -> bool:
        """Tell whether a column is also joined to the key of something else, as an `entity_id` is."""
        if self._is_key(column) or not self._is_key(key):
            return False
        others = self.equal[column] - self.equal[key] - {key}
        return any(is_named_as_key(each) and each[1] != column[1] for each in others)

    def _note(self, table: Traced, graph: Graph, tables: list[Traced]) -> None:
        for each in table.reads.equalities:
            self._join(table.behind(*each.left), table.behind(*each.right))
        today = graph.nodes.get(table.name)
        for name in _unique_columns(table.node, today):
            origins = table.origins.get(name.lower(), ())
            # What is unique among groups or filtered rows may be a lookup's key in its own table.
            if _has_rows_of_one_table(table):
                self._declared.update(each.base for each in origins)
        for check in (each for each in today.checks if each.name == "relationships") if today else ():
            theirs = str(check.arguments.get("field") or check.columns[0]).lower()
            for other in (each for each in tables if each.name in check.reads and each.name != table.name):
                self._join(table.origins.get(check.columns[0].lower(), ()), other.origins.get(theirs, ()))

    def _join(self, left: Iterable[Origin], right: Iterable[Origin]) -> None:
        sides = [{origin.base for origin in side} for side in (left, right)]
        if shared := sides[0] & sides[1]:
            # A union of users and products that is joined to the users says nothing of the products.
            sides = [{base for base in side if base in shared or not is_named_as_key(base)} for side in sides]
        for a, b in product(*sides):
            self.equal[a].add(b)
            self.equal[b].add(a)


def _unique_columns(stored: Node, today: Node | None) -> list[str]:
    checks = (each for each in today.checks if each.name in ("unique", "primary_key")) if today else ()
    keys = [*(check.columns for check in checks), *([stored.model.settings.write.key] if stored.model else [])]
    return [key[0] for key in keys if len(key) == 1]


def _has_rows_of_one_table(table: Traced) -> bool:
    while table.parents:
        rows = table.node.rows
        if len(table.parents) > 1 or rows.group_by or rows.filters or not table.is_known:
            return False
        [table] = table.parents.values()
    return True
