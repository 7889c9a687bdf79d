"""Importing, with no dbt at hand."""

import json
import textwrap

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from headwater import HeadwaterError, Project
from headwater.cli import main
from headwater.importers.yaml_layout import yaml_text
from headwater.project.model_files.frontmatter import read_frontmatter
from tests.seeds import seeds

PROFILE = "shop: {target: dev, outputs: {dev: {type: duckdb, path: db.duckdb, schema: dw}}}"


class Import:
    def __init__(self, folder, files, *arguments):
        self.source, self.output = folder / "dbt", folder / "new"
        for path, text in ({"dbt_project.yml": "name: shop\nprofile: shop", "profiles.yml": PROFILE} | files).items():
            (self.source / path).parent.mkdir(parents=True, exist_ok=True)
            (self.source / path).write_text(textwrap.dedent(text))
        command = ["import", "dbt", str(self.source), "--output", str(self.output), "--format", "json", *arguments]
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        self.status, self.answer, self.printed = result.exit_code, json.loads(result.stdout), result.output
        self.errors = {(each.get("file"), each.get("line")): each["message"] for each in self.answer["errors"]}

    def text(self, path):
        return (self.output / path).read_text()

    def sql(self, name):
        return self.text(f"models/{name}.sql").split("---*/\n")[-1]

    def settings(self, name):
        return read_frontmatter(name, self.text(f"models/{name}.sql")).plain()

    def config(self):
        return yaml.safe_load(self.text("headwater.yml"))


def test_all_that_is_not_converted_is_listed_with_its_line_and_the_rest_builds(tmp_path):
    done = Import(
        tmp_path,
        {
            "models/fine.sql": "select 1 as a",
            "models/lost.sql": "select\n  a\nfrom {{ ref('missing') }}",
            "models/odd.sql": "\n{{ config(materialized='lake') }}\nselect 1 as a",
            "models/reader.sql": "select a from {{ ref('odd') }}",
            "models/script.py": f"open({str(tmp_path / 'ran')!r}, 'w')",
            "models/broken.yml": "models:\n  - name: [",
            "models/more.yml": "metrics: [{name: m}]",
            "analyses/why.sql": "select 1",
        },
    )
    assert done.status == 1
    assert list(done.errors) == [
        ("analyses/why.sql", None),
        ("models/broken.yml", 3),
        ("models/lost.sql", 3),
        ("models/more.yml", 1),
        ("models/odd.sql", 2),
        ("models/script.py", None),
    ]
    assert all(each["hint"] for each in done.answer["errors"])
    assert done.text("NOT_CONVERTED.md").count("- [ ]") == 6
    assert not (tmp_path / "ran").exists()
    assert not (done.source / ".headwater").exists()
    built = {each.name: each.status for each in Project(done.output).run().models}
    assert built == {"dw.fine": "built", "dw.lost": "failed", "dw.reader": "failed", "main.script": "failed"}


def test_a_project_that_needs_nothing_of_dbt_becomes_plain_sql(tmp_path):
    files = {
        "seeds/people.csv": "id\n1\n",
        "models/a.sql": "{{ config(materialized='table') }}\n\nselect id from {{ ref('people') }} -- as people",
        "models/a.yml": "models: [{name: a, columns: [{name: id, tests: [unique]}]}]",
        "tests/none_left.sql": "select * from {{ ref('a') }} where id < 0",
    }
    done = Import(tmp_path, files)
    assert (done.errors, "dbt" in done.config()) == ({}, False)
    assert done.sql("a") == "select id from dw.people -- as people\n"
    assert done.text("checks/none_left.sql") == "select * from dw.a where id < 0\n"
    assert [check.status for check in Project(done.output).run().models[-1].checks] == ["pass", "pass"]


def test_a_ref_stays_where_its_value_is_more_than_a_name(tmp_path):
    sql = "{% set t %}{{ ref('b') }}{% endset %} select '{{ ref('b') }}' as whole, n from {{ t }} -- {{ ref('b') }}"
    done = Import(tmp_path, {"models/a.sql": sql, "models/b.sql": "select 1 as n"})
    assert done.sql("a") == f"{sql}\n"
    project = Project(done.output)
    assert project.run().ok
    assert project.query("from dw.a").rows == [('"db"."dw"."b"', 1)]


