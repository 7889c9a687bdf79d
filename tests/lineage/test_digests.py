"""What an edit does to the digests that rebuilds rest on, and which columns are volatile."""

import os
import subprocess
import sys

import pytest

from headwater.lineage.query import trace_query
from headwater.lineage.values import TableSchema
from headwater.sql.parsing.parser import parse
from tests.lineage.test_cases import shape_of

# Before, after, and what changes among the rows and the columns that both have. `rows!` leaves the columns open.
EDITS = """
select a + b as x from t where k > 0 | SELECT  A+B /* sum */ AS X  FROM T WHERE K>0 -- note |
select coalesce(a, 1)::int as x from t order by x desc | SELECT COALESCE(A, 1)::INT AS X FROM T ORDER BY X DESC |
select sum(a) over (order by b rows 1 preceding) as x from t | select SUM(a) OVER (ORDER BY b ROWS 1 PRECEDING) x from t |
with p as (select a from t) select q.a from p q | with z as (select t.a from t) select a from z |
select x.a, y.c from t x left join u y on x.k = y.k | select c, a from t as p LEFT OUTER JOIN u on p.k = u.k |
select a from t | with dead as (select c from u) select a from t |
select a from t where b > 0 | with p as (select * from t) select a from p where b > 0 |
select y from (select a + 1 as y from t) | select z as y from (select a + 1 as z, b * 2 as unused from t) |
select * from (select a, b + 1 as x from t) | select * from (select a, b + 2 as x, abs(k) as y from t) | x
select a, b from t | select * from t |
select a + 1 as x, x * 2 as y, b from t | select a + 2 as x, x * 2 as y, b from t | x y
select a, sum(b) as s from t group by 1 order by 2 | select sum(b) as s, count(*) as n, a from t group by a order by s |
select a, sum(b) as s from t group by all | select a, max(b) as s, count(*) as n from t group by all | s
select a, sum(b) as s from t group by all | select a, k, sum(b) as s from t group by all | rows
select 1 as x, count(*) as n from t group by all | select 1 as x from t group by all | rows
select x from (select 1 as x from t) | select x from (select 1 as x, sum(a) from t) | rows
select a as x, t.a as y from t group by rollup (a, t.a) | select t.a as x, a as y from t group by rollup (a, t.a) | rows
with recursive w(x, y, z, n) as (select a, a, a, 0 from t union all select y, z, x + y, n + 1 from w where n < least(x, 3)) select z from w | with recursive w(x, y, z, n) as (select a, a, a, 0 from t union all select y, z, y + y, n + 1 from w where n < least(x, 3)) select z from w | rows!
select a from t | select a, unnest([1, 2]) as x from t | rows
select a, unnest([1, 2]) as x from t | select a, unnest([1, 2, 3]) as x from t | rows x
select distinct a, b from t | select distinct b, a from t |
select distinct a, b + 1 as x from t | select distinct a, b % 2 as x from t | rows x
select a, b from t order by all limit 1 | select b, a from t order by all limit 1 | rows
select a from t order by b limit 1 | select a from t order by b desc limit 1 | rows
select a from t order by b limit 1 | select a from t order by b nulls first limit 1 | rows
select a from t order by b limit 1 | select a from t order by b limit 1 offset 1 | rows
select a from t using sample 5 | select a from t using sample 6 | rows
select a from t tablesample 5% | select a from t tablesample 6% | rows
select x.a from t x join t y on x.k = y.b | select y.a from t x join t y on x.k = y.b | a
with p as (from t) select x.a from p x, p y where x.k < y.k | with p as (from t) select y.a from p x, p y where x.k < y.k | a
select (select max(y.a) from t y where y.k < x.k) as m from t x | select (select max(y.a + x.a) from t y where y.k < x.k) as m from t x | m
select 1 as k from t x | select 1 as k, (select max(x.a)) as m from t x | rows!
select 1 as k from t x | select 1 as k, (select max(a)) as m from t x | rows!
select 1 as k from t | select 1 as k, pg_catalog.sum(a) as m from t | rows!
select a from t | select a, pg_catalog.generate_series(1, 2) as m from t | rows!
select a from t x where exists (from t y where y.k < x.k) | select a from t x where exists (from t y where x.k < y.k) | rows
select a from t where exists (select 1 from u where c = a) | select a from t where exists (select d from u where c = a) |
select a, (select max(c) from u where d = 1) as m from t | select a, (select max(c) from u where d = 2) as m from t | m
select a from t join u using (k) | select a from t left join u using (k) | rows
select k from t full join u using (k) | select t.k from t full join u using (k) | k
select a, b from t union all select c, d from u | select a, b from t union all select c, d + 1 from u | b
select a, b from t union all select c, d from u | select a, b from t union all select d, c from u | a b
select a, b from t union select c, d from u | select a, b from t union select c, d + 1 from u | rows b
select a from t except select c from u | select a from t except select d from u | a rows
select a from t except select c from u | select a from t except all select c from u | rows
select 1 as x from t union all by name select 2 as y | select 2 as y from t union all by name select 1 as x | x y
select sum(a) over w as x, b from t window w as (order by k + 1) | select sum(a) over w as x, b from t window w as (order by k + 2) | x
select sum(a) over w as x from t window w as (order by k) | select sum(a) over z as x from t window z as (order by k), w as () |
select sum(a) filter (b > 0) as x, k from t group by k | select sum(a) filter (b > 1) as x, k from t group by k | x
select 'a' as x, 'b' as y | select 'A' as x, 'b' as y | x
select 1 as x, 1.0 as y | select '1' as x, 1.00 as y | x y
select (a + b) * k as x from t | select a + b * k as x from t | x
select a::varchar(3) as x from t | select a::varchar(4) as x from t | x
select decode(j, 'ignore') as x from n | select decode(j, 'replace') as x from n | x
select a from t where log2(b) > 1 | select a from t where log(2, b) > 1 | rows
select {'p': a} as x from t | select {'P': a} as x from t | x
select struct_pack(y) as x from (select a as y from t) | select struct_pack(z) as x from (select a as z from t) | x
select q as x from (select a as y from t) q | select q as x from (select a as z from t) q | x
select s.w as x, j.a as y from n | select s.h as x, j.A as y from n | x y
select columns('a') + 1, b from t | select columns('a') + 2, b from t | a
select * replace (a + 1 as a) from t | select * replace (a + 2 as a) from t | a
select list_transform(l, lambda p, q: p) as x from n | select list_transform(l, lambda p, q: q) as x from n | x
select x from (values (1), (2)) w(x) | select x from (values (1), (3)) w(x) | rows x
select 1 as x from range(3) | select 1 as x from range(4) | rows
select 1 as x from range(3) | select 1 as x from generate_series(3) | rows
select x from read_csv('a.csv') | select x from read_csv('b.csv') | rows x
select p as x from read_csv('a.csv') | select q as x from read_csv('a.csv') | x
select p as x from z | select q as x from z | x
select p as x from (select * from z) | select q as x from (select * from z) | x
select x from n, unnest(l) with ordinality w(x, i) | select x from n, unnest(l) with ordinality w(i, x) | x
from t pivot (sum(b) for a in (1 as x, 2 as y)) | from t pivot (sum(b) for a in (1 as x, 3 as y)) | y
from t unpivot (x for y in (a, b)) | from t unpivot include nulls (x for y in (a, b)) | rows
from t unpivot (x for y in (a as p, b as q)) | from t unpivot (x for y in (a as p, b as r)) | y
with recursive r(x, y, z) as (select 1, 2, 3 union select y, z, x from r) select x from r | with recursive r(x, y, z) as (select 1, 2, 4 union select y, z, x from r) select x from r | rows!
select a from t where (b > 1) | select a from t where b > 1 |
select s.w as x, main.f(id) as y, 1e3 as z from n | SELECT S.W AS X, MAIN.F(ID) AS Y, 1E3 AS Z FROM N |
select to_json(p) as x from t p | select to_json(q) as x from t q |
select to_json(q) as x from (select a as y from t) q | select to_json(q) as x from (select a as Y from t) q | x
unpivot (select a as p from t) on columns(*) | unpivot (select a as P from t) on columns(*) | name
"""


