"""`python fused.py N ARGUMENTS` is `headwater ARGUMENTS`, but dies by SIGKILL before its step number N.

A step is what can leave a trace: a commit, a write outside a transaction, or the renaming of a file. A kill anywhere
between two steps leaves what a kill just before the second does. The last line on standard error counts the steps.
"""

import atexit
import itertools
import os
import signal
import sys
import weakref

from headwater.cli import main
from headwater.engines.duckdb.session import DuckDBSession
from headwater.engines.postgres.session import PostgresSession

fatal, steps, in_transaction = int(sys.argv[1]), itertools.count(), weakref.WeakSet()


def step():
    if next(steps) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)


def fused(execute):
    def counting(session, sql):
        if sql.startswith("BEGIN"):
            in_transaction.add(session)
        elif sql == "COMMIT":
            in_transaction.discard(session)
        if session not in in_transaction and not sql.startswith(("SET", "SELECT")):
            step()
        return execute(session, sql)

    return counting


def begun(send):
    def noting(session, sql):
        if sql == "BEGIN":
            in_transaction.add(session)
        send(session, sql)

    return noting


def unfused(roll_back):
    def noting(session):
        in_transaction.discard(session)
        roll_back(session)

    return noting


for kind in (DuckDBSession, PostgresSession):
    kind.execute, kind.roll_back = fused(kind.execute), unfused(kind.roll_back)
PostgresSession.send = begun(PostgresSession.send)
sys.addaudithook(lambda event, paths: step() if event == "os.rename" and ".pyc" not in str(paths[1]) else None)
atexit.register(lambda: print(next(steps), file=sys.stderr))
main(sys.argv[2:])
