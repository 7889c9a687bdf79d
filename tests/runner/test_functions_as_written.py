"""Functions, and calls of them, in the forms that people write."""

import pytest

from tests.workbench import built_tables, model, table

pytestmark = pytest.mark.slow
ORDERS = """create schema raw; create table raw.orders (id int, net int, email text);
insert into raw.orders values (1, 100, 'a@example.com'), (2, 200, 'b@example.com')"""
GROSS = "create macro util.gross(net) as net + 21"
SAME = "create function util.f(a int) returns int"


def with_files(project, function, query):
    project.sql(ORDERS)
    return project.write({"models/util/f.sql": function, "models/m/a.sql": query})


def test_a_default_that_reads_the_clock_rebuilds_the_callers(postgres):
    function = "create function util.f(t timestamptz default now()) returns timestamptz language sql return t"
    with_files(postgres, function, table("select util.f() as v")).run()
    first = postgres.rows("m.a")
    postgres.run()
    assert postgres.rows("m.a") > first


def test_a_bare_name_of_two_functions_is_refused(project):
    with_files(project, GROSS, "select gross(1) as v").write({"models/tax/f.sql": GROSS.replace("util", "tax")})
    assert "is ambiguous" in project.fails("compile")


@pytest.mark.parametrize("call", ["safe_divide", "util.safe_divide"])
def test_a_translated_model_calls_it_and_not_the_built_in_of_its_name(project, call):
    query = model(f"select {call}(net, 0) as v from raw.orders", "materialized: table\ndialect: bigquery")
    with_files(project, "create macro util.safe_divide(a, b) as a + b + 1", query).run()
    assert project.rows("m.a") == [(101,), (201,)]


@pytest.mark.parametrize(
    ("query", "value"),
    [
        ("select x from (values (1)) gross(x)", 1),
        ("select min(x) as x from raw.orders gross(x, y, z)", 1),
        ("with gross(x) as not materialized (select 1) select x from gross", 1),
        ("select distinct on (id) gross(id) as x from raw.orders where id = 1", 22),
        ("select substring(repeat('a', 23) from gross(1)) as x", "aa"),
        ("select id as x from raw.orders offset gross(-20)", 2),
        ("select 1 is distinct from gross(1) as x", True),
        ("select o.id as x from raw.orders o join raw.orders p on gross(o.id) = p.id + 22", 2),
    ],
)
def test_an_alias_of_its_name_is_told_from_a_call(project, query, value):
    with_files(project, GROSS, table(query)).run()
    assert project.rows("m.a") == [(value,)]


def test_a_call_in_from_goes_by_the_functions_name(anywhere):
    body = "select net from raw.orders where id = n"
    function = {
        "duckdb": f"create macro util.f(n) as table {body}",
        "postgres": f"create function util.f(n int) returns table (net int) language sql as $$ {body} $$",
    }[anywhere.engine]
    query = table("select o.id, f.net from raw.orders o, util.f(2) where o.id = 1")
    assert "200" in with_files(anywhere, function, query).cli("show", "m.a").stdout
    anywhere.run()
    assert anywhere.rows("m.a") == [(1, 200)]


def test_a_value_in_from_and_a_parameter_go_by_the_functions_name(postgres):
    function = """create function util.f(id int) returns int language sql set search_path = '' set work_mem = '8MB'
    begin atomic select case when true then net end from raw.orders o where o.id = f.id; end;"""
    with_files(postgres, function, table("select * from util.f(2)")).run()
    assert (postgres.columns("m.a"), postgres.rows("m.a")) == (["f"], [(200,)])


def test_a_table_that_an_argument_names_is_built_first_and_keeps_its_tags(project):
    function = "create macro util.f(name) as table select email from query_table(name)"
    with_files(project, function, table("select email from util.f('m.z')"))
    project.write({"models/m/z.sql": model("select * from raw.orders", "columns: {email: {tags: [pii]}}")}).run()
    assert len(project.rows("m.a")) == 2
    assert "pii" in project.configure("rules: {no_tags: {pii: [m.a]}}").fails("compile")


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (f"{SAME} as $$ select a $$ language sql; delete from raw.orders", "more than one statement"),
        (f"{SAME} language sql begin atomic select a; end; delete from raw.orders", "more than one statement"),
        (f"{SAME} set search_path = public, raw as $$ begin return a; end $$ language plpgsql", "search path"),
        ("create function util.f(a int default util.g()) returns int language sql return a", "default cannot call"),
    ],
)
def test_what_would_reach_past_the_environment_is_refused(postgres, function, said):
    with_files(postgres, function, "select 1 as one")
    postgres.write({"models/util/g.sql": "create function util.g() returns int language sql return 1"})
    assert said in postgres.fails("run", "--env", "dev")
    assert len(postgres.rows("raw.orders")) == 2


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("select net.gross() as v from raw.orders", "as a method"),
        ("select (net + 1).gross() as v from raw.orders", "as a method"),
        ("select * from (select gross(net) from raw.orders)", "needs a name"),
    ],
)
def test_a_call_that_cannot_follow_the_functions_versions_is_refused(project, query, said):
    assert said in with_files(project, GROSS.replace("util", "main"), table(query)).fails("run")


