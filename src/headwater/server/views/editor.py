"""What the editor shows of a model while it is typed. The analysis is that of the language server."""

from __future__ import annotations

from msgspec import Struct

from headwater.editing.completion import Completions, complete
from headwater.editing.editor import Editor
from headwater.editing.project import OpenProject
from headwater.errors import Position, Problem
from headwater.graph.tags import TagFlow, declared_tags
from headwater.server.views.cards import Remark, TableCard, card_of, errors_first, remark
from headwater.workspace.index import ProjectIndex
from headwater.workspace.live import LiveWorkspace
from headwater.workspace.model_files import checked_path

_MOST_PROBLEMS = 50


class Overlay(Struct, frozen=True):
    """The open file's text, and that of the other unsaved files by path."""

    path: str
    text: str
    others: dict[str, str] = {}
    environment: str | None = None

    def texts(self, live: LiveWorkspace) -> dict[str, str]:
        """Return all texts by path. Raise for a path outside the model folders."""
        texts = self.others | {self.path: self.text}
        for path in texts:
            checked_path(live.root, path)
        return texts


class Cursor(Struct, frozen=True):
    path: str
    text: str
    offset: int


class UnsavedModel(Struct, frozen=True):
    card: TableCard | None
    """None while the text has errors."""
    parents: tuple[TableCard, ...]
    problems: tuple[Remark, ...]
    """Its own, and then those that the unsaved texts cause elsewhere."""


class Drafts:
    """Answers for unsaved text, and keeps the analysis in step with the saved project."""

    def __init__(self, live: LiveWorkspace) -> None:
        self._live = live
        self._editor = Editor(live.options)
        self._revision = live.revision

    def draft(self, overlay: Overlay) -> UnsavedModel:
        """Return the cards and the problems of a model as it is in the editor."""
        index, texts = self._live.latest(), overlay.texts(self._live)
        if self._revision == self._live.revision:
            self._editor.revisit()
        else:
            self._revision = self._live.revision
            self._editor.refresh()
        with self._editor.at(texts) as project:
            problems = tuple(map(remark, _problems(index, project, overlay.path)[:_MOST_PROBLEMS]))
            node = project.node_at(overlay.path)
            if node is None or project.faults or project.is_faulty(overlay.path):
                return UnsavedModel(None, (), problems)
            graph = project.graph_of([node.name])
            flows = {tag: TagFlow(graph, tag) for tag in declared_tags(graph)}
            card, *parents = (card_of(index, graph, graph.nodes[name], flows) for name in (node.name, *node.parents))
            return UnsavedModel(card, tuple(parents), problems)

    def completions(self, cursor: Cursor) -> Completions:
        checked_path(self._live.root, cursor.path)
        with self._editor.as_it_was() as project:
            if project.loaded:
                return complete(project, cursor.path, cursor.text, cursor.offset)
        with self._editor.at({}) as project:
            return complete(project, cursor.path, cursor.text, cursor.offset)


def _problems(index: ProjectIndex, project: OpenProject, path: str) -> list[Problem]:
    node, saved = project.node_at(path), {(each.model, each.message) for each in index.problems}
    own, caused = [], []
    for problem in errors_first(project.problems()):
        if (problem.position and problem.position.file == path) or (node and problem.model == node.name):
            own.append(problem)
        elif (problem.model, problem.message) not in saved:
            caused.append(problem)
    if node is None and not own and not project.faults:
        hint = "it is disabled, or its name starts with _"
        own.append(Problem("this file is no model of the project", Position(path), hint))
    # Below an error, the readers are as they were with an earlier text.
    return own if project.is_faulty(path) else own + caused
