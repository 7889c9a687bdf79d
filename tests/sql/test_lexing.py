"""SQL text as tokens."""

import pytest

from headwater.sql.tokens.lexer import has_statement, replace_in_code


@pytest.mark.parametrize("sql", ["", " ;\n;", "-- select 1", "/* a /* b */ c */ ; -- d"])
def test_comments_and_semicolons_are_no_statement(sql):
    assert not has_statement(sql, "duckdb")
    assert has_statement(sql + "\nvacuum", "duckdb")


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("postgres", "select 'it''s old', '\\', @ -- isn't old\n, @ /* old */"),
        ("postgres", "select \"it's\", @, e'\\' old', @"),
        ("bigquery", "select 'it\\'s old', @ # isn't old\n, @, 'old'"),
        ("duckdb", "{# a quote that isn't closed hides nothing #} select @"),
    ],
)
def test_a_word_is_replaced_only_outside_strings_and_comments(dialect, sql):
    assert replace_in_code(r"\bold\b", "new", sql.replace("@", "old"), dialect) == sql.replace("@", "new")
