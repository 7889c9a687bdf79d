"""The first rows of a model, or of one of its CTEs. They come from one SELECT, on a session that only reads."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from headwater.engines.protocol import ConnectionLostError, EngineError, Session
from headwater.errors import HeadwaterError, Position, Problem, did_you_mean, error, refuse_errors
from headwater.files.sources.read import paths_read
from headwater.graph.graph import Graph, Node
from headwater.graph.selectors import find
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.settings.config import Config
from headwater.project.settings.samples import SAMPLE_SCHEMA
from headwater.runner.privacy.errors import HIDDEN
from headwater.show.personal import PersonalData, hidden_tags, widened
from headwater.show.query import ModelQuery, refuse_function, select_from
from headwater.sql.names import site_of
from headwater.sql.tokens.ctes import find_ctes, query_of_cte
from headwater.sql.tokens.lexer import code_tokens
from headwater.workspace.former_columns import with_former_as_pii
from headwater.workspace.locations import location_of, warehouse_of
from headwater.workspace.options import OpenOptions
from headwater.workspace.workspace import Workspace


class Shown(Struct, frozen=True, kw_only=True):
    """The first rows of a table."""

    model: str
    columns: tuple[str, ...]
    rows: list[tuple[Any, ...]]
    more: bool
    """Whether the limit left rows off."""
    computed: tuple[str, ...] = ()
    """The edited or unbuilt ancestors, whose rows came from their files and not from the warehouse."""
    intervals: dict[str, tuple[datetime, datetime]] = {}
    """The start and the end, for each model that ran for one interval only."""
    notes: tuple[str, ...] = ()
    """Where the rows differ from those of a build."""
    masked: tuple[str, ...] = ()
    """The columns whose values were withheld."""


def show(
    options: OpenOptions,
    name: str,
    *,
    cte: str | None = None,
    limit: int = 100,
    seconds: float | None = None,
    wait: float | None = None,
    mask_pii: bool = False,
    confined: bool = True,
) -> Shown:
    """Return a table's rows as the files, and those in `options.unsaved`, are now. `name` may be a model's path.

    The query is stopped after `seconds`. If `confined`, it can read no files but those of the sources.
    """
    if limit < 0:
        raise error("the limit is below zero")
    with Workspace(options.load_config(), wait=wait, listener=options.listener) as workspace:
        workspace.engine.ends_soon = bool(seconds)
        workspace.widen_pii = widened if mask_pii else None
        workspace.compile(strict=True)
        if sample := workspace.config.sample:
            workspace.graph = workspace.compiler.with_sample(sample)
        name = _node(workspace.graph, name).name
        # A CTE is worth looking at just when the query after it has a mistake.
        others = workspace.graph.nodes[name].parents if cte else [name]
        refuse_errors(workspace.problems(others))
        if mask_pii and (unread := hidden_tags(workspace.graph, workspace.config)):
            raise error(
                f"{unread[0].name} tags `pii` and has errors, so what to mask is not known", hint="mend it first"
            )
        personal = partial(_personal_data, workspace, warehouse_of(workspace)) if mask_pii else None
        with _without_values(personal, name) if personal else nullcontext():
            workspace.add_types(others)
            refuse_errors(workspace.problems(others))
            query, cut = ModelQuery(workspace, name, options.current_time()), _CutToCte(workspace, name, cte or "")
            query.load_seeds()
            with _only_reading(query.session, workspace.config, seconds, confined=confined):
                shown = _first_rows(query.session, name, query.sql(cut if cte else None), limit)
        if sample and any(each.startswith(f"{SAMPLE_SCHEMA}.") for each in workspace.graph.ancestors([name])):
            query.notes.append(f"these rows come from the sample of {workspace.config.environment}")
        computed = tuple(each for each in query.computed if not each.startswith(f"{SAMPLE_SCHEMA}."))
        shown = replace(shown, computed=computed, intervals=query.intervals, notes=tuple(query.notes))
        return _masked(shown, personal(), cut.sql) if personal else shown


def stored_rows(workspace: Workspace, name: str, *, limit: int = 100, seconds: float | None = None) -> Shown:
    """Return the first rows of a table as it is built."""
    refuse_function(workspace.graph.nodes[name])
    found = warehouse_of(workspace)
    if (location := location_of(workspace, found, name)) is None:
        raise error(f"{name} is not built in {found.environment}", hint="apply a plan, or use `headwater run`")
    session = workspace.engines.session(site_of(location))
    with _only_reading(session, workspace.config, seconds, confined=True):
        return _first_rows(session, name, select_from(session, location), limit)


def _node(graph: Graph, name: str) -> Node:
    if at_path := next((node for node in graph.nodes.values() if node.model and node.model.path == name), None):
        return at_path
    if "/" in name:
        refuse_errors(problem for problem in graph.problems if problem.position and problem.position.file == name)
        raise error("this file is no model of the project", Position(name), "is it disabled, or in another folder?")
    node, column = find(graph, name)
    if column:
        raise error(f"`{name}` is a column, not a model", hint=f"show {node.name}")
    return node


class _CutToCte:
    """Cuts a model's rendered SQL down to the query of one CTE, and remembers that."""

    def __init__(self, workspace: Workspace, name: str, cte: str) -> None:
        self._model, self._cte = workspace.graph.nodes[name].model, cte
        self.sql = ""
        if cte and (self._model is None or self._model.language != "sql"):
            raise error(f"{name} is not made of SQL, and has no CTEs")

    def __call__(self, sql: str) -> str:
        assert self._model is not None
        ctes = find_ctes(code_tokens(sql, self._model.dialect))
        names = list(dict.fromkeys(each.name.unquoted for each in ctes))
        named = [each for each in ctes if each.name.unquoted == self._cte]
        named = named or [each for each in ctes if each.name.unquoted.lower() == self._cte.lower()]
        if not named:
            hint = did_you_mean(self._cte, names) or (f"it has {', '.join(names)}" if names else None)
            raise error(f"{self._model.name} has no CTE `{self._cte}`", Position(self._model.path), hint)
        self.sql = query_of_cte(sql, ctes, named[0])
        return self.sql


