"""A partial refresh keeps the promises of a full build."""

import uuid

import pytest

from tests.workbench import model

TOTALS = "select customer, sum(amount) as total from raw.orders group by customer"


def partial(sql, more=""):
    return model(sql, f"materialized: table\nrefresh: partial\n{more}")


def refreshes(answer):
    return {each["name"]: (each["refresh"], each["rows_redone"]) for each in answer["models"] if each["refresh"]}


def copies(project):
    """The kinds of table that are kept beside the state."""
    found = project.sql("select table_name from information_schema.tables where table_schema = 'headwater'")
    return sorted(name.split("_")[0] for (name,) in found if "__" in name)


def load_orders(project, count=20):
    project.sql(
        "create schema raw; create table raw.orders as "
        f"select id, id % {count // 2} as customer, 10 as amount, 'secret' as note from generate_series(1, {count}) t(id)"
    )
    return project


@pytest.fixture
def shop(anywhere):
    files = {
        "models/m/totals.sql": partial(TOTALS),
        "models/m/big.sql": partial("select * from m.totals where total > 20"),
    }
    load_orders(anywhere).write(files).run()
    return anywhere


def test_only_the_affected_keys_are_redone_and_handed_on(shop):
    before = shop.stored("m.totals")
    shop.sql("update raw.orders set customer = 1 where id = 2")
    assert refreshes(shop.run()) == {"m.totals": ("partial", 2), "m.big": ("partial", 1)}
    assert (shop.rows("m.totals"), shop.rows("m.big")) == (shop.rows(f"({TOTALS}) plain"), [(1, 30)])
    assert (shop.stored("m.totals"), copies(shop)) == (before, ["mirror"])
    shop.sql("delete from raw.orders where id = 2")
    assert "2 refreshed in part, 2 rows redone in all" in shop.cli("run").stdout


def test_a_reader_that_missed_runs_catches_up_from_the_logs(shop):
    for amount in (30, 10, 40):
        shop.sql(f"update raw.orders set amount = {amount} where id = 1")
        shop.run("m.totals")
    assert copies(shop) == ["changes"] * 3 + ["mirror"]
    assert refreshes(shop.run()) == {"m.big": ("partial", 1)}
    assert (shop.rows("m.big"), copies(shop)) == ([(1, 50)], ["mirror"])


def test_a_failed_test_leaves_the_last_good_rows(shop):
    shop.write({"models/m/totals.sql": partial(TOTALS, "columns: {total: {checks: [not_null]}}")}).run()
    before = shop.rows("m.totals")
    shop.sql("insert into raw.orders values (21, 77, null, ''), (22, 1, 5, '')")
    assert "not_null" in shop.fails("run")
    assert shop.rows("m.totals") == before
    shop.sql("delete from raw.orders where id = 21")
    assert refreshes(shop.run())["m.totals"] == ("partial", 1)
    assert shop.rows("m.big") == [(1, 25)]


def test_a_view_whose_test_fails_stays_on_the_last_good_rows(shop):
    shop.write({"models/m/safe.sql": model("select * from m.totals", "columns: {total: {checks: [not_null]}}")}).run()
    before = shop.rows("m.safe")
    shop.sql("insert into raw.orders values (21, 77, null, '')")
    assert refreshes(shop.run(status=1))["m.totals"] == ("partial", 1)
    assert shop.rows("m.safe") == before


def test_a_rollback_shows_the_rows_from_before_the_release(shop):
    before = shop.rows("m.totals")
    shop.edit("models/m/totals.sql", "sum(amount)", "sum(amount) + 1")
    shop.apply()
    for _ in range(2):
        shop.sql("update raw.orders set amount = amount + 50 where id = 1")
        assert refreshes(shop.run())["m.big"][0] == "partial"
    shop.json("rollback")
    assert (shop.rows("m.totals"), shop.rows("m.big")) == (before, [])


def test_a_query_that_fails_on_a_part_of_its_input_is_built_whole(anywhere):
    # The cast is safe only on the rows that pass the filter, and the keys are found before it.
    query = "select cast(note as int) as k, count(*) as n from (select * from raw.orders where id > 99) late group by 1"
    load_orders(anywhere).write({"models/m/t.sql": partial(query)}).run()
    anywhere.sql("insert into raw.orders values (100, 1, 1, '7'), (50, 1, 1, 'secret')")
    assert refreshes(anywhere.run()) == {"m.t": ("full", 1)}
    assert anywhere.rows("m.t") == [(7, 1)]


