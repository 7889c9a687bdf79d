"""What an environment will show for a model, and whether the name is free for it."""

from __future__ import annotations

from msgspec.structs import replace

from headwater.compiler.fingerprints import metadata_digest
from headwater.errors import Position, Problem
from headwater.planner.naming import published_name
from headwater.planner.situation import Situation
from headwater.planner.warehouse import Warehouse
from headwater.records import Comments, Inventory, Publication, Version


def publication_of(it: Situation, version: Version) -> Publication:
    environment, model = it.request.environment, it.model
    relation = published_name(model.schema, model.table, environment, it.warehouse.inventory.name_limit)
    stands_there_itself = not version.versioned and version.environment == environment
    return Publication(
        environment=environment,
        model=model.name,
        version=version.id,
        relation=relation if model.settings.is_published else None,
        kind=version.kind if stands_there_itself else "view",
        code=it.fresh.code,
        metadata=metadata_digest(it.node),
        comments=Comments(it.node.description, it.node.column_descriptions),
        exported=own.exported if (own := it.warehouse.own.get(model.name)) else {},
    )


def borrowed(publication: Publication, environment: str, inventory: Inventory) -> Publication:
    """Prod's publication, as another environment shows it."""
    relation = publication.relation
    if relation:
        relation = published_name(relation.schema, relation.name, environment, inventory.name_limit)
    return replace(publication, environment=environment, relation=relation, kind="view", exported={})


def name_refusal(
    warehouse: Warehouse, publication: Publication, position: Position | None, *, may_replace: bool
) -> list[Problem]:
    relation, limit = publication.relation, warehouse.inventory.name_limit
    if relation is None:
        return []
    if max(len(relation.schema.encode()), len(relation.name.encode())) > limit:
        message = f"the name {relation} is longer than the {limit} bytes that this warehouse allows"
        return [Problem(message, position, "give the model a shorter `name`", model=publication.model)]
    if warehouse.is_foreign(relation) and not may_replace:
        message = f"the {warehouse.inventory.kind_of(relation)} {relation} exists, and this project did not create it"
        hint = "rename the model, take the table over with `headwater adopt`, or replace it with --allow-destructive"
        return [Problem(message, position, hint, model=publication.model)]
    return []
