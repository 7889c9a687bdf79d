"""Keeps a copy of the columns that the project uses of a source, to learn the old form of each row that changes.

Only the buckets whose digests differ are compared. The difference is logged for the source's readers and applied to the
mirror, in one transaction. If most rows differ, a new mirror is made instead, and readers compare it with the old one.
Where others can write the source during a run, models read the mirror in its place, so that what they record as seen is
what they read.
"""

from __future__ import annotations

from contextlib import suppress

from msgspec.structs import replace

from headwater.digests import digest
from headwater.engines.protocol import unless_refused
from headwater.engines.protocol.row_scanner import BUCKET, RowScanner, ranges
from headwater.records import ChangeLog, Copy, Mirror
from headwater.runner.job import Job
from headwater.runner.refresh.change_logs import apply_log, create_copy, write_log
from headwater.runner.tracking.outside_tables import Look, OutsideTable, bucket_digests, is_still
from headwater.runner.tracking.row_diffs import ADDRESS, RowDiffs
from headwater.warehouse.state.ledger import Transaction

_MOST_RANGES = 16
_FEW_ROWS = 10_000
"""Any change to a source of this size is logged."""


class _SourceMovedError(Exception):
    """The source was written, or its rows were moved, between the look and the copy."""


def current_mirror(job: Job, scanner: RowScanner, id_: str, table: OutsideTable, *, may_create: bool) -> Mirror | None:
    """Return a table's mirror, brought up to date, or None if the job has to go without."""
    tracker = job.context.tracker
    if id_ not in tracker.may_mirror or not (may_create or tracker.has_mirror(id_)):
        return None
    with tracker.turns[id_]:
        look = tracker.looks.at(job.session, table)
        series = f"{digest(id_, job.site, sorted(look.used.items()))}/{look.collations}"
        stored = next(reversed(tracker.mirrors(series)), None)
        if stored and stored.state == look.token:
            tracker.in_use.add(series)
            return stored
        # Other jobs may be reading it, as it was before a hook or a script wrote the source.
        if series in tracker.in_use or not (stored or may_create):
            return None
        tracker.in_use.add(series)
        with unless_refused(job.raise_if_cancelled), suppress(_SourceMovedError):
            return _Update(job, scanner, id_, series, table, look).of(stored)
    return None


def has_same_collations(series: str, other: str) -> bool:
    """Tell whether the texts in the mirrors of two series compare alike."""
    return series.partition("/")[2] == other.partition("/")[2]


