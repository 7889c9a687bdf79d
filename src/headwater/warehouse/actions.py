"""Carries out an intent's actions on an engine without transactions: the first time, or again after a kill."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec.structs import replace

from headwater.engines.protocol import ConnectionLostError, EngineError, Session, TableLayout
from headwater.project.secrets.hide import reveal
from headwater.records import Action, Carry, Changes, Describe, Drop, Intent, Move, Permit, Publication, Restrict, Show
from headwater.sql.access.rules import Guard
from headwater.sql.names import ObjectKind, Relation
from headwater.warehouse.comments import set_comments
from headwater.warehouse.connections import Engines
from headwater.warehouse.state.tables import State
from headwater.warehouse.unfinished import is_a_write, with_guards, without_moves_to

_LOOKED_UP_SINGLY = 3

KindOf = Callable[[Relation], ObjectKind | None]


class ActionRunner:
    """Runs an intent's stages in order, and the actions of each at the same time.

    An action that the engine refuses is given up, and with it all that follows for that published name. Only a write
    whose table may not be as it was is left as an intent, since its working copy may hold the only rows.
    """

    def __init__(
        self, engines: Engines, environment: Mapping[str, str], state: State, kind_of: KindOf, *, again: bool
    ) -> None:
        """`kind_of` tells what is under a name. Unless this is done `again`, it need not know what the run has made."""
        self._engines = engines
        self._environment = environment
        self._kind_of = kind_of
        self._again = again
        self._names: dict[Relation, list[str]] = {}
        self._unchanged: set[Relation] = set()
        self._ungranted: set[Relation] = set()
        self._refusals: list[EngineError] = []
        self._state = state
        self._is_a_write = False
        self._unrestricted: dict[Relation, Guard] = {}
        """The policies that are still on tables which did not get their new ones."""
        self._unmoved: list[Move] = []

    @property
    def discarded(self) -> list[Relation]:
        """The working copies that are given up. Drop them after the intent, or a replay would take them for moved."""
        return [move.staged for move in self._unmoved if self._is_a_write]

    def perform(self, session: Session, intent: Intent) -> tuple[Changes, list[EngineError]]:
        """Returns those of the intent's changes that hold, and what the engine refused."""

        def on_another_session(action: Action) -> None:
            with self._engines.borrowed(intent.site) as other:
                self._attempt(other, action)

        self._is_a_write = is_a_write(intent)
        for stage in intent.stages:
            self._look_up_columns(session, stage)
            if len(stage) == 1:
                self._attempt(session, stage[0])
            else:
                with ThreadPoolExecutor(self._engines.at(intent.site).threads) as pool:
                    list(pool.map(on_another_session, stage))
        return self._as_done(intent.changes), self._refusals

    def _as_done(self, changes: Changes) -> Changes:
        if self.discarded:
            return {}
        if self._unmoved:
            changes = without_moves_to(changes, {move.table for move in self._unmoved}, self._state)
        if self._unrestricted:
            changes = with_guards(changes, self._unrestricted)
        publications = dict(changes.get("publications", {}))
        for key, text in list(publications.items()) if self._refusals else ():
            new = msgspec.json.decode(text or "null", type=Publication | None)
            if new and new.relation in self._unchanged:
                del publications[key]
            elif new and new.relation in self._ungranted:
                publications[key] = msgspec.json.encode(replace(new, guard=replace(new.guard, readers=()))).decode()
        return {**changes, "publications": publications}

    def _look_up_columns(self, session: Session, stage: Sequence[Action]) -> None:
        """Look up the columns of many views at once, as one that describes its columns has to list them all."""
        described = [each.needs for each in stage if isinstance(each, Show) and each.comments.columns]
        described = [each for each in described if not each.is_function]
        self._names = {}
        for site in {each.site for each in described} if len(described) > _LOOKED_UP_SINGLY else ():
            try:
                found = session.columns_of([each for each in described if each.site == site])
            except ConnectionLostError:
                raise
            except EngineError:
                # Each view then looks its own up.
                continue
            for relation, columns in found.items():
                self._names[site.relation(relation.schema, relation.name).folded()] = [each.name for each in columns]

    def _attempt(self, session: Session, action: Action) -> None:
        name = _name_of(action)
        if isinstance(action, Restrict):
            self._unrestricted[action.stored] = action.before
        try:
            if name not in self._unchanged:
                self._one(session, action)
                if isinstance(action, Restrict):
                    self._unrestricted.pop(action.stored, None)
        except ConnectionLostError:
            raise
        except EngineError as failure:
            if isinstance(action, Move):
                if self._has_moved(session, action, failure):
                    # The run then keeps its lease, by which a later one finds the working copy and drops it.
                    message = f"its rows were written, and a step after that was refused: {failure.message}"
                    self._refusals.append(EngineError(message, hint=failure.hint))
                    return
                self._unmoved.append(action)
            self._refusals.append(EngineError(f"{name}: {failure.message}", hint=failure.hint))
            if isinstance(action, Permit) and action.granted:
                self._ungranted.add(name)
            elif not isinstance(action, Carry | Describe | Drop):
                self._unchanged.add(name)

    def _has_moved(self, session: Session, move: Move, failure: EngineError) -> bool:
        """Tell whether a write took effect before it failed, or in an earlier attempt. Raises `failure` if in doubt.

        A table that was to be published keeps its record, so the next run publishes or builds it again in any case.
        """
        try:
            return self._is_a_write and _contents(session, move.table) == _contents(session, move.staged)
        except ConnectionLostError:
            raise
        except EngineError:
            raise failure from None

    def _one(self, session: Session, action: Action) -> None:
        match action:
            case Move(staged, table) if self._is_there(staged):
                self._make_room(session, table, "table")
                session.put_in_place(staged, table, TableLayout(action.partition_by, action.cluster_by))
            case Show() if self._is_there(action.needs):
                self._show(session, action)
            case Restrict(stored) | Permit(stored=stored) | Describe(stored) if self._is_there(stored):
                apply_to_existing(session, action)
            case Carry(statements=statements):
                for statement in statements:
                    session.execute(statement)
            case Drop(relation, kind) if not self._again or self._kind_of(relation) == kind:
                session.drop(relation, kind)

    def _show(self, session: Session, show: Show) -> None:
        """Make or replace a view. One whose secrets have changed since is dropped, so that the next run builds it."""
        query = reveal(show.query, self._environment)
        self._make_room(session, show.view, show.kind)
        columns = {name.lower(): text for name, text in show.comments.columns.items()}
        if query is None:
            session.drop(show.view, show.kind)
        elif show.view.is_function:
            session.define_function(show.view, query, show.comments.description)
        elif show.guard.hides:
            session.access_control().define(show.view, show.needs, show.guard, show.comments.description, columns)
        elif columns and (names := self._names.get(show.needs.folded())):
            texts = {name: columns.get(name.lower()) for name in names}
            session.define_knowing(show.view, show.kind, query, show.comments.description, texts)
        else:
            session.define(show.view, show.kind, query, show.comments.description, columns)

    def _is_there(self, relation: Relation) -> bool:
        return not self._again or self._kind_of(relation) is not None

    def _make_room(self, session: Session, name: Relation, kind: ObjectKind) -> None:
        if (there := self._kind_of(name)) and there != kind:
            session.drop(name, there)


def apply_to_existing(session: Session, action: Action) -> None:
    """Carry out an action that sets an object's policies, grants or comments."""
    match action:
        case Restrict(stored, guard, before):
            if guard.is_sealed:
                session.access_control().seal(stored)
            session.access_control().restrict(stored, guard, before)
        case Permit(name, kind, stored):
            session.access_control().revoke(name, kind, action.revoked)
            session.access_control().grant(name, kind, action.granted, stored)
        case Describe(relation, kind, comments):
            set_comments(session, relation, kind, comments, is_new=False)


def _contents(session: Session, table: Relation) -> object:
    """Return a value that is the same for two tables with the same columns and rows."""
    session.refresh(table)
    columns = session.columns(table)
    hashed = session.row_hash({session.quote(column.name): column.type for column in columns})
    rows = f"{session.qualify(table)} AS headwater_stored"
    return columns, session.query(f"SELECT count(*), {session.sum_of(hashed)} FROM {rows}").rows


def _name_of(action: Action) -> Relation:
    match action:
        case Move():
            return action.table
        case Show() | Restrict():
            return action.view
        case Permit():
            return action.name
    return action.relation
