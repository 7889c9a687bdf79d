"""Finds the rows that only one of two tables has. Floats may differ in their last digits."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from math import isfinite
from typing import Any

from msgspec import Struct

from headwater.runner.sessions import Sessions
from headwater.sql.columns import by_name
from headwater.sql.names import Relation, Site
from headwater.sql.types import family, holds

_SAMPLE_ROWS = 3
_DOUBLE_NOISE, _SINGLE_NOISE = 1e-11, 1e-5
_NEAR_ZERO = 0.01
"""Where terms cancel, the noise is that of the terms. It is taken to be that of this share of the largest value."""


class Unmatched(Struct, frozen=True):
    """The rows of one side that the other lacks."""

    rows: int = 0
    samples: tuple[dict[str, Any], ...] = ()


class Difference(Struct, frozen=True, kw_only=True):
    missing: Unmatched = Unmatched()
    extra: Unmatched = Unmatched()
    missing_columns: tuple[str, ...] = ()
    extra_columns: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.missing.rows or self.extra.rows or self.missing_columns or self.extra_columns)


class Comparison:
    """Compares a published table with a fresh one, as multisets of rows. Both are names that one session can read."""

    def __init__(self, sessions: Sessions, site: Site, published: str, fresh: str) -> None:
        self._sessions = sessions
        self._site = site
        self._session = session = sessions.at(site)
        self._tables = published, fresh
        self._old, self._new = (by_name(session.describe(f"SELECT * FROM {each} AS t")) for each in self._tables)

    def difference(self, left_out: Collection[str], *, is_stored_wider: bool) -> Difference:
        """Compare all but the `left_out` columns. If `is_stored_wider`, that side may have more, or wider ones."""
        session, names = self._session, [n for n in self._new if n in self._old and n.lower() not in left_out]
        types = {f"c{at}": self._common_type(name, is_stored_wider=is_stored_wider) for at, name in enumerate(names)}
        sides = []
        for table, columns in zip(self._tables, (self._old, self._new), strict=True):
            items = ["1 AS one"]
            for name, (alias, type_) in zip(names, types.items(), strict=True):
                value = session.quote(columns[name].name)
                items.append(f"{value if columns[name].type == type_ else f'CAST({value} AS {type_})'} AS {alias}")
            sides.append(f"(SELECT {', '.join(items)} FROM {table} AS headwater_side)")
        staged = self._unmatched(sides, types, {})
        if noise := self._noise(sides[1], types):
            staged += self._unmatched([session.qualify(each) for each in staged], types, noise)
        extra, missing = (self._counted(each, dict(zip(types, names, strict=True))) for each in staged[-2:])
        for each in staged:
            self._sessions.discard(each)
        return Difference(
            missing=missing,
            extra=extra,
            missing_columns=tuple(name for name in self._new if name not in self._old),
            extra_columns=() if is_stored_wider else tuple(name for name in self._old if name not in self._new),
        )

    def differing_columns(self) -> set[str]:
        """Return the shared columns, in lower case, whose values differ when each is taken alone."""
        session, shared = self._session, [column for column in self._new.values() if column.name in self._old]
        sums = (session.sum_of(self._hash_of({each.name: each.type})) for each in shared)
        items = ", ".join(["count(*)", *sums])
        old, new = (session.query(f"SELECT {items} FROM {t} AS headwater_side").rows[0][1:] for t in self._tables)
        return {column.name.lower() for column, *both in zip(shared, old, new, strict=True) if both[0] != both[1]}

    def _hash_of(self, types: Mapping[str, str]) -> str:
        """Prefer the scanner's hash, since the engine's own may leave out a part of a value, such as its scale."""
        session = self._session
        if scanner := session.row_scanner():
            return scanner.hash_of(types)
        return session.row_hash({session.quote(name): type_ for name, type_ in types.items()})

    def _common_type(self, name: str, *, is_stored_wider: bool) -> str:
        old, new = self._old[name].type, self._new[name].type
        if old == new or is_stored_wider or holds(old, new):
            return old
        return new if holds(new, old) else self._session.type_named("TEXT")

    def _noise(self, table: str, types: Mapping[str, str]) -> dict[str, str]:
        """Return for each float column the condition that its values in `a` and `b` are as good as equal."""
        if not (floats := [name for name, type_ in types.items() if family(type_) == "float"]):
            return {}
        session, conditions = self._session, {}
        [largest] = session.query(f"SELECT {', '.join(f'max(abs({n}))' for n in floats)} FROM {table} AS t").rows
        for name, most in zip(floats, largest, strict=True):
            share = _DOUBLE_NOISE if holds(types[name], session.type_named("DOUBLE PRECISION")) else _SINGLE_NOISE
            floor = most * share * _NEAR_ZERO if most and isfinite(most) else 0.0
            # Against both, since an infinite value would allow any difference.
            near = " AND ".join(f"abs(a.{name} - b.{name}) <= {share:e} * abs({s}.{name}) + {floor:e}" for s in "ab")
            conditions[name] = f"coalesce(a.{name} = b.{name} OR ({near}), a.{name} IS NULL AND b.{name} IS NULL)"
        return conditions

    def _unmatched(self, sides: list[str], types: Mapping[str, str], near: Mapping[str, str]) -> list[Relation]:
        """Stage the rows of each side that the other lacks. Alike rows pair up in the order of the `near` columns."""
        hashed = self._hash_of({name: type_ for name, type_ in types.items() if name not in near})
        columns = ["one", *types]
        place = f"row_number() OVER (PARTITION BY hashed ORDER BY {', '.join(near) or 'one'}) AS place"
        first, second = (
            f"(SELECT h.*, {place} FROM (SELECT {', '.join(columns)}, {hashed} AS hashed FROM {side} AS s) AS h)"
            for side in sides
        )
        paired, items = "a.hashed = b.hashed AND a.place = b.place", ", ".join(f"a.{name}" for name in columns)
        alone = f"b.one IS NULL OR NOT ({' AND '.join(near.values()) or '1 = 1'})"
        queries = (
            f"SELECT {items} FROM {a} AS a LEFT JOIN {b} AS b ON {paired} WHERE {alone}"
            for a, b in ((first, second), (second, first))
        )
        return [self._sessions.stage("unmatched", self._site, query) for query in queries]

    def _counted(self, staged: Relation, names: Mapping[str, str]) -> Unmatched:
        session, table = self._session, self._session.qualify(staged)
        if not (rows := session.scalar(f"SELECT count(*) FROM {table}")):
            return Unmatched()
        found = session.query(f"SELECT {', '.join(['one', *names])} FROM {table} LIMIT {_SAMPLE_ROWS}").rows
        return Unmatched(rows, tuple(dict(zip(names.values(), row[1:], strict=True)) for row in found))
