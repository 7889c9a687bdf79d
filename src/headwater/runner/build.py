"""Builds a version aside: a view, a seed or a whole table."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext

from msgspec.structs import replace

from headwater.compiler.model_sql import declared_types, subquery
from headwater.engines.protocol import TableLayout
from headwater.planner.steps import BuildStep, WriteStep
from headwater.project.model import THIS
from headwater.project.templates.render import RunValues
from headwater.records import Comments, Version
from headwater.runner.checks.run import run_checks
from headwater.runner.indexes import create_indexes
from headwater.runner.job import Job
from headwater.runner.model_rows import key_columns, layout_of, load_result, result_of
from headwater.runner.seed_types import require_same_types
from headwater.sql.names import Relation
from headwater.warehouse.comments import carries_comments, comments_digest, set_comments
from headwater.warehouse.state.ledger import Transaction

# Below this a bad join plan costs less than gathering statistics would.
_WORTH_STATISTICS = 1000


def build(
    job: Job,
    step: BuildStep,
    *,
    query: str | None = None,
    begin: Callable[[], None] = lambda: None,
    finish: Callable[[Transaction, Version], Version] = lambda _transaction, version: version,
) -> None:
    """Create the version's object, run its hooks and checks, and record it, all in one transaction.

    `query` takes the place of the model's own. `begin` is called first in the transaction, and `finish` gives the
    version to record.
    """
    if step.model.function:
        _build_function(job, step)
        return
    version, values = step.version, job.values()
    with job.transaction(can_wait=True) as transaction:
        begin()
        transaction.made.append((version.relation, version.kind))
        rows = _create(job, step, query)
        job.seal(version.relation)
        if step.keeps_types_of:
            require_same_types(job, step.keeps_types_of, version.relation)
        run_hooks(job, step, version.relation, values, before=False)
        run_checks(job, version.relation, values)
        if step.model.settings.primary_key and version.kind == "table":
            key = key_columns(job.session, version.relation, step.model.settings, job.errors)
            job.session.declare_key(version.relation, key)
        if version.kind != "view":
            version = replace(version, indexes=create_indexes(job, version.relation))
        version = finish(transaction, replace(version, rows=rows if version.kind != "view" else None))
        version = record_version(job, transaction, version)
    job.outcome.version, job.outcome.rows = version, version.rows


def _build_function(job: Job, step: BuildStep) -> None:
    statement = job.sql.function_statement()
    version = replace(step.version, definition=job.concealed(statement))
    with job.transaction(can_wait=True) as transaction:
        transaction.made.append((version.relation, version.kind))
        job.session.define_function(version.relation, statement)
        transaction.state.versions.add({version.id: version})
    job.outcome.version = version


def record_version(job: Job, transaction: Transaction, version: Version) -> Version:
    """Put the model's descriptions on a new version's object, and add the version to the state."""
    comments = Comments(job.node.description, job.node.column_descriptions)
    if carries_comments(version, job.traits):
        set_comments(job.session, version.relation, version.kind, comments, is_new=True)
    version = replace(version, comments=comments_digest(comments))
    if job.first_guard.hides and version.kind == "table" and not version.store:
        version = replace(version, guard=job.first_guard)
    transaction.state.versions.add({version.id: version})
    return version


def run_hooks(job: Job, step: BuildStep | WriteStep, this: Relation, values: RunValues, *, before: bool) -> None:
    is_table = isinstance(step, WriteStep) or step.version.kind == "table"
    job.sql.run_hooks(step.hooks, this, values, before=before, is_table=is_table)


def needs_table_first(step: BuildStep | WriteStep) -> bool:
    """Whether a `pre_sql` hook names `{{ this }}`, so that the table has to exist before it is filled."""
    return any(hook.before and THIS in hook.sql for hook in step.hooks)


def _layout(job: Job, query: str) -> TableLayout:
    """Return the layout of a version's table, which is transient by default because it can be built again."""
    settings = job.model.settings
    return replace(layout_of(job.session, settings, query), transient=settings.transient is not False)


def _create(job: Job, step: BuildStep, given: str | None) -> int | None:
    """Create and fill the object. Returns its number of rows, if the engine says."""
    session, settings, values = job.session, step.model.settings, job.values()
    relation, kind = step.version.relation, step.version.kind
    if kind == "table" and (adopted := job.context.request.adopt.get(step.name)):
        query = f"SELECT * FROM {session.qualify(adopted)}"
        return session.create(relation, "table", query, _layout(job, query))
    if kind == "table" and needs_table_first(step):
        with result_of(job, relation, values) as query:
            empty = f"SELECT * FROM {subquery(query)} LIMIT 0"
            session.create(relation, "table", empty, _layout(job, query))
            run_hooks(job, step, relation, values, before=True)
            return session.insert(relation, [column.name for column in session.describe(query)], query)

    run_hooks(job, step, relation, values, before=True)
    is_loaded = step.model.language != "sql" or job.sql.runs_elsewhere
    has_layout = settings.partition_by or settings.cluster_by or settings.transient is False
    if is_loaded and not (declared_types(step.model, session.dialect) or has_layout):
        with session.loading_transient():
            count: int | None = load_result(job, relation, relation, values)
    else:
        with nullcontext(given) if given else result_of(job, relation, values) as query:
            count = session.create(relation, kind, query, _layout(job, query))
    if kind != "view" and (count or 0) >= _WORTH_STATISTICS:
        session.analyze(session.qualify(relation))
    return count
