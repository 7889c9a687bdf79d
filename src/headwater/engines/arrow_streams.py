"""Batches that Python produces, as an Arrow stream."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pyarrow as pa

from headwater.engines.protocol import ArrowStream, EngineError


@contextmanager
def streamed(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[ArrowStream]:
    """Yield the batches as an Arrow stream.

    Arrow hands its reader only the text of an error, so the original EngineError is raised again on leaving the block.
    """
    failures: list[EngineError] = []

    def watched() -> Iterator[pa.RecordBatch]:
        try:
            yield from batches
        except EngineError as failure:
            failures.append(failure)
            raise

    try:
        yield pa.RecordBatchReader.from_batches(schema, watched())
    finally:
        if failures:
            raise failures[0] from None
