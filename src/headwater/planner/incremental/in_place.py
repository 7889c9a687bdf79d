"""Decides for a table that is written in place: one that keeps history, or one that is built by interval."""

from __future__ import annotations

from msgspec.structs import replace

from headwater.digests import digest
from headwater.errors import did_you_mean
from headwater.graph.fingerprints import as_read
from headwater.planner.full_builds import MISSING
from headwater.planner.incremental.batches import Batches, batches_for, has_new_logic, is_built_on_doubt, may_be_retry
from headwater.planner.incremental.losses import dropped_columns, losses, needs_new_table, schema_refusal
from headwater.planner.incremental.renames import rename_refusal
from headwater.planner.intervals.calendar import LONG_AGO, Calendar, common, merged, without
from headwater.planner.intervals.write_log import WriteLog, last_write, with_write
from headwater.planner.model_inputs import Decision, Situation
from headwater.planner.names import new_id, stored_name
from headwater.planner.plan import StoreWork
from headwater.records import PROD, Fingerprints, Interval, Store, Version
from headwater.sql.access.rules import OPEN


def present_store(it: Situation) -> Store | None:
    """The store that holds the model's rows for this environment, published or left by an unfinished run."""
    warehouse, environment = it.warehouse, it.request.environment
    for name in filter(None, (it.node.name, it.model.former_name)):
        version = warehouse.version_of(warehouse.publication(name))
        stored = warehouse.records.stores.get(version.store or "") if version else None
        published = stored if stored and warehouse.inventory.kind_of(stored.relation) == "table" else None
        if published and published.environment == environment:
            return published
        # Rows that nobody has seen, written by code that was then changed, are no history yet.
        own = (
            store
            for store in warehouse.stores(name)
            if store.environment == environment and store.is_irreplaceable and not store.retired
            if store.released or store.written_with.same_as(it.traced.fingerprints)
        )
        if found := next(own, None) or published:
            return found
    return None


def decide(it: Situation) -> Decision:
    present = present_store(it)
    kept = _store_to_keep(it, present)
    goes_on = kept is not None and kept is present
    lost = losses(it, present, stays_history=it.model.keeps_history or _is_only_unguarded(it, present), is_kept=goes_on)
    store = kept or _new_store(it, present)
    batches = batches_for(it, store, is_new=kept is None, replaces=present is not None and present is not kept)
    work = _work(it, store, batches, is_new=kept is None)
    version, is_built = _version(it, work)
    is_busy = is_built or bool(work.batches) or work.is_new
    reason: str | None = batches.reason
    if is_built and not it.has_same_code(it.before) and not work.adopts:
        reason = None
    elif is_built and it.before and not it.current:
        reason = MISSING
    elif not is_busy and version != it.current:
        reason = f"built before, in {version.environment}"
    refusal = batches.refusal or _unknown_former_name(it, present)
    if present and not goes_on:
        refusal = refusal or _protection(it, present, lost)
    if kept:
        refusal = refusal or schema_refusal(it) or (rename_refusal(it, kept) if goes_on else None)
    return Decision(
        action="build" if is_busy else "keep" if version == it.current else "reuse",
        reason=reason,
        version=version,
        store=work.target,
        work=replace(work, has_new_version=is_built),
        keeps_table=goes_on
        and (store.history or work.target.history or it.request.forward_only or it.only_sources_changed),
        replaces=None if goes_on else present,
        losses=lost,
        refusal=refusal,
        notice=batches.notice,
    )


def _store_to_keep(it: Situation, present: Store | None) -> Store | None:
    if it.node.name in it.request.adopt or (it.selected and it.request.full_refresh):
        return None
    if it.model.keeps_history or _is_only_unguarded(it, present):
        return present if present and not needs_new_table(it, present) else None
    if present and not present.history:
        is_published = it.current is not None and it.current.store == present.id
        same_logic = it.has_same_code(it.current) if is_published else _stands_for_this_code(it, present)
        if same_logic or it.request.forward_only or (is_published and it.only_sources_changed):
            return present
    others = it.warehouse.stores(it.node.name)
    return next((s for s in others if _stands_for_this_code(it, s) and _may_take(it, s, present)), None)


