"""`headwater.yml` to a Config."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from headwater.engine_types import DEFAULT_TYPE, EngineType, built_in_type, find_engine_type
from headwater.errors import HeadwaterError, Position, Problem, did_you_mean, error
from headwater.project.secrets import looks_secret
from headwater.project.settings import fields as nodes
from headwater.project.settings import model_keys
from headwater.project.settings.config import DEFAULT_WAREHOUSE, READING_KEYS, Config, Connection, Exposure, Source
from headwater.project.settings.defaults import Layer, read_layer
from headwater.project.settings.environments import environment_name, made_valid, matching_pattern
from headwater.project.settings.fields import (
    Faults,
    Reader,
    YamlNode,
    by_name,
    entries,
    fields,
    one_of,
    prose,
    text,
    texts,
)
from headwater.project.settings.interpolation import fill, read_environment
from headwater.project.settings.variables import typed_like
from headwater.project.settings.yaml import parse_yaml
from headwater.project.text_files import read_text
from headwater.sql.dialects import DIALECTS

CONFIG_FILE = "headwater.yml"

LINT_RULES = (
    "unused_model",
    "unused_column",
    "ambiguous_name",
    "lineage_warning",
    "stale_description",
    "missing_description",
    "check_on_view",
    "unprotected_grant",
)


def _level(node: YamlNode) -> str:
    return "off" if node.value is False else one_of("off", "warn", "error")(node)


RULES: dict[str, Reader] = {
    "unknown_column": one_of("warn", "error"),
    "no_tags": lambda node: by_name(node, texts),
    **dict.fromkeys(LINT_RULES, _level),
}

_SOURCE: dict[str, Reader] = {
    "description": prose,
    "columns": model_keys.source_columns,
    "tags": texts,
    "meta": model_keys.free_form,
    "loaded_at": text,
    "path": text,
    **{key: model_keys.SEED_KEYS[key] for key in ("null_values", *READING_KEYS)},
    "freshness": model_keys.freshness,
    "checks": model_keys.checks,
}
_EXPOSURE: dict[str, Reader] = {"reads": texts, "description": prose, "url": text, "owner": prose}
_READ_BY_ENVIRONMENT = ("default_env", "environments", "connections", "vars")
"""Only the parts of these that hold for the environment are filled in, so the others may name unset variables."""


def find_root(start: Path | None) -> Path:
    """The project's folder: `start`, or else the nearest one from the working directory upward."""
    folder = (start or Path.cwd()).resolve()
    for candidate in [folder] if start else [folder, *folder.parents]:
        if (candidate / CONFIG_FILE).is_file():
            return candidate
    hint = "start a project with `headwater init`, or name its folder with --project"
    if (folder / "headwater.yaml").is_file():
        hint = f"rename headwater.yaml to {CONFIG_FILE}"
    elif (folder / "dbt_project.yml").is_file():
        hint = "this is a dbt project: pass --project target/manifest.json, or convert it with `headwater import dbt`"
    raise error(f"there is no {CONFIG_FILE} in {start or f'{folder} or any folder above it'}", hint=hint)


def load_config(
    root: Path,
    *,
    environment: str | None = None,
    connection: str | None = None,
    variables: Mapping[str, Any] = {},
    offline: bool = False,
    unsaved: Mapping[str, str] = {},
) -> Config:
    """The project's settings for one environment. The arguments are the command line's, and win over the file.

    If `offline`, nothing will connect, so a connection's variables need not be set.
    """
    with _document(root, unsaved) as document:
        return replace(_config(root, document, environment, connection, variables, offline), unsaved=unsaved)


def declared_connections(root: Path) -> dict[str, str]:
    """The type of each connection as it is written, whether or not its variables are set."""
    with _document(root) as document:
        written = entries(document).get("connections")
        declared = _declared_connections(written) if written else {}
        return {name: text(entries(node)["type"]) for name, node in declared.items()} or {"default": DEFAULT_TYPE}


