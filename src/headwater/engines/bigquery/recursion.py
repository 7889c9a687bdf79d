"""Moves a nested WITH RECURSIVE to the top of its statement, the only place where BigQuery takes one.

Headwater puts a user's query in a subquery to cast, cut, count or check it. Mending the statement as it is sent serves
every such wrapper.
"""

from __future__ import annotations

from collections.abc import Sequence

from headwater.sql.tokens.lexer import Token, code_tokens

_Span = tuple[int, int]
"""The first and the last token of a CTE."""


def with_recursion_on_top(sql: str) -> str:
    """Return the statement with the CTEs of each nested WITH RECURSIVE in its outermost WITH.

    It stays as it is if that could change what a name means, and so does a script.
    """
    while "recursive" in sql.lower() and (lifted := _lift_first(sql)):
        sql = lifted
    return sql


def _lift_first(sql: str) -> str | None:
    tokens = code_tokens(sql, "bigquery")
    words, closing = [token.word for token in tokens], _closing(tokens)
    top = _outermost_query(words, closing)
    if top is None or ";" in words[:-1]:
        return None
    nested = next((n for n in range(top + 1, len(words)) if words[n : n + 2] == ["with", "recursive"]), None)
    if nested is None or not (moved := _ctes(words, closing, nested)):
        return None

    def text(span: _Span) -> str:
        return sql[tokens[span[0]].start : tokens[span[1]].end]

    def name(span: _Span) -> str:
        return tokens[span[0]].unquoted.lower()

    outer, texts = _ctes(words, closing, top), {name(span): text(span) for span in moved}
    everywhere = [span for n in range(len(words)) for span in _ctes(words, closing, n)]
    if any(texts.get(name(span), text(span)) != text(span) for span in everywhere):
        return None
    # The same query may be there twice, and has been lifted once already.
    new = [texts[name(span)] for span in moved if text(span) not in map(text, outer)]
    start, end = tokens[nested].start, tokens[moved[-1][1]].end
    if not outer:
        head = tokens[top].start
        return f"{sql[:head]}WITH RECURSIVE {', '.join(new)} {sql[head:start]}{sql[end:]}"
    listed = [
        each
        for span in outer
        for each in (
            [*new, sql[tokens[span[0]].start : start] + sql[end : tokens[span[1]].end]]
            if span[0] < nested < span[1]
            else [text(span)]
        )
    ]
    body = tokens[outer[-1][1]].end
    listed, rest = (listed, sql[body:]) if start < body else ([*listed, *new], sql[body:start] + sql[end:])
    return f"{sql[: tokens[top].start]}WITH RECURSIVE {', '.join(listed)}{rest}"


def _closing(tokens: Sequence[Token]) -> dict[int, int]:
    """Return where each parenthesis closes, by where it opens."""
    found, opened = {}, []
    for place, token in enumerate(tokens):
        if token.word == "(":
            opened.append(place)
        elif token.word == ")" and opened:
            found[opened.pop()] = place
    return found


def _outermost_query(words: Sequence[str], closing: dict[int, int]) -> int | None:
    """Return where the query of a SELECT, a CREATE ... AS or an INSERT begins."""
    place = 0
    while place < len(words) and words[0] in ("select", "with", "create", "insert"):
        if words[place] in ("select", "with"):
            return place if words[place] == "select" or _ctes(words, closing, place) else None
        if words[place] == "(" and words[place + 1 : place + 2] in (["select"], ["with"], ["("]):
            return None
        place = closing.get(place, place) + 1
    return None


def _ctes(words: Sequence[str], closing: dict[int, int], place: int) -> list[_Span]:
    """Return the CTEs of the WITH at this place, and none if no WITH is there."""
    found: list[_Span] = []
    if words[place] != "with":
        return found
    place += 2 if words[place + 1 : place + 2] == ["recursive"] else 1
    while words[place + 1 : place + 3] == ["as", "("] and (end := closing.get(place + 2)):
        found.append((place, end))
        if words[end + 1 : end + 2] != [","]:
            break
        place = end + 2
    return found
