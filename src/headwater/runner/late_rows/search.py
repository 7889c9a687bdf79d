"""Decides which done intervals have to be done again.

The digests of the parents name the suspects. The model's query is then run for those, and compared with the stored
rows, so a change that makes no difference writes nothing. Intervals that the sources have purged are left out.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from headwater.compiler.model_sql import subquery, with_casts
from headwater.engines.protocol import unless_refused
from headwater.planner.incremental.batches import reads_range
from headwater.planner.incremental.watch import dated_by
from headwater.planner.intervals.calendar import Calendar
from headwater.planner.intervals.purged import ANY_LESS, first_alive, first_whole, has_fallen
from headwater.records import Interval, Sight, Store
from headwater.runner.job import Job
from headwater.runner.late_rows.measures import Contents, Measurer, is_dated
from headwater.runner.late_rows.parents import WatchedTable, noise_columns
from headwater.runner.model_rows import result_of
from headwater.sql.columns import ColumnMap, spellings

_Measured = dict[int, Contents]


class Search:
    """One job's search. Intervals go by their numbers."""

    def __init__(self, job: Job, store: Store, calendar: Calendar, tables: Sequence[WatchedTable]) -> None:
        """`store` is the one that has the rows now."""
        self._job = job
        self._store = store
        self._calendar = calendar
        self._tables = tables
        self._parents = [table for table in tables if table.is_parent]
        sight = store.sight or Sight()
        self.inherited = calendar.numbers(sight.inherited)
        self.alive = self._first_whole(calendar.number(sight.purged_until) if sight.purged_until else 0)
        """The first interval that is not purged."""
        self.is_purge_unseen = False
        """Whether only the model's own rows showed a purge, so that the next search has to find it again."""
        self.compared: set[int] = set()
        self.causes: list[str] = []

    def find_inherited(self, done: set[int]) -> None:
        """Find out where a table that was never compared differs from its query already. That is left as it is."""
        if done and not self._is_replayed:
            measured = self._measured(done, done)
            self.inherited = done if measured is None else _differing(*measured, done)
            self.alive = _first_alive(*measured, 0.5, is_exact=True) if measured else 0

    def late(self, done: set[int], planned: set[int]) -> set[int]:
        """Return the done intervals that have to be done again, besides those that are `planned` anyway."""
        done = {number for number in done if number >= self.alive}
        changed = {table.name: table.changed() & done for table in self._parents}
        own = set().union(*changed.values())
        if self._is_replayed:
            self.causes = [name for name, numbers in changed.items() if numbers]
            return {number for number in done if own and number >= min(own)} - planned
        reached = {table.name: table.reached(done) for table in self._parents}
        suspects = (own | (set().union(*reached.values()) - self.inherited)) - planned
        if not suspects:
            return set()
        share = self._purged_share()
        if (measured := self._measured(done if share else suspects, suspects)) is None:
            late = own - self.inherited - planned
        else:
            stored, fresh = measured
            if share:
                unsuspected = {number: each for number, each in stored.items() if number not in suspects}
                alive = _first_alive(stored, fresh | unsuspected, share, is_exact=share == 0.5)
                self.alive, self.is_purge_unseen = max(self.alive, alive), alive > self.alive
            late = {n for n in _differing(stored, fresh, suspects) if n >= self.alive}
            # Nothing says that the sources ever had all of an inherited interval's rows.
            late -= {n for n in self.inherited & stored.keys() if _has_shrunk(n, stored, fresh)}
        self.causes = [name for name, numbers in reached.items() if numbers & late]
        return late

    def batches(self, numbers: Collection[int]) -> Iterator[Interval]:
        model = self._job.model
        assert model.settings.incremental is not None
        # A key may come once in each interval, which one batch of several would refuse.
        size = 1 if self._is_replayed else model.settings.incremental.batch_size
        return self._calendar.batches(self._calendar.spans(numbers), size, are_ranges=reads_range(model))

    @property
    def _is_replayed(self) -> bool:
        """Whether later intervals rest on earlier ones, or overwrite them. The table then is not its query's result."""
        model = self._job.model
        settings, write = model.settings, model.settings.write
        key = settings.partition_by if write.strategy == "overwrite_by_partition" else write.key
        return model.reads_itself or (write.strategy != "overwrite" and dated_by(model) not in spellings(key))

    def _first_whole(self, known: int) -> int:
        found = [
            first_whole(table.before.slices, table.now.slices, known)
            for table in self._tables
            if table.may_purge and table.before and is_dated(table.before) and is_dated(table.now)
        ]
        return max([*found, known if any(number < known for number in self.inherited) else 0])

    def _purged_share(self) -> float | None:
        """Return the share of its size below which one of the oldest intervals counts as purged, if any can be."""
        if self.alive and any(is_dated(table.now) and table.reach != "own" for table in self._parents):
            # A window reaches back into what is purged.
            return ANY_LESS
        if not any(table.may_have_lost_rows() for table in self._tables):
            return None
        is_vouched_for = any(
            table.may_purge and not table.may_have_lost_rows() and is_dated(table.now) for table in self._tables
        )
        return 0.1 if is_vouched_for else 0.5

    def _measured(self, stored: Collection[int], fresh: Collection[int]) -> tuple[_Measured, _Measured] | None:
        """Measure intervals of the table, and of the query. None if that cannot run without its hooks."""
        job, store, calendar = self._job, self._store, self._calendar
        session, time_column = job.session, spellings(store.types).get(dated_by(job.model))
        if time_column is None:
            return None
        dated, noise = (time_column, store.types[time_column]), noise_columns(job.context.project, job.node.name)
        measurer, found, types = Measurer(session, calendar, job.context.request.timezone), _Measured(), {}
        with unless_refused():
            for batch in self.batches(fresh):
                job.raise_if_cancelled()
                with result_of(job, store.relation, job.values(is_incremental=True, batch=batch)) as query:
                    given = spellings(column.name for column in session.describe(query))
                    types = {n: type_ for n, type_ in store.types.items() if n in given and n.lower() not in noise}
                    as_stored = with_casts(query, {*types, time_column}, ColumnMap(store.types), session.quote)
                    found |= measurer.contents(subquery(as_stored), types, dated, batch)
            self.compared.update(fresh)
            spans = calendar.spans(stored)
            table = f"{job.sessions.readable(store.relation, job.site)} AS t"
            held = measurer.contents(table, types, dated, (spans[0][0], spans[-1][1]))
            return {number: each for number, each in held.items() if number in stored}, found
        return None


def _differing(stored: _Measured, fresh: _Measured, numbers: Collection[int]) -> set[int]:
    return {n for n in numbers if (not stored[n].same_as(fresh.get(n)) if n in stored else n in fresh)}


def _has_shrunk(number: int, stored: _Measured, fresh: _Measured) -> bool:
    return has_fallen(stored[number].sizes, fresh[number].sizes if number in fresh else None, ANY_LESS)


def _first_alive(stored: _Measured, fresh: _Measured, share: float, *, is_exact: bool) -> int:
    """Return the first interval that a purge has not reached. If `is_exact`, any loss in the next one counts too."""
    before, after = ({number: each.sizes for number, each in side.items()} for side in (stored, fresh))
    alive = first_alive(before, after, share)
    oldest = min((number for number in stored if number >= alive), default=None)
    return oldest + 1 if is_exact and oldest is not None and _has_shrunk(oldest, stored, fresh) else alive
