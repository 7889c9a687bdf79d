"""Tells which columns of a stored table may hold personal data, so that a comparison does not show their values."""

from __future__ import annotations

import threading
from functools import cache

from headwater.compiler.stored_code import definition_of, present_code_id, restored
from headwater.graph.columns import UNKNOWN
from headwater.graph.graph import Graph, Node
from headwater.graph.tags import TagFlow
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.secrets.hide import concealable
from headwater.records import Code
from headwater.sql.columns import spellings
from headwater.workspace.locations import built
from headwater.workspace.workspace import Workspace

_Edited = frozenset[tuple[str, str]]
"""Models, each with the id of stored code that is not its file's."""


class PersonalColumns:
    """The columns to hide. They are more than the tagged ones, since a side's code may have lacked a mask."""

    def __init__(self, workspace: Workspace, sides: list[WarehouseState]) -> None:
        self._workspace = workspace
        self._graph = workspace.graph
        self._sides = sides
        self._variables = concealable(workspace.config)
        self._flow = TagFlow(self._graph, "pii", through_masks=True)
        self._lock = threading.Lock()
        """`verify` asks from several threads, and the state has one session."""
        self._code_id = cache(lambda name: present_code_id(self._graph.nodes.get(name), self._variables))
        self._edited = cache(self._edited_upstream)
        self._stored = cache(lambda edited: workspace.warehouse().state.code.read({id_ for _, id_ in edited}))
        self._as_built = cache(self._compiled_with)

    def holds(self, node: Node, name: str) -> bool:
        """Tell whether a column may hold personal data, by the files or by what either side was made from."""
        if any(_was_published_as_personal(side, node.name, name) for side in self._sides):
            return True
        if self._flow.carried and self._holds_by_files(node, name):
            return True
        with self._lock:
            edits = (self._edited(built(side, node.name).id) for side in self._sides)
            return any(self._held(edited, node.name, name) for edited in edits if edited)

    def _holds_by_files(self, node: Node, name: str) -> bool:
        graph, flow = self._graph, self._flow
        read_before = (each for side in self._sides for each in built(side, node.name).parents if each in graph.nodes)
        upstream = graph.ancestors([node.name, *read_before])
        namesakes = spellings(name for table in upstream for name in flow.carried.get(table, ()))
        is_gone = not (node.column(name) or node.column(UNKNOWN))
        return bool((is_gone and namesakes) or name in namesakes or flow.carrying((node.name, name)))

    def _held(self, edited: _Edited, model: str, column: str) -> bool:
        """Tell whether the tag reached a column by the code that built it. If that no longer compiles, it may have."""
        if not self._flow.carried and not any(map(_tags_pii, self._stored(edited).values())):
            return False
        if (found := self._as_built(edited)) is None:
            return True
        graph, flow = found
        return bool(flow.carrying((model, column))) or any(
            graph.nodes[each].errors for each in graph.ancestors([model])
        )

    def _edited_upstream(self, id_: str) -> _Edited:
        """Return the code behind a version that has been edited since."""
        versions, waiting, found = self._sides[0].records.versions, [id_], dict[str, str]()
        for version in (versions[each] for each in waiting if each in versions):
            if version.model not in found:
                found[version.model] = version.code
                waiting += version.parents.values()
        return frozenset((name, code) for name, code in found.items() if code != self._code_id(name))

    def _compiled_with(self, edited: _Edited) -> tuple[Graph, TagFlow] | None:
        nodes = self._graph.nodes
        stored = self._stored(edited)
        definitions = {name: definition_of(node) for name, node in nodes.items() if node.model}
        for name, id_ in edited:
            if id_ not in stored or (definition := restored(stored[id_], self._variables)) is None:
                return None
            definitions[name] = definition
        graph = self._workspace.compiler.relink(
            definitions, {name: node for name, node in nodes.items() if node.source}
        )
        return graph, TagFlow(graph, "pii", through_masks=True)


def _was_published_as_personal(side: WarehouseState, model: str, column: str) -> bool:
    publication = side.publication(model)
    if publication is None or not publication.personal:
        return False
    is_unlisted = column not in spellings(built(side, model).fingerprints.columns)
    return column in spellings(publication.personal) or (is_unlisted and UNKNOWN in publication.personal)


def _tags_pii(code: Code) -> bool:
    return any(tag.casefold() == "pii" for column in code.settings.columns.values() for tag in column.tags)
