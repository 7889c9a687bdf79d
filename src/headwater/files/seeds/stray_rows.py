"""Rows that a spreadsheet has around its data: units under the header, and totals at the end."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from headwater.files.seeds.numbers import respell_number

_TOTAL = re.compile(r"(?i)(grand |sub)?total:?|totals:?|sum:?|totaal:?|summe:?|gesamt:?")
_UNIT = re.compile(
    r"\(\D.{0,15}\)|\[\D.{0,15}\]|(in )?([$€£¥%]|USD|EUR|GBP|CHF|JPY|°[CF]?|deg ?[CF]?|ppm|pcs|units?|count|percent"
    r"|[kMGcdmµ]?(m[²³23]?|g|[lL]|s|Wh?|Hz|Pa)|hPa|bar|[kMGT]B|lbs?|oz|ft|mph|min|sec|h|hours|days|years)(/\w{1,5})?"
)
_KIND_OF_COLUMN = re.compile(r"(?i)-|text|string|date|time|utc|[ymdhs]{2,4}([-/.: ][ymdhs]{2,4})+")
_NO_VALUE = re.compile(
    r"(?i)\W*(n\W?[ad]?|nan|null|none|nil|missing|unknown|empty|blank|tb[ad]|inf)\W*|#.*|[^(\[]*\d\d.*"
)

_Row = Sequence[str | None]


def total_label(last: _Row) -> int | None:
    """Return the column of the label, if the row is the word "total" and numbers."""
    filled = _filled(last)
    if len(filled) < 2:
        return None
    (index, label), *others = filled.items()
    return index if _TOTAL.fullmatch(label) and all(_is_number(value) for _, value in others) else None


def unit_label(first: _Row, distinct: Sequence[list[str]]) -> int | None:
    """Return a column whose unit the row names, if the row holds no number and has units above columns of numbers.

    Any two different words count. One must be a well-known unit with no data beside it, since `currency,EUR` is data.
    """
    filled = _filled(first)
    if any(map(_is_number, filled.values())):
        return None
    labels = {
        index: label
        for index, label in filled.items()
        if _may_be_unit(label) and _are_numbers(set(map(str.strip, distinct[index])) - {"", label})
    }
    holds_no_data = all(_UNIT.fullmatch(cell) or _KIND_OF_COLUMN.fullmatch(cell) for cell in filled.values())
    are_known = len(labels) > 1 and all(map(_UNIT.fullmatch, labels.values()))
    return next(iter(labels), None) if holds_no_data or are_known or len(set(labels.values())) > 1 else None


def _may_be_unit(label: str) -> bool:
    return not _NO_VALUE.fullmatch(label) and any(each.isalpha() or each in "$€£¥%°" for each in label)


def _are_numbers(values: Collection[str]) -> bool:
    return bool(values) and all(map(_is_number, values))


def _filled(row: _Row) -> dict[int, str]:
    return {index: cell.strip() for index, cell in enumerate(row) if cell and cell.strip()}


def _is_number(value: str) -> bool:
    return any(respell_number(value, mark) for mark in ".,")
