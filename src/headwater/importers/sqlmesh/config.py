"""`config.yaml`: gateways to connections, and the variables and defaults that models start from."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from headwater.errors import Position, error
from headwater.importers.connections import (
    chosen_name,
    connection,
    is_environment_name,
    report_as_notes,
    without_secret,
)
from headwater.importers.converted import FromEnvironment, Options, Report
from headwater.project.dbt.files.scope import dialect_of
from headwater.project.source_yaml import Located, located, with_texts, without_empty, yaml_mapping
from headwater.project.text_files import read_text
from headwater.sql.template_tags import replace_tags

_FILES = ("config.yaml", "config.yml", "sqlmesh.yaml", "sqlmesh.yml")
_ENV_VAR = re.compile(r"""\{\{-?\s*env_var\(\s*['"](\w+)['"]\s*(?:,\s*['"]?([^'"(){}]*)['"]?\s*)?\)\s*-?\}\}""")
_REFERENCE = re.compile("\ue000([^\ue001]*)\ue001")
_READ = {"project", "gateways", "default_gateway", "model_defaults", "variables", "model_naming", "ignore_patterns"}
_READ |= {"before_all", "after_all", "default_connection", "default_target_environment", "time_column_format"}
_OF_SQLMESH_ITSELF = {"disable_anonymized_analytics", "log_limit", "cache_dir", "snapshot_ttl", "environment_ttl"}
_OF_SQLMESH_ITSELF |= {"linter", "format", "ui", "plan", "run", "migration", "janitor", "infer_python_dependencies"}
_OF_SQLMESH_ITSELF |= {"physical_schema_mapping", "physical_table_naming_convention", "default_test_connection"}
_CURES = {
    "notification_targets": "have your scheduler act on the exit status of `headwater run`",
    "cicd_bot": "run `headwater plan` in CI",
    "virtual_environment_mode": "set `versioned: false` for tables under their own names",
}
_NEEDLESS = ("type", "method", "concurrent_tasks", "register_comments", "pre_ping", "pretty_sql", "connect_timeout")
_SPELLINGS: dict[str, dict[str, str | None]] = {
    "duckdb": {"database": "path", "connector_config": "settings"},
    "bigquery": {"execution_project": "billing_project", "impersonated_service_account": "impersonate_service_account"},
    "snowflake": {"private_key_path": "private_key_file"},
}


class SqlMeshSettings(Struct, frozen=True):
    document: Located
    defaults: Located
    dialect: str
    variables: dict[str, Any]
    gateway: str
    database: str
    """The connection's own."""
    connections: dict[str, dict[str, Any]]
    environments: dict[str, dict[str, Any]]


def read_settings(root: Path, options: Options, report: Report) -> SqlMeshSettings:
    document = _document(root, report)
    report.report_unread(document, _READ | _OF_SQLMESH_ITSELF, _CURES)
    for key in sorted(_OF_SQLMESH_ITSELF.intersection(document) - {"disable_anonymized_analytics"}):
        report.note(f"`{key}` is about how SQLMesh itself works, and is left out", document.position(key))
    gateways = document.mapping("gateways")
    if not gateways or "connection" in gateways:
        gateways = gateways.with_values({"local": gateways})
    wanted = options.target or document.text("default_gateway") or next(iter(gateways))
    by_case = {name.lower(): name for name in gateways}
    chosen = chosen_name(by_case.get(wanted.lower(), wanted), gateways, "gateway", document.position("gateways"))
    connections, environments, kind = dict[str, Any](), {}, ""
    for name in dict.fromkeys((chosen, *gateways)):
        gateway, others = gateways.mapping(name), Report()
        theirs = gateway.mapping("connection") or document.mapping("default_connection")
        own_kind, own_report = theirs.text("type") if theirs else "duckdb", report if name == chosen else others
        spellings = dict.fromkeys(_NEEDLESS) | _SPELLINGS.get(own_kind, {})
        if (ours := connection(name, own_kind, theirs, spellings, own_report)) and (connections or name == chosen):
            connections[name] = ours
        for key in filter(gateway.get, ("state_connection", "state_schema", "test_connection", "scheduler")):
            report.note(f"`{key}` is left out", gateway.position(key), "`state` names a Postgres that keeps the state")
        report_as_notes(others, report)
        kind = kind or own_kind
        if name != chosen and name in connections and is_environment_name(name):
            environments[name] = {"connection": name, "vars": _variables(gateway, report) | {"gateway": name}}
    gateway, first = gateways.mapping(chosen), connections.get(chosen, {})
    defaults = document.mapping("model_defaults")
    defaults = defaults.with_values({**defaults, **gateway.mapping("model_defaults")})
    variables = _variables(document, report) | _variables(gateway, report) | {"gateway": chosen}
    database = str(first.get("database") or first.get("project") or Path(str(first.get("path", ""))).stem)
    dialect = dialect_named(defaults.text("dialect") or kind)
    return SqlMeshSettings(document, defaults, dialect, variables, chosen, database, connections, environments)


def dialect_named(written: str) -> str:
    return dialect_of(written.partition(",")[0].strip().lower())


def _variables(holder: Located, report: Report) -> dict[str, Any]:
    variables = holder.mapping("variables")
    return {
        name.lower(): without_secret(name, value, name, variables.position(name), report)
        for name, value in variables.items()
    }


def _document(root: Path, report: Report) -> Located:
    def marked(found: re.Match[str]) -> str:
        return f"\ue000{found[1]}{'' if found[2] is None else f':-{found[2].strip()}'}\ue001"

    def restored(text: str, _: str) -> str:
        return FromEnvironment(_REFERENCE.sub(r"${\1}", text)) if _REFERENCE.search(text) else text

    path = next((file for file in _FILES if (root / file).is_file()), None)
    if (root / "config.py").is_file():
        hint = "check `dialect`, `connections` and `vars` in headwater.yml, or write it as config.yaml and import again"
        report.unconverted("config.py is not run: only plain model defaults are read", Position("config.py"), hint)
        if path is None:
            return _read_from_python(root)
    if path is None:
        raise error(f"{root} has no config.yaml or config.py", hint="name the folder of a SQLMesh project")
    text = _ENV_VAR.sub(marked, read_text(root, path))
    text = re.sub(r"\{\{\s*user\(\)\s*\}\}", "\ue000USER\ue001", text)
    for found in re.finditer(r"(?m)^[^#\n]*?(\{[{%])", text):
        position = Position(path, text.count("\n", 0, found.start(1)) + 1)
        report.unconverted("of the Jinja in this file, only `env_var` is kept", position, "set it in headwater.yml")
    text = replace_tags(text, lambda tag: None if not tag.is_code else "" if tag.keyword else "unknown")
    document: Located = with_texts(yaml_mapping(text, path), restored)
    return document


def _read_from_python(root: Path) -> Located:
    """Return the literal arguments of the first `ModelDefaultsConfig(...)`."""
    defaults: dict[str, Any] = {}
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        for node in ast.walk(ast.parse(read_text(root, "config.py"))):
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("ModelDefaultsConfig"):
                given = {
                    keyword.arg: keyword.value.value
                    for keyword in node.keywords
                    if isinstance(keyword.value, ast.Constant)
                }
                defaults = defaults or without_empty({key: value for key, value in given.items() if key})
    return located({"model_defaults": defaults}, Position("config.py"))
