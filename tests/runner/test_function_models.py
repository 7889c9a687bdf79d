"""A file that says CREATE FUNCTION or CREATE MACRO is a model: versioned, published and rolled back like a view."""

from unittest.mock import Mock

import pytest

from tests.workbench import built_tables, model, statuses, table

pytestmark = pytest.mark.slow


def scalar(project, name, parameters, body, returns="int"):
    if project.engine == "duckdb":
        return f"create macro {name}({', '.join(parameters)}) as {body};\n"
    listed = ", ".join(f"{each} int" for each in parameters)
    return f"create function {name}({listed}) returns {returns} language sql as $$ select {body} $$;\n"


def rows_function(project, name, parameter, columns, query):
    if project.engine == "duckdb":
        return f"create macro {name}({parameter}) as table {query}"
    return f"create function {name}({parameter} int) returns table ({columns}) language sql as $$ {query}; $$"


@pytest.fixture
def shop(anywhere):
    anywhere.sql("create schema raw; create table raw.orders (id int, net int, email text)")
    anywhere.sql("insert into raw.orders values (1, 100, 'a@example.com'), (2, 200, 'b@example.com')")
    return anywhere.write(
        {
            "models/util/gross.sql": scalar(anywhere, "util.gross", ["amount"], "amount + 21"),
            "models/m/orders.sql": table("select id, util.gross(net) as gross from raw.orders"),
            "models/m/totals.sql": table("select sum(gross) as total from m.orders"),
            "models/m/ids.sql": table("select id from m.orders"),
            "models/m/live.sql": "select id, Gross (net) as gross from raw.orders",
        }
    )


def test_it_is_built_before_its_callers_and_published_under_its_name(shop):
    assert statuses(shop.run())["util.gross"] == "built"
    assert shop.rows("m.orders") == shop.rows("m.live") == [(1, 121), (2, 221)]
    assert shop.sql("select util.gross(1)") == [(22,)]
    assert "built" not in statuses(shop.run()).values()


def test_a_change_rebuilds_only_what_rests_on_the_columns_that_call_it(shop):
    shop.run()
    shop.edit("models/util/gross.sql", "21", "9")
    assert built_tables(shop.apply()) == {"m.orders", "m.totals"}
    assert shop.rows("m.totals") == [(318,)]
    assert shop.rows("m.live") == [(1, 109), (2, 209)]


def test_a_comment_rebuilds_nothing(shop):
    shop.run()
    shop.edit("models/util/gross.sql", "+ 21", "/* tax */ +\n21")
    assert not built_tables(shop.apply())


def test_dev_has_its_own_version_and_prod_takes_it_over(shop):
    shop.run()
    shop.edit("models/util/gross.sql", "21", "9")
    shop.apply("--env", "dev")
    assert shop.sql("select util.gross(1), util__dev.gross(1)") == [(22, 10)]
    assert (shop.rows("m.live")[0], shop.rows("m__dev.live")[0]) == ((1, 121), (1, 109))
    assert statuses(shop.apply())["util.gross"] == "reused"
    assert shop.sql("select util.gross(1)") == [(10,)]
    shop.json("env", "drop", "dev")
    assert functions(shop, "util__dev") == []


def test_rollback_restores_it_and_its_callers(shop):
    shop.run()
    shop.edit("models/util/gross.sql", "21", "9")
    shop.apply()
    shop.json("rollback")
    assert shop.sql("select util.gross(1)") == [(22,)]
    shop.sql("insert into raw.orders values (3, 300, null)")
    shop.run()
    assert shop.rows("m.orders") == shop.rows("m.live") == [(1, 121), (2, 221), (3, 321)]


def functions(project, schema):
    if project.engine == "duckdb":
        listed = "select function_name from duckdb_functions() where not internal and schema_name"
    else:
        listed = "select proname from pg_proc where pronamespace::regnamespace::text"
    return sorted(name for (name,) in project.sql(f"{listed} = '{schema}'"))


def test_old_versions_go_and_so_does_a_function_whose_file_has_gone(shop):
    shop.run()
    for old, new in (("21", "22"), ("22", "23"), ("23", "24")):
        shop.edit("models/util/gross.sql", old, new)
        shop.apply()
    assert len(functions(shop, "headwater__util")) == 2
    for name in ("util/gross", "m/orders", "m/totals", "m/ids", "m/live"):
        (shop.root / f"models/{name}.sql").unlink()
    shop.write({"models/m/one.sql": "select 1 as one"}).apply()
    assert functions(shop, "util") == []


