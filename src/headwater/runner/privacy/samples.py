"""A few rows, to show in an error. Personal data stays out of it, since errors go to logs and to the state."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from headwater.engines.protocol import Session
from headwater.runner.privacy.errors import HIDDEN
from headwater.sql.columns import spellings

_SAMPLE_ROWS = 5
_LONGEST_VALUE = 60
_MOST_COLUMNS = 8


def sample_text(session: Session, query: str, hides: Callable[[str], bool], first: Sequence[str] = ()) -> str:
    """Return a query's first rows as indented lines, with the columns in `first` in front. Empty if it has none."""
    found = session.query(f"SELECT * FROM ({query}\n) AS sampled LIMIT {_SAMPLE_ROWS}")
    if not found.rows:
        return ""
    wanted = spellings(first)
    places = sorted(range(len(found.columns)), key=lambda place: found.columns[place] not in wanted)
    shown = [(place, found.columns[place], hides(found.columns[place])) for place in places[:_MOST_COLUMNS]]
    rest = ", ..." if places[_MOST_COLUMNS:] else ""
    return "\n".join(
        "    "
        + ", ".join(f"{name} = {HIDDEN if hidden else value_text(row[place])}" for place, name, hidden in shown)
        + rest
        for row in found.rows
    )


def value_text(value: object) -> str:
    text = "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
