"""The real dbt builds a project, and Headwater builds the same files."""

import json
import shutil
from contextlib import chdir

import duckdb
import pytest
from click.testing import CliRunner

from headwater.cli import main
from tests.importers import dbt_shop_data
from tests.importers.real_dbt import contents, dbt, execute
from tests.importers.test_against_dbt import CLOCKS as SHOP_CLOCKS
from tests.importers.test_against_dbt import build, shop
from tests.project.dbt.depot_data import SECOND_DAY, depot

pytestmark = pytest.mark.slow

CLOCKS = {"history.by_value": ["dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to"]}
LATER = {"until": "2024-01-09", "heavy": 25, "extras": True}


def headwater(folder, *arguments):
    result = CliRunner().invoke(main, [*arguments, "--project", str(folder)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def tables(folder):
    """Each table's rows and its columns' types. dbt's views read files from the working directory."""
    with chdir(folder), duckdb.connect("depot.duckdb", read_only=True) as connection:
        columns = "select table_schema || '.' || table_name, list(data_type order by ordinal_position) from information_schema.columns group by 1"
        types = dict(connection.execute(columns).fetchall())
    with chdir(folder):
        found = contents("depot.duckdb", CLOCKS)
    return {name: (types[name], *rest) for name, rest in found.items() if name != "work.couriers_csv"}


def test_live_macros_give_dbts_tables_after_data_and_variables_change(tmp_path):
    theirs, ours, adopted = depot(tmp_path / "dbt"), depot(tmp_path / "ours"), tmp_path / "adopted"
    assert "WARN=1 ERROR=0" in dbt(theirs, "build")
    assert "1 check warned" in headwater(ours, "run")
    first = tables(theirs)
    assert len(first) == 21
    assert tables(ours) == first

    shutil.copytree(theirs, adopted)
    headwater(adopted, "adopt")
    for folder in (theirs, ours, adopted):
        execute(folder / "depot.duckdb", SECOND_DAY)
    dbt(theirs, "build", "--vars", json.dumps(LATER))
    second = tables(theirs)
    assert second["work.by_region"][1] == ["one", "east", "north", "south"]
    assert [second[name][2].total() for name in ("work.days", "history.by_value", "work.extra")] == [8, 5, 1]
    for folder in (ours, adopted):
        headwater(folder, "run", *(word for name, value in LATER.items() for word in ("--var", f"{name}={value}")))
        assert tables(folder) == second
    assert "1 passed" in headwater(ours, "test")


def test_microbatch_versions_and_contracts_give_dbts_tables_on_two_days(tmp_path):
    theirs, ours = shop(tmp_path / "dbt"), shop(tmp_path / "ours")
    build(theirs, "2024-01-01", "2024-01-03", "--exclude-resource-type", "unit_test")
    headwater(ours, "run", "--now", "2024-01-02T23:00")
    assert contents(ours / "shop.duckdb", SHOP_CLOCKS) == contents(theirs / "shop.duckdb", SHOP_CLOCKS)

    for folder in (theirs, ours):
        execute(folder / "shop.duckdb", dbt_shop_data.SECOND_DAY)
    build(theirs, "2024-01-02", "2024-01-04")
    headwater(ours, "run", "--now", "2024-01-03T23:00")
    assert contents(ours / "shop.duckdb", SHOP_CLOCKS) == contents(theirs / "shop.duckdb", SHOP_CLOCKS)
    assert "2 passed" in headwater(ours, "test")
