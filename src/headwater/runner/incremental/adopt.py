"""Starts a store from the rows of a table that another tool built."""

from __future__ import annotations

from datetime import datetime

from msgspec.structs import replace

from headwater.planner.intervals.calendar import Calendar, common
from headwater.records import Interval, Store
from headwater.runner.incremental import scd2
from headwater.runner.incremental.schema_changes import stored_types
from headwater.runner.incremental.target import WriteTarget
from headwater.runner.incremental.times import ALL_TIME, as_timestamp, instant_of
from headwater.runner.model_rows import layout_of
from headwater.sql.columns import ColumnMap, spellings
from headwater.sql.names import Relation


def adopt(target: WriteTarget, original: Relation) -> tuple[Store, int | None]:
    """Copy a table into the model's new store. Returns the store's record and the number of rows."""
    store, session, write = replace(target.work.target, released=False), target.session, target.settings.write
    query = f"SELECT * FROM {session.qualify(original)}"
    rows = session.create(store.relation, "table", query, layout_of(session, target.settings, query))
    stored = spellings(column.name for column in session.columns(store.relation))
    dates = (write.valid_from, write.valid_to) if write.strategy == "scd2" else ()
    for name in (name for name in (*write.key, write.timestamp, *dates) if name and name not in stored):
        hint = f"its columns are {', '.join(stored)}; name the right one under `write`"
        raise target.errors.at(f"{original} has no column `{name}`", "write", hint=hint)
    if dates:
        scd2.add_columns(session, write, store.relation, adopted=True)
    intervals, until = _covered(target, store, stored)
    store = replace(store, adopted=True, intervals=tuple(intervals), adopted_until=until)
    return replace(store, types=stored_types(session, store.relation), writes=1, stamp=store.id), rows


def _covered(target: WriteTarget, store: Store, stored: ColumnMap[str]) -> tuple[list[Interval], datetime | None]:
    """Return the done intervals, which are those before the table's latest row, and where its rows end."""
    settings, request, session = target.settings, target.request, target.session
    if settings.incremental is None:
        return [], None
    calendar = Calendar(settings.incremental, request.timezone)
    column = stored.get(settings.incremental.time_column or settings.write.timestamp or "")
    end_of_now = calendar.boundary(calendar.number(request.now) + 1)
    if column is None:
        return calendar.complete(request.now), end_of_now
    # A row that is dated ahead says nothing of how far the other tool has come.
    moment = as_timestamp(session, column)
    bound = f"CAST({session.literal(calendar.wall_clock(end_of_now))} AS {session.type_named('TIMESTAMP')})"
    items = ", ".join(f"max(CASE WHEN {moment} {sign} {bound} THEN {moment} END)" for sign in ("<", ">="))
    [(latest, ahead)] = session.query(f"SELECT {items} FROM {session.qualify(store.relation)} AS headwater_stored").rows
    if ahead and settings.write.strategy == "append":
        message = f"its table has rows up to {ahead}, which `append` would add again when their time comes"
        raise target.errors.at(message, "write", hint="mend or delete those rows, or choose another strategy")
    last = ahead and instant_of(min(ahead, ALL_TIME[1].replace(tzinfo=None)), request.timezone)
    last_end = last and calendar.boundary(calendar.number(last) + 1)
    if latest is None:
        return [], last_end or calendar.start
    latest = instant_of(latest, request.timezone)
    until = calendar.boundary(calendar.number(latest) + 1)
    # The latest interval may be half there. It is done again, unless that would write its rows twice.
    if settings.write.strategy == "append":
        return [(calendar.start, until)] if latest >= calendar.start else [], until
    return common(calendar.complete(latest), calendar.complete(request.now)), last_end or until
