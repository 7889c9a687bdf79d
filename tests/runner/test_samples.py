"""Building from a share of the data, or from none."""

import hashlib

import pytest

from tests.workbench import built_tables, model, statuses, table

pytestmark = pytest.mark.slow
SOURCES = """
create schema raw;
create table raw.users as select i as id, 'u' || i as name from generate_series(1, 200) g(i);
create table raw.orders as select i as id, cast(1 + i % 200 as text) as buyer from generate_series(1, 600) g(i);
create table raw.items as select i as id, 1 + i % 600 as order_id, 1 + i % 50 as product_id from generate_series(1, 1800) g(i);
create table raw.products as select i as id, i * 10 as price from generate_series(1, 50) g(i);
create table raw.notes as select i as n from generate_series(1, 9) g(i)
"""
LINES = """select i.id, o.order_id, u.name, p.price from raw.items i left join staging.orders o using (order_id)
left join raw.users u on u.id = o.user_id left join raw.products p on p.id = i.product_id"""
TENTH = ("--env", "dev", "--sample", "raw.users.id=10%")


def taken(percent):
    return {n for n in range(1, 201) if int(hashlib.md5(str(n).encode()).hexdigest()[:8], 16) < percent / 100 * 16**8}


@pytest.fixture
def shop(anywhere):
    anywhere.sql(SOURCES)
    return anywhere.write(
        {
            "models/staging/orders.sql": "select id as order_id, cast(buyer as int) as user_id from raw.orders",
            "models/m/lines.sql": table(LINES),
            "models/m/products.sql": table("select * from raw.products"),
            "models/m/notes.sql": table("select * from raw.notes"),
        }
    )


def test_a_sample_is_all_the_rows_of_the_keys_that_it_takes(shop):
    shop.run()
    whole = shop.rows("m.lines")
    for percent in (10, 35, 100):
        shop.run("--env", "dev", "--sample", f"raw.users.id={percent}%")
        assert shop.rows("m__dev.lines") == [row for row in whole if int(row[2][1:]) in taken(percent)]
    assert 10 < len(taken(10)) < 30
    assert shop.rows("m.lines") == whole


def test_the_reason_for_a_build_is_the_sample_and_not_the_code(shop):
    shop.run()
    reasons = {each["name"]: each["reason"] for each in shop.run(*TENTH)["models"]}
    assert reasons["staging.orders"] == reasons["m.lines"] == "its sample changed"


@pytest.mark.parametrize(
    "orders", ["join o on o.order_id = i.order_id", "natural join (select order_id, user_id from o) as o"]
)
def test_columns_of_one_name_in_several_ctes_are_told_apart(shop, orders):
    query = f"""with i as (select * from raw.items), o as (select * from staging.orders),
    u as (select * from raw.users), p as (select * from raw.products)
    select i.id, o.order_id, u.name, p.price from i {orders} join u on u.id = o.user_id join p on p.id = i.product_id"""
    shop.write({"models/m/lines.sql": table(query)}).run()
    assert "read whole: raw.notes, raw.products" in shop.cli("run", *TENTH).output
    assert shop.rows("m__dev.lines") == [row for row in shop.rows("m.lines") if int(row[2][1:]) in taken(10)]


def test_tables_that_are_only_looked_up_or_not_joined_stay_whole_and_are_named(shop):
    shop.run()
    assert "read whole: raw.notes, raw.products" in shop.cli("run", *TENTH, "--dry-run").output
    answer = shop.run(*TENTH)
    assert (len(shop.rows("m__dev.products")), len(shop.rows("m__dev.notes"))) == (50, 9)
    assert statuses(answer)["m.notes"] == "reused"


def test_it_is_listed_never_promoted_and_gone_with_the_next_whole_run(shop):
    shop.run()
    shop.edit("models/m/lines.sql", "p.price", "p.price + 1 as price")
    shop.apply("--env", "dev", "--sample", "raw.users.id=100%")
    assert [each["sample"] for each in shop.json("env", "list")["environments"]] == [None, "raw.users.id=100%"]
    assert "raw.users.id=100%" in shop.cli("env", "list").output
    assert "m.lines" in shop.json("diff", "--env", "dev")["skipped"]
    assert built_tables(shop.apply()) == {"m.lines"}
    shop.run("--env", "dev")
    assert [each["sample"] for each in shop.json("env", "list")["environments"]] == [None, None]
    assert not shop.objects("headwater_sample__dev")


