"""A connection to Postgres."""

from __future__ import annotations

import re
import selectors
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import ExecStatus, TransactionStatus

from headwater.engines.postgres.statements import PostgresSql
from headwater.engines.protocol import (
    ArrowStream,
    BusyError,
    Column,
    ConnectionLostError,
    EngineError,
    InvalidQueryError,
    MissingError,
    Rows,
    fetched_in_parts,
)
from headwater.engines.sql_states import is_mistake
from headwater.errors import error

_COPY_CHUNK = 1 << 20
_LONGEST_TO_WAIT = 50_000
"""In characters. For a longer statement, a round trip is the smaller cost."""
_FIRST_USERS_OID = 16384
_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 60, "keepalives_interval": 10, "keepalives_count": 6}
"""A connection is silent during a long statement, and a NAT gateway would drop it without the probes."""


def connect(name: str, url: str, parameters: Mapping[str, str], *, timezone: str, write: bool) -> PostgresSession:
    """Open a session. No error shows the password."""
    try:
        settings: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(url), **parameters}
    except psycopg.Error:
        # The driver's message would quote the URL, password and all.
        hint = "write it as postgresql://user:password@host:5432/database, with %40 for an @ in the password"
        raise error(f"the `url` of the connection `{name}` is not valid", hint=hint) from None
    if "@" in str(settings.get("host", "")).lstrip("@"):
        raise error(f"the `url` of the connection `{name}` has more than one @", hint="write an @ in it as %40")
    try:
        connection = psycopg.connect(**settings, autocommit=True, prepare_threshold=None, client_encoding="utf8")
    except psycopg.Error as failure:
        reason = str(failure).split("\n")[0].removeprefix("connection failed: ")
        if password := settings.get("password"):
            reason = reason.replace(str(password), "***")
        raise error(f"cannot connect to `{name}`: {reason}", hint="check the connection in headwater.yml") from None
    session = PostgresSession(name, connection)
    session.set_up(timezone, write=write)
    return session


