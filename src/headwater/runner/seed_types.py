"""Keeps an edit of a seed that is read as dbt does from changing a column's type in silence.

dbt loads an edited seed into the table that it has. Read anew, codes such as `007` would become numbers as soon as the
last one with a letter is gone.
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
        if column.name not in declared and (old := stored.get(column.name)) and _kind(old.type) != _kind(column.type)
        for problem in job.errors.at(
            f"the column `{column.name}` is stored as {old.type}, and its values now read as {column.type}",
            hint=f"choose one with {setting}, or select the seed and add --full-refresh",
        ).problems
    ]
    if problems:
        raise HeadwaterError(*problems)


def _kind(name: str) -> str:
    """Return what a type holds, whatever its size."""
    type_ = sql_type(name)
    is_whole = type_.family == "decimal" and not type_.places
    return "integer" if is_whole else "date" if type_.name == "date" else type_.family
