"""Plans a table that is written in place: one that keeps history, or an incremental model.

First the store is chosen. A table with history always goes on in the one that it has. An incremental model does while
its code is the same; otherwise it takes over a backfill that was made before, or starts a new one. Then the batches
that are due are worked out, and the store's record as it will be afterwards. An environment that would write another's
store gets a copy first. Last comes the version, the view through which readers see the store.
"""

from __future__ import annotations

from datetime import datetime

from msgspec.structs import replace

from headwater.digests import digest
from headwater.errors import did_you_mean
from headwater.graph.fingerprints import as_read
from headwater.planner.full_builds import MISSING
from headwater.planner.incremental.batches import (
    Batches,
    batches_for,
    has_new_data,
    has_new_logic,
    may_repeat_append,
    still_frozen_until,
)
from headwater.planner.incremental.losses import dropped_columns, losses, needs_new_table, schema_refusal
from headwater.planner.incremental.purges import is_made_from_seeds
from headwater.planner.incremental.renames import rename_refusal
from headwater.planner.incremental.watch import has_blind_readers, watch_for
from headwater.planner.intervals.calendar import FOREVER, LONG_AGO, Calendar, common, merged, without
from headwater.planner.intervals.write_log import WriteLog, next_write, with_write
from headwater.planner.model_inputs import Decision, ModelInputs
from headwater.planner.names import new_id, stored_name
from headwater.planner.steps import StoreWork
from headwater.records import PROD, Fingerprints, Interval, Sight, Store, Version
from headwater.sql.access.rules import OPEN
from headwater.sql.columns import spellings


def present_store(inputs: ModelInputs) -> Store | None:
    """Return the store that holds the model's rows for this environment, published or left by an unfinished run."""
    warehouse, environment = inputs.warehouse, inputs.request.environment
    for name in filter(None, (inputs.node.name, inputs.model.former_name)):
        versions = (warehouse.version_of(each) for each in (warehouse.publication(name), warehouse.prod.get(name)))
        # Rows from one sample are never mixed with those of another, or of the whole.
        version = next((each for each in versions if not each or each.sample == inputs.fresh.sample), None)
        stored = warehouse.records.stores.get(version.store or "") if version else None
        published = stored if stored and warehouse.inventory.kind_of(stored.relation) == "table" else None
        if published and published.environment == environment:
            return published
        # Rows that nobody has seen, written by code that was then changed, are no history yet.
        own = (
            store
            for store in warehouse.stores(name)
            if store.environment == environment and store.is_irreplaceable and not store.retired
            if store.sample == inputs.fresh.sample
            if store.released or store.written_with.same_as(inputs.traced.fingerprints)
        )
        if found := next(own, None) or published:
            return found
    return None


def decide(inputs: ModelInputs) -> Decision:
    """Decide which store the model uses, what is written to it, and what would be lost."""
    present = present_store(inputs)
    kept = _store_to_keep(inputs, present)
    goes_on = kept is not None and kept is present
    lost = losses(
        inputs,
        present,
        stays_history=inputs.model.keeps_history or _is_only_unguarded(inputs, present),
        is_kept=goes_on,
    )
    store = kept or _new_store(inputs, present)
    batches = batches_for(inputs, store, is_new=kept is None, replaces=present is not None and present is not kept)
    work = _work(inputs, store, batches, is_new=kept is None)
    if present and present.is_outdated and not goes_on:
        work = _as_no_new_data(inputs, work, present)
    version, is_built = _version(inputs, work)
    is_busy = is_built or bool(work.batches or work.watch) or work.is_new
    reason: str | None = "looks for late rows" if work.watch and not work.batches else batches.reason
    if is_built and not inputs.has_same_code(inputs.before) and not work.adopts:
        reason = None
    elif is_built and inputs.before and not inputs.current:
        reason = MISSING
    elif not is_busy and version != inputs.current:
        reason = f"built before, in {version.environment}"
    refusal = batches.refusal or _unknown_former_name(inputs, present)
    if present and not goes_on:
        refusal = refusal or _protection(inputs, present, lost)
    if kept:
        refusal = refusal or schema_refusal(inputs) or (rename_refusal(inputs, kept) if goes_on else None)
    return Decision(
        action="build" if is_busy else "keep" if version == inputs.current else "reuse",
        reason=reason,
        version=version,
        store=work.target,
        work=replace(work, has_new_version=is_built),
        keeps_table=goes_on
        and (store.history or work.target.history or inputs.request.forward_only or inputs.only_sources_changed),
        replaces=None if goes_on else present,
        losses=lost,
        refusal=refusal,
        notice=batches.notice,
    )


