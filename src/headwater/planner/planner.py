"""Makes a plan: walks the graph, parents first, and decides what happens to each model.

Each parent gives its readers an `Upstream`: fingerprints for its code and stamps for its data. A model's own
fingerprints are composed from those, so they describe what a build would really read, even after a partial run. They
are then held against the published version, by `full_builds` for a model that can be computed again and by
`incremental.in_place` for one that is written in place. The decision becomes a step, a change to show and perhaps a
refusal. Checks are added last, since one may read a table further down. Nothing here does I/O or reads a clock.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from headwater.digests import digest
from headwater.errors import Position, Problem
from headwater.graph.fingerprints import Traced, source_fingerprints, volatile_columns
from headwater.graph.graph import Graph, Node
from headwater.planner import full_builds
from headwater.planner.changes import affected_exposures, change_of, diff_of, reason_for
from headwater.planner.checks import as_last_checked, waiver_refusals, with_checks
from headwater.planner.function_reads import read_by_function, unpublished_read_problem, unpublished_reads
from headwater.planner.hooks import hooks_to_run
from headwater.planner.incremental import in_place
from headwater.planner.incremental.ancestry import Ancestries
from headwater.planner.incremental.lag import Lag
from headwater.planner.incremental.losses import NO_LONGER_HISTORY, losses, protection_refusal, ways_on
from headwater.planner.incremental.purges import keeps_to_its_interval, with_purge_check
from headwater.planner.inputs import PlanInputs
from headwater.planner.intervals.calendar import FOREVER, merged
from headwater.planner.intervals.write_log import written_between
from headwater.planner.model_inputs import Decision, ModelInputs
from headwater.planner.names import new_id, stored_name
from headwater.planner.plan import Change, Plan, Request
from headwater.planner.publish.access import opened_access, with_access, with_kept_columns
from headwater.planner.publish.indexes import updates_indexes
from headwater.planner.publish.personal import PersonalNotes
from headwater.planner.publish.publications import borrowed, name_refusal, publication_of
from headwater.planner.publish.removals import removals
from headwater.planner.publish.stale_policies import stale_policy_refusals
from headwater.planner.refresh.plans import with_refreshes
from headwater.planner.rounds import as_done, with_waiting
from headwater.planner.run_hooks import between_run_hooks
from headwater.planner.scripts import script_step, script_upstream
from headwater.planner.sites import kind_of, unreachable
from headwater.planner.steps import (
    BuildStep,
    CheckStep,
    KeepStep,
    LendStep,
    ModelStep,
    SkipStep,
    Status,
    Step,
    WriteStep,
    work_in,
)
from headwater.planner.upstream import (
    Upstream,
    Upstreams,
    all_gaps,
    all_places,
    combined,
    first_stamps,
    oldest_writes,
    traced_over,
)
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.settings.samples import SAMPLE_SCHEMA
from headwater.records import SOURCE, Code, Fingerprints, Interval, Publication, Version
from headwater.sql.names import Relation, Site

HELD = "held since the rollback: edit its file, or apply a plan"


def make_plan(request: Request, warehouse: WarehouseState, inputs: PlanInputs) -> Plan:
    """Return the plan that brings the environment in line with the files, and for a run with the sources."""
    project, graph = inputs.project, inputs.graph
    # A table that a template only asks about comes first, but gives the model no rows.
    inputs = replace(inputs, project=project.without_asked(), graph=graph.without_asked())
    plan = with_refreshes(_Planner(request, warehouse, inputs).plan(project), warehouse, inputs)
    return with_waiting(plan, graph, inputs.progress.unsettled, warehouse)


class _Planner:
    def __init__(self, request: Request, warehouse: WarehouseState, inputs: PlanInputs) -> None:
        self._request = request
        self._warehouse = warehouse
        self._inputs = inputs
        self._scope = inputs.scope
        upstreams = partial(
            Upstreams, request, inputs.source_tokens, warehouse.records.versions, warehouse.records.stores
        )
        self._upstreams = upstreams()
        self._lag = Lag(inputs.project, warehouse, upstreams())
        self._ancestries = Ancestries(inputs.project, warehouse, inputs.file_sources)
        self._personal = PersonalNotes(inputs.project)
        self._given: dict[str, Upstream] = {}
        self._steps: dict[str, Step] = {}
        self._changes: dict[str, Change] = {}
        self._locations: dict[str, Relation | str] = {}
        self._sites: dict[str, Site] = {}
        self._code: dict[str, Code] = {}
        self._needs: set[str] = set()
        self._refusals: list[Problem] = []
        self._notices: list[Problem] = []
        self._takes_sample = any(name.startswith(f"{SAMPLE_SCHEMA}.") for name in inputs.project.nodes)

    def plan(self, with_asked: Graph) -> Plan:
        warehouse, scope, project = self._warehouse, self._scope, self._inputs.project
        for node in self._inputs.graph.nodes.values():
            if node.source:
                self._source(node)
            elif node.name not in scope.written and not self._is_adopted_script(node):
                self._as_published(node.name)
            elif node.materialized == "script":
                self._script(node)
            else:
                self._model(node)
            self._locate_outsiders(node)
        gone = removals(self._request, warehouse, scope, project, self._inputs.shown_code)
        for name in warehouse.baseline.keys() - warehouse.own.keys() - self._steps.keys() - set(gone.models):
            self._as_published(name)
        for name in sorted(scope.selected - scope.targets | scope.recording):
            step = self._steps.get(name) or SkipStep(name=name, node=project.nodes[name], reason=HELD)
            status = "skipped" if step.status == "unchanged" else step.status
            self._steps[name] = replace(step, status=status, reason=HELD, selected=True)
        changes = (*self._changes.values(), *gone.changes)
        edited = [each.model for each in changes if each.change != "indirect" and each.category != "metadata"]
        downstream = with_asked.descendants(name for name in edited if name in project.nodes)
        steps = with_checks(self._steps, self._request, warehouse, self._given, self._inputs.progress.done)
        return Plan(
            request=self._request,
            steps=between_run_hooks(steps, with_asked),
            project=project,
            written=scope.written,
            is_whole=scope.whole,
            removed=gone.models,
            retired=gone.stores,
            protected=gone.protected,
            changes=changes,
            spared=tuple(n for n, step in self._steps.items() if n in downstream and self._is_spared(step)),
            exposures=affected_exposures(project, changes),
            released=frozenset(downstream | warehouse.readers(edited)),
            locations=self._locations,
            source_tokens=dict(self._inputs.source_tokens),
            row_tokens=dict(self._inputs.row_tokens),
            code=self._code,
            needs=frozenset(self._needs),
            unheld=frozenset(self._unheld()),
            volatile=self._volatile_columns(),
            refusals=unreachable(self._inputs.graph, scope, gone.models, warehouse)
            or (
                *self._refusals,
                *waiver_refusals(project, self._request),
                *stale_policy_refusals(project, warehouse, scope, changes),
            ),
            notices=(*self._notices, *gone.notices),
        )

    def _volatile_columns(self) -> dict[str, frozenset[str]]:
        """Return the clock and random columns of the models that compare two runs of their query."""
        comparing = {name for name, step in self._steps.items() if _compares_rows(step)}
        held = comparing & self._scope.recording
        return volatile_columns(self._inputs.project, comparing - held) | volatile_columns(self._inputs.graph, held)

    def _rewritten(self, node: Node, given: Mapping[str, int], seen: Mapping[str, int]) -> list[Interval]:
        """Return the time that is out of date in a model, since incremental models upstream have filled it again."""
        spans: list[Interval] = []
        for model, number in given.items():
            version = self._warehouse.readable(model)
            upstream = self._given.get(model) or (version and self._upstreams.of(version))
            if upstream and upstream.store:
                spans += written_between(upstream.store.write_log, seen.get(model, 0), number)
        if spans and not keeps_to_its_interval(self._inputs.project, node, given):
            # A rolling window, or a table cut by another date, carries a day's rows into later days.
            spans.append((min(spans)[0], FOREVER))
        return merged(spans)

    def _unheld(self) -> set[str]:
        environment = self._warehouse.records.environments.get(self._request.environment)
        held = environment.held.keys() - self._scope.held.keys() if environment else set()
        return held if self._scope.whole else held & self._scope.targets

    def _is_spared(self, step: Step) -> bool:
        is_table = isinstance(step, ModelStep) and step.node.materialized in ("table", "materialized_view")
        return is_table and step.name not in self._changes and step.name in self._scope.targets

    def _source(self, node: Node) -> None:
        location = self._inputs.file_sources.get(node.name) or self._warehouse.inventory.find(node.address)
        self._locations[node.name] = location or node.stored_at.relation(*node.name.split(".")[-2:])
        self._sites[node.name] = node.stored_at
        prints, stamps = source_fingerprints(node), self._upstreams.source_stamps(node.name)
        identity = SOURCE + digest(self._inputs.file_sources.get(node.name) or self._inputs.identities.get(node.name))
        self._given[node.name] = Upstream(
            identity, prints, prints, stamps, places=self._inputs.places.get(node.name, "")
        )
        if node.parents and not location and not (self._request.takes_data and self._request.is_prod):
            hint = f"the script {node.parents[0]} makes it, and only `headwater run` in prod runs scripts"
            readers = (self._inputs.graph.nodes[name] for name in self._scope.targets)
            if any(node.name in reader.parents and reader.materialized != "script" for reader in readers):
                self._refusals.append(Problem(f"the source {node.name} is not in the warehouse yet", hint=hint))
        verifies = bool(node.checks and (location or (node.parents and self._request.takes_data)))
        if node.parents or verifies:
            checks = node.checks if verifies else ()
            self._steps[node.name] = CheckStep(
                name=node.name, node=node, parents=node.parents, reason="a source", checks=checks, selected=False
            )

    def _locate_outsiders(self, node: Node) -> None:
        """Find the tables that only checks read, and that the project does not declare."""
        for name in node.checked_against:
            if name not in self._inputs.project.nodes and (relation := self._warehouse.inventory.find(name)):
                self._locations[name] = relation

    def _as_published(self, name: str) -> None:
        """Let readers use a model outside the scope as it is published. A new environment borrows prod's."""
        publication, version = self._warehouse.publication(name), self._warehouse.readable(name)
        if version:
            self._given[name], self._locations[name] = self._upstreams.of(version), version.relation
            self._sites[name] = version.relation.site
            self._needs.add(version.id)
            self._locations |= read_by_function(version, self._warehouse, self._inputs, self._locations)
        elif publication and publication.version is None:
            self._given[name] = script_upstream(publication.script_run)
        if publication and version and name not in self._warehouse.own:
            lent = borrowed(publication, self._request.environment, self._warehouse.inventory)
            self._refusals += name_refusal(self._warehouse, lent, None, may_replace=False)
            self._steps[name] = LendStep(name=name, reason="as in prod", version=version, publication=lent)

    def _is_adopted_script(self, node: Node) -> bool:
        """Whether `adopt` records this script although it is not selected, since an adopted model comes after it."""
        adopted = self._request.adopt
        if not adopted or node.materialized != "script" or self._warehouse.publication(node.name):
            return False
        return node.name in self._inputs.graph.ancestors(adopted)

    def _script(self, node: Node) -> None:
        step, change, notice = script_step(node, self._code_id(node), self._request, self._warehouse)
        self._steps[node.name] = step
        self._given[node.name] = script_upstream((step.publication or self._warehouse.own[node.name]).script_run)
        self._notices += filter(None, [notice])
        stores = self._warehouse.recorded_stores(node.name)
        own = [store for store in stores if not store.retired and store.environment == self._request.environment]
        self._steps[node.name] = replace(step, retires=tuple(store.id for store in own))
        if any(store.is_irreplaceable for store in own):
            change = change and replace(change, destructive=(NO_LONGER_HISTORY,))
            if any(store.protected for store in own):
                self._refuse(node, *protection_refusal(NO_LONGER_HISTORY))
            elif not (self._request.allow_destructive and node.name in self._scope.selected):
                self._refuse_losses(node, [NO_LONGER_HISTORY])
        if change:
            self._note(change, self._warehouse.baseline.get(node.name))

    def _model(self, node: Node) -> None:
        warehouse = self._warehouse
        hooks = hooks_to_run(node, kind_of(node, self._sites, warehouse.inventory), self._request)
        node = self._guarded(node)
        parents = {name: self._given.get(name, _NOTHING) for name in node.parents}
        ancestry = self._ancestries.plan(node.name, self._code_id(node), self._request.timezone, parents)
        inputs = self._model_inputs(node, parents, all_hooks=len(hooks) == len(node.hooks))
        decision = _decide(inputs)
        if isinstance(done := self._inputs.progress.done.get(node.name), BuildStep | WriteStep | KeepStep):
            decision = as_done(decision, done)
        version, upstream = decision.version, self._upstreams.of(decision.version, decision.store)
        self._given[node.name], self._sites[node.name] = upstream, version.relation.site
        self._lag.note(version, decision.store, upstream)
        copied = decision.work.copy_of if decision.work else None
        self._needs.update(filter(None, (version.id, version.store, copied.id if copied else None)))
        shown, own = warehouse.baseline.get(node.name), warehouse.own.get(node.name)
        new = as_last_checked(publication_of(inputs, version, ancestry), shown, node)
        former = shown or warehouse.baseline.get(inputs.model.former_name or "")
        former_code = self._inputs.shown_code.get(former.code) if former else None
        new = self._personal.noted(new, former, former_code, node, decision, follows=node.name in self._scope.followers)
        if (guard := with_kept_columns(new.guard, former, node, decision.store)) is not new.guard:
            new = replace(new, guard=guard)
        change = with_access(change_of(inputs, decision, shown, new), shown, new)
        is_resampled = inputs.before is not None and inputs.before.sample != version.sample
        reason = "its sample changed" if is_resampled else decision.reason or reason_for(change, inputs, shown)
        if change and not self._only_new_data(inputs, change):
            self._note(change, shown)
        self._note_obstacles(inputs, decision, new)
        if former and self._request.is_prod and self._request.takes_data:
            self._refuse_opening(inputs, opened_access(former.guard, new.guard, inputs.model))
        if decision.action == "build" and len(hooks) < len(node.hooks):
            message = f"a hook of {node.name} may write other tables, so it is skipped and this build is never promoted"
            self._notices.append(Problem(message, severity="warning"))
        is_shown = own is not None and warehouse.stands(own) and (own.relation, own.kind) == (new.relation, new.kind)
        retires = _retired_by(inputs, decision) if node.name in self._scope.targets else ()
        status: Status = "reused" if decision.action == "reuse" else "unchanged"
        if decision.action == "keep" and not is_shown:
            status, reason = "reused", "its published view was dropped" if own else "as in prod"
        is_unchanged = is_shown and new == own and not (_revises_store(decision) or decision.losses or retires)
        shared: dict[str, Any] = {
            "name": node.name,
            "node": node,
            "model": inputs.model,
            "parents": (*node.parents, *node.asked),
            "reason": reason,
            "version": version,
            "publication": None if is_unchanged else new,
            "retires": retires,
            "updates_indexes": updates_indexes(inputs, decision),
            "selected": node.name in self._scope.targets,
        }
        step: BuildStep | WriteStep | KeepStep
        if decision.action != "build":
            step = KeepStep(**shared, status=status, work=decision.work)
        elif decision.work:
            step = WriteStep(**shared, hooks=hooks, work=decision.work)
        else:
            typed = full_builds.typed_seed(inputs)
            step = BuildStep(**shared, hooks=hooks, only_repoints=decision.only_repoints, keeps_types_of=typed)
        self._steps[node.name] = with_purge_check(step, inputs, decision.replaces, self._inputs)

    def _model_inputs(self, node: Node, parents: Mapping[str, Upstream], *, all_hooks: bool) -> ModelInputs:
        request, warehouse, model = self._request, self._warehouse, node.model
        assert model is not None
        before, code = warehouse.version_of(warehouse.baseline.get(node.name)), self._code_id(node)
        if before and self._is_traced_alike(before, node, code, parents):
            traced, steady = Traced(before.fingerprints, before.reads, before.logic, before.volatile), before.steady
        else:
            prints = {name: (upstream.fingerprints, upstream.steady) for name, upstream in parents.items()}
            traced, steady = traced_over(node, prints, request.timezone, in_place=model.is_written_in_place)
        selected = node.name in self._scope.selected and node.name in self._scope.targets
        moves_by_itself = node.moves_by_itself
        kind = kind_of(node, self._sites, warehouse.inventory)
        own = {node.name: before.inputs[node.name]} if before and node.name in before.inputs else {}
        if (selected and (request.force or request.full_refresh)) or (moves_by_itself and kind != "view"):
            own = {node.name: self._upstreams.new_stamp()}
        elif not own and (store := warehouse.records.stores.get(before.store or "") if before else None):
            own = {name: stamp for name, stamp in store.inputs.items() if name == node.name}
        inputs = combined([*(upstream.stamps for upstream in parents.values()), own])
        if model.is_written_in_place and node.name in self._inputs.feeding_appends:
            inputs = first_stamps(inputs)
        id_ = new_id(request, node.name)
        samples = (
            node.description if model.schema == SAMPLE_SCHEMA else upstream.sample for upstream in parents.values()
        )
        sample = next(filter(None, samples), "")
        versioned = node.materialized == "ephemeral" or (model.settings.versioned and kind != "materialized view")
        fresh = Version(
            id=id_,
            model=node.name,
            kind=kind,
            relation=stored_name(node, id_, request.environment, warehouse.inventory, versioned=versioned),
            environment=request.environment,
            built_at=request.now,
            code=code,
            compiler=self._inputs.compiler,
            timezone=request.timezone,
            logic=traced.logic,
            fingerprints=traced.fingerprints,
            steady=steady,
            reads=traced.reads,
            volatile=traced.volatile,
            salt=id_ if traced.volatile else "",
            parents={name: upstream.id for name, upstream in parents.items()},
            inputs=own if kind == "view" else inputs,
            reads_clock=moves_by_itself,
            as_of=self._lag.oldest(node.parents),
            gaps=all_gaps(parents.values()),
            writes_seen=oldest_writes(parents.values()),
            sample=sample,
            places=all_places(parents.values()),
            promotable=all_hooks
            and not sample
            and all(upstream.promotable for upstream in parents.values())
            and (request.is_prod or not (_is_local(node, request) or unpublished_reads(node, self._given, warehouse))),
            versioned=versioned,
        )
        return ModelInputs(
            request=request,
            warehouse=warehouse,
            plan_inputs=self._inputs,
            node=node,
            model=model,
            selected=selected,
            named=node.name in self._scope.named,
            traced=traced,
            before=before,
            fresh=fresh,
            stamps=inputs,
            parents=parents,
            only_sources_changed=self._ancestries.is_unchanged(node.name),
            rewritten=partial(self._rewritten, node, fresh.writes_seen),
        )

    def _is_traced_alike(self, version: Version, node: Node, code: str, parents: Mapping[str, Upstream]) -> bool:
        """Whether a version's fingerprints can be taken over: it has the same code and the very same parents.

        Sources and stores change in place, so nothing that reads one qualifies.
        """
        stored = self._warehouse.records.versions
        return (
            (version.code, version.compiler, version.timezone) == (code, self._inputs.compiler, self._request.timezone)
            and version.parents == {name: upstream.id for name, upstream in parents.items()}
            and all(id_ in stored and stored[id_].store is None for id_ in (version.id, *version.parents.values()))
            and list(version.fingerprints.columns) == [column.name for column in node.columns]
        )

    def _guarded(self, node: Node) -> Node:
        """Give a node its grants and policies. A view that only follows its parents keeps the published ones."""
        shown = self._warehouse.baseline.get(node.name) if node.name in self._scope.followers else None
        guard = shown.guard if shown else self._inputs.project.nodes[node.name].guard
        return node if guard == node.guard else replace(node, guard=guard)

    def _code_id(self, node: Node) -> str:
        id_ = self._inputs.code_ids[node.name]
        self._code[id_] = self._inputs.code[node.name]
        self._needs.add(id_)
        return id_

    def _only_new_data(self, inputs: ModelInputs, change: Change) -> bool:
        """Whether a model is rebuilt only because a parent's random column was built again for new data."""
        if (
            change.change != "indirect"
            or inputs.before is None
            or inputs.before.logic != inputs.traced.logic
            or not self._changes.keys().isdisjoint(inputs.node.parents)
        ):
            return False
        return (inputs.before.steady or inputs.before.fingerprints).same_as(
            inputs.fresh.steady or inputs.fresh.fingerprints
        )

    def _note(self, change: Change, shown: Publication | None) -> None:
        if (
            (change.change == "modified" or self._inputs.graph.nodes[change.model].asks_warehouse)
            and shown
            and (old := self._inputs.shown_code.get(shown.code))
        ):
            change = replace(change, diff=diff_of(old, self._inputs.code[change.model]))
        self._changes[change.model] = change

    def _note_obstacles(self, inputs: ModelInputs, decision: Decision, new: Publication) -> None:
        name, position = inputs.node.name, Position(inputs.model.path)
        takes_own_name = new.relation is not None and self._request.adopt.get(name) == new.relation
        self._refusals += name_refusal(
            self._warehouse, new, position, may_replace=inputs.may_lose_data or takes_own_name
        )
        if new.relation and inputs.may_lose_data and self._warehouse.is_foreign(new.relation):
            message = f"--allow-destructive replaces {new.relation}, which this project did not create"
            self._notices.append(Problem(message, severity="warning", model=name))
        unpublished = unpublished_reads(inputs.node, self._given, self._warehouse) if decision.action == "build" else ()
        if unpublished and (problem := unpublished_read_problem(inputs.node, unpublished, self._request)):
            (self._refusals if problem.severity == "error" else self._notices).append(problem)
        if decision.version.sample and name in self._scope.targets and not self._takes_sample:
            message = f"{name} rests on rows from an earlier sample ({decision.version.sample})"
            hint = f"for all rows, use `headwater plan +{name} --env {self._request.environment}`"
            self._notices.append(Problem(message, hint=hint, severity="warning", model=name))
        if decision.refusal:
            self._refuse(inputs.node, *decision.refusal)
        elif not inputs.may_lose_data:
            self._refuse_losses(inputs.node, decision.losses)
        if decision.notice:
            self._notices.append(Problem(decision.notice, severity="warning", model=name))

    def _refuse_opening(self, inputs: ModelInputs, opened: list[str]) -> None:
        if opened:
            message = f"`run` does not widen access, and {inputs.node.name} would be opened: {'; '.join(opened)}"
            hint = "if this checkout is the right one, review and apply it with `headwater plan`"
            self._refusals.append(Problem(message, Position(inputs.model.path), hint, model=inputs.node.name))

    def _refuse_losses(self, node: Node, lost: Iterable[str]) -> None:
        for loss in lost:
            self._refuse(node, loss, ways_on(loss))

    def _refuse(self, node: Node, what: str, hint: str) -> None:
        position = Position(node.model.path) if node.model else None
        self._refusals.append(Problem(f"{node.name} {what}", position, hint, model=node.name))


