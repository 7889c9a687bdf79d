"""Tries each connection of a project, and changes nothing."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from headwater.engines.by_schema import ListedBySchema
from headwater.engines.protocol import Engine, EngineError
from headwater.errors import HeadwaterError, Problem
from headwater.project.load import load_models
from headwater.project.open import declared_connections
from headwater.project.secrets.hide import redacted
from headwater.project.settings.config import Config
from headwater.workspace.options import OpenOptions
from headwater.workspace.workspace import Workspace

_SECONDS_TO_WAIT = 2.0


class ConnectionReport(Struct, frozen=True):
    name: str
    type: str
    problems: tuple[Problem, ...] = ()
    """An error means that it cannot be used at all, and a warning that some right is missing."""

    @property
    def ok(self) -> bool:
        return not any(problem.severity == "error" for problem in self.problems)


class Diagnosis(Struct, frozen=True):
    connections: tuple[ConnectionReport, ...]

    @property
    def ok(self) -> bool:
        return all(connection.ok for connection in self.connections)


def diagnose(options: OpenOptions) -> Diagnosis:
    """Try the connection that `options` names, or else every one."""
    options.refuse_manifest()
    declared = declared_connections(options.root)
    if options.connection and options.connection not in declared:
        options.load_config()  # It raises the error for an unknown connection.
    reports = []
    for name, type_ in declared.items():
        if options.connection not in (None, name):
            continue
        try:
            config = replace(options, connection=name).load_config()
        except HeadwaterError as failure:
            reports.append(ConnectionReport(name, type_, failure.problems))
        else:
            problems = tuple(redacted(problem, config) for problem in _problems(config))
            reports.append(ConnectionReport(name, config.connection.type, problems))
    return Diagnosis(tuple(reports))


def _problems(config: Config) -> Iterable[Problem]:
    """Connect, list what is there, and look at the rights of builders and readers. Return what went wrong."""
    chosen = config.connection
    try:
        engine = Workspace(config).engine
        if not engine.exists():
            return ()
        with engine.open(write=False, wait=_SECONDS_TO_WAIT, notify=lambda _: None), engine.session() as session:
            if isinstance(session, ListedBySchema):
                session.schemas()
            else:
                session.objects()
            has_grants = "grants" in engine.traits.enforces and not engine.traits.has_transactions
            problems = session.access_control().problems(_published_schemas(config, engine)) if has_grants else []
            may_create = session.may_create_schemas()
    except HeadwaterError as failure:
        return failure.problems
    except EngineError as failure:
        return [Problem(failure.message, hint=failure.hint)]
    if may_create is False:
        hint = "grant it that right, unless models only read from there"
        problems.append(Problem(f"the connection `{chosen.name}` may not create schemas", None, hint, "warning"))
    return problems


def _published_schemas(config: Config, engine: Engine) -> set[str]:
    """Return the schemas in which models are published as views, in the connection's own database."""
    models, _ = load_models(config, config.dialect or engine.traits.dialect, {}, None)
    settings = ((model.schema, model.settings) for model in models if not model.broken)
    return {
        schema
        for schema, each in settings
        if each.is_published and each.materialized != "script" and (each.versioned or each.materialized == "view")
        if not (each.database or config.other_connection(each.sink or each.connection))
    }
