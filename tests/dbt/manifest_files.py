"""Writes small manifests and catalogs in dbt's form."""

import json


def node(name, sql=None, *, parents=(), kind="model", schema="dw", database="db", quote='"', **more):
    table = more.get("alias", name)
    return {
        "unique_id": f"{kind}.shop.{name}",
        "resource_type": kind,
        "package_name": "shop",
        "name": name,
        "fqn": ["shop", name],
        "database": database,
        "schema": schema,
        "alias": table,
        "relation_name": ".".join(f"{quote}{part}{quote}" for part in (database, schema, table)),
        "original_file_path": f"models/{name}.sql",
        "config": {"materialized": "table"},
        "depends_on": {"nodes": [each if "." in each else f"model.shop.{each}" for each in parents]},
        "raw_code": sql or "",
        **({"compiled_code": sql} if sql else {}),
        **more,
    }


def source(name, **more):
    return node(name, kind="source", **{"schema": "raw", **more})


def write_manifest(folder, *resources, adapter="duckdb", catalog=None):
    """`catalog` lists the columns by id."""
    sections = {"nodes": {}, "sources": {}, "exposures": {}, "macros": {}}
    for each in resources:
        sections.get(f"{each['resource_type']}s", sections["nodes"])[each["unique_id"]] = each
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "manifest.json").write_text(
        json.dumps({"metadata": {"adapter_type": adapter, "project_name": "shop"}, **sections})
    )
    if catalog:
        tables = {
            id_: {
                "columns": {name: {"name": name, "type": "TEXT", "index": names.index(name)} for name in sorted(names)}
            }
            for id_, names in catalog.items()
        }
        (folder / "catalog.json").write_text(json.dumps({"nodes": tables}))
    return folder / "manifest.json"
