"""What each environment shows, and its last release."""

from __future__ import annotations

from datetime import datetime

from msgspec import Struct

from headwater.project.git import Commit
from headwater.sql.access.rules import OPEN, Guard
from headwater.sql.names import ObjectKind, Relation


class Comments(Struct, frozen=True, omit_defaults=True):
    description: str | None = None
    columns: dict[str, str] = {}


class Publication(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What an environment shows for a model."""

    environment: str
    model: str
    version: str | None
    """None for a script."""
    relation: Relation | None
    """None for an ephemeral model or a script."""
    kind: ObjectKind = "view"
    code: str
    """The model as it last stood. It may differ from the version's in what rebuilds nothing."""
    metadata: str = ""
    comments: Comments = Comments()
    checks: str = ""
    """A digest of the checks that passed."""
    checked: str = ""
    """A digest of the data that they saw."""
    script: str = ""
    """A digest of a script's statements."""
    script_run: str = ""
    """The same as of its last run. What depends on the script changes only then."""
    run_id: str = ""
    """Of a script's last run."""
    exported: dict[str, str] = {}
    """For each export that is whole: a digest of its path, form and version, and one of the data in it."""
    ran_at: datetime | None = None
    guard: Guard = OPEN
    ancestry: str = ""
    """A digest of its code and its ancestors'. Kept only upstream of a table that is written in place."""
    personal: tuple[str, ...] = ()
    """The columns that `pii` has reached, masks aside, while this version was shown. No code holds a source's tags."""
    sensitive: tuple[str, ...] = ()
    """For a table that is written in place, the stored columns that any tag, or a policy upstream, has reached."""
    untagged: dict[str, tuple[str, ...]] = {}
    """Its other stored columns, each with the untagged columns that it was made from, as `table.column`.

    Noted only in a project with tags or policies. Of a column that is in neither field, nothing is known.
    """


class Checkout(Struct, frozen=True, omit_defaults=True):
    """Where the files were that last changed an environment."""

    folder: str
    """A digest of the machine's name and the folder's path."""
    commit: Commit | None = None


class Release(Struct, frozen=True):
    """A change of code, with what it takes to go back."""

    run: str
    at: datetime
    before: dict[str, Publication | None]
    """What the changed models and their readers showed just before."""
    after: dict[str, str]
    """The code of each model that was itself changed; empty for one that was removed."""
    checkout_before: Checkout | None = None


class Environment(Struct, frozen=True, omit_defaults=True):
    """One environment: when it was last used, its last release, and what a rollback holds."""

    name: str
    used_at: datetime
    release: Release | None = None
    held: dict[str, str] = {}
    """The code that was rolled back, by model. `run` ignores such a model's file while it still says that."""
    checkout: Checkout | None = None
    behind: tuple[str, ...] = ()
    """The readers that a rollback has still to build. They are noted so that one that was killed can be given again."""
