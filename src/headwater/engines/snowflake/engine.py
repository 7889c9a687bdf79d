"""Snowflake: no DDL in transactions and no locks, but clones that copy nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from headwater.engines.local_locks import LocallyLocked
from headwater.engines.options import path_from
from headwater.engines.protocol import Notify, Session, Traits
from headwater.engines.snowflake import ENGINE
from headwater.engines.snowflake.names import Seen, shown
from headwater.errors import error, how_to_install
from headwater.sql.access.rules import Protection


class Snowflake(LocallyLocked):
    """A database in a Snowflake account."""

    traits = Traits(
        dialect=ENGINE.dialect,
        keeps_deleted_rows=(
            "keeps deleted rows in Time Travel, and then in Fail-safe",
            "they expire 7 days after DATA_RETENTION_TIME_IN_DAYS, or the account's minimum if that is longer",
        ),
        default_schema="public",
        system_schemas=("information_schema",),
        name_limit=255,
        case_sensitive=False,
        moves_between_schemas=True,
        has_materialized_views=True,
        alters_keyed_tables=True,
        reads_files=False,
        has_one_writer=False,
        has_transactions=False,
        has_temporary_tables=False,
        has_costly_statements=True,
        enforces=frozenset(get_args(Protection)),
        spans_databases=True,
        builtin_prefixes=frozenset({"snowflake", "information_schema"}),
    )

    def __init__(self, name: str, options: Mapping[str, Any], root: Path, timezone: str) -> None:
        self.name = name
        self.threads = 8
        self._options = {key: str(value) for key, value in options.items() if value not in (None, "")}
        if "private_key_file" in self._options:
            self._options["private_key_file"] = str(path_from(root, options["private_key_file"]))
        self.database = shown(self._options.get("database", ""))
        self._timezone = timezone
        self._seen = Seen()

    def exists(self) -> bool:
        return True

    @contextmanager
    def open(self, *, write: bool, wait: float | None, notify: Notify) -> Iterator[None]:
        if not self.database:
            self.connect().close()
        account = self._options.get("account", "")
        self.lock_locally(f"snowflake/{account}/{self.database}".lower(), wait, notify)
        yield

    def connect(self) -> Session:
        try:
            from headwater.engines.snowflake.client import SnowflakeClient
            from headwater.engines.snowflake.session import SnowflakeSession
        except ImportError:
            hint = how_to_install("snowflake")
            raise error(f"the connection `{self.name}` needs the Snowflake client", hint=hint) from None
        client = SnowflakeClient(self.name, self._options, self._timezone, lambda: self.run)
        self.database = self.database or shown(client.database)
        if not self.database:
            client.close()
            raise error(f"the connection `{self.name}` leads to no database", hint="give it a `database`")
        return SnowflakeSession(client, self.database, self._seen)
