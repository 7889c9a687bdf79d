"""Compiles a project against its warehouse, and keeps `.headwater/` up to date."""

from __future__ import annotations

import gc
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from copy import copy

from msgspec.structs import replace

from headwater.compiler.cache import FOLDER, cache_path, read_cache, write_cache
from headwater.compiler.compile import Compiler
from headwater.errors import HeadwaterError, Problem
from headwater.graph.graph import Graph
from headwater.project.secrets import concealable
from headwater.workspace.catalog import WarehouseCatalog
from headwater.workspace.connections import Access


class Compilation:
    def __init__(self, access: Access, *, strict: bool, offline: bool = False) -> None:
        """With `strict`, sources are read from the warehouse and never from memory; if `offline`, from neither."""
        config = self.config = access.config
        with few_collections():
            cache = read_cache(config.root, concealable(config))
            before = replace(cache, sources=copy(cache.sources))
            self.catalog = WarehouseCatalog(access, {} if offline else cache.sources, strict=strict, offline=offline)
            self.compiler = Compiler(config, self.catalog, cache)
            self.graph: Graph = self.compiler.compile()
        access.project = self.graph
        if cache != before:
            write_cache(config.root, cache, concealable(config))

    def problems(self, models: Collection[str] | None = None) -> list[Problem]:
        """Those of these models and their ancestors, and those of the project as a whole."""
        if models is None:
            return self.graph.problems
        relevant = self.graph.ancestors(models)
        return [problem for problem in self.graph.problems if problem.model is None or problem.model in relevant]

    def write_lineage(self, *, if_stale: bool = False) -> None:
        from headwater.analysis.lineage_db import write_lineage_db

        root = self.config.root
        path = root / FOLDER / "lineage.db"
        with suppress(OSError):
            if if_stale and all(
                path.stat().st_mtime_ns > each.stat().st_mtime_ns for each in (cache_path(root), root / "headwater.yml")
            ):
                return
        write_lineage_db(self.graph, path)


def refuse_errors(problems: Collection[Problem]) -> None:
    if errors := [problem for problem in problems if problem.severity == "error"]:
        raise HeadwaterError(*errors)


def few_collections() -> AbstractContextManager[None]:
    """Compiling and planning make millions of objects, and searching them for cycles as they come is slow."""
    return _collecting_every(max(gc.get_threshold()[0], 200_000))


def usual_collections() -> AbstractContextManager[None]:
    """For users' Python, where a few objects in a cycle may hold much memory."""
    return _collecting_every(min(gc.get_threshold()[0], 700))


@contextmanager
def _collecting_every(objects: int) -> Iterator[None]:
    thresholds = gc.get_threshold()
    gc.set_threshold(objects, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