def test_days_and_months_find_their_rows_in_every_time_zone(anywhere):
    anywhere.configure("timezone: Pacific/Kiritimati")
    anywhere.sql(
        "create table e as select timestamptz '2024-01-31 00:00Z' + n * interval '1 hour' as at_ from generate_series(0, 47) t(n)"
    )
    periods = {"days": "cast(at_ as date)", "months": "date_trunc('month', at_)"}
    anywhere.write(
        {
            f"models/m/{name}.sql": partial(f"select {p} as p, count(*) as n from e group by 1")
            for name, p in periods.items()
        }
    )
    anywhere.run()
    anywhere.sql("insert into e values ('2024-01-31 09:59Z'), ('2024-02-29 09:59Z'), (null)")
    assert {refresh for refresh, _ in refreshes(anywhere.run()).values()} == {"partial"}
    assert anywhere.rows("m.months", "n") == [(1,), (11,), (39,)]
    assert anywhere.rows("m.days", "n") == [(1,), (1,), (11,), (14,), (24,)]


def test_a_key_that_is_joined_through_a_cast_or_a_collation_is_not_trusted(project):
    project.sql(
        "create table a (k text collate nocase, n int); insert into a values ('A', 1); "
        "create table b (k text, code text); insert into b values ('a', '01')"
    )
    queries = {"collated": "select b.k, sum(n) as n from b join a on a.k = b.k group by 1"}
    queries["cast_"] = "select b.code, count(*) as n from b join a on a.n = b.code group by 1"
    project.write({f"models/m/{name}.sql": partial(query) for name, query in queries.items()}).run()
    project.sql("insert into a values ('A', 1)")
    project.run()
    assert (project.rows("m.collated"), project.rows("m.cast_")) == ([("a", 2)], [("01", 2)])


def test_a_key_is_not_computed_from_values_that_can_be_equal_and_look_different(anywhere):
    alike = {"floats": ("float8", "'0'", "'-0'"), "intervals": ("interval", "'1 day'", "'24 hours'")}
    if anywhere.engine == "postgres":
        alike["numbers"] = ("numeric", "1.0", "1.00")
    alike["prices"] = ("numeric(9, 2)", "1.0", "1.00")
    for name, (type_, first, _) in alike.items():
        anywhere.sql(f"create table {name} (k {type_}); insert into {name} values ({first})")
        query = f"select cast(k as text) as label, count(*) as n from {name} group by k"
        anywhere.write({f"models/m/{name}.sql": partial(query)})
    anywhere.run()
    anywhere.sql(";".join(f"insert into {name} values ({second})" for name, (*_, second) in alike.items()))
    assert refreshes(anywhere.run())["m.prices"] == ("partial", 1)
    assert {name: anywhere.rows(f"m.{name}", "n") for name in alike} == {name: [(2,)] for name in alike}


def test_a_window_inside_a_macro_sees_all_rows(project):
    load_orders(project, 2).sql("create macro place(x) as rank() over (order by x)")
    project.write({"models/m/t.sql": partial("select id, place(id) as place from raw.orders")}).run()
    project.sql("insert into raw.orders values (0, 1, 1, '')")
    project.run()
    assert project.rows("m.t") == [(0, 1), (1, 2), (2, 3)]


@pytest.mark.postgres
def test_using_after_a_comma_does_not_mix_up_columns_that_are_named_by_place(postgres):
    postgres.sql("create table p as select 1 as x; create table q as select 2 as y; create table r as table q")
    query = "select one, two from (select * from p, q join r using (y)) as j(one, two)"
    postgres.write({"models/m/t.sql": partial(query)}).run()
    postgres.sql("insert into r values (2)")
    postgres.run()
    assert postgres.rows("m.t") == [(1, 2), (1, 2)]


@pytest.mark.slow
def test_by_default_a_large_table_is_refreshed_in_part_while_little_changes(anywhere):
    files = {
        "models/m/large.sql": model(TOTALS),
        "models/m/off.sql": model(TOTALS, "materialized: table\nrefresh: full"),
        "models/m/small.sql": model("select customer, total from m.large where customer < 5"),
    }
    load_orders(anywhere, 260_000).write(files).run()
    anywhere.sql("update raw.orders set amount = 0 where id = 1")
    assert refreshes(anywhere.run()) == {"m.large": ("partial", 1), "m.off": ("full", 130_000), "m.small": ("full", 5)}
    anywhere.sql("update raw.orders set amount = amount + 1")
    assert refreshes(anywhere.run())["m.large"] == ("full", 130_000)
    anywhere.sql("delete from raw.orders where id = 2")
    assert refreshes(anywhere.run())["m.large"] == ("partial", 1)
    assert anywhere.rows("m.large") == anywhere.rows("m.off")
    assert copies(anywhere) == ["mirror"]
    anywhere.write({"models/m/large.sql": files["models/m/off.sql"], "models/m/off.sql": None})
    anywhere.sql("delete from raw.orders where id = 3")
    anywhere.run()
    assert copies(anywhere) == []


