"""How the data of an environment differs from prod's, as `headwater diff` finds it."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from headwater.queries.diff import diff
from headwater.queries.diff_result import ColumnsDiff, RowsDiff, Values
from headwater.records import PROD
from headwater.server.views.previews import Preview, preview_of
from headwater.workspace.locations import warehouse_of
from headwater.workspace.workspace import Workspace


class DataDiff(Struct, frozen=True):
    same: bool
    key: tuple[str, ...]
    columns: ColumnsDiff
    counts: RowsDiff
    samples: dict[str, Preview]


def differing(workspace: Workspace) -> list[str]:
    """List the models that the environment and prod both show, in different versions. Parents come first."""
    state = warehouse_of(workspace)
    return [
        name
        for name in workspace.graph.nodes
        if (own := state.own.get(name)) and (prod := state.prod.get(name))
        if own.relation and prod.relation and own.version != prod.version and not own.relation.is_function
    ]


def data_diff(workspace: Workspace, name: str) -> DataDiff:
    """Compare a model's columns and rows with prod's."""
    found = diff(workspace, name, PROD, ())
    edits = [
        (*row.key.values(), column, old, row.new[column])
        for row in found.samples.changed
        for column, old in row.old.items()
    ]
    samples = {
        "changed": preview_of((*found.key, "column", PROD, found.environment), edits),
        "added": _table(found.samples.added),
        "removed": _table(found.samples.removed),
    }
    shown = {kind: sample for kind, sample in samples.items() if sample.rows}
    return DataDiff(found.same, found.key, found.columns, found.rows, shown)


def _table(rows: Sequence[Values]) -> Preview:
    return preview_of(tuple(rows[0]) if rows else (), [tuple(row.values()) for row in rows])
