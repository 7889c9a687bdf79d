"""Refreshes a table for the affected keys only.

The model's own query runs over inputs that are cut down to those keys. Its rows are compared with the stored ones, and
the difference is logged for the table's readers. Then it is applied to the table itself, in the transaction that runs
the checks. If someone else can see that table, or the engine has no such transaction, a new one is made of the rows
that stay and the new ones.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from headwater.engines.protocol.row_scanner import RowScanner
from headwater.planner.steps import BuildStep
from headwater.records import ChangeLog, Version
from headwater.runner.build import build
from headwater.runner.checks.run import run_checks
from headwater.runner.job import Job
from headwater.runner.refresh.change_logs import apply_log, create_counted, write_log
from headwater.runner.refresh.inputs import TableInput
from headwater.runner.refresh.key_choice import best_key
from headwater.runner.refresh.key_indexes import index_routes
from headwater.runner.refresh.key_sets import KeySets
from headwater.runner.refresh.keyed_query import KeyedQuery
from headwater.runner.refresh.same_rows import with_object_of
from headwater.runner.tracking.row_diffs import ADDRESS, RowDiffs
from headwater.sql.quote import as_subquery
from headwater.warehouse.state.ledger import Transaction

_MOST_REDONE = 0.25
"""Beyond this share of its rows, a table is quicker to build whole."""
_OF_THE_ROWS = ("inputs", "basis", "rows", "key", "built_at", "as_of", "gaps", "writes_seen")


class _TooManyRowsError(Exception):
    """So many rows are affected that a full build is quicker."""


class _Redone(Struct, frozen=True):
    old: str
    new: str
    kept: str
    """A query for the stored rows that are not affected."""
    rows: int
    growth: int


class PartialRefresh:
    """One attempt. It changes nothing unless it succeeds."""

    def __init__(
        self, job: Job, step: BuildStep, scanner: RowScanner, query: KeyedQuery, inputs: Mapping[str, TableInput]
    ) -> None:
        assert step.refresh is not None
        assert step.refresh.previous is not None
        self._job = job
        self._session = job.session
        self._step = step
        self._scanner = scanner
        self._query = query
        self._previous = step.refresh.previous
        self._reads = {read: inputs[name] for read, name in query.flat.reads.items()}
        self._types = {column.name: column.type for column in job.session.columns(self._previous.relation)}
        self._diffs = RowDiffs(job.session, scanner, self._types)
        has_addresses = scanner.address and scanner.address not in map(str.lower, self._types)
        self._rewrites = step.refresh.rewrites if has_addresses and job.traits.has_transactions else ()

    def carry_out(self, version: Version, changes: Mapping[str, str], *, whatever_the_size: bool) -> bool:
        """Refresh the table as `version`, given the changed rows of some inputs. False if it has to be built whole."""
        job, previous, query = self._job, self._previous, self._query
        keys = query.keys_for(changes) if query.has_columns(self._types) else []
        if (key := best_key(keys, job, self._scanner, previous, self._types, self._reads)) is None:
            return False
        names = tuple(list(self._types)[place] for place in key.places)
        if self._rewrites:
            index_routes(job, self._scanner, previous, names, key, self._reads)
        most = None if whatever_the_size else int((previous.rows or 0) * _MOST_REDONE)
        redo = partial(self._redo, KeySets(job, key.routes, self._reads), changes, names, most)
        try:
            (self._in_place if self._rewrites else self._as_a_copy)(replace(version, key=names), redo)
        except _TooManyRowsError:
            return False
        return True

    def _redo(self, sets: KeySets, changes: Mapping[str, str], key: Sequence[str], most: int | None) -> _Redone:
        """Put the affected rows into two temporary tables: as they are stored, and as the query gives them now."""
        keys = sets.affected(changes, [self._types[name] for name in key])
        is_affected = sets.matches([f"t.{self._session.quote(name)}" for name in key], keys) if keys else "1 = 0"
        stored, items = self._session.qualify(self._previous.relation), self._diffs.items()
        addressed = f"{items}, {self._scanner.address} AS {ADDRESS}" if self._rewrites else items
        limit = "" if most is None else f" LIMIT {most + 1}"
        old, old_rows = self._stored("old", f"SELECT {addressed} FROM {stored} AS t WHERE {is_affected}{limit}")
        if most is not None and old_rows > most:
            raise _TooManyRowsError
        query = as_subquery(self._query.flat.over(sets.table_for)) if keys else old
        new, new_rows = self._stored("new", f"SELECT {items} FROM {query} AS t WHERE {is_affected}")
        kept = f"SELECT {items} FROM {stored} AS t WHERE NOT ({is_affected})"
        return _Redone(old, new, kept, max(old_rows, new_rows), new_rows - old_rows)

    def _stored(self, purpose: str, query: str) -> tuple[str, int]:
        table = self._job.sessions.scratch(purpose, self._job.site)
        return self._session.qualify(table), create_counted(self._job, table, query)

    def _log(self, transaction: Transaction, version: Version, redone: _Redone) -> ChangeLog:
        changes = self._diffs.changes(redone.old, redone.new, has_addresses=bool(self._rewrites))
        name, states = version.model, (self._previous.state, version.id)
        log = write_log(self._job, transaction, changes, table=name, series=name, states=states)
        transaction.state.copies.add({log.id: log})
        return log

    def _in_place(self, version: Version, redo: Callable[[], _Redone]) -> None:
        job, previous = self._job, self._previous
        with job.transaction() as transaction:
            # A write first, which keeps the engine from moving rows while their addresses are in use.
            self._session.delete(previous.relation, "1 = 0")
            self._scanner.prefer_indexes()
            log = self._log(transaction, version, redone := redo())
            apply_log(job, self._scanner, log, previous.relation, list(self._types))
            run_checks(job, previous.relation, job.values())
            rows = None if previous.rows is None else previous.rows + redone.growth
            version = replace(with_object_of(previous, version), same_rows_as="", rows=rows, key=version.key)
            # The versions that had the table have its new rows too, whether or not this one gets published.
            changed = {name: getattr(version, name) for name in _OF_THE_ROWS}
            versions = {each.id: replace(each, same_rows_as=version.id, **changed) for each in self._rewrites}
            transaction.state.versions.put(versions | {version.id: version})
        job.context.tracker.versions.update(versions)
        job.outcome.version, job.outcome.rows = version, version.rows
        self._done(log, redone)

    def _as_a_copy(self, version: Version, redo: Callable[[], _Redone]) -> None:
        redone, logs = redo(), list[ChangeLog]()

        def finish(transaction: Transaction, built: Version) -> Version:
            logs.append(self._log(transaction, built, redone))
            return built

        query = f"{redone.kept} UNION ALL SELECT {self._diffs.items()} FROM {redone.new}"
        build(self._job, replace(self._step, version=version), query=query, finish=finish)
        self._done(logs[0], redone)

    def _done(self, log: ChangeLog, redone: _Redone) -> None:
        self._job.context.tracker.copies[log.id] = log
        self._job.outcome.rows_redone = redone.rows
