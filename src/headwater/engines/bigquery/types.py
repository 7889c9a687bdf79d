"""BigQuery's types, by name and in Arrow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import pyarrow as pa
from google.cloud.bigquery import SchemaField

from headwater.engines.arrow_files import Narrowing, spooled, unsupported_type
from headwater.engines.protocol import ArrowStream, EngineError
from headwater.sql.quote import quote_identifier
from headwater.sql.types import MAX_DIGITS

STANDARD = {
    "BIGINT": "INT64",
    "DECIMAL(38, 15)": "BIGNUMERIC",
    "DOUBLE PRECISION": "FLOAT64",
    "TEXT": "STRING",
    "TIMESTAMP": "DATETIME",
    "TIMESTAMP WITH TIME ZONE": "TIMESTAMP",
}
_IN_SQL = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL", "RECORD": "STRUCT"}
_ARROW = {
    "BIGNUMERIC": pa.decimal256(76, 38),
    "BOOL": pa.bool_(),
    "BYTES": pa.binary(),
    "DATE": pa.date32(),
    "DATETIME": pa.timestamp("us"),
    "FLOAT64": pa.float64(),
    "INT64": pa.int64(),
    "INTERVAL": pa.month_day_nano_interval(),
    "NUMERIC": pa.decimal128(38, 9),
    "STRING": pa.string(),
    "TIME": pa.time64("us"),
    "TIMESTAMP": pa.timestamp("us", "UTC"),
}
_LOADED = {type_: name for name, type_ in _ARROW.items() if name != "INTERVAL"}
_NUMERIC_DIGITS, _NUMERIC_SCALE = 29, 9


def type_name(field: SchemaField) -> str:
    """Spell a field's type as SQL does, which differs from the API's names."""
    name = _kind(field)
    if name == "STRUCT":
        items = (f"{quote_identifier(member.name, 'bigquery')} {type_name(member)}" for member in field.fields)
        name = f"STRUCT<{', '.join(items)}>"
    elif name == "RANGE" and field.range_element_type:
        name = f"RANGE<{field.range_element_type.element_type}>"
    return f"ARRAY<{name}>" if field.mode == "REPEATED" else name


def arrow_type(field: SchemaField) -> Any:
    """Return the Arrow type that a field is read as."""
    type_ = _ARROW.get(_kind(field), pa.string())
    if _kind(field) == "STRUCT":
        type_ = pa.struct([(member.name, arrow_type(member)) for member in field.fields])
    return pa.list_(type_) if field.mode == "REPEATED" else type_


def narrowings(field: SchemaField) -> list[Narrowing]:
    """Return the types to try for a decimal. It has no scale on BigQuery, so it gets the least that its values need."""
    if type_name(field) not in ("NUMERIC", "BIGNUMERIC"):
        return []
    scales = range(1 + (_NUMERIC_SCALE if type_name(field) == "NUMERIC" else MAX_DIGITS))
    return [*(_cast_to(pa.decimal128(MAX_DIGITS, scale)) for scale in scales), _cast_to(pa.string())]


@contextmanager
def with_least_decimals(rows: ArrowStream) -> Iterator[ArrowStream]:
    """Yield the rows with each decimal as a NUMERIC if its values fit one. A BIGNUMERIC is twice the size."""
    reader = pa.RecordBatchReader.from_stream(rows)
    types = enumerate(reader.schema.types)
    wide = [index for index, type_ in types if pa.types.is_decimal(type_) and not _is_numeric(type_)]
    narrowing = [_cast_to(_ARROW["NUMERIC"])]
    with spooled(reader, reader.schema, dict.fromkeys(wide, narrowing)) if wide else nullcontext(reader) as narrowed:
        yield narrowed


def schema_field(field: Any) -> SchemaField:
    """Return the field to create for an Arrow field that is loaded."""
    is_list = pa.types.is_list(field.type)
    type_, mode = (field.type.value_type, "REPEATED") if is_list else (field.type, "NULLABLE")
    if pa.types.is_struct(type_):
        return SchemaField(field.name, "RECORD", mode, fields=[schema_field(member) for member in type_])
    if pa.types.is_decimal(type_) and max(type_.scale, type_.precision - type_.scale) <= MAX_DIGITS:
        return SchemaField(field.name, "NUMERIC" if _is_numeric(type_) else "BIGNUMERIC", mode)
    if type_ not in _LOADED:
        raise unsupported_type(field, "BigQuery")
    return SchemaField(field.name, _LOADED[type_], mode)


def refuse_null_in_lists(name: str, values: Any) -> None:
    """Raise an error for a list that is NULL or holds one. BigQuery would silently make a NULL list empty."""
    is_list = pa.types.is_list(values.type) or pa.types.is_large_list(values.type)
    if is_list and (values.null_count or values.flatten().null_count):
        message = f"the column `{name}` has a list that is NULL or holds one, which BigQuery cannot store"
        raise EngineError(message, hint="replace the NULLs, or make the column JSON text")


def _is_numeric(decimal: Any) -> bool:
    return bool(decimal.scale <= _NUMERIC_SCALE and decimal.precision - decimal.scale <= _NUMERIC_DIGITS)


def _kind(field: SchemaField) -> str:
    kind: str = field.field_type
    return _IN_SQL.get(kind, kind)


def _cast_to(type_: Any) -> Narrowing:
    return lambda values: values.cast(type_)