def _store_to_keep(inputs: ModelInputs, present: Store | None) -> Store | None:
    """Return the existing store that the model goes on with, or None if it needs a new one."""
    if inputs.node.name in inputs.request.adopt or (inputs.selected and inputs.request.full_refresh):
        return None
    if inputs.model.keeps_history or _is_only_unguarded(inputs, present):
        return present if present and not needs_new_table(inputs, present) else None
    if present and not present.history:
        is_published = inputs.current is not None and inputs.current.store == present.id
        same_logic = inputs.has_same_code(inputs.current) if is_published else _stands_for_this_code(inputs, present)
        if same_logic or inputs.request.forward_only or (is_published and inputs.only_sources_changed):
            return present
    others = inputs.warehouse.stores(inputs.node.name)
    return next((s for s in others if _stands_for_this_code(inputs, s) and _may_take(inputs, s, present)), None)


def _is_only_unguarded(inputs: ModelInputs, present: Store | None) -> bool:
    """Whether an incremental model has just lost `protected` or `forward_only`. It keeps its rows then."""
    return bool(present and present.history and present.starts_at and present.write == inputs.model.settings.write)


def _stands_for_this_code(inputs: ModelInputs, store: Store) -> bool:
    return not store.history and store.written_with.same_as(inputs.traced.fingerprints)


def _may_take(inputs: ModelInputs, store: Store, present: Store | None) -> bool:
    """Whether a backfill made before can stand in for a new one."""
    environment = inputs.request.environment
    is_live_in_prod = store.environment == PROD != environment and not store.retired
    if present and present.last_write > store.created_at and not is_live_in_prod:
        return False
    if store.environment == environment:
        return True
    if not store.promotable or not store.versioned:
        return False
    if environment != PROD:
        return store.environment == PROD
    if store.places != inputs.fresh.places:
        return False
    # Prod writes no table that is still another environment's, so this one must be whole as it is.
    assert inputs.model.settings.incremental is not None
    if inputs.model.settings.incremental.include_current and has_new_data(inputs, store):
        return False
    due = Calendar(inputs.model.settings.incremental, inputs.request.timezone).complete(inputs.request.now)
    needed = present.intervals if present and not inputs.request.takes_data else due
    is_ahead = bool(without(store.intervals, due))
    return not inputs.request.restates and not is_ahead and not without(common(needed, due), store.intervals)


def _new_store(inputs: ModelInputs, replaced: Store | None = None) -> Store:
    request, model = inputs.request, inputs.model
    id_, history = new_id(request, model.name, "store"), model.keeps_history
    return Store(
        id=id_,
        model=model.name,
        relation=stored_name(
            inputs.node, id_, request.environment, inputs.warehouse.inventory, versioned=model.settings.versioned
        ),
        environment=request.environment,
        history=history,
        sample=inputs.fresh.sample,
        places=inputs.fresh.places,
        write=model.settings.write,
        versioned=model.settings.versioned,
        partition_by=model.settings.partition_by,
        cluster_by=model.settings.cluster_by,
        partitions=model.settings.partitions,
        shown=Fingerprints(digest("history", id_)) if history else as_read(inputs.fresh),
        written_with=Fingerprints() if model.name in request.adopt else inputs.traced.fingerprints,
        timezone=request.timezone,
        created_at=request.wall_time,
        promotable=inputs.fresh.promotable and (request.is_prod or not (history or request.restates)),
        write_log=replaced.write_log if replaced else (),
        writes_seen=inputs.fresh.writes_seen,
        sight=Sight() if model.settings.incremental and model.name not in request.adopt else None,
    )


