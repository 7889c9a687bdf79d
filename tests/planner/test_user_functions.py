"""A user-defined function is part of the models that call it, and so are the tables that it reads."""

import pytest

from tests.workbench import built_tables, model, table

slow = pytest.mark.slow
NUMBERS = {"seeds/raw/numbers.csv": "n\n1\n2\n"}
DAILY = "incremental: {start: 2024-01-01, time_column: day}"


def function(project, name, expression):
    """The statement that makes a function of one integer, `x`."""
    if project.engine == "duckdb":
        return f"create or replace macro {name}(x) as {expression}"
    return f"create or replace function {name}(x bigint) returns bigint language sql as $$ select {expression} $$"


def test_a_function_that_another_one_calls_rebuilds_its_readers_and_no_others(anywhere):
    anywhere.sql(function(anywhere, "rate", "x * 2") + ";" + function(anywhere, "gross", "rate(x) + 1"))
    files = {
        "models/m/parsed.sql": table("select gross(10) as v"),
        "models/m/unparsed.sql": model("select GROSS (10) as v", "materialized: table\nparse: false"),
        "models/m/hooked.sql": model(
            "select 0 as v", "materialized: table\npost_sql: update {{ this }} set v = gross(10)"
        ),
        "models/m/seen.sql": "select gross(10) as v",
        "models/m/below.sql": table("select v from m.seen"),
        "models/m/other.sql": table("select abs(1) as gross, 'rate(1)' as text -- gross(1)"),
    }
    anywhere.write(files).run()
    assert built_tables(anywhere.run()) == set()
    anywhere.sql(function(anywhere, "rate", "x * 3"))
    readers = {"m.parsed", "m.unparsed", "m.hooked", "m.below"}
    assert built_tables(anywhere.apply()) == readers
    assert [anywhere.rows(name) for name in readers] == [[(31,)]] * 4


@pytest.mark.parametrize(
    ("definition", "query"),
    [
        ("upper(x) as x || '{}'", "select upper('') as v"),
        pytest.param("f(x, y := '{}') as x || y", "select f('') as v", marks=slow),
        pytest.param("f(x) as 0, (x, y) as '{}'", "select f(1, 2) as v", marks=slow),
        pytest.param("f(x) as x || '{}'", "select e.f() as v from (select '' as e)", marks=slow),
        pytest.param("f(y := '{}') as table select y as v", "select v from main.f()", marks=slow),
    ],
)
def test_a_macro_is_followed_however_it_is_defined_and_called(project, definition, query):
    project.write({"models/m/a.sql": table(query)})
    for value in ("old", "new"):
        project.sql(f"create or replace macro {definition.format(value)}")
        project.run()
        assert project.rows("m.a") == [(value,)]


def test_a_type_that_is_defined_anew_rebuilds_the_models_that_cast_to_it(project):
    queries = {
        "short": "select 1.26::Price::text as v",
        "long": "select cast(cast([1.26] as main.price[])[1] as text) as v",
        "called": "select as_price(1.26)::text as v",
        "other": "select '1' as price",
    }
    project.write({f"models/m/{name}.sql": table(query) for name, query in queries.items()})
    project.sql("create type price as decimal(4, 1); create macro as_price(x) as x::price")
    project.run()
    assert built_tables(project.run()) == set()
    project.sql("drop type price; create type price as decimal(4, 2)")
    assert built_tables(project.run()) == {"m.short", "m.long", "m.called"}
    assert [project.rows(f"m.{name}") for name in ("short", "long", "called")] == [[("1.26",)]] * 3


@slow
def test_a_type_that_a_script_creates_is_there_first_and_changes_with_the_script(project):
    project.write({"models/m/a.sql": model("select 1.26::price::text as v", "write: append")})
    for scale in (1, 1, 2):
        script = f"drop type if exists price; create type price as decimal(4, {scale})"
        project.write({"models/m/types.sql": model(script, "materialized: script")}).run()
    assert project.rows("m.a") == [("1.26",), ("1.3",)]


