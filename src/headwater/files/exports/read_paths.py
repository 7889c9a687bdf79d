"""Finds the paths and patterns that SQL reads, and tells when it computes one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile

from headwater.sql.effects.file_reads import DATA_FILE, FILE_FUNCTION, may_read_files
from headwater.sql.tokens.lexer import Token
from headwater.sql.tokens.word_scan import scan

_TEXT_KINDS = ("string", "quoted")
_LITERAL_PATHS = re.compile(r"(?:0|(?:array)?\[[0,]*\])[,)]")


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


def computes_paths(sql: str, dialect: str) -> bool:
    """Tell whether a function that reads files is given anything but a string or a list of strings."""
    for tokens in scan(sql, dialect, into_strings=True).scanned if may_read_files(sql) else ():
        words = ["0" if token.kind in _TEXT_KINDS else token.pattern_word for token in tokens]
        for at, (before, word) in enumerate(pairwise(words)):
            is_a_read = word == "(" and FILE_FUNCTION.fullmatch(before) and before != "glob"
            if is_a_read and not _LITERAL_PATHS.match("".join(words[at + 2 :])):
                return True
    return False


def _is_file_in_from(before: Token, token: Token) -> bool:
    return before.word in ("from", "join") and token.kind in _TEXT_KINDS and bool(DATA_FILE.match(token.unquoted))


def _listed_strings(tokens: list[Token]) -> list[str]:
    """Return the string that the tokens start with, or those of the list that they start with."""
    is_list = any(token.word == "[" for token in tokens[:2])
    argument = takewhile(lambda token: token.word != "]", tokens) if is_list else tokens[:1]
    return [token.unquoted for token in argument if token.kind in _TEXT_KINDS and token.unquoted]
