"""The state's tables, and the version of their format.

Every table has the same three text columns, `project`, `key` and `record` (JSON), so that any engine with
transactions can hold them. On the others the same records are kept in a journal.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from headwater.engines.protocol import Session
from headwater.errors import error
from headwater.sql.names import Relation

SCHEMA = "headwater"
FORMAT = 3
TABLES = ("versions", "stores", "publications", "environments", "code", "runs", "leases", "copies", "notes")

ADDED_IN = {"copies": 2, "notes": 3}
"""The format that brought each of the later tables. A command that only reads takes them for empty before that."""

MIGRATIONS: dict[int, Callable[[Session], None]] = {
    1: lambda session: _create_table(session, "copies"),
    2: lambda session: _create_table(session, "notes"),
}
"""For each older format, the step that turns it into the next one."""

FORMAT_TABLE = Relation(SCHEMA, "format")


def stored_format(session: Session, objects: Collection[Relation]) -> int | None:
    """Return the state's format, or None if there is no state yet. A newer one than this program knows is refused."""
    if not any((each.schema, each.name) == (SCHEMA, FORMAT_TABLE.name) for each in objects):
        return None
    found: int = session.scalar(f"SELECT max(version) FROM {session.qualify(FORMAT_TABLE)}")
    require_known(found)
    return found


def require_known(found: int) -> None:
    """Raise if a format is newer than this program knows."""
    if found > FORMAT:
        raise error(
            f"the state in this warehouse has format {found}, from a newer Headwater; this one knows up to {FORMAT}",
            hint="upgrade Headwater; nothing was changed",
        )


def install(session: Session) -> None:
    """Create the state, or bring it up to today's format."""
    found = stored_format(session, session.objects())
    if found == FORMAT:
        return
    with session.transaction():
        if found is None:
            if SCHEMA not in session.schemas():
                session.create_schema(SCHEMA)
            session.execute(f"CREATE TABLE {session.qualify(FORMAT_TABLE)} AS SELECT {FORMAT} AS version")
            for table in TABLES:
                _create_table(session, table)
        else:
            for older in range(found, FORMAT):
                MIGRATIONS[older](session)
            session.execute(f"UPDATE {session.qualify(FORMAT_TABLE)} SET version = {FORMAT}")


def _create_table(session: Session, name: str) -> None:
    session.execute(f'CREATE TABLE {session.qualify(Relation(SCHEMA, name))} (project TEXT, "key" TEXT, record TEXT)')