def _is_only_unguarded(it: Situation, present: Store | None) -> bool:
    """A table by interval that loses `protected` or `forward_only` goes on with the rows that it has."""
    return bool(present and present.history and present.starts_at and present.write == it.model.settings.write)


def _stands_for_this_code(it: Situation, store: Store) -> bool:
    return not store.history and store.written_with.same_as(it.traced.fingerprints)


def _may_take(it: Situation, store: Store, present: Store | None) -> bool:
    """Whether a backfill made before can stand in for a new one."""
    environment = it.request.environment
    is_live_in_prod = store.environment == PROD != environment and not store.retired
    if present and present.last_write > store.created_at and not is_live_in_prod:
        return False
    if store.environment == environment:
        return True
    if not store.promotable or not store.versioned:
        return False
    if environment != PROD:
        return store.environment == PROD
    # Prod writes no table that is still another environment's, so this one must be whole as it is.
    assert it.model.settings.incremental is not None
    due = Calendar(it.model.settings.incremental, it.request.timezone).complete(it.request.now)
    needed = present.intervals if present and not it.request.takes_data else due
    is_ahead = bool(without(store.intervals, due))
    return not it.request.restates and not is_ahead and not without(common(needed, due), store.intervals)


def _new_store(it: Situation, replaced: Store | None = None) -> Store:
    request, model = it.request, it.model
    id_, history = new_id(request, model.name, "store"), model.keeps_history
    return Store(
        id=id_,
        model=model.name,
        relation=stored_name(
            it.node, id_, request.environment, it.warehouse.inventory, versioned=model.settings.versioned
        ),
        environment=request.environment,
        history=history,
        write=model.settings.write,
        versioned=model.settings.versioned,
        partition_by=model.settings.partition_by,
        cluster_by=model.settings.cluster_by,
        shown=Fingerprints(digest("history", id_)) if history else as_read(it.fresh),
        written_with=Fingerprints() if model.name in request.adopt else it.traced.fingerprints,
        timezone=request.timezone,
        created_at=request.wall_time,
        promotable=it.fresh.promotable and (request.is_prod or not (history or request.restates)),
        write_log=replaced.write_log if replaced else (),
        writes_seen=it.fresh.writes_seen,
    )


def _work(it: Situation, store: Store, batches: Batches, *, is_new: bool) -> StoreWork:
    request, settings = it.request, it.model.settings
    original = None
    stored = {name.lower() for name in store.types}
    grows = not it.has_same_code(it.current) and any(column.name.lower() not in stored for column in it.node.columns)
    is_borrowed = store.environment != request.environment
    takes_over = is_borrowed and request.is_prod
    # A table under a published name cannot move to another schema on every engine, so it is copied there.
    moves = store.versioned != settings.versioned or (not store.versioned and store.model != it.node.name)
    leaves = store.relation.site != it.node.stored_at
    if not is_new and (leaves or (not takes_over and ((batches.batches or grows) if is_borrowed else moves))):
        original, blank = store, _new_store(it)
        store = replace(
            store,
            id=blank.id,
            model=it.node.name,
            relation=blank.relation,
            environment=request.environment,
            versioned=settings.versioned,
            created_at=request.wall_time,
            promotable=request.is_prod,
            retired=False,
            released=False,
            revision=0,
            guard=OPEN if leaves else store.guard,
            append=None if is_borrowed else store.append,
        )
    target = store
    if store.environment == request.environment or takes_over:
        target = replace(
            store,
            model=it.node.name,
            environment=request.environment,
            history=it.model.keeps_history,
            write=settings.write,
            retired=False,
            released=True,
            dropped=dropped_columns(it, store),
            promotable=request.is_prod or (store.promotable and it.fresh.promotable),
            starts_at=settings.incremental and Calendar(settings.incremental, request.timezone).start,
            written_with=store.written_with if has_new_logic(it, store) else it.traced.fingerprints,
            protected=settings.protected,
            incremental=settings.incremental,
        )
    logged = (span for _, span in store.write_log if store.writes)
    filled_until = max((end for _, end in (*store.intervals, *logged)), default=LONG_AGO)
    filled = [batch for batch in batches.batches if batch]
    if batches.batches:
        target = replace(
            target,
            stamp=digest(request.nonce, it.node.name),
            written_at=request.now,
            as_of=it.fresh.as_of,
            written_with=it.traced.fingerprints,
            inputs=it.inputs,
            intervals=tuple(merged([*without(store.intervals, batches.outdated), *filled])),
            last_write=request.wall_time,
            write_log=_logged(it, store, filled),
            writes_seen=it.fresh.writes_seen if batches.catches_up else store.writes_seen,
        )
    again = common([*filled, *batches.outdated], store.intervals) if request.restates else []
    reopens = bool(again) and original is None
    if again:
        store = replace(store, intervals=tuple(without(store.intervals, again)), revision=store.revision + reopens)
    return StoreWork(
        store=store,
        reopens=reopens,
        is_new=is_new or original is not None,
        copy_of=original,
        adopts=request.adopt.get(it.node.name),
        batches=batches.batches,
        target=target,
        may_lose_data=it.may_lose_data,
        shown_columns=it.before.columns if it.before else (),
        filled_until=filled_until,
        may_repeat=may_be_retry(it, store) or is_built_on_doubt(it, store),
    )


