import pytest

from headwater.sql.parsing.parser import parse
from headwater.sql.tables import table_names


def named(sql, dialect="duckdb"):
    return table_names(parse(sql, dialect)[0], sql, dialect)


@pytest.mark.parametrize(
    ("dialect", "sql", "tables"),
    [
        ("duckdb", "select * from A.b join c using (x) where x in (select x from a.B)", "a.b c"),
        ("duckdb", 'select * from "Raw Data"."Örders"', "Raw Data.Örders"),
        ("duckdb", "with dead as (select * from a) select * from b", "a b"),
        ("duckdb", "with orders as (select * from orders) select * from orders", "orders"),
        ("duckdb", "with a as (select * from b), b as (select * from a) select * from b", "b"),
        ("duckdb", "with t as (select 1) select * from t, s.t", "s.t"),
        ("duckdb", "select * from (with t as (select 1) select * from t), t", "t"),
        ("duckdb", "with t as (select 1) select * from t union all select * from t", ""),
        ("duckdb", "with recursive r as (select 1 union all select * from r) select * from r", ""),
        ("duckdb", "with recursive r as (select * from r union all select * from r) select * from r", "r"),
        ("duckdb", "with r as (select 1 union all select * from r) select * from r", "r"),
        ("snowflake", "with r as (select 1 union all select * from r) select * from r", ""),
        ("postgres", "with recursive a as (select * from b), b as (select 1) select * from a", ""),
        ("duckdb", 'with "T" as (select 1) select * from t', ""),
        ("postgres", 'with "T" as (select 1) select * from T', "t"),
        ("snowflake", 'with "T" as (select 1) select * from t, "t"', "t"),
        ("duckdb", "select * from 'a.csv', \"b.parquet\", read_csv('c'), range(3), unnest([1]), s.f(1)", ""),
        ("bigquery", "select (select 1 from t.more) from ds.t, t.items i, i.parts", "ds.t"),
        ("bigquery", "select * from orders.orders", "orders.orders"),
        ("bigquery", "select * from (select * from staging.a) staging", "staging.a"),
        ("snowflake", "select * from identifier('a.\"b\"'), @stage, lateral flatten(x)", "a.b"),
        ("postgres", "select * from a.b x for update of x", "a.b"),
        ("spark", "select /*+ broadcast(x) */ * from a.b x", "a.b"),
        ("duckdb", "with t as (select 1) insert into t select * from u", "t u"),
        ("tsql", "update x set a = 1 from s.t x", "s.t"),
        ("duckdb", "create schema s", ""),
    ],
)
def test_only_real_tables_are_named_each_once(dialect, sql, tables):
    assert " ".join(".".join(table.parts) for table in named(sql, dialect)) == tables


@pytest.mark.parametrize(
    ("dialect", "name"),
    [
        ("duckdb", '"a b" . "é😀"'),
        ("bigquery", "my-project.ds.t"),
        ("bigquery", "my-project-123.ds.t"),
        ("bigquery", "ds.events_*"),
        ("bigquery", "`p.ds.t`"),
        ("bigquery", "`p`.`ds.t`"),
        ("snowflake", "identifier( 'a.b' )"),
    ],
)
def test_a_span_covers_the_whole_name(dialect, name):
    sql = f"select '😀'\r\nfrom {name} where true"
    (table,) = named(sql, dialect)
    assert sql[slice(*table.span)] == name


def test_long_chains_of_ctes_and_branches_are_walked():
    ctes = ", ".join(f"c{n + 1} as (select * from c{n})" for n in range(1500))
    branches = " union all ".join(f"select * from c{n}" for n in range(1500))
    assert [table.parts for table in named(f"with {ctes} {branches}")] == [("c0",)]
