"""`DbtProject`, which a Config holds: it loads a dbt project's models, and renders their templates."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from headwater.digests import digest_of_text
from headwater.errors import HeadwaterError, Position, Problem, error
from headwater.project.dbt.files.memo import Memo
from headwater.project.dbt.files.packages import Package, with_installed
from headwater.project.dbt.files.scope import MISSING, Scope
from headwater.project.dbt.models.load import Loader
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.dbt.reading.profiles import Profile, Target
from headwater.project.dbt.reading.project import Reading
from headwater.project.model import Model, RunValue
from headwater.project.settings.config import Config
from headwater.project.settings.environments import environment_name
from headwater.project.settings.fields import Faults
from headwater.project.settings.interpolation import read_environment
from headwater.project.settings.secret_names import looks_secret
from headwater.project.source_yaml import yaml_value
from headwater.project.templates.questions import Questions
from headwater.project.unit_tests import UnitTest

_CONFIG_KEYS = {"pre_sql": "pre_hook", "post_sql": "post_hook", "write": "unique_key", "incremental": "event_time"}


class DbtProject:
    """A dbt project for one target. It is read again for a Config with other variables or unsaved files."""

    def __init__(self, root: Path, target: Target) -> None:
        self._target, self._memo = target, Memo(root)
        self._lock = threading.Lock()
        self._loaders: list[tuple[Config, Loader]] = []

    def loader(self, config: Config) -> Loader:
        """Return the project as it reads for this Config."""
        with self._lock:
            for seen, loader in self._loaders:
                if seen is config or _given(seen) == _given(config):
                    return loader
            packages = with_installed(Package.at(config.root, "", config.unsaved), config.unsaved)
            scope = Scope(packages, self._target.values, config.variables, config.process_environment)
            scope.is_full_refresh = config.is_full_refresh
            loader = Loader(Reading(scope, self._memo))
            self._loaders = [*self._loaders[:1], (config, loader)]
            return loader

    def load_models(self, config: Config, known: Mapping[str, Model]) -> tuple[list[Model], list[Problem]]:
        """Load every enabled model, with all that is wrong."""
        models, problems = self.loader(config).models(config, known)
        if not config.unsaved:
            self._memo.save()
        return models, [*self._target.warnings, *problems]

    def disabled_models(self, config: Config) -> dict[str, str]:
        """Return the path of each disabled model, by name."""
        nodes = self.loader(config).reading.nodes
        return {node.table.name: node.path for node in nodes if not node.table.is_enabled and node.kind != "test"}

    def answer(self, lookup: str, config: Config) -> str:
        """Return a digest of what `PACKAGE:KIND:NAME` gives now, or with `:MODEL` of that model's own config."""
        loader, (package, _, rest) = self.loader(config), lookup.partition(":")
        scope = loader.reading.scope
        if not package and (node := loader.nodes.get(rest)):
            return digest_of_text(repr((scope.stamp, node.template, node.config.values, node.table)))
        return scope.answers([rest], package) if package in scope.packages else ""

    def render(
        self,
        hook: str | None,
        model: Model,
        config: Config,
        values: Mapping[str, tuple[RunValue, Any]],
        questions: Questions,
    ) -> Model:
        """Return the model with a hook, or with None its query, rendered as its SQL."""
        from headwater.project.dbt.render import Renderer

        reading, node = self.loader(config).reading, self.node(model, config)
        questions.note([f"dbt::{model.name.lower()}"])
        table = None if node.kind == "operation" else node.table
        renderer = Renderer(reading, node, table, config)
        if node.kind == "operation":
            return renderer.statements(model, node.config.get("hooks"), node.position("hooks"), values, questions)
        if hook is not None:
            key = "pre_hook" if hook in model.settings.pre_sql else "post_hook"
            return renderer.statements(model, [hook], node.position(key), values, questions)
        for parent in reading.parent_tables(node):
            questions.mention(tuple(filter(None, (parent.database, parent.schema, parent.identifier))))
        return renderer.query(model, node.template, values, questions)

    def test_sql(
        self, id_: str, config: Config, values: Mapping[str, tuple[RunValue, Any]], questions: Questions
    ) -> str:
        """Render a data test for a run."""
        return self.loader(config).checks.sql(id_, values, questions)

    def unit_tests(self, config: Config, faults: Faults) -> list[UnitTest]:
        """Return the unit tests that are well formed. The rest go to `faults`."""
        from headwater.project.dbt.models.unit_tests import unit_tests

        return unit_tests(self.loader(config).reading, faults)

    def node(self, model: Model, config: Config) -> DbtNode:
        """Return what was read of a model."""
        if (node := self.loader(config).nodes.get(model.name.lower())) is None:
            raise error(f"{model.name} is no longer in the project", Position(model.path), "apply `headwater plan`")
        return node

    def read(self, model: Model, config: Config) -> tuple[DbtNode, Reading]:
        """Return a Python model's node, with the project that its `dbt.ref` looks in."""
        return self.node(model, config), self.loader(config).reading

    def position(self, name: str, key_path: Sequence[str | int], config: Config) -> Position | None:
        """Return where the config is written that gave a table one of its settings."""
        loader = self.loader(config)
        node, checks = loader.nodes.get(name.lower()), loader.checks_of(name)
        key, index = (*key_path, "", "")[:2]
        if key == "checks" and isinstance(index, int) and index < len(checks):
            return checks[index][1]
        if node and key in ("columns", "checks", "primary_key") and node.properties.file:
            return node.properties.position("columns")
        return node.position(_CONFIG_KEYS.get(str(key), str(key))) if node else None


