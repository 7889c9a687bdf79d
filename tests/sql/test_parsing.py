import pytest

from headwater.sql.control_flow.parse import parse_each
from headwater.sql.parsing.parser import MAX_BYTES, dialect_named, parse
from headwater.sql.text import SqlError


def refusal(sql, dialect="duckdb"):
    with pytest.raises(SqlError) as caught:
        parse(sql, dialect)
    return caught.value


def test_empty_statements_are_left_out():
    assert [tree.sql() for tree in parse(";select 1;; -- note\nselect 2; -- end", "ansi")] == ["SELECT 1", "SELECT 2"]
    assert parse("-- nothing", "ansi") == []


@pytest.mark.parametrize(
    ("sql", "message", "at"),
    [
        ("select (1 from t", "syntax error at `from`: expected )", "from"),
        ("select a from", "syntax error at `from`: expected table name", "from"),
        ("select '😀',\r\n 1 +", "syntax error at `+`: something is missing from the `add` expression", "+"),
        ("select 'open", "this ' is never closed, or what it quotes is not valid", "'"),
        ("select 1 /* open", "this comment is never closed", "/*"),
    ],
)
def test_an_error_is_readable_and_placed(sql, message, at):
    fault = refusal(sql)
    assert (fault.message, sql[slice(*fault.span)]) == (message, at)


def test_one_bad_statement_does_not_stop_the_rest():
    sql = "select 1; select (; select 'open; select 4"
    found = [(sql[statement.span[0] :][:8], statement.error is None) for statement in parse_each(sql, "ansi")]
    assert found == [("select 1", True), ("select (", False), ("select '", False), ("select 4", True)]


@pytest.mark.parametrize(
    ("make", "limit", "message"),
    [
        (lambda n: "select " + "(" * n + "1" + ")" * n, 200, "nested deeper than the limit of 200"),
        (lambda n: "select " + "case when a then " * n + "1" + " end" * n, 200, "nested deeper"),
        (lambda n: "select " + "not " * n + "a", 200, "nested deeper"),
        (lambda n: " union all ".join(["select 1"] * n), 2000, "more union branches than the limit of 2,000"),
        (lambda n: "with " + ", ".join(f"c{i} as (select 1)" for i in range(n)) + " select 1", 2000, "more CTEs"),
        (lambda n: "select 1".ljust(n), MAX_BYTES, "larger than the limit of 5 MB"),
    ],
    ids=["brackets", "case", "not", "branches", "ctes", "bytes"],
)
def test_the_limit_is_accepted_and_one_more_is_refused(make, limit, message):
    assert len(parse(make(limit), "duckdb")) == 1
    assert message in refusal(make(limit + 1)).message


@pytest.mark.parametrize("link", ["if ", "not - ", "1 + not "])
def test_a_chain_that_nests_without_brackets_is_refused(link):
    assert refusal("select f(" + link * 30_000 + "1").span > (0, 0)


def test_a_statement_that_would_take_exponential_time_is_refused():
    assert "takes too long to parse" in refusal("select " + "date(" * 40 + "1" + ")" * 40).message


def test_nothing_is_logged_for_a_statement_that_is_not_understood(capfd):
    parse("create frobnicator x with y", "postgres")
    assert capfd.readouterr().err == ""


def test_an_unknown_dialect_gets_a_suggestion():
    with pytest.raises(SqlError) as caught:
        dialect_named("snowflak")
    assert caught.value.hint == "did you mean `snowflake`?"


def test_a_form_that_is_read_only_for_its_lineage_gives_no_tree_to_translate():
    sql = "update t set a -= b - c"
    assert [statement.error for statement in parse_each(sql, "tsql")] == [None]
    assert "syntax error" in refusal(sql, "tsql").message
