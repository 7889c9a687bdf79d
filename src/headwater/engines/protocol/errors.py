"""The errors into which each engine turns its driver's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from headwater.errors import ProblemCode


class EngineError(Exception):
    """The warehouse refused a statement. Callers decide by `code`, and never by the message's text."""

    code: ProblemCode = "general"

    def __init__(
        self,
        message: str,
        sql: str = "",
        offset: int | None = None,
        hint: str | None = None,
        code: ProblemCode | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code or self.code
        self.message = message
        self.sql = sql
        self.offset = offset
        """Where in `sql` the engine points, in characters."""
        self.hint = hint


class MissingError(EngineError):
    """A table, or its schema or database, does not exist. Some engines say the same of one that may not be seen."""

    code: ProblemCode = "missing_table"


class InvalidQueryError(EngineError):
    """The engine found a mistake in the SQL itself, which no other moment or account would mend."""


class DeniedError(EngineError):
    """The account lacks a permission."""


class BusyError(EngineError):
    """Someone else is using an object. The transaction is safe to try again."""


class ConnectionLostError(EngineError):
    """The warehouse is gone, and with it any transaction and lock."""


@contextmanager
def unless_refused(afterwards: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Leave the block if the engine refuses a statement, and call `afterwards`. A lost connection is still raised."""
    try:
        yield
    except ConnectionLostError:
        raise
    except EngineError:
        afterwards()