@pytest.mark.parametrize(
    ("made", "query"),
    [
        ("create macro raw.g(x) as util.gross(x)", "select raw.g(1) as v"),
        ("select 1", "select v from query('select util.gross(1) as v')"),
    ],
)
def test_a_model_that_reaches_it_through_the_warehouse_follows_it_in_the_same_run(project, made, query):
    with_files(project, GROSS, "select 1 as v").run()
    project.sql(made)
    project.write({"models/m/a.sql": table(query)}).run()
    project.edit("models/util/f.sql", "21", "5")
    project.run()
    assert project.rows("m.a") == [(6,)]


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        ("(x int) returns int strict as $$ select coalesce(x, 7) $$", "null"),
        ("(x numeric(5, 1)) returns numeric(5, 1) as $$ select x $$", "1.26"),
        ("(x int) returns int as $$ select net from raw.orders order by id desc $$", "1"),
    ],
)
def test_show_gives_what_a_build_gives(postgres, function, argument):
    query = table(f"select coalesce(util.f({argument}), -1) as v")
    with_files(postgres, f"create function util.f{function} language sql", query)
    shown = postgres.cli("show", "m.a", "--format", "csv").stdout.split()
    postgres.run()
    assert shown == ["v", str(postgres.rows("m.a")[0][0])]


def test_a_caller_may_use_syntax_that_the_parser_needs_help_with(postgres):
    query = table("select util.f(id) as v from raw.orders order by id using > limit 1")
    with_files(postgres, f"{SAME} language sql return a", query).run()
    assert postgres.rows("m.a") == [(2,)]


def test_its_rows_can_be_numbered(postgres):
    function = "create function util.f() returns table (net int) language sql as $$ select 7 $$"
    with_files(postgres, function, table("select f.net, n from util.f() with ordinality f(net, n)")).run()
    assert postgres.rows("m.a") == [(7, 1)]


def test_a_check_does_not_show_personal_values_that_a_function_looks_up(project):
    checked = model("select id from raw.orders", "materialized: table\nchecks: [known]")
    with_files(project, "create macro util.f(n) as (select email from m.people where id = n)", checked).write(
        {
            "models/m/people.sql": model("select id, email from raw.orders", "columns: {email: {tags: [pii]}}"),
            "checks/known.sql": "select util.f(id) as found from {{ this }}",
        }
    )
    message = project.fails("run")
    assert "2 rows" in message
    assert "example.com" not in message


def test_a_check_may_call_a_function_that_reads_the_checked_table(project):
    checked = model("select id from raw.orders", "materialized: table\nchecks: [{expression: {sql: 'id <= util.f()'}}]")
    with_files(project, "create macro util.f() as (select max(id) from m.a)", checked).run()
    project.edit("models/util/f.sql", "max", "min")
    assert "1 row" in project.fails("run")
    project.edit("models/util/f.sql", "min", "max")
    assert project.cli("check").exit_code == 0


@pytest.mark.parametrize("kind", ["view", "table", "table\nrefresh: partial"])
def test_a_model_that_reads_a_users_view_that_calls_it_is_right_after_one_run(anywhere, kind):
    body = "net + (select n from m.rate)"
    on_postgres = f"create function util.gross(net int) returns int language sql as $$ select {body} $$"
    function = on_postgres if anywhere.engine == "postgres" else f"create macro util.gross(net) as {body}"
    anywhere.write({"models/m/rate.sql": table("select n from raw.rate")})
    with_files(anywhere, function, "select 1 as v").sql("create table raw.rate as select 21 as n")
    anywhere.run()
    anywhere.sql("create view raw.calls as select id, util.gross(net) as v from raw.orders")
    anywhere.sql("create view raw.mine as select * from raw.calls")
    anywhere.write(
        {
            "models/m/a.sql": model("select id, v from raw.mine", f"materialized: {kind}"),
            "models/m/b.sql": table("select sum(v) as v from m.a"),
        }
    ).run()
    anywhere.edit("models/util/f.sql", "net +", "2 * net +")
    assert "headwater plan util.gross" in anywhere.fails("plan", "--yes")
    anywhere.run()
    assert anywhere.rows("m.b") == [(642,)]
    anywhere.sql("update raw.rate set n = 1")
    anywhere.run()
    assert anywhere.rows("m.b") == [(602,)]
    anywhere.run()
    assert (anywhere.rows("m.b"), built_tables(anywhere.run())) == ([(602,)], set())


