"""The keys of `headwater.yml`, each declared once with its type, default, form and help.

To add a key to the project, a source or an exposure, add a field here (see `declare.py`). `config_file.py` reads the
file through these declarations, and then chooses the environment, its variables and its connection.
"""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from headwater.engine_types import DEFAULT_TYPE, built_in_type, built_in_types
from headwater.errors import HeadwaterError, Position, Problem, did_you_mean, error
from headwater.project.settings.checks import Check
from headwater.project.settings.declare import (
    Form,
    Setting,
    choice,
    declared_in,
    keys_of,
    list_of,
    mapping,
    mapping_of,
    named,
    object_schema,
)
from headwater.project.settings.defaults import Layer, read_layer
from headwater.project.settings.fields import Faults, YamlNode, by_name, entries, one_of, text
from headwater.project.settings.forms import DIALECT, DURATION, FLAG, FREE, PROSE, TEXT, TEXTS, TIMEZONE
from headwater.project.settings.model import (
    DEFAULT_KEYS,
    SEED_KEYS,
    SEEDS,
    ColumnSettings,
    Freshness,
    Names,
    Settings,
    columns_form,
)
from headwater.project.settings.samples import Sample, read_sample
from headwater.project.text_files import find_files, read_text

CONFIG_FILE = "headwater.yml"
DBT_FILE = "dbt_project.yml"
DEFAULT_WAREHOUSE = built_in_type(DEFAULT_TYPE).default_path


class ProjectFile(Struct, frozen=True):
    """What a key's reader may need to know besides its own value."""

    root: Path = Path()
    written: Mapping[str, YamlNode] = {}
    """The file's top-level entries."""


def _type_help() -> str:
    *others, last = built_in_types()
    return f"{', '.join(others)} or {last}. Each has keys of its own."


class Connection(Struct, frozen=True):
    """One entry of `connections`."""

    name: str
    type: Annotated[str, Setting(TEXT.read_with(lambda node: text(node).lower()), _type_help, required=True)]
    options: dict[str, Any]
    """Every other key, with `${VAR}` filled in. The engine of that type validates them."""
    position: Position | None = None
    dialect: str = ""
    """What a model that runs there is written in, unless it or the project says."""
    problems: tuple[Problem, ...] = ()
    """Why it cannot be used, such as a variable that is not set. That matters only once it is needed."""
    unenforced_policies: Annotated[
        str, Setting(choice("warn", "error"), "What to do with a policy that the engine cannot enforce.")
    ] = "error"
    local_path: str | None = None
    """Where its data is, for an engine that keeps it on this machine."""

    def __repr__(self) -> str:
        return f"Connection({self.name!r}, {self.type!r})"


def _declared_connections(node: YamlNode) -> dict[str, YamlNode]:
    if isinstance(node.value, str):  # Most likely a URL, which the usual message would show.
        hint = "such as {main: {type: postgres, url: ...}}"
        raise error("`connections` must be a mapping of names to connections", node.key_position, hint)
    return by_name(node, _declared_connection)


def _declared_connection(node: YamlNode) -> YamlNode:
    if not isinstance(node.value, dict) or "type" not in node.value:
        hint = "such as {type: duckdb, path: warehouse.duckdb}"
        raise error(f"the connection `{node.key}` needs a `type`", node.key_position, hint)
    return node


CONNECTIONS = named(
    Form(_declared_connection, {**mapping_of(Connection).schema, "additionalProperties": True})
).read_with(_declared_connections)
"""It gives the nodes as they are written, since only a connection that is used needs its variables set."""


def connection_name(file: ProjectFile) -> Form:
    """Return the form of a value that names one of the file's connections."""
    declared = file.written["connections"].value if "connections" in file.written else None
    names = list(declared) if declared and isinstance(declared, dict) else ["default"]

    def read(node: YamlNode) -> str:
        if text(node) not in names:
            raise unknown_connection(text(node), names, node.position)
        return text(node)

    return TEXT.read_with(read)


def unknown_connection(name: str, names: list[str], position: Position | None) -> HeadwaterError:
    """Return the error for a name that is no connection."""
    hint = did_you_mean(name, names) or f"the connections are {', '.join(names)}"
    # Someone who passes a URL for a name may have a password in it.
    shown = f"`{name}`" if re.fullmatch(r"[\w .-]*", name) else "of that name"
    return error(f"there is no connection {shown}", position, hint)


