"""Tells when SQL reads data that no table stands for: files, another server, or the environment."""

from __future__ import annotations

import re

from headwater.sql.tokens.lexer import Token
from headwater.sql.tokens.word_scan import Words

FILE_FUNCTION = re.compile(r"read_\w+|sniff_csv|\w+_scan|glob|st_read\w*|pg_read_\w*file|pg_ls_dir|lo_get", re.I)
QUERY_FUNCTIONS = ("query", "query_table")
"""DuckDB's functions that take SQL or a table's name as text, which may be a file's."""
DATA_FILE = re.compile(r".*\.(?:csv|tsv|parquet|\w*json|xlsx)", re.I | re.S)
"""Matches the start of a file's name, so that an ending such as `.gz` may follow."""

_SIGNS = (
    *("st_read", "read_", "_scan", "sniff_csv", "glob", "query"),
    *(".csv", ".tsv", ".parquet", ".json", ".ndjson", ".xlsx"),
)
_OUTSIDE_FUNCTIONS = (*QUERY_FUNCTIONS, "getenv", "dblink")
_READS_FILE = re.compile(r"\b(?:from|join) <file>")
_READS_OUTSIDE = re.compile(
    r"\b(?:from|join|using) (?:program )?(?:@|<file>|<path>(?! \)| : :))"
    r"|\bcopy (?:into )?[^\s(]+(?: \. \S+)* (?:\([^()]*\) )?from\b|\bload data\b"
)


def may_read_files(sql: str) -> bool:
    """Tell quickly, from the text alone, whether a closer look is needed."""
    return any(map(sql.lower().__contains__, _SIGNS))


def mentions_files(words: Words) -> bool:
    """Tell whether scanned SQL calls a function that reads files, or has a file's name after FROM or JOIN."""
    return any(FILE_FUNCTION.fullmatch(name[-1]) for name in words.calls) or _matches(_READS_FILE, words)


def mentions_outside_data(words: Words) -> bool:
    """Tell whether scanned SQL reads files, a stage, another server or the environment, or loads data."""
    calls_outside = any(name[-1] in _OUTSIDE_FUNCTIONS for name in words.calls)
    return calls_outside or mentions_files(words) or _matches(_READS_OUTSIDE, words)


def _matches(pattern: re.Pattern[str], words: Words) -> bool:
    return any(pattern.search(" ".join(map(_pattern_word, tokens))) for tokens in words.scanned)


def _pattern_word(token: Token) -> str:
    if token.text[-1] in "'\"" and DATA_FILE.match(token.text):
        return "<file>"
    return "<path>" if token.text[-1] == "'" and re.search("[./]", token.text) else token.pattern_word
