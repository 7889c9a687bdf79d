"""Environments and their past runs."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from headwater.records import PROD, Publication, Run
from headwater.workspace.locations import warehouse_of
from headwater.workspace.workspace import Workspace


class EnvironmentInfo(Struct, frozen=True, kw_only=True):
    name: str
    models: int
    differing: int
    """How many of its models prod does not show in the same version."""
    used_at: datetime
    expires_at: datetime | None
    released_at: datetime | None
    """When the release was made that `rollback` would undo."""
    sample: str | None = None
    """What its tables were built from, if not all the data."""


def environments(workspace: Workspace) -> list[EnvironmentInfo]:
    """List the environments that have been built, prod first."""
    records, ttl = warehouse_of(workspace).records, timedelta(seconds=workspace.config.environment_ttl)
    prod = {model: publication.version for model, publication in records.publications.get(PROD, {}).items()}

    def samples_in(shown: Iterable[Publication]) -> set[str]:
        return {version.sample for each in shown if (version := records.versions.get(each.version or ""))} - {""}

    return [
        EnvironmentInfo(
            name=name,
            models=len(shown := records.publications.get(name, {})),
            differing=sum(prod.get(model) != publication.version for model, publication in shown.items()),
            used_at=environment.used_at,
            expires_at=None if name == PROD else environment.used_at + ttl,
            released_at=environment.release.at if environment.release else None,
            sample="; ".join(sorted(samples_in(shown.values()))) or None,
        )
        for name, environment in sorted(records.environments.items(), key=lambda pair: (pair[0] != PROD, pair[0]))
    ]


def expired(workspace: Workspace, now: datetime) -> list[str]:
    """List the environments that have gone unused for `environment_ttl`."""
    return [
        environment.name
        for environment in environments(workspace)
        if environment.expires_at and environment.expires_at <= now
    ]


def history(workspace: Workspace, model: str | None, limit: int) -> list[Run]:
    """List the environment's runs, newest first. For a model, only those that did something with it."""
    warehouse = workspace.warehouse()
    # Until its next run, a project that has just been given a `state` has it where it was.
    if not (workspace.config.state and warehouse_of(workspace).records.environments) and not warehouse.has_state():
        return []
    runs: list[Run] = []
    keys = sorted(warehouse.state.runs.all_keys(), reverse=True)
    for start in range(0, len(keys), limit):
        found = warehouse.state.runs.read(keys[start : start + limit], mentioning=model)
        runs += [
            run for _, run in sorted(found.items(), reverse=True) if run.environment == workspace.config.environment
        ]
        if model:
            narrowed = (
                replace(run, models=tuple(result for result in run.models if result.name == model)) for run in runs
            )
            runs = [run for run in narrowed if run.models]
        if len(runs) >= limit:
            break
    return runs[:limit]
