"""Where records are kept, as text by kind and key."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from headwater.records import Changes
from headwater.sql.names import Relation


class StateBackend(ABC):
    """Reads and writes the records of one project."""

    def find(self, objects: Collection[Relation]) -> bool:
        """Whether the state is among these objects. One of a newer format is refused."""
        return True

    def install(self) -> None:  # noqa: B027
        """Create the state, or bring it up to today's format. Call it under the lock for schemas."""

    @abstractmethod
    def read(
        self, kind: str, keys: Collection[str] | None = None, mentioning: str | None = None
    ) -> Mapping[str, str]: ...

    def read_all(self, kinds: Sequence[str]) -> list[Mapping[str, str]]:
        return [self.read(kind) for kind in kinds]

    @abstractmethod
    def keys(self, kind: str) -> set[str]: ...

    @abstractmethod
    def write(self, changes: Changes, *, all_new: bool = False) -> None:
        """Add, replace or remove records. `all_new` vouches that none of the keys is there yet."""

    def update(self, kind: str, key: str, text: str) -> None:
        """Change a record that is there."""
        self.write({kind: {key: text}})

    def hold(self, kind: str, key: str) -> None:  # noqa: B027
        """Keep other transactions from changing a record until this one ends, where the backend can."""

    def compact(self) -> None:  # noqa: B027
        """Let go of what is outdated. Call it under the project's lock, while no other run is alive."""

    def transaction(self) -> AbstractContextManager[None]:
        """Makes several calls of `write` one, where a single call is not one already."""
        return nullcontext()


class Pending(StateBackend):
    """Collects changes for later, and reads as if they were made."""

    def __init__(self, beneath: StateBackend) -> None:
        self._beneath = beneath
        self.changes: Changes = {}

    def read(self, kind: str, keys: Collection[str] | None = None, mentioning: str | None = None) -> Mapping[str, str]:
        own = self.changes.get(kind, {})
        is_known = keys is not None and all(key in own for key in keys)
        found = {**({} if is_known else self._beneath.read(kind, keys, mentioning)), **own}
        return {
            key: text
            for key, text in found.items()
            if text is not None and (keys is None or key in keys) and (mentioning or "") in text
        }

    def read_all(self, kinds: Sequence[str]) -> list[Mapping[str, str]]:
        return [
            {key: text for key, text in {**found, **self.changes.get(kind, {})}.items() if text is not None}
            for kind, found in zip(kinds, self._beneath.read_all(kinds), strict=True)
        ]

    def keys(self, kind: str) -> set[str]:
        own = self.changes.get(kind, {})
        return {key for key in (*self._beneath.keys(kind), *own) if own.get(key, "") is not None}

    def write(self, changes: Changes, *, all_new: bool = False) -> None:
        for kind, records in changes.items():
            if records:
                self.changes.setdefault(kind, {}).update(records)
