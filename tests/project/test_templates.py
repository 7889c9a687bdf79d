import hashlib
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import duckdb
import pytest
import sqlglot

from headwater.project.model import THIS
from headwater.project.settings.config_file import load_config
from headwater.project.templates.render import RunValues, render_for_run, render_hook
from tests.project.projects import errors, load, squeezed, with_frontmatter

PROJECT = {
    "headwater.yml": "name: x\nmacro_paths: [shared]\nvars: {country: NL, codes: [a, b'c], start_date: own}",
    ".env": "HW_REGION=eu\ncountry=XX",
    "macros/a.sql": "{% macro outer(x) %}{{ inner(x) }}+{{ later() }}{% endmacro %}{% macro later() %}2{% endmacro %}",
    "macros/deep/b.sql": "{# {% macro outer() %} #}{% macro inner(x) %}{{ x }}_{{ country }}{% endmacro %}",
    "macros/lines.sql": "{% macro lines() %}a,\nb,\nc,{% endmacro %}",
    "shared/c.sql": "{% macro common() %}3{% endmacro %}{% macro later() %}hidden{% endmacro %}",
}


def model(root, text, **options):
    return load(root, PROJECT | {"models/a.sql": text}, **options)["main.a"]


@pytest.mark.parametrize(
    ("template", "sql"),
    [
        ("{{ country }} {{ HW_REGION }} {{ env }} {{ start_date }}", "NL eu prod own"),
        ("{{ var('country') }} {{ var('no', 1) }} {{ env_var('country') }} {{ env_var('HW_NO', 2) }}", "NL 1 XX 2"),
        ("{{ outer('a') }} {{ common() }}", "a_NL+2 3"),
        ("{{ ref('a') }} {{ ref('s', 'a') }} {{ source('raw', 'order') }} {{ ref('a b') }}", 'a s.a raw."order" "a b"'),
        ("{{ codes | literal }} {{ 1 | literal }} {{ 'a\"b' | identifier }}", "'a', 'b''c' 1 \"a\"\"b\""),
        ("{% for c in codes %}{{ loop.index }}/{{ loop.length }}{{ ',' if not loop.last }}{% endfor %}", "1/2,2/2"),
        ("{% set x %} a {% endset %}{{ x | trim | length }} {% filter upper %}b{% endfilter %}", "1 B"),
        ("{{ nothing | default(5) }} {{ nothing is defined }}", "5 False"),
    ],
)
def test_templates_render(tmp_path, template, sql):
    assert model(tmp_path, f"select {template}").sql == f"select {sql}"


def test_template_false_leaves_braces_alone(tmp_path):
    sql = "select '{{1,2},{3,4}}'"
    assert model(tmp_path, with_frontmatter("template: false", sql)).sql.strip() == sql


def test_one_model_cannot_change_the_variables_of_the_next(tmp_path):
    files = {f"models/{name}.sql": "{% do codes.append(1) %}select {{ codes | length }}" for name in "ab"}
    assert [found.sql for found in load(tmp_path, PROJECT | files).values()] == ["select 3"] * 2


def test_rendered_sql_points_back_at_the_users_lines(tmp_path):
    text = with_frontmatter(
        "owner: me",
        "{#- two\nlines -#}\nselect {{ lines() }}\n{%- for i in range(3) %}\n  x{{ i }},\n{%- endfor %}\n  amout",
    )
    found = model(tmp_path, text)
    lines = {word: found.position((found.sql.index(word),) * 2).line for word in ("select", "c,", "x2", "amout")}
    assert lines == {"select": 6, "c,": 6, "x2": 8, "amout": 10}


def test_a_surrogate_key_is_the_md5_of_the_values_joined_by_dashes(tmp_path):
    sql = model(tmp_path, "select {{ surrogate_key(['a', 'b', 'c']) }} from (select 1 a, null b, '' c)").sql
    assert duckdb.sql(sql).fetchall() == [(hashlib.md5(b"1-_dbt_utils_surrogate_key_null_-").hexdigest(),)]


@pytest.mark.parametrize("dialect", ["postgres", "snowflake", "bigquery", "spark", "mysql", "trino"])
def test_a_surrogate_key_is_the_same_in_other_dialects(tmp_path, dialect):
    sql = model(tmp_path, "select {{ surrogate_key('1', '2') }};", dialect=dialect).sql
    assert duckdb.sql(sqlglot.transpile(sql, dialect, "duckdb")[0]).fetchall() == [(hashlib.md5(b"1-2").hexdigest(),)]


def test_a_model_that_asks_is_incremental_is_rendered_both_ways(tmp_path):
    found = model(tmp_path, "select 1 {% if is_incremental() %}from {{ this }}, {{ HW_REGION }}{% endif %};")
    assert (squeezed(found.sql), squeezed(found.incremental_sql)) == ("select 1", f"select 1 from {THIS}, eu")
    assert (found.run_values, found.environment_variables) == (("is_incremental", "this"), ("HW_REGION",))


