"""Gives the rows of a model of any language as a query on the connection that stores it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from headwater.compiler.model_sql import declared_types, with_casts
from headwater.engines.protocol import ArrowStream, Column, Session, TableLayout
from headwater.project.settings.model import Settings
from headwater.project.templates.render import RunValues
from headwater.runner.job import Job
from headwater.runner.model_errors import ModelErrors
from headwater.sql.columns import spellings
from headwater.sql.names import Relation
from headwater.warehouse.events import Transferring


@contextmanager
def result_of(job: Job, this: Relation, values: RunValues) -> Iterator[str]:
    """Give a SELECT of the model's rows, with the types that it declares. It holds within the open transaction."""
    if job.model.language == "sql" and not job.sql.runs_elsewhere:
        yield with_declared_types(job, job.sql.query(this, values))
        return
    table = job.sessions.load("loaded", job.site, lambda table: load_result(job, table, this, values))
    yield with_declared_types(job, f"SELECT * FROM {job.session.qualify(table)}")
    job.sessions.discard(table)


def load_result(job: Job, table: Relation, this: Relation, values: RunValues) -> int:
    """Make a table of the rows of a seed, of a Python model, or of a query that runs on another connection."""
    if job.model.language == "sql":
        return job.sessions.transfer(job.sessions.at(job.node.runs_at), job.sql.query(this, values), table)
    with _arrow_of(job, values) as rows:
        return job.session.load(table, rows)


@contextmanager
def _arrow_of(job: Job, values: RunValues) -> Iterator[ArrowStream]:
    if job.model.language == "seed":
        from headwater.files.progress import metered
        from headwater.files.seeds.load import read_seed

        with (
            metered(lambda news: job.context.emit(Transferring(job.node.name, news))) as meter,
            read_seed(job.context.config.root, job.model, meter) as rows,
        ):
            yield rows
    else:
        from headwater.runner.python.models import run_python_model

        with run_python_model(job, values) as rows:
            yield rows


def with_declared_types(job: Job, query: str, *, columns_as_in: str | None = None) -> str:
    """Cast a query's columns to their declared types. `columns_as_in` stands in for a query that cannot run yet."""
    if not (declared := declared_types(job.model, job.session.dialect)):
        return query
    names = spellings(column.name for column in job.session.describe(columns_as_in or query))
    for missing in (name for name in declared if name not in names):
        hint = f"its columns are {', '.join(names)}"
        raise job.errors.at(f"its result has no column `{missing.lower()}`", "columns", hint=hint)
    return with_casts(query, names, declared, job.session.quote)


def layout_of(session: Session, settings: Settings, query: str) -> TableLayout:
    """Return how a table of this query is partitioned and clustered, with the columns as the engine spells them."""
    if not (settings.partition_by or settings.cluster_by):
        return TableLayout(transient=bool(settings.transient))
    spelled = spellings(column.name for column in session.describe(query))
    partition_by, cluster_by = (
        tuple(spelled.get(name, name) for name in names) for names in (settings.partition_by, settings.cluster_by)
    )
    return TableLayout(partition_by, cluster_by, settings.partitions, bool(settings.transient))


def key_columns(session: Session, table: Relation, settings: Settings, errors: ModelErrors) -> list[str]:
    """Return the primary key as the engine spells it."""
    return key_among(session.columns(table), settings, errors)


def key_among(columns: Sequence[Column], settings: Settings, errors: ModelErrors) -> list[str]:
    stored = spellings(column.name for column in columns)
    for name in (name for name in settings.primary_key if name not in stored):
        raise errors.at(f"it has no column `{name}`", "primary_key", hint=f"its columns are {', '.join(stored)}")
    return [stored[name] for name in settings.primary_key]
