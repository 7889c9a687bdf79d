"""Finds the calls of a project's own functions in SQL, from its tokens alone.

A function is named like a table whose last part ends in `()`, so it is bound, spliced and stored as a table is.
"""

from __future__ import annotations

from collections.abc import Container, Iterable

from msgspec import Struct
from msgspec.structs import replace

from headwater.sql.function_text import closing_of, split_list
from headwater.sql.lexer import Token, lex_loosely
from headwater.sql.names import FUNCTION
from headwater.sql.text import Hole, Span, Statement
from headwater.sql.word_scan import name_parts

Parts = tuple[str, ...]


class Call(Struct, frozen=True):
    parts: Parts
    span: Span
    """Of the name."""
    end: int
    """After its closing bracket."""
    arguments: list[list[Token]]


def is_function(parts: Parts) -> bool:
    return parts[-1].endswith(FUNCTION)


def calls_in(sql: str, dialect: str, last_names: Container[str]) -> list[Call]:
    """Return the calls of functions whose own name, in lower case, is one of these. Outer ones come first."""
    tokens, found = [token for token in lex_loosely(sql, dialect) if token.is_code], []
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
        defines_cte = [token.word for token in tokens[closing + 1 : closing + 3]] == ["as", "("]
        # An alias with a list of columns, a type with a size, or a method.
        if defines_cte or before in ("as", "::", "."):
            continue
        span = tokens[first].start, tokens[opening - 1].end
        *schema, name = name_parts(sql[slice(*span)])
        arguments = split_list(tokens[opening + 1 : closing])
        found.append(Call((*schema, name + FUNCTION), span, tokens[closing].end, arguments))
    return found


def calls_of(sql: str, dialect: str, bound: Iterable[Parts]) -> list[Call]:
    """Return the calls of the functions among a model's bound names."""
    functions = set(filter(is_function, bound))
    names = {parts[-1].removesuffix(FUNCTION) for parts in functions}
    return [call for call in calls_in(sql, dialect, names) if call.parts in functions] if functions else []


def with_calls(statement: Statement, dialect: str, bound: Iterable[Parts]) -> Statement:
    """Return the statement with a hole for the name of each function that it calls."""
    holes = [Hole(call.span, call.parts) for call in calls_of(statement.text, dialect, bound)]
    return (
        replace(statement, holes=tuple(sorted([*statement.holes, *holes], key=lambda hole: hole.span)))
        if holes
        else statement
    )
