"""Writes a name into a user's SQL, and finds one there."""

from __future__ import annotations

import re
from functools import cache

from headwater.sql.dialects import RESERVED_BEYOND_SQLGLOT, dialect_facts, words
from headwater.sql.quote import quote_identifier


def written(name: str, dialect: str) -> str:
    """Return a name as SQL: bare if that means it, and else in quotes."""
    letters = "a-z" if dialect_facts(dialect).column_case == "lower" else "a-zA-Z"
    is_plain = re.fullmatch(rf"[{letters}_][{letters}0-9_]*", name) and name.lower() not in _reserved(dialect)
    return name if is_plain else quote_identifier(name, dialect)


def word_pattern(*names: str) -> re.Pattern[str]:
    """Return a pattern for any of these names as a whole word, in any letter case."""
    return re.compile(rf"(?<![\w$])(?:{'|'.join(map(re.escape, names))})(?![\w$])", re.IGNORECASE)


@cache
def _reserved(dialect: str) -> frozenset[str]:
    from headwater.lineage.resolve.functions import KEYWORD_VALUES
    from headwater.sql.parsing.parser import dialect_named

    grammar = dialect_named(dialect)
    usable = grammar.parser_class.ID_VAR_TOKENS
    keywords = (
        word for word, kind in grammar.tokenizer_class.KEYWORDS.items() if kind not in usable and " " not in word
    )
    phrases = [*keywords, *grammar.generator_class.RESERVED_KEYWORDS, *KEYWORD_VALUES, *RESERVED_BEYOND_SQLGLOT]
    return words(" ".join([*phrases, "order group by"]).lower())
