"""Gives each build of a table what it needs to find out how little it has to do."""

from __future__ import annotations

from msgspec.structs import replace

from headwater.digests import digest
from headwater.graph.graph import Node, reachable
from headwater.planner.inputs import PlanInputs
from headwater.planner.plan import Plan
from headwater.planner.publish.retention import shown_or_kept
from headwater.planner.refresh.row_order import relying_on_order
from headwater.planner.steps import BuildStep, Input, Refresh, version_in, work_in
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.settings.samples import SAMPLE_SCHEMA
from headwater.records import SOURCE, Externals, Version
from headwater.sql.names import Relation

_NO_EXTERNALS = digest(Externals())


def with_refreshes(plan: Plan, warehouse: WarehouseState, inputs: PlanInputs) -> Plan:
    """Return the plan with a `Refresh` on each build that may be spared, and with what those need leased."""
    builds = [step for step in plan.steps.values() if isinstance(step, BuildStep)]
    if not builds:
        return plan
    planner = _RefreshPlanner(plan, warehouse, inputs)
    builds = [planner.planned(step) for step in builds]
    refreshes = [step.refresh for step in builds if step.refresh]
    earlier = filter(None, (*(each.previous for each in refreshes), *(step.same_view for step in builds)))
    outside = {input_.id for each in refreshes for input_ in each.inputs.values() if input_.kind != "table"}
    mirrored = frozenset(outside.difference(*(lease.needs for lease in inputs.other_runs)))
    mirrored &= mirrored if inputs.progress.leased is None else inputs.progress.leased
    comparable = planner.comparable(refreshes)
    return replace(
        plan,
        steps={**plan.steps, **{step.name: step for step in builds}},
        needs=plan.needs | mirrored | {version.id for version in earlier} | set(comparable.values()),
        comparable=comparable,
        mirrored=mirrored,
        rewrites=tuple(version.id for each in refreshes for version in each.rewrites),
    )


def is_repeatable(node: Node) -> bool:
    """Tell whether a model's rows depend on nothing but its code and the tables that it names."""
    return not (node.moves_by_itself or node.fixes_clock or node.externals.reads or node.externals.reads_any_table)


