"""`Project`: a thin front on the stages."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from headwater.analysis.coverage import coverage
from headwater.api.commands import env as environments
from headwater.api.commands.adopt import tables_to_adopt
from headwater.api.commands.run import RunOptions, Selection, build, new_request, selected_nodes
from headwater.api.results import CompileResult, EnvironmentInfo, ModelInfo, RollbackResult, RunResult, model_info
from headwater.engines.protocol import Rows
from headwater.errors import Problem, error
from headwater.project.secrets import redacted
from headwater.project.settings.config import Config
from headwater.project.settings.config_file import declared_connections, find_root, load_config
from headwater.project.settings.model import Export
from headwater.records import Run
from headwater.runner.publish.environments import drop_environment, roll_back
from headwater.warehouse.events import Listener
from headwater.workspace.compilation import Compilation, refuse_errors
from headwater.workspace.connections import Access
from headwater.workspace.locations import model_named, warehouse_of

if TYPE_CHECKING:
    from headwater.analysis.compare import Comparison
    from headwater.analysis.dag import Dag
    from headwater.analysis.impact import Impact
    from headwater.analysis.lineage import Lineage
    from headwater.analysis.lint import Lint
    from headwater.analysis.tags import Tags
    from headwater.api.commands.check import CheckReport
    from headwater.api.commands.diff import Diff
    from headwater.api.commands.doctor import Diagnosis
    from headwater.api.commands.freshness import FreshnessReport
    from headwater.api.commands.orchestrate import Orchestration
    from headwater.api.commands.test import TestReport
    from headwater.graph.graph import Graph
    from headwater.workspace.dbt_manifest import ManifestCompilation

Moment = datetime | date | str


class Project:
    """A folder with a `headwater.yml`. Every call reads the files afresh, and holds the warehouse only while it lasts.

    The path of a dbt `manifest.json` gives a project that answers questions of lineage and has no warehouse.

    A fault in the project raises `HeadwaterError`. A model that fails while it is built does not: the result says so.
    Every `wait` is in seconds.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        env: str | None = None,
        connection: str | None = None,
        variables: Mapping[str, Any] | None = None,
        now: Moment | None = None,
        threads: int | None = None,
    ) -> None:
        given = None if path is None else Path(path)
        self.manifest = given.absolute() if given and given.suffix.lower() == ".json" and not given.is_dir() else None
        self.root = self.manifest.parent if self.manifest else find_root(given)
        self._choices = env, connection, dict(variables or {})
        self._now = _instant(now, "UTC")
        self._threads = threads
        self._listener: Listener = lambda _event: None
        self.problems: tuple[Problem, ...] = ()
        """The errors and warnings that the last call found in the project's files."""

    def compile(self) -> CompileResult:
        """Render, parse and trace everything, and refresh `lineage.db`. Raises with every error at once."""
        with self._traced() as compilation:
            refuse_errors(self.problems)
            compilation.write_lineage()
            models = tuple(map(model_info, compilation.graph.nodes.values()))
            return CompileResult(models, self.problems, coverage(compilation.graph) if self.manifest else None)

    def run(
        self,
        *select: str,
        exclude: Sequence[str] = (),
        recursive: bool = False,
        force: bool = False,
        full_refresh: bool = False,
        allow_destructive: bool = False,
        dry_run: bool = False,
        fail_fast: bool = False,
        run_id: str | None = None,
        waive: Sequence[str] = (),
        start: Moment | None = None,
        end: Moment | None = None,
        wait: float | None = None,
    ) -> RunResult:
        """Apply changes of code and take in new data. `start` and `end` are on the project's clock."""
        with self._compiled(write=not dry_run, strict=True, wait=wait) as (access, compilation):
            start, end = _instant(start, access.config.timezone), _instant(end, access.config.timezone)
            if start and end and start >= end:
                raise error(
                    "--start is not before --end",
                    hint="the end is exclusive: one day is --start 2024-01-02 --end 2024-01-03",
                )
            request = new_request(
                access.config,
                self._now,
                command="run",
                run_id=run_id,
                waive=tuple(waive),
                force=force,
                full_refresh=full_refresh,
                allow_destructive=allow_destructive,
                start=start,
                end=end,
            )
            conduct = RunOptions(apply=not dry_run, threads=self._threads, fail_fast=fail_fast)
            return build(access, compilation, request, Selection(select, exclude, recursive), conduct)

    def plan(
        self,
        *select: str,
        exclude: Sequence[str] = (),
        recursive: bool = False,
        apply: bool = False,
        forward_only: bool = False,
        allow_destructive: bool = False,
        wait: float | None = None,
        review: Callable[[RunResult], None] | None = None,
    ) -> RunResult:
        """What the changes of code need. With `apply`, do all of it or nothing, unless `review` raises."""
        with self._compiled(write=apply, strict=True, wait=wait) as (access, compilation):
            request = new_request(
                access.config, self._now, command="plan", forward_only=forward_only, allow_destructive=allow_destructive
            )
            conduct = RunOptions(apply=apply, threads=self._threads, review=review)
            return build(access, compilation, request, Selection(select, exclude, recursive), conduct)

    def adopt(
        self,
        *select: str,
        exclude: Sequence[str] = (),
        from_table: str | None = None,
        allow_destructive: bool = False,
        wait: float | None = None,
    ) -> RunResult:
        """Take over existing tables with their rows: `from_table`, or else those under the models' own names."""
        with self._compiled(write=True, strict=True, wait=wait) as (access, compilation):
            tables = tables_to_adopt(access, compilation, Selection(select, exclude), from_table)
            request = new_request(
                access.config, self._now, command="adopt", adopt=tables, allow_destructive=allow_destructive
            )
            return build(
                access, compilation, request, Selection(list(tables)), RunOptions(apply=True, threads=self._threads)
            )

    def rollback(self, *, wait: float | None = None) -> RollbackResult:
        """Go back one release."""
        with self._access(write=True, wait=wait, must_exist=True) as access:
            done = roll_back(access.place(), new_request(access.config, self._now, command="rollback"))
            return RollbackResult(
                environment=access.config.environment,
                restored=tuple(each.model for each in done.restored),
                unpublished=done.removed,
                held=tuple(sorted(done.held)),
                problems=done.notices,
            )

    def environments(self) -> list[EnvironmentInfo]:
        """The environments that have been built, prod first."""
        with self._access() as access:
            return environments.environments(access)

    def drop_environment(self, name: str, *, wait: float | None = None) -> None:
        """Drop an environment, and the tables that only it needed."""
        with self._access(write=True, wait=wait, must_exist=True) as access:
            drop_environment(access.place(), name.lower())

    def prune_environments(self, *, wait: float | None = None) -> list[str]:
        """Drop the environments that went unused for `environment_ttl`, and name them."""
        with self._access(write=True, wait=wait, must_exist=True) as access:
            names = environments.expired(access, self._now or datetime.now(UTC))
            for name in names:
                drop_environment(access.place(), name)
            return names

    def history(self, model: str | None = None, *, limit: int = 20) -> list[Run]:
        """The environment's past runs, newest first."""
        with self._compiled(wait=None) as (access, compilation):
            is_gone = model is not None and warehouse_of(access).publication(model) is not None
            name = model if model is None or is_gone else model_named(compilation, model).name
            return environments.history(access, name, limit)

    def models(self, *select: str, exclude: Sequence[str] = ()) -> list[ModelInfo]:
        """The selected models and seeds, parents first."""
        graph, names = self._selected(Selection(select, exclude))
        return [model_info(graph.nodes[name]) for name in names if graph.nodes[name].model]

    def dag(self, *select: str, exclude: Sequence[str] = ()) -> Dag:
        """Which of the selected models reads which."""
        from headwater.analysis.dag import dag

        return dag(*self._selected(Selection(select, exclude)))

    def lineage(self, name: str | None = None) -> Lineage:
        """Where a table or a column comes from; with no name, every model."""
        from headwater.analysis.lineage import lineage

        with self._traced() as compilation:
            return lineage(compilation.graph, name)

    def openlineage(self, name: str | None = None) -> list[dict[str, Any]]:
        """The same as OpenLineage job events, one for each model. Nothing is run, and nothing is sent."""
        from headwater.api.commands.openlineage import job_events

        with self._compiled() as (access, compilation):
            return job_events(access, compilation, name, self._now or datetime.now(UTC))

    def orchestrate(
        self, orchestrator: str, output: str | os.PathLike[str], *, check: bool = False, **options: Any
    ) -> Orchestration:
        """Write the definitions for `airflow`, `dagster` or `snowflake`; with `check`, only compare them.

        `options` are the command's flags. They run in prod, whatever `default_env` says, unless `env` was given.
        """
        from headwater.api.commands.orchestrate import OrchestrateOptions, orchestrate

        if self.manifest:
            self._config()  # It raises the error for that.
        environment, connection, variables = self._choices
        asked = OrchestrateOptions(environment or "prod", connection, variables, self._threads, **options)
        return orchestrate(self.root, orchestrator, Path(output), asked, check=check)

    def impact(self, name: str) -> Impact:
        """All that a change to a table or a column can reach."""
        from headwater.analysis.impact import impact

        with self._traced() as compilation:
            return impact(compilation.graph, name)

    def compare(self, against: str | os.PathLike[str]) -> Comparison:
        """The columns that differ from those of an older dbt manifest, and all that they reach."""
        if self.manifest is None:
            raise error("--against compares two dbt manifests", hint="`headwater plan` shows this project's changes")
        return self._manifest_compilation(self.manifest).compared_with(Path(against))

    def render(self, model: str, *, expand_stars: bool = False) -> str:
        """A model's SQL in the engine's dialect."""
        from headwater.api.commands.render import render

        with self._compiled() as (access, compilation):
            return render(access, compilation, model, self._now, expand_stars=expand_stars)

    def query(self, sql: str) -> Rows:
        """Run a query, read-only, with model names resolved in the environment."""
        from headwater.api.commands.query import query

        with self._compiled(wait=None) as (access, compilation):
            return query(access, compilation, sql)

    def export(
        self,
        model: str,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,  # noqa: A002
        partition_by: Sequence[str] = (),
        options: Mapping[str, Any] | None = None,
        wait: float | None = None,
    ) -> int:
        """Write a model's published rows to a path that starts at the project's folder, and count them."""
        from headwater.api.commands.export import export

        asked = Export(os.fspath(path), format, partition_by=tuple(partition_by), options=dict(options or {}))
        with self._compiled(wait=wait) as (access, compilation):
            return export(access, compilation, model, asked, self._now or datetime.now(UTC))

    def changes(self, model: str) -> Rows:
        """An `scd2` table's rows, with what its last write did to each in the column `change`."""
        from headwater.api.commands.query import changes

        with self._compiled(wait=None) as (access, compilation):
            return changes(access, compilation, model)

    def diff(self, model: str, *, against: str = "prod", key: Sequence[str] = ()) -> Diff:
        """How a model's columns and rows in this environment differ from those in another."""
        from headwater.api.commands.diff import diff

        with self._compiled(wait=None) as (access, compilation):
            return diff(access, compilation, model, against, key)

    def check(self, *select: str, exclude: Sequence[str] = (), wait: float | None = None) -> CheckReport:
        """Run the checks on published data."""
        from headwater.api.commands.check import check

        with self._compiled(write=True, strict=True, wait=wait) as (access, compilation):
            request = new_request(access.config, self._now, command="check")
            return check(access, compilation, request, Selection(select, exclude), self._threads)

    def freshness(self, *select: str, exclude: Sequence[str] = ()) -> FreshnessReport:
        """How old the data of sources and models is, against their `freshness`."""
        from headwater.api.commands.freshness import freshness

        with self._compiled(strict=True, wait=None) as (access, compilation):
            return freshness(access, compilation, Selection(select, exclude), self._now or datetime.now(UTC))

    def test(self, *select: str) -> TestReport:
        """Run the unit tests, by their own names or those of their models. They need no warehouse."""
        from headwater.api.commands.test import run_tests

        with self._compiled() as (access, compilation):
            return run_tests(access, compilation, select, self._now)

    def draft_test(self, model: str) -> str:
        """A unit test for a model, as YAML, made from real rows."""
        from headwater.api.commands.draft_test import draft_test

        with self._compiled(wait=None) as (access, compilation):
            return draft_test(access, compilation, model, self._now)

    def tags(self, tag: str | None = None) -> Tags:
        """Every column that tagged data reaches, with the path."""
        from headwater.analysis.tags import tags

        with self._traced() as compilation:
            return tags(compilation.graph, tag)

    def lint(self) -> Lint:
        """What the project's rules find."""
        from headwater.analysis.lint import lint

        with self._traced() as compilation:
            return lint(compilation.graph, compilation.config)

    def _manifest_compilation(self, path: Path) -> ManifestCompilation:
        from headwater.workspace.dbt_manifest import ManifestCompilation

        compilation = ManifestCompilation(path)
        self.problems = tuple(compilation.graph.problems)
        return compilation

    @contextmanager
    def _traced(self) -> Iterator[Compilation]:
        """For a question that the graph alone answers."""
        if self.manifest:
            yield self._manifest_compilation(self.manifest)
        else:
            with self._compiled() as (_, compilation):
                yield compilation

    def _selected(self, selection: Selection) -> tuple[Graph, list[str]]:
        if self.manifest:
            compilation = self._manifest_compilation(self.manifest)
            return compilation.graph, compilation.selected(selection.selectors, selection.exclude)
        with self._compiled() as (access, compiled):
            return compiled.graph, selected_nodes(access, compiled, selection)

    def doctor(self) -> Diagnosis:
        """Try each connection, or only the chosen one, and say what it lacks. Nothing is changed."""
        from headwater.api.commands.doctor import diagnose

        environment, chosen, variables = self._choices
        declared = {} if self.manifest else declared_connections(self.root)
        if self.manifest or (chosen and chosen not in declared):
            self._config()  # It raises the error for either.
        return diagnose(
            [(name, type_) for name, type_ in declared.items() if chosen in (None, name)],
            lambda name: load_config(self.root, environment=environment, connection=name, variables=variables),
        )

    def _config(self) -> Config:
        if self.manifest:
            raise error(
                "a dbt manifest gives lineage only: this needs a Headwater project and its warehouse",
                hint="convert the project with `headwater import dbt DIR --output DIR`",
            )
        environment, connection, variables = self._choices
        return load_config(self.root, environment=environment, connection=connection, variables=variables)

    def _access(self, *, write: bool = False, wait: float | None = None, must_exist: bool = False) -> Access:
        """With `must_exist`, an embedded warehouse that is not there reads as empty instead of being created."""
        access = Access(self._config(), write=write, wait=wait, emit=self._listener)
        access.engines.write &= access.engine.exists() or not must_exist
        return access

    @contextmanager
    def _compiled(
        self, *, write: bool = False, strict: bool = False, wait: float | None = 0
    ) -> Iterator[tuple[Access, Compilation]]:
        """By default a warehouse that is in use is not waited for: what was read of it before will do."""
        access = self._access(write=write, wait=wait)
        with access.engine.preconnect(write=write) if strict else nullcontext(), access:
            compilation = Compilation(access, strict=strict)
            self.problems = tuple(redacted(problem, access.config) for problem in compilation.graph.problems)
            yield access, compilation


def _instant(moment: Moment | None, timezone: str) -> datetime | None:
    if moment is None:
        return None
    moment = moment if isinstance(moment, datetime) else datetime.fromisoformat(str(moment))
    return (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone))).astimezone(UTC)
