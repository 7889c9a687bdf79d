"""A source is looked at, and a table is built only if the columns that it uses have changed."""

import pytest

from tests.workbench import built_tables, model, table

READERS = {
    "models/s/people.sql": "select * from raw.people",
    "models/m/names.sql": table("select id, name from s.people"),
    "models/m/cities.sql": table("select city, count(*) as n from s.people group by city"),
    "models/m/total.sql": table("select count(*) as n from s.people"),
}
ALL = {"m.names", "m.cities", "m.total"}


def load_people(project):
    project.sql(
        "create schema raw; create table raw.people (id int, name text, city text, synced int); "
        "insert into raw.people values (1, 'Ada', 'Ghent', 0), (2, 'Bo', 'Delft', 0)"
    )
    return project


def test_only_the_readers_of_a_changed_column_are_built(anywhere):
    load_people(anywhere).write(READERS).run()
    for change, built in [
        ("select 1", set()),
        ("update raw.people set synced = 1", set()),
        ("update raw.people set name = case id when 1 then 'Bo' else 'Ada' end", {"m.names"}),
        ("update raw.people set city = 'Ghent'", {"m.cities"}),
        ("insert into raw.people select * from raw.people", ALL),
        ("delete from raw.people", ALL),
    ]:
        anywhere.sql(change)
        assert built_tables(anywhere.run()) == built, change
        assert anywhere.rows("m.names") == anywhere.rows("raw.people", "id, name")


@pytest.mark.parametrize("mode", ["full", "partial"])
@pytest.mark.slow
def test_values_that_only_compare_or_hash_alike_are_told_apart(anywhere, mode):
    alike = [
        ("decimal(38, 2)", "0", "-0.01"),
        ("decimal(9, 2)", "1", "-1"),
        ("bigint", "1", "4294967296"),
        ("float8", "'0'", "'-0'"),
        ("interval", "'1 day'", "'24 hours'"),
        ("text", "''", "null"),
        ("int[]", "null", "'[]'" if anywhere.engine == "duckdb" else "'{}'"),
        ("text collate nocase", "'a'", "'A'") if anywhere.engine == "duckdb" else ("numeric", "1.0", "1.00"),
    ]
    if anywhere.engine == "duckdb":
        alike += [
            ("hugeint", "1", "18446744073709551616"),
            ("uuid", "'00000000-0000-0000-8000-000000000000'", "'80000000-0000-0000-0000-000000000000'"),
        ]
    for number, (type_, before, _) in enumerate(alike):
        anywhere.sql(f"create table v{number} (k int, v {type_}); insert into v{number} values (1, {before})")
        query = f"select k, cast(v as text) as v from v{number}"
        anywhere.write({f"models/m/t{number}.sql": model(query, f"materialized: table\nrefresh: {mode}")})
    anywhere.run()
    anywhere.sql(";".join(f"update v{number} set v = {after}" for number, (*_, after) in enumerate(alike)))
    anywhere.run()
    for number in range(len(alike)):
        assert anywhere.rows(f"m.t{number}") == anywhere.rows(f"v{number}", "k, cast(v as text)"), alike[number]


def test_another_member_of_a_union_is_a_change_although_its_text_is_the_same(project):
    project.sql("create table t (v union(a int, b int)); insert into t values (union_value(a := 1))")
    project.write({"models/m/t.sql": table("select cast(union_tag(v) as text) as tag from t")}).run()
    project.sql("update t set v = union_value(b := 1)")
    project.run()
    assert project.rows("m.t") == [("b",)]


@pytest.mark.postgres
def test_a_change_that_writes_no_row_is_found_on_postgres(postgres):
    postgres.sql(
        "create type mood as enum ('sad'); create table t (a int, b int, m mood); insert into t values (1, 2, 'sad')"
    )
    postgres.write({"models/m/t.sql": table("select a, cast(m as text) as m from t")}).run()
    postgres.sql("alter type mood rename value 'sad' to 'glad'")
    postgres.run()
    assert postgres.rows("m.t") == [(1, "glad")]
    postgres.sql("alter table t rename a to c; alter table t rename b to a")
    postgres.run()
    assert postgres.rows("m.t") == [(2, "glad")]


def test_loaded_at_hides_no_update_and_no_new_definition(anywhere):
    load_people(anywhere).sql("create view raw.seen as select id, synced from raw.people")
    anywhere.configure("sources: {raw.people: {loaded_at: synced}, raw.seen: {loaded_at: synced}}")
    anywhere.write(READERS | {"models/m/ids.sql": table("select id from raw.seen")}).run()
    anywhere.sql("update raw.people set name = 'Cy'")
    anywhere.sql("create or replace view raw.seen as select id * 10 as id, synced from raw.people")
    assert built_tables(anywhere.run()) == {"m.names", "m.ids"}
    assert anywhere.rows("m.ids") == [(10,), (20,)]


def test_a_model_that_appends_does_so_at_every_run_over_the_same_rows(anywhere):
    files = {"models/m/log.sql": model("select n from m.total", "write: append")}
    load_people(anywhere).write(READERS | files).run()
    assert built_tables(anywhere.run()) == {"m.log"}
    assert built_tables(anywhere.run("m.log")) == set()
    assert anywhere.rows("m.log") == [(2,), (2,)]


