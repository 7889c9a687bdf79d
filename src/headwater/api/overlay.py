"""Compiles one model from an editor's text, against the rest of the project as it was last compiled."""

from __future__ import annotations

from msgspec import Struct

from headwater.api.views.cards import Remark, TableCard, card_of, remark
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
from headwater.wording import first_few
from headwater.workspace.catalog import WarehouseCatalog
from headwater.workspace.connections import Access
from headwater.workspace.index import ProjectIndex
from headwater.workspace.model_files import checked_path

_MOST_READERS = 5


class UnsavedModel(Struct, frozen=True):
    card: TableCard | None
    """None while the text has errors."""
    problems: tuple[Remark, ...]


def draft(atlas: ProjectIndex, access: Access, path: str, text: str) -> UnsavedModel:
    try:
        graph, node = compile_text(atlas, access, path, text)
    except HeadwaterError as failure:
        return UnsavedModel(None, tuple(map(remark, failure.problems)))
    problems = (*node.problems, *_broken_readers(atlas, node, path))
    return UnsavedModel(card_of(atlas, graph, node), tuple(map(remark, problems)))


def compile_text(atlas: ProjectIndex, access: Access, path: str, text: str) -> tuple[Graph, Node]:
    """The model, and a graph of it and its parents. Raises with the model's errors."""
    config, nodes = atlas.config, atlas.graph.nodes
    checked_path(config.root, path)
    model = _model(atlas, path, with_line_feeds(text))
    others = {name: node.model for name, node in nodes.items() if node.model and node.model.path != path}
    if model.name in others:
        message = f"two models are named {model.name}: {others[model.name].path} and {path}"
        raise HeadwaterError(Problem(message, Position(path), "rename one, or give it another `name` or `schema`"))
    catalog = WarehouseCatalog(access, {}, strict=False)
    compiler = Compiler(config, catalog, Cache())
    sources = [name for name, node in nodes.items() if node.source]
    compiler.names = Names({**others, model.name: model}, sources, catalog)
    graph = compiler.relink({model.name: ModelDefinition(model)}, nodes)
    node = graph.nodes[model.name]
    if errors := [*node.errors, *_cycles(atlas, node, path)]:
        raise HeadwaterError(*errors)
    return graph, node


def _model(atlas: ProjectIndex, path: str, text: str) -> Model:
    config = atlas.config
    own = written_settings(config, path, text)
    model, _ = outline(config, path, config.dialect or atlas.engine_dialect, own)
    return completed(model, text, own, read_scope(config, Faults()))


def _cycles(atlas: ProjectIndex, node: Node, path: str) -> list[Problem]:
    return [
        Problem(f"{parent} reads {node.name}, so this would be a cycle", Position(path), "one must stop reading")
        for parent in node.parents
        if parent in atlas.graph.nodes and parent != node.name and node.name in atlas.graph.ancestors([parent])
    ]


def _broken_readers(atlas: ProjectIndex, node: Node, path: str) -> list[Problem]:
    """A warning for each column that the edit takes away from the models that use it."""
    kept = {column.name.lower() for column in node.columns}
    users: dict[str, list[str]] = {}
    for name in () if UNKNOWN in kept else atlas.readers.get(node.name, ()):
        reader = atlas.graph.nodes.get(name)
        for column in sorted(columns_read(reader)[node.name]) if reader else ():
            if column != UNKNOWN and column.lower() not in kept:
                users.setdefault(column, []).append(name)
    return [
        Problem(
            f"`{column}` is gone, but is read by {first_few(names, _MOST_READERS)}", Position(path), severity="warning"
        )
        for column, names in users.items()
    ]
