"""What lineage cannot see still rebuilds a table, and nothing else does."""

import shutil

import pytest

from headwater.sql import splice
from headwater.workspace.planning import inputs as plan_inputs
from headwater.workspace.planning import upgrade
from tests.workbench import built_tables, model, table

NOW = ("--now", "2024-01-03")
BY_DAY = "incremental: {start: 2024-01-02, time_column: day}"
PYTHON = (
    "import pyarrow\nfrom headwater import model\n{}\n@model()\ndef it(ctx):\n    return pyarrow.table({{'n': [N]}})\n"
)


def reason(answer, name):
    return next(each["reason"] for each in answer["models"] if each["name"] == name)


def daily(value):
    return model(f"select date '{{{{ start_date }}}}' as day, {value} as v from m.a", BY_DAY)


@pytest.mark.parametrize(
    "value",
    [
        "{% if start_date >= '2020-01-01' %} x + 1 {% else %} 0 {% endif %}",
        pytest.param("{{ 'x + 1' if start_date != '1971-02-03' else '0' }}", marks=pytest.mark.slow),
        pytest.param(
            "{% if start_date | replace('-', '') | int > 20200000 %} x + 1 {% else %} 0 {% endif %}",
            marks=pytest.mark.slow,
        ),
        pytest.param("{{ lately(start_date, 'x + 1') }}", marks=pytest.mark.slow),
    ],
)
def test_a_branch_that_only_real_dates_take_is_part_of_the_model(project, value):
    macro = "{% macro lately(day, sql) %}{{ sql if day[:4] > '2020' else 0 }}{% endmacro %}"
    files = {"models/m/a.sql": table("select 10 as x"), "models/m/b.sql": daily(value), "macros/m.sql": macro}
    project.write(files).run(*NOW)
    project.edit("models/m/b.sql", "x + 1", "x + 2")
    project.apply(*NOW)
    assert project.rows("m.b", "v") == [(12,)]
    project.edit("models/m/a.sql", "10", "20")
    project.apply(*NOW)
    assert project.rows("m.b", "v") == [(22,)]


@pytest.mark.slow
def test_a_template_that_only_prints_dates_stays_exact(project):
    value = "{% for n in [1, 2] %}{{ n }} + {% endfor %} length({{ end_date | literal }})"
    project.write({"models/m/a.sql": table("select 10 as x"), "models/m/b.sql": daily(value)}).run(*NOW)
    project.edit("models/m/a.sql", "10", "20")
    project.edit("models/m/b.sql", "from m.a", "/* why */ from m.a")
    assert built_tables(project.apply(*NOW)) == {"m.a"}


@pytest.mark.slow
def test_a_table_that_is_not_parsed_and_reads_the_clock_is_built_at_each_run(project):
    unparsed = "materialized: table\nparse: false"
    files = {
        "models/m/a.sql": model("select now() as a", unparsed),
        "models/m/b.sql": model(
            "select 1 as current_time_zone, age(date '2024-01-02', date '2024-01-01') -- now()", unparsed
        ),
        "models/m/d.sql": model("select get_current_timestamp() as a", f"{unparsed}\nwrite: append"),
        "models/m/e.sql": model("select age(timestamp '2024-01-01') as a", unparsed),
        "models/m/c.sql": model("select 'now()' as a", f"{unparsed}\nwrite: append"),
    }
    project.write(files).run()
    assert built_tables(project.run()) == {"m.a", "m.d", "m.e"}


@pytest.mark.slow
@pytest.mark.parametrize(("dialect", "type_"), [("postgres", "float"), ("snowflake", "int"), ("bigquery", "float")])
def test_a_declared_type_in_another_spelling_narrows_nothing(anywhere, dialect, type_):
    settings = f"write: append\ndialect: {dialect}\ncolumns: {{x: {{type: {type_}}}}}"
    anywhere.write({"models/m/a.sql": model("select 1 as x, 1 as y", settings)}).run()
    anywhere.edit("models/m/a.sql", "1 as y", "2 as y")
    anywhere.run()
    assert anywhere.rows("m.a") == [(1, 1), (1, 2)]


