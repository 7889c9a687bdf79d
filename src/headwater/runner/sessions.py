"""The sessions that one job has borrowed, one for each connection that it touches, and the tables that only it sees."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from headwater.engines.in_place import InPlaceSession
from headwater.engines.protocol import Column, EngineError, Session
from headwater.files.progress import metered
from headwater.runner.working_tables import working_name
from headwater.sql.names import ObjectKind, Relation, Site, site_of
from headwater.warehouse.connections import Engines
from headwater.warehouse.events import Listener, Transferring
from headwater.warehouse.state.format import SCHEMA


class Sessions:
    """One job's sessions and temporary tables."""

    def __init__(self, engines: Engines, run: str, model: str, emit: Listener, *, only: Session | None = None) -> None:
        """With `only`, that session is used for every site, and none is borrowed."""
        self._only = only
        self._engines = engines
        self._run = run
        self._model = model
        self._emit = emit
        self._borrowed: dict[Site, Session] = {}
        self._scratch: dict[Relation, ObjectKind] = {}
        self._held: list[Relation] | None = None
        self.is_sealed = False
        """Whether the tables that it creates hold rows that other roles are not to see."""
        self._brought: dict[tuple[Site, Relation | str, frozenset[str] | None], str] = {}

    def at(self, site: Site) -> Session:
        """Return the job's session for a site, borrowing one the first time."""
        if self._only:
            return self._only
        server = self._engines.server(site)
        if server not in self._borrowed:
            self._borrowed[server] = self._engines.borrow(server)
            self._borrowed[server].working_on(self._model)
        self._borrowed[server].is_sealing = self.is_sealed
        return self._borrowed[server]

    def are_joined(self, first: Site, second: Site) -> bool:
        return first == second or self._engines.server(first) == self._engines.server(second)

    def interrupt(self) -> None:
        for session in list(self._borrowed.values()):
            session.interrupt()

    def release(self, *, reusable: bool) -> None:
        for site, session in self._borrowed.items():
            session.working_on("")
            session.is_sealing = False
            self._engines.give_back(site, session) if reusable else session.close()

    def scratch(self, purpose: str, site: Site, kind: ObjectKind = "table") -> Relation:
        """Return a name for a temporary object, which is dropped at `tidy_up` if not before."""
        schema = "" if self._engines.at(site).traits.has_temporary_tables else SCHEMA
        table = self._engines.server(site).relation(schema, working_name(f"headwater_{purpose}", self._run))
        self._scratch[table] = kind
        return table

    def stage(self, purpose: str, site: Site, query: str, kind: ObjectKind = "table") -> Relation:
        """Put a query's rows in a temporary object."""
        staged, session = self.scratch(purpose, site, kind), self.at(site)
        if isinstance(session, InPlaceSession):
            session.stage(staged, kind, query)
        else:
            session.create(staged, kind, query)
        return staged

    def load(self, purpose: str, site: Site, fill: Callable[[Relation], object]) -> Relation:
        """Let `fill` create a temporary table."""
        table, session = self.scratch(purpose, site), self.at(site)
        if isinstance(session, InPlaceSession):
            session.load_scratch(table, lambda: fill(table))
        else:
            fill(table)
        return table

    def discard(self, table: Relation) -> None:
        if self._held is not None:
            self._held.append(table)
            return
        session, kind = self.at(table.site), self._scratch.pop(table)
        session.discard(table, kind) if isinstance(session, InPlaceSession) else session.drop(table, kind)

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Keep what the block discards until it has ended, since edits that are put off still read it."""
        held = self._held = []
        try:
            yield
        finally:
            self._held = None
        for table in reversed(held):
            # The write has committed, and must not seem to have failed.
            with suppress(EngineError):
                self.discard(table)

    def tidy_up(self) -> None:
        for table in list(self._scratch):
            with suppress(EngineError):
                self.discard(table)

    def readable(self, location: Relation | str, site: Site, columns: Collection[str] | None = None) -> str:
        """Return what a query at this site writes for a table. Of one that is elsewhere, these columns come over."""
        source = self.at(site_of(location))
        name = source.name_at(location)
        if self.are_joined(site_of(location), site):
            return name
        key = site, location, None if columns is None else frozenset(columns)
        if key not in self._brought:
            self._brought[key] = self._bring_over(source, name, site, columns)
        return self._brought[key]

    def forget_copies(self, *, of: Relation | None = None, at: Site | None = None) -> None:
        """Forget the copies of a table that has changed, or those at a site whose transaction was undone."""
        self._brought = {
            key: name
            for key, name in self._brought.items()
            if key[1] != of and not (at is not None and self.are_joined(key[0], at))
        }

    def transfer(self, source: Session, query: str, table: Relation, columns: list[Column] | None = None) -> int:
        """Make a table on another connection of all of a query's columns, or of these."""
        from headwater.engines.transfer import carry

        target, name = self.at(table.site), self._engines.at(table.site).name
        before = source.bytes_moved + target.bytes_moved

        def news() -> str:
            megabytes = (source.bytes_moved + target.bytes_moved - before) // 1_000_000
            return f"moving rows to {name}" + (f": {megabytes:,} MB" if megabytes else "")

        columns = source.describe(query) if columns is None else columns
        limit = self._engines.at(table.site).traits.name_limit
        for column in (column for column in columns if len(column.name.encode()) > limit):
            message = f"the name of the column `{column.name}` is longer than the {limit} bytes that `{name}` allows"
            raise EngineError(message, hint="give it a shorter one with AS")
        with metered(lambda said: self._emit(Transferring(self._model, said))) as meter:
            meter.watch(news)
            return carry(source, query, columns, target, table)

    def _bring_over(self, source: Session, name: str, site: Site, needed: Collection[str] | None) -> str:
        """Copy a table's `needed` columns to a site. The others are NULLs, as a query may name one and not use it."""
        from headwater.engines.transfer import stand_in

        query, target = f"SELECT * FROM {name} AS brought", self.at(site)
        columns = source.describe(query)
        travelling = [column for column in columns if needed is None or column.name.lower() in needed]
        table = self.load("brought", site, lambda table: self.transfer(source, query, table, travelling))
        target.analyze(target.qualify(table))
        if len(travelling) == len(columns):
            return target.qualify(table)
        items = (
            target.quote(column.name)
            if column in travelling
            else f"{stand_in(column, source, target)} AS {target.quote(column.name)}"
            for column in columns
        )
        return f"(SELECT {', '.join(items)} FROM {target.qualify(table)})"
