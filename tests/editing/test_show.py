"""`show` gives the rows of the files as they are now, and `query` says when the warehouse is behind them."""

import json

import pytest

import headwater
from tests.workbench import model, table

FILES = {
    "seeds/raw/orders.csv": "id,amount,note\n1,10,it's\n2,20,\n3,30,c\n",
    "models/staging/orders.sql": table("select id, amount from raw.orders"),
    "models/staging/big.sql": "select * from staging.orders where amount > 10",
    "models/marts/total.sql": table(
        """
        with doubled as (select id, amount * 2 as twice from staging.big),
        summed as (with inner_one as (select twice from doubled) select sum(twice) as total from inner_one)
        select cast(total as integer) as total from summed
        """
    ),
}


def shown(project, *arguments):
    return project.json("show", *arguments)


@pytest.mark.slow
def test_an_unbuilt_project_is_shown_from_its_seeds_and_nothing_is_stored(anywhere):
    anywhere.write(FILES)
    assert shown(anywhere, "marts.total") == [{"total": 100}]
    assert shown(anywhere, "raw.orders", "--limit", "2") == [
        {"id": 1, "amount": 10, "note": "it's"},
        {"id": 2, "amount": 20, "note": None},
    ]
    assert not (anywhere.root / "warehouse.duckdb").exists()
    assert anywhere.kinds().keys() & {"raw.orders", "marts.total", "headwater.versions"} == set()


@pytest.mark.slow
def test_only_edited_parents_are_computed_and_the_rows_are_those_of_the_next_run(anywhere):
    anywhere.write(FILES).run()
    assert headwater.Project(anywhere.root).show("marts.total").computed == ()
    anywhere.edit("models/staging/orders.sql", "amount from", "amount + 1 as amount from")
    before, answer = anywhere.kinds(), headwater.Project(anywhere.root).show("total")
    assert answer.computed == ("staging.orders", "staging.big")
    assert (anywhere.kinds(), anywhere.rows("marts.total")) == (before, [(100,)])
    anywhere.run()
    assert answer.rows == anywhere.rows("marts.total") == [(126,)]


def test_a_cte_is_shown_even_when_the_query_after_it_is_wrong(project):
    project.write(FILES).edit("models/marts/total.sql", "cast(total", "cast(totl")
    assert shown(project, "total", "--cte", "DOUBLED") == [{"id": 2, "twice": 40}, {"id": 3, "twice": 60}]
    assert shown(project, "total", "--cte", "inner_one") == [{"twice": 40}, {"twice": 60}]
    assert "did you mean `doubled`" in project.fails("show", "total", "--cte", "dubled")
    assert "models/marts/total.sql:6" in project.fails("show", "total")


def test_it_says_when_rows_were_left_off_or_one_interval_was_run(project):
    daily = "select date '2024-01-01' + id::int as day from raw.orders where day >= '{{ start_time }}' and day < '{{ end_time }}'"
    settings = "materialized: table\nincremental: {time_column: day, start: 2024-01-01}"
    project.write(FILES | {"models/marts/daily.sql": model(daily, settings)})
    said = project.cli("show", "daily", "--now", "2024-01-04", "--format", "json")
    assert json.loads(said.stdout) == [{"day": "2024-01-03"}]
    assert "one interval only, from 2024-01-03 00:00:00 to 2024-01-04" in said.stderr
    assert "more rows" in project.cli("show", "raw.orders", "--limit", "2").stderr
    assert project.cli("show", "raw.orders", "--limit", "3").stderr == ""


@pytest.mark.slow
def test_hooks_are_not_run_and_a_query_that_writes_is_refused(anywhere):
    anywhere.sql("create sequence counter")
    hooked = model("select 1 as one", "materialized: table\npre_sql: [\"select nextval('counter')\"]")
    anywhere.write({"models/m/hooked.sql": hooked, "models/m/counts.sql": table("select nextval('counter') as n")})
    assert shown(anywhere, "hooked") == [{"one": 1}]
    assert "nextval" in anywhere.fails("show", "counts")
    assert anywhere.sql("select nextval('counter')") == [(1,)]


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [(), ("-",)])
def test_query_reads_standard_input_and_says_which_models_were_edited_since(project, arguments):
    project.write(FILES).run()

    def asked(sql, *more):
        return project.cli("query", *arguments, *more, input=sql)

    assert asked("select * from marts.total").stderr == ""
    project.edit("models/staging/big.sql", "> 10", "> 20")
    sql = "select total from marts.total, staging.big, staging.orders limit 1"
    said, piped = asked(sql), asked(sql, "--format", "json")
    assert (json.loads(piped.stdout), piped.stderr) == ([{"total": 100}], "")
    assert "staging.big has been edited since it was built" in said.stderr
    assert "marts.total reads staging.big, which has changed" in said.stderr
    assert "staging.orders" not in said.stderr
    assert asked(" \n").exit_code == 2


@pytest.mark.slow
def test_query_does_not_say_edited_where_only_a_variable_differs(project):
    project.configure("vars: {n: 1}").write(
        {"models/m/a.sql": "select {{ var('n') }} as n", "models/m/b.sql": "select n from m.a"}
    ).run("--var", "n=2")
    said = project.cli("query", "from m.a, m.b").stderr
    assert (said.count("was built with other variables"), "edited" in said, "changed" in said) == (2, False, False)
    assert project.cli("query", "from m.a, m.b", "--var", "n=2").stderr == ""
