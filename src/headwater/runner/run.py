"""Carries out a plan from start to end.

`begin` records the run and its lease, so that other runs leave alone what it needs. The scheduler then runs the steps,
each building aside or writing in its own transaction. What succeeded is published, exports are written, and what
nothing needs any more is dropped. The run's record is completed last. A plan of `check` takes the same way, and
publishes nothing. Steps that wait for a template to be rendered run in later rounds, each under a new plan.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from headwater.engines.protocol import ConnectionLostError, EngineError
from headwater.errors import HeadwaterError, Problem
from headwater.planner.plan import Plan
from headwater.planner.sites import sites_of
from headwater.planner.steps import BuildStep, CheckStep, ModelStep, SkipStep, Step, WriteStep, publication_in, work_in
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.asking import Question
from headwater.project.secrets.hide import redacted
from headwater.project.settings.config import Config
from headwater.records import CheckResult, Lease, ModelResult
from headwater.runner.context import Locations, RunContext
from headwater.runner.outcomes import Outcome, Outcomes
from headwater.runner.past_runs import add_run, check_digests, new_run
from headwater.runner.privacy.errors import without_pii
from headwater.runner.publish.access import without_hidden_rows
from headwater.runner.publish.cleanup import clean_up, lease_of, own_objects
from headwater.runner.publish.release import Releaser
from headwater.runner.scheduler import Scheduler
from headwater.runner.tracking.tracker import Tracker
from headwater.runner.unreadable_sources import LeftOut
from headwater.sql.names import Relation
from headwater.warehouse.events import Listener, RunStarted
from headwater.warehouse.state.format import SCHEMA
from headwater.warehouse.warehouse import Warehouse


class RunReport(Struct, frozen=True):
    """What came of a run."""

    models: tuple[ModelResult, ...]
    problems: tuple[Problem, ...]
    published: bool
    warnings: tuple[Problem, ...] = ()
    outcomes: dict[str, Outcome] = {}
    """Of each step that was reached."""


class Replanner(Protocol):
    """Makes the plans of a run's later rounds."""

    answers: dict[str, Mapping[Question, Any]]

    def next_plan(self, plan: Plan, done: Mapping[str, Step], built: Collection[str], at: Locations) -> Plan | None:
        """Return the plan to go on with, given the steps that are over and those that went well."""