@contextmanager
def _document(root: Path, unsaved: Mapping[str, str] = {}) -> Iterator[YamlNode]:
    """An error in the block quotes no line that may hold a secret."""
    file_text = read_text(root, CONFIG_FILE, unsaved)
    try:
        yield parse_yaml(CONFIG_FILE, file_text)
    except HeadwaterError as failure:
        private = _private_lines(file_text)
        raise HeadwaterError(*(_without_excerpt(problem, private) for problem in failure.problems)) from None


def config_position(config: Config, *key_path: str) -> Position:
    """The place of a setting, or of the nearest one around it. In a list, a step is an item's text."""
    if config.manifest:
        return Position(config.manifest.name)
    file_text = config.read_text(CONFIG_FILE)
    node = parse_yaml(CONFIG_FILE, file_text)
    for step in key_path:
        children = node.value if isinstance(node.value, dict) else {item.written: item for item in nodes.items(node)}
        child = children.get(step) or next(
            (each for key, each in children.items() if key.lower() == step.lower()), None
        )
        if child is None:
            break
        node = child
    position = node.key_position
    return replace(position, text="") if position.line in _private_lines(file_text) else position


def _config(
    root: Path,
    document: YamlNode,
    environment: str | None,
    connection: str | None,
    variables: Mapping[str, Any],
    offline: bool,
) -> Config:
    faults, written, process = Faults(), entries(document), read_environment(root)
    values: dict[str, Any] = {}
    readers = _readers(root, written)
    for key, node in written.items():
        with faults.gathered():
            values[key] = nodes.field(node if key in _READ_BY_ENVIRONMENT else fill(node, process), readers)
    if "name" not in written:
        faults.add("the project has no `name`", Position(CONFIG_FILE), "add a line such as `name: shop`")

    default_env, overrides = values.pop("default_env", None), {}
    environments, connections = values.pop("environments", {}), values.pop("connections", {})
    values["environment"] = "prod"
    with faults.gathered():
        if environment is not None:
            values["environment"] = environment_name(environment)
        elif default_env:
            values["environment"] = made_valid(text(fill(written["default_env"], process)))
    if pattern := matching_pattern(values["environment"], environments):
        overrides = environments[pattern]
    with faults.gathered():
        project_variables = values.pop("vars", {})
        declared = project_variables | overrides.get("vars", {})
        kept = {name: node for name, node in declared.items() if name not in variables}
        filled = entries(fill(replace(document, value=kept), process))
        # The value that is overridden gives the type. If there is none, another environment's does.
        layers = [declared, project_variables, *(each.get("vars", {}) for each in environments.values())]
        typed = _typed_variables(variables, layers, process)
        values["variables"] = {name: node.plain() for name, node in filled.items()} | dict(variables) | typed
        values["untyped_variables"] = frozenset(n for n, v in variables.items() if isinstance(v, str)) - set(typed)
        values["variable_origins"] = {name: node.filled_from for name, node in filled.items() if node.filled_from}
    with faults.gathered():
        if connection is None and "connection" in overrides:
            connection = _connection_name(fill(overrides["connection"], process), written)
        if connections or not faults.problems:
            values["connections"] = {name: _connection(node, process) for name, node in connections.items()} or {
                "default": _default_connection()
            }
            if offline:
                values["connections"] = {name: replace(c, problems=()) for name, c in values["connections"].items()}
            values["connection"] = _chosen_connection(values["connections"], connection)
            prod = environments.get(matching_pattern("prod", environments), {}).get("connection")
            usual = text(fill(prod, process)) if prod and "state" in values else next(iter(values["connections"]))
            values["prod_connection"] = None if usual == values["connection"].name else usual
    faults.raise_any()
    warehouse = str(values["connection"].options.get("path", DEFAULT_WAREHOUSE))
    values["sources"] = {
        name: replace(source, warehouse=warehouse) if source.path else source
        for name, source in values.get("sources", {}).items()
    }
    return Config(root=root, process_environment=process, **values)


