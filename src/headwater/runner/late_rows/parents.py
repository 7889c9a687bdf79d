"""Looks at the tables that an incremental model watches, and tells which intervals their changes may reach."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from headwater.engines.protocol import unless_refused
from headwater.graph.graph import Graph
from headwater.planner.incremental.watch import dated_by
from headwater.planner.intervals.calendar import Calendar
from headwater.planner.steps import Watched
from headwater.records import Interval, Slice, Sliced
from headwater.runner.job import Job
from headwater.runner.late_rows.measures import Measurer, is_dated
from headwater.runner.tracking.outside_tables import OutsideTable, selected
from headwater.sql.columns import spellings
from headwater.sql.names import Relation, site_of
from headwater.sql.types import family

if TYPE_CHECKING:
    from headwater.lineage.time_reach import Reach

_NO_ROWS = Slice(0, "none")


def noise_columns(graph: Graph, table: str) -> set[str]:
    """Return the columns, in lower case, that hold only the clock or random values, and so say nothing of the data."""
    noise: set[tuple[str, str]] = set()
    upstream = graph.ancestors([table])
    for name, node in graph.nodes.items():
        # What a table that is written in place holds has become data.
        is_traced = name in upstream and node.model is not None and node.model.language == "sql" and node.exact
        if is_traced and node.model and (name == table or not node.model.is_written_in_place):
            for column in node.columns:
                bases = (*column.origins, *column.aggregates, *column.window, *column.filters)
                if (column.volatile or column.origins) and noise.issuperset(bases) and not column.tables:
                    noise.add((name, column.name))
    return {column.lower() for name, column in noise if name == table}


class WatchedTable:
    """One watched table as a job sees it. It is read as soon as this is made, before anything is built from it."""

    def __init__(self, job: Job, watched: Watched, calendar: Calendar, known: Mapping[str, Sliced]) -> None:
        self.name = watched.name
        self.is_parent = watched.location is None
        self.may_purge = watched.may_purge
        self.key = self.name if self.is_parent else f"{self.name}#kept"
        """In `Sight.tables`."""
        self.before = known.get(self.key)
        self._job = job
        self._watched = watched
        self._location = watched.location or job.context.locations[self.name]
        session = job.sessions.at(site_of(self._location))
        self._table = f"{session.name_at(self._location)} AS t"
        self._measurer = Measurer(session, calendar, job.context.request.timezone)
        types, noise = session.types_at(self._location), noise_columns(job.context.project, self.name)
        self._types = {
            name: type_ for name, type_ in selected(types, watched.needed).items() if name.lower() not in noise
        }
        column = spellings(types).get(watched.time_column or "")
        self._dated = (column, types[column]) if column and family(types[column]) in ("time", "text") else None
        self.now = self._first_look()

    def _first_look(self) -> Sliced:
        if self._dated and family(self._dated[1]) == "text":
            with unless_refused():
                return self._look()
            self._dated = None
        return self._look()

    def _look(self, span: Interval | None = None) -> Sliced:
        return self._measurer.sliced(self._table, self._types, self._dated, span)

    @cached_property
    def reach(self) -> Reach:
        model, node = self._job.model, self._job.node
        if not self._dated or self.name in node.externals.reads:
            return "any"
        if model.language != "sql" or not self.is_parent:
            return "own"
        if not (node.exact and model.settings.parse and model.settings.incremental) or model.branches_on_time:
            return "any"
        from headwater.lineage.time_reach import time_reach
        from headwater.sql.parsing.parser import parse

        written = {parts[-1] for parts, name in node.bindings if name == self.name}
        found = {
            time_reach(tree, table, dated_by(model), model.settings.incremental.every)
            for sql in filter(None, {model.sql, model.incremental_sql})
            for tree in parse(sql, model.dialect)
            for table in written
        }
        return "any" if "any" in found or len(written) != 1 else "later" if "later" in found else "own"

    @property
    def has_same_shape(self) -> bool:
        return self.before is not None and self.before.shape == self.now.shape

    def changed(self) -> set[int]:
        """Return the intervals in which its rows are known to have changed."""
        return _differing(self.before, self.now) if self.before and self.has_same_shape else set()

    def reached(self, done: Collection[int]) -> set[int]:
        """Return those of the done intervals that its changes may have made wrong."""
        if self.before is None or not self.has_same_shape:
            return set(done)
        if self.before == self.now:
            return set()
        if self.reach == "any":
            return set(done) if self.before.whole != self.now.whole else set()
        changed = self.changed()
        if self.reach == "own":
            return changed.intersection(done)
        return {number for number in done if changed and number >= min(changed)}

    def may_have_lost_rows(self) -> bool:
        """Whether it may have purged rows, and its own times cannot show that."""
        if self.before and is_dated(self.before) and is_dated(self.now):
            return False
        return self.may_purge and self.before != self.now

    def doubted(self, record: Sliced, numbers: Collection[int]) -> Sliced:
        """Return a record that no later look will match in these intervals. It keeps their sizes."""
        if not (self.is_parent and numbers):
            return record
        unknown = {n: replace(record.slices.get(n, _NO_ROWS), digest="") for n in numbers if is_dated(record)}
        return Sliced(record.shape, "", record.slices | unknown)

    def moved_since(self, used: Collection[int], span: Interval) -> set[int]:
        """Look again, and return the intervals that may have been computed from other rows than `now` stands for."""
        node, location = self._job.context.project.nodes[self.name], self._location
        is_stored = node.model is not None and node.materialized not in ("view", "ephemeral")
        is_quiet = self._job.context.tracker.is_quiet(OutsideTable(self.name, location, isinstance(location, Relation)))
        if not self.is_parent or is_stored or is_quiet:
            return set()
        if self.reach == "own":
            return _differing(self.now, self._look(span)).intersection(used)
        return set(used) if self._look() != self.now else set()


def _differing(first: Sliced, second: Sliced) -> set[int]:
    numbers = first.slices.keys() | second.slices.keys()
    return {n for n in numbers if first.slices.get(n, _NO_ROWS).digest != second.slices.get(n, _NO_ROWS).digest}
