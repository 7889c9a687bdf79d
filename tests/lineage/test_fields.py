"""What a column reads inside structs and JSON, in each dialect's spelling. The expectations are model-labelled."""

import itertools
import random

import duckdb
import pytest

from headwater.lineage.query import trace_query
from headwater.lineage.values import ROLES, TableSchema
from headwater.sql.parsing.parser import parse
from headwater.sql_files.trace import trace
from tests.seeds import seeds

SCHEMA = {
    "t": {
        **dict.fromkeys(["a", "b", "c", "k"], "int"),
        "s": "struct<x int, y struct<z int, w int>>",
        "r": "struct<y int, x int>",
        "q": "struct<x int, y int>",
        "l": "array<struct<x int, y int>>",
        "j": "json",
        "u": None,
        "v": None,
    }
}
BUILT = [
    ("bigquery", "with c as (select struct(a, b) as p from t) select p.b from c", "b"),
    ("bigquery", "select struct<x int64, y int64>(a, b).y from t", "b"),
    ("bigquery", "select (select as struct a, b).a from t", "a"),
    ("bigquery", "select e.y from (select array(select as struct a as x, b as y from t) as l), unnest(l) e", "b"),
    ("bigquery", "select y from t, unnest([struct(a as x, b as y), struct(c as x, k as y)])", "b k"),
    ("bigquery", "select array_agg(struct(a, b) order by k limit 1)[offset(0)].b from t", "b"),
    ("bigquery", "select json_value(json_object('x', a, 'y', b), '$.y') from t", "b"),
    ("bigquery", "select if(k > 0, struct(a as x, b as y), struct(c as x, 1 as y)).y from t", "b k"),
    ("bigquery", "select p.x from (select struct(a as x, b as y) p from t union all select struct(c as x, k as y) from t)", "a c"),
    ("bigquery", "select p.x from (select struct(a as x, b as y) p from t union all select struct(c as y, k as x) from t)", "a b c k"),
    ("bigquery", "select p[offset(1)] from (select struct(a as x, b as y) p from t)", "a b"),
    ("bigquery", "select o.a from (select any_value(e having max k) as o from t e)", "a k"),
    ("duckdb", "select {'x': {'y': a, 'z': b}, 'w': c}.x.z from t", "b"),
    ("duckdb", "select upper(p['y']) from (select struct_pack(x := a, y := b) as p from t)", "b"),
    ("duckdb", "select struct_extract(p, 'x') from (select {'x': a, 'y': b} as p from t)", "a"),
    ("duckdb", "select e.y from (select unnest([{'x': a, 'y': b}]) as e from t)", "b"),
    ("duckdb", "select e.y from (select list({'x': a, 'y': b}) as m from t), unnest(m) as w(e)", "b"),
    ("duckdb", "select y from (select unnest({'x': a, 'y': b}) from t)", "b"),
    ("duckdb", "select list(distinct {'x': a, 'y': b})[1].x from t", "a b"),
    ("duckdb", "select max({'x': a, 'y': b}).y from t", "a b"),
    ("duckdb", "select arg_max({'x': a, 'y': b}, c).y from t", "b c"),
    ("duckdb", "select cast({'x': a, 'y': b} as struct(y int, x int)).y from t", "a b"),
    ("duckdb", "select json_object('x', a, 'y', b) ->> '$.x' from t", "a"),
    ("duckdb", "select json_object(c, a, 'y', b) ->> 'y' from t", "a b c"),
    ("duckdb", "select upper(o -> 'x') from (select to_json({'x': a, 'y': b}) as o from t)", "a"),
    ("duckdb", "with recursive w as (select {'x': a, 'y': b} p from t union select {'x': p.y, 'y': p.x} from w) select p.x from w", "a b"),
    ("postgres", "select jsonb_build_object('x', a, 'y', json_build_object('z', b, 'w', c)) #>> '{y,z}' from t", "b"),
    ("postgres", "select (row(a, b)).f2 from t", "b"),
    ("postgres", "select to_jsonb(t) ->> 'c' from t", "c"),
    ("postgres", "select e ->> 'x' from (select jsonb_agg(jsonb_build_object('x', a, 'y', b)) m from t) g, jsonb_array_elements(m) e", "a"),
    ("snowflake", "select o:y::int from (select object_construct('x', a, 'y', b) as o from t)", "b"),
    ("snowflake", "select get({'x': a, 'y': b}, 'x') from t", "a"),
    ("snowflake", "select o[c] from (select object_construct('x', a, 'y', b) as o, c from t)", "a b c"),
    ("spark", "select p.y from (select named_struct('x', a, 'y', b) as p from t)", "b"),
    ("spark", "select e.a from (select collect_list(struct(a, b)) m from t) lateral view explode(m) z as e", "a"),
    ("spark", "select b from (select collect_list(struct(a, b)) m from t) lateral view inline(m) z", "b"),
    ("trino", "select cast(row(a, b) as row(x int, y int)).x from t", "a"),
    ("mysql", "select o ->> '$.y' from (select json_object('x', a, 'y', b) as o from t) g", "b"),
    ("clickhouse", "select tupleElement(tuple(a as x, b as y), 'x') from t", "a"),
    ("duckdb", "create view g as select {'x': a, 'y': b} as p from t; select p.x from g", "a"),
    ("bigquery", "create table g (p struct<y int, x int>); insert into g select struct(a as x, b as y) from t; select p.x from g", "a b"),
]  # fmt: skip
READ = [
    ("bigquery", "select t.s.y.z from t", "s.y.z"),
    ("bigquery", "select person.address.city from people", "person.address.city"),
    ("bigquery", "select e.z + e.w from (select s.y as e from t)", "s.y.w s.y.z"),
    ("bigquery", "select s from t", ""),
    ("bigquery", "select e.x from t, unnest(l) e", "l.x"),
    ("bigquery", "select l[offset(k)].y from t", "l.y"),
    ("bigquery", "select u[offset(0)].y from t", ""),
    ("bigquery", "select json_value(j, '$.a[0].Bc') from t", "j.a.Bc"),
    ("bigquery", "select p.x from (select q as p from t union all select r from t)", ""),
    ("bigquery", "select p.x from (select u as p from t union all select v from t)", ""),
    ("bigquery", "select a from t where s.x > 0", ""),
    ("duckdb", "select p.x from (select u as p from t union all select v from t)", "u.x v.x"),
    ("duckdb", "select p.e.z from (select {'e': s.y} as p from t)", "s.y.z"),
    ("duckdb", "select p.e.x from (select {'e': s} as p from t)", "s.x"),
    ("duckdb", "select j -> 'a' ->> 'b' from t", "j.a.b"),
    ("duckdb", "select j ->> '/a/b' from t", "j.a.b"),
    ("duckdb", "select (j -> '$.a.*') ->> 'b' from t", "j.a"),
    ("duckdb", "select j -> '$..a' from t", ""),
    ("duckdb", "select j -> c -> 'a' from t", ""),
    ("duckdb", "select scramble(s).x from t", ""),
    ("duckdb", "select u[c].x from t", ""),
    ("postgres", "select u::jsonb #> '{a,0,b}' from t", "u.a.b"),
    ("postgres", "select jsonb_extract_path_text(j, 'a', 'b') from t", "j.a.b"),
    ("postgres", "select e ->> 'b' from t, jsonb_array_elements(j -> 'a') e", "j.a.b"),
    ("postgres", "select value ->> 'b' from t, jsonb_each(j -> 'a')", "j.a"),
    ("snowflake", "select parse_json(u):a.b[0]::string from t", "u.a.b"),
    ("snowflake", "select f.value:b from t, lateral flatten(input => u:a) f", "u.a"),
    ("spark", "select value.x from t lateral view explode(u) z", ""),
    ("spark", "select get_json_object(u, '$.a') from t", "u.a"),
    ("mysql", "select json_extract(j, '$.a', '$.b') from t", ""),
    ("tsql", "select json_value(u, '$.a.b') from t", "u.a.b"),
    ("trino", "select y from t cross join unnest(l) as e (x, y)", "l.y"),
]


