"""Whatever a config makes of a secret reaches no file, no state and no output, whether it is run or imported."""

import json

import pytest
from click.testing import CliRunner

from headwater.cli import main

MADE = {
    "env_var('API_TOKEN') | reverse": "esrohtcerroc",
    "env_var('API_TOKEN')[2:9] | upper": "RRECTHO",
    "local_md5(env_var('API_TOKEN'))": "955c2629b51e9410",
    "env_var('SIGNING_KEY') | replace('a', '4')": "b4tteryst4ple",
    "env_var('PIN_SECRET') | int * 3": "2592627",
    "env_var('FEED_URL').split(':')[2].split('@')[0] | reverse": "rodabuort",
    "var('hash_salt') | reverse": "tlasaes",
}


@pytest.fixture
def leaky(shop, monkeypatch):
    """A project that puts each derived text in each kind of setting."""
    secrets = {"API_TOKEN": "correcthorse", "SIGNING_KEY": "batterystaple", "PIN_SECRET": "864209"}
    for name, value in (secrets | {"FEED_URL": "ftp://me:troubador@feeds"}).items():
        monkeypatch.setenv(name, value)
    listed, printed = f"[{', '.join(MADE)}]", " ".join(f"{{{{ {each} }}}}" for each in MADE)
    about = {
        "description": printed,
        "config": {"meta": {"with": printed}, "tags": ["{{ env_var('API_TOKEN') | reverse }}"]},
    }
    rows = {"rows": [{"n": printed}]}
    properties = {
        "models": [{"name": "described", **about, "columns": [{"name": "n", **about}]}],
        "sources": [{"name": "raw", "tables": [{"name": "feed", **about}]}],
        "exposures": [{"name": "report", "description": printed, "depends_on": ["ref('noted')"]}],
        "unit_tests": [{"name": "tried", "model": "noted", "given": [], "expect": rows}],
    }
    hook = f"'update {{{{ this }}}} set n = length(\\'' ~ {listed} | join(' ') ~ '\\')'"
    shop.edit("dbt_project.yml", "name:", "vars: {hash_salt: seasalt}\nname:")
    return shop.write(
        {
            "models/noted.sql": f"{{{{ config(meta={{'with': {listed}}}) }}}} select 1 as n",
            "models/hooked.sql": f"{{{{ config(materialized='table', post_hook={hook}) }}}} select 0 as n",
            "models/described.sql": "select 1 as n",
            "models/properties.yml": json.dumps(properties),
        }
    )


def leaks(text):
    return [made for made in MADE.values() if made.lower() in text.lower()]


def contents(folder):
    return "".join(path.read_bytes().decode("latin-1") for path in folder.rglob("*") if path.is_file())


def stored(shop):
    tables = shop.sql("select table_name from information_schema.tables where table_schema = 'headwater'")
    comments = shop.sql("select comment from duckdb_views() union all select comment from duckdb_columns()")
    return repr([comments, *(shop.sql(f"from headwater.{name}") for (name,) in tables)])


def test_a_run_stores_and_shows_nothing_that_was_made_of_a_secret(leaky):
    shown = [leaky.run(), leaky.json("ls", "--columns")]
    assert leaky.rows("work.hooked") == [(len(" ".join(MADE.values())) + 16,)]
    assert not leaks(repr(shown))
    assert not leaks(stored(leaky))
    assert not leaks(contents(leaky.root / ".headwater"))


def test_an_import_writes_nothing_that_was_made_of_a_secret(leaky, tmp_path):
    leaky.write({"models/failing.sql": "{{ exceptions.raise_compiler_error(env_var('API_TOKEN') | reverse) }}"})
    result = CliRunner().invoke(main, ["import", "dbt", str(leaky.root), "--output", str(tmp_path / "new")])
    assert result.exit_code == 1
    assert not leaks(result.output)
    assert not leaks(contents(tmp_path / "new"))
    assert "enabled: false" in (tmp_path / "new/models/hooked.sql").read_text()


def test_what_a_query_makes_of_a_secret_in_its_config_is_not_stored(shop, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "tangerinedream")
    config = "{{ config(materialized='table') }} select length('{{ config.get('meta', {}).get('with', '') | reverse }}') as n"
    about = "models: [{name: a, config: {meta: {with: \"{{ env_var('API_TOKEN') }}\"}}}]"
    shop.write({"models/a.sql": config, "models/a.yml": about}).run()
    assert shop.rows("work.a") == [(14,)]
    assert "maerdeniregnat" not in stored(shop) + contents(shop.root / ".headwater")


@pytest.mark.parametrize(
    ("secret", "given", "made", "text"),
    [
        ("clementine", "", "config.get('meta').get('with') | reverse", "enitnemelc"),
        ("gooseberry", "", "model.config.meta.get('with')[1:7]", "oosebe"),
        ("watermelon", "| reverse", "config.get('meta').get('with') | replace('e', '3')", "nol3mr3taw"),
    ],
)
def test_what_a_config_makes_of_a_secret_in_another_is_not_stored(shop, monkeypatch, secret, given, made, text):
    monkeypatch.setenv("API_TOKEN", secret)
    hook = f"'update {{{{ this }}}} set n = length(\\'' ~ {made} ~ '\\')'"
    about = {"config": {"meta": {"with": f"{{{{ env_var('API_TOKEN') {given} }}}}"}}}
    files = {
        "models/a.sql": f"{{{{ config(materialized='table', tags=[{made}], post_hook={hook}) }}}} select 1 as n",
        "models/a.yml": json.dumps({"models": [{"name": "a", **about}]}),
    }
    shown = [shop.write(files).run(), shop.json("ls")]
    assert shop.rows("work.a") == [(len(text),)]
    assert text not in repr(shown) + stored(shop) + contents(shop.root / ".headwater")


def test_what_a_query_makes_of_a_secret_in_another_models_config_is_not_stored(shop, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "pomegranate")
    made = "graph.nodes['model.shop.a'].meta['with'] | reverse if execute"
    files = {
        "models/a.sql": "{{ config(meta={'with': env_var('API_TOKEN')}) }} select 1 as n",
        "models/b.sql": f"{{{{ config(materialized='table') }}}} select length('{{{{ {made} }}}}') as n",
    }
    shown = shop.write(files).run()
    assert shop.rows("work.b") == [(11,)]
    assert "etanargemop" not in repr(shown) + stored(shop) + contents(shop.root / ".headwater")


def test_a_variable_that_names_a_key_column_is_no_secret(shop):
    shop.edit("dbt_project.yml", "name:", "vars: {partition_key: created_at}\nname:")
    shop.write({"models/a.sql": "{{ config(meta={'by': var('partition_key')}) }} select 1 as n"})
    assert shop.json("ls")["models"][0]["meta"] == {"by": "created_at"}
