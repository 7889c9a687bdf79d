"""A module of definitions for Dagster."""

from __future__ import annotations

from datetime import datetime

from headwater.compiler.rules.schedules import Pipeline, plain_name, schedules
from headwater.graph.columns import UNKNOWN
from headwater.graph.graph import Node
from headwater.graph.tags import declared_columns
from headwater.orchestrators.deployment import Definitions, Deployment, refuse_crons, rendered, unused_triggers
from headwater.orchestrators.python_text import without_blanks
from headwater.orchestrators.tasks import shared_appends
from headwater.sql.columns import ColumnMap

_CRONS = {
    "hour": "{0.minute} * * * *",
    "day": "{0.minute} {0.hour} * * *",
    "week": "{0.minute} {0.hour} * * {0:%w}",
    "month": "{0.minute} {0.hour} {0.day} * *",
    "year": "{0.minute} {0.hour} {0.day} {0.month} *",
}


def definitions(deployment: Deployment) -> Definitions:
    """Return a Python module with an asset for each table, and a job for each schedule."""
    refuse_crons(deployment, "Dagster", r"LW|\dL")
    graph = deployment.graph
    pipelines = schedules(graph, deployment.prefix, deployment.schedule, joined=False).pipelines
    tables = {name: _table(deployment, node) for name, node in graph.nodes.items()}
    jobs = {name: job for pipeline in pipelines for name, job in _jobs(deployment, pipeline).items()}
    return Definitions(
        f"{deployment.prefix}_assets.py",
        rendered("dagster.py", deployment=deployment, tables=tables, jobs=jobs),
        (*shared_appends(graph, pipelines), *unused_triggers(deployment)),
    )


def _table(deployment: Deployment, node: Node) -> dict[str, object]:
    declared = ColumnMap(declared_columns(node))
    columns = {
        column.name: without_blanks(
            type=column.name in declared and declared[column.name].type,
            description=deployment.hide(node.column_descriptions.get(column.name, "")),
            origins=[origin for origin in sorted({*column.origins, *column.aggregates}) if origin[0] in node.parents],
        )
        for column in node.columns
        if column.name != UNKNOWN
    }
    checks = {deployment.hide(check.label): plain_name(_words(deployment.hide(check.label))) for check in node.checks}
    if len(set(checks.values())) < len(checks):
        checks = {label: plain_name(label) for label in checks}
    return without_blanks(
        key=[plain_name(part) for part in node.name.split(".")],
        kind=node.materialized,
        description=deployment.hide(node.description or ""),
        owner=node.model and deployment.hide(node.model.settings.owner or ""),
        parents=node.parents,
        partitions=_partitions(node),
        columns=columns,
        checks=node.model and checks,
    )


def _words(label: str) -> str:
    """Turn a check's label into an identifier: `unique(a, b)` into `unique_a_b`."""
    return "_".join(
        "".join(character if character.isalnum() or character == "_" else " " for character in label).split()
    )


def _partitions(node: Node) -> tuple[str, str] | None:
    """Return an incremental model's intervals as a cron and a start. None if no cron gives them."""
    incremental = node.model and node.model.settings.incremental
    if not incremental:
        return None
    start = datetime.fromisoformat(incremental.start)
    if start.second or (incremental.every in ("month", "year") and start.day > 28):
        return None
    return _CRONS[incremental.every].format(start), incremental.start


def _jobs(deployment: Deployment, pipeline: Pipeline) -> dict[str, dict[str, object]]:
    """Return a pipeline's jobs: one for each kind of partitions, since a Dagster job can have only one."""
    nodes = [node for name in pipeline.nodes if (node := deployment.graph.nodes[name]).model]
    kinds: list[tuple[str, str] | None] = [*dict.fromkeys(filter(None, map(_partitions, nodes)))] or [None]
    return {
        f"{pipeline.name}_part_{index + 1}" if index else pipeline.name: without_blanks(
            cron=pipeline.crons[0],
            partitions=kind,
            models=[node.name for node in nodes if (_partitions(node) or kinds[0]) == kind],
        )
        for index, kind in enumerate(kinds)
    }
