"""Tells from their text that one condition lets no more rows through than another. Nothing here imports the parser."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise

from headwater.sql.tokens.lexer import lex_loosely

_DEPTHS = {"(": 1, "case": 1, ")": -1, "end": -1}

_Condition = tuple[str, ...]


def implies(narrow: str, wide: str, renamed: Mapping[str, str] = {}) -> bool:
    """Return whether `narrow` has each of the AND-ed terms of `wide`, whose columns are `renamed` first.

    False means only that it is not proven.
    """
    ours, theirs = _terms(_tokens(narrow)), _with_names(_tokens(wide), renamed)
    return ("false",) in ours or (theirs is not None and _terms(theirs) - {("true",), ("1", "=", "1")} <= ours)


def _with_names(condition: _Condition, renamed: Mapping[str, str]) -> _Condition | None:
    """Rename a condition's columns. None if a subquery has one bare, where it may be the subquery's own or not."""
    changed = {name for old, new in renamed.items() if old != new for name in (old, new)}
    tokens, in_subquery = list[str](), [False]
    for before, token in pairwise(("", *condition)):
        if token == "(":
            in_subquery.append(in_subquery[-1])
        elif token == ")" and len(in_subquery) > 1:
            in_subquery.pop()
        elif before == "(" and token in ("select", "with", "from"):
            in_subquery[-1] = True
        elif in_subquery[-1] and token in changed and before != ".":
            return None
        tokens.append(token if in_subquery[-1] else renamed.get(token, token))
    return tuple(tokens)


def _tokens(sql: str) -> _Condition:
    code = (token for token in lex_loosely(sql) if token.is_code)
    return tuple(token.text if token.kind == "string" else token.unquoted.lower() for token in code)


def _terms(condition: _Condition) -> set[_Condition]:
    depth, outermost = 0, []
    for at, token in enumerate(condition):
        outermost += [at] if depth == 0 else []
        depth += _DEPTHS.get(token, 0)
    if outermost == [0] and condition[0] == "(":
        return _terms(condition[1:-1])
    words = {condition[at] for at in outermost}
    if "and" not in words or words & {"or", "between", "select"}:
        return {condition}
    cuts = [at for at in outermost if condition[at] == "and"]
    bounds = zip([-1, *cuts], [*cuts, len(condition)], strict=True)
    return {term for start, end in bounds for term in _terms(condition[start + 1 : end])}
