"""Finds the changes that would lose rows which cannot be computed again."""

from __future__ import annotations

from headwater.planner.incremental.renames import former_names
from headwater.planner.model_inputs import ModelInputs
from headwater.records import Store
from headwater.sql.columns import ColumnMap
from headwater.sql.text import SqlError
from headwater.sql.types import as_listed, holds

NO_LONGER_HISTORY = "would no longer keep history, so its stored rows would be dropped"
_ADOPTED_ROWS = "would be built again from its sources, which drops the rows that it adopted"
ALLOW_LOSS = "if you mean to lose that data, select the model and add --allow-destructive"
KEEP_OR_ALLOW = f"keep the stored rows with `headwater plan --forward-only` or `forward_only: true`; {ALLOW_LOSS}"
ALLOW_OTHER_COLUMNS = (
    "undo the change, set `on_schema_change: add` (in a dbt project, `append_new_columns`), "
    "or start the table again with --full-refresh"
)


def ways_on(loss: str) -> str:
    """Return the hint that goes with the refusal of a loss."""
    return KEEP_OR_ALLOW if loss == _ADOPTED_ROWS else ALLOW_LOSS


def protection_refusal(loss: str) -> tuple[str, str]:
    return f"is protected, and {loss}", "if you mean it, release it without `protected: true` first"


def losses(inputs: ModelInputs, store: Store | None, *, stays_history: bool, is_kept: bool) -> tuple[str, ...]:
    """Say what the plan would cost a store. Each text follows the model's name in a message."""
    if store is None:
        return ()
    is_own = store.environment == inputs.request.environment
    if not store.history:
        if is_kept:
            return _lost_columns(inputs, store) if store.is_irreplaceable and is_own else ()
        return (_ADOPTED_ROWS,) if store.adopted and is_own else ()
    if inputs.node.name in inputs.request.adopt:
        return ("has history of its own, which the adopted table would replace",)
    if inputs.selected and inputs.request.full_refresh:
        return ("would lose its history to --full-refresh",) if is_own else ()
    was, now = store.write, inputs.model.settings.write
    found = []
    if not stays_history:
        found.append(NO_LONGER_HISTORY)
    elif was.strategy != now.strategy:
        found.append(f"changes its strategy from {was.strategy} to {now.strategy}")
    elif _has_other_key(inputs, store) and now.strategy not in ("append", "overwrite"):
        found.append(f"changes its key from ({', '.join(was.key)}) to ({', '.join(now.key)})")
    elif needs_new_table(inputs, store):
        found.append("changes how its rows are dated, so it would start again from nothing")
    return (*found, *(_lost_columns(inputs, store) if is_kept else ()))


def _lost_columns(inputs: ModelInputs, store: Store) -> tuple[str, ...]:
    moved = former_names(inputs.model, store.types)
    dropped = (name for name in dropped_columns(inputs, store) if name not in store.dropped and name not in moved)
    return (
        *(f"drops the column `{name}`" for name in dropped),
        *(f"narrows the column `{name}` from {old} to {new}" for name, old, new in _narrowed(inputs, store)),
    )


def _has_other_key(inputs: ModelInputs, store: Store) -> bool:
    """Whether the key differs from the stored one. A key whose columns were only renamed does not."""
    renamed = ColumnMap(store.renamed | former_names(inputs.model, store.types))
    was, now = (
        _folded(tuple(renamed.get(name, name) for name in write.key))
        for write in (store.write, inputs.model.settings.write)
    )
    return was != now


def needs_new_table(inputs: ModelInputs, store: Store) -> bool:
    """Whether the stored rows would be wrong under the model's present settings."""
    settings, was = inputs.model.settings, store.write
    now = settings.write
    if "scd2" in (was.strategy, now.strategy):
        dated = [(w.strategy, w.valid_from, w.valid_to) for w in (was, now)]
        if dated[0] != dated[1] or _has_other_key(inputs, store):
            return True
    if settings.incremental and store.starts_at and store.timezone != inputs.request.timezone:
        return True
    if store.starts_at and not settings.incremental and now.strategy in ("append", "overwrite"):
        return True
    # With no record of what was appended when, a backfill would append it all again.
    return now.strategy == "append" and settings.incremental is not None and store.starts_at is None


def dropped_columns(inputs: ModelInputs, store: Store) -> tuple[str, ...]:
    """Return the stored columns that readers are no longer to see."""
    if inputs.node.column("*"):
        return store.dropped
    drops = inputs.model.settings.on_schema_change == "all"
    gone = {*store.dropped, *former_names(inputs.model, store.types)}
    return tuple(name for name in store.types if (drops or name in gone) and not inputs.node.column(name))


def schema_refusal(inputs: ModelInputs) -> tuple[str, str] | None:
    """Refuse other columns under `on_schema_change: none`. Returns what is wrong and the cure."""
    before = inputs.before.fingerprints.columns if inputs.before else None
    if before is None or inputs.model.settings.on_schema_change != "none" or "*" in before or inputs.node.column("*"):
        return None
    renamed = former_names(inputs.model, before)
    stored = _folded(tuple(renamed.get(name, name) for name in before))
    if differing := stored ^ _folded(tuple(inputs.traced.fingerprints.columns)):
        what = (
            f"has `on_schema_change: none`, and its columns differ from the stored ones: {', '.join(sorted(differing))}"
        )
        return what, ALLOW_OTHER_COLUMNS
    return None


def _narrowed(inputs: ModelInputs, store: Store) -> list[tuple[str, str, str]]:
    """Return each stored column whose declared `type` is narrower, with its old and new types."""
    if inputs.has_same_code(inputs.before):
        return []
    columns = inputs.model.settings.columns
    declared = ColumnMap((name, _as_stored(inputs, column.type)) for name, column in columns.items() if column.type)
    return [
        (name, stored, wanted)
        for name, stored in store.types.items()
        if (wanted := declared.get(name)) and holds(stored, wanted) and not holds(wanted, stored)
    ]


def _as_stored(inputs: ModelInputs, type_: str) -> str:
    """Translate a declared type to the engine's dialect. One with no equal there is left for the build to refuse."""
    from headwater.sql.transpile.transpiler import transpile_type

    dialect = inputs.warehouse.inventory.rules_at(inputs.node.stored_at).dialect
    try:
        return as_listed(transpile_type(type_, inputs.model.dialect, dialect), dialect)
    except SqlError:
        return type_


def _folded(names: tuple[str, ...]) -> set[str]:
    return {name.lower() for name in names}
