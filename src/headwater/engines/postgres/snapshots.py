"""Keeps a reader with an old snapshot from finding a published table empty.

Postgres looks names up in the latest catalog, but shows a REPEATABLE READ or SERIALIZABLE transaction only the rows of
its snapshot, and a table that was built since has none.
"""

from __future__ import annotations

import time

from headwater.engines.postgres.settings import APPLICATION
from headwater.engines.protocol import BusyError, EngineError, Session
from headwater.sql.names import Relation

_TOO_OLD = "this table was published after your transaction began: start a new transaction"
_PATIENCE = 10.0


def guarded(session: Session, query: str, stored: Relation) -> str:
    """Return a view's query with a test, run once for each read, that fails if the snapshot does not show `stored`."""
    name = session.qualify(stored)
    is_shown = f"SELECT CAST('true' AS text) FROM pg_catalog.pg_class WHERE oid = {session.literal(name)}::regclass"
    # A cast that fails is the one way to raise an error without a function of our own.
    test = f"CAST(coalesce(({is_shown}), {session.literal(_TOO_OLD)}) AS boolean)"
    is_plain = query == f"SELECT * FROM {name}"
    return f"{query} WHERE {test}" if is_plain else f"SELECT * FROM ({query}) AS published WHERE {test}"


def require_visible(session: Session, table: Relation) -> None:
    """Raise BusyError while a transaction may keep a snapshot from before the table was made."""
    made = f"SELECT age(xmin) FROM pg_class WHERE oid = to_regclass({session.literal(session.qualify(table))})"
    if _snapshots(session, f"age(backend_xmin) >= ({made})"):
        raise BusyError("an older transaction would find it empty")


def await_snapshots(session: Session, table: Relation) -> None:
    """Wait a little for the transactions that would find a table empty once it is written again, or else raise."""
    deadline, open_ = time.monotonic() + _PATIENCE, _snapshots(session, "backend_xmin IS NOT NULL")
    while open_:
        if time.monotonic() > deadline:
            message = f"a new type rewrites {table}, and the transaction of process {min(open_)[0]} would find it empty"
            raise EngineError(message, hint="run again once that transaction has ended")
        time.sleep(0.1)
        session.execute("SELECT pg_stat_clear_snapshot()")
        open_ &= _snapshots(session, "backend_xmin IS NOT NULL")


def _snapshots(session: Session, condition: str) -> set[tuple[int, str]]:
    """Return the process and the horizon of each snapshot that may last for further statements.

    One that is in its transaction's first statement is left out, unless it is another role's, which does not show.
    """
    found = session.query(
        "SELECT pid, CAST(backend_xmin AS text) FROM pg_stat_activity WHERE datname = current_database() "
        f"AND usesysid IS NOT NULL AND pid <> pg_backend_pid() AND NOT starts_with(application_name, '{APPLICATION}') "
        f"AND (state IS DISTINCT FROM 'active' OR xact_start < query_start) AND {condition}"
    )
    return set(found.rows)