@contextmanager
def _only_reading(session: Session, config: Config, seconds: float | None, *, confined: bool) -> Iterator[None]:
    """Let the session only read, and only for so long. That holds for what a template asks too."""
    is_free = not confined and session.has_read_only_transactions
    if not is_free:
        session.confine(_source_files(config))
    is_late = threading.Event()

    def stop() -> None:
        is_late.set()
        session.interrupt()

    timer = threading.Timer(seconds or 0, stop)
    if seconds:
        timer.start()
    try:
        with session.read_only() if is_free else nullcontext():
            yield
    except (EngineError, HeadwaterError):
        if is_late.is_set():
            raise error(f"the query was stopped after {seconds:g} seconds", hint="add a filter") from None
        raise
    finally:
        timer.cancel()


def _source_files(config: Config) -> list[str]:
    files: list[str] = []
    for source in config.sources.values():
        # One whose files are missing matters only to its readers.
        with suppress(HeadwaterError):
            if source.path:
                files += paths_read(config.root, source)
    return files


def _first_rows(session: Session, name: str, sql: str, limit: int) -> Shown:
    found = session.query(f"{sql}\nLIMIT {limit + 1}")
    return Shown(model=name, columns=found.columns, rows=list(found.rows[:limit]), more=len(found.rows) > limit)


@contextmanager
def _without_values(personal: Callable[[], PersonalData], name: str) -> Iterator[None]:
    """Withhold what an engine says of a failed query near personal data, since it may quote a row."""
    try:
        yield
    except (EngineError, HeadwaterError) as failure:
        cause: BaseException | None = failure
        while cause and not isinstance(cause, EngineError):
            cause = cause.__cause__ or cause.__context__
        if cause is None or isinstance(cause, ConnectionLostError) or not personal().is_near(name):
            raise
        message = f"the query of {name} failed on its data, or took too long; the engine's words may quote `pii`"
        raise HeadwaterError(Problem(message, hint=f"a person can see them with `headwater show {name}`")) from None


def _personal_data(workspace: Workspace, found: WarehouseState) -> PersonalData:
    return PersonalData(with_former_as_pii(workspace, found, also_untagged=True))


def _masked(shown: Shown, personal: PersonalData, cte_sql: str) -> Shown:
    graph, node = personal.graph, personal.graph.nodes[shown.model]
    hidden = personal.in_query(node, cte_sql, len(shown.columns)) if cte_sql else personal.in_table(node, shown.columns)
    # A PIVOT makes names of values.
    texts = " ".join(
        each.model.sql.lower() for each in map(graph.nodes.__getitem__, graph.ancestors([node.name])) if each.model
    )
    may_pivot = "pivot" in texts and personal.is_near(node.name)
    known = {column.name.lower() for name in graph.ancestors([node.name]) for column in graph.nodes[name].columns}
    columns = tuple(
        f"{HIDDEN}{place + 1}" if may_pivot and name.lower() not in known else name
        for place, name in enumerate(shown.columns)
    )
    rows = [tuple(HIDDEN if hides else value for value, hides in zip(row, hidden, strict=True)) for row in shown.rows]
    masked = tuple(name for name, hides in zip(columns, hidden, strict=True) if hides)
    return replace(shown, columns=columns, rows=rows, masked=masked)
