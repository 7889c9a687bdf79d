"""Compares the rows of two tables, as multisets, by hashes.

A change is kept as rows with a weight: 1 for each that came, and -1 for each that went. An update is one of each.
"""

from __future__ import annotations

from headwater.digests import digest
from headwater.engines.protocol import Session
from headwater.engines.protocol.row_scanner import RowScanner, Types
from headwater.sql.types import family

WEIGHT, HASH, ADDRESS = "headwater_weight", "headwater_hash", "headwater_address"
_PROBED_ROWS = 64


class RowDiffs:
    """Builds and runs the comparisons of some columns. A table is a name, or SQL that can stand in a FROM."""

    def __init__(self, session: Session, scanner: RowScanner, types: Types) -> None:
        self._session = session
        self.types = types
        # In the order of their names, so that a digest tells two columns apart that have swapped theirs.
        self.hashed = scanner.hash_of(dict(sorted(types.items())))
        self.columns = [session.quote(name) for name in types]

    def items(self, *more: str) -> str:
        return ", ".join([*self.columns, *more])

    def digest_from(self, rows: int, total: object) -> str:
        """Return the digest of these columns, given the number of rows and the sum of `hashed`."""
        return digest(sorted(self.types.items()), rows, str(total or 0))

    def digest_of(self, table: str) -> str:
        [found] = self._session.query(f"SELECT count(*), {self._session.sum_of(self.hashed)} FROM {table} AS t").rows
        return self.digest_from(*found)

    def are_same(self, old: str, new: str) -> bool:
        summed = f"SELECT count(*), {self._session.sum_of(self.hashed)} FROM"
        first, second = self._session.query(f"{summed} {old} AS t UNION ALL {summed} {new} AS t").rows
        return first == second

    def changes(self, old: str, new: str, *, has_addresses: bool = False) -> str:
        """Return a query for the rows that came and went. The latter keep their ADDRESS, if `old` has that.

        Of a row that is there several times, all copies come and go, so that the result can be applied by address.
        """
        sides = [(old, -1), (new, 1)]
        weighed = " UNION ALL ".join(f"SELECT {self.hashed} AS {HASH}, {n} AS {WEIGHT} FROM {t} AS t" for t, n in sides)
        differing = f"SELECT {HASH} FROM ({weighed}) AS weighed GROUP BY {HASH} HAVING sum({WEIGHT}) <> 0"
        extras = [[ADDRESS], ["NULL"]] if has_addresses else [[], []]
        rows = (
            f"SELECT {self.items(f'{weight} AS {WEIGHT}', *extra)} FROM {table} AS t "
            f"WHERE {self.hashed} IN (SELECT {HASH} FROM headwater_differing)"
            for (table, weight), extra in zip(sides, extras, strict=True)
        )
        return f"WITH headwater_differing AS ({differing}) {' UNION ALL '.join(rows)}"

    def net_changes(self, logs: list[str]) -> str:
        """Return a query for the logged rows whose changes, in these columns, do not cancel out."""
        rows = " UNION ALL ".join(f"SELECT {self.items(WEIGHT, f'{self.hashed} AS {HASH}')} FROM {log}" for log in logs)
        summed = f"SELECT logged.*, sum({WEIGHT}) OVER (PARTITION BY {HASH}) AS headwater_net FROM ({rows}) AS logged"
        return f"SELECT {self.items(WEIGHT)} FROM ({summed}) AS summed WHERE headwater_net <> 0"

    def mostly_differ(self, old: str, new: str) -> bool:
        """Tell whether most of a few rows of `new` are not in `old`. That costs a fraction of hashing either table."""
        plain = (name for name, type_ in self.types.items() if family(type_) in ("integer", "text", "time", "decimal"))
        if (name := next(plain, None)) is None:
            return False
        column = self._session.quote(name)
        some = (
            f"SELECT {column}, {self.hashed} AS {HASH} FROM {new} AS t WHERE {column} IS NOT NULL LIMIT {_PROBED_ROWS}"
        )
        near = f"SELECT {self.hashed} AS {HASH} FROM {old} AS t WHERE {column} IN (SELECT {column} FROM probed)"
        probed, found = (
            f"(SELECT count(DISTINCT {HASH}) FROM probed WHERE {condition})"
            for condition in ("1 = 1", f"{HASH} IN (SELECT {HASH} FROM near)")
        )
        query = f"WITH probed AS ({some}), near AS ({near}) SELECT {found} * 2 < {probed}"
        return bool(self._session.scalar(query))
