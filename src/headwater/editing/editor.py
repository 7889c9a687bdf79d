"""`Editor`: keeps a project compiled as its files and their unsaved texts change."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress

from msgspec.structs import replace

from headwater.compiler.cache import Cache, read_cache, write_cache
from headwater.compiler.recompile import Recompiler
from headwater.editing.detached import DetachedCatalog
from headwater.editing.project import OpenProject
from headwater.engines.protocol import EngineError
from headwater.errors import HeadwaterError, Position, Problem
from headwater.project.secrets.hide import concealable
from headwater.project.settings.config import CONFIG_FILE, DBT_FILE
from headwater.project.text_files import extension, read_text, with_line_feeds
from headwater.workspace.file_stamps import Stamp, file_stamps, stamp
from headwater.workspace.garbage_collection import few_collections
from headwater.workspace.options import OpenOptions

_CONNECTION_FILES = frozenset({CONFIG_FILE, DBT_FILE, ".env", "profiles.yml"})
_TICK = 0.01
_TEXTS = (".sql", ".py", ".yml", ".yaml", ".md", ".jinja", ".j2")
"""The kinds of file whose unsaved text a compile can read."""


def as_read(text: str) -> str:
    """Return an editor's text as a compile would read it from a file."""
    return with_line_feeds(text).removeprefix("\ufeff")


