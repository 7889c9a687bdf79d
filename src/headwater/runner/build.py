"""Builds a version aside: a view, a seed or a table that is never written again."""

from __future__ import annotations

from msgspec.structs import replace

from headwater.records import Comments, Version
from headwater.runner.checks.verify import key_columns, verify
from headwater.runner.job import Job
from headwater.runner.model_rows import declared_types, layout_of, load_result, result_of, subquery
from headwater.warehouse.comments import carries_comments, comments_digest, set_comments
from headwater.warehouse.state.ledger import Transaction

# Below this a bad join plan costs less than gathering statistics would.
_WORTH_STATISTICS = 1000


def build(job: Job) -> None:
    version, values = job.step.version, job.values()
    assert version is not None
    with job.transaction(can_wait=True) as change:
        change.made.append((version.relation, version.kind))
        rows = _create(job, version)
        job.seal(version.relation)
        job.run_hooks(version.relation, values, before=False)
        verify(job, version.relation, values)
        if job.model.settings.primary_key and version.kind == "table":
            job.session.declare_key(version.relation, key_columns(job, version.relation))
        version = record(job, change, replace(version, rows=rows if version.kind != "view" else None))
    job.outcome.version, job.outcome.rows = version, version.rows


def record(job: Job, change: Transaction, version: Version) -> Version:
    """Describe a new version's object, and note it in the state."""
    comments = Comments(job.node.description, job.node.column_descriptions)
    if carries_comments(version, job.traits):
        set_comments(job.session, version.relation, version.kind, comments, is_new=True)
    version = replace(version, comments=comments_digest(comments))
    change.state.versions.add({version.id: version})
    return version


def _create(job: Job, version: Version) -> int | None:
    session, relation, values = job.session, version.relation, job.values()
    if version.kind == "table" and (adopted := job.context.request.adopt.get(job.node.name)):
        query = f"SELECT * FROM {session.qualify(adopted)}"
        return session.create(relation, "table", query, layout_of(job, query))
    if job.needs_table_first() and version.kind == "table":
        with result_of(job, relation, values) as query:
            session.create(relation, "table", f"SELECT * FROM {subquery(query)} LIMIT 0", layout_of(job, query))
            job.run_hooks(relation, values, before=True)
            return session.insert(relation, [column.name for column in session.describe(query)], query)
    job.run_hooks(relation, values, before=True)
    settings = job.model.settings
    if (job.model.language != "sql" or job.sinks) and not (
        declared_types(job) or settings.partition_by or settings.cluster_by
    ):
        count: int | None = load_result(job, relation, relation, values)
    else:
        with result_of(job, relation, values) as query:
            count = session.create(relation, version.kind, query, layout_of(job, query))
    if version.kind != "view" and (count or 0) >= _WORTH_STATISTICS:
        session.analyze(session.qualify(relation))
    return count
