"""The projects that an editor has files of, and the diagnostics that it has been sent."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from lsprotocol import types
from msgspec import Struct

from headwater.api.project import Project
from headwater.editing.editor import Editor
from headwater.editing.project import OpenProject
from headwater.errors import HeadwaterError, Position, Problem
from headwater.lsp.documents import Units, file_of

_MARKS = ("headwater.yml", "dbt_project.yml")
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}

Found = tuple[tuple[Problem, str], ...]
"""Problems, each with its lint rule if it has one."""
_NOTHING: tuple[Found, int | None] = (), None


class Document(Struct, frozen=True):
    """A file that is open in the editor."""

    uri: str
    path: str
    text: str
    """With LF line ends."""
    version: int | None = None


class Folder:
    """One project. `documents` is replaced and never changed, so any thread may read it."""

    def __init__(self, editor: Editor) -> None:
        self.editor, self.root = editor, editor.options.root
        self.documents: Mapping[str, Document] = {}
        """By path."""
        self._sent: dict[str, tuple[Found, int | None]] = {}
        self.client_root = self.root
        """The same folder as the editor spells it, which may be through a link."""

    @contextmanager
    def opened(self, documents: Mapping[str, Document] | None = None) -> Iterator[OpenProject]:
        """Give the project with the editor's texts."""
        with self.editor.at({path: each.text for path, each in (documents or self.documents).items()}) as project:
            yield project

    def promptly(self, documents: Mapping[str, Document]) -> AbstractContextManager[OpenProject]:
        """Give the project with these texts, or as it last was if all of it is being compiled."""
        return self.editor.promptly({path: each.text for path, each in documents.items()})

    def uri(self, path: str) -> str:
        document = self.documents.get(path)
        return document.uri if document else Path(os.path.normpath(self.client_root / path)).as_uri()

    def new_diagnostics(self, units: Units) -> list[types.PublishDiagnosticsParams]:
        """Return the diagnostics of each file that was edited, or in which they changed. Open files get lint too."""
        documents, found = self.documents, dict[str, list[tuple[Problem, str]]]()
        with self.opened(documents) as project:
            linted = {path: project.lint(path) for path in documents}
            repeated = {each.problem.message for findings in linted.values() for each in findings}
            home = next((name for name in _MARKS if (self.root / name).is_file()), _MARKS[0])
            for problem in project.problems():
                node = project.nodes.get(problem.model or "")
                path = problem.position.file if problem.position else node.model.path if node and node.model else home
                if path not in documents or problem.message not in repeated:
                    found.setdefault(path, []).append((problem, ""))
            for finding in (each for findings in linted.values() for each in findings if each.problem.position):
                assert finding.problem.position is not None
                found.setdefault(finding.problem.position.file, []).append((finding.problem, finding.rule))
        now = {
            path: (tuple(dict.fromkeys(found.get(path, ()))), documents[path].version if path in documents else None)
            for path in {*found, *documents}
        }
        changed = [path for path in now | self._sent if now.get(path) != self._sent.get(path)]
        # The edited files come last, so that a client which waits for those has all.
        changed.sort(
            key=lambda path: (now.get(path, _NOTHING)[1] not in (None, self._sent.get(path, _NOTHING)[1]), path)
        )
        self._sent = now
        return [self._published(path, now.get(path, _NOTHING)[0], documents.get(path), units) for path in changed]

    def _published(
        self, path: str, found: Found, document: Document | None, units: Units
    ) -> types.PublishDiagnosticsParams:
        diagnostics = [diagnostic(problem, units, document.text if document else None, rule) for problem, rule in found]
        return types.PublishDiagnosticsParams(self.uri(path), diagnostics, document.version if document else None)


def diagnostic(problem: Problem, units: Units, text: str | None, rule: str = "") -> types.Diagnostic:
    return types.Diagnostic(
        units.range_of(problem.position or Position(""), text),
        f"{problem.message}\n{problem.hint}" if problem.hint else problem.message,
        _SEVERITIES[problem.severity],
        code=rule or (None if problem.code == "general" else problem.code),
        source="headwater",
    )


class Folders:
    """Finds each file's project: the nearest folder above it with a project file."""

    def __init__(self, flags: Mapping[str, Any]) -> None:
        """`flags` are `Project`'s keyword arguments."""
        self._flags = flags
        self._folders: dict[Path, Folder] = {}
        self._lock = threading.Lock()

    def all(self) -> list[Folder]:
        with self._lock:
            return list(self._folders.values())

    def at(self, root: Path) -> Folder | None:
        """Return the project in just this folder, if there is one."""
        with self._lock, suppress(HeadwaterError, OSError):
            if (real := root.resolve()) not in self._folders:
                self._folders[real] = Folder(Editor(Project(real, **self._flags).options))
            self._folders[real].client_root = root
            return self._folders[real]
        return None

    def find(self, uri: str) -> tuple[Folder, str] | None:
        """Return a file's project and its path there. An installed package belongs to the project around it."""
        if (file := file_of(uri)) is None:
            return None
        for root in file.parents:
            with suppress(OSError):
                is_known = root.resolve() in self._folders
                is_root = root.parent.name != "dbt_packages" and any((root / mark).is_file() for mark in _MARKS)
                if (is_known or is_root) and (folder := self.at(root)):
                    return folder, file.relative_to(root).as_posix()
        return None
