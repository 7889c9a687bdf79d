"""DuckDB: one file, held by one writing process at a time."""

from __future__ import annotations

import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from headwater.engines.duckdb import ENGINE
from headwater.engines.options import path_from
from headwater.engines.protocol import DEFAULT_WAIT, Engine, Notify, Session, Traits
from headwater.engines.result_settings import affecting_results
from headwater.errors import error
from headwater.sql.quote import quote_identifier, quote_literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# With the default block size each small table takes 260 kB; much smaller blocks make large tables slow to write.
# Without the version, tools built on DuckDB 1.5 cannot open the file.
_NEW_FILE = {"default_block_size": "65536", "storage_compatibility_version": "v1.5.0"}
# A run ends by itself and is worth waiting for. Another program may hold the file all day.
_WAIT_FOR_OTHER_PROGRAM = 5.0
_HOLDER = re.compile(r"Conflicting lock is held in (?P<program>.*?) ?\(PID (?P<pid>\d+)\)")
# DuckDB lets threads of one process share a file, so its own lock does not keep them apart.
_IN_PROCESS: defaultdict[Path, threading.RLock] = defaultdict(threading.RLock)


class DuckDB(Engine):
    """A DuckDB file. The file's own lock keeps runs apart, so `lock` has nothing to do."""

    traits = Traits(
        dialect=ENGINE.dialect,
        keeps_deleted_rows=(
            "keeps deleted rows in the free blocks of its file",
            "to be rid of them, COPY FROM DATABASE into a new file and delete the old one",
        ),
        default_schema="main",
        system_schemas=("information_schema", "pg_catalog"),
        name_limit=255,
        case_sensitive=False,
        moves_between_schemas=False,
        has_materialized_views=False,
        alters_keyed_tables=False,
        reads_files=True,
        has_one_writer=True,
        has_indexes=True,
    )

    def __init__(self, name: str, options: Mapping[str, Any], root: Path, timezone: str) -> None:
        path = str(options.get("path", ENGINE.default_path))
        if path.startswith(":memory:") or not path:
            raise error(f"the connection `{name}` is in memory, where nothing lasts", hint="give it a file as `path`")
        settings = options.get("settings") or {}
        if not isinstance(settings, Mapping) or any(isinstance(value, Mapping) for value in settings.values()):
            message = f"`settings` of the connection `{name}` must be a mapping of names to values or lists"
            raise error(message, hint="write it as settings: {memory_limit: 4GB}")
        self.name = name
        # One more than there are cores, since each commit waits for the disk.
        self.threads = min(8, (os.cpu_count() or 1) + 1)
        self._path = path_from(root, path).resolve()
        self.database = self._path.name.lstrip(".").split(".")[0]
        self._settings = {
            "TimeZone": timezone,
            "file_search_path": str(root),
            "autoinstall_known_extensions": False,
            **settings,
        }
        self.result_settings = affecting_results(settings)
        self._connection: DuckDBPyConnection | None = None
        self._opening: threading.Thread | None = None

    def exists(self) -> bool:
        return self._path.exists()

    def parses(self, query: str) -> bool:
        import duckdb

        with duckdb.connect() as connection, suppress(duckdb.Error):
            return bool(connection.extract_statements(query))
        return False

    def stamp(self) -> str:
        found = []
        for path in (self._path, Path(f"{self._path}.wal")):
            with suppress(OSError):
                status = path.stat()
                found.append((status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns))
        return repr(found)

    @contextmanager
    def preconnect(self, *, write: bool) -> Iterator[None]:
        """Open the file in the background, since DuckDB reads its whole catalog then. `open` shares that work."""
        turn = _IN_PROCESS[self._path]
        if not self.exists() or not turn.acquire(blocking=False):
            yield
            return
        import duckdb

        with ExitStack() as held:

            def open_if_free() -> None:
                with suppress(duckdb.Error):
                    held.enter_context(self._open_now(write))
                    held.enter_context(self._marked(write))

            held.callback(turn.release)
            self._opening = threading.Thread(target=open_if_free)
            self._opening.start()
            try:
                yield
            finally:
                self._opening.join()

    @contextmanager
    def open(self, *, write: bool, wait: float | None, notify: Notify) -> Iterator[None]:
        if self._opening:
            self._opening.join()
        turn = _IN_PROCESS[self._path]
        if not turn.acquire(timeout=DEFAULT_WAIT if wait is None else wait):
            raise error(f"another thread is using {self._path.name}", hint="try again when it is done")
        try:
            with self._open_when_free(write, wait, notify) as connection, self._marked(write or self.ends_soon):
                self._connection = connection
                self._configure()
                yield
        finally:
            self._connection = None
            turn.release()

    def connect(self) -> Session:
        from headwater.engines.duckdb.session import DuckDBSession

        assert self._connection is not None
        return DuckDBSession(self._connection.cursor(), self.database)

    @contextmanager
    def scratch_session(self) -> Iterator[Session]:
        import duckdb

        from headwater.engines.duckdb.session import DuckDBSession

        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            yield DuckDBSession(connection, "memory")

    def in_database(self, database: str) -> Engine:
        """Return the engine for the file of that name beside this one."""
        if not re.fullmatch(r"\w[\w -]*", database):
            raise error(f"`{database}` cannot name a DuckDB file", hint="use letters, digits and underscores")
        other = copy(self)
        other.database, other._path = database, self._path.with_name(f"{database}{self._path.suffix}")
        other._connection = None
        return other

    def lock(self, names: Sequence[str], *, shared: bool = False) -> AbstractContextManager[None]:
        return nullcontext()

    def is_locked(self, name: str) -> bool:
        return False

    def _configure(self) -> None:
        with self.session() as session:
            self.database = session.scalar("SELECT current_database()")
            for key, value in self._settings.items():
                session.execute(f"SET GLOBAL {quote_identifier(key, 'duckdb')} = {quote_literal(value, 'duckdb')}")

    def _open_when_free(self, write: bool, wait: float | None, notify: Notify) -> DuckDBPyConnection:
        """Open the file, waiting for whoever holds it: long for another run, and briefly for any other program."""
        import duckdb

        started, announced, stranger_since = time.monotonic(), None, None
        while True:
            try:
                return self._open_now(write)
            except duckdb.Error as failure:
                holder = _HOLDER.search(str(failure))
                if not holder and "Could not set lock" not in str(failure):
                    raise error(f"cannot open {self._path}: {failure}", hint="check the connection's `path`") from None
            now = time.monotonic()
            is_run = holder is not None and self._marked_by(holder["pid"])
            who = "another process"
            if holder:
                who = f"{'another run' if is_run else holder['program'] or 'another program'} (PID {holder['pid']})"
            stranger_since = None if is_run else stranger_since or now
            if now - started >= (DEFAULT_WAIT if wait is None else wait) or (
                wait is None and stranger_since and now - stranger_since >= _WAIT_FOR_OTHER_PROGRAM
            ):
                hint = "close it or let it finish; --wait 10m waits longer"
                raise error(f"{self._path.name} is locked: it is held by {who}", hint=hint)
            if who != announced:
                notify(f"waiting for {who}, which holds {self._path.name}")
                announced = who
            time.sleep(0.1)

    def _open_now(self, write: bool) -> DuckDBPyConnection:
        import duckdb

        if not self.exists():
            if not write:
                return duckdb.connect()
            self._create()
        try:
            return duckdb.connect(self._path, read_only=not write)
        except duckdb.ConnectionException:
            # The calling program has the file open for writing, and DuckDB allows one mode in a process.
            return duckdb.connect(self._path)

    def _create(self) -> None:
        """Create the file under another name and link it, since a kill in the header would leave it unreadable."""
        import duckdb

        self._path.parent.mkdir(parents=True, exist_ok=True)
        aside = self._path.with_name(f".{self._path.name}.{os.getpid()}")
        try:
            duckdb.connect(aside, config=dict(_NEW_FILE)).close()
            try:
                os.link(aside, self._path)
            except OSError:
                if not self.exists():
                    aside.rename(self._path)
        finally:
            aside.unlink(missing_ok=True)

    @property
    def _marker(self) -> Path:
        return self._path.with_name(f"{self._path.name}.holder")

    @contextmanager
    def _marked(self, write: bool) -> Iterator[None]:
        """Write this process's id beside the file, so that those who wait can tell that a run holds it."""
        if not write:
            yield
            return
        with suppress(OSError):
            self._marker.write_text(str(os.getpid()))
        try:
            yield
        finally:
            with suppress(OSError):
                self._marker.unlink()

    def _marked_by(self, pid: str) -> bool:
        try:
            return self._marker.read_text() == pid
        except OSError:
            return False
