"""Works out what has to change on one connection for an environment to show other versions.

This is the one path of publishing. It sends nothing: it returns actions, in stages, and notes the records that go with
them. An engine with transactions then carries the actions out in the same transaction as the records; any other has
them noted as an intent first, so that the next run can finish them. The order of the stages keeps a reader from ever
seeing too much: grants are revoked first, then the names are switched, then policies are set, and only then
are grants given.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from headwater.digests import digest
from headwater.engines.protocol import PLAIN, TableLayout
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import Action, Describe, Drop, Intent, Lease, Move, Publication, Show, Version
from headwater.runner.publish.access import require_fit
from headwater.runner.publish.access_changes import AccessChanges, is_own
from headwater.sql.access.rules import without_seal
from headwater.sql.names import ObjectKind, Relation, Site
from headwater.warehouse.comments import carries_comments, comments_digest
from headwater.warehouse.state.tables import State
from headwater.warehouse.warehouse import Warehouse

Stages = list[tuple[Action, ...]]
"""In order. The actions of one stage are independent of each other."""


class Switch(Struct, frozen=True, kw_only=True):
    """What an environment is to show, or to show no longer."""

    environment: str
    publications: Sequence[Publication] = ()
    """Parents first."""
    removed: Sequence[str] = ()
    left: Sequence[Publication] = ()
    """What stood on this connection for models that are now published on another."""
    followers: Sequence[Switch] = ()
    """Other environments' views on this connection, which get prod's new grants and policies."""
    query_of: Callable[[str, Mapping[str, Relation]], str] = lambda _model, _moved: ""
    """A view's SQL once these of its parents have other names, with the values of environment variables concealed."""
    layout_of: Callable[[str], TableLayout] = lambda _model: PLAIN
    """How a staged table is partitioned and clustered."""


class _Name(Struct, frozen=True):
    """A published name that changes, with the version that it is to show."""

    relation: Relation
    new: Publication
    version: Version


def plan_switch(warehouse: Warehouse, site: Site, found: WarehouseState, state: State, to: Switch) -> Stages:
    """Return the actions of a switch on one connection, and write its records to `state`."""
    return _SwitchPlanner(warehouse, site, found, state, to).stages()


