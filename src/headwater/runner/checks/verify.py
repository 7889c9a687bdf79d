"""Checks data before anyone can read it."""

from __future__ import annotations

from headwater.project.templates.render import RunValues
from headwater.runner.job import Job
from headwater.sql.names import Relation


def verify(job: Job, relation: Relation | str, written: RunValues | None = None, *, partial: bool = False) -> None:
    """Raises if an error check fails. Inside the write's transaction, that undoes the write.

    `written` is what the query was rendered with, if that transaction wrote the rows. A table that is `partial` is not
    published yet and has more rows to come.
    """
    if job.step.checks:
        from headwater.runner.checks.results import judge

        judge(job, relation, written, partial=partial)


def key_columns(job: Job, relation: Relation) -> list[str]:
    """The primary key, as the engine spells it."""
    stored = {column.name.lower(): column.name for column in job.session.columns(relation)}
    for name in job.model.settings.primary_key:
        if name.lower() not in stored:
            raise job.fault(
                f"it has no column `{name}`", "primary_key", hint=f"its columns are {', '.join(stored.values())}"
            )
    return [stored[name.lower()] for name in job.model.settings.primary_key]
