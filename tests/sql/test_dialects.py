"""The table of dialect facts, against sqlglot, which the lexer cannot afford to import."""

import pytest
from sqlglot.dialects.dialect import Dialects

from headwater.sql.dialects import DIALECTS, dialect_facts
from headwater.sql.parsing.parser import dialect_named


def test_the_table_has_every_dialect_that_the_parser_has():
    assert set(DIALECTS) == {dialect.value or "ansi" for dialect in Dialects}


@pytest.mark.parametrize("name", DIALECTS)
def test_quotes_comments_and_letter_case_are_the_parsers(name):
    facts, theirs = dialect_facts(name), dialect_named(name)
    rules = theirs.tokenizer_class
    cases = {"LOWERCASE": "lower", "UPPERCASE": "upper", "CASE_SENSITIVE": "kept"}

    assert facts.case == cases.get(theirs.normalization_strategy.name, "ignored")
    assert list(facts.string_quotes) == rules.QUOTES
    assert list(facts.name_quotes) == [
        mark * 2 if isinstance(mark, str) else "".join(mark) for mark in rules.IDENTIFIERS
    ]
    assert list(facts.line_comments) == [mark for mark in rules.COMMENTS if isinstance(mark, str)]
    assert facts.nested_comments == rules.NESTED_COMMENTS
    assert facts.dollar_strings == bool(rules.HEREDOC_STRINGS or "$$" in rules.RAW_STRINGS)
    assert facts.backslash_escapes_in_names == ("\\" in rules.IDENTIFIER_ESCAPES)
    # Athena's queries are Trino's, and only its DDL has Hive's backslashes.
    assert facts.backslash_escapes == ("\\" in rules.STRING_ESCAPES and name != "athena")