def traced(sql, dialect="duckdb"):
    return trace_query(parse(sql, dialect)[0], sql, dialect, shape_of)


@pytest.mark.parametrize("line", EDITS.strip().splitlines())
def test_an_edit_changes_only_the_digests_that_it_should(line):
    *queries, expected = line.split("|")
    before, after = ({"rows": t.rows.digest, **{c.name: c.digest for c in t.columns}} for t in map(traced, queries))
    changed = {name for name in before.keys() & after.keys() if before[name] != after[name]}
    assert "rows" in changed if expected.strip() == "rows!" else changed == set(expected.split())


@pytest.mark.parametrize(
    ("dialect", "sql", "old", "new"),
    [
        ("oracle", "select a from t, u where t.k = u.k(+)", "(+)", ""),
        ("snowflake", "select a from t, u where t.k = u.k(+)", " = u.k(+)", "(+) = u.k"),
        ("snowflake", "select object_construct(*) from (select a as y from t)", " y ", ' "y" '),
        ("bigquery", "select array(select as struct a as z from t order by a)", " z ", " Z "),
        ("postgres", "select p from n, jsonb_to_record(j) as w(p int)", "int", "text"),
        ("postgres", "select xyz as p from n, jsonb_to_record(j) as w(xyz int)", "xyz", "other"),
        ("postgres", "select xmlelement(name e, xmlattributes(xyz)) from (select a as xyz from t) q", "xyz", "other"),
        ("postgres", 'select sum(a) over "W" from t window w as (order by b), "W" as (order by k)', "k)", "k desc)"),
    ],
)
def test_an_edit_in_a_dialects_own_syntax_is_seen(dialect, sql, old, new):
    before, after = traced(sql, dialect), traced(sql.replace(old, new), dialect)
    assert (before.rows.digest, before.columns[0].digest) != (after.rows.digest, after.columns[0].digest)


