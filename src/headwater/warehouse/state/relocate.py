"""Moves a project's state out of its warehouse, when `state` comes to name another connection."""

from __future__ import annotations

from collections.abc import Mapping

from headwater.errors import error
from headwater.records import Lease
from headwater.warehouse.state.backend import Pending, StateBackend
from headwater.warehouse.state.format import TABLES
from headwater.warehouse.state.tables import State

MOVED = "moved"
"""The key, among the leases, of the note that a state leaves behind."""


def move_state(former: StateBackend, new: StateBackend, connection: str) -> None:
    """Copy all records to the new backend, and leave a note in the old one."""
    found = dict(zip(TABLES, former.read_all(TABLES), strict=True))
    with new.transaction():
        new.write({kind: dict(records) for kind, records in found.items()})
    with former.transaction():
        emptied = Pending(former)
        emptied.write({kind: dict.fromkeys(records) for kind, records in found.items()})
        State(emptied).leases.add({MOVED: Lease("", (connection,))})
        former.write(emptied.changes)


def refuse_if_moved(leases: Mapping[str, Lease], connection: str | None) -> None:
    """Raise if the state has moved to another connection than this one."""
    if MOVED in leases and (name := leases[MOVED].needs[0]) != connection:
        raise error(f"this project's state has moved to the connection `{name}`", hint=f"set `state: {name}` again")
