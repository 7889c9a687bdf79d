import random

import msgspec
import pytest

from headwater.project.load import load_models
from headwater.project.settings.checks import Check
from headwater.project.settings.config_file import load_config
from headwater.project.settings.model import Freshness, Incremental, Settings, Write
from tests.project.projects import errors, load, with_frontmatter, write

EVERYTHING = """\
description: 2024
primary_key: id
write: {strategy: scd2, timestamp: at, delete_when: gone}
incremental: {start: 2024-01-01, every: hour, batch_size: 30}
timeout: 1h30m
schedule: "@daily"
freshness: {warn: 6h, error: 1d}
meta: {a: [1, {b: c}]}
pre_sql: analyze {{ this }}
columns:
  id: {type: "decimal(10, 2)", policy: {to: [hr]}, checks: [not_null, {between: {min: 0, severity: warn, mostly: 0.9}}]}
checks:
  - row_count: {min: 1}
grants: {select: analysts}
row_policies: [{name: eu, predicate: a = 1, to: [eu]}]
export: {path: out.csv, only: true}"""

PYTHON = """\
from headwater import model
raise SystemExit

@model(depends_on=["marts.revenue"], name="é", columns={"x": {"from": ["marts.revenue.day"]}})
def forecast(ctx):
    return ctx.table("marts.revenue")
"""


def settings(root, frontmatter, config="name: x"):
    return load(root, {"headwater.yml": config, "models/a.sql": with_frontmatter(frontmatter)})["main.a"].settings


def test_short_forms_are_written_out(tmp_path):
    found = settings(tmp_path, EVERYTHING)
    assert (found.materialized, found.description, found.timeout) == ("table", "2024", 5400)
    assert found.write == Write("scd2", key=("id",), timestamp="at", delete_when="gone")
    assert found.incremental == Incremental("2024-01-01T00:00:00", every="hour", batch_size=30)
    assert (found.schedule, found.freshness) == ("0 0 * * *", Freshness(21600, 86400))
    assert found.columns["id"].checks == (Check("not_null"), Check("between", {"min": 0}, "warn", mostly=0.9))
    assert msgspec.json.decode(msgspec.json.encode(found), type=Settings) == found


def test_write_makes_a_table_in_a_folder_of_views(tmp_path):
    found = settings(tmp_path, "write: append", "name: x\ndefaults: {.: {materialized: view}}")
    assert (found.materialized, found.write.strategy) == ("table", "append")


def test_a_view_in_a_folder_of_appended_tables_is_a_plain_view(tmp_path):
    assert settings(tmp_path, "materialized: view", "name: x\ndefaults: {.: {write: append}}") == Settings()


def test_a_script_keeps_its_statements(tmp_path):
    text = with_frontmatter("materialized: script", "create table t as select 1; delete from t;")
    assert load(tmp_path, {"models/a.sql": text})["main.a"].sql.strip() == "create table t as select 1; delete from t;"


@pytest.mark.parametrize(
    ("frontmatter", "message"),
    [
        ("write: upsert_by_key", "`upsert_by_key` needs a key"),
        ("write: {strategy: upsert_by_key_and_timestamp, key: id}", "`upsert_by_key_and_timestamp` needs `timestamp`"),
        ("write: overwrite_by_partition", "`overwrite_by_partition` needs `partition_by`"),
        ("write: {strategy: append, hard_deletes: true}", "`hard_deletes` does nothing under `append`"),
        ("write: {key: id}", "`key` does nothing under `overwrite`"),
        ("write: {strategy: scd2, key: id, timestamp: at, check: a}", "`timestamp` and `check` both say"),
        ("write: append\nmaterialized: view", "`write` is for tables, and this model is `view`"),
        ("write: append\nincremental: {start: 2024-01-01, lookback: 1}", "`lookback` does intervals again"),
        (
            "write: {strategy: scd2, key: a, hard_deletes: true}\nincremental: {start: 2024-01-01}",
            "`hard_deletes` needs",
        ),
        ("incremental: {start: 2024-01-01}", "`incremental` needs `time_column`"),
        ("incremental: {time_column: day}", "`incremental` needs `start`"),
        ("incremental: {start: 2024-02-30}", "`start` must be a date"),
        ("incremental: {start: 2024-01-01, batch_size: 0}", "`batch_size` must be a whole number from 1 up"),
        ("schedule: 61 * * * *", "`schedule` must be a cron"),
        ("timeout: 30", "`timeout` must be a duration"),
        ("freshness: {warn: 2d, error: 1d}", "`freshness` would fail before it warns"),
        ("checks: [{a: {}, b: {}}]", "a check is a name, or one name with its arguments"),
        ("checks: [{unique: {mostly: 95}}]", "`mostly` must be a share from 0 to 1"),
        ("columns: {a: {type: 'int) from x; --'}}", "`type` must be a SQL type"),
        ("columns: {a: {from: [b.c.d]}}", "unknown key `from`"),
        ("columns: {a: {}, A: {}}", "the column `A` is given twice"),
        ("post_sql: '{{ nothing }}'", "`nothing` is not defined\n  models/a.sql:2:1"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, frontmatter, message):
    assert errors(tmp_path, {"models/a.sql": with_frontmatter(frontmatter)}).startswith(f"error: {message}")


def test_a_python_model_is_read_without_running_it(tmp_path):
    model = load(tmp_path, {"models/f.py": PYTHON})["main.é"]
    assert (model.language, model.settings.materialized) == ("python", "table")
    assert model.settings.columns["x"].origins == ("marts.revenue.day",)
    reformatted = load(tmp_path, {"models/f.py": "# Why.\n\n" + PYTHON.replace('"', "'")})["main.é"]
    edited = load(tmp_path, {"models/f.py": PYTHON.replace("ctx.table", "ctx.query")})["main.é"]
    assert model.file_digest == reformatted.file_digest != edited.file_digest


def test_damaged_files_give_a_model_or_a_problem_and_never_an_exception(tmp_path):
    chance = random.Random(1)
    pieces = [*"{}[]:,-#&*!|>'\"%@\t\n\\ é0\x01\u2028😀;(", "---", "*/", "<<: ", "? ", "1e999", "9" * 30, "{{", "${"]
    sql = "drop table a; create table a as (select {{ ref('b') }} {% for i in range(2) %}, 1{% endfor %});"
    originals = {"sql": with_frontmatter(EVERYTHING, sql), "py": PYTHON}
    files = {}
    for number in range(600):
        kind = "py" if number % 6 == 0 else "sql"
        text = originals[kind]
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(pieces) + text[at + chance.choice([0, 1, 5]) :]
        files[f"models/s{number}/a.{kind}"] = text
    models, problems = load_models(load_config(write(tmp_path, files)), "duckdb")
    assert len(models) == len(files)
    assert {model.name for model in models if model.broken} == {problem.model for problem in problems}
    assert all(problem.position.file in str(problem) for problem in problems)