@pytest.mark.postgres
def test_a_mirror_has_only_the_used_columns_and_is_closed_to_other_roles(postgres):
    role = f"reader_{uuid.uuid4().hex}"
    load_orders(postgres).sql(f"create role {role}; alter default privileges grant select on tables to {role}")
    postgres.write({"models/m/totals.sql": partial(TOTALS)}).run()
    [(mirror,)] = postgres.sql("select 'headwater.' || tablename from pg_tables where tablename like '%mirror%'")
    assert postgres.columns(mirror) == ["customer", "amount", "headwater_bucket"]
    assert postgres.sql(f"select has_table_privilege('{role}', '{mirror}', 'select')") == [(False,)]


def test_a_mirror_that_someone_dropped_is_made_again(shop):
    [(name,)] = shop.sql("select table_name from information_schema.tables where table_name like '%mirror%'")
    shop.sql(f"drop table headwater.{name}")
    for refresh in ("full", "partial"):
        shop.sql("update raw.orders set amount = amount + 1 where id = 1")
        assert refreshes(shop.run())["m.totals"][0] == refresh
    assert shop.rows("m.big") == [(1, 22)]


def test_a_key_that_is_computed_with_a_constant_from_a_cte_finds_its_rows(anywhere):
    query = (
        "with t as (select id, 2 + 3 as five from raw.orders) select id * five as k, count(*) as n from t group by 1"
    )
    load_orders(anywhere).write({"models/m/t.sql": partial(query)}).run()
    anywhere.sql("insert into raw.orders values (4, 1, 1, '')")
    assert refreshes(anywhere.run()) == {"m.t": ("partial", 1)}
    assert anywhere.rows("m.t") == anywhere.rows(f"({query}) plain")


@pytest.mark.postgres
def test_a_renamed_label_reaches_readers_although_the_old_rows_show_it_too(postgres):
    postgres.sql("create type mood as enum ('sad'); create table t (k int, m mood); insert into t values (1, 'sad')")
    files = {"models/m/a.sql": partial("select * from t"), "models/m/b.sql": partial("select k, m::text from m.a")}
    postgres.write(files).run()
    postgres.sql("alter type mood rename value 'sad' to 'glad'")
    postgres.run()
    assert postgres.rows("m.b") == [(1, "glad")]


@pytest.mark.postgres
def test_dev_does_not_compare_with_a_table_that_prod_is_writing(postgres):
    files = {
        "checks/waits.sql": "select 1 from pg_advisory_xact_lock_shared(7) as held where cast(held as text) = 'x'",
        "models/m/totals.sql": partial(TOTALS, "checks: [waits]"),
        "models/m/copy.sql": model("select * from m.totals"),
    }
    load_orders(postgres).write(files).run()
    postgres.sql("update raw.orders set amount = 99 where id = 1")
    waiting = "select count(*) from pg_locks where locktype = 'advisory' and objid = 7 and not granted"
    with postgres.connect() as gate:
        gate.execute("select pg_advisory_lock(7)")
        runs = []
        for arguments in (["m.totals"], ["--env", "dev", "--threads", "1"]):
            runs.append(postgres.start("run", *arguments))
            while postgres.sql(waiting) < [(len(runs),)]:
                assert runs[-1].poll() is None, runs[-1].communicate()
    assert [run.communicate() and run.returncode for run in runs] == [0, 0]
    postgres.run()
    assert postgres.rows("m.copy") == postgres.rows("m__dev.copy") == postgres.rows(f"({TOTALS}) plain")


def test_a_model_that_is_run_by_itself_is_refreshed_through_views_outside_the_selection(anywhere):
    files = {"models/s/orders.sql": "select * from raw.orders", "models/m/t.sql": partial(TOTALS.replace("raw.", "s."))}
    load_orders(anywhere).write(files).run()
    for amount in (1, 2):
        anywhere.sql(f"update raw.orders set amount = {amount} where id = 1")
        assert refreshes(anywhere.run("m.t")) == {"m.t": ("partial", 1)}
    assert anywhere.rows("m.t") == anywhere.rows(f"({TOTALS}) plain")
