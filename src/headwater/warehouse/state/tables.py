"""One project's records, by kind."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from types import UnionType
from typing import Generic, TypeVar

import msgspec

from headwater.errors import HeadwaterError, error
from headwater.records import Code, Copy, Environment, Lease, Note, Publication, Records, Run, Store, Version
from headwater.warehouse.state.backend import StateBackend
from headwater.warehouse.state.format import SCHEMA

Record = TypeVar("Record")


class Table(Generic[Record]):
    """Records of one kind, by key."""

    def __init__(self, backend: StateBackend, name: str, kind: type[Record] | UnionType) -> None:
        self._backend = backend
        self.name = name
        self._kind = kind

    def read(self, keys: Collection[str] | None = None, *, mentioning: str | None = None) -> dict[str, Record]:
        return self.decoded(self._backend.read(self.name, keys, mentioning and _json(mentioning)))

    def decoded(self, texts: Mapping[str, str]) -> dict[str, Record]:
        decode = msgspec.json.Decoder(self._kind).decode
        try:
            return {key: decode(text) for key, text in texts.items()}
        except msgspec.DecodeError as failure:
            hint = "restore the table from a backup; nothing was changed"
            raise error(f"a record in {SCHEMA}.{self.name} cannot be read: {failure}", hint=hint) from None

    def all_keys(self) -> set[str]:
        return self._backend.keys(self.name)

    def add(self, records: Mapping[str, Record]) -> None:
        self._backend.write({self.name: {key: _json(record) for key, record in records.items()}}, all_new=True)

    def put(self, records: Mapping[str, Record]) -> None:
        self._backend.write({self.name: {key: _json(record) for key, record in records.items()}})

    def remove(self, keys: Collection[str]) -> None:
        self._backend.write({self.name: dict.fromkeys(keys)})

    def claim(self, key: str) -> Record | None:
        """Read a record, and keep other transactions from changing it until this one ends."""
        self._backend.hold(self.name, key)
        return self.read([key]).get(key)

    def update(self, key: str, record: Record) -> None:
        self._backend.update(self.name, key, _json(record))


class State:
    """The typed records of one project, over a backend."""

    def __init__(self, backend: StateBackend) -> None:
        self._backend = backend
        self.versions = Table(backend, "versions", Version)
        self.stores = Table(backend, "stores", Store)
        self.publications = Table(backend, "publications", Publication)
        self.environments = Table(backend, "environments", Environment)
        self.code = Table(backend, "code", Code)
        self.runs = Table(backend, "runs", Run)
        self.leases = Table(backend, "leases", Lease)
        self.copies: Table[Copy] = Table(backend, "copies", Copy)
        self.notes = Table(backend, "notes", Note)

    def records(self) -> Records:
        """Read all that a plan needs, as of one moment."""
        kinds = ("versions", "stores", "publications", "environments", "leases", "copies")
        versions, stores, shown, environments, leases, copies = self._backend.read_all(kinds)
        publications: dict[str, dict[str, Publication]] = {}
        for publication in self.publications.decoded(shown).values():
            publications.setdefault(publication.environment, {})[publication.model] = publication
        return Records(
            self.versions.decoded(versions),
            self.stores.decoded(stores),
            publications,
            self.environments.decoded(environments),
            self.leases.decoded(leases),
            self.copies.decoded(copies),
        )

    def publish(self, publications: Iterable[Publication]) -> None:
        self.publications.put({_key(each.environment, each.model): each for each in publications})

    def unpublish(self, environment: str, models: Iterable[str]) -> None:
        self.publications.remove([_key(environment, model) for model in models])

    def claim_store(self, store: Store) -> None:
        """Make sure that a store is still as it was read, and stays so until this transaction ends."""
        current = self.stores.claim(store.id)
        if current is None or current.revision != store.revision:
            raise _changed_meanwhile(store)

    def refuse_if_under_way(self, store: Store) -> None:
        """Raise if another run is writing a store. Where data commits ahead of its record, an intent tells."""
        intents = (lease.intent for lease in self.leases.read().values())
        if any(intent and store.id in intent.changes.get(self.stores.name, {}) for intent in intents):
            raise _changed_meanwhile(store)

    def revise_store(self, store: Store, **changes: object) -> Store:
        """Change the record of a store that is claimed."""
        revised = msgspec.structs.replace(store, revision=store.revision + 1, **changes)
        self.stores.update(store.id, revised)
        return revised


def _changed_meanwhile(store: Store) -> HeadwaterError:
    return error(f"another run changed {store.model} meanwhile", hint="nothing was written; run again")


def _key(environment: str, model: str) -> str:
    return f"{environment}/{model}"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
