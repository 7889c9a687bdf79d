"""Makes an environment show other versions, all in the caller's one transaction."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from headwater.engines.protocol import Session
from headwater.planner.warehouse import Warehouse
from headwater.records import PROD, Inventory, Publication, Records, Version
from headwater.runner.comments import NO_COMMENTS, comments_digest, set_comments
from headwater.sql.names import ObjectKind, Relation
from headwater.state.tables import State


class Switch(Struct, frozen=True, kw_only=True):
    environment: str
    publications: Sequence[Publication] = ()
    """Parents first."""
    removed: Sequence[str] = ()
    view_query: Callable[[str, Mapping[str, Relation]], str | None] = lambda _model, _moved: None
    """A model's SQL with these parents under new names, if it is a view that reads one."""


def switch(session: Session, state: State, records: Records, inventory: Inventory, to: Switch) -> dict[str, Relation]:
    """Returns the models whose stored object itself took the published name."""
    return _Switching(session, state, records, inventory, to).carry_out()


class _Switching:
    def __init__(self, session: Session, state: State, records: Records, inventory: Inventory, to: Switch) -> None:
        self._session = session
        self._state = state
        self._records = records
        self._inventory = inventory
        self._to = to
        self._stands = Warehouse(records, inventory, to.environment).stands
        self._shown = records.publications.get(to.environment, {})
        self._versions: dict[str, Version] = {}
        """Those whose record changes."""
        self._vacated: dict[Relation, ObjectKind] = {}
        self._overwritten: set[Relation] = set()

    def carry_out(self) -> dict[str, Relation]:
        session, to = self._session, self._to
        self._vacate_old_names()
        session.hold(self._vacated | self._changing())
        moves, views = [], []
        for new in (each for each in to.publications if each.relation):
            assert new.relation is not None
            version, old, there = self._version(new), self._shown.get(new.model), self._inventory.kind_of(new.relation)
            if version.relation == new.relation:
                continue
            if not version.versioned and version.environment == to.environment:
                moves.append(new)
            elif (
                there == "view"
                and old
                and self._stands(old)
                and (old.version, old.relation) == (new.version, new.relation)
            ):
                if old.comments != new.comments:
                    set_comments(session, new.relation, "view", new.comments, is_new=False)
                continue
            elif (
                there == "view"
                and not self._is_vacated(new.relation)
                and session.repoint(new.relation, self._select(new))
            ):
                self._overwritten.add(new.relation)
                had_none = old is not None and old.comments == NO_COMMENTS
                set_comments(session, new.relation, "view", new.comments, is_new=had_none)
                continue
            else:
                views.append(new)
            if there and not self._is_vacated(new.relation):
                self._vacated[new.relation] = there
        with session.replacing(self._vacated, self._disposable()):
            moved = self._move(moves)
            for new in views:
                assert new.relation is not None
                session.create(new.relation, "view", self._select(new))
                set_comments(session, new.relation, "view", new.comments, is_new=True)
        self._describe_stored_objects()
        self._record()
        return moved

    def _changing(self) -> dict[Relation, ObjectKind]:
        """What stands under a name that is to show another version."""
        return {
            new.relation: there
            for new in self._to.publications
            if new.relation and (there := self._inventory.kind_of(new.relation))
            if new.model not in self._shown or self._shown[new.model].version != new.version
        }

    def _version(self, publication: Publication) -> Version:
        assert publication.version is not None
        return self._versions.get(publication.version) or self._records.versions[publication.version]

    def _select(self, publication: Publication) -> str:
        return f"SELECT * FROM {self._session.qualify(self._version(publication).relation)}"

    def _is_vacated(self, relation: Relation) -> bool:
        folded = not self._inventory.case_sensitive and any(
            each.folded() == relation.folded() for each in self._vacated
        )
        return folded or relation in self._vacated

    def _vacate_old_names(self) -> None:
        """What someone else has put under a name since is not ours to drop, and history stays where it is."""
        wanted = {each.model: each.relation for each in self._to.publications} | dict.fromkeys(self._to.removed)
        history = {store.relation for store in self._records.stores.values() if store.history}
        for model, relation in wanted.items():
            old = self._shown.get(model)
            if old is None or old.relation is None or old.relation == relation or old.relation in history:
                continue
            if self._stands(old):
                self._vacated[old.relation] = old.kind

    def _disposable(self) -> Callable[[Relation], bool]:
        """Stored views, and other environments' views of what goes. A run there notices, and makes them again."""
        relations = {version.relation for version in self._records.versions.values() if version.versioned}
        for environment, publications in self._records.publications.items():
            if environment not in (PROD, self._to.environment):
                relations.update(each.relation for each in publications.values() if each.relation)
        return relations.__contains__

    def _move(self, publications: list[Publication]) -> dict[str, Relation]:
        moved = {}
        for new in publications:
            version = self._version(new)
            assert new.relation is not None
            self._session.move(version.relation, version.kind, new.relation)
            self._versions[version.id] = replace(version, relation=new.relation)
            moved[new.model] = new.relation
            if version.store and (store := self._state.stores.claim(version.store)):
                self._state.revise_store(store, relation=new.relation)
        # Some engines bind a view to the names of its parents, which were the staged ones.
        for new in self._to.publications if moved else ():
            if new.version and (query := self._to.view_query(new.model, moved)):
                version = self._version(new)
                self._session.repoint(version.relation, query)
                self._versions[version.id] = replace(version, comments="")
        return moved

    def _describe_stored_objects(self) -> None:
        """Outside prod, only those that the environment has to itself."""
        environment, prod = self._to.environment, self._records.publications.get(PROD, {})
        for new in (each for each in self._to.publications if each.version):
            version, wanted = self._version(new), comments_digest(new.comments)
            in_prod = new.model in prod and prod[new.model].version == version.id
            if version.comments != wanted and (
                environment == PROD or (version.environment == environment and not in_prod)
            ):
                set_comments(self._session, version.relation, version.kind, new.comments, is_new=False)
                self._versions[version.id] = replace(version, comments=wanted)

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
