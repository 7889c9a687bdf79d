"""Writes an incremental model's planned batches together with the intervals that late rows have reached.

The parents are read first, and what was read is recorded last. In between, the record calls the intervals that are
being written unknown. So after a kill, a failed check or a write to a source, the next run compares them again.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime

from msgspec.structs import replace

from headwater.errors import Problem
from headwater.planner.incremental.losses import ALLOW_LOSS
from headwater.planner.intervals.calendar import Calendar
from headwater.planner.intervals.write_log import with_write
from headwater.planner.steps import StoreWork, Watch, WriteStep
from headwater.records import Interval, Sight, Sliced
from headwater.runner.incremental.write import write
from headwater.runner.job import Job
from headwater.runner.late_rows.parents import WatchedTable
from headwater.runner.late_rows.search import Search
from headwater.warehouse.events import Notice
from headwater.wording import counted


def write_with_late_rows(job: Job, step: WriteStep) -> None:
    work, watch, incremental = step.work, step.work.watch, step.model.settings.incremental
    if watch is None or incremental is None:
        write(job, step)
        return
    calendar, known = Calendar(incremental, job.context.request.timezone), work.store.sight
    tables = [WatchedTable(job, each, calendar, known.tables if known else {}) for each in watch.tables]
    search = Search(job, work.copy_of or work.store, calendar, tables)
    planned = calendar.numbers(filter(None, work.batches))
    late: set[int] = set()
    if known is None:
        search.find_inherited(calendar.numbers(work.store.intervals) - planned)
    elif watch.intervals:
        late = search.late(calendar.numbers(watch.intervals), planned)

    if late:
        work = _with_late(job, work, watch, search, calendar.spans(late), late)
        found = f"{counted(len(late), incremental.every)} changed in {', '.join(search.causes)}"
        job.outcome.cause = f"{step.reason}, and {found}" if planned else found
    if known and known.tables and work.batches:
        doubted = {each.key: each.doubted(each.before, planned | late) for each in tables if each.before}
        work = _with_unknown_intervals(job, work, replace(known, inputs="", tables=doubted), watch.frozen_until)
    if work.batches or work.is_new or work.has_new_version:
        write(job, replace(step, work=work))
    else:
        job.outcome.reason = "no interval is due"

    sight = _sight(work, watch, calendar, tables, search, calendar.numbers(job.outcome.intervals))
    _record(job, work, sight, work.target.frozen_until)
    if known and sight.purged_until and not known.purged_until:
        end = calendar.wall_clock(sight.purged_until)
        message = (
            f"{step.name}: its sources seem to have purged rows before {end}, so it keeps those intervals as they are"
        )
        hint = f"to do them again, run it with --start; {ALLOW_LOSS}"
        job.context.emit(Notice(Problem(message, hint=hint, severity="warning", model=step.name)))


def _with_late(
    job: Job, work: StoreWork, watch: Watch, search: Search, spans: list[Interval], late: set[int]
) -> StoreWork:
    log = work.target.write_log
    target = replace(
        work.target,
        last_write=job.context.request.wall_time,
        write_log=with_write(log, watch.logs_as, spans) if watch.logs_as else log,
    )
    return replace(work, target=target, batches=tuple(sorted([*search.batches(late), *filter(None, work.batches)])))


def _with_unknown_intervals(job: Job, work: StoreWork, sight: Sight, frozen_until: datetime | None) -> StoreWork:
    """Record before the first batch which intervals are being written. A new store gets that as it is made."""
    if not work.is_new:
        _record(job, work, sight, frozen_until)
        return work
    job.outcome.store = store = replace(work.store, sight=sight)
    return replace(work, store=store)


def _record(job: Job, work: StoreWork, sight: Sight, frozen_until: datetime | None) -> None:
    store = job.outcome.store or work.store
    with job.transaction() as transaction:
        transaction.state.claim_store(store)
        store = transaction.state.revise_store(store, sight=sight, frozen_until=frozen_until)
    job.outcome.store = store


def _sight(
    work: StoreWork, watch: Watch, calendar: Calendar, tables: Sequence[WatchedTable], search: Search, written: set[int]
) -> Sight:
    """Return the record of what the store's intervals now rest on."""
    known = work.store.sight
    is_whole = known is None or watch.intervals is not None or not work.store.writes
    used, records, is_steady = written | search.compared, {}, True
    spans = calendar.spans(used)
    for table in tables:
        record = _as_read(table, search, written, is_whole=is_whole)
        moved = table.moved_since(used, (spans[0][0], spans[-1][1])) if used else set()
        is_steady &= not moved
        if record:
            records[table.key] = table.doubted(record, moved)
    return Sight(
        stamp=work.target.sight.stamp if work.target.sight else "",
        inputs=watch.stamps if is_whole and is_steady else "",
        tables=records,
        purged_until=calendar.boundary(search.alive) if search.alive else None,
        inherited=tuple(calendar.spans(search.inherited - written)),
    )


def _as_read(table: WatchedTable, search: Search, written: Collection[int], *, is_whole: bool) -> Sliced | None:
    """Return a table's new record. An interval that was neither compared nor written keeps its old one."""
    before, now = table.before, table.now
    if before is None:
        return now if is_whole and not search.is_purge_unseen else None
    if not is_whole and not (table.has_same_shape and table.reach == "own"):
        return before if before == now else table.doubted(before, written)

    def is_current(number: int) -> bool:
        return number in written or (is_whole and (number >= search.alive or not search.alive))

    slices = {n: each for n, each in before.slices.items() if not is_current(n)}
    slices |= {n: each for n, each in now.slices.items() if is_current(n)}
    return Sliced(now.shape, now.whole if is_whole and not search.is_purge_unseen else before.whole, slices)
