"""The clock and the interval of a unit test, which it sets under `vars`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from headwater.planner.intervals.calendar import Calendar
from headwater.project.model import THIS, Model
from headwater.project.settings.fields import YamlNode
from headwater.project.templates.render import RunValues
from headwater.sql.quote import quote_literal
from headwater.sql.tokens.lexer import blank_strings_and_comments

CLOCK = ("SL_CURRENT_TIMESTAMP", "SL_CURRENT_DATE")
START = ("start_time", "start_date", "sl_start_date")
END = ("end_time", "end_date", "sl_end_date")
_NAME_OR_CALL = re.compile(r'(?<![\w."`])(?<![aA][sS] )(\w+)(\s*\(\s*\d*\s*\))?(?![\w("`])')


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


def with_stopped_clock(sql: str, dialect: str, now: datetime) -> str:
    """Write the test's time wherever the SQL reads the clock."""
    readings = {
        **dict.fromkeys(("current_date", "today()"), now.date()),
        **dict.fromkeys(("localtimestamp", "current_localtimestamp()", "current_datetime"), now.replace(tzinfo=None)),
        **dict.fromkeys(("current_timestamp", "now()", "get_current_timestamp()"), now),
        **dict.fromkeys(("transaction_timestamp()", "statement_timestamp()", "clock_timestamp()"), now),
    }
    for found in reversed(list(_NAME_OR_CALL.finditer(blank_strings_and_comments(sql, dialect)))):
        name = found[1].lower()
        if reading := readings.get(name) or (found[2] and readings.get(f"{name}()")):
            sql = sql[: found.start()] + quote_literal(reading, dialect) + sql[found.end() :]
    return sql


def _instant(variables: Mapping[str, YamlNode], names: tuple[str, ...], timezone: str) -> datetime | None:
    node = next((variables[name] for name in names if name in variables), None)
    if node is None:
        return None
    try:
        moment = datetime.fromisoformat(node.written)
        return (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone))).astimezone(UTC)
    except (ValueError, OverflowError):
        raise node.must_be("a time such as 2024-01-31 or 2024-01-31 15:00:00") from None
