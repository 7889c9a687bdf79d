"""Describes a compiled project to OpenLineage: where each table is, and each model as a job."""

from __future__ import annotations

import os
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from headwater.engines.registry import dataset_address
from headwater.errors import HeadwaterError
from headwater.graph.columns import upstream
from headwater.graph.graph import Node
from headwater.graph.selectors import find
from headwater.planner.names import published_name
from headwater.project.extras import require_extra
from headwater.records import PROD
from headwater.sql.names import Relation
from headwater.workspace.redact import environment_of
from headwater.workspace.workspace import Workspace

if TYPE_CHECKING:
    from headwater.openlineage.datasets import DatasetDescriber


def job_events(workspace: Workspace, name: str | None, now: datetime) -> list[dict[str, Any]]:
    """Return a job event for each model on the way to `name`, or for all, as JSON."""
    require_extra("openlineage", "openlineage", "--format openlineage")
    from openlineage.client.event_v2 import JobEvent
    from openlineage.client.serde import Serde

    from headwater.openlineage.datasets import PRODUCER

    graph, describer = workspace.graph, describer_for(workspace)
    wanted = graph.nodes if name is None else upstream(graph, *find(graph, name)).columns
    return [
        Serde.to_dict(
            JobEvent(
                eventTime=now.isoformat(),
                producer=PRODUCER,
                job=describer.job_of(node),
                inputs=describer.inputs(node),
                outputs=describer.outputs(node, {}),
            )
        )
        for node in graph.nodes.values()
        if node.model and node.name in wanted and not node.errors
    ]


def describer_for(workspace: Workspace) -> DatasetDescriber:
    """Return a describer that knows where each of the project's tables is."""
    from headwater.openlineage.datasets import DatasetDescriber, files_address

    config = workspace.config

    def address(node: Node) -> tuple[str, str]:
        if node.source and node.source.path:
            return files_address(config.root, node.source.path)
        connection = config.connections.get(node.stored_at.connection, config.connection)
        relation, database = published_relation(workspace, node), node.stored_at.database
        with suppress(HeadwaterError):
            database = database or workspace.engines.at(node.stored_at).database
        parts = database, relation.schema, relation.name
        return dataset_address(connection.type, connection.options, config.root, *parts)

    return DatasetDescriber(
        graph=workspace.graph,
        namespace=os.environ.get("OPENLINEAGE_NAMESPACE") or "headwater",
        project=config.name if config.environment == PROD else f"{config.name}__{config.environment}",
        addresses={name: address(node) for name, node in workspace.graph.nodes.items()},
        hide=environment_of(config, workspace.graph),
    )


def published_relation(workspace: Workspace, node: Node) -> Relation:
    """Return the name under which the environment shows a model or a source."""
    if node.model is None:
        schema, _, table = node.name.rpartition(".")
        return node.stored_at.relation(schema.rpartition(".")[2], table)
    limit = workspace.engine.traits.name_limit
    with suppress(HeadwaterError):
        limit = workspace.engines.at(node.stored_at).traits.name_limit
    return published_name(node.model.schema, node.model.table, workspace.config.environment, limit, node.stored_at)
