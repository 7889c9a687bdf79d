"""A project whose files are ours, as dbt's templates and generic tests see it.

A model's `meta.dbt` may say what its file does not: the `package` whose macros and variables it sees, the `name`,
`version` and `is_latest` that `ref` finds it by, and a `config` and the columns' `data_types` for templates to read.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from headwater.errors import HeadwaterError, Position
from headwater.project.dbt.files.memo import Memo
from headwater.project.dbt.files.scope import Scope, Table
from headwater.project.dbt.reading.configs import Configs
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.dbt.reading.project import Reading
from headwater.project.load_model import outline, written_settings
from headwater.project.model import Model
from headwater.project.model_files.locate import is_seed, model_paths, name_by_path, settings_path
from headwater.project.settings.config import CONFIG_FILE, Config
from headwater.project.source_yaml import Located, located


class OwnReading(Reading):
    """Any `source('a', 'b')` is the table `a.b`, unless `dbt.sources` names another. `ref` takes a table too."""

    def __init__(self, scope: Scope, config: Config) -> None:
        self._database = scope.target["database"]
        sources = scope.root.settings.mapping("sources")
        self._declared = config.sources
        named = [self._source(scope, call, each) for call, each in sources.items()]
        taken = {*sources, *(node.table.name for node in named)}
        others = (self._source(scope, name, name) for name in config.sources if name not in taken)
        nodes = [*_models(config, scope), *named, *others]
        super().__init__(scope, Memo(config.root), nodes)
        self.by_path = {node.path: node for node in self.nodes if node.kind != "source"}

    def node(self, call: str, package: str) -> DbtNode | None:
        kind, first, name = call.split(":")[:3] if call.count(":") > 1 else ("", "", "")
        if (found := super().node(call, package)) or not kind:
            return found
        return self.source_named(f"{first}.{name}") if kind == "source" else self._by_table.get(name)

    def as_seen(self, node: DbtNode) -> dict[str, Any]:
        """Return what templates see of a node. Its path is from its package's folder, as in dbt."""
        seen = super().as_seen(node)
        return seen | {"original_file_path": f"{node.path.partition('/')[0]}/{node.inner}"} if node.inner else seen

    def source_named(self, name: str) -> DbtNode:
        """Return the node of a table that no model builds."""
        return self._source(self.scope, name, name)

    @cached_property
    def _by_table(self) -> dict[str, DbtNode]:
        return {name: node for node in self.by_path.values() for name in (node.table.identifier, node.table.name)}

    def _source(self, scope: Scope, call: str, written: Any) -> DbtNode:
        given = written if isinstance(written, Mapping) else {"table": written}
        group, _, name = call.rpartition(".")
        database, schema, identifier = [self._database, "", *str(given.get("table")).split(".")][-3:]
        table = Table(
            str(given.get("table")),
            database or self._database,
            schema,
            identifier,
            "source",
            event_time=given.get("event_time"),
        )
        root = scope.root.name
        node = DbtNode(kind="source", package=root, name=name, fqn=(root, group, name), path=CONFIG_FILE, table=table)
        if (source := self._declared.get(table.name)) is None:
            return node
        at = Position(CONFIG_FILE)
        columns = [
            located({"name": column, "description": each.description, "tags": list(each.tags), "meta": each.meta}, at)
            for column, each in source.columns.items()
        ]
        properties = located({"description": source.description, "columns": columns}, at)
        return replace(node, properties=properties, config=Configs({"tags": list(source.tags), "meta": source.meta}))


def _models(config: Config, scope: Scope) -> Iterator[DbtNode]:
    for path in model_paths(config.root, config.unsaved):
        own = None
        with suppress(HeadwaterError):
            file = settings_path(config.root, path) if is_seed(path) else path
            own = written_settings(config, path, config.read_text(file) if file else "")
        model, is_enabled = outline(config, path, "", own)
        written = located(own.plain() if own and isinstance(own.value, dict) else {}, Position(path))
        node = _node(model, written, scope)
        yield replace(node, table=replace(node.table, is_enabled=is_enabled))


def _node(model: Model, written: Located, scope: Scope) -> DbtNode:
    meta, path = written.mapping("meta").mapping("dbt"), model.path
    package = meta.text("package") if meta.text("package") in scope.packages else scope.root.name
    inner = path.partition("/")[2].removeprefix(f"{package}/" if package != scope.root.name else "")
    name = meta.text("name") or name_by_path(path)[1]
    usual = "seed" if is_seed(path) else "table" if "write" in written else "view"
    materialized = written.text("materialized") or usual
    strategy = written.mapping("write").get("strategy") or written.text("write") or "overwrite"
    materialized = "incremental" if strategy != "overwrite" or "incremental" in written else materialized
    materialized = meta.mapping("config").text("materialized") or materialized
    values = {"materialized": materialized, "tags": written.names("tags"), "meta": written.mapping("meta")}
    kinds: dict[str, Any] = {"seed": "seed", "script": "operation", "snapshot": "snapshot"}
    kind: Any = materialized if materialized in ("view", "ephemeral") else "table"
    database, event_time = written.get("database", scope.target["database"]), meta.mapping("config").get("event_time")
    columns = written.mapping("columns")
    types = {each: columns.mapping(each).get("type") for each in columns} | meta.mapping("data_types")
    described = [
        columns.with_values({"name": each, "data_type": types[each], **columns.mapping(each)}) for each in types
    ]
    version = meta.text("version") or None
    properties = {"description": written.get("description"), "columns": described}
    return DbtNode(
        kind=kinds.get(materialized, "model"),
        package=package,
        name=name,
        fqn=(package, *inner.split("/")[:-1], name),
        path=path,
        inner=inner,
        version=version,
        is_latest=meta.get("is_latest") is not False,
        properties=written.with_values(
            properties | {"v": int(version) if version and version.isdecimal() else version}
        ),
        config=Configs(values | meta.mapping("config")),
        table=Table(model.name, database, model.schema, model.table, kind, event_time=event_time),
    )
