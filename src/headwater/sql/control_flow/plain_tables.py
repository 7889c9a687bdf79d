"""Cuts a CREATE TABLE or VIEW down to what lineage needs. Engines have more options for them than sqlglot reads."""

from __future__ import annotations

from itertools import chain, pairwise

from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token
from sqlglot.tokenizer_core import TokenType as T

from headwater.sql.control_flow.steps import split_at_commas, top_level
from headwater.sql.dialects import words
from headwater.sql.parsing.parser_fixes import closing_bracket, new_token, word_at

_NO_COLUMN = words("CONSTRAINT UNIQUE INDEX KEY CHECK PERIOD EXCLUDE FULLTEXT") | {"PRIMARY KEY", "FOREIGN KEY"}
_TYPES = Parser.TYPE_TOKENS - {T.NULL}
_TAKES_FROM_ANOTHER = words("LIKE CLONE INHERITS OF TO")


def without_options(tokens: list[Token]) -> list[Token] | None:
    """Return the statement with only its name, its columns and its query. None for any other statement."""
    kind = next((index for index in range(1, 7) if word_at(tokens, index) in ("TABLE", "VIEW")), 0)
    if word_at(tokens, 0) != "CREATE" or not kind:
        return None
    start = kind + (4 if word_at(tokens, kind + 1) == "IF" else 1)
    end = start + 1
    while word_at(tokens, end) in (".", "-") or word_at(tokens, end - 1) in (".", "-", "#", "@"):
        end += 1
    query = next((n for n in top_level(tokens, {"AS"}, end) if word_at(tokens, n + 1) in ("SELECT", "WITH", "(")), None)
    closing = closing_bracket(tokens, end) if word_at(tokens, end) == "(" else end
    items = split_at_commas(tokens[end + 1 : closing])
    if closing == len(tokens) or any(map(_lacks_a_comma, items)):
        return None
    if (query is None and not items) or next(top_level(tokens[end:query], _TAKES_FROM_ANOTHER), None) is not None:
        return None
    comma = new_token(tokens[0], T.COMMA, ",")
    columns = [*chain.from_iterable([comma, *_column(item)] for item in items if word_at(item, 0) not in _NO_COLUMN)]
    brackets = [tokens[end], *columns[1:], new_token(tokens[end], T.R_PAREN, ")")] if columns else []
    return [tokens[0], tokens[kind], *tokens[start:end], *brackets, *(tokens[query:] if query else ())]


def _lacks_a_comma(item: list[Token]) -> bool:
    """Tell whether another name and type follow a column's own, which is a mistake and no option."""
    is_name = (T.VAR, T.IDENTIFIER)
    return any(name.token_type in is_name and after.token_type in _TYPES for name, after in pairwise(item[2:]))


def _column(item: list[Token]) -> list[Token]:
    """Return a column's name and its type's first word, or all of it if it is computed, nested or copied."""
    is_whole = word_at(item, 0) == "LIKE" or word_at(item, 2) == "<" or word_at(item, 1) in ("STRUCT", "ROW", "AS")
    formula = next((index for index in top_level(item, {"AS"}) if word_at(item, index + 1) == "("), None)
    return item if is_whole or formula else item[: 1 + (word_at(item, 1) not in ("WITH", "COMMENT", "OPTIONS"))]
