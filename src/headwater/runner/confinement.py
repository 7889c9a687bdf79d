"""Holds the SQL that a run really sends to what the compiler allowed: queries only read, and dev writes only its own.

A template can take another branch with a run's values, and a function can write, so the compiler does not see it all.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from headwater.project.model import THIS
from headwater.sql.effects.side_effects import writing_function

if TYPE_CHECKING:
    from headwater.runner.job import Job

_OWN_SCHEMAS = "headwater"
"""Starts the names of the schemas of the state and of stored objects."""
_CURE = "outside prod a model may write only its own table; leave the call out there, with {% if env == 'prod' %}"


def require_harmless_query(job: Job, sql: str, *, is_compiled: bool = False) -> None:
    """Raise if a query or a condition writes. One that `is_compiled` has been searched for statements that do."""
    if not job.context.request.is_prod and (function := writing_function(sql)):
        raise job.fault(f"it calls `{function}`, which changes what prod uses too", hint=_CURE)
    if not is_compiled:
        from headwater.sql.effects.writes import require_only_reads

        require_only_reads(sql, job.model.dialect)


def require_harmless_hook(job: Job, sql: str, key: str) -> None:
    """Raise if a hook, as this run has rendered it outside prod, may write more than the model's own table."""
    if job.context.request.is_prod:
        return
    from headwater.sql.effects.own_writes import effects

    found = effects(sql, THIS, (job.model.dialect, job.session.dialect))
    is_table = job.step.work is not None or (job.step.version is not None and job.step.version.kind == "table")
    if "unknown" in found or ("rows" in found and not is_table):
        hint = "give that statement a hook of its own, inside {% if env == 'prod' %}"
        raise job.fault(f"with this run's values its `{key}` may write more than its own table", key, hint=hint)


def require_own_writes(job: Job) -> None:
    """Raise if the open transaction has written another's table outside prod. The error undoes the write."""
    if job.context.request.is_prod or "grants" not in job.traits.enforces:
        return
    own = {each.relation.schema for each in (job.step.version, job.outcome.store) if each}
    for written in job.session.access_control().written_so_far():
        if written.schema not in own and written.schema.partition("__")[0] != _OWN_SCHEMAS:
            raise job.fault(f"a function that it calls writes {written}, so the build is undone", hint=_CURE)
