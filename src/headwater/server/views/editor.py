"""What the editor shows of a model while it is typed."""

from __future__ import annotations

from msgspec import Struct

from headwater.errors import HeadwaterError, Position, Problem, error, refuse_errors
from headwater.graph.columns import UNKNOWN, columns_read
from headwater.graph.graph import Graph, Node, reachable
from headwater.graph.tags import TagFlow, declared_tags
from headwater.server.views.cards import Remark, TableCard, card_of, remark
from headwater.sql.columns import by_name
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
    """Return the card and the problems of a model as it is in the editor."""
    try:
        graph, node = compile_text(workspace, path, text)
    except HeadwaterError as failure:
        return UnsavedModel(None, tuple(map(remark, failure.problems)))
    problems = (*node.problems, *_broken_readers(index, node, path))
    return UnsavedModel(card_of(index, graph, node, _flows_into(graph, node)), tuple(map(remark, problems)))


def compile_text(workspace: Workspace, path: str, text: str) -> tuple[Graph, Node]:
    """Compile the project with this text in a model's file, and return the graph and the model. Raise its errors."""
    checked_path(workspace.config.root, path)
    graph = workspace.with_unsaved(path, text).graph
    node = next((node for node in graph.nodes.values() if node.model and node.model.path == path), None)
    if node is None:
        refuse_errors(problem for problem in graph.problems if problem.position and problem.position.file == path)
        raise error("this file is no model of the project", Position(path), "it is disabled, or its name starts with _")
    # A cycle is blamed on one of its models, which need not be this one.
    cycles = [problem for problem in graph.problems if problem.code == "cycle"]
    related = graph.descendants([node.name]) | graph.ancestors([node.name]) if cycles else set()
    refuse_errors([*node.errors, *(problem for problem in cycles if problem.model in related - {node.name})])
    return graph, node


def _flows_into(graph: Graph, node: Node) -> dict[str, TagFlow]:
    """Follow each tag through just the tables whose data can reach the node."""
    names = reachable([node.name], lambda name: (*graph.nodes[name].parents, *graph.nodes[name].fed_by))
    upstream = Graph(nodes={name: table for name, table in graph.nodes.items() if name in names})
    return {tag: TagFlow(upstream, tag) for tag in declared_tags(upstream)}


def _broken_readers(index: ProjectIndex, node: Node, path: str) -> list[Problem]:
    """Return a warning for each column that the edit takes away from the models that use it."""
    kept = by_name(node.columns)
    users: dict[str, list[str]] = {}
    for name in () if UNKNOWN in kept else index.readers.get(node.name, ()):
        reader = index.graph.nodes.get(name)
        for column in sorted(columns_read(reader)[node.name]) if reader else ():
            if column != UNKNOWN and column not in kept:
                users.setdefault(column, []).append(name)
    return [
        Problem(
            f"`{column}` is gone, but is read by {first_few(names, _MOST_READERS)}", Position(path), severity="warning"
        )
        for column, names in users.items()
    ]
