"""Has a release write the archives in released/, which test_released_formats.py opens.

    scripts/with-postgres python -m tests.warehouse.write_released NAME CHECKOUT

CHECKOUT is a checkout of the release, installed in its own `.venv`: every command runs that, never this tree's code.
An archive has a project, and its warehouses as text. One that a release has written is never written again.
"""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb

from tests.runner.every_kind import load_events, models
from tests.workbench import DuckDBWorkbench, PostgresWorkbench, model, table

FOLDER = Path(__file__).with_name("released")
FILE_TIME = 1_700_000_000
"""Of every file. A source's stamp may hold its files' times, and an archive keeps only whole seconds."""
HOMES = {"duckdb": "{type: duckdb}", "postgres": "{type: postgres, url: '${WAREHOUSE_URL}'}"}
CONNECTIONS = "connections:\n  home: {}\n  far: {{type: duckdb, path: far.duckdb}}\n"
SOURCES = "sources:\n  raw.events: {loaded_at: day}\n"
GUARDED = """materialized: table
grants: {select: [pg_monitor]}
row_policies: [{name: first, predicate: id = 1, to: [pg_monitor]}]
columns: {n: {policy: {to: [pg_signal_backend]}, checks: [not_null]}}"""
BRANCHING = "select date '{{ start_date }}' as day, {% if start_date >= '2020-01-01' %} 1 {% else %} 0 {% endif %} as v"
IMPORTING = """import pyarrow
from headwater import model
from rates import RATE


@model()
def rated(ctx):
    return pyarrow.table({"rate": [RATE]})
"""
MORE = {
    "models/m/guarded.sql": model("select id, n from stored", GUARDED),
    "models/m/sunk.sql": model("select id, n from stored", "write: append\nsink: far"),
    "models/m/brought.sql": model("select count(*) as n from sunk", "materialized: table\nconnection: home"),
    "models/m/branching.sql": model(BRANCHING, "incremental: {start: 2024-01-01, time_column: day}"),
    "models/m/rated.py": IMPORTING,
    "rates.py": "RATE = 3\n",
}
FROM_FILES = {
    "models/m/filed.sql": model("select n, price from raw.files", "materialized: table"),
    "models/m/file_log.sql": model("select n, price from raw.files", "write: append"),
    "data/first.csv": "n,price\n1,1.50\n",
}
SMALL = {
    "models/m/log.sql": model("select {{ var('n') }} as n", "write: append"),
    "models/m/far_log.sql": model("select max(n) as n from m.log", "write: append\nsink: far"),
    "models/m/t.sql": table("select max(n) as n from m.log"),
    "models/m/own.sql": model("select n from m.t", "materialized: table\nversioned: false"),
}
WITHOUT_TRANSACTIONS = """
import importlib, pkgutil, runpy, sys
from msgspec.structs import replace
import headwater.engines
for module in pkgutil.walk_packages(headwater.engines.__path__, "headwater.engines."):
    if "duckdb" in module.name and (engine := getattr(importlib.import_module(module.name), "DuckDB", None)):
        engine.traits = replace(engine.traits, has_transactions=False, has_temporary_tables=False)
del sys.argv[0]
runpy.run_path(sys.argv[0])
"""
"""Runs a script with DuckDB as an engine that has no transactions, so that the state is kept in a journal."""


class Release:
    def __init__(self, checkout, *, has_transactions=True):
        # The release's own script for crash tests, which dies before a given step.
        [fused] = checkout.glob("tests/**/fused.py")
        self._command = [checkout / ".venv/bin/python", *(() if has_transactions else ("-c", WITHOUT_TRANSACTIONS))]
        self._command.append(fused)

    def call(self, project, *arguments, killed_at=-1):
        for path in project.root.glob("data/*"):
            os.utime(path, (FILE_TIME, FILE_TIME))
        done = subprocess.run([*self._command, str(killed_at), *arguments], cwd=project.root, capture_output=True)
        assert done.returncode == (0 if killed_at < 0 else -signal.SIGKILL), done.stderr.decode()


