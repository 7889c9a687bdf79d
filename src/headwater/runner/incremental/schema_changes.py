"""Fits a stored table to the columns that come in, as `on_schema_change` says."""

from __future__ import annotations

from headwater.engines.protocol import Column, ConnectionLostError, EngineError
from headwater.planner.incremental.renames import undeclared_rename
from headwater.planner.plan import StoreWork
from headwater.records import Store
from headwater.runner.incremental import scd2
from headwater.runner.incremental.column_renames import twins
from headwater.runner.job import Job
from headwater.runner.model_rows import declared_types
from headwater.runner.privacy.samples import is_private, sample_text
from headwater.sql.names import Relation, among
from headwater.sql.types import family, holds, places, widened


def stored_types(job: Job, table: Relation) -> dict[str, str]:
    return {column.name: column.type for column in job.session.columns(table) if column.name not in scd2.BOOKKEEPING}


def evolve(job: Job, work: StoreWork, store: Store, stage: str, *, has_rows: bool = True) -> dict[str, str]:
    """Alter the table. Returns each stored column that comes in, with the expression for it over `stage`.

    Without rows, only what readers need is done now; a type widens when the values arrive.
    """
    session, write = job.session, job.model.settings.write
    incoming = {column.name.lower(): column for column in session.describe(f"SELECT * FROM {stage}")}
    own = {write.valid_from.lower(), write.valid_to.lower()} if write.strategy == "scd2" else set()
    for name in own & incoming.keys():
        raise job.fault(
            f"`scd2` keeps the column `{name}` itself", "write", hint="rename it, or set `valid_from` and `valid_to`"
        )
    stored = {n.lower(): Column(n, t) for n, t in stored_types(job, store.relation).items() if n.lower() not in own}
    # A column under its other name gets the same values.
    copies = {
        twin.lower(): key
        for key in incoming.keys() & stored.keys()
        for twin in twins(store.renamed, stored[key].name)
        if twin.lower() not in incoming
    }
    _apply_policy(job, work, store, {key: column for key, column in stored.items() if key not in copies}, incoming)
    values, declared = {}, declared_types(job)
    for key, column in (incoming | {twin: incoming[key] for twin, key in copies.items()}).items():
        if key not in stored:
            session.add_column(store.relation, column)
        elif has_rows and _returns_empty(work, store, stored[key].name):
            session.update(store.relation, {stored[key].name: "NULL"}, "true")
        kept = stored.get(key, column)
        value = session.quote(column.name)
        if work.follows_sources and holds(column.type, "text") and family(kept.type) in ("integer", "decimal", "time"):
            # A source's codes have become text, which holds the stored ones too.
            _retype(job, store.relation, kept.name, column.type, using=session.quote(kept.name))
        elif kept.type != column.type and (has_rows or (key in declared and work.may_lose_data)):
            value = _reconciled(job, work, store.relation, kept, column, stage, is_declared=key in declared)
        values[kept.name] = value
    return values


def _returns_empty(work: StoreWork, store: Store, name: str) -> bool:
    """A column that was dropped starts afresh, unless a rollback has shown it again or it was only renamed."""
    return name in store.dropped and name not in work.shown_columns and not twins(store.renamed, name)


