"""What the other commands make of a model that asks, before its first rendering and after."""

import json

import pytest

from headwater.compiler import cache
from headwater.graph import fingerprints
from headwater.workspace.planning import inputs as plan_inputs
from headwater.workspace.planning import upgrade
from tests.runner.asking.shop import METHODS, PIVOT, over_a_source, pay_by, shop
from tests.runner.asking.test_jobs import NEWER
from tests.workbench import built_tables, model, statuses

pytestmark = pytest.mark.slow

UNIT_TEST = """
sums_by_method:
  model: marts.by_method
  given: {staging.payments: [{method: card, amount: 2}, {method: card, amount: 3}]}
  expect: [{card: 5}]
"""


def test_before_the_first_run_nothing_is_wrong_and_what_needs_the_sql_says_how_to_get_it(project):
    shop(project).write({"tests/pivot.yml": UNIT_TEST})
    for command in ("ls", "dag", "lineage marts.report", "impact raw.paid.amount", "lint", "plan", "run --dry-run"):
        assert project.json(*command.split()).get("errors", []) == []
    assert project.cli("ls", "+marts.cards").stdout.split()[:2] == ["raw.paid", "staging.payments"]
    assert "headwater run marts.by_method" in project.fails("render", "by_method")
    assert "headwater run marts.by_method" in project.cli("test").output
    project.run()
    assert "1 passed" in project.cli("test").stdout
    assert {each["status"] for each in project.json("check", "--from-scratch")["models"]} == {"same"}


def test_render_asks_the_published_tables_for_an_edited_template(project):
    shop(project).run()
    project.edit("models/marts/by_method.sql", "as {{ method }}", "as by_{{ method }}")
    assert "as by_cash" in project.cli("render", "by_method").stdout


def test_a_table_under_its_own_name_and_a_history_take_new_columns_too(anywhere):
    history = model(PIVOT, "write: {strategy: upsert_by_key, key: one}")
    over_a_source(anywhere, "materialized: table\nversioned: false").write({"models/marts/kept.sql": history}).run()
    pay_by(anywhere, "bank")
    anywhere.run()
    assert anywhere.rows("marts.report") == anywhere.rows("marts.kept") == [(1, 7, 11, 5)]
    assert set(statuses(anywhere.run()).values()) == {"unchanged"}


def test_a_loss_that_only_the_rendering_shows_fails_that_model_and_loses_nothing(project):
    history = model(PIVOT, "write: append\non_schema_change: all")
    over_a_source(project).write({"models/marts/kept.sql": history, "models/marts/cards.sql": None}).run()
    project.sql("delete from raw.paid where method = 'cash'")
    assert statuses(project.run(status=1))["marts.kept"] == "failed"
    assert (project.rows("marts.kept"), project.rows("marts.report")) == ([(1, 11, 5)], [(1, 11)])


def test_a_source_column_that_only_a_later_rendering_reads_is_watched_from_then_on(anywhere):
    over_a_source(anywhere).sql("create table raw.wide as select 1 as bank, 2 as card, 3 as cash")
    sql = METHODS + "select {{ methods[0] }} as n from {{ 'raw.' ~ 'wide' }}"
    anywhere.write({"models/a/first.sql": model(sql), "models/a/cash.sql": model("select cash from raw.wide")}).run()
    assert built_tables(anywhere.run()) == set()
    pay_by(anywhere, "bank")
    anywhere.run()
    anywhere.sql("update raw.wide set bank = 9")
    assert (built_tables(anywhere.run()), anywhere.rows("a.first")) == ({"a.first"}, [(9,)])


def test_a_rollback_of_a_seed_takes_back_the_model_that_only_asked_about_it(project):
    shop(project).write({"models/marts/count.sql": model(METHODS + "select {{ methods | length }} as n")}).run()
    project.edit("seeds/raw/paid.csv", "3,card", "3,bank")
    project.apply()
    assert project.rows("marts.count") == [(3,)]
    project.json("rollback")
    project.run()
    assert project.rows("marts.count") == [(2,)]


def test_an_upgrade_rebuilds_nothing_that_asks(project, monkeypatch):
    files = {
        "models/marts/log.sql": model(NEWER, "write: append"),
        "models/marts/count.sql": model(METHODS + "select {{ methods | length }} as n"),
        "models/marts/all.sql": model("select {{ star('marts.by_method') }} from marts.by_method"),
    }
    shop(project).write(files).run()
    joined = fingerprints._joined
    monkeypatch.setattr(fingerprints, "_joined", lambda *parts: joined("another way to digest", *parts))
    for module in (plan_inputs, upgrade, cache):
        monkeypatch.setattr(module, "compiler_id", lambda: "the next release")
    assert set(statuses(project.run()).values()) == {"unchanged"}


def test_openlineage_gets_the_columns_of_this_runs_rendering(project, monkeypatch, tmp_path):
    for name, value in {"TYPE": "file", "LOG_FILE_PATH": str(tmp_path / "events"), "APPEND": "true"}.items():
        monkeypatch.setenv(f"OPENLINEAGE__TRANSPORT__{name}", value)
    shop(project).run()
    events = map(json.loads, (tmp_path / "events").read_text().splitlines())
    [ended] = [e for e in events if e["job"]["name"].endswith("by_method") and e["eventType"] == "COMPLETE"]
    assert "cash" in ended["outputs"][0]["facets"]["columnLineage"]["fields"]