def _logged(it: Situation, store: Store, filled: list[Interval]) -> WriteLog:
    """A backfill for new code is not logged: fingerprints tell which children it changes, and the rest are spared."""
    is_backfill = it.before is not None and not store.released and not it.request.full_refresh
    if not filled or is_backfill:
        return store.write_log
    # Two apart, so that the batches before the last can take the number in between.
    number = max(last_write(store.write_log) + 2, int(it.request.wall_time * 1000))
    return with_write(store.write_log, number, filled)


def _version(it: Situation, work: StoreWork) -> tuple[Version, bool]:
    """The version through which readers will see the store, and whether it has to be made."""
    store = work.target
    stands_itself = not store.versioned and store.environment == it.request.environment
    # Where lineage does not know the columns, any write may add one.
    if not (work.batches and it.node.column("*")):
        for version in filter(None, (it.current, *it.warehouse.versions(it.node.name))):
            if (
                version.store == store.id
                # Another environment's view of such a table would take the place of the table itself.
                and not (stands_itself and version.versioned)
                and it.has_same_code(version)
                and set(store.dropped).isdisjoint(version.columns)
            ):
                return version, False
    fresh = replace(it.fresh, store=store.id, inputs={}, promotable=store.promotable)
    if stands_itself:
        return replace(fresh, kind="table", relation=store.relation, versioned=False), True
    view = stored_name(it.node, fresh.id, it.request.environment, it.warehouse.inventory, versioned=True)
    return replace(fresh, kind="view", relation=view, versioned=True), True


def _protection(it: Situation, replaced: Store, lost: tuple[str, ...]) -> tuple[str, str] | None:
    """Refuse to put another table in the place of a protected one, whatever the flags."""
    if not it.model.settings.protected:
        return None
    hint = "remove `protected: true` if you mean it"
    if it.selected and it.request.full_refresh:
        return "is protected, so it cannot be built again from nothing", hint
    if replaced.environment == it.request.environment:
        return f"is protected, and {lost[0] if lost else 'would be built again from nothing'}", hint
    return None


def _unknown_former_name(it: Situation, present: Store | None) -> tuple[str, str] | None:
    """Once a misspelled `renamed_from` had started a new history, mending it would no longer move the old one."""
    former, warehouse = it.model.former_name, it.warehouse
    if former is None or present or warehouse.publication(former) or warehouse.publication(it.node.name):
        return None
    hint = did_you_mean(former, (store.model for store in warehouse.records.stores.values() if store.history))
    return (f"is `renamed_from` {former}, which this warehouse does not know", hint) if hint else None
