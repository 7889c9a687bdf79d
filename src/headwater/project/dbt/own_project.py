"""dbt's Jinja for a project that has a `headwater.yml` with `dbt:`, such as one that was imported.

Its models keep their frontmatter. Their templates get dbt's names, the project's macros and those of `dbt_packages/`,
and a check may be the name of a generic test.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from headwater.errors import Position, error
from headwater.project.dbt.files.packages import Package, with_installed
from headwater.project.dbt.files.scope import DBT, MISSING, Scope, Table
from headwater.project.dbt.models.checks import Checks
from headwater.project.dbt.own_config import require_agreement
from headwater.project.dbt.own_reading import OwnReading
from headwater.project.dbt.project import typed_variable
from headwater.project.dbt.reading.configs import Configs
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.dbt.reading.profiles import database_in
from headwater.project.dbt.reading.project import Reading
from headwater.project.dbt.reading.tests import DataTest, GenericTest
from headwater.project.model import Model, RunValue
from headwater.project.model_files.frontmatter import without_frontmatter
from headwater.project.model_files.positions import setting_position
from headwater.project.settings.checks import Check
from headwater.project.settings.config import CONFIG_FILE, Config
from headwater.project.source_yaml import Located, located
from headwater.project.templates.questions import Questions

_SHOWN_OPTIONS = ("host", "port", "user", "role", "warehouse", "account", "project", "location", "path")


class DbtTemplates:
    """Renders the templates of a project whose files are ours."""

    def answer(self, lookup: str, config: Config) -> str:
        """Return a digest of what `PACKAGE:KIND:NAME` gives now."""
        scope, (package, _, rest) = _reading(config).scope, lookup.partition(":")
        return scope.stamp + scope.answers([rest], package) if package in scope.packages else ""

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

        reading = _reading(config)
        node = _node_of(model, reading)
        renderer = Renderer(reading, node, node.table, config)
        questions.note([f"dbt:{node.package}:clock:"])
        if hook is not None:
            return renderer.statements(model, [hook], setting_position(model, "post_sql"), values, questions)
        text = without_frontmatter(model.path, model.text)
        if model.settings.materialized == "script":
            return renderer.statements(model, [text], Position(model.path, 1), values, questions)
        text = text if model.template else f"{{% raw %}}{text}{{% endraw %}}"
        rendered = renderer.query(model, text, values, questions)
        # A macro may configure by the target, and the frontmatter is prod's. A package's call may be overridden.
        follows_macros = config.environment == "prod" and node.package == reading.scope.root.name
        require_agreement(renderer.config_calls, node, model, text, follows_macros=follows_macros)
        return rendered

    def read(self, model: Model, config: Config) -> tuple[DbtNode, Reading]:
        """Return a Python model's node, with the project that its `dbt.ref` looks in."""
        reading = _reading(config)
        return replace(_node_of(model, reading), template=model.text), reading

    def generic_test(
        self, check: Check, column: str | None, table: Model | str, position: Position, config: Config
    ) -> list[Check] | None:
        """Return the checks that run the generic test of this name, or None if there is no such test."""
        reading = _reading(config)
        tested = reading.source_named(table) if isinstance(table, str) else _node_of(table, reading)
        arguments: dict[str, Any] = dict(check.arguments) | ({} if check.mostly is None else {"mostly": check.mostly})
        given = located(arguments, position).mapping("config")
        package = given.text("package") if given.text("package") in reading.scope.packages else tested.package
        generic = GenericTest(
            name=check.name.removeprefix(f"{DBT}."),
            label="",
            column=arguments.pop("column_name", column),
            arguments={key: value for key, value in arguments.items() if key != "config"},
            config=located({**given, "where": check.where} | {"severity": check.severity}, position),
            position=position,
        )
        if not (check.name.startswith(f"{DBT}.") or reading.scope.macro(generic.macro, package)):
            return None
        name = generic.full_name(tested)
        audit = Table("", tested.table.database, f"{reading.scope.target['schema']}_dbt_test__audit", name)
        node = DbtNode(kind="test", package=package, name=name, fqn=(package, name), path=position.file, table=audit)
        return [each for _, each in _checks(config).of_test(DataTest(node, position, generic, tested))]

    def test_sql(
        self, id_: str, config: Config, values: Mapping[str, tuple[RunValue, Any]], questions: Questions
    ) -> str:
        """Render a generic test for a run."""
        return _checks(config).sql(id_, values, questions)


def require_settled_variables(config: Config) -> None:
    """Refuse another value for a variable that decided settings, which no longer follow it."""
    for name, value in dict((config.dbt_settings or {}).get("settled_vars") or {}).items():
        if name in config.variables and str(config.variables[name]).lower() != str(value).lower():
            message = f"the variable `{name}` decided some models' settings at the import, and they cannot follow it"
            hint = "edit those settings, and take it out of `settled_vars`"
            raise error(message, setting_position(config, "dbt", "settled_vars", name), hint)


def default_target(config: Config) -> dict[str, Any]:
    """Return what templates see as `target` where `dbt.target` does not say otherwise."""
    connection = config.connection
    options = connection.options
    database = next((options[key] for key in ("database", "project", "catalog") if options.get(key)), None)
    if connection.local_path:
        database = database_in(connection.local_path)
    shown = {key: options[key] for key in _SHOWN_OPTIONS if key in options}
    names = {"name": config.environment, "target_name": config.environment, "type": config.dialect or connection.type}
    return shown | names | {"schema": "main", "database": database} | ({"dbname": database} if "host" in shown else {})


def _node_of(model: Model, reading: OwnReading) -> DbtNode:
    """Return a model's node, with the materialization that dbt has for its way of writing."""
    settings, root = model.settings, reading.scope.root.name
    table = Table(model.name, settings.database or reading.scope.target["database"], model.schema, model.table)
    unsaved = DbtNode(
        kind="model", package=root, name=model.table, fqn=(root, model.table), path=model.path, table=table
    )
    node = reading.by_path.get(model.path, unsaved)
    if node.config.get("materialized") == "snapshot":
        return node
    is_incremental = settings.incremental or settings.write.strategy != "overwrite"
    materialized = "incremental" if is_incremental else settings.materialized
    return replace(node, config=Configs({**node.config.values, "materialized": materialized}))


@lru_cache(maxsize=2)
def _checks(config: Config) -> Checks:
    return Checks(_reading(config))


@lru_cache(maxsize=2)
def _reading(config: Config) -> OwnReading:
    written = dict(config.dbt_settings or {})
    own = {"name": written.get("name") or "project", "macro-paths": ["macros", *config.macro_paths], "test-paths": []}
    root = Package(config.root, "", _located(written | own), config.unsaved)
    variables = {
        name: typed_variable(value, MISSING) if name in config.untyped_variables else value
        for name, value in config.variables.items()
    }
    target = default_target(config) | dict(written.get("target") or {})
    scope = Scope(with_installed(root, config.unsaved), target, variables, config.process_environment)
    scope.own_environment, scope.is_full_refresh = config.environment, config.is_full_refresh
    return OwnReading(scope, config)


def _located(value: Any) -> Any:
    if isinstance(value, Mapping):
        found: Located = located({key: _located(item) for key, item in value.items()}, Position(CONFIG_FILE))
        return found
    return [_located(item) for item in value] if isinstance(value, list | tuple) else value