def _as_for_models(key: str) -> Setting:
    return replace(declared_in(Settings)[key], kinds=())


class Source(Struct, frozen=True, omit_defaults=True):
    """A table that the project reads and does not build."""

    name: str
    description: Annotated[str | None, _as_for_models("description")] = None
    columns: Annotated[
        dict[str, ColumnSettings],
        Setting(columns_form(None), "Their types hold for text files, or stand in for an unreadable warehouse's."),
    ] = {}
    tags: Annotated[Names, _as_for_models("tags")] = ()
    loaded_at: Annotated[str | None, Setting(TEXT, "The column that says when a row arrived.")] = None
    path: Annotated[str | None, Setting(TEXT, "Its files: a path or a pattern.")] = None
    null_values: Annotated[Names, _as_for_models("null_values")] = ()
    freshness: Annotated[Freshness | None, _as_for_models("freshness")] = None
    checks: Annotated[tuple[Check, ...], _as_for_models("checks")] = ()
    connection: Annotated[str | None, Setting(connection_name, "Where it is, if not on its readers' connection.")] = (
        None
    )
    position: Position | None = None
    meta: Annotated[dict[str, Any], _as_for_models("meta")] = {}
    separator: Annotated[str | None, _as_for_models("separator")] = None
    encoding: Annotated[str | None, _as_for_models("encoding")] = None
    date_format: Annotated[str | None, _as_for_models("date_format")] = None
    decimal_mark: Annotated[Literal[".", ","] | None, _as_for_models("decimal_mark")] = None
    warehouse: str = DEFAULT_WAREHOUSE
    """The DuckDB file that reads its files. What is made of them is kept beside that."""
    has_more_columns: bool = False
    """Whether `columns` may list only some, as in dbt."""

    @property
    def reading_settings(self) -> tuple[tuple[str, str], ...]:
        """The settings besides `null_values` that say how its files are read, as far as they are set."""
        return tuple((key, value) for key in _FILE_KEYS if key != "null_values" and (value := getattr(self, key)))


_FILE_KEYS = [key for key in declared_in(Source) if key in SEED_KEYS and SEED_KEYS[key].kinds == SEEDS]
"""The keys that a source shares with seeds alone. They say how files are read, and are part of its fingerprint."""


def _sources(file: ProjectFile) -> Form:
    source_form = mapping(keys_of(Source, file))
    seen: dict[str, str] = {}

    def read(node: YamlNode) -> Source:
        name, position = node.key, node.key_position
        if not re.fullmatch(r"[^.]+(\.[^.]+){1,3}", name):
            raise error(f"the source `{name}` needs a schema and a table", position, "such as raw.events")
        if seen.setdefault(name.casefold(), name) != name:
            raise error(f"the source `{name}` is given twice", position, "case does not count in names")
        source = Source(name, position=position, **source_form.read(node))
        for key in _FILE_KEYS:
            if getattr(source, key) and not source.path:
                raise error(f"`{key}` is for files", entries(node)[key].key_position, "add `path`")
        if source.connection and source.path:
            raise error("files are read by the project's own connection", position, "remove `connection` or `path`")
        return source

    return named(source_form.read_with(read))


class Exposure(Struct, frozen=True):
    """A reader outside the project."""

    name: str
    reads: Annotated[Names, Setting(TEXTS, "Tables or columns.", required=True)]
    description: Annotated[str | None, Setting(PROSE, "What it is.")] = None
    url: Annotated[str | None, Setting(TEXT, "Where it is.")] = None
    owner: Annotated[str | None, Setting(PROSE, "Who answers for it.")] = None
    position: Position | None = None


def _exposure(node: YamlNode) -> Exposure:
    return Exposure(node.key, position=node.key_position, **_EXPOSURE.read(node))


_EXPOSURE = mapping(keys_of(Exposure))


def _level(node: YamlNode) -> str:
    return "off" if node.value is False else one_of("off", "warn", "error")(node)


