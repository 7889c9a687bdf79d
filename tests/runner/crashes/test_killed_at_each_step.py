"""The life of a project with every kind of model, with each command killed before one of its steps after another.

Each seed tries one step in STRIDE, so `HEADWATER_SEEDS=0-39` tries them all.
"""

import random
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.runner.every_kind import BUILT_ASIDE, IN_BATCH, load_events, models
from tests.seeds import seeds
from tests.workbench import PostgresWorkbench, model

pytestmark = pytest.mark.slow

STRIDE = 40
# The days in the source, the factor in the code, and the command.
LIFE = [
    (2, 1, "run --now 2024-01-03"),
    (3, 2, "run --now 2024-01-04"),
    (3, 3, "plan --env dev --yes --now 2024-01-04"),
    (3, 3, "plan --yes --now 2024-01-04"),
    (3, 3, "run --env dev --now 2024-01-04"),
    (3, 3, "env drop dev"),
    (5, 3, "run --now 2024-01-06"),
    (5, 3, "rollback"),
]


def fused(project, step, command):
    threads = ["--threads", "1"] if command[0] in ("run", "plan") else []
    arguments = [str(step), *command, *threads, "--project", project.root]
    return subprocess.run(
        [sys.executable, Path(__file__).with_name("fused.py"), *arguments], capture_output=True, text=True, check=False
    )


@contextmanager
def saved(project):
    """Gives a function that puts the folder and the warehouse back as they are now."""
    folder = shutil.copytree(project.root, project.root.with_name("saved"))
    server, _, database = getattr(project, "url", "").rpartition("/")
    copy = PostgresWorkbench(folder.with_name("copy"), f"{server}/postgres", f"{database}_copy") if server else None

    def clone(source, target):
        copy._on_server(f"drop database {target} with (force)")
        copy._on_server(f"create database {target} template {source}")

    def restore():
        shutil.rmtree(project.root)
        shutil.copytree(folder, project.root)
        if copy:
            clone(f"{database}_copy", database)

    try:
        if copy:
            clone(database, f"{database}_copy")
        yield restore
    finally:
        shutil.rmtree(folder)
        if copy:
            copy.close()


def objects(project):
    names = project.objects()
    if project.engine == "postgres":
        names += [name for (name,) in project.sql("select schemaname || '.' || matviewname from pg_matviews")]
    return names


def shown(project):
    """What readers see: the rows under each published name, and the lines of each exported file."""
    names = [
        name
        for name in objects(project)
        if not name.startswith(("headwater", "pg_temp")) and "__" not in name.partition(".")[2]
    ]
    with project.connect() as connection:
        rows = {name: Counter(connection.execute(f"select * from {name}").fetchall()) for name in names}
    return rows | {file.name: Counter(file.read_text().splitlines()) for file in project.root.glob("out/[!.]*")}


def finished(project):
    """How many commands have succeeded in each environment, as the project itself tells."""
    if not project.json("history")["runs"]:
        return {}
    names = [each["name"] for each in project.json("env", "list")["environments"]]
    return {name: sum(run["ok"] for run in project.json("history", "--env", name)["runs"]) for name in names}


def ending(project):
    """With the leftovers that there are after a run that has nothing to build."""
    rows = shown(project)
    project.run("ref.rates")
    files = sorted(path.name for path in (*project.root.iterdir(), *project.root.glob("out/*")))
    return rows, Counter(name.rpartition("__")[0] for name in objects(project)), files


def built_later(project, command):
    """A rollback restores the earlier versions in one step, and builds the readers that keep none in a second."""
    if command[0] != "rollback":
        return set()
    return {"own", "own_view", *["materialized"] * (project.engine == "postgres")}


def assert_nothing_is_half_done(now, old, new, later):
    for together in (set(BUILT_ASIDE) - later, later):
        aside = [f"{schema}.{name}" for schema in ("m", "m__dev") for name in together]
        assert list(map(now.get, aside)) in (list(map(old.get, aside)), list(map(new.get, aside)))
    for name in now.keys() | (old.keys() & new.keys()):
        # What is written in place gets a new column before its view does, and a ledger gets a batch at a time.
        was, is_, will_be = (
            Counter(row[:3] for row in each.get(name, Counter()).elements()) for each in (old, now, new)
        )
        assert is_ in (was, will_be) or (name.endswith((".ledger", ".days")) and was <= is_ <= will_be), name


def test_a_command_that_is_killed_and_given_again_ends_as_if_undisturbed(anywhere):
    project, kills = anywhere, 0
    for days, factor, line in LIFE:
        load_events(project.write(models(factor)), days)
        command, old = line.split(), shown(project)
        with saved(project) as restore:
            whole = fused(project, -1, command)
            assert whole.returncode == 0, whole.stderr
            done, expected = finished(project), ending(project)
            shift, tried = random.Random(line).randrange(STRIDE), {seed % STRIDE for seed in seeds(1)}
            for step in (n for n in range(int(whole.stderr.split()[-1])) if (n + shift) % STRIDE in tried):
                print(f"`{line}` is killed before step {step}")
                restore()
                kills += fused(project, step, command).returncode == -signal.SIGKILL
                assert_nothing_is_half_done(shown(project), old, expected[0], built_later(project, command))
                if finished(project) != done:
                    project.json(*command)
                elif command[0] == "env":
                    project.cli(*command)
                assert ending(project) == expected
    assert kills
    assert project.rows("m.stored", "n") == [(22,), (42,), (62,)]
    assert project.rows("m.ledger", "n") == [(11,), (21,), (62,), (123,), (153,)]


def test_the_current_interval_is_written_again_after_a_kill_at_any_step(project):
    intervals = "incremental: {time_column: day, start: 2024-01-01, batch_size: 1, include_current: true}"
    project.write({"models/m/days.sql": model(f"select * from raw.events {IN_BATCH}", intervals)})
    load_events(project, 1)
    project.run("--now", "2024-01-01T09:00")
    load_events(project, 2)
    project.sql("insert into raw.events values (10, '2024-01-01')")
    command, old = ["run", "--now", "2024-01-02T09:00"], project.rows("m.days")
    with saved(project) as restore:
        steps, new = int(fused(project, -1, command).stderr.split()[-1]), project.rows("raw.events")
        assert project.rows("m.days") == new
        for step in range(steps):
            restore()
            assert fused(project, step, command).returncode == -signal.SIGKILL
            assert project.rows("m.days") in (old, [row for row in new if row[0] != 2], new)
            project.sql("insert into raw.events values (20, '2024-01-02')")
            project.run("--now", "2024-01-03T09:00")
            assert project.rows("m.days") == project.rows("raw.events"), f"killed before step {step}"