def every_kind(release, project):
    """Make two releases in prod, and in `dev` an edit that is not promoted yet."""
    project.configure(SOURCES).write(MORE)
    # Postgres reads no files in place.
    if project.engine == "duckdb":
        project.configure(SOURCES + "  raw.files: {path: data/*.csv}\n").write(FROM_FILES)
    for days, factor in ((2, 1), (3, 2)):
        load_events(project.write(models(factor)), days)
        release.call(project, "run", "--now", f"2024-01-0{days + 1}", "--run-id", f"tick {days}")
    project.write({"models/m/seen.sql": "select id from stored"})
    release.call(project, "plan", "--yes", "--env", "dev", "--now", "2024-01-04")
    project.write(models(2))


def killed(release, project, step):
    """Run once, then kill a second run before this step."""
    release.call(project.configure("").write(SMALL), "run", "--var", "n=1")
    release.call(project, "run", "--var", "n=2", "--threads", "1", killed_at=step)


def has_appended_far(project):
    """Whether the second run's rows are in the other warehouse. At first, the state does not know of them."""
    with duckdb.connect(project.root / "far.duckdb") as far:
        return far.execute("select count(*) from m.far_log").fetchall() == [(2,)]


def is_half_published(project):
    shown = [project.rows(name) if name in project.objects("m") else None for name in ("m.t", "m.own")]
    return shown.count([(2,)]) == 1


def new_project(engine, scratch):
    root = Path(tempfile.mkdtemp(dir=scratch))
    if engine == "postgres":
        project = PostgresWorkbench(root, os.environ["HEADWATER_TEST_POSTGRES"], "released")
        os.environ["WAREHOUSE_URL"] = project.url
    else:
        project = DuckDBWorkbench(root)
    project.connection_settings = CONNECTIONS.format(HOMES[engine])
    return closing(project)


def archive(project, name):
    for file in list(project.root.glob("*.duckdb")):
        with duckdb.connect(file) as connection:
            connection.execute(f"export database '{file.with_suffix('.dump')}'")
        load = file.with_suffix(".dump") / "load.sql"
        load.write_text(load.read_text().replace(f"{project.root}/", ""))
        file.unlink()
    if project.engine == "postgres":
        text = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", project.url], text=True)
        kept = (line for line in text.splitlines(keepends=True) if not line.startswith(("--", "\\", "SET ")))
        project.write({"postgres.sql": "".join(kept)})
    for folder in (project.root / ".headwater", *project.root.rglob("__pycache__")):
        shutil.rmtree(folder)
    with tarfile.open(FOLDER / f"{name}-{project.engine}.tar.xz", "x:xz", format=tarfile.GNU_FORMAT) as tar:
        for path in sorted(path for path in project.root.rglob("*") if path.is_file()):
            assert tempfile.gettempdir().encode() not in path.read_bytes(), f"{path} names a folder of this machine"
            member = tarfile.TarInfo(path.relative_to(project.root).as_posix())
            member.size, member.mtime = path.stat().st_size, FILE_TIME
            with path.open("rb") as file:
                tar.addfile(member, file)


def archive_first_kill(release, engine, scratch, name, is_wanted):
    """Kill a run at each step in turn, until it leaves what is wanted."""
    for step in itertools.count():
        with new_project(engine, scratch) as project:
            killed(release, project, step)
            if is_wanted(project):
                return archive(project, name)
    return None


def main(name, checkout):
    with tempfile.TemporaryDirectory() as scratch:
        for engine in HOMES:
            with new_project(engine, scratch) as project:
                every_kind(Release(checkout), project)
                archive(project, f"{name}-every_kind")
            archive_first_kill(Release(checkout), engine, scratch, f"{name}-killed", has_appended_far)
        journal = Release(checkout, has_transactions=False)
        archive_first_kill(journal, "duckdb", scratch, f"{name}-journal", is_half_published)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).absolute())
