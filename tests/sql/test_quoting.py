from datetime import date, datetime
from decimal import Decimal

import duckdb
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from sqlglot.dialects.dialect import Dialects

from headwater.sql.dialects import DIALECTS
from headwater.sql.parsing.parser import dialect_named
from headwater.sql.quote import quote_identifier, quote_literal
from tests.seeds import seeds

AWKWARD = ["it's", 'a "b"', "back\\", "\\'; drop", "a`b", "[a]", "two\nlines", "80% $$ é😀", "''"]


def test_the_dialects_are_those_that_sqlglot_reads():
    assert set(DIALECTS) == {dialect.value or "ansi" for dialect in Dialects}


@pytest.mark.parametrize("dialect", ["bigquery", "clickhouse", "mysql", "postgres", "snowflake", "spark", "tsql"])
def test_text_comes_back_from_the_dialects_tokenizer_as_one_token(dialect):
    for text in AWKWARD:
        for quote in (quote_literal, quote_identifier):
            assert [token.text for token in dialect_named(dialect).tokenize(quote(text, dialect))] == [text]


@seed(seeds(1).start)
@settings(max_examples=50, deadline=None, database=None)
@given(st.text(st.characters(exclude_characters="\0", codec="utf-8"), min_size=1))
def test_duckdb_reads_any_text_back_as_a_value_and_as_a_name(text):
    result = duckdb.sql(f"select {quote_literal(text, 'duckdb')} as {quote_identifier(text, 'duckdb')}")
    assert (result.columns, result.fetchall()) == ([text], [(text,)])


@pytest.mark.parametrize(
    "value",
    [None, True, 2**70, -3, 1e300, float("inf"), Decimal("1.50"), date(2024, 2, 29), datetime(2024, 1, 1, 1), ["a"]],
)
def test_duckdb_reads_a_value_back(value):
    assert duckdb.sql(f"select {quote_literal(value, 'duckdb')}").fetchall() == [(value,)]


def test_a_negative_number_after_a_minus_is_no_comment():
    assert duckdb.sql(f"select 1-{quote_literal(-2, 'duckdb')}").fetchall() == [(3,)]