def _typed_variables(
    given: Mapping[str, Any], layers: list[dict[str, YamlNode]], process: Mapping[str, str]
) -> dict[str, Any]:
    """Return those of the variables given as text that a layer has a value for, each in the type of that value."""
    typed = {}
    for name, written in given.items():
        declared = (layer[name] for layer in layers if name in layer and layer[name].value is not None)
        if isinstance(written, str) and (node := next(declared, None)):
            try:
                node = fill(node, process)
            except HeadwaterError:  # An environment variable need not be set for a value that is overridden.
                if isinstance(node.value, str):
                    continue
            typed[name] = typed_like(node.plain(), name, written, node.key_position)
    return typed


def _readers(root: Path, written: Mapping[str, YamlNode]) -> dict[str, Reader]:
    def environment_connection(node: YamlNode) -> YamlNode:
        if "${" not in node.written:
            _connection_name(node, written)
        return node

    def environment(node: YamlNode) -> dict[str, Any]:
        return fields(node, {"connection": environment_connection, "vars": entries})

    return {
        "name": text,
        "dialect": model_keys.dialect,
        "connections": _declared_connections,
        "vars": entries,
        "default_env": text,
        "environments": lambda node: by_name(node, environment),
        "macro_paths": lambda node: nodes.each(node, lambda item: _macro_folder(item, root)),
        "exposures": lambda node: by_name(node, _exposure),
        "defaults": lambda node: dict(by_name(node, lambda child: _folder_defaults(child, root)).values()),
        "sources": lambda node: _sources(node, written),
        "state": lambda node: _connection_name(node, written),
        "versioned": nodes.flag,
        "environment_ttl": nodes.duration,
        "timezone": _timezone,
        "rules": lambda node: fields(node, RULES),
    }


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


def _connection_name(node: YamlNode, written: Mapping[str, YamlNode]) -> str:
    declared = written["connections"].value if "connections" in written else None
    names = list(declared) if declared and isinstance(declared, dict) else ["default"]
    if text(node) not in names:
        raise unknown_connection(text(node), names, node.position)
    return text(node)


def unknown_connection(name: str, names: list[str], position: Position | None) -> HeadwaterError:
    hint = did_you_mean(name, names) or f"the connections are {', '.join(names)}"
    # Someone who passes a URL for a name may have a password in it.
    shown = f"`{name}`" if re.fullmatch(r"[\w .-]*", name) else "of that name"
    return error(f"there is no connection {shown}", position, hint)


def _chosen_connection(connections: Mapping[str, Connection], name: str | None) -> Connection:
    if name is not None and name not in connections:
        raise unknown_connection(name, list(connections), None)
    chosen = connections[name or next(iter(connections))]
    if chosen.problems:
        raise HeadwaterError(*chosen.problems)
    return chosen


def _connection(node: YamlNode, process: Mapping[str, str]) -> Connection:
    faults, options = Faults(), {}
    readers: dict[str, Reader] = {
        "type": lambda each: text(each).lower(),
        "unenforced_policies": one_of("warn", "error"),
    }
    for key, child in entries(node).items():
        with faults.gathered():
            filled = fill(child, process)
            options[key] = readers.get(key, _option)(filled)
    kind = options.pop("type", "")
    # An unknown type is an error only once the connection is used.
    declared = EngineType(factory="", options=(), dialect=kind)
    with faults.gathered():
        declared = find_engine_type(kind) or declared
    problems = (replace(each, position=each.position and replace(each.position, text="")) for each in faults.problems)
    connection = _connection_of_type(node.key, kind, declared, options)
    return replace(connection, position=replace(node.key_position, text=""), problems=tuple(problems))


def _default_connection() -> Connection:
    return _connection_of_type("default", DEFAULT_TYPE, built_in_type(DEFAULT_TYPE), {"path": DEFAULT_WAREHOUSE})


def _connection_of_type(name: str, kind: str, declared: EngineType, options: dict[str, Any]) -> Connection:
    """Return a connection in which the engine's declaration fills in what the options leave unsaid."""
    unenforced = options.pop("unenforced_policies", declared.unenforced_policies)
    dialect = str(options.get("dialect") or declared.dialect).lower()
    return Connection(
        name,
        kind,
        options,
        dialect=dialect if dialect in DIALECTS else "ansi",
        unenforced_policies=unenforced,
        local_path=str(options.get("path") or declared.default_path) if declared.default_path else None,
    )


