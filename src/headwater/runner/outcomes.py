"""Tracks what has become of each step of a run, and so what may be published."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from headwater.errors import Problem
from headwater.planner.plan import Plan
from headwater.planner.steps import BuildStep, CheckStep, LendStep, NodeStep, Step, version_in, work_in
from headwater.records import CheckResult, Interval, ModelResult, Store, Version
from headwater.runner.past_runs import error_text
from headwater.warehouse.events import Listener, ModelFinished


class Outcome(Struct, kw_only=True):
    """What a job has done so far. It is filled in on the way, so it is right also when the job fails."""

    version: Version | None = None
    store: Store | None = None
    dropped: tuple[str, ...] = ()
    """The columns of the store that readers are no longer to see."""
    rows: int | None = None
    rows_redone: int | None = None
    """Set by a partial refresh."""
    intervals: tuple[Interval, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    check_problems: dict[str, Problem] = {}
    """For each check that did not pass."""
    skips_checks: bool = False
    """Whether the same checks have passed on the same rows."""
    reason: str | None = None
    """Set when the job found out that there was nothing to do."""
    cause: str | None = None
    """Set when the job found more to do than the plan knew of."""
    seconds: float = 0.0
    problems: tuple[Problem, ...] = ()

    @property
    def warnings(self) -> list[Problem]:
        return [problem for problem in self.check_problems.values() if problem.severity == "warning"]


def unstarted(step: Step) -> Outcome:
    """Return the outcome of a step that has done nothing yet, or has nothing to do."""
    if work := work_in(step):
        return Outcome(version=version_in(step), store=work.store, dropped=work.target.dropped)
    return Outcome(version=version_in(step))


class Outcomes:
    """The outcomes of one run's steps."""

    def __init__(self, plan: Plan, emit: Listener) -> None:
        self._plan = plan
        self._emit = emit
        self.by_step: dict[str, Outcome] = {}
        self.results: dict[str, ModelResult] = {}
        """Of the steps that the user is told about."""

    def add(self, step: Step, outcome: Outcome) -> None:
        """Note a finished step, and report it if the user should hear of it."""
        if isinstance(step, CheckStep) and step.is_put_off:
            self._add_late_checks(step, outcome)
            return
        self.by_step[step.name] = outcome
        if not isinstance(step, LendStep) and (step.selected or step.has_work):
            self._report(step, _result(step, outcome))

    def follow(self, plan: Plan) -> None:
        """Go by this plan from now on. A finished step fails after all if the plan has found fault with it."""
        self._plan = plan
        for name, problems in plan.failures.items():
            step, outcome = plan.steps.get(name), self.by_step.get(name)
            if step and outcome and not outcome.problems:
                outcome.problems = problems
                self.add(step, outcome)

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
            if name not in self.by_step and not isinstance(step, LendStep):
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
        """Return the problems that keep even the steps that went well from being published."""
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
            if not step.selected and not isinstance(step, LendStep) and step.node.model
        ]

    def _left_without_columns(self) -> list[Problem]:
        """Return a problem for each view that failed and would lose a column as its parent is swapped."""
        steps = self._plan.steps
        swapped = {
            change.model
            for change in self._plan.changes
            if change.columns.removed and change.model in self.by_step and self.may_publish(change.model)
            if (version := version_in(steps[change.model])) and not version.versioned
        }
        hint = "mend the errors and run again; what was built is reused"
        return [
            Problem(f"nothing was published: the view {name} would lose a column of {parent}", hint=hint, model=name)
            for name, step in steps.items()
            if (version := version_in(step)) and version.holds_parents and not self.may_publish(name)
            for parent in swapped.intersection(step.after)
        ]

    def _add_late_checks(self, late: CheckStep, found: Outcome) -> None:
        step, outcome = self._plan.steps[late.node.name], self.by_step[late.node.name]
        assert not isinstance(step, LendStep)
        outcome.checks += found.checks
        outcome.check_problems |= found.check_problems
        outcome.problems += tuple(replace(problem, model=step.name) for problem in found.problems)
        if not found.problems:
            self.by_step[late.name] = Outcome()
        self.results[step.name] = _result(step, outcome)
        self._emit(ModelFinished(_result(late, found), True))

    def _report(self, step: Step, result: ModelResult) -> None:
        self.results[step.name] = result
        self._emit(ModelFinished(result, step.has_work))


def _result(step: NodeStep, outcome: Outcome) -> ModelResult:
    is_table = isinstance(step, BuildStep) and step.version.kind != "view"
    is_built = is_table and not (outcome.problems or outcome.reason)
    return ModelResult(
        name=step.name,
        materialized=step.node.materialized,
        status="failed" if outcome.problems else "unchanged" if outcome.reason else step.status,
        reason=outcome.reason or outcome.cause or step.reason,
        rows=outcome.version.rows if outcome.rows is None and outcome.version else outcome.rows,
        seconds=round(outcome.seconds, 3),
        intervals=outcome.intervals,
        error=error_text(outcome.problems),
        checks=outcome.checks,
        refresh=("full" if outcome.rows_redone is None else "partial") if is_built else None,
        rows_redone=outcome.rows if is_built and outcome.rows_redone is None else outcome.rows_redone,
    )
