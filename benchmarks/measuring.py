"""What the benchmarks share: starting commands, timing them, and a Postgres database to work in."""

import os
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

# Without its compiled bytecode, every Python program starts several times slower.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def headwater(*arguments):
    return [Path(sys.executable).with_name("headwater"), *arguments]


def timed(command, folder=None):
    """The wall time of a command that must succeed."""
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-2000:]}")
    return time.perf_counter() - started


def report(what, ours, peer_name, peer):
    print(f"{what}: {ours:.2f} s; {peer_name}: {peer:.2f} s; ratio {ours / peer:.2f}")


def make_project(folder, models, flavour="headwater"):
    timed(
        [
            sys.executable,
            Path(__file__).with_name("make_project.py"),
            folder,
            "--models",
            str(models),
            "--flavour",
            flavour,
        ]
    )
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
