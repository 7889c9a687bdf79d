"""Stages the rows of one write, and makes sure that cutting them by `time_column` loses none.

A batch keeps only the rows whose `time_column` lies in its range. That is harmless when the others come again with
their own interval, as for a query with no filter, or one that reads a week back for a rolling sum. It is a loss when
they do not: a month's total built day by day, or a filter on one date and a `time_column` that holds another. So
where a batch gives rows outside its range, the query is run for their range too, alone and together with the batch.
If those two disagree, what the table holds would depend on how time was cut, and the model is refused.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from math import isclose, isnan

from headwater.compiler.model_sql import subquery
from headwater.errors import HeadwaterError
from headwater.planner.incremental.batches import reads_range
from headwater.planner.intervals.calendar import Calendar
from headwater.records import Interval, Store
from headwater.runner.incremental.purges import PurgeGuard
from headwater.runner.incremental.target import WriteTarget
from headwater.runner.incremental.times import ALL_TIME, as_timestamp, in_range, instant_of
from headwater.runner.job import Job
from headwater.runner.model_rows import result_of
from headwater.sql.columns import spellings
from headwater.sql.names import Relation
from headwater.sql.types import family

_BOUNDS = re.compile(r"\.\s*(?:start|end)\b|\(\s*ctx\s*[,)](?!\s*(?::|->))")
"""Signs that a Python model reads its range, or hands its context to code that may."""


@contextmanager
def staged(
    job: Job,
    target: WriteTarget,
    store: Store,
    batch: Interval | None,
    purges: PurgeGuard | None,
    *,
    is_incremental: bool,
    is_put_off: bool,
) -> Iterator[str]:
    """Give the rows to write, for a FROM: in a temporary table, unless one pass over the query will do, and at once."""
    incremental = job.model.settings.incremental
    if batch and purges and incremental and incremental.time_column:
        stage = _Batch(
            job, target, purges.calendar, store, batch, incremental.time_column, is_incremental=is_incremental
        ).stage()
        purges.refuse_purged_batch(store, stage, batch)
        yield job.session.qualify(stage)
        job.sessions.discard(stage)
        return
    with result_of(job, store.relation, job.values(is_incremental=is_incremental, batch=batch)) as query:
        if not is_put_off and _is_read_once(target, store, query):
            yield subquery(query)
        else:
            stage = target.stage("incoming", query)
            yield job.session.qualify(stage)
            job.sessions.discard(stage)


def _is_read_once(target: WriteTarget, store: Store, query: str) -> bool:
    """Whether the rows can go straight in. Keys, other types and a possible repeat have to be looked at first."""
    strategy = target.settings.write.strategy
    if strategy not in ("append", "overwrite") or (
        strategy == "overwrite" and target.node.model and target.node.model.reads_itself
    ):
        return False
    types = {column.name: column.type for column in target.session.describe(query)}
    return not target.work.may_repeat and (not store.types or types.items() <= store.types.items())


class _Batch:
    def __init__(
        self,
        job: Job,
        target: WriteTarget,
        calendar: Calendar,
        store: Store,
        batch: Interval,
        time_column: str,
        *,
        is_incremental: bool,
    ) -> None:
        self._job = job
        self._target = target
        self._calendar = calendar
        self._store = store
        self._batch = batch
        self._is_incremental = is_incremental
        self._column, self._type = time_column, ""

    def stage(self) -> Relation:
        """Stage the rows that lie in the batch, and raise if leaving out the others would lose any."""
        job, (start, end) = self._job, self._batch
        rows = self._staged(self._batch)
        has_outsiders, latest = self._look_over(rows, self._batch)
        if has_outsiders:
            inside = self._target.stage(
                "incoming", f"SELECT * FROM {job.session.qualify(rows)} WHERE {self._in(self._batch)}"
            )
            job.sessions.discard(rows)
            rows = inside
        if latest and not self._store.writes and job.model.language == "sql" and self._reads_bounds():
            # A first build in one batch is right whatever the query does. Try it on a part, as the next runs will.
            calendar = self._calendar
            split = calendar.cut(min(calendar.number(latest) + 1, calendar.number(end) - 1))
            if split > start and reads_range(job.model):
                tail = self._staged((split, end))
                self._look_over(tail, (split, end))
                job.sessions.discard(tail)
        return rows

    def _reads_bounds(self) -> bool:
        """Whether the model may give other rows for another range."""
        model = self._job.model
        return "interval" in model.run_values or (model.language == "python" and bool(_BOUNDS.search(model.text)))

    def _staged(self, span: Interval) -> Relation:
        job = self._job
        with self._result(span) as query:
            if self._reads_bounds():
                return self._target.stage("incoming", query)
            undated = f"{job.session.quote(self._column)} IS NULL"
            return self._target.stage(
                "incoming", f"SELECT * FROM {subquery(query)} WHERE {self._in(span)} OR {undated}"
            )

    @contextmanager
    def _result(self, span: Interval) -> Iterator[str]:
        """Give the model's query for a range, and note how the engine spells and types its time column."""
        job = self._job
        with self._own_table_before(span[0]) as (this, is_incremental):
            values = job.values(is_incremental=is_incremental, batch=span)
            with result_of(job, this, values) as query:
                types = {column.name: column.type for column in job.session.describe(query)}
                self._column = job.errors.column(self._column, list(types), "incremental", "time_column")
                self._type = types[self._column]
                if family(self._type) in ("integer", "decimal", "float"):
                    message = f"its `time_column` is a number ({self._type})"
                    hint = "make it a date or a timestamp in the query"
                    raise job.errors.at(message, "incremental", "time_column", hint=hint)
                yield query

    @contextmanager
    def _own_table_before(self, start: datetime) -> Iterator[tuple[Relation, bool]]:
        """Give `this` and `is_incremental()` as a first build had them, also when an interval is done again."""
        job, store = self._job, self._store
        stored = spellings(store.types).get(self._column)
        if not (stored and job.model.reads_itself and start < self._target.work.filled_until):
            yield store.relation, self._is_incremental
            return
        earlier = in_range(self._target.session, self._calendar, stored, store.types[stored], (ALL_TIME[0], start))
        view = self._target.stage(
            "earlier", f"SELECT * FROM {job.session.qualify(store.relation)} WHERE {earlier}", "view"
        )
        yield view, start > self._calendar.start
        job.sessions.discard(view)

    def _in(self, span: Interval) -> str:
        return in_range(self._target.session, self._calendar, self._column, self._type, span)

    def _look_over(self, rows: Relation, span: Interval) -> tuple[bool, datetime | None]:
        """Refuse rows that would be lost. Returns whether any lie outside the range, and the latest time inside."""
        job, (start, end) = self._job, span
        name, time = job.session.quote(self._column), as_timestamp(job.session, self._column)
        items = (
            f"count(*) - count({name})",
            f"count(CASE WHEN NOT ({self._in(span)}) THEN 1 END)",
            f"min(CASE WHEN {self._in((ALL_TIME[0], start))} THEN {time} END)",
            *(f"max(CASE WHEN {self._in(part)} THEN {time} END)" for part in (span, (end, ALL_TIME[1]))),
        )
        [(undated, outside, *times)] = job.session.query(
            f"SELECT {', '.join(items)} FROM {job.session.qualify(rows)}"
        ).rows
        if undated:
            message = (
                f"its `time_column` `{self._column}` is NULL in {undated} of its rows, which no interval would hold"
            )
            hint = f"give them a time, or leave them out with `where {self._column} is not null`"
            raise self._target.errors.at(message, "incremental", "time_column", hint=hint)
        before, latest, after = (each and instant_of(each, self._target.request.timezone) for each in times)
        if before:
            self._compare((self._calendar.cut(self._calendar.number(before)), start), span)
        if after:
            self._compare((end, self._calendar.cut(self._calendar.number(after) + 1, later=True)), span)
        return bool(outside), latest

    def _compare(self, other: Interval, span: Interval) -> None:
        """Refuse the model unless its rows in the `other` range are the same with and without `span` in the batch."""
        rows = self._job.node.rows
        if self._job.model.language == "sql" and rows.volatile and not rows.reads_clock:
            return
        joint = min(other[0], span[0]), max(other[1], span[1])
        (*alone_exact, alone_sum), (*joint_exact, joint_sum) = (self._summed(each, other) for each in (other, joint))
        if alone_exact != joint_exact or not isclose(alone_sum or 0, joint_sum or 0, rel_tol=1e-9):
            raise self._loses_rows(span, other)

    def _summed(self, span: Interval, within: Interval) -> tuple[int, int | None, float | None]:
        """Count and hash a range's rows. Floats are added up instead, as their last digits vary between runs."""
        job, session = self._job, self._job.session
        volatile = self._target.volatile
        with self._result(span) as query:
            steady = {session.quote(c.name): c.type for c in session.describe(query) if c.name.lower() not in volatile}
            if job.model.language == "python":
                # Nothing says which of its columns hold the clock.
                steady = {name: type_ for name, type_ in steady.items() if family(type_) != "time"}
            floats = [name for name, type_ in steady.items() if family(type_) == "float"]
            hashed = session.sum_of(session.row_hash({n: type_ for n, type_ in steady.items() if n not in floats}))
            total = " + ".join(f"coalesce(sum(abs({name})), 0)" for name in floats) or "0"
            summary = f"SELECT count(*), {hashed}, {total} FROM {subquery(query)} WHERE {self._in(within)}"
            [(count, digest, floating)] = session.query(summary).rows
        return count, digest, None if isnan(floating) else floating

    def _loses_rows(self, span: Interval, other: Interval) -> HeadwaterError:
        batch, theirs = (" to ".join(str(self._calendar.wall_clock(edge)) for edge in each) for each in (span, other))
        message = (
            f"its `time_column` `{self._column}` would lose rows: the batch from {batch} gives rows that belong in "
            f"{theirs}, and a batch for that range does not give them"
        )
        hint = "filter on the time that `time_column` holds, and make `every` as long as the period that it is cut to"
        return self._target.errors.at(message, "incremental", "time_column", hint=hint)
