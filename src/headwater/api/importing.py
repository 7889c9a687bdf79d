"""Converts another tool's project."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from headwater.errors import Problem, did_you_mean, error
from headwater.importers.connections import without_secret_variables
from headwater.importers.converted import ConvertedProject, Options, Report
from headwater.importers.write import require_empty, write_project

_IMPORTERS = {tool: f"headwater.importers.{tool}.convert" for tool in ("dbt", "sqlmesh", "starlake", "leapsql")}
"""Each module has `convert(folder, options, report) -> ConvertedProject`."""


class ImportResult(Struct, frozen=True, kw_only=True):
    models: tuple[str, ...]
    """Seeds too."""
    files: tuple[str, ...]
    unconverted: tuple[Problem, ...]
    """What the new project lacks or does differently, each with its place in the original and what to do."""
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
    unconverted = report.problems("error")
    return ImportResult(
        models=tuple(sorted(f"{model.schema}.{model.table}" for model in project.models)),
        files=tuple(write_project(project, unconverted, Path(output))),
        unconverted=unconverted,
        warnings=report.problems("warning"),
    )
