"""A table that is there meets other columns, types or keys: it ends up as dbt's does, or the model fails."""

from datetime import date, datetime

import pytest

from tests.workbench import built_tables, statuses


def incremental(query, config=""):
    return {"models/log.sql": f"{{{{ config(materialized='incremental', {config}) }}}} {query}"}


@pytest.mark.parametrize(
    ("query", "difference", "rows"),
    [
        ("select 2 as id, 'b' as v, 5 as more", "`more` is new", [(1, "a", None), (2, "b", 5)]),
        ("select 2 as id", "`v` is missing", [(1, "a"), (2, None)]),
    ],
)
def test_other_columns_fail_an_incremental_model_until_it_allows_them(shop, query, difference, rows):
    shop.write(incremental("select 1 as id, 'a' as v")).run()
    said = shop.write(incremental(query)).fails("run")
    assert difference in said
    assert "append_new_columns" in said
    assert shop.rows("work.log") == [(1, "a")]
    shop.write(incremental(query, "on_schema_change='append_new_columns'")).run()
    assert shop.rows("work.log") == rows


LISTED = "select {{ adapter.get_columns_in_relation(ref('log')) | map(attribute='name') | join(', ') }} from {{ ref('log') }}"
APPENDING = "on_schema_change='append_new_columns'"


def test_readers_still_see_a_column_that_left_an_incremental_models_query(shop_anywhere):
    readers = {
        "models/listed.sql": LISTED,
        "models/every.sql": "{{ config(materialized='table') }} select * from {{ ref('log') }}",
        "models/below.sql": LISTED.replace("'log'", "'every'"),
        "models/named.sql": "{{ config(materialized='table') }} select upper(v) as v from {{ ref('log') }}",
    }
    shop = shop_anywhere.write(readers | incremental("select 1 as id, 'a' as v", APPENDING))
    shop.run()
    shop.write(incremental("select 2 as id", APPENDING)).run()
    for name in ("log", "listed", "every", "below"):
        assert shop.rows(f"work.{name}") == [(1, "a"), (2, None)]
    assert set(shop.rows("work.named")) == {("A",), (None,)}
    shop.json("compile")
    shop.json("lineage", "work.named.v")
    assert not built_tables(shop.run())

    shop.write({"models/named.sql": None}).run("--full-refresh", "--allow-destructive")
    assert shop.rows("work.listed") == shop.rows("work.below") == [(2,)]


def test_a_former_column_that_tags_cannot_follow_fails_its_reader(shop):
    tagged = {"models/log.yml": "models: [{name: log, columns: [{name: id, tags: [pii]}]}]"}
    shop.write(tagged | {"models/listed.sql": LISTED} | incremental("select 1 as id, 'a' as v", APPENDING)).run()
    assert "has no column `v`" in shop.write(incremental("select 2 as id", APPENDING)).fails("run")


def test_a_finer_number_widens_an_incremental_models_column(shop):
    shop.write(incremental("select 1 as v")).run()
    shop.write(incremental("select 1.5::double as v")).run()
    assert shop.rows("work.log") == [(1,), (1.5,)]


@pytest.mark.parametrize("strategy", ["merge", "delete+insert"])
def test_a_key_with_a_null_replaces_no_row(shop_anywhere, strategy):
    shop, config = shop_anywhere, f"unique_key=['a', 'b'], incremental_strategy='{strategy}'"
    rows = "select *, {{ var('v') }} as v from (values (1, 1), (1, null), (1, null)) as t (a, b)"
    shop.write(incremental(rows, config)).run("--var", "v=1")
    shop.run("--var", "v=2")
    assert shop.rows("work.log") == [(1, None, 1), (1, None, 1), (1, None, 2), (1, None, 2), (1, 1, 2)]


def test_a_key_made_by_concat_matches_despite_a_null(shop):
    shop.write(incremental("select 1 as a, null::int as b, {{ var('v') }} as v", "unique_key='concat(a, b)'"))
    shop.run("--var", "v=1")
    shop.run("--var", "v=2")
    assert shop.rows("work.log") == [(1, None, 2)]


def test_a_snapshot_refuses_a_null_key_unless_the_project_makes_nulls_equal(shop):
    config = "{{ config(strategy='check', check_cols='all', unique_key=['a', 'b']) }}"
    query = "select 1 as a, null::int as b, {{ dbt.equals('null', 'null') }} as same"
    shop.write({"snapshots/seen.sql": f"{{% snapshot seen %}}{config} {query}{{% endsnapshot %}}"})
    assert "its key is NULL" in shop.fails("run")
    shop.edit("dbt_project.yml", "name:", "flags: {enable_truthy_nulls_equals_macro: true}\nname:")
    shop.run()
    assert shop.rows("work.seen", "a, b, same") == [(1, None, True)]


