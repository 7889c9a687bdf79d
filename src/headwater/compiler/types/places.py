"""Finds the place in the user's file that an engine's error is about."""

from __future__ import annotations

import re

from headwater.compiler.model_sql import PreparedModel, Tables
from headwater.errors import Position
from headwater.sql.tokens.lexer import Token, code_tokens

_NAME = re.compile(r'(?:[\w$]+|"[^"\n]*"|`[^`\n]*`)(?:\.(?:[\w$]+|"[^"\n]*"|`[^`\n]*`))*')
_NAMED_IN_MESSAGE = re.compile(r"""["`'](?:\w+\.)*(\w+)["`'(]|(\w+)\(|\b(?:name|found:|function) (?=(\w+))""", re.I)
_KEYWORDS_IN_MESSAGE = {
    r"set operation|\bunion\b": ("union", "intersect", "except"),
    r"\bintersect\b": ("intersect",),
    r"\bexcept\b": ("except",),
    **{rf"\b{word}\b": (word,) for word in ("having", "qualify", "where", "limit", "case", "coalesce", "using")},
    "order by": ("order",),
    "group by": ("group",),
}


def refusal_position(prepared: PreparedModel, tables: Tables, offset: int | None, message: str) -> Position:
    """Return the place of an error at an offset in `prepared.sql(tables)`.

    A translation keeps no offsets, and some errors have none. Then it is the word that the engine points at or names,
    and failing that the query's first.
    """
    model, statement = prepared.model, prepared.statement
    tokens = code_tokens(model.sql, model.dialect)
    if not tokens:
        return Position(model.path)
    words = []
    if offset is not None and 0 <= offset <= len(statement.fill(tables)):
        offset = statement.original_offset(offset, tables)
        if statement.verbatim:
            token = next((token for token in tokens if token.end > offset), tokens[-1])
            name = _NAME.match(model.sql, token.start)
            return model.position(name.span() if name else token.span)
        words = re.findall(r"\w+", name[0])[-1:] if (name := _NAME.match(statement.text, offset)) else []
    words += [word for found in _NAMED_IN_MESSAGE.findall(message) for word in found if word]
    for pattern, keywords in _KEYWORDS_IN_MESSAGE.items():
        words += keywords if re.search(pattern, message, re.I) else ()
    named = (token for word in words for token in tokens if _bare(token) == word.lower())
    return model.position(next(named, tokens[0]).span)


def _bare(token: Token) -> str:
    return token.text.strip('"`').lower() if token.kind in ("word", "quoted") else ""
