"""The rows that a model gives, as a query that the engine can run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from headwater.engines.protocol import PLAIN, ArrowStream, TableLayout
from headwater.project.templates.render import RunValues
from headwater.runner.job import Job
from headwater.sql.names import Relation
from headwater.sql.quote import as_subquery
from headwater.warehouse.events import Transferring


@contextmanager
def result_of(job: Job, this: Relation, values: RunValues) -> Iterator[str]:
    """A SELECT of the model's rows, with the types that it declares. It holds within the open transaction."""
    if job.model.language == "sql" and not job.sinks:
        yield with_declared_types(job, job.query(this, values))
        return
    table = job.sessions.scratch("loaded", job.site)
    load_result(job, table, this, values)
    yield with_declared_types(job, f"SELECT * FROM {job.session.qualify(table)}")
    job.sessions.discard(table)


def load_result(job: Job, table: Relation, this: Relation, values: RunValues) -> int:
    """Make a table of the rows of a model that is not a query on the connection that stores it."""
    if job.model.language == "sql":
        return job.sessions.transfer(job.sessions.at(job.node.runs_at), job.query(this, values), table)
    with _arrow_of(job, values) as rows:
        return job.session.load(table, rows)


def layout_of(job: Job, query: str) -> TableLayout:
    """With the columns as the engine spells them."""
    settings = job.model.settings
    if not (settings.partition_by or settings.cluster_by):
        return PLAIN
    spelled = {column.name.lower(): column.name for column in job.session.describe(query)}
    return TableLayout(
        *(tuple(spelled.get(n.lower(), n) for n in each) for each in (settings.partition_by, settings.cluster_by))
    )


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
        from headwater.runner.python_models import run_python_model

        with run_python_model(job, values) as rows:
            yield rows


def declared_types(job: Job) -> dict[str, str]:
    """By the column's name in lower case, in the engine's dialect."""
    columns = job.model.settings.columns
    return {name.lower(): job.engine_type(column.type) for name, column in columns.items() if column.type}


def with_declared_types(job: Job, query: str) -> str:
    declared, quote = declared_types(job), job.session.quote
    if not declared:
        return query
    names = [column.name for column in job.session.describe(query)]
    for missing in declared.keys() - {name.lower() for name in names}:
        raise job.fault(f"its result has no column `{missing}`", "columns", hint=f"its columns are {', '.join(names)}")
    items = (
        f"CAST({quote(name)} AS {declared[name.lower()]}) AS {quote(name)}" if name.lower() in declared else quote(name)
        for name in names
    )
    return f"SELECT {', '.join(items)} FROM {subquery(query)}"


def subquery(query: str) -> str:
    return f"{as_subquery(query)} AS result"
