"""Keeps a write from dropping stored intervals whose rows a source has purged since.

Sources keep a few days; an incremental model keeps years. A backfill, or an interval that is done again, would then
replace rows with nothing. But an edit or a correction may also empty an interval on purpose, so the stored rows and
the new ones are measured interval by interval, and the sources are asked which it is. These are the signs of a purge:

- a source once went back as far as an interval, and no longer does;
- an interval comes out empty, and no table upstream has rows for it;
- the oldest interval loses most of its rows, or of a column's sum, though the code for those has not changed.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from headwater.engines.protocol import Column, Session
from headwater.errors import HeadwaterError, Problem
from headwater.planner.incremental.losses import ALLOW_LOSS, KEEP_OR_ALLOW
from headwater.planner.intervals.calendar import Calendar
from headwater.planner.plan import Request
from headwater.planner.steps import ModelStep, StoredIntervals, TimeColumn, WriteStep
from headwater.records import Interval, Store
from headwater.runner.incremental.times import ALL_TIME, as_timestamp, in_range, instant_of, within_intervals
from headwater.runner.model_errors import ModelErrors
from headwater.runner.sessions import Sessions
from headwater.sql.columns import ColumnMap, by_name
from headwater.sql.names import Relation, site_of
from headwater.sql.types import family

Measures = dict[int, list[float]]
"""By the number of an interval: its row count, and then the sum of each compared column."""


class PurgedError(HeadwaterError):
    """Undoes a write that would drop the stored rows of `span`."""

    def __init__(self, problem: Problem, span: Interval) -> None:
        super().__init__(problem)
        self.span = span


class _Table(Struct, frozen=True):
    """A table to measure, with the session that reads it."""

    session: Session
    name: str
    columns: ColumnMap[Column]


def refuse_purged_backfill(
    step: ModelStep, new: Relation, request: Request, sessions: Sessions, errors: ModelErrors
) -> None:
    """Compare the table that a step has built, or reuses, with the one whose place it is to take."""
    replaced = step.purge_check.replaced if step.purge_check else None
    if replaced and replaced.store.incremental and replaced.store.intervals:
        calendar = Calendar(replaced.store.incremental, request.timezone)
        PurgeGuard(step, calendar, request, sessions, errors).refuse_purged_table(replaced, new)


class PurgeGuard:
    """Looks for purged intervals on behalf of one step."""

    def __init__(
        self, step: ModelStep, calendar: Calendar, request: Request, sessions: Sessions, errors: ModelErrors
    ) -> None:
        """`calendar` is that of the stored rows."""
        self.calendar = calendar
        self._step = step
        self._request = request
        self._sessions = sessions
        self._errors = errors

    def refuse_purged_table(self, replaced: StoredIntervals, new: Relation) -> None:
        intervals = replaced.store.intervals
        if lost := self._lost_to_other_code(replaced, new, (intervals[0][0], intervals[-1][1])):
            raise self._purged(lost, KEEP_OR_ALLOW)

    def refuse_purged_batch(self, store: Store, stage: Relation, batch: Interval) -> None:
        """Compare the staged rows with the stored ones that they are to replace."""
        check, work = self._step.purge_check, self._step.work if isinstance(self._step, WriteStep) else None
        if not (check and work and store.writes):
            return
        lost = self._lost_by_redoing(store, stage, batch) if batch[0] < work.filled_until else set()
        if check.rolled_back and not lost and batch[1] > work.filled_until:
            lost = self._lost_to_other_code(check.rolled_back, stage, (max(batch[0], work.filled_until), batch[1]))
        if lost:
            raise self._purged(lost, f"give a later --start; {ALLOW_LOSS}")

    def earliest_times(self, store: Store) -> dict[str, datetime]:
        """Return `Store.earliest`, with the sources added that it does not know yet."""
        unknown = (each for each in self._step.time_columns if each.is_direct and each.name not in store.earliest)
        found = {each.name: self._earliest(each) for each in unknown}
        return store.earliest | {name: first for name, first in found.items() if first}

    def _lost_to_other_code(self, stored: StoredIntervals, new: Relation, span: Interval) -> set[int]:
        """Return the stored intervals that a table made by other code lacks for want of source rows."""
        old, incremental = stored.store, self._step.model.settings.incremental or stored.store.incremental
        assert old.incremental is not None
        assert incremental is not None
        tables = self._table(old.relation), self._table(new)
        compared = _numbers_in(tables, stored.same_columns)
        before = self._measures(tables[0], old.incremental.time_column, span, compared)
        after = self._measures(tables[1], incremental.time_column, span, compared)
        lost = before.keys() - after.keys()
        if lost and not stored.same_rows:
            lost -= self._intervals_upstream(span)
        if stored.same_rows and before and min(before) in (halved := _smaller(before, after, 0.5)):
            lost |= halved
        return lost | self._forgotten(old, before, shrunk=())

    def _lost_by_redoing(self, store: Store, stage: Relation, batch: Interval) -> set[int]:
        """Return the stored intervals that a batch of the same code would damage."""
        settings, restates = self._step.model.settings, self._request.restates
        assert settings.incremental is not None
        tables = self._table(store.relation), self._table(stage)
        compared = _numbers_in(tables, tables[0].columns)
        before, after = (self._measures(each, settings.incremental.time_column, batch, compared) for each in tables)
        shrunk, emptied = _smaller(before, after, 0.999999), before.keys() - after.keys()
        # Asking a source where it begins can take a scan, which an ordinary night's lookback is spared.
        lost = self._forgotten(store, before, shrunk) if shrunk or restates else set()
        if settings.write.strategy != "overwrite":
            # The other strategies leave stored rows alone where none come.
            return lost - emptied
        if before and min(before) in emptied:
            # An interval after one that still has rows, here or upstream, was corrected and not purged.
            alive = {*after, *self._intervals_upstream((self.calendar.start, batch[1]))}
            lost |= {number for number in emptied if number < min(alive, default=number + 1)}
        halved = _smaller({number: sizes[:1] for number, sizes in before.items()}, after, 0.5)
        return lost | halved if restates and len(halved) > max(1, len(before) / 2) else lost

    def _forgotten(self, store: Store, stored: Collection[int], shrunk: Collection[int]) -> set[int]:
        """Return the stored intervals between where a source began and where it begins now.

        The one that it now begins in may be purged in part, which shows if it has `shrunk`.
        """
        lost: set[int] = set()
        for column in self._step.time_columns if stored else ():
            if column.is_direct and (then := store.earliest.get(column.name)) and self._dated(column):
                first, now = self.calendar.number(then), self.calendar.number(self._earliest(column) or ALL_TIME[1])
                lost.update(number for number in stored if first <= number < now)
                lost.update([now] if first < now and now in shrunk else [])
        return lost

    def _intervals_upstream(self, span: Interval) -> set[int]:
        """Return the intervals for which the tables that the time column comes from have rows."""
        dated = [(each, table) for each in self._step.time_columns if (table := self._dated(each))]
        cut_from = [(each, table) for each, table in dated if each.is_origin] or dated
        return {number for each, table in cut_from for number in self._measures(table, each.column, span)}

    def _earliest(self, column: TimeColumn) -> datetime | None:
        """Return a column's first time since the model's start. None for a date that rows may lack, as `closed_on`."""
        if (table := self._dated(column)) is None:
            return None
        session, found = table.session, table.columns[column.column]
        known = in_range(session, self.calendar, found.name, found.type, (self.calendar.start, ALL_TIME[1]))
        first_known = f"min(CASE WHEN {known} THEN {as_timestamp(session, found.name)} END)"
        items = f"{first_known}, count(*) - count({session.quote(found.name)})"
        [(first, undated)] = session.query(f"SELECT {items} FROM {table.name} AS headwater_dated").rows
        return instant_of(first, self._request.timezone) if first and (column.is_origin or not undated) else None

    def _dated(self, column: TimeColumn) -> _Table | None:
        """Return the column's table, if the column holds times."""
        table = self._table(column.location)
        found = table.columns.get(column.column)
        return table if found and family(found.type) == "time" else None

    def _table(self, location: Relation | str) -> _Table:
        session = self._sessions.at(site_of(location))
        name = session.name_at(location)
        return _Table(session, name, by_name(session.describe(f"SELECT * FROM {name} AS headwater_dated")))

    def _measures(self, table: _Table, column: str | None, span: Interval, summed: Sequence[str] = ()) -> Measures:
        """Count rows and add up columns for each interval."""
        measures: Measures = {}
        if (dated := table.columns.get(column or "")) is None:
            return measures
        session, moment = table.session, as_timestamp(table.session, dated.name)
        as_float = (
            f"abs(CAST({session.quote(table.columns[name].name)} AS {session.type_named('DOUBLE PRECISION')}))"
            for name in summed
        )
        values = "".join(f", {value} AS size_{number}" for number, value in enumerate(as_float))
        rows = (
            f"SELECT {moment} AS moment{values} FROM {table.name} AS headwater_dated "
            f"WHERE {in_range(session, self.calendar, dated.name, dated.type, span)}"
        )
        sums = "".join(f", sum(size_{number})" for number in range(len(summed)))
        groups = within_intervals(self.calendar, "moment")
        query = f"SELECT min(moment), count(*){sums} FROM ({rows}) AS measured GROUP BY {groups}"
        for first, *sizes in session.query(query).rows:
            number = self.calendar.number(instant_of(first, self._request.timezone))
            so_far = measures.get(number, [0.0] * len(sizes))
            measures[number] = [total + float(size or 0) for total, size in zip(so_far, sizes, strict=True)]
        return measures

    def _purged(self, lost: Collection[int], hint: str) -> PurgedError:
        span = self.calendar.boundary(min(lost)), self.calendar.boundary(max(lost) + 1)
        start, end = map(self.calendar.wall_clock, span)
        message = f"its sources no longer have the rows behind {len(lost)} of its intervals, from {start} to {end}"
        return PurgedError(self._errors.at(message, hint=hint).problems[0], span)


def _smaller(before: Measures, after: Measures, share: float) -> set[int]:
    """Return the intervals in which some measure has fallen below this share of what it was."""
    return {
        number
        for number, sizes in before.items()
        if any(new < share * old for old, new in zip(sizes, after.get(number, [0]), strict=False))
    }


def _numbers_in(tables: Sequence[_Table], names: Collection[str]) -> list[str]:
    """Return those of these columns that are numbers in every table."""

    def is_number(columns: Mapping[str, Column], name: str) -> bool:
        return name in columns and family(columns[name].type) in ("integer", "decimal", "float")

    return [name for name in sorted(names) if all(is_number(each.columns, name) for each in tables)]
