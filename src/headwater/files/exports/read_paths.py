"""Finds the paths and patterns that SQL reads. A path that the SQL computes is not found."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise, takewhile

from headwater.sql.effects.file_reads import DATA_FILE, FILE_FUNCTION, may_read_files
from headwater.sql.lexer import Token
from headwater.sql.word_scan import scan

_TEXT_KINDS = ("string", "quoted")


def paths_named(sql: str, dialect: str) -> Iterator[str]:
    """Yield the paths that stand after FROM or JOIN, or as the first argument of a function that reads files."""
    if not may_read_files(sql):
        return
    for tokens in scan(sql, dialect, into_strings=True).scanned:
        for at, (before, token) in enumerate(pairwise(tokens)):
            if token.word == "(" and FILE_FUNCTION.fullmatch(before.word) and before.word != "glob":
                yield from _listed_strings(tokens[at + 2 :])
            elif _is_file_in_from(before, token):
                yield token.unquoted


def _is_file_in_from(before: Token, token: Token) -> bool:
    return before.word in ("from", "join") and token.kind in _TEXT_KINDS and bool(DATA_FILE.match(token.unquoted))


def _listed_strings(tokens: list[Token]) -> list[str]:
    """Return the string that the tokens start with, or those of the list that they start with."""
    is_list = any(token.word == "[" for token in tokens[:2])
    argument = takewhile(lambda token: token.word != "]", tokens) if is_list else tokens[:1]
    return [token.unquoted for token in argument if token.kind in _TEXT_KINDS and token.unquoted]