def test_it_can_take_other_parameters(shop):
    shop.run()
    shop.write({"models/util/gross.sql": scalar(shop, "util.gross", ["a", "b"], "(a * b)::bigint", "bigint")})
    shop.edit("models/m/orders.sql", "(net)", "(net, id)")
    shop.edit("models/m/live.sql", "(net)", "(net, 3)")
    shop.apply()
    assert functions(shop, "util") == ["gross"]
    assert (shop.rows("m.orders"), shop.rows("m.live")) == ([(1, 100), (2, 400)], [(1, 300), (2, 600)])


def test_one_that_was_dropped_by_hand_comes_back(shop):
    shop.run()
    shop.sql("drop function util.gross")
    assert not built_tables(shop.run())
    assert shop.sql("select util.gross(1)") == [(22,)]


def test_one_that_someone_else_made_is_not_replaced_unasked(shop):
    shop.sql("create schema util; " + scalar(shop, "util.gross", ["amount"], "0"))
    assert "this project did not create it" in shop.fails("run")
    assert shop.sql("select util.gross(1)") == [(0,)]
    shop.run("--allow-destructive")
    assert shop.sql("select util.gross(1)") == [(22,)]


@pytest.fixture
def rates(shop):
    shop.sql("create table raw.rates (id int, rate int); insert into raw.rates values (1, 2), (2, 3)")
    return shop.write(
        {
            "models/m/rates.sql": model(
                "select * from raw.rates", "materialized: table\ncolumns: {rate: {tags: [pii]}}"
            ),
            "models/util/rate.sql": scalar(shop, "rate_of", ["k"], "(select max(rate) from m.rates where id = k)"),
            "models/util/twice.sql": scalar(shop, "util.twice", ["n"], "2 * util.rate_of(n)"),
            "models/m/rated.sql": table("select id, util.twice(id) as x from raw.orders"),
        }
    )


def test_its_callers_follow_the_tables_that_it_reads_in_their_own_environment(rates):
    rates.run()
    assert rates.rows("m.rated") == [(1, 4), (2, 6)]
    rates.sql("update raw.rates set rate = 5 where id = 1")
    assert built_tables(rates.run()) == {"m.rates", "m.rated"}
    assert rates.rows("m.rated") == [(1, 10), (2, 6)]
    rates.edit("models/m/rates.sql", "select * from", "select id, rate + 1 as rate from")
    rates.apply("--env", "dev")
    assert (rates.rows("m.rated"), rates.rows("m__dev.rated")) == ([(1, 10), (2, 6)], [(1, 12), (2, 8)])
    assert rates.sql("select util.twice(1), util__dev.twice(1)") == [(10, 12)]


def test_it_can_be_published_again_after_a_run_that_left_its_table_as_it_was(rates):
    rates.edit("models/m/rates.sql", "from raw.rates", "from raw.rates where id < 9")
    rates.edit("models/m/rates.sql", "materialized: table", "materialized: table\nrefresh: partial")
    for id_ in (10, 11, 12):
        rates.sql(f"insert into raw.rates values ({id_}, 0)")
        rates.run()
    rates.apply("--env", "dev")
    assert rates.sql("select util__dev.rate_of(1), util__dev.twice(1)") == [(2, 4)]
    rates.edit("models/util/twice.sql", "2 *", "3 *")
    rates.apply()
    rates.json("rollback")
    assert rates.sql("select util.twice(1)") == [(4,)]


def test_it_follows_a_table_that_is_stored_under_its_own_name(rates):
    rates.edit("models/m/rates.sql", "materialized: table", "materialized: table\nversioned: false")
    for rate in (5, 6, 7):
        rates.sql(f"update raw.rates set rate = {rate}")
        rates.run()
        assert rates.rows("m.rated") == [(1, 2 * rate), (2, 2 * rate)]
        assert rates.sql("select util.twice(1)") == [(2 * rate,)]


def test_a_selection_reads_the_published_function(rates):
    rates.run()
    rates.edit("models/util/twice.sql", "2 *", "3 *")
    rates.sql("insert into raw.orders values (1, 5, null)")
    rates.run("m.rated")
    assert rates.rows("m.rated") == [(1, 4), (1, 4), (2, 6)]


def test_lineage_and_tags_go_through_its_body(rates):
    edges = {(each["from"], each["to"], each["role"]) for each in rates.json("lineage", "m.rated.x")["edges"]}
    assert edges >= {
        ("raw.orders.id", "m.rated.x", "origins"),
        ("util.twice.value", "m.rated.x", "origins"),
        ("util.rate_of.value", "util.twice.value", "origins"),
        ("m.rates.rate", "util.rate_of.value", "origins"),
    }
    assert "m.rated.x" in rates.cli("tags", "pii").output
    assert "m.rated.id" not in rates.cli("tags", "pii").output


