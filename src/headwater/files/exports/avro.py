"""Writes Avro. fastavro makes the file and its blocks, and Arrow encodes the values, a column at a time.

Left to encode them one by one, fastavro takes several times as long.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from io import BytesIO
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pyarrow
from pyarrow import compute, types

from headwater.errors import error
from headwater.files.exports.rows import BYTES, FileRows, end_to_end, joined, joined_lists
from headwater.project.settings.exports import ExportForm

_TYPES: dict[str, Any] = {
    "bool": "boolean",
    **dict.fromkeys(["int8", "int16", "int32"], "int"),
    "int64": "long",
    "float": "float",
    "double": "double",
    "string": "string",
    "binary": "bytes",
    "date32[day]": {"type": "int", "logicalType": "date"},
    "timestamp[us]": {"type": "long", "logicalType": "local-timestamp-micros"},
    "timestamp[us, tz=UTC]": {"type": "long", "logicalType": "timestamp-micros"},
}
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_NULL, _NOT_NULL, _END_OF_ITEMS = b"\x00", b"\x02", b"\x00"
_EACH_BYTE = pyarrow.array([bytes([number]) for number in range(256)], BYTES)


def write_avro(rows: FileRows, target: Path, form: ExportForm) -> None:
    from fastavro.write import Writer

    schema = _record(list(rows.schema), count())
    with target.open("wb") as file:
        codec = "null" if form.compression == "none" else form.compression
        # zlib's default level takes twice as long, for a file that is 1% smaller.
        writer = Writer(file, schema, codec=codec, compression_level=3 if codec == "deflate" else None)
        for batch in rows.batches():
            records = end_to_end(joined(*map(_nullable, batch.columns)))
            writer.write_block(SimpleNamespace(num_records=batch.num_rows, bytes_=BytesIO(records)))
        writer.flush()


def _record(fields: list[pyarrow.Field], numbers: Iterator[int]) -> dict[str, Any]:
    for field in fields:
        if not _NAME.fullmatch(field.name):
            raise error(f"Avro does not allow the name `{field.name}`", hint="use only ASCII letters, digits and _")
    return {
        "type": "record",
        "name": f"row{next(numbers) or ''}",
        "fields": [{"name": f.name, "type": _type(f.type, f.name, numbers), "default": None} for f in fields],
    }


def _type(kind: pyarrow.DataType, column: str, numbers: Iterator[int]) -> list[Any]:
    if types.is_decimal(kind):
        return ["null", {"type": "bytes", "logicalType": "decimal", "precision": kind.precision, "scale": kind.scale}]
    if types.is_struct(kind):
        return ["null", _record(list(kind), numbers)]
    if types.is_map(kind) and types.is_string(kind.key_type):
        return ["null", {"type": "map", "values": _type(kind.item_type, column, numbers)}]
    if types.is_list(kind):
        return ["null", {"type": "array", "items": _type(kind.value_type, column, numbers)}]
    if str(kind) not in _TYPES:
        raise error(f"Avro has no type for the {kind} in `{column}`", hint="cast it to text")
    return ["null", _TYPES[str(kind)]]


def _nullable(values: pyarrow.Array) -> pyarrow.Array:
    """Encode values as the union of null and their type."""
    encoded = joined(_NOT_NULL, *_parts(values))
    return compute.if_else(values.is_valid(), encoded, _NULL) if values.null_count else encoded


def _parts(values: pyarrow.Array) -> list[pyarrow.Array | bytes]:
    """Return what to join for each value that is not NULL."""
    kind = values.type
    if types.is_struct(kind):
        return [_nullable(member) for member in values.flatten()]
    if types.is_map(kind) or types.is_list(kind):
        items, offsets = values.values, values.offsets.cast("int64")
        each = joined(*_parts(items.field(0)), _nullable(items.field(1))) if types.is_map(kind) else _nullable(items)
        sizes = compute.subtract(offsets[1:], offsets[:-1])
        block = joined(_long(sizes), joined_lists(offsets, each))
        return [compute.if_else(compute.equal(sizes, 0), b"", block), _END_OF_ITEMS]
    if types.is_boolean(kind):
        return [_EACH_BYTE.take(values.cast("uint8"))]
    if types.is_floating(kind):
        return [values.view(pyarrow.binary(kind.byte_width))]
    if types.is_decimal(kind):
        size = (10**kind.precision).bit_length() // 8 + 1
        low_bytes = compute.binary_slice(values.view(pyarrow.binary(kind.byte_width)).cast(BYTES), 0, size)
        return _parts(compute.binary_reverse(low_bytes))
    if types.is_temporal(kind):
        # This raises for infinity, which would be stored as some far day.
        compute.min_max(values).as_py()
        return [_long(values.view(f"int{kind.bit_width}"))]
    if types.is_integer(kind):
        return [_long(values)]
    return [_long(compute.binary_length(values)), values]


def _long(numbers: pyarrow.Array) -> pyarrow.Array:
    """Encode integers: the sign goes to the lowest bit, and each byte holds seven bits and whether more follow."""
    signed = numbers.cast("int64").fill_null(0)
    doubled = compute.shift_left(signed, 1)
    left = compute.if_else(compute.less(signed, 0), compute.bit_wise_not(doubled), doubled).view("uint64")
    seven, low_bits, more_bit, zero = (pyarrow.scalar(number, "uint64") for number in (7, 0x7F, 0x80, 0))
    found: list[pyarrow.Array] = []
    while not found or compute.max(left).as_py():
        low, rest = compute.bit_wise_and(left, low_bits), compute.shift_right(left, seven)
        byte = _EACH_BYTE.take(compute.if_else(compute.equal(rest, zero), low, compute.add(low, more_bit)))
        found.append(compute.if_else(compute.equal(left, zero), b"", byte) if found else byte)
        left = rest
    return joined(*found)
