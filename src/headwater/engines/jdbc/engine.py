"""Any database that has a JDBC driver. Postgres keeps its transactions and locks; of any other, neither is assumed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from msgspec import Struct, structs

from headwater.engines import spark
from headwater.engines.jdbc import BUILT_IN_FUNCTION_SCHEMAS, SYSTEM_SCHEMAS
from headwater.engines.local_locks import LocallyLocked
from headwater.engines.options import one_or_more, own_settings, path_from
from headwater.engines.postgres.engine import Postgres
from headwater.engines.postgres.settings import application_name, postgres_options
from headwater.engines.protocol import Engine, Notify, Session, Traits
from headwater.engines.result_settings import affecting_results
from headwater.engines.urls import url_parameters
from headwater.errors import did_you_mean, error, how_to_install
from headwater.sql.dialects import DIALECTS

if TYPE_CHECKING:
    from headwater.engines.jdbc.client import JdbcConnection

_POSTGRES_DATABASE = re.compile(r"jdbc:postgresql:(?://[^/]*/)?([^?]*)")


class _Address(Struct, frozen=True):
    """All that it takes to connect."""

    name: str
    url: str
    driver: str
    jars: tuple[Path, ...]
    properties: Mapping[str, str]

    def result_settings(self) -> dict[str, str]:
        given = {**url_parameters(self.url), **self.properties}
        options = postgres_options(given.pop("options", "").replace("+-", " -").replace("-c+", "-c "))
        # The drivers for Spark's servers pass its settings on.
        return affecting_results(given, always=spark.RESULT_SETTINGS) | options

    def connect(self, **defaults: str) -> JdbcConnection:
        if not all(map(find_spec, ("jpype", "pyarrow"))):
            hint = how_to_install("jdbc")
            raise error(f"the connection `{self.name}` needs JPype", hint=hint)
        from headwater.engines.jdbc.client import connect

        return connect(self.name, self.url, self.driver, self.jars, {**defaults, **self.properties})


def jdbc_engine(name: str, options: Mapping[str, Any], root: Path, timezone: str) -> Engine:
    """Check the options, and return the engine for Postgres or the one for any other database."""
    url, dialect = str(options.get("url") or ""), str(options.get("dialect") or "")
    if not url.startswith("jdbc:"):
        raise error(f"the connection `{name}` needs a `url` that starts with jdbc:", hint="see its driver's manual")
    if dialect not in DIALECTS:
        hint = did_you_mean(dialect, DIALECTS) or f"it takes one of {', '.join(DIALECTS)}"
        raise error(f"the connection `{name}` needs a `dialect` that says what it speaks", hint=hint)
    login = {key: str(options[key]) for key in ("user", "password") if key in options}
    jars = tuple(path_from(root, jar) for jar in one_or_more(options.get("jars")))
    properties = own_settings(name, options, "properties") | login
    address = _Address(name, url, str(options.get("driver") or ""), jars, properties)
    if dialect == "postgres" and (found := _POSTGRES_DATABASE.match(url)):
        return PostgresOverJdbc(address, found[1], root, timezone)
    return Jdbc(address, dialect, str(options.get("schema") or "public"), timezone)


class PostgresOverJdbc(Postgres):
    """Postgres, with its transactions and locks, reached through its JDBC driver."""

    def __init__(self, address: _Address, database: str, root: Path, timezone: str) -> None:
        super().__init__(address.name, {"database": database}, root, timezone)
        self._address, self._root = address, root
        self.result_settings = address.result_settings()

    def connect(self) -> Session:
        # In simple mode the driver sends a text as it is, so an error's position is one in that text.
        connection = self._address.connect(
            ApplicationName=application_name(), preferQueryMode="simple", connectTimeout="10", tcpKeepAlive="true"
        )
        from headwater.engines.jdbc.postgres import PostgresOverJdbcSession

        session = PostgresOverJdbcSession(connection)
        session.set_up(self._timezone, write=self._write)
        return session

    def in_database(self, database: str) -> Engine:
        url = self._address.url
        found = _POSTGRES_DATABASE.match(url)
        assert found is not None
        address = structs.replace(
            self._address, url=url[: found.start(1)] + quote(database, safe="") + url[found.end(1) :]
        )
        return PostgresOverJdbc(address, database, self._root, self._timezone)


class Jdbc(LocallyLocked):
    """Any other database. It is taken to have no transactions, temporary tables or locks."""

    def __init__(self, address: _Address, dialect: str, schema: str, timezone: str) -> None:
        self.name = address.name
        self.threads = 1
        self.database = ""
        self.traits = Traits(
            dialect=dialect,
            default_schema=schema,
            system_schemas=SYSTEM_SCHEMAS,
            name_limit=63,
            case_sensitive=dialect == "postgres",
            moves_between_schemas=False,
            has_materialized_views=False,
            alters_keyed_tables=False,
            reads_files=False,
            has_one_writer=False,
            has_transactions=False,
            has_temporary_tables=False,
            builtin_prefixes=BUILT_IN_FUNCTION_SCHEMAS,
        )
        self._address, self._timezone = address, timezone
        self.result_settings = address.result_settings()

    def exists(self) -> bool:
        return True

    @contextmanager
    def open(self, *, write: bool, wait: float | None, notify: Notify) -> Iterator[None]:
        self.lock_locally(self._address.url, wait, notify)
        # An embedded database would otherwise close between two sessions.
        with self.session():
            yield

    def connect(self) -> Session:
        connection = self._address.connect()
        from headwater.engines.jdbc.h2 import H2Session
        from headwater.engines.jdbc.session import JdbcSession
        from headwater.engines.jdbc.trino import TrinoSession

        kind = {"h2": H2Session, "trino": TrinoSession}.get(self._address.url.split(":")[1], JdbcSession)
        return kind(connection, self.traits.dialect, self._timezone)
