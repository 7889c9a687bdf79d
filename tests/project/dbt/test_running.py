"""A folder with a dbt_project.yml is a project."""

import json
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import pytest

from headwater.project.load import load_models
from headwater.project.open import load_config
from tests.workbench import built_tables, statuses

TABLE = "{{ config(materialized='table') }}"
ORDERS = {"seeds/orders.csv": "id,amount\n1,10\n2,20\n3,30\n"}


def test_seeds_and_cross_database_macros_give_dbts_types_and_values(shop_anywhere):
    shop = shop_anywhere.write(
        {
            "seeds/things.csv": "code,price,day,seen,flag,nothing,note\n007,1.50,2024-01-31,2024-01-31T10:00:00,TRUE,,null\n",
            "models/later.sql": """select code, {{ dbt.datediff('day', "cast('2025-03-02' as date)", 'month') }} as months,
                {{ dbt.datediff('day', "cast('2024-02-04' as date)", 'week') }} as weeks,
                {{ dbt.datediff('seen', "cast('2024-02-01 00:01:00' as timestamp)", 'minute') }} as minutes,
                {{ dbt.last_day(dbt.dateadd('day', 1, 'day'), 'month') }} as month_end,
                cast(price as {{ dbt.type_numeric() }}) as exact
                from {{ ref('things') }}""",
        }
    )
    shop.run()
    assert shop.rows("work.things") == [(7, 1.5, date(2024, 1, 31), datetime(2024, 1, 31, 10), True, None, None)]
    assert shop.rows("work.later") == [(7, 14, 1, 841, date(2024, 2, 29), Decimal("1.5"))]


def test_dbts_tables_are_tried_beside_and_taken_over_only_by_adopt(shop):
    shop.write({"models/totals.sql": f"{TABLE} select 2 as n"})
    shop.sql("create schema work; create table work.totals as select 1 as n")
    assert "adopt" in shop.fails("run")
    shop.run("--env", "dev")
    assert (shop.rows("work.totals"), shop.rows("work__dev.totals")) == ([(1,)], [(2,)])
    shop.json("adopt")
    shop.run()
    assert shop.rows("work.totals") == [(2,)]


def test_two_targets_in_one_warehouse_leave_each_others_tables_alone(shop):
    shop.write({"models/where.sql": "select '{{ target.name }}' as target"})
    shop.run()
    shop.run("--connection", "live")
    assert (shop.rows('work."where"'), shop.rows('live."where"')) == ([("dev",)], [("live",)])


def test_only_what_read_an_edited_macro_or_variable_is_built_again(shop):
    macros = "{% macro one() %}1{% endmacro %}\n{% macro two() %}2{% endmacro %}"
    shop.write(
        {
            f"models/{name}.sql": f"{TABLE} select {{{{ {call} }}}} as n"
            for name, call in (("a", "one()"), ("b", "two()"), ("c", "var('n', 3)"))
        }
    )
    shop.write({"macros/numbers.sql": macros}).run()
    assert not built_tables(shop.run())
    shop.edit("macros/numbers.sql", "%}2{%", "%}22{%")
    assert set(built_tables(shop.run())) == {"work.b"}
    assert set(built_tables(shop.run("--var", "n=33"))) == {"work.c"}
    assert [shop.rows(f"work.{name}") for name in "abc"] == [[(1,)], [(22,)], [(33,)]]


def test_a_run_with_nothing_to_do_imports_neither_jinja_nor_sqlglot(shop):
    tests = "models: [{name: totals, columns: [{name: n, data_tests: [unique, {not_null: {config: {where: n > 0}}}]}]}]"
    shop.write({"models/totals.sql": f"{TABLE} select {{{{ 1 + 1 }}}} as n", "models/tests.yml": tests}).run()
    command = [sys.executable, "-X", "importtime", "-m", "headwater", "run", "--project", str(shop.root)]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "project.dbt" in imported
    assert "jinja2" not in imported
    assert "sqlglot" not in imported


