"""How an engine is asked whether a table's rows have changed, and which.

The defaults read all of a table and hash its values. An engine that shows where a row is stored splits a table into
buckets by that, so that only the buckets that differ are read twice. Nothing relies on rows staying in their buckets.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

if TYPE_CHECKING:
    from headwater.sql.names import Relation

BUCKET = "headwater_bucket"

Types = Mapping[str, str]
"""Each column's type, by its unquoted name."""


class _Answer(Protocol):
    @property
    def rows(self) -> list[tuple[Any, ...]]: ...


class Queries(Protocol):
    """The part of a session that a scanner uses."""

    def execute(self, sql: str) -> int | None: ...
    def query(self, sql: str) -> _Answer: ...
    def quote(self, name: str) -> str: ...
    def literal(self, value: Any) -> str: ...
    def qualify(self, relation: Relation) -> str: ...
    def row_hash(self, values: Mapping[str, str]) -> str: ...


class Storage(Struct, frozen=True):
    """What an engine shows of how a plain table's rows are stored."""

    mark: str | None = None
    """A hash for each row that is cheaper than one of its values, and that any write to the row changes."""
    epoch: str = ""
    """Changes when the values can have changed under the same marks."""


class RowScanner:
    """Builds the SQL that compares rows. `table` is always a name, or SQL that can stand in a FROM."""

    address: str | None = None
    """The hidden column that finds a stored row again within a transaction."""
    is_cheap = False
    """Whether a scan costs so little that it is worth one for each reader, and worth keeping mirrors unasked."""
    needs_indexes = False
    """Whether it would read all of a table to find a few rows."""

    def __init__(self, session: Queries) -> None:
        self._session = session

    def hash_of(self, types: Types) -> str:
        """Return a 64-bit hash of these columns, fit to be summed. It tells apart even values that compare as equal."""
        return self._session.row_hash({self._session.quote(name): type_ for name, type_ in types.items()})

    def storage(self, table: Relation, types: Types) -> Storage | None:
        """Describe a table, if it can be read by buckets. It is never asked about a view."""
        return None

    def by_bucket(self, table: str, aggregates: str, buckets: Sequence[int] | None = None) -> str:
        """Return a query for each bucket's number and these aggregates. Only for a table with `storage`.

        It may cover more than the `buckets` that are asked for.
        """
        raise NotImplementedError

    def in_buckets(self, table: str, items: str, buckets: Sequence[int] | None) -> str:
        """Return a query for these items and BUCKET, in some buckets or in all. Only for a table with `storage`."""
        raise NotImplementedError

    def at_addresses(self, addresses: str) -> str:
        """Return a condition that picks the rows whose `address` a query gives."""
        return f"{self.address} IN ({addresses})"

    def index(self, table: Relation, columns: Sequence[str]) -> None:
        """Make it quick to find a few values of these columns, if it `needs_indexes`. It may be already."""

    def index_buckets(self, mirror: Relation) -> None:
        """Make it quick to find a few ranges of BUCKET in a new table that is in their order."""

    def prefer_indexes(self) -> None:
        """Tell the engine that the open transaction looks for few rows."""

    def hold_snapshot(self) -> bool:
        """Make all of the transaction that has just begun read the data of one moment. False if it cannot."""
        return False

    def distinct_counts(self, table: Relation, columns: Sequence[str]) -> list[float]:
        """Estimate how many values each column has."""
        counts = ", ".join(f"approx_count_distinct({self._session.quote(name)})" for name in columns)
        return list(self._session.query(f"SELECT {counts} FROM {self._session.qualify(table)}").rows[0])

    def type_definitions(self) -> str:
        """Return a token of the user's own types, if a change to one changes the values that are stored."""
        return ""

    def collations(self) -> dict[tuple[str, str], str]:
        """Describe the collations that tables and views name, by their schema and name in lower case.

        Two tables that are defined alike get the same text.
        """
        return {}

    def has_loose_texts(self) -> bool:
        """Tell whether some texts may be equal under a collation although they differ."""
        return False


def ranges(numbers: Sequence[int], most: int) -> list[tuple[int, int]]:
    """Cover sorted numbers with at most `most` closed ranges, by leaving out the widest gaps."""
    gaps = sorted(range(1, len(numbers)), key=lambda place: numbers[place - 1] - numbers[place])
    starts = [0, *sorted(place for place in gaps[: most - 1] if numbers[place] - numbers[place - 1] > 1)]
    ends = [*starts[1:], len(numbers)]
    return [(numbers[start], numbers[end - 1]) for start, end in zip(starts, ends, strict=True)]
