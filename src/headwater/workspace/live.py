"""Keeps a project compiled, for a program that stays up and asks many questions of it.

It notices changes by the sizes and times of the files. A small project is looked at before each answer, and a large one
by a thread in the background. A change only marks the graph as stale: the next question has it compiled again, so an
idle program leaves the warehouse alone.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from msgspec.structs import replace

from headwater.compiler.cache import cache_path
from headwater.dbt.manifest import catalog_path
from headwater.digests import digest
from headwater.errors import HeadwaterError
from headwater.project.model_files import SEED_EXTENSIONS
from headwater.project.settings.config import CONFIG_FILE, DBT_FILE
from headwater.project.text_files import find_files
from headwater.workspace.dbt_manifest import ManifestProject
from headwater.workspace.index import ProjectIndex
from headwater.workspace.options import OpenOptions
from headwater.workspace.workspace import Workspace

_FOLDERS = ("models", "seeds", "macros", "checks")
_EXTENSIONS = (".sql", ".py", ".jinja", ".j2", ".yml", ".yaml", *SEED_EXTENSIONS)
_FEW_FILES = 500
"""Up to this many files, looking at them all before each answer takes no noticeable time."""
_SLEEP_RATIO = 10
"""The watcher sleeps this many times as long as it worked."""
_SECONDS_TO_WAIT = 5.0
"""How long a request waits for a warehouse that is in use."""


class LiveWorkspace:
    """The latest compile of a project, shared among threads."""

    def __init__(self, options: OpenOptions) -> None:
        self.options = options
        self.root = options.root
        self.revision = 0
        """Counts the compiles."""
        self._lock = threading.Lock()
        self._folders: Iterable[str] = _FOLDERS
        self._compiled: ProjectIndex | HeadwaterError | None = None
        self._files: list[object] = []
        self._cache: object = None
        self._is_stale = True

    def latest(self) -> ProjectIndex:
        """Return the last compile, without looking at any file."""
        compiled = self._compiled
        return compiled if isinstance(compiled, ProjectIndex) else self.current()

    def current(self) -> ProjectIndex:
        """Return the project as its files are now. For a large one, that is as the watcher last saw them."""
        with self._lock:
            if self._is_stale or (len(self._files) <= _FEW_FILES and self._has_changed()):
                self._compile()
            compiled = self._compiled
        if isinstance(compiled, HeadwaterError):
            raise HeadwaterError(*compiled.problems)
        assert compiled is not None
        return compiled

    def files_digest(self) -> str:
        """Return a digest that changes when any file of the project does."""
        return digest(self._file_stamps())

    def invalidate(self) -> None:
        """Have the next question compile the project again."""
        self._is_stale = True

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Notice changes to a large project in the background. Polling also works on mounted and remote folders."""
        done = threading.Event()

        def watch() -> None:
            pause = 0.5
            while not done.wait(pause):
                started, revision = time.thread_time(), self.revision
                is_wanted = len(self._files) > _FEW_FILES and not self._is_stale and not self._lock.locked()
                if is_wanted and self._has_changed() and revision == self.revision:
                    self.invalidate()
                pause = max(0.5, _SLEEP_RATIO * (time.thread_time() - started))

        threading.Thread(target=watch, name="watcher", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    @contextmanager
    def open(self, environment: str | None = None) -> Iterator[Workspace]:
        """Give the last compiled workspace with read-only connections. Another environment is compiled on the spot."""
        self.options.refuse_manifest()
        compiled = self.latest().compiled
        assert isinstance(compiled, Workspace)
        if environment in (None, compiled.config.environment):
            with compiled.reopened(wait=_SECONDS_TO_WAIT) as workspace:
                yield workspace
        else:
            config = replace(self.options, environment=environment).load_config()
            with Workspace(config, wait=_SECONDS_TO_WAIT) as workspace:
                workspace.compile()
                yield workspace

    def open_if_any(self) -> AbstractContextManager[Workspace | None]:
        """Like `open`, but give None for a dbt manifest, which has no warehouse."""
        return nullcontext() if self.options.manifest else self.open()

    def _compile(self) -> None:
        # Stamped first, so that a file that is saved during the compile counts as changed.
        self._is_stale, self._files = False, self._file_stamps()
        try:
            self._compiled = self._new_index()
        except HeadwaterError as failure:
            self._compiled = failure
        except BaseException:
            self._is_stale = True
            raise
        self._cache = _stamp(cache_path(self.root))
        self.revision += 1

    def _new_index(self) -> ProjectIndex:
        if self.options.manifest:
            return ProjectIndex(ManifestProject(self.options.manifest))
        with Workspace(self.options.load_config()) as workspace:
            self._folders = {*_FOLDERS, *workspace.config.macro_paths}
            workspace.compile(typed=True)
            return ProjectIndex(workspace)

    def _has_changed(self) -> bool:
        # Another command rewrites the cache when it finds that a source's columns changed.
        return self._cache != _stamp(cache_path(self.root)) or self._files != self._file_stamps()

    def _file_stamps(self) -> list[object]:
        if manifest := self.options.manifest:
            return [_stamp(manifest), _stamp(catalog_path(manifest))]
        paths = [CONFIG_FILE, ".env"]
        if (self.root / DBT_FILE).is_file() or (self.root / "dbt_packages").is_dir():
            from headwater.project.dbt.files.packages import project_paths

            paths += project_paths(self.root)
        for folder in sorted(self._folders):
            with suppress(HeadwaterError):
                paths += find_files(self.root, folder, _EXTENSIONS)
        return [(path, _stamp(f"{self.root}/{path}")) for path in paths]


def _stamp(path: Path | str) -> tuple[int, int, int] | None:
    try:
        # Making a Path for each of 10,000 files would double the time.
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