_LEVEL = Form(_level, {"enum": ["off", False, "warn", "error"]})
LINT_RULES = (
    "unused_model",
    "unused_column",
    "ambiguous_name",
    "lineage_warning",
    "stale_description",
    "missing_description",
    "check_on_view",
)
_RULES = {
    "unknown_column": Setting(choice("warn", "error"), "Default: error."),
    "no_tags": Setting(named(TEXTS), "For a tag, the models that it may not reach."),
    **dict.fromkeys(LINT_RULES, Setting(_LEVEL, "A rule of `lint`.")),
    "unprotected_grant": Setting(_LEVEL, "No longer has an effect."),
}


_DBT = mapping(
    {
        "name": Setting(TEXT, "The package name of the project's own macros."),
        "target": Setting(FREE, "What templates see as `target`. Default: the environment's name, and the dialect."),
        "vars": Setting(FREE, "Variables, which may stand under a package's name. The project's `vars` win."),
        "dispatch": Setting(list_of(FREE), "As in dbt_project.yml."),
        "quoting": Setting(FREE, "As in dbt_project.yml."),
        "flags": Setting(FREE, "As in dbt_project.yml."),
        "settled_vars": Setting(FREE, "The variables that an import wrote settings from. Another value is refused."),
        "sources": Setting(FREE, "The table that `source('a', 'b')` means, under `a.b`, if it is not that."),
    }
)


def _environments(file: ProjectFile) -> Form:
    """Return the form of `environments`. It gives nodes, which are filled in once the environment is known."""

    def connection(node: YamlNode) -> YamlNode:
        if "${" not in node.written:
            connection_name(file).read(node)
        return node

    keys = {
        "connection": Setting(TEXT.read_with(connection), "In place of the first."),
        "vars": Setting(FREE.read_with(entries), "Over the project's."),
        "sample": Setting(TEXTS.read_with(_sample), "Keys and their shares, as in `raw.users.id=1%`, or `empty`."),
    }
    return named(mapping(keys))


def _sample(node: YamlNode) -> Sample | None:
    return read_sample(TEXTS.read(node), node.position)


def _macro_paths(file: ProjectFile) -> Form:
    def read(node: YamlNode) -> str:
        # Path.is_dir raises for a name that is too long.
        if not os.path.isdir(file.root / text(node)):  # noqa: PTH112
            hint = f"paths start at the folder of {CONFIG_FILE}"
            raise error(f"there is no folder `{text(node)}`", node.position, hint)
        return text(node).rstrip("/")

    return list_of(TEXT.read_with(read))


def _defaults(file: ProjectFile) -> Form:
    folders = named(Form(lambda node: _folder_defaults(node, file.root), object_schema(DEFAULT_KEYS)))

    def read(node: YamlNode) -> dict[str, Layer]:
        layers: dict[str, Layer] = {}
        for key, (folder, layer) in folders.read(node).items():
            if folder in layers:
                raise error(f"the folder `{key}` is given twice", entries(node)[key].key_position, "merge the two")
            layers[folder] = layer
        return layers

    return folders.read_with(read)


def _folder_defaults(node: YamlNode, root: Path) -> tuple[str, Layer]:
    """Read one entry of `defaults`, and return its folder and its settings."""
    faults, layer = Faults(), {}
    folder = "/".join(part for part in node.key.split("/") if part not in ("", "."))
    parents = [root / "models", root / "seeds"]
    if folder and not any(_has_folder(parent, folder) for parent in parents):
        folders = [path.relative_to(parent).as_posix() for parent in parents for path in parent.glob("*/**/")]
        hint = did_you_mean(folder.removeprefix("models/"), folders) or "`.` stands for every folder"
        faults.add(f"there is no folder `{folder}` under models/ or seeds/", node.key_position, hint)
    with faults.gathered():
        layer = read_layer(node, DEFAULT_KEYS)
    faults.raise_any()
    return folder, layer


def _has_folder(parent: Path, folder: str) -> bool:
    """Tell whether a folder exists with exactly this spelling, also on a file system that ignores case."""
    for part in folder.split("/"):
        if not parent.is_dir() or part not in (child.name for child in parent.iterdir()):
            return False
        parent /= part
    return parent.is_dir()


