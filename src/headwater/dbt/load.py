"""A manifest to the values that a Headwater project is loaded as."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from headwater.dbt.compiled_sql import CTE_PREFIX, compiled_sql, line_origins, respelled, spelling
from headwater.dbt.manifest import WRITES_CATALOG, DbtCatalog, Manifest, ManifestColumn, ManifestResource, dialect_of
from headwater.digests import digest
from headwater.errors import HeadwaterError, Position, Problem, error
from headwater.lineage.values import TableSchema
from headwater.project.model import THIS, Model
from headwater.project.model_files.locate import MAX_MODELS
from headwater.project.seeds.columns import seed_columns
from headwater.project.settings.config import Config, Connection, Exposure, Source
from headwater.project.settings.model import ColumnSettings, Materialized, Settings, Write
from headwater.project.text_files import read_text
from headwater.sql.columns import ColumnMap

_TABLES = ("model", "seed", "snapshot")
_KINDS: dict[str, Materialized] = {
    "view": "view",
    "ephemeral": "ephemeral",
    "seed": "seed",
    "materialized_view": "materialized_view",
    "dynamic_table": "materialized_view",
}
_NOT_LOGIC = frozenset(
    {"tags", "meta", "docs", "persist_docs", "group", "access", "grants", "freshness", "enabled", "static_analysis"}
    | {"schema", "database", "target_schema", "target_database"}
)


class DbtProject(Struct, frozen=True, kw_only=True):
    config: Config
    models: dict[str, Model]
    names: dict[str, str]
    """The name of each model and source, by dbt's id."""
    parents: dict[str, tuple[str, ...]]
    """As dbt knows them."""
    tables: dict[str, str]
    """Each way in which SQL can name a table, in lower case."""
    schemas: dict[str, TableSchema]
    """What is known of the columns of sources and models, without a look at any SQL."""
    problems: tuple[Problem, ...]


def project_root(manifest_path: Path) -> Path:
    """Return the dbt project's folder, if the manifest is still in it."""
    folder = manifest_path.parent
    return folder.parent if (folder.parent / "dbt_project.yml").is_file() else folder


def load_project(path: Path, manifest: Manifest, catalog: DbtCatalog) -> DbtProject:
    """Turn a manifest and its catalog into models, sources and a config."""
    nodes = {id_: node for id_, node in manifest.nodes.items() if node.resource_type in _TABLES}
    if len(nodes) > MAX_MODELS:
        raise error(f"this manifest has {len(nodes):,} models, over the limit of {MAX_MODELS:,}", Position(str(path)))
    queries = [node for node in nodes.values() if node.resource_type != "seed"]
    if queries and not any(node.compiled_code or node.compiled_sql for node in queries):
        hint = f"run `dbt compile`, or {WRITES_CATALOG} for a catalog too; `dbt parse` compiles nothing"
        raise error("this manifest holds no compiled SQL", Position(str(path)), hint)
    root, dialect = project_root(path), dialect_of(manifest.metadata.adapter_type)
    everything = nodes | manifest.sources
    names = _names(everything)
    schemas = {
        names[id_]: _table_schema(names[id_], each, catalog.get(id_)) for id_, each in reversed(everything.items())
    }
    models, parents, problems = {}, {}, []
    for id_, node in nodes.items():
        name, read = names[id_], [each for each in node.depends_on.nodes if each in names and names[each] != names[id_]]
        parents[name] = tuple(dict.fromkeys(names[each] for each in read))
        model = Model(
            schema=name.removesuffix(f".{node.table}"),
            table=node.table,
            path=_path(node, manifest),
            dialect=dialect,
            settings=_settings(node),
            template=False,
            file_digest=digest(sorted((k, v) for k, v in node.config.items() if v and k not in _NOT_LOGIC)),
        )
        if node.resource_type == "seed":
            models[name] = _seed(model, node, schemas[name], root)
        elif node.language == "sql" and (sql := compiled_sql(node, dialect)):
            unseen = [names[each] for each in read if (spelling(everything[each]) or "") not in sql]
            models[name] = _query(model, node, sql, unseen, root)
        else:
            models[name] = as_untraced(replace(model, text=node.written), parents[name], schemas[name])
            if node.language == "sql":
                hint = "run `dbt compile` with no selection"
                problems.append(Problem(f"{name} has no compiled SQL", Position(model.path), hint, "warning", name))
    config = Config(
        root=root,
        name=manifest.metadata.project_name or root.name,
        environment="prod",
        connection=Connection("dbt", manifest.metadata.adapter_type or "", {}),
        dialect=dialect,
        sources={
            names[i]: _source(names[i], source) for i, source in manifest.sources.items() if names[i] not in models
        },
        exposures={exposure.name: _exposure(exposure, names) for exposure in manifest.exposures.values()},
        manifest=path,
    )
    return DbtProject(
        config=config,
        models=models,
        names=names,
        parents=parents,
        tables=_tables(everything, names),
        schemas=schemas,
        problems=tuple(problems),
    )