class PostgresSession(PostgresSql):
    """A session through psycopg."""

    has_read_only_transactions = True

    def __init__(self, name: str, connection: psycopg.Connection[tuple[Any, ...]]) -> None:
        self._name = name
        self._connection = connection
        self._waiting: list[str] = []
        self._turn = threading.Lock()
        self._type_names: dict[tuple[int, int], str] = {}

    def send(self, sql: str) -> None:
        is_open = self._waiting or self._connection.pgconn.transaction_status == TransactionStatus.INTRANS
        if (is_open or sql == "BEGIN") and len(sql) <= _LONGEST_TO_WAIT:
            with self._turn:
                self._waiting.append(sql)
        else:
            self.execute(sql)

    def _run(self, sql: str) -> psycopg.Cursor[tuple[Any, ...]]:
        """Run a statement after those that wait, in one round trip, and return the cursor at its own result."""
        with self._turn:
            waiting, self._waiting = self._waiting, []
            before = "".join(f"{each};\n" for each in waiting)
            try:
                with self._translated(sql, len(before)):
                    cursor = self._connection.execute((before + sql).encode())
            except EngineError:
                # After a syntax error nothing has run, not even BEGIN, and what follows must not commit by itself.
                if self._connection.pgconn.transaction_status == TransactionStatus.IDLE and sql != "COMMIT":
                    self._waiting = waiting
                raise
        for _ in waiting:
            cursor.nextset()
        return cursor

    def execute(self, sql: str) -> int | None:
        count = self._run(sql).rowcount
        return count if count >= 0 else None

    def query(self, sql: str) -> Rows:
        cursor = self._run(sql)
        with self._translated(sql):
            if cursor.description is None:
                return Rows((), [])
            return Rows(tuple(column.name for column in cursor.description), cursor.fetchall())

    def query_in_parts(self, sql: str) -> Iterator[Rows]:
        cursor = self._run(sql)
        with self._translated(sql):
            yield from fetched_in_parts(cursor)

    @contextmanager
    def read(self, sql: str) -> Iterator[ArrowStream]:
        from headwater.engines.postgres.arrow import from_csv

        columns = self.describe(sql)
        statement = f"COPY ({sql}\n) TO STDOUT (FORMAT csv)"
        with self._translated(statement), from_csv(self._copy_out(statement), columns, whole_rows=True) as rows:
            yield rows

    def _copy_out(self, statement: str) -> Iterator[bytes]:
        """Yield a COPY's output in chunks of whole rows. The driver's own loop waits for each row, which is slow."""
        connection, rows = self._connection.pgconn, []
        next_row = connection.get_copy_data
        with self._connection.cursor().copy(statement.encode()), selectors.DefaultSelector() as arrival:
            arrival.register(connection.socket, selectors.EVENT_READ)
            while (row := next_row(1))[0] >= 0:
                if row[0]:
                    rows.append(row[1])
                    continue
                chunk, rows = b"".join(rows), []
                self.bytes_moved += len(chunk)
                yield chunk
                arrival.select(1)
                connection.consume_input()
            yield b"".join(rows)
            results = list(iter(connection.get_result, None))
            for failed in (result for result in results if result.status == ExecStatus.FATAL_ERROR):
                raise errors.error_from_result(failed)

    def copy_in(self, statement: str, file: BinaryIO) -> int:
        if self._waiting:
            self.execute("")
        cursor = self._connection.cursor()
        with self._translated(""), cursor.copy(statement.encode()) as copy:
            while chunk := file.read(_COPY_CHUNK):
                copy.write(chunk)
                self.bytes_moved += len(chunk)
        return cursor.rowcount

    def describe(self, sql: str) -> list[Column]:
        result = self._run(f"SELECT * FROM ({sql}\n) AS described LIMIT 0").pgresult
        assert result is not None
        types = [(result.ftype(place), result.fmod(place)) for place in range(result.nfields)]
        # A user's type can be renamed, or leave the search path.
        if asked := list({each for each in types if each not in self._type_names or each[0] >= _FIRST_USERS_OID}):
            [names] = self.query(f"SELECT {', '.join(f'format_type({oid}, {size})' for oid, size in asked)}").rows
            self._type_names.update(zip(asked, names, strict=True))
        return [Column((result.fname(i) or b"").decode(), self._type_names[each]) for i, each in enumerate(types)]

    def describe_only(self, sql: str) -> list[Column]:
        """Also refuse two columns of one name, which Postgres describes but cannot store."""
        columns = self.describe(sql)
        if repeated := [name for name, count in Counter(column.name for column in columns).items() if count > 1]:
            raise InvalidQueryError(f"Postgres names two of its columns `{repeated[0]}`", hint="name them with `as`")
        return columns

    def roll_back(self) -> None:
        self._waiting = []
        with suppress(psycopg.Error):
            if self._connection.info.transaction_status != TransactionStatus.IDLE:
                self._connection.execute("ROLLBACK")

    def interrupt(self) -> None:
        with suppress(psycopg.Error):
            self._connection.cancel_safe(timeout=5)

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _translated(self, sql: str, start: int = 0) -> Iterator[None]:
        """Turn the driver's errors into the protocol's. In the text that was sent, `sql` begins at `start`."""
        try:
            yield
        except psycopg.Error as failure:
            details = failure.diag
            message = details.message_primary or str(failure).split("\n")[0]
            if self._connection.closed:
                cure = "what was not committed is undone; run again when the server is back"
                raise ConnectionLostError(f"lost the connection `{self._name}`: {message}", hint=cure) from None
            if isinstance(failure, errors.LockNotAvailable | errors.DeadlockDetected):
                raise BusyError("another session is using it", sql) from None
            if column := re.match(r"COPY [^,]*, line \d+, column (.*?): ", details.context or ""):
                message = f"the column `{column[1]}` has a value that Postgres cannot hold: {message}"
            if details.message_detail:
                message += f": {details.message_detail}"
            position = int(details.statement_position or 0)
            offset = position - start - 1 if position > start else None
            # The server's advice to use CASCADE would take users' views along.
            hint = None if "CASCADE" in (details.message_hint or "") else details.message_hint
            is_missing = isinstance(failure, errors.UndefinedTable | errors.InvalidSchemaName)
            kind = InvalidQueryError if is_mistake(failure.sqlstate or "") else EngineError
            raise (MissingError if is_missing else kind)(message, sql, offset, hint) from None
