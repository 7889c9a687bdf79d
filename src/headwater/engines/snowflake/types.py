"""Snowflake's types, by name and in Arrow."""

from __future__ import annotations

import json
from functools import partial
from typing import Any

import pyarrow as pa
from snowflake.connector.constants import FIELD_ID_TO_NAME

from headwater.engines.arrow_files import Narrowing, no_equal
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
    """BIGINT and DOUBLE are Snowflake's own synonyms, and mean to the rest of Headwater what these types are for."""
    if kind in ("FIXED", "NUMBER"):
        is_integer = not scale and precision in (None, MAX_DIGITS)
        return "BIGINT" if is_integer else f"NUMBER({precision},{scale or 0})"
    if kind == "TEXT":
        return f"VARCHAR({length})" if length and length < _LONGEST_TEXT else "VARCHAR"
    return "DOUBLE" if kind in ("REAL", "FLOAT") else kind


def described_type(column: Any) -> str:
    return type_name(FIELD_ID_TO_NAME[column.type_code], column.internal_size, column.precision, column.scale)


def arrow_type(column: Any) -> Any:
    """Each batch of a result has the narrowest integers for its own values, so the type has to come from here."""
    if FIELD_ID_TO_NAME[column.type_code] == "FIXED":
        return pa.decimal128(column.precision or MAX_DIGITS, column.scale or 0)
    return _ARROW.get(described_type(column), pa.string())


def narrowings(column: Any) -> list[Narrowing]:
    kind = FIELD_ID_TO_NAME[column.type_code]
    if kind == "FIXED" and not column.scale:
        return [lambda values: values.cast(pa.int64())]
    return [partial(_as_lists, item) for item in _ITEMS] if kind in ("ARRAY", "VARIANT") else []


def column_type(field: Any) -> str:
    """For a column that is loaded."""
    if pa.types.is_decimal128(field.type):
        return f"NUMBER({field.type.precision},{field.type.scale})"
    if pa.types.is_nested(field.type):
        return "ARRAY" if pa.types.is_list(field.type) else "VARIANT"
    if field.type not in _NAMES:
        raise no_equal(field, "Snowflake")
    return _NAMES[field.type]


def _as_lists(item: type, texts: Any) -> Any:
    """An array arrives as JSON, with a line for each element, and `undefined` on the line of a NULL."""
    lists = [text and json.loads(text.replace("\n  undefined", "\n  null")) for text in texts.to_pylist()]
    for each in (each for each in lists if each is not None):
        if not isinstance(each, list) or any(type(value) not in (item, type(None)) for value in each):
            raise ValueError("not a list of one type")
    try:
        return pa.array(lists, pa.list_(_ITEMS[item]))
    except OverflowError as failure:
        raise ValueError("an integer is too large") from failure
