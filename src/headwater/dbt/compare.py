"""What comparing two manifests needs: the older one under the newer one's names, and dbt's names for models."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from headwater.dbt.compiled_sql import respelled
from headwater.dbt.manifest import Manifest, ManifestResource, dialect_of
from headwater.graph.graph import Graph, reachable


def moved_to(old: Manifest, new: Manifest) -> Manifest:
    """Return the old manifest as if it were compiled for the new one's target: a pull request has its own schemas."""
    before, now = old.nodes | old.sources, new.nodes | new.sources
    same = {
        id_: now[id_]
        for id_, each in before.items()
        if id_ in now and _written_location(each) == _written_location(now[id_])
    }
    relations = {id_: (before[id_].relation_name, each.relation_name) for id_, each in same.items()}

    def moved(id_: str, resource: ManifestResource) -> ManifestResource:
        pairs = [relations[each] for each in (id_, *_ancestors_in_text(resource, before)) if each in relations]
        names = {was: is_ for was, is_ in pairs if was and is_ and was != is_}
        resource = replace(
            resource,
            compiled_code=respelled(resource.compiled_code or resource.compiled_sql or "", names),
            extra_ctes=tuple(replace(cte, sql=respelled(cte.sql or "", names)) for cte in resource.extra_ctes),
        )
        if (later := same.get(id_)) is None:
            return resource
        resource = replace(resource, database=later.database, schema=later.schema, relation_name=later.relation_name)
        is_same_template = _depends_on_the_run(resource, later) and resource.written == later.written
        if is_same_template and _has_same_macros(later, old, new):
            return replace(resource, compiled_code=later.compiled_code, extra_ctes=later.extra_ctes)
        return resource

    nodes = {id_: moved(id_, node) for id_, node in old.nodes.items() if node.resource_type != "test"}
    return replace(old, nodes=nodes, sources={id_: moved(id_, source) for id_, source in old.sources.items()})


def selectors(manifest: Manifest) -> dict[str, str]:
    """Return, by id, the shortest `--select` for just that model, seed or snapshot. An ephemeral model has none."""
    nodes = {id_: node for id_, node in manifest.nodes.items() if node.resource_type in ("model", "seed", "snapshot")}
    # dbt also takes a bare name for a package's or a folder's.
    uses = Counter(part for node in nodes.values() for part in {*node.fqn, node.name})
    return {
        id_: _full_name(node) if uses[node.name] > 1 else node.name
        for id_, node in nodes.items()
        if not node.is_ephemeral
    }


def dropped_with(rebuilt: Collection[str], graph: Graph, manifest: Manifest, names: Mapping[str, str]) -> set[str]:
    """Return the views that go when dbt replaces these models, on the adapters where it drops with CASCADE."""
    if dialect_of(manifest.metadata.adapter_type) not in ("postgres", "redshift"):
        return set()
    late = {names[id_] for id_, node in manifest.nodes.items() if id_ in names and node.config.get("bind") is False}
    views: dict[str, list[str]] = {}
    for node in graph.nodes.values():
        if node.materialized in ("view", "materialized_view", "ephemeral") and node.name not in late:
            for parent in node.parents:
                views.setdefault(parent, []).append(node.name)
    stored = (name for name in rebuilt if graph.nodes[name].materialized != "ephemeral")
    return reachable(stored, lambda name: views.get(name, ()))


def _written_location(resource: ManifestResource) -> tuple[object, ...]:
    """Return where the project's files put it, before a target has its say."""
    config = resource.unrendered_config or {}
    written = (config.get(key) for key in ("database", "schema", "target_database", "target_schema"))
    return resource.table, resource.unrendered_database, resource.unrendered_schema, *written


def _full_name(node: ManifestResource) -> str:
    """Return a node's full name, or the bare one where a space or a comma in it would split the selector."""
    name = ".".join(node.fqn)
    return name if re.fullmatch(r"[\w.-]+", name) else node.name


def _ancestors_in_text(resource: ManifestResource, resources: dict[str, ManifestResource]) -> set[str]:
    def behind(id_: str) -> tuple[str, ...]:
        return resources[id_].depends_on.nodes if id_ in resources and resources[id_].is_ephemeral else ()

    return reachable(resource.depends_on.nodes, behind)


def _depends_on_the_run(old: ManifestResource, new: ManifestResource) -> bool:
    """Tell whether the same code compiles to other SQL: for one batch, or where only one of the two found its table."""
    return new.config.get("incremental_strategy") == "microbatch" or _reads_itself(old) != _reads_itself(new)


def _reads_itself(resource: ManifestResource) -> bool:
    return bool(resource.relation_name) and str(resource.relation_name) in (resource.compiled_code or "")


def _has_same_macros(resource: ManifestResource, old: Manifest, new: Manifest) -> bool:
    """Tell whether a node's macros are unchanged.

    Only the new one's count, since a manifest from a run also lists those that wrote the table.
    """
    known = new.macros
    macros = reachable(resource.depends_on.macros, lambda id_: known[id_].depends_on.macros if id_ in known else ())
    return all(id_ in old.macros and old.macros[id_].macro_sql == known[id_].macro_sql for id_ in macros & known.keys())
