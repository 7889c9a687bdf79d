"""Runs checks on what an environment shows, and records what they find. Nothing is built or published."""

from __future__ import annotations

import time
from collections.abc import Mapping

from msgspec.structs import replace

from headwater.errors import Problem
from headwater.planner.plan import Plan, Step
from headwater.planner.sites import sites_of
from headwater.project.secrets import redacted
from headwater.project.settings.config import Config
from headwater.records import CheckResult, ModelResult
from headwater.runner.job import Outcome, RunContext
from headwater.runner.past_runs import add_run, error_text, new_run
from headwater.runner.publish.access import without_hidden_rows
from headwater.runner.publish.cleanup import lease_of
from headwater.runner.scheduler import Scheduler
from headwater.warehouse.warehouse import Warehouse


class PublishedChecks:
    """The caller holds the project's lock from reading the state until `begin`."""

    def __init__(self, place: Warehouse, config: Config, plan: Plan) -> None:
        self._place = place
        self._config = config
        self._plan = plan
        self._key = plan.request.nonce
        self._run = new_run(plan.request, "check")

    def begin(self) -> None:
        place = self._place
        sites = sites_of(self._plan.project, self._plan.steps)
        place.prepare((), sites)
        with place.ledger.state_transaction() as state:
            add_run(state, self._key, self._run)
            state.leases.add({self._key: lease_of(place, self._key, self._plan.needs, sites)})

    def carry_out(self, threads: int) -> dict[str, Outcome]:
        place, plan, started = self._place, self._plan, time.monotonic()
        context = RunContext(
            config=self._config,
            place=place,
            request=plan.request,
            locations=plan.locations,
            project=plan.project,
            emit=lambda _event: None,
        )
        outcomes: dict[str, Outcome] = {}

        def finished(step: Step, outcome: Outcome) -> None:
            outcome.problems = tuple(redacted(problem, self._config) for problem in outcome.problems)
            if not step.verifies:
                outcome.problems = (_not_there(step, plan.request.environment),)
            if outcome.problems and not outcome.checks:
                outcome.checks = tuple(CheckResult(check.label, "fail", None) for check in step.checks)
            outcomes[step.name] = outcome

        Scheduler(context, plan.steps, threads).run(finished, lambda: None, fail_fast=False)
        outcomes = {name: outcomes[name] for name in plan.steps}
        self._end(outcomes, time.monotonic() - started)
        return outcomes

    def _end(self, outcomes: Mapping[str, Outcome], seconds: float) -> None:
        results = tuple(
            ModelResult(
                name=name,
                materialized=self._plan.project.nodes[name].materialized,
                status="failed" if outcome.problems else "unchanged",
                reason="checked",
                seconds=round(outcome.seconds, 3),
                error=error_text(outcome.problems),
                checks=outcome.checks,
            )
            for name, outcome in outcomes.items()
        )
        ok = all(result.error is None for result in results)
        with self._place.ledger.state_transaction() as state:
            state.runs.update(
                self._key,
                replace(
                    self._run, seconds=round(seconds, 3), ok=ok, models=without_hidden_rows(results, self._plan.project)
                ),
            )
            state.leases.remove([self._key])


def _not_there(step: Step, environment: str) -> Problem:
    if step.node and step.node.source:
        return Problem(f"the source {step.name} is not in the warehouse", hint="load it first", model=step.name)
    hint = f"build it with `headwater run {step.name}`"
    return Problem(f"{step.name} is not built in {environment}, so its checks cannot run", hint=hint, model=step.name)
