"""A converted project to its files."""

from __future__ import annotations

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from headwater.errors import Position, Problem, error
from headwater.importers.converted import ConvertedModel, ConvertedProject
from headwater.importers.yaml_layout import yaml_text
from headwater.project.model_files.locate import name_by_path
from headwater.project.settings.config import CONFIG_FILE
from headwater.project.source_yaml import without_empty

TO_DO_FILE = "NOT_CONVERTED.md"

_FIRST_KEYS = ("name", "schema", "database", "enabled", "description", "owner", "materialized", "write", "incremental")
_LAST_KEYS = ("columns", "checks")


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise error(f"{folder} is not an empty folder, and nothing is overwritten", hint="name a new --output")


def write_project(project: ConvertedProject, folder: Path) -> list[str]:
    """Write the project into an empty folder, and return the paths of its files."""
    require_empty(folder)
    files = _files(project)
    for path in files:
        if not (folder / path).resolve().is_relative_to(folder.resolve()):
            raise error("this file would be written outside the output folder", Position(path), "rename its source")
    for path, content in files.items():
        _write(folder, path, content)
    return sorted(files)


def write_to_do(unconverted: Iterable[Problem], failing: Iterable[Problem], folder: Path) -> list[str]:
    """Write the list of what was not converted and of what does not compile, if there is any. Returns its path."""
    sections = {"Not converted": ("original", unconverted), "Does not compile": ("new", failing)}
    text = "\n".join(
        f"# {title}\n\nThe places are in the {project} project.\n\n{items}"
        for title, (project, problems) in sections.items()
        if (items := "".join(map(_to_do, problems)))
    )
    if text:
        _write(folder, TO_DO_FILE, text)
    return [TO_DO_FILE] if text else []


def _to_do(problem: Problem) -> str:
    return f"- [ ] `{_place(problem)}`: {problem.message}. To do: {problem.hint or 'mend it'}.\n"


def _write(folder: Path, path: str, content: str | Path) -> None:
    file = folder / path
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copyfile(content, file)
        else:
            file.write_text(content, encoding="utf-8", errors="replace", newline="\n")
    except OSError as failure:
        raise error(f"cannot write this file: {failure.strerror}", Position(path), "check --output") from None


def _place(problem: Problem) -> str:
    at = problem.position
    return "" if at is None else f"{at.file}:{at.line}" if at.line else at.file


def _files(project: ConvertedProject) -> dict[str, str | Path]:
    schemas = _folder_schemas(project.models)
    defaults = {folder: {"schema": schema} for folder, schema in schemas.items()}
    for folder, settings in project.config.get("defaults", {}).items():
        defaults[folder] = defaults.get(folder, {}) | settings
    large = {key: project.config.get(key) for key in ("exposures", "sources")}
    config = {key: value for key, value in project.config.items() if key not in large} | {"defaults": defaults} | large
    files: dict[str, str | Path] = {
        CONFIG_FILE: yaml_text(without_empty(config), is_config=True),
        ".gitignore": ".env\n*.duckdb\n*.duckdb.*\n",
    }
    for model in project.models:
        if model.path in files:
            raise error("two models would be written to this file", Position(model.path), "rename one of them")
        settings = yaml_text(_settings(model, schemas))
        if isinstance(model.body, Path):
            files[model.path] = model.body
            files |= {f"{model.path.rpartition('.')[0]}.yml": settings} if settings else {}
        elif model.path.endswith(".py"):
            files[model.path] = model.body
        else:
            files[model.path] = (f"/*---\n{settings}---*/\n" if settings else "") + model.body.strip("\n") + "\n"
    return files | {path: file if isinstance(file, str) else yaml_text(file) for path, file in project.files.items()}


def _first_folder(model: ConvertedModel) -> str | None:
    parts = model.path.split("/")
    return parts[1] if parts[2:] else None


def _folder_schemas(models: Iterable[ConvertedModel]) -> dict[str, str]:
    """Return the schema that most models of a folder have, for each folder that is not named after it."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for model in models:
        if folder := _first_folder(model):
            counts[folder][model.schema] += 1
    usual = {folder: schemas.most_common(1)[0][0] for folder, schemas in sorted(counts.items())}
    return {folder: schema for folder, schema in usual.items() if schema != folder}


def _settings(model: ConvertedModel, schemas: dict[str, str]) -> dict[str, Any]:
    schema, table = name_by_path(model.path)
    settings = without_empty(
        {
            "name": model.table if model.table != table else None,
            "schema": model.schema if model.schema != schemas.get(_first_folder(model) or "", schema) else None,
            **model.settings,
        }
    )
    middle = [key for key in settings if key not in (*_FIRST_KEYS, *_LAST_KEYS)]
    return {key: settings[key] for key in (*_FIRST_KEYS, *middle, *_LAST_KEYS) if key in settings}
