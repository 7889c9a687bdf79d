"""Plans the undoing of an environment's last release."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from headwater.errors import Problem, error
from headwater.planner.publish.access import after_rollback, same_table
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import Checkout, Publication


class Rollback(Struct, frozen=True):
    """The publications to restore and to remove, and the models that `run` holds afterwards."""

    restored: tuple[Publication, ...]
    removed: tuple[str, ...]
    held: dict[str, str]
    notices: tuple[Problem, ...]
    checkout: Checkout | None
    """The one from before the release."""
    behind: tuple[str, ...] = ()
    """The readers that have no earlier version, but the same code as before: they are built on what is restored."""


def plan_rollback(warehouse: WarehouseState) -> Rollback:
    """Return what a rollback does, or what a killed one has left. Raises if no release can be undone, even in part."""
    name = warehouse.environment
    environment = warehouse.records.environments.get(name)
    if environment and environment.release is None and environment.behind:
        return Rollback((), (), environment.held, (), environment.checkout, environment.behind)
    if environment is None or environment.release is None:
        hint = "only the last release can be undone, and the first has none before it"
        raise error(f"{name} has no earlier release to go back to", hint=hint)
    release = environment.release
    restored, removed, stuck = [], [], {}
    for model, before in release.before.items():
        now = warehouse.own.get(model)
        # Exported files stay as they are, so the next run has to know what they hold.
        before = before and replace(before, exported=now.exported if now else {})
        if before and (today := same_table(warehouse.records, warehouse.own, before)):
            before = replace(before, guard=after_rollback(before, today, warehouse.records))
        if before is None:
            removed += [model] if now else []
        elif before != now and (reason := _why_not(warehouse, before, now)):
            stuck[model] = reason
        elif before != now:
            restored.append(before)
    if release.after.keys() <= stuck.keys():
        model = min(release.after)
        raise error(f"cannot roll back {model}: {stuck[model]}", hint="restore its old file, and run")
    held = {model: code for model, code in release.after.items() if model not in stuck}
    readers = warehouse.readers(held)
    behind = tuple(
        model
        for model in stuck
        if model in readers and model not in release.after
        if (version := warehouse.readable(model)) and not version.store
    )
    notices = tuple(stays(model, reason) for model, reason in stuck.items() if model not in behind)
    return Rollback(tuple(restored), tuple(removed), environment.held | held, notices, release.checkout_before, behind)


def stays(model: str, reason: str) -> Problem:
    """Return the warning for a model that a rollback leaves."""
    return Problem(f"{model} stays as it is: {reason}", severity="warning")


def _why_not(warehouse: WarehouseState, before: Publication, now: Publication | None) -> str | None:
    """Say why a model cannot go back to its earlier publication, or return None."""
    if before.version is None:
        return None
    version, shown = warehouse.version_of(before), warehouse.version_of(now)
    store = warehouse.records.stores.get(shown.store or "") if shown else None
    if before.kind != "view" and now and before.version != now.version:
        return "a materialized view, or a table with `versioned: false`, keeps no earlier version"
    if version is None or not warehouse.is_intact(version):
        return "its earlier version is gone, or rests on a table with `versioned: false`"
    own_history = store and store.history and store.environment == warehouse.environment
    if store and own_history and version.store != store.id and (version.store or not store.versioned):
        return "the release gave it a new table, which holds history of its own by now"
    if before.relation and warehouse.is_foreign(before.relation):
        return f"something else has the name {before.relation} now"
    return None
