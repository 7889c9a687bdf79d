"""After any edits, a plan is the same with the local cache, without it, and with a damaged one."""

import random
import shutil

import pytest

from tests.seeds import seeds
from tests.workbench import model, table

NOW = ("--now", "2024-01-03")
DAILY = "incremental: {start: 2024-01-01, time_column: day}"
BRANCH = "{% if start_date >= '2020-01-01' %} * 1 {% endif %}"
# For each file: how it starts, then valid edits and errors.
VERSIONS = {
    "models/m/base.sql": [
        table("select id, n from raw.items"),
        table("select id, n as renamed from raw.items"),
        table("select id, n + 1 as n from raw.items"),
        table("select * from raw.missing"),
        table("select id, n from m.top"),
        table("select ((("),
    ],
    "models/m/daily.sql": [
        model(f"select date '{{{{ start_date }}}}' as day, n {BRANCH} as n from m.base", DAILY),
        model("select date '{{ start_date }}' as day, n from m.base", DAILY),
        model("select {{ unknown }} from m.base", DAILY),
    ],
    "models/m/top.sql": [
        table("select twice(n) as n, {{ amount() }} as id from m.base"),
        model("select n, id from m.base", "materialized: table\nparse: false\ndepends_on: [m.base]"),
        model("select n, id from m.base", "materialized: table\npost_sql: update {{ this }} set n = 1"),
        model("select n, id from m.base", "materialized: table\ndialect: postgres\ncolumns: {n: {type: float}}"),
    ],
    "macros/m.sql": [f"{{% macro amount() %}}{body}{{% endmacro %}}" for body in ("id", "nothing", "id + 1")],
    "seeds/raw/items.csv": ["id,n\n1,2\n", "id,other\n1,2\n", "id,n,more\n1,2,3\n"],
}


def plan(project):
    result = project.cli("plan", *NOW)
    return result.exit_code, result.stdout, result.stderr


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.slow
def test_a_plan_does_not_depend_on_the_cache(project, tmp_path, seed):
    chance, cache, kept = random.Random(seed), project.root / ".headwater", tmp_path / "kept"
    project.sql("create macro twice(x) as x * 2")
    files = {path: versions[0] for path, versions in VERSIONS.items()}
    project.write(files).run(*NOW)
    for path in VERSIONS:
        # Each other version is compiled and then undone, and one of them may stay.
        for text in chance.sample(VERSIONS[path], len(VERSIONS[path])):
            project.write({path: text}).cli("compile")
        project.write({path: chance.choice([files[path], files[path], text])})
        warm = plan(project)
        shutil.copytree(cache, kept, dirs_exist_ok=True)
        content = (cache / "compiled").read_bytes()
        (cache / "compiled").write_bytes(content[: chance.randrange(len(content))] + b"?")
        assert plan(project) == warm
        shutil.rmtree(cache)
        assert plan(project) == warm
        shutil.copytree(kept, cache, dirs_exist_ok=True)
        if warm[0]:
            project.write({path: files[path]})


@pytest.mark.slow
def test_templates_are_rendered_again_once_the_project_has_dbts_jinja(project):
    project.write({"models/m/t.sql": table("select {{ 1 if target is defined else 0 }} as n")}).run()
    project.configure("dbt: {}").run()
    assert project.rows("m.t") == [(1,)]


@pytest.mark.slow
def test_a_hook_is_read_again_when_its_macro_starts_to_ask_the_time(project):
    hooked = model("select 1 as n", 'materialized: table\npost_sql: "update {{ this }} set n = {{ n() }}"')
    project.write({"models/m/t.sql": hooked, "macros/n.sql": "{% macro n() %}0{% endmacro %}"}).run(*NOW)
    project.edit("macros/n.sql", "0", "{{ 5 if SL_CURRENT_DATE > '2000' else 0 }}")
    project.run(*NOW)
    assert project.rows("m.t") == [(5,)]
