"""What the benchmarks share: starting commands, timing them, and a Postgres database to work in."""

import os
import re
import resource
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

# Without its compiled bytecode, every Python program starts several times slower.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def headwater(*arguments):
    return [Path(sys.executable).with_name("headwater"), *arguments]


def timed(command, folder=None):
    """The wall time of a command that must succeed."""
    return measured(command, folder=folder).seconds


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: int
    """The most that one process took."""


def measured(*commands, folder=None):
    """What it takes to run commands that must succeed, one after another."""
    started, cpu, most = time.perf_counter(), 0, 0
    for command in commands:
        with tempfile.TemporaryFile("w+") as said:
            process = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=said, stderr=said)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            if process.returncode:
                said.seek(0)
                sys.exit(f"{command} failed:\n{said.read()[-2000:]}")
        cpu, most = cpu + usage.ru_utime + usage.ru_stime, max(most, usage.ru_maxrss // 1024)
    return Usage(time.perf_counter() - started, cpu, most)


def memory_in_all(command, folder):
    """The most memory that a command and its children held at one moment, in MB, with shared pages counted once."""
    most = 0
    with subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, TypeError):
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                reports = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in (process.pid, *children)]
                most = max(most, sum(int(re.search(r"Pss: +(\d+)", each)[1]) for each in reports))
            time.sleep(0.02)
    return most // 1024


def report(what, ours, peer_name, peer):
    print(f"{what}: {ours:.2f} s; {peer_name}: {peer:.2f} s; ratio {ours / peer:.2f}")


def make_project(folder, models, flavour="headwater", *options):
    script = Path(__file__).with_name("make_project.py")
    timed([sys.executable, script, folder, "--models", str(models), "--flavour", flavour, *options])
    return folder


@contextmanager
def postgres_database():
    """The URL of an empty database on the server that scripts/with-postgres starts."""
    import psycopg

    server, name = os.environ.get("HEADWATER_TEST_POSTGRES"), f"benchmark_{uuid.uuid4().hex}"
    if server is None:
        sys.exit("run this under scripts/with-postgres")
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"create database {name}")
        try:
            yield f"{server.rpartition('/')[0]}/{name}"
        finally:
            connection.execute(f"drop database {name} with (force)")


def with_postgres_cpu(action, *arguments):
    """The wall time of an action, and the CPU time of this process, its children and the Postgres server together."""
    import psycopg

    with psycopg.connect(os.environ["HEADWATER_TEST_POSTGRES"], autocommit=True) as connection:
        server = _status(connection.info.backend_pid)[1]
        processes = Path(f"/proc/{server}/task/{server}/children")
        before, cpu, started = set(processes.read_text().split()), _cpu(server), time.perf_counter()
        action(*arguments)
        wall = time.perf_counter() - started
        # A session's time goes to the server's account when its process has ended.
        while set(processes.read_text().split()) - before and time.perf_counter() < started + wall + 1:
            time.sleep(0.01)
        return wall, _cpu(server) - cpu


def _status(process):
    return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()


def _cpu(server):
    own = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(sum(each[:2]) for each in own) + sum(map(int, _status(server)[11:15])) / os.sysconf("SC_CLK_TCK")


def report_with_cpu(what, ours, peer_name, peer):
    """Report the best wall time and the least CPU time of two lists of such pairs."""
    (wall, cpu), (peer_wall, peer_cpu) = (map(min, zip(*turns, strict=True)) for turns in (ours, peer))
    print(
        f"{what}: {wall:.2f} s; {peer_name}: {peer_wall:.2f} s; ratio {wall / peer_wall:.2f}"
        f" (CPU with the server's: {cpu:.2f} s and {peer_cpu:.2f} s; ratio {cpu / peer_cpu:.2f})",
        flush=True,
    )
