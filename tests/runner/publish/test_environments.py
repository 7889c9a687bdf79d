"""Environments, promotion, rollback and clean-up, on every engine."""

import pytest

from tests.workbench import built_tables, model, statuses, table

SHOP = {
    "seeds/raw/items.csv": "id,qty\n1,2\n2,3\n",
    "models/staging/items.sql": "select id, qty from raw.items",
    "models/marts/units.sql": model(
        "select sum(qty) as units from staging.items", "materialized: table\ndescription: Old."
    ),
    "models/marts/report.sql": "select units from marts.units",
    "models/marts/ids.sql": table("select id from staging.items"),
}


def double(project):
    project.edit("models/staging/items.sql", "qty from", "qty * 2 as qty from")


def test_dev_builds_only_what_differs_and_promotion_builds_nothing(anywhere):
    anywhere.write(SHOP).run()
    double(anywhere)
    anywhere.edit("models/marts/units.sql", "Old.", "New.")
    dev = anywhere.apply("--env", "dev")
    assert (built_tables(dev), statuses(dev)["marts.ids"]) == ({"marts.units"}, "reused")
    assert (anywhere.rows("marts__dev.report"), anywhere.rows("marts.report")) == ([(10,)], [(5,)])
    assert (anywhere.comments("marts__dev.units"), anywhere.comments("marts.units")) == ({None: "New."}, {None: "Old."})
    assert anywhere.json("query", "select * from report", "--env", "dev") == [{"units": 10}]
    assert "built" not in statuses(anywhere.apply()).values()
    assert (anywhere.rows("marts.report"), anywhere.comments("marts.units")) == ([(10,)], {None: "New."})


def test_description_in_dev_stays_off_prods_stored_table(anywhere):
    anywhere.write(SHOP).run()
    anywhere.edit("models/marts/units.sql", "Old.", "New.")
    anywhere.run("--env", "dev")
    assert anywhere.comments(anywhere.stored("marts.units")[0]) == {None: "Old."}


def test_new_environment_shows_all_of_prod_after_a_partial_run(anywhere):
    anywhere.write(SHOP).run()
    anywhere.run("marts.ids", "--env", "dev")
    assert anywhere.rows("marts__dev.report") == [(5,)]
    assert anywhere.json("plan", "--env", "dev")["planned"] == []


def test_prod_never_gets_older_data_than_it_shows(anywhere):
    anywhere.sql("create schema raw; create table raw.events as select 1 as x")
    old, new = table("select count(*) as n from raw.events"), table("select count(*) * 10 as n from raw.events")
    anywhere.write({"models/m/t.sql": old}).run()
    anywhere.write({"models/m/t.sql": new}).apply("--env", "dev")
    anywhere.sql("insert into raw.events values (2)")
    anywhere.write({"models/m/t.sql": old}).run()
    assert built_tables(anywhere.write({"models/m/t.sql": new}).apply()) == {"m.t"}
    assert anywhere.rows("m.t") == [(20,)]
    anywhere.write({"models/m/t.sql": old}).apply("--env", "dev")
    assert statuses(anywhere.apply()) == {"m.t": "reused"}
    assert anywhere.rows("m.t") == [(2,)]


def test_default_env_and_environment_variables(project, monkeypatch):
    monkeypatch.setenv("USER", "kim")
    project.configure("vars: {n: 1}\ndefault_env: dev_${USER}\nenvironments:\n  dev_*: {vars: {n: 2}}")
    project.write({"models/m/t.sql": table("select {{ n }} as n")})
    assert project.run()["environment"] == "dev_kim"
    project.run("--env", "prod")
    assert (project.rows("m__dev_kim.t"), project.rows("m.t")) == ([(2,)], [(1,)])


def test_environment_with_its_own_connection_shares_nothing(project):
    project.configure(
        "connections:\n  a: {type: duckdb, path: warehouse.duckdb}\n  b: {type: duckdb, path: b.duckdb}\nenvironments: {ci: {connection: b}}"
    )
    project.write(SHOP).run()
    assert set(statuses(project.run("--env", "ci")).values()) == {"built"}
    assert project.objects("%ci") == []


def test_rollback_restores_and_run_holds_until_the_file_changes(anywhere):
    anywhere.write(SHOP).run()
    assert "no earlier release" in anywhere.fails("rollback")
    double(anywhere)
    anywhere.write({"models/marts/new.sql": "select 1 as x", "models/marts/ids.sql": None}).run()
    assert anywhere.json("rollback")["unpublished"] == ["marts.new"]
    for _ in range(2):
        assert (anywhere.rows("marts.report"), anywhere.rows("marts.ids")) == ([(5,)], [(1,), (2,)])
        assert "marts.new" not in anywhere.objects()
        held = {each["name"]: each["reason"] for each in anywhere.run()["models"] if each["status"] == "skipped"}
        assert sorted(held) == ["marts.new", "staging.items"]
        assert "rollback" in held["staging.items"]
    assert anywhere.comments("marts.units") == {None: "Old."}
    assert "no earlier release" in anywhere.fails("rollback")
    anywhere.edit("models/staging/items.sql", "* 2", "* 3")
    anywhere.run()
    assert (anywhere.rows("marts.report"), "marts.new" in anywhere.objects()) == ([(15,)], False)
    anywhere.apply()
    assert anywhere.objects("marts") == ["marts.new", "marts.report", "marts.units"]


