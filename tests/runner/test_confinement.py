"""Outside prod nothing writes what prod reads, and a query never writes."""

import json

import pytest

from tests.workbench import built_tables, model, table

PRICES = [("soup", None), ("tea", 2)]


def with_prices(project):
    project.sql("create schema raw; create table raw.prices as select 'soup' as item, null::int as price")
    project.sql("insert into raw.prices values ('tea', 2); create sequence raw.ids")
    return project


def hooked(hook, materialized="table", key="post_sql"):
    return model("select item, price from raw.prices", f"materialized: {materialized}\n{key}: [{json.dumps(hook)}]")


def skipped(said):
    return {line.split()[4] for line in said.output.splitlines() if line.startswith("warning: a hook of")}


@pytest.mark.postgres
def test_a_hook_that_is_not_proven_to_write_its_own_table_is_skipped_in_dev(postgres, tmp_path):
    with_prices(postgres).sql(
        "create function raw.wipe() returns int language sql as 'delete from raw.prices returning 1'"
    )
    unproven = [
        hooked("delete from {{ this }} where price is null", "view"),
        hooked("update {{ this }} set price = 0", "ephemeral"),
        hooked(f"copy {{{{ this }}}} to '{tmp_path}/out.csv'"),
        hooked("alter table {{ this }} rename to taken"),
        hooked("alter table {{ this }} set schema raw"),
        hooked("alter table {{ this }} inherit raw.prices"),
        hooked("alter table {{ this }} add column n int, inherit raw.prices"),
        hooked("truncate {{ this }} cascade"),
        hooked("truncate {{ this }}, raw.prices"),
        hooked("update {{ this }} set price = nextval('raw.ids')"),
        hooked("update {{ this }} set price = raw.wipe()"),
        hooked("alter table {{ this }} add column n int default raw.wipe()"),
        hooked("with gone as (delete from raw.prices returning *) insert into {{ this }} select * from gone"),
        hooked("analyze {{ this }}; delete from raw.prices"),
        hooked("select * into raw.copy from {{ this }}"),
        hooked("do $$ begin delete from raw.prices; end $$"),
        hooked("alter role current_user set work_mem = '5MB'"),
    ]
    proven = [
        hooked("delete from {{ this }} where price is null"),
        hooked("update {{ this }} t set price = coalesce(p.price, 0) from raw.prices p where p.item = btrim(t.item)"),
        hooked("insert into {{ this }} (item) values ('cake; delete from raw.prices')"),
        hooked("create unique index on {{ this }} using btree (lower(item)); analyze {{ this }}"),
        hooked("alter table {{ this }} add primary key (item)"),
        hooked("alter table {{ this }} alter column item set not null"),
        hooked("alter table {{ this }} set (fillfactor = 70)"),
        hooked("comment on column {{ this }}.item is 'cascade'"),
        hooked("grant select on {{ this }} to public", "view"),
        hooked("set work_mem = '8MB'", key="pre_sql"),
    ]
    postgres.write({f"models/no/m{at}.sql": text for at, text in enumerate(unproven)})
    postgres.write({f"models/yes/m{at}.sql": text for at, text in enumerate(proven)})
    said = postgres.cli("run", "--env", "dev")
    assert said.exit_code == 0, said.output
    assert skipped(said) == {f"no.m{at}" for at in range(len(unproven))}
    assert postgres.rows("raw.prices") == PRICES
    assert postgres.rows("yes__dev.m0") == PRICES[1:]


def test_a_setting_for_the_whole_database_is_left_to_prod(project):
    files = {"models/m/all.sql": hooked("set threads = 1"), "models/m/own.sql": hooked("set variable n = 1")}
    assert skipped(with_prices(project).write(files).cli("run", "--env", "dev")) == {"m.all"}


