"""Computes the stored fingerprints again after an upgrade, so that the upgrade alone rebuilds nothing.

Each version records the compiler that made it. One from another compiler is compiled again from its stored code,
parents first, over the parents that it was built from, and takes today's fingerprints. The planner then compares like
with like. Two things are still rebuilt: a model that is now translated to other SQL, and a table that rests on source
files that are now read by other rules.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from headwater.compiler.compiler_id import compiler_id, records_externals
from headwater.compiler.stored_code import code_id, restored
from headwater.digests import digest
from headwater.files.sources.read import read_source_sql
from headwater.graph.fingerprints import source_fingerprints
from headwater.graph.graph import Node
from headwater.lineage.values import ColumnTrace
from headwater.planner.scripts import script_upstream
from headwater.planner.upstream import fingerprints_read, traced_over
from headwater.project.secrets.hide import concealable
from headwater.records import SOURCE, Code, Fingerprints, Records, Store, Version
from headwater.warehouse.warehouse import Warehouse
from headwater.workspace.workspace import Workspace


def upgraded(records: Records, workspace: Workspace, warehouse: Warehouse, *, save: bool) -> Records:
    """Return the records with today's fingerprints; with `save`, store them too.

    A version that cannot be compiled again keeps its fingerprints, and at worst is built again.
    """
    stale = [version for version in records.versions.values() if version.compiler != compiler_id()]
    if not stale:
        return records
    order = {name: number for number, name in enumerate(workspace.graph.nodes)}
    code = warehouse.state.code.read({version.code for version in stale})

    def redone(*, marks_outdated: bool) -> _Upgrade:
        each = _Upgrade(records, workspace, marks_outdated=marks_outdated)
        for version in sorted(stale, key=lambda old: (order.get(old.model, len(order)), old.built_at)):
            each.redo(version, code.get(version.code))
        return each

    upgrade = redone(marks_outdated=True)
    with_history = [old.id for old in stale if old.store in records.stores and records.stores[old.store].history]
    if upgrade.has_marked and with_history:
        # History is not written again. It gets the fingerprints that it will have once its parents are rebuilt.
        unmarked = redone(marks_outdated=False)
        upgrade.versions |= {id_: unmarked.versions[id_] for id_ in with_history}
    stores = upgrade.stores
    for old in stale:
        if old.store in stores and stores[old.store].written_with == old.fingerprints:
            stores[old.store] = replace(stores[old.store], written_with=upgrade.versions[old.id].fingerprints)
    if save:
        with warehouse.ledger.state_transaction() as state:
            state.code.add({id_: upgrade.code[id_] for id_ in upgrade.code.keys() - state.code.all_keys()})
            state.versions.put({version.id: upgrade.versions[version.id] for version in stale})
            for store in stores.values():
                if store != records.stores[store.id] and state.stores.claim(store.id) == records.stores[store.id]:
                    state.stores.update(store.id, store)
    return replace(records, versions=upgrade.versions, stores=stores)


def tokens_in_use(former: Mapping[str, str | None], records: Records) -> dict[str, str]:
    """Return the file sources' stamps in their older form (size and time), where a table was built from one.

    Without this, the stamp in today's form would look like new data, and an append would be repeated.
    """
    built: Iterable[Version | Store] = (*records.versions.values(), *records.stores.values()) if former else ()
    return {
        name: stamp.token
        for record in built
        for name, stamp in record.inputs.items()
        if former.get(name) == stamp.token
    }


def as_stored(version: Version, node: Node | None) -> Node:
    """Return a node with the columns of a stored version, and whatever else the model's file says of them."""
    known = {column.name: column for column in node.columns} if node else {}
    columns = tuple(known.get(name) or ColumnTrace(name) for name in version.fingerprints.columns)
    descriptions = node.column_descriptions if node else {}
    return Node(name=version.model, columns=columns, column_descriptions=descriptions, stored_at=version.relation.site)


