"""A project and a warehouse that an earlier release wrote open whole.

Each folder in fixtures/ is a project, with its DuckDB warehouse exported to `warehouse/`. So is each archive in
every-kind/, which write_every_kind.py made. They are never edited.
"""

import shutil
import tarfile
from datetime import date
from pathlib import Path

import duckdb
import msgspec
import pytest
from msgspec.structs import replace

from headwater.engines.duckdb.engine import DuckDB
from headwater.records import Publication
from tests.runner.every_kind import load_events
from tests.workbench import built_tables, statuses

EVERY_KIND = Path(__file__).with_name("every-kind")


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


@pytest.mark.slow
@pytest.mark.parametrize("release", sorted({path.name.partition("-")[0] for path in EVERY_KIND.iterdir()}))
def test_released_project_with_every_kind_of_model_goes_on(anywhere, release, monkeypatch):
    project = unpacked(anywhere, release, monkeypatch)
    assert project.json("plan", "--now", "2024-01-04")["changes"] == []
    again = project.run("--now", "2024-01-04", "--run-id", "tick 3")["models"]
    # To Postgres, a source that is restored from a dump is another table.
    assert {each["reason"] for each in again if each["status"] != "unchanged"} <= {"re-pointed at raw.events"}
    assert project.columns("m__dev.seen") == ["id"]

    load_events(project, 4)
    project.run("--now", "2024-01-05", "--run-id", "tick 2")
    assert project.rows("m.appended", "count(*)") == project.rows("m.brought") == [(2 + 3,)]
    project.run("--now", "2024-01-05")
    assert project.rows("m.appended", "count(*)") == project.rows("m.brought") == [(2 + 3 + 4,)]
    assert project.rows("m.ledger", "n") == [(11,), (21,), (62,), (82,)]
    if project.engine == "postgres":
        with project.connect() as reader:
            reader.execute("set role pg_monitor")
            assert reader.execute("select * from m.guarded").fetchall() == [(1, None)]

    project.json("rollback")
    assert project.rows("m.stored", "n") == [(11,), (21,)]
    project.json("env", "drop", "dev")
    assert project.objects("m__dev") == []


def unpacked(project, release, monkeypatch):
    with tarfile.open(EVERY_KIND / f"{release}-{project.engine}.tar.xz") as archive:
        project.write({each.name: archive.extractfile(each).read() for each in archive if each.isfile()})
    for dump in project.root.glob("*.dump"):
        with duckdb.connect(dump.with_suffix(".duckdb")) as connection:
            connection.execute(f"import database '{dump}'")
    if project.engine == "postgres":
        monkeypatch.setenv("WAREHOUSE_URL", project.url)
        project.sql((project.root / "postgres.sql").read_text())
    return project


def test_released_journal_with_a_publication_that_was_cut_short_is_finished(project, monkeypatch):
    """It was written by DuckDB as an engine without transactions, over two connections."""
    monkeypatch.setattr(DuckDB, "traits", replace(DuckDB.traits, has_transactions=False, has_temporary_tables=False))
    shutil.copytree(Path(__file__).with_name("unfinished-1"), project.root, dirs_exist_ok=True)
    for name in ("warehouse", "far"):
        with duckdb.connect(project.root / f"{name}.duckdb") as connection:
            connection.execute(f"import database '{project.root / name}'")
    assert set(statuses(project.run("--var", "n=2")).values()) <= {"unchanged", "reused"}
    assert project.rows("m.t") == project.rows("m.own") == [(2,)]
    assert project.json("query", "select n from m.log order by n", "--var", "n=2") == [{"n": 1}, {"n": 2}]


def test_released_guards_are_read_whole():
    guard = '{"readers":["a"],"rows":[{"name":"p","predicate":"n = 1","to":["a"],"columns":["n"]}],"columns":{"x":["b"],"y":"tag"}}'
    stored = f'{{"environment":"prod","model":"m.t","version":"1","relation":["m","t","db","far"],"code":"2","guard":{guard}}}'
    assert msgspec.json.encode(msgspec.json.decode(stored, type=Publication)).decode() == stored
