import os
import subprocess
import sys

import msgspec
import pytest

from headwater.project.load import disabled_models, load_models
from headwater.project.model import Model
from headwater.project.model_files import locate
from headwater.project.model_files.positions import setting_position
from headwater.project.settings.config_file import load_config
from tests.project.projects import errors, load, squeezed, with_frontmatter, write


def test_the_first_folder_is_the_schema_and_stray_files_are_skipped(tmp_path):
    names = ["a.sql", "marts/finance/b.SQL", "marts/Größe.sql", ".c.sql", "marts/.#b.sql", "a.sql~", "README.md"]
    files = {f"models/{name}": "select 1" for name in [*names, "__init__.py"]} | {"seeds/raw/d.CSV": "x\n1"}
    write(tmp_path, files).joinpath("models/marts/loop").symlink_to(tmp_path / "models")
    assert set(load(tmp_path, {})) == {"main.a", "marts.b", "marts.Größe", "raw.d"}


def test_the_deepest_default_wins_and_the_models_own_setting_wins_over_all(tmp_path):
    config = """
name: x
versioned: false
defaults:
  .: {owner: all, tags: [a], materialized: table, description: A model., null_values: NA}
  marts/finance: {owner: finance, schema: money}
  marts: {owner: marts, dialect: snowflake}
"""
    models = load(
        tmp_path,
        {
            "headwater.yml": config,
            "models/marts/finance/a.sql": "select 1",
            "models/marts/b.sql": with_frontmatter("owner: me\nname: c\nmaterialized: view\nversioned: true"),
            "seeds/raw/d.csv": "x\n1",
        },
    )
    found = {
        name: (m.settings.owner, m.settings.materialized, m.settings.versioned, m.dialect) for name, m in models.items()
    }
    assert found == {
        "money.a": ("finance", "table", False, "snowflake"),
        "marts.c": ("me", "view", True, "snowflake"),
        "raw.d": ("all", "seed", False, "duckdb"),
    }
    seed = models["raw.d"].settings
    assert (seed.tags, seed.null_values, seed.description) == (("a",), ("NA",), None)
    assert models["money.a"].settings.null_values == ()


