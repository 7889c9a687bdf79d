"""Which values of a large seed have to pass through Python, to give the types that all of them would.

The first rows suggest a type. A value that is plain for it cannot change it, and DuckDB passes over those.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence

from duckdb import DuckDBPyConnection
from msgspec import Struct

from headwater.files.seeds.column_types import TEXT, Conventions, ValueReading, is_exact_number
from headwater.sql.types import MAX_DIGITS, sql_type

SAMPLE_CELLS = 10_000

DistinctValues = Sequence[list[str]]
"""Distinct values, by column."""

_WHOLE = r"-?(?:0|[1-9][0-9]{0,17})"
_MOST_PLACES = 20
"""Beside 18 whole digits, in a decimal of 38."""
_DAY = r"[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}"
_TIME = r"[ T](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{1,6})?"
_PATTERNS = {
    "BOOLEAN": "(?i)true|false",
    "DATE": _DAY,
    "TIMESTAMP": f"{_DAY}(?:{_TIME})?",
    "TIMESTAMPTZ": f"{_DAY}{_TIME}(?:Z|[-+](?:[01][0-9]|2[0-3])(?::[0-5][0-9])?)",
    "DOUBLE": r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?",
}
_PRINTED_FLOAT = "-?(?:{})".format(
    "|".join(
        [
            r"0(?:\.0{0,20}[0-9]{1,17})?",
            r"[1-9][0-9]{0,8}(?:\.[0-9]{1,4})?",
            *(rf"[1-9][0-9]{{{more}}}\.[0-9]{{5,{16 - more}}}" for more in range(12)),
        ]
    )
)
"""The usual numbers of which `numbers.fits_double` is true."""
_ANYTHING = r"(?s).*"


class PlainForm(Struct, frozen=True):
    """What a value looks like when it needs no respelling and asks for no wider type."""

    type: str
    pattern: str


def deciding_values(
    cursor: DuckDBPyConnection, fields: Sequence[str], plain_for: Callable[[DistinctValues], Mapping[int, PlainForm]]
) -> DistinctValues:
    """Return the values in the view `fields` that decide its types. `plain_for` says what is plain in each column."""
    sample = _distinct(cursor, f"(from fields limit {SAMPLE_CELLS // len(fields) + 1})", fields)
    assumed = plain_for(sample)
    while True:
        others = _distinct(cursor, _without_plain(fields, assumed), fields)
        values = [list({*first, *rest}) for first, rest in zip(sample, others, strict=True)]
        # The values that were passed over have to be plain for the type that the others lead to as well.
        found = plain_for(values)
        kept = {at: plain for at, plain in assumed.items() if at in found and _covers(found[at].type, plain.type)}
        if kept == assumed:
            return values
        assumed = kept


def plain_form(reading: ValueReading, conventions: Conventions, *, declared: bool) -> PlainForm | None:
    """Return what a plain value looks like under this reading, if a pattern can tell."""
    type_ = sql_type(reading.type)
    has_fractions = reading.type in ("DOUBLE", "FLOAT") or (is_exact_number(type_) and type_.scale > 0)
    if has_fractions and (conventions.dot_may_group or any("," in written for written in reading.respelled)):
        return None
    is_float = conventions.in_source and not declared and reading.type == "DOUBLE"
    pattern = _PRINTED_FLOAT if is_float else _pattern(reading.type, declared=declared)
    if pattern is None or any(_misleads(old, new, pattern) for old, new in reading.respelled.items()):
        return None
    return PlainForm(reading.type, pattern)


def _pattern(type_name: str, *, declared: bool) -> str | None:
    if type_name == TEXT:
        return _ANYTHING
    if is_exact_number(type_ := sql_type(type_name)):
        places = type_.scale
        return None if places > _MOST_PLACES else _WHOLE + (rf"(?:\.[0-9]{{1,{places}}})?" if places else "")
    if type_name in ("DOUBLE", "FLOAT"):
        return _PATTERNS["DOUBLE"] if declared else None
    return _PATTERNS.get(type_name.replace(" WITH TIME ZONE", "TZ"))


def _distinct(cursor: DuckDBPyConnection, table: str, fields: Sequence[str]) -> DistinctValues:
    # One DISTINCT for all columns, which is quicker to set up than one for each.
    cells = f"select distinct field, cell from {table} unpivot (cell for field in ({', '.join(fields)}))"
    found = dict(cursor.execute(f"select field, list(cell) from ({cells}) group by field").fetchall())
    return [found.get(field, []) for field in fields]


def _without_plain(fields: Sequence[str], plain: Mapping[int, PlainForm]) -> str:
    items = (
        f"if({_is_plain(field, plain[index])}, null, {field}) as {field}" if index in plain else field
        for index, field in enumerate(fields)
    )
    return f"(from (select {', '.join(items)} from fields) where coalesce({', '.join(fields)}) is not null)"


def _is_plain(field: str, plain: PlainForm) -> str:
    if plain.type == TEXT:
        return "true"
    matches = f"regexp_full_match({field}, '{plain.pattern}')"
    always_fits = plain.type in ("BIGINT", "BOOLEAN", "DOUBLE") or sql_type(plain.type).precision == MAX_DIGITS
    return matches if always_fits else f"{matches} and try_cast({field} as {plain.type}) is not null"


def _covers(found: str, assumed: str) -> bool:
    is_wider = sql_type(found).name == "decimal" and sql_type(assumed).name in ("bigint", "decimal")
    return found in (assumed, TEXT) or is_wider or (assumed, found) == ("DATE", "TIMESTAMP")


def _misleads(old: str, new: str | None, pattern: str) -> bool:
    """Tell whether a value that looks plain means something else here, as `1.234` does beside decimal commas."""
    return bool(re.fullmatch(pattern, old)) and not (new or "").startswith(old[:10])