class Config(Struct, frozen=True, kw_only=True, eq=False):
    """The project's settings, as they hold for one environment."""

    name: Annotated[str, Setting(TEXT, "The project's name in the state.", required=True)]
    dialect: Annotated[
        str | None, Setting(DIALECT, "What the models are written in. Default: the connection's own.")
    ] = None
    connections: Annotated[dict[str, Connection], Setting(CONNECTIONS, "By name. The first is the default.")] = {}
    state: Annotated[
        str | None, Setting(connection_name, "The connection that keeps the state. Default: the warehouse.")
    ] = None
    variables: Annotated[dict[str, Any], Setting(FREE.read_with(entries), "Variables for templates.", key="vars")] = {}
    """`vars`, then the environment's, then `--var`."""
    environment: Annotated[
        str, Setting(TEXT, "The environment when there is no --env. Default: prod.", key="default_env")
    ]
    """`--env`, or else `default_env`."""
    environments: Annotated[dict[str, dict[str, Any]], Setting(_environments, "By name or pattern.")] = {}
    """As they are written. What holds for this one is already in `connection` and `variables`."""
    environment_ttl: Annotated[float, Setting(DURATION, "How long an unused environment lasts. Default: 7d.")] = (
        7 * 24 * 3600
    )
    versioned: Annotated[bool, Setting(FLAG, "The default for each model.")] = True
    timezone: Annotated[str, Setting(TIMEZONE, "The project's clock. Default: UTC.")] = "UTC"
    macro_paths: Annotated[Names, Setting(_macro_paths, "More folders of macros.")] = ()
    defaults: Annotated[dict[str, Layer], Setting(_defaults, "The settings of models and seeds, by folder.")] = {}
    """By folder, such as `marts/finance`. The empty name is every folder."""
    sources: Annotated[dict[str, Source], Setting(_sources, "Tables that the project reads and does not build.")] = {}
    exposures: Annotated[
        dict[str, Exposure], Setting(named(_EXPOSURE.read_with(_exposure)), "Readers outside the project.")
    ] = {}
    rules: Annotated[dict[str, Any], Setting(mapping(_RULES), "How strict `compile` and `lint` are.")] = {}

    dbt_settings: Annotated[
        dict[str, Any] | None,
        Setting(_DBT, "Render all templates as dbt does, with the packages in dbt_packages/.", key="dbt"),
    ] = None

    root: Path
    connection: Connection
    """`--connection`, else the environment's, else the first."""
    prod_connection: str | None = None
    """The name of prod's own connection, if that is another."""
    sample: Sample | None = None
    """What the environment builds from, if not all the data."""
    untyped_variables: frozenset[str] = frozenset()
    """The variables that were given as text, and that override no value which could give them a type."""
    variable_origins: dict[str, Names] = {}
    """For a variable that was written with `${VAR}`, the environment variables in it."""
    process_environment: dict[str, str] = {}
    """Environment variables, over those of `.env`."""
    manifest: Path | None = None
    """Set for a dbt project that is read as it is, and so has no `headwater.yml`."""
    dbt: Any = None
    """The `DbtProject` that loads and renders the models, if the templates are dbt's. It is not typed, since it imports
    this module, and only a project that has one pays for importing it."""
    is_full_refresh: bool = False
    """Whether the run was given `--full-refresh`, which dbt's templates can ask."""
    state_scope: str = ""
    """What tells this project from others of its name in one state, such as a dbt target's schema."""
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
        """The project's name in the state. Two warehouses may share a `state` connection, but none of its records."""
        shares = self.prod_connection and self.state
        name = f"{self.name} in {self.state_scope}" if self.state_scope else self.name
        return f"{name} on {self.connection.name}" if shares else name

    @property
    def is_dbt_project(self) -> bool:
        """Whether it is a dbt project that is read as it is. One of our own with `dbt:` is not."""
        return bool(self.state_scope)

    @property
    def file(self) -> str:
        """The file that makes the folder a project."""
        return DBT_FILE if self.is_dbt_project else CONFIG_FILE

    def other_connection(self, name: str | None) -> str:
        """Return the name, or "" if it is the environment's own connection."""
        return name if name and name != self.connection.name else ""

    def __repr__(self) -> str:
        return f"Config({self.name!r}, environment={self.environment!r})"
