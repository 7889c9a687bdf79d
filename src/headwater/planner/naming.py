"""The names under which models are stored and published."""

from __future__ import annotations

from headwater.digests import digest
from headwater.planner.plan import Request
from headwater.project.model import Model
from headwater.records import PROD, Inventory
from headwater.sql.names import Relation, fitted

STORED_PREFIX = "headwater__"


def new_id(request: Request, model: str, purpose: str = "version") -> str:
    return digest(request.nonce, model, purpose)[:12]


def published_name(schema: str, table: str, environment: str, limit: int) -> Relation:
    return Relation(schema if environment == PROD else fitted(schema, f"__{environment}", limit), table)


def stored_name(model: Model, id_: str, environment: str, inventory: Inventory, *, versioned: bool) -> Relation:
    """Where a build goes. One that will take the published name has to start in that schema, on some engines."""
    limit = inventory.name_limit
    schema = fitted(STORED_PREFIX + model.schema, "", limit)
    if not versioned and not inventory.moves_between_schemas:
        schema = published_name(model.schema, model.table, environment, limit).schema
    return Relation(schema, fitted(model.table, f"__{id_}", limit))
