"""What a run would build for the code of one model."""

from __future__ import annotations

import heapq

from msgspec import Struct

from headwater.editing.project import OpenProject
from headwater.queries.edited import EditFinder
from headwater.wording import counted, first_few

_MOST_NAMED = 4


class Rebuilds(Struct, frozen=True):
    """How a model, as it is in the editor, differs from the built one, and which readers that reaches."""

    environment: str
    models: dict[str, tuple[str, ...]] = {}
    """Parents first, each with the columns that change. No columns stands for its rows."""
    is_new: bool = False
    """Whether the model is not built at all."""

    def text(self) -> str:
        """Say it in one line."""
        if self.is_new:
            return f"Not built in {self.environment} yet"
        if not self.models:
            return f"Rebuilds nothing: it is as built in {self.environment}"
        names = first_few(list(self.models), _MOST_NAMED)
        return f"Rebuilds {counted(len(self.models), 'model')} in {self.environment}: {names}"


def rebuilds(project: OpenProject, path: str) -> Rebuilds | None:
    """Return what a file's model would have rebuilt. None if it has errors, or if that cannot be told."""
    node = project.node_at(path)
    if node is None or project.built is None or project.is_faulty(path) or node.materialized == "script":
        return None
    # An editor compiles the project whole, so all that is built from a sample would seem to be edited.
    if (version := project.built.versions.get(node.name)) and version.sample:
        return None
    config, depths = project.config, project.compiler.depths
    finder, models = EditFinder(project.nodes, project.built, config.timezone), {}
    waiting, seen = [(0, node.name)], {node.name}
    while waiting:
        _, name = heapq.heappop(waiting)
        if (edit := finder.edit_of(name)) is None:
            continue
        if edit.is_new and name == node.name:
            return Rebuilds(config.environment, {name: ()}, is_new=True)
        models[name] = edit.columns
        for reader in set(project.readers(name)) - seen:
            seen.add(reader)
            heapq.heappush(waiting, (depths[reader], reader))
    return Rebuilds(config.environment, models)