def test_the_clock_is_that_of_each_run(shop):
    shop.edit("dbt_project.yml", "name:", "vars: {today: \"{{ run_started_at.strftime('%Y-%m-%d') }}\"}\nname:")
    years = (
        "{% for year in range(2022, modules.datetime.date.today().year + 1) %}, {{ year }} as y{{ year }}{% endfor %}"
    )
    shop.write({"models/today.sql": f"{TABLE} select '{{{{ var('today') }}}}' as today {years}"})
    shop.run("--now", "2022-05-06")
    assert shop.rows("work.today") == [("2022-05-06", 2022)]
    shop.run("--now", "2023-07-08")
    assert shop.rows("work.today") == [("2023-07-08", 2022, 2023)]


def test_lineage_goes_through_a_macro_that_lists_columns_with_no_warehouse(shop):
    listing = "{{ adapter.get_columns_in_relation(ref('orders')) | map(attribute='name') | join(' + ') }}"
    shop.write(ORDERS | {"models/sums.sql": f"select {listing} as total from {{{{ ref('orders') }}}}"})
    [column] = shop.json("lineage", "sums.total")["models"][0]["columns"]
    assert sorted(column["origins"]) == ["work.orders.amount", "work.orders.id"]


def test_a_test_warns_and_fails_at_its_own_thresholds(shop_anywhere):
    test = "{% test small(model, column_name) %}select * from {{ model }} where {{ column_name }} > {{ var('most') }}{% endtest %}"
    config = "{fail_calc: 'coalesce(sum(amount), 0)', warn_if: '> 30', error_if: '> 50', where: 'id < 9'}"
    listed = f"seeds: [{{name: orders, columns: [{{name: amount, data_tests: [{{small: {{config: {config}}}}}]}}]}}]"
    shop = shop_anywhere.write(
        {
            "seeds/orders.csv": ORDERS["seeds/orders.csv"] + "9,900\n",
            "macros/small.sql": test,
            "seeds/tests.yml": listed,
        }
    )

    def verdict(most, status=0):
        return shop.run("--var", f"most={most}", status=status)["models"][0]["checks"][0]["status"]

    assert [verdict(25), verdict(15), verdict(5, status=1)] == ["pass", "warn", "fail"]


def test_a_fault_stops_only_the_models_below_it(shop):
    shop.write(
        {
            "models/custom.sql": "{{ config(materialized='insert_by_period') }} select 1 as n",
            "models/below.sql": "select * from {{ ref('custom') }}",
            "models/apart.sql": "select 1 as n",
        }
    )
    assert statuses(shop.run(status=1)) == {"work.custom": "failed", "work.below": "skipped", "work.apart": "built"}
    assert shop.rows("work.apart") == [(1,)]


def test_a_hooks_write_to_another_table_happens_only_in_prod(shop):
    hook = "{% macro note() %}{% do run_query('insert into main.notes values (1)') %}{% endmacro %}"
    shop.write(
        {
            "macros/note.sql": hook,
            "models/a.sql": "{{ config(materialized='table', post_hook='{{ note() }}') }} select 1 as n",
        }
    )
    shop.sql("create table main.notes (n int)")
    shop.run("--env", "dev")
    assert shop.rows("main.notes") == []
    shop.run()
    assert shop.rows("main.notes") == [(1,)]


def test_an_environment_variable_reaches_no_file(shop, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "s3cr3t-value")
    tests = "models: [{name: a, columns: [{name: n, data_tests: [{accepted_values: {values: [\"{{ env_var('API_TOKEN') | length }}\"]}}]}]}]"
    shop.write(
        {"models/a.sql": f"{TABLE} select length('{{{{ env_var('API_TOKEN') | upper }}}}') as n", "models/a.yml": tests}
    ).run()
    assert shop.rows("work.a") == [(12,)]
    written = [path for path in shop.root.rglob("*") if path.is_file()]
    assert not [path.name for path in written if b"s3cr3t-value" in path.read_bytes().lower()]

    # A view has to hold its location, and the state does not.
    location = "(select length('{{ env_var('API_TOKEN') }}') as n)"
    source = f'sources: [{{name: web, tables: [{{name: feed, meta: {{external_location: "{location}"}}}}]}}]'
    shop.write({"models/b.yml": source, "models/b.sql": f"{TABLE} select * from {{{{ source('web', 'feed') }}}}"}).run()
    assert shop.rows("work.b") == [(12,)]
    state = shop.sql("select table_name from information_schema.tables where table_schema = 'headwater'")
    stored = [shop.sql(f"from headwater.{name}") for (name,) in state]
    assert "web" in str(stored)
    assert "s3cr3t" not in str(stored)
    assert not [path.name for path in (shop.root / ".headwater").iterdir() if b"s3cr3t" in path.read_bytes()]


