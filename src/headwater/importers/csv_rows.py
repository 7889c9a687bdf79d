"""The rows of another tool's unit test, where they are given as CSV."""

from __future__ import annotations

import csv
import io

from headwater.errors import Position, error


def csv_rows(text: str, position: Position, separator: str = ",") -> list[dict[str, str | None]]:
    """Read CSV text into rows. An empty field is NULL."""
    try:
        rows = list(csv.DictReader(io.StringIO(text), delimiter=separator))
    except (csv.Error, TypeError, ValueError) as failure:
        hint = "write the test in tests/, with rows in YAML"
        raise error(f"the rows of this test cannot be read: {failure}", position, hint) from None
    return [{name.strip(): value or None for name, value in row.items() if name} for row in rows]
