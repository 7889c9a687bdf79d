"""An open warehouse, with one project's state and locks in it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec.structs import replace

from headwater.engines.protocol import DEFAULT_WAIT, BusyError, Engine, Session
from headwater.errors import Problem, error
from headwater.planner.naming import STORED_PREFIX
from headwater.records import Inventory, Records
from headwater.runner.events import Listener, Notice
from headwater.state.layout import FORMAT, install, stored_format
from headwater.state.locks import Locks
from headwater.state.tables import State

Result = TypeVar("Result")


class Workplace:
    def __init__(self, engine: Engine, session: Session, project: str, wait: float | None, emit: Listener) -> None:
        self.engine = engine
        self.session = session
        self.state = State(session, project)
        self.locks = Locks(engine, project)
        self.emit = emit
        self._wait = DEFAULT_WAIT if wait is None else wait
        self._format: int | None = None

    @property
    def has_state(self) -> bool:
        """As of the last `inventory`."""
        return self._format is not None

    def inventory(self) -> Inventory:
        traits, objects = self.engine.traits, self.session.objects()
        self._format = stored_format(self.session, objects)
        return Inventory(
            objects if traits.case_sensitive else {relation.folded(): kind for relation, kind in objects.items()},
            traits.case_sensitive,
            traits.name_limit,
            traits.moves_between_schemas,
            traits.has_materialized_views,
        )

    def read(self) -> tuple[Records, Inventory]:
        """Call it under the project's lock. Objects are listed last, as other runs add one together with its record."""
        inventory = self.inventory()
        records = self.state.records() if self.has_state else Records()
        inventory = inventory if self.engine.traits.has_one_writer else self.inventory()
        definitions = self.session.view_definitions(STORED_PREFIX) if records.publications else {}
        return records, replace(inventory, definitions={inventory.key(view): sql for view, sql in definitions.items()})

    def prepare(self, schemas: Iterable[str] = ()) -> None:
        """Create the state and these schemas, where they are missing."""
        wanted = set(schemas)
        if self._format != FORMAT or wanted:
            with self.locks.schemas():
                if self._format != FORMAT:
                    install(self.session)
                    self._format = FORMAT
                for schema in sorted(wanted - self.session.schemas()):
                    self.session.create_schema(schema)

    def between_readers(self, change: Callable[[], Result]) -> Result:
        """Make a change in one transaction. If readers hold what it needs, give way and try again."""
        started, pause, announced = time.monotonic(), 0.05, False
        while True:
            try:
                with self.session.transaction(patient=False):
                    return change()
            except BusyError:
                waited = time.monotonic() - started
                if waited >= self._wait:
                    hint = "end its transaction, or raise --wait; what was built stays for the next run"
                    raise error(
                        "nothing was published: another session is reading a view that has to change", hint=hint
                    ) from None
                if waited > 1 and not announced:
                    self.emit(Notice(Problem("waiting for a reader of a view that has to change", severity="warning")))
                    announced = True
                time.sleep(pause)
                pause = min(pause * 2, 1.0)
