"""Where state and data cannot commit together, a run is cut short before each of its writes in turn.

From that statement on nothing reaches any engine, as after a kill. The next run must end as if it never was.
"""

import re
import shutil
import threading

import pytest
from msgspec.structs import replace

import headwater
from headwater.engines.duckdb.engine import DuckDB
from headwater.engines.duckdb.session import DuckDBSession
from headwater.engines.protocol import ConnectionLostError
from tests.seeds import seeds
from tests.workbench import DuckDBWorkbench, model, table

pytestmark = pytest.mark.slow

STRIDE = 2
"""Each seed tries every second statement."""
CONNECTIONS = (
    "connections:\n  local: {type: duckdb, path: warehouse.duckdb}\n  other: {type: duckdb, path: other.duckdb}\n"
)


def files(factor):
    return {
        "models/m/t.sql": table(f"select id * {factor} as n from raw.events"),
        "models/m/own.sql": model("select * from t", "materialized: table\nversioned: false"),
        "models/m/seen.sql": model("select * from own", "versioned: false"),
        "models/m/log.sql": model("select * from t", "write: append"),
    }


def summary(project):
    return {name: project.rows(f"m.{name}") for name in ("t", "own", "seen", "log")}, len(project.objects())


class Fuse:
    def __init__(self, monkeypatch):
        self.left, self.turn, execute = None, threading.Lock(), DuckDBSession.execute

        def guarded(session, sql):
            with self.turn:
                if self.left is not None and not re.match("SET|BEGIN", sql):
                    self.left -= 1
                    if self.left < 0:
                        raise ConnectionLostError("cut short")
                return execute(session, sql)

        monkeypatch.setattr(DuckDBSession, "execute", guarded)


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("way", ["receipts", "journal"])
def test_the_next_run_finishes_the_job(project, monkeypatch, tmp_path, way, seed):
    if way == "journal":
        monkeypatch.setattr(
            DuckDB, "traits", replace(DuckDB.traits, has_transactions=False, has_temporary_tables=False)
        )
    project.connection_settings = CONNECTIONS
    project.configure("state: other" if way == "receipts" else "")
    project.sql("create schema raw; create table raw.events as select 1 as id")
    project.write(files(1)).run()
    project.write(files(2))
    fuse, trial, ends = Fuse(monkeypatch), DuckDBWorkbench(tmp_path / "trial"), []
    for statements in range(seed % STRIDE, 200, STRIDE):
        shutil.rmtree(trial.root)
        shutil.copytree(project.root, trial.root)
        fuse.left = statements
        try:
            headwater.Project(trial.root, threads=1).run()
        except headwater.HeadwaterError:
            fuse.left = None
            assert headwater.Project(trial.root).plan().ok
            assert headwater.Project(trial.root, threads=1).run().ok
            ends.append(summary(trial))
        else:
            break
    fuse.left = None
    assert summary(trial)[0] == {"t": [(2,)], "own": [(2,)], "seen": [(2,)], "log": [(1,), (2,)]}
    assert 8 < len(ends) < 99
    assert [place for place, end in enumerate(ends) if end != summary(trial)] == []