def last_column(dialect, sql):
    statements = trace(sql, dialect, SCHEMA).statements
    assert [statement.error for statement in statements if statement.error] == []
    [column] = statements[-1].columns
    return column


@pytest.mark.parametrize(("dialect", "sql", "origins"), BUILT)
def test_a_field_that_the_sql_builds_has_only_its_own_origins(dialect, sql, origins):
    assert last_column(dialect, sql).origins == tuple(f"t.{name}" for name in origins.split())


@pytest.mark.parametrize(("dialect", "sql", "paths"), READ)
def test_fields_are_the_paths_that_a_value_surely_keeps_within(dialect, sql, paths):
    assert [path.partition(".")[2] for path in last_column(dialect, sql).fields] == paths.split()


def test_a_star_over_a_choice_of_rows_gives_each_column_its_own_origins():
    sql = "select if(n.id is null, o, n).* from new_rows n full join old_rows o using (id)"
    columns = {"id": "int", "a": "int"}
    [statement] = trace(sql, "bigquery", {"new_rows": columns, "old_rows": columns}).statements
    assert [(column.name, column.origins) for column in statement.columns] == [
        ("id", ("new_rows.id", "old_rows.id")),
        ("a", ("new_rows.a", "new_rows.id", "old_rows.a")),
    ]