@pytest.mark.slow
def test_an_edit_of_a_module_rebuilds_the_python_models_that_import_it(project):
    project.write(
        {
            "models/m/a.py": PYTHON.format("from tariffs.rates import N"),
            "models/m/b.py": PYTHON.format("N = 0"),
            "tariffs/rates.py": "from .lowest import N",
            "tariffs/lowest.py": "N = 1",
        }
    ).run()
    assert built_tables(project.write({"tariffs/lowest.py": "N = 1  # As before."}).apply()) == set()
    assert built_tables(project.write({"tariffs/lowest.py": "N = 22"}).apply()) == {"m.a"}
    assert project.rows("m.a") == [(22,)]


@pytest.mark.postgres
def test_a_string_that_postgres_reads_as_the_clock_is_built_at_each_run(postgres):
    postgres.sql("create table t as select cast(null as timestamp) as ended, 'x' as label")
    postgres.configure("sources: {public.t: {loaded_at: ended}}")
    clocks = [
        "coalesce(ended, 'now')",
        "case when true then 'NOW' else ended end",
        "ended = 'today 10:00'",
        "age('now', ended)",
    ]
    words = ["'now'", "coalesce(label, 'now')", "label = 'today'", "case when true then 'today' else 'later' end"]
    files = {f"models/clock/m{n}.sql": table(f"select {item} as v from t") for n, item in enumerate(clocks)}
    files |= {f"models/word/m{n}.sql": table(f"select {item} as v from t") for n, item in enumerate(words)}
    files |= {
        "models/clock/united.sql": table("select ended as v from t union all select 'now'"),
        "models/clock/seen.sql": "select coalesce(ended, 'now') as v from t",
    }
    postgres.write(files).run()
    before = postgres.rows("clock.seen")
    assert built_tables(postgres.run()) == {"clock.united", *(f"clock.m{n}" for n in range(len(clocks)))}
    assert postgres.rows("clock.seen") > before


def test_only_a_setting_that_can_change_a_result_rebuilds(project):
    def run_with(settings):
        project.configure(f"connections:\n  w: {{type: duckdb, path: warehouse.duckdb, settings: {{{settings}}}}}")
        return built_tables(project.run())

    project.write({"models/m/a.sql": table("select 7 / 2 as v")}).run()
    assert run_with("threads: 1, memory_limit: 1GB, http_proxy_password: hunter2") == set()
    assert run_with("integer_division: true") == {"m.a"}
    assert project.rows("m.a") == [(3,)]


@pytest.mark.slow
def test_the_reason_for_a_build_names_what_changed_outside_the_file(project):
    project.sql("create macro twice(x) as x * 2")
    project.write({"models/m/a.sql": table("select twice(7) / 2 as v")}).run()
    project.sql("create or replace macro twice(x) as x + x + 1")
    assert reason(project.run(), "m.a") == "a function that it calls changed"
    connection = "connections:\n  w: {type: duckdb, path: warehouse.duckdb, settings: {integer_division: true}}"
    assert reason(project.configure(connection).run(), "m.a") == "the connection's settings changed"
    assert reason(project.configure(f"{connection}\ntimezone: Asia/Tokyo").run(), "m.a") == "the time zone changed"
    project.edit("models/m/a.sql", "7", "8")
    assert reason(project.configure("").run(), "m.a") == "its code changed"


@pytest.mark.postgres
def test_the_options_of_a_postgres_url_count(postgres):
    def run_with(option):
        postgres.connection_settings = (
            f"connections:\n  pg: {{type: postgres, url: '{postgres.url}?options=-c%20{option}'}}\n"
        )
        postgres.configure("")
        return built_tables(postgres.run())

    postgres.write({"models/m/a.sql": table("select null = null as v")}).run()
    assert run_with("work_mem%3D8MB") == set()
    assert run_with("transform_null_equals%3Don") == {"m.a"}
    assert postgres.rows("m.a") == [(True,)]
    run_with("work_mem%3D8MB")
    assert postgres.rows("m.a") == [(None,)]
    postgres.sql(f"alter database {postgres.url.rpartition('/')[2]} set transform_null_equals = on")
    postgres.run()
    assert postgres.rows("m.a") == [(True,)]


