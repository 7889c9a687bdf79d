"""What has to change on one connection for an environment to show other versions, and the records of that."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from headwater.digests import digest
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import (
    PROD,
    Comments,
    Drop,
    Intent,
    Inventory,
    Lease,
    Permit,
    Publication,
    Records,
    Restrict,
    Store,
    Version,
)
from headwater.sql.access.rules import OPEN, Guard
from headwater.sql.names import ObjectKind, Relation, Site
from headwater.warehouse.comments import carries_comments, comments_digest
from headwater.warehouse.state.ledger import Transaction
from headwater.warehouse.warehouse import Warehouse


class Switch(Struct, frozen=True, kw_only=True):
    environment: str
    publications: Sequence[Publication] = ()
    """Parents first."""
    removed: Sequence[str] = ()
    left: Sequence[Publication] = ()
    """What stood on this connection for models that are now published on another."""
    followers: Sequence[Switch] = ()
    """Other environments' views on this connection, which get prod's new guards."""
    query_of: Callable[[str], str] = str
    """The SQL that a view was staged with, with the values of environment variables concealed."""
    layout_of: Callable[[str], tuple[tuple[str, ...], tuple[str, ...]]] = lambda _model: ((), ())
    """A staged table's `partition_by` and `cluster_by`."""


class Switching(ABC):
    def __init__(
        self, place: Warehouse, site: Site, change: Transaction, records: Records, inventory: Inventory, to: Switch
    ) -> None:
        self._session = place.engines.session(site)
        self._site = site
        self._traits = place.engines.at(site).traits
        self._environment = place.environment
        self._change = change
        self._state = change.state
        self._records = records
        self._inventory = inventory
        self._run = place.ledger.run
        self._notify = place.engines.notify
        self._to = to
        self._stands = WarehouseState(records, inventory, to.environment).stands
        self._shown = records.publications.get(to.environment, {})
        self._versions: dict[str, Version] = {}
        """Those whose record changes."""
        self._vacated: dict[Relation, ObjectKind] = {}
        self._overwritten: set[Relation] = set()

    def carry_out(self) -> dict[str, Relation]:
        if self._traits.restricts_tables:
            self._to = replace(self._to, publications=list(map(self._as_far_as_enforced, self._to.publications)))
        self._vacate_old_names()
        moves, views, described = [], [], []
        for new in (each for each in self._to.publications if each.relation):
            assert new.relation is not None
            version, old = self._version(new), self._shown.get(new.model)
            is_shown = old and self._stands(old) and (old.version, old.relation) == (new.version, new.relation)
            is_guarded_anew = old is not None and old.guard != new.guard and (old.guard.hides or new.guard.hides)
            if version.relation == new.relation:
                continue
            if not version.versioned and version.environment == self._to.environment:
                moves.append(new)
            elif not is_shown or is_guarded_anew or self._inventory.kind_of(new.relation) != "view":
                views.append(new)
            elif old and old.comments != new.comments:
                described.append(new)
        remade = {new.model for new in (*moves, *views, *described)}
        sealed = [new for new in self._to.publications if self._is_due_for_seal(new, is_remade=new.model in remade)]
        bare = remade | {new.model for new in sealed}
        permits = [
            permit for new in self._to.publications if (permit := self._permit(new, is_remade=new.model in bare))
        ]
        # Readers go before a policy does, and come after.
        self._do(*(replace(each, granted=()) for each in permits if each.revoked), *self._revoked_from_history())
        self._change_objects(moves, *([new for new in each if not new.guard.hides] for each in (views, described)))
        self._do(*self._restrictions(remade))
        # Last, since a predicate may read what is published with it.
        self._show_guarded([new for new in (*views, *described) if new.guard.hides])
        self._do(*(Restrict(new.relation, new.guard, OPEN, new.relation) for new in sealed if new.relation))
        self._do(*(replace(each, revoked=()) for each in permits if each.granted))
        self._describe_stored_objects()
        self._record()
        return {new.model: new.relation for new in moves if new.relation}

    @abstractmethod
    def _change_objects(self, moves: list[Publication], views: list[Publication], described: list[Publication]) -> None:
        """Those whose stored object takes the name, those that get a view of it, and those with only new comments."""

    @abstractmethod
    def _show_guarded(self, views: list[Publication]) -> None: ...

    @abstractmethod
    def _describe(self, objects: Sequence[tuple[Version, Comments]]) -> None: ...

    @abstractmethod
    def _do(self, *actions: Permit | Restrict) -> None: ...

    def _is_due_for_seal(self, new: Publication, *, is_remade: bool) -> bool:
        """Whether default privileges may have opened a published name that shows what a policy upstream hides."""
        if new.relation is None or not new.guard.behind_policy or self._traits.restricts_tables:
            return False
        old = self._shown.get(new.model)
        return is_remade or old is None or not old.guard.behind_policy

    def _permit(self, new: Publication, *, is_remade: bool) -> Permit | None:
        old = self._shown.get(new.model)
        had = old.guard.readers if old and old.relation == new.relation and self._stands(old) else ()
        granted = tuple(role for role in new.guard.readers if is_remade or role not in had)
        revoked = tuple(role for role in had if role not in new.guard.readers)
        if new.relation is None or not (granted or revoked):
            return None
        version = self._version(new)
        stands_there_itself = not version.versioned and version.environment == new.environment
        stored = new.relation if stands_there_itself else version.relation
        return Permit(new.relation, old.kind if old and revoked and not granted else new.kind, stored, granted, revoked)

    def _revoked_from_history(self) -> Iterator[Permit]:
        """A table that keeps history under its own name stays when its model goes, but not for its readers."""
        for old in (self._shown[model] for model in self._to.removed if model in self._shown):
            if old.relation and old.guard.readers and old.relation not in self._vacated and self._stands(old):
                yield Permit(old.relation, old.kind, old.relation, revoked=old.guard.readers)

    def _as_far_as_enforced(self, new: Publication) -> Publication:
        """Where policies go on the stored table and that is another environment's, nobody is let in without them."""
        version = self._version(new) if new.version and new.guard.hides and new.guard.readers else None
        policies = new.guard.policies
        if version is None or self._is_own(version):
            return new
        if self._records.stores.get(version.store or "", version).guard == policies:
            return new
        self._notify(f"{new.relation} is granted to nobody, as it shows prod's table, which lacks its policies")
        return replace(new, guard=replace(new.guard, readers=()))

    def _restrictions(self, remade: set[str]) -> Iterator[Restrict]:
        """Outside prod, only on what the environment has to itself."""
        guarded = [
            new
            for new in self._to.publications
            if (new.relation if self._traits.restricts_tables else new.version and new.guard.is_sealed)
        ]
        versions: dict[str, list[Version]] = {}
        for version in self._records.versions.values() if guarded else ():
            for key in filter(None, (version.model, version.store)):
                versions.setdefault(key, []).append(version)
        for new in guarded:
            policies, old = new.guard.policies, self._shown.get(new.model)
            # Those of its store may be from before it was renamed.
            kept = (each for key in (new.model, self._version(new).store or "") for each in versions.get(key, ()))
            for version in filter(self._is_own, {each.id: each for each in kept}.values()):
                store = self._records.stores.get(version.store or "")
                table = store or version
                is_due = table.guard != policies or (policies.hides and new.model in remade)
                if self._traits.restricts_tables and version.id == new.version and is_due:
                    yield Restrict(table.relation, policies, table.guard, new.relation or table.relation)
                    self._note_restriction(table, policies)
                elif not self._traits.restricts_tables and not (old and old.guard.is_sealed):
                    stored = {version.relation, table.relation} - {new.relation}
                    here = (each for each in sorted(stored) if self._inventory.are_joined(each.site, self._site))
                    yield from (
                        Restrict(each, new.guard, OPEN, new.relation or each)
                        for each in here
                        if self._inventory.kind_of(each)
                    )

    def _note_restriction(self, table: Version | Store, policies: Guard) -> None:
        if isinstance(table, Version):
            self._versions[table.id] = replace(self._versions.get(table.id, table), guard=policies)
        elif store := self._state.stores.claim(table.id):
            self._state.revise_store(store, guard=policies)

    def _is_own(self, version: Version) -> bool:
        environment = self._to.environment
        in_prod = self._records.publications.get(PROD, {}).get(version.model)
        store = self._records.stores.get(version.store or "")
        is_shared = (in_prod and in_prod.version == version.id) or (store and store.environment != environment)
        return environment == PROD or (version.environment == environment and not is_shared)

    def _version(self, publication: Publication) -> Version:
        assert publication.version is not None
        return self._versions.get(publication.version) or self._records.versions[publication.version]

    def _select(self, publication: Publication) -> str:
        stored = self._version(publication).relation
        if publication.guard.hides:
            return self._session.access_control().select(stored, publication.guard)
        return f"SELECT * FROM {self._session.qualify(stored)}"

    def _taken(self, *publications: Publication) -> dict[Relation, ObjectKind]:
        """What stands under their names."""
        names = (each.relation for each in publications if each.relation)
        return {name: kind for name in names if (kind := self._inventory.kind_of(name))}

    def _is_vacated(self, relation: Relation) -> bool:
        return self._inventory.key(relation) in map(self._inventory.key, self._vacated)

    def _vacate_old_names(self) -> None:
        """What someone else has put under a name since is not ours to drop, and history stays where it is."""
        wanted = {each.model: each.relation for each in self._to.publications} | dict.fromkeys(self._to.removed)
        history = {store.relation for store in self._records.stores.values() if store.is_irreplaceable}
        for model, relation in wanted.items():
            old = self._shown.get(model)
            if old is None or old.relation is None or old.relation == relation or not self._stands(old):
                continue
            if not self._inventory.are_joined(old.relation.site, self._site):
                # It goes in a later part, or else by this intent.
                intent = Intent(site=old.relation.site, changes={}, stages=((Drop(old.relation, old.kind),),))
                self._state.leases.put({digest(old.relation): Lease(self._run, (), intent=intent)})
                self._overwritten.add(old.relation)
            elif old.relation not in history:
                self._vacated[old.relation] = old.kind
        self._vacated |= {old.relation: old.kind for old in self._to.left if old.relation}
        self._state.leases.remove([digest(old.relation) for old in self._to.left])

    def _note_move(self, new: Publication) -> None:
        version = self._version(new)
        self._versions[version.id] = replace(version, relation=new.relation)
        if version.store and (store := self._state.stores.claim(version.store)):
            self._state.revise_store(store, relation=new.relation)

    def _readers_of(self, moved: set[str]) -> list[Publication]:
        """Some engines bind a view to the names of its parents, which were the staged ones."""
        stored = (each for each in self._to.publications if each.version) if moved else ()
        return [new for new in stored if self._version(new).holds_parents and moved & self._version(new).parents.keys()]

    def _query_after(self, moves: Sequence[Publication], reader: Publication) -> str:
        query, qualify = self._to.query_of(reader.model), self._session.qualify
        for new in moves:
            assert new.relation is not None
            query = query.replace(qualify(self._records.versions[new.version or ""].relation), qualify(new.relation))
        return query

    def _describe_stored_objects(self) -> None:
        """Outside prod, only those that the environment has to itself."""
        environment, prod = self._to.environment, self._records.publications.get(PROD, {})
        outdated = []
        for new in (each for each in self._to.publications if each.version):
            version, wanted = self._version(new), comments_digest(new.comments)
            in_prod = new.model in prod and prod[new.model].version == version.id
            if version.comments != wanted and (
                environment == PROD or (version.environment == environment and not in_prod)
            ):
                outdated.append((version, new.comments))
                self._versions[version.id] = replace(version, comments=wanted)
        self._describe([each for each in outdated if carries_comments(each[0], self._traits)])

    def _record(self) -> None:
        """An object that stood under a published name is gone with it, and so is its record."""
        gone = {*self._vacated, *self._overwritten}
        published = {each.version for each in self._to.publications}
        versions = [v for v in self._records.versions.values() if v.relation in gone and v.id not in published]
        self._state.versions.remove([version.id for version in versions])
        self._state.stores.remove([store.id for store in self._records.stores.values() if store.relation in gone])
        self._state.versions.put(self._versions)
        self._state.unpublish(self._to.environment, self._to.removed)
        self._state.publish(self._to.publications)
