"""What past runs did."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from msgspec import Struct

from headwater.records.versions import Interval


class CheckResult(Struct, frozen=True):
    name: str
    status: Literal["pass", "warn", "fail"]
    failing_rows: int | None = 0


class ModelResult(Struct, frozen=True, kw_only=True):
    """What a run did with one model."""

    name: str
    materialized: str
    status: Literal["built", "reused", "unchanged", "failed", "skipped"]
    reason: str
    rows: int | None = None
    seconds: float = 0.0
    intervals: tuple[Interval, ...] = ()
    error: str | None = None
    checks: tuple[CheckResult, ...] = ()
    refresh: Literal["full", "partial"] | None = None
    """How a table was built. None if it was not, and for views, scripts and incremental models."""
    rows_redone: int | None = None
    """How many of its rows were computed again."""


class Run(Struct, frozen=True, kw_only=True):
    """A past `run`, `plan` or `rollback`."""

    id: str
    command: str
    environment: str
    started_at: datetime
    seconds: float | None = None
    """None while it runs, and for ever if it was killed."""
    ok: bool = False
    release: bool = False
    waived: tuple[str, ...] = ()
    models: tuple[ModelResult, ...] = ()
    """All but the unchanged ones."""
    unchanged: tuple[str, ...] | None = ()
    """The models that it found up to date, and `models` leaves out. None stands for all the others."""
    check_digests: dict[str, dict[str, str]] = {}
    """For each table, and each check that has a result: a digest of the check as it was written."""
