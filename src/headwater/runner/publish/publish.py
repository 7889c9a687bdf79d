"""Makes an environment show other versions, whole or not at all on each connection.

A run, a rollback and `env drop` all come here with a `Switch`. It is split by connection, `switch.py` turns each part
into actions, and those are carried out in the open transaction or noted as an intent.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from headwater.planner.publish.access import closed, followers
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import (
    PROD,
    Inventory,
    Publication,
    Records,
)
from headwater.runner.publish.access import fits
from headwater.runner.publish.switch import Switch, plan_switch
from headwater.sql.names import HOME, Relation, Site, among
from headwater.warehouse.actions_in_transaction import TransactionRunner
from headwater.warehouse.comments import NO_COMMENTS
from headwater.warehouse.state.ledger import Transaction
from headwater.warehouse.warehouse import Warehouse


def by_connection(
    warehouse: Warehouse, records: Records, inventory: Inventory, to: Switch
) -> list[tuple[Site, Switch]]:
    """Split a switch into its parts, in order. A model that moves is published before it leaves its old place."""
    found = WarehouseState(records, inventory, to.environment)

    def server(publication: Publication | None) -> Site:
        version = found.version_of(publication)
        relation = (publication and publication.relation) or (version and version.relation)
        return warehouse.engines.server(relation.site) if relation else HOME

    entering, left = defaultdict[Site, list[Publication]](list), defaultdict[Site, list[Publication]](list)
    removed, following = defaultdict[Site, list[str]](list), defaultdict[tuple[Site, str], list[Publication]](list)
    for new in to.publications:
        entering[server(new)].append(new)
        old = found.own.get(new.model)
        if old and old.relation and server(old) != server(new) and found.stands(old):
            left[server(old)].append(old)
        for other in followers(records, new):
            version = found.version_of(other)
            if version and found.stands(other) and found.is_intact(version):
                fitting = fits(warehouse.engines.session(server(other)), version.relation, other)
                following[server(other), other.environment].append(other if fitting else closed(other, records))
    for model in to.removed:
        removed[server(found.own.get(model))].append(model)

    def part(site: Site) -> Switch:
        others = [Switch(environment=name, publications=each) for (at, name), each in following.items() if at == site]
        return replace(to, publications=entering[site], removed=removed[site], followers=others)

    sites = dict.fromkeys([*entering, *removed, *(site for site, _ in following)] or [HOME])
    leaving = ((site, Switch(environment=to.environment, left=each)) for site, each in left.items())
    return [*((site, part(site)) for site in sites), *leaving]


def switch(
    warehouse: Warehouse, site: Site, transaction: Transaction, records: Records, inventory: Inventory, to: Switch
) -> dict[str, Relation]:
    """Make one part of a switch. Returns the models whose stored object itself has the published name now."""
    for part in (*to.followers, to):
        found = WarehouseState(records, inventory, part.environment)
        stages = plan_switch(warehouse, site, found, transaction.state, part)
        if warehouse.engines.at(site).traits.has_transactions:
            TransactionRunner(
                warehouse.engines.session(site),
                warehouse.environment,
                inventory.kind_of,
                disposable=partial(_disposable, found, site),
                uncommented={
                    old.relation for old in found.own.values() if old.relation and old.comments == NO_COMMENTS
                },
            ).run(stages)
        else:
            transaction.stages += stages
    return {
        new.model: new.relation
        for new in to.publications
        if new.relation and not (version := records.versions[new.version or ""]).versioned
        if version.environment == to.environment
    }


def _disposable(found: WarehouseState, site: Site) -> Callable[[Relation], bool]:
    """Return the test for views that may go: stored ones and other environments', which a run there makes again."""
    relations = {version.relation for version in found.records.versions.values() if version.versioned}
    for environment, publications in found.records.publications.items():
        if environment not in (PROD, found.environment):
            relations.update(each.relation for each in publications.values() if each.relation)
    return among(relations, site)
