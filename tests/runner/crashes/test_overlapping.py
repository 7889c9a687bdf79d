"""Runs beside other runs, readers and programs."""

import re
import signal
import subprocess
import sys
import threading
import time

import pytest

from tests.workbench import model, table

ENDLESS = "select count(*) as n from generate_series(1, 100000) a(x), generate_series(1, 100000) b(y), generate_series(1, 1000) c(z) where x + y + z = 0"


def finish(process):
    output, said = process.communicate(timeout=60)
    return process.returncode, output + said


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.slow
def test_two_runs_write_a_missing_interval_once(anywhere):
    anywhere.sql(
        "create schema raw; create table raw.events as select date '2024-01-01' + cast(n as int) as day from generate_series(0, 1) t(n)"
    )
    anywhere.write(
        {
            "models/m/t.sql": model(
                "select * from raw.events", "write: append\nincremental: {time_column: day, start: 2024-01-01}"
            )
        }
    ).run("--now", "2024-01-02")
    runs = [anywhere.start("run", *selection, "--now", "2024-01-03") for selection in ([], ["t"], ["t"])]
    assert [finish(each)[0] for each in runs] == [0, 0, 0]
    assert anywhere.rows("m.t", "count(*)") == [(2,)]


@pytest.mark.slow
def test_many_runs_at_once_on_an_empty_warehouse_give_the_tables_of_one(anywhere):
    files = {"models/m/base.sql": table("select 1 as n"), "models/m/all.sql": "select a.n + b.n as n from t0 a, t1 b"}
    files |= {f"models/m/t{number}.sql": table(f"select n + {number} as n from base") for number in range(3)}
    anywhere.write({**files, "models/m/log.sql": model("select n from base", "write: append")})
    for expected in (3, 21):
        selections = (["t0"], ["t1"], ["+t2"], ["+all"], ["+log"], [], ["t0", "--env", "dev"], ["--env", "other"])
        runs = [anywhere.start("run", *selection) for selection in selections]
        failed = {
            tuple(each): said for each, (status, said) in zip(selections, map(finish, runs), strict=True) if status
        }
        # Prod may write the log after this environment has planned to copy it, which the next test brings about.
        if said := failed.pop(("--env", "other"), None):
            assert re.findall("^error: .*", said, re.M) == ["error: another run changed m.log meanwhile"]
            anywhere.run("--env", "other")
        assert failed == {}
        assert anywhere.rows("m.all") == anywhere.rows("m__other.all") == [(expected,)]
        anywhere.write({"models/m/base.sql": table("select 10 as n")})
    assert anywhere.rows("m.log") == [(1,), (10,)]


@pytest.mark.postgres
def test_history_that_prod_writes_after_dev_planned_to_copy_it_is_copied_by_the_next_run(postgres):
    log = model("select n from base", "write: append")
    postgres.write({"models/m/base.sql": table("select 1 as n"), "models/m/log.sql": log}).run()
    with postgres.connect() as gate:
        gate.execute("select pg_advisory_lock(7)")
        dev = postgres.write({"models/m/base.sql": table("select 3 as n from pg_advisory_xact_lock(7)")}).start(
            "run", "--env", "dev"
        )
        until(lambda: postgres.sql("select 1 from pg_locks where objid = 7 and not granted"))
        postgres.write({"models/m/base.sql": table("select 2 as n")}).run()
    status, said = finish(dev)
    assert (status, re.findall("^error: .*", said, re.M)) == (1, ["error: another run changed m.log meanwhile"])
    postgres.write({"models/m/base.sql": table("select 3 as n")}).run("--env", "dev")
    assert (postgres.rows("m.log"), postgres.rows("m__dev.log")) == ([(1,), (2,)], [(1,), (2,), (3,)])


@pytest.mark.slow
def test_second_writer_says_whom_it_waits_for_and_ctrl_c_leaves_all_in_order(anywhere):
    anywhere.write({"models/m/slow.sql": table("select 1 as n"), "models/m/a.sql": table("select 1 as n")}).run()
    anywhere.write({"models/m/slow.sql": table(ENDLESS), "models/m/a.sql": table("select 2 as n")})
    with anywhere.start("run", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler)) as first:
        try:
            assert "m.a" in first.stderr.readline()
            said = anywhere.fails("run", "slow", "--wait", "500ms")
            assert "another run" in said
            assert f"PID {first.pid}" in said
            first.send_signal(signal.SIGINT)
            assert finish(first) == (130, "interrupted\n")
        finally:
            first.kill()
    assert (anywhere.rows("m.slow"), anywhere.rows("m.a")) == ([(1,)], [(1,)])
    anywhere.write({"models/m/slow.sql": table("select 3 as n")}).run("--wait", "0")
    assert (anywhere.rows("m.slow"), anywhere.rows("m.a")) == ([(3,)], [(2,)])