@pytest.mark.parametrize("arguments", [(), ("--target", "prod")])
def test_a_profile_whose_default_is_dev_does_not_get_prod_as_its_default(tmp_path, arguments):
    outputs = {name: {"type": "duckdb", "path": f"{name}.duckdb", "schema": "dw"} for name in ("dev", "prod")}
    profile = json.dumps({"shop": {"target": "dev", "outputs": outputs}})
    sql = "select '{{ target.name }} {{ target.database }}' as seen from {{ ref('b').include(schema=true) }}"
    files = {"profiles.yml": profile, "models/a.sql": sql, "models/b.sql": "select 1 as n"}
    output = Import(tmp_path, files, *arguments).output
    assert Project(output).run().environment == "dev"
    assert not (output / "prod.duckdb").exists()
    assert Project(output, env="prod").run().ok
    seen = [Project(output, env=name).query("from dw.a").rows for name in ("dev", "prod")]
    assert seen == [[("dev dev",)], [("prod prod",)]]


def test_a_variable_that_decided_a_setting_is_named_and_cannot_be_changed_in_vain(tmp_path):
    sql = "\n{{ config(enabled=var('wanted', true)) }} select {{ var('n', 1) }} as n"
    done = Import(tmp_path, {"models/a.sql": sql})
    [warning] = done.answer["warnings"]
    assert (warning["file"], warning["line"], "var('wanted')" in warning["message"]) == ("models/a.sql", 2, True)
    assert Project(done.output, variables={"n": 2}).run().ok
    with pytest.raises(HeadwaterError, match="`wanted` decided"):
        Project(done.output, variables={"wanted": False}).run()


def test_exactly_the_variables_that_decide_a_setting_are_settled(tmp_path):
    tests = [{"unique": {"config": {"enabled": "{{ var('by_test', true) }}"}}}]
    macros = "{% macro is_on() %}{{ return(var('by_macro', true)) }}{% endmacro %}"
    macros += "{% macro inner() %}{{ config(materialized=var('in_macro', 'table')) }}{% endmacro %}"
    macros += "{% macro outer() %}{{ inner() }}{% endmacro %}"
    heads = [
        "{% set on = var('by_set', true) %}{% set n = var('read_first', 1) %}{{ config(enabled=on) }}",
        "{% if var('by_branch', 'a') == 'big' %}{{ config(materialized='table') }}{% endif %}",
        "{{ config(enabled=is_on(), tags=[var('outer_var')]) }}",
        "{{ outer() }}",
        "{{ config(materialized='table', alias=var('sort_key', 'x'), post_hook=\"select {{ var('in_hook', 1) }}\") }}",
    ]
    files = {f"models/m{index}.sql": head + " select {{ var('in_sql', 1) }} as n" for index, head in enumerate(heads)}
    files |= {
        "dbt_project.yml": "name: shop\nprofile: shop\nvars: {outer_var: \"{{ var('inner_var', 'a') }}\"}",
        "macros/m.sql": macros,
        "models/m.yml": json.dumps({"models": [{"name": "m0", "columns": [{"name": "n", "tests": tests}]}]}),
    }
    done = Import(tmp_path, files)
    expected = {"by_test", "by_macro", "in_macro", "by_set", "by_branch", "outer_var", "inner_var", "sort_key"}
    assert set(done.config()["dbt"]["settled_vars"]) == expected
    assert Project(done.output, variables={"in_sql": 2, "in_hook": 2, "read_first": 2}).run().ok


def test_a_variable_in_a_tests_where_stays_live(tmp_path):
    tests = [{"not_null": {"config": {"where": "id >= {{ var('first', 2) }}"}}}]
    described = json.dumps({"models": [{"name": "a", "columns": [{"name": "n", "tests": tests}]}]})
    files = {"models/a.sql": "select * from (values (1, null), (2, 2)) t(id, n)", "models/a.yml": described}
    output = Import(tmp_path, files).output
    assert Project(output).run().ok
    assert not Project(output, variables={"first": 1}).run().ok


