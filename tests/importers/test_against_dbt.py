"""The real dbt builds a project, and Headwater builds its import."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from headwater import Project
from headwater.cli import main
from tests.importers.dbt_shop_data import FIRST_DAY, SECOND_DAY
from tests.importers.real_dbt import contents, dbt, execute

pytestmark = pytest.mark.slow

SHOP = Path(__file__).with_name("dbt_shop")
CLOCKS = {"history.order_history": ["since", "until", "dbt_scd_id", "dbt_updated_at"]}


def headwater(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def shop(folder):
    shutil.copytree(SHOP, folder)
    shutil.copytree(SHOP / "vendor", folder / "dbt_packages")
    execute(folder / "shop.duckdb", FIRST_DAY)
    return folder


def build(folder, start, end, *more):
    dbt(folder, "build", "--event-time-start", start, "--event-time-end", end, *more)


def test_import_gives_dbts_tables_on_two_days_whether_built_anew_or_adopted(tmp_path):
    theirs, anew, adopted = shop(tmp_path / "dbt"), tmp_path / "anew", tmp_path / "adopted"
    build(theirs, "2024-01-01", "2024-01-03", "--exclude-resource-type", "unit_test")
    headwater("import", "dbt", theirs, "--output", anew)
    shutil.copytree(anew, adopted)

    execute(anew / "shop.duckdb", FIRST_DAY)
    headwater("run", "--project", anew, "--now", "2024-01-02T23:00")
    first = contents(theirs / "shop.duckdb", CLOCKS)
    assert len(first) == 19
    assert contents(anew / "shop.duckdb", CLOCKS) == first

    shutil.copy(theirs / "shop.duckdb", adopted)
    headwater("adopt", "--project", adopted, "--now", "2024-01-02T23:00")
    assert contents(adopted / "shop.duckdb", CLOCKS) == first

    for folder in (theirs, anew, adopted):
        execute(folder / "shop.duckdb", SECOND_DAY)
    build(theirs, "2024-01-02", "2024-01-04")
    second = contents(theirs / "shop.duckdb", CLOCKS)
    assert [second[name][1].total() for name in ("history.customer_history", "history.order_history")] == [5, 7]
    for folder in (anew, adopted):
        headwater("run", "--project", folder, "--now", "2024-01-03T23:00")
        assert contents(folder / "shop.duckdb", CLOCKS) == second
    assert "2 passed" in headwater("test", "--project", anew)


def test_manifest_gives_the_warehouses_columns_and_selects_just_the_tables_that_change(tmp_path):
    folder = shop(tmp_path / "dbt")
    build(folder, "2024-01-01", "2024-01-03", "--exclude-resource-type", "unit_test", "--exclude-resource-type", "test")
    shutil.copy(folder / "target/manifest.json", old := tmp_path / "old.json")
    query = folder / "models/staging/stg_customers.sql"
    query.write_text(query.read_text().replace("'email', \"'@'\", 2", "'email', \"'.'\", 2"))
    query = folder / "models/marts/segments_v1.sql"
    query.write_text(query.read_text().replace("> 50", "> 5"))
    dbt(folder, "docs", "generate")
    project = Project(folder / "target/manifest.json")

    result, tables = project.compile(), contents(folder / "shop.duckdb")
    assert (result.warnings, result.coverage.traced_models, result.coverage.models) == ((), 15, 15)
    traced = {each.name: sorted(each.columns) for each in result.models if each.materialized != "ephemeral"}
    assert traced == {name: sorted(columns) for name, (columns, _) in tables.items() if name != "main.run_log"}
    assert project.lineage("daily_totals.total").models[0].columns[0].origins == ("raw.order_lines.cents",)
    assert [each.name for each in project.impact("raw.customers.email").exposures] == ["newsletter"]

    asked = ("impact", "--project", project.manifest, "--against", old, "--format")
    assert json.loads(headwater(*asked, "json"))["columns"] == [
        "staging.stg_customers.email_domain",
        "marts.segments_v1.is_loyal",
        "marts.mailing.is_loyal",
    ]
    listed = dbt(folder, "--quiet", "ls", "--resource-type", "model", "--select", *headwater(*asked, "dbt").split())
    assert listed.split() == ["shop.marts.mailing", "shop.marts.segments.v1", "shop.staging.stg_customers"]


def test_generated_project_gives_dbts_tables_before_and_after_its_seeds_change(tmp_path):
    def generate(folder, rows):
        script = Path(__file__).parents[2] / "benchmarks/make_project.py"
        subprocess.run(
            [sys.executable, script, folder, "--models", "30", "--flavour", "dbt", "--rows", rows], check=True
        )
        return folder

    theirs, ours = generate(tmp_path / "dbt", "60"), tmp_path / "ours"
    headwater("import", "dbt", theirs, "--output", ours)
    for seeds in (theirs / "seeds", generate(tmp_path / "later", "90") / "seeds"):
        for folder in {theirs, ours} - {seeds.parent}:
            shutil.copytree(seeds, folder / "seeds", dirs_exist_ok=True)
        dbt(theirs, "build")
        headwater("run", "--project", ours)
        expected = contents(theirs / "warehouse.duckdb")
        assert len(expected) == 33
        assert contents(ours / "warehouse.duckdb") == expected
