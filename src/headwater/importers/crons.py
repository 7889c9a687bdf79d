"""The interval that goes with a schedule."""

from __future__ import annotations

from datetime import datetime, timedelta
from itertools import islice, pairwise

from cronsim import CronSim, CronSimError

_NAMED = {"@hourly": "hour", "@monthly": "month", "@yearly": "year", "@annually": "year"}
_LENGTHS = {"year": timedelta(365), "month": timedelta(28), "day": timedelta(1), "hour": timedelta(hours=1)}


def interval_of(cron: str) -> str:
    """Return the longest unit, down to `minute`, that fits between any two ticks. An unknown schedule gives `day`."""
    try:
        ticks = list(islice(CronSim(cron, datetime(2000, 1, 1)), 8))
        gap = min(later - earlier for earlier, later in pairwise(ticks))
    except (CronSimError, ValueError):
        return _NAMED.get(cron, "day")
    return next((unit for unit, length in _LENGTHS.items() if length <= gap), "minute")
