"""Makes SQL that stands in for a table whose write is rolled back, so that its failing rows can still be seen."""

from __future__ import annotations

from collections.abc import Sequence

from headwater.compiler.model_sql import subquery
from headwater.engines.protocol import Column
from headwater.project.templates.render import RunValues
from headwater.runner.job import Job
from headwater.runner.model_rows import with_declared_types
from headwater.sql.columns import spellings
from headwater.sql.names import Relation


def as_if_written(job: Job, relation: Relation, values: RunValues, columns: Sequence[Column]) -> str | None:
    """Return the model's query, with the stored rows that it does not replace. None if no one query gives its rows."""
    session, store = job.session, job.outcome.store
    if adopted := job.context.request.adopt.get(job.node.name):
        return session.qualify(adopted)
    if job.model.language != "sql" or job.sql.crosses_connections:
        return None
    query = with_declared_types(job, job.sql.query(relation, values).strip())
    if store is None:
        return f"({query}\n)"
    given = {column.name for column in session.describe(query)}
    incoming = f"SELECT {_listed(job, columns, given)} FROM {subquery(query)}"
    key = _replaced_by(job)
    if not store.types or key is None:
        return f"({incoming})"
    stored = f"SELECT {_listed(job, columns, set(store.types))} FROM {session.qualify(relation)} AS headwater_stored"
    spelled = spellings(store.types)
    names = [session.quote(spelled[name]) for name in key if name in spelled]
    if names:
        nullable = job.model.settings.write.null_keys == "equal"
        same = " AND ".join(
            session.same_key(f"incoming.{name}", f"headwater_stored.{name}", nullable=nullable) for name in names
        )
        stored += f" WHERE NOT EXISTS (SELECT 1 FROM headwater_new AS incoming WHERE {same})"
    return f"(WITH headwater_new AS ({incoming}) SELECT * FROM headwater_new UNION ALL {stored})"


def _replaced_by(job: Job) -> tuple[str, ...] | None:
    """Return the columns by which a new row takes the place of stored ones. None when all of those go."""
    settings = job.model.settings
    match settings.write.strategy:
        case "append":
            return ()
        case "overwrite_by_partition":
            return settings.partition_by
        case "overwrite":
            time_column = settings.incremental and settings.incremental.time_column
            return (time_column,) if time_column else None
    return settings.write.key


def _listed(job: Job, columns: Sequence[Column], present: set[str]) -> str:
    spelled = spellings(present)
    quote = job.session.quote
    return ", ".join(
        quote(spelled[column.name])
        if column.name in spelled
        else f"CAST(NULL AS {column.type}) AS {quote(column.name)}"
        for column in columns
    )