def _given(config: Config) -> tuple[object, ...]:
    """Return what a reading depends on, besides the target and the saved files."""
    return config.variables, config.unsaved, config.is_full_refresh


def load_dbt_config(
    root: Path,
    *,
    environment: str | None = None,
    connection: str | None = None,
    variables: Mapping[str, Any] = {},
    offline: bool = False,
    unsaved: Mapping[str, str] = {},
    process: Mapping[str, str] | None = None,
) -> Config:
    """Read a dbt project's settings. `connection` is a target of its profile, whose tables are those of `prod`."""
    project, process = Package.at(root, "", unsaved), dict(process or read_environment(root))
    declared = Scope([project], {}, {}, process)
    given = {name: typed_variable(value, declared.variable(name, project.name)) for name, value in variables.items()}
    target = Profile(project, given, process).target(connection)
    chosen = replace(target.connection, problems=()) if offline else target.connection
    if chosen.problems:
        raise HeadwaterError(*chosen.problems)
    # Secrets are hidden wherever they are among a Config's variables.
    secrets = {
        name: value
        for name, value in project.settings.mapping("vars").items()
        if looks_secret(name) and isinstance(value, str) and "{" not in value
    }
    config = Config(
        root=root,
        name=project.name,
        environment="prod" if environment is None else environment_name(environment),
        connection=chosen,
        connections={chosen.name: chosen},
        variables=secrets | given,
        process_environment=process,
        unsaved=unsaved,
        dbt=DbtProject(root, target),
        state_scope=target.values["schema"],
    )
    loader = config.dbt.loader(config)
    return replace(config, sources=loader.sources, exposures={each.name: each for each in loader.exposures()})


def dbt_targets(root: Path) -> dict[str, str]:
    """Return the type of each target of the project's profile, as it is written."""
    outputs = Profile(Package.at(root, ""), {}, read_environment(root)).outputs
    return {name: outputs.mapping(name).text("type") for name in outputs} or {"dev": "duckdb"}


def typed_variable(value: Any, declared: Any) -> Any:
    """Read the text of a `--var` as YAML, as dbt does, unless it overrides a text."""
    if not isinstance(value, str) or (declared is not MISSING and isinstance(declared, str) and "{{" not in declared):
        return value
    try:
        return yaml_value(value, "--var") if value.strip() else value
    except HeadwaterError:
        return value
