"""Keeps a project compiled, for a program that stays up and asks many questions of it.

It notices changes by the sizes and times of the files. A small project is looked at before each answer, and a large one
by a thread in the background. A change only marks the graph as stale: the next question has it compiled again, so an
idle program leaves the warehouse alone.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from msgspec.structs import replace

from headwater.compiler.cache import cache_path
from headwater.dbt.manifest import catalog_path
from headwater.digests import digest
from headwater.errors import HeadwaterError
from headwater.workspace.dbt_manifest import ManifestProject
from headwater.workspace.file_stamps import Stamp, file_stamps, stamp
from headwater.workspace.index import ProjectIndex
from headwater.workspace.options import OpenOptions
from headwater.workspace.workspace import Workspace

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
        self._macro_paths: Iterable[str] = ()
        self._compiled: ProjectIndex | HeadwaterError | None = None
        self._files: dict[str, Stamp] = {}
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
        self._cache = stamp(cache_path(self.root))
        self.revision += 1

    def _new_index(self) -> ProjectIndex:
        if self.options.manifest:
            return ProjectIndex(ManifestProject(self.options.manifest))
        with Workspace(self.options.load_config()) as workspace:
            self._macro_paths = workspace.config.macro_paths
            workspace.compile(typed=True)
            return ProjectIndex(workspace)

    def _has_changed(self) -> bool:
        # Another command rewrites the cache when it finds that a source's columns changed.
        return self._cache != stamp(cache_path(self.root)) or self._files != self._file_stamps()

    def _file_stamps(self) -> dict[str, Stamp]:
        if manifest := self.options.manifest:
            return {str(path): stamp(path) for path in (manifest, catalog_path(manifest))}
        return file_stamps(self.root, self._macro_paths)
