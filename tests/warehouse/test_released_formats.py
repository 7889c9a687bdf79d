"""A project and a warehouse that a release wrote open whole.

The release itself wrote each archive in released/, through write_released.py. They are never edited.
"""

import os
import tarfile
from decimal import Decimal

import duckdb
import msgspec
import pytest
from msgspec.structs import replace

from headwater import Project
from headwater.engines.duckdb.engine import DuckDB
from headwater.records import Publication
from tests.runner.every_kind import load_events
from tests.warehouse.write_released import FOLDER
from tests.workbench import built_tables, statuses

each_release = pytest.mark.parametrize("release", sorted({path.name.partition("-")[0] for path in FOLDER.iterdir()}))


def unpack(project, name, monkeypatch):
    with tarfile.open(FOLDER / f"{name}-{project.engine}.tar.xz") as archive:
        for member in archive:
            project.write({member.name: archive.extractfile(member).read()})
            os.utime(project.root / member.name, (member.mtime, member.mtime))
    for dump in project.root.glob("*.dump"):
        with duckdb.connect(dump.with_suffix(".duckdb")) as connection:
            connection.execute(f"import database '{dump}'")
    if project.engine == "postgres":
        monkeypatch.setenv("WAREHOUSE_URL", project.url)
        project.sql((project.root / "postgres.sql").read_text())
    return project


@each_release
def test_an_upgrade_rebuilds_only_what_the_changelog_names_and_repeats_no_append(anywhere, release, monkeypatch):
    project = unpack(anywhere, f"{release}-every_kind", monkeypatch)
    appends = ["m.appended", "m.kept_in_sight", "m.ledger", *["m.file_log"] * (project.engine == "duckdb")]
    before = {name: project.rows(name) for name in (*appends, "m.versions", "m.days", "m.branching", "m.rated")}
    assert len(project.json("history")["runs"]) == 2

    # With a new run id, only the upgrade itself can keep an append from being repeated.
    first = project.run("--now", "2024-01-04")
    # What rests on a source is built once more, as its rows have never been looked at. What rests on seeds is not.
    assert built_tables(first) >= {"m.exported", "m.versions"}
    assert built_tables(first).isdisjoint([*appends, "m.rated"])
    assert {name: project.rows(name) for name in before} == before
    assert project.rows("m.brought") == [(2 + 3,)]
    assert len((project.root / "out/prod.csv").read_text().splitlines()) == 1 + 3
    assert project.columns("m__dev.seen") == ["id"]
    assert project.json("plan", "--now", "2024-01-04")["changes"] == []
    assert built_tables(project.run("--now", "2024-01-04")) == set()


@pytest.mark.slow
@each_release
def test_a_released_project_with_every_kind_of_model_goes_on(anywhere, release, monkeypatch):
    project = unpack(anywhere, f"{release}-every_kind", monkeypatch)
    load_events(project, 4)
    project.run("--now", "2024-01-05", "--run-id", "tick 2")
    assert project.rows("m.appended", "count(*)") == project.rows("m.brought") == [(2 + 3,)]
    project.run("--now", "2024-01-05")
    assert project.rows("m.appended", "count(*)") == project.rows("m.brought") == [(2 + 3 + 4,)]
    assert project.rows("m.ledger", "n") == [(11,), (21,), (62,), (82,)]
    assert project.rows("m.versions", "id, n") == [(1, 11), (1, 22), (2, 21), (2, 42), (3, 62), (4, 82)]
    assert len((project.root / "out/prod.csv").read_text().splitlines()) == 1 + 4
    if project.engine == "postgres":
        with project.connect() as reader:
            reader.execute("set role pg_monitor")
            assert reader.execute("select * from m.guarded").fetchall() == [(1, None)]
    else:
        project.write({"data/first.csv": "n,price\n2,2.50\n"}).run("--now", "2024-01-05")
        assert project.rows("m.file_log") == [(1, Decimal("1.5")), (2, Decimal("2.5"))]
    project.json("env", "drop", "dev")
    assert project.objects("m__dev") == []


@pytest.mark.slow
@each_release
def test_a_release_that_was_made_before_the_upgrade_can_be_rolled_back(anywhere, release, monkeypatch):
    project = unpack(anywhere, f"{release}-every_kind", monkeypatch)
    project.json("rollback")
    assert project.rows("m.stored", "n") == [(11,), (21,)]


@pytest.mark.slow
@each_release
def test_an_erasure_is_planned_and_made_before_any_run_has_upgraded_the_state(anywhere, release, monkeypatch):
    project = unpack(anywhere, f"{release}-every_kind", monkeypatch)
    project.sql("delete from raw.events where id = 1")
    planned = Project(project.root).erase("raw.events.id", "1")
    assert ("m.versions", "delete") in {(each.table, each.action) for each in planned.tables}
    Project(project.root).erase("raw.events.id", "1", apply=True)
    assert project.rows("m.versions", "distinct id") == [(2,), (3,)]


def assert_is_finished_once(project):
    project.run("--var", "n=2")
    assert project.rows("m.t") == project.rows("m.own") == [(2,)]
    assert project.rows("m.log") == [(1,), (2,)]
    assert project.json("query", "select n from m.far_log order by n", "--var", "n=2") == [{"n": 1}, {"n": 2}]
    assert set(statuses(project.run("--var", "n=2")).values()) == {"unchanged"}


@each_release
def test_a_run_that_was_killed_between_an_append_and_its_record_is_finished(anywhere, release, monkeypatch):
    assert_is_finished_once(unpack(anywhere, f"{release}-killed", monkeypatch))


@each_release
def test_a_journal_with_a_publication_that_was_cut_short_is_finished(project, release, monkeypatch):
    monkeypatch.setattr(DuckDB, "traits", replace(DuckDB.traits, has_transactions=False, has_temporary_tables=False))
    assert_is_finished_once(unpack(project, f"{release}-journal", monkeypatch))


def test_released_guards_are_read_whole():
    guard = '{"readers":["a"],"rows":[{"name":"p","predicate":"n = 1","to":["a"],"columns":["n"]}],"columns":{"x":["b"],"y":"tag"}}'
    stored = f'{{"environment":"prod","model":"m.t","version":"1","relation":["m","t","db","far"],"code":"2","guard":{guard}}}'
    assert msgspec.json.encode(msgspec.json.decode(stored, type=Publication)).decode() == stored
