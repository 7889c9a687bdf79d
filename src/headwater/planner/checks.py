"""When checks have to run: on new data, and when they are new themselves."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from headwater.checks.bound import PRIMARY_KEY, BoundCheck
from headwater.digests import digest
from headwater.errors import Problem, did_you_mean
from headwater.graph.graph import Graph, Node
from headwater.planner.check_order import in_checking_order
from headwater.planner.plan import Request, Step
from headwater.planner.upstream import Upstream, tokens
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import Publication


def as_last_checked(new: Publication, shown: Publication | None, node: Node) -> Publication:
    """Until `with_checks` knows better. That has to wait, since a check may read a table further down."""
    return replace(new, checks=shown.checks, checked=shown.checked) if shown and node.checks else new


def with_checks(
    steps: Mapping[str, Step], request: Request, warehouse: WarehouseState, offered: Mapping[str, Upstream]
) -> dict[str, Step]:
    """The steps, each with the checks that it runs, in an order in which those can run."""
    read = {parent for step in steps.values() if step.action == "build" for parent in step.after}
    checked = dict(steps)
    for name, step in steps.items():
        if step.node is None or not step.node.checks:
            continue
        if step.version:
            checked[name] = _model_step(step, step.node, request, warehouse, offered)
        elif step.verifies and (request.takes_data or name in read):
            checked[name] = replace(step, checks=step.node.checks)
        else:
            checked[name] = replace(step, verifies=False)
    return in_checking_order(checked)


def is_waived(check: BoundCheck, table: str, request: Request) -> bool:
    spellings = check.spellings(table) if request.waive and check.name != PRIMARY_KEY else ()
    return any(name.lower() in spellings for name in request.waive)


def waiver_refusals(project: Graph, request: Request) -> list[Problem]:
    if not request.waive:
        return []
    checks = [(name, check) for name, node in project.nodes.items() for check in node.checks]
    keys = {each for name, check in checks if check.name == PRIMARY_KEY for each in check.spellings(name)}
    others = {each for name, check in checks if check.name != PRIMARY_KEY for each in check.spellings(name)}
    return [
        Problem("a primary key cannot be waived", hint="the engine holds it too; mend the rows, or remove the key")
        if name.lower() in keys
        else Problem(
            f"there is no check `{name}` to waive",
            hint=did_you_mean(name, others) or "name it as its failure does, such as not_null(order_id)",
        )
        for name in request.waive
        if name.lower() not in others
    ]


def _model_step(
    step: Step, node: Node, request: Request, warehouse: WarehouseState, offered: Mapping[str, Upstream]
) -> Step:
    offers = [offered[name] for name in (node.name, *node.checked_against) if name in offered]
    # What is not a table of the project has no stamps, so it counts as new at every run.
    moves_on = len(offers) <= len(node.checked_against) or any(check.reads_clock for check in node.checks)
    code = digest(node.checks, [offer.id for offer in offers])
    data = digest([tokens(offer.stamps) for offer in offers], request.nonce if moves_on else "")
    shown = warehouse.baseline.get(node.name)
    is_known = shown is not None and shown.checks == code and (shown.checked == data or not request.takes_data)
    if is_known and step.action != "build":
        return step
    if any(is_waived(check, node.name, request) for check in node.checks):
        code = ""
    new = replace(step.publication or warehouse.own[node.name], checks=code, checked=data)
    is_shown = step.publication is None and new == warehouse.own[node.name]
    return replace(step, publication=None if is_shown else new, verifies=True, checks=node.checks)
