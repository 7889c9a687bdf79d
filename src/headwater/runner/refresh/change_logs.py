"""Stores the rows that a change added and removed, for the table's readers, and applies them to a table."""

from __future__ import annotations

from collections.abc import Sequence

from headwater.engines.protocol.row_scanner import RowScanner
from headwater.records import ChangeLog
from headwater.runner.job import Job
from headwater.runner.tracking.row_diffs import ADDRESS, WEIGHT
from headwater.runner.working_tables import working_name
from headwater.sql.names import Relation
from headwater.warehouse.state.format import SCHEMA
from headwater.warehouse.state.ledger import Transaction


def create_copy(job: Job, transaction: Transaction, purpose: str, query: str) -> tuple[Relation, int]:
    """Store a query's rows in Headwater's own schema, closed to other roles. Returns the table and its rows."""
    session, table = job.session, job.site.relation(SCHEMA, working_name(purpose, job.context.request.nonce))
    transaction.made.append((table, "table"))
    rows = create_counted(job, table, query)
    if "grants" in job.traits.enforces:
        session.access_control().seal(table)
    return table, rows


def create_counted(job: Job, table: Relation, query: str) -> int:
    """Create a table that is about to be joined, and return its number of rows."""
    session, name = job.session, job.session.qualify(table)
    rows = session.create(table, "table", query)
    session.analyze(name)
    return int(session.scalar(f"SELECT count(*) FROM {name}")) if rows is None else rows


def write_log(
    job: Job, transaction: Transaction, changes: str, *, table: str, series: str, states: tuple[str, str]
) -> ChangeLog:
    """Store the changes that a query gives, and return their record. The caller adds that to the state."""
    relation, rows = create_copy(job, transaction, "changes", changes)
    if not rows:
        job.session.drop(relation, "table")
    return ChangeLog(
        id=relation.name,
        table=table,
        series=series,
        environment=job.context.request.environment,
        rows=rows,
        relation=relation if rows else None,
        before=states[0],
        after=states[1],
    )


def apply_log(job: Job, scanner: RowScanner, log: ChangeLog, table: Relation, columns: Sequence[str]) -> None:
    """Delete and insert a log's rows, in the transaction that found their addresses."""
    if log.relation:
        session, logged = job.session, job.session.qualify(log.relation)
        session.delete(table, scanner.at_addresses(f"SELECT {ADDRESS} FROM {logged} WHERE {WEIGHT} < 0"))
        items = ", ".join(map(session.quote, columns))
        session.insert(table, columns, f"SELECT {items} FROM {logged} WHERE {WEIGHT} > 0")