def test_it_may_wrap_the_built_in_of_its_own_name(anywhere):
    function = "create macro util.round(x) as round(x, 1)"
    if anywhere.engine == "postgres":
        function = "create function util.round(x numeric) returns numeric language sql as $$ select round(x, 1) $$"
    anywhere.write({"models/util/round.sql": function, "models/m/a.sql": table("select round(1.26)::text as v")})
    assert anywhere.json("show", "m.a") == [{"v": "1.3"}]
    anywhere.run()
    assert anywhere.rows("m.a") == anywhere.sql("select util.round(1.26)::text") == [("1.3",)]


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("list_transform([x, 2], lambda x: x + 1)[2] + x", 103),
        ("list_transform([1, 2], lambda y, x: y + x)[2] + x", 104),
        ("list_reduce([1, 2], lambda x, y: x + y, x)", 103),
        ("[1, 2].list_filter(lambda y: y < x)[2]", 2),
        ("[x + 1 for x in [x, 5] if x < 9][1]", 6),
        ("{x: x + 1}.x", 101),
    ],
)
def test_show_tells_a_lambdas_variable_from_a_parameter_of_its_name(project, body, value):
    with_files(
        project, f"create macro util.f(x) as {body}", table("select util.f(net) as v from raw.orders where id = 1")
    )
    assert project.json("show", "m.a") == [{"v": value}]
    project.run()
    assert project.rows("m.a") == [(value,)]


@pytest.mark.parametrize("kind", ["table", "view"])
@pytest.mark.parametrize(
    "function",
    [
        "returns setof m.z language sql as $$ select * from m.z $$",
        "returns setof z as 'select id, net from raw.orders' language sql",
        "returns m.z language sql as $$ select * from m.z order by id $$",
        "returns table (net m.z.net%type) language sql as $$ select net from m.z $$",
        "returns table (net int) language plpgsql as $$ declare r m.z%rowtype; n m.z.net%type; "
        "begin select * into r from m.z order by id; n := r.net; return query select n; end $$",
        "returns table (net int) language plpgsql as $$ declare r m.z%rowtype; "
        "begin select id, o.net into r from raw.orders o order by id; return query select r.net; end $$",
    ],
)
def test_a_model_that_gives_it_a_type_is_built_first_and_followed(postgres, function, kind):
    postgres.write({"models/m/z.sql": model("select id, net from raw.orders", f"materialized: {kind}")})
    with_files(postgres, f"create function util.f() {function}", table("select min(net) as v from util.f()")).run()
    postgres.sql("update raw.orders set net = 7 where id = 1")
    postgres.edit("models/m/z.sql", "net from", "net + 0 as net from")
    postgres.run()
    assert postgres.rows("m.a") == postgres.sql("select min(net) from util.f()") == [(7,)]
    postgres.json("rollback")
    postgres.run()


def test_the_row_type_of_a_table_without_versions_is_refused(postgres):
    postgres.write({"models/m/z.sql": model("select 1 as n", "materialized: materialized_view")})
    function = "create function util.f() returns setof m.z language sql as $$ select 1 $$"
    assert "list the columns" in with_files(postgres, function, "select 1 as v").fails("run")


NET_OF = "create macro util.f(k) as (select max(o.net) from raw.orders o where o.id = k)"