def test_a_run_gets_real_values_on_the_projects_clock(tmp_path):
    sql = "select date '{{ start_date }}', timestamp '{{ end_time }}', timestamp '{{ SL_CURRENT_TIMESTAMP }}'"
    text = with_frontmatter("incremental: {start: 2024-01-01, time_column: a}", f"create table a as {sql};")
    found = load(tmp_path, {"headwater.yml": "name: x\ntimezone: Asia/Tokyo", "models/a.sql": text})["main.a"]
    values = RunValues("t", datetime(2024, 3, 1, 20), start=datetime(2024, 1, 1), end=datetime(2024, 1, 2))
    expected = "select date '2024-01-01', timestamp '2024-01-02 00:00:00', timestamp '2024-03-02 05:00:00'"
    assert squeezed(render_for_run(found, load_config(tmp_path), values)) == expected
    assert (found.run_values, len(duckdb.sql(found.sql).fetchall())) == (("clock", "interval"), 1)


def test_a_hook_does_not_make_its_model_read_itself(tmp_path):
    hook = "grant select on {{ this }} to {{ HW_REGION }}"
    found = model(tmp_path, with_frontmatter(f"post_sql: {hook}"))
    assert (found.run_values, found.environment_variables) == ((), ("HW_REGION",))
    values = RunValues("t", datetime(2024, 1, 1))
    assert render_hook(hook, found, load_config(tmp_path), values) == "grant select on t to eu"
    assert render_hook(hook, found, load_config(tmp_path), None) == f"grant select on {THIS} to eu"


def test_threads_render_without_mixing_their_values(tmp_path):
    found, config = model(tmp_path, "select {{ outer(this) }}"), load_config(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        rendered = pool.map(
            lambda n: render_for_run(found, config, RunValues(f"t{n}", datetime(2024, 1, 1))), range(50)
        )
    assert list(rendered) == [f"select t{n}_NL+2" for n in range(50)]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "does not end"),
        ("{% set a = [1] %}{% for b in a %}{% do a.append(1) %}{% endfor %}", "does not end"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "calls itself without end"),
        ("{{ 'x' * 10 ** 12 }}", "limit of 5 MB"),
        ("{% for a in range(999) %}{{ 'x' * 99999 }}{% endfor %}", "limit of 5 MB"),
        ("{% set n = namespace(s='x') %}{% for a in range(26) %}{% set n.s = n.s ~ n.s %}{% endfor %}", "limit of 5"),
        ("{{ range(99999) | join('x' * 999999) }}", "limit of 5 MB"),
        ("{{ ('x' * 999999).join(range(99999) | map('string')) }}", "limit of 5 MB"),
        ("{{ ('x' * 999999) | replace('x', 'y' * 999999) }}", "limit of 5 MB"),
        ("{{ ('x' * 999999).replace('', 'y' * 999999) }}", "limit of 5 MB"),
        ("{{ '%99999999999s' % 1 }}", "limit of 5 MB"),
        ("{{ '%*s' | format(99999999999, 1) }}", "limit of 5 MB"),
        ("{{ '{:>{}}'.format(1, 99999999999) }}", "limit of 5 MB"),
        ("{{ ('{0}' * 99999).format('x' * 999999) }}", "limit of 5 MB"),
        ("{{ ['x'] | map('center', 99999999999) | first }}", "limit of 5 MB"),
        ("{{ ('x\\n' * 99999) | indent(width=999999) }}", "limit of 5 MB"),
        ("{{ [1] | batch(99999999999, 0) | first }}", "limit of 5 MB"),
        ("{{ ['x' * 999999] * 99999 }}", "limit of 5 MB"),
        ("{{ (['x' * 999999] * 99999) | literal }}", "limit of 5 MB"),
        ("{{ '' ~ [['x' * 999] * 9999] * 9999 }}", "limit of 5 MB"),
        ("{{ '€' * 2000000 }}", "limit of 5 MB"),
        ("{% for a in range(99999) %}{% do [].append('x' * 4999999) %}{% endfor %}", "more than 300 MB of values"),
        ("{{ 9 ** 99999 }}", "too large"),
        ("{{ ''.__class__ }}", "unsafe"),
        ("{% include 'other.sql' %}", "macros need no import"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{{ outer }}", "call it, with parentheses"),
        ("{{ nothing | literal }}", "`nothing` is not defined"),
        ("{{ [nothing] }}", "`nothing` is not defined"),
        ("{{ end_date }}", "only a model with `incremental` has an interval"),
    ],
)
def test_a_template_that_cannot_finish_is_an_error(tmp_path, template, message):
    assert message in errors(tmp_path, PROJECT | {"models/a.sql": f"select {template}"})
