"""The first rows of a table or of an unsaved model. A preview is one SELECT, on a session that can do nothing else."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from decimal import Decimal

from msgspec import Struct

from headwater.api.cells import cell_text
from headwater.api.commands.render import prepared_at
from headwater.engines.protocol import EngineError, Session
from headwater.errors import HeadwaterError, Position, error
from headwater.files.sources.read import paths_read
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.settings.config import Config
from headwater.server.views.editor import compile_text
from headwater.sql.names import Relation, site_of
from headwater.sql.text import SqlError
from headwater.wording import shortened
from headwater.workspace.index import ProjectIndex
from headwater.workspace.locations import location_of, warehouse_of
from headwater.workspace.renderings import with_any_rendering
from headwater.workspace.workspace import Workspace

MOST_ROWS = 100
MOST_SECONDS = 20.0
_LONGEST_VALUE = 2000


class Preview(Struct, frozen=True):
    columns: tuple[str, ...]
    numeric: tuple[bool, ...]
    rows: tuple[tuple[str | None, ...], ...]
    """As text, since JSON would round large numbers."""
    more: bool
    notes: tuple[str, ...] = ()


def preview_table(index: ProjectIndex, workspace: Workspace, name: str) -> Preview:
    location = _location(workspace, warehouse_of(workspace), index.node(name).name)
    session = workspace.engines.session(site_of(location))
    with _confined(index, session):
        return _first_rows(session, f"SELECT * FROM {_named(session, location)}")


def preview_text(index: ProjectIndex, workspace: Workspace, path: str, text: str, now: datetime) -> Preview:
    """Return the first rows that a first build of unsaved text would give, for its last whole interval if any."""
    graph, node = compile_text(workspace, path, text)
    asks = bool(node.model and node.model.asking)
    if not (node.statement or asks) or node.materialized == "script":
        raise error("only a SELECT can be previewed", Position(path), "scripts and Python models run in a build")
    workspace = workspace.with_unsaved(path, text) if asks else workspace.narrowed_to(node, graph.nodes)
    warehouse, session = warehouse_of(workspace), workspace.engines.session(node.runs_at)
    with _confined(index, session):
        node = with_any_rendering(workspace, node, warehouse, session)
        places = {parts: _location(workspace, warehouse, parent) for parts, parent in node.bindings}
        if not all(warehouse.inventory.are_joined(site_of(at), node.runs_at) for at in places.values()):
            raise error("a query that reads another connection cannot be previewed", Position(path), "apply a plan")
        tables = {parts: _named(session, at) for parts, at in places.items()}
        sql = prepared_at(workspace, node, now, session=session).sql(tables)
        _require_one_select(sql, session.dialect, path)
        return _first_rows(session, sql)


def _location(workspace: Workspace, warehouse: WarehouseState, name: str) -> Relation | str:
    location = location_of(workspace, warehouse, name)
    if location is None:
        raise error(f"{name} is not built in {warehouse.environment}", hint="apply a plan, or use `headwater run`")
    return location


def _named(session: Session, location: Relation | str) -> str:
    return session.qualify(location) if isinstance(location, Relation) else location


def _require_one_select(sql: str, dialect: str, path: str) -> None:
    """Raise unless the final text, after templates and with `parse: false`, is one SELECT that writes nothing."""
    from headwater.sql.effects.writes import only_reads
    from headwater.sql.parser import parse

    try:
        trees = parse(sql, dialect)
    except SqlError as failure:
        raise error(f"SQL that does not parse cannot be previewed: {failure.message}", Position(path)) from None
    if len(trees) != 1 or not only_reads(trees[0]):
        raise error("only one SELECT, which writes nothing, can be previewed", Position(path))


@contextmanager
def _confined(index: ProjectIndex, session: Session) -> Iterator[None]:
    """Let the session only read, and only for so long. That holds for what a template asks too."""
    session.confine(_source_files(index.config))
    is_late = threading.Event()

    def stop() -> None:
        is_late.set()
        session.interrupt()

    timer = threading.Timer(MOST_SECONDS, stop)
    timer.start()
    try:
        yield
    except (EngineError, HeadwaterError):
        if is_late.is_set():
            raise error(f"the preview was stopped after {MOST_SECONDS:g} seconds", hint="add a filter") from None
        raise
    finally:
        timer.cancel()


def _first_rows(session: Session, sql: str) -> Preview:
    found = session.query(f"SELECT * FROM (\n{sql}\n) AS preview LIMIT {MOST_ROWS + 1}")
    return preview_of(found.columns, found.rows[:MOST_ROWS], more=len(found.rows) > MOST_ROWS)


def preview_of(columns: tuple[str, ...], rows: Sequence[Sequence[object]], *, more: bool = False) -> Preview:
    """Turn rows into text."""
    numeric = tuple(any(type(row[at]) in (int, float, Decimal) for row in rows) for at in range(len(columns)))
    return Preview(columns, numeric, tuple(tuple(map(_text, row)) for row in rows), more)


def _source_files(config: Config) -> list[str]:
    files: list[str] = []
    for source in config.sources.values():
        # One whose files are missing matters only to its readers.
        with suppress(HeadwaterError):
            if source.path:
                files += paths_read(config.root, source)
    return files


def _text(value: object) -> str | None:
    return None if value is None else shortened(cell_text(value), _LONGEST_VALUE)
