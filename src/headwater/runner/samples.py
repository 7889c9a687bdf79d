"""A few rows, to show in an error."""

from __future__ import annotations

from headwater.runner.job import Job

_SAMPLE_ROWS = 5
_LONGEST_VALUE = 60


def sample_text(job: Job, query: str) -> str:
    """Indented lines, or nothing if the query has no rows."""
    found = job.session.query(f"SELECT * FROM ({query}\n) AS sample LIMIT {_SAMPLE_ROWS}")
    return "\n".join(
        "    " + ", ".join(f"{name} = {_shown(value)}" for name, value in zip(found.columns, row, strict=True))
        for row in found.rows
    )


def _shown(value: object) -> str:
    text = "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
