"""What `trace_query` and `expand_stars` give beyond the sets: places, comments, findings and limits."""

import pytest

from headwater.lineage.expand_stars import expand_stars
from headwater.sql.parsing.parser import parse
from tests.lineage.test_cases import shape_of
from tests.lineage.test_digests import traced


@pytest.mark.parametrize(
    ("dialect", "sql", "items"),
    [
        (
            "duckdb",
            "select distinct on (k) -(a + 1) * 2 x, null, f(b, 1), from t",
            ["-(a + 1) * 2 x", "null", "f(b, 1)"],
        ),
        ("duckdb", "with p as (select (a + 1) as x, b from t) select x, b as y from p", ["(a + 1) as x", "b as y"]),
        ("duckdb", "from t select a is distinct from b as x, '😀' as y", ["a is distinct from b as x", "'😀' as y"]),
        ("duckdb", "select (select max(c) from u) as x from t union select 1", ["(select max(c) from u) as x"]),
        (
            "tsql",
            "select top 3 x = a + 1, case when b = 1 then 2 end y from t",
            ["x = a + 1", "case when b = 1 then 2 end y"],
        ),
        ("bigquery", "select struct<p int64, q int64>(a, b) s, k from t", ["struct<p int64, q int64>(a, b) s", "k"]),
        ("bigquery", "select * except (k, a) from t", ["* except (k, a)"]),
    ],
)
def test_a_columns_span_is_the_whole_item_that_computes_it(dialect, sql, items):
    assert [sql[slice(*column.span)] for column in traced(sql, dialect).columns] == items


def test_a_trailing_comment_follows_its_column_through_plain_copies():
    sql = """
        with p as (
          select
            -- on a line of its own
            k,
            a, -- after the comma
            b -- before the comma
            , '-- no comment' as x
          from t)
        select k, a, b as renamed, x, a + 1 as y from p
    """
    assert [column.comment for column in traced(sql).columns] == [
        None,
        "after the comma",
        "before the comma",
        None,
        None,
    ]


def test_base_columns_are_spelled_as_the_shape_spells_them():
    (column,) = traced('select amount from "Mixed"').columns
    assert (column.origins, column.type) == ((("Mixed", "Amount"),), "int")


@pytest.mark.parametrize(
    ("sql", "code", "message", "at", "hint"),
    [
        ("select dya from n", "unknown_column", "n has no column `dya`", "dya", "did you mean `day`?"),
        (
            "with dead as (select q.idd from n q) select 1",
            "unknown_column",
            "n has no column `idd`",
            "idd",
            "did you mean `id`?",
        ),
        (
            "select ordrs.a from t orders",
            "unknown_column",
            "there is no table or alias `ordrs` here",
            "ordrs",
            "did you mean `orders`?",
        ),
        ("select zz from t, u", "unknown_column", "there is no column `zz` in t or u", "zz", None),
        ("select 1 from t join u using (a)", "unknown_column", "u has no column `a`", "a", None),
        ("select * exclude (zz) from t", "unknown_column", "t has no column `zz`", "zz", None),
        ("select a from t order by 2", "invalid", "there is no column 2: the select list has 1", "2", None),
        (
            "select a from t union select 1, 2",
            "invalid",
            "this branch has 2 columns, and the first has 1",
            "1, 2",
            None,
        ),
    ],
)
def test_a_mistake_is_named_and_placed(sql, code, message, at, hint):
    (found,) = traced(sql).findings
    assert (found.code, found.message, sql[slice(*found.span)], found.hint) == (code, message, at, hint)


def test_tables_are_told_apart_by_what_reads_them():
    result = traced("select a, (select max(c) from u) as x from t where b in (select e from v)")
    assert [result.rows.tables, *(column.tables for column in result.columns)] == [("t", "v"), (), ("u",)]


@pytest.mark.parametrize(
    "sql",
    [
        "select " + "(" * 200 + "a" + ")" * 200 + " as x from t",
        "select a as x from " + "(select * from " * 200 + "t" + ")" * 200,
        "select " + "(select " * 200 + "a" + ")" * 200 + " as x from t",
        "select " + " + ".join(["a"] * 10_000) + " as x from t",
        " union all ".join(["select a as x from t"] * 2000),
        "with c0 as (select a as x from t)"
        + "".join(f", c{n + 1} as (select x from c{n} where x > {n})" for n in range(1999))
        + " select x from c1999",
        "with c0 as (select a as x from t)"
        + "".join(f", c{n + 1} as (select p.x + q.x as x from c{n} p, c{n} q)" for n in range(60))
        + " select x from c60",
    ],
    ids=["brackets", "subqueries", "scalars", "operators", "branches", "ctes", "diamond"],
)
def test_a_query_at_the_limits_is_traced(sql):
    result = traced(sql)
    assert ([column.origins for column in result.columns], result.findings) == ([(("t", "a"),)], ())


def test_five_thousand_columns_are_traced_and_more_are_refused():
    assert len(traced("select " + ", ".join(["a"] * 5000) + " from t").columns) == 5000
    doubling = "".join(f", c{n + 1} as (select *, * from c{n})" for n in range(40))
    (found,) = traced(f"with c0 as (select a from t){doubling} select 1", "postgres").findings
    assert found.message == "this query has 8,192 columns, more than the limit of 5,000"


@pytest.mark.parametrize(
    ("dialect", "sql", "expanded"),
    [
        ("duckdb", "select * -- all\nfrom t", "select k, a, b -- all\nfrom t"),
        ("duckdb", "select count(*), 2 * 3, q.* from t q", "select count(*), 2 * 3, q.k, q.a, q.b from t q"),
        ("postgres", "select * from t join u x using (k)", "select k, t.a, t.b, x.c, x.d from t join u x using (k)"),
        (
            "duckdb",
            "select * exclude k replace (f(a, 1) as a) rename (b as z) from t",
            "select f(a, 1) AS a, b AS z from t",
        ),
        ("duckdb", "select s.* from n", "select s.w, s.h from n"),
        (
            "duckdb",
            'select * from (select 1 as "order", 2 as "a b")',
            'select "order", "a b" from (select 1 as "order", 2 as "a b")',
        ),
        ("snowflake", 'select * from (select 1 as "x", 2 as y)', 'select "x", y from (select 1 as "x", 2 as y)'),
        (
            "bigquery",
            "with p as (select * except (k) from t) select * from p",
            "with p as (select a, b from t) select a, b from p",
        ),
        ("duckdb", "select * from z", "select * from z"),
        ("postgres", "select * from (select a, a from t) q", "select * from (select a, a from t) q"),
    ],
)
def test_stars_are_written_out_in_place(dialect, sql, expanded):
    assert expand_stars(parse(sql, dialect)[0], sql, dialect, shape_of) == expanded
