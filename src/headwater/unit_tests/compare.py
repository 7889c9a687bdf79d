"""Compares expected rows with actual ones. Both are held as the database prints them."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence

from headwater.engines.protocol import Column, Session
from headwater.project.unit_tests import Row
from headwater.sql.types import family
from headwater.unit_tests.cells import as_shown, as_written

Texts = tuple[str | None, ...]

_TOLERANCES = {"DOUBLE": 1e-9, "FLOAT": 1e-6}
_NEAR_ZERO = 1e-12


def expected_texts(session: Session, rows: Sequence[Row], columns: Sequence[Column]) -> list[Texts]:
    """Return the expected rows as text. A value that its column's type cannot hold stays as written, and equals
    nothing.
    """
    table: list[list[str | None]] = [[None] * len(columns) for _ in rows]
    cells = {
        (index, place): (cell, column.type)
        for index, row in enumerate(rows)
        for place, column in enumerate(columns)
        if (cell := row.get(column.name.lower())) and cell.value is not None
    }
    for ((index, place), (cell, _)), text in zip(cells.items(), as_shown(session, list(cells.values())), strict=True):
        table[index][place] = as_written(cell) if text is None else text
    return [tuple(row) for row in table]


def unmatched(
    expected: Sequence[Texts], actual: Sequence[Texts], columns: Sequence[Column]
) -> tuple[list[Texts], list[Texts]]:
    """Return the expected rows that are missing, and the actual ones that nobody expected. Each row matches once."""
    floats = {place: _TOLERANCES[each.type] for place, each in enumerate(columns) if each.type in _TOLERANCES}

    def exact_part(row: Texts) -> Texts:
        return tuple(_canonical(text, columns[place].type) for place, text in enumerate(row) if place not in floats)

    waiting: dict[Texts, list[Texts]] = {}
    for row in sorted(actual, key=in_order):
        waiting.setdefault(exact_part(row), []).append(row)
    missing = []
    for row in sorted(expected, key=in_order):
        alike = waiting.get(exact_part(row), [])
        near = (each for each in alike if all(_is_near(row[at], each[at], by) for at, by in floats.items()))
        if (match := next(near, None)) is None:
            missing.append(row)
        else:
            alike.remove(match)
    return missing, sorted((row for rows in waiting.values() for row in rows), key=in_order)


def in_order(row: Texts) -> list[tuple[int, float, str]]:
    """Return a sort key: NULL, then numbers by size, then text."""
    numbers = map(_number, row)
    return [
        (0, 0, "") if text is None else (2, 0, text) if number is None or math.isnan(number) else (1, number, text)
        for text, number in zip(row, numbers, strict=True)
    ]


def _number(text: str | None) -> float | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return None


def _is_near(expected: str | None, actual: str | None, tolerance: float) -> bool:
    first, second = _number(expected), _number(actual)
    if expected == actual or first is None or second is None:
        return expected == actual
    return math.isclose(first, second, rel_tol=tolerance, abs_tol=_NEAR_ZERO)


def _canonical(text: str | None, type_: str) -> str | None:
    if text is None or family(type_) != "json":
        return text
    try:
        return json.dumps(json.loads(text), sort_keys=True)
    except ValueError:
        return json.dumps(text)
