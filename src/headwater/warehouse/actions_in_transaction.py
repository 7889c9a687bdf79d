"""Carries out the actions of a switch inside the open transaction, on an engine that can undo changes of objects.

A view is re-pointed in place where its columns allow, which keeps its grants and the views that depend on it. All other
names that change hands are freed and filled in one go, so that the engine can carry those dependants over.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import groupby

from headwater.engines.protocol import Session
from headwater.project.secrets.hide import reveal
from headwater.records import Action, Describe, Drop, Move, Show
from headwater.sql.names import ObjectKind, Relation
from headwater.warehouse.actions import KindOf, apply_to_existing
from headwater.warehouse.comments import set_comments


class TransactionRunner:
    """Runs actions one after another on the session that holds the transaction."""

    def __init__(
        self,
        session: Session,
        environment: Mapping[str, str],
        kind_of: KindOf,
        *,
        disposable: Callable[[], Callable[[Relation], bool]],
        uncommented: Collection[Relation],
    ) -> None:
        """`disposable` gives the test for views that may be dropped if they cannot be carried over.

        The published views that are known to be `uncommented` are spared a look for comments to remove.
        """
        self._session = session
        self._environment = environment
        self._kind_of = kind_of
        self._disposable = disposable
        self._uncommented = uncommented

    def run(self, stages: Iterable[Sequence[Action]]) -> None:
        everything = [action for stage in stages for action in stage]
        for swaps_names, actions in groupby((each for each in everything if not _comes_last(each)), _swaps_names):
            if swaps_names:
                self._swap(list(actions))
                continue
            for action in actions:
                if isinstance(action, Show):
                    self._swap([action])
                    if action.guard.rows:
                        self._session.access_control().harden(action.view)
                else:
                    apply_to_existing(self._session, action)
        # Last, since an engine may look for the tables in a function's body when it is created.
        for action in filter(_comes_last, everything):
            if isinstance(action, Show):
                self._show_function(action)
            elif isinstance(action, Drop):
                self._session.drop(action.relation, "view")

    def _show_function(self, show: Show) -> None:
        if statement := reveal(show.query, self._environment):
            self._session.define_function(show.view, statement, show.comments.description)
        else:
            self._session.drop(show.view, "view")

    def _swap(self, actions: Sequence[Action]) -> None:
        session, moves = self._session, [each for each in actions if isinstance(each, Move)]
        moved = {each.table for each in moves}
        shows = [each for each in actions if isinstance(each, Show)]
        # These are stored views of a parent that moves, and not published views of a version.
        rebound = [each for each in shows if each.view == each.needs or each.view in moved]
        views = [each for each in shows if each.view != each.needs and each.view not in moved]
        dropped = {each.relation: each.kind for each in actions if isinstance(each, Drop)}
        for move in (each for each in moves if each.kind != "view"):
            session.require_visible(move.staged)
        if held := dropped | self._standing([*moved, *(each.view for each in views)]):
            session.hold(held)

        created = self._repoint(views)
        freed = dropped | self._standing([*moved, *(each.view for each in created)])
        if freed or moves or created:
            with session.replacing(freed, self._disposable()):
                for move in moves:
                    session.move(move.staged, move.kind, move.table)
                for show in rebound:
                    if show.view.is_function:
                        self._show_function(show)
                        continue
                    session.repoint(show.view, reveal(show.query, self._environment) or "")
                    set_comments(session, show.view, "view", show.comments, is_new=False)
                session.create_views({show.view: show.query for show in created})
                for show in created:
                    set_comments(session, show.view, "view", show.comments, is_new=True)
        for action in (each for each in actions if isinstance(each, Describe)):
            apply_to_existing(session, action)

    def _repoint(self, shows: Sequence[Show]) -> list[Show]:
        """Give existing views their new queries in place, where their columns allow that. Returns the other shows."""
        done = self._session.repoint_views(
            {each.view: each.query for each in shows if self._kind_of(each.view) == "view"}
        )
        for show in (each for each in shows if each.view in done):
            set_comments(self._session, show.view, "view", show.comments, is_new=show.view in self._uncommented)
        return [each for each in shows if each.view not in done]

    def _standing(self, names: Iterable[Relation]) -> dict[Relation, ObjectKind]:
        return {name: kind for name in sorted(names) if (kind := self._kind_of(name))}


def _comes_last(action: Action) -> bool:
    """Tell whether it is of a published function. A stored one follows its tables before its callers are looked at."""
    if isinstance(action, Show):
        return action.view.is_function and action.view != action.needs
    return isinstance(action, Drop) and action.relation.is_function


def _swaps_names(action: Action) -> bool:
    """Whether an action belongs to the one swap of names. A view with policies may read the others, so it waits."""
    return isinstance(action, Move | Drop | Describe) or (isinstance(action, Show) and not action.guard.hides)