def test_a_selection_is_sampled_through_parents_that_prod_has_whole(shop):
    shop.write({"models/m/top.sql": table("select distinct name from m.lines")}).run()
    shop.run("m.top", *TENTH)
    assert {int(name[1:]) for (name,) in shop.rows("m__dev.top")} == taken(10)


def test_a_table_that_is_only_united_with_sampled_ones_is_cut_by_the_same_keys(shop):
    shop.sql("create table raw.visits as select i as id, cast(i as text) as buyer from generate_series(1, 200) g(i)")
    shop.sql("delete from raw.orders where id > 20")
    shop.write(
        {"models/m/both.sql": table("select id, buyer from raw.orders union all select id, buyer from raw.visits")}
    )
    shop.run(*TENTH)
    assert {int(buyer) for _, buyer in shop.rows("m__dev.both")} == taken(10)


def test_a_table_that_links_two_others_leaves_the_one_that_is_looked_up_whole(shop):
    shop.sql("create table raw.user_products as select id as user_id, 1 + id % 50 as product_id from raw.users")
    query = """select u.name, p.price from raw.user_products l
    join raw.users u on u.id = l.user_id join raw.products p on p.id = l.product_id"""
    shop.write({"models/m/liked.sql": table(query)}).run()
    assert "read whole: raw.notes, raw.products" in shop.cli("run", *TENTH).output
    assert shop.rows("m__dev.lines") == [row for row in shop.rows("m.lines") if int(row[2][1:]) in taken(10)]


def test_a_row_matches_every_sampled_table_that_it_points_to(shop):
    shop.sql(
        "create table raw.reviews as select id, 1 + id % 200 as user_id, 1 + id % 599 as order_id from raw.items; "
        "alter table raw.users add last_order int"
    )
    query = """select r.id, u.id as author, o.user_id as buyer from raw.reviews r left join raw.users u on u.id = r.user_id
    left join staging.orders o on o.order_id = r.order_id left join raw.orders last on last.id = u.last_order"""
    shop.write({"models/m/reviews.sql": table(query)}).run()
    shop.run("--env", "dev", "--sample", "raw.users.id=35%")
    assert shop.rows("m__dev.reviews") == [row for row in shop.rows("m.reviews") if set(row[1:]) <= taken(35)] != []


def test_two_sampled_keys_match_each_other(shop):
    shop.run()
    shop.run(*TENTH, "--sample", "raw.orders.id=100%")
    assert shop.rows("m__dev.lines") == [row for row in shop.rows("m.lines") if int(row[2][1:]) in taken(10)]


def test_new_rows_reach_the_sample(shop):
    shop.run(*TENTH)
    order = next(n for n in range(1, 601) if 1 + n % 200 in taken(10))
    shop.sql(f"insert into raw.items values (9999, {order}, 1)")
    shop.run(*TENTH)
    assert shop.rows("m__dev.lines")[-1][0] == 9999


def test_empty_builds_every_model_with_no_rows_and_finds_a_mistake(shop):
    shop.write({"seeds/raw/kinds.csv": "id\n1\n", "models/m/kinds.sql": table("select * from raw.kinds")})
    shop.run("--env", "dev", "--empty")
    assert [shop.rows(f"m__dev.{name}") for name in ("lines", "products", "notes", "kinds")] == [[]] * 4
    shop.edit("models/m/notes.sql", "* from", "no_such_function(n) as n from")
    assert "no_such_function" in shop.fails("run", "--env", "dev", "--empty")


def test_tests_that_a_sample_could_fail_are_skipped_by_name_and_the_others_run(shop):
    checks = "checks: [{row_count: {min: 1800}}]\ncolumns: {id: {checks: [unique]}, price: {checks: [{between: {max: 500}}]}}"
    totals = model("select count(*) as n from m.lines", "columns: {n: {checks: [{between: {min: 1000}}]}}")
    shop.write({"models/m/lines.sql": model(LINES, f"materialized: table\n{checks}"), "models/m/n.sql": totals})
    answer = shop.cli("run", *TENTH)
    assert answer.exit_code == 0
    assert "could fail them:\n  m.lines: row_count\n  m.n: between(n)\n" in answer.output
    shop.sql("update raw.products set price = 501")
    assert "between(price)" in shop.fails("run", *TENTH)


