"""A run or a plan that is killed at any moment leaves whole data, and running again ends as if it never was."""

import random
import signal
import time

import pytest

from tests.seeds import seeds
from tests.workbench import model, table

pytestmark = pytest.mark.slow

ROWS = 3000
RANGE = "where ts >= '{{ start_time }}' and ts < '{{ end_time }}'"
RECOMPUTABLE = [f"m.t{number}" for number in range(8)]


def files(factor):
    return {
        "models/m/base.sql": f"select id, ts, id * {factor} as n from raw.events",
        **{f"models/m/t{number}.sql": table("select * from base") for number in range(7)},
        "models/m/t7.sql": model("select * from t0", "materialized: table\nversioned: false"),
        "models/m/days.sql": model(f"select * from base {RANGE}", "incremental: {time_column: ts, start: 2024-01-01, batch_size: 1}"),
        "models/m/appended.sql": model("select * from base", "write: append"),
        "models/m/ledger.sql": model(f"select * from base {RANGE}", "write: append\nincremental: {start: 2024-01-01, batch_size: 2}"),
        "models/m/merged.sql": model("select * from base", "write: {strategy: upsert_by_key, key: [id]}"),
        "models/m/versions.sql": model("select id, n from base", "write: {strategy: scd2, key: [id]}"),
    }  # fmt: skip


def prepared(project):
    project.sql(
        f"create schema raw; create table raw.events as select id, timestamp '2024-01-01' + (id % 6) * interval '1 day' as ts from generate_series(1, {ROWS}) t(id)"
    )
    project.write(files(1)).run("--now", "2024-01-03")
    return project.write(files(2))


def summary(project):
    names = project.objects("m")
    with project.connect() as connection:
        return {
            name: connection.execute(f"select count(*), sum(n) from {name}").fetchone()
            for name in names
            if "__" not in name
        }


def working_time(process):
    """From the first sign of work to the end, so that kills do not land in Python's start-up."""
    process.stderr.readline()
    return time.monotonic()


@pytest.mark.parametrize("seed", seeds(3))
def test_killed_run_or_plan_is_finished_by_the_next(new_project, engine, seed, monkeypatch):
    rng = random.Random(seed)
    command = (*(["plan", "--yes"] if seed % 2 else ["run"]), "--now", "2024-01-07")
    undisturbed, project = prepared(new_project(engine)), prepared(new_project(engine))
    old = summary(project)
    with undisturbed.start(*command) as process:
        began = working_time(process)
        process.communicate()
    length, new = time.monotonic() - began, summary(undisturbed)
    assert (process.returncode, new["m.t7"]) == (0, (ROWS, ROWS * (ROWS + 1)))

    for _ in range(2):
        monkeypatch.setenv("TZ", rng.choice(["America/Chicago", "Asia/Kolkata"]))
        with project.start(*command) as process:
            working_time(process)
            time.sleep(rng.uniform(0, length * 0.8))
            process.send_signal(signal.SIGKILL)
        now = summary(project)
        assert now.keys() == new.keys()
        assert [now[name] for name in RECOMPUTABLE] in (
            [old[name] for name in RECOMPUTABLE],
            [new[name] for name in RECOMPUTABLE],
        )
        assert all(now[name] in (old[name], new[name]) for name in ("m.days", "m.appended", "m.merged", "m.versions"))
        # The kill may have come after the run had recorded its success.
        if project.json("history")["runs"][0]["ok"]:
            break
    else:
        project.json(*command, "--wait", "20s")
    assert summary(project) == new
    assert len(project.objects("headwater%")) == len(undisturbed.objects("headwater%"))


@pytest.mark.postgres
@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("settings", ["defaults: {m: {sink: other}}", "state: other"])
def test_killed_run_whose_state_is_apart_from_its_data_is_finished_by_the_next(new_project, settings, seed):
    def made():
        project, other = new_project(), new_project("postgres")
        project.connection_settings = (
            f"connections:\n  local: {{type: duckdb}}\n  other: {{type: postgres, url: '{other.url}'}}\n"
        )
        project.write(files(1)).configure(settings)
        return prepared(project), other if "sink" in settings else project

    rng, command = random.Random(seed), ("run", "--now", "2024-01-07")
    (undisturbed, expected), (project, target) = made(), made()
    with undisturbed.start(*command) as process:
        began = working_time(process)
        process.communicate()
    length = time.monotonic() - began
    for _ in range(2):
        with project.start(*command) as process:
            working_time(process)
            time.sleep(rng.uniform(0, length * 0.8))
            process.send_signal(signal.SIGKILL)
        if project.json("history")["runs"][0]["ok"]:
            break
    else:
        project.json(*command, "--wait", "20s")
    assert summary(target) == summary(expected)
    assert len(target.objects("headwater%")) == len(expected.objects("headwater%"))
