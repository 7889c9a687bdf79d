"""Works out which writes a store is due: intervals in batches, or one write of everything."""

from __future__ import annotations

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from msgspec import Struct

from headwater.planner.full_builds import new_data
from headwater.planner.intervals.calendar import FOREVER, LONG_AGO, Calendar, common, has_ticked, merged, without
from headwater.planner.model_inputs import ModelInputs
from headwater.planner.upstream import moved_on
from headwater.project.model import Model
from headwater.project.settings.model import Incremental
from headwater.project.templates.render import PLACEHOLDER_INTERVAL, PLACEHOLDER_LAST
from headwater.records import Interval, Store

_NEVER_AGAIN = ("append", "scd2")
_RETRY_WINDOW = timedelta(minutes=10)


class Batches(Struct, frozen=True):
    """The writes that are due, and why. A batch of None is the one write of a model without intervals."""

    batches: tuple[Interval | None, ...]
    reason: str
    notice: str | None = None
    refusal: tuple[str, str] | None = None
    catches_up: bool = True
    """Whether they take in all that incremental models upstream have filled again."""
    outdated: tuple[Interval, ...] = ()
    """Done intervals that the batches make wrong, and that a later run has to do again."""
    ready: tuple[Interval, ...] = ()
    """The complete intervals that its parents have all their rows for."""


def may_redo(model: Model) -> bool:
    """Whether an interval of a model may be written a second time."""
    return not model.settings.protected and model.settings.write.strategy not in _NEVER_AGAIN


def frozen_until(inputs: ModelInputs, store: Store) -> datetime | None:
    """Return `Store.frozen_until`, moved on if this plan keeps the table under new logic, or takes its guard away."""
    has_new_logic = not (store.written_with.same_as(inputs.traced.fingerprints) or inputs.only_sources_changed)
    was_guarded = (store.protected and not inputs.model.settings.protected) or (
        store.history and not inputs.model.keeps_history
    )
    is_frozen = store.intervals and store.released and (has_new_logic or was_guarded)
    return store.intervals[-1][1] if is_frozen else store.frozen_until


def still_frozen_until(inputs: ModelInputs, store: Store, batches: Batches) -> datetime | None:
    """Return `frozen_until` as it is after these batches, whose intervals are then no longer of earlier logic."""
    frozen = common(store.intervals, [(LONG_AGO, frozen_until(inputs, store) or LONG_AGO)])
    left = without(frozen, merged(filter(None, batches.batches)))
    return left[-1][1] if left else None


def batches_for(inputs: ModelInputs, store: Store, *, is_new: bool, replaces: bool) -> Batches:
    """Return the writes that a store is due. `replaces` says that it takes the place of one that readers see now."""
    if inputs.node.name in inputs.request.adopt:
        return Batches((), f"adopted from {inputs.request.adopt[inputs.node.name]}")
    incremental = inputs.model.settings.incremental
    is_shown = inputs.current is not None and inputs.current.store == store.id
    is_own_backfill = (
        not store.history and not inputs.request.forward_only and store.environment == inputs.request.environment
    )
    # A backfill that is not published yet has to be finished, by a plan too.
    unfinished = is_new or (is_own_backfill and not is_shown)
    if not unfinished and not inputs.takes_data(store.written_at):
        return Batches((), "its schedule is not due" if inputs.request.takes_data else "nothing that it uses changed")
    if incremental:
        return _intervals(inputs, incremental, store, whole=replaces and inputs.request.is_prod)
    if is_new:
        return Batches((None,), "built again from nothing" if replaces else "first write")
    if store.append and inputs.request.run_id in (store.append.run_id, *store.append.given_ids):
        return Batches((), "it was appended to under this run id")
    reason = "forced" if inputs.forced else new_data(inputs, store.inputs)
    if has_new_logic(inputs, store):
        reason = reason or "first write with its new logic"
    return Batches((None,), reason) if reason else Batches((), "nothing that it uses changed")


def has_new_data(inputs: ModelInputs, store: Store) -> bool:
    """Whether this run brings data that the store's last write did not have."""
    return inputs.request.takes_data and new_data(inputs, store.inputs) is not None


def has_new_logic(inputs: ModelInputs, store: Store) -> bool:
    """Whether a table that keeps history was last written by other code. A source's new columns are not that."""
    last = inputs.before.fingerprints if inputs.before and inputs.only_sources_changed else inputs.traced.fingerprints
    return inputs.model.keeps_history and not any(map(store.written_with.same_as, (last, inputs.traced.fingerprints)))


