"""Measures a table or a query interval by interval, in one statement each."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from math import isclose, isnan
from typing import Any

from msgspec import Struct

from headwater.digests import digest
from headwater.engines.protocol import Session
from headwater.engines.protocol.row_scanner import Types
from headwater.planner.intervals.calendar import Calendar
from headwater.records import Interval, Slice, Sliced
from headwater.runner.incremental.times import ALL_TIME, as_timestamp, in_range, instant_of, within_intervals
from headwater.sql.types import family

_FLOAT_NOISE = 1e-13


class Contents(Struct, frozen=True):
    """The rows of one interval of a model."""

    rows: int
    hashed: int
    """Without the floats, whose last digits depend on the order of a sum."""
    floats: tuple[tuple[float, float], ...]
    """For each float column: a sum that is weighted by the rest of each row, and the sum of its magnitudes."""
    sizes: tuple[float, ...]
    """The row count, and the sum of the magnitudes in each column of numbers."""

    def same_as(self, other: Contents | None) -> bool:
        return (
            other is not None
            and (self.rows, self.hashed) == (other.rows, other.hashed)
            and all(
                (isnan(ours) and isnan(theirs)) or isclose(ours, theirs, rel_tol=0, abs_tol=_FLOAT_NOISE * size)
                for (ours, size), (theirs, _) in zip(self.floats, other.floats, strict=True)
            )
        )


class Measurer:
    """Measures on one session, by one calendar. A table is anything that can stand in a FROM with its alias."""

    def __init__(self, session: Session, calendar: Calendar, timezone: str) -> None:
        scanner = session.row_scanner()
        assert scanner is not None
        self._session = session
        self._scanner = scanner
        self._calendar = calendar
        self._timezone = timezone

    def sliced(self, table: str, types: Types, dated: tuple[str, str] | None, span: Interval | None = None) -> Sliced:
        """Digest these columns as a whole, and by interval if given the name and type of a time column."""
        hashed = self._scanner.hash_of(types)
        parts: dict[int | None, list[tuple[datetime | None, Sequence[Any]]]] = {}
        values = {"hashed": hashed}
        for number, first, found in self._grouped(table, dated, span, values, [self._session.sum_of("hashed")]):
            parts.setdefault(number, []).append((first, found))
        totals = {n: [sum(int(found[at] or 0) for _, found in each) for at in (0, 1)] for n, each in parts.items()}
        slices = {
            number: Slice(rows, digest(rows, str(total))[:12], min(at for at, _ in parts[number] if at).timestamp())
            for number, (rows, total) in totals.items()
            if number is not None
        }
        whole = digest([str(sum(each[at] for each in totals.values())) for at in (0, 1)])
        return Sliced(f"{dated[0] if dated else ''}:{digest(sorted(types.items()))[:12]}", whole, slices)

    def contents(self, table: str, types: Types, dated: tuple[str, str], span: Interval) -> dict[int, Contents]:
        """Measure a model's rows in a span."""
        session, double = self._session, self._session.type_named("DOUBLE PRECISION")
        floats = [name for name, type_ in types.items() if family(type_) == "float"]
        numbers = [*floats, *(name for name, type_ in types.items() if family(type_) in ("integer", "decimal"))]
        # Whether a float is NULL is hashed with the rest, since a sum does not show it.
        flags = {f"headwater_null_{at}": f"{session.quote(name)} IS NULL" for at, name in enumerate(floats)}
        flagged = "".join(f", {flag} AS {session.quote(name)}" for name, flag in flags.items())
        exact = {name: type_ for name, type_ in types.items() if name not in floats}
        values = {"hashed": self._scanner.hash_of(exact | dict.fromkeys(flags, session.type_named("BOOLEAN")))}
        values |= {f"n{at}": f"CAST({session.quote(name)} AS {double})" for at, name in enumerate(numbers)}
        sums = [session.sum_of("hashed"), *(f"sum(abs(n{at}))" for at in range(len(numbers)))]
        sums += [f"sum(n{at} * (1 + abs(hashed % 997) / 997.0))" for at in range(len(floats))]
        columns = ", ".join(map(session.quote, {*types, dated[0]}))
        parts: dict[int | None, list[Sequence[Any]]] = {}
        for number, _, found in self._grouped(
            f"(SELECT {columns}{flagged} FROM {table}) AS t", dated, span, values, sums
        ):
            parts.setdefault(number, []).append(found)
        measured = {}
        for number, each in parts.items():
            counts, hashes, *others = zip(*each, strict=True)
            totals = [sum(float(value or 0) for value in column) for column in others]
            sizes, weighted = totals[: len(numbers)], totals[len(numbers) :]
            if number is not None:
                rows, hashed = sum(counts), sum(map(int, hashes))
                measured[number] = Contents(rows, hashed, tuple(zip(weighted, sizes, strict=False)), (rows, *sizes))
        return measured

    def _grouped(
        self,
        table: str,
        dated: tuple[str, str] | None,
        span: Interval | None,
        values: dict[str, str],
        sums: Collection[str],
    ) -> Iterator[tuple[int | None, datetime | None, Sequence[Any]]]:
        """Yield an interval's number, a first time, and the count and sums, for groups within an interval."""
        session, calendar = self._session, self._calendar
        items = ", ".join(f"{value} AS {name}" for name, value in values.items())
        totals = ", ".join(["count(*)", *sums])
        if dated is None:
            yield None, None, session.query(f"SELECT {totals} FROM (SELECT {items} FROM {table}) AS measured").rows[0]
            return
        moment = f"CASE WHEN {in_range(session, calendar, *dated, ALL_TIME)} THEN {as_timestamp(session, dated[0])} END"
        within = f" WHERE {in_range(session, calendar, *dated, span)}" if span else ""
        groups = within_intervals(calendar, "moment")
        rows = f"SELECT {moment} AS moment, {items} FROM {table}{within}"
        for first, *found in session.query(
            f"SELECT min(moment), {totals} FROM ({rows}) AS measured GROUP BY {groups}"
        ).rows:
            instant = instant_of(first, self._timezone) if first else None
            yield max(-1, calendar.number(instant)) if instant else None, instant, found


def is_dated(table: Sliced) -> bool:
    return not table.shape.startswith(":")