def test_program_that_holds_the_duckdb_file_is_named(project):
    project.sql("create table events as select 1 as x")
    project.write({"models/m/t.sql": table("select x from events")}).run()
    hold = (
        f"import duckdb; held = duckdb.connect({str(project.root / 'warehouse.duckdb')!r}); print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        said = project.fails("run", "--wait", "200ms")
        assert project.json("lineage", "t")["models"][0]["columns"][0]["origins"] == ["main.events.x"]
        holder.communicate(b"\n")
    assert "error: warehouse.duckdb is locked: it is held by" in said
    assert f"(PID {holder.pid})" in said


@pytest.mark.postgres
def test_runs_on_different_selections_overlap_and_spare_each_others_versions(postgres):
    postgres.sql("create table gate as select 1 as x")
    postgres.write(
        {
            "models/m/parent.sql": table("select 1 as n"),
            "models/m/child.sql": table("select n from parent"),
            "models/m/waits.sql": table("select x from gate"),
        }
    ).run()
    postgres.write(
        {
            "models/m/waits.sql": table("select x from gate, pg_advisory_xact_lock(7)"),
            "models/m/child.sql": table("select n + x as n from parent, waits"),
        }
    )
    with postgres.connect() as gate:
        gate.execute("select pg_advisory_lock(7)")
        slow = postgres.start("run", "waits", "child")
        until(lambda: postgres.sql("select 1 from pg_locks where objid = 7 and not granted"))
        for _ in range(2):
            postgres.run("parent", "--force", "--wait", "5s")
    assert finish(slow)[0] == 0
    assert postgres.rows("m.child") == [(2,)]


@pytest.mark.postgres
def test_readers_see_old_or_new_data_throughout(postgres):
    def write(number):
        extra = ", 0 as extra" * (number % 2)
        postgres.write(
            {
                "models/m/a.sql": table(f"select {number} as n{extra}"),
                "models/m/b.sql": model("select * from a", "materialized: table\nversioned: false"),
            }
        )

    write(0)
    postgres.run()
    seen, done = [], threading.Event()

    def read():
        with postgres.connect(prepare_threshold=None) as connection:
            while not done.wait(0.002):
                try:
                    seen.append(connection.execute("select b.n, a.n from m.b, m.a").fetchall())
                except Exception as failure:
                    seen.append(failure)

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for number in range(1, 6):
            write(number)
            postgres.run()
    finally:
        done.set()
        reader.join()
    assert len(seen) > 5
    assert [each for each in seen if each not in [[(number, number)] for number in range(6)]] == []


@pytest.mark.postgres
def test_publishing_gives_way_to_an_open_reader(postgres):
    postgres.write({"models/m/a.sql": table("select 1 as n")}).run()
    postgres.write({"models/m/a.sql": table("select 2 as n")})
    with postgres.connect(autocommit=False) as reader:
        reader.execute("select * from m.a")
        assert "another session is reading" in postgres.fails("run", "--wait", "300ms")
    assert postgres.run()["models"][0]["status"] == "reused"
    assert postgres.rows("m.a") == [(2,)]


@pytest.mark.postgres
def test_lost_connection_is_a_clear_error_and_changes_nothing(postgres):
    postgres.write({"models/m/a.sql": table("select 1 as n")}).run()
    postgres.write({"models/m/a.sql": table("select 2 as n from pg_sleep(30)")})
    ours = "from pg_stat_activity where datname = current_database() and application_name like 'headwater%'"
    with postgres.start("run") as process:
        until(lambda: postgres.sql(f"select 1 {ours} and wait_event = 'PgSleep'"))
        postgres.sql(f"select pg_terminate_backend(pid) {ours}")
        status, said = finish(process)
    assert (status, said.partition(": terminating")[0]) == (1, "error: lost the connection `pg`")
    assert postgres.rows("m.a") == [(1,)]