def _work(inputs: ModelInputs, store: Store, batches: Batches, *, is_new: bool) -> StoreWork:
    """Work out what happens to a store: whether it is copied first, and its record before and after the batches."""
    request, settings = inputs.request, inputs.model.settings
    original, watch = None, watch_for(inputs, store, batches)
    stored = spellings(store.types)
    grows = not inputs.has_same_code(inputs.current) and any(
        column.name not in stored for column in inputs.node.columns
    )
    is_borrowed = store.environment != request.environment
    takes_over = is_borrowed and request.is_prod
    # A table under a published name cannot move to another schema on every engine, so it is copied there.
    moves = store.versioned != settings.versioned or (not store.versioned and store.model != inputs.node.name)
    leaves = store.relation.site != inputs.node.stored_at
    if not is_new and (leaves or (not takes_over and ((batches.batches or grows or watch) if is_borrowed else moves))):
        original, blank = store, _new_store(inputs)
        store = replace(
            store,
            id=blank.id,
            model=inputs.node.name,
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
            model=inputs.node.name,
            environment=request.environment,
            history=inputs.model.keeps_history,
            write=settings.write,
            retired=False,
            released=True,
            dropped=dropped_columns(inputs, store),
            promotable=request.is_prod
            or (store.promotable and inputs.fresh.promotable and store.places == inputs.fresh.places),
            starts_at=settings.incremental and Calendar(settings.incremental, request.timezone).start,
            written_with=store.written_with if has_new_logic(inputs, store) else inputs.traced.fingerprints,
            protected=settings.protected,
            incremental=settings.incremental,
            frozen_until=still_frozen_until(inputs, store, batches),
        )
    if watch and store.sight and not batches.batches:
        target = replace(target, sight=replace(store.sight, stamp=digest(request.nonce, inputs.node.name)))
    filled, filled_until = [batch for batch in batches.batches if batch], _filled_until(store)
    if batches.batches:
        calendar = settings.incremental and Calendar(settings.incremental, request.timezone)
        done = calendar.ended(filled, request.now) if calendar else []
        target = replace(
            target,
            stamp=digest(request.nonce, inputs.node.name),
            written_at=request.now,
            as_of=inputs.fresh.as_of,
            written_with=inputs.traced.fingerprints,
            inputs=inputs.stamps,
            intervals=tuple(merged([*without(store.intervals, batches.outdated), *done])),
            last_write=request.wall_time,
            write_log=_logged(inputs, store, filled),
            writes_seen=inputs.fresh.writes_seen if batches.catches_up else store.writes_seen,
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
        adopts=request.adopt.get(inputs.node.name),
        batches=batches.batches,
        target=target,
        may_lose_data=inputs.may_lose_data,
        shown_columns=inputs.before.columns if inputs.before else (),
        filled_until=filled_until,
        follows_sources=inputs.only_sources_changed and not inputs.has_same_code(inputs.before),
        is_translated=bool(batches.batches) and _is_translated(inputs),
        may_repeat=may_repeat_append(inputs, store),
        watch=watch,
    )


def _as_no_new_data(inputs: ModelInputs, work: StoreWork, replaced: Store) -> StoreWork:
    """Let a backfill that only an upgrade asks for keep the table's stamp, so that nothing downstream appends again.

    Other readers learn by the second stamp that it may have taken in late rows.
    """
    target = work.target
    if not work.batches or inputs.forced or target.intervals != replaced.intervals:
        return work
    sight = replace(target.sight, stamp=target.stamp) if work.watch and target.sight else target.sight
    return replace(work, target=replace(target, stamp=replaced.stamp, sight=sight))


def _is_translated(inputs: ModelInputs) -> bool:
    """Whether the model or one of its ancestors is written in another dialect than its engine's."""
    graph, node = inputs.plan_inputs.project, inputs.node
    # A rollback can bring back a model whose file is gone, and so may be its parents'.
    above = graph.ancestors(name for name in node.parents if name in graph.nodes)
    return any(each.externals.translation for each in (node, *map(graph.nodes.__getitem__, above)))


