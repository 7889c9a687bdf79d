"""Publishes what a run has finished, with the records that go with it: stores, the release and the holds."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from headwater.engines.protocol import TableLayout
from headwater.planner.plan import Plan
from headwater.planner.steps import BuildStep, KeepStep, ModelStep, ScriptStep, WriteStep, publication_in, work_in
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import Environment, Publication, Records, Release
from headwater.runner.context import RunContext
from headwater.runner.job import Job
from headwater.runner.model_rows import with_declared_types
from headwater.runner.outcomes import Outcome
from headwater.runner.publish.authorized_views import authorizing
from headwater.runner.publish.publish import by_connection, switch
from headwater.runner.publish.switch import Switch
from headwater.sql.names import Relation, Site
from headwater.warehouse.state.ledger import Transaction
from headwater.warehouse.state.tables import State
from headwater.warehouse.warehouse import Warehouse

_TAKEN_AT_PUBLISHING = (
    "model",
    "environment",
    "history",
    "write",
    "retired",
    "released",
    "promotable",
    "starts_at",
    "frozen_until",
    "written_with",
    "protected",
    "incremental",
)


class Releaser:
    """Publishes one run's steps, at its end and before each script."""

    def __init__(self, warehouse: Warehouse, context: RunContext, plan: Plan, found: WarehouseState) -> None:
        self._warehouse = warehouse
        self._request = plan.request
        self._found = found
        self._published: set[str] = set()
        self._is_untouched = warehouse.is_alone
        self.follow(context, plan)
        self.released = False
        self.may_have_begun = False
        """Whether a failure to publish can leave a part of it done."""

    def follow(self, context: RunContext, plan: Plan) -> None:
        """Go by this plan from now on."""
        self._context, self._plan = context, plan
        self._is_untouched &= not any(
            isinstance(step, BuildStep | WriteStep) or (isinstance(step, KeepStep) and step.updates_indexes)
            for step in plan.steps.values()
        )

    def records(self) -> Records:
        """Return the records as they are now. Call it under the project's lock."""
        self._warehouse.ledger.flush()
        return self._found.records if self._is_untouched else self._warehouse.state.records()

    def published_names(self) -> dict[str, Relation]:
        shown = {**self._found.own, **{n: p for n in self._published if (p := publication_in(self._plan.steps[n]))}}
        return {name: each.relation for name, each in shown.items() if each.relation}

    def publish(self, done: Mapping[str, Outcome], locations: dict[str, Relation | str], *, is_last: bool) -> None:
        """Publish the finished steps that are not published yet. The last call also unpublishes what is gone."""
        steps = [step for name, step in self._plan.steps.items() if name in done and name not in self._published]
        to = Switch(
            environment=self._request.environment,
            publications=list(filter(None, map(publication_in, steps))),
            removed=self._plan.removed if is_last else (),
            query_of=self._query_of,
            layout_of=self._layout_of,
        )
        retired = self._plan.retired if is_last else ()

        def make(
            site: Site, part: Switch, records: Records, is_final: bool, transaction: Transaction
        ) -> dict[str, Relation]:
            self._revise_stores(transaction.state, part, done, retired if is_final else ())
            moved = switch(self._warehouse, site, transaction, records, self._found.inventory, part)
            environment = self._environment(records, part, retired if is_final else ())
            transaction.state.environments.put({environment.name: environment})
            self.released = environment.release is not None and environment.release.run == self._request.nonce
            self.may_have_begun |= bool(transaction.stages)
            return moved

        with self._warehouse.locks.project(is_needed_again=is_last):
            records = self._warehouse.finished(self.records())
            parts = by_connection(self._warehouse, records, self._found.inventory, to)
            with authorizing(self._warehouse.engines, records, to.environment, to.publications):
                for number, (site, part) in enumerate(parts, 1):
                    locations.update(
                        self._warehouse.retry_if_busy(site, partial(make, site, part, records, number == len(parts)))
                    )
                    self.may_have_begun |= number < len(parts)
                    self._is_untouched &= not (part.publications or part.removed or retired)
                    records = self.records() if number < len(parts) else records
        self._published.update(step.name for step in steps)

    def _model_step(self, name: str) -> BuildStep | WriteStep | KeepStep:
        step = self._plan.steps[name]
        assert isinstance(step, BuildStep | WriteStep | KeepStep)
        return step

    def _query_of(self, name: str, moved: Mapping[str, Relation]) -> str:
        """Return a view's SQL with some parents under the names that they are about to get."""
        job = Job(self._context, self._model_step(name))
        try:
            if job.model.function:
                return job.concealed(job.sql.function_statement(moved))
            as_staged, renamed = (job.sql.query(None, job.values(), names) for names in ({}, moved))
            query = with_declared_types(job, renamed, columns_as_in=as_staged)
        finally:
            job.sessions.release(reusable=True)
        return job.concealed(query)

    def _layout_of(self, name: str) -> TableLayout:
        step = self._model_step(name)
        made = work.target if (work := work_in(step)) else step.model.settings
        return TableLayout(made.partition_by, made.cluster_by)

    def _revise_stores(self, state: State, to: Switch, done: Mapping[str, Outcome], retired: tuple[str, ...]) -> None:
        """Make each published store the environment's own, and retire those whose place it takes."""
        retiring = set(retired)
        for step in (self._plan.steps[each.model] for each in to.publications):
            retiring.update(step.retires if isinstance(step, ModelStep | ScriptStep) else ())
            store, target = done[step.name].store, work.target if (work := work_in(step)) else None
            if store and target and target.environment == to.environment:
                changes = {name: getattr(target, name) for name in _TAKEN_AT_PUBLISHING}
                changes["dropped"] = done[step.name].dropped
                if replace(store, **changes) != store:
                    state.claim_store(store)
                    state.revise_store(store, **changes)
        for claimed in filter(None, map(state.stores.claim, sorted(retiring))):
            state.revise_store(claimed, retired=True)

    def _environment(self, records: Records, to: Switch, retired: tuple[str, ...]) -> Environment:
        """Return the environment's record after a switch, with the release that a rollback would undo."""
        request, name = self._request, to.environment
        before = records.environments.get(name)
        held = {
            model: code for model, code in (before.held if before else {}).items() if model not in self._plan.unheld
        }
        release = before.release if before else None
        published = {each.model: each.code for each in to.publications} | dict.fromkeys(to.removed, "")
        edited = {c.model for c in self._plan.changes if c.change != "indirect" and c.category != "metadata"}
        if after := {model: code for model, code in published.items() if model in edited}:
            if release and release.run == request.nonce:
                shown_then = {model: self._found.own.get(model) for model in sorted(self._plan.released)}
                release = replace(release, before=shown_then | release.before, after=release.after | after)
            elif name in self._found.records.environments:
                # As the run found them: it may have published some already, for a script.
                shown = self._found.own
                release = Release(
                    request.nonce,
                    request.now,
                    {model: shown.get(model) for model in sorted(self._plan.released)},
                    after,
                    self._found.records.environments[name].checkout,
                )
        if release and retired:
            dropped = {
                v.id for v in records.versions.values() if v.store in retired and records.stores[v.store].history
            }
            release = replace(release, before=_without(release.before, dropped))
        used_at = max(request.now, before.used_at) if before else request.now
        checkout = self._plan.checkout or (before.checkout if before else None)
        behind = before.behind if before and self._plan.request.command == "rollback" else ()
        return Environment(name, used_at, release, held, checkout, behind)


def _without(before: dict[str, Publication | None], versions: set[str]) -> dict[str, Publication | None]:
    return {model: each for model, each in before.items() if each is None or each.version not in versions}
