"""The clock and the interval of a unit test, which it sets under `vars`."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from headwater.planner.intervals.calendar import Calendar
from headwater.project.model import THIS, Model
from headwater.project.settings.fields import YamlNode
from headwater.project.templates.render import RunValues

CLOCK = ("SL_CURRENT_TIMESTAMP", "SL_CURRENT_DATE")
START = ("start_time", "start_date", "sl_start_date")
END = ("end_time", "end_date", "sl_end_date")


def run_values(
    model: Model, variables: Mapping[str, YamlNode], now: datetime, timezone: str, *, is_incremental: bool
) -> RunValues:
    """Return a test's clock and interval. With a start alone that is one interval; with none, all of a first run."""
    now = _instant(variables, CLOCK, timezone) or now
    if model.settings.incremental is None:
        return RunValues(THIS, now, is_incremental)
    calendar = Calendar(model.settings.incremental, timezone)
    start, end = _instant(variables, START, timezone), _instant(variables, END, timezone)
    end = end or calendar.boundary(calendar.number(start) + 1 if start else max(1, calendar.number(now)))
    return RunValues(THIS, now, is_incremental, start or calendar.start, end)


def _instant(variables: Mapping[str, YamlNode], names: tuple[str, ...], timezone: str) -> datetime | None:
    node = next((variables[name] for name in names if name in variables), None)
    if node is None:
        return None
    try:
        moment = datetime.fromisoformat(node.written)
        return (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone))).astimezone(UTC)
    except (ValueError, OverflowError):
        raise node.must_be("a time such as 2024-01-31 or 2024-01-31 15:00:00") from None
