"""Arrow batches through a temporary file, on their way to or from a cloud warehouse."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import ipc, parquet

from headwater.engines.protocol import ArrowStream, EngineError

Narrowing = Callable[[Any], Any]
"""Gives a column in a handier type, and raises ValueError if that would change a value."""


@contextmanager
def as_parquet(
    rows: ArrowStream, field_for: Callable[[Any], Any], check: Callable[[str, Any], None] = lambda _name, _values: None
) -> Iterator[tuple[Any, Path]]:
    """Write the rows to a temporary Parquet file, and yield its schema and path.

    `field_for` adapts each field to the warehouse, and `check` sees each column's values.
    """
    reader = pa.RecordBatchReader.from_stream(rows)
    schema = pa.schema([field_for(pa.field(field.name, _portable(field.type))) for field in reader.schema])
    with tempfile.TemporaryDirectory(prefix="headwater-") as folder:
        path = Path(folder, "rows.parquet")
        with parquet.ParquetWriter(path, schema, store_schema=False) as writer:
            for batch in reader:
                for name, values in zip(batch.schema.names, batch.columns, strict=True):
                    check(name, values)
                writer.write_batch(_cast(batch, schema))
        yield schema, path


@contextmanager
def spooled(
    batches: Iterable[Any], schema: Any, narrowings: Mapping[int, Sequence[Narrowing]]
) -> Iterator[ArrowStream]:
    """Fetch all batches into a temporary file, and stream them from there with narrower types.

    `narrowings` lists, by a column's index, the types to try: the first that holds all its values is taken. Fetching
    first also keeps a warehouse's errors out of the reader's code.
    """
    remaining = {index: list(ways_to_try) for index, ways_to_try in narrowings.items()}

    def narrowed(batch: Any) -> Any:
        columns = [
            remaining[index][0](values) if remaining.get(index) else values
            for index, values in enumerate(batch.columns)
        ]
        return pa.RecordBatch.from_arrays(columns, names=schema.names)

    with tempfile.TemporaryFile(prefix="headwater-") as file:
        with ipc.new_stream(file, schema) as writer:
            for fetched in batches:
                batch = _cast(fetched, schema)
                remaining = {
                    index: [way for way in ways if _fits(way, batch[index])] for index, ways in remaining.items()
                }
                writer.write_batch(batch)
        file.seek(0)
        empty = narrowed(pa.RecordBatch.from_arrays([pa.array([], field.type) for field in schema], schema=schema))
        yield pa.RecordBatchReader.from_batches(empty.schema, map(narrowed, ipc.open_stream(file)))


def unsupported_type(field: Any, engine: str) -> EngineError:
    """Return the error for a column whose type the engine lacks."""
    return EngineError(f"the column `{field.name}` is a {field.type}, which {engine} lacks", hint="cast it first")


def _fits(narrowing: Narrowing, values: Any) -> bool:
    try:
        narrowing(values)
    except ValueError:
        return False
    return True


def _cast(batch: Any, schema: Any) -> Any:
    columns = []
    for name, values, field in zip(batch.schema.names, batch.columns, schema, strict=True):
        try:
            columns.append(values.cast(field.type))
        except pa.ArrowException as failure:
            message = f"the column `{name}` has a value that {field.type} cannot hold"
            raise EngineError(message, hint="cast it first") from failure
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _portable(type_: Any) -> Any:
    """Return the type of the same kind that every reader of Parquet takes."""
    is_ = pa.types
    if isinstance(type_, pa.BaseExtensionType):
        return _portable(type_.storage_type)
    if is_.is_dictionary(type_):
        return _portable(type_.value_type)
    if is_.is_list(type_) or is_.is_large_list(type_) or is_.is_fixed_size_list(type_):
        return pa.list_(_portable(type_.value_type))
    if is_.is_struct(type_):
        return pa.struct([(field.name, _portable(field.type)) for field in type_])
    if is_.is_timestamp(type_):
        return pa.timestamp("us", type_.tz and "UTC")
    if is_.is_decimal(type_) and not is_.is_decimal256(type_):
        return pa.decimal128(type_.precision, type_.scale)
    kinds = (
        (pa.decimal128(20, 0), [is_.is_uint64]),
        (pa.int64(), [is_.is_integer]),
        (pa.float64(), [is_.is_floating]),
        (pa.string(), [is_.is_null, is_.is_large_string, is_.is_string_view]),
        (pa.binary(), [is_.is_large_binary, is_.is_binary_view, is_.is_fixed_size_binary]),
        (pa.date32(), [is_.is_date]),
        (pa.time64("us"), [is_.is_time]),
    )
    return next((kind for kind, tests in kinds if any(test(type_) for test in tests)), type_)
