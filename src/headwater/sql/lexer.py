"""SQL text cut into pieces that lose nothing. Unlike a parser's tokenizer, it keeps comments and never fails."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from typing import Literal, cast

from msgspec import Struct

from headwater.sql.parser import dialect_named
from headwater.sql.text import Span

Kind = Literal["comment", "string", "quoted", "number", "word", "symbol", "unclosed"]

_COMMENT_MARK = re.compile(r"/\*|\*/")
_WORD = r"[\w\u0080-\U0010ffff]"


class Token(Struct, frozen=True):
    kind: Kind
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def span(self) -> Span:
        return self.start, self.end

    @property
    def is_code(self) -> bool:
        return self.kind != "comment"

    @property
    def word(self) -> str:
        """An unquoted word in lower case, a symbol as it is, and nothing for any other token."""
        return self.text.lower() if self.kind in ("word", "symbol") else ""


def lex(sql: str, dialect: str) -> list[Token]:
    """Everything but white space. A quote or comment that never ends is one last `unclosed` token."""
    pattern, nested = _pattern(dialect), dialect_named(dialect).tokenizer_class.NESTED_COMMENTS
    tokens, position = [], 0
    while found := pattern.search(sql, position):
        kind, position = cast("Kind", found.lastgroup), found.end()
        if found.group() == "/*":
            end = _end_of_comment(sql, position, nested)
            kind, position = ("comment", end) if end else ("unclosed", len(sql))
        tokens.append(Token(kind, sql[found.start() : position], found.start()))
    return tokens


def has_statement(sql: str, dialect: str) -> bool:
    """Whether there is more than comments and semicolons, which most engines refuse to run."""
    return any(token.is_code and token.text != ";" for token in lex(sql, dialect))


def _end_of_comment(sql: str, start: int, nested: bool) -> int | None:
    if not nested:
        end = sql.find("*/", start)
        return end + 2 if end >= 0 else None
    depth = 1
    for mark in _COMMENT_MARK.finditer(sql, start):
        depth += 1 if mark.group() == "/*" else -1
        if not depth:
            return mark.end()
    return None


@cache
def _pattern(dialect: str) -> re.Pattern[str]:
    rules = dialect_named(dialect).tokenizer_class
    quotes, names = _pairs(rules.QUOTES), _pairs(rules.IDENTIFIERS)
    backslashes = "\\" in rules.STRING_ESCAPES and dialect != "athena"
    strings = [_enclosed(*pair, backslashes) for pair in quotes]
    if dialect in ("duckdb", "postgres"):
        strings.insert(0, "[eE]" + _enclosed("'", "'", backslashes=True))
    if dialect in ("databricks", "spark"):
        strings.insert(0, r"[rR]'[^']*'|[rR]\"[^\"]*\"")
    if rules.HEREDOC_STRINGS or "$$" in rules.RAW_STRINGS:
        strings.append(r"(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)")
    line_comments = [re.escape(mark) for mark in rules.COMMENTS if isinstance(mark, str)]
    kinds = {
        "comment": rf"(?:{'|'.join(line_comments)})[^\r\n]*|/\*",
        "string": "|".join(strings),
        "quoted": "|".join(_enclosed(*pair, "\\" in rules.IDENTIFIER_ESCAPES) for pair in names),
        "unclosed": f"(?:{'|'.join(re.escape(opening) for opening, _ in quotes + names)}).*",
        "number": rf"\d+(?:\.\d+)?(?:[eE][-+]?\d+)?(?!{_WORD})",
        "word": rf"{_WORD}(?:{_WORD}|\$)*",
        "symbol": r"[^ \t\r\n\f]",
    }
    return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items()), re.S)


def _pairs(marks: Iterable[str | tuple[str, str]]) -> list[tuple[str, str]]:
    pairs = [(mark, mark) if isinstance(mark, str) else mark for mark in marks]
    return sorted(pairs, key=lambda pair: -len(pair[0]))


def _enclosed(opening: str, closing: str, backslashes: bool) -> str:
    start, end = re.escape(opening), re.escape(closing)
    escapes = [r"\\."] * backslashes + [end + end] * (len(closing) == 1)
    return f"{start}(?:{'|'.join([*escapes, f'(?!{end}).'])})*+{end}"