def test_a_disabled_model_is_left_out_whatever_is_wrong_with_it(tmp_path):
    files = {"models/a.sql": with_frontmatter("enabled: false\nname: old\nbad: key", "{{ gone }}")}
    assert load(tmp_path, files) == {}
    assert disabled_models(load_config(tmp_path)) == {"main.old": "models/a.sql"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_frontmatter_is_blanked_in_place_however_the_file_was_saved(tmp_path, encoding):
    text = '\n\n/*---\ndescription: Café\nschedule: "*/5 * * * *"\n---*/ select 1 as id; -- done\n'
    model = load(tmp_path, {"models/a.sql": text.replace("\n", "\r\n").encode(encoding)})["main.a"]
    assert (model.text, model.settings.description, model.settings.schedule) == (text, "Café", "*/5 * * * *")
    assert squeezed(model.sql) == "select 1 as id -- done"
    assert model.sql.index("select") == text.index("select")


@pytest.mark.parametrize(
    ("text", "name", "kind", "query"),
    [
        ("create table t as select 1", "s.t", "table", "select 1"),
        ("CREATE OR REPLACE VIEW Marts.T AS\nselect ';';;", "marts.t", "view", "select ';'"),
        ('create table if not exists "My S"."A ""b""" as (select 1);', 'My S.A "b"', "table", "select 1"),
        ("drop table if exists t cascade; -- x\n/* y */ create /* ; */ table t as from u", "s.t", "table", "from u"),
        ("create view t as (select 1) union (select 2)", "s.t", "view", "(select 1) union (select 2)"),
        ("/*------\n Banner\n------*/ create view t as select 1", "s.t", "view", "/*------ Banner ------*/ select 1"),
        ("create table {{ 'x' ~ 1 }} as select 1", "s.x1", "table", "select 1"),
        (with_frontmatter("name: u\nmaterialized: view", "create table t as select 1"), "s.u", "view", "select 1"),
        ("select 1 -- one\n;\n", "s.file", "view", "select 1 -- one"),
        ("select 1 -- one;", "s.file", "view", "select 1 -- one;"),
        ("select 1; select 2;", "s.file", "view", "select 1; select 2"),
    ],
)
def test_a_create_statement_gives_the_name_and_the_kind(tmp_path, text, name, kind, query):
    (model,) = load(tmp_path, {"models/s/file.sql": text}).values()
    assert (model.name, model.settings.materialized, squeezed(model.sql)) == (name, kind, query)


def test_a_bad_file_breaks_only_its_own_model(tmp_path):
    files = {"models/a.sql": with_frontmatter("name: b\ntag: x"), "models/c.sql": "select 1"}
    models, problems = load_models(load_config(write(tmp_path, files)), "duckdb")
    assert {model.name: model.broken for model in models} == {"main.b": True, "main.c": False}
    assert [problem.model for problem in problems] == ["main.b"]


def test_projects_past_the_limits_are_refused(tmp_path, monkeypatch):
    assert "over the limit of 5 MB" in errors(tmp_path, {"models/a.sql": "select 1" + " " * 5_000_000})
    monkeypatch.setattr(locate, "MAX_MODELS", 1)
    assert "2 models, over the limit of 1" in errors(tmp_path, {"models/b.sql": "select 1"})


def test_a_settings_line_is_found_in_the_file_or_the_defaults(tmp_path):
    files = {
        "headwater.yml": "name: x\ndefaults:\n  .: {depends_on: [raw.a]}",
        "models/a.sql": with_frontmatter("columns:\n  id:\n    checks:\n      - unique\n      - between: {min: 1}"),
    }
    model = load(tmp_path, files)["main.a"]
    assert str(setting_position(model, "columns", "ID", "checks", "between", "min")) == "models/a.sql:6:19"
    assert str(setting_position(model, "columns", "id", "checks", 0)) == "models/a.sql:5:9"
    assert str(setting_position(model, "depends_on")) == "models/a.sql"
    assert str(setting_position(model, "depends_on", "raw.a", config=load_config(tmp_path))) == "headwater.yml:3:20"


CACHED = {
    "headwater.yml": "name: x\nvars: {n: 1}\ndefaults: {s: {owner: a}}",
    "macros/region.sql": "{% macro region() %}{{ env_var('HW_REGION', 'eu') }}{% endmacro %}",
    "models/macro.sql": "select '{{ region() }}'",
    "models/variable.sql": "select {{ n }}, {{ var('m', 0) }}",
    "models/environment.sql": "select '{{ env }}'",
    "models/s/plain.sql": "select 1",
    "seeds/seed.csv": "x\n1",
}


def settled(root):
    load(root, CACHED)
    os.utime(root / "seeds/seed.csv", (1e9, 1e9))
    return msgspec.json.encode(load(root, {}))


@pytest.mark.parametrize(
    ("change", "reloaded"),
    [
        ({".env": "HW_OTHER=1"}, set()),
        ({".env": "HW_REGION=us"}, {"main.macro"}),
        ({"macros/region.sql": "{% macro region() %}x{% endmacro %}"}, {"main.macro"}),
        ({"macros/var.sql": "{% macro var(a, b) %}7{% endmacro %}"}, {"main.variable"}),
        ({"headwater.yml": "name: x\nvars: {n: '1'}\ndefaults: {s: {owner: a}}"}, {"main.variable"}),
        ({"headwater.yml": "name: x\nvars: {n: 1, m: 2}\ndefaults: {s: {owner: a}}"}, {"main.variable"}),
        ({"headwater.yml": "name: x\nvars: {n: 1}\ndefaults: {s: {owner: b}}"}, {"s.plain"}),
        ({"headwater.yml": CACHED["headwater.yml"] + "\ndefault_env: dev"}, {"main.environment"}),
        ({"models/s/plain.sql": "select 2"}, {"s.plain"}),
        ({"seeds/seed.csv": "x\n2"}, {"main.seed"}),
        ({"seeds/seed.yml": "tags: [a]"}, {"main.seed"}),
    ],
)
def test_only_the_models_that_used_what_changed_are_loaded_again(tmp_path, change, reloaded):
    known = msgspec.json.decode(settled(tmp_path), type=dict[str, Model])
    models = load(tmp_path, change, known)
    assert {name for name, model in models.items() if model is not known[name]} == reloaded
    assert models == load(tmp_path, {})


def test_a_warm_load_imports_no_parser_template_engine_or_database(tmp_path):
    (tmp_path / "known.json").write_bytes(settled(tmp_path))
    script = """
import sys, pathlib, msgspec
from headwater.project.settings.config_file import load_config
from headwater.project.load import Model, load_models
known = msgspec.json.decode(open("known.json").read(), type=dict[str, Model])
models, _ = load_models(load_config(pathlib.Path.cwd()), "duckdb", {model.path: model for model in known.values()})
print(len(models), sorted({"sqlglot", "jinja2", "duckdb", "dotenv"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "5 []\n"


@pytest.mark.parametrize(
    ("settings", "column"),
    [("materialized:\xa0table", 14), ("columns:\n\xa0\xa0a: {}", 1), ("tags: [a]\nname:\xa0b\nx: y", 6)],
)
def test_an_error_names_a_non_breaking_space_in_its_line(project, settings, column):
    project.write({"models/m/a.sql": f"/*---\n{settings}\n---*/\nselect 1 as a"})
    assert f"column {column} holds a non-breaking space" in project.fails("compile")
