"""Postgres through its JDBC driver: the same SQL as through psycopg, and COPY for rows in and out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import jpype

from headwater.engines.jdbc.client import JdbcConnection
from headwater.engines.postgres.arrow import from_csv
from headwater.engines.postgres.statements import PostgresSql
from headwater.engines.protocol import ArrowStream, Column, EngineError, Rows

_CHUNK = 1 << 20


class PostgresOverJdbcSession(PostgresSql):
    def __init__(self, connection: JdbcConnection) -> None:
        self._connection = connection

    def execute(self, sql: str) -> int | None:
        return self._connection.execute(sql)

    def query(self, sql: str) -> Rows:
        return self._connection.query(sql)

    @contextmanager
    def read(self, sql: str) -> Iterator[ArrowStream]:
        columns = self.describe(sql)
        with from_csv(self._copied(f"COPY ({sql}\n) TO STDOUT (FORMAT csv)"), columns) as rows:
            yield rows

    def copy_in(self, statement: str, file: BinaryIO) -> int:
        with self._connection.translated(""), jpype.JClass("java.io.FileInputStream")(file.name) as stream:
            return int(self._connection.java.getCopyAPI().copyIn(statement, stream))

    def describe(self, sql: str) -> list[Column]:
        # JDBC's own metadata does not tell a type's modifier, and the driver's fields do.
        with self._connection.results(f"SELECT * FROM ({sql}\n) AS described LIMIT 0") as results:
            kept = results.getClass().getDeclaredField("fields")
            kept.setAccessible(True)
            fields = list(kept.get(results))
        types = ", ".join(f"format_type({field.getOID()}, {field.getMod()})" for field in fields)
        spelled = self.query(f"SELECT {types}").rows[0]
        return [Column(str(field.getColumnLabel()), type_) for field, type_ in zip(fields, spelled, strict=True)]

    def roll_back(self) -> None:
        with suppress(EngineError):
            self.execute("ROLLBACK")

    def interrupt(self) -> None:
        with suppress(jpype.JException):
            self._connection.java.cancelQuery()

    def close(self) -> None:
        self._connection.close()

    def _copied(self, statement: str) -> Iterator[bytes]:
        """Yield the output of a COPY. It goes through a file, so that Java need not hand over each row."""
        with TemporaryDirectory(prefix="headwater-") as folder:
            path = Path(folder, "rows.csv")
            written = jpype.JClass("java.io.BufferedOutputStream")(jpype.JClass("java.io.FileOutputStream")(str(path)))
            with self._connection.translated(statement), written:
                self._connection.java.getCopyAPI().copyOut(statement, written)
            with path.open("rb") as file:
                yield from iter(lambda: file.read(_CHUNK), b"")