def test_a_secret_that_a_config_read_reaches_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter22")
    hook = "'update {{ this }} set n = length(\\'' ~ env_var('API_TOKEN') ~ '\\')'"
    source = {"name": "t", "meta": {"external_location": "(select length('{{ env_var('API_TOKEN') }}') as n)"}}
    files = {
        "models/hooked.sql": f"{{{{ config(materialized='table', post_hook={hook}) }}}} select 0 as n",
        "models/noted.sql": "{{ config(meta={'with': env_var('API_TOKEN')}) }} select n from {{ source('s', 't') }}",
        "models/s.yml": json.dumps({"sources": [{"name": "s", "tables": [source]}]}),
    }
    done = Import(tmp_path, files)
    assert list(done.errors) == [("models/noted.sql", None)]
    assert not [path for path in done.output.rglob("*") if path.is_file() and b"hunter22" in path.read_bytes()]
    monkeypatch.setenv("API_TOKEN", "a longer one")
    project = Project(done.output)
    assert project.run().ok
    assert list(project.query("select * from dw.hooked, dw.noted").rows) == [(12, 12)]


@pytest.mark.parametrize(
    ("path", "old", "new", "key"),
    [
        ("models/a.sql", "select", "{{ config(materialized='incremental', schema='x') }} select", "schema"),
        ("macros/m.sql", "'incremental'", "'view'", "materialized"),
        ("macros/m.sql", "'id'", "'n'", "unique_key"),
    ],
)
def test_a_call_of_config_that_the_frontmatter_does_not_follow_is_an_error(tmp_path, path, old, new, key):
    macro = "{% macro usual() %}{{ config(materialized='incremental', unique_key='id') }}{% endmacro %}"
    done = Import(tmp_path, {"macros/m.sql": macro, "models/a.sql": "{{ usual() }} select 1 as id, 2 as n"})
    assert done.status == 0
    (done.output / path).write_text(done.text(path).replace(old, new))
    result = CliRunner().invoke(main, ["compile", "--project", str(done.output)])
    assert result.exit_code == 1
    assert f"`config({key}=...)` changes no setting" in result.output


def test_folder_that_is_not_empty_is_left_alone(tmp_path):
    (tmp_path / "new").mkdir()
    (tmp_path / "new/headwater.yml").write_text("mine")
    done = Import(tmp_path, {"models/a.sql": "select 1 as a"})
    assert (done.status, done.text("headwater.yml")) == (1, "mine")
    assert "not an empty folder" in done.printed


def test_secrets_become_references_and_each_target_a_connection(tmp_path, monkeypatch):
    monkeypatch.setenv("PG_PASSWORD", "hunter1")
    profile = """\
        shop:
          target: dev
          outputs:
            dev: {type: postgres, host: "{{ env_var('HOST', 'db') }}", port: 5432, pass: hunter2, dbname: d, schema: s}
            ci: {type: postgres, password: "{{ env_var('PG_PASSWORD', 'hunter3') }}", dbname: d, schema: s}
            prod: {type: snowflake, account: a, private_key_path: k.p8, private_key_passphrase: hunter4, database: d, schema: p}
            lake: {type: bigquery, method: service-account, project: p, dataset: s, keyfile: k.json, keyfile_json: {private_key: hunter5}}
        """
    done = Import(tmp_path, {"profiles.yml": profile, "models/a.sql": "select 1 as a"}, "--target", "prod")
    assert done.config()["connections"] == {
        "prod": {
            "type": "snowflake",
            "account": "a",
            "private_key_file": "k.p8",
            "private_key_passphrase": "${PROD_PRIVATE_KEY_PASSPHRASE}",
            "database": "d",
        },
        "dev": {
            "type": "postgres",
            "host": "${HOST:-db}",
            "port": 5432,
            "password": "${DEV_PASSWORD}",
            "database": "d",
        },
        "ci": {"type": "postgres", "password": "${PG_PASSWORD}", "database": "d"},
        "lake": {"type": "bigquery", "project": "p", "keyfile": "k.json"},
    }
    assert (done.status, done.answer["models"]) == (0, ["p.a"])
    assert "hunter" not in done.printed + done.text("headwater.yml")


