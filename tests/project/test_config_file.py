import pytest

from headwater.errors import HeadwaterError
from headwater.project.settings.config_file import find_root, load_config
from tests.project.projects import errors, write

TEAM = """
name: shop
connections:
  local: {type: duckdb, path: local.duckdb}
  crm: {type: postgres, url: "${HW_CRM_URL}", password: 007, port: 5432}
vars: {country: NL, limit: 10}
default_env: dev_${HW_USER}
environments:
  dev_*: {vars: {country: BE}}
  dev_boss: {connection: crm, vars: {country: "${HW_COUNTRY:-FR}"}}
"""


def config(root, text, files=None, **options):
    return load_config(write(root, {"headwater.yml": text, **(files or {})}), **options)


def test_a_name_alone_means_duckdb_in_prod(tmp_path):
    found = config(tmp_path, "name: shop")
    assert (found.environment, found.connection.type) == ("prod", "duckdb")
    assert found.connection.options == {"path": "warehouse.duckdb"}


def test_the_root_is_found_upward_only_when_no_folder_is_given(tmp_path, monkeypatch):
    write(tmp_path, {"models/a/b.sql": ""})
    monkeypatch.chdir(tmp_path / "models/a")
    assert find_root(None) == tmp_path.resolve()
    with pytest.raises(HeadwaterError, match=r"there is no headwater\.yml in"):
        find_root(tmp_path / "models")


def test_scalars_are_read_as_yaml_1_2(tmp_path):
    text = "name: x\nvars: {a: NO, b: 010, c: 1:30, d: 2024-01-31, e: on, f: 0o17, g: 1e3, h: ~, i: '1', j: True}"
    expected = ["NO", 10, "1:30", "2024-01-31", "on", 15, 1000.0, None, "1", True]
    assert list(config(tmp_path, text).variables.values()) == expected


def test_anchors_and_merge_keys_share_values(tmp_path):
    found = config(tmp_path, "name: x\nvars:\n  a: &a {x: 1, y: 2}\n  b: {y: 3, <<: *a}")
    assert found.variables["b"] == {"x": 1, "y": 3}


def test_a_pattern_gives_an_environment_its_variables_and_the_command_line_wins(tmp_path, monkeypatch):
    monkeypatch.setenv("HW_USER", "Jo.Ann-x")
    found = config(tmp_path, TEAM, variables={"limit": "3"})
    assert (found.environment, found.connection.name) == ("dev_jo_ann_x", "local")
    assert found.variables == {"country": "BE", "limit": 3}


def test_an_exact_name_wins_over_a_pattern(tmp_path):
    found = config(tmp_path, TEAM, {".env": "HW_CRM_URL=postgres://db/crm"}, environment="DEV_boss")
    assert found.variables["country"] == "FR"
    assert found.connection.options == {"url": "postgres://db/crm", "password": "007", "port": 5432}


def test_the_environment_wins_over_dotenv(tmp_path, monkeypatch):
    monkeypatch.setenv("HW_USER", "real")
    assert config(tmp_path, TEAM, {".env": "HW_USER=file"}).environment == "dev_real"


def test_the_environment_also_wins_inside_a_value_of_dotenv(tmp_path, monkeypatch):
    monkeypatch.setenv("HW_HOST", "real")
    files = {".env": "HW_HOST=file\nHW_DB=crm\nHW_CRM_URL=postgres://${HW_HOST}/${HW_DB}"}
    assert config(tmp_path, TEAM, files, environment="dev_boss").connection.options["url"] == "postgres://real/crm"


@pytest.mark.parametrize("entry", ["dev-*", "Dev-jo.ann", "dev-[a-k]*", "dev--jo*"])
def test_an_entry_that_is_spelled_as_default_env_holds_for_the_repaired_name(tmp_path, entry):
    text = f"name: x\ndefault_env: dev-jo.ann\nvars: {{a: 1}}\nenvironments:\n  {entry}: {{vars: {{a: 2}}}}"
    assert config(tmp_path, text).variables == {"a": 2}
    assert config(tmp_path, text, environment="dev_zed").variables == {"a": 2 if entry == "dev-*" else 1}


def test_two_spellings_of_one_folder_under_defaults_are_refused(tmp_path):
    text = "name: x\ndefaults:\n  a: {materialized: table}\n  a/: {owner: me}"
    assert "the folder `a/` is given twice" in errors(tmp_path, {"headwater.yml": text, "models/a/b.sql": "select 1"})


def test_default_environments_that_lose_letters_stay_apart(tmp_path, monkeypatch):
    names = set()
    for user in ("é", "ü", "a" * 40, "a" * 41):
        monkeypatch.setenv("HW_USER", user)
        name = config(tmp_path, TEAM).environment
        names.add(config(tmp_path, TEAM, environment=name).environment)
    assert len(names) == 4


@pytest.mark.parametrize("name", ["", "a__b", "a-b", "_a", "a_", "x" * 31, "é", 'a"; drop'])
def test_an_invalid_environment_name_is_refused(tmp_path, name):
    assert "is not a valid name for an environment" in errors(tmp_path, {}, environment=name)


def test_sources_and_exposures_are_read(tmp_path):
    text = """
name: x
environment_ttl: 1d12h
timezone: Europe/Amsterdam
sources:
  raw.clicks: {path: data/*.csv, null_values: [NA, NULL, -999], columns: {email: {type: text, tags: pii}}}
  raw.events:
exposures:
  board: {reads: marts.revenue, owner: finance}
"""
    found = config(tmp_path, text)
    assert found.sources["raw.clicks"].null_values == ("NA", "NULL", "-999")
    assert found.sources["raw.clicks"].columns["email"].tags == ("pii",)
    assert found.sources["raw.events"].position.line == 7
    assert found.exposures["board"].reads == ("marts.revenue",)
    assert (found.environment_ttl, found.timezone) == (36 * 3600, "Europe/Amsterdam")


@pytest.mark.parametrize(
    "text",
    [
        "connections:\n  a: {type: postgres, pw: hunter22, url: '${HW_UNSET}'}",
        "connections:\n  a: {pw: hunter22}",
        "connections:\n  a: {type: postgres, pw: hunter22",
        "connections:\n  a:\n    type: postgres\n    pw: *hunter22",
        "connections:\n  a:\n    type: postgres\n    pw: !hunter22",
        "connections:\n  a:\n    type: postgres\n    pw: hunter22: x",
        "connections:\n  a:\n    type: postgres\npw: hunter22",
        "connections: postgres://me:hunter22@db/x",
        "connections: {a: 'postgres://me:hunter22@db/x'}",
        "conections: {a: {type: postgres, pw: hunter22}}",
    ],
)
def test_errors_never_show_a_connections_values(tmp_path, text):
    shown = errors(tmp_path, {"headwater.yml": f"name: x\n{text}"})
    assert "headwater.yml:" in shown
    assert "hunter22" not in shown


def test_an_alias_bomb_is_refused(tmp_path):
    levels = [f"  l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 30)]
    text = "\n".join(["name: x", "vars:", "  l0: &l0 x", *levels])
    assert "aliases in this YAML expand to too much" in errors(tmp_path, {"headwater.yml": text})


def test_deep_nesting_is_refused(tmp_path):
    assert "nested more than 50 deep" in errors(tmp_path, {"headwater.yml": "vars: " + "[" * 100 + "]" * 100})
