"""Finds the CTEs of a query by its tokens, so that the rest of it need not parse."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from msgspec import Struct

from headwater.sql.text import Span
from headwater.sql.tokens.lexer import Token


class Cte(Struct, frozen=True):
    """One entry of a WITH."""

    name: Token
    body: Span
    """Its brackets and what is between them. One that is never closed runs to the last token."""
    start: int
    """Where its WITH starts."""
    scope_end: int
    """Where the bracket around its WITH closes, if one does."""


def closing_brackets(tokens: Sequence[Token]) -> dict[int, int]:
    """Map the index of each `(` to that of its `)`, or to the number of tokens if it has none."""
    closing, opened = {}, []
    for index, token in enumerate(tokens):
        if token.word == "(":
            opened.append(index)
        elif token.word == ")" and opened:
            closing[opened.pop()] = index
    return closing | dict.fromkeys(opened, len(tokens))


def find_ctes(tokens: Sequence[Token]) -> list[Cte]:
    """Return every CTE, nested ones too, in the order of their WITHs. `tokens` has no comments."""
    words, closing = [*(token.pattern_word for token in tokens), "", ""], closing_brackets(tokens)

    def end_of(index: int) -> int:
        return tokens[min(index, len(tokens) - 1)].end

    found = []
    for first in (index for index, word in enumerate(words) if word == "with"):
        around = min((end for start, end in closing.items() if start < first < end), default=len(tokens))
        scope_end = tokens[around].start if around < len(tokens) else sys.maxsize
        at = first + 1 + (words[first + 1] == "recursive")
        while at < len(tokens) and tokens[at].kind in ("word", "quoted"):
            after = min(closing.get(at + 1, at) + 1, len(tokens))
            if words[after] != "as":
                break
            after += 1
            while words[after] in ("not", "materialized"):
                after += 1
            if after not in closing:
                break
            found.append(Cte(tokens[at], (tokens[after].start, end_of(closing[after])), tokens[first].start, scope_end))
            if words[closing[after] + 1] != ",":
                break
            at = closing[after] + 2
    return found


def ctes_in_scope(ctes: Sequence[Cte], offset: int) -> list[Cte]:
    """Return those that a name at this offset can mean, the outermost first."""
    return [cte for cte in ctes if cte.body[1] <= offset <= cte.scope_end]


def with_ctes(sql: str, ctes: Sequence[Cte], query: str) -> str:
    """Return a query that can read these CTEs of `sql`, which are as `ctes_in_scope` gives them."""
    ends = {cte.start: cte.body[1] for cte in ctes}
    for number, (start, end) in enumerate(reversed(ends.items())):
        query = f"{sql[start:end]}\n{f'SELECT * FROM ({query}) AS headwater_cte' if number else query}"
    return query


def query_of_cte(sql: str, ctes: Sequence[Cte], cte: Cte) -> str:
    """Return a query for the rows of one CTE."""
    return with_ctes(sql, ctes_in_scope(ctes, cte.body[1]), f"SELECT * FROM {cte.name.text}")