STAGES = [
    "select k, {{'x': p.{0}, 'y': p.{1} + {2}}} as p from {t}",
    "select k, {{'y': p.{0}, 'x': abs(p.{1})}} as p from {t}",
    "select k, case when p.{0} > 3 then p else {{'x': {2}, 'y': p.{1}}} end as p from {t}",
    "select k, p from {t} union all select k, {{'x': p.{0}, 'y': {2}}} from {t}",
    "select k, p from {t} union all select k, {{'y': p.{0}, 'x': {2}}} from {t}",
    "select k, unnest([p, {{'x': p.{0}, 'y': {2}}}]) as p from {t}",
    "select k, list(p order by p.{0}, p.{1}, p.x, p.y)[1] as p from {t} group by k",
    "select l.k, {{'x': l.p.{0}, 'y': r.p.{1}}} as p from {t} l join {t} r on l.k = r.k + {2}",
    "select l.k, coalesce(r.p, l.p) as p from {t} l left join {t} r on l.p.{0} = r.k + {2}",
    "select k, {{'x': (to_json(p) ->> '{0}')::int, 'y': {{'i': p}}.i.{1}}} as p from {t}",
    "select k, (select min_by(i.p, i.k * 10000 + i.p.x * 100 + i.p.y) from {t} i where i.k > o.p.{0}) as p from {t} o",
    "select k, p from {t} where p.{0} > {2}",
]


def chain(stages, choices):
    ctes = ["s0 as (select k, {'x': a, 'y': b} as p from t)"]
    ctes += [
        f"s{n + 1} as ({stage.format(*each, t=f's{n}')})"
        for n, (stage, each) in enumerate(zip(stages, choices, strict=True))
    ]
    return f"with {', '.join(ctes)} select p.x as x from s{len(stages)}"


@pytest.mark.parametrize("seed", seeds(1))
def test_what_changes_a_field_on_duckdb_is_in_its_lineage_and_its_digest(seed):
    chance, database = random.Random(seed), duckdb.connect(config={"threads": 1})
    for schema, a, b in [("same", 0, 0), ("a", 1, 0), ("b", 0, 1)]:
        database.execute(f"create schema {schema}")
        database.execute(
            f"create table {schema}.t as select i as k, (i * 3 + {a}) % 7 as a, (i * 5 + {b}) % 6 as b from range(6) r(i)"
        )

    def rows(schema, sql):
        return database.execute(f"use {schema}; {sql} order by 1").fetchall()

    def traced(sql):
        return trace_query(parse(sql, "duckdb")[0], sql, "duckdb", lambda _: TableSchema("t", ("k", "a", "b")))

    for _ in range(12):
        stages = chance.choices(STAGES, k=3)
        choices = [[chance.choice("xy"), chance.choice("xy"), chance.choice("12")] for _ in stages]
        sql = chain(stages, choices)
        before, found = rows("same", sql), traced(sql)
        named = {name for part in (found.rows, *found.columns) for role in ROLES for _, name in getattr(part, role, ())}
        assert {name for name in "ab" if rows(name, sql) != before} <= named, sql
        for stage, position in itertools.product(range(3), range(3)):
            edited = [list(each) for each in choices]
            edited[stage][position] = dict(zip("xy12", "yx21", strict=True))[choices[stage][position]]
            other = traced(chain(stages, edited))
            if (other.rows.digest, other.columns[0].digest) == (found.rows.digest, found.columns[0].digest):
                assert chain(stages, edited) == sql or rows("same", chain(stages, edited)) == before, (sql, edited)
