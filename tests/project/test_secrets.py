from hashlib import md5

import pytest

from headwater.project.secrets.hide import conceal, redact, reveal
from headwater.project.settings.config_file import load_config
from tests.project.projects import load, write


@pytest.mark.parametrize("dialect", ["duckdb", "bigquery"])
@pytest.mark.parametrize("value", ["hunter22", 'hunter\'s \\ "22"', "hunter\n22"])
def test_a_concealed_value_comes_back_only_while_it_is_the_same(tmp_path, monkeypatch, dialect, value):
    monkeypatch.setenv("HW_SALT", value)
    files = {
        "headwater.yml": "name: x\nvars: {salt: 'a${HW_SALT}'}",
        "models/a.sql": "select {{ salt | literal }} -- {{ salt }}",
    }
    model = load(tmp_path, files, dialect=dialect)["main.a"]
    assert model.environment_variables == ("HW_SALT",)
    concealed = conceal(model.sql, {"HW_SALT": value})
    assert "hunter" not in concealed + model.load_key
    assert reveal(concealed, {"HW_SALT": value}) == model.sql
    assert reveal(concealed, {"HW_SALT": "other"}) is reveal(concealed, {}) is None


def test_values_inside_values_and_markers_survive():
    values = {"LONG": "abcdefgh", "PART": "cdef", "MARK": "env:", "SHORT": "ab"}
    text = "abcdefgh cdef env: ab"
    concealed = conceal(text, values)
    assert conceal(concealed, values) == concealed
    assert (concealed.count("<<"), reveal(concealed, values)) == (3, text)


def test_redacting_hides_passwords_and_secret_variables_only(tmp_path):
    files = {
        "headwater.yml": "name: x\nconnections: {a: {type: x, url: 'pg://me:p%40ss1@db/x', password: 4711, db: shop}}",
        ".env": "HW_API_TOKEN=t0ken\nHW_REGION=west\nHW_KEYBOARD=qwerty",
    }
    text = "p@ss1 p%40ss1 4711 t0ken shop west qwerty pg://you:x@db"
    assert redact(text, load_config(write(tmp_path, files))) == "*** *** *** *** shop west qwerty pg://you:***@db"


@pytest.mark.parametrize(
    ("secret", "text", "shown"),
    [
        ("live_Kd93Hs71Bq20:Mf48Zt65Lc17", "live Kd93Hs71Bq20 key=Mf48Zt65Lc17", "live *** key=***"),
        ("Kd93Hs71Bq20Mf48", "starts with Kd93Hs71B, ends with 71Bq20Mf48", "starts with ***, ends with ***"),
        ("reporting:9f3a-77c1-e02b", "reporting sent 9f3a-77c1-e02b", "reporting sent ***"),
        (
            "https://me:sesame@db2024east.test/hooks/Kd93Hs71",
            "https db2024east sesame Kd93Hs71",
            "https db2024east *** ***",
        ),
        ("AccountName=warehouse;Region=us-east-1", "AccountName warehouse us-east-1", None),
        ("/etc/shop2024/key.json", "shop2024", None),
    ],
)
def test_the_pieces_of_a_secret_are_hidden_but_for_ordinary_words(tmp_path, monkeypatch, secret, text, shown):
    monkeypatch.setenv("HW_API_TOKEN", secret)
    assert redact(text, load_config(write(tmp_path, {"headwater.yml": "name: x"}))) == (shown or text)


def test_a_secret_inside_a_variable_is_not_stored(project):
    project.configure("vars: {api: {token: Nested3Tok9}, feeds: [{password: Listed7Pw42}]}")
    sql = "select md5('{{ api.token }} {{ feeds[0].password }} {{ dsn }} {{ api.token[:8] }}') as a"
    project.write({"models/a.sql": sql}).apply("--var", "dsn=pg://me:InUrl55Pw@db/x")
    expected = md5(b"Nested3Tok9 Listed7Pw42 pg://me:InUrl55Pw@db/x Nested3T").hexdigest()
    assert project.rows("a") == [(expected,)]
    files = [path.read_bytes() for path in (project.root / ".headwater").rglob("*") if path.is_file()]
    stored = f"{project.rows('headwater.code')}{files}"
    assert "md5(" in stored
    assert [secret for secret in ("Nested3T", "Listed7Pw42", "InUrl55Pw") if secret in stored] == []


def test_a_secret_in_a_setting_that_only_describes_is_not_stored(project, monkeypatch):
    monkeypatch.setenv("ALERT_TOKEN", "Hook4Alerts77")
    monkeypatch.setenv("TEAM", "billing")
    project.configure(
        "defaults:\n  meta:\n    materialized: table\n    description: Of ${TEAM}, with ${ALERT_TOKEN}\n"
        "    meta: {alerts: [{hook: 'https://example.com/${ALERT_TOKEN}'}]}\n"
        "    post_sql: update {{ this }} set a = md5('${ALERT_TOKEN}')\n"
        "exposures:\n  board: {reads: [meta.a], url: 'https://example.com/?t=${ALERT_TOKEN}'}"
    )
    project.write({"models/meta/a.sql": "select '' as a"}).run()
    assert project.rows("meta.a") == [(md5(b"Hook4Alerts77").hexdigest(),)]
    files = [path.read_bytes() for path in (project.root / ".headwater").rglob("*") if path.is_file()]
    stored = f"{project.rows('headwater.code')}{files}"
    assert ("Of billing, with ***" in stored, "Hook4Alerts77" in stored) == (True, False)
