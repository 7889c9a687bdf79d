"""Makes the record of what an environment will show for a model, and checks that its name is free."""

from __future__ import annotations

from msgspec.structs import replace

from headwater.errors import Position, Problem
from headwater.graph.fingerprints import metadata_digest
from headwater.planner.model_inputs import ModelInputs
from headwater.planner.names import name_shown, published_name
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import Comments, Inventory, Publication, Version


def publication_of(inputs: ModelInputs, version: Version, ancestry: str) -> Publication:
    """Return the publication of a version in the request's environment."""
    environment, model = inputs.request.environment, inputs.model
    relation = name_shown(inputs.node, environment, inputs.warehouse.inventory)
    stands_there_itself = not version.versioned and version.environment == environment
    return Publication(
        environment=environment,
        model=model.name,
        version=version.id,
        relation=relation if model.settings.is_published else None,
        kind=version.kind if stands_there_itself else "view",
        code=inputs.fresh.code,
        metadata=metadata_digest(inputs.node),
        comments=Comments(inputs.node.description, inputs.node.column_descriptions),
        guard=inputs.node.guard,
        ancestry=ancestry,
        exported=own.exported if (own := inputs.warehouse.own.get(model.name)) else {},
    )


def borrowed(publication: Publication, environment: str, inventory: Inventory) -> Publication:
    """Return prod's publication as another environment shows it."""
    relation = publication.relation
    if relation:
        limit = inventory.rules_at(relation.site).name_limit
        relation = published_name(relation.schema, relation.name, environment, limit, relation.site)
    return replace(publication, environment=environment, relation=relation, kind="view", exported={})


def name_refusal(
    warehouse: WarehouseState, publication: Publication, position: Position | None, *, may_replace: bool
) -> list[Problem]:
    """Refuse a published name that is too long, or that an object of someone else's has."""
    relation = publication.relation
    if relation is None:
        return []
    limit = warehouse.inventory.rules_at(relation.site).name_limit
    if max(len(relation.schema.encode()), len(relation.own_name.encode())) > limit:
        message = f"the name {relation} is longer than the {limit} bytes that this warehouse allows"
        return [Problem(message, position, "give the model a shorter `name`", model=publication.model)]
    if warehouse.is_foreign(relation) and relation.is_function and not may_replace:
        message = f"the function {relation} exists, and this project did not create it"
        return [Problem(message, position, "replace it with --allow-destructive", model=publication.model)]
    if warehouse.is_foreign(relation) and not may_replace:
        message = f"the {warehouse.inventory.kind_of(relation)} {relation} exists, and this project did not create it"
        hint = "rename the model, take the table over with `headwater adopt`, or replace it with --allow-destructive"
        return [Problem(message, position, hint, model=publication.model)]
    return []
