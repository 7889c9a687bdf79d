"""Finds the calls of a project's own functions in SQL, from its tokens alone.

A function is named like a table whose last part ends in `()`, so it is bound, spliced and stored as a table is.
"""

from __future__ import annotations

from collections.abc import Container, Iterable

from msgspec import Struct
from msgspec.structs import replace

from headwater.sql.names import FUNCTION
from headwater.sql.text import Hole, Span, Statement
from headwater.sql.tokens.function_text import closing_of, split_list
from headwater.sql.tokens.lexer import Token, lex_loosely
from headwater.sql.tokens.word_scan import name_parts

Parts = tuple[str, ...]

_OWN_SCHEMA = "headwater_own"
"""Stands before a bare call while it is translated."""
_CLAUSES = frozenset(
    "select from join on using where group having order qualify window limit set values returning into ;".split()  # noqa: SIM905
)
_ENDS_A_TABLE = (_CLAUSES - {"values"}) | frozenset(
    ", ) union except intersect inner left right full cross natural asof positional semi anti offset fetch".split()  # noqa: SIM905
)
_TAKES_FROM = ("extract", "trim", "substring", "overlay")
_BEFORE_A_CALL_IN_FROM = ("from", "join", "lateral", ",", "view", "outer", "apply", "table", "offset", "by", "of")


class Call(Struct, frozen=True):
    parts: Parts
    span: Span
    """Of the name."""
    end: int
    """After its closing bracket."""
    arguments: list[list[Token]]
    alias: Hole | None = None
    """For a call in FROM that has no alias, its own name as one."""
    is_in_from: bool = False


def is_function(parts: Parts) -> bool:
    return parts[-1].endswith(FUNCTION)


def calls_in(sql: str, dialect: str, last_names: Container[str]) -> list[Call]:
    """Return the calls of functions whose own name, in lower case, is one of these. Outer ones come first."""
    tokens, found = [token for token in lex_loosely(sql, dialect) if token.is_code], []
    clauses = _clauses(tokens)
    for opening in (index for index, token in enumerate(tokens) if token.text == "(" and index):
        first = opening - 1
        if (
            tokens[first].kind not in ("word", "quoted")
            or tokens[first].unquoted.lower().split(".")[-1] not in last_names
        ):
            continue
        while first > 1 and tokens[first - 1].text == "." and tokens[first - 2].kind in ("word", "quoted"):
            first -= 2
        closing = min(closing_of(tokens, opening), len(tokens) - 1)
        before = tokens[first - 1].word if first else ""
        after = [token.word for token in tokens[closing + 1 : closing + 5]]
        defines_cte = [word for word in after if word not in ("not", "materialized")][:2] == ["as", "("]
        clause = clauses[first]
        follows_table = clause in ("from", "join") and before not in _BEFORE_A_CALL_IN_FROM
        is_alias = before == "as" or (follows_table and first == opening - 1)
        # An alias or a table with a list of columns, or a type with a size.
        if defines_cte or is_alias or before in ("into", "::"):
            continue
        span = tokens[first].start, tokens[opening - 1].end
        *schema, name = name_parts(sql[slice(*span)])
        # A method has a value in the place of a schema.
        schema = ["", *schema] if before == "." else [] if schema == [_OWN_SCHEMA] else schema
        is_table = clause in ("from", "join", "on", "using") and before in ("from", "join", "lateral", ",")
        alias = _own_alias(tokens, opening, closing) if is_table else None
        arguments = split_list(tokens[opening + 1 : closing])
        found.append(Call((*schema, name + FUNCTION), span, tokens[closing].end, arguments, alias, is_table))
    return found


def table_words(tokens: list[Token]) -> list[Token]:
    """Return the tokens that name a table, a CTE or an alias of one, among the keywords of FROM."""
    words = [token.word for token in tokens]
    return [
        token
        for at, (token, clause) in enumerate(zip(tokens, _clauses(tokens), strict=True))
        if clause in ("from", "join") or words[at + 1 : at + 3] == ["as", "("]
    ]


def _clauses(tokens: list[Token]) -> list[str]:
    """Return the keyword of the clause that each token stands in, or nothing in other brackets than a query's."""
    found, before = [], ""
    levels = [("", "")]  # The word before each open bracket, and the clause in it.
    for token in tokens:
        (opener, clause), word = levels[-1], token.word
        found.append(clause)
        if word in ("(", "[", "{"):
            levels.append((before, ""))
        elif word in (")", "]", "}"):
            del levels[max(len(levels) - 1, 1) :]
        elif word in _CLAUSES and before not in ("distinct", ".", "as") and opener not in _TAKES_FROM:
            levels[-1] = opener, word
        before = word
    return found


def _own_alias(tokens: list[Token], opening: int, closing: int) -> Hole | None:
    last = closing + 2 * ([token.word for token in tokens[closing + 1 : closing + 3]] == ["with", "ordinality"])
    name = tokens[opening - 1].text
    has_none = last + 1 == len(tokens) or tokens[last + 1].word in _ENDS_A_TABLE
    return Hole((tokens[last].end, tokens[last].end), None, f" AS {name}") if has_none and "." not in name else None


def calls_of(sql: str, dialect: str, bound: Iterable[Parts]) -> list[Call]:
    """Return the calls of the functions among a model's bound names."""
    functions = set(filter(is_function, bound))
    names = {parts[-1].removesuffix(FUNCTION) for parts in functions}
    return [call for call in calls_in(sql, dialect, names) if call.parts in functions] if functions else []


def with_qualified_calls(sql: str, dialect: str, bound: Iterable[Parts]) -> str:
    """Put a schema before each bare call, so that a translation does not take it for the built-in of that name."""
    for call in reversed([call for call in calls_of(sql, dialect, bound) if len(call.parts) == 1]):
        sql = f"{sql[: call.span[0]]}{_OWN_SCHEMA}.{sql[call.span[0] :]}"
    return sql


def with_calls(statement: Statement, dialect: str, bound: Iterable[Parts]) -> Statement:
    """Return the statement with a hole for the name of each function that it calls."""
    calls = calls_of(statement.text, dialect, bound)
    holes = [*(Hole(call.span, call.parts) for call in calls), *(call.alias for call in calls if call.alias)]
    return (
        replace(statement, holes=tuple(sorted([*statement.holes, *holes], key=lambda hole: hole.span)))
        if holes
        else statement
    )
