"""Finds calls, table names and strings in SQL text without parsing it, and without importing sqlglot.

It goes by the loose lexer's tokens and their neighbours, so it reads any procedural language, and may find too much.
"""

from __future__ import annotations

import re

from msgspec import Struct

from headwater.sql.tokens.lexer import Token, lex_loosely, split_statements

Name = tuple[str, ...]
"""The parts of a dotted name, without quotes and in lower case."""

_NAME_KINDS = ("word", "quoted")
_NO_TOKEN = Token("symbol", "", 0)
_DEFINES_CTE = re.compile(r"\s*(?:\([^()]*\)\s*)?as\s*(?:not\s+)?(?:materialized\s*)?\(", re.I)
_BEFORE_A_READ = frozenset({"", "from", "join", ",", "(", "only", "table", "using", "pivot", "unpivot", "summarize"})
_BEFORE_A_WRITE = frozenset({"into", "update", "truncate"})
_BEFORE_A_COLUMN_LIST = frozenset({"into", "table", "view", "exists", "references", "copy", "analyze"})


class Words(Struct):
    """What a text mentions outside its comments."""

    calls: set[Name] = set()
    bare: set[str] = set()
    """The unquoted names of one part that are not called."""
    casts: set[Name] = set()
    """The names that stand where a cast has its type."""
    reads: set[Name] = set()
    """The names that stand where a table can be read. Most are columns."""
    after_from: set[Name] = set()
    """Those of `reads` that directly follow FROM or JOIN."""
    writes: set[Name] = set()
    ctes: set[Name] = set()
    strings: list[str] = []
    scanned: list[list[Token]] = []
    """The tokens of the text, and of each string that was read as SQL, without comments."""


def scan(sql: str, dialect: str, *, into_strings: bool = False) -> Words:
    """Return what the text mentions. With `into_strings`, each string is read as SQL too."""
    words, texts = Words(), [sql]
    for text in texts:
        tokens = [token for token in lex_loosely(text, dialect) if token.kind != "comment"]
        strings = [token.unquoted for token in tokens if token.kind == "string"]
        words.scanned.append(tokens)
        words.strings += strings
        texts += strings if into_strings else ()
        _note_names(words, tokens, text)
    return words


def statements_of(sql: str, dialect: str) -> list[str]:
    """Return each statement as its tokens with one space between them, and without its comments."""
    return [" ".join(token.text for token in tokens) for tokens in split_statements(lex_loosely(sql, dialect))]


def name_parts(written: str) -> Name:
    """Return the parts of a dotted name."""
    return _parts([token for token in lex_loosely(written) if token.kind in _NAME_KINDS])


def _note_names(words: Words, code: list[Token], text: str) -> None:
    tokens, last = [*code, _NO_TOKEN, _NO_TOKEN], -1
    for first, token in enumerate(code):
        if first <= last or token.kind not in _NAME_KINDS:
            continue
        last = first
        while tokens[last + 1].text == "." and tokens[last + 2].kind in _NAME_KINDS:
            last += 2
        is_plain = first == last and token.kind == "word"
        name = (token.text.lower(),) if is_plain else _parts(tokens[first : last + 1 : 2])
        # The two tokens at the end also stand before the first, by their negative indexes.
        earlier = tokens[first - 2].text.lower()
        before = "." if earlier == "." and tokens[first - 1].kind == "word" else tokens[first - 1].text.lower()
        if before in ("with", "recursive", ",") and _DEFINES_CTE.match(text, tokens[last].end):
            words.ctes.add(name)
        elif before in _BEFORE_A_WRITE or (earlier, before) in (("delete", "from"), ("truncate", "table")):
            words.writes.add(name)
        elif tokens[last + 1].text == "(":
            is_indexed_table = before == "on" and len(name) > 1 and "index" in text.lower()
            if before not in _BEFORE_A_COLUMN_LIST and not is_indexed_table:
                words.calls.add(name)
        else:
            if is_plain:
                words.bare.add(name[0])
            if (earlier, before) == (":", ":") or (before == "as" and tokens[last + 1].text in (")", "[")):
                words.casts.add(name)
            if before in _BEFORE_A_READ:
                words.reads.add(name)
            if before in ("from", "join"):
                words.after_from.add(name)


def _parts(tokens: list[Token]) -> Name:
    """Return the names that the tokens spell. BigQuery's backticks may enclose several."""
    groups = (token.unquoted.split(".") if token.text[0] == "`" else [token.unquoted] for token in tokens)
    return tuple(part.lower() for group in groups for part in group)