def test_a_function_that_gives_a_table_has_its_columns(shop):
    query = "select id, net * least_id as scaled from raw.orders where id >= least_id"
    shop.write(
        {
            "models/util/from_id.sql": rows_function(shop, "util.from_id", "least_id", "id int, scaled int", query),
            "models/m/late.sql": table("select * from util.from_id(2)"),
            "models/m/each.sql": table("select o.id, f.scaled from m.ids o, lateral util.from_id(o.id) as f"),
        }
    )
    assert "warning" not in shop.cli("compile").output
    assert sorted(shop.cli("show", "m.each", "--format", "csv").stdout.split()) == [
        "1,100",
        "1,200",
        "2,400",
        "id,scaled",
    ]
    shop.run()
    assert shop.rows("m.late") == [(2, 400)]
    assert shop.rows("m.each") == [(1, 100), (1, 200), (2, 400)]
    shop.sql("update raw.orders set net = 1")
    shop.run()
    assert shop.rows("m.late") == [(2, 2)]
    shop.edit("models/m/late.sql", "select *", "select scalde")
    assert "did you mean `scaled`" in shop.fails("compile")


def test_types_go_through_its_body(rates):
    rates.write({"models/util/label.sql": scalar(rates, "util.label", ["n"], "'no. ' || n", "text")})
    rates.write(
        {"models/m/typed.sql": table("select util.label(util.twice(id)) as label, gross(net) as g from raw.orders")}
    )
    (typed,) = rates.json("ls", "m.typed")["models"]
    rates.run()
    built = rates.sql(
        "select data_type from information_schema.columns where table_name = 'typed' order by ordinal_position"
    )
    assert [each.lower() for each in typed["types"].values()] == [each.lower() for (each,) in built]
    rates.edit("models/m/typed.sql", "gross(net)", "gross(net, 1)")
    assert "the function gross takes (amount)" in rates.fails("compile")


def test_a_unit_test_and_show_use_the_files_functions_with_nothing_built(rates):
    given = "given: {raw.orders: [{id: 1}, {id: 2}], m.rates: [{id: 1, rate: 4}, {id: 2, rate: 8}]}"
    rates.write(
        {"tests/rated.yml": f"doubles:\n  model: m.rated\n  {given}\n  expect: [{{id: 1, x: 8}}, {{id: 2, x: 16}}]"}
    )
    assert rates.json("test")["ok"]
    rates.edit("models/util/twice.sql", "2 *", "3 *")
    assert "24" in rates.cli("test").output
    assert sorted(rates.cli("show", "m.rated", "--format", "csv").stdout.split()) == ["1,6", "2,9", "id,x"]


@pytest.mark.parametrize(
    "command",
    [
        ("check", "--from-scratch"),
        ("explain", "m.orders"),
        ("explain", "m.rated"),
        ("explain", "util.gross"),
        ("impact", "util.gross"),
        ("render", "util.twice"),
        ("render", "m.rated"),
        ("format", "--check"),
        ("doctor",),
        ("freshness",),
        ("query", "select * from m.live"),
    ],
    ids=" ".join,
)
def test_other_commands_take_a_project_with_functions(rates, command):
    rates.cli("format")
    rates.run()
    answer = rates.cli(*command)
    assert answer.exit_code == 0, answer.output


def test_a_table_that_calls_it_is_still_refreshed_in_part(shop):
    shop.sql("insert into raw.orders select i, i, null from generate_series(3, 200) g(i)")
    shop.edit("models/m/orders.sql", "materialized: table", "materialized: table\nrefresh: partial")
    shop.run()
    shop.run()
    shop.sql("update raw.orders set net = 7 where id = 1")
    (result,) = (each for each in shop.run()["models"] if each["name"] == "m.orders")
    assert (result["refresh"], shop.rows("m.orders")[0]) == ("partial", (1, 28))


def test_done_intervals_follow_a_table_that_only_a_function_reads(rates):
    rates.sql("create table raw.days (day date, id int); insert into raw.days values (current_date - 2, 1)")
    (start,) = rates.sql("select cast(current_date - 3 as text)")[0]
    settings = f"incremental: {{time_column: day, every: day, start: {start}}}"
    rates.write({"models/m/daily.sql": model("select day, util.twice(id) as x from raw.days", settings)}).run()
    rates.sql("update raw.rates set rate = 9")
    rates.run("m.rates")
    rates.run("m.daily")
    assert rates.rows("m.daily", "x") == [(18,)]


def test_a_macro_that_aggregates_makes_its_callers_edits_count_for_all_rows(project):
    project.write(
        {
            "models/util/total.sql": "create macro total(x) as sum(x)",
            "models/m/t.sql": table("select 1 as one, total(i) as x from range(3) r(i)"),
            "models/m/ones.sql": table("select one from m.t"),
        }
    ).run()
    project.edit("models/util/total.sql", "sum(x)", "x")
    project.apply()
    assert project.rows("m.ones") == [(1,)] * 3


