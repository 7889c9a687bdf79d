"""What `headwater.yml` says."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from headwater.engine_types import DEFAULT_TYPE, built_in_type
from headwater.errors import Position, Problem
from headwater.project.settings.defaults import Layer
from headwater.project.settings.model import Check, ColumnSettings, Freshness
from headwater.project.text_files import find_files, read_text

DEFAULT_WAREHOUSE = built_in_type(DEFAULT_TYPE).default_path
READING_KEYS = ("separator", "encoding", "date_format", "decimal_mark")


class Connection(Struct, frozen=True):
    name: str
    type: str
    options: dict[str, Any]
    """Every other key, with `${VAR}` filled in. The engine of that type validates them."""
    position: Position | None = None
    dialect: str = ""
    """What a model that runs there is written in, unless it or the project says."""
    problems: tuple[Problem, ...] = ()
    """Why it cannot be used, such as a variable that is not set. That matters only once it is needed."""
    unenforced_policies: str = "error"
    local_path: str | None = None
    """Where its data is, for an engine that keeps it on this machine."""

    def __repr__(self) -> str:
        return f"Connection({self.name!r}, {self.type!r})"


class Source(Struct, frozen=True, omit_defaults=True):
    """A table that the project reads and does not build."""

    name: str
    description: str | None = None
    columns: dict[str, ColumnSettings] = {}
    tags: tuple[str, ...] = ()
    loaded_at: str | None = None
    path: str | None = None
    """Its files: a path or a pattern, relative to the project."""
    null_values: tuple[str, ...] = ()
    freshness: Freshness | None = None
    checks: tuple[Check, ...] = ()
    connection: str | None = None
    position: Position | None = None
    meta: dict[str, Any] = {}
    separator: str | None = None
    encoding: str | None = None
    date_format: str | None = None
    decimal_mark: Literal[".", ","] | None = None
    warehouse: str = DEFAULT_WAREHOUSE
    """The DuckDB file that reads its files. What is made of them is kept beside that."""

    @property
    def reading_settings(self) -> tuple[tuple[str, str], ...]:
        """Those that are set, of the settings besides `null_values` that say how its files are read."""
        return tuple((key, value) for key in READING_KEYS if (value := getattr(self, key)))


class Exposure(Struct, frozen=True):
    """A reader outside the project."""

    name: str
    reads: tuple[str, ...]
    """Tables or columns."""
    description: str | None = None
    url: str | None = None
    owner: str | None = None
    position: Position | None = None


class Config(Struct, frozen=True, kw_only=True, eq=False):
    """The project's settings, as they hold for one environment."""

    root: Path
    name: str
    environment: str
    connection: Connection
    """`--connection`, else the environment's, else the first."""
    connections: dict[str, Connection] = {}
    """All of them, in the file's order."""
    dialect: str | None = None
    """What the models are written in, if not the connection's own dialect."""
    variables: dict[str, Any] = {}
    """`vars`, then the environment's, then `--var`."""
    untyped_variables: frozenset[str] = frozenset()
    """Those that were given as text, and that override no value which could give them a type."""
    variable_origins: dict[str, tuple[str, ...]] = {}
    """For a variable that was written with `${VAR}`, the environment variables in it."""
    process_environment: dict[str, str] = {}
    """Environment variables, over those of `.env`."""
    macro_paths: tuple[str, ...] = ()
    defaults: dict[str, Layer] = {}
    """By folder, such as `marts/finance`. The empty name is every folder."""
    sources: dict[str, Source] = {}
    exposures: dict[str, Exposure] = {}
    versioned: bool = True
    environment_ttl: float = 7 * 24 * 3600
    timezone: str = "UTC"
    rules: dict[str, Any] = {}
    state: str | None = None
    """The name of the connection that holds the state, if not the warehouse itself."""
    manifest: Path | None = None
    """Set for a dbt project that is read as it is, and so has no `headwater.yml`."""

    prod_connection: str | None = None
    """The name of prod's own connection, if that is another."""
    unsaved: Mapping[str, str] = {}
    """The overlay: by path, an editor's text that is read in place of the file on the disk."""

    def read_text(self, path: str) -> str:
        """Read one of the project's files, through the overlay."""
        return read_text(self.root, path, self.unsaved)

    def find_files(self, folder: str, extensions: Collection[str]) -> list[str]:
        """List the project's files under a folder, with those that are only in the overlay."""
        return find_files(self.root, folder, extensions, self.unsaved)

    @property
    def state_name(self) -> str:
        """What the project is called in the state. Two warehouses may share a `state`, but none of its records."""
        shares = self.prod_connection and self.state
        return f"{self.name} on {self.connection.name}" if shares else self.name

    def other_connection(self, name: str | None) -> str:
        """The name, unless it is the environment's own connection."""
        return name if name and name != self.connection.name else ""

    def __repr__(self) -> str:
        return f"Config({self.name!r}, environment={self.environment!r})"