_NOTHING = Upstream("", Fingerprints(), Fingerprints())


def _decide(inputs: ModelInputs) -> Decision:
    if inputs.model.is_written_in_place:
        return in_place.decide(inputs)
    present = in_place.present_store(inputs)
    # History that is not what the environment shows, as after a rollback, is in no one's way.
    is_replaced = inputs.may_lose_data or (
        present is not None and inputs.before is not None and inputs.before.store == present.id
    )
    decision = full_builds.decide(inputs)
    if present is None or (present.history and not is_replaced):
        return decision
    lost = losses(inputs, present, stays_history=False, is_kept=False)
    # What is no longer a table cannot say `protected` itself, so the setting has to go in a release of its own.
    is_protected = present.protected and present.environment == inputs.request.environment
    refusal = protection_refusal(lost[0]) if lost and is_protected else None
    return replace(decision, replaces=present, losses=lost, refusal=refusal)


def _is_local(node: Node, request: Request) -> bool:
    """Whether a build may rest on what only its own process had: files, environment variables or a set clock."""
    is_impure_python = bool(node.unseen) and node.model is not None and node.model.language == "python"
    reads_files = node.reads_files or node.externals.reads_files
    by_hook = any(hook.moves_by_itself for hook in node.hooks)
    return is_impure_python or reads_files or by_hook or (node.fixes_clock and request.has_set_clock)


def _compares_rows(step: Step) -> bool:
    work = work_in(step)
    writes = work is not None and bool(work.batches or work.watch)
    return work is not None and writes and (work.target.write.strategy == "append" or None not in work.batches)


def _retired_by(inputs: ModelInputs, decision: Decision) -> tuple[str, ...]:
    """Return the stores that the decided one replaces once it is published."""
    copied = decision.work.copy_of if decision.work else None
    may_drop_history = inputs.model.keeps_history or bool(decision.losses)
    return tuple(
        store.id
        for store in (*inputs.warehouse.recorded_stores(inputs.node.name), *filter(None, [copied]))
        if store.environment == inputs.request.environment and store.id != decision.version.store and not store.retired
        # A run on a sample has a history of its own, and leaves the whole one for later.
        if not (inputs.fresh.sample and store.history and not store.sample)
        if may_drop_history or not (store.history and store.released) or store == copied
    )


def _revises_store(decision: Decision) -> bool:
    return decision.work is not None and decision.work.store != decision.work.target
