"""Instants and ranges of time as SQL. Sessions are on the project's clock, and so are these."""

from __future__ import annotations

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from headwater.engines.protocol import Session
from headwater.planner.intervals.calendar import Calendar
from headwater.planner.plan import Request
from headwater.records import Interval
from headwater.sql.types import family, holds

ALL_TIME = datetime(1700, 1, 1, tzinfo=UTC), datetime(2250, 1, 1, tzinfo=UTC)
"""As wide a range as every engine's timestamps hold. It leaves out infinity and stand-ins such as 9999-12-31."""


def in_range(session: Session, calendar: Calendar, column: str, type_: str, span: Interval) -> str:
    """Return the condition that a column's time lies in a range of the calendar."""
    value = session.quote(column) if family(type_) == "time" else as_timestamp(session, column)
    start, end = (session.literal(calendar.wall_clock(edge)) for edge in span)
    if holds(type_, "timestamp"):
        # Not every engine compares a time that has a zone with one that has none.
        start, end = f"CAST({start} AS {type_})", f"CAST({end} AS {type_})"
    return f"{value} >= {start} AND {value} < {end}"


def as_timestamp(session: Session, column: str) -> str:
    return f"CAST({session.quote(column)} AS {session.type_named('TIMESTAMP')})"


def within_intervals(calendar: Calendar, moment: str) -> str:
    """Return what to group a timestamp by, so that each group lies in one interval. Every engine has these parts."""
    first, following = (calendar.wall_clock(calendar.boundary(number)).time() for number in (0, 1))
    needed = {"HOUR": {first, following} != {time()}, "MINUTE": first.minute or first.second, "SECOND": first.second}
    parts = [part for part, is_needed in needed.items() if is_needed]
    return ", ".join([f"CAST({moment} AS DATE)", *(f"EXTRACT({part} FROM {moment})" for part in parts)])


def instant_of(wall_clock: datetime, timezone: str) -> datetime:
    return wall_clock.replace(tzinfo=ZoneInfo(timezone), fold=1).astimezone(UTC)


def run_clock(session: Session, request: Request, type_: str) -> str:
    """Return the run's clock as a value of this type. It never goes back, even when the wall clock does.

    A type without a zone cannot tell the two passes of a repeated hour apart. The second is then pressed into that
    hour's last second, in order.
    """
    literal = session.literal
    local = request.now.astimezone(ZoneInfo(request.timezone))
    repeated = request.now - local.replace(fold=0).astimezone(UTC)
    if holds(type_, "timestamptz") and request.timezone != "UTC":
        return f"CAST({literal(local.isoformat(' '))} AS {type_})"
    clock = local.replace(tzinfo=None)
    if repeated:
        end = clock.replace(second=0, microsecond=0)
        while end.replace(tzinfo=local.tzinfo, fold=0).utcoffset() != local.utcoffset():
            end += timedelta(minutes=1)
        clock = end - timedelta(seconds=(end - clock) / repeated)
    return f"CAST({literal(clock)} AS {type_})"