class _SwitchPlanner:
    def __init__(self, warehouse: Warehouse, site: Site, found: WarehouseState, state: State, to: Switch) -> None:
        self._session = warehouse.engines.session(site)
        self._site = site
        self._notify = warehouse.engines.notify
        self._traits = warehouse.engines.at(site).traits
        self._run = warehouse.ledger.run
        self._found = found
        self._records = found.records
        self._inventory = found.inventory
        self._state = state
        self._versions: dict[str, Version] = {}
        """The versions whose record this switch updates, by id."""
        self._access = AccessChanges(found, site, self._traits, state, self._versions)
        enforced = [self._access.as_far_as_enforced(new, warehouse.engines.notify) for new in to.publications]
        self._to = replace(to, publications=enforced)

    def stages(self) -> Stages:
        to, access = self._to, self._access
        vacated, forgotten = self._old_names()
        moves, views, described = self._changed_names()
        filled = {each.relation for each in (*moves, *views, *described)}
        remade = {each.new.model for each in (*moves, *views, *described)}
        sealed = access.seals(to.publications, remade)
        revokes, grants = access.permits(to.publications, to.removed, remade | sealed.keys(), vacated)
        refilled = set(map(self._inventory.key, filled))
        kinds: dict[str, ObjectKind] = {each.new.model: "view" for each in views}
        kinds |= {each.new.model: each.version.kind for each in moves}
        restrictions = access.restrictions(to.publications, to.removed, remade)
        # Or readers would find a view empty, for as long as its table is still sealed for its builders.
        early = tuple(each for each in restrictions if each.before.rows and not without_seal(each.guard).rows)
        stages: Stages = [
            revokes,
            *self._moves(moves),
            early,
            (
                *(self._show(each) for each in views if not each.new.guard.hides),
                *(Describe(each.relation, "view", each.new.comments) for each in described),
            ),
            (
                *(Drop(each.version.relation, each.version.kind) for each in moves if not self._can_move(each)),
                *(Drop(name, kind) for name, kind in vacated.items() if self._inventory.key(name) not in refilled),
            ),
            tuple(each for each in restrictions if each not in early),
            # After the other views, since a row policy may read what is published with it.
            tuple(self._show(each) for each in views if each.new.guard.hides),
            access.carried(self._session, kinds, to.publications, self._notify),
            tuple(sealed.values()),
            grants,
            tuple(self._describe_stored_objects()),
        ]
        replaced = (each.relation for each in (*moves, *views) if self._inventory.kind_of(each.relation))
        self._record(gone={*vacated, *forgotten, *replaced})
        return [stage for stage in stages if stage]

    def _changed_names(self) -> tuple[list[_Name], list[_Name], list[_Name]]:
        """Split the changed names into objects to rename, views to create, and views that only get new comments."""
        moves, views, described = list[_Name](), list[_Name](), list[_Name]()
        for new in self._to.publications:
            if new.relation is None or (version := self._version(new)).relation == new.relation:
                continue
            name, old = _Name(new.relation, new, version), self._found.own.get(new.model)
            was = self._found.version_of(old)
            is_same = old and was and (was.relation, old.relation) == (version.relation, new.relation)
            is_shown = old and is_same and self._found.stands(old)
            has_new_policy = old is not None and old.guard != new.guard and (old.guard.hides or new.guard.hides)
            if new.relation.is_function:
                views += [name] * (not is_shown or (old is not None and old.comments != new.comments))
            elif not version.versioned and version.environment == self._to.environment:
                moves.append(name)
            elif not is_shown or has_new_policy or self._inventory.kind_of(new.relation) != "view":
                views.append(name)
            elif old and old.comments != new.comments:
                # Where comments are part of a view's definition, or it has policies, it is made again for new ones.
                (described if self._traits.has_transactions and not new.guard.hides else views).append(name)
        return moves, views, described

    def _old_names(self) -> tuple[dict[Relation, ObjectKind], set[Relation]]:
        """Return the published names to give up on this connection, and those that only leave the records here.

        What someone else has put under a name since is not ours to drop, and history stays where it is.
        """
        to = self._to
        wanted = {each.model: each.relation for each in to.publications} | dict.fromkeys(to.removed)
        kept = {store.relation for store in self._records.stores.values() if store.is_irreplaceable}
        here, forgotten = {old.relation: old.kind for old in to.left if old.relation}, set()
        for model, relation in wanted.items():
            old = self._found.own.get(model)
            if old is None or old.relation is None or old.relation == relation:
                continue
            if not self._found.stands(old):
                # With a record of that name, clean-up would go on trying to drop it.
                if self._inventory.kind_of(old.relation) not in (None, old.kind):
                    forgotten.add(old.relation)
            elif not self._inventory.are_joined(old.relation.site, self._site):
                # It goes in a later part of this switch, or else by this intent.
                intent = Intent(site=old.relation.site, changes={}, stages=((Drop(old.relation, old.kind),),))
                self._state.leases.put({digest(old.relation): Lease(self._run, (), intent=intent)})
                forgotten.add(old.relation)
            elif old.relation not in kept:
                here[old.relation] = old.kind
        self._state.leases.remove([digest(old.relation) for old in to.left])
        return here, forgotten

    def _can_move(self, name: _Name) -> bool:
        """An engine without transactions may not rename views, so there a view is made again under its new name."""
        return name.version.kind == "table" or self._traits.has_transactions

    def _moves(self, moves: list[_Name]) -> Iterator[tuple[Action, ...]]:
        """Give stored objects their published names, and point the views that read them at those, parents first."""
        yield tuple(self._move(each) for each in moves if self._can_move(each))
        moved = {each.new.model: each.relation for each in moves}
        remade = {each.new.model for each in moves if not self._can_move(each)}
        for new in (each for each in self._to.publications if each.version) if moves else ():
            version = self._version(new)
            # A materialized view follows a rename by itself where renames are part of a transaction.
            is_rebound = version.holds_parents and (version.kind == "view" or not self._traits.has_transactions)
            if new.model in remade or (is_rebound and not moved.keys().isdisjoint(version.parents)):
                name, query = moved.get(new.model, version.relation), self._to.query_of(new.model, moved)
                yield (Show(name, version.kind, query, new.comments, version.relation),)
                definition = query if name.is_function else ""
                self._versions[version.id] = replace(
                    version, comments=comments_digest(new.comments), definition=definition
                )
        for each in moves:
            self._versions[each.version.id] = replace(self._version(each.new), relation=each.relation)
            if each.version.store and (store := self._state.stores.claim(each.version.store)):
                self._state.revise_store(store, relation=each.relation)

    def _move(self, name: _Name) -> Move:
        layout, version = self._to.layout_of(name.new.model), name.version
        return Move(version.relation, name.relation, layout.partition_by, layout.cluster_by, version.kind)

    def _show(self, name: _Name) -> Show:
        new, stored = name.new, name.version.relation
        if stored.is_function:
            return Show(name.relation, "view", self._version(new).definition, new.comments, stored)
        query = f"SELECT * FROM {self._session.qualify(stored)}"
        if new.guard.hides:
            require_fit(self._session, stored, new, before_publishing=True)
            query = self._session.access_control().select(stored, new.guard)
        return Show(name.relation, "view", self._session.for_readers(query, stored), new.comments, stored, new.guard)

    def _describe_stored_objects(self) -> Iterator[Describe]:
        """Bring the comments of stored objects up to date. Outside prod, only those of the environment's own."""
        for new in (each for each in self._to.publications if each.version):
            version, wanted = self._version(new), comments_digest(new.comments)
            if version.comments != wanted and is_own(self._found, replace(version, store=None)):
                self._versions[version.id] = replace(version, comments=wanted)
                if carries_comments(version, self._traits):
                    yield Describe(version.relation, version.kind, new.comments)

    def _version(self, publication: Publication) -> Version:
        id_ = publication.version or ""
        return self._versions.get(id_) or self._records.versions[id_]

    def _record(self, gone: set[Relation]) -> None:
        """Write the records. An object that stood under a name that is `gone` loses its record with it."""
        state, published = self._state, {each.version for each in self._to.publications}
        versions = self._records.versions.values()
        state.versions.remove([each.id for each in versions if each.relation in gone and each.id not in published])
        state.stores.remove([store.id for store in self._records.stores.values() if store.relation in gone])
        state.versions.put(self._versions)
        state.unpublish(self._to.environment, self._to.removed)
        state.publish(self._to.publications)
