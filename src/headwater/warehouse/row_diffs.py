"""Finds how the rows of two tables differ, in the warehouse and by queries that only read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct

from headwater.engines.protocol import Column, ConnectionLostError, EngineError, Session
from headwater.sql.types import MAX_DIGITS, family, places

SAMPLES = 5

_NUMBERS = {"integer", "decimal", "float"}
_UNITED: WeakKeyDictionary[Session, dict[tuple[str, str], Column]] = WeakKeyDictionary()
"""Most tables have the same few types, so each session is asked once for each pair."""


class Shared(Struct, frozen=True):
    """A column that both tables have."""

    old: Column
    new: Column


class Changed(Struct, frozen=True):
    """A row of each table, by the places of the shared columns."""

    old: dict[int, Any]
    """Only the values that differ."""
    new: tuple[Any, ...]


class Tally(Struct, kw_only=True):
    old_rows: int = 0
    new_rows: int = 0
    added: int = 0
    removed: int = 0
    changed: int = 0
    by_column: dict[int, int] = {}
    repeated_keys: int = 0
    added_samples: list[tuple[Any, ...]] = []
    removed_samples: list[tuple[Any, ...]] = []
    changed_samples: list[Changed] = []


class RowComparison:
    """Both tables as subqueries with the columns `c0`, `c1`..., in types that compare."""

    def __init__(
        self,
        session: Session,
        tables: tuple[str, str],
        columns: Sequence[Shared],
        key: Sequence[int],
        decimals: int | None = None,
    ) -> None:
        """With `decimals`, floats are rounded to so many places first."""
        self._session = session
        self._key = [f"c{place}" for place in key]
        self._names = [f"c{place}" for place in range(len(columns))]
        self._others = [place for place in range(len(columns)) if place not in key]
        self._new_table = tables[1]
        self._tally = Tally()
        self._nullable: dict[str, bool] = {}
        casts = {pair: self._common_type(*pair) for pair in {(each.old.type, each.new.type) for each in columns}}

        def side(table: str, own: list[Column], sign: int) -> str:
            items = []
            for name, column, shared in zip(self._names, own, columns, strict=True):
                value, type_ = session.quote(column.name), casts[shared.old.type, shared.new.type]
                value = value if type_ == column.type else f"CAST({value} AS {type_})"
                if decimals is not None and family(type_) == "float":
                    value = f"floor({value} * 1e{decimals} + 0.5) / 1e{decimals}"
                items.append(f"{session.exactly(value, type_)} AS {name}")
            return f"(SELECT {', '.join([*items, f'{sign} AS side'])} FROM {table} AS headwater_side)"

        self._old = side(tables[0], [each.old for each in columns], -1)
        self._new = side(tables[1], [each.new for each in columns], 1)

    def tally(self) -> Tally:
        """Count the rows that were added, removed and changed. Those of a key that repeats count as whole rows."""
        old, new = self._old, self._new
        if not self._key:
            tally = self._tally
            self._whole_rows(old, new)
            tally.new_rows = self._session.scalar(f"SELECT count(*) FROM {self._new_table} AS n")
            tally.old_rows = tally.new_rows - tally.added + tally.removed
        elif self._survey_keys():
            self._by_key(self._where_repeated(old, "NOT EXISTS"), self._where_repeated(new, "NOT EXISTS"))
            self._whole_rows(self._where_repeated(old, "EXISTS"), self._where_repeated(new, "EXISTS"))
        else:
            self._by_key(old, new)
        return self._tally

    def is_unique(self) -> bool:
        """Tell whether the key is never NULL, and never repeats on either side."""
        return not self._survey_keys() and not any(self._nullable.values())

    def with_other_values(self) -> list[int]:
        """Return the columns that have both lost and gained values, each taken alone."""
        flags = (
            f"(SELECT count(DISTINCT sign(n)) FROM (SELECT sum(surplus) AS n FROM surpluses GROUP BY {name}) AS v "
            f"WHERE n <> 0) AS {name}"
            for name in self._names
        )
        query = f"WITH surpluses AS ({self._surpluses(self._old, self._new)}) SELECT {', '.join(flags)}"
        return [place for place, signs in enumerate(self._session.query(query).rows[0]) if signs > 1]

    def _common_type(self, old: str, new: str) -> str:
        """Choose the type to compare in: numbers as numbers, times as times, and any other mix as text."""
        families = {family(old), family(new)}
        if old != new and not (families <= _NUMBERS or families == {"time"}):
            return self._session.type_named("TEXT")
        try:
            column = _united(self._session, old, new)
        except ConnectionLostError:
            raise
        except EngineError:
            return self._session.type_named("TEXT")
        if old == new:
            return old
        # An engine may make room for the whole digits of one by rounding the other.
        scale = max(places(old), places(new))
        rounds = family(column.type) != "float" and places(column.type) < scale
        return f"DECIMAL({MAX_DIGITS}, {scale:g})" if rounds and scale <= MAX_DIGITS else column.type

    def _key_counts(self) -> str:
        key = ", ".join(self._key)
        both = f"SELECT {key}, side FROM {self._old} AS o UNION ALL SELECT {key}, side FROM {self._new} AS n"
        counts = f"{_count('side < 0')} AS olds, {_count('side > 0')} AS news"
        return f"(SELECT {key}, {counts} FROM ({both}) AS sides GROUP BY {key})"

    def _survey_keys(self) -> int:
        """Count the rows, find which parts of the key are ever NULL, and say how many keys repeat."""
        nulls = ", ".join(_count(f"{name} IS NULL") for name in self._key)
        totals = f"coalesce(sum(olds), 0), coalesce(sum(news), 0), {_count('olds > 1 OR news > 1')}"
        found = self._session.query(f"SELECT {totals}, {nulls} FROM {self._key_counts()} AS counts").rows[0]
        self._tally.old_rows, self._tally.new_rows, self._tally.repeated_keys, *null_counts = map(int, found)
        self._nullable = dict(zip(self._key, map(bool, null_counts), strict=True))
        return self._tally.repeated_keys

    def _same_key(self, left: str, right: str) -> str:
        return " AND ".join(
            self._session.same_key(f"{left}.{name}", f"{right}.{name}", nullable=nullable)
            for name, nullable in self._nullable.items()
        )

    def _where_repeated(self, side: str, test: str) -> str:
        repeated = (
            f"SELECT 1 FROM {self._key_counts()} AS r WHERE (olds > 1 OR news > 1) AND {self._same_key('r', 's')}"
        )
        return f"(SELECT * FROM {side} AS s WHERE {test} ({repeated}))"

    def _by_key(self, old: str, new: str) -> None:
        tally, pairs = self._tally, f"{old} AS o FULL JOIN {new} AS n ON {self._same_key('o', 'n')}"
        differs = {place: f"o.c{place} IS DISTINCT FROM n.c{place}" for place in self._others}
        # Grouping keeps the sides out of each column's condition. DuckDB takes quadratic time to plan with them there.
        counts = ", ".join(map(_count, [" OR ".join(differs.values()) or "1 = 0", *differs.values()]))
        sides = self._session.query(
            f"SELECT o.side AS in_old, n.side AS in_new, count(*), {counts} FROM {pairs} GROUP BY o.side, n.side"
        )
        for in_old, in_new, rows, changed, *by_column in sides.rows:
            if in_old is None:
                tally.added = rows
            elif in_new is None:
                tally.removed = rows
            else:
                tally.changed = changed
                tally.by_column = {place: n for place, n in zip(self._others, by_column, strict=True) if n}
        if tally.added or tally.removed or tally.changed:
            self._sample_pairs(pairs, {place: differs[place] for place in tally.by_column})

    def _sample_pairs(self, pairs: str, differs: dict[int, str]) -> None:
        items = ["coalesce(o.side, 0) + coalesce(n.side, 0) AS side"]
        items += [f"CASE WHEN n.side IS NULL THEN o.{name} ELSE n.{name} END AS {name}" for name in self._names]
        items += [f"{test} AS d{place}, o.c{place} AS o{place}" for place, test in differs.items()]
        where = " OR ".join(["o.side IS NULL", "n.side IS NULL", *differs.values()])
        for side, *values in self._first_of_each_side(
            f"SELECT {', '.join(items)} FROM {pairs} WHERE {where}", self._key
        ):
            row, olds = tuple(values[: len(self._names)]), values[len(self._names) : -1]
            if side:
                (self._tally.added_samples if side > 0 else self._tally.removed_samples).append(row)
            else:
                before = {place: olds[2 * at + 1] for at, place in enumerate(differs) if olds[2 * at]}
                self._tally.changed_samples.append(Changed(before, row))

    def _surpluses(self, old: str, new: str) -> str:
        """Return a query for each row that one side has more often, with how many more the new one has."""
        names = "".join(f", {name}" for name in self._names)
        grouping = f"GROUP BY {names[2:]}" if names else ""
        both = f"SELECT * FROM {old} AS o UNION ALL SELECT * FROM {new} AS n"
        return f"SELECT sum(side) AS surplus{names} FROM ({both}) AS sides {grouping} HAVING sum(side) <> 0"

    def _whole_rows(self, old: str, new: str) -> None:
        tally, names = self._tally, "".join(f", {name}" for name in self._names)
        total = "sum(abs(surplus)) OVER (PARTITION BY sign(surplus)) AS total"
        rows = f"SELECT sign(surplus) AS side, {total}{names} FROM ({self._surpluses(old, new)}) AS surpluses"
        totals = {}
        for side, count, *values in self._first_of_each_side(rows, self._names):
            totals[side > 0] = int(count)
            samples = tally.added_samples if side > 0 else tally.removed_samples
            samples += [tuple(values[:-1])] if len(samples) < SAMPLES else []
        tally.added += totals.get(True, 0)
        tally.removed += totals.get(False, 0)

    def _first_of_each_side(self, rows: str, order: Sequence[str]) -> list[tuple[Any, ...]]:
        """Return the first rows of each side, each with its rank as a last column."""
        place = f"row_number() OVER (PARTITION BY side ORDER BY {', '.join(order) or 'side'}) AS place"
        ranked = f"SELECT *, {place} FROM ({rows}) AS differing"
        return self._session.query(f"SELECT * FROM ({ranked}) AS ranked WHERE place <= {SAMPLES} ORDER BY place").rows


def _united(session: Session, old: str, new: str) -> Column:
    """Return the column that a union of two types gives. Raise if they have none, or cannot be compared."""
    known = _UNITED.setdefault(session, {})
    if (old, new) not in known:
        both = f"SELECT CAST(NULL AS {old}) AS v UNION DISTINCT SELECT CAST(NULL AS {new}) ORDER BY 1"
        [known[old, new]] = session.describe(both)
    return known[old, new]


def _count(condition: str) -> str:
    return f"count(CASE WHEN {condition} THEN 1 END)"
