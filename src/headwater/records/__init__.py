"""What the warehouse holds, as frozen values.

These are stored as JSON in users' warehouses. A field may be added, with a default; any other change needs a new
format version and a migration (see `warehouse/state/format.py`).
"""

from headwater.records.copies import ChangeLog, Copy, Mirror
from headwater.records.environments import Checkout, Comments, Environment, Publication, Release
from headwater.records.leases import (
    Action,
    Carry,
    Changes,
    Claim,
    Describe,
    Drop,
    Intent,
    Lease,
    Move,
    Permit,
    Restrict,
    Show,
)
from headwater.records.notes import Note
from headwater.records.runs import CheckResult, ModelResult, Run
from headwater.records.state import EngineRules, Inventory, Records
from headwater.records.stores import BOOKKEEPING, CLOSED, ERASED, OPENED, PROD, Append, Sight, Slice, Sliced, Store
from headwater.records.versions import (
    SOURCE,
    Basis,
    Code,
    Externals,
    Fingerprints,
    Interval,
    Seen,
    Stamp,
    Version,
    is_same_file,
)

__all__ = [
    "BOOKKEEPING",
    "CLOSED",
    "ERASED",
    "OPENED",
    "PROD",
    "SOURCE",
    "Action",
    "Append",
    "Basis",
    "Carry",
    "ChangeLog",
    "Changes",
    "CheckResult",
    "Checkout",
    "Claim",
    "Code",
    "Comments",
    "Copy",
    "Describe",
    "Drop",
    "EngineRules",
    "Environment",
    "Externals",
    "Fingerprints",
    "Intent",
    "Interval",
    "Inventory",
    "Lease",
    "Mirror",
    "ModelResult",
    "Move",
    "Note",
    "Permit",
    "Publication",
    "Records",
    "Release",
    "Restrict",
    "Run",
    "Seen",
    "Show",
    "Sight",
    "Slice",
    "Sliced",
    "Stamp",
    "Store",
    "Version",
    "is_same_file",
]
