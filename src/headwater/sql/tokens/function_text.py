"""Takes a `CREATE FUNCTION` or `CREATE MACRO` apart, so that its body can be traced and its name replaced."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import takewhile

from msgspec import Struct

from headwater.sql.text import Span, SqlError
from headwater.sql.tokens.lexer import Token, code_tokens
from headwater.sql.tokens.word_scan import name_parts

OWN_NAME = "__headwater_function__"
"""Stands for the function's name in its statement."""
VALUE = "value"
"""The one column of a function that gives no table."""

_CREATES = re.compile(r"create (?:or replace )?((?:(?:secure|table|aggregate|temp|temporary) )*)(function|macro) ")
_MAY_CREATE = re.compile(r"\b(?:function|macro)\b", re.IGNORECASE)
_STARTS_A_QUERY = ("select", "with", "from", "values")
_ENDS_A_TYPE = frozenset(
    "as return language begin immutable stable volatile strict called returns parallel security set cost rows "  # noqa: SIM905
    "leakproof not null comment options deterministic memoizable contains reads copy external remote".split()
)
_ON_THE_PATH = ("", "public", "pg_catalog", "pg_temp", "$user")
_ONE_STATEMENT = "give each function a name and a file of its own, and use `description` for a comment"
_FORM = "write CREATE FUNCTION name(parameters) ... AS body"


class Parameter(Struct, frozen=True, array_like=True):
    name: str
    """In lower case. Empty if it has none."""
    type: str = ""
    default: str = ""