@pytest.mark.parametrize(
    "query",
    [
        "select id from raw.orders where util.f(id) = 100",
        "select util.f(o.id) as v from raw.orders o",
        "select util.f(k := id) as v from raw.orders o",
        "select count(*) over (partition by util.f(id)) as v from raw.orders",
        "select min(id) as id from raw.orders group by net having max(util.f(id)) = 100",
        "select (select util.f(id)) as v from raw.orders",
        "select id from raw.orders where util.outer(id) = 100",
        "select r.v from raw.orders, util.listed(id) r",
    ],
)
def test_an_argument_that_duckdb_would_bind_inside_the_macro_is_refused(project, query):
    with_files(project, NET_OF, table(query)).write(
        {
            "models/util/outer.sql": "create macro util.outer(n) as util.f(n)",
            "models/util/listed.sql": "create macro util.listed(n) as table select n as v from raw.orders",
        }
    )
    said = project.fails("run")
    assert ("would take this `id` for a column inside the macro" in said, "models/m/a.sql:4" in said) == (True, True)


@pytest.mark.parametrize(
    "query",
    [
        "select util.f(id) as v from raw.orders where id = 1",
        "select net as v from raw.orders t where util.f(t.id) = 100",
        "with w as (select id as n, net from raw.orders) select net as v from w o where util.f(n) = 100",
        "select util.f((select min(id) from raw.orders)) as v",
    ],
)
def test_an_argument_that_duckdb_binds_in_the_caller_is_taken(project, query):
    with_files(project, NET_OF, table(query)).run()
    assert project.rows("m.a") == [(100,)]


@pytest.mark.parametrize(
    ("function", "value"),
    [
        ("(o) as (select max(o.net) from raw.orders o) + o", "util.f(id)"),
        ("(w) as (with w as (select 200 as n) select w.n from w) + w", "util.f(id)"),
        (
            "(net) as table select net as n where false union all select util.most() + net",
            "(select n from util.f(t.id))",
        ),
        (
            "(a, id) as (select max(n) from (select 200 as n)) + a",
            "max(util.f(id, 7)) over (partition by util.f(id, 7))",
        ),
        ("(a, b) as (select max(net) + b from raw.orders) + a", "util.f(row_number() over (order by id), 0)"),
    ],
)
def test_show_and_plan_tell_a_parameter_from_other_names(project, function, value):
    with_files(project, f"create macro util.f{function}", table(f"select {value} as v from raw.orders t order by 1"))
    project.write({"models/util/most.sql": "create macro util.most() as (select max(net) from raw.orders)"})
    assert project.json("show", "m.a") == [{"v": 201}, {"v": 202}]
    project.apply()
    assert project.rows("m.a") == [(201,), (202,)]


@pytest.mark.parametrize(
    ("result", "query", "is_shown"),
    [
        ("int", "select v from raw.orders t, util.f(t.id) as v", True),
        ("int", "select f as v from raw.orders t, util.f(t.id)", True),
        ("int", "select util.f(cast(row_number() over (order by id) as int)) as v from raw.orders", False),
        ("table (n int)", "select util.f(id) as v from raw.orders", False),
    ],
)
def test_a_call_that_cannot_be_written_out_is_built_and_never_shown_wrong(postgres, result, query, is_shown):
    function = (
        f"create function util.f(k int) returns {result} language sql as 'select net from raw.orders where id = k'"
    )
    with_files(postgres, function, table(f"{query} order by 1"))
    if is_shown:
        assert postgres.json("show", "m.a") == [{"v": 100}, {"v": 200}]
    else:
        assert "be written out" in postgres.fails("show", "m.a")
    postgres.apply()
    assert postgres.rows("m.a") == [(100,), (200,)]


@pytest.mark.parametrize(("argument", "values"), [("row_number() over (order by id)", [11, 12]), ("count(*)", [12])])
def test_show_gives_a_window_or_a_count_all_of_the_callers_rows(postgres, argument, values):
    function = "create function util.f(k bigint) returns bigint language sql as 'select k + 10'"
    with_files(postgres, function, table(f"select util.f({argument}) as v from raw.orders order by 1"))
    assert [row["v"] for row in postgres.json("show", "m.a")] == values


@pytest.mark.parametrize(
    "body",
    [
        "return (select max(net) from m.z)",
        "begin atomic select max(net) from m.z; end",
        "stable as 'select (select max(net) from m.z)'",
    ],
)
def test_a_function_and_a_view_that_calls_it_follow_a_table_without_versions(postgres, body):
    with_files(postgres, f"{SAME} language sql {body}", "select distinct util.f(id) as v from m.z")
    postgres.write({"models/m/z.sql": model("select * from raw.orders", "materialized: table\nversioned: false")})
    for net in (1, 2, 3):
        postgres.sql(f"update raw.orders set net = {net}")
        postgres.run()
        assert postgres.rows("m.a") == postgres.sql("select util.f(1)") == [(net,)]
