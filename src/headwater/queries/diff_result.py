"""What `diff` returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from headwater.engines.protocol import Column
from headwater.sql.columns import by_name

Values = dict[str, Any]


class Retyped(Struct, frozen=True):
    name: str
    old: str
    new: str


class ColumnsDiff(Struct, frozen=True):
    added: tuple[Column, ...]
    removed: tuple[Column, ...]
    retyped: tuple[Retyped, ...]


def columns_diff(old: Sequence[Column], new: Sequence[Column]) -> ColumnsDiff:
    """Compare two lists of columns. Names match in any letter case, and each at most once."""
    pairs = paired(old, new)
    kept, arrived = {was for was, _ in pairs}, {now for _, now in pairs}
    return ColumnsDiff(
        added=tuple(column for column in new if column not in arrived),
        removed=tuple(column for column in old if column not in kept),
        retyped=tuple(Retyped(now.name, was.type, now.type) for was, now in pairs if was.type != now.type),
    )


def is_reordered(old: Sequence[Column], new: Sequence[Column]) -> bool:
    kept = [was for was, _ in paired(old, new)]
    return kept != [column for column in old if column in kept]


def paired(old: Sequence[Column], new: Sequence[Column]) -> list[tuple[Column, Column]]:
    """Return the columns that both lists have, in the new one's order."""
    olds, news = by_name(old), by_name(new)
    return [(was, now) for now in new if (was := olds.get(now.name)) and news[was.name] == now]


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
    reordered: bool = False
    """Whether the columns that both sides have come in another order."""
    compared: tuple[str, ...] = ()
    """The columns that were read."""
    other_values: tuple[str, ...] = ()
    """Where no key pairs the rows, the columns that have both lost and gained values."""

    def alone(self) -> EnvironmentDiff:
        """Return the diff of environments that have only this model."""
        return EnvironmentDiff(environment=self.environment, against=self.against, models=(self,))

    @property
    def same(self) -> bool:
        columns, rows = self.columns, self.rows
        has_other_columns = columns.added or columns.removed or columns.retyped or self.reordered
        return not (has_other_columns or rows.added or rows.removed or rows.changed)


class EnvironmentDiff(Struct, frozen=True, kw_only=True):
    """How the tables of one environment differ from those of another."""

    environment: str
    against: str
    models: tuple[Diff, ...]
    """Those that were compared, parents first. Some may have turned out the same."""
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    skipped: dict[str, str] = {}
    """Those that may differ and were not compared, each with the reason."""
    shared: int = 0
    """How many are known to be the same without a look."""

    @property
    def same(self) -> bool:
        return not (self.added or self.removed or self.skipped) and all(each.same for each in self.models)
