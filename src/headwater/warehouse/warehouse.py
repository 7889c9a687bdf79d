"""The open connections of one project, with its state and locks.

`read` gives the records and the objects that exist, after finishing what killed runs had begun. Every change of objects
goes through `transaction`, which picks the way of the ledger that the site's engine allows.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING, TypeVar

from headwater.engines.in_place import InPlaceSession
from headwater.engines.protocol import DEFAULT_WAIT, BusyError, ConnectionLostError, Engine, EngineError, Session
from headwater.errors import HeadwaterError, Problem, error
from headwater.project.secrets.hide import concealable, redacted
from headwater.project.settings.config import Config
from headwater.records import Changes, Intent, Inventory, Lease, Records, Show
from headwater.sql.names import HOME, Relation, Site
from headwater.warehouse.actions import ActionRunner
from headwater.warehouse.connections import Engines
from headwater.warehouse.dead_runs import cancel_statements, drop_staged_rows
from headwater.warehouse.events import Listener, Notice
from headwater.warehouse.listings import Listings
from headwater.warehouse.state.backend import Pending, StateBackend
from headwater.warehouse.state.format import SCHEMA
from headwater.warehouse.state.journal_backend import JournalBackend
from headwater.warehouse.state.ledger import RECEIPTS, Ledger, Transaction, create_receipts
from headwater.warehouse.state.locks import Locks
from headwater.warehouse.state.relocate import MOVED, move_state, refuse_if_moved
from headwater.warehouse.state.table_backend import TableBackend
from headwater.warehouse.state.tables import State
from headwater.warehouse.unfinished import Stuck, is_a_write, models_of, moves_of, without_outdated

if TYPE_CHECKING:
    from headwater.warehouse.state.claims import Claims

Result = TypeVar("Result")
_MOST_NAMED = 5


class Warehouse:
    """What a command works on: engines, state and locks."""

    def __init__(self, config: Config, engines: Engines, listings: Listings, emit: Listener) -> None:
        self.engines = engines
        self.engine = engines.opened(HOME)
        self.session = engines.session()
        self.emit = emit
        self.listings = listings
        self.environment = concealable(config)
        self._config = config
        self._state_site = Site(config.other_connection(config.state))
        keeping = engines.opened(self._state_site)
        if self._state_site != HOME and not keeping.traits.has_transactions:
            message = f"the connection `{keeping.name}` cannot keep the state of another, as it has no transactions"
            raise error(message, hint="let `state` name a Postgres connection")
        # The run that holds a file needs the project's lock to finish.
        engines.may_wait = lambda: self.is_alone or not self.locks.holds_project
        self.ledger = Ledger(self._backend(self._state_site, config.state_name), config.state_name, self._perform)
        self.state = self.ledger.state
        self.locks = Locks(keeping, config.state_name, self._claims(keeping))
        self.stuck: dict[str, Stuck] = {}
        """The intents that could not be finished, by key."""
        self._discarded: set[Relation] = set()
        self._inventory = Inventory({}, {})
        self._has_state = False
        self._has_moved_in = self._state_site == HOME
        self._turn = threading.Lock()
        self._with_receipts: set[Site] = set()

    @property
    def is_alone(self) -> bool:
        """Whether no other run can touch the state while this one lasts."""
        return self.engines.at(self._state_site).traits.has_one_writer

    def has_state(self) -> bool:
        if not self._has_state or isinstance(self.ledger.backend, JournalBackend):
            self._has_state = self.ledger.backend.find(self.listings.at(self._state_site))
        return self._has_state

    def read(self, sites: Iterable[Site] = ()) -> tuple[Records, Inventory]:
        """Return the records and the objects that exist. Call it under the project's lock.

        Objects are listed last, as other runs add one before its record.
        """
        is_journal = isinstance(self.ledger.backend, JournalBackend)
        # Another run may have made the state, or moved on to the next journal.
        if is_journal or not self._has_state:
            self.listings.forget_what_may_change()
        records = self.state.records() if self.has_state() else Records()
        refuse_if_moved(records.leases, self._config.state)
        if not records.environments and not self._has_moved_in:
            records = self._move_in() or records
        unfinished = self._unfinished(records)
        records = self.finished(records)
        if not is_journal:
            self.listings.forget_what_may_change()
        inventory = self._inventory = self.listings.inventory(
            {HOME, *sites, *(each.site for each in records.relations())}
        )
        published = (each.relation for shown in records.publications.values() for each in shown.values())
        inventory = self.listings.with_definitions(inventory, {each.site for each in published if each})
        for view in () if self.engines.write else _views_to_show(unfinished.values()):
            inventory.objects[inventory.key(view.view)] = view.kind
            inventory.definitions.pop(inventory.key(view.view), None)
        return records, inventory

    def finished(self, records: Records) -> Records:
        """Finish what dead runs had begun, and return the records after that. Call it under the project's lock."""
        self.listings.use_schemas_of(records)
        if self.engines.write:
            others = (each for each in records.leases.values() if each.run != self.ledger.run and not each.claim)
            cancel_statements(self.engines, (each for each in others if not self.is_running(each)))
        if unfinished := self._unfinished(records):
            records = self._finish(unfinished)
            self.listings.use_schemas_of(records)
        return records

    def _unfinished(self, records: Records) -> dict[str, Lease]:
        others = ((key, each) for key, each in records.leases.items() if not each.run or each.run != self.ledger.run)
        return {
            key: lease for key, lease in others if lease.intent and key not in self.stuck and not self.is_running(lease)
        }

    def is_running(self, lease: Lease) -> bool:
        return bool(lease.run) and self.locks.is_alive(lease.run)

    def commits_with_state(self, site: Site) -> bool:
        return self.engines.server(site) == self._state_site and self.engines.at(site).traits.has_transactions

    def prepare(self, relations: Iterable[Relation] = (), sites: Collection[Site] = ()) -> None:
        """Create what is missing: the state, these objects' schemas, and what working at the sites takes."""
        wanted: dict[Site, set[str]] = {}
        for relation in relations:
            wanted.setdefault(relation.site, set()).add(relation.schema)
        apart = {self.engines.server(site) for site in (*wanted, *sites) if not self.commits_with_state(site)}
        for site in apart:
            traits = self.engines.opened(site).traits
            if not traits.has_temporary_tables:
                wanted.setdefault(site, set()).add(SCHEMA)
        with self.locks.schemas():
            self.ledger.backend.install()
            self._has_state = True
            for site, schemas in wanted.items():
                session = self.engines.session(site)
                missing = schemas - {each.schema for each in self.listings.at(site)}
                for schema in sorted(missing - session.schemas(site.database) if missing else ()):
                    session.create_schema(schema, site.database)

    @contextmanager
    def transaction(
        self, site: Site, session: Session, *, patient: bool = True, can_wait: bool = False
    ) -> Iterator[Transaction]:
        """Change objects at one site together with their records, whole or not at all, while the locks are held.

        Records `can_wait` for others if the objects come to no harm without them: new ones, or ones that are dropped.
        """
        if not self.engines.at(site).traits.has_transactions:
            self.locks.require_held()
        try:
            with self._way(site, session, patient=patient, can_wait=can_wait) as change:
                yield change
                self.locks.require_held()
        except EngineError:
            self._drop_discarded(session, site)
            raise

    def _way(
        self, site: Site, session: Session, *, patient: bool, can_wait: bool
    ) -> AbstractContextManager[Transaction]:
        if self.commits_with_state(site):
            return self.ledger.together(session, patient=patient)
        if self.engines.at(site).traits.has_transactions:
            if not can_wait:
                self._prepare_receipts(self.engines.server(site), session)
            return self.ledger.with_receipt(session, site, patient=patient, can_wait=can_wait)
        return self.ledger.step_by_step(session, site, can_wait=can_wait)

    def retry_if_busy(self, site: Site, change: Callable[[Transaction], Result]) -> Result:
        """Make a change as one. If readers hold what it needs, give way and try again."""
        started, pause, announced = time.monotonic(), 0.05, False
        self.listings.forget(site)
        while True:
            try:
                with self.transaction(site, self.engines.session(site), patient=False) as under_way:
                    return change(under_way)
            except BusyError:
                waited = time.monotonic() - started
                if waited >= (DEFAULT_WAIT if self.engines.wait is None else self.engines.wait):
                    hint = "end its transaction, or raise --wait; what was built stays for the next run"
                    raise error(
                        "nothing was published: another session is reading a view that has to change", hint=hint
                    ) from None
                if waited > 1 and not announced:
                    self.emit(Notice(Problem("waiting for a reader of a view that has to change", severity="warning")))
                    announced = True
                time.sleep(pause)
                pause = min(pause * 2, 1.0)

    def _prepare_receipts(self, site: Site, session: Session) -> None:
        """Create the table of receipts when the first is needed, so a connection that is only read gets none."""
        with self._turn:
            if (
                site not in self._with_receipts
                and self._inventory.kind_of(site.relation(SCHEMA, RECEIPTS.name)) is None
            ):
                with Locks(self.engines.at(site), self._config.name).schemas():
                    if SCHEMA not in session.schemas():
                        session.create_schema(SCHEMA)
                    create_receipts(session)
            self._with_receipts.add(site)

    def _backend(self, site: Site, project: str) -> StateBackend:
        session = self.engines.session(site)
        return (
            TableBackend(session, project)
            if self.engines.at(site).traits.has_transactions
            else JournalBackend(session, project)
        )

    def _claims(self, keeping: Engine) -> Claims | None:
        journal = self.ledger.backend
        if not (self.engines.write and isinstance(journal, JournalBackend)):
            return None
        from headwater.engines.local_locks import LocallyLocked
        from headwater.warehouse.state.claims import Claims

        return (
            Claims(keeping, self.engines, journal, self._find_journal) if isinstance(keeping, LocallyLocked) else None
        )

    def _find_journal(self, lists_anew: bool) -> None:
        if lists_anew or not self.has_state():
            self.listings.forget(self._state_site)
            if not self.has_state():
                self.prepare()
                self.listings.forget(self._state_site)

    def _perform(self, session: Session, intent: Intent, *, again: bool = False) -> tuple[Changes, list[EngineError]]:
        inventory = self.listings.inventory([intent.site]) if again else self._inventory
        runner = ActionRunner(self.engines, self.environment, self.state, inventory.kind_of, again=again)
        done = runner.perform(session, intent)
        self._discarded.update(runner.discarded)
        return done

    def _drop_discarded(self, session: Session, site: Site) -> None:
        """Drop the working copies of the writes that were given up, once their intents are gone."""
        with suppress(EngineError):
            if copies := {
                each for each in set(self._discarded) if self.engines.server(each.site) == self.engines.server(site)
            }:
                intents = (lease.intent for lease in self.state.leases.read().values() if lease.intent)
                for copy in copies.difference(move.staged for intent in intents for move in moves_of(intent)):
                    self._discarded.discard(copy)
                    session.drop(copy, "table")

    def _finish(self, unfinished: dict[str, Lease]) -> Records:
        """Carry out dead runs' intents. A command that may not write only sees the records as they would be."""
        seen = Pending(self.ledger.backend)
        for key, lease in unfinished.items():
            assert lease.intent is not None
            try:
                seen.write(self._finish_one(key, lease.run, lease.intent))
            except ConnectionLostError:
                raise
            except (EngineError, HeadwaterError) as failure:
                cause = failure if isinstance(failure, EngineError) else failure.problems[0]
                self.stuck[key] = Stuck(lease.run, lease.intent, Problem(cause.message, hint=cause.hint))
                self._warn_of(lease.intent, "cannot be finished", cause.message, cause.hint)
        return (self.state if self.engines.write else State(seen)).records()

    def _finish_one(self, key: str, run: str, intent: Intent) -> Changes:
        """Returns the changes that hold."""
        session, may_write = self.engines.session(intent.site), self.engines.write
        if may_write and intent.table and isinstance(session, InPlaceSession) and session.has_own_receipts:
            server = self.engines.server(intent.site)
            self.listings.forget(server)
            drop_staged_rows(session, run, self.listings.at(server))
        holds = bool(intent.stages) or self.ledger.has_committed(session, key, intent, may_wait=may_write)
        if not may_write:
            return intent.changes if holds else {}
        self.locks.require_held()
        self.listings.forget(intent.site)
        try:
            changes, refusals = self._perform(session, intent, again=True)
        finally:
            self.listings.forget(intent.site)
        for each in refusals:
            self._warn_of(intent, "is given up", each.message, each.hint)
        changes = without_outdated(changes, self.state) if holds else {}
        self.ledger.conclude(key, changes)
        self._drop_discarded(session, intent.site)
        if not intent.stages:
            with suppress(EngineError):
                self.ledger.drop_receipt(session, key, intent.site)
        return changes

    def _warn_of(self, intent: Intent, fate: str, reason: str, hint: str | None) -> None:
        names = sorted(f"{model} in {environment}" for environment, model in models_of(intent))
        about = f" of {', '.join(names)}" if names and (is_a_write(intent) or len(names) <= _MOST_NAMED) else ""
        message = f"what an earlier run left unfinished{about} {fate}: {reason}"
        self.emit(Notice(redacted(Problem(message, hint=hint, severity="warning"), self._config)))

    def _move_in(self) -> Records | None:
        """Take over the state that the warehouse kept before `state` named another connection."""
        self._has_moved_in = True
        former = self._backend(HOME, self._config.name)
        if not former.find(self.listings.at(HOME)):
            return None
        if not former.keys("environments"):
            refuse_if_moved(State(former).leases.read([MOVED]), self._config.state)
            return None
        if not self.engines.write:
            self.state = State(former)
            return self.state.records()
        self.prepare()
        move_state(former, self.ledger.backend, str(self._config.state))
        self.emit(Notice(Problem(f"the state has moved to the connection `{self._config.state}`", severity="warning")))
        return self.state.records()


def _views_to_show(leases: Iterable[Lease]) -> list[Show]:
    actions = (action for lease in leases if lease.intent for stage in lease.intent.stages for action in stage)
    return [action for action in actions if isinstance(action, Show)]
