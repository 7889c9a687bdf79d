"""What has become of each step of a run, and so what may be published."""

from __future__ import annotations

from typing import Literal

from msgspec.structs import replace

from headwater.errors import Problem
from headwater.planner.plan import Plan, Step
from headwater.records import ModelResult
from headwater.runner.job import Outcome
from headwater.runner.past_runs import error_text
from headwater.runner.scheduler import has_work
from headwater.warehouse.events import Listener, ModelFinished

_STATUS: dict[str, Literal["built", "reused", "unchanged", "skipped"]] = {
    "keep": "unchanged",
    "reuse": "reused",
    "build": "built",
    "script": "built",
    "skip": "skipped",
}


class Outcomes:
    def __init__(self, plan: Plan, emit: Listener) -> None:
        self._plan = plan
        self._emit = emit
        self.by_step: dict[str, Outcome] = {}
        self.results: dict[str, ModelResult] = {}
        """Of the steps that the user is told about."""

    def add(self, step: Step, outcome: Outcome) -> None:
        if step.is_put_off:
            self._add_late_checks(step, outcome)
            return
        self.by_step[step.name] = outcome
        if step.selected or has_work(step):
            self._report(step, _result(step, outcome))

    def problems(self) -> list[Problem]:
        return [problem for outcome in self.by_step.values() for problem in outcome.problems]

    def may_publish(self, name: str) -> bool:
        is_checked = all(check in self.by_step for check in self._plan.steps[name].published_after)
        return is_checked and name in self.by_step and not self.by_step[name].problems

    def skip_the_rest(self) -> None:
        """Say of each step that was not reached, or not checked, which failure kept it back."""
        causes = {name: name for name, outcome in self.by_step.items() if outcome.problems}

        def why(name: str) -> str:
            return f"{causes[name]} failed" if name in causes else "stopped after a failure"

        for name, step in self._plan.steps.items():
            if name not in self.by_step and step.node:
                if cause := next((causes[parent] for parent in step.after if parent in causes), None):
                    causes[name] = cause
                if step.selected:
                    kind = step.node.materialized
                    self._report(step, ModelResult(name=name, materialized=kind, status="skipped", reason=why(name)))
        for name, step in self._plan.steps.items():
            unmet = [check for check in step.published_after if check not in self.by_step]
            if unmet and name in self.results and self.results[name].status in ("built", "reused"):
                self.results[name] = replace(self.results[name], status="skipped", reason=why(unmet[0]))

    def why_not_publish(self) -> list[Problem]:
        """What keeps even the steps that went well from being published."""
        failed = [self._plan.steps[name] for name, outcome in self.by_step.items() if outcome.problems]
        if not failed:
            return []
        if not self._plan.request.takes_data:
            return [Problem("nothing was published", hint="mend the errors and apply again; what was built is reused")]
        return self._left_without_columns() or [
            Problem(
                f"nothing was published: the view {step.name}, outside the selection, would stop working",
                hint="select it too",
                model=step.name,
            )
            for step in failed
            if not step.selected and step.node and step.node.model
        ]

    def _left_without_columns(self) -> list[Problem]:
        """A view that did not get built stays as it is, and an unversioned parent would be swapped from under it."""
        steps = self._plan.steps
        swapped = {
            change.model
            for change in self._plan.changes
            if change.columns.removed and change.model in self.by_step and self.may_publish(change.model)
            if (version := steps[change.model].version) and not version.versioned
        }
        hint = "mend the errors and run again; what was built is reused"
        return [
            Problem(f"nothing was published: the view {name} would lose a column of {parent}", hint=hint, model=name)
            for name, step in steps.items()
            if step.version and step.version.holds_parents and not self.may_publish(name)
            for parent in swapped.intersection(step.after)
        ]

    def _add_late_checks(self, late: Step, found: Outcome) -> None:
        assert late.node is not None
        step, outcome = self._plan.steps[late.node.name], self.by_step[late.node.name]
        outcome.checks += found.checks
        outcome.said_by_check |= found.said_by_check
        outcome.problems += tuple(replace(problem, model=step.name) for problem in found.problems)
        if not found.problems:
            self.by_step[late.name] = Outcome()
        self.results[step.name] = _result(step, outcome)
        self._emit(ModelFinished(_result(late, found), True))

    def _report(self, step: Step, result: ModelResult) -> None:
        self.results[step.name] = result
        self._emit(ModelFinished(result, has_work(step)))


def _result(step: Step, outcome: Outcome) -> ModelResult:
    assert step.node is not None
    return ModelResult(
        name=step.name,
        materialized=step.node.materialized,
        status="failed" if outcome.problems else "unchanged" if outcome.reason else _STATUS[step.action],
        reason=outcome.reason or step.reason,
        rows=outcome.version.rows if outcome.rows is None and outcome.version else outcome.rows,
        seconds=round(outcome.seconds, 3),
        intervals=outcome.intervals,
        error=error_text(outcome.problems),
        checks=outcome.checks,
    )
