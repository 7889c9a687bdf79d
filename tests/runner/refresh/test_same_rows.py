"""A rebuild stops where the data came out the same."""

import pytest

from tests.workbench import built_tables, model, table

CHAIN = {
    "models/m/base.sql": table("select id, n % 2 as odd, n * 2 as twice from raw.t"),
    "models/m/seen.sql": "select * from m.base",
    "models/m/odds.sql": table("select sum(odd) as n from m.seen"),
    "models/m/sums.sql": table("select sum(twice) as n from m.seen"),
    "models/m/last.sql": table("select n from m.odds union all select n from m.sums"),
}


@pytest.fixture
def chain(anywhere):
    anywhere.sql("create schema raw; create table raw.t (id int, n int); insert into raw.t values (1, 1), (2, 2)")
    anywhere.write(CHAIN).run()
    return anywhere


def test_each_reader_goes_by_its_own_columns(chain):
    chain.sql("update raw.t set n = n + 2")
    assert built_tables(chain.run()) == {"m.base", "m.sums", "m.last"}
    assert chain.rows("m.last") == [(1,), (14,)]
    assert built_tables(chain.run()) == set()


def test_that_holds_when_each_model_is_run_by_itself(chain):
    chain.sql("update raw.t set n = n + 2")
    assert [built_tables(chain.run(name)) for name in ("base", "odds", "sums")] == [{"m.base"}, set(), {"m.sums"}]
    assert len(chain.stored("m.base")) == 1


@pytest.mark.parametrize(
    ("path", "edit", "built"),
    [
        ("models/m/base.sql", ("n * 2", "n + n"), {"m.base"}),
        ("models/m/seen.sql", ("m.base", "m.base where id is not null"), set()),
        ("models/m/seen.sql", ("m.base", "m.base where id = 1"), {"m.odds", "m.sums", "m.last"}),
    ],
)
def test_an_edit_builds_only_what_it_gives_other_rows(chain, path, edit, built):
    chain.edit(path, *edit)
    assert built_tables(chain.apply()) == built
    assert chain.json("plan")["changes"] == []
    assert built_tables(chain.run()) == set()
    chain.json("rollback")
    assert chain.rows("m.last") == [(1,), (6,)]


def test_the_same_values_in_another_type_are_not_the_same(chain):
    chain.edit("models/m/base.sql", "n * 2", "cast(n * 2 as decimal(9, 1))")
    assert "m.sums" in built_tables(chain.apply())


def test_dev_shares_prods_table_and_leaves_it_alone(chain):
    chain.edit("models/m/base.sql", "n * 2", "n + n")
    chain.write(
        {"models/m/sums.sql": model("select sum(twice) as n from m.seen", "materialized: table\ndescription: New.")}
    )
    assert built_tables(chain.apply("--env", "dev")) == {"m.base"}
    [stored] = chain.stored("m.sums")
    assert chain.comments(stored) == {}
    chain.json("env", "drop", "dev")
    assert chain.rows("m.sums") == [(6,)]


def test_an_incremental_model_that_writes_the_same_rows_again_builds_nothing(chain):
    upsert = "write: {strategy: upsert_by_key, key: [id]}"
    chain.write({"models/m/kept.sql": model("select id, n % 2 as odd from raw.t", upsert)})
    chain.write({"models/m/below.sql": table("select sum(odd) as n from m.kept")}).run()
    chain.sql("update raw.t set n = n + 2")
    assert built_tables(chain.run()) & {"m.kept", "m.below"} == {"m.kept"}


def test_a_new_test_runs_on_a_table_that_is_kept(chain):
    chain.sql("update raw.t set n = n + 2")
    checked = "materialized: table\ncolumns: {n: {checks: [{accepted_values: [5]}]}}"
    chain.write({"models/m/odds.sql": model("select sum(odd) as n from m.seen", checked)})
    assert "accepted_values" in chain.fails("run")


def test_the_same_columns_in_another_order_are_not_the_same_to_a_union(anywhere):
    files = {
        "models/m/one.sql": table("select 1 as a, 2 as b"),
        "models/m/two.sql": table("select 3 as a, 4 as b"),
        "models/m/both.sql": "select * from m.one union all select * from m.two",
        "models/m/t.sql": table("select a, b from m.both"),
    }
    anywhere.write(files).run()
    anywhere.write({"models/m/two.sql": table("select 4 as b, 3 as a")}).run()
    assert anywhere.rows("m.t") == [(1, 2), (4, 3)]


def test_a_table_that_was_published_for_a_script_is_not_compared_with_itself(chain):
    files = {
        "models/m/own.sql": model("select n from raw.t", "materialized: table\nversioned: false"),
        "models/m/script.sql": model("select * from m.own", "materialized: script"),
        "models/m/after.sql": model("select sum(n) as n from m.own", "materialized: table\ndepends_on: [m.script]"),
    }
    chain.write(files).run()
    chain.sql("update raw.t set n = 5")
    chain.run()
    assert chain.rows("m.after") == [(10,)]


def test_another_order_of_the_same_rows_reaches_the_models_that_rely_on_it(anywhere):
    files = {
        "seeds/raw/steps.csv": "step\na\nb\n",
        "models/m/numbered.sql": table("select step, row_number() over () as n from raw.steps"),
        "models/m/sorted.sql": "select n from generate_series(1, 3) as t(n), raw.steps order by step, n",
        "models/m/copied.sql": table("select n from m.sorted"),
        "models/m/top.sql": table("select n from m.copied limit 1"),
    }
    anywhere.write(files).run()
    anywhere.write({"seeds/raw/steps.csv": "step\nb\na\n"}).run()
    assert anywhere.rows("m.numbered") == [("a", 2), ("b", 1)]
    anywhere.edit("models/m/sorted.sql", "step, n", "step, n desc")
    anywhere.run()
    assert anywhere.rows("m.top") == [(3,)]


@pytest.mark.slow
def test_another_order_reaches_them_through_a_union_all(project):
    files = {
        "seeds/raw/first.csv": "step\na\nb\n",
        "seeds/raw/last.csv": "step\nc\n",
        "models/m/steps.sql": table("select step from raw.first union all select step from raw.last"),
        "models/m/numbered.sql": table("select step, row_number() over () as n from m.steps"),
    }
    project.write(files).run()
    project.write({"seeds/raw/first.csv": "step\nb\na\n"}).run()
    assert project.rows("m.numbered") == [("a", 2), ("b", 1), ("c", 3)]
