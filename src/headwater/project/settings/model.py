"""The settings of models and seeds, each declared once: its type, default, form, help and effect on rebuilds.

To add a setting, add a field here (see `declare.py`). Settings are stored in the warehouse's state and go into
fingerprints, so a field's name, meaning and default never change. A new field may go anywhere, but existing ones are
never reordered.
"""

from typing import Annotated, Any, Literal, get_args

from msgspec import Struct

from headwater.digests import Canonical
from headwater.errors import error
from headwater.project.settings import forms
from headwater.project.settings.checks import CHECKS, Check
from headwater.project.settings.declare import (
    FileKind,
    Form,
    Setting,
    choice,
    keys_of,
    list_of,
    mapping,
    mapping_of,
    named,
    object_schema,
)
from headwater.project.settings.exports import EXPORTS, Export
from headwater.project.settings.fields import YamlNode, by_name, each, entries, fields, text
from headwater.project.settings.forms import DURATION, FLAG, FREE, PROSE, ROLES, TEXT, TEXTS
from headwater.project.settings.partitions import PARTITIONS
from headwater.sql.partitions import Partitions

Materialized = Literal["view", "table", "ephemeral", "materialized_view", "script", "seed", "function"]
Strategy = Literal[
    "overwrite",
    "append",
    "upsert_by_key",
    "upsert_by_key_and_timestamp",
    "delete_then_insert",
    "overwrite_by_partition",
    "scd2",
]
Every = Literal["hour", "day", "week", "month", "year"]
Names = tuple[str, ...]

MODELS: tuple[FileKind, ...] = ("sql", "python")
SEEDS: tuple[FileKind, ...] = ("seed",)

_DESCRIPTION = Setting(PROSE, "What it is. It becomes a comment in the database.", "metadata", folder_default="models")
_TAGS = Setting(TEXTS, "Words to select it by, or that flow downstream with its data.", "metadata")
_META = Setting(FREE, "Anything else, for your own tools.", "metadata")
_CHECKS = Setting(CHECKS, "Each a name, or a name with its arguments.", "metadata", folder_default="models")


def _policy(node: YamlNode) -> str | Names:
    if isinstance(node.value, dict):
        return tuple(fields(node, {"to": ROLES.read}, required=["to"])["to"])
    return text(node)


_POLICY = Form(_policy, {"anyOf": [{"type": "string"}, object_schema({"to": ROLES.schema}, ["to"])]})


class ColumnSettings(Canonical, frozen=True):
    """One entry of `columns`. Only a change of `type` rebuilds anything."""

    description: Annotated[str | None, _DESCRIPTION] = None
    type: Annotated[str | None, Setting(forms.SQL_TYPE, "A SQL type, which the values are cast to.")] = None
    tags: Annotated[Names, _TAGS] = ()
    removes_tags: Annotated[Names, Setting(TEXTS, "Tags that stop here, as when a value is hashed.")] = ()
    checks: Annotated[tuple[Check, ...], _CHECKS] = ()
    origins: Annotated[
        Names | None, Setting(TEXTS, "The columns that it is made from.", key="from", kinds=("python",))
    ] = None
    policy: Annotated[
        str | Names | None,
        Setting(
            _POLICY, "The roles that see its values, or the name of the engine's own policy.", kinds=MODELS + SEEDS
        ),
    ] = None
    meta: Annotated[dict[str, Any], _META] = {}
    renamed_from: Annotated[
        str | None, Setting(TEXT, "Its former name, so that its stored values move with it.", kinds=MODELS)
    ] = None


def columns_form(kind: FileKind | None) -> Form:
    """Return the form of `columns` in this kind of file, or with None in a source."""
    column_form = mapping(keys_of(ColumnSettings, kind))

    def read_column(node: YamlNode) -> ColumnSettings:
        if isinstance(node.value, str):
            raise node.must_be("a mapping", "write {description: ...} or {type: ...}")
        values = column_form.read(node)
        return ColumnSettings(origins=values.pop("from", None), **values)

    def read(node: YamlNode) -> dict[str, ColumnSettings]:
        seen: dict[str, str] = {}
        for name, child in entries(node).items():
            if seen.setdefault(name.casefold(), name) != name:
                raise error(f"the column `{name}` is given twice", child.key_position, "case does not count in names")
        return by_name(node, read_column)

    return named(column_form).read_with(read)


_STRATEGY = choice(*get_args(Strategy))