def test_config_adds_up_as_in_dbt(tmp_path):
    project = """\
        name: shop
        profile: shop
        models:
          shop:
            +grants: {select: [bi]}
            +post-hook: "analyze {{ this }}"
            marts: {+schema: marts, materialized: table}
        """
    incremental = """\
        {% set key = "a || '-' || b" %}
        {{ config(materialized='incremental', incremental_strategy='merge', unique_key=key, database='other',
                  incremental_predicates=['DBT_INTERNAL_DEST.a > 0'], indexes=[{'columns': ['b', 'a'], 'unique': True}], on_schema_change='fail',
                  grants={'+select': ['audit']}, post_hook=["delete from {{ this }} where a in (from {{ ref('b') }})"]) }}
        select 1 as a, 2 as b
        """
    parts = "{% if target.name == 'prod' %}{{ config(enabled=false) }}{% else %}{{ config(materialized='incremental', incremental_strategy='append') }}{% endif %}select 1 as a"
    done = Import(
        tmp_path, {"dbt_project.yml": project, "models/marts/a.sql": incremental, "models/marts/b.sql": parts}
    )
    assert done.errors == {}
    assert done.config()["defaults"] == {"marts": {"schema": "dw_marts"}}
    assert done.settings("marts/a") == {
        "database": "other",
        "materialized": "table",
        "write": {"strategy": "upsert_by_key", "key": ["a", "b"], "filter": "a > 0", "null_keys": "distinct"},
        "indexes": [{"columns": ["b", "a"], "unique": True}],
        "on_schema_change": "none",
        "post_sql": ["analyze {{ this }}", "delete from {{ this }} where a in (from {{ ref('b') }})"],
    }
    assert done.settings("marts/b")["write"] == "append"


def test_table_with_a_leftover_incremental_branch_is_built_whole_each_time(tmp_path):
    sql = "{{ config(materialized='table') }} select * from range(3) {% if is_incremental() %} except from {{ this }} {% endif %}"
    project = Project(Import(tmp_path, {"models/a.sql": sql}).output)
    assert project.run().ok
    assert project.run(force=True).ok
    assert len(project.query("from dw.a").rows) == 3


@pytest.mark.parametrize(
    ("config", "rest"),
    [
        (
            "materialized='incremental', full_refresh=true",
            "{% if is_incremental() %} except from {{ this }}{% endif %}",
        ),
        ("materialized='table', post_hook='{% if is_incremental() %} delete from {{ this }} {% endif %}'", ""),
    ],
)
def test_is_incremental_stays_false_where_dbt_builds_the_table_whole(tmp_path, config, rest):
    sql = "{{ config(" + config + ") }} select * from range({{ var('n') }}) " + rest
    output = Import(tmp_path, {"models/a.sql": sql}).output
    assert all(Project(output, variables={"n": n}).run().ok for n in (2, 3))
    assert list(Project(output, variables={"n": 3}).query("select count(*) from dw.a").rows) == [(3,)]


def test_this_in_a_string_stays_the_published_name(tmp_path):
    project = Project(
        Import(tmp_path, {"models/a.sql": "{{ config(materialized='table') }} select '{{ this }}' as me"}).output
    )
    assert project.run().ok
    assert list(project.query("from dw.a").rows) == [('"db"."dw"."a"',)]


def test_is_incremental_is_true_on_a_later_write_of_an_incremental_model_and_never_in_a_snapshot(tmp_path):
    numbers = "select range as id, {{ var('n') }} as n from range({{ var('n') }}) {{ only_new() }}"
    snapshot = "{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    files = {
        "dbt_project.yml": "name: shop\nprofile: shop\nvars: {n: 2}",
        "macros/m.sql": "{% macro only_new() %}{% if is_incremental() %} where id > (select max(id) from {{ this }})"
        "{% endif %}{% endmacro %}",
        "models/log.sql": "{{ config(materialized='incremental') }}" + numbers,
        "snapshots/s.sql": "{% snapshot versions %}" + snapshot + numbers + "{% endsnapshot %}",
    }
    output = Import(tmp_path, files).output
    assert Project(output, now="2024-01-01").run().ok
    later = Project(output, now="2024-01-02", variables={"n": 3})
    assert later.run().ok
    assert list(later.query("select id, n from dw.log order by id").rows) == [(0, 2), (1, 2), (2, 3)]
    assert list(later.query("select count(*) from dw.versions where n = 3").rows) == [(3,)]