def as_untraced(model: Model, parents: tuple[str, ...], schema: TableSchema) -> Model:
    """Return the model with tracing off, so that each column depends on all that it reads."""
    documented = ColumnMap(model.settings.columns)
    columns = {name: documented.get(name, ColumnSettings()) for name in schema.columns}
    settings = replace(model.settings, parse=False, depends_on=parents, columns=columns, write=Write())
    file_digest = digest(model.file_digest, model.sql or model.text)
    return replace(model, settings=settings, sql="", lines=(), file_digest=file_digest)


def _names(resources: dict[str, ManifestResource]) -> dict[str, str]:
    """Name each resource `schema.table`, with the database in front only where two databases have that name."""

    def short(resource: ManifestResource) -> str:
        return f"{resource.schema or resource.database or 'main'}.{resource.table}"

    locations = {(short(resource).lower(), (resource.database or "").lower()) for resource in resources.values()}
    uses = Counter(name for name, _ in locations)
    names: dict[str, str] = {}
    spelled: dict[str, str] = {}
    for id_, each in resources.items():
        name = short(each) if uses[short(each).lower()] == 1 else f"{each.database}.{short(each)}"
        if name.lower() in spelled and each.resource_type != "source":
            # Only an ephemeral model, which has no table, can share a name with another model.
            name = f"{each.package_name}.{name}"
        names[id_] = spelled.setdefault(name.lower(), name)
    return names


def _tables(resources: dict[str, ManifestResource], names: dict[str, str]) -> dict[str, str]:
    tables = {name.lower(): name for name in names.values()}
    for id_, resource in resources.items():
        if resource.is_ephemeral:
            tables[f"{CTE_PREFIX}{resource.name}".lower()] = tables[f"{CTE_PREFIX}{resource.table}".lower()] = names[
                id_
            ]
            continue
        tables[".".join(filter(None, (resource.database, resource.schema, resource.table))).lower()] = names[id_]
        if resource.relation_name:
            tables[re.sub(r"[\"'`\[\]]", "", resource.relation_name).lower()] = names[id_]
    return tables


def _table_schema(name: str, resource: ManifestResource, columns: list[Any] | None) -> TableSchema:
    if columns:
        # Where names differ only in case, each keeps its own.
        uses = Counter(column.name.lower() for column in columns)
        names = (_lowered_if_capitals(each.name) if uses[each.name.lower()] == 1 else each.name for each in columns)
        return TableSchema(name, tuple(names), tuple(column.type for column in columns))
    # A dotted name documents a field of a struct.
    documented = {_bare(key): column.data_type for key, column in resource.columns.items() if "." not in key}
    return TableSchema(name, tuple(documented), tuple(documented.values()), complete=False)


def _lowered_if_capitals(name: str) -> str:
    """Lower a name in capitals, which is how some warehouses list what everyone writes in lower case."""
    return name.lower() if name.isupper() and name.isidentifier() else name


def _bare(name: str) -> str:
    return name.strip('"`')


def _path(node: ManifestResource, manifest: Manifest) -> str:
    path = node.original_file_path.replace("\\", "/") or node.name
    is_own = manifest.metadata.project_name in (None, node.package_name) or not node.package_name
    return path if is_own else f"dbt_packages/{node.package_name}/{path}"