class _Upgrade:
    def __init__(self, records: Records, workspace: Workspace, *, marks_outdated: bool) -> None:
        self._marks_outdated = marks_outdated
        self.has_marked = False
        self._records = records
        self._workspace = workspace
        self.versions = dict(records.versions)
        self.stores = dict(records.stores)
        self.code: dict[str, Code] = {}
        """By id, code that was stored without externals, now with them filled in."""
        self._outdated: set[str] = set()
        """The versions that hold rows from a translation that has been corrected since."""
        self._file_sources: dict[str, str] = {}
        self._by_model: dict[str, list[Version]] = {}
        for version in records.versions.values():
            self._by_model.setdefault(version.model, []).append(version)

    def redo(self, version: Version, code: Code | None) -> None:
        """Compile one version again from its stored code, and note its new fingerprints in `versions`."""
        workspace = self._workspace
        self.versions[version.id] = replace(version, compiler=compiler_id(), misread=self._is_misread(version))
        definition = restored(code, concealable(workspace.config)) if code else None
        if code is None or definition is None:
            return
        is_complete = records_externals(version.compiler)
        if is_complete:
            definition = replace(definition, externals=replace(code.externals, translation=""))
        else:
            # Nothing says what they were, so they are taken to have been what they are today.
            definition = workspace.compiler.with_externals(definition, version.environment)
            today = workspace.graph.nodes.get(version.model)
            if definition.externals and today and today.model and today.model.text == code.text:
                # Only the whole graph tells which of the models behind a source's view are parents.
                reads = tuple(sorted({*definition.externals.reads, *today.externals.reads}))
                definition = replace(definition, externals=replace(definition.externals, reads=reads))
        parents = {name: self._parent(version, name) for name in version.parents}
        for name in definition.externals.reads if definition.externals else ():
            parents[name] = parents.get(name) or self._as_shown(name, version.environment)
        known = {name: parent for name, parent in parents.items() if parent}
        if len(known) < len(parents):
            return
        fixed = {name: node for name, (node, _) in known.items()}
        node = workspace.compiler.relink({version.model: definition}, fixed).nodes[version.model]
        if node.errors or set(node.parents) - known.keys():
            return
        # The first release kept no digest of a translation, and translated without types.
        translation = code.externals.translation if is_complete else node.externals.translation and "without types"
        if not is_complete:
            code = replace(code, externals=replace(node.externals, translation=translation))
            self.code[code_id(code)] = code
        if self._marks_outdated and translation not in ("", node.externals.translation):
            self.has_marked = True
            # Fingerprints that no present code gives, so that it and what was built from it are built again.
            outdated = digest(node.externals.connection, translation)
            node = replace(node, externals=replace(node.externals, connection=outdated))
            self._outdated.add(version.id)
        prints = {name: both for name, (_, both) in known.items()}
        traced, steady = traced_over(node, prints, version.timezone, in_place=version.store is not None)
        self._pass_on_outdated(version)
        self.versions[version.id] = replace(
            self.versions[version.id],
            code=version.code if is_complete else code_id(code),
            reads_clock=node.moves_by_itself,
            fingerprints=_with_columns_of(version, traced.fingerprints),
            steady=steady and _with_columns_of(version, steady),
            reads=traced.reads,
            logic=traced.logic,
            volatile=traced.volatile,
        )

    def _pass_on_outdated(self, version: Version) -> None:
        """Mark an outdated incremental table's store too, since its readers rest on the store's own fingerprints."""
        store = self.stores.get(version.store or "")
        if store and store.history:
            self._outdated.discard(version.id)
        elif store and version.id in self._outdated:
            self.stores[store.id] = store.as_outdated()

    def _as_shown(self, name: str, environment: str) -> tuple[Node, tuple[Fingerprints, Fingerprints]] | None:
        """Return a parent as it is published today, for one that the earlier release did not know to be a parent."""
        node, shown = self._workspace.graph.nodes.get(name), self._records.shown_in(environment).get(name)
        if shown and shown.version in self.versions:
            version = self.versions[shown.version]
            return as_stored(version, node), fingerprints_read(version, self.stores.get(version.store or ""))
        if node is None or not (node.source or shown):
            return None
        prints = script_upstream(shown.script_run).fingerprints if shown else source_fingerprints(node)
        return replace(node, problems=()), (prints, prints)

    def _is_misread(self, version: Version) -> bool:
        """Return whether it rests on files that are now read differently. A table written in place never does."""
        return version.store is None and (
            version.misread
            or any(
                self._is_read_anew(name, id_) or (id_ in self.versions and self.versions[id_].misread)
                for name, id_ in version.parents.items()
            )
        )

    def _is_read_anew(self, name: str, identity: str) -> bool:
        node = self._workspace.graph.nodes.get(name)
        if node is None or node.source is None or not node.source.path or node.errors:
            return False
        if name not in self._file_sources:
            self._file_sources[name] = SOURCE + digest(read_source_sql(self._workspace.config.root, node.source))
        return identity != self._file_sources[name]

    def _parent(self, reader: Version, name: str) -> tuple[Node, tuple[Fingerprints, Fingerprints]] | None:
        """Find the version of a parent that the reader was built from, with its fingerprints as of today."""
        node, read = self._workspace.graph.nodes.get(name), reader.reads[name]
        if reader.parents[name].startswith(SOURCE):
            prints = source_fingerprints(node) if node and node.source else read
            if self._is_read_anew(name, reader.parents[name]):
                # The same files now give other types. Taken for new logic, that would append their rows again.
                read = replace(read, columns={column: prints.columns.get(column, "") for column in read.columns})
            return (replace(node, problems=()), (prints, prints)) if node and prints.provides(read) else None
        for old in sorted(self._by_model.get(name, ()), key=lambda each: each.id != reader.parents[name]):
            store = self._records.stores.get(old.store or "")
            if any(prints.provides(read) for prints in fingerprints_read(old, store)):
                self._outdated.update([reader.id] if old.id in self._outdated else [])
                return as_stored(old, node), fingerprints_read(self.versions[old.id], self.stores.get(old.store or ""))
        return None


def _with_columns_of(version: Version, prints: Fingerprints) -> Fingerprints:
    """Keep only the version's own columns. A parent may have gained some, which a `*` would now pass on."""
    columns = {name: value for name, value in prints.columns.items() if name in version.fingerprints.columns}
    return replace(prints, columns=columns) if len(columns) == len(version.fingerprints.columns) else prints