def test_new_data_alone_makes_no_release(anywhere):
    anywhere.sql("create schema raw; create table raw.events as select 1 as x")
    anywhere.write({"models/m/t.sql": table("select count(*) as n from raw.events")}).run()
    anywhere.edit("models/m/t.sql", "count(*)", "count(*) * 10")
    anywhere.run()
    anywhere.sql("insert into raw.events values (2)")
    for _ in range(3):
        anywhere.run()
    assert len(anywhere.stored("m.t")) == 2
    anywhere.json("rollback")
    assert anywhere.rows("m.t") == [(1,)]


def test_drop_and_prune_remove_what_only_the_environment_needed(anywhere):
    anywhere.write(SHOP).run("--now", "2024-01-01")
    prod = anywhere.objects()
    double(anywhere)
    anywhere.run("--env", "old", "--now", "2024-01-01")
    anywhere.run("--env", "young", "--now", "2024-01-05")
    assert [each["name"] for each in anywhere.json("env", "list")["environments"]] == ["prod", "old", "young"]
    assert anywhere.json("env", "prune", "--now", "2024-01-09")["dropped"] == ["old"]
    assert anywhere.rows("marts__young.report") == [(10,)]
    assert "prod cannot be dropped" in anywhere.fails("env", "drop", "prod")
    assert "did you mean `young`" in anywhere.fails("env", "drop", "yuong")
    anywhere.json("env", "drop", "young")
    assert anywhere.objects() == prod
    assert anywhere.sql("select schema_name from information_schema.schemata where schema_name like '%young'") == []


@pytest.mark.parametrize("name", ["a b", "x;drop", "", "a" * 40, "a__b"])
def test_invalid_environment_name_touches_nothing(project, name):
    assert "environment" in project.write(SHOP).fails("run", "--env", name)
    assert not (project.root / "warehouse.duckdb").exists()


def test_unversioned_objects_stand_under_their_own_names(anywhere):
    anywhere.configure("versioned: false")
    anywhere.write(SHOP).run()
    kinds = "select table_name, table_type from information_schema.tables where table_schema = 'marts' order by 1"
    expected = [("ids", "BASE TABLE"), ("report", "VIEW"), ("units", "BASE TABLE")]
    assert (anywhere.sql(kinds), anywhere.objects("headwater%")) == (expected, [])
    assert set(statuses(anywhere.run()).values()) == {"unchanged"}
    double(anywhere)
    assert built_tables(anywhere.apply("--env", "dev")) == {"marts.units"}
    assert (anywhere.rows("marts__dev.report"), anywhere.rows("marts.report")) == ([(10,)], [(5,)])
    assert built_tables(anywhere.apply()) == {"marts.units"}
    assert (anywhere.sql(kinds), anywhere.rows("marts.report")) == (expected, [(10,)])
    assert anywhere.comments("marts.units") == {None: "Old."}
    assert "versioned: false" in anywhere.fails("rollback")
    anywhere.configure("")
    anywhere.run()
    assert (len(anywhere.stored("marts.units")), anywhere.rows("marts.report")) == (1, [(10,)])


def test_unversioned_table_keeps_its_rows_when_a_plan_fails(anywhere):
    anywhere.configure("versioned: false")
    anywhere.write(SHOP).run()
    double(anywhere)
    anywhere.write({"models/marts/bad.sql": table("select cast(units || 'x' as int) as n from report")}).apply(status=1)
    assert anywhere.rows("marts.report") == [(5,)]
    anywhere.write({"models/marts/bad.sql": None}).apply()
    assert anywhere.rows("marts.report") == [(10,)]


def test_unversioned_table_is_not_swapped_from_under_a_view_that_failed(anywhere):
    anywhere.configure("versioned: false")
    anywhere.write(SHOP).run()
    anywhere.edit("models/marts/units.sql", "as units", "as total")
    answer = anywhere.write({"models/marts/report.sql": "select no_such_function(total) as n from marts.units"}).run(
        status=1
    )
    assert "no_such_function" in answer["errors"][0]["message"]
    assert anywhere.rows("marts.report") == [(5,)]


def test_a_name_that_someone_took_from_an_unversioned_table_is_theirs_for_good(anywhere):
    unversioned = model("select 1 as a", "materialized: table\nversioned: false")
    anywhere.write({"models/m/t.sql": unversioned, "models/m/other.sql": "select 1 as a"}).run()
    anywhere.sql("drop table m.t; create view m.t as select 7 as a")
    anywhere.write({"models/m/t.sql": None}).run()
    anywhere.sql("drop view m.t; create table m.t as select 7 as a")
    anywhere.run()
    assert anywhere.rows("m.t") == [(7,)]
