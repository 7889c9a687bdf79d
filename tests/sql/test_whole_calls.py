"""No argument of a call is lost, whatever sqlglot knows of the function."""

import pytest

import headwater
from headwater.sql.parsing.parser import dialect_named
from tests.workbench import built_tables, table

COLUMNS = [f"c{number}" for number in range(5)]
# Their first argument is a keyword, or has to be a constant.
NOT_VALUES = {"DATENAME", "NAMED_STRUCT", "WEEK", "COLUMNS", "COLLATE", "NEXT_VALUE_FOR", "TRANSFORM"}


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "spark", "snowflake", "bigquery", "tsql"])
def test_every_column_in_a_call_of_any_known_function_is_in_its_lineage(dialect):
    parser = dialect_named(dialect).parser_class
    names = sorted(parser.FUNCTIONS.keys() - {*parser.FUNCTION_PARSERS, *parser.NO_PAREN_FUNCTION_PARSERS})
    calls = [(name, COLUMNS[:count]) for name in names if name not in NOT_VALUES for count in range(1, 6)]
    sql = "\n".join(f"select {name}({', '.join(given)}) as x from t;" for name, given in calls)
    traced = headwater.trace(sql, dialect, {"t": dict.fromkeys(COLUMNS, "int")}).statements
    lost = [
        calls[each.line - 1]
        for each in traced
        if each.columns and not each.warnings
        if {f"t.{name}" for name in calls[each.line - 1][1]} - {*each.columns[0].origins, *each.columns[0].window}
    ]
    assert sum(not each.error for each in traced) > 1000
    assert lost == []


@pytest.mark.parametrize(
    ("dialect", "call", "kind", "origins"),
    [
        ("spark", "percentile(a, 0.5, b)", "aggregated", "ab"),
        ("spark", "percentile(distinct a, 0.5)", "aggregated", "a"),
        ("snowflake", "bitand(a, 1, b)", "transformed", "ab"),
        ("snowflake", "dateadd(dd, 1, a)", "transformed", "a"),
        ("tsql", "datename(tzoffset, a)", "transformed", "a"),
        ("bigquery", "date_trunc(a, week(monday))", "transformed", "a"),
        ("postgres", "@ t.a - b", "transformed", "ab"),
        ("postgres", "a @@@ b", "transformed", "ab"),
        ("redshift", "@a", "transformed", "a"),
        ("postgres", "to_char(a, 'YYYY', (select max(b) from t))", "aggregated", "ab"),
    ],
)
def test_an_argument_counts_and_a_keyword_does_not(dialect, call, kind, origins):
    (statement,) = headwater.trace(f"select {call} as x from t", dialect, {"t": {"a": "int", "b": "int"}}).statements
    assert (statement.error, statement.warnings) == (None, ())
    assert (statement.columns[0].kind, statement.columns[0].origins) == (kind, tuple(f"t.{name}" for name in origins))


def test_an_edit_of_a_constant_that_sqlglot_has_no_place_for_rebuilds(project):
    project.sql("create macro log2(a, b) as a + b")
    project.write({"models/m/t.sql": table("select log2(1, 10) as v")})
    project.run()
    project.edit("models/m/t.sql", "10", "20")
    assert built_tables(project.run()) == {"m.t"}
    assert project.rows("m.t") == [(21,)]