def test_an_edited_seed_keeps_its_types_until_it_is_refreshed(shop_anywhere):
    header = "code,price,seen,day,flag,n\n"
    typed = "{% for c in adapter.get_columns_in_relation(ref('codes'))[:1] %} cast(code as {{ c.dtype }}) {% endfor %}"
    shop = shop_anywhere.write(
        {
            "seeds/codes.csv": header + "A1,1.5,2024-01-01 10:00:00,2024-01-01,true,1\n",
            "models/used.sql": f"{{{{ config(materialized='table') }}}} select {typed} as c from {{{{ ref('codes') }}}}",
            "models/sized.sql": "select length(code) as size from {{ ref('codes') }}",
        }
    )
    shop.run()
    shop.write({"seeds/codes.csv": header + "007,2,2024-01-02,,0,3000000000\n"})
    shop.json("compile")
    for environment, schema in (("dev", "work__dev"), ("prod", "work")):
        shop.run("--env", environment)
        assert repr(shop.rows(f"{schema}.codes")) == repr([("007", 2.0, datetime(2024, 1, 2), None, False, 3000000000)])
    assert not built_tables(shop.run())
    shop.json("check", "--from-scratch")
    shop.run("used", "--full-refresh")
    assert (shop.rows("work.used"), shop.rows("work.sized")) == ([("007",)], [(3,)])

    shop.write({"models/sized.sql": None}).run()
    shop.run("codes", "--full-refresh")
    shop.run()
    assert repr(shop.rows("work.codes")) == repr([(7, 2, date(2024, 1, 2), None, 0, 3000000000)])
    assert shop.rows("work.used") == [(7,)]


@pytest.mark.parametrize(
    ("old", "new"), [("1", "1.5"), ("2024-01-01", "2024-01-01 10:00:00"), ("1.5", "9007199254740993"), ("true", "2")]
)
def test_a_seeds_value_that_its_stored_type_would_change_is_refused(shop, old, new):
    shop.write({"seeds/codes.csv": f"v\n{old}\n"}).run()
    shop.write({"seeds/codes.csv": f"v\n{new}\n"})
    assert "the column `v` is stored as" in shop.fails("run")
    shop.write({"seeds/types.yml": "seeds: [{name: codes, config: {column_types: {v: text}}}]"}).run()
    assert shop.rows("work.codes") == [(new,)]


@pytest.mark.parametrize("config", ["{}", "{post_hook: 'select 1'}"])
def test_a_seed_has_the_types_of_dbts_table_in_a_trial_and_once_adopted(shop, config):
    shop.write({"seeds/codes.yml": f"seeds: [{{name: codes, config: {config}}}]"})
    shop.write({"seeds/codes.csv": "code\n007\n"}).sql(
        "create schema work; create table work.codes as select '007' code"
    )
    shop.run("--env", "dev")
    shop.json("adopt")
    shop.run()
    assert shop.rows("work.codes") == shop.rows("work__dev.codes") == [("007",)]
    shop.run("codes", "--full-refresh")
    assert shop.rows("work.codes") == [(7,)]


@pytest.mark.parametrize("asked", ["flags.FULL_REFRESH", "should_full_refresh()", "invocation_args_dict.full_refresh"])
def test_templates_know_of_a_full_refresh(shop, asked):
    shop.write(incremental(f"select * from range(3) {{% if not {asked} %}} limit 1 {{% endif %}}")).run()
    shop.run("--full-refresh", "--allow-destructive")
    assert shop.rows("work.log") == [(0,), (1,), (2,)]
    shop.run()
    assert shop.rows("work.log") == [(0,), (0,), (1,), (2,)]


@pytest.mark.parametrize("more", ["", "full_refresh=false"])
def test_microbatch_has_todays_rows_and_looks_back(shop_anywhere, more):
    shop = shop_anywhere
    config = f"incremental_strategy='microbatch', event_time='seen', begin='2024-01-01', batch_size='day', {more}"
    source = "sources: [{name: raw, tables: [{name: events, config: {event_time: seen}}]}]"
    shop.write(incremental("select * from {{ source('raw', 'events') }}", config) | {"models/raw.yml": source})
    shop.write({"models/below.sql": incremental("select * from {{ ref('log') }}", config)["models/log.sql"]})
    shop.sql("create schema raw; create table raw.events (seen timestamp)")
    for now, times in (
        ("01T09:00", ["01 08:00"]),
        ("01T12:00", ["01 11:00"]),
        ("02T09:00", ["01 23:00", "02 08:00"]),
        ("03T09:00", ["01 22:00", "02 23:00"]),
    ):
        shop.sql("insert into raw.events values " + ", ".join(f"('2024-01-{time}')" for time in times))
        assert set(statuses(shop.run("--now", f"2024-01-{now}")).values()) == {"built"}
        assert shop.rows("work.log") == shop.rows("work.below") == shop.rows("raw.events")
    assert not built_tables(shop.run("--now", "2024-01-03T10:00"))
    shop.sql("insert into raw.events values ('2024-01-03 10:30')")
    shop.run("--now", "2024-01-03T11:00")
    shop.json("check", "--from-scratch", "--now", "2024-01-03T11:00")
