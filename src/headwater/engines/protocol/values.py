"""What a session is given and gives back: rows, columns, and the parts of a statement that writes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from msgspec import Struct

from headwater.sql.partitions import Partitions


class ArrowStream(Protocol):
    """Rows as Arrow batches, from any library."""

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...


class Column(Struct, frozen=True):
    """A column of a table or of a query."""

    name: str
    type: str
    """As the engine spells it, fit for a CAST."""


_VALUES_IN_A_PART = 50_000


class Rows(Struct, frozen=True):
    """The answer to a query."""

    columns: tuple[str, ...]
    rows: list[tuple[Any, ...]]

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return each row by its columns' names."""
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


def fetched_in_parts(cursor: Any) -> Iterator[Rows]:
    """Yield the rows of a DB-API cursor. The last part is empty."""
    columns = tuple(column[0] for column in cursor.description)
    while rows := cursor.fetchmany(max(1, _VALUES_IN_A_PART // len(columns))):
        yield Rows(columns, rows)
    yield Rows(columns, [])


class TableLayout(Struct, frozen=True):
    """How a table is partitioned and clustered. Columns are spelled as the query spells them."""

    partition_by: tuple[str, ...] = ()
    cluster_by: tuple[str, ...] = ()
    partitions: Partitions | None = None
    transient: bool = False
    """Whether the table may go without the engine's own protection against loss, as it can be built again."""


PLAIN = TableLayout()


class Match(Struct, frozen=True):
    """Picks the stored rows `t` that some row `i` of `source` joins, or with `absent` those that none does."""

    source: str
    on: str
    absent: bool = False

    @property
    def condition(self) -> str:
        """The same as a condition on `t`."""
        return f"{'NOT ' * self.absent}EXISTS (SELECT 1 FROM {self.source} AS i WHERE {self.on})"


class Merge(Struct, frozen=True, kw_only=True):
    """A MERGE of incoming rows `i`, whose keys are unique, into stored rows `t`. Values are by unquoted column name."""

    source: str
    on: str
    deletes_when: str | None
    updates_when: str
    updated: Mapping[str, str]
    """May be empty."""
    inserts_when: str
    inserted: Mapping[str, str]
