"""Makes a new version of an object that is there already, when a build would give the same again."""

from __future__ import annotations

from msgspec.structs import replace

from headwater.planner.steps import BuildStep
from headwater.records import Version
from headwater.runner.checks.run import run_checks
from headwater.runner.job import Job
from headwater.sql.names import Relation


def with_object_of(previous: Version, version: Version) -> Version:
    """Return a version that shares an earlier one's object."""
    of_object = ("relation", "rows", "comments", "guard", "indexes", "key", "definition")
    return replace(version, same_rows_as=previous.state, **{name: getattr(previous, name) for name in of_object})


def keep_object(job: Job, previous: Version, version: Version, reason: str, *, has_passed_checks: bool) -> None:
    """Record a version with an earlier one's object."""
    version = with_object_of(previous, version)
    if has_passed_checks:
        job.outcome.skips_checks = True
    else:
        run_checks(job, version.relation)
    with job.transaction(can_wait=True) as transaction:
        transaction.state.versions.add({version.id: version})
    job.outcome.version, job.outcome.reason = version, reason


def reads_same_objects(job: Job, step: BuildStep, previous: Version) -> bool:
    """Tell whether a view's parents have only new versions of the objects that it reads already."""
    versions, now = job.context.tracker.versions, step.version.parents

    def object_of(id_: str) -> Relation | str:
        return versions[id_].relation if id_ in versions else id_

    return now.keys() == previous.parents.keys() and all(
        object_of(id_) == object_of(now[name]) for name, id_ in previous.parents.items()
    )
