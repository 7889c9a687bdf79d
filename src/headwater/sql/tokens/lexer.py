"""Cuts SQL text into tokens. This is the only place that knows where a string, a quoted name or a comment ends.

Unlike a parser's tokenizer, it keeps comments, never fails and does not import sqlglot. `lex` follows one dialect
exactly. `lex_loosely` is for text that may be something else, such as a template or the body of a function.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import groupby
from typing import Literal, cast

from msgspec import Struct
from msgspec.structs import replace

from headwater.sql.dialects import dialect_facts
from headwater.sql.dialects.facts import DialectFacts
from headwater.sql.text import Span, spliced

TokenKind = Literal["comment", "string", "quoted", "number", "word", "symbol", "unclosed"]

_COMMENT_MARK = re.compile(r"/\*|\*/")
_LETTER = r"[\w\u0080-\U0010ffff]"


class Token(Struct, frozen=True, gc=False):
    kind: TokenKind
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

    @property
    def pattern_word(self) -> str:
        """The token as a pattern over statements sees it: its `word`, `"` for a quoted name, or `0` for a literal."""
        return self.word or ('"' if self.kind == "quoted" else "0")

    @property
    def unquoted(self) -> str:
        """The text inside a string or quoted name, with doubled quotes made single. Backslashes stay."""
        if self.kind not in ("string", "quoted"):
            return self.text
        if self.text[0] == "$":
            tag_length = self.text.index("$", 1) + 1
            return self.text[tag_length:-tag_length]
        quote = self.text[-1]
        return self.text.lstrip("eErR")[1:-1].replace(quote * 2, quote)


def lex(sql: str, dialect: str) -> list[Token]:
    """Return every token but white space. A quote or comment that never ends is one last `unclosed` token."""
    pattern, nested = _exact_pattern(dialect), dialect_facts(dialect).nested_comments
    tokens, position = [], 0
    while found := pattern.search(sql, position):
        kind, position = cast("TokenKind", found.lastgroup), found.end()
        if found.group() == "/*":
            end = _end_of_comment(sql, position, nested)
            kind, position = ("comment", end) if end else ("unclosed", len(sql))
        tokens.append(Token(kind, sql[found.start() : position], found.start()))
    return tokens


def lex_loosely(sql: str, dialect: str = "", start: int = 0) -> Iterator[Token]:
    """Yield the tokens of text that need not be valid SQL, taking as much of it for code as is reasonable.

    The usual quotes of all dialects are accepted, and `"x"` is always a name. Comments do not nest. A quote or comment
    that never ends is only a symbol, so that what follows it is still seen.
    """
    for found in _loose_pattern(dialect).finditer(sql, start):
        yield Token(found.lastgroup, found[0], found.start())  # type: ignore[arg-type]


def code_tokens(sql: str, dialect: str) -> list[Token]:
    """Return the tokens without the comments."""
    return [token for token in lex(sql, dialect) if token.is_code]


def split_statements(tokens: Iterable[Token]) -> list[list[Token]]:
    """Group tokens into statements, without comments, semicolons and empty statements."""
    code = (token for token in tokens if token.is_code)
    return [list(group) for is_end, group in groupby(code, lambda token: token.text == ";") if not is_end]


def has_statement(sql: str, dialect: str) -> bool:
    """Tell whether there is more than comments and semicolons, which most engines refuse to run."""
    return any(token.is_code and token.text != ";" for token in lex(sql, dialect))


def blank_strings_and_comments(sql: str, dialect: str = "") -> str:
    """Return text of the same length in which a pattern can match only code. A string keeps its two quotes.

    Dollar-quoted text stays, because it is usually the body of a function.
    """
    pieces, done = [], 0
    for token in lex_loosely(sql, dialect):
        if token.kind == "comment" or (token.kind == "string" and token.text[0] != "$"):
            length = len(token.text)
            pieces += [sql[done : token.start], f"'{' ' * (length - 2)}'" if token.is_code else " " * length]
            done = token.end
    return "".join([*pieces, sql[done:]])


def replace_in_code(
    pattern: str, replacement: str | Callable[[re.Match[str]], str], sql: str, dialect: str = ""
) -> str:
    """Replace each match of a pattern, in any letter case, outside strings and comments."""
    found = re.finditer(pattern, blank_strings_and_comments(sql, dialect), re.IGNORECASE)
    return spliced(
        sql, ((each.span(), replacement if isinstance(replacement, str) else replacement(each)) for each in found)
    )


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
def _exact_pattern(dialect: str) -> re.Pattern[str]:
    facts = dialect_facts(dialect)
    openings = [*facts.string_quotes, *(pair[0] for pair in facts.name_quotes)]
    return _one_group_for_each_kind(
        comment=rf"{_line_comment(facts)}|/\*",
        string=_string(facts),
        quoted=_quoted_name(facts),
        unclosed=f"(?:{'|'.join(map(re.escape, openings))}).*",
        number=rf"\d+(?:\.\d+)?(?:[eE][-+]?\d+)?(?!{_LETTER})",
        word=rf"{_LETTER}(?:{_LETTER}|\$)*",
        symbol=r"[^ \t\r\n\f]",
    )


@cache
def _loose_pattern(dialect: str) -> re.Pattern[str]:
    facts = replace(
        dialect_facts(dialect), string_quotes=("'",), name_quotes=('""', "``"), escape_strings=True, dollar_strings=True
    )
    return _one_group_for_each_kind(
        comment=rf"{_line_comment(facts)}|/\*.*?\*/",
        string=_string(facts),
        word=r"[^\W\d][\w$]*",
        quoted=_quoted_name(facts),
        number=r"\w+",
        symbol=r"\S",
    )


def _one_group_for_each_kind(**patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in patterns.items()), re.DOTALL)


def _line_comment(facts: DialectFacts) -> str:
    return rf"(?:{'|'.join(map(re.escape, facts.line_comments))})[^\r\n]*"


def _string(facts: DialectFacts) -> str:
    longest_first = sorted(facts.string_quotes, key=len, reverse=True)
    forms = [_enclosed(quote, quote, facts.backslash_escapes) for quote in longest_first]
    if facts.escape_strings:
        forms.insert(0, "[eE]" + _enclosed("'", "'", backslashes=True))
    if facts.raw_strings:
        forms.insert(0, r"[rR]'[^']*'|[rR]\"[^\"]*\"")
    if facts.dollar_strings:
        forms.append(r"(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)")
    return "|".join(forms)


def _quoted_name(facts: DialectFacts) -> str:
    return "|".join(_enclosed(pair[0], pair[1], facts.backslash_escapes_in_names) for pair in facts.name_quotes)


def _enclosed(opening: str, closing: str, backslashes: bool) -> str:
    start, end = re.escape(opening), re.escape(closing)
    escapes = [r"\\."] * backslashes + [end + end] * (len(closing) == 1)
    return f"{start}(?:{'|'.join([*escapes, f'(?!{end}).'])})*+{end}"
