"""What is wrong in a dbt project, or cannot be run, is an error at its line."""

import pytest

CASES = {
    "a package that is not installed": (
        {"packages.yml": "packages:\n  - package: dbt-labs/dbt_utils\n    version: 1.3.0\n"},
        ("`dbt-labs/dbt_utils` is not installed", "packages.yml:2", "dbt deps"),
    ),
    "an undefined macro": (
        {"models/a.sql": "select\n{{ cnets(1) }}", "macros/m.sql": "{% macro cents(x) %}{{ x }}{% endmacro %}"},
        ("`cnets` is not defined", "models/a.sql:2", "`cents`"),
    ),
    "an undefined macro of dbt": (
        {"models/a.sql": "select\n\n{{ dbt.date_diff(1) }}"},
        ("models/a.sql:3", "`datediff`"),
    ),
    "a macro that writes": (
        {
            "models/a.sql": "select 1 as n {{ clear() }}",
            "macros/m.sql": "{% macro other() %}{% endmacro %}\n{% macro clear() %}\n{% do run_query('drop table x') %}\n{% endmacro %}",
        },
        ("writes, with DROP", "macros/m.sql:3", "models/a.sql:1 calls"),
    ),
    "a ref to nothing": (
        {"models/a.sql": "select *\nfrom {{ ref('b') }}"},
        ("ref('b') names nothing", "models/a.sql:2"),
    ),
    "a ref to a disabled model": (
        {"models/a.sql": "select * from {{ ref('b') }}", "models/b.sql": "{{ config(enabled=false) }} select 1"},
        ("ref('b') is disabled", "models/a.sql:1"),
    ),
    "a misspelled value of enabled": (
        {"models/a.sql": "\n{{ config(enabled=fals) }} select 1 as n"},
        ("`enabled` must be true or false", "models/a.sql:2"),
    ),
    "a config that is made from the clock": (
        {"models/a.sql": "\n{{ config(post_hook='select ' ~ run_started_at.year) }} select 1 as n"},
        ("`post_hook` is made from the clock", "models/a.sql:2", "current_date"),
    ),
    "a missing variable": (
        {"models/a.sql": "select {{ var('n') }}"},
        ("`n` is not defined", "models/a.sql:1", "--var"),
    ),
    "a template in the project file": (
        {"models/a.sql": "select 1", "dbt_project.yml": "name: shop\nprofile: shop\nmodels:\n  +schema: '{{ 1 + }}'"},
        ("invalid template", "dbt_project.yml:4"),
    ),
    "a config that changes rows": (
        {"models/a.sql": "\n{{ config(materialized='incremental', merge_update_columns=['n']) }} select 1 as n"},
        ("work.a: the config `merge_update_columns` cannot be run", "models/a.sql:2"),
    ),
    "a macro in place of dbt's own way to write": (
        {
            "models/a.sql": "{{ config(materialized='table') }} select 1 as n",
            "macros/m.sql": "\n{% macro duckdb__create_table_as(temporary, relation, sql) %}{% endmacro %}",
        },
        ("work.a: the project's macro `duckdb__create_table_as`", "macros/m.sql:2"),
    ),
    "an unknown generic test": (
        {"models/a.sql": "select 1 as n", "models/a.yml": "models:\n  - name: a\n    data_tests: [uniqe]"},
        ("no generic test `uniqe`", "models/a.yml:3", "`unique`"),
    ),
    "a macro that reaches for Python": (
        {"models/a.sql": "select {{ modules.re.compile.__globals__['sys'] }}"},
        ("unsafe", "models/a.sql:1"),
    ),
    "a loop with no end": ({"models/a.sql": "select {{ modules.itertools.count() | list }}"}, ("does not end",)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_error_names_the_place_and_the_cure(shop, case):
    files, expected = CASES[case]
    said = shop.write(files).fails("compile")
    assert [text for text in expected if text not in said] == [], said


def test_an_unknown_config_is_a_warning_where_dbt_ignores_it_and_else_an_error(shop):
    shop.write({"models/a.sql": "{{ config(materialised='table') }} select 1 as n"})
    [warning] = shop.json("compile")["warnings"]
    assert "`materialised` has no effect" in warning["message"]
    shop.write({"profiles.yml": "shop: {target: a, outputs: {a: {type: snowflake, database: d, schema: work}}}"})
    assert "work.a: the config `materialised` is not known" in shop.fails("compile")


def test_an_error_in_a_profile_quotes_none_of_its_lines(shop):
    shop.write(
        {
            "profiles.yml": "shop: {target: a, outputs: {a: {type: postgres, password: hunter22, host: \"{{ env_var('NO_HOST') }}\"}}}"
        }
    )
    said = shop.fails("run")
    assert "`NO_HOST` is not set" in said
    assert "hunter22" not in said


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n3,4,5\n6,7\n", "seeds/s.csv:3"),
        ("a,b\r\n1,2\n3,4\r\n", "one kind of line end"),
        ("a;b\n1;2,5\n", "`delimiter`"),
    ],
)
def test_a_seed_that_dbt_cannot_split_is_refused_with_the_cause(shop, text, cause):
    said = shop.write({"seeds/s.csv": text.encode()}).fails("run")
    assert cause in said
    assert "sniffing" not in said
