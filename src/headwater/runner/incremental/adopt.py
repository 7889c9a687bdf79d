"""Starts a store from the rows of a table that another tool built."""

from __future__ import annotations

from datetime import UTC
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from headwater.planner.intervals.calendar import Calendar, common
from headwater.planner.plan import StoreWork
from headwater.records import Interval, Store
from headwater.runner.incremental import scd2
from headwater.runner.incremental.schema_changes import stored_types
from headwater.runner.job import Job
from headwater.runner.model_rows import layout_of


def adopt(job: Job, work: StoreWork) -> Store:
    assert work.adopts is not None
    store, session, write = replace(work.target, released=False), job.session, job.model.settings.write
    query = f"SELECT * FROM {session.qualify(work.adopts)}"
    job.outcome.rows = session.create(store.relation, "table", query, layout_of(job, query))
    stored = {column.name.lower(): column.name for column in session.columns(store.relation)}
    dates = (write.valid_from, write.valid_to) if write.strategy == "scd2" else ()
    for name in (*write.key, *filter(None, [write.timestamp]), *dates):
        if name.lower() not in stored:
            hint = f"its columns are {', '.join(stored.values())}; name the right one under `write`"
            raise job.fault(f"{work.adopts} has no column `{name}`", "write", hint=hint)
    if dates:
        scd2.add_columns(job, store.relation, adopted=True)
    types = stored_types(job, store.relation)
    return replace(
        store, types=types, writes=1, adopted=True, stamp=store.id, intervals=tuple(_covered(job, store, stored))
    )


def _covered(job: Job, store: Store, stored: dict[str, str]) -> list[Interval]:
    """The intervals that count as done: those before the table's latest row."""
    settings, request, session = job.model.settings, job.context.request, job.session
    if settings.incremental is None:
        return []
    calendar = Calendar(settings.incremental, request.timezone)
    column = stored.get((settings.incremental.time_column or settings.write.timestamp or "").lower())
    if column is None:
        return calendar.complete(request.now)
    as_time = f"CAST(max({session.quote(column)}) AS {session.type_named('TIMESTAMP')})"
    latest = session.scalar(f"SELECT {as_time} FROM {session.qualify(store.relation)}")
    if latest is None:
        return []
    latest = latest.replace(tzinfo=ZoneInfo(request.timezone)).astimezone(UTC)
    # The latest interval may be half there. It is done again, unless that would write its rows twice.
    if settings.write.strategy == "append":
        return [(calendar.start, calendar.boundary(calendar.number(latest) + 1))] if latest >= calendar.start else []
    return common(calendar.complete(latest), calendar.complete(request.now))