class _RefreshPlanner:
    def __init__(self, plan: Plan, warehouse: WarehouseState, inputs: PlanInputs) -> None:
        self._steps = steps = plan.steps
        self._locations = plan.locations
        self._released = plan.released
        self._request = request = plan.request
        self._warehouse = warehouse
        self._inputs = inputs
        records = warehouse.records
        self._versions = records.versions | {v.id: v for v in map(version_in, steps.values()) if v}
        self._stores = records.stores | {w.target.id: w.target for w in map(work_in, steps.values()) if w}
        self._moving = {id_ for lease in inputs.other_runs for id_ in lease.rewrites}
        others = {id_ for lease in inputs.other_runs for id_ in lease.needs}
        self._held = shown_or_kept(records, others, except_in=request.environment)
        self._checked_views = self._read_by_checked_views()
        self._relying_on_order = relying_on_order(inputs.project)
        self._recipes: dict[str, str] = {}

    def planned(self, step: BuildStep) -> BuildStep:
        previous = self._previous(step)
        if step.version.kind == "view":
            return replace(step, same_view=previous) if previous and step.only_repoints and not step.hooks else step
        found = self._walk(step) if step.version.kind == "table" and step.node.parents else None
        is_as_written = step.name not in self._inputs.edited_outside and step.name not in self._request.adopt
        # To look for changes in a sample's source would cost what the sample is to save.
        if found is None or not is_repeatable(step.node) or not is_as_written or step.model.schema == SAMPLE_SCHEMA:
            return step
        inputs, views, scripts, functions = found
        scripts += [digest(self._versions[id_].fingerprints) for id_ in functions.values()]
        if any(each.id in self._moving for each in inputs.values()):
            # Another run writes one of them in place, so nothing can be said of what this build reads.
            stamps = {name: replace(stamp, token=self._request.nonce) for name, stamp in step.version.inputs.items()}
            return replace(step, version=replace(step.version, inputs=stamps))
        if not self._relying_on_order.isdisjoint([step.name, *views]):
            return step
        has_same_code = previous is not None and previous.fingerprints.same_as(step.version.fingerprints)
        # An edited view is compared with the old one, which shows nothing of a function or a setting that has changed.
        outside_views = {digest(replace(view.externals, translation="")) for view in views.values()} - {_NO_EXTERNALS}
        refresh = Refresh(
            inputs=inputs,
            views=views,
            functions=functions,
            recipe=digest(self._recipe(step.node), step.version.logic, scripts, sorted(outside_views)),
            views_recipe=digest([self._recipe(view) for view in views.values()]) if views else "",
            previous=previous if previous and previous.basis else None,
            has_same_code=has_same_code,
            rewrites=self._rewritable(step, previous) if previous and has_same_code else (),
            has_passed_checks=previous is not None and self._has_passed_checks(step, previous),
        )
        return replace(step, refresh=refresh)

    def comparable(self, refreshes: list[Refresh]) -> dict[str, str]:
        """Return a version for each state that the previous tables were built from, if no other run may write it."""
        bases = (each.previous.basis for each in refreshes if each.previous and each.previous.basis)
        states = {seen.state for basis in bases for seen in basis.seen.values()}
        versions = self._warehouse.records.versions.values() if states else ()
        return {each.state: each.id for each in versions if each.state in states and each.id not in self._moving}

    def _previous(self, step: BuildStep) -> Version | None:
        """Return the version that the environment shows, if the new one could share its object."""
        new, request = step.version, self._request
        old = self._warehouse.version_of(self._warehouse.baseline.get(step.name))
        is_forced = step.name in self._inputs.scope.selected and (request.force or request.full_refresh)
        has_effects = any(hook.writes_elsewhere for hook in step.hooks)
        if old is None or is_forced or has_effects or old.id in self._moving:
            return None
        if old.store or old.misread or not self._warehouse.is_intact(old):
            return None
        is_alike = (old.kind, old.versioned, old.relation.site) == (new.kind, new.versioned, new.relation.site)
        is_alike &= old.indexes == step.model.settings.indexes or new.kind == "view"
        is_own = old.environment == request.environment
        return old if is_alike and (is_own or (old.versioned and old.promotable and new.promotable)) else None

    def _walk(self, step: BuildStep) -> tuple[dict[str, Input], dict[str, Node], list[str], dict[str, str]] | None:
        """Find the nearest tables and sources upstream, the views on the way, the scripts and the functions."""
        inputs, views, scripts = dict[str, Input](), dict[str, Node](), list[str]()
        ids, functions = dict[str, str](), dict[str, str]()
        waiting: list[tuple[str, str | Node]] = list(step.version.parents.items())
        while waiting:
            name, id_ = waiting.pop()
            if isinstance(id_, Node):
                views[name] = id_
                continue
            version, node = self._versions.get(id_), self._inputs.graph.nodes.get(name)
            if name in ids:
                if ids[name] != id_:
                    return None
            elif version is None and node and node.materialized == "script":
                scripts.append(id_)
            elif id_.startswith(SOURCE) and (source := self._source(name)):
                inputs[name] = source
            elif version is None:
                return None
            elif version.relation.is_function:
                if not self._is_pure(name, id_):
                    return None
                functions[name] = id_
            elif version.store or version.kind != "view":
                inputs[name] = self._stored(version)
            elif (view := self._view(name, id_)) and is_repeatable(view) and not version.inputs:
                # The view is listed when its turn comes again, after its parents.
                waiting += [(name, view), *version.parents.items()]
            else:
                return None
            ids[name] = id_
        return inputs, views, scripts, functions

    def _is_pure(self, name: str, id_: str) -> bool:
        """Tell whether a version is of a function whose value follows from its arguments alone."""
        version, node = self._versions.get(id_), self._view(name, id_) if id_ in self._versions else None
        if not (version and node and version.relation.is_function) or version.volatile or not is_repeatable(node):
            return False
        return all(self._is_pure(*parent) for parent in version.parents.items())

    def _source(self, name: str) -> Input | None:
        """Find a source, also one that only a view outside the selection reads."""
        node, inventory = self._inputs.project.nodes.get(name), self._warehouse.inventory
        at = self._locations.get(name) or self._inputs.file_sources.get(name) or (node and inventory.find(node.address))
        is_table = isinstance(at, Relation) and inventory.kind_of(at) not in (None, "view")
        return Input(kind="source", id=SOURCE + name, location=at, is_table=is_table) if at else None

    def _stored(self, version: Version) -> Input:
        if store := self._stores.get(version.store or ""):
            table = store.relation if version.kind == "view" else None
            return Input(kind="store", id=SOURCE + store.id, version=version.id, location=table, is_table=True)
        return Input(kind="table", id=version.id, version=version.id)

    def _view(self, name: str, id_: str) -> Node | None:
        """Return the compiled model behind a view, if its file still says what the view does."""
        if name in self._inputs.edited_outside:
            return None
        if name in self._inputs.scope.written:
            version = version_in(self._steps[name])
            return self._inputs.graph.nodes[name] if version and version.id == id_ else None
        shown, node = self._warehouse.publication(name), self._inputs.project.nodes.get(name)
        if not (shown and node and shown.version == id_):
            return None
        return node if [each.name for each in node.columns] == list(self._versions[id_].fingerprints.columns) else None

    def _recipe(self, node: Node) -> str:
        if node.name not in self._recipes:
            assert node.model is not None
            types = {name: column.type for name, column in node.model.settings.columns.items() if column.type}
            # The same text means other things over parents whose columns come in another order.
            meaning = node.rows.digest, [(column.name, column.digest, column.origins) for column in node.columns]
            self._recipes[node.name] = digest(node.model.sql.strip(), node.bindings, node.externals, types, meaning)
        return self._recipes[node.name]

    def _rewritable(self, step: BuildStep, previous: Version) -> tuple[Version, ...]:
        """Return the versions that share the previous one's table, if that may be written in place. Else none.

        It may not if anyone else could see that: another environment or run, a rollback, or a test further down
        that should have kept the rows from being published.
        """
        is_final = self._request.takes_data and not step.published_after and step.name not in self._checked_views
        if not is_final or step.name in self._released or step.name not in self._warehouse.own:
            return ()
        sharing = [each for each in self._warehouse.recorded_versions(step.name) if each.relation == previous.relation]
        is_free = all(
            each.id not in self._held and each.fingerprints.same_as(previous.fingerprints) for each in sharing
        )
        leased = self._inputs.progress.leased
        return tuple(sharing) if is_free and (leased is None or leased >= {each.id for each in sharing}) else ()

    def _read_by_checked_views(self) -> set[str]:
        """Return what views with tests read. Such a view stays on the old rows when the new ones fail."""
        nodes = self._inputs.project.nodes

        def is_view(name: str) -> bool:
            return nodes[name].materialized in ("view", "ephemeral", "function")

        checked = (name for name, node in nodes.items() if is_view(name) and node.checks)
        strict = (name for name in checked if any(check.severity == "error" for check in nodes[name].checks))
        return reachable(strict, lambda name: nodes[name].parents if is_view(name) else ())

    def _has_passed_checks(self, step: BuildStep, previous: Version) -> bool:
        node, shown = step.node, self._warehouse.baseline[step.name]
        is_self_contained = not node.checked_against and not any(check.reads_clock for check in node.checks)
        return is_self_contained and shown.checks == digest(node.checks, [previous.id])