def _apply_policy(
    job: Job, work: StoreWork, store: Store, stored: dict[str, Column], incoming: dict[str, Column]
) -> None:
    policy = job.model.settings.on_schema_change
    missing = [c.name for key, c in stored.items() if key not in incoming and c.name not in job.outcome.dropped]
    new = [column.name for key, column in incoming.items() if key not in stored]
    leaving = [name for name in missing if name in (store.written_columns or store.types)]
    if job.node.column("*") and leaving and new and not work.may_lose_data:
        # Where lineage knows the columns, the planner has looked for this.
        message, hint = undeclared_rename(leaving, new)
        raise job.fault(f"it {message}", hint=hint)
    if policy == "all" and missing and not work.may_lose_data:
        hint = "if you mean to lose that data, select the model and add --allow-destructive"
        raise job.fault(f"it would drop the column `{missing[0]}`", "on_schema_change", hint=hint)
    dropped = (*job.outcome.dropped, *(missing if policy == "all" else ()))
    job.outcome.dropped = tuple(name for name in dropped if name.lower() not in incoming)
    if policy != "none":
        return
    differences = [f"`{name}` is missing" for name in missing]
    for key, column in incoming.items():
        if key not in stored:
            differences.append(f"`{column.name}` is new")
        elif stored[key].type != column.type:
            differences.append(f"`{column.name}` is {column.type}, and is stored as {stored[key].type}")
    if differences:
        message = f"its columns differ from the stored ones: {'; '.join(differences)}"
        raise job.fault(message, "on_schema_change", hint="undo the change, or set `on_schema_change: add`")


def _reconciled(
    job: Job, work: StoreWork, table: Relation, stored: Column, incoming: Column, stage: str, *, is_declared: bool
) -> str:
    """Settle on one type for a column, and return the incoming value in it."""
    session = job.session
    value = session.quote(incoming.name)
    if not is_declared and not _has_values(job, stage, value):
        # A bare NULL has whatever type the engine gives it, which says nothing.
        return f"CAST(NULL AS {stored.type})"
    name, stored_table = session.quote(stored.name), session.qualify(table)
    if not holds(stored.type, incoming.type) and not _has_values(job, stored_table, name):
        _retype(job, table, stored.name, incoming.type, using="NULL")
        return value
    common = widened(stored.type, incoming.type)
    turns_float = family(incoming.type) == "float" and family(stored.type) in ("integer", "decimal")
    # Where no type holds both, it is enough that the stored values fit.
    is_finer = turns_float or (
        family(stored.type) in ("integer", "decimal") and places(incoming.type) > places(stored.type)
    )
    type_ = incoming.type if is_declared or (is_finer and not common) else common or stored.type
    if type_ != stored.type:
        if not holds(type_, stored.type) and not work.may_lose_data:
            narrows = holds(stored.type, type_)
            lost = _changed_by_cast(job, stored_table, stored, type_)
            if narrows or lost is not None:
                message = f"the stored `{stored.name}` would go from {stored.type} to {type_}{lost or ''}"
                raise job.fault(
                    message, "columns", hint="keep the type, or select the model and add --allow-destructive"
                )
        _retype(job, table, stored.name, type_, using=name)
    fits = holds(type_, incoming.type) or holds(type_, "text")
    if not fits and (lost := _changed_by_cast(job, stage, incoming, type_)) is not None:
        message = f"`{stored.name}` is stored as {type_}, which cannot hold the new {incoming.type} values{lost}"
        raise job.fault(message, "columns", hint="cast them in the query, or give the column a `type` that holds both")
    return f"CAST({value} AS {type_})"


def _has_values(job: Job, rows: str, column: str) -> bool:
    return bool(job.session.query(f"SELECT 1 FROM {rows} WHERE {column} IS NOT NULL LIMIT 1").rows)


def _retype(job: Job, table: Relation, column: str, type_: str, *, using: str) -> None:
    with job.session.altering(table, among(job.context.ours, table.site)):
        job.session.retype(table, Column(column, type_), using)


def _changed_by_cast(job: Job, rows: str, column: Column, type_: str) -> str | None:
    """What shows that some values would not come back the same from another type; None if all would."""
    name = job.session.quote(column.name)
    there_and_back = job.session.comparable(f"CAST(CAST({name} AS {type_}) AS {column.type})", column.type)
    differing = (
        f"SELECT {name} FROM {rows} WHERE {there_and_back} IS DISTINCT FROM {job.session.comparable(name, column.type)}"
    )
    try:
        sample = sample_text(job, differing)
    except ConnectionLostError:
        raise
    except EngineError as failure:
        return "" if is_private(job, column.name) else f": {failure.message}"
    return f"\n{sample}" if sample else None
