"""Looks columns up by name: in the exact spelling if there is one, and otherwise in any letter case."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, Mapping, ValuesView
from typing import Any, Protocol, TypeVar, overload


class _Named(Protocol):
    @property
    def name(self) -> str: ...


_Value = TypeVar("_Value", covariant=True)
_Default = TypeVar("_Default")
_Column = TypeVar("_Column", bound=_Named)


class ColumnMap(Mapping[str, _Value]):
    """A read-only mapping from column names, which keeps their order and spelling.

    `ColumnMap({"Id": "int"})["ID"]` is `"int"`. Of names that differ only in case, each finds itself, and any other
    spelling finds the last.
    """

    __slots__ = ("_spellings", "_values")

    def __init__(self, values: Mapping[str, _Value] | Iterable[tuple[str, _Value]] = ()) -> None:
        self._values = dict(values)
        self._spellings = {name.lower(): name for name in self._values}

    def spelling(self, name: str) -> str | None:
        """Return the name as the map spells it, or None if there is no such column."""
        return name if name in self._values else self._spellings.get(name.lower())

    @overload
    def get(self, name: str, /) -> _Value | None: ...
    @overload
    def get(self, name: str, /, default: _Default) -> _Value | _Default: ...
    def get(self, name: str, /, default: Any = None) -> Any:
        spelling = self.spelling(name)
        return default if spelling is None else self._values[spelling]

    def __getitem__(self, name: str) -> _Value:
        return self._values[self.spelling(name) or name]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name.lower() in self._spellings

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def items(self) -> ItemsView[str, _Value]:
        return self._values.items()

    def values(self) -> ValuesView[_Value]:
        return self._values.values()

    def __repr__(self) -> str:
        return f"ColumnMap({self._values!r})"


def by_name(columns: Iterable[_Column]) -> ColumnMap[_Column]:
    """Index anything that has a `name`, such as the columns of a table or of a node."""
    return ColumnMap({column.name: column for column in columns})


def spellings(names: Iterable[str]) -> ColumnMap[str]:
    """Map each name, in any letter case, to its own spelling. It also serves as a set that ignores case."""
    return ColumnMap({name: name for name in names})
