"""Where an environment keeps a model or a source."""

from __future__ import annotations

from headwater.errors import HeadwaterError, Problem, did_you_mean, error
from headwater.files.sources.read import read_source_sql
from headwater.graph.graph import Node
from headwater.graph.selectors import find
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import Version
from headwater.sql.names import Relation
from headwater.warehouse.events import Notice
from headwater.workspace.workspace import Workspace


def warehouse_of(workspace: Workspace) -> WarehouseState:
    """Read the state and the list of objects, as the workspace's environment sees them."""
    warehouse = workspace.warehouse()
    with warehouse.locks.project():
        return WarehouseState(*warehouse.read(), workspace.config.environment)


def warn_if_only_prod(workspace: Workspace, warehouse: WarehouseState) -> None:
    """Warn if the environment was never built. It then reads prod's tables, which would hide a typo in its name."""
    name, known = warehouse.environment, warehouse.records.environments
    if name not in known and warehouse.prod:
        hint = did_you_mean(name, known) or f"build it with `headwater run --env {name}`"
        workspace.emit(Notice(Problem(f"there is no environment `{name}`, so this reads prod", None, hint, "warning")))


def model_named(workspace: Workspace, name: str) -> Node:
    """Return the model that a user's name means. Raise for a source or a column."""
    node, column = find(workspace.graph, name)
    if column or node.model is None:
        raise error(
            f"`{name}` is a {'column' if column else 'source'}, not a model", hint="`headwater ls` shows the models"
        )
    return node


def built(warehouse: WarehouseState, name: str) -> Version:
    """Return the version of a model that the environment reads. Raise if there is none."""
    if version := warehouse.readable(name):
        return version
    version = warehouse.version_of(warehouse.publication(name))
    if version and (problem := warehouse.inventory.unreachable.get(version.relation.site)):
        raise HeadwaterError(problem)
    environment = warehouse.environment
    raise error(
        f"{name} is not built in {environment}", hint=f"build it with `headwater run {name} --env {environment}`"
    )


def shown_at(warehouse: WarehouseState, name: str) -> Relation:
    """Return the object to read a model from: its published name if that exists, and else its stored one."""
    version, publication = built(warehouse, name), warehouse.publication(name)
    published = publication.relation if publication else None
    return published if published and warehouse.inventory.kind_of(published) else version.relation


def location_of(workspace: Workspace, warehouse: WarehouseState, name: str) -> Relation | str | None:
    """Return where a model or a source is read: an object, or the SQL that reads its files. None if it is not there."""
    node = workspace.graph.nodes.get(name)
    if node and node.model:
        return version.relation if (version := warehouse.readable(name)) else None
    if node and node.source and node.source.path:
        return read_source_sql(workspace.config.root, node.source)
    return warehouse.inventory.find(node.address if node else name)
