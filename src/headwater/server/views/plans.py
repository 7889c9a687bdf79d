"""A plan that is looked at first and applied later, and then only if it is still the same."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from headwater.api.project import Project
from headwater.api.results import RunResult
from headwater.digests import digest
from headwater.errors import Problem
from headwater.server.views.cards import Remark, remark
from headwater.warehouse.events import Listener
from headwater.workspace.live import LiveWorkspace
from headwater.workspace.model_files import ChangedMeanwhileError

_WAIT = 30.0


class PlanChoices(Struct, frozen=True, forbid_unknown_fields=True):
    environment: str
    forward_only: bool = False
    allow_destructive: bool = False


class Review(Struct, frozen=True):
    plan: RunResult
    problems: tuple[Remark, ...]
    digest: str
    """Identifies this plan. The app sends it back when it asks to apply it."""


def review(live: LiveWorkspace, choices: PlanChoices) -> Review:
    """Make a plan to show, with a digest that identifies it."""
    project, files = _project(live, choices), live.files_digest()
    return _review(
        project.plan(forward_only=choices.forward_only, allow_destructive=choices.allow_destructive, wait=_WAIT), files
    )


def apply(live: LiveWorkspace, choices: PlanChoices, reviewed: str, listener: Listener) -> Review:
    """Plan again and apply that, but only if its digest is still the one that was reviewed."""

    def insist(plan: RunResult) -> None:
        if _review(plan, live.files_digest()).digest != reviewed:
            raise ChangedMeanwhileError(Problem("the plan changed since it was shown", hint="review it again"))

    done = _project(live, choices, listener).plan(
        apply=True,
        forward_only=choices.forward_only,
        allow_destructive=choices.allow_destructive,
        wait=_WAIT,
        review=insist,
    )
    return _review(done, "")


def _project(live: LiveWorkspace, choices: PlanChoices, listener: Listener | None = None) -> Project:
    environment = choices.environment or live.options.environment
    return Project.from_options(replace(live.options, environment=environment, listener=listener))


def _review(plan: RunResult, files: str) -> Review:
    """Wrap a plan with its digest. That covers the files too, because a new model's change has no diff."""
    work = [(model.name, model.action) for model in plan.planned]
    return Review(
        replace(plan, problems=()),
        tuple(map(remark, plan.problems)),
        digest(plan.environment, plan.changes, work, files),
    )
