"""A few rows, to show in an error. Personal data stays out of it, since errors go to logs and to the state."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from headwater.runner.job import Job
from headwater.runner.privacy.errors import HIDDEN, Privacy

_SAMPLE_ROWS = 5
_LONGEST_VALUE = 60
_MOST_COLUMNS = 8


def sample_text(job: Job, query: str, hides: Callable[[str], bool] | None = None, first: Sequence[str] = ()) -> str:
    """Indented lines, or nothing if the query has no rows. By default its columns are the model's, and counts."""
    found = job.session.query(f"SELECT * FROM ({query}\n) AS sampled LIMIT {_SAMPLE_ROWS}")
    if not found.rows:
        return ""
    hides = hides or _hides_own(job)
    wanted = {name.lower() for name in first}
    places = sorted(range(len(found.columns)), key=lambda place: found.columns[place].lower() not in wanted)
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


def is_private(job: Job, column: str) -> bool:
    return Privacy(job.context.project).hides(job.node.name, column)


def _hides_own(job: Job) -> Callable[[str], bool]:
    privacy, name = Privacy(job.context.project), job.node.name
    return lambda column: (column != "times" or job.node.column(column) is not None) and privacy.hides(name, column)
