"""Renders a model against the warehouse, and compiles the project with the result."""

from __future__ import annotations

import threading
import time
from collections.abc import Container, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from typing import Any

from headwater.compiler.names import UnknownTableError
from headwater.engines.protocol import Session
from headwater.errors import HeadwaterError, error, refuse_errors
from headwater.graph.graph import Node
from headwater.planner.intervals.calendar import Calendar
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.asking import Question, Table
from headwater.project.model import THIS, Model
from headwater.project.model_files.positions import setting_position
from headwater.project.settings.config import Config
from headwater.project.templates.questions import Asker, AskError, NotYetError
from headwater.project.templates.render import RunValues
from headwater.runner.asking import Locate, WarehouseAsker
from headwater.runner.context import Locations
from headwater.runner.sessions import Sessions
from headwater.sql.names import Relation
from headwater.workspace.former_columns import with_former_as_pii
from headwater.workspace.garbage_collection import few_collections
from headwater.workspace.information_schema import as_published
from headwater.workspace.locations import location_of
from headwater.workspace.workspace import Workspace

_TICK = 0.05


def rendered_now(
    workspace: Workspace,
    node: Node,
    found: WarehouseState,
    built: Locations,
    unbuilt: Container[str] = (),
    waiting: Container[str] = (),
    session: Session | None = None,
) -> tuple[Model, Mapping[Question, Any]]:
    """Return a model as it renders over the tables that are `built` or else published, and the answers that it got.

    It is a stand-in if it needs one that is `unbuilt`, or the columns of one that is `waiting` to be rendered.
    """
    asked: dict[str, None] = {}
    with _asker(
        workspace, node, found, _locator(workspace, node, found, built, unbuilt, asked), session, waiting
    ) as asker:
        return workspace.compiler.rendered(node.name, asker, asked, waiting)


def with_any_rendering(workspace: Workspace, node: Node, found: WarehouseState, session: Session | None = None) -> Node:
    """Return the node, rendered over the published tables if it has no rendering yet. Raise its errors."""
    if node.is_awaited:
        put_in_graph(workspace, {node.name: rendered_now(workspace, node, found, {}, session=session)[0]})
        node = workspace.graph.nodes[node.name]
        refuse_errors(node.errors)
    return node


def values_at(model: Model, config: Config, now: datetime) -> RunValues:
    """Return what a first build at this moment would give a template, for the last whole interval if it has any."""
    if not model.settings.incremental:
        return RunValues(THIS, now)
    calendar = Calendar(model.settings.incremental, config.timezone)
    last = max(1, calendar.number(now))
    start, end = (calendar.wall_clock(calendar.boundary(number)) for number in (last - 1, last))
    return RunValues(THIS, now, start=start, end=end)


def published_asker(
    workspace: Workspace, node: Node, found: WarehouseState, session: Session | None = None
) -> AbstractContextManager[Asker]:
    """Give what answers a model's questions from the published tables, as its next job would."""
    return _asker(workspace, node, found, _locator(workspace, node, found, {}, (), {}), session)


@contextmanager
def _asker(
    workspace: Workspace,
    node: Node,
    found: WarehouseState,
    locate: Locate,
    session: Session | None,
    waiting: Container[str] = (),
) -> Iterator[Asker]:
    """`session` is one that the caller has confined, and that all queries have to go to."""
    engines, graph, own = workspace.engines, workspace.graph, found.readable(node.name)

    def listing(table: Table, sql: str, on: Session) -> str | None:
        is_standard = engines.at(node.runs_at).traits.has_transactions
        return as_published(table, sql, on, node, graph, found, locate, waiting) if is_standard else None

    sessions = Sessions(engines, workspace.engine.run, node.name, workspace.emit, only=session)
    try:
        with _within_timeout(workspace, node, sessions):
            this, guard = own.relation if own else None, (lambda _sql: None) if session else None
            tagged = with_former_as_pii(workspace, found)
            tagged = workspace.widen_pii(tagged) if workspace.widen_pii else tagged
            yield WarehouseAsker(node, tagged, engines, sessions, locate, this=this, guard=guard, listing=listing)
    finally:
        sessions.tidy_up()
        sessions.release(reusable=True)


@contextmanager
def _within_timeout(workspace: Workspace, node: Node, sessions: Sessions) -> Iterator[None]:
    """Stop the queries of a template that outlasts its model's `timeout`."""
    model, is_over = node.model, threading.Event()
    if not (model and (seconds := model.settings.timeout)):
        yield
        return

    def stop() -> None:
        # An interrupt that lands between two statements is lost.
        while not is_over.wait(_TICK):
            sessions.interrupt()

    timer, started = threading.Timer(seconds, stop), time.monotonic()
    timer.start()
    try:
        yield
    except HeadwaterError:
        if time.monotonic() - started < seconds:
            raise
        message = f"{node.name}: its template asked for longer than its `timeout` of {seconds:g}s, and was cancelled"
        position = setting_position(model, "timeout", config=workspace.config)
        raise error(message, position, "make its queries faster, or allow more time") from None
    finally:
        is_over.set()
        timer.cancel()
        timer.join()


def _locator(
    workspace: Workspace,
    node: Node,
    found: WarehouseState,
    built: Locations,
    unbuilt: Container[str],
    asked: dict[str, None],
) -> Locate:
    """Return a function that finds the tables of a model's questions, and notes their names in `asked`."""
    nodes, catalog = workspace.graph.nodes, workspace.catalog

    def locate(table: Table) -> tuple[str, Relation | str] | None:
        try:
            name = workspace.compiler.names.resolve(table, node.model)
        except UnknownTableError as failure:
            if catalog.is_ours(".".join(table[-2:])):
                raise AskError(failure.message, failure.hint) from None
            return None
        address = name if name in nodes else catalog.address(name)[1]
        location = built.get(name) or location_of(workspace, found, address)
        is_missing = location is None and name in nodes and nodes[name].model is not None
        if is_missing and name in node.parents and name not in unbuilt:
            raise AskError(f"{name} is not built in {found.environment}", f"build it with `headwater run {name}`")
        if location or is_missing or name in unbuilt:
            asked[name] = None
        if is_missing or name in unbuilt:
            raise NotYetError
        return (name, location) if location else None

    return locate


def put_in_graph(workspace: Workspace, renderings: Mapping[str, Model | None]) -> None:
    """Compile the files as they were loaded, with these renderings. None stands for a stand-in."""
    with few_collections():
        workspace.graph = workspace.compiler.with_renderings(renderings)
        workspace.save_cache()
