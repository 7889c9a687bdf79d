"""How a setting is declared.

A setting is a field of a Struct, annotated with a `Setting`:

    protected: Annotated[bool, Setting(FLAG, "Refuse a full refresh.", effect="safeguard")] = False

All else is derived from that line: `keys_of` gives the keys that a YAML mapping takes and their readers, `plain_schema`
gives `headwater schema` and the reference page, and fingerprints go by `effect`. A `Form` pairs the reader of a value
with its JSON Schema, so that the two are written side by side.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, Literal, get_type_hints

from msgspec import Struct
from msgspec.structs import replace

from headwater.project.settings.fields import Reader, YamlNode, by_name, each, fields, one_of

Schema = dict[str, Any]
"""JSON Schema, in which a `Setting` may stand for its own schema."""

FileKind = Literal["sql", "python", "seed"]
Effect = Literal["rebuild", "safeguard", "metadata", "none"]
"""What changing a model's setting does to a table that is already built.

- `rebuild`: it can change the rows, so the table is built again.
- `safeguard`: as `rebuild`, but only `metadata` for an incremental model, where a rebuild would cost a backfill or
  append the same rows twice.
- `metadata`: a plan shows and records the change, and builds nothing.
- `none`: it is not compared at all.
"""


class Form(Struct, frozen=True, eq=False):
    """A kind of value: how it is read from YAML, and the JSON Schema that says the same to an editor."""

    read: Reader
    schema: Schema

    def read_with(self, read: Reader) -> Form:
        """Return a form with this schema and a stricter reader."""
        return Form(read, self.schema)


class Setting(Struct, frozen=True, eq=False):
    """The declaration of one key. Calling it reads a value."""

    form: Form | Callable[[Any], Form]
    """A function if the form depends on where the key is written. It gets the `context` of `keys_of`."""
    help: str | Callable[[], str]
    """A function if the text is too slow to make at start-up."""
    effect: Effect = "rebuild"
    """It counts for the keys of a model, and for those of its `write` and `incremental`."""
    kinds: tuple[FileKind, ...] = ()
    """The kinds of file that may have it. Empty for all."""
    key: str = ""
    """Its name in YAML, if that is not the field's."""
    required: bool = False
    folder_default: Literal["all", "models", "never"] = "all"
    """What it reaches when it is written under `defaults`: seeds too, only models, or it may not be written there."""
    table: Literal["implies", "needs", "any"] = "any"
    """Whether it `needs` a model that is a table, or also `implies` one where `materialized` is not set."""

    def __call__(self, node: YamlNode) -> Any:
        assert isinstance(self.form, Form)
        return self.form.read(node)


Keys = dict[str, Setting]


@cache
def declared_in(struct: type) -> Keys:
    """Return the settings that a Struct's fields are annotated with, by their names in YAML."""
    hints = get_type_hints(struct, include_extras=True)
    annotations = ((name, note) for name, hint in hints.items() for note in getattr(hint, "__metadata__", ()))
    return {setting.key or name: setting for name, setting in annotations if isinstance(setting, Setting)}


def keys_of(struct: type, context: Any = None, others: Mapping[str, Setting] = {}) -> Keys:
    """Return the keys that may be written in one context, such as a kind of file. The most general come first.

    `others` are keys of the same mapping that are not kept as fields.
    """
    declared = {**others, **declared_in(struct)}.items()
    allowed = [(key, setting) for key, setting in declared if not setting.kinds or context in setting.kinds]
    allowed.sort(key=lambda named: (bool(named[1].kinds), -len(named[1].kinds)))
    return {
        key: setting if isinstance(setting.form, Form) else replace(setting, form=setting.form(context))
        for key, setting in allowed
    }


def mapping(keys: Keys, make: Callable[..., Any] = dict) -> Form:
    """Return the form of a mapping with these keys. `make` gets their values as keyword arguments."""
    required = [key for key, setting in keys.items() if setting.required]
    return Form(lambda node: make(**fields(node, keys, required)), object_schema(keys, required))


def mapping_of(struct: type) -> Form:
    """Return the form of a mapping that is read into this Struct."""
    return mapping(keys_of(struct), struct)


def named(value: Form) -> Form:
    """Return the form of a mapping whose keys the user chooses."""
    schema = {"type": ["object", "null"], "additionalProperties": value.schema}
    return Form(lambda node: by_name(node, value.read), schema)


def list_of(item: Form) -> Form:
    """Return the form of a list. A single value stands for a list of one."""
    schema = {"anyOf": [{"type": ["array", "null"], "items": item.schema}, item.schema]}
    return Form(lambda node: each(node, item.read), schema)


def choice(*choices: str) -> Form:
    """Return the form of a value that is one of these words."""
    return Form(one_of(*choices), {"enum": list(choices)})


def object_schema(properties: Mapping[str, Any], required: Collection[str] = ()) -> Schema:
    """Return the schema of a mapping that has only these keys."""
    needed = {"required": list(required)} if required else {}
    return {"type": ["object", "null"], "properties": properties, "additionalProperties": False, **needed}


def plain_schema(schema: Any) -> Any:
    """Return the schema as plain JSON, with each `Setting` replaced by its help and the schema of its form."""
    if isinstance(schema, Setting):
        assert isinstance(schema.form, Form)
        description = schema.help if isinstance(schema.help, str) else schema.help()
        return {"description": description, **plain_schema(schema.form.schema)}
    if isinstance(schema, dict):
        return {key: plain_schema(value) for key, value in schema.items()}
    return [plain_schema(item) for item in schema] if isinstance(schema, list) else schema
