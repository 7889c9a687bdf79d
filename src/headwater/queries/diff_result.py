"""What `diff` returns."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from headwater.engines.protocol import Column

Values = dict[str, Any]


class Retyped(Struct, frozen=True):
    name: str
    old: str
    new: str


class ColumnsDiff(Struct, frozen=True):
    added: tuple[Column, ...]
    removed: tuple[Column, ...]
    retyped: tuple[Retyped, ...]


class RowsDiff(Struct, frozen=True):
    """Counts, over the columns that both sides have. `old` is the environment that is compared against."""

    old: int
    new: int
    added: int
    removed: int
    changed: int
    changed_by_column: dict[str, int]
    duplicate_keys: int
    """How many keys come more than once on either side. Their rows count as added or removed, never as changed."""


class ChangedRow(Struct, frozen=True):
    key: Values
    old: Values
    """Only the values that differ, as in `new`."""
    new: Values


class Samples(Struct, frozen=True):
    added: tuple[Values, ...]
    removed: tuple[Values, ...]
    changed: tuple[ChangedRow, ...]


class Diff(Struct, frozen=True):
    model: str
    environment: str
    against: str
    key: tuple[str, ...]
    columns: ColumnsDiff
    rows: RowsDiff
    samples: Samples

    @property
    def same(self) -> bool:
        columns, rows = self.columns, self.rows
        return not (columns.added or columns.removed or columns.retyped or rows.added or rows.removed or rows.changed)
