"""Makes an environment show other versions, whole or not at all on each connection."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from headwater.planner.publish.access import closed, followers
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.secrets import reveal
from headwater.records import (
    PROD,
    Comments,
    Describe,
    Drop,
    Inventory,
    Move,
    Permit,
    Publication,
    Records,
    Restrict,
    Show,
    Version,
)
from headwater.runner.publish.access import fits, require_fit
from headwater.runner.publish.switch import Switch, Switching
from headwater.sql.names import HOME, Relation, Site, among
from headwater.warehouse.comments import NO_COMMENTS, comments_digest, set_comments
from headwater.warehouse.state.ledger import Transaction
from headwater.warehouse.warehouse import Warehouse


def by_connection(place: Warehouse, records: Records, inventory: Inventory, to: Switch) -> list[tuple[Site, Switch]]:
    """The parts of a switch, in order. A model that moves is published on one connection before it leaves another."""
    warehouse = WarehouseState(records, inventory, to.environment)

    def server(publication: Publication | None) -> Site:
        version = warehouse.version_of(publication)
        relation = (publication and publication.relation) or (version and version.relation)
        return place.engines.server(relation.site) if relation else HOME

    entering, left = defaultdict[Site, list[Publication]](list), defaultdict[Site, list[Publication]](list)
    removed, following = defaultdict[Site, list[str]](list), defaultdict[tuple[Site, str], list[Publication]](list)
    for new in to.publications:
        entering[server(new)].append(new)
        old = warehouse.own.get(new.model)
        if old and old.relation and server(old) != server(new) and warehouse.stands(old):
            left[server(old)].append(old)
        for other in followers(records, new):
            version = warehouse.version_of(other)
            if version and warehouse.stands(other) and warehouse.is_intact(version):
                fitting = fits(place.engines.session(server(other)), version.relation, other)
                following[server(other), other.environment].append(other if fitting else closed(other, records))
    for model in to.removed:
        removed[server(warehouse.own.get(model))].append(model)

    def part(site: Site) -> Switch:
        others = [Switch(environment=name, publications=each) for (at, name), each in following.items() if at == site]
        return replace(to, publications=entering[site], removed=removed[site], followers=others)

    sites = dict.fromkeys([*entering, *removed, *(site for site, _ in following)] or [HOME])
    leaving = ((site, Switch(environment=to.environment, left=each)) for site, each in left.items())
    return [*((site, part(site)) for site in sites), *leaving]


def switch(
    place: Warehouse, site: Site, change: Transaction, records: Records, inventory: Inventory, to: Switch
) -> dict[str, Relation]:
    """One part. Returns the models whose stored object itself takes the published name."""
    way = _InTransaction if place.engines.at(site).traits.has_transactions else _StepByStep
    for other in to.followers:
        way(place, site, change, records, inventory, other).carry_out()
    return way(place, site, change, records, inventory, to).carry_out()


class _InTransaction(Switching):
    def _change_objects(self, moves: list[Publication], views: list[Publication], described: list[Publication]) -> None:
        session, created = self._session, []
        session.hold(self._vacated | self._taken(*moves, *views))
        for new in described:
            assert new.relation is not None
            set_comments(session, new.relation, "view", new.comments, is_new=False)
        for new in views:
            assert new.relation is not None
            is_view = self._inventory.kind_of(new.relation) == "view" and not self._is_vacated(new.relation)
            if is_view and session.repoint(new.relation, self._select(new)):
                self._overwritten.add(new.relation)
                had_none = new.model in self._shown and self._shown[new.model].comments == NO_COMMENTS
                set_comments(session, new.relation, "view", new.comments, is_new=had_none)
            else:
                created.append(new)
        self._vacated |= {
            name: kind for name, kind in self._taken(*moves, *created).items() if not self._is_vacated(name)
        }
        with session.replacing(self._vacated, self._disposable()):
            self._move(moves)
            for new in created:
                assert new.relation is not None
                session.create(new.relation, "view", self._select(new))
                set_comments(session, new.relation, "view", new.comments, is_new=True)

    def _show_guarded(self, views: list[Publication]) -> None:
        session = self._session
        for new in views:
            assert new.relation is not None
            require_fit(session, self._version(new).relation, new)
            there = {} if self._is_vacated(new.relation) else self._taken(new)
            self._overwritten.update(there)
            if there.get(new.relation) != "view" or not session.repoint(new.relation, self._select(new)):
                with session.replacing(there, self._disposable()):
                    session.create(new.relation, "view", self._select(new))
            set_comments(session, new.relation, "view", new.comments, is_new=False)
            if new.guard.rows:
                session.access_control().harden(new.relation)

    def _do(self, *actions: Permit | Restrict) -> None:
        for action in actions:
            access_control = self._session.access_control()
            if isinstance(action, Restrict):
                access_control.seal(action.stored)
            else:
                access_control.revoke(action.name, action.kind, action.revoked)
                access_control.grant(action.name, action.kind, action.granted, action.stored)

    def _describe(self, objects: Sequence[tuple[Version, Comments]]) -> None:
        for version, comments in objects:
            set_comments(self._session, version.relation, version.kind, comments, is_new=False)

    def _move(self, moves: list[Publication]) -> None:
        for new in moves:
            assert new.relation is not None
            self._session.move(self._version(new).relation, self._version(new).kind, new.relation)
            self._note_move(new)
        for new in self._readers_of({each.model for each in moves}):
            if (version := self._version(new)).kind == "view":
                self._session.repoint(version.relation, reveal(self._query_after(moves, new), self._environment) or "")
                self._versions[version.id] = replace(version, comments="")

    def _disposable(self) -> Callable[[Relation], bool]:
        """Stored views, and other environments' views of what goes. A run there notices, and makes them again."""
        relations = {version.relation for version in self._records.versions.values() if version.versioned}
        for environment, publications in self._records.publications.items():
            if environment not in (PROD, self._to.environment):
                relations.update(each.relation for each in publications.values() if each.relation)
        return among(relations, self._site)


