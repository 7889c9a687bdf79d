"""Nests a flat list of tokens by its brackets. The formatter and the SQLMesh importer each bring their own tokens."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

from headwater.sql.text import SqlError

_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_BRACKETS_AND_CASE = {**_BRACKETS, "case": "end"}


class _Token(Protocol):
    @property
    def text(self) -> str: ...
    @property
    def word(self) -> str: ...
    @property
    def start(self) -> int: ...


_Leaf = TypeVar("_Leaf", bound=_Token)
_Group = TypeVar("_Group")


class TooDeepError(SqlError):
    """The brackets match, but are nested deeper than the limit."""


def nest(
    tokens: Iterable[_Leaf],
    group: Callable[[_Leaf, list[_Leaf | _Group], _Leaf], _Group],
    max_depth: int,
    *,
    pairs_case: bool = False,
) -> list[_Leaf | _Group]:
    """Replace each pair of brackets by `group(opening, inside, closing)`. Raise SqlError if one has no partner.

    With `pairs_case`, CASE and END are a pair too. A CASE without an END is no error, since it may be a name.
    """
    closers = _BRACKETS_AND_CASE if pairs_case else _BRACKETS
    levels: list[list[_Leaf | _Group]] = [[]]
    openings: list[_Leaf] = []

    def drop_open_cases() -> None:
        while openings and openings[-1].word == "case":
            inside = levels.pop()
            levels[-1] += [openings.pop(), *inside]

    for token in tokens:
        word = token.word
        if word in (")", "]", "}", ";"):
            drop_open_cases()
        if word in closers:
            if len(openings) >= max_depth:
                raise TooDeepError(f"the SQL is nested deeper than the limit of {max_depth} levels", _span(token))
            openings.append(token)
            levels.append([])
        elif openings and word == closers[openings[-1].word]:
            inside = levels.pop()
            levels[-1].append(group(openings.pop(), inside, token))
        elif word in (")", "]", "}"):
            raise SqlError(f"this `{token.text}` closes nothing", _span(token))
        else:
            levels[-1].append(token)
    drop_open_cases()
    if openings:
        raise SqlError(f"this `{openings[-1].text}` is never closed", _span(openings[-1]))
    return levels[0]


def _span(token: _Token) -> tuple[int, int]:
    return token.start, token.start + len(token.text)
