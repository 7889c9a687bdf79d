"""Snowflake's types, by name and in Arrow."""

from __future__ import annotations

import json
from functools import partial
from typing import Any

import pyarrow as pa
from snowflake.connector.constants import FIELD_ID_TO_NAME

from headwater.engines.arrow_files import Narrowing, unsupported_type
from headwater.sql.types import MAX_DIGITS

_LONGEST_TEXT = 16_777_216
_ARROW = {
    "BINARY": pa.binary(),
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    "DOUBLE": pa.float64(),
    "TIME": pa.time64("us"),
    "TIMESTAMP_LTZ": pa.timestamp("us", "UTC"),
    "TIMESTAMP_NTZ": pa.timestamp("us"),
    "TIMESTAMP_TZ": pa.timestamp("us", "UTC"),
}
_NAMES = {type_: name for name, type_ in _ARROW.items()} | {pa.int64(): "BIGINT", pa.string(): "VARCHAR"}
_ITEMS = {int: pa.int64(), str: pa.string(), bool: pa.bool_()}


def type_name(kind: str, length: int | None, precision: int | None, scale: int | None) -> str:
    """Spell a type. BIGINT and DOUBLE are Snowflake's own synonyms, which the rest of Headwater understands."""
    if kind in ("FIXED", "NUMBER"):
        is_integer = not scale and precision in (None, MAX_DIGITS)
        return "BIGINT" if is_integer else f"NUMBER({precision},{scale or 0})"
    if kind == "TEXT":
        return f"VARCHAR({length})" if length and length < _LONGEST_TEXT else "VARCHAR"
    return "DOUBLE" if kind in ("REAL", "FLOAT") else kind


def described_type(column: Any) -> str:
    """Spell the type of a column in a cursor's description."""
    return type_name(FIELD_ID_TO_NAME[column.type_code], column.internal_size, column.precision, column.scale)


def arrow_type(column: Any) -> Any:
    """Return a column's Arrow type. A batch cannot tell it, since each has the narrowest integers for its values."""
    if FIELD_ID_TO_NAME[column.type_code] == "FIXED":
        return pa.decimal128(column.precision or MAX_DIGITS, column.scale or 0)
    return _ARROW.get(described_type(column), pa.string())


def narrowings(column: Any) -> list[Narrowing]:
    """Return the handier types to try for a column: integers for a whole number, and lists for JSON."""
    kind = FIELD_ID_TO_NAME[column.type_code]
    if kind == "FIXED" and not column.scale:
        return [lambda values: values.cast(pa.int64())]
    return [partial(_as_lists, item) for item in _ITEMS] if kind in ("ARRAY", "VARIANT") else []


def column_type(field: Any) -> str:
    """Return the type to create for an Arrow field that is loaded."""
    if pa.types.is_decimal128(field.type):
        return f"NUMBER({field.type.precision},{field.type.scale})"
    if pa.types.is_nested(field.type):
        return "ARRAY" if pa.types.is_list(field.type) else "VARIANT"
    if field.type not in _NAMES:
        raise unsupported_type(field, "Snowflake")
    return _NAMES[field.type]


def _as_lists(item: type, texts: Any) -> Any:
    """Parse JSON texts as lists of one type. Each item has a line, which says `undefined` for a NULL."""
    lists = [text and json.loads(text.replace("\n  undefined", "\n  null")) for text in texts.to_pylist()]
    for items in (items for items in lists if items is not None):
        if not isinstance(items, list) or any(type(value) not in (item, type(None)) for value in items):
            raise ValueError("not a list of one type")
    try:
        return pa.array(lists, pa.list_(_ITEMS[item]))
    except OverflowError as failure:
        raise ValueError("an integer is too large") from failure
