"""Converts another tool's connection to ours. No secret is carried over: each becomes a `${VAR}`."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

from headwater.engine_types import built_in_types, find_engine_type
from headwater.errors import Position, did_you_mean, error
from headwater.importers.converted import FromEnvironment, Report
from headwater.project.settings.config import CONFIG_FILE
from headwater.project.settings.secret_names import is_secret_variable, looks_secret
from headwater.project.source_yaml import Located, without_empty

_BEFORE_HOST = re.compile(r"://[^/\s:]*:[^/\s]+@|:\w+/[^/\s]+@")
_PARAMETER = re.compile(r"(?i)(token|passw(or)?d|passphrase|pwd|secret|(api|access|private|pvt)_?key)=[^&;\s]")


def holds_secret(address: object) -> bool:
    """Tell whether a URL holds a password or a token. A `${VAR}` in its place is none, but its default is."""
    written = re.sub(r"\$\{\w+(:-)?\}", "", str(address))
    return bool(_BEFORE_HOST.search(written) or _PARAMETER.search(written))


def chosen_name(wanted: str, names: Collection[str], what: str, position: Position) -> str:
    """Return `wanted` if it is among the names, or raise an error that lists them."""
    if wanted not in names:
        hint = did_you_mean(wanted, names) or f"there are: {', '.join(names) or 'none'}"
        raise error(f"there is no {what} `{wanted}`", position, hint)
    return wanted


def is_environment_name(name: str) -> bool:
    """Tell whether a name can be one more environment. `prod` cannot: it is what the project was converted for."""
    return name != "prod" and bool(re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name))


def connection(
    name: str, kind: str, options: Located, spellings: Mapping[str, str | None], report: Report
) -> dict[str, Any] | None:
    """Convert a connection, and report the keys that have no equal. None if there is no such engine.

    `spellings` has our key for each of theirs that differs, and None for one that is needless here.
    """
    declared = find_engine_type(kind)
    if declared is None or not declared.imported_options:
        hint = "set `connections` in headwater.yml; `dialect` says what the models are written in"
        report.unconverted(
            f"`{name}` is on {kind or 'no engine'}, which has no connection type", options.position(), hint
        )
        return None
    ours: dict[str, Any] = {"type": kind}
    for written, value in without_empty(options).items():
        key = spellings.get(written, written)
        if key in declared.imported_options:
            ours[key] = without_secret(key, value, f"{name}_{key}", options.position(written), report)
        elif key and value is not False:
            hint = "see what a connection takes in the manual's page on engines"
            report.unconverted(f"`{written}` of the connection `{name}` has no equal", options.position(written), hint)
    return declared.complete_import(ours)


def names_a_file(option: str) -> bool:
    """Tell whether a connection's option holds the path of a key file, which is no secret itself."""
    return any(option in declared.file_options for declared in built_in_types().values())


def without_secret(key: str, value: Any, variable: str, position: Position, report: Report) -> Any:
    """Return the value, or a `${VAR}` in its place if it is a secret."""
    if isinstance(value, dict):
        return {k: without_secret(str(k), v, f"{variable}_{k}", position, report) for k, v in value.items()}
    if not ((looks_secret(key) and not names_a_file(key)) or holds_secret(value)):
        return value
    if isinstance(value, FromEnvironment) and (whole := re.fullmatch(r"\$\{(\w+)(:-.*)?\}", value)):
        return FromEnvironment(f"${{{whole[1]}}}")
    variable = re.sub(r"\W", "_", variable).upper()
    report.note(f"`{key}` is read from ${{{variable}}} now", position, "set that, or put it in .env")
    return FromEnvironment(f"${{{variable}}}")


def without_secret_variables(config: dict[str, Any], report: Report) -> dict[str, Any]:
    """Replace the secret variables of the project and its environments with `${VAR}`."""

    def hidden(settings: dict[str, Any]) -> dict[str, Any]:
        secrets = {
            name: without_secret(name, value, name, Position(CONFIG_FILE), report)
            for name, value in (settings.get("vars") or {}).items()
            if isinstance(value, str) and value and (is_secret_variable(name) or holds_secret(value))
        }
        return settings | {"vars": settings["vars"] | secrets} if secrets else settings

    environments = {name: hidden(each) for name, each in (config.get("environments") or {}).items()}
    return hidden(config) | ({"environments": environments} if environments else {})


def report_as_notes(others: Report, report: Report) -> None:
    """Report the problems of a connection that nobody asked for as notes, which stop nothing."""
    for problem in (*others.problems("error"), *others.problems("warning")):
        report.note(problem.message, problem.position or Position(""), problem.hint)
