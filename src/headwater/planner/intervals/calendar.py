"""Cuts time into half-open intervals on the project's clock, and does arithmetic on spans. Instants are in UTC."""

from __future__ import annotations

from calendar import monthrange
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from headwater.project.settings.model import Incremental
from headwater.records import Interval

LONG_AGO = datetime(1, 1, 2, tzinfo=UTC)
FOREVER = datetime(9999, 1, 1, tzinfo=UTC)

_SECONDS = {"hour": 3600, "day": 86400, "week": 7 * 86400, "month": 2629746, "year": 31556952}


class Calendar:
    """The boundaries of one model's intervals, numbered from 0 at its `start`."""

    def __init__(self, incremental: Incremental, timezone: str) -> None:
        self._every, self._includes_current = incremental.every, incremental.include_current
        self._local_start = datetime.fromisoformat(incremental.start).replace(tzinfo=ZoneInfo(timezone))
        self.start = self.boundary(0)

    def boundary(self, number: int) -> datetime:
        """Return the instant where an interval begins. A time that comes twice means its second coming."""
        local = self._on_the_clock(number)
        return max(local.replace(fold=fold).astimezone(UTC) for fold in (0, 1))

    def wall_clock(self, instant: datetime) -> datetime:
        """Return a bound as a query gets it. A day begins at midnight even where the clock skips midnight."""
        number = self.number(instant)
        is_boundary = self.boundary(number) == instant
        local = self._on_the_clock(number) if is_boundary else instant.astimezone(self._local_start.tzinfo)
        return local.replace(tzinfo=None)

    def _on_the_clock(self, number: int) -> datetime:
        local = self._local_start
        if self._every in ("hour", "day", "week"):
            return local + timedelta(seconds=number * _SECONDS[self._every])
        year, month = divmod(local.year * 12 + local.month - 1 + number * (12 if self._every == "year" else 1), 12)
        return local.replace(year=year, month=month + 1, day=min(local.day, monthrange(year, month + 1)[1]))

    def _comes_twice(self, number: int) -> bool:
        """Whether a boundary lies in the hour that is repeated when the clock goes back.

        Engines disagree on which instant such a time is, even with themselves. So no range begins or ends there: the
        intervals on both sides are built together.
        """
        first, second = (self._on_the_clock(number).replace(fold=fold).astimezone(UTC) for fold in (0, 1))
        return number > 0 and first < second

    def cut(self, number: int, *, later: bool = False) -> datetime:
        """Return this boundary, or else the nearest earlier or later one at which a range may end."""
        while self._comes_twice(number):
            number += 1 if later else -1
        return self.boundary(number)

    def number(self, instant: datetime) -> int:
        """Return the number of the last boundary at or before an instant."""
        guess = int((instant - self.start).total_seconds() // _SECONDS[self._every])
        while self.boundary(guess) > instant:
            guess -= 1
        while self.boundary(guess + 1) <= instant:
            guess += 1
        return guess

    def complete(self, now: datetime) -> list[Interval]:
        """Return the span of all intervals that have ended by `now`."""
        return merged([(self.start, self.cut(self.number(now)))])

    def current(self, now: datetime) -> list[Interval]:
        """Return the interval that has begun and not ended, if the model includes that."""
        return self.spans([self.number(now)] if self._includes_current and now >= self.start else [])

    def ended(self, spans: Iterable[Interval | None], now: datetime) -> list[Interval]:
        """Return the part of some written batches that is done for good, which the current interval is not."""
        return without(filter(None, spans), self.current(now))

    def covering(self, spans: Iterable[Interval], now: datetime) -> list[Interval]:
        """Return the complete intervals that these spans touch."""
        tick = timedelta(microseconds=1)
        return merged(
            (self.cut(self.number(start)), self.cut(self.number(end - tick) + 1, later=True))
            for start, end in common(spans, self.complete(now))
        )

    def numbers(self, spans: Iterable[Interval]) -> set[int]:
        """Return the numbers of the intervals that make up these spans."""
        return {number for start, end in spans for number in range(self.number(start), self.number(end))}

    def spans(self, numbers: Iterable[int]) -> list[Interval]:
        """Return the time that the intervals of these numbers take up."""
        return merged((self.cut(number), self.cut(number + 1, later=True)) for number in numbers)

    def before(self, spans: Iterable[Interval], count: int) -> list[Interval]:
        """Return the `count` intervals that precede each span."""
        return merged((self.cut(max(0, self.number(start) - count)), start) for start, _ in spans)

    def batches(self, spans: Iterable[Interval], size: int | None, *, are_ranges: bool = True) -> Iterator[Interval]:
        """Cut spans into batches of `size` intervals. Unless they `are_ranges` to the query, none is ever longer."""
        for start, end in spans:
            numbers = range(self.number(start) + size, self.number(end) + 1, size) if size else ()
            cuts = (self.cut(number) if are_ranges else self.boundary(number) for number in numbers)
            yield from pairwise(sorted({start, end, *(cut for cut in cuts if cut > start)}))


def merged(spans: Iterable[Interval]) -> list[Interval]:
    """Sort spans, join those that touch, and leave out the empty ones."""
    result: list[Interval] = []
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if result and start <= result[-1][1]:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        else:
            result.append((start, end))
    return result


def without(spans: Iterable[Interval], holes: Iterable[Interval]) -> list[Interval]:
    """Return the parts of the spans that lie in none of the holes."""
    result, cuts = [], merged(holes)
    for start, end in merged(spans):
        for hole_start, hole_end in cuts:
            if hole_start < end and hole_end > start:
                result.append((start, hole_start))
                start = hole_end
        result.append((start, end))
    return merged(result)


def common(first: Iterable[Interval], second: Iterable[Interval]) -> list[Interval]:
    """Return the time that lies in both sets of spans."""
    spans = merged(first)
    return without(spans, without(spans, second))


def has_ticked(schedule: str, since: datetime, now: datetime, timezone: str) -> bool:
    """Whether a cron schedule has come due after `since` and by `now`."""
    from cronsim import CronSim

    tick = next(CronSim(schedule, since.astimezone(ZoneInfo(timezone))), None)
    return tick is not None and tick <= now