def test_templates_see_the_same_project_before_and_after_the_import(tmp_path):
    seen = {
        "{{ graph.sources.values() | map(attribute='meta.region') | join }}": "eu",
        "{{ graph.nodes['model.shop.log'].config.materialized }}": "incremental",
        "{{ graph.nodes['model.shop.log']['config']['unique_key'] }}": "id",
        "{{ model.columns.c0.data_type }}": "text",
        "{{ option('mine') }}": "set",
        "{{ var('codes')[1] }} {{ var('codes').get(2) }} {{ 3 in var('codes') }}": "open paid False",
    }
    columns = ", ".join(f"'{template}' as c{index}" for index, template in enumerate(seen))
    done = Import(
        tmp_path,
        {
            "dbt_project.yml": "name: shop\nprofile: shop\nvars: {codes: {1: open, 2: paid}}",
            "macros/m.sql": "{% macro option(key) %}{{ config.get(key, 'unset') }}{% endmacro %}",
            "models/log.sql": "{{ config(materialized='incremental', unique_key='id') }} select 1 as id",
            "models/a.sql": "{{ config(mine='set') }}{% if execute %} select " + columns + "{% endif %}",
            "models/a.yml": "models: [{name: a, columns: [{name: c0, data_type: text}]}]\n"
            "sources: [{name: raw, tables: [{name: t, meta: {region: eu}}]}]",
        },
    )
    for folder in (done.source, done.output):
        assert Project(folder).run().ok
        assert list(Project(folder).query("from dw.a").rows) == [tuple(seen.values())]


def test_a_fact_that_templates_no_longer_get_is_named(tmp_path):
    [warning] = Import(tmp_path, {"models/a.sql": "select {{ model.depends_on.nodes | length }} as n"}).answer[
        "warnings"
    ]
    assert (warning["file"], "`model.depends_on` is empty" in warning["message"]) == ("models/a.sql", True)


def test_a_generic_test_is_run_by_its_macro_with_its_own_limits(tmp_path):
    tests = "[{small: {most: \"{{ var('most', 9) }}\", config: {warn_if: '> 0', error_if: '> 1'}}}, {not_null: {where: n > 1}}]"
    files = {
        "models/a.sql": "select unnest([1, 2, null]) as n",
        "macros/small.sql": "{% test small(model, column_name, most) %} from {{ model }} where {{ column_name }} > {{ most }} {% endtest %}",
        "models/a.yml": f"models: [{{name: a, columns: [{{name: n, tests: {tests}}}]}}]",
    }
    output = Import(tmp_path, files).output
    found = [[each.status for each in Project(output, variables={"most": n}).run().models[0].checks] for n in (9, 1, 0)]
    assert [statuses[0] for statuses in found] == ["pass", "warn", "fail"]
    assert found[0] == ["pass", "pass"]


def test_a_package_keeps_its_variables_and_its_sources_to_itself(tmp_path):
    files = {
        "dbt_project.yml": "name: shop\nprofile: shop\nvars: {ads: {unit: week}, unit: day}",
        "dbt_packages/ads/dbt_project.yml": "name: ads\nvars: {ads: {days: 7, table: \"{{ source('in', 'log') }}\"}}",
        "dbt_packages/ads/models/in.yml": "sources: [{name: in, schema: dw, tables: [{name: log, identifier: hits}]}]",
        "dbt_packages/ads/models/clicks.sql": "select {{ var('days') }} as days, '{{ var('unit') }}' as unit from {{ var('table') }}",
        "seeds/hits.csv": "n\n1\n",
        "models/a.sql": "select {{ var('days', 1) }} as days, '{{ var('unit') }}' as unit",
    }
    project = Project(Import(tmp_path, files).output)
    assert project.run().ok
    assert project.query("from dw.clicks union all from dw.a order by 1").rows == [(1, "day"), (7, "week")]