def may_repeat_append(inputs: ModelInputs, store: Store) -> bool:
    """Whether an append that gives the same rows as the last one is that one again.

    It never is under a run id, on another day, or under another tick of the model's schedule. Otherwise it is if the
    last one's run did not succeed, or if the model runs only because something of it cannot be seen.
    """
    request, schedule, last = inputs.request, inputs.model.settings.schedule, store.append
    if last is None or request.run_id != request.nonce or last.run_id in last.given_ids:
        return False
    then, zone = last.at or store.written_at or request.now, ZoneInfo(request.timezone)
    if then.astimezone(zone).date() != request.now.astimezone(zone).date():
        return False
    if schedule and has_ticked(schedule, then, request.now, request.timezone):
        return False
    if last.settled:
        return _is_built_on_doubt(inputs, store)
    # While a neighbour keeps failing, nothing but time tells one snapshot of the same rows from the next.
    return not (last.failed and last.has_clock and not schedule and abs(request.now - then) >= _RETRY_WINDOW)


def _is_built_on_doubt(inputs: ModelInputs, store: Store) -> bool:
    doubted = inputs.node.doubted_inputs
    if not doubted or inputs.forced or has_new_logic(inputs, store):
        return False
    return doubted.issuperset(moved_on(store.inputs, inputs.stamps))


def reads_range(model: Model) -> bool:
    """Whether a query reads a range. One that does not takes its interval by the start, as `day = start_date` does."""
    sql = f"{model.sql}{model.incremental_sql}"
    names_an_end = any(str(end.date()) in sql for end in (PLACEHOLDER_INTERVAL[1], PLACEHOLDER_LAST))
    return model.language != "sql" or model.branches_on_time or names_an_end


def _intervals(inputs: ModelInputs, incremental: Incremental, store: Store, *, whole: bool) -> Batches:
    """Return the batches of an incremental model: what is missing, its lookback, and what is out of date.

    With `--start` or `--end` it is only that range, unless the table has to be `whole` because it replaces prod's.
    """
    request, settings = inputs.request, inputs.model.settings
    calendar = Calendar(incremental, request.timezone)
    due = calendar.complete(request.now)
    ready = without(due, calendar.covering([*inputs.fresh.gaps, (inputs.fresh.as_of or FOREVER, FOREVER)], request.now))
    missing = without(ready, store.intervals)
    redoes = may_redo(inputs.model)
    # What a table holds of earlier logic stays when a parent writes that time again. Only a range asks for it.
    frozen = [] if request.restates else [(LONG_AGO, frozen_until(inputs, store) or LONG_AGO)]
    rewritten = calendar.covering(inputs.rewritten(store.writes_seen), request.now) if redoes else []
    stale = without(common(rewritten, store.intervals), frozen)
    notice = refusal = None
    if request.restates and not whole:
        asked = common(
            ready, calendar.covering([(request.start or calendar.start, request.end or FOREVER)], request.now)
        )
        todo = common(asked, missing)
        if redoes:
            todo = asked
        elif asked != todo and settings.protected and inputs.named:
            refusal = "is protected, so no interval of it is done again", "remove `protected: true` if you mean it"
        elif asked != todo:
            why = (
                "it is protected" if settings.protected else f"`{settings.write.strategy}` would write their rows twice"
            )
            notice = f"{inputs.node.name} keeps the intervals that it has in that range: {why}"
    else:
        again = common(calendar.before(missing, incremental.lookback), ready) if not settings.protected else []
        todo = merged([*missing, *again, *common(stale, ready)])
    # Each interval of a model that reads its own table rests on the ones before.
    resting = [(todo[0][0], FOREVER)] if todo and redoes and inputs.model.reads_itself else []
    resting += common(stale, [(todo[0][0], FOREVER)]) if todo and request.restates else []
    later = without(common(resting, store.intervals), todo)
    if request.is_prod or not request.restates:
        todo, later = merged([*todo, *later]), []
    if incremental.include_current and ready == due and (todo or not store.writes or has_new_data(inputs, store)):
        todo = merged([*todo, *without(calendar.current(request.now), store.intervals)])
    if inputs.forced and not request.restates and not request.full_refresh:
        notice = f"--force does no interval of {inputs.node.name} again; --start and --end, or --full-refresh, do"
    if not todo:
        waits = bool(without(without(due, ready), store.intervals))
        return Batches(
            (), "waits for its parents" if waits else "no interval is due", notice, refusal, ready=tuple(ready)
        )
    count = sum(max(1, calendar.number(end) - calendar.number(start)) for start, end in todo)
    reason = f"{count} {incremental.every}{'s' * (count > 1)} {'asked for' if request.restates else 'due'}"
    # A batch sees only the stored rows before it, so a model that reads them takes one interval at a time.
    size = incremental.batch_size or (1 if inputs.model.reads_itself else None)
    batches = calendar.batches(todo, size, are_ranges=reads_range(inputs.model))
    return Batches(
        tuple(batches),
        reason,
        notice,
        refusal,
        catches_up=not without(stale, todo),
        outdated=tuple(later),
        ready=tuple(ready),
    )
