"""Hooks, scripts, timeouts, materialized views and Python models."""

from decimal import Decimal

from tests.workbench import built_tables, model, statuses, table

ITEMS = {"seeds/raw/items.csv": "id,price\n1,1.50\n2,\n"}
ENDLESS = "select count(*) as n from generate_series(1, 100000) a(x), generate_series(1, 100000) b(y), generate_series(1, 1000) c(z) where x + y + z = 0"


def test_hooks_run_in_the_writes_transaction(anywhere):
    anywhere.sql("create schema audit; create table audit.log (n int)")
    hooks = "pre_sql: ['insert into {{ this }} (id) values (0)']\npost_sql:\n  - update {{ this }} set price = 0 where price is null\n  - insert into audit.log select count(*) from {{ this }}"
    anywhere.write(
        {
            **ITEMS,
            "models/m/plain.sql": model("select * from raw.items", f"materialized: table\n{hooks}"),
            "models/m/kept.sql": model("select * from raw.items", f"write: append\n{hooks}"),
        }
    ).run()
    expected = [(0, 0), (1, Decimal("1.50")), (2, 0)]
    assert (anywhere.rows("m.plain"), anywhere.rows("m.kept"), anywhere.rows("audit.log")) == (
        expected,
        expected,
        [(3,), (3,)],
    )
    anywhere.edit("models/m/kept.sql", "from {{ this }}\n", "from {{ this }}\n  - select 1 + no_such_function()\n")
    said = anywhere.fails("run")
    assert "its `post_sql` failed" in said
    assert "models/m/kept.sql:7:" in said
    assert (anywhere.rows("m.kept"), anywhere.rows("audit.log")) == (expected, [(3,), (3,)])


def test_hook_that_writes_elsewhere_is_skipped_in_dev_and_that_build_not_promoted(anywhere):
    anywhere.sql("create schema audit; create table audit.log (n int)")
    anywhere.write(
        {
            "models/m/logs.sql": model(
                "select 1 as x", "materialized: table\npost_sql: ['insert into audit.log values (1)']"
            ),
            "models/m/reader.sql": table("select x from logs"),
            "models/m/own.sql": model(
                "select 1 as x", "materialized: table\npost_sql: ['update {{ this }} set x = 2']"
            ),
        }
    )
    assert "skipped" in anywhere.apply("--env", "dev")["warnings"][0]["message"]
    assert (anywhere.rows("audit.log"), anywhere.rows("m__dev.own")) == ([], [(2,)])
    assert built_tables(anywhere.apply()) == {"m.logs", "m.reader"}
    assert anywhere.rows("audit.log") == [(1,)]


def test_script_runs_between_its_parents_and_the_readers_of_what_it_writes(anywhere):
    anywhere.configure("sources:\n  archive.items: {columns: {id: {}, twice: {}}}")
    script = "create schema if not exists archive;\ncreate table if not exists archive.items (id int, twice numeric(9, 2));\ninsert into archive.items select id, price * 2 from staged where price > 0;"
    anywhere.write(
        {
            **ITEMS,
            "models/m/staged.sql": table("select * from raw.items"),
            "models/m/keep.sql": model(script, "materialized: script"),
            "models/m/total.sql": table("select sum(twice) as total from archive.items"),
        }
    )
    for run_id in ("a", "a", "b"):
        anywhere.run("--run-id", run_id)
    assert anywhere.rows("m.total") == [(6,)]
    assert statuses(anywhere.run("--env", "dev"))["m.keep"] == statuses(anywhere.apply())["m.keep"] == "skipped"
    hops = {(edge["from"], edge["to"]) for edge in anywhere.json("lineage", "m.total.total")["edges"]}
    assert {("raw.items.price", "m.staged.price"), ("m.staged.price", "archive.items.twice")} <= hops
    assert "m.total.total" in anywhere.json("impact", "raw.items.price")["columns"]
    anywhere.edit("models/m/keep.sql", "> 0;", "> 0;\nselect no_such_function();")
    said = anywhere.cli("run")
    assert "models/m/keep.sql:7:8" in said.stderr
    assert "m.keep failed" in said.stdout
    assert anywhere.rows("archive.items", "count(*)") == [(2,)]
    anywhere.write({"models/m/keep.sql": model("delete from m.staged", "materialized: script")})
    assert "a script may not write the model m.staged" in anywhere.fails("compile")


def test_model_changes_with_the_script_that_makes_its_function(project):
    project.write(
        {
            "models/setup.sql": model("create or replace macro tax(x) as x * 2", "materialized: script"),
            "models/taxed.sql": model("select tax(1) as x", "materialized: table\ndepends_on: [setup]"),
        }
    ).run()
    assert built_tables(project.run()) == set()
    project.edit("models/setup.sql", "* 2", "* 3")
    project.apply()
    project.run()
    assert project.rows("main.taxed") == [(3,)]


def test_timeout_cancels_the_query_and_keeps_the_old_rows(anywhere):
    anywhere.write(
        {"models/m/slow.sql": model("select 1 as n", "write: append"), "models/m/other.sql": table("select 2 as n")}
    ).run()
    anywhere.write({"models/m/slow.sql": model(ENDLESS, "write: append\ntimeout: 300ms")})
    assert "longer than its `timeout`" in anywhere.fails("run", "--force", "--threads", "1")
    assert anywhere.rows("m.slow") == [(1,)]


