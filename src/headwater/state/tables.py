"""One project's rows in the state's tables."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Generic, TypeVar

import msgspec

from headwater.engines.protocol import Session
from headwater.errors import error
from headwater.records import Code, Environment, Lease, Publication, Records, Run, Store, Version
from headwater.sql.names import Relation
from headwater.state.layout import SCHEMA

Record = TypeVar("Record")

_ROWS_PER_INSERT = 500


class Table(Generic[Record]):
    """Records of one kind, by key. Writes join the session's open transaction."""

    def __init__(self, session: Session, project: str, name: str, kind: type[Record]) -> None:
        self._session = session
        self._name = session.qualify(Relation(SCHEMA, name))
        self._project = session.literal(project)
        self._kind = kind

    def read(self, keys: Collection[str] | None = None, *, mentioning: str | None = None) -> dict[str, Record]:
        condition = self._condition(keys)
        if mentioning is not None:
            condition += f" AND position({self._session.literal(_json(mentioning))} IN record) > 0"
        decode = msgspec.json.Decoder(self._kind).decode
        found = self._session.query(f'SELECT "key", record FROM {self._name} WHERE {condition}')
        try:
            return {key: decode(record) for key, record in found.rows}
        except msgspec.DecodeError as failure:
            hint = "restore the table from a backup; nothing was changed"
            raise error(f"a record in {self._name} cannot be read: {failure}", hint=hint) from None

    def all_keys(self) -> set[str]:
        found = self._session.query(f'SELECT "key" FROM {self._name} WHERE project = {self._project}')
        return {key for (key,) in found.rows}

    def add(self, records: Mapping[str, Record]) -> None:
        literal = self._session.literal
        rows = [f"({self._project}, {literal(key)}, {literal(_json(record))})" for key, record in records.items()]
        for start in range(0, len(rows), _ROWS_PER_INSERT):
            self._session.execute(
                f"INSERT INTO {self._name} VALUES {', '.join(rows[start : start + _ROWS_PER_INSERT])}"
            )

    def put(self, records: Mapping[str, Record]) -> None:
        self.remove(records)
        self.add(records)

    def remove(self, keys: Collection[str]) -> None:
        if keys:
            self._session.execute(f"DELETE FROM {self._name} WHERE {self._condition(keys)}")

    def claim(self, key: str) -> Record | None:
        """Read a record, and keep other transactions from changing it until this one ends."""
        self._session.execute(f"UPDATE {self._name} SET record = record WHERE {self._condition([key])}")
        return self.read([key]).get(key)

    def update(self, key: str, record: Record) -> None:
        value = self._session.literal(_json(record))
        self._session.execute(f"UPDATE {self._name} SET record = {value} WHERE {self._condition([key])}")

    def _condition(self, keys: Iterable[str] | None) -> str:
        if keys is None:
            return f"project = {self._project}"
        return f'project = {self._project} AND "key" IN ({", ".join(map(self._session.literal, keys)) or "NULL"})'


class State:
    """A project's state, through one session."""

    def __init__(self, session: Session, project: str) -> None:
        self.versions = Table(session, project, "versions", Version)
        self.stores = Table(session, project, "stores", Store)
        self.publications = Table(session, project, "publications", Publication)
        self.environments = Table(session, project, "environments", Environment)
        self.code = Table(session, project, "code", Code)
        self.runs = Table(session, project, "runs", Run)
        self.leases = Table(session, project, "leases", Lease)

    def records(self) -> Records:
        publications: dict[str, dict[str, Publication]] = {}
        for publication in self.publications.read().values():
            publications.setdefault(publication.environment, {})[publication.model] = publication
        return Records(self.versions.read(), self.stores.read(), publications, self.environments.read())

    def publish(self, publications: Iterable[Publication]) -> None:
        self.publications.put({_key(each.environment, each.model): each for each in publications})

    def unpublish(self, environment: str, models: Iterable[str]) -> None:
        self.publications.remove([_key(environment, model) for model in models])

    def claim_store(self, store: Store) -> None:
        """Make sure that a store is still as it was read, and stays so until this transaction ends."""
        current = self.stores.claim(store.id)
        if current is None or current.revision != store.revision:
            raise error(f"another run changed {store.model} meanwhile", hint="nothing was written; run again")

    def revise_store(self, store: Store, **changes: object) -> Store:
        """Change the record of a store that is claimed."""
        revised = msgspec.structs.replace(store, revision=store.revision + 1, **changes)
        self.stores.update(store.id, revised)
        return revised


def _key(environment: str, model: str) -> str:
    return f"{environment}/{model}"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
