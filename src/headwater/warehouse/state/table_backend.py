"""Records in a table for each kind, on an engine with transactions."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from headwater.engines.protocol import Session
from headwater.records import Changes
from headwater.sql.names import Relation
from headwater.warehouse.state.backend import StateBackend
from headwater.warehouse.state.format import ADDED_IN, FORMAT, FORMAT_TABLE, SCHEMA, install, stored_format

_ROWS_PER_INSERT = 500


class TableBackend(StateBackend):
    """The state in its own tables. Writes join the session's open transaction, and threads take turns."""

    def __init__(self, session: Session, project: str) -> None:
        self._session = session
        self._project = session.literal(project)
        self._turn = threading.RLock()
        self._format: int | None = None

    def find(self, objects: Collection[Relation]) -> bool:
        with self._turn:
            self._format = self._format or stored_format(self._session, objects)
        return self._format is not None

    def install(self) -> None:
        if self._format != FORMAT:
            install(self._session)
            self._format = FORMAT

    def read(self, kind: str, keys: Collection[str] | None = None, mentioning: str | None = None) -> Mapping[str, str]:
        if not self._has_table(kind):
            return {}
        condition = self._condition(keys)
        if mentioning is not None:
            condition += f" AND position({self._session.literal(mentioning)} IN record) > 0"
        with self._turn:
            return dict(self._session.query(f'SELECT "key", record FROM {self._table(kind)} WHERE {condition}').rows)

    def read_all(self, kinds: Sequence[str]) -> list[Mapping[str, str]]:
        """Read several kinds in one statement, so that all are of one moment."""
        parts = (
            f'SELECT {place}, "key", record FROM {self._table(kind)} WHERE {self._condition(None)}'
            for place, kind in enumerate(kinds)
            if self._has_table(kind)
        )
        found: list[dict[str, str]] = [{} for _ in kinds]
        with self._turn:
            for place, key, record in self._session.query(" UNION ALL ".join(parts)).rows:
                found[place][key] = record
        return list(found)

    def _has_table(self, kind: str) -> bool:
        return kind not in ADDED_IN or ADDED_IN[kind] <= self._format_now()

    def _format_now(self) -> int:
        """Return the format. An older one is asked for again, since another run may have migrated it."""
        if self._format and self._format < FORMAT:
            self._format = stored_format(self._session, [FORMAT_TABLE])
        return self._format or FORMAT

    def keys(self, kind: str) -> set[str]:
        with self._turn:
            found = self._session.query(f'SELECT "key" FROM {self._table(kind)} WHERE {self._condition(None)}')
        return {key for (key,) in found.rows}

    def write(self, changes: Changes, *, all_new: bool = False) -> None:
        literal = self._session.literal
        for kind, records in changes.items():
            rows = [f"({self._project}, {literal(key)}, {literal(text)})" for key, text in records.items() if text]
            if records and not all_new:
                self._execute(f"DELETE FROM {self._table(kind)} WHERE {self._condition(records)}")
            for start in range(0, len(rows), _ROWS_PER_INSERT):
                values = ", ".join(rows[start : start + _ROWS_PER_INSERT])
                with self._turn:
                    self._session.send(f"INSERT INTO {self._table(kind)} VALUES {values}")

    def update(self, kind: str, key: str, text: str) -> None:
        self._set(kind, key, self._session.literal(text))

    def hold(self, kind: str, key: str) -> None:
        self._set(kind, key, "record")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._turn, self._session.transaction():
            yield

    def _set(self, kind: str, key: str, value: str) -> None:
        self._execute(f"UPDATE {self._table(kind)} SET record = {value} WHERE {self._condition([key])}")

    def _execute(self, sql: str) -> None:
        with self._turn:
            self._session.execute(sql)

    def _table(self, kind: str) -> str:
        return self._session.qualify(Relation(SCHEMA, kind))

    def _condition(self, keys: Collection[str] | None) -> str:
        if keys is None:
            return f"project = {self._project}"
        return f'project = {self._project} AND "key" IN ({", ".join(map(self._session.literal, keys)) or "NULL"})'
