"""BigQuery: jobs over HTTP, with no session, no DDL in transactions and no locks. A project is a database."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from headwater.engines.bigquery import ENGINE
from headwater.engines.local_locks import LocallyLocked
from headwater.engines.options import one_or_more
from headwater.engines.protocol import Notify, Session, Traits
from headwater.errors import error, how_to_install


class BigQuery(LocallyLocked):
    """A BigQuery project."""

    traits = Traits(
        dialect=ENGINE.dialect,
        keeps_deleted_rows=(
            "keeps deleted rows in time travel, and then in fail-safe",
            "they expire after the dataset's time travel window and 7 more days",
        ),
        default_schema="main",
        system_schemas=("information_schema",),
        name_limit=1024,
        case_sensitive=True,
        moves_between_schemas=True,
        has_materialized_views=True,
        alters_keyed_tables=True,
        reads_files=False,
        has_one_writer=False,
        has_transactions=False,
        has_temporary_tables=False,
        has_costly_statements=True,
        enforces=frozenset({"grants", "row policies", "named policies"}),
        restricts_tables=True,
        authorizes_views=True,
        spans_databases=True,
        builtin_prefixes=frozenset({"safe", "net", "hll_count", "kll_quantiles", "aead", "keys", "ml", "ai", "obj"}),
    )

    def __init__(self, name: str, options: Mapping[str, Any], root: Path, timezone: str) -> None:
        self.name = name
        self.threads = 8
        self.database = str(options.get("project") or "")
        self._options, self._root = options, root
        self._timezone = timezone
        self._builders = one_or_more(options.get("builders"))

    def exists(self) -> bool:
        return True

    @contextmanager
    def open(self, *, write: bool, wait: float | None, notify: Notify) -> Iterator[None]:
        try:
            from headwater.engines.bigquery.catalog import Seen
            from headwater.engines.bigquery.sign_in import sign_in
        except ImportError:
            hint = how_to_install("bigquery")
            raise error(f"the connection `{self.name}` needs the BigQuery client", hint=hint) from None
        self._account, self._seen = sign_in(self.name, self._options, self._root), Seen()
        self.database = self._account.project
        self.lock_locally(f"bigquery/{self._account.endpoint}/{self.database}", wait, notify)
        yield

    def connect(self) -> Session:
        from headwater.engines.bigquery.client import BigQueryClient
        from headwater.engines.bigquery.session import BigQuerySession

        client = BigQueryClient(self._account, self._timezone, lambda: self.run)
        return BigQuerySession(client, self._seen, self._builders)
