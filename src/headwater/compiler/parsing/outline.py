"""What parsing a model yields, in a form that can be cached. `parse.py` makes these."""

from __future__ import annotations

from msgspec import Struct

from headwater.errors import Problem
from headwater.graph.graph import Hook
from headwater.lineage.values import QueryTrace
from headwater.sql.text import Statement, TableName


class Outline(Struct, frozen=True, omit_defaults=True):
    """What a model's text says by itself."""

    reads: tuple[TableName, ...] = ()
    hooks_read: tuple[TableName, ...] = ()
    writes: tuple[TableName, ...] = ()
    """The tables that a script or the hooks write, apart from the model's own."""
    reads_files: bool = False
    changes_rows: bool = False
    """Whether it is a function that aggregates or gives a set."""
    problems: tuple[Problem, ...] = ()
    has_syntax_error: bool = False
    """Whether its first problem is syntax that only the parser may find fault with."""
    assumed: Problem | None = None
    """The warning for a query that is taken as unparsed, because its engine accepts it."""
    may_read: tuple[TableName, ...] = ()
    """The names in such a query that may be tables."""


class Translation(Struct, frozen=True, omit_defaults=True):
    """What it says once the columns of its parents are known."""

    trace: QueryTrace | None = None
    """None when the model's SQL was not traced."""
    statement: Statement | None = None
    hooks: tuple[Hook, ...] = ()
    written: dict[str, QueryTrace] = {}
    """For a script: the lineage of what it writes, by table."""
    problems: tuple[Problem, ...] = ()
    spellings: dict[str, str] = {}
    text_digest: str = ""
    """Set where lineage cannot vouch for the model."""
    sent: str = ""
    """A digest of what the engine is sent, if that is translated."""
    has_clock_string: bool = False
    """Whether the engine may read a string of it, such as `'now'`, as a time."""
