"""A plan that is looked at first and applied later, and then only if it is still the same."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from headwater.api.project import Project
from headwater.api.results import RunResult
from headwater.digests import digest
from headwater.errors import Problem
from headwater.graph.graph import Node
from headwater.server.views.cards import Remark, errors_first, remark
from headwater.warehouse.events import Event, Listener, Notice
from headwater.workspace.live import LiveWorkspace
from headwater.workspace.model_files import ChangedMeanwhileError

_WAIT = 30.0


class PlanChoices(Struct, frozen=True, forbid_unknown_fields=True):
    environment: Annotated[str, Meta(min_length=1)]
    forward_only: bool = False
    allow_destructive: bool = False


class Approval(Struct, frozen=True):
    id: Annotated[str, Meta(pattern=r"^[\w-]{1,64}$")]
    """Chosen by the page, so that it can find the apply even if the answer is lost."""
    choices: PlanChoices
    digest: str


class Review(Struct, frozen=True):
    plan: RunResult
    problems: tuple[Remark, ...]
    """Errors first."""
    writes: dict[str, str]
    """How each planned table gets its rows."""
    digest: str
    """Identifies this plan. The app sends it back when it asks to apply it."""


class Begun(Struct, frozen=True):
    """The plan is still the one that was reviewed, and is about to be carried out."""

    review: Review


class Warned(Struct, frozen=True):
    remark: Remark


def review(live: LiveWorkspace, choices: PlanChoices) -> Review:
    """Make a plan to show, with a digest that identifies it."""
    project, files = _project(live, choices), live.files_digest()
    plan = project.plan(forward_only=choices.forward_only, allow_destructive=choices.allow_destructive, wait=_WAIT)
    return _review(live, plan, files)


def apply(live: LiveWorkspace, approval: Approval, tell: Callable[[Struct], None]) -> Review:
    """Plan again and apply that, but only if its digest is still the one that was reviewed."""
    choices = approval.choices

    def insist(plan: RunResult) -> None:
        again = _review(live, plan, live.files_digest())
        if again.digest != approval.digest:
            raise ChangedMeanwhileError(Problem("the plan changed since it was shown", hint="review it again"))
        tell(Begun(again))

    def listener(event: Event) -> None:
        tell(Warned(remark(event.problem)) if isinstance(event, Notice) else event)

    done = _project(live, choices, listener).plan(
        apply=True,
        forward_only=choices.forward_only,
        allow_destructive=choices.allow_destructive,
        wait=_WAIT,
        review=insist,
    )
    return _review(live, done, "")


def _project(live: LiveWorkspace, choices: PlanChoices, listener: Listener | None = None) -> Project:
    return Project.from_options(replace(live.options, environment=choices.environment, listener=listener))


def _review(live: LiveWorkspace, plan: RunResult, files: str) -> Review:
    """Wrap a plan with its digest. That covers the files too, because a new model's change has no diff."""
    work, nodes = [(model.name, model.action) for model in plan.planned], live.latest().graph.nodes
    return Review(
        replace(plan, problems=()),
        tuple(map(remark, errors_first(plan.problems))),
        {name: how for name, _ in work if name in nodes and (how := _how_written(nodes[name]))},
        digest(plan.environment, plan.changes, work, files),
    )


def _how_written(node: Node) -> str | None:
    if node.model is None or node.materialized != "table":
        return None
    if not node.model.is_written_in_place:
        return "built whole"
    write, incremental = node.model.settings.write, node.model.settings.incremental
    key = f" on {', '.join(write.key)}" if write.key else ""
    return f"written in place: {write.strategy}{key}" + (f", each {incremental.every}" if incremental else "")
