"""Refuses an edit of a seed that is read as dbt does, if a column's stored type cannot hold its new values.

dbt then fails or rounds them. A stored type that does hold them is declared by now: see `compiler/seed_types.py`.
"""

from __future__ import annotations

from headwater.errors import HeadwaterError
from headwater.runner.job import Job
from headwater.sql.columns import by_name, spellings
from headwater.sql.names import Relation
from headwater.sql.types import sql_type


def require_same_types(job: Job, published: Relation, new: Relation) -> None:
    """Raise for each column with no declared type whose values are now of another kind."""
    stored = by_name(job.sessions.at(published.site).columns(published))
    declared = spellings(name for name, column in job.model.settings.columns.items() if column.type)
    setting = "`column_types`" if job.context.config.is_dbt_project else "a `type`"
    problems = [
        problem
        for column in job.session.columns(new)
        if column.name not in declared and (old := stored.get(column.name))
        if sql_type(old.type).kind != sql_type(column.type).kind
        for problem in job.errors.at(
            f"the column `{column.name}` is stored as {old.type}, and its values now read as {column.type}",
            hint=f"choose one with {setting}, or select the seed and add --full-refresh",
        ).problems
    ]
    if problems:
        raise HeadwaterError(*problems)