class Write(Canonical, frozen=True):
    """How a model's new rows are written into its table."""

    strategy: Annotated[Strategy, Setting(_STRATEGY, "How new rows meet stored ones.")] = "overwrite"
    key: Annotated[Names, Setting(TEXTS, "The columns that tell one row from another. Default: `primary_key`.")] = ()
    timestamp: Annotated[str | None, Setting(TEXT, "The column that says which row is newer.")] = None
    check: Annotated[Names, Setting(TEXTS, "For `scd2`: the columns whose change starts a version. Default: all.")] = ()
    filter: Annotated[str | None, Setting(TEXT, "A condition that limits which stored rows are looked at.")] = None
    deduplicate: Annotated[
        Literal["rows", "key"] | None,
        Setting(choice("rows", "key"), "Keep one of identical incoming rows, or one row of each key."),
    ] = None
    hard_deletes: Annotated[bool, Setting(FLAG, "Delete or close the keys that no longer come.")] = False
    delete_when: Annotated[
        str | None, Setting(TEXT, "Delete or close the keys whose incoming row meets this condition.")
    ] = None
    valid_from: Annotated[str, Setting(TEXT, "For `scd2`: another name for that column.")] = "valid_from"
    valid_to: Annotated[str, Setting(TEXT, "For `scd2`: another name for that column.")] = "valid_to"
    ignore: Annotated[Names, Setting(TEXTS, "For `scd2` without `check`: columns whose change starts no version.")] = ()
    null_keys: Annotated[
        Literal["equal", "distinct"],
        Setting(choice("equal", "distinct"), "Whether a key with a NULL can match another. Default: equal."),
    ] = "equal"


_UPSERT_OPTIONS = {"key", "filter", "deduplicate", "hard_deletes", "delete_when", "null_keys"}
_WRITE_OPTIONS = {
    "overwrite": set(),
    "append": {"key", "deduplicate"},
    "upsert_by_key": _UPSERT_OPTIONS,
    "upsert_by_key_and_timestamp": {"timestamp", *_UPSERT_OPTIONS},
    "delete_then_insert": {"key", "filter", "deduplicate", "null_keys"},
    "overwrite_by_partition": {"key", "filter", "deduplicate"},
    "scd2": set(Write.__struct_fields__),
}
"""The keys of `write` that each strategy uses."""
_WRITE_MAPPING = mapping_of(Write)


def _write(node: YamlNode) -> Write:
    if not isinstance(node.value, dict):
        return Write(_STRATEGY.read(node))
    write: Write = _WRITE_MAPPING.read(node)
    for key, child in node.value.items():
        if key != "strategy" and key not in _WRITE_OPTIONS[write.strategy]:
            users = ", ".join(strategy for strategy, options in _WRITE_OPTIONS.items() if key in options)
            raise error(f"`{key}` does nothing under `{write.strategy}`", child.key_position, f"it is for {users}")
    return write


_WRITE = Form(_write, {"anyOf": [_STRATEGY.schema, _WRITE_MAPPING.schema]})


class Incremental(Canonical, frozen=True):
    """How a model is built by intervals of time."""

    start: Annotated[
        str, Setting(forms.LOCAL_TIME, "Where the first interval begins, on the project's clock.", required=True)
    ]
    time_column: Annotated[str | None, Setting(TEXT, "The column whose range a batch replaces.")] = None
    every: Annotated[Every, Setting(choice(*get_args(Every)), "The length of an interval. Default: day.")] = "day"
    lookback: Annotated[
        int, Setting(forms.whole_number(0), "How many intervals before the missing ones are built again.", "metadata")
    ] = 0
    batch_size: Annotated[
        int | None, Setting(forms.whole_number(1), "The most intervals in one transaction.", "metadata")
    ] = None
    include_current: Annotated[
        bool, Setting(FLAG, "Also write the interval that has not ended, whenever there is new data.", "metadata")
    ] = False


class Freshness(Canonical, frozen=True):
    """How old a table's data may be, in seconds."""

    warn: Annotated[float | None, Setting(DURATION, "An age, such as 6h.")] = None
    error: Annotated[float | None, Setting(DURATION, "An age, such as 1d.")] = None
    column: Annotated[
        str | None, Setting(TEXT, "The column whose latest value counts. Default: `loaded_at`, or the last build.")
    ] = None


def _freshness(node: YamlNode) -> Freshness:
    ages: Freshness = _AGES.read(node)
    if not (ages.warn or ages.error):
        raise error("`freshness` needs `warn` or `error`", node.key_position, "such as {warn: 6h, error: 1d}")
    if ages.warn and ages.error and ages.warn > ages.error:
        raise error("`freshness` would fail before it warns", node.key_position, "make `warn` the shorter age")
    return ages


_AGES = mapping_of(Freshness)
_FRESHNESS = _AGES.read_with(_freshness)


