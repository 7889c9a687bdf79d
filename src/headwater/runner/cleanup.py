"""Drops what nothing needs any more. Nothing here can fail a run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from headwater.engines.protocol import ConnectionLostError, EngineError, Session
from headwater.errors import HeadwaterError, Problem
from headwater.planner.retention import garbage
from headwater.records import Records, Store, Version
from headwater.sql.names import Relation
from headwater.state.locks import Locks
from headwater.state.tables import State

RUNS_KEPT = 500
_DROPS_PER_TRANSACTION = 200

_Drop = tuple[str, Callable[[], None]]


def clean_up(session: Session, state: State, locks: Locks, records: Records, own_run: str) -> list[Problem]:
    """Call it under the project's lock, with the records as they are now. Returns a warning for each failed drop."""
    leases = state.leases.read()
    live = {run: lease for run, lease in leases.items() if run != own_run and locks.is_alive(run)}
    unneeded = garbage(records, {id_ for lease in live.values() for id_ in lease.needs})
    shown = {each.relation for publications in records.publications.values() for each in publications.values()}
    ours = own_objects(records)
    drops: list[_Drop] = [
        *((str(v.relation), partial(_drop_version, session, state, v, v.relation in shown)) for v in unneeded.versions),
        *((str(store.relation), partial(_drop_store, session, state, store)) for store in unneeded.stores),
        *(
            (f"{s.relation}.{name}", partial(_drop_column, session, state, s, name, ours))
            for s, name in unneeded.columns
        ),
    ]
    warnings = [
        warning
        for start in range(0, len(drops), _DROPS_PER_TRANSACTION)
        for warning in _attempt(session, drops[start : start + _DROPS_PER_TRANSACTION])
    ]
    stale_code = state.code.all_keys() - unneeded.needed_code
    old_runs = sorted(state.runs.all_keys())[:-RUNS_KEPT]
    dead = leases.keys() - live.keys() - {own_run}
    if dead or stale_code or old_runs:
        with session.transaction():
            state.leases.remove(dead)
            state.code.remove(stale_code)
            state.runs.remove(old_runs)
    return warnings


def own_objects(records: Records) -> frozenset[Relation]:
    published = (each.relation for publications in records.publications.values() for each in publications.values())
    return frozenset({*filter(None, published), *(version.relation for version in records.versions.values())})


def _attempt(session: Session, drops: Sequence[_Drop]) -> Iterator[Problem]:
    """All at once if that works, else one by one."""
    try:
        with session.transaction(patient=False):
            for _, drop in drops:
                drop()
    except ConnectionLostError:
        raise
    except (EngineError, HeadwaterError) as failure:
        if len(drops) == 1:
            reason = failure.message if isinstance(failure, EngineError) else failure.problems[0].message
            message = f"could not drop {drops[0][0]}, which is no longer needed: {reason}"
            yield Problem(message, hint="the next run tries again", severity="warning")
        else:
            for drop_ in drops:
                yield from _attempt(session, [drop_])


def _drop_version(session: Session, state: State, version: Version, is_shown: bool) -> None:
    if version.has_own_object and not is_shown:
        session.drop(version.relation, version.kind)
    state.versions.remove([version.id])


def _drop_store(session: Session, state: State, store: Store) -> None:
    session.drop(store.relation, "table")
    state.stores.remove([store.id])


def _drop_column(session: Session, state: State, store: Store, name: str, ours: frozenset[Relation]) -> None:
    current = state.stores.claim(store.id)
    if current and name in current.dropped:
        with session.altering(store.relation, ours.__contains__):
            session.execute(
                f"ALTER TABLE {session.qualify(store.relation)} DROP COLUMN IF EXISTS {session.quote(name)}"
            )
        types = {column: type_ for column, type_ in current.types.items() if column != name}
        state.revise_store(current, types=types, dropped=tuple(each for each in current.dropped if each != name))
