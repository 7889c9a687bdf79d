"""The plans that this server is applying or has applied. A page only watches one, so any page can find it again."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from headwater.errors import HeadwaterError
from headwater.server.answers import RefusalError, failure_of
from headwater.server.views import plans
from headwater.workspace.live import LiveWorkspace
from headwater.workspace.redact import hidden, secrets_of

_KEPT = 20

State = Literal["applying", "applied", "faulty", "refused", "stopped"]
"""`faulty` is published, with errors after that. `stopped` broke off, and may have published."""


class ApplyStatus(Struct, frozen=True):
    id: str
    environment: str
    started_at: datetime
    state: State = "applying"


class ApplyNews(Struct, frozen=True):
    status: ApplyStatus
    events: list[dict[str, Any]]


class Applies:
    """Runs each apply on a thread of its own, and keeps the events of the latest."""

    def __init__(self, live: LiveWorkspace) -> None:
        self._live = live
        self._lock = threading.Lock()
        self._applies: dict[str, ApplyNews] = {}

    def start(self, approval: plans.Approval) -> ApplyStatus:
        """Begin an apply, unless one with its id has begun: a page that got no answer may ask again."""
        hide = secrets_of(self._live.latest().config)
        with self._lock:
            if approval.id not in self._applies:
                status = ApplyStatus(approval.id, approval.choices.environment, datetime.now(UTC))
                self._applies[approval.id] = ApplyNews(status, [])
                threading.Thread(target=self._carry_out, args=(approval, hide), name="apply").start()
            for old in [key for key, each in self._applies.items() if each.status.state != "applying"][:-_KEPT]:
                del self._applies[old]
            return self._applies[approval.id].status

    def listed(self) -> list[ApplyStatus]:
        """List them, newest first."""
        with self._lock:
            return [each.status for each in reversed(self._applies.values())]

    def news(self, apply_id: str, after: int) -> ApplyNews:
        """Return how an apply stands, with all but its first `after` events."""
        with self._lock:
            if found := self._applies.get(apply_id):
                return ApplyNews(found.status, found.events[after:])
        hint = "it never got the request, or was started anew; plan again to see where the environment stands"
        raise RefusalError(404, "this server knows of no such apply", hint)

    def _carry_out(self, approval: plans.Approval, hide: Callable[[str], str]) -> None:
        state: State = "refused"

        def note(event: Struct) -> None:
            nonlocal state
            state = "stopped" if isinstance(event, plans.Begun) else state
            plain = {"event": type(event).__name__, **hidden(event, hide)}
            with self._lock:
                self._applies[approval.id].events.append(plain)

        try:
            done = plans.apply(self._live, approval, note)
            note(done)
            state = "refused" if not done.plan.applied else "applied" if done.plan.ok else "faulty"
        except Exception as failure:
            if not isinstance(failure, HeadwaterError):
                logging.getLogger(__name__).exception("a plan could not be applied")
            note(failure_of(failure))
        finally:
            with self._lock:
                found = self._applies[approval.id]
                self._applies[approval.id] = replace(found, status=replace(found.status, state=state))
