"""Tells how a long transfer is going."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

SECONDS_BETWEEN_REPORTS = 5.0


class Meter:
    """The progress of a transfer. The work sets what to report, and another thread reads it now and then."""

    def __init__(self) -> None:
        self.read: Callable[[], str] = lambda: "starting"

    def watch(self, read: Callable[[], str]) -> None:
        self.read = read

    def say(self, stage: str) -> None:
        self.watch(lambda: stage)


@contextmanager
def metered(report: Callable[[str], None]) -> Iterator[Meter]:
    """Report progress every few seconds during the block. Nothing is reported for a transfer that ends soon."""
    meter, done, started = Meter(), threading.Event(), time.monotonic()

    def look() -> None:
        while not done.wait(SECONDS_BETWEEN_REPORTS):
            with suppress(OSError):  # The files that it measures may move.
                report(f"{meter.read()} ({time.monotonic() - started:.0f}s)")

    thread = threading.Thread(target=look, daemon=True)
    thread.start()
    try:
        yield meter
    finally:
        done.set()
        thread.join()
