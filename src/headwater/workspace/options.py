"""How to open a project: where it is, and what the caller has chosen."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec import Struct

from headwater.errors import error
from headwater.graph.graph import Graph
from headwater.project.open import load_config
from headwater.project.settings.config import Config
from headwater.warehouse.events import Listener
from headwater.workspace.garbage_collection import few_collections


class OpenOptions(Struct, frozen=True, kw_only=True):
    """The flags that all commands share. Where one is None, `headwater.yml` decides."""

    root: Path
    manifest: Path | None = None
    """Set for a dbt project that is read from its `manifest.json`, and has no warehouse."""
    environment: str | None = None
    connection: str | None = None
    variables: Mapping[str, Any] = {}
    now: datetime | None = None
    threads: int | None = None
    listener: Listener | None = None
    """Is told of each event of a run, and of warnings."""
    unsaved: Mapping[str, str] = {}
    """The overlay: by path, an editor's text that is read in place of the file on the disk."""

    widen_pii: Callable[[Graph], Graph] | None = None
    """Tags more columns `pii`, so that templates are not given their values either."""

    def load_config(self, *, offline: bool = False) -> Config:
        """Read `headwater.yml` afresh. If `offline`, a connection's variables need not be set."""
        self.refuse_manifest()
        with few_collections():
            return load_config(
                self.root,
                environment=self.environment,
                connection=self.connection,
                variables=self.variables,
                offline=offline,
                unsaved=self.unsaved,
            )

    def refuse_manifest(self) -> None:
        """Raise if this is a dbt manifest, for a command that needs a warehouse."""
        if self.manifest:
            raise error(
                "a dbt manifest gives lineage only: this needs a Headwater project and its warehouse",
                hint="convert the project with `headwater import dbt DIR --output DIR`",
            )

    def current_time(self) -> datetime:
        """Return `now` if it was given, and else the real time."""
        return self.now or datetime.now(UTC)