class Editor:
    """One project in one environment, shared among threads. It holds no connection between its calls."""

    def __init__(self, options: OpenOptions) -> None:
        self.options = options
        self._lock = threading.RLock()
        self._project = OpenProject(options)
        self._overlay: dict[str, str] = {}
        """The texts that differ from their files. The compiled Config shares it."""
        self._saved: dict[str, tuple[Stamp, str | None]] = {}
        self._stamps: dict[str, Stamp] = {}
        self._folders: set[str] = set()
        self._macro_paths: tuple[str, ...] = ()
        self._changed: set[str] = set()
        self._is_compiling = False
        self._cache: Cache | None = None
        self._catalog: DetachedCatalog | None = None
        self._compiler: Recompiler | None = None
        """None when only a whole compile will do."""

    @contextmanager
    def at(self, unsaved: Mapping[str, str]) -> Iterator[OpenProject]:
        """Give the project as it is with just these unsaved texts, by path. It is valid only inside the block."""
        with self._lock:
            try:
                self._update(unsaved)
                yield self._project
            finally:
                if self._catalog:
                    self._catalog.release()

    @contextmanager
    def as_it_was(self) -> Iterator[OpenProject]:
        """Give the project as it was last compiled, without any work, and without waiting for a whole compile."""
        with self._unless_compiling():
            yield self._project

    @contextmanager
    def promptly(self, unsaved: Mapping[str, str]) -> Iterator[OpenProject]:
        """Do what `at` does, but while the whole project is being compiled again, give it as it was."""
        with (
            self._unless_compiling() as is_free,
            self.at(unsaved) if is_free else nullcontext(self._project) as project,
        ):
            yield project

    @contextmanager
    def _unless_compiling(self) -> Iterator[bool]:
        """Take the lock and give True, or give False if a whole compile has it, which leaves the last one alone."""
        while not self._lock.acquire(timeout=_TICK):
            if self._is_compiling and self._project.loaded:
                yield False
                return
        try:
            yield True
        finally:
            self._lock.release()

    def refresh(self, *, warehouse: bool = True) -> bool:
        """Look for files that changed on the disk, and tell whether anything has. `at` then takes it in."""
        if not self._stamps:
            return False
        found, before = self._listed(), dict(self._stamps)
        with self._lock:
            changed = [path for path in found | before if found.get(path) != before.get(path) and self._note(path)]
            return (warehouse and self.revisit()) or bool(changed)

    def revisit(self) -> bool:
        """Look at the warehouse if it may have changed, and tell whether it has."""
        with self._lock:
            if self._catalog is None or not self._catalog.may_be_outdated():
                return False
            with suppress(HeadwaterError, EngineError):
                later = self._visited()
                try:
                    if self._catalog.is_confirmed_by(later):
                        return False
                finally:
                    later.release()
                self._catalog, self._compiler = later, None
                return True
            return False

    def _note(self, path: str) -> bool:
        """Tell whether a file that the compile reads has changed on the disk since that was last noted."""
        now = stamp(self.options.root / path)
        if now == self._stamps.get(path):
            return False
        self._stamps[path] = now
        if path in _CONNECTION_FILES:
            self._catalog = self._compiler = None
        elif path not in self._overlay:
            self._changed.add(path)
        return True

    def _update(self, unsaved: Mapping[str, str]) -> None:
        self._stamps = self._stamps or self._listed()
        texts = {path: as_read(text) for path, text in unsaved.items() if extension(path) in _TEXTS}
        for path in {*texts, *self._overlay}:
            if path in self._stamps:
                self._note(path)
            saved, old = self._text_on_disk(path), self._overlay.get(path)
            if (new := texts.get(path, saved)) is None or new == saved:
                self._overlay.pop(path, None)
            elif self._may_be_read(path):
                self._overlay[path] = new
            is_read = path in self._stamps or (saved is None and self._may_be_read(path))
            if is_read and new != (saved if old is None else old):
                self._changed.add(path)
        changed, self._changed = self._changed, set()
        compiler, self._compiler = self._compiler, None
        are_there = all(path in self._overlay or self._stamps.get(path) for path in changed)
        if compiler is None and not changed and self._project.faults and self._catalog:
            return
        try:
            if compiler is None or not are_there or (changed and not compiler.edit(changed)):
                compiler = self._compile()
        except (HeadwaterError, EngineError) as failure:
            faults = failure.problems if isinstance(failure, HeadwaterError) else (Problem(failure.message),)
            self._project.faults = tuple(
                each if each.position else replace(each, position=self._home()) for each in faults
            )
            return
        self._compiler = compiler

    def _compile(self) -> Recompiler:
        self._is_compiling = True
        try:
            for path in _CONNECTION_FILES & self._stamps.keys():
                self._note(path)
            self._stamps = self._listed()
            config = replace(self.options, unsaved=self._overlay).load_config()
            if config.macro_paths != self._macro_paths:
                self._macro_paths = config.macro_paths
                self._stamps = self._listed()
            with few_collections():
                is_first = self._cache is None
                self._cache = self._cache or read_cache(config.root, concealable(config))
                self._catalog = self._catalog or self._visited()
                compiler, stored = Recompiler(config, self._catalog, self._cache), self._cache.copy()
                compiler.start()
                if is_first and not self._overlay and self._cache != stored:
                    # The next start is then as quick as after a `compile`.
                    types = self._cache.types if self._catalog.has_true_types else stored.types
                    write_cache(config.root, replace(self._cache, types=types), concealable(config))
            self._project = OpenProject(self.options, config, compiler, self._catalog, self._cache)
            return compiler
        finally:
            self._is_compiling = False

    def _visited(self) -> DetachedCatalog:
        # Only a saved connection is connected to: a host that is half typed is somebody else's.
        known = self._project.loaded
        is_same = self._catalog is not None and known is not None and not _CONNECTION_FILES & self._overlay.keys()
        config = known if known and is_same else replace(self.options, unsaved={}).load_config()
        catalog = DetachedCatalog(config, self._cache or Cache())
        try:
            catalog.visit()
        finally:
            catalog.release()
        return catalog

    def _listed(self) -> dict[str, Stamp]:
        found = file_stamps(self.options.root, self._macro_paths)
        self._folders = {"models", "macros", "checks", "tests", *(path.partition("/")[0] for path in found)}
        return found

    def _may_be_read(self, path: str) -> bool:
        """Tell whether a compile or a rename may come to read this path."""
        is_hidden = any(part.startswith(".") and part != ".." for part in path.split("/"))
        return path.partition("/")[0] in self._folders and not is_hidden

    def _text_on_disk(self, path: str) -> str | None:
        now, known = stamp(self.options.root / path), self._saved.get(path)
        if known is None or known[0] != now:
            try:
                known = now, read_text(self.options.root, path)
            except HeadwaterError:
                known = now, None
            self._saved[path] = known
        return known[1]

    def _home(self) -> Position:
        return Position(CONFIG_FILE if (self.options.root / CONFIG_FILE).is_file() else DBT_FILE)