def _option(node: YamlNode) -> Any:
    """A password such as `007` or `1e5` is not a number."""
    is_number = type(node.value) in (int, float)
    return node.written if is_number and (looks_secret(node.key) or str(node.value) != node.written) else node.plain()


def _macro_folder(node: YamlNode, root: Path) -> str:
    # Path.is_dir raises for a name that is too long.
    if not os.path.isdir(root / text(node)):  # noqa: PTH112
        raise error(f"there is no folder `{text(node)}`", node.position, f"paths start at the folder of {CONFIG_FILE}")
    return text(node).rstrip("/")


def _folder_defaults(node: YamlNode, root: Path) -> tuple[str, Layer]:
    faults, layer = Faults(), {}
    folder = "/".join(part for part in node.key.split("/") if part not in ("", "."))
    parents = [root / "models", root / "seeds"]
    if folder and not any(_has_folder(parent, folder) for parent in parents):
        folders = [path.relative_to(parent).as_posix() for parent in parents for path in parent.glob("*/**/")]
        hint = did_you_mean(folder.removeprefix("models/"), folders) or "`.` stands for every folder"
        faults.add(f"there is no folder `{folder}` under models/ or seeds/", node.key_position, hint)
    with faults.gathered():
        layer = read_layer(node, model_keys.DEFAULT_KEYS)
    faults.raise_any()
    return folder, layer


def _has_folder(parent: Path, folder: str) -> bool:
    """By exact spelling, also on a file system that ignores case."""
    for part in folder.split("/"):
        if not parent.is_dir() or part not in (child.name for child in parent.iterdir()):
            return False
        parent /= part
    return parent.is_dir()


def _sources(node: YamlNode, written: Mapping[str, YamlNode]) -> dict[str, Source]:
    seen: dict[str, str] = {}
    readers = {**_SOURCE, "connection": lambda child: _connection_name(child, written)}

    def source(child: YamlNode) -> Source:
        name, position = child.key, child.key_position
        if not re.fullmatch(r"[^.]+(\.[^.]+){1,3}", name):
            raise error(f"the source `{name}` needs a schema and a table", position, "such as raw.events")
        if seen.setdefault(name.casefold(), name) != name:
            raise error(f"the source `{name}` is given twice", position, "case does not count in names")
        found = Source(name, position=position, **fields(child, readers))
        for key in ("null_values", *READING_KEYS):
            if getattr(found, key) and not found.path:
                raise error(f"`{key}` is for files", entries(child)[key].key_position, "add `path`")
        if found.connection and found.path:
            raise error("files are read by the project's own connection", position, "remove `connection` or `path`")
        return found

    return by_name(node, source)


def _exposure(node: YamlNode) -> Exposure:
    return Exposure(node.key, position=node.key_position, **fields(node, _EXPOSURE, required=["reads"]))


def _timezone(node: YamlNode) -> str:
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(text(node)).key
    except (KeyError, ValueError, OSError):
        hint = did_you_mean(text(node), zoneinfo.available_timezones())
        raise node.must_be("a time zone such as Europe/Amsterdam", hint) from None


def _private_lines(file_text: str) -> set[int]:
    """The lines that may hold a connection's values. Found in the text, since the YAML may be what is broken."""
    private, depth = set(), None
    for number, line in enumerate(file_text.split("\n"), 1):
        indent = len(line) - len(line.lstrip())
        key = re.match(r"\s*([\w-]+)\s*:", line)
        if key and depth is not None and indent <= depth and key[1] in _readers(Path(), {}):
            depth = None
        if depth is None and re.search(r"\bcon\w{0,6}ions\W{0,2}:", line):
            depth = indent
        names = re.findall(r"\b(\w+)\W?:", line)
        if depth is not None or re.search(r"://[^/\s]*@", line) or any(map(looks_secret, names)):
            private.add(number)
    return private


def _without_excerpt(problem: Problem, private: set[int]) -> Problem:
    if problem.position and problem.position.line in private:
        return replace(problem, position=replace(problem.position, text=""))
    return problem
