"""Tunes how often Python looks for cycles of garbage."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager


def few_collections() -> AbstractContextManager[None]:
    """Collect rarely. Compiling and planning make millions of objects, and searching them as they come is slow."""
    return _collecting_every(max(gc.get_threshold()[0], 200_000))


def usual_collections() -> AbstractContextManager[None]:
    """Collect as often as Python does by default. In users' code, a few objects in a cycle may hold much memory."""
    return _collecting_every(min(gc.get_threshold()[0], 700))


@contextmanager
def _collecting_every(objects: int) -> Iterator[None]:
    thresholds = gc.get_threshold()
    gc.set_threshold(objects, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
