"""What the compiler asks of an engine, and what it keeps of the answers. Headwater has no type system of its own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct

from headwater.compiler.inline_functions import Inlined
from headwater.compiler.names import Catalog
from headwater.errors import Problem
from headwater.project.model import Model
from headwater.sql.names import Site

Types = dict[str, str]
"""Columns in order, each with its type. Both are spelled as the engine stores them."""


class Typing(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What is known of the types of one table."""

    types: Types = {}
    untyped: tuple[str, ...] = ()
    """The other columns. `*` stands for those whose names are not known either."""
    is_approximate: bool = False
    """Whether some of the types came from another engine, and may be stored otherwise."""
    problems: tuple[Problem, ...] = ()
    inlined: Inlined | None = None
    """For a function, what stands for its calls."""
    unchecked: str = ""
    """Why the engine has not passed the model, if it has not refused it either."""


class RefusedError(Exception):
    """The engine says that the SQL is wrong."""

    def __init__(self, message: str, offset: int | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.offset = offset
        self.hint = hint


class UncheckedError(Exception):
    """The engine cannot say. The argument is a `Typing.unchecked`."""


class Judge(Protocol):
    """An engine that describes queries, from any thread. It runs none, and writes nothing to the warehouse.

    Each method may raise UncheckedError.
    """

    timestamp: str
    """Its name for a timestamp without a zone."""

    def describe(self, sql: str) -> Types:
        """Return a query's columns, or raise RefusedError."""

    def stand_in(self, types: Mapping[str, str]) -> str:
        """Return what a FROM can name in place of a table with these columns."""

    def spelled(self, types: Mapping[str, str]) -> Types:
        """Return these columns as the engine would store them, or raise RefusedError if it lacks one of the types."""

    def can_cast(self, source: str, target: str) -> bool:
        """Tell whether any value of one type can become the other."""

    def of_seed(self, model: Model) -> Types:
        """Read a seed, and return the columns that it would be loaded into. A faulty file raises HeadwaterError."""


class JudgingCatalog(Catalog, Protocol):
    """A catalog that also leads to the engines."""

    def judge(self, site: Site) -> Judge:
        """Connect to a site's engine, or raise UncheckedError."""

    def judge_key(self, site: Site) -> str:
        """Return a text that changes with whatever of a connection can change a type. It does not connect."""

    def source_at(self, name: str, site: Site) -> str | None:
        """Return how a query at that site names a source, if it is there to be read."""

    def dismiss_judges(self) -> None:
        """Drop what the judges made, so that no query of a run can see it."""

    def judges_at_once(self) -> int:
        """Return how many questions are worth asking at a time."""