class Index(Canonical, frozen=True):
    """An index on a stored table."""

    columns: Annotated[Names, Setting(TEXTS, "Its columns, in order.", required=True)]
    unique: Annotated[bool, Setting(FLAG, "Refuse two rows with the same values in them.")] = False


def _index(node: YamlNode) -> Index:
    index: Index = _INDEX.read(node)
    if not index.columns:
        raise error("an index needs a column", node.key_position, "such as {columns: [customer_id]}")
    return index


_INDEX = mapping_of(Index)
_INDEXES = list_of(_INDEX.read_with(_index))


class RowPolicy(Struct, frozen=True):
    """Lets some roles see the rows that meet a condition."""

    name: Annotated[str, Setting(TEXT, "Its name in plans.", required=True)]
    predicate: Annotated[str, Setting(TEXT, "The condition on a row.", required=True)]
    to: Annotated[Names, Setting(ROLES, "The roles that see those rows.", required=True)]


def _row_policies(node: YamlNode) -> tuple[RowPolicy, ...]:
    policies = each(node, _ROW_POLICY.read)
    if len({policy.name.casefold() for policy in policies}) < len(policies):
        raise error("two row policies have one name", node.key_position, "rename one")
    return policies


_ROW_POLICY = mapping_of(RowPolicy)
_ROW_POLICIES = list_of(_ROW_POLICY).read_with(_row_policies)
_GRANTS = mapping({"select": Setting(ROLES, "Roles.")})
_MATERIALIZED = choice(*(kind for kind in get_args(Materialized) if kind not in ("seed", "function")))


