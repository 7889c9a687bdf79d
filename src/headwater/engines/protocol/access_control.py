"""The grants, row policies and masks of an engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Protocol

from headwater.errors import Problem
from headwater.sql.access.rules import Guard
from headwater.sql.names import ObjectKind, Relation


class _Views(Protocol):
    """The part of a session that the defaults use."""

    def qualify(self, relation: Relation) -> str: ...
    def define(
        self, view: Relation, kind: ObjectKind, query: str, description: str | None, columns: Mapping[str, str]
    ) -> None: ...


class AccessControl(ABC):
    """Applies grants, row policies and masks.

    Policies are in the published view, or on the table behind it. Models read their parents unrestricted. A role's name
    is always quoted, whatever it holds.
    """

    def __init__(self, session: _Views) -> None:
        self._session = session

    @abstractmethod
    def unknown(self, roles: Collection[str]) -> list[str]:
        """Return the roles that do not exist, and so cannot be granted anything."""

    @abstractmethod
    def grant(self, name: Relation, kind: ObjectKind, roles: Collection[str], stored: Relation) -> None:
        """Let the roles read `name`, which is the `stored` object or a view of it."""

    @abstractmethod
    def revoke(self, name: Relation, kind: ObjectKind, roles: Collection[str]) -> None:
        """Take back the right to read. A role that is gone, or that had nothing, is no error."""

    def seal(self, stored: Relation) -> None:  # noqa: B027
        """Revoke what the engine granted on a new stored object by default, from all but its owner."""

    def carried_over(self, name: Relation, old: ObjectKind, new: ObjectKind, revoked: Collection[str]) -> list[str]:
        """Return the statements that give an object's tags and grants to one of another kind that takes its name.

        The `revoked` roles are left out. It is asked only of an engine without transactions, and raises if they cannot
        be passed on safely.
        """
        return []

    def authorize(self, schema: Relation, opened: Collection[Relation], closed: Collection[Relation]) -> None:
        """Let the `opened` views read a schema on behalf of those who may not, and the `closed` ones no longer.

        A relation without a name stands for a schema, with all its views. Called only if it `authorizes_views`.
        """
        raise NotImplementedError

    def problems(self, schemas: Collection[str]) -> list[Problem]:
        """Return warnings about rights that will not reach the readers of these schemas. It changes nothing."""
        return []

    def written_so_far(self) -> list[Relation]:
        """Return the lasting objects that the open transaction has written, on an engine whose functions can write."""
        return []

    def restrict(self, table: Relation, guard: Guard, before: Guard) -> None:  # noqa: B027
        """Put policies on a stored table in place of those that it has, where they belong there."""

    def sees_all_of(self, table: Relation) -> bool:
        """Tell whether this session still sees every row of a table that was restricted."""
        return True

    def select(self, stored: Relation, guard: Guard) -> str:
        """Return the query of the published view."""
        return f"SELECT * FROM {self._session.qualify(stored)}"

    def harden(self, view: Relation) -> None:  # noqa: B027
        """Secure a view that was made of `select`, in the transaction that made it."""

    def define(
        self, view: Relation, stored: Relation, guard: Guard, description: str | None, columns: Mapping[str, str]
    ) -> None:
        """Define a view as `Session.define` does, with its policies in force from the first moment."""
        self._session.define(view, "view", self.select(stored, guard), description, columns)
