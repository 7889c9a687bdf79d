"""Loads a project's files as models, and does no work again for a file that did not change.

Each model carries a `load_key`: a digest of its text, its folder's defaults, and the answers to what its templates
looked up. A model from an earlier load is reused while that key stays the same.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from headwater.digests import digest_of_text
from headwater.errors import HeadwaterError, Position, Problem, did_you_mean, error
from headwater.project.load_model import completed, outline, written_settings
from headwater.project.model import Model
from headwater.project.model_files.locate import YAML_EXTENSIONS, folder_defaults, is_seed, model_paths, settings_path
from headwater.project.seeds.columns import seed_stamp
from headwater.project.settings.config import Config
from headwater.project.settings.fields import Faults
from headwater.project.templates.render import is_template
from headwater.project.templates.scope import TemplateScope, read_scope
from headwater.project.text_files import extension

LoadElsewhere = Callable[[Config, str, Sequence[str]], Mapping[str, Model]]
"""Takes the dialect and some paths, and gives any of their models by path, as if from an earlier load."""


def load_models(
    config: Config,
    dialect: str,
    known: Mapping[str, Model] = {},
    only: Collection[str] | None = None,
    elsewhere: LoadElsewhere | None = None,
) -> tuple[list[Model], list[Problem]]:
    """Load every enabled model, with all that is wrong. A bad file gives a broken model, not an exception.

    `dialect` holds where a model names none. `known` is the models of an earlier call, by path. With `only`, just the
    models at those paths are loaded. `elsewhere` is offered the templates that have to be rendered.
    """
    if config.is_dbt_project:
        loaded: tuple[list[Model], list[Problem]] = config.dbt.load_models(config, known)
        return loaded
    faults = Faults()
    paths: list[str] = []
    with faults.gathered():
        paths = _paths(config) if only is None else sorted(only)
        faults.problems += _stray_seed_settings(config, paths) if only is None else ()
    files = _Files(read_scope(config, faults), dialect)
    unchanged = files.unchanged(paths, known)
    if elsewhere and (templates := [path for path in paths if path not in unchanged and files.is_template(path)]):
        unchanged |= files.unchanged(templates, elsewhere(config, dialect, templates))
    models: dict[str, Model] = {}
    for path in paths:
        model, problems = (unchanged[path], []) if path in unchanged else files.load(path)
        if model is None:
            continue
        first = models.setdefault(model.name.casefold(), model)
        if first is not model:
            message = f"two models are named {first.name}: {first.path} and {path}"
            problems.append(Problem(message, Position(path), "rename one, or give it another `name` or `schema`"))
            models[model.name.casefold()] = replace(first, broken=True)
        faults.problems += [replace(problem, model=first.name) for problem in problems]
    return list(models.values()), faults.problems


def disabled_models(config: Config) -> dict[str, str]:
    """Return the path of each model that says `enabled: false`, by name. It reads every file, so it is slow."""
    if config.is_dbt_project:
        return dict(config.dbt.disabled_models(config))
    disabled = {}
    for path in _paths(config):
        own = None
        with suppress(HeadwaterError):
            own = written_settings(config, path, _text(config, path))
        model, enabled = outline(config, path, "", own)
        if not enabled:
            disabled[model.name] = path
    return disabled


def is_model_path(path: str) -> bool:
    """Return whether a file at this path would be a SQL or Python model."""
    return path.startswith("models/") and extension(path) in (".sql", ".py") and not _is_library(path)


def _is_library(path: str) -> bool:
    """Return whether this is a Python module that models import, and no model itself."""
    return extension(path) == ".py" and path.rpartition("/")[2].startswith("_")


def _paths(config: Config) -> list[str]:
    for folder in ("models", "seeds"):
        if (config.root / folder).is_symlink() and not (config.root / folder).is_dir():
            raise error(f"`{folder}` is a link to a folder that is not there", Position(folder), "mend or remove it")
    return [path for path in model_paths(config.root, config.unsaved) if not _is_library(path)]


class _Files:
    """The files of one load, each of which is read once."""

    def __init__(self, scope: TemplateScope, dialect: str) -> None:
        self._scope, self._config, self._dialect = scope, scope.config, dialect
        self._contents: dict[str, tuple[str, str | None]] = {}
        self._shared_keys: dict[str, str] = {}

    def unchanged(self, paths: Sequence[str], known: Mapping[str, Model]) -> dict[str, Model]:
        """Return those of the known models that loading these paths would give again."""
        found = {}
        for path in paths:
            if (model := known.get(path)) and model.load_key and not model.broken:
                with suppress(HeadwaterError):
                    if model.load_key == self._load_key(path, model):
                        found[path] = model
        return found

    def is_template(self, path: str) -> bool:
        with suppress(HeadwaterError):
            return extension(path) == ".sql" and is_template(self._read(path)[0])
        return False

    def load(self, path: str) -> tuple[Model | None, list[Problem]]:
        """Load one file. The model is None if it is disabled, and `broken` if there are problems."""
        config, text, own = self._config, "", None
        try:
            text, _ = self._read(path)
            own = written_settings(config, path, text)
            model, enabled = outline(config, path, self._dialect, own)
            if not enabled:
                return None, []
            model = completed(model, text, own, self._scope)
            return replace(model, load_key=self._load_key(path, model)), []
        except HeadwaterError as failure:
            model, enabled = outline(config, path, self._dialect, own)
            broken = replace(model, text="" if is_seed(path) else text, broken=True)
            return (broken, list(failure.problems)) if enabled else (None, [])

    def _read(self, path: str) -> tuple[str, str | None]:
        """Return a file's text, and for a seed the stamp of its rows, which is None if it cannot be trusted."""
        if path not in self._contents:
            text = _text(self._config, path)
            self._contents[path] = text, seed_stamp(self._config.root, path) if is_seed(path) else ""
        return self._contents[path]

    def _load_key(self, path: str, model: Model) -> str:
        folder, (text, stamp) = path.rpartition("/")[0], self._read(path)
        if folder not in self._shared_keys:
            self._shared_keys[folder] = _shared_key(self._config, self._dialect, path)
        key = f"{self._shared_keys[folder]}{stamp}{self._scope.answers(model.lookups)}{text}"
        return "" if stamp is None else digest_of_text(key)


def _text(config: Config, path: str) -> str:
    """Return the model's own text, or that of the YAML file beside a seed."""
    text_path = settings_path(config.root, path) if is_seed(path) else path
    return config.read_text(text_path) if text_path else ""


def _shared_key(config: Config, dialect: str, path: str) -> str:
    """Return a digest of what all the files of a folder depend on alike."""
    layers = folder_defaults(config, path)
    defaults = [{key: (given.value, given.node.filled_from) for key, given in layer.items()} for layer in layers]
    connections = [(name, connection.dialect) for name, connection in config.connections.items()]
    project = dialect, config.dialect, config.connection.name, connections, config.versioned, config.dbt is not None
    return digest_of_text(repr((project, defaults)))


def _stray_seed_settings(config: Config, paths: list[str]) -> Iterator[Problem]:
    seeds = {path.rpartition(".")[0] for path in paths if is_seed(path)}
    for path in config.find_files("seeds", YAML_EXTENSIONS):
        if path.rpartition(".")[0] not in seeds:
            hint = did_you_mean(path, [seed + extension(path) for seed in seeds]) or "name it after its seed"
            yield Problem("these settings have no seed beside them", Position(path), hint, "warning")