class Settings(Canonical, frozen=True):
    """A model's or a seed's settings, with folder defaults applied and short forms written out."""

    materialized: Annotated[Materialized, Setting(_MATERIALIZED, "Default: view.", kinds=MODELS)] = "view"
    versioned: Annotated[
        bool, Setting(FLAG, "False stores it under its own name, and gives up rollback.", "safeguard")
    ] = True
    parse: Annotated[
        bool, Setting(FLAG, "False for SQL that the engine accepts and Headwater cannot read.", kinds=MODELS)
    ] = True
    depends_on: Annotated[Names, Setting(TEXTS, "Parents that the SQL does not show.", kinds=MODELS)] = ()

    description: Annotated[str | None, _DESCRIPTION] = None
    owner: Annotated[str | None, Setting(PROSE, "Who answers for it.", "metadata")] = None
    tags: Annotated[Names, _TAGS] = ()
    meta: Annotated[dict[str, Any], _META] = {}
    columns: Annotated[
        dict[str, ColumnSettings], Setting(columns_form, "By name.", "metadata", folder_default="models")
    ] = {}
    checks: Annotated[tuple[Check, ...], _CHECKS] = ()
    freshness: Annotated[Freshness | None, Setting(_FRESHNESS, "How old its data may be.", "metadata", MODELS)] = None
    schedule: Annotated[
        str | None,
        Setting(forms.CRON, "A cron, or a name such as @daily: when it takes in new data.", "metadata", MODELS),
    ] = None
    refresh: Annotated[
        Literal["auto", "full", "partial"],
        Setting(
            choice("auto", "full", "partial"),
            "Whether only the keys that new data affects are computed again. Default: auto, where that is cheaper.",
            "metadata",
            MODELS,
        ),
    ] = "auto"
    timeout: Annotated[float | None, Setting(DURATION, "How long it may run, such as 10m.", "metadata", MODELS)] = None

    write: Annotated[
        Write, Setting(_WRITE, "A strategy, alone or with its settings.", kinds=MODELS, table="implies")
    ] = Write()
    incremental: Annotated[
        Incremental | None,
        Setting(mapping_of(Incremental), "Build it by intervals of time.", kinds=MODELS, table="implies"),
    ] = None
    on_schema_change: Annotated[
        Literal["none", "widen", "add", "all"],
        Setting(
            choice("none", "widen", "add", "all"),
            "What a kept table does with other columns. Default: add.",
            "safeguard",
            MODELS,
            table="needs",
        ),
    ] = "add"
    forward_only: Annotated[
        bool,
        Setting(FLAG, "New logic applies from now on, and the stored rows stay.", "safeguard", MODELS, table="needs"),
    ] = False
    protected: Annotated[
        bool, Setting(FLAG, "Refuse a full refresh, and doing an interval again.", "safeguard", MODELS, table="needs")
    ] = False
    primary_key: Annotated[
        Names,
        Setting(
            TEXTS, "Checked before publishing, and declared where the engine can.", "safeguard", folder_default="models"
        ),
    ] = ()
    indexes: Annotated[
        tuple[Index, ...],
        Setting(_INDEXES, "Indexes, on Postgres and DuckDB.", "metadata", folder_default="models", table="needs"),
    ] = ()
    partition_by: Annotated[Names, Setting(TEXTS, "Columns.", kinds=MODELS, table="needs")] = ()
    partitions: Annotated[
        Partitions | None,
        Setting(PARTITIONS, "On BigQuery: how `partition_by` cuts and keeps them.", "safeguard", MODELS, table="needs"),
    ] = None
    transient: Annotated[
        bool | None,
        Setting(
            FLAG,
            "On Snowflake: a table without Fail-safe. Default: true, unless it is written in place.",
            "safeguard",
            MODELS,
            table="needs",
        ),
    ] = None
    pre_sql: Annotated[Names, Setting(TEXTS, "Statements to run before the write.", kinds=MODELS)] = ()
    post_sql: Annotated[Names, Setting(TEXTS, "Statements to run after the write.", kinds=MODELS)] = ()
    renamed_from: Annotated[
        str | None,
        Setting(TEXT, "Its former name, so that its history moves with it.", "none", MODELS, folder_default="never"),
    ] = None

    database: Annotated[str | None, Setting(forms.DATABASE, "In place of the connection's.")] = None
    connection: Annotated[str | None, Setting(TEXT, "Where its query runs.", folder_default="models")] = None
    sink: Annotated[str | None, Setting(TEXT, "Where its result is stored, if elsewhere.")] = None
    cluster_by: Annotated[Names, Setting(TEXTS, "Columns.", kinds=MODELS, table="needs")] = ()
    grants: Annotated[dict[str, Names], Setting(_GRANTS, "Who may read it.", "metadata")] = {}
    row_policies: Annotated[
        tuple[RowPolicy, ...],
        Setting(_ROW_POLICIES, "Which roles see which rows.", "metadata", folder_default="models"),
    ] = ()
    bypasses_policies: Annotated[
        Names,
        Setting(TEXTS, "Upstream tables whose policies it deliberately does not apply.", "metadata", MODELS),
    ] = ()
    export: Annotated[tuple[Export, ...], Setting(EXPORTS, "Files to write from its rows.", "metadata", MODELS)] = ()
    triggers: Annotated[
        Names, Setting(list_of(forms.DAG_NAME), "Other DAGs to start afterwards.", "metadata", MODELS)
    ] = ()

    null_values: Annotated[Names, Setting(forms.NULL_VALUES, "Text that means NULL.", kinds=SEEDS)] = ()
    separator: Annotated[
        str | None, Setting(forms.SEPARATOR, "One character, or the word tab. Default: detected.", kinds=SEEDS)
    ] = None
    encoding: Annotated[str | None, Setting(forms.ENCODING, "Such as windows-1252.", kinds=SEEDS)] = None
    date_format: Annotated[str | None, Setting(forms.DATE_FORMAT, "Such as %d/%m/%Y.", kinds=SEEDS)] = None
    decimal_mark: Annotated[Literal[".", ","] | None, Setting(choice(".", ","), "Default: detected.", kinds=SEEDS)] = (
        None
    )
    sheet: Annotated[str | None, Setting(TEXT, "Which sheet of a workbook.", kinds=SEEDS)] = None
    read_as: Annotated[
        Literal["dbt"] | None,
        Setting(choice("dbt"), "Give a CSV file the types and values that dbt would.", kinds=SEEDS),
    ] = None

    @property
    def is_published(self) -> bool:
        """Whether readers get it under its own name."""
        return self.materialized != "ephemeral" and not any(export.only for export in self.export)


_NOT_STORED = {
    "name": Setting(TEXT, "In place of the file's name.", folder_default="never"),
    "schema": Setting(TEXT, "In place of its first folder."),
    "enabled": Setting(FLAG, "False leaves it out."),
    "dialect": Setting(forms.DIALECT, "In place of the project's.", kinds=MODELS),
    "template": Setting(FLAG, "False leaves `{{`, `{%` and `{#` as they are.", kinds=MODELS),
}
"""The keys that decide how a file is loaded. Their values go into the `Model`, and not into its `Settings`."""

MODEL_KEYS = keys_of(Settings, "sql", _NOT_STORED)
PYTHON_KEYS = keys_of(Settings, "python", _NOT_STORED)
SEED_KEYS = keys_of(Settings, "seed", _NOT_STORED)
DEFAULT_KEYS = {key: setting for key, setting in (SEED_KEYS | MODEL_KEYS).items() if setting.folder_default != "never"}
"""The keys that a folder under `defaults` takes."""
SEED_DEFAULTS = {key for key, setting in SEED_KEYS.items() if setting.folder_default == "all"}
"""The folder defaults that reach seeds."""