def _settings(node: ManifestResource) -> Settings:
    meta = node.meta or node.config.get("meta") or {}
    return Settings(
        materialized="seed"
        if node.resource_type == "seed"
        else _KINDS.get(str(node.config.get("materialized")), "table"),
        description=node.description or None,
        owner=meta["owner"] if isinstance(meta.get("owner"), str) else None,
        tags=tuple(dict.fromkeys(node.tags)),
        meta=meta,
        columns=_columns(node.columns),
    )


def _columns(columns: dict[str, ManifestColumn]) -> dict[str, ColumnSettings]:
    return {
        _bare(name): ColumnSettings(
            description=column.description or None,
            tags=tuple(dict.fromkeys((*column.tags, *_listed((column.config or {}).get("tags"))))),
            meta=column.meta or (column.config or {}).get("meta") or {},
        )
        for name, column in columns.items()
        if "." not in name or column.tags or (column.config or {}).get("tags")
    }


def _seed(model: Model, node: ManifestResource, schema: TableSchema, root: Path) -> Model:
    settings = replace(model.settings, separator=node.config.get("delimiter"))
    model = replace(model, language="seed", settings=settings, file_digest=digest(model.file_digest, node.checksum))
    columns = schema.columns if schema.complete else (*schema.columns, "*")
    if not schema.complete and _is_inside(model.path):
        with suppress(HeadwaterError):
            columns = seed_columns(root, model)
    return replace(model, seed_columns=columns)


def _query(model: Model, node: ManifestResource, sql: str, unseen: Iterable[str], root: Path) -> Model:
    """Give a model its compiled SQL. `unseen` are the parents that only a hook or a macro reads."""
    sql = respelled(sql, {node.relation_name: THIS} if node.relation_name else {}).rstrip().removesuffix(";")
    text = node.written or sql
    if _is_inside(model.path) and node.written:
        with suppress(HeadwaterError):
            # dbt keeps neither a file's leading blank lines nor what stands above a snapshot's block.
            whole = read_text(root, model.path)
            above = "\n" * whole.count("\n", 0, max(whole.find(text), 0))
            text, sql = above + text, above + sql
    settings = replace(model.settings, depends_on=tuple(unseen))
    model = replace(model, text=text, sql=sql, lines=line_origins(text, sql), settings=settings)
    return _snapshot(model, node.config) if node.resource_type == "snapshot" else model


def _is_inside(path: str) -> bool:
    return not path.startswith("/") and ".." not in path.split("/")


def _snapshot(model: Model, config: dict[str, Any]) -> Model:
    """Add the columns that dbt adds to a snapshot, which its compiled SQL does not show."""
    renamed = config.get("snapshot_meta_column_names") or {}
    id_, updated, starts, ends, deleted = (
        renamed.get(name) or name
        for name in ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to", "dbt_is_deleted")
    )
    keys, time = _listed(config.get("unique_key")), config.get("updated_at")
    checked = config.get("check_cols") if config.get("strategy") == "check" else None
    write = Write(
        "scd2",
        key=tuple(dict.fromkeys(word for key in keys for word in re.findall(r"\b[^\W\d]\w*\b(?![('])", key))),
        timestamp=time if config.get("strategy") != "check" and str(time).isidentifier() else None,
        check=_listed(checked) if checked != "all" else (),
        valid_from=starts,
        valid_to=ends,
    )
    time = time or "current_timestamp"
    added = f"md5(concat({', '.join([*keys, time])})) as {id_}, {time} as {updated}"
    added += f", 'False' as {deleted}" if config.get("hard_deletes") == "new_record" else ""
    sql = f"select *, {added} from ({model.sql}\n) as snapshot_query"
    lines = model.lines or tuple(range(1, model.sql.count("\n") + 2))
    return replace(model, sql=sql, lines=lines, settings=replace(model.settings, write=write))


def _listed(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, list) else (str(value),) if value else ()


def _source(name: str, source: ManifestResource) -> Source:
    meta = source.meta or source.config.get("meta") or {}
    return Source(name, source.description or None, _columns(source.columns), source.tags, meta=meta)


def _exposure(exposure: ManifestResource, names: dict[str, str]) -> Exposure:
    owner = exposure.owner or {}
    return Exposure(
        exposure.name,
        tuple(names[id_] for id_ in exposure.depends_on.nodes if id_ in names),
        exposure.description or None,
        exposure.url,
        ", ".join(_listed(owner.get("name") or owner.get("email"))) or None,
    )
