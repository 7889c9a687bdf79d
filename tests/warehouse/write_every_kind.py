"""Writes the archives that test_released_formats.py opens, for a release that stores something new.

    scripts/with-postgres python -m tests.warehouse.write_every_kind RELEASE

Each has a project, and its warehouses as text. One that a release has written is never written again.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import duckdb

from tests.runner.every_kind import load_events, models
from tests.workbench import DuckDBWorkbench, PostgresWorkbench, model

HOMES = {"duckdb": "{type: duckdb}", "postgres": "{type: postgres, url: '${WAREHOUSE_URL}'}"}
SETTINGS = """connections:
  home: {}
  far: {{type: duckdb, path: far.duckdb}}
sources:
  raw.events: {{loaded_at: day}}
"""
GUARDED = """materialized: table
grants: {select: [pg_monitor]}
row_policies: [{name: first, predicate: id = 1, to: [pg_monitor]}]
columns: {n: {policy: {to: [pg_signal_backend]}, checks: [not_null]}}"""
MORE = {
    "models/m/guarded.sql": model("select id, n from stored", GUARDED),
    "models/m/sunk.sql": model("select id, n from stored", "write: append\nsink: far"),
    "models/m/brought.sql": model("select count(*) as n from sunk", "materialized: table\nconnection: home"),
}


def live(project):
    """Two releases in prod, and in `dev` an edit that is not promoted yet."""
    project.connection_settings = SETTINGS.format(HOMES[project.engine])
    project.configure("")
    for days, factor in ((2, 1), (3, 2)):
        load_events(project.write(models(factor) | MORE), days)
        project.run("--now", f"2024-01-0{days + 1}", "--run-id", f"tick {days}")
    project.write({"models/m/seen.sql": "select id from stored"}).apply("--env", "dev", "--now", "2024-01-04")
    project.write(models(2))


def dump(project):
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
    shutil.rmtree(project.root / ".headwater")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        postgres = PostgresWorkbench(Path(scratch, "postgres"), os.environ["HEADWATER_TEST_POSTGRES"], "every_kind")
        os.environ["WAREHOUSE_URL"] = postgres.url
        try:
            for each in (DuckDBWorkbench(Path(scratch, "duckdb")), postgres):
                live(each)
                dump(each)
                path = Path(__file__).with_name("every-kind") / f"{sys.argv[1]}-{each.engine}.tar.xz"
                with tarfile.open(path, "x:xz", format=tarfile.GNU_FORMAT) as archive:
                    archive.add(each.root, ".")
        finally:
            postgres.close()
