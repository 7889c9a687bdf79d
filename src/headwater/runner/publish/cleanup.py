"""Drops what nothing needs any more. Nothing here can fail a run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec import Struct

from headwater.engines.protocol import ConnectionLostError, EngineError, Session
from headwater.errors import HeadwaterError, Problem
from headwater.planner.publish.retention import garbage
from headwater.records import Copy, Lease, Records, Store, Version
from headwater.runner.working_tables import working_copy
from headwater.sql.names import ObjectKind, Relation, Site, among
from headwater.warehouse.dead_runs import run_mark
from headwater.warehouse.events import Notice
from headwater.warehouse.state.format import SCHEMA
from headwater.warehouse.state.ledger import Transaction
from headwater.warehouse.warehouse import Warehouse

_DROPS_PER_TRANSACTION = 200


class _Drop(Struct, frozen=True):
    relation: Relation
    carry_out: Callable[[Session, Transaction], None]
    record: Version | Store | Copy | None = None
    """What goes from the state with it."""
    column: str = ""
    """Set when only this goes."""


def lease_of(warehouse: Warehouse, run: str, needs: Collection[str], sites: Collection[Site]) -> Lease:
    """Return a run's lease, which keeps other runs' clean-up away from what it reads and makes."""
    apart = sorted(site for site in sites if not warehouse.commits_with_state(site))
    return Lease(run, (*needs, run_mark(run)), tuple(apart))


def clean_up(warehouse: Warehouse, records: Records, own_run: str, sparing: Collection[str] = ()) -> None:
    """Drop unneeded versions, stores and columns, and what dead runs left. `sparing` are ids to keep.

    Call it under the project's lock, with the records as they are now.
    """
    others = {
        key: lease for key, lease in records.leases.items() if key != own_run and not (lease.intent or lease.claim)
    }
    live = {key: lease for key, lease in others.items() if warehouse.is_running(lease)}
    stuck = warehouse.stuck.values()
    dead = {key: lease for key, lease in others.items() if key not in live and all(key != each.run for each in stuck)}
    intents = (lease for key, lease in records.leases.items() if lease.intent and key not in warehouse.stuck)
    if not all(map(warehouse.is_running, intents)):
        # A run died while this one went on. What it left is needed to finish its work.
        return
    leased = {id_ for lease in live.values() for id_ in lease.needs}.union(sparing)
    leased.update(*(each.spared(others.values()) for each in stuck))
    unneeded = garbage(records, leased)
    shown = {each.relation for publications in records.publications.values() for each in publications.values()}
    shown |= unneeded.needed_objects
    drops = [
        *(_object_drop(each, kind) for each, kind in _orphans(warehouse, records, dead, leased)),
        *(
            _object_drop(each.relation, each.kind if each.has_own_object and each.relation not in shown else None, each)
            for each in unneeded.versions
        ),
        *(_object_drop(store.relation, "table", store) for store in unneeded.stores),
        *(
            _object_drop(each.relation or Relation(SCHEMA, each.id), "table" if each.relation else None, each)
            for each in unneeded.copies
        ),
    ]
    by_site: dict[Site, list[_Drop]] = {}
    for drop in drops:
        by_site.setdefault(drop.relation.site, []).append(drop)
    batches = [
        each[start : start + _DROPS_PER_TRANSACTION]
        for each in by_site.values()
        for start in range(0, len(each), _DROPS_PER_TRANSACTION)
    ]
    dropping = partial(_drop_column, warehouse, own_objects(records), own_run)
    batches += [
        [_Drop(store.relation, partial(dropping, store, name), column=name)] for store, name in unneeded.columns
    ]
    warnings = [warning for batch in batches for warning in _attempt(warehouse, batch)]
    stale_code = warehouse.state.code.all_keys() - unneeded.needed_code
    unreachable = warehouse.listings.inventory().unreachable.keys() if dead else set()
    ended = [key for key, lease in dead.items() if not lease.sites or not (warnings or unreachable & set(lease.sites))]
    if ended or stale_code:
        with warehouse.ledger.state_transaction() as state:
            state.leases.remove(ended)
            state.code.remove(stale_code)
    warehouse.ledger.flush()
    warehouse.ledger.drop_spent_receipts(warehouse.engines.session)
    if not live and not warehouse.locks.has_company(records.leases):
        warehouse.ledger.backend.compact()
    for warning in warnings:
        warehouse.emit(Notice(warning))


def own_objects(records: Records) -> frozenset[Relation]:
    published = (each.relation for publications in records.publications.values() for each in publications.values())
    return frozenset({*filter(None, published), *(version.relation for version in records.versions.values())})


def _orphans(
    warehouse: Warehouse, records: Records, dead: dict[str, Lease], leased: set[str]
) -> list[tuple[Relation, ObjectKind]]:
    """Return the objects that dead runs made and did not get to record, views first."""
    sites = {site for lease in dead.values() for site in lease.sites}
    if not sites:
        return []
    for site in sites:
        warehouse.listings.forget(site)
    inventory = warehouse.listings.inventory(sites)
    ids = {id_ for lease in dead.values() for id_ in lease.needs} - leased
    known = set(map(inventory.key, records.relations()))
    unrecorded = ids - records.versions.keys() - records.stores.keys()
    found = [
        (relation, kind)
        for relation, kind in inventory.objects.items()
        if "__" in relation.name and relation not in known
        # Someone's copy of a stored table may have its name.
        if relation.own_name.rpartition("__")[2].lower() in (ids if relation.schema.startswith(SCHEMA) else unrecorded)
    ]
    return sorted(found, key=lambda pair: pair[1] == "table")


def _attempt(warehouse: Warehouse, drops: Sequence[_Drop]) -> Iterator[Problem]:
    """Make the drops, and yield a warning for each that fails.

    They go all at once if that works. Otherwise one by one, and again for as long as one that went may have held
    another.
    """
    failure = _failure(warehouse, drops)
    failures = [(drops[0], failure)] if failure and len(drops) == 1 else []
    left = drops if failure and not failures else ()
    while left:
        failures = [(drop, reason) for drop in left if (reason := _failure(warehouse, [drop]))]
        left = [drop for drop, _ in failures] if len(failures) < len(left) else ()
    for drop, reason in failures:
        name = f"{drop.relation}.{drop.column}" if drop.column else drop.relation
        message = f"could not drop {name}, which is no longer needed: {reason}"
        yield Problem(message, hint="the next run tries again", severity="warning")


def _failure(warehouse: Warehouse, drops: Sequence[_Drop]) -> str | None:
    site = drops[0].relation.site
    try:
        session = warehouse.engines.session(site)
        with warehouse.transaction(site, session, patient=False, can_wait=not drops[0].column) as change:
            if len(drops) > 1 and warehouse.engines.at(site).traits.has_costly_statements:
                _drop_at_once(warehouse, site, drops, change)
            else:
                for drop in drops:
                    drop.carry_out(session, change)
            # A statement for each record would read the whole table each time.
            for table, kind in (
                (change.state.versions, Version),
                (change.state.stores, Store),
                (change.state.copies, Copy),
            ):
                table.remove([drop.record.id for drop in drops if drop.record and type(drop.record) is kind])
    except ConnectionLostError:
        raise
    except (EngineError, HeadwaterError) as failure:
        return failure.message if isinstance(failure, EngineError) else failure.problems[0].message
    return None


def _drop_at_once(warehouse: Warehouse, site: Site, drops: Sequence[_Drop], change: Transaction) -> None:
    def on_another_session(drop: _Drop) -> None:
        with warehouse.engines.borrowed(site) as session:
            drop.carry_out(session, change)

    with ThreadPoolExecutor(warehouse.engines.at(site).threads) as pool:
        list(pool.map(on_another_session, drops))


def _object_drop(relation: Relation, kind: ObjectKind | None, record: Version | Store | Copy | None = None) -> _Drop:
    """Without a `kind`, only the record goes."""
    return _Drop(relation, lambda session, _: session.drop(relation, kind) if kind else None, record)


def _drop_column(
    warehouse: Warehouse,
    ours: frozenset[Relation],
    run: str,
    store: Store,
    name: str,
    session: Session,
    change: Transaction,
) -> None:
    current = change.state.stores.claim(store.id)
    if current and name in current.dropped:
        if name in (column.name for column in session.columns(store.relation)):
            with (
                working_copy(warehouse, session, change, current, run) as table,
                session.altering(table, among(ours, table.site)),
            ):
                session.drop_column(table, name)
        types = {column: type_ for column, type_ in current.types.items() if column != name}
        dropped = tuple(each for each in current.dropped if each != name)
        change.state.revise_store(current, types=types, dropped=dropped)
