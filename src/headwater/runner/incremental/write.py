"""Writes a table in place. Each batch commits with its record, or not at all."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from headwater.errors import Problem
from headwater.planner.incremental.renames import former_names
from headwater.planner.intervals.calendar import merged, without
from headwater.planner.intervals.write_log import last_write, with_write
from headwater.planner.plan import StoreWork
from headwater.project.templates.render import RunValues
from headwater.records import Append, Interval, Store
from headwater.runner.build import record
from headwater.runner.checks.verify import key_columns, verify
from headwater.runner.incremental import scd2
from headwater.runner.incremental.adopt import adopt
from headwater.runner.incremental.column_renames import moved_columns
from headwater.runner.incremental.incoming import AlreadyAppendedError, Incoming, spelled
from headwater.runner.incremental.purges import PurgedError, earliest_times
from headwater.runner.incremental.schema_changes import evolve, stored_types
from headwater.runner.incremental.stage import staged
from headwater.runner.incremental.strategies import apply_strategy
from headwater.runner.incremental.times import in_range
from headwater.runner.job import Job
from headwater.runner.model_rows import layout_of, result_of, subquery
from headwater.runner.working_tables import working_copy
from headwater.warehouse.events import BatchWritten, Notice
from headwater.warehouse.state.ledger import Transaction

_RUN_IDS_KEPT = 100
"""For each table, so that an orchestrator can retry an older tick after newer ones."""


def write(job: Job) -> None:
    work = job.step.work
    assert work is not None
    has_table = not work.is_new
    if work.copy_of or work.adopts:
        _start_from_rows(job, work)
        has_table = True
    waiting = deque(work.batches)
    while waiting:
        batch = waiting.popleft()
        try:
            _write_batch(job, work, batch, has_table=has_table, is_last=not waiting)
        except AlreadyAppendedError:
            _skip_append(job, work)
        except PurgedError as purged:
            if job.context.request.restates or batch is None:
                raise
            waiting.extendleft(reversed(without([batch], [purged.span])))
            _keep_purged(job, work, purged, is_last=not waiting)
        has_table = True
        job.context.emit(BatchWritten(job.node.name, max(len(work.batches) - len(waiting), 0), len(work.batches)))
    if not work.batches and not work.adopts:
        _shape_only(job, work, has_table=has_table)
    if work.has_new_version:
        _make_version(job)


def _store(job: Job) -> Store:
    assert job.outcome.store is not None
    return job.outcome.store


def _start_from_rows(job: Job, work: StoreWork) -> None:
    store = work.store
    with job.transaction() as change:
        change.made.append((store.relation, "table"))
        if work.copy_of:
            store = _copy(job, change, work.copy_of, replace(store, primary_key=()))
        else:
            store = adopt(job, work)
            verify(job, store.relation, job.values())
        job.seal(store.relation)
        change.state.stores.add({store.id: store})
    job.outcome.store = store


def _copy(job: Job, change: Transaction, original: Store, store: Store) -> Store:
    source = job.sessions.at(original.relation.site)
    query = f"SELECT * FROM {source.qualify(original.relation)}"
    if source is job.session:
        source.clone(original.relation, store.relation, layout_of(job, query))
    else:
        job.sessions.transfer(source, query, store.relation)
        store = replace(store, types=stored_types(job, store.relation), partition_by=(), cluster_by=())
    # Had the original been written meanwhile, the copy would hold rows that its record does not know.
    if not job.context.place.commits_with_state(original.relation.site):
        change.state.refuse_if_under_way(original)
    change.state.claim_store(original)
    return store


@contextmanager
def _writing(job: Job, store: Store, *, has_table: bool) -> Iterator[tuple[Transaction, Store]]:
    """A change, and the store with the table that it is to write."""
    with job.transaction() as change:
        if has_table:
            change.state.claim_store(store)
            place, run = job.context.place, job.context.request.nonce
            with working_copy(place, job.session, change, store, run, hides=job.node.guard.is_sealed) as table:
                yield change, replace(store, relation=table)
        else:
            change.state.stores.add({store.id: store})
            change.made.append((store.relation, "table"))
            yield change, store


def _write_batch(job: Job, work: StoreWork, batch: Interval | None, *, has_table: bool, is_last: bool) -> None:
    stored = _store(job)
    values = job.values(is_incremental=has_table and stored.writes > 0, batch=batch)
    with _writing(job, stored, has_table=has_table) as (change, store):
        if not has_table and (has_table := job.needs_table_first()):
            _create_empty(job, values)
        job.run_hooks(store.relation, values, before=True)
        store = moved_columns(job, store) if stored.types else store
        with staged(job, store, batch, is_incremental=values.is_incremental) as stage:
            if not has_table:
                _create_like(job, f"SELECT * FROM {stage}")
            incoming = Incoming(job, stage, evolve(job, work, store, stage), values, batch)
            store = _with_key_dropped(job, store)
            apply_strategy(job, store, incoming)
        append = _this_append(job, stored, incoming.digest) if incoming.digest else None
        job.run_hooks(store.relation, values, before=False)
        verify(job, store.relation, values, partial=work.is_new and not is_last)
        changes = _after_batch(job, work, store, batch, is_last=is_last)
        store = change.state.revise_store(stored, **changes, append=append, written_columns=tuple(incoming.columns))
    job.outcome.store, job.outcome.rows = store, (job.outcome.rows or 0) + incoming.rows
    job.outcome.intervals = tuple(merged([*job.outcome.intervals, *filter(None, [batch])]))


def _after_batch(
    job: Job, work: StoreWork, store: Store, batch: Interval | None, *, is_last: bool
) -> dict[str, object]:
    target = work.target
    changes: dict[str, object] = {
        "types": stored_types(job, store.relation),
        "primary_key": _declared_key(job, store),
        "writes": store.writes + 1,
        # A reader that another run builds between two batches must not pass for one built after the last.
        "stamp": target.stamp if is_last else f"{target.stamp}-{store.writes}",
        "intervals": tuple(merged([*store.intervals, *filter(None, [batch])])),
        "renamed": store.renamed,
        **{name: getattr(target, name) for name in ("history", "write", "starts_at", "last_write", "promotable")},
    }
    if batch:
        changes["earliest"] = earliest_times(job, store)
    if batch and target.write_log != work.store.write_log:
        # The planned number comes with the last batch, for the same reason as the stamp.
        planned = last_write(target.write_log)
        changes["write_log"] = target.write_log if is_last else with_write(store.write_log, planned - 1, [batch])
    return changes | (_taken_in(target) if is_last else {})


def _taken_in(target: Store) -> dict[str, object]:
    return {name: getattr(target, name) for name in ("inputs", "written_at", "as_of", "written_with", "writes_seen")}


def _this_append(job: Job, store: Store, digest: str) -> Append:
    request = job.context.request
    given_ids = store.append.given_ids if store.append else ()
    if request.run_id != request.nonce:
        given_ids = (*given_ids, request.run_id)[-_RUN_IDS_KEPT:]
    has_clock = bool(job.context.volatile.get(job.node.name))
    return Append(request.run_id, digest, given_ids=given_ids, at=request.now, has_clock=has_clock)


def _skip_append(job: Job, work: StoreWork) -> None:
    store = _store(job)
    with job.transaction() as change:
        change.state.claim_store(store)
        store = change.state.revise_store(store, stamp=work.target.stamp, **_taken_in(work.target))
    job.outcome.store, job.outcome.rows = store, 0
    if job.node.doubted_inputs and store.append and store.append.settled:
        job.outcome.reason = "it gives the rows of its last append, and nothing that it is known to use changed"
        return
    message = (
        f"{job.node.name} is not appended to: its rows are those of its last append, and no run has succeeded since"
    )
    job.context.emit(Notice(Problem(message, severity="warning", model=job.node.name)))
    job.outcome.reason = "an earlier attempt appended these rows already"


def _keep_purged(job: Job, work: StoreWork, purged: PurgedError, *, is_last: bool) -> None:
    """Count intervals as done that the sources no longer have. After a rollback, the undone table supplies them."""
    stored, check = _store(job), job.step.purge_check
    with _writing(job, stored, has_table=True) as (change, store):
        if check and check.rolled_back and purged.span[0] >= work.filled_until:
            _copy_intervals(job, check.rolled_back.store, store, purged.span)
        changes = _after_batch(job, work, store, purged.span, is_last=is_last)
        store = change.state.revise_store(stored, **changes)
    job.outcome.store = store
    message = f"{purged.problems[0].message}, so it keeps them as they are"
    job.context.emit(Notice(Problem(message, severity="warning", model=job.node.name)))


def _copy_intervals(job: Job, original: Store, store: Store, span: Interval) -> None:
    session, incremental = job.session, original.incremental
    assert incremental is not None
    time_column = spelled(job, incremental.time_column or "", list(original.types), "incremental", "time_column")
    shared = [name for name in store.types if name in original.types]
    items = ", ".join(f"CAST({session.quote(name)} AS {store.types[name]})" for name in shared)
    during = in_range(job, time_column, original.types[time_column], span)
    session.insert(store.relation, shared, f"SELECT {items} FROM {session.qualify(original.relation)} WHERE {during}")
    verify(job, store.relation, job.values(is_incremental=True, batch=span))


def _shape_only(job: Job, work: StoreWork, *, has_table: bool) -> None:
    """Give the table the columns of the new logic, so that readers can be built on it. No row is written."""
    store, calendar = _store(job), job.model.settings.incremental and job.calendar
    is_queried = job.model.language == "sql"
    if has_table and (
        store.environment != job.context.request.environment or not (is_queried or former_names(job.model, store.types))
    ):
        return
    values = job.values(is_incremental=has_table, batch=(calendar.start, calendar.boundary(1)) if calendar else None)
    with _writing(job, store, has_table=has_table) as (change, written):
        if not has_table:
            _create_empty(job, values)
        else:
            written = moved_columns(job, written)
        if has_table and is_queried:
            with result_of(job, written.relation, values) as query:
                evolve(job, work, written, f"(SELECT * FROM {subquery(query)} LIMIT 0) AS stage", has_rows=False)
        verify(job, written.relation, values)
        store = change.state.revise_store(store, types=stored_types(job, written.relation), renamed=written.renamed)
    job.outcome.store = store


def _create_empty(job: Job, values: RunValues) -> None:
    with result_of(job, _store(job).relation, values) as query:
        _create_like(job, query)


def _create_like(job: Job, query: str) -> None:
    relation = _store(job).relation
    job.session.create(relation, "table", f"SELECT * FROM {subquery(query)} LIMIT 0", layout_of(job, query))
    job.seal(relation)
    if job.model.settings.write.strategy == "scd2":
        scd2.add_columns(job, relation, adopted=False)


def _wanted_key(job: Job, store: Store) -> tuple[str, ...]:
    settings = job.model.settings
    declares = settings.primary_key and settings.write.strategy != "scd2" and job.traits.alters_keyed_tables
    return tuple(key_columns(job, store.relation)) if declares else ()


def _with_key_dropped(job: Job, store: Store) -> Store:
    if store.primary_key and store.primary_key != _wanted_key(job, store):
        job.session.drop_key(store.relation)
        return replace(store, primary_key=())
    return store


def _declared_key(job: Job, store: Store) -> tuple[str, ...]:
    wanted = _wanted_key(job, store)
    if wanted and not store.primary_key:
        job.session.declare_key(store.relation, wanted)
    return wanted


def _make_version(job: Job) -> None:
    """A view of the store with the query's columns first. Those that only older rows fill come last."""
    store, version, session = _store(job), job.step.version, job.session
    assert version is not None
    places = {column.name.lower(): place for place, column in enumerate(job.node.columns)}
    shown = sorted(set(store.types) - set(job.outcome.dropped), key=list(store.types).index)
    if not job.node.column("*"):
        shown.sort(key=lambda name: places.get(name.lower(), len(places)))
    with job.transaction(can_wait=True) as change:
        if version.has_own_object:
            change.made.append((version.relation, "view"))
            items = [f"{session.quote(name)} AS {session.quote(_as_readers_know_it(job, name))}" for name in shown]
            query = f"SELECT {', '.join(items)} FROM {session.qualify(store.relation)}"
            session.create(version.relation, "view", query)
            job.seal(version.relation)
        version = record(job, change, replace(version, columns=tuple(shown)))
    job.outcome.version = version


def _as_readers_know_it(job: Job, stored: str) -> str:
    column = job.node.column(stored)
    return column.name if column and job.traits.case_sensitive else stored