def test_a_project_of_our_own_can_use_dbts_packages(project):
    project.configure("vars: {by: 2}\ndbt: {target: {name: live}}").write(
        {
            "dbt_packages/kit/dbt_project.yml": "name: kit",
            "dbt_packages/kit/macros/kit.sql": "{% macro times(x) %}{{ return(x ~ ' * ' ~ var('by')) }}{% endmacro %}",
            "seeds/raw/orders.csv": "id\n4\n",
            "models/marts/twice.sql": "/*--- materialized: table ---*/\nselect {{ kit.times('id') }} as n, '{{ target.name }} {{ env }}' as t from {{ ref('orders') }}",
        }
    ).run()
    assert project.rows("marts.twice") == [(8, "live prod")]
    project.edit("dbt_packages/kit/macros/kit.sql", "' * '", "' + '")
    project.run()
    assert project.rows("marts.twice") == [(6, "live prod")]


def test_a_model_with_an_alias_is_selected_by_its_files_name(shop):
    shop.write(
        {"models/core__people.sql": "{{ config(alias='people') }} select 1 as n", "models/other.sql": "select 1 as n"}
    )
    assert statuses(shop.run("core__people")) == {"work.people": "built"}


def test_a_listing_of_tables_has_the_models_parents_and_nothing_of_ours(shop_anywhere):
    listing = "select table_schema, table_name from {{ target.database }}.information_schema.tables where table_name like 'part%'"
    stacked = f"""{TABLE} -- depends_on: {{{{ ref('part_a') }}}}, {{{{ ref('part_b') }}}}
        {{% set listing %}}{listing}{{% endset %}}
        {{% for row in run_query(listing) or [] %}} select * from {{{{ row[0] }}}}.{{{{ row[1] }}}} {{{{ 'union all' if not loop.last }}}} {{% endfor %}}"""
    shop = shop_anywhere.write(
        {"seeds/part_a.csv": "n\n1\n", "seeds/part_b.csv": "n\n2\n", "models/stacked.sql": stacked}
    )
    for environment in ("prod", "dev", "prod"):
        shop.run("--env", environment)
        assert shop.rows("work.stacked") == [(1,), (2,)]


def test_a_hook_at_the_end_can_count_the_rows_of_every_table_in_the_graph(shop):
    counts = """{% macro counts() %}{% for node in graph.nodes.values() if execute %}
        insert into main.counts values ({{ run_query('select count(*) from ' ~ node.relation_name)[0][0] }});
        {% endfor %}{% endmacro %}"""
    shop.edit("dbt_project.yml", "name:", "on-run-end: '{{ counts() }}'\nname:")
    shop.write(
        ORDERS | {"macros/counts.sql": counts, "models/big.sql": "select * from {{ ref('orders') }} where id > 1"}
    )
    shop.sql("create table main.counts (n int)")
    shop.run()
    assert shop.rows("main.counts") == [(2,), (3,)]


@pytest.fixture
def hooked(shop_anywhere):
    """Each hook writes its name to a log whose schema and table the first one makes."""

    def note(what):
        return f"insert into audit.log select count(*), '{what}' from audit.log"

    start = ["create schema if not exists audit", "create table if not exists audit.log (n int, what text)"]
    hooks = f"on-run-start: {json.dumps([*start, note('start')])}\non-run-end: {json.dumps(note('end'))}\n"
    shop_anywhere.edit("dbt_project.yml", "name:", f"{hooks}name:")
    queries = {"a": "select 1 as n", "b": "select * from {{ ref('a') }}", "other": "select 2 as n"}
    config = "{{{{ config(materialized='table', post_hook={!r}) }}}} {}"
    return shop_anywhere.write({f"models/{name}.sql": config.format(note(name), sql) for name, sql in queries.items()})