@pytest.mark.parametrize(
    "files",
    [
        {"dbt_project.yml": "[]"},
        {"models/a.sql": "select {{ 1 + }}"},
        {"models/a.sql": "select {{ ref('b' "},
        {"models/a.sql": "{{ config(alias=''.__class__.__mro__) }} select 1"},
        {"models/a.sql": "{{ config(alias=range(10**9) | list) }} select 1"},
        {"models/a.yml": "a: &a [*a]"},
    ],
)
def test_bad_input_gets_an_error_with_its_file(tmp_path, files):
    done = Import(tmp_path, files)
    assert (done.status, [file for file, _ in done.errors]) == (1, list(files))


VALUES = st.recursive(
    st.text()
    | st.sampled_from(["---*/", "no", "007", "a: b", "a #b", "x\n  y", "a,b"])
    | st.integers(-9, 9)
    | st.booleans(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.text(max_size=8).filter(lambda key: key != "<<"), inner, max_size=3)
    ),
    max_leaves=8,
)


@seed(seeds(1).start)
@settings(max_examples=60, deadline=None, database=None)
@given(VALUES)
def test_frontmatter_reads_back_as_it_was_given(value):
    assert read_frontmatter("a.sql", f"/*---\n{yaml_text({'meta': value})}---*/").plain() == {"meta": value}


def test_what_an_exposure_has_no_setting_for_is_in_its_description(tmp_path):
    exposure = {"name": "board", "label": "Sales", "type": "dashboard", "depends_on": ["ref('a')"]}
    done = Import(tmp_path, {"models/a.sql": "select 1 as id", "models/a.yml": json.dumps({"exposures": [exposure]})})
    assert done.config()["exposures"] == {"board": {"reads": ["dw.a"], "description": "label: Sales; type: dashboard"}}


def test_no_form_of_a_password_in_an_address_is_carried_over(tmp_path):
    paths = [
        "md:db?motherduck_token={{ env_var('T', 'hunter22') }}",
        "postgres://me:hunter22$@db/shop",
        "postgres://me:{{ env_var('P', 'hunter22') }}@db/shop",
        "odbc:server=db;PWD=hunter22",
        "postgres:host=db password=$hunter22",
        "jdbc:oracle:thin:me/hunter22@db",
        "md:db?motherduck_token={{ env_var('KEPT') }}",
    ]
    outputs = {f"t{index}": {"type": "duckdb", "path": path} for index, path in enumerate(paths)}
    files = {
        "profiles.yml": json.dumps({"shop": {"outputs": outputs}}),
        "models/a.sql": "select 1 as a",
    }
    imported = Import(tmp_path, files)
    assert "hunter22" not in imported.printed + imported.text("headwater.yml")
    assert imported.config()["connections"]["t6"]["path"] == "md:db?motherduck_token=${KEPT}"


def test_a_variable_that_is_a_secret_is_not_copied(tmp_path):
    project = "name: shop\nprofile: shop\nvars: {hash_salt: hunter22, partition_key: id, shop: {api_token: hunter23}}"
    done = Import(tmp_path, {"dbt_project.yml": project, "models/a.sql": "select '{{ var('hash_salt') }}' as s"})
    assert done.config()["vars"] == {"hash_salt": "${HASH_SALT}", "partition_key": "id", "api_token": "${API_TOKEN}"}
    assert "hunter2" not in done.printed + done.text("models/a.sql")


def test_a_unit_test_whose_rows_are_no_csv_is_listed_and_the_rest_is_written(tmp_path):
    test = {"name": "garbled", "model": "a", "expect": {"format": "csv", "rows": "n\n1\r2"}}
    done = Import(tmp_path, {"models/a.sql": "select 1 as n", "models/a.yml": json.dumps({"unit_tests": [test]})})
    assert "these rows are no CSV" in done.errors["models/a.yml", 1]
    assert done.sql("a") == "select 1 as n\n"
