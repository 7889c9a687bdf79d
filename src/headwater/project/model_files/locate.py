"""Which files are models, and where the settings of each come from."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from headwater.errors import HeadwaterError, error
from headwater.project.model_files.frontmatter import read_frontmatter
from headwater.project.settings.config import Config
from headwater.project.settings.defaults import Layer
from headwater.project.settings.fields import YamlNode
from headwater.project.settings.model import MODEL_KEYS, SEED_DEFAULTS
from headwater.project.settings.yaml import parse_yaml
from headwater.project.text_files import extension, find_files

MAX_MODELS = 20_000
SEED_EXTENSIONS = (".csv", ".tsv", ".parquet", ".json", ".jsonl", ".xlsx")
YAML_EXTENSIONS = (".yml", ".yaml")


def model_paths(root: Path, unsaved: Collection[str] = ()) -> list[str]:
    """List the files of the models, then those of the seeds."""
    paths = find_files(root, "models", (".sql", ".py"), unsaved) + find_files(root, "seeds", SEED_EXTENSIONS)
    if len(paths) > MAX_MODELS:
        raise error(f"this project has {len(paths):,} models, over the limit of {MAX_MODELS:,}", hint="split it up")
    return paths


def count_queries(root: Path) -> int:
    """Count the SQL models. A folder that cannot be read counts for none, and loading it says why."""
    try:
        return len(find_files(root, "models", (".sql",)))
    except HeadwaterError:
        return 0


def is_seed(path: str) -> bool:
    return path.startswith("seeds/")


def name_by_path(path: str) -> tuple[str, str]:
    """Return a file's default schema and table: its first folder, and its own name."""
    _, *folders, file = path.split("/")
    return folders[0] if folders else "main", file.rpartition(".")[0]


def settings_path(root: Path, seed_path: str) -> str | None:
    """Return the path of the YAML file beside a seed, if there is one."""
    candidates = (seed_path.rpartition(".")[0] + ending for ending in YAML_EXTENSIONS)
    return next((path for path in candidates if (root / path).is_file()), None)


def own_settings(path: str, text: str) -> YamlNode:
    """Parse the settings in a SQL file, a Python file or a seed's YAML file."""
    if extension(path) == ".py":
        from headwater.project.model_files.python_models import decorator_settings

        return decorator_settings(path, text)
    return parse_yaml(path, text) if is_seed(path) else read_frontmatter(path, text)


def folder_defaults(config: Config, path: str) -> list[Layer]:
    """Return the defaults that apply to a file, the deepest folder last."""
    folders = path.split("/")[1:-1]
    keys = SEED_DEFAULTS if is_seed(path) else MODEL_KEYS
    layers = (config.defaults.get("/".join(folders[:depth]), {}) for depth in range(len(folders) + 1))
    return [{key: given for key, given in layer.items() if key in keys} for layer in layers if layer]
