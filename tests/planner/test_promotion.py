"""Prod takes over only what it would have built itself, whatever else dev's process could see."""

import duckdb
import pytest

from tests.workbench import DuckDBWorkbench, built_tables, model, table

DAILY = model(
    "select day, origin from m.copy where day >= '{{ start_date }}' and day < '{{ end_date }}'",
    "incremental: {start: 2024-01-01, time_column: day}",
)
READERS = {
    "models/m/copy.sql": table("select day, origin from raw.events"),
    "models/m/daily.sql": DAILY,
    "models/m/origins.sql": table("select origin from m.daily"),
}
NOW = ("--now", "2024-01-03")
HOME = "connections:\n  home: {type: duckdb, path: ../warehouse.duckdb}\n"


def in_files(checkout, origin):
    checkout.configure(HOME + "sources: {raw.events: {path: events.csv}}")
    checkout.write({"events.csv": f"day,origin\n2024-01-01,{origin}\n"})


def on_another_connection(checkout, origin):
    checkout.configure(
        HOME + f"  crm: {{type: duckdb, path: ../{origin}.db}}\nsources: {{raw.events: {{connection: crm}}}}"
    )
    with duckdb.connect(checkout.root.parent / f"{origin}.db") as crm:
        crm.execute("create schema if not exists raw")
        crm.execute(f"create or replace table raw.events as select date '2024-01-01' as day, '{origin}' as origin")


@pytest.mark.slow
@pytest.mark.parametrize("declare", [in_files, on_another_connection])
@pytest.mark.parametrize("in_dev", ["test", "live"])
def test_a_build_is_promoted_only_if_dev_read_its_source_where_prod_does(project, declare, in_dev):
    dev, prod = (DuckDBWorkbench(project.root / origin).write(READERS) for origin in (in_dev, "live"))
    declare(dev, in_dev)
    declare(prod, "live")
    dev.run("--env", "dev", *NOW)
    built = built_tables(prod.apply(*NOW))
    assert (project.rows("m__dev.origins"), project.rows("m.origins")) == ([(in_dev,)], [("live",)])
    assert built == (set() if in_dev == "live" else {"m.copy", "m.daily", "m.origins"})


PYTHON = """
import os, pyarrow
from headwater import model

@model()
def made(ctx):
    return pyarrow.table({"origin": [os.environ["ORIGIN"]]})
"""
BRANCH = "{% if SL_CURRENT_DATE > '2000' %}{{ env_var('ORIGIN') }}{% endif %}"
OUTSIDE = {
    "python": {"models/m/made.py": PYTHON},
    "file": {"models/m/made.sql": table("select * from read_csv('origin.csv', header = true)")},
    "hook": {
        "models/m/made.sql": model(
            "select '' as origin", f"materialized: table\npost_sql: \"update {{{{ this }}}} set origin = '{BRANCH}'\""
        )
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", OUTSIDE)
def test_what_read_the_files_or_variables_of_devs_process_is_not_promoted(project, monkeypatch, kind):
    project.write(OUTSIDE[kind] | {"models/m/reader.sql": table("select origin from m.made")})
    for origin, environment in (("test", "dev"), ("live", "prod")):
        monkeypatch.setenv("ORIGIN", origin)
        project.write({"origin.csv": f"origin\n{origin}\n"}).apply("--env", environment)
    assert (project.rows("m__dev.reader"), project.rows("m.reader")) == ([("test",)], [("live",)])


@pytest.mark.parametrize("kind", ["table", pytest.param("view", marks=pytest.mark.slow)])
def test_a_date_that_was_set_for_dev_does_not_reach_prod(project, kind):
    project.write({"models/m/t.sql": model("select '{{ SL_CURRENT_DATE }}' as today", f"materialized: {kind}")})
    project.run("--env", "dev", "--now", "2020-01-01")
    project.apply(*NOW)
    assert project.rows("m.t") == [("2024-01-03",)]


@pytest.mark.slow
def test_a_later_clock_in_dev_does_not_put_off_prods_schedule(project):
    project.sql("create schema raw; create table raw.events as select 1 as x")
    project.write({"models/m/t.sql": model("select x from raw.events", "materialized: table\nschedule: '@daily'")})
    project.run("--env", "dev", "--now", "2030-01-01")
    project.apply(*NOW)
    project.sql("insert into raw.events values (2)")
    project.run("--now", "2024-01-05")
    assert project.rows("m.t") == [(1,), (2,)]
