"""Keeps a write from dropping stored intervals whose rows a source has purged since.

Sources keep a few days; an incremental model keeps years. A backfill, or an interval that is done again, would then
replace rows with nothing. An edit may also empty an interval on purpose, so the sources are asked which it is. A
stored interval counts as purged if a source once went back that far and no longer does, or if it comes out empty and
no table upstream has rows for it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from datetime import datetime, time

from headwater.engines.protocol import Session
from headwater.errors import HeadwaterError, Problem
from headwater.planner.incremental.losses import ALLOW_LOSS, KEEP_OR_ALLOW
from headwater.planner.intervals.calendar import Calendar
from headwater.planner.plan import TimeColumn
from headwater.records import Interval, Store
from headwater.runner.incremental.times import ALL_TIME, as_timestamp, in_range, instant_of
from headwater.runner.job import Job
from headwater.sql.names import Relation, site_of
from headwater.sql.types import family


class PurgedError(HeadwaterError):
    """Undoes a write that would drop the stored rows of `span`."""

    def __init__(self, problem: Problem, span: Interval) -> None:
        super().__init__(problem)
        self.span = span


def refuse_purged_backfill(job: Job) -> None:
    """Compare the table that a step has built, or reuses, with the one whose place it is to take."""
    check, version = job.step.purge_check, job.outcome.version
    if not (check and version and (old := check.replaced) and old.incremental and old.intervals):
        return
    # The intervals to account for are those of the stored table.
    job.calendar = Calendar(old.incremental, job.context.request.timezone)
    incremental, whole = job.model.settings.incremental, (old.intervals[0][0], old.intervals[-1][1])
    before = _rows_by_interval(job, old.relation, old.incremental.time_column, whole)
    after = _rows_by_interval(job, version.relation, (incremental or old.incremental).time_column, whole)
    emptied = before.keys() - after.keys()
    if emptied and not check.same_rows:
        emptied -= _intervals_upstream(job, whole)
    if lost := emptied | _forgotten(job, old, before, shrunk=()):
        raise _purged(job, lost, KEEP_OR_ALLOW)


def refuse_purged_batch(job: Job, store: Store, stage: Relation, batch: Interval) -> None:
    """Compare the staged rows with the stored ones that they are to replace."""
    check, work, settings = job.step.purge_check, job.step.work, job.model.settings
    if not (check and work and settings.incremental and settings.write.strategy == "overwrite"):
        return
    if not store.writes or batch[0] >= work.filled_until:
        return
    before = _rows_by_interval(job, store.relation, settings.incremental.time_column, batch)
    after = _rows_by_interval(job, stage, settings.incremental.time_column, batch)
    # An interval in the midst of what the sources have was corrected, not purged.
    if emptied := before.keys() - after.keys():
        first = min(_intervals_upstream(job, (ALL_TIME[0], batch[1])), default=max(emptied) + 1)
        emptied = {number for number in emptied if number < first}
    shrunk = before - after
    # Asking a source where it begins can take a scan, which an ordinary night's lookback is spared.
    if lost := emptied | (_forgotten(job, store, before, shrunk) if shrunk or job.context.request.restates else set()):
        raise _purged(job, lost, f"give a later --start; {ALLOW_LOSS}")


def earliest_times(job: Job, store: Store) -> dict[str, datetime]:
    """Return `Store.earliest`, with the sources added that it does not know yet."""
    columns = job.step.time_columns
    found = {each.name: _earliest(job, each) for each in columns if each.is_direct and each.name not in store.earliest}
    return store.earliest | {name: first for name, first in found.items() if first}


def _forgotten(job: Job, store: Store, stored: Collection[int], shrunk: Collection[int]) -> set[int]:
    """Return the stored intervals between where a source began and where it begins now.

    The one that it now begins in may be purged in part, which shows if it has `shrunk`.
    """
    lost: set[int] = set()
    for column in job.step.time_columns if stored else ():
        if column.is_direct and (then := store.earliest.get(column.name)) and _temporal(job, column):
            first, now = job.calendar.number(then), job.calendar.number(_earliest(job, column) or ALL_TIME[1])
            lost.update(
                number for number in stored if first <= number < now or (first < number == now and now in shrunk)
            )
    return lost


def _intervals_upstream(job: Job, span: Interval) -> set[int]:
    columns = [each for each in job.step.time_columns if _temporal(job, each)]
    cut_from = [each for each in columns if each.is_origin] or columns
    return {number for each in cut_from for number in _rows_by_interval(job, each.location, each.column, span)}


def _earliest(job: Job, column: TimeColumn) -> datetime | None:
    if (found := _temporal(job, column)) is None:
        return None
    session, rows, name, type_ = found
    known = in_range(job, name, type_, ALL_TIME, session)
    first = session.scalar(f"SELECT min({as_timestamp(session, name)}) FROM {rows} AS dated WHERE {known}")
    return first and instant_of(job, first)


def _temporal(job: Job, column: TimeColumn) -> tuple[Session, str, str, str] | None:
    found = _find(job, column.location, column.column)
    return found if found and family(found[3]) == "time" else None


def _find(job: Job, location: Relation | str, column: str | None) -> tuple[Session, str, str, str] | None:
    """Return the session that reads a table, its name there, and the spelling and type of one of its columns."""
    session = job.sessions.at(site_of(location))
    rows = session.qualify(location) if isinstance(location, Relation) else location
    found = (
        each
        for each in session.describe(f"SELECT * FROM {rows} AS dated")
        if each.name.lower() == (column or "").lower()
    )
    return next(((session, rows, each.name, each.type) for each in found), None)


def _rows_by_interval(job: Job, location: Relation | str, column: str | None, span: Interval) -> Counter[int]:
    """Count rows by the number of their interval. The engine counts by the hour, which all can do alike."""
    counts: Counter[int] = Counter()
    if (found := _find(job, location, column)) is None:
        return counts
    session, rows, name, type_ = found
    moment = as_timestamp(session, name)
    hours = (
        f"SELECT CAST({moment} AS DATE) AS on_day, EXTRACT(HOUR FROM {moment}) AS at_hour "
        f"FROM {rows} AS dated WHERE {in_range(job, name, type_, span, session)}"
    )
    query = f"SELECT on_day, at_hour, count(*) FROM ({hours}) AS by_hour GROUP BY on_day, at_hour"
    for day, hour, count in session.query(query).rows:
        counts[job.calendar.number(instant_of(job, datetime.combine(day, time(int(hour)))))] += count
    return counts


def _purged(job: Job, lost: Collection[int], hint: str) -> PurgedError:
    span = job.calendar.boundary(min(lost)), job.calendar.boundary(max(lost) + 1)
    start, end = map(job.calendar.wall_clock, span)
    message = f"its sources no longer have the rows behind {len(lost)} of its intervals, from {start} to {end}"
    return PurgedError(job.fault(message, hint=hint).problems[0], span)
