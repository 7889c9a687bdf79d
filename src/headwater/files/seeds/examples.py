"""A few values that stand for a whole column when its type is chosen.

The rules in `column_types` ask only a few things of a value. Values that give the same answers are of one kind, and
two of each kind lead to the same type as all of them. So a source's types can be settled without its files.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from headwater.files.seeds import dates, numbers

_DIGITS_OF_A_DOUBLE = 15


def examples(written: Iterable[str], date_format: str | None, *, stop_at_text: bool = False) -> list[str]:
    """Return the least and the greatest value of each kind. With `stop_at_text`, one word stands for the column."""
    values = sorted(set(map(str.strip, written)) - {""})
    are_iso = not date_format and dates.are_iso(values)
    least: dict[Hashable, str] = {}
    greatest: dict[Hashable, str] = {}
    for value in values:
        kind = (len(value), dates.has_zone(value)) if are_iso else _kind(value, date_format)
        if kind is None and stop_at_text:
            return [value]
        least.setdefault(kind, value)
        greatest[kind] = value
    return sorted({*least.values(), *greatest.values()})


def is_text(value: str) -> bool:
    """Tell whether the value is no number, date or boolean in any spelling."""
    return _kind(value, None) is None


def _kind(value: str, date_format: str | None) -> Hashable:
    """Return None for a value that can only be text."""
    by_format = date_format and dates.respell_by_format(value, date_format)
    formatted = by_format and dates.moment_type([by_format])
    if numbers.are_plain([value]):
        return formatted, value[0] == "-", value.lstrip("-")[0] == "0", _width(value)
    if value.lower() in ("true", "false"):
        return "boolean"
    if value.lower() in ("t", "f") or numbers.is_not_finite(value):
        return value
    if dates.is_time_of_day(value):
        return "time of day"
    amounts = [numbers.respell_number(value, mark) for mark in ".,"]
    if any(amounts):
        widths = tuple(amount and _width(amount) for amount in amounts)
        signs = "," in value, "e" in value.lower(), numbers.may_be_codes([value])
        return formatted, widths, amounts[0] == amounts[1], signs
    value = dates.to_microseconds(value)
    moments = [dates.respell_moment(value, day_first=order) for order in (True, False)]
    if formatted or any(moments) or dates.has_short_year(value):
        types = tuple(moment and dates.moment_type([moment]) for moment in moments)
        return formatted, types, moments[0] == moments[1], dates.are_iso([value])
    return None


def _width(plain: str) -> Hashable:
    whole, _, fraction = plain.partition(".")
    if len(plain) <= _DIGITS_OF_A_DOUBLE:
        return len(whole), len(fraction)
    as_double = numbers.suggests_float(plain), numbers.fits_double(plain)
    return len(whole), len(fraction), numbers.number_type([plain]), as_double