class Function(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What a model's `CREATE FUNCTION` says besides its body, which is the model's SQL."""

    before: str
    after: str = ""
    body: Span
    """In the model's SQL. An expression has a SELECT before that."""
    is_expression: bool = False
    is_traced: bool = True
    """False for a body that is not one query or expression."""
    language: str = "sql"
    parameters: tuple[Parameter, ...] = ()
    returns: str = ""
    """The type that it declares, unless it gives rows."""
    gives_rows: bool = False
    columns: tuple[Parameter, ...] = ()
    """Those of its RETURNS TABLE."""

    @property
    def defaults(self) -> str:
        """Those of its parameters, as a list in SQL."""
        return "\n, ".join(each.default for each in self.parameters if each.default)

    def body_in(self, filled: str, sql: str) -> str:
        """Return the body from `filled`, which is the model's `sql` with other names for what it reads."""
        return filled[self.body[0] : len(filled) - len(sql) + self.body[1]]

    def statement(self, filled: str, sql: str) -> str:
        """Return the statement that creates or replaces it under `OWN_NAME`."""
        return self.before + self.body_in(filled, sql) + self.after

    def says(self, words: str) -> bool:
        """Tell whether a pattern of words stands among its options."""
        return re.search(rf"\b(?:{words})\b", f"{self.before} {self.after}", re.IGNORECASE) is not None


class CreatedFunction(Struct, frozen=True):
    function: Function
    name: tuple[str, ...]
    span: Span
    """Of the name."""
    start: int
    """Of the CREATE."""


def created_function(sql: str, dialect: str) -> CreatedFunction | None:
    """Return the function that the SQL creates, after a DROP or not. None if it is no such statement."""
    tokens = code_tokens(sql, dialect) if _MAY_CREATE.search(sql) else []
    if [token.word for token in tokens[:2]] in (["drop", "function"], ["drop", "macro"]):
        tokens = tokens[next((n for n, token in enumerate(tokens) if token.word == ";"), 0) + 1 :]
    if not (head := _CREATES.match(" ".join(token.pattern_word for token in tokens[:7]))):
        return None
    if "temp" in head[1]:
        raise SqlError("a temporary function cannot be a model", tokens[1].span, "leave TEMP out")
    while tokens[-1].word == ";":
        tokens.pop()
    first = len(head[0].split())
    first += 3 * ([token.word for token in tokens[first : first + 3]] == ["if", "not", "exists"])
    opening = next((n for n in range(first + 1, len(tokens)) if tokens[n].word == "("), None)
    if opening is None:
        raise SqlError("expected a name and its parameters", tokens[-1].span, _FORM)
    span = tokens[first].start, tokens[opening - 1].end
    closing = closing_of(tokens, opening)
    if not 0 < len(name := name_parts(sql[slice(*span)])) <= 3:
        raise SqlError("expected a name such as schema.function", span, _FORM)
    options = tokens[closing + 1 :]
    body, inner = _body(options, dialect, tokens[min(closing, len(tokens) - 1)])
    outside = [token for token in options if token.end <= body[0] or token.start >= body[1]]
    _refuse_options(outside)
    words = [token.word or token.unquoted.lower() for token in outside]
    language = words[words.index("language") + 1] if "language" in words[:-1] else "sql"
    returns = _returned(outside)
    is_table = words[-2:] == ["as", "table"] or "table" in head[1] or (bool(returns) and returns[0].word == "table")
    parameters = split_list(tokens[opening + 1 : closing])
    is_set = (bool(returns) and returns[0].word == "setof") or any(each[0].word == "out" for each in parameters)
    is_expression = bool(inner) and not is_table and inner[0].word not in _STARTS_A_QUERY
    is_traced = bool(inner) and language == "sql" and not is_set and all(token.word != ";" for token in inner)
    is_traced &= not (is_expression and (len(split_list(inner)) > 1 or "atomic" in words))
    function = Function(
        before=f"CREATE OR REPLACE {head[1].upper()}{head[2].upper()} {OWN_NAME}{sql[span[1] : body[0]]}",
        after=sql[body[1] : tokens[-1].end],
        body=body,
        is_expression=is_expression and is_traced,
        is_traced=is_traced,
        language=language,
        parameters=tuple(_parameter(each, sql, dialect) for each in parameters),
        returns=_text(returns, sql) if not (is_table or is_set) else "",
        gives_rows=is_table or is_set,
        columns=tuple(_parameter(each, sql, "") for each in split_list(returns[2:-1])) if is_table else (),
    )
    if function.says(r"security\s+definer"):
        hint = "it would let anyone read stored tables past their grants and policies: create it with a script"
        raise SqlError("a function with SECURITY DEFINER cannot be a model", span, hint)
    return CreatedFunction(function, name, span, tokens[0].start)


def _refuse_options(options: list[Token]) -> None:
    """Raise for what stands outside the body and would reach past the environment's own function and tables."""
    for index, token in enumerate(options):
        following = options[index + 1 :]
        if token.word == ";" and [each.word for each in following[:1]] != ["end"]:
            raise SqlError("the model has more than one statement", token.span, _ONE_STATEMENT)
        if token.word == "set" and [each.word for each in following[:1]] == ["search_path"]:
            pairs = zip(following[1::2], following[2::2], strict=False)
            listed = takewhile(lambda pair: pair[0].word in ("=", "to", ","), pairs)
            if any(each.unquoted.lower() not in _ON_THE_PATH for _, each in listed):
                hint = "leave it out, and give the tables in the body their schemas"
                raise SqlError("a function with a search path of its own cannot be a model", token.span, hint)


def _end_of_block(tokens: list[Token]) -> int:
    """Return the index of the END of a BEGIN ATOMIC."""
    depth = 1
    for index, token in enumerate(tokens):
        depth += (token.word == "case") - (token.word == "end")
        if not depth:
            return index
    return len(tokens)


def _body(options: list[Token], dialect: str, before: Token) -> tuple[Span, list[Token]]:
    """Return where the body is, and its tokens if it can be read where it stands."""
    index = next((n for n in top_level(options) if options[n].word in ("as", "return", "atomic")), None)
    if index is None or not (rest := options[index + 1 :]):
        raise SqlError("this function has no body", before.span, _FORM)
    if rest[0].kind == "string" and options[index].word == "as" and dialect != "duckdb":
        text = rest[0].unquoted.strip("'\"") if rest[0].text.endswith(("'''", '"""')) else rest[0].unquoted
        if (offset := rest[0].text.find(text)) < 0 or not text:
            # Its quotes are doubled, so it is not SQL as it stands.
            return (rest[0].start + 1, rest[0].end - 1), []
        start = rest[0].start + offset
        inner = [Token(each.kind, each.text, each.start + start) for each in code_tokens(text, dialect)]
        while inner and inner[-1].word == ";":
            inner.pop()
        is_one = inner and all(each.word != ";" and each.kind != "unclosed" for each in inner)
        return ((inner[0].start, inner[-1].end), inner) if is_one else ((start, start + len(text)), [])
    if options[index].word == "atomic":
        rest = rest[: _end_of_block(rest)]
        rest = rest[:-1] if rest and rest[-1].word == ";" else rest
    elif second := next((token for token in rest if token.word == ";"), None):
        raise SqlError("the model has more than one statement", second.span, _ONE_STATEMENT)
    elif rest[0].word == "table":
        rest = rest[1:]
    elif rest[0].word == "(" and [token.word for token in rest[closing_of(rest, 0) + 1 :]][:1] == ["options"]:
        rest = rest[: closing_of(rest, 0) + 1]
    if not rest:
        raise SqlError("this function has no body", before.span, _FORM)
    return (rest[0].start, rest[-1].end), rest


def _returned(options: list[Token]) -> list[Token]:
    """Return the tokens of the type after RETURNS."""
    start = next((n + 1 for n, token in enumerate(options) if token.word == "returns"), len(options))
    rest = options[start:]
    return rest[: next((n for n in top_level(rest) if rest[n].word in _ENDS_A_TYPE or rest[n].kind == "string"), None)]


def _parameter(tokens: list[Token], sql: str, dialect: str) -> Parameter:
    tokens = tokens[len(tokens) > 1 and tokens[0].word in ("in", "out", "inout", "variadic") :]
    end = next((n for n in top_level(tokens) if tokens[n].word in ("default", "=", ":=", ":")), len(tokens))
    default = _text([token for token in tokens[end + 1 :] if token is not tokens[end + 1] or token.word != "="], sql)
    is_only_a_type = dialect == "postgres" and (end == 1 or tokens[1].word in ("(", "[", "precision", "varying"))
    if is_only_a_type:
        return Parameter("", _text(tokens[:end], sql), default)
    return Parameter(tokens[0].unquoted.lower(), _text(tokens[1:end], sql), default)


def _text(tokens: list[Token], sql: str) -> str:
    return sql[tokens[0].start : tokens[-1].end] if tokens else ""


def top_level(tokens: list[Token]) -> Iterator[int]:
    """Yield the indexes outside brackets, with those of the brackets that lead back there."""
    depth = 0
    for index, token in enumerate(tokens):
        depth += (token.word in ("(", "[", "{")) - (token.word in (")", "]", "}"))
        if depth <= 0:
            yield index


def closing_of(tokens: list[Token], opening: int) -> int:
    """Return the index of the bracket that closes one, or else the end."""
    return opening + next(top_level(tokens[opening:]), len(tokens) - opening)


def split_list(tokens: list[Token]) -> list[list[Token]]:
    commas = [index for index in top_level(tokens) if tokens[index].word == ","]
    pieces = (tokens[start + 1 : end] for start, end in zip([-1, *commas], [*commas, len(tokens)], strict=True))
    return [piece for piece in pieces if piece]
