"""What a built-in check is made of: its arguments, its other names, and a function that gives its test."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from headwater.checks.target import Target

TIMES = "rows found"
"""The column in which a `Search` that is `grouped` says how many rows each of its own stands for."""


class EachRow(Struct, frozen=True):
    """A condition that is true of a failing row. It is counted in the table's one scan."""

    fails: str


class Measure(Struct, frozen=True):
    """Aggregates, from the table's one scan unless they have a `source` of their own."""

    holds: str
    """NULL, for nothing to measure, passes."""
    found: str
    source: str | None = None


class Search(Struct, frozen=True):
    """A query for what fails."""

    query: str
    skip_if: str | None = None
    """An aggregate for the scan of the table. The query is skipped if it is true or NULL, as it would find nothing."""
    grouped: bool = False


class Verdict(Struct, frozen=True):
    """An answer from the table's columns alone."""

    holds: bool
    found: str


Test = EachRow | Measure | Search | Verdict


class Alias(Struct, frozen=True):
    """Another tool's name for a check, with what that tool takes for granted."""

    name: str
    presets: dict[str, Any] = {}
    mostly: float | None = None
    each_column: bool = False
    """Whether `columns` makes a check of each."""


class CheckDefinition(Struct, frozen=True):
    """One built-in check. `asserts`, `on_null` and `on_empty` are shown by `headwater check --list`."""

    name: str
    arguments: str
    """Separated by spaces. `a?` may be left out, and of `a|b` one or more are needed."""
    asserts: str
    test: Callable[[Target], Test]
    aliases: tuple[Alias | str, ...] = ()
    on_null: str = "passes"
    on_empty: Literal["passes", "fails", "counts as 0 rows", "makes no difference"] = "passes"
    counts_rows: bool = True
    """Whether single rows fail it, so that `mostly` means something."""
    rule: Callable[[dict[str, Any]], str | None] | None = None
    """Says what is wrong with arguments that are each fine alone."""

    @property
    def parameters(self) -> list[str]:
        return self.arguments.replace("|", " ").replace("?", "").split()

    @property
    def needed(self) -> list[list[str]]:
        return [group.split("|") for group in self.arguments.split() if not group.endswith("?")]

    @property
    def other_names(self) -> list[Alias]:
        return [Alias(alias) if isinstance(alias, str) else alias for alias in self.aliases]
