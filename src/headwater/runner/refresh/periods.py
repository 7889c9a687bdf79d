"""Turns a condition on the day or month of a column into ranges of that column, which an engine can skip to."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import date, datetime

from headwater.engines.protocol.row_scanner import ranges
from headwater.lineage.keys.operators import Term

_LONGEST = {"hour": 1, "day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}
_OPENING = re.compile(rf"(?:\(|CAST\(|DATE\(|DATE_TRUNC\('(?:{'|'.join(_LONGEST)})', )+", re.IGNORECASE)
_CLOSING = re.compile(r"(?:\)| AS (?:DATE|TIMESTAMP)\))+", re.IGNORECASE)
_FOR_TIME_ZONES = 2
_MOST_RANGES = 16


def period_of(term: Term) -> tuple[int, int] | None:
    """For a term that only cuts a column back to the start of a period, return its slot and the most days that go."""
    slots = [(place, piece) for place, piece in enumerate(term) if isinstance(piece, int)]
    if len(slots) != 1:
        return None
    [(place, slot)] = slots
    opening, closing = ("".join(map(str, pieces)) for pieces in (term[:place], term[place + 1 :]))
    if not (_OPENING.fullmatch(opening) and _CLOSING.fullmatch(closing)):
        return None
    return slot, sum(_LONGEST[unit.lower()] for unit in re.findall(r"'(\w+)'", opening)) or 1


def spans_of(starts: Iterable[object], days: int) -> list[tuple[date, date]] | None:
    """Return a few spans that cover the periods with these starts. None if one is no ordinary day."""
    covered: set[int] = set()
    for start in starts:
        if not isinstance(start, date) or not date(1000, 1, 1) < _day(start) < date(9000, 1, 1):
            return None
        first = _day(start).toordinal()
        covered.update(range(first - _FOR_TIME_ZONES, first + days + _FOR_TIME_ZONES + 1))
    found = ranges(sorted(covered), _MOST_RANGES) if covered else []
    return [(date.fromordinal(low), date.fromordinal(high)) for low, high in found]


def _day(moment: date) -> date:
    return moment.date() if isinstance(moment, datetime) else moment