class _Update:
    def __init__(self, job: Job, scanner: RowScanner, id_: str, series: str, table: OutsideTable, look: Look) -> None:
        self._job = job
        self._session = job.session
        self._scanner = scanner
        self._id = id_
        self._series = series
        self._table = table
        self._look = look
        self._name = job.session.name_at(table.location)
        self._diffs = RowDiffs(job.session, scanner, look.used)
        # A row that only moved to another bucket is logged too. It cancels out for readers.
        self._placed = RowDiffs(job.session, scanner, {**look.used, BUCKET: "integer"})

    def of(self, stored: Mirror | None) -> Mirror:
        job, tracker = self._job, self._job.context.tracker
        with job.transaction() as transaction:
            if self._look.is_marked:
                self._hold_source(stored)
            if stored and self._is_comparable(stored):
                changed = self._changed_buckets(stored)
                mirror, logs = self._as_looked(stored), [self._in_place(transaction, stored, changed)]
            else:
                changed, mirror, logs = [], self._anew(transaction), []
            self._require_as_looked(mirror, changed)
            made: dict[str, Copy] = {mirror.id: mirror, **{log.id: log for log in logs}}
            transaction.state.copies.put(made)
        tracker.copies.update(made)
        tracker.looks.remember(self._table, self._look)
        return mirror

    def _hold_source(self, stored: Mirror | None) -> None:
        """Take a snapshot in which the look holds for all that will be copied. A mirror has no marks to check it by."""
        self._scanner.hold_snapshot()
        self._scanner.prefer_indexes()
        is_partial = stored is not None and self._has_few_changes(stored)
        if not (
            stored and is_partial and is_still(self._look, self._session, self._table, self._changed_buckets(stored))
        ):
            self._look = self._job.context.tracker.looks.again(self._session, self._table, ())

    def _has_few_changes(self, stored: Mirror) -> bool:
        return stored.epoch == self._look.epoch and len(self._changed_buckets(stored)) * 2 < len(self._look.buckets)

    def _is_comparable(self, stored: Mirror) -> bool:
        look = self._look
        if self._scanner.address is None or stored.epoch != look.epoch:
            return False
        if look.rows <= _FEW_ROWS or self._has_few_changes(stored):
            return True
        # Many buckets differ both after a few scattered changes and after a reload. One of them tells which it was.
        middle = [sorted(look.buckets)[len(look.buckets) // 2]]
        old = f"(SELECT * FROM {self._session.qualify(stored.relation)} WHERE {_among(middle)})"
        return not self._diffs.mostly_differ(old, f"({self._rows(middle)})")

    def _require_as_looked(self, mirror: Mirror, buckets: list[int]) -> None:
        """Raise unless these buckets, or all if none is given, hold what the look found in the source's."""
        session, look = self._session, self._look
        if not look.is_marked:
            rows = f"{session.qualify(mirror.relation)} AS t WHERE {_among(buckets) if buckets else '1 = 1'}"
            query = f"SELECT {BUCKET}, count(*), {session.sum_of(self._diffs.hashed)} FROM {rows} GROUP BY {BUCKET}"
            wanted = {n: look.buckets[n] for n in buckets if n in look.buckets} if buckets else look.buckets
            if bucket_digests(session.query(query).rows) != wanted:
                raise _SourceMovedError

    def _anew(self, transaction: Transaction) -> Mirror:
        request = self._job.context.request
        relation, _ = create_copy(self._job, transaction, "mirror", self._rows(None))
        if self._look.rows > _FEW_ROWS:
            self._scanner.index_buckets(relation)
        blank = Mirror(
            id=relation.name,
            table=self._id,
            series=self._series,
            environment=request.environment,
            rows=0,
            relation=relation,
            state="",
            made_at=request.wall_time,
        )
        return self._as_looked(blank)

    def _in_place(self, transaction: Transaction, stored: Mirror, changed: list[int]) -> ChangeLog:
        scanner, name = self._scanner, self._session.qualify(stored.relation)
        old = f"(SELECT t.*, {scanner.address} AS {ADDRESS} FROM {name} AS t WHERE {_among(changed)})"
        changes = self._placed.changes(old, f"({self._rows(changed)})", has_addresses=True)
        states = stored.state, self._look.token
        log = write_log(self._job, transaction, changes, table=self._id, series=self._series, states=states)
        apply_log(self._job, scanner, log, stored.relation, list(self._placed.types))
        return log

    def _changed_buckets(self, stored: Mirror) -> list[int]:
        return sorted({bucket for bucket, _ in stored.buckets.items() ^ self._look.buckets.items()}) or [0]

    def _rows(self, buckets: list[int] | None) -> str:
        # A reader that only counts rows uses no column.
        items = self._diffs.items() or "1 AS headwater_row"
        if self._look.storage:
            return self._scanner.in_buckets(self._name, items, buckets)
        return f"SELECT {items}, 0 AS {BUCKET} FROM {self._name} AS t"

    def _as_looked(self, mirror: Mirror) -> Mirror:
        look = self._look
        return replace(mirror, state=look.token, rows=look.rows, buckets=look.buckets, epoch=look.epoch)


def _among(buckets: list[int]) -> str:
    """Return the condition on a mirror's rows. The ranges let an engine skip what lies between them."""
    within = " OR ".join(f"{BUCKET} BETWEEN {low} AND {high}" for low, high in ranges(buckets, _MOST_RANGES))
    return f"({within}) AND {BUCKET} IN ({', '.join(map(str, buckets))})"
