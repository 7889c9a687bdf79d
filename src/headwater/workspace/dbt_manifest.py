"""A dbt project that is read as it is, from its manifest."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from headwater.compiler.cache import FOLDER, read_cache, write_cache
from headwater.dbt.compile import compile_project
from headwater.dbt.load import load_project
from headwater.dbt.manifest import read_catalog, read_manifest
from headwater.errors import error
from headwater.graph.selectors import select
from headwater.workspace.garbage_collection import few_collections

if TYPE_CHECKING:
    from headwater.analysis.compare import Comparison


class ManifestProject:
    """A compiled dbt manifest. It has a `config` and a `graph` like a `Workspace`, but no warehouse.

    Its cache and `lineage.db` go beside the manifest, in the folder that dbt itself cleans.
    """

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        with few_collections():
            self._manifest, self._catalog = read_manifest(path), read_catalog(path)
            self._project = load_project(path, self._manifest, self._catalog)
            self.config = self._project.config
            self._cache = read_cache(self._folder, {})
            before = self._cache.entries
            self.graph = compile_project(self._project, self._cache)
        if self._cache.entries != before:
            write_cache(self._folder, self._cache, {})

    def write_lineage(self) -> None:
        """Write `lineage.db` beside the manifest."""
        from headwater.analysis.lineage_db import write_lineage_db

        write_lineage_db(self.graph, self._folder / FOLDER / "lineage.db")

    def selected(self, selectors: Sequence[str], exclude: Sequence[str]) -> list[str]:
        """Return the names of the nodes that the selectors match."""

        def changed() -> list[str]:
            hint = "compare two manifests with `headwater impact --against OLD_MANIFEST`"
            raise error("a dbt manifest has no environment that `changed` could look at", hint=hint)

        return select(self.graph, selectors, exclude, changed=changed, root=self.config.root)

    def compared_with(self, old_path: Path) -> Comparison:
        """Compare with an older manifest. Both sides see today's sources and seeds, so that only the code differs."""
        from headwater.analysis.compare import compare
        from headwater.dbt.compare import dropped_with, moved_to, selectors
        from headwater.dbt.uncompiled import with_uncompiled

        with few_collections():
            manifest = moved_to(read_manifest(old_path), self._manifest)
            old = load_project(old_path, manifest, self._catalog)
            seeds = {
                name: now
                for name, was in old.models.items()
                if was.language == "seed" and (now := self._project.models.get(name))
                if now.file_digest == was.file_digest
            }
            sources = {name: self._project.schemas[name] for name in self.config.sources}
            old = replace(old, models=old.models | seeds, schemas=old.schemas | sources)
            graph = with_uncompiled(compile_project(old, replace(self._cache)), manifest, old.names)
        names = self._project.names
        answer = compare(graph, with_uncompiled(self.graph, self._manifest, names))
        wanted = {*answer.models, *dropped_with(answer.models, self.graph, self._manifest, names)}
        in_dbt = {names[id_]: text for id_, text in selectors(self._manifest).items() if names[id_] in wanted}
        return replace(answer, select=tuple(in_dbt[name] for name in self.graph.nodes if name in in_dbt))
