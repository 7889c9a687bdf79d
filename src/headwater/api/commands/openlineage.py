"""Tells an OpenLineage collector what a run does. Whatever goes wrong with that is a warning."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from headwater.analysis.lineage import lineage
from headwater.api.results import RunResult
from headwater.engines.addresses import dataset_address
from headwater.engines.protocol import EngineError
from headwater.errors import HeadwaterError, Problem
from headwater.graph.graph import Node
from headwater.openlineage.client import Collector
from headwater.planner.names import published_name
from headwater.planner.plan import Request
from headwater.project.extras import require_extra
from headwater.records import PROD, ModelResult
from headwater.runner.publish.access import without_hidden_rows
from headwater.sql.names import Relation
from headwater.warehouse.events import Event, ModelFinished, ModelStarted, Notice
from headwater.workspace.redact import environment_of
from headwater.workspace.workspace import Workspace

if TYPE_CHECKING:
    from headwater.openlineage.datasets import Catalogue


def reported(build: Callable[[], RunResult], workspace: Workspace, request: Request) -> RunResult:
    try:
        require_extra("openlineage", "openlineage", "reporting lineage")
        report = _Report(workspace, request)
    except HeadwaterError as failure:
        warning = replace(failure.problems[0], severity="warning")
    except ImportError as failure:
        hint = "install a newer one: pip install --upgrade openlineage-python"
        warning = Problem(f"the OpenLineage client cannot be used: {failure}", hint=hint, severity="warning")
    else:
        return _followed(build, workspace, report)
    return _with_warning(build(), warning)


def _followed(build: Callable[[], RunResult], workspace: Workspace, report: _Report) -> RunResult:
    workspace.listeners.append(report.hear)
    try:
        result = build()
    except BaseException as failure:
        if warning := report.end(failure):
            workspace.emit(Notice(warning))
        raise
    return _with_warning(result, report.end(result))


def job_events(workspace: Workspace, name: str | None, now: datetime) -> list[dict[str, Any]]:
    require_extra("openlineage", "openlineage", "--format openlineage")
    from openlineage.client.event_v2 import JobEvent
    from openlineage.client.serde import Serde

    from headwater.openlineage.datasets import PRODUCER

    graph, catalogue = workspace.graph, _catalogue(workspace)
    wanted = graph.nodes if name is None else {model.name for model in lineage(graph, name).models}
    return [
        Serde.to_dict(
            JobEvent(
                eventTime=now.isoformat(),
                producer=PRODUCER,
                job=catalogue.job_of(node),
                inputs=catalogue.inputs(node),
                outputs=catalogue.outputs(node, {}),
            )
        )
        for node in graph.nodes.values()
        if node.model and node.name in wanted and not node.errors
    ]


class _Report:
    """A model's end is told at the end of the run, for only then is it known whether it was published."""

    def __init__(self, workspace: Workspace, request: Request) -> None:
        from headwater.openlineage.events import RunEvents, State

        self._workspace = workspace
        self._graph = workspace.graph
        self._events = RunEvents(_catalogue(workspace), request.nonce)
        self._started: dict[str, None] = {}
        self._ended: dict[str, datetime] = {}
        self._collector = Collector()
        self._collector.send(partial(self._events.of_run, State.START, datetime.now(UTC)))

    def hear(self, event: Event) -> None:
        if isinstance(event, ModelStarted):
            self._start(event.name)
        elif isinstance(event, ModelFinished):
            self._ended[event.result.name] = datetime.now(UTC)

    def end(self, outcome: RunResult | BaseException) -> Problem | None:
        from headwater.openlineage.events import State

        send, now = self._collector.send, datetime.now(UTC)
        done = outcome if isinstance(outcome, RunResult) else None
        results = {each.name: each for each in without_hidden_rows(done.models, self._graph)} if done else {}
        for name in (name for name, result in results.items() if result.status in ("reused", "failed")):
            self._start(name, self._ended.get(name))
        for name in self._started:
            result = results.get(name) or ModelResult(name=name, materialized="", status="skipped", reason="")
            is_shown = done is not None and done.applied and result.status not in ("failed", "skipped")
            state = State.COMPLETE if is_shown else State.FAIL if result.status == "failed" else State.ABORT
            stored = self._stored_types(self._graph.nodes[name]) if is_shown else {}
            send(partial(self._events.model_ended, state, result, self._ended.get(name, now), stored))
        for result in (result for result in results.values() if result.checks):
            send(partial(self._events.checked, result, self._ended.get(result.name, now)))
        if done is None:
            state = State.FAIL if isinstance(outcome, Exception) else State.ABORT
            send(partial(self._events.of_run, state, now, str(outcome) or type(outcome).__name__))
        elif done.ok:
            send(partial(self._events.of_run, State.COMPLETE, now))
        else:
            failed = ", ".join(name for name, result in results.items() if result.status == "failed")
            send(partial(self._events.of_run, State.FAIL, now, f"{failed or 'publishing or an export'} failed"))
        if reason := self._collector.close():
            hint = "check the client's settings, such as OPENLINEAGE_URL; the run itself is not affected"
            return Problem(f"OpenLineage events were lost: {reason}", hint=hint, severity="warning")
        return None

    def _start(self, name: str, at: datetime | None = None) -> None:
        node = self._graph.nodes.get(name)
        if node and node.model and name not in self._started:
            self._started[name] = None
            self._collector.send(partial(self._events.model_started, name, at or datetime.now(UTC)))

    def _stored_types(self, node: Node) -> dict[str, str]:
        """Not where a statement is costly: there the declared types have to do."""
        engines = self._workspace.engines
        with suppress(EngineError, HeadwaterError):
            is_there = node.model and node.model.settings.is_published and node.materialized != "script"
            if is_there and not engines.at(node.stored_at).traits.has_costly_statements:
                columns = engines.session(node.stored_at).columns(_relation(self._workspace, node))
                return {column.name: column.type for column in columns}
        return {}


def _with_warning(result: RunResult, warning: Problem | None) -> RunResult:
    return replace(result, problems=(*result.problems, warning)) if warning else result


def _catalogue(workspace: Workspace) -> Catalogue:
    from headwater.openlineage.datasets import Catalogue, files_address

    config = workspace.config

    def address(node: Node) -> tuple[str, str]:
        if node.source and node.source.path:
            return files_address(config.root, node.source.path)
        connection = config.connections.get(node.stored_at.connection, config.connection)
        relation, database = _relation(workspace, node), node.stored_at.database
        with suppress(HeadwaterError):
            database = database or workspace.engines.at(node.stored_at).database
        parts = database, relation.schema, relation.name
        return dataset_address(connection.type, connection.options, config.root, *parts)

    return Catalogue(
        graph=workspace.graph,
        namespace=os.environ.get("OPENLINEAGE_NAMESPACE") or "headwater",
        project=config.name if config.environment == PROD else f"{config.name}__{config.environment}",
        addresses={name: address(node) for name, node in workspace.graph.nodes.items()},
        hide=environment_of(config, workspace.graph),
    )


def _relation(workspace: Workspace, node: Node) -> Relation:
    if node.model is None:
        schema, _, table = node.name.rpartition(".")
        return node.stored_at.relation(schema.rpartition(".")[2], table)
    limit = workspace.engine.traits.name_limit
    with suppress(HeadwaterError):
        limit = workspace.engines.at(node.stored_at).traits.name_limit
    return published_name(node.model.schema, node.model.table, workspace.config.environment, limit, node.stored_at)