def test_a_procedural_body_is_assumed_to_read_all_of_the_tables_that_it_names(postgres):
    postgres.write(
        {
            "models/m/limits.sql": table("select 5 as most"),
            "models/util/capped.sql": "drop function if exists util.capped;\n"
            "create or replace function util.capped(n int) returns int as $f$\n"
            "declare cap int; begin select most into cap from m.limits; return least(n, cap); end $f$ language plpgsql",
            "models/util/short.sql": "create function util.short(int) returns int return $1 + 1",
            "models/util/atomic.sql": "create function util.atomic(n int) returns int begin atomic select n + 2; end",
            "models/m/t.sql": table("select util.capped(9) as a, util.short(1) as b, util.atomic(1) as c"),
        }
    ).run()
    postgres.edit("models/m/limits.sql", "5", "7")
    postgres.apply("--env", "dev")
    assert (postgres.rows("m.t"), postgres.rows("m__dev.t")) == ([(5, 2, 3)], [(7, 2, 3)])


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (
            {"f": "create macro f(x) as g(x)", "g": "create macro g(x) as m.f(x)"},
            "functions call each other in a cycle",
        ),
        ({"f": "create macro f(x) as f(x - 1)"}, "cycle: m.f -> m.f"),
        ({"f": "create macro f(x) as x", "t": "select f(1)"}, "needs a name"),
        ({"f": "create macro f(x) as x", "t": "select * from m.f"}, "m.f is a function, and no table"),
        ({"f": model("create macro f(x) as x", "materialized: table")}, "`materialized` is not for a function"),
        ({"f": "create temp macro f(x) as x"}, "a temporary function cannot be a model"),
        ({"f": "create macro f(x) as x; create macro g(x) as x"}, "a file of its own"),
        ({"f": "create macro f(x)"}, "has no body"),
        ({"f": "create macro f(x) as y + x"}, "`y`"),
        ({"f": "create macro f(x) as '{{ this }}'"}, "pass that value to it as an argument"),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_made(project, files, said):
    project.write({f"models/m/{name}.sql": text for name, text in files.items()})
    assert said in project.fails("run")
    assert not project.objects("%m")


@pytest.mark.parametrize("kind", ["materialized: materialized_view", "materialized: table\nversioned: false"])
def test_rollback_builds_a_caller_that_keeps_no_earlier_version_and_applies_no_edit(shop, kind):
    shop.write(
        {
            "models/m/kept.sql": model("select id, util.gross(net) as gross from raw.orders", kind),
            "models/m/over.sql": "select sum(gross) as total from m.kept",
            "models/m/below.sql": table("select total from m.over"),
        }
    ).run()
    shop.edit("models/util/gross.sql", "21", "9")
    shop.apply()
    shop.edit("models/m/kept.sql", "as gross", "* 1000 as gross")
    shop.write({"models/m/ids.sql": "select nonsense from"})
    answer = shop.json("rollback")
    assert (answer["warnings"], answer["held"], "m.kept" in answer["restored"]) == ([], ["util.gross"], True)
    assert (shop.rows("m.kept"), shop.rows("m.over"), shop.rows("m.below")) == (
        [(1, 121), (2, 221)],
        [(342,)],
        [(342,)],
    )
    shop.edit("models/m/kept.sql", "* 1000 as gross", "as gross")
    shop.write({"models/m/ids.sql": table("select id from m.orders")}).run()
    assert (shop.rows("m.below"), shop.sql("select util.gross(0)")) == ([(342,)], [(21,)])
    assert "no earlier release" in shop.fails("rollback")


def test_a_rollback_that_is_cut_short_before_that_build_is_finished_by_giving_it_again(shop, monkeypatch):
    sql = "select id, util.gross(net) as gross from raw.orders"
    shop.write({"models/m/kept.sql": model(sql, "materialized: table\nversioned: false")}).run()
    shop.edit("models/util/gross.sql", "21", "9")
    shop.apply()
    with monkeypatch.context() as patch:
        patch.setattr("headwater.api.commands.rollback.begin_run", Mock(side_effect=KeyboardInterrupt))
        assert shop.cli("rollback").exit_code == 130
    assert (shop.json("history")["runs"][0]["ok"], shop.rows("m.kept")) == (False, [(1, 109), (2, 209)])
    assert shop.json("rollback")["restored"] == ["m.kept"]
    assert shop.rows("m.kept") == [(1, 121), (2, 221)]
    assert "no earlier release" in shop.fails("rollback")
