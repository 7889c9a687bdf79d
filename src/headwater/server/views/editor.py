"""Compiles one model from an editor's text, against the rest of the project as it was last compiled."""

from __future__ import annotations

from msgspec import Struct

from headwater.compiler.cache import Cache
from headwater.compiler.compile import Compiler
from headwater.compiler.drafts import ModelDefinition
from headwater.compiler.names import Names
from headwater.errors import HeadwaterError, Position, Problem
from headwater.graph.columns import UNKNOWN, columns_read
from headwater.graph.graph import Graph, Node
from headwater.project.load_model import completed, outline, written_settings
from headwater.project.model import Model
from headwater.project.settings.fields import Faults
from headwater.project.templates.scope import read_scope
from headwater.project.text_files import with_line_feeds
from headwater.server.views.cards import Remark, TableCard, card_of, remark
from headwater.wording import first_few
from headwater.workspace.index import ProjectIndex
from headwater.workspace.model_files import checked_path
from headwater.workspace.workspace import Workspace

_MOST_READERS = 5


class UnsavedModel(Struct, frozen=True):
    card: TableCard | None
    """None while the text has errors."""
    problems: tuple[Remark, ...]


def draft(index: ProjectIndex, workspace: Workspace, path: str, text: str) -> UnsavedModel:
    try:
        graph, node = compile_text(index, workspace, path, text)
    except HeadwaterError as failure:
        return UnsavedModel(None, tuple(map(remark, failure.problems)))
    problems = (*node.problems, *_broken_readers(index, node, path))
    return UnsavedModel(card_of(index, graph, node), tuple(map(remark, problems)))


def compile_text(index: ProjectIndex, workspace: Workspace, path: str, text: str) -> tuple[Graph, Node]:
    """The model, and a graph of it and its parents. Raises with the model's errors."""
    config, nodes = index.config, index.graph.nodes
    checked_path(config.root, path)
    model = _model(index, path, with_line_feeds(text))
    others = {name: node.model for name, node in nodes.items() if node.model and node.model.path != path}
    if model.name in others:
        message = f"two models are named {model.name}: {others[model.name].path} and {path}"
        raise HeadwaterError(Problem(message, Position(path), "rename one, or give it another `name` or `schema`"))
    catalog = workspace.catalog
    compiler = Compiler(config, catalog, Cache())
    sources = [name for name, node in nodes.items() if node.source]
    compiler.names = Names({**others, model.name: model}, sources, catalog)
    graph = compiler.relink({model.name: ModelDefinition(model)}, nodes)
    node = graph.nodes[model.name]
    if errors := [*node.errors, *_cycles(index, node, path)]:
        raise HeadwaterError(*errors)
    return graph, node


def _model(index: ProjectIndex, path: str, text: str) -> Model:
    config = index.config
    own = written_settings(config, path, text)
    model, _ = outline(config, path, index.dialect, own)
    return completed(model, text, own, read_scope(config, Faults()))


def _cycles(index: ProjectIndex, node: Node, path: str) -> list[Problem]:
    return [
        Problem(f"{parent} reads {node.name}, so this would be a cycle", Position(path), "one must stop reading")
        for parent in node.parents
        if parent in index.graph.nodes and parent != node.name and node.name in index.graph.ancestors([parent])
    ]


def _broken_readers(index: ProjectIndex, node: Node, path: str) -> list[Problem]:
    """A warning for each column that the edit takes away from the models that use it."""
    kept = {column.name.lower() for column in node.columns}
    users: dict[str, list[str]] = {}
    for name in () if UNKNOWN in kept else index.readers.get(node.name, ()):
        reader = index.graph.nodes.get(name)
        for column in sorted(columns_read(reader)[node.name]) if reader else ():
            if column != UNKNOWN and column.lower() not in kept:
                users.setdefault(column, []).append(name)
    return [
        Problem(
            f"`{column}` is gone, but is read by {first_few(names, _MOST_READERS)}", Position(path), severity="warning"
        )
        for column, names in users.items()
    ]
