"""The engines of a project's connections. Each is opened when it is first needed, and all are closed together."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from headwater.engines.protocol import Engine, Notify, Session
from headwater.sql.names import HOME, Site


class Engines:
    """The engines and the pools of sessions of one command."""

    def __init__(self, make: Callable[[str], Engine], *, write: bool, wait: float | None, notify: Notify) -> None:
        """`make` gets a connection's name, which is empty for the environment's own."""
        self.write = write
        self.wait = wait
        self.may_wait: Callable[[], bool] = lambda: True
        """For a file that another run holds."""
        self._make = make
        self._run = ""
        self.cancelled: set[tuple[str, Site]] = set()
        """The dead runs whose statements this command has stopped, each with where."""
        self.notify = notify
        self._made: dict[Site, Engine] = {}
        self._open: set[Site] = set()
        self._own: dict[Site, Session] = {}
        self._idle: dict[Site, list[Session]] = {}
        self._turn = threading.RLock()
        self._stack = ExitStack()
        self.home = self.at(HOME)

    def server(self, site: Site) -> Site:
        """Return one site for all those that the same session reaches."""
        return (
            Site(site.connection) if site.database and self.at(Site(site.connection)).traits.spans_databases else site
        )

    def at(self, site: Site) -> Engine:
        """Return a site's engine, without connecting."""
        site = self.server(site)
        if site not in self._made:
            self._made[site] = (
                self.at(Site(site.connection)).in_database(site.database)
                if site.database
                else self._make(site.connection)
            )
            self._made[site].run = self._run
        return self._made[site]

    def name_run(self, run: str) -> None:
        """Tell every engine, made or still to be made, which run its statements belong to."""
        self._run = run
        for engine in self._made.values():
            engine.run = run

    def opened(self, site: Site) -> Engine:
        """Return a site's engine, opened. The thread that will close the engines has to be the first to ask."""
        engine, server = self.at(site), self.server(site)
        if server not in self._open:
            wait = self.wait if self.may_wait() or not engine.traits.has_one_writer else 0
            self._stack.enter_context(engine.open(write=self.write, wait=wait, notify=self.notify))
            self._open.add(server)
        return engine

    def session(self, site: Site = HOME) -> Session:
        """Return the main thread's own session for a site."""
        server = self.server(site)
        if server not in self._own:
            self._own[server] = self.borrow(server)
        return self._own[server]

    def borrow(self, site: Site) -> Session:
        """Take an idle session from the pool, or connect."""
        with self._turn:
            if idle := self._idle.get(self.server(site)):
                return idle.pop()
        return self.opened(site).connect()

    def give_back(self, site: Site, session: Session) -> None:
        with self._turn:
            self._idle.setdefault(self.server(site), []).append(session)

    @contextmanager
    def borrowed(self, site: Site) -> Iterator[Session]:
        session = self.borrow(site)
        try:
            yield session
        finally:
            self.give_back(site, session)

    def holds_a_file(self) -> bool:
        """Tell whether an engine is open that no other process can write to meanwhile."""
        return any(self._made[site].traits.has_one_writer for site in self._open)

    def release(self) -> None:
        """Close all, and let the next question connect again."""
        try:
            self.close()
        finally:
            self._open, self._own, self._idle = set(), {}, {}

    def close(self) -> None:
        with self._stack:
            for session in (*self._own.values(), *(each for idle in self._idle.values() for each in idle)):
                session.close()
