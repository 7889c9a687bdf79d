"""Changes data and its records as one, wherever each of them is.

Where both are on one engine with transactions, they commit together. Anywhere else the records follow the data, and the
change is noted first as an intent, which the next run finishes if this one cannot:

- On an engine with transactions, a receipt commits with the data, and the intent holds only if that is there.
- On one without, what readers could notice is put off until the intent is noted, as actions that are safe to repeat.
"""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from headwater.engines.protocol import EngineError, Session
from headwater.records import Action, Changes, Intent, Lease
from headwater.sql.names import ObjectKind, Relation, Site
from headwater.warehouse.state.backend import Pending, StateBackend
from headwater.warehouse.state.format import SCHEMA
from headwater.warehouse.state.table_backend import TableBackend
from headwater.warehouse.state.tables import State

RECEIPTS = Relation(SCHEMA, "receipts")
_LONGEST_DELAY = 15.0
"""Seconds of finished builds that a kill may cost."""

Perform = Callable[[Session, Intent], tuple[Changes, list[EngineError]]]
"""Gives those of the changes that hold, and what the engine refused."""


class Transaction:
    """What a change of objects does besides running statements: its records, and the actions that it puts off."""

    def __init__(self, backend: StateBackend) -> None:
        self.state = State(backend)
        self.stages: list[tuple[Action, ...]] = []
        self.made: list[tuple[Relation, ObjectKind]] = []
        """What to drop if the block fails and there is no transaction to undo it."""

    def afterwards(self, *actions: Action) -> None:
        """Put off actions until the intent is noted. They are independent, and follow those given before."""
        self.stages += [actions] if actions else []


class Ledger:
    """Offers the three ways to change objects and records as one."""

    def __init__(self, backend: StateBackend, project: str, perform: Perform) -> None:
        self.backend = backend
        self.state = State(backend)
        self.run = ""
        """The run that holds a lease. Without one, changes are made under the project's lock."""
        self._project = project
        self._perform = perform
        self._turn = threading.RLock()
        self._delayed = Pending(backend)
        self._delayed_since = time.monotonic()

    @contextmanager
    def state_transaction(self) -> Iterator[State]:
        """Change records alone."""
        if isinstance(self.backend, TableBackend):
            self.flush()
            with self.backend.transaction():
                yield self.state
        else:
            pending = Pending(self.backend)
            yield State(pending)
            self._apply(pending.changes)

    @contextmanager
    def together(self, session: Session, *, patient: bool) -> Iterator[Transaction]:
        """Commit objects and records in one transaction, on a session that reaches the state's own tables."""
        with session.transaction(patient=patient):
            yield Transaction(TableBackend(session, self._project))

    @contextmanager
    def with_receipt(self, session: Session, site: Site, *, patient: bool, can_wait: bool) -> Iterator[Transaction]:
        """Note an intent, commit the objects with a receipt, and then write the records."""
        pending, key = Pending(self.backend), None
        with session.transaction(patient=patient):
            yield Transaction(pending)
            if pending.changes and not can_wait:
                key = secrets.token_hex(8)
                # First, so that whoever finds the intent can wait for this transaction to end.
                values = ", ".join(map(session.literal, (self._project, key)))
                session.execute(f"INSERT INTO {session.qualify(RECEIPTS)} VALUES ({values})")
                self._note(key, Intent(site=site, changes=pending.changes))
        self._settle(key, pending.changes, can_wait=can_wait)
        if key:
            self.drop_receipt(session, key)

    @contextmanager
    def step_by_step(self, session: Session, site: Site, *, can_wait: bool) -> Iterator[Transaction]:
        """Note the actions as an intent, carry them out, and then write the records."""
        pending = Pending(self.backend)
        change = Transaction(pending)
        try:
            yield change
        except BaseException:
            for relation, kind in reversed(change.made):
                with suppress(EngineError):
                    session.drop(relation, kind)
            raise
        if not change.stages:
            self._settle(None, pending.changes, can_wait=can_wait)
            return
        key, intent = secrets.token_hex(8), Intent(site=site, changes=pending.changes, stages=tuple(change.stages))
        self._note(key, intent)
        changes, refusals = self._perform(session, intent)
        self.conclude(key, changes)
        if refusals:
            raise EngineError("; ".join(each.message for each in refusals), hint=refusals[0].hint)

    def flush(self) -> None:
        """Write the records that could wait."""
        self._apply({})

    def has_receipt(self, session: Session, key: str) -> bool:
        return bool(session.query(f"SELECT 1 FROM {self._receipt(session, key)}").rows)

    def drop_receipt(self, session: Session, key: str) -> None:
        session.execute(f"DELETE FROM {self._receipt(session, key)}")

    def conclude(self, key: str, changes: Changes) -> None:
        """Make an intent's changes, and forget it."""
        self._apply({**changes, "leases": {**changes.get("leases", {}), key: None}})

    def _settle(self, key: str | None, changes: Changes, *, can_wait: bool) -> None:
        if key:
            self.conclude(key, changes)
        elif can_wait and time.monotonic() - self._delayed_since < _LONGEST_DELAY:
            with self._turn:
                self._delayed.write(changes)
        else:
            self._apply(changes)

    def _note(self, key: str, intent: Intent) -> None:
        with self.state_transaction() as state:
            state.leases.add({key: Lease(self.run, (), intent=intent)})

    def _apply(self, changes: Changes) -> None:
        with self._turn:
            delayed, self._delayed = self._delayed, Pending(self.backend)
            self._delayed_since = time.monotonic()
            delayed.write(changes)
            if delayed.changes:
                with self.backend.transaction():
                    self.backend.write(delayed.changes)

    def _receipt(self, session: Session, key: str) -> str:
        project = session.literal(self._project)
        return f"{session.qualify(RECEIPTS)} WHERE project = {project} AND intent = {session.literal(key)}"


def create_receipts(session: Session) -> None:
    session.execute(f"CREATE TABLE IF NOT EXISTS {session.qualify(RECEIPTS)} (project TEXT, intent TEXT)")
