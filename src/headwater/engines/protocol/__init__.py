"""What Headwater asks of a warehouse. The runner is written once against these names, and imports them from here.

An `Engine` is a configured warehouse: it has `Traits`, and it opens, locks and hands out sessions. A `Session` is one
connection, which runs statements, reads the catalog and moves rows as Arrow. `AccessControl` applies grants and
policies.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from headwater.engines.protocol.access_control import AccessControl
from headwater.engines.protocol.errors import (
    BusyError,
    ConnectionLostError,
    DeniedError,
    EngineError,
    InvalidQueryError,
    MissingError,
    unless_refused,
)
from headwater.engines.protocol.session import Session
from headwater.engines.protocol.traits import Traits
from headwater.engines.protocol.values import (
    PLAIN,
    ArrowStream,
    Column,
    Match,
    Merge,
    Rows,
    TableLayout,
    fetched_in_parts,
)
from headwater.errors import error

__all__ = [
    "DEFAULT_WAIT",
    "PLAIN",
    "AccessControl",
    "ArrowStream",
    "BusyError",
    "Column",
    "ConnectionLostError",
    "DeniedError",
    "Engine",
    "EngineError",
    "InvalidQueryError",
    "Match",
    "Merge",
    "MissingError",
    "Notify",
    "Rows",
    "Session",
    "TableLayout",
    "Traits",
    "fetched_in_parts",
    "unless_refused",
]

DEFAULT_WAIT = 600.0

Notify = Callable[[str], None]


class Engine(ABC):
    """A warehouse. Making one connects to nothing."""

    traits: Traits
    name: str
    """The connection's name in `headwater.yml`."""
    database: str
    threads: int
    """How many models to build at once, unless the user says."""
    result_settings: Mapping[str, str] = {}
    """The connection's settings that can change a query's result."""
    ends_soon: bool = False
    """Whether it will be closed again in a moment, so that a run which finds it in the way should wait."""
    run: str = ""
    """The run at work, once it has begun. Statements are tagged with it where `Session.cancel_run` needs that."""

    @abstractmethod
    def exists(self) -> bool:
        """Tell whether there may be anything to read. It is False before an embedded database's first run."""

    def parses(self, query: str) -> bool | None:
        """Tell whether a query's syntax is valid, if that can be told without connecting."""
        return None

    def stamp(self) -> str | None:
        """Return a text that changes with anything in the warehouse, if that can be had without connecting."""
        return None

    @abstractmethod
    def open(self, *, write: bool, wait: float | None, notify: Notify) -> AbstractContextManager[None]:
        """Make sessions possible. `wait` is in seconds; None leaves it to the engine."""

    def preconnect(self, *, write: bool) -> AbstractContextManager[None]:
        """Wrap work that will lead to `open`, so that an engine which is slow to open can begin in the background."""
        return nullcontext()

    @abstractmethod
    def connect(self) -> Session:
        """Open a new session. The engine must be open."""

    @abstractmethod
    def lock(self, names: Sequence[str], *, shared: bool = False) -> AbstractContextManager[None]:
        """Hold these locks, taken in order, for the block or until the process dies."""

    @abstractmethod
    def is_locked(self, name: str) -> bool:
        """Tell whether another process holds this lock."""

    def confirm_locks(self) -> None:  # noqa: B027
        """Raise ConnectionLostError if the locks that this process took are no longer held."""

    def in_database(self, database: str) -> Engine:
        """Return the same connection to another database. Called only if the engine does not span databases."""
        raise error(f"the connection `{self.name}` has no other databases", hint="remove `database`, or use `sink`")

    def scratch_session(self) -> AbstractContextManager[Session]:
        """Open a session that needs no warehouse. Called only if the engine `reads_files`."""
        raise NotImplementedError

    @contextmanager
    def session(self) -> Iterator[Session]:
        """Open a session for the block."""
        session = self.connect()
        try:
            yield session
        finally:
            session.close()
