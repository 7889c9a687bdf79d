"""Hashes a row in Postgres, so that equal rows have one hash and a sum of hashes tells two sets of rows apart.

Postgres's own hash of a record does not do for that. It drops a number's sign, folds a `bigint` into 32 bits, and is
linear in its fields, so that a sum misses two rows that swap a value. It also takes half again as long as these calls.
"""

from __future__ import annotations

from collections.abc import Mapping

from headwater.digests import digest
from headwater.sql.types import sql_type


def row_hash(values: Mapping[str, str]) -> str:
    """Return an expression for a 64-bit hash of these expressions, each given with its type."""
    hashes = (_hash(value, type_, int(digest(place), 16) >> 1) for place, (value, type_) in enumerate(values.items()))
    return _mixed(" # ".join(f"coalesce({each}, 0)" for each in hashes) or "0", 0)


def _hash(value: str, type_: str, seed: int) -> str:
    known = sql_type(type_)
    name = "" if known.element else known.name
    if name in ("smallint", "integer", "bigint"):
        return _mixed(value, seed)
    if name == "numeric":
        # All that is not finite has the hash of its seed.
        sign = f"CASE WHEN {value} < 0 THEN 2 WHEN {value} = 'NaN' THEN 4 ELSE 0 END"
        return _mixed(f"hash_numeric_extended({value}, {sign})", seed)
    if name == "timestamp without time zone":
        return f"timestamp_hash_extended({value}, {seed})"
    if known.family in ("float", "time", "boolean", "uuid"):
        # An array is the one way to a type's own hash function without its name.
        return f"hash_array_extended(ARRAY[{value}], {seed})"
    return f"hashtextextended(CAST({value} AS text), {seed})"


def _mixed(number: str, seed: int) -> str:
    """The function takes 32 bits of its first argument and all 64 of its second, so the two change places."""
    return f"hashint4extended({seed >> 32}, {number})"