@slow
def test_a_source_that_a_function_reads_brings_new_data(anywhere):
    anywhere.sql("create table rates as select 2 as r, 1 as loaded")
    anywhere.sql(function(anywhere, "fx", "x * (select r from rates)"))
    schema = "main" if anywhere.engine == "duckdb" else "public"
    anywhere.configure(f"sources: {{{schema}.rates: {{loaded_at: loaded}}}}")
    anywhere.write({"models/m/a.sql": table("select fx(10) as v")}).run()
    assert built_tables(anywhere.run()) == set()
    anywhere.sql("update rates set r = 3, loaded = 2")
    anywhere.run()
    assert anywhere.rows("m.a") == [(30,)]


@slow
def test_a_table_that_only_a_function_reads_causes_no_append_of_the_same_rows(project):
    project.sql("create table rates as select 2 as r; create macro fx(x) as x * (select r from rates)")
    project.write({"models/m/log.sql": model("select fx(10) as v", "write: append")}).run()
    project.run()
    project.sql("update rates set r = 3")
    project.run()
    assert project.rows("m.log") == [(20,), (30,)]


def reading_a_model(project):
    project.write({"models/z/rates.sql": table("select 2 as r")}).run()
    project.sql(function(project, "fx", "x * (select r from z.rates)"))
    project.write({"models/a/first.sql": table("select fx(10) as v")}).run()
    project.edit("models/z/rates.sql", "2", "3")


def test_a_model_that_a_function_reads_is_built_and_published_first(anywhere):
    reading_a_model(anywhere)
    anywhere.run()
    assert anywhere.rows("a.first") == [(30,)]
    assert built_tables(anywhere.run()) == set()


@slow
def test_no_plan_publishes_what_a_function_read_from_an_old_version(anywhere):
    reading_a_model(anywhere)
    assert "never promoted" in anywhere.apply("--env", "dev")["warnings"][0]["message"]
    assert "headwater plan z.rates" in anywhere.fails("plan", "--yes")
    anywhere.apply("z.rates")
    anywhere.apply()
    assert anywhere.rows("a.first") == [(30,)]


@slow
def test_a_function_that_reads_its_callers_reader_is_no_cycle(project):
    project.write({"models/m/a.sql": table("select 1 as v"), "models/m/b.sql": table("select v from m.a")}).run()
    project.sql("create macro next_value() as (select v + 1 from m.b)")
    project.write({"models/m/a.sql": table("select next_value() as v")}).run()
    project.run()
    assert project.rows("m.b") == [(3,)]


@slow
def test_a_function_of_a_script_or_a_hook_causes_no_second_write(anywhere):
    own = f"write: append\npre_sql: ['{function(anywhere, 'own', 'x + 1')}']"
    files = {
        "models/z/setup.sql": model(function(anywhere, "tax", "x * 2"), "materialized: script"),
        "models/m/log.sql": model("select tax(1) as v", "write: append"),
        "models/m/hooked.sql": model("select own(1) as v", own),
    }
    anywhere.write(files).run()
    anywhere.run()
    assert anywhere.rows("m.log") == anywhere.rows("m.hooked") == [(2,)]
    anywhere.edit("models/z/setup.sql", "* 2", "* 3")
    anywhere.run()
    assert anywhere.rows("m.log") == [(2,), (3,)]


@pytest.mark.postgres
def test_a_function_that_cannot_be_followed_runs_every_time_without_doubling_or_backfilling(postgres):
    postgres.sql(
        "create table rates as select 2 as r; create function rate() returns int language plpgsql as "
        "$$ declare v int; begin execute 'select r from ra' || 'tes' into v; return v; end $$"
    )
    files = {
        "models/m/plain.sql": table("select rate() as v"),
        "models/m/log.sql": model("select rate() as v", "write: append"),
        "models/m/daily.sql": model("select date '{{ start_date }}' as day, rate() as v", DAILY),
    }
    postgres.write(files).run("--now", "2024-01-02")
    postgres.run("--now", "2024-01-02")
    postgres.sql("update rates set r = 3")
    postgres.run("--now", "2024-01-03")
    assert postgres.rows("m.plain") == [(3,)]
    assert postgres.rows("m.log") == postgres.rows("m.daily", "v") == [(2,), (3,)]