def _filled_until(store: Store) -> datetime:
    """Return the time before which the store may hold rows."""
    logged = [span for _, span in store.write_log if store.writes]
    if store.adopted and store.adopted_until is None and store.writes <= 1:
        return FOREVER
    # An adopted table's latest interval has rows, although it does not count as done until it is written again.
    return max([store.adopted_until or LONG_AGO, *(end for _, end in (*store.intervals, *logged))])


def _logged(inputs: ModelInputs, store: Store, filled: list[Interval]) -> WriteLog:
    """Return the store's write log after these batches.

    A backfill for new code is not logged: fingerprints tell which children it changes, and the rest are spared. But it
    takes in late rows too, so it is logged if there may be any and a child could not find them by itself.
    """
    is_backfill = inputs.before is not None and not store.released and not inputs.request.full_refresh
    if not filled or (is_backfill and not (_may_take_in_late_rows(inputs) and has_blind_readers(inputs))):
        return store.write_log
    return with_write(store.write_log, next_write(store.write_log, inputs.request.wall_time), filled)


def _may_take_in_late_rows(inputs: ModelInputs) -> bool:
    """Whether a backfill may read other rows than the table that it replaces did.

    That table's stamps are only those of its last write, so they cannot vouch for its older intervals.
    """
    graph = inputs.plan_inputs.project
    return not is_made_from_seeds(graph, graph.ancestors([inputs.node.name]))


def _version(inputs: ModelInputs, work: StoreWork) -> tuple[Version, bool]:
    """Return the version through which readers will see the store, and whether it has to be made."""
    store = work.target
    stands_itself = not store.versioned and store.environment == inputs.request.environment
    # Where lineage does not know the columns, any write may add one.
    # So may a corrected translation, since an engine names an unnamed column by its SQL.
    has_unnamed = work.is_translated and not all(map(str.isidentifier, store.types))
    if not (work.batches and (inputs.node.column("*") or has_unnamed)):
        for version in filter(None, (inputs.current, *inputs.warehouse.versions(inputs.node.name))):
            if (
                version.store == store.id
                # Another environment's view of such a table would take the place of the table itself.
                and not (stands_itself and version.versioned)
                and inputs.has_same_code(version)
                and set(store.dropped).isdisjoint(version.columns)
                and (version is inputs.current or store.types.keys() <= {*version.columns, *store.dropped})
            ):
                return version, False
    fresh = replace(inputs.fresh, store=store.id, inputs={}, promotable=store.promotable)
    if stands_itself:
        return replace(fresh, kind="table", relation=store.relation, versioned=False), True
    view = stored_name(inputs.node, fresh.id, inputs.request.environment, inputs.warehouse.inventory, versioned=True)
    return replace(fresh, kind="view", relation=view, versioned=True), True


def _protection(inputs: ModelInputs, replaced: Store, lost: tuple[str, ...]) -> tuple[str, str] | None:
    """Refuse to put another table in the place of a protected one, whatever the flags."""
    if not inputs.model.settings.protected:
        return None
    hint = "remove `protected: true` if you mean it"
    if inputs.selected and inputs.request.full_refresh:
        return "is protected, so it cannot be built again from nothing", hint
    if replaced.environment == inputs.request.environment:
        return f"is protected, and {lost[0] if lost else 'would be built again from nothing'}", hint
    return None


def _unknown_former_name(inputs: ModelInputs, present: Store | None) -> tuple[str, str] | None:
    """Refuse a `renamed_from` that looks misspelled. Once a new history had begun, it could not be mended."""
    former, warehouse = inputs.model.former_name, inputs.warehouse
    if former is None or present or warehouse.publication(former) or warehouse.publication(inputs.node.name):
        return None
    hint = did_you_mean(former, (store.model for store in warehouse.records.stores.values() if store.history))
    return (f"is `renamed_from` {former}, which this warehouse does not know", hint) if hint else None
