"""Finds changed rows in DuckDB, by hashes of their values in ranges of row ids."""

from __future__ import annotations

import re
from collections.abc import Sequence

from headwater.engines.protocol.row_scanner import BUCKET, RowScanner, Storage, Types, ranges
from headwater.sql.names import Relation
from headwater.sql.types import sql_type

_BUCKET_BITS = 14
_MOST_RANGES = 16
_DIGITS_IN_64_BITS = 18
_TAGGED = re.compile(r"\bUNION\(|\bVARIANT\b")


class DuckDBScanner(RowScanner):
    address = "rowid"
    is_cheap = True

    def hash_of(self, types: Types) -> str:
        # The hash of several values is close to linear in the last, so a sum could miss two rows that swap it.
        parts = (_hashable(self._session.quote(name), type_) for name, type_ in types.items())
        return f"hash(hash({', '.join(parts) or 1}))"

    def storage(self, table: Relation, types: Types) -> Storage | None:
        return None if "rowid" in map(str.lower, types) else Storage()

    def by_bucket(self, table: str, aggregates: str, buckets: Sequence[int] | None = None) -> str:
        return f"SELECT rowid >> {_BUCKET_BITS}, {aggregates} FROM {table} GROUP BY 1"

    def in_buckets(self, table: str, items: str, buckets: Sequence[int] | None) -> str:
        bucket = f"CAST(rowid >> {_BUCKET_BITS} AS INTEGER)"
        query = f"SELECT {items}, {bucket} AS {BUCKET} FROM {table}"
        if buckets is None:
            return query
        # Only plain ranges let it skip what is between them.
        spans = ((low << _BUCKET_BITS, (high + 1) << _BUCKET_BITS) for low, high in ranges(buckets, _MOST_RANGES))
        within = " OR ".join(f"rowid BETWEEN {start} AND {end - 1}" for start, end in spans)
        return f"SELECT * FROM ({query} WHERE {within}) WHERE {BUCKET} IN ({', '.join(map(str, buckets))})"

    def distinct_counts(self, table: Relation, columns: Sequence[str]) -> list[float]:
        statistics = ", ".join(f"stats({self._session.quote(name)})" for name in columns)
        found = self._session.query(f"SELECT {statistics} FROM {self._session.qualify(table)} LIMIT 1").rows
        if not found or not all(isinstance(each, dict) and each.get("approx_unique") for each in found[0]):
            return super().distinct_counts(table, columns)
        return [each["approx_unique"] for each in found[0]]

    def collations(self) -> dict[tuple[str, str], str]:
        found = self._session.query(
            "SELECT lower(schema_name), lower(name), sql FROM ("
            "SELECT schema_name, table_name AS name, substr(sql, instr(sql, '(')) AS sql FROM duckdb_tables() "
            "UNION ALL SELECT schema_name, view_name, sql FROM duckdb_views() WHERE NOT internal) "
            "WHERE contains(sql, ' COLLATE ')"
        )
        return {(schema, name): sql for schema, name, sql in found.rows}

    def has_loose_texts(self) -> bool:
        return bool(self._session.query("SELECT current_setting('default_collation')").rows[0][0] or self.collations())


def _hashable(column: str, type_: str) -> str:
    """Return what to hash for a column. Its own hash takes -0.0 for 0.0, a day for 24 hours, and follows collations."""
    known = sql_type(type_)
    is_wide = known.name in ("hugeint", "uhugeint") or (known.precision or 0) > _DIGITS_IN_64_BITS
    if known.element is None and known.family in ("integer", "decimal"):
        # The hash of 128 bits is the XOR of those of their halves, so it is the same for 0 and -1, and for 1 and 2^64.
        return f"{column}, CAST({column} AS DOUBLE)" if is_wide else column
    if known.element is None and known.family == "uuid":
        return f"{column}, CAST({column} AS UHUGEINT) >> 64"
    if known.element is None and known.family == "float":
        return f"{column}, signbit({column})"
    if known.element is None and known.family in ("time", "boolean"):
        return column
    text = f"encode(CAST({column} AS VARCHAR))"
    # The text of a union or a variant does not say which of its members it is.
    return f"{text}, CAST({column} AS JSON)" if _TAGGED.search(type_) else text
