"""Converts `profiles.yml` to connections. No secret is carried over: each becomes a `${VAR}`."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from headwater.engine_types import find_engine_type
from headwater.errors import HeadwaterError, error
from headwater.importers.connections import holds_secret, is_environment_name, report_as_notes
from headwater.importers.converted import FromEnvironment, Options, Report
from headwater.project.dbt.files.packages import Package
from headwater.project.dbt.reading.profiles import METHODS, OF_DBT_ITSELF, PROFILES_FILE, Profile
from headwater.project.settings.interpolation import read_environment
from headwater.project.settings.secret_names import looks_secret
from headwater.project.source_yaml import Located, without_empty
from headwater.sql.template_tags import STRING, find_tags

_ENV_VAR = re.compile(
    rf"\{{\{{-?\s*env_var\(\s*['\"](\w+)['\"]\s*(?:,\s*(?:default\s*=\s*)?({STRING}|[\w.]+)\s*)?\)"
    r"(?:\s*\|\s*(?:as_\w+|int|string))*\s*-?\}\}"
)
_PRODUCTION = ("prod", "production")


class Targets:
    """The targets of a project's profile. The `chosen` one becomes prod."""

    def __init__(self, project: Package, options: Options, report: Report) -> None:
        self.process = read_environment(project.root)
        if options.profiles_dir:
            if not (options.profiles_dir / PROFILES_FILE).is_file():
                raise error(f"there is no {PROFILES_FILE} in {options.profiles_dir}", hint="check --profiles-dir")
            self.process = {**self.process, "DBT_PROFILES_DIR": str(options.profiles_dir)}
        profile = Profile(project, {}, self.process)
        is_named = profile.default_target != "default" or "default" in profile.outputs
        self._usual = profile.default_target if is_named else next(iter(profile.outputs))
        self.chosen = options.target or next((name for name in _PRODUCTION if name in profile.outputs), self._usual)
        self.connections: dict[str, dict[str, Any]] = {}
        if not profile.outputs:
            hint = "import again with --profiles-dir, or set `connections` in headwater.yml and check the schemas"
            message = "no profile was found, so the connection is a new DuckDB file and the schema is `main`"
            report.unconverted(message, project.settings.position("profile"), hint)
        for name in dict.fromkeys((self.chosen, *profile.outputs)) if self.chosen in profile.outputs else ():
            others = Report()
            output = profile.outputs.mapping(name)
            connection = _connection(name, output, profile, report if name == self.chosen else others)
            report_as_notes(others, report)
            if connection and (self.connections or name == self.chosen):
                self.connections[name] = connection

    def settings(self) -> dict[str, Any]:
        """Return the connections and environments. A command with no `--env` stays out of prod if dbt's did."""
        others = [name for name in list(self.connections)[1:] if is_environment_name(name)]
        default = None if self._usual == self.chosen else self._usual if self._usual in others else "dev"
        return {
            "default_env": default if self.connections else None,
            "connections": self.connections,
            "environments": {name: {"connection": name} for name in others},
        }


def _evaluated(entry: Located, key: str, profile: Profile) -> Any:
    with suppress(HeadwaterError):
        return profile.value(entry, key)
    return None


def _with_references(text: str) -> str:
    """Replace each plain `{{ env_var(...) }}` by `${VAR}`, so that its value is never written down."""

    def reference(found: re.Match[str]) -> str:
        default = found[2] and (found[2][1:-1] if found[2][0] in "'\"" else found[2])
        is_hidden = default is None or "}" in default or (default and looks_secret(found[1]))
        return f"${{{found[1]}}}" if is_hidden else f"${{{found[1]}:-{default}}}"

    return FromEnvironment(_ENV_VAR.sub(reference, text.replace("${", "$${"))) if _ENV_VAR.search(text) else text


def _connection(name: str, output: Located, profile: Profile, report: Report) -> dict[str, Any] | None:
    kind = str(_evaluated(output, "type", profile)).lower()
    declared = find_engine_type(kind)
    if declared is None or declared.dbt_options is None:
        hint = "set `connections` in headwater.yml; `dialect` says what the models are written in"
        report.unconverted(f"the target `{name}` is on {kind}, which has no connection type", output.position(), hint)
        return None
    connection: dict[str, Any] = {"type": kind}
    if kind == "spark":
        hint = "set `remote` to a Spark Connect address, or `master`, in headwater.yml"
        report.unconverted(f"the way in which `{name}` reaches Spark has no equal", output.position("method"), hint)
        return connection | {"remote": FromEnvironment("${SPARK_REMOTE}")}
    method = _evaluated(output, "method", profile) if kind == "bigquery" else None
    for key, value in output.items():
        if method and METHODS.get(key, method) != method:
            continue
        if option := declared.dbt_options.get(key):
            variable = re.sub(r"\W", "_", f"{name}_{option}").upper()
            connection[option] = _value(
                key, value, variable, output, profile, report, is_path=option in declared.file_options
            )
        elif value and not OF_DBT_ITSELF.fullmatch(key):
            hint = "see what a connection takes in the manual's page on engines"
            report.unconverted(f"`{key}` of the target `{name}` has no equal", output.position(key), hint)
    return without_empty(declared.complete_import(connection))


def _value(
    key: str, value: Any, variable: str, output: Located, profile: Profile, report: Report, *, is_path: bool = False
) -> Any:
    """Convert one value of a target. A secret, or a template that cannot be evaluated, becomes `${variable}`."""
    if isinstance(value, Located):
        return {
            inner: _value(inner, item, re.sub(r"\W", "_", f"{variable}_{inner}").upper(), value, profile, report)
            for inner, item in value.items()
        }
    written = _with_references(value) if isinstance(value, str) else value
    is_place = is_path or key in ("auth_uri", "token_uri", "auth_provider_x509_cert_url", "oauth_token_request_url")
    is_secret = (not is_place and (key == "pass" or looks_secret(key))) or holds_secret(written)
    if is_secret and (whole := re.fullmatch(r"\$\{(\w+)(:-.*)?\}", str(written))) and written is not value:
        return FromEnvironment(f"${{{whole[1]}}}" if whole[2] != ":-" else written)
    if not is_secret and not find_tags(str(written)):
        return written
    if not is_secret and "env_var" not in value and (known := _evaluated(output, key, profile)) is not None:
        return known
    if value in ("", None):
        return None
    report.note(f"`{key}` is read from ${{{variable}}} now", output.position(key), "set that, or put it in .env")
    return FromEnvironment(f"${{{variable}}}")