def test_loaded_at_still_says_when_to_append_and_hides_nothing_from_other_models(anywhere):
    load_people(anywhere).configure("sources: {raw.people: {loaded_at: synced}}")
    files = {
        "models/m/log.sql": model("select name from m.names", "write: append"),
        "models/m/latest.sql": model("select * from m.names", "write: {strategy: upsert_by_key, key: [id]}"),
    }
    anywhere.write(READERS | files).run()
    anywhere.sql("update raw.people set name = 'Cy' where id = 1")
    assert built_tables(anywhere.run()) == {"m.names", "m.latest"}
    assert anywhere.rows("m.latest") == [(1, "Cy"), (2, "Bo")]
    anywhere.sql("update raw.people set synced = 1")
    assert "m.log" in built_tables(anywhere.run())
    assert len(anywhere.rows("m.log")) == 4


def test_what_a_script_writes_reaches_its_dependants_in_the_same_run(anywhere):
    files = {
        "models/m/load.sql": model("insert into raw.people (id) values (9)", "materialized: script"),
        "models/m/after.sql": model(
            "select count(*) as n from raw.people", "materialized: table\ndepends_on: [m.load]"
        ),
    }
    load_people(anywhere).write(files).run()
    anywhere.run()
    assert anywhere.rows("m.after") == [(4,)]


def test_a_view_is_tested_again_when_a_column_changes_that_no_table_uses(anywhere):
    view = model("select * from raw.people", "columns: {synced: {checks: [not_null]}}")
    load_people(anywhere).write(READERS | {"models/s/people.sql": view}).run()
    anywhere.sql("update raw.people set synced = null")
    assert "not_null" in anywhere.fails("run")


def test_an_unselected_view_that_was_edited_hides_no_change(anywhere):
    files = {"models/s/v.sql": "select name as x from raw.people", "models/m/t.sql": table("select x from s.v")}
    load_people(anywhere).write(files).run()
    anywhere.write({"models/s/v.sql": "select city as x from raw.people"}).run("m.t")
    anywhere.sql("update raw.people set name = 'Cy'")
    anywhere.run("m.t")
    assert anywhere.rows("m.t") == [("Cy",), ("Cy",)]


@pytest.mark.postgres
def test_a_source_that_only_plain_views_read_is_not_read_at_all(postgres):
    postgres.sql("create sequence reads; create view public.counted as select nextval('reads') as a")
    postgres.write({"models/m/v.sql": "select a from public.counted"}).run()
    assert postgres.sql("select is_called from reads") == [(False,)]


def test_two_columns_that_swap_their_names_are_a_change(anywhere):
    load_people(anywhere).write({"models/m/t.sql": table("select name, city from raw.people")}).run()
    for old, new in (("name", "was"), ("city", "name"), ("was", "city")):
        anywhere.sql(f"alter table raw.people rename {old} to {new}")
    anywhere.run()
    assert anywhere.rows("m.t") == [("Delft", "Bo"), ("Ghent", "Ada")]


@pytest.mark.parametrize("mode", ["auto", "partial"])
def test_a_new_collation_is_a_change_in_a_source_or_a_parent(anywhere, mode):
    if anywhere.engine == "postgres":
        anywhere.sql("create collation nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    anywhere.sql("create table t (k int, v text); insert into t values (1, 'a'), (1, 'A')")
    counted = f"materialized: table\nrefresh: {mode}"
    files = {
        "models/m/parent.sql": table("select k, cast(v as text) as v from (values (1, 'a'), (1, 'A')) as t(k, v)"),
        "models/m/of_parent.sql": model("select k, count(distinct v) as n from m.parent group by k", counted),
        "models/m/of_source.sql": model("select k, count(distinct v) as n from t group by k", counted),
    }
    anywhere.write(files).run()
    anywhere.sql("alter table t alter v type text collate nocase")
    anywhere.edit("models/m/parent.sql", "as text)", "as text) collate nocase")
    anywhere.run()
    assert anywhere.rows("m.of_parent") == anywhere.rows("m.of_source") == [(1, 1)]


def test_a_sources_collation_reaches_the_readers_of_a_table_that_inherits_it(anywhere):
    if anywhere.engine == "postgres":
        anywhere.sql("create collation nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    anywhere.sql("create table t (k int, v text); insert into t values (1, 'a'), (1, 'A')")
    files = {
        "models/m/copy.sql": table("select k, v from t"),
        "models/m/counted.sql": table("select count(distinct v) as n from m.copy"),
    }
    anywhere.write(files).run()
    for change, built, count in [
        ("alter table t alter v type text collate nocase", {"m.copy", "m.counted"}, 1),
        ("update t set k = 2", {"m.copy"}, 1),
        ("alter table t alter v type text", {"m.copy", "m.counted"}, 2),
    ]:
        anywhere.sql(change)
        assert (built_tables(anywhere.run()), anywhere.rows("m.counted")) == (built, [(count,)]), change


def test_a_column_that_only_chooses_a_unit_of_time_is_watched(project):
    project.sql("create table t as select false as yearly, timestamp '2020-03-02' as at_")
    query = (
        "select date_trunc(grain, cast(at_ as date)) as at_ from (select *, if(yearly, 'year', 'day') as grain from t)"
    )
    project.write({"models/m/t.sql": table(query)}).run()
    project.sql("update t set yearly = true")
    project.run()
    assert project.rows("m.t", "month(at_)") == [(1,)]