def test_a_branch_that_only_todays_date_takes_writes_nothing_of_prods(anywhere):
    hook = "{% if SL_CURRENT_DATE > '2000' %} delete from raw.prices {% else %} analyze {{ this }} {% endif %}"
    with_prices(anywhere).write({"models/m/t.sql": hooked(hook)})
    assert "may write more than its own table" in anywhere.fails("run", "--env", "dev")
    assert anywhere.rows("raw.prices") == PRICES


@pytest.mark.parametrize("parse", ["true", "false"])
def test_a_query_that_writes_does_not_compile(project, parse):
    writing = [
        "with d as (delete from raw.prices returning item) select item from d",
        "with d as (update raw.prices as p set price = 1 returning item) select 1 as x",
        "select * from (with d as materialized (insert into raw.prices values ('a', 1) returning *) select * from d) s",
        "select item into raw.other from raw.prices",
        "select 1 as x; drop table raw.prices; select 1",
    ]
    reading = [
        "select 'delete from x; into' as update_text, item as \"into\" from raw.prices -- (delete from",
        "select replace(item, 'a', 'b') as item from raw.prices;",
        "select * from (unpivot raw.prices on price into name what value amount)",
    ]
    settings = f"parse: {parse}\ndepends_on: [raw.prices]"
    with_prices(project).write({f"models/no/m{at}.sql": model(sql, settings) for at, sql in enumerate(writing)})
    project.write({f"models/yes/m{at}.sql": model(sql, settings) for at, sql in enumerate(reading)})
    refused = {each["model"] for each in project.json("compile", status=1)["errors"]}
    assert refused == {f"no.m{at}" for at in range(len(writing))}


def test_a_sequence_moves_only_in_prod_and_never_for_a_check(anywhere):
    with_prices(anywhere).write({"models/m/t.sql": table("select nextval('raw.ids') as id")})
    assert "it calls `nextval`" in anywhere.fails("run", "--env", "dev")
    anywhere.run()
    assert anywhere.rows("m.t") == [(1,)]
    anywhere.write(
        {"models/m/t.sql": model("select 1 as id", "checks: [{expression: {sql: \"id < nextval('raw.ids')\"}}]")}
    )
    assert "it calls `nextval`, which writes" in anywhere.fails("compile")


@pytest.mark.postgres
def test_what_a_function_or_a_python_model_writes_in_dev_is_undone(postgres):
    with_prices(postgres).sql(
        "create function raw.wipe() returns int language sql as 'delete from raw.prices returning 1'"
    )
    postgres.sql("create function raw.two() returns int language plpgsql as 'begin return 2; end'")
    python = (
        "from headwater import model\n@model(depends_on=['raw.prices'])\ndef it(ctx):\n    return ctx.query({!r})\n"
    )
    postgres.write(
        {
            "models/m/harmless.sql": table("select raw.two() as n"),
            "models/m/calls.sql": table("select raw.wipe() as n"),
            "models/m/asks.py": python.format("select raw.wipe() as n"),
            "models/m/deletes.py": python.format("with d as (delete from raw.prices returning item) select * from d"),
        }
    )
    answer = postgres.run("--env", "dev", status=1)
    assert built_tables(answer) == {"m.harmless"}
    assert "m.calls: a function that it calls writes raw.prices" in str(answer)
    assert postgres.rows("raw.prices") == PRICES


def test_a_hook_that_reads_a_file_or_the_clock_is_run_again(project):
    path = project.root / "extra.csv"
    hooks = {
        "file": f"insert into {{{{ this }}}} select * from read_csv('{path}')",
        "copied": f"copy {{{{ this }}}} from '{path}' (header)",
        "year": "update {{ this }} set n = {{ SL_CURRENT_DATE[:4] }}",
        "steady": "update {{ this }} set n = extract(year from '2020-01-01'::date)",
    }
    settings = "materialized: table\npost_sql: [{}]"
    project.write(
        {
            f"models/m/{name}.sql": model("select 1 as n", settings.format(json.dumps(hook)))
            for name, hook in hooks.items()
        }
    )
    project.write({"extra.csv": "n\n2\n"}).run("--now", "2030-01-01")
    again = project.write({"extra.csv": "n\n3\n"}).run("--now", "2031-01-01")
    assert built_tables(again) == {"m.file", "m.copied", "m.year"}
    assert (project.rows("m.file"), project.rows("m.copied"), project.rows("m.year")) == (
        [(1,), (3,)],
        [(1,), (3,)],
        [(2031,)],
    )


