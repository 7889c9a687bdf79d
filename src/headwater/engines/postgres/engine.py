"""Postgres: many runs at once, kept apart by advisory locks."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from headwater.digests import digest
from headwater.engines.heartbeat import heartbeat
from headwater.engines.postgres import ENGINE
from headwater.engines.postgres.settings import application_name, postgres_options
from headwater.engines.protocol import DEFAULT_WAIT, Engine, EngineError, Notify, Session, Traits
from headwater.engines.urls import url_parameters
from headwater.errors import error, how_to_install

HEARTBEAT = 30.0
"""Seconds between two uses of the locks' connection. Gateways and proxies drop one that is idle for some minutes."""
_STAYING_CONNECTED = (
    "SET idle_session_timeout = 0; SET tcp_keepalives_idle = 60; "
    "SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 6"
)
"""The server's own probes free the locks of a machine that has vanished within two minutes, and not two hours."""


class Postgres(Engine):
    """A Postgres database, reached through psycopg."""

    traits = Traits(
        dialect=ENGINE.dialect,
        keeps_deleted_rows=(
            "keeps deleted rows in its files, its WAL and its backups",
            "VACUUM FULL the changed tables, and let the backups expire",
        ),
        default_schema="public",
        system_schemas=("information_schema", "pg_catalog"),
        name_limit=63,
        case_sensitive=True,
        moves_between_schemas=True,
        has_materialized_views=True,
        alters_keyed_tables=True,
        reads_files=False,
        has_one_writer=False,
        has_indexes=True,
        enforces=frozenset({"grants", "row policies", "row policies on views", "masks", "masks on views"}),
    )

    def __init__(self, name: str, options: Mapping[str, Any], root: Path, timezone: str) -> None:
        self.name = name
        self.threads = 4
        self._url = str(options.get("url") or "")
        self._parameters = {
            "dbname" if key == "database" else key: str(value) for key, value in options.items() if key != "url"
        }
        self.database = self._parameters.get("dbname") or _database_in(self._url)
        self._timezone = timezone
        self.result_settings = postgres_options(_options_in(self._url) or os.environ.get("PGOPTIONS", ""))
        self._locks: Session | None = None

    def exists(self) -> bool:
        return True

    @contextmanager
    def open(self, *, write: bool, wait: float | None, notify: Notify) -> Iterator[None]:
        self._write, self._wait, self._notify = write, DEFAULT_WAIT if wait is None else wait, notify
        # Locks have a connection of their own: the server frees an idle one's as soon as its process dies.
        with self.session() as self._locks:
            self.database = self._locks.scalar("SELECT current_database()")
            if not write:
                yield
                return
            # Not every pooler or fork of Postgres takes these.
            with suppress(EngineError):
                self._locks.execute(_STAYING_CONNECTED)
            with heartbeat(HEARTBEAT, self.confirm_locks):
                yield

    def confirm_locks(self) -> None:
        """Use the locks' connection. They last exactly as long as it does."""
        assert self._locks is not None
        self._locks.scalar("SELECT 1")

    def connect(self) -> Session:
        try:
            from headwater.engines.postgres.session import connect
        except ImportError:
            hint = how_to_install("postgres")
            raise error(f"the connection `{self.name}` needs the Postgres driver", hint=hint) from None
        parameters = {"application_name": application_name(), **self._parameters}
        return connect(self.name, self._url, parameters, timezone=self._timezone, write=self._write)

    def in_database(self, database: str) -> Engine:
        other = copy(self)
        other.database, other._parameters = database, {**self._parameters, "dbname": database}
        return other

    @contextmanager
    def lock(self, names: Sequence[str], *, shared: bool = False) -> Iterator[None]:
        assert self._locks is not None
        mode, held = "_shared" if shared else "", []
        deadline = time.monotonic() + self._wait
        try:
            for name in names:
                self._take(name, mode, deadline)
                held.append(str(_key(name)))
            yield
        finally:
            with suppress(EngineError):
                keys = f"CAST(ARRAY[{', '.join(held)}] AS bigint[])"
                self._locks.execute(f"SELECT pg_advisory_unlock{mode}(key) FROM unnest({keys}) AS key")

    def is_locked(self, name: str) -> bool:
        return self._holder(name) is not None

    def _take(self, name: str, mode: str, deadline: float) -> None:
        assert self._locks is not None
        started, announced = time.monotonic(), False
        while not self._locks.scalar(f"SELECT pg_try_advisory_lock{mode}({_key(name)})"):
            holder = self._holder(name)
            if holder and time.monotonic() >= deadline:
                raise error(f"{name} is locked by another run ({holder})", hint="let it finish, or raise --wait")
            if holder and not announced and time.monotonic() - started > 0.3:
                self._notify(f"waiting for another run ({holder}), which holds {name}")
                announced = True
            time.sleep(0.05)

    def _holder(self, name: str) -> str | None:
        """Return the name of the other application that holds a lock, if any does."""
        assert self._locks is not None
        key = _key(name)
        found = self._locks.query(
            "SELECT coalesce(application_name, 'unknown') FROM pg_locks LEFT JOIN pg_stat_activity USING (pid) "
            f"WHERE locktype = 'advisory' AND granted AND classid = {key >> 32} AND objid = {key & 0xFFFFFFFF} "
            "AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) "
            "AND pid <> pg_backend_pid()"
        )
        return found.rows[0][0] if found.rows else None


def _key(name: str) -> int:
    return int(digest("headwater", name), 16) >> 1


def _options_in(url: str) -> str:
    """Return the `options` of a URL, or of a string of `name=value` pairs."""
    if "://" in url:
        return url_parameters(url).get("options", "")
    found = re.search(r"\boptions\s*=\s*(?:'([^']*)'|(\S+))", url)
    return (found[1] or found[2] or "") if found else ""


def _database_in(url: str) -> str:
    try:
        return unquote(urlsplit(url).path.lstrip("/")) if "://" in url else ""
    except ValueError:
        return ""
