"""When checks have to run: on new data, and when they are new themselves."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from headwater.compiler.graph import Node
from headwater.digests import digest
from headwater.planner.offers import Offer, tokens
from headwater.planner.plan import Request
from headwater.planner.situation import Decision, Situation
from headwater.records import Publication


def with_checks(
    it: Situation, decision: Decision, new: Publication, offer: Offer, offered: Mapping[str, Offer]
) -> tuple[Publication, bool]:
    """The publication with what its checks will have seen, and whether they run for it."""
    if not (checks := _checks_of(it.node)):
        return new, False
    shown = it.warehouse.baseline.get(it.node.name)
    new = replace(new, checks=digest(checks, offer.id), checked=digest(tokens(offer.stamps)))
    if shown is None or shown.checks != new.checks or decision.action == "build":
        return new, True
    if it.request.takes_data and shown.checked != new.checked:
        return new, True
    return replace(new, checked=shown.checked), False


def checks_source(node: Node, request: Request) -> bool:
    return request.takes_data and bool(_checks_of(node))


def _checks_of(node: Node) -> list[object]:
    owner = node.model.settings if node.model else node.source
    assert owner is not None
    key = node.model.settings.primary_key if node.model else ()
    by_column = [(name, column.checks) for name, column in owner.columns.items() if column.checks]
    return [*owner.checks, *by_column, *key]
