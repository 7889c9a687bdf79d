"""Sends events through OpenLineage's client, on a thread of its own, so that a run never waits for them."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from openlineage.client.event_v2 import RunEvent

PATIENCE = 5.0
"""Seconds to wait at the end for a collector that takes nothing."""
LONGEST_WAIT = 60.0
"""Seconds to wait at the end for a collector that is only slow."""

_SETTINGS = ("OPENLINEAGE_URL", "OPENLINEAGE_CONFIG", "OPENLINEAGE__TRANSPORT", "OPENLINEAGE__TRANSPORT__TYPE")


def has_collector() -> bool:
    """Return whether OpenLineage's client would find settings. Importing it to ask would slow down every run."""
    if os.environ.get("OPENLINEAGE_DISABLED", "").strip().lower() == "true":
        return False
    # Unlike `Path.home`, this does not raise for a user without a home.
    folders = (Path(), Path(os.path.expanduser("~/.openlineage")))  # noqa: PTH111
    return any(map(os.environ.get, _SETTINGS)) or any(
        os.access(folder / "openlineage.yml", os.R_OK) for folder in folders
    )


def unheard_setting(variables: Mapping[str, str]) -> str | None:
    """Return a setting of the client that is only in `variables`. The client reads just the real environment."""
    if "true" in (source.get("OPENLINEAGE_DISABLED", "").strip().lower() for source in (variables, os.environ)):
        return None
    return next((name for name in _SETTINGS if variables.get(name) and name not in os.environ), None)


class Collector:
    """Sends events in the background. It stops at the first failure, or each event would cost the retries again."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[Callable[[], Iterable[RunEvent]] | None] = SimpleQueue()
        self._heard_at = time.monotonic()
        self._is_sending = False
        self._failure: str | None = None
        self._is_abandoned = False
        self._thread = threading.Thread(target=self._work, name="openlineage", daemon=True)
        self._thread.start()

    def send(self, events: Callable[[], Iterable[RunEvent]]) -> None:
        """Queue a function that makes events. It is called on the collector's thread."""
        self._queue.put(events)

    def close(self) -> str | None:
        """Wait for the queue to empty. Return why some events were lost, or None."""
        self._queue.put(None)
        deadline = time.monotonic() + LONGEST_WAIT
        while self._thread.is_alive():
            now = time.monotonic()
            if now > deadline or (self._is_sending and now > self._heard_at + PATIENCE):
                self._is_abandoned = True
                return "the collector is too slow" if now > deadline else "the collector does not answer"
            self._thread.join(0.05)
        return self._failure

    def _work(self) -> None:
        try:
            self._deliver()
        except Exception as failure:
            # Its text may hold the collector's address with a key in it.
            status = getattr(getattr(failure, "response", None), "status_code", None)
            self._failure = f"the collector answers {status}" if status else f"{type(failure).__name__} in the client"

    def _deliver(self) -> None:
        from openlineage.client import OpenLineageClient

        client = OpenLineageClient()
        while events := self._queue.get():
            for event in events():
                if self._is_abandoned:
                    return
                self._heard_at, self._is_sending = time.monotonic(), True
                client.emit(event)
                self._is_sending = False
        if not client.close(PATIENCE):
            self._failure = "the collector does not answer"