def logged(shop):
    return " ".join(what for _, what in shop.sql("select * from audit.log order by n"))


def test_the_hooks_of_a_run_come_around_any_selection_and_bring_no_model_along(hooked):
    hooked.write({"models/broken.sql": "select * from {{ ref('nowhere') }}"}).run("a")
    assert logged(hooked) == "start a end"
    hooked.write({"models/broken.sql": None}).run("--exclude", "other")
    assert logged(hooked) == "start a end start b end"


@pytest.mark.slow
def test_the_hooks_of_a_run_stay_out_when_excluded_in_one_task_of_many_and_outside_prod(hooked):
    hooked.run("other")
    hooked.run("a", "--exclude", "hooks.*")
    hooked.run("b", "--run-id", "tick")
    assert "hooks" not in str(hooked.run("b", "--env", "dev")["models"])
    assert logged(hooked) == "start other end a b"


@pytest.mark.slow
def test_the_hooks_of_a_run_come_around_a_selected_template_that_asks(hooked):
    asked = "{{ run_query('select max(n) from ' ~ ref('a'))[0][0] if execute else 0 }}"
    hooked.edit("models/b.sql", "select *", f"select {asked} as top")
    hooked.edit("dbt_project.yml", "'end'", "'end{{ run_query('select 1')[0][0] }}'")
    hooked.edit("dbt_project.yml", "'start'", "'start{{ run_query('select 2')[0][0] }}'")
    hooked.run("+b")
    assert logged(hooked) == "start2 a b end1"


def test_a_piece_of_a_secret_under_meta_is_hidden_in_any_case(shop, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "acct:k9f2x7q1m4z8p3")
    made = "[env_var('API_TOKEN').split(':')[1] | upper, env_var('API_TOKEN')[5:15], 'acct']"
    shop.write({"models/a.sql": f"{{{{ config(meta={{'keys': {made}}}) }}}} select 1 as n"})
    assert shop.json("ls")["models"][0]["meta"] == {"keys": ["***", "***", "acct"]}


def test_a_secret_under_meta_reaches_neither_the_state_nor_a_listing(shop, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter22")
    shop.write({"models/a.sql": "{{ config(meta={'calls': ['x?t=' ~ env_var('API_TOKEN')]}) }} select 1 as n"}).run()
    assert shop.json("ls")["models"][0]["meta"] == {"calls": ["x?t=***"]}
    tables = shop.sql("select table_name from information_schema.tables where table_schema = 'headwater'")
    assert "hunter22" not in repr([shop.sql(f"from headwater.{name}") for (name,) in tables])


def test_dbtignore_is_read_as_git_reads_its_own(shop):
    names = ("top", "kept", "deep/below", "old/gone", "deep/draft_1", "deep/draft_x")
    shop.write({f"models/{name}.sql": "select 1 as n" for name in names})
    shop.write({".dbtignore": "models/*.sql\n!kept.sql\nold/\n**/draft_[0-9].sql\n"})
    assert {each["name"] for each in shop.json("ls")["models"]} == {"work.kept", "work.below", "work.draft_x"}


def test_a_grant_of_more_than_select_gives_a_warning(shop):
    shop.edit("profiles.yml", '"type": "duckdb", "path": "warehouse.duckdb"', '"type": "postgres", "dbname": "d"')
    shop.write({"models/a.sql": "{{ config(grants={'select': ['x'], 'insert': ['x']}) }} select 1 as n"})
    config = load_config(shop.root, offline=True)
    assert [problem.message.partition(",")[0] for problem in load_models(config, "postgres")[1]] == [
        "`insert` is not granted"
    ]
