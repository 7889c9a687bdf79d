"""SQL text as tokens."""

import pytest

from headwater.sql.lexer import has_statement


@pytest.mark.parametrize("sql", ["", " ;\n;", "-- select 1", "/* a /* b */ c */ ; -- d"])
def test_comments_and_semicolons_are_no_statement(sql):
    assert not has_statement(sql, "duckdb")
    assert has_statement(sql + "\nvacuum", "duckdb")
