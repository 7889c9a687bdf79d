"""Spark's types, by name and in Arrow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from headwater.engines.protocol import ArrowStream, EngineError
from headwater.sql.quote import quote_identifier
from headwater.sql.types import MAX_DIGITS

if TYPE_CHECKING:
    from pyspark.sql.types import DataType

_CHUNK_BYTES = 32 << 20
_HELD_BY = {
    pa.null(): pa.string(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    **dict.fromkeys((pa.string(), pa.large_string(), pa.string_view()), pa.string()),
    **dict.fromkeys((pa.binary(), pa.large_binary(), pa.binary_view()), pa.binary()),
    **{same: same for same in (pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.date32())},
    **{same: same for same in (pa.float32(), pa.float64())},
}


def type_name(type_: DataType) -> str:
    """Spell a type for a CAST. Spark's own spelling leaves fields unquoted, and its `timestamp` has a time zone."""
    from pyspark.sql.types import ArrayType, MapType, StructType, TimestampType

    if isinstance(type_, ArrayType):
        return f"array<{type_name(type_.elementType)}>"
    if isinstance(type_, MapType):
        return f"map<{type_name(type_.keyType)},{type_name(type_.valueType)}>"
    if isinstance(type_, StructType):
        fields = (f"{quote_identifier(field.name, 'spark')}:{type_name(field.dataType)}" for field in type_.fields)
        return f"struct<{','.join(fields)}>"
    return "timestamp_ltz" if isinstance(type_, TimestampType) else type_.simpleString()


def chunks(rows: ArrowStream) -> Iterator[pa.Table]:
    """Yield at least one table, each small enough for one request, in types that Spark has."""
    reader = pa.RecordBatchReader.from_stream(rows)
    schema = pa.schema([(field.name, _held_by(field.type, field.name)) for field in reader.schema])
    batches, size, sent = [], 0, False
    for batch in reader:
        step = max(1, len(batch) * _CHUNK_BYTES // max(batch.nbytes, 1))
        for start in range(0, len(batch), step):
            batches.append(_converted(batch.slice(start, step), schema))
            size += batches[-1].nbytes
            if size >= _CHUNK_BYTES // 2:
                yield pa.Table.from_batches(batches, schema).combine_chunks()
                batches, size, sent = [], 0, True
    if batches or not sent:
        yield pa.Table.from_batches(batches, schema).combine_chunks()


def _converted(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    columns = []
    for column, field in zip(batch.columns, schema, strict=True):
        try:
            if column.type == pa.uuid():
                column = pa.array([value and str(value) for value in column.to_pylist()], pa.string())
            columns.append(column.cast(field.type))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            message = f"the column `{field.name}` has a {column.type} that Spark cannot hold"
            raise EngineError(message, hint="cast it first") from None
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _held_by(type_: pa.DataType, column: str) -> pa.DataType:
    """Return the Arrow type in which Spark can take a column's values."""
    if type_ == pa.uuid():
        return pa.string()
    if isinstance(type_, pa.BaseExtensionType) and type_.extension_name == "arrow.json":
        return pa.string()
    if pa.types.is_dictionary(type_):
        return _held_by(type_.value_type, column)
    if pa.types.is_timestamp(type_):
        return pa.timestamp("us", "UTC" if type_.tz else None)
    if pa.types.is_duration(type_):
        return pa.duration("us")
    if pa.types.is_decimal(type_) and type_.precision <= MAX_DIGITS:
        return pa.decimal128(type_.precision, type_.scale)
    if pa.types.is_fixed_size_binary(type_):
        return pa.binary()
    if pa.types.is_map(type_):
        return pa.map_(_held_by(type_.key_type, column), _held_by(type_.item_type, column))
    if pa.types.is_list(type_) or pa.types.is_large_list(type_) or pa.types.is_fixed_size_list(type_):
        return pa.list_(_held_by(type_.value_type, column))
    if pa.types.is_struct(type_):
        return pa.struct([(field.name, _held_by(field.type, column)) for field in type_])
    if type_ not in _HELD_BY:
        raise EngineError(f"the column `{column}` is a {type_}, which Spark lacks", hint="cast it first")
    return _HELD_BY[type_]