class _StepByStep(Switching):
    """Nothing is done here. It is all put off until the ledger has noted it."""

    def _change_objects(self, moves: list[Publication], views: list[Publication], described: list[Publication]) -> None:
        afterwards, staged = self._change.afterwards, {new.model: self._version(new) for new in moves}
        self._overwritten.update(self._taken(*moves, *views))
        refilled = set(map(self._inventory.key, self._overwritten))
        afterwards(*(self._moving(new) for new in moves if staged[new.model].kind == "table"))
        # Not every engine can rename a view, so it is made again under its new name, after those that it reads.
        again = {each.model for each in self._readers_of(set(staged))} | {
            m for m, v in staged.items() if v.kind != "table"
        }
        for new in (each for each in self._to.publications if each.model in again):
            version = self._version(new)
            name = new.relation if new.model in staged and new.relation else version.relation
            afterwards(Show(name, version.kind, self._query_after(moves, new), new.comments, version.relation))
            self._versions[version.id] = replace(version, comments=comments_digest(new.comments))
        for new in moves:
            self._note_move(new)
        self._show([*views, *described])
        afterwards(
            *(Drop(version.relation, version.kind) for version in staged.values() if version.kind != "table"),
            *(Drop(name, kind) for name, kind in self._vacated.items() if self._inventory.key(name) not in refilled),
        )

    def _describe(self, objects: Sequence[tuple[Version, Comments]]) -> None:
        self._change.afterwards(*(Describe(version.relation, version.kind, comments) for version, comments in objects))

    def _do(self, *actions: Permit | Restrict) -> None:
        self._change.afterwards(*actions)

    def _show_guarded(self, views: list[Publication]) -> None:
        for new in views:
            # What a subquery reads may not be published yet.
            if not any(re.search(r"\bselect\b", rule.predicate, re.I) for rule in new.guard.rows):
                require_fit(self._session, self._version(new).relation, new)
        self._overwritten.update(self._taken(*views))
        self._show(views)

    def _show(self, views: list[Publication]) -> None:
        shown = ((new.relation, new, self._version(new).relation) for new in views if new.relation)
        self._change.afterwards(
            *(Show(name, "view", self._select(new), new.comments, stored, new.guard) for name, new, stored in shown)
        )

    def _moving(self, new: Publication) -> Move:
        assert new.relation is not None
        return Move(self._version(new).relation, new.relation, *self._to.layout_of(new.model))
