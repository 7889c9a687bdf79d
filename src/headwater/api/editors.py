"""What editors and shells ask: the forms of the settings, and the names of the models."""

from __future__ import annotations

from pathlib import Path

from headwater.errors import HeadwaterError
from headwater.project.model_files.locate import model_paths, name_by_path
from headwater.project.settings.config_file import find_root
from headwater.project.settings.json_schemas import json_schema

__all__ = ["json_schema", "names_by_path"]


def names_by_path(folder: str | None) -> list[str]:
    """List the models' names from their paths alone, which is quick enough for a key press. Outside a project, none."""
    try:
        return sorted(".".join(name_by_path(path)) for path in model_paths(find_root(Path(folder) if folder else None)))
    except HeadwaterError:
        return []
