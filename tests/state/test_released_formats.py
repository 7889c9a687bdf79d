"""A project and a warehouse that an earlier release wrote open whole.

Each folder in fixtures/ is a project, with its DuckDB warehouse exported to `warehouse/`. They are never edited.
"""

import shutil
from datetime import date
from pathlib import Path

import pytest

from tests.workbench import built_tables, statuses


@pytest.mark.parametrize("fixture", sorted(Path(__file__).with_name("fixtures").iterdir()), ids=lambda path: path.name)
def test_released_warehouse_goes_on_with_nothing_rebuilt(project, fixture):
    shutil.copytree(fixture, project.root, dirs_exist_ok=True)
    project.sql(f"import database '{project.root / 'warehouse'}'")
    for environment in ("prod", "dev"):
        assert set(statuses(project.run("--env", environment, "--now", "2024-01-03")).values()) == {"unchanged"}
    assert [row["change"] for row in project.json("changes", "versions")] == ["stale", "updated", "unchanged"]
    assert len(project.json("history")["runs"]) == 3
    assert built_tables(project.run("--now", "2024-01-04")) == {"m.daily"}
    assert project.rows("m.daily") == [(date(2024, 1, day), 1) for day in (1, 2, 3)]
    project.json("rollback")
    assert (project.rows("m.plans"), project.rows("m.log")) == ([("paid", 1), ("trial", 1)], [(2,), (2,)])
