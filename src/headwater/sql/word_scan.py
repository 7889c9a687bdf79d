"""Finds calls, table names and strings in SQL text without parsing it, and without importing sqlglot.

It reads any dialect and any procedural language, so it may find too much.
"""

from __future__ import annotations

import re
from functools import lru_cache

from msgspec import Struct

Name = tuple[str, ...]
"""The parts of a dotted name, without quotes and in lower case."""

_PART = r'"(?:[^"]|"")*"|`[^`]*`|[^\W\d][\w$]*'
_TOKEN = (
    r"(?P<comment>--[^\n]*|/\*.*?\*/)|(?P<tag>\$(?:[^\W\d]\w*)?\$)(?P<body>.*?)(?P=tag)"
    r"|(?P<string>[eE]'(?:\\.|''|[^'\\])*+'|'(?:{escape}''|[^'])*+')"
    rf"|(?P<name>(?:{_PART})(?:\s*\.\s*(?:{_PART}))*)(?P<call>(?=(?:\s|/\*.*?\*/|--[^\n]*\n)*+\())?|\w+|\S"
)
_ESCAPES_WITH_BACKSLASH = frozenset({"bigquery", "clickhouse", "databricks", "mysql", "redshift", "snowflake", "spark"})
_DEFINES_CTE = re.compile(r"\s*(?:\([^()]*\)\s*)?as\s*(?:not\s+)?(?:materialized\s*)?\(", re.I)
_BEFORE_A_READ = frozenset({"", "from", "join", ",", "(", "only", "table", "using", "pivot", "unpivot", "summarize"})
_BEFORE_A_WRITE = frozenset({"into", "update", "truncate"})
_BEFORE_A_COLUMN_LIST = frozenset({"into", "table", "view", "exists", "references", "copy", "analyze"})


class Words(Struct):
    """What a text mentions outside its comments."""

    calls: set[Name] = set()
    bare: set[str] = set()
    """The unquoted names of one part that are not called."""
    reads: set[Name] = set()
    """The names that stand where a table can be read. Most are columns."""
    after_from: set[Name] = set()
    """Those of `reads` that directly follow FROM or JOIN."""
    writes: set[Name] = set()
    ctes: set[Name] = set()
    strings: list[str] = []


def scan(sql: str, dialect: str, *, into_strings: bool = False) -> Words:
    """Return what the text mentions. With `into_strings`, each string is read as SQL too."""
    words, texts = Words(), [sql]
    for text in texts:
        earlier = before = ""
        for token in _pattern(dialect in _ESCAPES_WITH_BACKSLASH).finditer(text):
            if token["comment"]:
                continue
            if token["name"]:
                _note_name(words, token, earlier, before)
            elif token["tag"] or token["string"]:
                words.strings.append(token["body"] if token["tag"] else _unquoted(token["string"].lstrip("eE")))
                texts += words.strings[-1:] if into_strings else ()
            earlier, before = before, token[0].lower()
    return words


def statements_of(sql: str, dialect: str) -> list[str]:
    """Return the text cut at each semicolon, without its comments."""
    statements: list[list[str]] = [[]]
    for token in _pattern(dialect in _ESCAPES_WITH_BACKSLASH).finditer(sql):
        if token[0] == ";":
            statements.append([])
        elif not token["comment"]:
            statements[-1].append(token[0])
    return [" ".join(tokens) for tokens in statements if tokens]


def name_parts(written: str) -> Name:
    """Return the parts of a dotted name. BigQuery's backticks may enclose several."""
    parts = re.findall(_PART, written.lower())
    return tuple(each for part in parts for each in (part[1:-1].split(".") if part[0] == "`" else [_unquoted(part)]))


def _note_name(words: Words, token: re.Match[str], earlier: str, before: str) -> None:
    written = token["name"]
    name = (written.lower(),) if written.isidentifier() else name_parts(written)
    if before in ("with", "recursive", ",") and _DEFINES_CTE.match(token.string, token.end()):
        words.ctes.add(name)
    elif before in _BEFORE_A_WRITE or (earlier, before) in (("delete", "from"), ("truncate", "table")):
        words.writes.add(name)
    elif token["call"] is not None:
        indexed = before == "on" and len(name) > 1 and "index" in token.string.lower()
        words.calls.update(() if before in _BEFORE_A_COLUMN_LIST or indexed else [name])
    else:
        words.bare.update(name if written.isidentifier() else ())
        words.reads.update([name] if before in _BEFORE_A_READ else ())
        words.after_from.update([name] if before in ("from", "join") else ())


def _unquoted(text: str) -> str:
    return text[1:-1].replace(text[0] * 2, text[0]) if text[0] in "'\"" else text


@lru_cache
def _pattern(backslashes: bool) -> re.Pattern[str]:
    return re.compile(_TOKEN.replace("{escape}", r"\\.|" * backslashes), re.S)