def test_digests_are_the_same_in_another_process():
    sql = "select distinct a, b, sum(c) as s from t natural join u group by all union select 1, 2, 3"
    code = (
        f"from tests.lineage.test_digests import traced; t = traced({sql!r}); print(t.rows.digest, t.columns[2].digest)"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "7", "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
    assert printed.stdout.split() == [traced(sql).rows.digest, traced(sql).columns[2].digest]


@pytest.mark.parametrize(
    ("sql", "volatile"),
    [
        ("select a, random() as x, uuid() as y, nextval('s') as z from t", "x y z"),
        ("select a, x + 1 as y from (select a, random() as x, uuid() as dead from t)", "y"),
        ("select a from (select a, random() as x from t) where x > 0.5", "rows"),
        ("select a from t limit 1", "rows"),
        ("select a from t order by a limit 1", ""),
        ("select a from t where exists (select 1 from u limit 1)", ""),
        ("select a, (select c from u limit 1) as x from t", "x"),
        ("select a from t using sample 1", "rows"),
        ("select distinct on (k) a from t", "rows"),
        ("select row_number() over () as x, row_number() over (order by a) as y, rank() over () as z from t", "x"),
        ("select lag(a) over w as x, ntile(2) over p as y from t window w as (order by a), p as ()", "y"),
        ("select any_value(a) as x, list(a) as y, list(a order by b) as z, sum(a) as s from t", "x y"),
        ("select string_agg(a, ',') as x, string_agg(a, ',' order by a) as y, first(a) as z from t", "x z"),
        ("select a from t qualify row_number() over (partition by k) = 1", "rows"),
        ("select a from t join u on random() < 0.5 union all select 1", "rows"),
    ],
)
def test_what_can_differ_between_two_builds_is_volatile(sql, volatile):
    result = traced(sql)
    assert ["rows"] * result.rows.volatile + [c.name for c in result.columns if c.volatile] == volatile.split()


@pytest.mark.parametrize(
    ("dialect", "expressions"),
    [
        ("duckdb", "now() current_date today() current_timestamp get_current_time() localtimestamp age(ts)"),
        ("postgres", "now() clock_timestamp() statement_timestamp() localtime 'now'::timestamp current_time"),
        ("snowflake", "sysdate() getdate() current_date() systimestamp() localtimestamp"),
        ("bigquery", "current_datetime() current_date current_timestamp()"),
        ("mysql", "now() curdate() utc_timestamp() unix_timestamp() sysdate() curtime()"),
        ("tsql", "getdate() getutcdate() sysdatetime() sysdatetimeoffset()"),
        ("spark", "now() unix_timestamp() current_date curdate()"),
        ("sqlite", "date('now') strftime('%s','now') julianday('now') datetime() unixepoch() date()"),
        ("oracle", "sysdate systimestamp"),
        ("redshift", "sysdate getdate()"),
        ("clickhouse", "now() today() yesterday() now64()"),
    ],
)
def test_the_clock_is_seen_in_columns_and_in_clauses(dialect, expressions):
    for expression in expressions.split():
        result = traced(f"select id, {expression} as x from n", dialect)
        assert [result.rows.reads_clock, *(c.reads_clock for c in result.columns)] == [False, False, True], expression
        assert traced(f"select id from n where ts < {expression}", dialect).rows.reads_clock, expression


def test_two_copies_of_a_column_differ_when_except_gives_them_other_types():
    sql = "select a as x, a as y from t except select 1, 1.5"
    x, y = trace_query(parse(sql, "postgres")[0], sql, "postgres", lambda _: TableSchema("t", ("a",))).columns
    assert x.digest != y.digest
