"""Plans a request in rounds, for templates that ask the warehouse.

Each plan covers all models, but the steps of such a template and of all below it wait. When its parents are built it is
rendered against those very tables, the project is compiled again if its SQL came out different, and the next plan is
made from the same records as the first. A step that is done keeps its version. Publishing comes once, at the end.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from msgspec.structs import replace

from headwater.errors import HeadwaterError, Problem
from headwater.graph.graph import Node
from headwater.planner.inputs import Progress
from headwater.planner.plan import Plan, Request
from headwater.planner.steps import Step, WriteStep, version_in
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.asking import Question
from headwater.project.model import Model
from headwater.runner.context import Locations
from headwater.workspace.planning.inputs import Planning
from headwater.workspace.renderings import put_in_graph, rendered_now
from headwater.workspace.workspace import Workspace


class Rounds:
    """The plans of one request. A project in which nothing asks has only the first."""

    def __init__(
        self,
        workspace: Workspace,
        planning: Planning,
        request: Request,
        chosen: Collection[str] | None,
        named: Collection[str],
        along: Collection[str] = (),
    ) -> None:
        """`along` are built too, though they are not chosen."""
        self._workspace = workspace
        self._planning = planning
        self._request = request
        self._chosen, self._named, self._along = chosen, named, along
        self._settled: set[str] = set()
        self._awaited: dict[str, set[str]] = {}
        self._failures: dict[str, tuple[Problem, ...]] = {}
        self._targets: frozenset[str] = frozenset()
        self._first: Plan | None = None
        self.unsettled: frozenset[str] = frozenset()
        """The models that the latest plan still has to render."""
        self.answers: dict[str, Mapping[Question, Any]] = {}
        """What the warehouse has told each model. It is kept nowhere but here."""

    def first_plan(self, found: WarehouseState, *, asks_ahead: bool) -> Plan:
        """Make the plan to begin with. With `asks_ahead`, templates whose parents need no work are rendered first."""
        self._found, self._settled, self._awaited, self._first = found, set(), {}, None
        plan = self._plan({})
        while asks_ahead and self.unsettled and self._ask(plan, *_at_rest(plan)):
            if self._failures:
                raise HeadwaterError(*(problem for problems in self._failures.values() for problem in problems))
            plan = self._plan({})
        self._first = plan
        return plan

    def next_plan(self, plan: Plan, done: Mapping[str, Step], built: Collection[str], at: Locations) -> Plan | None:
        """Render the templates whose parents are among the `built`, and plan again. None if there is no such one."""
        if not self._ask(plan, built, at):
            return None
        new = self._plan(done, begun=True)
        failed = {name: replace(new.steps[name], reason="its template failed") for name in self._failures}
        return replace(
            new, steps=new.steps | failed, failures={**new.failures, **self._beyond_the_locks(new), **self._failures}
        )

    def _plan(self, done: Mapping[str, Step], *, begun: bool = False) -> Plan:
        planning, nodes = self._planning, self._workspace.graph.nodes
        scope = planning.scope(self._found, self._chosen, self._named, along=self._targets if begun else self._along)
        self._targets = scope.targets
        self.unsettled = frozenset(name for name in scope.targets - self._settled if nodes[name].asks_warehouse)
        leased = None
        if self._first and not self._workspace.warehouse().is_alone:
            leased = self._first.mirrored.union(self._first.rewrites)
        progress = Progress(unsettled=self.unsettled, has_begun=begun, done=done, leased=leased)
        return planning.plan(self._found, scope, progress)

    def _ask(self, plan: Plan, built: Collection[str], at: Locations) -> bool:
        """Render each template whose parents are built, and tell whether there was any."""
        nodes, unbuilt = self._workspace.graph.nodes, plan.steps.keys() - built
        ready = [node for name, node in nodes.items() if name in self.unsettled and unbuilt.isdisjoint(node.parents)]
        changed: dict[str, Model] = {}
        for node in ready:
            if self._stands(node, plan):
                self._settled.add(node.name)
                continue
            try:
                model, answers = rendered_now(self._workspace, node, self._found, at, unbuilt, plan.waiting)
            except HeadwaterError as failure:
                self._failures[node.name] = tuple(replace(each, model=node.name) for each in failure.problems)
                self._settled.add(node.name)
                continue
            assert model.asking is not None
            # One that waits for the same tables twice is in a cycle, whose error it now gets.
            if not model.asking.is_awaited or self._awaited.get(node.name) == set(model.asking.tables):
                self._settled.add(node.name)
                self.answers[node.name] = answers
            self._awaited[node.name] = set(model.asking.tables)
            changed |= {node.name: model} if model != node.model else {}
        if changed:
            put_in_graph(self._workspace, changed)
            self._planning.look_further()
        return bool(ready)

    def _stands(self, node: Node, plan: Plan) -> bool:
        """Tell whether a command that takes in no data may keep the published rendering without asking."""
        found, own = self._found, version_in(plan.steps[node.name])
        shown = found.version_of(found.baseline.get(node.name))
        if self._request.takes_data or node.is_awaited or not (own and shown and own.id == shown.id):
            return False
        for name in node.model.asking.tables if node.model and node.model.asking else ():
            step, before = plan.steps.get(name), found.version_of(found.baseline.get(name))
            version = version_in(step) if step else before
            if isinstance(step, WriteStep) or version != before or (before and before.built_at > shown.built_at):
                return False
        return True

    def _beyond_the_locks(self, plan: Plan) -> dict[str, tuple[Problem, ...]]:
        """Fail the models that a rendering has brought into a partial run, which holds no lock on them."""
        if self._first is None or self._chosen is None or self._workspace.warehouse().is_alone:
            return {}
        message, hint = "is not built, and a template turned out to need it", "select it too"
        return {n: (Problem(f"{n} {message}", hint=hint, model=n),) for n in plan.written - self._first.written}


def stand_ins_for_outdated(workspace: Workspace, chosen: Collection[str] | None) -> None:
    """Set aside the last renderings that errors may be due to. What is wrong without them is wrong in any case."""
    graph = workspace.graph
    asking = [name for name in (graph.nodes if chosen is None else chosen) if graph.nodes[name].asks_warehouse]
    if asking and (faulty := [name for name in graph.descendants(asking) if graph.nodes[name].errors]):
        put_in_graph(workspace, dict.fromkeys(graph.ancestors(faulty).intersection(asking)))


def _at_rest(plan: Plan) -> tuple[set[str], Locations]:
    """Return the steps whose tables are there as the plan would leave them, and where all such tables are."""
    resting, locations = set[str](), dict(plan.locations)
    for name, step in plan.steps.items():
        if step.status != "built" and name not in plan.waiting and resting >= plan.steps.keys() & step.parents:
            resting.add(name)
            locations |= {name: version.relation} if (version := version_in(step)) else {}
    return resting, locations
