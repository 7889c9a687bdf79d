"""Tells which models differ from what an environment has built of them, by their fingerprints. It reads no rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from msgspec import Struct

from headwater.graph.fingerprints import ROWS, source_fingerprints
from headwater.graph.graph import Node
from headwater.planner.upstream import fingerprints_read, traced_over
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import Fingerprints, Store, Version
from headwater.workspace.planning.upgrade import upgraded
from headwater.workspace.workspace import Workspace

_Prints = tuple[Fingerprints, Fingerprints]
"""What a table's readers build on, and the steady form of that."""


class Built(Struct, frozen=True):
    """What an environment reads."""

    versions: Mapping[str, Version] = {}
    """By model."""
    stores: Mapping[str, Store] = {}

    @classmethod
    def of(cls, found: WarehouseState) -> Built:
        readable = {name: version for name in {*found.baseline, *found.prod} if (version := found.readable(name))}
        return cls(readable, found.records.stores)


class Edit(Struct, frozen=True):
    """How a model differs from its built table."""

    columns: tuple[str, ...] = ()
    """Those that are new, gone or computed otherwise. Empty if its rows change, or only the order of its columns."""
    is_new: bool = False
    is_own: bool = False
    """Whether the difference starts here, and does not come from a parent too."""


class EditFinder:
    """Compares models with their built versions. Ask about parents first; one that is left out counts as built."""

    def __init__(self, nodes: Mapping[str, Node], built: Built, timezone: str) -> None:
        self._nodes = nodes
        self._built = built
        self._timezone = timezone
        self._edited: dict[str, _Prints] = {}

    def edit_of(self, name: str) -> Edit | None:
        """Return how a model differs, or None if it does not. Scripts and sources have nothing to differ from."""
        node, version = self._nodes[name], self._built.versions.get(name)
        if node.model is None or node.materialized == "script":
            return None
        parents = {parent: self._prints(parent, version) for parent in node.parents}
        traced, _ = traced_over(node, parents, self._timezone, in_place=node.model.is_written_in_place)
        now = traced.fingerprints
        if version is None:
            self._edited[name] = now, now
            return Edit(is_new=True, is_own=True)
        old = version.fingerprints
        if old.same_as(now):
            return None
        changed = [each for each in now.columns | old.columns if old.columns.get(each) != now.columns.get(each)]
        # Another build gives a random column other values.
        moved, moves_rows = {*changed, *traced.volatile}, old.rows != now.rows or ROWS in traced.volatile

        def after(read: Fingerprints) -> Fingerprints:
            kept = {} if moves_rows else {each: value for each, value in read.columns.items() if each not in moved}
            columns = {each: kept.get(each) or f"edited {value}" for each, value in now.columns.items()}
            return Fingerprints(f"edited {now.rows}" if moves_rows else read.rows, columns)

        read, steady = self._prints(name, None)
        self._edited[name] = after(read), after(steady)
        is_own = version.logic != traced.logic and self._edited.keys().isdisjoint(node.parents)
        return Edit(tuple(changed) if old.rows == now.rows else (), is_own=is_own)

    def _prints(self, name: str, reader: Version | None) -> _Prints:
        if name in self._edited:
            return self._edited[name]
        node, version = self._nodes[name], self._built.versions.get(name)
        if version and node.materialized != "script":
            return fingerprints_read(version, self._built.stores.get(version.store or ""))
        prints = source_fingerprints(node) if node.source else reader.reads.get(name) if reader else None
        return prints or Fingerprints(), prints or Fingerprints()


def edited_models(workspace: Workspace, found: WarehouseState, names: Iterable[str]) -> dict[str, Edit]:
    """Return how these models and their ancestors differ from what is built, parents first."""
    records = upgraded(found.records, workspace, workspace.warehouse(), save=False)
    built = Built.of(WarehouseState(records, found.inventory, found.environment))
    graph = workspace.graph
    finder, wanted = EditFinder(graph.nodes, built, workspace.config.timezone), graph.ancestors(names)
    return {name: edit for name in graph.nodes if name in wanted and (edit := finder.edit_of(name))}


def edited_files(workspace: Workspace, found: WarehouseState, names: Iterable[str]) -> list[str]:
    """Return the models among these whose own file is another than their table was built from."""
    versions = {name: version for name in names if (version := found.readable(name))}
    stored = workspace.warehouse().state.code.read({each.code for each in versions.values()}) if versions else {}
    return [
        name
        for name, version in versions.items()
        if (model := workspace.graph.nodes[name].model) and (code := stored.get(version.code))
        if (code.file_digest != model.file_digest if model.language == "seed" else code.text != model.text)
    ]
