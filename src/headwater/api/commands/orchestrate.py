"""Writes an orchestrator's definitions, or says whether those in a folder are up to date."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from msgspec import Struct

from headwater.compiler.rules.schedules import name_prefix, schedule_problems
from headwater.errors import HeadwaterError, Problem, did_you_mean, error, refuse_errors
from headwater.orchestrators import airflow, dagster, snowflake
from headwater.orchestrators.deployment import MARK, Deployment
from headwater.project.secrets.hide import redact, redactor
from headwater.project.settings.config import Config
from headwater.project.settings.forms import cron_named
from headwater.project.settings.secret_names import looks_secret
from headwater.workspace.options import OpenOptions
from headwater.workspace.redact import environment_of
from headwater.workspace.workspace import Workspace

_WRITERS = {"airflow": airflow.definitions, "dagster": dagster.definitions, "snowflake": snowflake.definitions}


class OrchestrateOptions(Struct, frozen=True):
    single_task: bool = False
    schedule: str = "@daily"
    retries: int = 2
    project_path: str | None = None
    catch_up_from: datetime | date | str | None = None
    compute_pool: str | None = None
    image: str | None = None
    secrets: Sequence[str] = ()
    integrations: Sequence[str] = ()


class Orchestration(Struct, frozen=True, kw_only=True):
    path: str
    changed: bool
    """Whether the file was missing or said something else."""
    warnings: tuple[Problem, ...] = ()


class _CompileError(HeadwaterError):
    pass


def orchestrate(
    project: OpenOptions, orchestrator: str, output: Path, options: OrchestrateOptions, *, check: bool
) -> Orchestration:
    """Write the orchestrator's file if it differs; with `check`, only say whether it does."""
    if orchestrator not in _WRITERS:
        hint = did_you_mean(orchestrator, _WRITERS) or f"choose from {', '.join(_WRITERS)}"
        raise error(f"there is no orchestrator `{orchestrator}`", hint=hint)
    written = _WRITERS[orchestrator](_deployment(project, output, options))
    path = output / written.name
    before = path.read_text(encoding="utf-8", errors="replace") if path.exists() else None
    if before != written.text and not check:
        if before and MARK not in before.partition("\n")[0]:
            raise error(f"{path} was not written by this command", hint="move it, or choose another --output")
        output.mkdir(parents=True, exist_ok=True)
        # An orchestrator may be reading the folder.
        draft = path.with_name(f".{path.name}.new")
        draft.write_text(written.text, encoding="utf-8", newline="\n")
        draft.replace(path)
    return Orchestration(path=str(path), changed=before != written.text, warnings=written.warnings)


def _deployment(project: OpenOptions, output: Path, options: OrchestrateOptions) -> Deployment:
    """Compile the project for an orchestrator.

    It is compiled from the files alone if they say enough, so that the result is the same on every machine. Otherwise
    the warehouse is asked.
    """

    def compiled(config: Config, *, offline: bool) -> Deployment:
        with Workspace(config) as workspace:
            workspace.compile(offline=offline)
            return _of_compiled(workspace, output, options, project)

    config = project.load_config(offline=True)
    try:
        return compiled(config, offline=True)
    except _CompileError as failure:
        try:
            config = project.load_config()
        except HeadwaterError as unset:
            raise HeadwaterError(*failure.problems, *unset.problems) from None
    return compiled(config, offline=False)


def _of_compiled(workspace: Workspace, output: Path, options: OrchestrateOptions, project: OpenOptions) -> Deployment:
    config, graph = workspace.config, workspace.graph
    if errors := [problem for problem in graph.problems if problem.severity == "error"]:
        raise _CompileError(*errors)
    if not any(node.model for node in graph.nodes.values()):
        raise error("the project has no model to run", hint="add one under models/")
    try:
        schedule = " ".join(cron_named(options.schedule).split())
    except ValueError as failure:
        message = f"--schedule must be a cron of five fields, or a name such as @daily, not `{options.schedule}`"
        raise HeadwaterError(Problem(message, hint=str(failure) or None)) from None
    refuse_errors(schedule_problems(graph, config, schedule))
    return Deployment(
        graph=graph,
        config=config,
        prefix=name_prefix(config),
        hide=environment_of(config, workspace.graph, redactor(config)),
        flags=_flags(config, project),
        project_path=options.project_path or Path(os.path.relpath(config.root.resolve(), output.resolve())).as_posix(),
        schedule=schedule,
        single_task=options.single_task,
        retries=options.retries,
        has_one_writer=workspace.engine.traits.has_one_writer,
        catch_up_from=_start(options, config),
        compute_pool=options.compute_pool,
        image=options.image,
        secrets=tuple(options.secrets),
        integrations=tuple(options.integrations),
    )


def _flags(config: Config, options: OpenOptions) -> tuple[str, ...]:
    """Return the flags that each task passes to `headwater`. Refuse a variable that looks like a secret."""
    flags = ["--env", config.environment]
    flags += ["--connection", options.connection] if options.connection else []
    flags += ["--threads", str(options.threads)] if options.threads else []
    for name, value in sorted(options.variables.items()):
        if looks_secret(name) or redact(str(value), config) != str(value):
            hint = "give it to the tasks as an environment variable"
            raise error(f"the variable `{name}` looks like a secret, and would be written into the file", hint=hint)
        written = value if isinstance(value, str) else json.dumps(value, default=str).strip('"')
        flags += ["--var", f"{name}={written}"]
    return tuple(flags)


def _start(options: OrchestrateOptions, config: Config) -> datetime | None:
    if options.catch_up_from is None:
        return None
    start = datetime.fromisoformat(str(options.catch_up_from))
    return (start if start.tzinfo else start.replace(tzinfo=ZoneInfo(config.timezone))).astimezone(UTC)
