"""An engine as the compiler's `Judge`, whose methods are documented there."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from headwater.compiler.types.judge import RefusedError, Types, UncheckedError
from headwater.engines.protocol import (
    Column,
    ConnectionLostError,
    EngineError,
    InvalidQueryError,
    MissingError,
    Session,
)
from headwater.errors import HeadwaterError
from headwater.project.model import Model
from headwater.sql.names import Site
from headwater.warehouse.connections import Engines

_NO_TABLE = "headwater_no_such_schema.no_such_table"


class EngineJudge:
    """Describes queries on the sessions of one site."""

    def __init__(self, engines: Engines, site: Site, root: Path) -> None:
        self._root = root
        self._engines = engines
        self._site = site
        self._stand_ins: dict[tuple[tuple[str, str], ...], str] = {}
        self._spelled: dict[str, str] = {}
        self._lost = ""
        self._own = engines.session(site)
        self._room = self._own.room_for_stand_ins()
        self.timestamp = self._own.type_named("TIMESTAMP")

    def describe(self, sql: str) -> Types:
        with self._session(sql) as session:
            return _as_stored(session, session.describe_only(sql))

    def accepts_syntax(self, query: str) -> bool:
        """Tell whether the engine can parse a query. It parses all of a statement before it misses the first table."""
        with suppress(RefusedError), self._session() as session:
            try:
                session.describe(f"SELECT 1 FROM {_NO_TABLE}, (\n{query}\n) AS parsed")
            except MissingError:
                return True
        return False

    def stand_in(self, types: Mapping[str, str]) -> str:
        key = tuple(types.items())
        if key not in self._stand_ins:
            try:
                with self._session() as session:
                    self._stand_ins[key] = session.stand_in(types, self._room)
            except RefusedError:
                raise UncheckedError("the engine cannot describe one of the tables that it reads") from None
        return self._stand_ins[key]

    def spelled(self, types: Mapping[str, str]) -> Types:
        with self._session() as session:
            if unknown := [type_ for type_ in dict.fromkeys(types.values()) if type_ not in self._spelled]:
                items = ", ".join(f"CAST(NULL AS {type_}) AS c{number}" for number, type_ in enumerate(unknown))
                found = session.describe(f"SELECT {items}")
                self._spelled.update(zip(unknown, (column.type for column in found), strict=True))
            return _as_stored(session, [Column(name, self._spelled[type_]) for name, type_ in types.items()])

    def can_cast(self, source: str, target: str) -> bool:
        with self._session() as session:
            return session.can_cast(source, target)

    def of_seed(self, model: Model) -> Types:
        from headwater.files.seeds.load import read_seed

        with read_seed(self._root, model) as rows, self._session() as session:
            return {column.name: column.type for column in session.loaded_columns(rows)}

    def close(self) -> None:
        with suppress(EngineError):
            self._own.drop_stand_ins(self._room)

    @contextmanager
    def _session(self, sql: str = "") -> Iterator[Session]:
        """Borrow a session. Only an error that the engine classes as the query's own fault is a refusal."""
        if self._lost:
            raise UncheckedError(self._lost)
        try:
            with self._engines.borrowed(self._site) as session:
                yield session
        except InvalidQueryError as failure:
            # An engine describes a query inside one of its own.
            start = failure.sql.find(sql)
            offset = None if failure.offset is None or start < 0 else failure.offset - start
            raise RefusedError(failure.message, offset, failure.hint) from None
        except (ConnectionLostError, HeadwaterError):
            self._lost = f"the connection `{self._engines.at(self._site).name}` was lost"
            raise UncheckedError(self._lost) from None
        except EngineError as failure:
            first_line = failure.message.partition("\n")[0]
            raise UncheckedError(f"the engine could not say: {first_line}") from None


def _as_stored(session: Session, columns: list[Column]) -> Types:
    return {session.stored_name(column.name): column.type for column in columns}
