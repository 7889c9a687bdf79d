"""Rows that a spreadsheet has around its data: units under the header, and totals at the end."""

from __future__ import annotations

import re
from collections.abc import Sequence

from headwater.files.numbers import respell_number

_TOTAL = re.compile(r"(?i)(grand |sub)?total:?|totals:?|sum:?|totaal:?|summe:?|gesamt:?")
_UNIT = re.compile(r"\(\D{1,12}\)|\[\D{1,12}\]|[$€£¥%]|USD|EUR|GBP|°[CF]|[kcm]?m|[km]?g|ml|m?s|min|h|pcs|units|-")

_Row = Sequence[str | None]


def total_label(last: _Row) -> int | None:
    """The column that says so, if the row is the word "total" and numbers."""
    filled = _filled(last)
    if len(filled) < 2:
        return None
    (index, label), *others = filled.items()
    return index if _TOTAL.fullmatch(label) and all(_is_number(value) for _, value in others) else None


def unit_label(first: _Row, distinct: Sequence[list[str]]) -> int | None:
    """A column whose unit the row names, if it holds only units, and those above numbers."""
    filled = _filled(first)
    if not all(map(_UNIT.fullmatch, filled.values())):
        return None
    units = {index: unit for index, unit in filled.items() if unit != "-"}
    below = [[value for value in map(str.strip, distinct[i]) if value not in ("", unit)] for i, unit in units.items()]
    return next(iter(units), None) if all(values and all(map(_is_number, values)) for values in below) else None


def _filled(row: _Row) -> dict[int, str]:
    return {index: cell.strip() for index, cell in enumerate(row) if cell and cell.strip()}


def _is_number(value: str) -> bool:
    return any(respell_number(value, mark) for mark in ".,")