def test_a_history_is_kept_apart_from_the_samples(shop):
    shop.write({"models/m/seen.sql": model("select id from raw.users", "write: append")}).run()
    shop.sql("insert into raw.users values (201, 'late')")
    shop.run("--env", "dev")
    own = shop.rows("m__dev.seen")
    shop.run("--env", "dev", "--empty")
    assert shop.rows("m__dev.seen") == []
    shop.run(*TENTH)
    assert {id_ for (id_,) in shop.rows("m__dev.seen")} - {201} == taken(10)
    shop.apply("--env", "dev")
    assert (shop.rows("m__dev.seen"), len(own), len(shop.rows("m.seen"))) == (own, 401, 200)


def test_an_environment_can_have_its_own_sample(shop):
    shop.configure("environments: {dev_*: {sample: raw.users.id=10%}}").apply("--env", "dev_a")
    assert len(shop.rows("m__dev_a.lines")) == 9 * len(taken(10))
    shop.run("--env", "dev_a", "--sample", "whole")
    assert len(shop.rows("m__dev_a.lines")) == 1800


def test_a_python_model_gets_the_sample_and_a_templates_question_the_whole_source(project):
    project.sql(SOURCES)
    code = 'from headwater import model\n\n@model(depends_on=["raw.users"])\ndef py(ctx):\n    return ctx.table("raw.users")\n'
    asking = "select {{ run_query('select count(*) from raw.users')[0][0] }} as n from raw.users limit 1"
    project.write({"models/m/py.py": code, "models/m/asks.sql": table(asking)}).run(*TENTH)
    assert {id_ for id_, _ in project.rows("m__dev.py")} == taken(10)
    assert project.rows("m__dev.asks") == [(200,)]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--sample raw.users.id=1%", "prod is never built from a sample"),
        ("--empty", "prod is never built from a sample"),
        ("--env dev --sample raw.users.id=0%", "out of range"),
        ("--env dev --sample raw.users.id=101%", "out of range"),
        ("--env dev --sample raw.users.id=1% --sample raw.users.ID=2%", "two shares"),
        ("--env dev --sample raw.users.id=0.1", "as in raw.users.id=1%"),
        ("--env dev --sample raw.users.name=1%", "raw.users.name is no key of anything"),
        ("--env dev --sample raw.users.idd=1%", "did you mean `id`"),
        ("--env dev --sample raw.users=1%", "names no column"),
        ("--env dev --sample m.lines.id=1%", "a source or a seed"),
        ("--env dev --sample raw.users.id=1% --empty", "do not go together"),
    ],
)
def test_a_bad_sample_is_refused_and_nothing_is_made(project, arguments, said):
    project.sql(SOURCES)
    project.write({"models/m/lines.sql": table("select id from raw.users")})
    assert said in project.fails("run", *arguments.split())
    assert not project.objects("m%")


def test_a_whole_run_of_a_selection_says_when_its_parents_hold_a_sample(shop):
    shop.run(*TENTH)
    assert "earlier sample" not in shop.cli("run", *TENTH).output
    assert "m.lines rests on rows from an earlier sample" in shop.cli("run", "m.lines", "--env", "dev").output
    assert "earlier sample" not in shop.cli("plan", "+m.lines", "--env", "dev", "--yes").output
    assert len(shop.rows("m__dev.lines")) == 1800


def test_a_test_of_what_a_table_looks_up_in_itself_is_skipped(shop):
    query = "select a.id, b.name as boss from raw.users a left join raw.users b on b.id = 1 + a.id % 200"
    shop.write({"models/m/bosses.sql": model(query, "columns: {boss: {checks: [not_null]}}")})
    result = shop.cli("run", *TENTH)
    assert (result.exit_code, "m.bosses: not_null(boss)" in result.output) == (0, True)


def test_a_connection_that_the_project_only_reads_gets_no_tables(project, postgres):
    postgres.sql(SOURCES)
    project.configure(
        f"connections: {{home: {{type: duckdb, path: warehouse.duckdb}}, app: {{type: postgres, url: '{postgres.url}'}}}}"
    )
    query = "select u.id from raw.users u join raw.orders o on cast(o.buyer as int) = u.id"
    project.write({"models/m/buyers.sql": model(query, "connection: app\nsink: home")})
    before = postgres.objects()
    project.run(*TENTH)
    assert {id_ for (id_,) in project.rows("m__dev.buyers")} == taken(10)
    assert postgres.objects() == before
