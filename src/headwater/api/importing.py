"""Converts another tool's project."""

from __future__ import annotations

import os
import shutil
from importlib import import_module
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from headwater.compiler.cache import FOLDER
from headwater.errors import HeadwaterError, Position, Problem, did_you_mean, error
from headwater.importers.connections import without_secret_variables
from headwater.importers.converted import ConvertedProject, Options, Report
from headwater.importers.write import require_empty, write_project, write_to_do
from headwater.project.open import load_config
from headwater.project.secrets.hide import redacted
from headwater.project.settings.config import CONFIG_FILE
from headwater.wording import first_few
from headwater.workspace.workspace import Workspace

_IMPORTERS = {tool: f"headwater.importers.{tool}.convert" for tool in ("dbt", "sqlmesh", "starlake", "leapsql")}
"""Each module has `convert(folder, options, report) -> ConvertedProject`."""
_MOST_NAMED = 5
NEW_PROJECT = "the new project does not compile: "


class ImportResult(Struct, frozen=True, kw_only=True):
    models: tuple[str, ...]
    """Seeds too."""
    files: tuple[str, ...]
    unconverted: tuple[Problem, ...]
    """What the new project lacks or does differently, each with its place in the original and what to do.

    Last come the errors of compiling the new project, with their places in that.
    """
    warnings: tuple[Problem, ...]


def import_project(
    tool: str,
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    target: str | None = None,
    profiles_dir: str | os.PathLike[str] | None = None,
) -> ImportResult:
    """Write a Headwater project to a new or empty folder. The original is only read, and none of its code is run."""
    if tool not in _IMPORTERS:
        raise error(f"there is no importer for `{tool}`", hint=did_you_mean(tool, _IMPORTERS))
    require_empty(Path(output))
    report, options = Report(), Options(target, None if profiles_dir is None else Path(profiles_dir))
    project: ConvertedProject = import_module(_IMPORTERS[tool]).convert(Path(folder), options, report)
    project = replace(project, config=without_secret_variables(project.config, report))
    files = write_project(project, Path(output))
    failing = _compile_errors(Path(output), project, report)
    unconverted = report.problems("error")
    files += write_to_do(unconverted, failing, Path(output))
    return ImportResult(
        models=tuple(sorted(f"{model.schema}.{model.table}" for model in project.models)),
        files=tuple(sorted(files)),
        unconverted=(*unconverted, *(replace(each, message=f"{NEW_PROJECT}{each.message}") for each in failing)),
        warnings=report.problems("warning"),
    )


def _compile_errors(folder: Path, project: ConvertedProject, report: Report) -> list[Problem]:
    """Compile what was written, with no warehouse. What only that, or a variable's value, could settle is a note."""
    holders = (project.config, *(project.config.get("environments") or {}).values())
    filled = {name for each in holders for name, value in (each.get("vars") or {}).items() if "${" in str(value)}
    try:
        config = load_config(folder.resolve(), variables=dict.fromkeys(filled, 0), offline=True)
        # What another tool says of a source's columns need not be all.
        config = replace(
            config, sources={n: replace(each, has_more_columns=True) for n, each in config.sources.items()}
        )
        with Workspace(config) as workspace:
            workspace.compile(offline=True)
        problems = [redacted(problem, config) for problem in workspace.graph.problems]
    except HeadwaterError as failure:
        problems = list(failure.problems)
    finally:
        shutil.rmtree(folder / FOLDER, ignore_errors=True)
    errors = [problem for problem in problems if problem.severity == "error"]
    if unset := sorted({str(problem.subject) for problem in errors if problem.code == "undefined_variable"}):
        message = f"what needs {first_few(unset, _MOST_NAMED)} was not compiled, for want of a value"
        report.note(message, Position(CONFIG_FILE), "set it, and run `headwater compile`")
    listed = {problem.position.file for problem in report.problems("error") if problem.position} - {CONFIG_FILE}
    return [
        problem
        for problem in errors
        if problem.code not in ("undefined_variable", "unknown_table")
        if not (problem.position and problem.position.file in listed)
    ]
