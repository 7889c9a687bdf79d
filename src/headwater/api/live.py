"""A project that stays compiled, for a program that asks many questions of it."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from copy import copy
from datetime import UTC, datetime
from pathlib import Path

from headwater.api.project import Project
from headwater.compiler.cache import cache_path
from headwater.dbt.manifest import catalog_path
from headwater.digests import digest
from headwater.errors import HeadwaterError
from headwater.project.model_files import SEED_EXTENSIONS
from headwater.project.settings.config_file import CONFIG_FILE
from headwater.project.text_files import find_files
from headwater.warehouse.events import Listener
from headwater.workspace.compilation import Compilation
from headwater.workspace.connections import Access
from headwater.workspace.index import ProjectIndex

_FOLDERS = ("models", "seeds", "macros", "checks")
_EXTENSIONS = (".sql", ".py", ".jinja", ".j2", ".yml", ".yaml", *SEED_EXTENSIONS)
_FEW_FILES = 500
"""So many can be looked at before each answer, and nobody notices."""
_REST = 10
"""The watcher sleeps this many times as long as it worked."""
_PATIENCE = 5.0
"""Seconds that someone at a page will wait for a busy warehouse."""


class LiveProject:
    """Compiles again only after a file changed, and only when asked: while idle, it leaves the warehouse alone."""

    def __init__(self, project: Project) -> None:
        self.root = project.root
        self.revision = 0
        """Counts the compiles."""
        self._project = project
        self._turn = threading.Lock()
        self._folders: Iterable[str] = _FOLDERS
        self._compiled: ProjectIndex | HeadwaterError | None = None
        self._files: list[object] = []
        self._cache: object = None
        self._is_stale = True

    def held(self) -> ProjectIndex:
        """The last compile, without a look at any file."""
        compiled = self._compiled
        return compiled if isinstance(compiled, ProjectIndex) else self.current()

    def current(self) -> ProjectIndex:
        """The project as its files stand. Of a large one, as the watcher last saw them."""
        with self._turn:
            if self._is_stale or (len(self._files) <= _FEW_FILES and self._has_changed()):
                self._compile()
            compiled = self._compiled
        if isinstance(compiled, HeadwaterError):
            raise HeadwaterError(*compiled.problems)
        assert compiled is not None
        return compiled

    def files_digest(self) -> str:
        """Changes with any file of the project. It looks at each."""
        return digest(self._file_stamps())

    def invalidate(self) -> None:
        self._is_stale = True

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Notice changes to a large project in the background. Polling also works on mounted and remote folders."""
        done = threading.Event()

        def watch() -> None:
            pause = 0.5
            while not done.wait(pause):
                started, revision = time.thread_time(), self.revision
                is_wanted = len(self._files) > _FEW_FILES and not self._is_stale and not self._turn.locked()
                if is_wanted and self._has_changed() and revision == self.revision:
                    self.invalidate()
                pause = max(0.5, _REST * (time.thread_time() - started))

        threading.Thread(target=watch, name="watcher", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def access(self) -> Access:
        """A read-only way into the warehouse, to be left before the answer is given."""
        return self._project._access(wait=_PATIENCE)

    def access_if_any(self) -> AbstractContextManager[Access | None]:
        """A dbt manifest has no warehouse."""
        return nullcontext() if self._project.manifest else self.access()

    def now(self) -> datetime:
        return self._project._now or datetime.now(UTC)

    def project(self, environment: str | None = None, listener: Listener | None = None) -> Project:
        """The same project, perhaps in another environment, for one thread's use."""
        project = copy(self._project)
        project._choices = (environment or project._choices[0], *project._choices[1:])
        project._listener = listener or project._listener
        return project

    def _compile(self) -> None:
        # Stamped first, so that a file that is saved during the compile counts as changed.
        self._is_stale, self._files = False, self._file_stamps()
        try:
            self._compiled = self._atlas()
        except HeadwaterError as failure:
            self._compiled = failure
        except BaseException:
            self._is_stale = True
            raise
        self._cache = _stamp(cache_path(self.root))
        self.revision += 1

    def _atlas(self) -> ProjectIndex:
        if self._project.manifest:
            compilation = self._project._manifest_compilation(self._project.manifest)
            return ProjectIndex(compilation, str(compilation.config.dialect))
        with self._project._access(wait=0) as access:
            self._folders = {*_FOLDERS, *access.config.macro_paths}
            return ProjectIndex(Compilation(access, strict=False), access.engine.traits.dialect)

    def _has_changed(self) -> bool:
        # Another command rewrites the cache when it finds that a source's columns changed.
        return self._cache != _stamp(cache_path(self.root)) or self._files != self._file_stamps()

    def _file_stamps(self) -> list[object]:
        if manifest := self._project.manifest:
            return [_stamp(manifest), _stamp(catalog_path(manifest))]
        paths = [CONFIG_FILE, ".env"]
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
