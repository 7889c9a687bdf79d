"""Finds the stored objects that nothing needs any more."""

from __future__ import annotations

from collections.abc import Collection
from graphlib import TopologicalSorter

from msgspec import Struct

from headwater.graph.graph import reachable
from headwater.records import PROD, Records, Store, Version


class Garbage(Struct, frozen=True):
    """What can be dropped, and the code that has to stay."""

    versions: list[Version]
    """Readers before what they read."""
    stores: list[Store]
    columns: list[tuple[Store, str]]
    """Columns that were dropped from a model and that no version shows."""
    needed_code: set[str]


def garbage(records: Records, leased: Collection[str]) -> Garbage:
    """Return what no environment, last release or live run needs. `leased` are the ids that live runs hold."""
    versions = records.versions
    shown = [publication for each in records.publications.values() for publication in each.values()]
    for environment in records.environments.values():
        earlier = filter(None, environment.release.before.values() if environment.release else ())
        # What stood under its published name itself cannot be gone back to.
        shown += (publication for publication in earlier if publication.kind == "view")

    def held_parents(id_: str) -> list[str]:
        return list(versions[id_].parents.values()) if id_ in versions and versions[id_].holds_parents else []

    needed = reachable({*leased, *(publication.version or "" for publication in shown)}, held_parents)
    kept = [version for version in versions.values() if version.id in needed]
    unneeded = {id_: held_parents(id_) for id_ in versions if id_ not in needed}
    order = [versions[id_] for id_ in TopologicalSorter(unneeded).static_order() if id_ in unneeded]
    needed.update(version.store for version in kept if version.store)
    stores = [
        store
        for store in records.stores.values()
        if store.id not in needed and (store.retired or store.environment not in {PROD, *records.environments})
    ]
    columns = [
        (store, column)
        for store in records.stores.values()
        for column in store.dropped
        if store.id in needed and store.id not in leased
        if not any(column in version.columns for version in kept if version.store == store.id and version.versioned)
    ]
    code = {*leased, *(version.code for version in kept), *(publication.code for publication in shown)}
    return Garbage(order[::-1], stores, columns, code)
