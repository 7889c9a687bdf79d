"""Dates and times as people write them."""

from __future__ import annotations

import re
from collections.abc import Collection
from datetime import datetime

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for spelling in (name, name[:3], name[:4])
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d:\d\d(?:\.\d{1,6})?(?:Z|[-+]\d\d:\d\d)?)?", re.ASCII)
_NANOSECONDS = re.compile(r"(?<=:\d\d[.,]\d{6})\d+", re.ASCII)
_TIME_OF_DAY = re.compile(r"(?:[01]?\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?", re.ASCII)
_TIME = (
    r"(?:(?:,? |T)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,6})0*)?)?"
    r"[ \u202f]?(?P<half>[AaPp][Mm])? ?(?P<zone>Z|UTC|[-+]\d\d(?::?\d\d)?)?)?"
)
_DAYS = (
    r"(?P<year>[12]\d{3})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>[12]\d{3})",
    r"(?P<first>\d\d?)[-/](?P<next>\d\d?)[-/](?P<year>[12]\d{3})",
    r"(?P<day>\d\d?)[- ](?P<month>[A-Za-z]{3,9})\.?[- ](?P<year>[12]\d{3})",
    r"(?P<month>[A-Za-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>[12]\d{3})",
)
_SPELLINGS = [re.compile(day + _TIME, re.ASCII) for day in _DAYS]
_SHORT_YEAR = re.compile(rf"(?:\d\d?/\d\d?/|\d\d?[- ](?:{'|'.join(_MONTHS)})[- ])\d\d{_TIME}", re.IGNORECASE)


def are_iso(values: Collection[str]) -> bool:
    """Tell whether all are real moments, spelled as SQL reads them."""
    try:
        return all(_ISO.fullmatch(value) and datetime.fromisoformat(value) for value in values)
    except ValueError:
        return False


def is_time_of_day(value: str) -> bool:
    return bool(_TIME_OF_DAY.fullmatch(value))


def to_microseconds(value: str) -> str:
    """Cut the fraction of a second to the six places that a timestamp holds."""
    return _NANOSECONDS.sub("", value)


def has_short_year(value: str) -> bool:
    return bool(_SHORT_YEAR.fullmatch(value))


def respell_moment(value: str, *, day_first: bool) -> str | None:
    """Return the ISO spelling, if the value is a date, with or without a time."""
    found = next(filter(None, (spelling.fullmatch(value) for spelling in _SPELLINGS)), None)
    if not found:
        return None
    part = found.groupdict()
    if "first" in part:
        part["day"], part["month"] = (part["first"], part["next"]) if day_first else (part["next"], part["first"])
    month = int(part["month"]) if part["month"].isdigit() else _MONTHS.get(part["month"].lower(), 0)
    iso = f"{part['year']}-{month:02}-{int(part['day']):02}"
    if part["hour"]:
        hour = int(part["hour"])
        if part["half"] and hour <= 12:
            hour = hour % 12 + 12 * (part["half"].lower() == "pm")
        zone = (part["zone"] or "").replace("UTC", "Z")
        iso += f" {hour:02}:{part['minute']}:{part['second'] or '00'}.{part['fraction'] or 0}{zone}"
    try:
        return datetime.fromisoformat(iso).isoformat(" ") if part["hour"] else str(datetime.fromisoformat(iso).date())
    except ValueError:
        return None


def respell_by_format(value: str, date_format: str) -> str | None:
    try:
        moment = datetime.strptime(value, date_format)
    except ValueError:
        return None
    return moment.isoformat(" ") if re.search("%[HIXcz]", date_format) else str(moment.date())


def has_zone(iso: str) -> bool:
    return len(iso) > 19 and (iso[-1] == "Z" or iso[-6] in "+-")


def moment_type(values: Collection[str]) -> str | None:
    """Return the type for these ISO spellings. Times with and without a zone have none in common."""
    if all(len(value) == 10 for value in values):
        return "DATE"
    zoned = set(map(has_zone, values))
    return None if len(zoned) > 1 else "TIMESTAMPTZ" if True in zoned else "TIMESTAMP"
