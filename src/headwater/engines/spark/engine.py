"""Spark, always through Spark Connect: to a server that runs already, or to one that lasts as long as the command."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from headwater.engines.local_locks import LocallyLocked
from headwater.engines.options import own_settings
from headwater.engines.protocol import Notify, Session, Traits
from headwater.engines.result_settings import affecting_results
from headwater.engines.spark import ANSI, CATALOG, ENGINE, RESULT_SETTINGS, SCRIPTING, SUBSTITUTION, TIME_ZONE, server
from headwater.errors import error, how_to_install

_FORMATS = ("parquet", "delta")


class Spark(LocallyLocked):
    """A Spark catalog, whose tables are Parquet or Delta."""

    traits = Traits(
        dialect=ENGINE.dialect,
        keeps_deleted_rows=(
            "keeps deleted rows in Delta's time travel and in the file system's trash",
            "VACUUM the changed Delta tables once their retention has passed, and empty the trash",
        ),
        default_schema="default",
        system_schemas=("information_schema", "global_temp"),
        name_limit=128,
        case_sensitive=False,
        moves_between_schemas=False,
        has_materialized_views=False,
        alters_keyed_tables=True,
        reads_files=False,
        has_one_writer=False,
        has_transactions=False,
        has_temporary_tables=False,
        spans_databases=True,
        builtin_prefixes=frozenset({"builtin"}),
    )

    def __init__(self, name: str, options: Mapping[str, Any], root: Path, timezone: str) -> None:
        self.name = name
        self.threads = 4
        self.database = str(options.get("catalog") or "spark_catalog")
        self._remote = str(options.get("remote") or "")
        self._master = str(options.get("master") or "")
        self._folder = (root / str(options.get("path") or ENGINE.default_path)).resolve()
        self._format = str(options.get("format") or "parquet")
        if bool(self._remote) == bool(self._master):
            hint = "write `remote: sc://host:15002` for a Spark Connect server, or `master: local[*]` to start Spark"
            raise error(f"the connection `{name}` needs one of `remote` and `master`", hint=hint)
        if self._format not in _FORMATS:
            raise error(f"the connection `{name}` has the format `{self._format}`", hint="it takes parquet or delta")
        self._settings = own_settings(name, options, "settings")
        of_sql = {key: value for key, value in self._settings.items() if key.startswith("spark.sql.")}
        self.result_settings = affecting_results(of_sql, always=RESULT_SETTINGS)
        # Spark would replace `${x}` even inside quotes.
        self._ours = {
            TIME_ZONE: timezone,
            CATALOG: self.database,
            ANSI: "true",
            SUBSTITUTION: "false",
            SCRIPTING: "true",
        }
        self._removed = self._ours.keys() & (options.get("settings") or {}).keys() - self._settings.keys()
        self._names_catalog = bool(options.get("catalog"))
        if ANSI in self._removed:
            self.result_settings = {**self.result_settings, ANSI: "as the server has it"}

    def exists(self) -> bool:
        return bool(self._remote) or self._folder.exists()

    @contextmanager
    def open(self, *, write: bool, wait: float | None, notify: Notify) -> Iterator[None]:
        if not all(map(find_spec, ("pyspark", "grpc", "pyarrow", "pandas"))):
            hint = how_to_install("spark")
            raise error(f"the connection `{self.name}` needs pyspark", hint=hint)
        from headwater.engines.spark.client import connected
        from headwater.engines.spark.settings import configure

        # What follows the server's address may hold a token, and does not make it another warehouse.
        self.lock_locally(self._remote.partition(";")[0].rstrip("/") or str(self._folder), wait, notify)
        with ExitStack() as stack:
            remote = self._remote
            if self._master:
                # The embedded metastore admits one process.
                stack.enter_context(self.lock([f"the Spark catalog in {self._folder.name}"]))
                notify("starting Spark")
                settings = {"spark.master": self._master, **self._settings}
                remote = stack.enter_context(server.started(self.name, self._folder, self._format, settings))
            theirs = self._settings if self._remote else {}
            prepare = partial(
                configure, ours=self._ours, theirs=theirs, removed=self._removed, names_catalog=self._names_catalog
            )
            self._client = stack.enter_context(connected(self.name, remote, prepare))
            yield

    def connect(self) -> Session:
        from headwater.engines.spark.delta import DeltaSession
        from headwater.engines.spark.tables import ParquetSession

        return (DeltaSession if self._format == "delta" else ParquetSession)(self._client)
