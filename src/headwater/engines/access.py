"""What Headwater asks of an engine that can say who reads what. A role's name is always a name, whatever it holds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from headwater.sql.access.rules import Guard
from headwater.sql.names import ObjectKind, Relation

if TYPE_CHECKING:
    from headwater.engines.protocol import Session


class AccessControl(ABC):
    """Policies are in the published view, or on the table behind it. Models read their parents past both."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @abstractmethod
    def unknown(self, roles: Collection[str]) -> list[str]:
        """Those that cannot be given anything."""

    @abstractmethod
    def grant(self, name: Relation, kind: ObjectKind, roles: Collection[str], stored: Relation) -> None:
        """Let them read what has this name, which is or shows the `stored` object."""

    @abstractmethod
    def revoke(self, name: Relation, kind: ObjectKind, roles: Collection[str]) -> None:
        """A role that is gone, or that had nothing, is no error."""

    def seal(self, stored: Relation) -> None:  # noqa: B027
        """Take back from everyone else what the engine gave them of an object by default."""

    def written_so_far(self) -> list[Relation]:
        """Return the lasting objects that the open transaction has written, on an engine whose functions can write."""
        return []

    def restrict(self, table: Relation, guard: Guard, before: Guard) -> None:  # noqa: B027
        """Put policies on a stored table in place of those that it has, where they belong there."""

    def sees_all_of(self, table: Relation) -> bool:
        """Whether this session is past the policies of a table that was restricted."""
        return True

    def select(self, stored: Relation, guard: Guard) -> str:
        """The query of the published view."""
        return f"SELECT * FROM {self._session.qualify(stored)}"

    def harden(self, view: Relation) -> None:  # noqa: B027
        """In the transaction that made a view of `select`."""

    def define(
        self, view: Relation, stored: Relation, guard: Guard, description: str | None, columns: Mapping[str, str]
    ) -> None:
        """As `Session.define`, with the policies in force from its first moment."""
        self._session.define(view, "view", self.select(stored, guard), description, columns)