def test_the_case_of_an_output_name_counts_and_that_of_an_inner_one_does_not(project):
    query = "with c as (select 1 as userid, 2 as inner_name) select USERID, inner_name + 1 as n from c"
    files = {
        "models/m/a.sql": table(query),
        "models/m/copy.sql": table("select userid from m.a"),
        "models/m/other.sql": table("select n from m.a"),
    }
    project.write(files).run()
    project.edit("models/m/a.sql", "as inner_name", "as Inner_Name")
    assert built_tables(project.run()) == set()
    project.edit("models/m/a.sql", "as userid", "as userId")
    assert built_tables(project.run()) == {"m.a", "m.copy"}
    assert project.columns("m.copy") == ["userId"]


def test_an_upgrade_rebuilds_what_a_corrected_translation_went_into_and_nothing_else(project, monkeypatch):
    translate, foreign = splice.translate, "dialect: postgres\n"
    files = {
        "models/m/a.sql": model("select date '{{ start_date }}' as day, 10 as x", foreign + BY_DAY),
        "models/m/b.sql": daily("x"),
        "models/m/c.sql": table("select v from m.b"),
        "models/m/fine.sql": model("select 5 as x", f"{foreign}write: append"),
        "models/m/ten.sql": model("select 10 as x", f"{foreign}materialized: table"),
        "models/m/log.sql": model("select x, 10 as y from m.ten", f"{foreign}write: append"),
    }
    with monkeypatch.context() as earlier:
        earlier.setattr(
            splice,
            "translate",
            lambda *given: translate(*given).replace("10 AS", "11 AS").replace(" ", "  ", 1),
        )
        for module in (plan_inputs, upgrade):
            earlier.setattr(module, "compiler_id", lambda: "2.earlier")
        project.write(files).run(*NOW)
    assert project.rows("m.c") == [(11,)]
    shutil.rmtree(project.root / ".headwater")
    answer = project.run(*NOW)
    assert built_tables(answer) - {"m.log"} == {"m.a", "m.b", "m.c", "m.ten"}
    assert (reason(answer, "m.ten"), reason(answer, "m.c")) == ("its translation changed", "reads m.b")
    assert project.rows("m.log") == [(11, 11)]
    assert (project.rows("m.c"), project.rows("m.fine")) == ([(10,)], [(5,)])
    assert built_tables(project.run(*NOW)) == set()


def built_by_an_earlier_release(project, monkeypatch, files, old, new):
    """Run the project with a translation that writes `old` where today's writes `new`."""
    translate = splice.translate
    with monkeypatch.context() as earlier:
        earlier.setattr(splice, "translate", lambda *given: translate(*given).replace(new, old))
        for module in (plan_inputs, upgrade):
            earlier.setattr(module, "compiler_id", lambda: "2.earlier")
        project.write(files).run(*NOW)
    shutil.rmtree(project.root / ".headwater")


def test_an_upgrade_that_backfills_a_translated_table_repeats_no_append_below_it(project, monkeypatch):
    files = {
        "models/m/a.sql": model("select date '{{ start_date }}' as day, 10 as x", "dialect: postgres\n" + BY_DAY),
        "models/m/middle.sql": table("select day, x from m.a"),
        "models/m/log.sql": model("select day from m.a", "write: append"),
        "models/m/far.sql": model("select day from m.middle", "write: append"),
    }
    built_by_an_earlier_release(project, monkeypatch, files, "11 AS", "10 AS")
    assert built_tables(project.run(*NOW)) == {"m.a", "m.middle"}
    assert built_tables(project.run(*NOW)) == set()
    project.run("--now", "2024-01-04")
    assert (len(project.rows("m.log")), len(project.rows("m.far"))) == (1 + 2, 1 + 2)


def test_a_history_of_doubles_goes_on_when_an_upgrade_makes_its_quotient_a_decimal(project, monkeypatch):
    files = {"models/m/log.sql": model("select 1.0 / 3 as x", "dialect: postgres\nwrite: append")}
    built_by_an_earlier_release(project, monkeypatch, files, "::DOUBLE AS x", " AS x")
    project.run("m.log", "--force")
    assert project.rows("m.log") == [(1 / 3,), (1 / 3,)]


def test_a_history_shows_the_new_values_of_an_unnamed_column_whose_translation_has_changed(project, monkeypatch):
    files = {"models/m/log.sql": model("select 1 as id, 40 + 2", "dialect: postgres\nwrite: append")}
    built_by_an_earlier_release(project, monkeypatch, files, "40 + 3", "40 + 2")
    project.run("m.log", "--force")
    assert {value for row in project.rows("m.log") for value in row} >= {42, 43}
