"""Loads one file as a model: `outline` gives its name, and `completed` its settings and SQL."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from headwater.errors import Position, did_you_mean, error
from headwater.project.model import Model
from headwater.project.model_files.bare_query import Created, is_empty
from headwater.project.model_files.function_models import function_layers
from headwater.project.model_files.locate import folder_defaults, is_seed, name_by_path, own_settings, settings_path
from headwater.project.seeds.columns import file_digest, seed_columns
from headwater.project.settings.config import Config, unknown_connection
from headwater.project.settings.defaults import Given, Layer, combine, flatten, read_layer
from headwater.project.settings.fields import Faults, YamlNode, entries
from headwater.project.settings.model import MODEL_KEYS, PYTHON_KEYS, SEED_KEYS, Materialized
from headwater.project.settings.samples import SAMPLE_SCHEMA
from headwater.project.templates.render import with_hooks_checked, with_sql
from headwater.project.templates.scope import TemplateScope
from headwater.project.text_files import extension
from headwater.sql.names import FUNCTION

_ENGINES_SCHEMAS = ("information_schema", "pg_catalog")


def written_settings(config: Config, path: str, text: str) -> YamlNode:
    """Parse a model's own settings. `text` is its file's, or that of the YAML file beside a seed."""
    return own_settings(settings_path(config.root, path) or path if is_seed(path) else path, text)


def outline(config: Config, path: str, dialect: str, own: YamlNode | None) -> tuple[Model, bool]:
    """Return a model with only a name, and whether it is enabled. That works whatever else is wrong with it."""
    schema, table = name_by_path(path)
    written = {key: given.node for key, given in flatten(folder_defaults(config, path)).items()}
    written |= own.value if own and isinstance(own.value, dict) else {}
    names = {key: written[key].written.strip() for key in ("schema", "name") if key in written}
    model = Model(
        schema=names.get("schema") or schema,
        table=names.get("name") or table,
        path=path,
        language="seed" if is_seed(path) else "python" if extension(path) == ".py" else "sql",
        dialect=dialect,
    )
    return model, "enabled" not in written or written["enabled"].value is not False


def completed(model: Model, text: str, own: YamlNode, scope: TemplateScope) -> Model:
    """Return the outline with all that its file says, or raise its problems."""
    config = scope.config
    readers = {"sql": MODEL_KEYS, "python": PYTHON_KEYS, "seed": SEED_KEYS}[model.language]
    layers = [*folder_defaults(config, model.path), read_layer(own, readers)]
    chosen = flatten(layers)
    for given in (chosen[key] for key in ("connection", "sink") if key in chosen):
        if given.value not in config.connections:
            raise unknown_connection(given.value, list(config.connections), given.node.position)
    if "connection" in chosen and config.other_connection(chosen["connection"].value) and not config.dialect:
        model = replace(model, dialect=config.connections[chosen["connection"].value].dialect)
    model = replace(
        model,
        text="" if model.language == "seed" else text,
        dialect=chosen["dialect"].value if "dialect" in chosen else model.dialect,
        template=chosen["template"].value if "template" in chosen else True,
        environment_variables=tuple(sorted({name for given in chosen.values() for name in given.node.filled_from})),
    )
    if model.language == "seed":
        model = _seed(_with_settings(model, layers, "seed", config), own, config)
    elif model.language == "python":
        model = _python_model(model, layers, config)
    else:
        model = _sql_model(model, layers, scope)
    refuse_bad_name(model, lambda key: chosen[key].node.position if key in chosen else None)
    return with_hooks_checked(model, scope)


def _with_settings(model: Model, layers: Sequence[Layer], materialized: Materialized, config: Config) -> Model:
    return replace(model, settings=combine(layers, materialized=materialized, versioned=config.versioned))


def _sql_model(model: Model, layers: list[Layer], scope: TemplateScope) -> Model:
    *defaults, own = layers
    # Rendering needs to know only these; the rest is checked once CREATE has had its say.
    chosen = flatten(layers)
    early = {key: chosen[key].value for key in ("materialized", "incremental", "write") if key in chosen}
    model, created = with_sql(replace(model, settings=replace(model.settings, **early)), scope)
    if is_empty(model.sql):
        raise error("this model has no query", Position(model.path), "write a SELECT, or set `enabled: false`")
    if created:
        stated = _created_layer(model, created)
        named = flatten([stated, own])
        model = replace(model, table=named["name"].value, schema=named["schema"].value)
        layers = [*defaults, stated, own]
    if model.function:
        model = _with_settings(model, function_layers(model, layers), "function", scope.config)
        is_parsed = model.settings.parse and model.function is not None and model.function.is_traced
        return replace(model, settings=replace(model.settings, versioned=True, parse=is_parsed))
    return _with_settings(model, layers, "view", scope.config)


def _created_layer(model: Model, created: Created) -> Layer:
    """Return what a `CREATE ... AS` says as settings, which the frontmatter can override."""
    values = dict(zip(("name", "schema", "database"), reversed(created.parts), strict=False))
    node = YamlNode(None, model.path, model.sql, created.span)
    values = {"schema": model.schema, "materialized": created.materialized, **values}
    return {key: Given(value, node) for key, value in values.items()}


def _python_model(model: Model, layers: list[Layer], config: Config) -> Model:
    from headwater.project.model_files.python_models import code_digest

    *defaults, own = layers
    if (kind := own.get("materialized")) and kind.value != "table":
        raise error("a Python model is always a table", kind.node.position, "remove `materialized`")
    defaults = [{key: given for key, given in layer.items() if key != "materialized"} for layer in defaults]
    model = _with_settings(model, [*defaults, own], "table", config)
    return replace(model, file_digest=code_digest(model.path, model.text))


def _seed(model: Model, own: YamlNode, config: Config) -> Model:
    columns = seed_columns(config.root, model)
    faults, known = Faults(), {column.casefold() for column in columns}
    for name, node in entries(entries(own)["columns"]).items() if model.settings.columns else ():
        is_path = "tags" in entries(node) and any(name.casefold().startswith(f"{column}.") for column in known)
        if name.casefold() not in known and not is_path:
            faults.add(f"{model.path} has no column `{name}`", node.key_position, did_you_mean(name, columns))
    faults.raise_any()
    return replace(model, seed_columns=columns, file_digest=file_digest(config.root, model.path))


def refuse_bad_name(model: Model, written_at: Callable[[str], Position | None]) -> None:
    """Raise if no table can have the model's name. `written_at` says where `schema` or `name` is set, if it is."""
    for key, part in (("schema", model.schema), ("name", model.table)):
        position = written_at(key) or Position(model.path)
        if "." in part or part.endswith(FUNCTION) or not part.isprintable():
            hint = "set `schema` and `name` apart" if written_at(key) else f"rename it, or set `{key}`"
            raise error(f"the {key} {part!r} holds a dot or an invisible character", position, hint)
        if key == "schema" and part.lower() in ("headwater", SAMPLE_SCHEMA, *_ENGINES_SCHEMAS):
            raise error(f"the schema `{part}` is reserved", position, "rename the folder, or set `schema`")
        if key == "schema" and "__" in part:
            hint = "Headwater keeps those for environments and stored versions: use one underscore"
            raise error(f"the schema `{part}` has two underscores in a row", position, hint)
