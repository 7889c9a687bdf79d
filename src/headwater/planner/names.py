"""The names under which models are stored and published."""

from __future__ import annotations

from headwater.digests import digest
from headwater.graph.graph import Node
from headwater.planner.plan import Request
from headwater.records import PROD, Inventory
from headwater.sql.names import FUNCTION, Relation, Site, fitted

STORED_PREFIX = "headwater__"


def new_id(request: Request, model: str, purpose: str = "version") -> str:
    return digest(request.nonce, model, purpose)[:12]


def published_name(schema: str, table: str, environment: str, limit: int, site: Site) -> Relation:
    return site.relation(schema if environment == PROD else fitted(schema, f"__{environment}", limit), table)


def name_shown(node: Node, environment: str, inventory: Inventory) -> Relation:
    assert node.model is not None
    limit = inventory.rules_at(node.stored_at).name_limit
    return published_name(node.model.schema, node.model.table + _ending(node), environment, limit, node.stored_at)


def stored_name(node: Node, id_: str, environment: str, inventory: Inventory, *, versioned: bool) -> Relation:
    """Return where a build goes. One that will take the published name has to start in that schema, on some engines."""
    assert node.model is not None
    rules = inventory.rules_at(node.stored_at)
    schema = fitted(STORED_PREFIX + node.model.schema, "", rules.name_limit)
    if not versioned and not rules.moves_between_schemas:
        schema = name_shown(node, environment, inventory).schema
    return node.stored_at.relation(schema, fitted(node.model.table, f"__{id_}", rules.name_limit) + _ending(node))


def _ending(node: Node) -> str:
    return FUNCTION if node.materialized == "function" else ""
