"""Reads `headwater.yml` into a Config for one environment.

Each key is read as `config.py` declares it. The environment is chosen next, and only then is `${VAR}` filled in for its
variables and connections, so that those of other environments need not be set. All problems are raised together, and
none quotes a line that may hold a secret.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from headwater.engine_types import DEFAULT_TYPE, EngineType, built_in_type, find_engine_type
from headwater.errors import HeadwaterError, Position, Problem, error
from headwater.project.settings import fields as nodes
from headwater.project.settings.config import (
    CONFIG_FILE,
    CONNECTIONS,
    DBT_FILE,
    DEFAULT_WAREHOUSE,
    Config,
    Connection,
    ProjectFile,
    connection_name,
    unknown_connection,
)
from headwater.project.settings.declare import declared_in, keys_of
from headwater.project.settings.environments import environment_name, made_valid, matching_pattern
from headwater.project.settings.fields import (
    Faults,
    YamlNode,
    entries,
    text,
)
from headwater.project.settings.interpolation import fill, read_environment
from headwater.project.settings.secret_names import looks_secret
from headwater.project.settings.variables import typed_like
from headwater.project.settings.yaml import parse_yaml
from headwater.project.text_files import read_text
from headwater.sql.dialects import DIALECTS

_READ_BY_ENVIRONMENT = ("default_env", "environments", "connections", "vars")
"""Only the parts of these that hold for the environment are filled in, so the others may name unset variables."""


def find_root(start: Path | None) -> Path:
    """Return the project's folder: `start`, or else the nearest one from the working directory upward."""
    folder = (start or Path.cwd()).resolve()
    for candidate in [folder] if start else [folder, *folder.parents]:
        if (candidate / CONFIG_FILE).is_file() or (candidate / DBT_FILE).is_file():
            return candidate
    hint = "start a project with `headwater init`, or name its folder with --project"
    if (folder / "headwater.yaml").is_file():
        hint = f"rename headwater.yaml to {CONFIG_FILE}"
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
    """Load the project's settings for one environment. The arguments are the command line's, and win over the file.

    If `offline`, nothing will connect, so a connection's variables need not be set.
    """
    with _document(root, unsaved) as document:
        return replace(_config(root, document, environment, connection, variables, offline), unsaved=unsaved)


def declared_connections(root: Path) -> dict[str, str]:
    """Return the type of each connection as it is written, whether or not its variables are set."""
    with _document(root) as document:
        written = entries(document).get("connections")
        declared = CONNECTIONS.read(written) if written else {}
        return {name: text(entries(node)["type"]) for name, node in declared.items()} or {"default": DEFAULT_TYPE}


@contextmanager
def _document(root: Path, unsaved: Mapping[str, str] = {}) -> Iterator[YamlNode]:
    """Yield the parsed file. An error in the block quotes no line that may hold a secret."""
    file_text = read_text(root, CONFIG_FILE, unsaved)
    try:
        yield parse_yaml(CONFIG_FILE, file_text)
    except HeadwaterError as failure:
        private = private_lines(file_text)
        raise HeadwaterError(*(_without_excerpt(problem, private) for problem in failure.problems)) from None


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
    file = ProjectFile(root, written)
    readers = keys_of(Config, file)
    for key, node in written.items():
        with faults.gathered():
            values[key] = nodes.field(node if key in _READ_BY_ENVIRONMENT else fill(node, process, (key,)), readers)
    if "name" not in written:
        faults.add("the project has no `name`", Position(CONFIG_FILE), "add a line such as `name: shop`")

    values["dbt_settings"] = values.pop("dbt", None)
    default_env, overrides = values.pop("default_env", None), {}
    environments, connections = values.get("environments", {}), values.pop("connections", {})
    values["environment"] = "prod"
    with faults.gathered():
        if environment is not None:
            values["environment"] = environment_name(environment)
        elif default_env:
            values["environment"] = made_valid(text(fill(written["default_env"], process)))
    if pattern := matching_pattern(values["environment"], environments):
        overrides = environments[pattern]
        values["sample"] = overrides.get("sample")
    with faults.gathered():
        project_variables = values.pop("vars", {})
        declared = project_variables | overrides.get("vars", {})
        kept = {name: node for name, node in declared.items() if name not in variables}
        filled = entries(fill(replace(document, value=kept), process))
        # The value that is overridden gives the type. If there is none, another environment's does.
        layers = [declared, project_variables, *(other.get("vars", {}) for other in environments.values())]
        typed = _typed_variables(variables, layers, process)
        values["variables"] = {name: node.plain() for name, node in filled.items()} | dict(variables) | typed
        values["untyped_variables"] = frozenset(n for n, v in variables.items() if isinstance(v, str)) - set(typed)
        values["variable_origins"] = {name: node.filled_from for name, node in filled.items() if node.filled_from}
    with faults.gathered():
        if connection is None and "connection" in overrides:
            connection = connection_name(file).read(fill(overrides["connection"], process))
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


def _chosen_connection(connections: Mapping[str, Connection], name: str | None) -> Connection:
    if name is not None and name not in connections:
        raise unknown_connection(name, list(connections), None)
    chosen = connections[name or next(iter(connections))]
    if chosen.problems:
        raise HeadwaterError(*chosen.problems)
    return chosen


def _connection(node: YamlNode, process: Mapping[str, str]) -> Connection:
    """Read a connection. Its problems are kept in it, since they matter only if it is used."""
    faults, options = Faults(), {}
    for key, child in entries(node).items():
        with faults.gathered():
            filled = fill(child, process)
            options[key] = declared_in(Connection).get(key, _option)(filled)
    kind = options.pop("type", "")
    # An unknown type is an error only once the connection is used.
    declared = EngineType(factory="", options=(), dialect=kind)
    with faults.gathered():
        declared = find_engine_type(kind) or declared
    problems = (
        replace(problem, position=problem.position and replace(problem.position, text=""))
        for problem in faults.problems
    )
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
    """Read an engine's option. A password such as `007` or `1e5` stays text."""
    is_number = type(node.value) in (int, float)
    return node.written if is_number and (looks_secret(node.key) or str(node.value) != node.written) else node.plain()


def private_lines(file_text: str) -> set[int]:
    """Return the numbers of the lines that may hold a secret. It searches the text, since the YAML may be broken."""
    private, depth = set(), None
    for number, line in enumerate(file_text.split("\n"), 1):
        indent = len(line) - len(line.lstrip())
        key = re.match(r"\s*([\w-]+)\s*:", line)
        if key and depth is not None and indent <= depth and key[1] in declared_in(Config):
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
