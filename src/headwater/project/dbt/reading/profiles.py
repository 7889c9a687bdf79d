"""Reads one target of `profiles.yml`: what templates see as `target`, and the connection."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec import Struct

from headwater.engine_types import DEFAULT_TYPE, EngineType, built_in_type, find_engine_type
from headwater.errors import HeadwaterError, Position, Problem, did_you_mean, error
from headwater.project.dbt.files.packages import Package
from headwater.project.dbt.files.scope import Scope, dialect_of
from headwater.project.settings.config import DEFAULT_WAREHOUSE, Connection
from headwater.project.settings.secret_names import looks_secret
from headwater.project.source_yaml import Located, located, read_yaml, with_texts
from headwater.project.templates.render import is_template

PROFILES_FILE = "profiles.yml"
OF_DBT_ITSELF = re.compile(
    r"type|schema|dataset|database|threads|method|priority|query_tag|reuse_connections|client_session_keep_alive"
    r"|keep_open|external_root|.*(retries|retry|timeout|keepalives).*"
)
"""The keys of a target that are no option of a connection, and need none."""
METHODS = {"keyfile": "service-account", "keyfile_json": "service-account-json"} | dict.fromkeys(
    ("token", "refresh_token", "client_id", "client_secret", "token_uri"), "oauth-secrets"
)
"""The `method` of signing in to BigQuery under which dbt reads each key."""
_SHOWN = (
    "dbname",
    "host",
    "port",
    "user",
    "role",
    "warehouse",
    "account",
    "project",
    "dataset",
    "location",
    "path",
    "external_root",
)


class Target(Struct, frozen=True):
    """One target of a profile."""

    values: dict[str, Any]
    """What templates see as `target`. It holds no secret."""
    connection: Connection
    warnings: tuple[Problem, ...] = ()


class Profile:
    """A project's entry in the first `profiles.yml` in the places where dbt looks."""

    def __init__(self, project: Package, variables: Mapping[str, Any], environment: Mapping[str, str]) -> None:
        self._scope = Scope([project], {}, variables, environment)
        self._name = environment.get("DBT_PROFILE") or str(self.value(project.settings, "profile") or "")
        self._written = Located()
        named = environment.get("DBT_PROFILES_DIR")
        for folder in [Path(named).absolute()] if named else [project.root, Path.home() / ".dbt"]:
            if (folder / PROFILES_FILE).is_file():
                path = PROFILES_FILE if folder == project.root else (folder / PROFILES_FILE).as_posix()
                document = read_yaml(project.root, path)
                if not (written := document.mapping(self._name)).mapping("outputs"):
                    hint = did_you_mean(self._name, document) or "add it, with its `outputs`"
                    raise error(f"there is no profile `{self._name}`", Position(path), hint)
                self._written = written
                break
        self.outputs = self._written.mapping("outputs")

    @property
    def default_target(self) -> str:
        """The name of the target that dbt takes when it is given none."""
        usual = "default" if self.outputs else "dev"
        return self._scope.environment.get("DBT_TARGET") or str(self.value(self._written, "target") or usual)

    def target(self, name: str | None) -> Target:
        """Return a target, by default the profile's own. With no profile at all, it is a new DuckDB file."""
        if not self.outputs:
            message = f"there is no {PROFILES_FILE}, so the warehouse is the DuckDB file {DEFAULT_WAREHOUSE}"
            position = self._scope.root.settings.position("profile")
            warning = Problem(message, position, "put one in the project or ~/.dbt, or set DBT_PROFILES_DIR", "warning")
            return self._target(name or "dev", located({"type": DEFAULT_TYPE}, position), (warning,))
        name = name or self.default_target
        if name not in self.outputs:
            hint = did_you_mean(name, self.outputs) or f"its targets are {', '.join(self.outputs)}"
            shown = f"`{name}`" if re.fullmatch(r"[\w .-]*", name) else "of that name"
            raise error(f"the profile has no target {shown}", self._written.position("outputs"), hint)
        return self._target(name, self.outputs.mapping(name), ())

    def _target(self, name: str, output: Located, warnings: tuple[Problem, ...]) -> Target:
        given, problems = {}, list[Problem]()
        for key in output:
            try:
                given[key] = self.value(output, key)
            except HeadwaterError as failure:
                if key in ("type", "schema", "dataset"):
                    raise
                problems += failure.problems
        kind = str(given.get("type", "")).lower()
        declared = find_engine_type(kind)
        if declared is None or not declared.dbt_options:
            hint = "for lineage, pass --project target/manifest.json; to run it, convert it with `headwater import dbt`"
            problems.append(Problem(f"there is no connection to dbt's `{kind}`", output.position("type"), hint))
            declared = EngineType(factory="", options=(), dialect=dialect_of(kind), dbt_options={})
        options, unread = _options(given, declared)
        warnings += tuple(
            Problem(f"`{key}` of the target `{name}` has no effect here", output.position(key), None, "warning")
            for key in unread
        )
        path = str(options.get("path") or built_in_type(DEFAULT_TYPE).default_path)
        database = next((given[key] for key in ("database", "dbname", "project", "catalog") if given.get(key)), None)
        values = {key: given[key] for key in _SHOWN if key in given} | {
            "name": name,
            "target_name": name,
            "profile_name": self._name,
            "type": kind,
            "threads": given.get("threads", 1),
            "database": database_in(path) if declared.default_path else database,
            "schema": str(given.get("schema") or given.get("dataset") or "main"),
        }
        connection = Connection(
            name,
            kind,
            options,
            output.position(),
            declared.dialect,
            tuple(problems),
            declared.unenforced_policies,
            path if declared.default_path else None,
        )
        return Target(values, connection, warnings)

    def value(self, entry: Located, key: str) -> Any:
        """Return a value of the profile, rendered."""

        def rendered(text: str, _: str) -> Any:
            if not is_template(text):
                return text
            from headwater.project.dbt.jinja.context import Context

            context, at = Context(self._scope, self._scope.root.name, "profile"), entry.position(key)
            return context.evaluate(at.file, at.line, lambda: context.native(text))

        return with_texts(entry.get(key), rendered)


def _options(given: dict[str, Any], declared: EngineType) -> tuple[dict[str, Any], list[str]]:
    """Return a connection's options, and the target's keys that have no equal."""
    names, method = declared.dbt_options or {}, given.get("method")
    used = {
        key: value
        for key, value in given.items()
        if value is not None and (not method or METHODS.get(key, method) == method)
    }
    options = {
        names[key]: str(v) if looks_secret(names[key]) and isinstance(v, int | float) else v
        for key, v in used.items()
        if key in names
    }
    unread = [
        key for key, value in used.items() if names and value and key not in names and not OF_DBT_ITSELF.fullmatch(key)
    ]
    return declared.complete_import(options), unread


def database_in(path: str) -> str:
    """Return the name that DuckDB gives the database at a path, such as `shop` for `md:shop?mode=ro`."""
    return PurePosixPath(path.partition("?")[0].rpartition(":")[2]).stem
