"""Tells a change of files from a change in the columns of a source.

Both alter a model's fingerprints. But only an edit may cost a table that is written in place a backfill or another
append. So each publication upstream of such a table records its ancestry: a digest of its own code and that of all its
ancestors, in which a source counts by where it is and not by its columns. Where the fingerprints differ and the
ancestry does not, a source changed. The types that the project declares for a source's files are code.
"""

from __future__ import annotations

from collections.abc import Mapping

from headwater.digests import digest
from headwater.graph.fingerprints import source_fingerprints
from headwater.graph.graph import Graph
from headwater.planner.upstream import Upstream, fingerprints_read
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import SOURCE, Fingerprints, Store, Version


class Ancestries:
    """The ancestries of one plan's models. Ask about parents first."""

    def __init__(self, project: Graph, warehouse: WarehouseState, file_sources: Mapping[str, str]) -> None:
        self._warehouse = warehouse
        self._nodes = project.nodes
        self._file_sources = file_sources
        in_place = (name for name, node in project.nodes.items() if node.model and node.model.is_written_in_place)
        needed = project.ancestors(in_place)
        self._planned: dict[str, str] = {}
        self._published: dict[str, str] = {}
        """As of now, for a model that is up to date with its published parents. Otherwise as it was recorded."""
        for name in (name for name in project.nodes if name in needed):
            publication = warehouse.publication(name)
            self._published[name] = (publication and (self._derived(name) or publication.ancestry)) or ""

    def plan(self, name: str, code: str, timezone: str, parents: Mapping[str, Upstream]) -> str:
        """Return the ancestry that this plan gives a model. Empty if no table downstream needs one."""
        if name not in self._published:
            return ""
        inherited = {
            parent: self._with_declared_types(parent, upstream.fingerprints.rows)
            if upstream.id.startswith(SOURCE)
            else _passed_on(self._planned.get(parent) or self._published.get(parent, ""), upstream.store)
            for parent, upstream in parents.items()
        }
        self._planned[name] = digest(code, timezone, sorted(inherited.items()))
        return self._planned[name]

    def is_unchanged(self, name: str) -> bool:
        """Whether no file has changed, here or upstream, since the model was published."""
        publication = self._warehouse.publication(name)
        known = (self._published[name], publication.ancestry) if publication and name in self._planned else ()
        return self._planned.get(name) in known

    def _derived(self, name: str) -> str:
        """Work out the ancestry of a published model from its parents'. Empty unless it is up to date with them."""
        warehouse = self._warehouse
        publication = warehouse.publication(name)
        if publication is None or (version := warehouse.version_of(publication)) is None:
            return ""
        inherited = {}
        for parent, id_ in version.parents.items():
            read, shown = version.reads.get(parent), warehouse.version_of(warehouse.publication(parent))
            if read and id_.startswith(SOURCE):
                if self._is_read_otherwise(parent, id_, read):
                    return ""
                inherited[parent] = self._with_declared_types(parent, read.rows)
            elif read and shown and any(each.provides(read) for each in fingerprints_read(shown, self._store(shown))):
                inherited[parent] = _passed_on(self._published.get(parent, ""), self._store(shown))
            else:
                return ""
        return digest(publication.code, version.timezone, sorted(inherited.items()))

    def _with_declared_types(self, name: str, rows: str) -> str:
        source = self._nodes[name].source if name in self._nodes else None
        columns = source.columns if source and source.path else {}
        types = sorted((column.lower(), each.type) for column, each in columns.items() if each.type)
        return digest(rows, types) if types else rows

    def _is_read_otherwise(self, name: str, identity: str, read: Fingerprints) -> bool:
        """Whether a source's files are now read by another call, which gives other types than a version had."""
        is_same_call = name not in self._file_sources or identity == SOURCE + digest(self._file_sources[name])
        return not is_same_call and name in self._nodes and not source_fingerprints(self._nodes[name]).provides(read)

    def _store(self, version: Version) -> Store | None:
        return self._warehouse.records.stores.get(version.store or "")


def _passed_on(ancestry: str, store: Store | None) -> str:
    """Return what a parent adds to a child's ancestry. A history that starts again counts as an edit."""
    return digest(ancestry, store.shown.rows if store and store.history else "")
