"""Writes a table in place, one batch at a time.

A batch is one transaction: the hooks run, the query's rows are staged, the stored columns are fitted to them, the write
strategy is applied, the checks run, and the store's record is revised. So a batch and its record commit together or not
at all, and a killed run goes on with the next one. `draft` does that on engines without transactions too.
Readers see the table through a version, which is made last.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from headwater.compiler.model_sql import declared_types, subquery
from headwater.engines.edits import Insert
from headwater.engines.in_place import InPlaceSession
from headwater.errors import Problem
from headwater.planner.incremental.renames import former_names
from headwater.planner.intervals.calendar import Calendar, merged, without
from headwater.planner.intervals.write_log import last_write, with_write
from headwater.planner.steps import WriteStep
from headwater.project.templates.render import RunValues
from headwater.records import BOOKKEEPING, Append, Interval, Store
from headwater.runner.build import needs_table_first, record_version
from headwater.runner.checks.run import run_checks
from headwater.runner.draft import Draft, drafting
from headwater.runner.incremental import scd2
from headwater.runner.incremental.adopt import adopt
from headwater.runner.incremental.column_renames import move_renamed_columns
from headwater.runner.incremental.hooks import run_write_hooks
from headwater.runner.incremental.incoming import AlreadyAppendedError, Incoming
from headwater.runner.incremental.purges import PurgedError, PurgeGuard
from headwater.runner.incremental.schema_changes import SchemaChange, stored_types
from headwater.runner.incremental.stage import staged
from headwater.runner.incremental.strategies import apply_strategy
from headwater.runner.incremental.target import WriteTarget
from headwater.runner.incremental.times import in_range
from headwater.runner.indexes import create_indexes
from headwater.runner.job import Job
from headwater.runner.model_rows import key_among, layout_of, result_of
from headwater.runner.working_tables import layout_of_store
from headwater.sql.columns import ColumnMap
from headwater.warehouse.events import BatchWritten, Notice
from headwater.warehouse.state.ledger import Transaction

_RUN_IDS_KEPT = 100
"""For each table, so that an orchestrator can retry an older tick after newer ones."""


def write(job: Job, step: WriteStep) -> None:
    _Writer(job, step).write()


def _types_of(draft: Draft) -> dict[str, str]:
    return {column.name: column.type for column in draft.columns() if column.name not in BOOKKEEPING}


class _Writer:
    def __init__(self, job: Job, step: WriteStep) -> None:
        request, settings = job.context.request, step.model.settings
        self._job = job
        self._step = step
        self._work = step.work
        self._request = request
        self._settings = settings
        self._session = job.session
        self._has_table = not step.work.is_new
        self._calendar = Calendar(settings.incremental, request.timezone) if settings.incremental else None
        self._purges = PurgeGuard(step, self._calendar, request, job.sessions, job.errors) if self._calendar else None
        self._target = WriteTarget(
            node=step.node,
            settings=settings,
            work=step.work,
            request=request,
            session=job.session,
            sessions=job.sessions,
            site=job.site,
            errors=job.errors,
            volatile=job.context.volatile.get(step.name, frozenset()),
        )

    @property
    def _store(self) -> Store:
        """The store's record as of the last commit."""
        store = self._job.outcome.store or self._work.store
        return store if self._has_table else replace(store, guard=self._job.first_guard)

    def write(self) -> None:
        work = self._work
        if work.copy_of or work.adopts:
            self._start_from_rows()
        waiting = deque(work.batches)
        while waiting:
            batch = waiting.popleft()
            try:
                self._write_batch(batch, is_last=not waiting)
            except AlreadyAppendedError:
                self._skip_append()
            except PurgedError as purged:
                if self._request.restates or batch is None:
                    raise
                waiting.extendleft(reversed(without([batch], [purged.span])))
                self._keep_purged(purged, is_last=not waiting)
            self._has_table = True
            done = max(len(work.batches) - len(waiting), 0)
            self._job.context.emit(BatchWritten(self._step.name, done, len(work.batches)))
        if not work.batches and not work.adopts:
            self._fit_columns_only()
        if work.has_new_version:
            self._make_version()

    def _start_from_rows(self) -> None:
        """Create the table from the rows of another store, or of a table that is adopted."""
        job, work, store = self._job, self._work, self._store
        with job.transaction() as transaction:
            transaction.made.append((store.relation, "table"))
            if work.copy_of:
                store = self._copy(transaction, work.copy_of, replace(store, primary_key=()))
            elif work.adopts:
                store, job.outcome.rows = adopt(self._target, work.adopts)
                store = replace(store, guard=job.first_guard)
                run_checks(job, store.relation, job.values())
            job.seal(store.relation)
            self._index(store)
            transaction.state.stores.add({store.id: store})
        job.outcome.store, self._has_table = store, True

    def _copy(self, transaction: Transaction, original: Store, store: Store) -> Store:
        source = self._job.sessions.at(original.relation.site)
        query = f"SELECT * FROM {source.qualify(original.relation)}"
        if source is self._session:
            source.clone(original.relation, store.relation, layout_of(source, self._settings, query))
            store = replace(store, guard=self._job.seal_clone(store.relation, original.guard))
        else:
            self._job.sessions.transfer(source, query, store.relation)
            store = replace(store, types=stored_types(self._session, store.relation), partition_by=(), cluster_by=())
        # Had the original been written meanwhile, the copy would hold rows that its record does not know.
        if not self._job.context.warehouse.commits_with_state(original.relation.site):
            transaction.state.refuse_if_under_way(original)
        transaction.state.claim_store(original)
        return store

    @contextmanager
    def _writing(self) -> Iterator[Draft]:
        """Open a transaction on the store's table, which it is to create if there is none."""
        store, is_new = self._store, not self._has_table
        # A change of type makes the table anew on some engines, and so without its policies.
        is_unread = self._work.is_new and store.versioned and not self._job.node.guard.is_sealed
        with drafting(
            self._job, store.relation, layout_of_store(store), store.guard, is_new=is_new, is_unread=is_unread
        ) as draft:
            if is_new:
                draft.transaction.state.stores.add({store.id: store})
            else:
                draft.transaction.state.claim_store(store)
            yield draft
            if is_new:
                self._index(store)

    def _index(self, store: Store) -> None:
        """Index a table in the transaction that first fills it, so that no rows are stored that break an index."""
        if self._job.traits.has_indexes:
            create_indexes(self._job, store.relation)

    def _write_batch(self, batch: Interval | None, *, is_last: bool) -> None:
        job, step, before = self._job, self._step, self._store
        values = job.values(is_incremental=self._has_table and before.writes > 0, batch=batch)
        with self._writing() as draft:
            has_table = self._has_table
            if not has_table and (has_table := needs_table_first(step)):
                self._create_empty(values)
            run_write_hooks(job, step, draft, values, before=True)
            store = (
                move_renamed_columns(self._session, draft, step.node, step.model, before) if before.types else before
            )
            store = replace(store, relation=draft.readable())
            ways = {"is_incremental": values.is_incremental, "is_put_off": draft.is_put_off}
            with staged(job, self._target, store, batch, self._purges, **ways) as stage:
                if not has_table:
                    self._create_like(f"SELECT * FROM {stage}")
                condition = partial(job.sql.condition, values=values)
                fitted = self._fit_columns(draft, store, stage, has_rows=True)
                incoming = Incoming(self._target, draft, stage, fitted, condition)
                store = self._with_key_dropped(draft, store)
                apply_strategy(self._target, draft, store, incoming, condition, batch)
            is_append = self._settings.write.strategy == "append" and not self._settings.incremental
            append = self._this_append(before, incoming.digest) if is_append else None
            run_write_hooks(job, step, draft, values, before=False)
            run_checks(job, draft, values, partial=self._work.is_new and not is_last)
            changes = self._after_batch(draft, store, batch, is_last=is_last)
            columns = tuple(incoming.columns)
            store = draft.transaction.state.revise_store(before, **changes, append=append, written_columns=columns)
        job.outcome.store, job.outcome.rows = store, (job.outcome.rows or 0) + incoming.rows
        job.outcome.intervals = tuple(merged([*job.outcome.intervals, *filter(None, [batch])]))

    def _fit_columns(self, draft: Draft, store: Store, stage: str, *, has_rows: bool) -> dict[str, str]:
        """Alter the table for the staged columns. Returns each stored column that comes in, with its expression."""
        job, declared = self._job, declared_types(self._step.model, self._session.dialect)
        change = SchemaChange(self._target, store, stage, declared, job.context.ours, draft.alterable)
        job.outcome.dropped = change.dropped_columns(job.outcome.dropped)
        fitted = change.apply(has_rows=has_rows)
        job.guard_new_columns(draft.table, store, fitted)
        return fitted

    def _after_batch(self, draft: Draft, store: Store, batch: Interval | None, *, is_last: bool) -> dict[str, object]:
        """Return the fields of the store's record that a batch changes."""
        planned, done = self._work.target, self._calendar.ended([batch], self._request.now) if self._calendar else []
        changes: dict[str, object] = {
            "types": _types_of(draft),
            "primary_key": self._declared_key(draft, store),
            "writes": store.writes + 1,
            # A reader that another run builds between two batches must not pass for one built after the last.
            "stamp": planned.stamp if is_last else f"{planned.stamp}-{store.writes}",
            "intervals": tuple(merged([*store.intervals, *done])),
            "renamed": store.renamed,
            **{name: getattr(planned, name) for name in ("history", "write", "starts_at", "last_write", "promotable")},
        }
        if batch and self._purges:
            changes["earliest"] = self._purges.earliest_times(store)
        if batch and planned.write_log != self._work.store.write_log:
            # The planned number comes with the last batch, for the same reason as the stamp.
            earlier = last_write(planned.write_log) - 1
            changes["write_log"] = planned.write_log if is_last else with_write(store.write_log, earlier, [batch])
        return changes | (self._taken_in() if is_last else {})

    def _taken_in(self) -> dict[str, object]:
        """Return the fields that say which code and data the store is up to date with."""
        names = ("inputs", "written_at", "as_of", "written_with", "frozen_until", "writes_seen")
        return {name: getattr(self._work.target, name) for name in names}

    def _this_append(self, store: Store, digest: str) -> Append:
        request, given_ids = self._request, store.append.given_ids if store.append else ()
        if request.run_id != request.nonce:
            given_ids = (*given_ids, request.run_id)[-_RUN_IDS_KEPT:]
        has_clock = bool(self._target.volatile)
        return Append(request.run_id, digest, given_ids=given_ids, at=request.now, has_clock=has_clock)

    def _skip_append(self) -> None:
        """Record the store as up to date, though the rows were there already."""
        job, store = self._job, self._store
        with job.transaction() as transaction:
            transaction.state.claim_store(store)
            store = transaction.state.revise_store(store, stamp=self._work.target.stamp, **self._taken_in())
        job.outcome.store, job.outcome.rows = store, 0
        if store.append and store.append.settled:
            job.outcome.reason = "it gives the rows of its last append, and nothing that it is known to use changed"
            return
        what = "is not appended to: its rows are those of its last append, and no run has succeeded since"
        self._warn(f"{self._step.name} {what}")
        job.outcome.reason = "an earlier attempt appended these rows already"

    def _keep_purged(self, purged: PurgedError, *, is_last: bool) -> None:
        """Count intervals as done that the sources no longer have. After a rollback, the undone table supplies them."""
        before, check = self._store, self._step.purge_check
        with self._writing() as draft:
            if check and check.rolled_back and purged.span[0] >= self._work.filled_until:
                self._copy_intervals(check.rolled_back.store, draft, purged.span)
            changes = self._after_batch(draft, before, purged.span, is_last=is_last)
            store = draft.transaction.state.revise_store(before, **changes)
        self._job.outcome.store = store
        self._warn(f"{purged.problems[0].message}, so it keeps them as they are")

    def _copy_intervals(self, original: Store, draft: Draft, span: Interval) -> None:
        job, session, store, incremental = self._job, self._session, self._store, original.incremental
        assert incremental is not None
        assert self._calendar is not None
        dated = job.errors.column(incremental.time_column or "", original.types, "incremental", "time_column")
        shared = [name for name in store.types if name in original.types]
        items = ", ".join(
            f"CAST({session.quote(name)} AS {store.types[name]}) AS {session.quote(name)}" for name in shared
        )
        during = in_range(session, self._calendar, dated, original.types[dated], span)
        rows = f"SELECT {items} FROM {session.qualify(original.relation)} AS headwater_stored WHERE {during}"
        draft.edit(Insert(shared, rows))
        run_checks(job, draft, job.values(is_incremental=True, batch=span))

    def _warn(self, message: str) -> None:
        self._job.context.emit(Notice(Problem(message, severity="warning", model=self._step.name)))

    def _fit_columns_only(self) -> None:
        """Give the table the columns of the new logic, so that readers can be built on it. No row is written."""
        job, model, before, calendar = self._job, self._step.model, self._store, self._calendar
        is_own, is_query = before.environment == self._request.environment, model.language == "sql"
        if self._has_table and not (is_own and (is_query or former_names(model, before.types))):
            return
        first_interval = (calendar.start, calendar.boundary(1)) if calendar else None
        values = job.values(is_incremental=self._has_table, batch=first_interval)
        with self._writing() as draft:
            store = replace(before, relation=draft.table)
            if self._has_table:
                store = move_renamed_columns(self._session, draft, self._step.node, model, store)
            else:
                self._create_empty(values)
            if self._has_table and is_query:
                with result_of(job, store.relation, values) as query:
                    empty = subquery(f"SELECT * FROM {subquery(query)} LIMIT 0")
                    self._fit_columns(draft, store, empty, has_rows=False)
            run_checks(job, draft, values)
            store = draft.transaction.state.revise_store(before, types=_types_of(draft), renamed=store.renamed)
        job.outcome.store = store

    def _create_empty(self, values: RunValues) -> None:
        with result_of(self._job, self._store.relation, values) as query:
            self._create_like(query)

    def _create_like(self, query: str) -> None:
        session, table = self._session, self._store.relation
        layout = layout_of(session, self._settings, query)
        session.create(table, "table", f"SELECT * FROM {subquery(query)} LIMIT 0", layout)
        self._job.seal(table)
        if self._settings.write.strategy == "scd2":
            scd2.add_columns(session, self._settings.write, table, adopted=False)

    def _wanted_key(self, draft: Draft) -> tuple[str, ...]:
        """Return the primary key to declare to the engine, if it can still alter the table afterwards."""
        settings = self._settings
        declares = settings.primary_key and settings.write.strategy != "scd2" and self._job.traits.alters_keyed_tables
        return tuple(key_among(draft.columns(), settings, self._job.errors)) if declares else ()

    def _with_key_dropped(self, draft: Draft, store: Store) -> Store:
        """An engine that writes in place does not enforce a key, so that changes without a clone."""
        if store.primary_key and store.primary_key != self._wanted_key(draft):
            self._session.drop_key(draft.table)
            return replace(store, primary_key=())
        return store

    def _declared_key(self, draft: Draft, store: Store) -> tuple[str, ...]:
        wanted = self._wanted_key(draft)
        if wanted and not store.primary_key:
            if self._has_table and isinstance(self._session, InPlaceSession):
                # A clone has its original's key, and an attempt that failed may have declared one.
                self._session.drop_key(draft.table)
            self._session.declare_key(draft.table, wanted)
        return wanted

    def _make_version(self) -> None:
        """Make the view that readers use: the query's columns first, and then those that only older rows fill."""
        job, node, session, store, version = self._job, self._step.node, self._session, self._store, self._step.version
        shown = [name for name in store.types if name not in job.outcome.dropped]
        if not node.column("*"):
            order = ColumnMap((column.name, number) for number, column in enumerate(node.columns))
            shown.sort(key=lambda name: order.get(name, len(order)))
        with job.transaction(can_wait=True) as transaction:
            if version.has_own_object:
                transaction.made.append((version.relation, "view"))
                items = [f"{session.quote(name)} AS {session.quote(self._as_readers_know_it(name))}" for name in shown]
                query = f"SELECT {', '.join(items)} FROM {session.qualify(store.relation)}"
                session.create(version.relation, "view", query)
                job.seal(version.relation)
            version = record_version(job, transaction, replace(version, columns=tuple(shown)))
        job.outcome.version = version

    def _as_readers_know_it(self, stored: str) -> str:
        column = self._step.node.column(stored)
        return column.name if column and self._job.traits.case_sensitive else stored
