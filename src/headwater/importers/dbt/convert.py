"""A dbt project to ours: the settings of the whole, its macros and packages, and its unit tests."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from headwater.errors import error
from headwater.importers.connections import holds_secret
from headwater.importers.converted import ConvertedProject, Options, Report, file_name
from headwater.importers.dbt.left_out import report_left_out
from headwater.importers.dbt.profiles import Targets
from headwater.importers.dbt.secrets import Secrets
from headwater.importers.dbt.settled import NAMES_TABLES, variables_in_config
from headwater.importers.dbt.tables import TableWriter
from headwater.importers.dbt.templates import needs_dbt
from headwater.project.dbt.files.packages import Package
from headwater.project.dbt.files.scope import FLAGS_READ, OVERRIDES, Scope
from headwater.project.dbt.models.load import Loader
from headwater.project.dbt.models.unit_tests import written_tests
from headwater.project.dbt.own_project import default_target
from headwater.project.dbt.project import load_dbt_config
from headwater.project.settings.config import DBT_FILE, Config
from headwater.project.settings.secret_names import is_secret_variable, looks_secret
from headwater.project.source_yaml import as_list, without_empty


def convert(folder: Path, options: Options, report: Report) -> ConvertedProject:
    folder = folder.resolve()
    if not (folder / DBT_FILE).is_file():
        raise error(f"there is no {DBT_FILE} in {folder}", hint="name the dbt project's folder")
    targets = Targets(Package.at(folder, ""), options, report)
    config = load_dbt_config(folder, connection=targets.chosen, offline=True, process=targets.process)
    report.hide_secrets_of(config)
    loader: Loader = config.dbt.loader(config)
    scope = loader.reading.scope
    tables = TableWriter(loader, config, report)
    models, sources = tuple(tables.models()), tables.sources()
    unit_tests = _unit_tests(loader, tables.secrets, report)
    variables, scoped = _variables(scope)
    own_macros = dict(_macro_files(scope.root, "macros")) | tables.checks.macros
    in_config = variables_in_config(loader.reading)
    report_left_out(loader.reading, in_config, report)

    has_own_macros = any(not NAMES_TABLES.search(name) for name in scope.macros[scope.root.name])
    has_overrides = any(OVERRIDES in test.get("vars", ()) for file in unit_tests.values() for test in file.values())
    named = (name for function, name in in_config if function == "var")
    settled = {name: variables.get(name) for name in sorted(named) if not _is_secret(name, variables.get(name))}
    kept = {"vars": scoped, "settled_vars": settled, "sources": tables.source_names()}
    is_dbts = has_own_macros or has_overrides or scoped or settled or tables.needs_dbt or needs_dbt(str(variables))
    packages = {path: text for each in scope.packages.values() if each.folder for path, text in _package_files(each)}
    settings = {
        "name": scope.root.name,
        "dialect": None if targets.connections or scope.dialect == "duckdb" else scope.dialect,
        **targets.settings(),
        "vars": variables,
        "dbt": _dbt_settings(scope, config) | without_empty(kept) if is_dbts else None,
        "exposures": dict(_exposures(loader)),
        "sources": sources,
    }
    files: dict[str, str | dict[str, Any]] = {**tables.checks.files, **unit_tests}
    return ConvertedProject(settings, models, files | (own_macros | packages if is_dbts else {}))


def _is_secret(name: str, value: Any) -> bool:
    return is_secret_variable(name) or holds_secret(value)


def _variables(scope: Scope) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split the project's variables into ours, and those that only dbt's rules for packages keep apart."""
    written = scope.root.settings.mapping("vars")
    scoped = {name: dict(written.mapping(name)) for name in written if name in scope.packages}
    plain = {name: value for name, value in written.items() if name not in scoped}
    if list(scoped) == [scope.root.name] and len(scope.packages) == 1:
        return plain | scoped[scope.root.name], {}
    for own in scoped.values():
        # Only among our variables is a secret taken out, and kept from logs.
        plain |= {name: own.pop(name) for name in list(own) if looks_secret(name) and isinstance(own[name], str)}
    # Ours win over all others, as dbt's command line does.
    shadowed = {name: plain.pop(name) for name in list(plain) if any(name in own for own in scoped.values())}
    return plain, without_empty(scoped) | shadowed


def _dbt_settings(scope: Scope, config: Config) -> dict[str, Any]:
    """Return what dbt's Jinja needs. Of `target`, that is what the connection and the environment do not give."""
    usual, settings = default_target(config), scope.root.settings
    target = {key: scope.target[key] for key in usual if key in scope.target and scope.target[key] != usual[key]}
    target |= {key: scope.target[key] for key in ("dataset", "external_root") if key in scope.target}
    return {"name": scope.root.name} | without_empty(
        {
            "target": target,
            "dispatch": settings.get("dispatch"),
            "quoting": settings.get("quoting"),
            "flags": {key: value for key, value in settings.mapping("flags").items() if key in FLAGS_READ},
        }
    )


def _macro_files(package: Package, folder: str | None) -> Iterator[tuple[str, str]]:
    """Yield the files of a package's macros and generic tests: under `folder`, or where they are in the package."""
    for file in package.macro_files():
        path = f"{folder}/{file.inner}" if folder else posixpath.relpath(file.path, package.folder)
        yield path, package.text(file.path)


def _package_files(package: Package) -> Iterator[tuple[str, str]]:
    """Yield what templates need of an installed package, unchanged. Its models are written out with the project's."""
    settings = DBT_FILE, package.text(posixpath.join(package.folder, DBT_FILE))
    for path, text in (settings, *_macro_files(package, None)):
        yield f"dbt_packages/{package.name}/{path}", text


def _unit_tests(loader: Loader, secrets: Secrets, report: Report) -> dict[str, dict[str, Any]]:
    """Return a file of unit tests for each model that has any."""
    reading, files = loader.reading, dict[str, dict[str, Any]]()
    for package, entry in reading.entries("unit_tests"):
        with report.catching(entry.position()):
            entry = reading.values.rendered(entry, package, "properties", entry.position())
            for name, test in written_tests(entry, package, reading):
                kept = {key: value for key, value in test.items() if value or key == "expect"}
                kept = secrets.hidden(kept, entry.position())
                files.setdefault(f"tests/{file_name(test['model'].rpartition('.')[2])}.yml", {})[name] = kept
    return files


def _exposures(loader: Loader) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the exposures. What we have no setting for is the last line of the description."""
    entries = {entry.text("name"): entry for _, entry in loader.reading.entries("exposures")}
    for exposure in loader.exposures():
        facts = without_empty({key: entries[exposure.name].get(key) for key in ("label", "type", "maturity", "tags")})
        summary = "; ".join(f"{key}: {', '.join(map(str, as_list(value)))}" for key, value in facts.items())
        about = {"description": "\n\n".join(filter(None, (exposure.description, summary)))}
        about |= {"url": exposure.url or "", "owner": exposure.owner or ""}
        yield exposure.name, {"reads": list(exposure.reads)} | without_empty(about)
