"""Traces every stored version from its own code, over the parents that it was built from.

Today's files say nothing of a version that other code built, in another environment or before the last release.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from headwater.compiler.query_reads import QueryReads, Read, Route
from headwater.compiler.sources import source_node
from headwater.compiler.stored_code import restored
from headwater.graph.graph import Node
from headwater.lineage.values import BaseColumn, ColumnTrace
from headwater.planner.upstream import fingerprints_read
from headwater.project.secrets.hide import concealable
from headwater.project.settings.config import Source
from headwater.records import SOURCE, Code, Inventory, Records, Version
from headwater.workspace.workspace import Workspace


class Origin(NamedTuple):
    """A column that no query copies from another, and the way by which it came. Equal routes mean the same row."""

    base: BaseColumn
    route: Route


@dataclass(eq=False)
class Traced:
    """A version, a source, or a stand-in for a parent that is gone. Columns are named in lower case."""

    node: Node
    version: Version | None = None
    parents: dict[str, Traced] = field(default_factory=dict)
    is_known: bool = True
    """False if its lineage is not, so that any column may hold anything of its parents."""

    @property
    def name(self) -> str:
        return self.node.name

    @cached_property
    def reads(self) -> QueryReads:
        node = self.node if self.is_known else replace(self.node, model=None)
        return QueryReads(node, {name: parent.node for name, parent in self.parents.items()})

    @cached_property
    def copied(self) -> dict[str, list[Read]]:
        """For each column that is only a copy, what of."""
        found = {}
        for column in self.node.columns if self.is_known else ():
            origins = {(table, name.lower()) for table, name in column.origins}
            reads = self.reads.copied_by(column.name)
            if not reads or not {read[:2] for read in reads} <= origins:
                is_plain = column.kind == "direct" and not column.paths
                reads = [Read(*each, self._only_route(each[0], column.name)) for each in origins if is_plain]
            if reads and all(read.table in self.parents for read in reads):
                found[column.name.lower()] = reads
        return found

    @cached_property
    def origins(self) -> dict[str, frozenset[Origin]]:
        """For each column, where its values were first computed or loaded."""
        own = {each.name.lower(): frozenset([Origin((self.name, each.name.lower()), ())]) for each in self.node.columns}
        return own | {name: self.behind(*reads) for name, reads in self.copied.items()}

    @cached_property
    def equal(self) -> frozenset[frozenset[Origin]]:
        """The pairs of columns that it, or anything upstream, joins on."""
        pairs = (pair for each in self.reads.equalities if each.is_required for pair in each.pairs)
        own = (frozenset((a, b)) for left, right in pairs for a in self.behind(left) for b in self.behind(right))
        inherited = (
            frozenset(Origin(each.base, (*route, "/", *each.route)) for each in pair)
            for route, name in self.reads.routes.items()
            for pair in (self.parents[name].equal if name in self.parents else ())
            # Enough to tell whose a row is, and it keeps the number from doubling at each generation.
            if all(each.route.count("/") < _DEEPEST for each in pair)
        )
        return frozenset((*own, *inherited))

    def behind(self, *reads: Read) -> frozenset[Origin]:
        """Return the origins of these columns of parents."""
        return frozenset(
            Origin(each.base, (*read.route, "/", *each.route))
            for read in reads
            for each in self.parents[read.table].origins.get(read.column, ())
        )

    def _only_route(self, table: str, column: str) -> Route:
        routes = [route for route, name in self.reads.routes.items() if name == table]
        return routes[0] if len(routes) == 1 else ("?", column)


_DEEPEST = 6


class StoredTables:
    """All versions and sources, parents first."""

    def __init__(self, workspace: Workspace, records: Records, inventory: Inventory, code: dict[str, Code]) -> None:
        self._workspace = workspace
        self._records = records
        self._inventory = inventory
        self._code = code
        self._by_model: dict[str, list[Version]] = {}
        self._begun: set[str] = set()
        self._nodes: dict[object, Node] = {}
        self.all: dict[str, Traced] = {}
        """By a version's id, or a source's name."""
        for version in sorted(records.versions.values(), key=lambda each: each.built_at, reverse=True):
            self._by_model.setdefault(version.model, []).append(version)
        self._source_columns: dict[str, dict[str, None]] = {}
        for version in records.versions.values():
            for name in (name for name, id_ in version.parents.items() if id_.startswith(SOURCE)):
                read = version.reads[name].columns if name in version.reads else ()
                self._source_columns.setdefault(name, {}).update(dict.fromkeys(read))
        nodes = workspace.graph.nodes
        for name in (name for name, node in nodes.items() if node.source):
            self._source(name)
        order = {name: number for number, name in enumerate(nodes)}
        for version in sorted(records.versions.values(), key=lambda each: order.get(each.model, len(order))):
            self._version(version)

    def _source(self, name: str) -> Traced:
        if name not in self.all:
            today = self._workspace.graph.nodes.get(name)
            if today is None or today.source is None:
                today = source_node(Source(name), self._workspace.catalog, {})
            lost = (ColumnTrace(each) for each in self._source_columns.get(name, ()) if not today.column(each))
            self.all[name] = Traced(replace(today, columns=(*today.columns, *lost), problems=(), parents=()))
        return self.all[name]

    def _version(self, version: Version) -> Traced:
        if version.id in self.all:
            return self.all[version.id]
        self._begun.add(version.id)
        found = {name: self._parent(version, name, id_) for name, id_ in version.parents.items()}
        parents = {name: parent for name, parent in found.items() if parent}
        node = self._linked(version, parents)
        is_known = node is not None and (not parents or (node.exact and not node.column("*")))
        self.all[version.id] = Traced(
            self._with_stored_columns(node or _bare(version.model, version), version), version, parents, is_known
        )
        return self.all[version.id]

    def _with_stored_columns(self, node: Node, version: Version) -> Node:
        """Add the columns that only the table itself can tell, as for a Python model."""
        if not node.column("*") or version.relation.is_function or not self._inventory.kind_of(version.relation):
            return node
        stored = (
            self._workspace.engines.session(version.relation.site).columns(version.relation)
            if version.kind == "table"
            else ()
        )
        return replace(
            node, columns=(*node.columns, *(ColumnTrace(each.name) for each in stored if not node.column(each.name)))
        )

    def _linked(self, version: Version, parents: dict[str, Traced]) -> Node | None:
        code = self._code.get(version.code)
        definition = restored(code, concealable(self._workspace.config)) if code else None
        if definition is None:
            return None
        fixed = {
            name: each.node if each.node.source else _bare(name, each.version, each.node)
            for name, each in parents.items()
        }
        key = version.code, tuple((name, tuple(c.name for c in node.columns)) for name, node in fixed.items())
        if key not in self._nodes:
            self._nodes[key] = self._workspace.compiler.relink({version.model: definition}, fixed).nodes[version.model]
        return None if self._nodes[key].errors else self._nodes[key]

    def _parent(self, reader: Version, name: str, id_: str) -> Traced | None:
        """Find the parent that a version read, or else one whose code for what it read is the same."""
        if id_.startswith(SOURCE):
            return self._source(name)
        read, stores = reader.reads.get(name), self._records.stores
        others = [each for each in self._by_model.get(name, ()) if each.id in self.all or each.id not in self._begun]
        shown = self._records.shown_in(reader.environment).get(name)
        for each in sorted(others, key=lambda each: (each.id != id_, not shown or each.id != shown.version)):
            prints = fingerprints_read(each, stores.get(each.store or ""))
            if each.id == id_ or (read and any(one.provides(read) for one in prints)):
                return self._version(each)
        today = self._workspace.graph.nodes.get(name)
        if today and today.materialized == "script":
            return None
        node = Node(name=name, columns=tuple(map(ColumnTrace, read.columns if read else ())))
        stand_in = Traced(node, parents={each.id: self._version(each) for each in others}, is_known=False)
        self.all[f"{reader.id}/{name}"] = stand_in
        return stand_in


def _bare(name: str, version: Version | None, node: Node | None = None) -> Node:
    """Return a node with nothing but the columns of another node, or else of a version."""
    names = [each.name for each in node.columns] if node else version.fingerprints.columns if version else ()
    columns = tuple(map(ColumnTrace, names))
    return (
        Node(name=name, columns=columns, stored_at=version.relation.site)
        if version
        else Node(name=name, columns=columns)
    )