def test_materialized_view_is_refreshed_by_run(anywhere):
    anywhere.write(
        {
            **ITEMS,
            "models/m/n.sql": model(
                "select count(*) as n from raw.items", "materialized: materialized_view\ndescription: Counted."
            ),
            "models/m/reader.sql": "select n from m.n",
        }
    ).run()
    for rows in (3, 4):
        anywhere.write({"seeds/raw/items.csv": "id\n" + "1\n" * rows}).run()
        assert (anywhere.rows("m.reader"), anywhere.comments("m.n")) == ([(rows,)], {None: "Counted."})
    if anywhere.engine == "postgres":
        assert anywhere.sql("select schemaname, matviewname from pg_matviews") == [("m", "n")]


PYTHON = """\
import pyarrow
from headwater import model


@model(depends_on=["raw.items"]{settings})
def anything(ctx):
    {body}
"""


def python(body, settings=""):
    return PYTHON.format(body=body, settings=settings)


def test_python_models_return_or_yield_arrow_pandas_and_polars(anywhere):
    anywhere.write(
        {
            **ITEMS,
            "models/m/arrow.py": python(
                'return ctx.table("raw.items")', ', columns={"price": {"from": ["raw.items.price"]}}'
            ),
            "models/m/frame.py": python(
                'return ctx.query("select id from items").to_pandas().tail(1)', ', write="append"'
            ),
            "models/m/parts.py": python(
                'import polars; yield polars.DataFrame({"t": ["", None]}); yield pyarrow.table({"t": ["\\\\."]})'
            ),
            "models/m/total.sql": table("select sum(price) as total from arrow"),
        }
    ).run()
    assert anywhere.rows("m.arrow") == [(1, Decimal("1.50")), (2, None)]
    assert (anywhere.rows("m.frame"), anywhere.rows("m.parts")) == ([(2,)], [(None,), ("",), ("\\.",)])
    assert anywhere.json("lineage", "total")["models"][0]["columns"][0]["origins"] == ["raw.items.price"]
    assert built_tables(anywhere.run()) == set()
    anywhere.write({"seeds/raw/items.csv": "id,price\n3,2.00\n"}).run()
    assert (anywhere.rows("m.total"), anywhere.rows("m.frame")) == ([(2,)], [(2,), (3,)])


def test_python_model_that_raises_shows_its_own_line_and_changes_nothing(anywhere):
    anywhere.write({**ITEMS, "models/m/p.py": python('yield pyarrow.table({"x": [1]})')}).run()
    anywhere.write({"models/m/p.py": python('yield pyarrow.table({"x": [2]})\n    yield 1 / 0')})
    assert (
        "error: m.p: ZeroDivisionError: division by zero\n  models/m/p.py:8:5\n  8 |     yield 1 / 0"
        in anywhere.fails("run")
    )
    anywhere.write({"models/m/p.py": python('return ctx.table("raw.itmes")')})
    assert "did you mean `raw.items`" in anywhere.fails("run")
    assert anywhere.rows("m.p") == [(1,)]


def test_python_model_is_not_promoted_with_the_variables_of_dev(project):
    project.configure("vars: {k: 1}\nenvironments: {dev: {vars: {k: 99}}}")
    project.write({**ITEMS, "models/m/k.py": python('return pyarrow.table({"k": [ctx.vars["k"]]})')})
    project.apply("--env", "dev")
    project.apply()
    assert (project.rows("m__dev.k"), project.rows("m.k")) == ([(99,)], [(1,)])


def test_commit_in_a_script_does_not_end_its_transaction(anywhere):
    anywhere.sql("create table log (n int)")
    script = "begin;\ninsert into log values (1);\nCOMMIT; -- done\n"
    anywhere.write({"models/m/s.sql": model(script + "select no_such_function()", "materialized: script")}).fails("run")
    assert "ROLLBACK" in anywhere.write({"models/m/s.sql": model(script + "rollback", "materialized: script")}).fails(
        "run"
    )
    anywhere.write({"models/m/s.sql": model(script, "materialized: script")}).run()
    assert anywhere.rows("log") == [(1,)]


def test_hook_that_calls_a_function_is_skipped_in_dev(postgres):
    postgres.sql(
        "create table log (n int); create function note() returns void as 'insert into log values (1)' language sql"
    )
    postgres.write({"models/m/t.sql": model("select 1 as x", "materialized: table\npost_sql: select note()")}).run(
        "--env", "dev"
    )
    assert postgres.rows("log") == []


def test_script_keeps_to_its_schedule_and_a_hook_that_reads_the_clock_runs_again(project):
    project.write(
        {
            "models/m/s.sql": model("select 1", "materialized: script\nschedule: '@daily'"),
            "models/m/t.sql": model(
                "select '' as day", "materialized: table\npost_sql: update {{ this }} set day = '{{ SL_CURRENT_DATE }}'"
            ),
        }
    )
    times = ("2024-01-01T01:00", "2024-01-01T02:00", "2024-01-02T01:00")
    assert [statuses(project.run("--now", now))["m.s"] for now in times] == ["built", "unchanged", "built"]
    assert project.rows("m.t") == [("2024-01-02",)]
