"""Finds the query inside a file that says `DROP ...; CREATE ... AS query;`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from msgspec import Struct

from headwater.project.model_files.frontmatter import blank
from headwater.sql.text import Span, SqlError

if TYPE_CHECKING:
    from sqlglot.tokenizer_core import Token

_FIRST_WORD = re.compile(r"(?:\s|(?:--|//|#)[^\n]*+|/\*.*?\*/)*+(\w*)", re.DOTALL)
_FORM = "a model is a query, or CREATE [OR REPLACE] TABLE|VIEW name AS query"


class Created(Struct, frozen=True):
    """What a `CREATE ... AS` says."""

    parts: tuple[str, ...]
    materialized: str
    span: Span


def is_empty(sql: str) -> bool:
    """Tell whether the SQL has nothing but comments and semicolons."""
    start = _FIRST_WORD.match(sql)
    return start is not None and not sql[start.start(1) :].strip("; \t\n")


def bare_query(sql: str, dialect: str) -> tuple[str, Created | None]:
    """Return the SQL with all but its query blanked, and the name and kind that the rest gave."""
    start = _FIRST_WORD.match(sql)
    query, semicolon, rest = sql.partition(";")
    if start and start[1].lower() in ("select", "with", "from", "values"):
        # Most files need no tokens: they have no semicolon, or a last one that is plainly in no comment.
        if not semicolon:
            return sql, None
        if not rest.strip(" \t\n") and not re.search("--|//|#", query.rpartition("\n")[2]):
            return f"{query} {rest}", None
    from sqlglot import tokenize
    from sqlglot.errors import TokenError

    try:
        words = _Words(sql, tokenize(sql, None if dialect == "ansi" else dialect))
    except TokenError:
        return sql, None  # The compiler reports it, with the place.
    created = _head(words)
    for first, last in words.around_the_rest(unwrap=created is not None):
        sql = sql[:first] + blank(sql[first:last]) + sql[last:]
    return sql, created


def _head(words: _Words) -> Created | None:
    """Consume a leading DROP and `CREATE ... AS`, and return what they say."""
    dropped = None
    if words.take("drop"):
        _kind(words)
        words.take("if", "exists")
        dropped = words.name()
        words.take("cascade") or words.take("restrict")
        if not words.take(";") or not words.at("create"):
            raise SqlError("a DROP must be followed by the CREATE of the same name", dropped[1], _FORM)
    if not words.take("create"):
        return None
    words.take("or", "replace")
    materialized = _kind(words)
    words.take("if", "not", "exists")
    parts, span = words.name()
    if dropped and [part.casefold() for part in dropped[0]] != [part.casefold() for part in parts]:
        message = f"this file drops `{'.'.join(dropped[0])}` but creates `{'.'.join(parts)}`"
        raise SqlError(message, dropped[1], "a model may only drop itself")
    if words.at("("):
        raise SqlError("a list of columns after the name is not read", words.span(), "name them in the query, with AS")
    if not words.take("as"):
        raise SqlError("expected AS and a query after the name", words.span(), _FORM)
    return Created(parts, materialized, span)


def _kind(words: _Words) -> str:
    for kind in ("table", "view", "materialized_view"):
        if words.take(*kind.split("_")):
            return kind
    raise SqlError("expected TABLE, VIEW or FUNCTION", words.span(), _FORM)


class _Words:
    """A cursor over tokens."""

    def __init__(self, sql: str, tokens: list[Token]) -> None:
        self._sql, self._tokens, self._next = sql, tokens, 0
        self._written = [sql[token.start : token.end + 1].lower() for token in tokens]

    def at(self, *words: str) -> bool:
        return tuple(self._written[self._next : self._next + len(words)]) == words

    def take(self, *words: str) -> bool:
        """Consume these words if they come next, and tell whether they did."""
        found = self.at(*words)
        self._next += len(words) * found
        return found

    def span(self) -> Span:
        token = self._tokens[min(self._next, len(self._tokens) - 1)]
        return token.start, token.end + 1

    def name(self) -> tuple[tuple[str, ...], Span]:
        parts: list[str] = []
        start = self.span()[0]
        while not parts or self.take("."):
            written, end = "".join(self._written[self._next : self._next + 1]), self.span()[1]
            if written.startswith(('"', "`", "[")) and len(written) > 2:
                text = self._tokens[self._next].text
                parts += text.split(".") if written[0] == "`" else [text]
            elif re.fullmatch(r"[\w$]+", written) and written != "as":
                parts.append(written)
            else:
                raise SqlError("expected a name", self.span(), _FORM)
            self._next += 1
        if len(parts) > 3:
            raise SqlError("this name has more parts than database.schema.table", (start, end))
        return tuple(parts), (start, end)

    def around_the_rest(self, *, unwrap: bool) -> list[Span]:
        """Return the spans to blank: what was consumed, closing semicolons, and with `unwrap` outer parentheses."""
        tokens, first, last = self._tokens, self._next, len(self._tokens)
        while last > first and self._written[last - 1] == ";":
            last -= 1
        spans = [(tokens[0].start, tokens[first - 1].end + 1)] if first else []
        if last < len(tokens):
            spans.append((tokens[last].start, tokens[-1].end + 1))
        if unwrap and self.at("(") and self._closing(first) == last - 1:
            spans += [(tokens[index].start, tokens[index].end + 1) for index in (first, last - 1)]
        return spans

    def _closing(self, opening: int) -> int | None:
        depth = 0
        for index in range(opening, len(self._written)):
            depth += (self._written[index] == "(") - (self._written[index] == ")")
            if not depth:
                return index
        return None