def test_a_sequence_does_not_move_in_dev_through_a_function(anywhere):
    create = {
        "duckdb": "create macro {}() as {}",
        "postgres": "create function {}() returns bigint language sql as $$ select {} $$",
    }[anywhere.engine]
    with_prices(anywhere)
    for name, body in {"raw.draw": "nextval('raw.ids')", "raw.outer_draw": "raw.draw()", "draw": "7"}.items():
        anywhere.sql(create.format(name, body))
    python = (
        "from headwater import model\n@model()\ndef it(ctx):\n    return ctx.query('select raw.' + 'draw() as n')\n"
    )
    anywhere.write(
        {
            "models/m/nested.sql": table("select raw.outer_draw() as n"),
            "models/m/asks.py": python,
            "models/m/harmless.sql": table("select draw() as n"),
        }
    )
    answer = anywhere.run("--env", "dev", status=1)
    assert built_tables(answer) == {"m.harmless"}
    assert "it calls `nextval` through `outer_draw`" in str(answer)
    anywhere.run("m.nested")
    assert anywhere.rows("m.nested") == [(1,)]


def test_hooks_make_and_fill_temporary_objects_in_dev(anywhere):
    before = [
        "create temp table picked as select item from raw.prices",
        "create temporary table extra (item varchar(20)); insert into extra values ('cake')",
        "delete from picked where item = 'soup'; insert into picked select item from extra",
        "create or replace temp view loud as select upper(item) as item from picked",
    ]
    if anywhere.engine == "duckdb":
        before += ["create temp macro twice(x) as x || x", "update picked set item = left(twice(item), length(item))"]
    after = ["drop view loud; drop table picked", "drop table extra"]
    settings = f"materialized: table\npre_sql: {json.dumps(before)}\npost_sql: {json.dumps(after)}"
    with_prices(anywhere).write({"models/m/t.sql": model("select item from loud", settings)})
    said = anywhere.cli("run", "--env", "dev")
    assert (said.exit_code, skipped(said)) == (0, set()), said.output
    assert anywhere.rows("m__dev.t") == [("CAKE",), ("TEA",)]


def test_a_temporary_object_is_no_way_to_write_a_real_one_in_dev(anywhere):
    with_prices(anywhere).sql("create table kept as select 1 as n")
    unproven = [
        ["create temp view v as select * from raw.prices; delete from v"],
        ["create temp table prices (n int); delete from raw.prices"],
        ["create temp table kept (n int); drop table kept; delete from kept"],
        ["create temp table kept (n int); delete from raw.prices", "delete from kept"],
        ["drop table if exists kept; create temp table kept (n int)"],
        ["create temp table t as select nextval('raw.ids') as n"],
        ["create temp table t as select raw.unknown() as n"],
        ["create temp table t as with d as (delete from raw.prices returning *) select * from d"],
        ["create temp table t (like raw.prices including all)"],
        ["create temp macro f() as raw.unknown()"],
    ]
    for at, hooks in enumerate(unproven):
        settings = f"materialized: table\npre_sql: {json.dumps(hooks)}"
        anywhere.write({f"models/no/m{at}.sql": model("select 1 as n", settings)})
    said = anywhere.cli("run", "--env", "dev")
    assert (said.exit_code, skipped(said)) == (0, {f"no.m{at}" for at in range(len(unproven))}), said.output
    assert (anywhere.rows("raw.prices"), anywhere.rows("kept")) == (PRICES, [(1,)])
