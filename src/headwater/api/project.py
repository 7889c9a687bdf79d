"""`Project`, the Python API. Each method opens a `Workspace`, calls one command, and closes it again."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from headwater.analysis.coverage import coverage
from headwater.api.commands.request import Selection, new_request, selected_nodes
from headwater.api.commands.sample import take_sample
from headwater.api.results import CompileResult, ModelInfo, RollbackResult, RunResult, model_info
from headwater.compiler.types.unchecked import unchecked_warnings
from headwater.engines.protocol import Rows
from headwater.errors import Problem, error, refuse_errors
from headwater.graph.selectors import find
from headwater.project.secrets.hide import redacted
from headwater.project.settings.config_file import find_root
from headwater.project.settings.exports import Export
from headwater.queries import environments
from headwater.queries.environments import EnvironmentInfo
from headwater.records import Run
from headwater.workspace.locations import model_named, warehouse_of
from headwater.workspace.options import OpenOptions
from headwater.workspace.workspace import Workspace

if TYPE_CHECKING:
    from headwater.analysis.compare import Comparison
    from headwater.analysis.dag import Dag
    from headwater.analysis.impact import Impact
    from headwater.analysis.lineage import Lineage
    from headwater.analysis.lint import Lint
    from headwater.analysis.tags import Tags
    from headwater.api.commands.check import CheckReport
    from headwater.api.commands.from_scratch import FromScratchReport
    from headwater.api.commands.orchestrate import Orchestration
    from headwater.erasure.report import Erasure
    from headwater.project.settings.config import Config
    from headwater.queries.diff_result import Diff, EnvironmentDiff
    from headwater.queries.doctor import Diagnosis
    from headwater.queries.explain import Explanation
    from headwater.queries.freshness import FreshnessReport
    from headwater.queries.verify import Verification
    from headwater.rename.plan import Rename
    from headwater.show.rows import Shown
    from headwater.unit_tests.suite import TestReport
    from headwater.workspace.dbt_manifest import ManifestProject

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
        manifest = given.absolute() if given and given.suffix.lower() == ".json" and not given.is_dir() else None
        self.options = OpenOptions(
            root=manifest.parent if manifest else find_root(given),
            manifest=manifest,
            environment=env,
            connection=connection,
            variables=dict(variables or {}),
            now=_instant(now, "UTC"),
            threads=threads,
        )
        """For the command line and the server, which may replace it. It is not part of the public API."""
        self.problems: tuple[Problem, ...] = ()
        """The errors and warnings that the last call found in the project's files."""

    @classmethod
    def from_options(cls, options: OpenOptions) -> Project:
        """Make a project with these options, such as another's with a different environment or listener."""
        project = cls(options.manifest or options.root)
        project.options = options
        return project

    @property
    def root(self) -> Path:
        """The project's folder."""
        return self.options.root

    @property
    def manifest(self) -> Path | None:
        """The dbt `manifest.json`, if the project is one."""
        return self.options.manifest

    def compile(self) -> CompileResult:
        """Render, parse, trace and type everything, and refresh `lineage.db`. Raises with every error at once."""
        with self._traced(typed=True) as workspace:
            self.problems += self._shown(workspace, unchecked_warnings(workspace.graph))
            refuse_errors(self.problems)
            workspace.write_lineage()
            models = tuple(map(model_info, workspace.graph.nodes.values()))
            return CompileResult(models, self.problems, coverage(workspace.graph) if self.manifest else None)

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
        sample: str | Sequence[str] = (),
        empty: bool = False,
        run_id: str | None = None,
        waive: Sequence[str] = (),
        start: Moment | None = None,
        end: Moment | None = None,
        wait: float | None = None,
    ) -> RunResult:
        """Apply changes of code and take in new data. `start` and `end` are on the project's clock."""
        from headwater.api.commands.run import RunOptions, build

        config = replace(self.options.load_config(), is_full_refresh=True) if full_refresh else None
        with self._compiled(write=not dry_run, strict=True, wait=wait, config=config) as workspace:
            start, end = _instant(start, workspace.config.timezone), _instant(end, workspace.config.timezone)
            if start and end and start >= end:
                raise error(
                    "--start is not before --end",
                    hint="the end is exclusive: one day is --start 2024-01-02 --end 2024-01-03",
                )
            request = new_request(
                workspace.config,
                self.options.now,
                command="run",
                run_id=run_id,
                waive=tuple(waive),
                force=force,
                full_refresh=full_refresh,
                allow_destructive=allow_destructive,
                start=start,
                end=end,
            )
            options = RunOptions(apply=not dry_run, threads=self.options.threads, fail_fast=fail_fast)
            recursive |= take_sample(workspace, sample, empty=empty)
            return build(workspace, request, Selection(select, exclude, recursive), options)

    def plan(
        self,
        *select: str,
        exclude: Sequence[str] = (),
        recursive: bool = False,
        apply: bool = False,
        sample: str | Sequence[str] = (),
        empty: bool = False,
        forward_only: bool = False,
        allow_destructive: bool = False,
        wait: float | None = None,
        review: Callable[[RunResult], None] | None = None,
    ) -> RunResult:
        """Work out what the changes of code need. With `apply`, do all of it or nothing, unless `review` raises."""
        from headwater.api.commands.run import RunOptions, build

        with self._compiled(write=apply, strict=True, wait=wait) as workspace:
            request = new_request(
                workspace.config,
                self.options.now,
                command="plan",
                forward_only=forward_only,
                allow_destructive=allow_destructive,
            )
            options = RunOptions(apply=apply, threads=self.options.threads, review=review)
            recursive |= take_sample(workspace, sample, empty=empty)
            return build(workspace, request, Selection(select, exclude, recursive), options)

    def adopt(
        self,
        *select: str,
        exclude: Sequence[str] = (),
        from_table: str | None = None,
        allow_destructive: bool = False,
        wait: float | None = None,
    ) -> RunResult:
        """Take over existing tables with their rows: `from_table`, or else those under the models' own names."""
        from headwater.api.commands.adopt import tables_to_adopt
        from headwater.api.commands.run import RunOptions, build

        with self._compiled(write=True, strict=True, wait=wait) as workspace:
            tables = tables_to_adopt(workspace, Selection(select, exclude), from_table)
            request = new_request(
                workspace.config, self.options.now, command="adopt", adopt=tables, allow_destructive=allow_destructive
            )
            return build(
                workspace, request, Selection(list(tables)), RunOptions(apply=True, threads=self.options.threads)
            )

    def rollback(self, *, wait: float | None = None) -> RollbackResult:
        """Go back one release."""
        from headwater.api.commands.rollback import rollback

        with self._open(write=True, wait=wait, must_exist=True) as workspace:
            return rollback(workspace, self.options.now)

    def abandon(self, model: str, *, wait: float | None = None) -> list[str]:
        """Give up a model's unfinished write. Returns the working tables that are kept, as they hold its only rows."""
        from headwater.runner.publish.environments import abandon

        with self._open(write=True, wait=wait, must_exist=True) as workspace:
            return abandon(workspace.warehouse(), workspace.config.environment, model)

    def erase(
        self,
        key: str,
        *values: str | int,
        apply: bool = False,
        wait: float | None = None,
        review: Callable[[Erasure], None] | None = None,
    ) -> Erasure:
        """Find the people with these values of `TABLE.COLUMN` in all that is stored. With `apply`, remove them."""
        from headwater.erasure.erase import erase

        with self._open(write=apply, wait=wait, must_exist=True) as workspace:
            workspace.compile(strict=True)
            request = new_request(workspace.config, self.options.now, command="run")
            return erase(workspace, request, key, [str(each) for each in values], apply=apply, review=review)

    def environments(self) -> list[EnvironmentInfo]:
        """List the environments that have been built, prod first."""
        with self._open() as workspace:
            return environments.environments(workspace)

    def drop_environment(self, name: str, *, wait: float | None = None) -> None:
        """Drop an environment, and the tables that only it needed."""
        from headwater.runner.publish.environments import drop_environment

        with self._open(write=True, wait=wait, must_exist=True) as workspace:
            drop_environment(workspace.warehouse(), name.lower())

    def prune_environments(self, *, wait: float | None = None) -> list[str]:
        """Drop the environments that went unused for `environment_ttl`, and return their names."""
        from headwater.runner.publish.environments import drop_environment

        with self._open(write=True, wait=wait, must_exist=True) as workspace:
            names = environments.expired(workspace, self.options.current_time())
            for name in names:
                drop_environment(workspace.warehouse(), name)
            return names

    def history(self, model: str | None = None, *, limit: int = 20) -> list[Run]:
        """List the environment's past runs, newest first."""
        with self._compiled(wait=None) as workspace:
            is_gone = model is not None and warehouse_of(workspace).publication(model) is not None
            name = model if model is None or is_gone else model_named(workspace, model).name
            return environments.history(workspace, name, limit)

    def models(self, *select: str, exclude: Sequence[str] = (), types: bool = True) -> list[ModelInfo]:
        """List the selected models and seeds, parents first. Without `types`, no engine is asked for those."""
        with self._traced() as compiled:
            names = _selected(compiled, Selection(select, exclude))
            self._add_types(compiled, names if types else ())
            return [model_info(compiled.graph.nodes[name]) for name in names if compiled.graph.nodes[name].model]

    def dag(self, *select: str, exclude: Sequence[str] = ()) -> Dag:
        """Return which of the selected models reads which."""
        from headwater.analysis.dag import dag

        with self._traced() as compiled:
            return dag(compiled.graph, _selected(compiled, Selection(select, exclude)))

    def lineage(self, name: str | None = None) -> Lineage:
        """Return where a table or a column comes from; with no name, for every model."""
        from headwater.analysis.kept_quotes import KeptQuotes
        from headwater.analysis.lineage import lineage

        with self._traced() as workspace:
            self._add_types(workspace, [find(workspace.graph, name)[0].name] if name else workspace.graph.nodes)
            return lineage(workspace.graph, name, KeptQuotes(workspace.graph, workspace.config))

    def openlineage(self, name: str | None = None) -> list[dict[str, Any]]:
        """Return the lineage as OpenLineage job events, one for each model. Nothing is run or sent."""
        from headwater.openlineage.jobs import job_events

        with self._compiled() as workspace:
            return job_events(workspace, name, self.options.current_time())

    def orchestrate(
        self, orchestrator: str, output: str | os.PathLike[str], *, check: bool = False, **options: Any
    ) -> Orchestration:
        """Write the definitions for `airflow`, `dagster` or `snowflake`; with `check`, only compare them.

        `options` are the command's flags. They run in prod, whatever `default_env` says, unless `env` was given.
        """
        from headwater.api.commands.orchestrate import OrchestrateOptions, orchestrate

        self.options.refuse_manifest()
        in_prod = replace(self.options, environment=self.options.environment or "prod")
        return orchestrate(in_prod, orchestrator, Path(output), OrchestrateOptions(**options), check=check)

    def impact(self, name: str) -> Impact:
        """Return everything that a change to a table or a column can reach."""
        from headwater.analysis.impact import impact
        from headwater.analysis.kept_quotes import KeptQuotes

        with self._traced() as workspace:
            return impact(workspace.graph, name, KeptQuotes(workspace.graph, workspace.config))

    def compare(self, against: str | os.PathLike[str]) -> Comparison:
        """Return the columns that differ from those of an older dbt manifest, and all that they reach."""
        if self.manifest is None:
            raise error("--against compares two dbt manifests", hint="`headwater plan` shows this project's changes")
        return self._read_manifest(self.manifest).compared_with(Path(against))

    def render(self, model: str, *, expand_stars: bool = False) -> str:
        """Return a model's SQL in the engine's dialect."""
        from headwater.api.commands.render import render

        with self._compiled() as workspace:
            return render(workspace, model, self.options.now, expand_stars=expand_stars, may_ask=True)

    def explain(self, model: str) -> Explanation:
        """Say how a model is refreshed: in part and by which key, or whole and why."""
        from headwater.queries.explain import explain

        with self._compiled() as workspace:
            return explain(workspace, model)

    def query(self, sql: str, *, warn_of_edits: bool = True) -> Rows:
        """Run a query, read-only, with model names resolved in the environment."""
        from headwater.queries.user_query import query

        with self._compiled(strict=True, wait=None) as workspace:
            return query(workspace, sql, warn_of_edits=warn_of_edits)

    def show(self, model: str, *, cte: str | None = None, limit: int = 100) -> Shown:
        """Return the first rows of a model, or of one of its CTEs, as the files are now. Nothing is stored."""
        from headwater.show.rows import show

        return show(self.options, model, cte=cte, limit=limit, confined=False)

    def rename(self, name: str, new: str, *, dry_run: bool = False) -> Rename:
        """Rename a model or `MODEL.COLUMN` in every file, or in none if anything else would change."""
        from headwater.editing.editor import Editor
        from headwater.rename.edits import write_all
        from headwater.rename.plan import rename_by_name

        with Editor(self.options).at({}) as project:
            planned = rename_by_name(project, name, new)
        if not dry_run:
            write_all(self.root, planned.files)
        return planned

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

        settings = Export(os.fspath(path), format, partition_by=tuple(partition_by), options=dict(options or {}))
        with self._compiled(wait=wait) as workspace:
            return export(workspace, model, settings, self.options.current_time())

    def changes(self, model: str) -> Rows:
        """Return a snapshot's rows, with what its last write did to each in the column `change`."""
        parts = list(self.changes_in_parts(model))
        return Rows(parts[0].columns, [row for part in parts for row in part.rows])

    def changes_in_parts(self, model: str) -> Iterator[Rows]:
        """Yield the rows of `changes` in parts, to bound the memory. The warehouse is open until the last."""
        from headwater.queries.user_query import changes

        with self._compiled(wait=None) as workspace:
            yield from changes(workspace, model)

    def diff(self, model: str, *, against: str = "prod", key: Sequence[str] = ()) -> Diff:
        """Compare a model's columns and rows in this environment with those in another."""
        from headwater.queries.diff import diff

        with self._compiled(wait=None) as workspace:
            return diff(workspace, model, against, key)

    def diff_all(self, *, against: str = "prod") -> EnvironmentDiff:
        """Compare every table that this environment does not share with another."""
        from headwater.queries.diff_environments import diff_environments

        with self._compiled(wait=None) as workspace:
            return diff_environments(workspace, against, self.options.threads)

    def verify(
        self,
        *select: str,
        exclude: Sequence[str] = (),
        against_schema: str | Mapping[str, str] | None = None,
        against_connection: str | None = None,
        ignore: Sequence[str] = (),
        key: Sequence[str] = (),
        decimals: int | None = None,
    ) -> Verification:
        """Compare the columns, types and rows of models with the tables that another tool built under their names.

        `against_schema` is its schema, or its schema for each of ours. `against_connection` may be a DuckDB file.
        """
        from headwater.queries.verify import VerifyOptions, verify, with_file_connection

        schemas = {"*": against_schema} if isinstance(against_schema, str) else against_schema or {}
        config, connection = with_file_connection(self.options.load_config(), against_connection)
        options = VerifyOptions(
            schemas=schemas,
            connection=connection,
            ignore=ignore,
            key=key,
            decimals=decimals,
            threads=self.options.threads,
        )
        with self._compiled(wait=None, config=config) as workspace:
            return verify(workspace, selected_nodes(workspace, Selection(select, exclude)), options)

    def check(self, *select: str, exclude: Sequence[str] = (), wait: float | None = None) -> CheckReport:
        """Run the checks on published data."""
        from headwater.api.commands.check import check

        with self._compiled(write=True, strict=True, wait=wait) as workspace:
            request = new_request(workspace.config, self.options.now, command="check")
            return check(workspace, request, Selection(select, exclude), self.options.threads)

    def check_from_scratch(
        self, *select: str, exclude: Sequence[str] = (), wait: float | None = None
    ) -> FromScratchReport:
        """Compare the published tables with a fresh build from the sources. Nothing is published."""
        from headwater.api.commands.from_scratch import check_from_scratch

        with self._compiled(write=True, strict=True, wait=wait) as workspace:
            request = new_request(workspace.config, self.options.now, command="check")
            return check_from_scratch(workspace, request, Selection(select, exclude))

    def freshness(self, *select: str, exclude: Sequence[str] = ()) -> FreshnessReport:
        """Measure how old the data of sources and models is, against their `freshness`."""
        from headwater.queries.freshness import freshness

        with self._compiled(strict=True, wait=None) as workspace:
            names = selected_nodes(workspace, Selection(select, exclude))
            return freshness(workspace, names, self.options.current_time(), is_whole_project=not select)

    def test(self, *select: str) -> TestReport:
        """Run the unit tests, by their own names or those of their models. They store nothing."""
        from headwater.unit_tests.suite import run_tests

        with self._compiled() as workspace:
            return run_tests(
                workspace, select, lambda one: selected_nodes(workspace, Selection([one])), self.options.now
            )

    def draft_test(self, model: str) -> str:
        """Draft a unit test for a model from real rows, and return it as YAML."""
        from headwater.unit_tests.draft import draft_test

        with self._compiled(wait=None) as workspace:
            return draft_test(workspace, model, self.options.now)

    def tags(self, tag: str | None = None) -> Tags:
        """List every column that tagged data reaches, with the path."""
        from headwater.analysis.tags import tags

        with self._traced() as workspace:
            return tags(workspace.graph, tag)

    def lint(self) -> Lint:
        """Find what is unused, ambiguous or undocumented."""
        from headwater.analysis.lint import lint

        with self._traced() as workspace:
            return lint(workspace.graph, workspace.config)

    def doctor(self) -> Diagnosis:
        """Try each connection, or only the chosen one, and say what it lacks. Nothing is changed."""
        from headwater.queries.doctor import diagnose

        return diagnose(self.options)

    def _read_manifest(self, path: Path) -> ManifestProject:
        from headwater.workspace.dbt_manifest import ManifestProject

        compiled = ManifestProject(path)
        self.problems = tuple(compiled.graph.problems)
        return compiled

    @contextmanager
    def _traced(self, *, typed: bool = False) -> Iterator[Workspace | ManifestProject]:
        """Compile the project or the dbt manifest, for a question that the graph alone answers."""
        manifest = self.manifest
        with nullcontext(self._read_manifest(manifest)) if manifest else self._compiled(typed=typed) as compiled:
            yield compiled

    def _add_types(self, compiled: Workspace | ManifestProject, names: Collection[str]) -> None:
        if names and isinstance(compiled, Workspace):
            compiled.add_types(names)
            self.problems = self._shown(compiled, compiled.graph.problems)

    def _shown(self, compiled: Workspace | ManifestProject, problems: Iterable[Problem]) -> tuple[Problem, ...]:
        return tuple(redacted(problem, compiled.config) for problem in problems)

    def _open(
        self, *, write: bool = False, wait: float | None = None, must_exist: bool = False, config: Config | None = None
    ) -> Workspace:
        """Open a workspace. With `must_exist`, a DuckDB file that is missing reads as empty and is not created."""
        workspace = Workspace(
            config or self.options.load_config(), write=write, wait=wait, listener=self.options.listener
        )
        workspace.widen_pii = self.options.widen_pii
        workspace.engines.write &= workspace.engine.exists() or not must_exist
        return workspace

    @contextmanager
    def _compiled(
        self,
        *,
        write: bool = False,
        strict: bool = False,
        typed: bool = False,
        wait: float | None = 0,
        config: Config | None = None,
    ) -> Iterator[Workspace]:
        """Open and compile a workspace. By default it uses cached columns instead of waiting for a busy warehouse."""
        workspace = self._open(write=write, wait=wait, config=config)
        with workspace.engine.preconnect(write=write) if strict else nullcontext(), workspace:
            workspace.compile(strict=strict, typed=typed)
            self.problems = self._shown(workspace, workspace.graph.problems)
            yield workspace


def _selected(compiled: Workspace | ManifestProject, selection: Selection) -> list[str]:
    if isinstance(compiled, Workspace):
        return selected_nodes(compiled, selection)
    return compiled.selected(selection.selectors, selection.exclude)


def _instant(moment: Moment | None, timezone: str) -> datetime | None:
    """Convert a date, a time or its text to UTC. One without a zone is taken to be in `timezone`."""
    if moment is None:
        return None
    moment = moment if isinstance(moment, datetime) else datetime.fromisoformat(str(moment))
    return (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone))).astimezone(UTC)