@slow
def test_a_function_that_reads_the_clock_is_built_at_each_run(anywhere):
    anywhere.sql(function(anywhere, "age_of", "cast(extract(year from now()) as bigint) - x"))
    anywhere.write({"models/m/a.sql": table("select age_of(2000) as v")}).run()
    assert built_tables(anywhere.run()) == {"m.a"}


@pytest.mark.parametrize(
    ("engine_name", "definition", "before", "after", "rows"),
    [
        ("duckdb", "create macro upto(x) as unnest(range(x))", "upto(1)", "upto(3)", 6),
        pytest.param("duckdb", "create macro total(x) as sum(x)", "n", "total(n)", 1, marks=slow),
        pytest.param("duckdb", "select 1", "n", "(select max(t.n))", 1, marks=slow),
        *(
            pytest.param("postgres", *case, marks=pytest.mark.postgres)
            for case in [
                ("select 1", "n", "pg_catalog.generate_series(1, 2)", 4),
                ("create aggregate total(bigint) (sfunc = int8pl, stype = bigint)", "n", "total(n)", 1),
                (
                    "create function upto(x int) returns setof int language sql as 'select generate_series(1, x)'",
                    *("upto(1)", "upto(3)", 6),
                ),
            ]
        ),
    ],
)
def test_a_select_item_that_changes_the_number_of_rows_rebuilds_their_readers(
    new_project, engine_name, definition, before, after, rows
):
    project = new_project(engine_name)
    project.sql(definition)
    project.write(NUMBERS | {"models/m/counted.sql": table("select count(k) as c from m.p")})
    for item in (before, after):
        project.write({"models/m/p.sql": table(f"select 1 as k, {item} as v from raw.numbers as t")}).run()
    assert project.rows("m.counted") == [(rows,)]


@slow
@pytest.mark.postgres
@pytest.mark.parametrize("engine_name", ["postgres", pytest.param("jdbc_postgres", marks=pytest.mark.jdbc)])
def test_postgres_procedural_code_standard_bodies_and_operators_are_followed(new_project, engine_name):
    project = new_project(engine_name)
    plus = "create or replace function lib.plus(a int, b int) returns int language plpgsql as 'begin return a + b + {}; end'"
    project.sql(
        f"create schema lib; {plus.format(0)}; create operator ### (leftarg = int, rightarg = int, function = lib.plus);"
        "create function twice(a int) returns int return lib.plus(a, a);"
        "create function lib.abs(a int) returns int return extract(day from now())"
    )
    queries = {"a": "1 ### 1", "b": "twice(1)", "c": "abs(1)"}
    project.write(
        {
            f"models/m/{n}.sql": model(f"select {q} as v", "materialized: table\nparse: false")
            for n, q in queries.items()
        }
    )
    project.run()
    assert built_tables(project.run()) == set()
    project.sql(plus.format(5))
    assert built_tables(project.run()) == {"m.a", "m.b"}
    assert project.rows("m.a") == project.rows("m.b") == [(7,)]


@pytest.mark.slow
def test_a_model_that_reads_a_users_view_over_a_model_is_right_after_one_run(anywhere):
    anywhere.sql("create schema raw; create table raw.t as select 1 as n")
    anywhere.write({"models/m/z.sql": table("select n from raw.t")}).run()
    anywhere.sql("create view raw.mine as select n from m.z")
    anywhere.write({"models/m/a.sql": "select n from raw.mine", "models/m/b.sql": table("select n from m.a")}).run()
    for n, selection in enumerate([(), ("+m.b",), ("m.z+",)], 2):
        anywhere.sql(f"update raw.t set n = {n}")
        anywhere.run(*selection)
        assert anywhere.rows("m.b") == [(n,)]
    assert anywhere.json("plan")["changes"] == []


@pytest.mark.slow
def test_models_that_read_each_other_through_views_are_no_cycle_in_any_selection(project):
    project.write({f"models/m/{name}.sql": table("select 1 as n") for name in "ab"}).run()
    project.sql("create schema raw; create view raw.a as from m.a; create view raw.b as from m.b")
    project.write({"models/m/a.sql": table("from raw.b"), "models/m/b.sql": table("from raw.a")}).apply()
    project.run("m.a")
    assert project.json("plan")["changes"] == project.json("plan", "m.b")["changes"] == []
