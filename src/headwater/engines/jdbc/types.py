"""Values and types between JDBC, Python and Arrow. Nothing passes through a float or the Java machine's time zone."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import Any

import jpype
import pyarrow as pa
from msgspec import Struct

from headwater.engines.protocol import EngineError
from headwater.sql.types import MAX_DIGITS, sql_type

_BATCH_ROWS = 10_000
_UNDECLARED_SCALE = 18
_UNBOUNDED = 1_000_000
_BY_CODE = {
    **dict.fromkeys((-7, 16), "boolean"),
    **dict.fromkeys((-6, 5), "smallint"),
    4: "integer",
    -5: "bigint",
    7: "real",
    **dict.fromkeys((6, 8), "double precision"),
    **dict.fromkeys((2, 3), "numeric"),
    91: "date",
    92: "time",
    93: "timestamp",
    2014: "timestamp with time zone",
    **dict.fromkeys((-2, -3, -4, 2004), "binary varying"),
    2003: "array",
}
"""Kinds of value by the codes of `java.sql.Types`. Any other is text."""
_BY_NAME = {"timestamptz": "timestamp with time zone", "uuid": "text", "json": "text", "timetz": "text"}
"""Where a driver's code misleads."""
_ARROW = {
    "boolean": pa.bool_(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double precision": pa.float64(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamp with time zone": pa.timestamp("us", "UTC"),
    "binary varying": pa.binary(),
}


class JdbcField(Struct, frozen=True):
    """A column, as JDBC's metadata describes it."""

    name: str
    code: int
    type_name: str
    precision: int
    scale: int

    @property
    def kind(self) -> str:
        """The standard type that its values are read as."""
        return _BY_NAME.get(self.type_name.lower()) or _BY_CODE.get(self.code, "text")

    @property
    def type(self) -> str:
        """The database's name for its type, fit for a CAST."""
        name = self.type_name.lower()
        if "(" in name or not 0 < self.precision < _UNBOUNDED:
            return self.type_name
        if name in ("numeric", "decimal", "number"):
            return f"{self.type_name}({self.precision},{self.scale})"
        is_sized = ("char" in name or "binary" in name) and "large" not in name
        return f"{self.type_name}({self.precision})" if is_sized else self.type_name


def fields_of(results: Any) -> list[JdbcField]:
    """Return the columns of a result set, or of a prepared statement."""
    about = results.getMetaData()
    return [
        JdbcField(
            str(about.getColumnLabel(index)),
            int(about.getColumnType(index)),
            str(about.getColumnTypeName(index)),
            int(about.getPrecision(index)),
            int(about.getScale(index)),
        )
        for index in range(1, about.getColumnCount() + 1)
    ]


def rows(results: Any, fields: Sequence[JdbcField]) -> Iterator[tuple[Any, ...]]:
    """Yield a result set's rows as Python values."""
    readers = [_reader(results, index, field.kind) for index, field in enumerate(fields, 1)]
    while results.next():
        yield tuple(read() for read in readers)


def batches(results: Any, shown: Callable[[str], str]) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Return a result set's Arrow schema and batches. `shown` gives Headwater's spelling of a column's name."""
    fields = fields_of(results)
    schema = pa.schema([(shown(field.name), _arrow_type(field)) for field in fields])

    def produce() -> Iterator[pa.RecordBatch]:
        remaining = rows(results, fields)
        while batch := list(islice(remaining, _BATCH_ROWS)):
            arrays = [_array(values, field) for values, field in zip(zip(*batch, strict=True), schema, strict=True)]
            yield pa.RecordBatch.from_arrays(arrays, schema=schema)

    return schema, produce()


def standard_type(type_: pa.DataType, column: str, named: Callable[[str], str]) -> str:
    """Return the SQL type that holds an Arrow type's values. `named` gives the database's name for a standard one."""
    is_a = pa.types
    if is_a.is_dictionary(type_):
        return standard_type(type_.value_type, column, named)
    if is_a.is_list(type_) or is_a.is_large_list(type_) or is_a.is_fixed_size_list(type_):
        return f"{standard_type(type_.value_type, column, named)} ARRAY"
    if is_a.is_decimal(type_):
        return f"DECIMAL({type_.precision},{type_.scale})"
    if is_a.is_integer(type_):
        bits = type_.bit_width * (2 if is_a.is_unsigned_integer(type_) else 1)
        return named({8: "SMALLINT", 16: "SMALLINT", 32: "INTEGER", 64: "BIGINT"}.get(bits, "DECIMAL(20,0)"))
    if is_a.is_timestamp(type_):
        return named("TIMESTAMP WITH TIME ZONE" if type_.tz else "TIMESTAMP")
    if type_ in (pa.null(), pa.string(), pa.large_string(), pa.string_view(), pa.uuid(), pa.json_()):
        return named("TEXT")
    if type_ in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return named("VARBINARY")
    plain = {pa.bool_(): "BOOLEAN", pa.float32(): "REAL", pa.float64(): "DOUBLE PRECISION", pa.date32(): "DATE"}
    if type_ in plain or is_a.is_time(type_):
        return named(plain.get(type_, "TIME(6)"))
    raise EngineError(f"the column `{column}` is a {type_}, which JDBC cannot carry", hint="cast it first")


def to_java(value: Any) -> Any:
    """Convert a Python value for `PreparedStatement.setObject`."""
    match value:
        case None | str() | bool() | float():
            return value
        case int() if -(2**63) <= value < 2**63:
            return jpype.JLong(value)
        case int() | Decimal():
            return _java("java.math.BigDecimal")(str(value))
        case datetime():
            return _java(f"java.time.{'Offset' if value.tzinfo else 'Local'}DateTime").parse(value.isoformat())
        case date():
            return _java("java.time.LocalDate").parse(value.isoformat())
        case time():
            return _java("java.time.LocalTime").parse(value.isoformat())
        case bytes():
            return jpype.JByte[:](value)
        case list():
            return jpype.JObject[:]([to_java(item) for item in value])
    return str(value)


@cache
def _java(name: str) -> Any:
    return jpype.JClass(name)


def _reader(results: Any, index: int, kind: str) -> Callable[[], Any]:
    """Return a function that reads one column of the current row."""

    def reading(get: Callable[[int], Any], convert: Callable[[Any], Any]) -> Callable[[], Any]:
        return lambda: None if (value := get(index)) is None else convert(value)

    def moment(java_class: str, convert: Callable[[str], Any]) -> Callable[[], Any]:
        wanted = _java(f"java.time.{java_class}").class_
        return reading(lambda column: results.getObject(column, wanted), lambda value: convert(str(value)))

    match kind:
        case "boolean":
            return reading(results.getObject, lambda _: bool(results.getBoolean(index)))
        case "smallint" | "integer" | "bigint":
            return reading(results.getString, lambda text: int(str(text)))
        case "real" | "double precision":
            return reading(results.getString, lambda text: float(str(text)))
        case "numeric":
            return reading(results.getString, lambda text: Decimal(str(text)))
        case "date":
            return moment("LocalDate", date.fromisoformat)
        case "time":
            return moment("LocalTime", time.fromisoformat)
        case "timestamp":
            return moment("LocalDateTime", datetime.fromisoformat)
        case "timestamp with time zone":
            return moment("OffsetDateTime", lambda text: datetime.fromisoformat(text).astimezone(UTC))
        case "binary varying":
            return reading(results.getBytes, bytes)
        case "array":
            return reading(results.getArray, _items)
    return reading(results.getString, str)


def _items(array: Any) -> list[Any]:
    numbered = array.getResultSet()
    return [item for _, item in rows(numbered, fields_of(numbered))]


def _arrow_type(field: JdbcField) -> pa.DataType:
    if field.kind == "array":
        return _named_type(field.type_name.lower(), field.name)
    return _decimal(field.precision, field.scale) if field.kind == "numeric" else _ARROW.get(field.kind, pa.string())


def _named_type(spelled: str, column: str) -> pa.DataType:
    """Return an array's Arrow type from its name, since nothing else tells what its items are."""
    written_item, *dimensions = spelled.split(" array")
    item = sql_type(written_item)
    if not dimensions or not item.name.replace(" ", "").isalpha():
        raise EngineError(f"the column `{column}` is a {spelled}, whose items are unknown", hint="cast it to text")
    is_decimal = item.name in ("numeric", "decimal", "decfloat")
    type_ = _decimal(item.precision or 0, item.scale) if is_decimal else _ARROW.get(item.name, pa.string())
    for _ in dimensions:
        type_ = pa.list_(type_)
    return type_


def _decimal(precision: int, scale: int) -> pa.DataType:
    if 0 < precision <= MAX_DIGITS and 0 <= scale <= precision:
        return pa.decimal128(precision, scale)
    return pa.decimal128(MAX_DIGITS, scale if precision and 0 <= scale <= _UNDECLARED_SCALE else _UNDECLARED_SCALE)


def _array(values: Sequence[Any], field: pa.Field) -> pa.Array:
    try:
        return pa.array(values, field.type)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        message = f"the column `{field.name}` has a value that a {field.type} cannot hold"
        raise EngineError(message, hint="cast it first") from None