class Runner:
    """Carries out one plan. Get it from `locking.begin_run`, which holds the locks that it relies on."""

    def __init__(self, warehouse: Warehouse, config: Config, plan: Plan, found: WarehouseState) -> None:
        self._warehouse = warehouse
        self._config = config
        self.plan = plan
        self._request = plan.request
        self._locations: dict[str, Relation | str] = dict(plan.locations)
        # Progress is about models that are built, so `check` shows none.
        emit: Listener = warehouse.emit if plan.request.publishes else lambda _event: None
        self._outcomes = Outcomes(plan, emit)
        self._done: dict[str, Step] = {}
        self._records_before = found.records
        self._lease: Lease | None = None
        self.left_out = LeftOut()
        """Failures from before the plan was made, which count as the run's own."""
        self._started = time.monotonic()
        self._run = new_run(self._request, self._request.command)
        self.tracker = Tracker(plan, found, warehouse.engines)
        self._context = RunContext(
            config=config,
            warehouse=warehouse,
            request=plan.request,
            locations=self._locations,
            volatile=plan.volatile,
            ours=own_objects(found.records),
            project=plan.project,
            tracker=self.tracker,
            emit=emit,
        )
        self._releaser = Releaser(warehouse, self._context, plan, found)

    def begin(self) -> None:
        """Create the schemas that are missing, and record the run, its code and its lease."""
        self._prepare(is_first=True)
        self._warehouse.ledger.run = self._request.nonce
        self._warehouse.engines.name_run(self._request.nonce)

    def _prepare(self, *, is_first: bool) -> None:
        """Record what the steps that are due will need. Call it under the project's lock."""
        warehouse, plan, key, before = self._warehouse, self.plan, self._request.nonce, self._lease
        sites = sites_of(plan.project, (name for name, step in plan.steps.items() if step.has_work))
        warehouse.prepare(_to_make(plan), sites)
        new_code = plan.code.keys() - warehouse.state.code.all_keys()
        lease = replace(lease_of(warehouse, key, plan.needs, sites), rewrites=plan.rewrites)
        if before:
            lease = Lease(
                key,
                tuple(dict.fromkeys((*before.needs, *lease.needs))),
                tuple(sorted({*before.sites, *lease.sites})),
                rewrites=tuple(dict.fromkeys((*before.rewrites, *lease.rewrites))),
            )
        self._lease = lease if lease.sites or not warehouse.is_alone else None
        due = (step for name, step in self._due().items() if name not in plan.failures)
        reopened = [work.store for work in map(work_in, due) if work and work.reopens]
        if not (is_first or new_code or reopened or self._lease != before):
            return
        with warehouse.ledger.state_transaction() as state:
            if is_first:
                add_run(state, key, self._run)
            state.code.add({id_: plan.code[id_] for id_ in new_code})
            for store in reopened:
                state.claim_store(replace(store, revision=store.revision - 1))
                state.stores.update(store.id, store)
            for store in filter(None, map(state.stores.claim, plan.protected if is_first else ())):
                state.revise_store(store, protected=True)
            if before and self._lease:
                state.leases.update(key, lease)
            else:
                state.leases.add({key: lease} if self._lease else {})

    def _due(self) -> dict[str, Step]:
        """Return the steps that are still to do, without those behind a failure or behind a template to render."""
        plan, outcomes = self.plan, self._outcomes.by_step
        if not (plan.waiting or outcomes):
            return plan.steps
        held = {*plan.waiting, *(name for name, outcome in outcomes.items() if outcome.problems)}
        held.update(self._done.keys() - outcomes.keys())
        for name, step in plan.steps.items():
            if not held.isdisjoint(step.after):
                held.add(name)
        return {name: step for name, step in plan.steps.items() if name not in held and name not in self._done}

    def _run_rounds(self, replanner: Replanner | None, threads: int, *, fail_fast: bool) -> None:
        outcomes = self._outcomes
        while True:
            scheduler = Scheduler(self._context, self._due(), threads, self.plan.failures)
            scheduler.run(self._finished, self._publish_so_far, fail_fast=fail_fast)
            if not (replanner and self.plan.waiting) or (fail_fast and outcomes.problems()):
                return
            built = {name for name, outcome in outcomes.by_step.items() if not outcome.problems}
            if (plan := replanner.next_plan(self.plan, self._done, built, self._locations)) is None:
                return
            self._follow(plan, replanner.answers)

    def _follow(self, plan: Plan, answers: Mapping[str, Mapping[Question, Any]]) -> None:
        failures = {
            name: tuple(redacted(each, self._config) for each in found) for name, found in plan.failures.items()
        }
        self.plan = plan = replace(plan, failures=failures)
        self._locations.update({name: at for name, at in plan.locations.items() if name not in self._locations})
        self._context = replace(self._context, project=plan.project, volatile=plan.volatile, answers=answers)
        self._outcomes.follow(plan)
        self.tracker.follow(plan)
        self._releaser.follow(self._context, plan)
        with self._warehouse.locks.project():
            self._prepare(is_first=False)
        self._context.emit(RunStarted(sum(self._done.get(name, step).has_work for name, step in plan.steps.items())))

    def carry_out(self, *, threads: int, fail_fast: bool, replanner: Replanner | None = None) -> RunReport:
        """Run the steps, and publish those that succeed."""
        outcomes = self._outcomes
        self._context = replace(self._context, answers=replanner.answers) if replanner else self._context
        self._releaser.follow(self._context, self.plan)
        self._context.emit(RunStarted(sum(step.has_work for step in self.plan.steps.values())))
        try:
            self._run_rounds(replanner, threads, fail_fast=fail_fast)
            outcomes.skip_the_rest()
            problems = [*self.left_out.problems, *outcomes.problems()]
            blocked = self._publish_and_clean_up(problems) if self._request.publishes else []
        except BaseException:
            with suppress(EngineError, HeadwaterError):
                self._end(ok=False, is_tidy=False, has_ended=False)
            raise
        self._end(ok=not (problems or blocked), is_tidy=not (self._request.publishes and outcomes.problems()))
        results = (
            *(outcomes.results[name] for name in self.plan.steps if name in outcomes.results),
            *self._kept_back(),
        )
        warnings = tuple(warning for outcome in outcomes.by_step.values() for warning in outcome.warnings)
        return RunReport(
            results, (*problems, *blocked), published=not blocked, warnings=warnings, outcomes=outcomes.by_step
        )

    def _kept_back(self) -> list[ModelResult]:
        """Return the results of the models that were left out, but for views that had to follow a parent."""
        return [each for each in self.left_out.models if each.name not in self._outcomes.results]

    def _publish_and_clean_up(self, problems: list[Problem]) -> list[Problem]:
        """Publish, export and drop what is no longer needed. Returns why nothing could be published, if so."""
        blocked = self._outcomes.why_not_publish() or self._publish_the_rest()
        if not blocked:
            problems += self._export()
            self._clean_up(sparing=())
        elif not self._releaser.may_have_begun:
            self._clean_up(sparing=self.plan.needs)
        return blocked

    def _clean_up(self, *, sparing: Collection[str]) -> None:
        with self._warehouse.locks.project():
            clean_up(self._warehouse, self._releaser.records(), self._request.nonce, sparing)

    def _export(self) -> list[Problem]:
        models = [
            model
            for name, step in self.plan.steps.items()
            # A held model is among them, so that its files come back in line after a rollback.
            if isinstance(step, ModelStep | SkipStep) and (model := step.node.model) and model.settings.export
            if self._outcomes.may_publish(name)
        ]
        if not models:
            return []
        from headwater.runner.exports.export import Exporter

        with self._warehouse.locks.project():
            exporter = Exporter(
                self._warehouse, self._config, self.plan, self._releaser.records(), self._records_before
            )
        return [problem for model in models for problem in exporter.export(model)]

    def _finished(self, step: Step, outcome: Outcome) -> None:
        outcome.problems = tuple(redacted(problem, self._config) for problem in outcome.problems)
        if outcome.problems and not outcome.checks and not self._request.publishes:
            outcome.checks = tuple(CheckResult(check.label, "fail", None) for check in step.checks)
        self._done[step.name] = step
        self._outcomes.add(step, outcome)
        if outcome.version and not outcome.problems and not isinstance(step, CheckStep):
            self._locations[step.name] = outcome.version.relation
            self.tracker.versions[outcome.version.id] = outcome.version

    def _publish_the_rest(self) -> list[Problem]:
        """Returns why the engine refused, so that it is reported beside the models' own errors."""
        try:
            self._publish_so_far(is_last=True)
        except ConnectionLostError:
            raise
        except EngineError as failure:
            what = "not everything was published" if self._releaser.may_have_begun else "nothing was published"
            problem = Problem(f"{what}: {failure.message}", hint=failure.hint)
            return [redacted(each, self._config) for each in without_pii([problem], failure, self.plan.project)]
        return []

    def _publish_so_far(self, *, is_last: bool = False) -> None:
        if not self._outcomes.why_not_publish():
            done = {name: each for name, each in self._outcomes.by_step.items() if self._outcomes.may_publish(name)}
            self._releaser.publish(done, self._locations, is_last=is_last)
            # A script reads models under their published names, so that what it creates outlives their versions.
            self._context.script_locations.update(self._releaser.published_names())

    def _end(self, *, ok: bool, is_tidy: bool, has_ended: bool = True) -> None:
        """Record how the run ended. It comes last, so that a killed run never counts as one that succeeded.

        Unless it `is_tidy`, a lease that covers objects made without their records stays for the next clean-up.
        """
        warehouse, key = self._warehouse, self._request.nonce
        stores = [
            outcome.store
            for outcome in self._outcomes.by_step.values()
            if outcome.store and outcome.store.environment == self._request.environment
        ]
        appends = {store.id: store.append for store in stores if store.append and self._request.takes_data}
        unsettled = [
            id_ for id_, last in appends.items() if not last.settled and (ok or (has_ended and not last.failed))
        ]
        if unsettled:
            warehouse.session.flush()
        models = tuple(each for each in self._outcomes.results.values() if each.status != "unchanged" or each.checks)
        models = without_hidden_rows((*models, *self._kept_back()), self.plan.project)
        unchanged = self._outcomes.results.keys() - {each.name for each in models}
        run = replace(
            self._run,
            seconds=round(time.monotonic() - self._started, 3),
            ok=ok,
            release=self._releaser.released,
            models=models,
            unchanged=None if has_ended and self.plan.is_whole else tuple(sorted(unchanged)),
            check_digests=check_digests(models, self.plan.project),
        )
        with warehouse.ledger.state_transaction() as state:
            for store in filter(None, map(state.stores.claim, unsettled)):
                state.revise_store(store, append=store.append and replace(store.append, settled=ok, failed=not ok))
            state.runs.update(key, run)
            state.leases.remove([key] if self._lease and (is_tidy or not self._lease.sites) else [])


def _to_make(plan: Plan) -> list[Relation]:
    relations: list[Relation | None] = []
    for step in plan.steps.values():
        relations += [publication.relation] if (publication := publication_in(step)) else []
        relations += [step.version.relation] if isinstance(step, BuildStep | WriteStep) else []
        relations += [step.work.store.relation] if isinstance(step, WriteStep) else []
        if isinstance(step, BuildStep) and step.refresh and step.model.settings.refresh != "full":
            relations.append(step.version.relation.site.relation(SCHEMA, ""))
    return [relation for relation in relations if relation]
