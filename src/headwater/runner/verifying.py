"""Checks data before anyone can read it."""

from __future__ import annotations

from headwater.records import CheckResult
from headwater.runner.job import Job
from headwater.runner.samples import sample_text
from headwater.sql.names import Relation


def verify(job: Job, relation: Relation) -> None:
    """Raises if an error check fails. Inside the write's transaction, that undoes the write."""
    if job.node.model and job.model.settings.primary_key:
        _verify_key(job, relation)


def key_columns(job: Job, relation: Relation) -> list[str]:
    """The primary key, as the engine spells it."""
    stored = {column.name.lower(): column.name for column in job.session.columns(relation)}
    for name in job.model.settings.primary_key:
        if name.lower() not in stored:
            raise job.fault(
                f"it has no column `{name}`", "primary_key", hint=f"its columns are {', '.join(stored.values())}"
            )
    return [stored[name.lower()] for name in job.model.settings.primary_key]


def _verify_key(job: Job, relation: Relation) -> None:
    session, settings = job.session, job.model.settings
    key = [session.quote(name) for name in key_columns(job, relation)]
    current = f"WHERE {session.quote(settings.write.valid_to)} IS NULL" if settings.write.strategy == "scd2" else ""
    failing = (
        f"SELECT {', '.join(key)}, count(*) AS {session.quote('rows')} FROM {session.qualify(relation)} {current} "
        f"GROUP BY {', '.join(key)} HAVING count(*) > 1 OR {' OR '.join(f'{name} IS NULL' for name in key)}"
    )
    count = int(session.scalar(f"SELECT coalesce(sum({session.quote('rows')}), 0) FROM ({failing}) AS failing"))
    name = f"primary_key({', '.join(settings.primary_key)})"
    job.outcome.checks = (CheckResult(name, "fail" if count else "pass", count),)
    if count:
        message = f"its primary key is NULL or repeated in {count:,} rows\n{sample_text(job, failing)}"
        raise job.fault(message, "primary_key", hint="mend the query or its source; nothing was written")
