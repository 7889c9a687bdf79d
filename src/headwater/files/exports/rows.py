"""The rows of a Parquet file, in batches that bound the memory, and their values as bytes of another format."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow
from pyarrow import compute, parquet

from headwater.files.progress import Meter

_BATCH_VALUES = 1 << 17
_FEWEST_ROWS = 256
BYTES = pyarrow.large_binary()


class FileRows:
    """A file's rows. Reading them reports progress."""

    def __init__(self, file: parquet.ParquetFile, meter: Meter) -> None:
        self._file, self._meter = file, meter
        self.schema: pyarrow.Schema = file.schema_arrow
        self.count: int = file.metadata.num_rows

    def batches(self) -> Iterator[pyarrow.RecordBatch]:
        done, size = 0, max(_FEWEST_ROWS, _BATCH_VALUES // len(self.schema))
        for group in range(self._file.num_row_groups):
            for batch in self._file.iter_batches(size, [group], use_threads=False):
                self._meter.say(f"{done:,} of {self.count:,} rows")
                yield batch
                done += batch.num_rows


def joined(*parts: pyarrow.Array | bytes) -> pyarrow.Array:
    """Join text or bytes row by row. A row with a NULL part is NULL."""
    typed = (pyarrow.scalar(part, BYTES) if isinstance(part, bytes) else part.cast(BYTES) for part in (*parts, b""))
    return compute.binary_join_element_wise(*typed)


def joined_lists(offsets: pyarrow.Array | list[int], items: pyarrow.Array) -> pyarrow.Array:
    """Join the items from each offset to the next."""
    return compute.binary_join(pyarrow.LargeListArray.from_arrays(offsets, items), pyarrow.scalar(b"", BYTES))


def end_to_end(items: pyarrow.Array) -> bytes:
    """Join all items."""
    whole: bytes = joined_lists([0, len(items)], items)[0].as_py()
    return whole
