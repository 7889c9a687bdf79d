"""A project's files to its Graph.

The steps are: load the models, settle what their table names mean (`names.py`), link them parents first while tracing
each against its parents' columns (`link.py`), and then hold the graph against the rules in `rules/`. A model is parsed
only if the cache cannot answer for it (`drafts.py`).
"""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Collection, Container, Mapping
from functools import cache, cached_property, partial
from typing import Any

from msgspec.structs import replace

from headwater.compiler.asking import LateRenderer, ProjectAsker, ProjectCatalog, rendered_with
from headwater.compiler.cache import Cache
from headwater.compiler.drafts import ModelDefinition
from headwater.compiler.externals import ExternalsFinder
from headwater.compiler.former_columns import with_former_columns
from headwater.compiler.hidden_flows import with_hidden_flows
from headwater.compiler.link import LeafNodeOf, Linker
from headwater.compiler.names import Catalog, TableNames, UnknownTableError
from headwater.compiler.rules.access import with_guards
from headwater.compiler.rules.checks import with_checks_resolved
from headwater.compiler.rules.schedules import schedule_problems
from headwater.compiler.rules.secret_columns import without_secret_column_names
from headwater.compiler.rules.secret_descriptions import without_secret_descriptions
from headwater.compiler.rules.view_depth import view_depth_problems
from headwater.compiler.seed_types import seeds_with_stored_types
from headwater.compiler.sources import source_node
from headwater.compiler.types.doubts import Doubts
from headwater.compiler.types.typer import CachedTypes, Typer
from headwater.compiler.workers.pool import Workers
from headwater.digests import digest
from headwater.errors import HeadwaterError, Problem, did_you_mean
from headwater.graph.graph import Graph, Node
from headwater.graph.tags import with_forbidden_tags
from headwater.lineage.values import QueryTrace
from headwater.project.asking import Question
from headwater.project.load import LoadElsewhere, disabled_models, load_models
from headwater.project.model import THIS, Model
from headwater.project.model_files.locate import count_queries
from headwater.project.model_files.positions import setting_position
from headwater.project.secrets.hide import with_secrets_noted
from headwater.project.settings.config import Config, Exposure, Source
from headwater.project.settings.samples import Sample
from headwater.project.templates.questions import Asker
from headwater.project.templates.render import PLACEHOLDER_NOW, RunValues, first_questions, render_hook
from headwater.sql.names import HOME

_QUERY = re.compile(r"\b(?:select|from)\b", re.IGNORECASE)


class Compiler:
    """Compiles one project for one engine. It reads `cache`, and leaves in it what the next compile can use."""

    def __init__(self, config: Config, catalog: ProjectCatalog, cache: Cache) -> None:
        self._config = config
        self._catalog = catalog
        self._cache = cache
        self.names = TableNames({}, config.sources, catalog)
        self._definitions: Mapping[str, ModelDefinition] = {}
        self._graph = Graph(nodes={})
        self._loaded: tuple[list[Model], list[Problem]] = [], []
        self._samples: dict[str, ModelDefinition] = {}
        self._renderings: dict[str, Model | None] = {}
        self._retyped: dict[str, Model] = {}
        """The seeds that keep stored types."""
        self.typer = self._typer(cache.types, {})
        """Gives the types of the graph that was compiled last."""

    def compile(self) -> Graph:
        """Compile the project. A fault in a model never raises: the graph holds it as a problem."""
        with Workers() as workers:
            if not self._cache.models:
                workers.start(count_queries(self._config.root))
            self._loaded = self._load(elsewhere=workers.load)
            models = {model.name: model for model in self._loaded[0]}
            self._retyped = seeds_with_stored_types(models, self._catalog, self._cache)
            return self._compile_loaded(workers)

    def with_renderings(self, renderings: Mapping[str, Model | None]) -> Graph:
        """Compile the files as they were loaded, with what some templates have come to. None asks for a stand-in."""
        self._renderings.update(renderings)
        with Workers() as workers:
            return self._compile_loaded(workers)

    def with_sample(self, sample: Sample) -> Graph:
        """Compile again, with a model in the place of each source and seed that the sample cuts down."""
        from headwater.compiler.samples.models import sample_models

        self._samples = sample_models(self._graph, sample, self._catalog)
        return self.with_renderings({})

    def with_seeds_anew(self, names: Container[str]) -> Graph | None:
        """Compile again, so that these seeds keep no stored type. None if that changes nothing."""
        before = self._retyped
        self._retyped = {name: model for name, model in before.items() if name not in names}
        return self.with_renderings({}) if len(self._retyped) < len(before) else None

    @property
    def has_renderings(self) -> bool:
        return bool(self._renderings)

    def asker(self, model: Model) -> ProjectAsker:
        """Return what answers for the columns of the graph that was compiled last."""
        return self._renderer.asker(model, self._linked)

    def rendered(
        self, name: str, warehouse: Asker, asked: dict[str, None], waiting: Container[str]
    ) -> tuple[Model, Mapping[Question, Any]]:
        """Render a model with the warehouse's help, and return the answers too.

        `asked` gains the nodes that it asks about. The columns of those that are `waiting` are not to be trusted.
        """
        model = self._definitions[name].model
        asker = self.asker(model)
        asker.asked, asker.waiting = asked, waiting
        questions = first_questions(model, asker, warehouse)
        return rendered_with(model, self._config, questions, asked), questions.answers

    def _compile_loaded(self, workers: Workers) -> Graph:
        loaded, problems = self._loaded[0], list(self._loaded[1])
        linker = self._prepare(loaded, problems)
        linker.link_in_parallel(workers)
        for name in (*self._definitions, *self._config.sources):
            linker.link(name)
        # One file of a dbt project may hold several snapshots or hooks.
        by_name = self._config.is_dbt_project
        models = {model.name if by_name else model.path: model for model in loaded if not model.broken}
        self._cache.models = models | self._renderer.to_cache
        # The readers of a sample are traced against other tables than the next compile will have.
        self._cache.entries = self._cache.entries if self._samples else linker.entries
        exposures = self._exposures(linker, problems)
        nodes = linker.in_order()
        self._graph = self._with_data_rules(self._with_checks(nodes, exposures, nodes, problems))
        if self._samples:
            from headwater.compiler.samples.checks import without_false_failures

            self._graph = without_false_failures(self._graph, [each.model.name for each in self._samples.values()])
        return self._graph

    def _load(
        self, only: Collection[str] | None = None, elsewhere: LoadElsewhere | None = None
    ) -> tuple[list[Model], list[Problem]]:
        config, dialect = self._config, self._config.dialect or self._catalog.dialect(HOME)
        loaded, problems = load_models(config, dialect, self._cache.models, only, elsewhere)
        return with_secrets_noted(loaded, config), problems

    def _prepare(self, loaded: list[Model], problems: list[Problem]) -> Linker:
        """Settle the project's names, and return a linker for the loaded models."""
        config = self._config
        models = {model.name: model for model in loaded} | self._retyped
        problems += _sources_named_like_models(config, models) + _former_names_in_use(models)
        definitions = {name: model_definition(model, config, problems) for name, model in sorted(models.items())}
        problems += _unusable_sites(definitions, self._catalog, config)
        samples = {each.model.name: each for each in self._samples.values()}
        definitions |= samples
        everyone = models | {
            name: each.model for name, each in definitions.items() if each.model.broken or name in samples
        }
        self.names = TableNames(everyone, config.sources, self._catalog, cache(lambda: disabled_models(config)))
        self.names.instead = {table: each.model.name for table, each in self._samples.items()}
        self._definitions = definitions

        def source(name: str, scripts: Mapping[str, QueryTrace | None]) -> Node:
            return source_node(config.sources.get(name) or Source(name), self._catalog, scripts, linker.nodes)

        self._renderer = LateRenderer(
            config, self.names, self._catalog, everyone, self._cache.models, self._renderings, self.with_externals
        )
        linker = self._linked = self._linker(definitions, source, self._cache.types, self._renderer)
        assert linker.typer is not None
        self.typer = linker.typer
        return linker

    def _exposures(self, linker: Linker, problems: list[Problem]) -> tuple[Exposure, ...]:
        return tuple(self._exposure(exposure, linker, problems) for exposure in self._config.exposures.values())

    def _with_checks(
        self, nodes: dict[str, Node], exposures: tuple[Exposure, ...], linked: Collection[str], problems: list[Problem]
    ) -> Graph:
        """Make the graph: hand each problem to its node, and bind the checks of the nodes that were just linked."""
        config = self._config
        nodes = nodes | without_secret_descriptions({name: nodes[name] for name in linked}, config)
        problems += self._layout_problems(Graph(nodes=nodes))
        for problem in problems:
            if problem.model in nodes:
                nodes[problem.model] = replace(nodes[problem.model], problems=(*nodes[problem.model].problems, problem))
        unowned = tuple(problem for problem in problems if problem.model not in nodes)
        graph = Graph(nodes=nodes, exposures=exposures, project_problems=unowned)
        return with_checks_resolved(graph, config, self.names, self._cache, linked)

    def _layout_problems(self, graph: Graph) -> list[Problem]:
        """Return what is wrong with which model reads which: cycles of schedules, deep views, and calls of macros."""
        problems = [*schedule_problems(graph, self._config), *view_depth_problems(graph, self._catalog.dialect)]
        models = (node.model for node in graph.nodes.values() if node.model and node.model.dialect == "duckdb")
        # Only a body with a query has names of its own, and this rule needs the parser even on a warm run.
        if any(each.function and _QUERY.search(each.sql, each.function.body[0]) for each in models):
            from headwater.compiler.rules.captured_arguments import captured_argument_problems

            problems += captured_argument_problems(graph)
        return problems

    def _with_data_rules(self, graph: Graph) -> Graph:
        """Follow policies and tags through the graph, with an error wherever they forbid what a model shows."""
        config, graph = self._config, with_hidden_flows(graph, self._externals.calls)
        return with_forbidden_tags(with_guards(graph, config, self._catalog, self._cache), config)

    @cached_property
    def _externals(self) -> ExternalsFinder:
        return ExternalsFinder(self._config, self._catalog, self.names, self._definitions)

    def with_externals(self, definition: ModelDefinition, environment: str | None = None) -> ModelDefinition:
        """Return the definition with its externals as they are today, in this environment or another."""
        return self._externals.completed(definition, environment or self._config.environment)

    def relink(self, definitions: Mapping[str, ModelDefinition], fixed: Mapping[str, Node]) -> Graph:
        """Link these definitions into a graph, over tables that stay as they are."""

        def leaf(name: str, scripts: Mapping[str, QueryTrace | None]) -> Node:
            return replace(fixed.get(name) or source_node(Source(name), self._catalog, {}), parents=tuple(scripts))

        linker = self._linker(definitions, leaf, ChainMap({}, self._cache.types))
        if linker.typer and any(linker.is_translated(definition.model) for definition in definitions.values()):
            kept = [name for name in fixed if name not in definitions and name in self._graph.nodes]
            self.typer.work_out(kept)
            linker.typer.known.update({name: self.typer.known[name] for name in kept})
        for name in definitions:
            linker.link(name)
        self._catalog.dismiss_judges()
        return Graph(nodes=without_secret_descriptions(linker.nodes, self._config))

    def _linker(
        self,
        definitions: Mapping[str, ModelDefinition],
        leaf: LeafNodeOf,
        types: CachedTypes,
        renderer: LateRenderer | None = None,
    ) -> Linker:
        lenient = self._config.rules.get("unknown_column") == "warn"
        completed = {name: self.with_externals(definition) for name, definition in definitions.items()}
        hide_secrets = partial(without_secret_column_names, config=self._config)
        return Linker(
            completed,
            self.names,
            leaf,
            self._cache.entries,
            lenient=lenient,
            hide_secrets=hide_secrets,
            as_stored=partial(with_former_columns, config=self._config, catalog=self._catalog, models=self._loaded[0]),
            typer=partial(self._typer, types),
            renderer=renderer,
            models_behind=self._externals.models_behind,
        )

    def _typer(self, cached: CachedTypes, nodes: Mapping[str, Node]) -> Typer:
        return Typer(self._config, self._catalog, nodes, cached, Doubts(self._definitions.values()))

    def _exposure(self, exposure: Exposure, linker: Linker, problems: list[Problem]) -> Exposure:
        reads = []
        for name in exposure.reads:
            try:
                reads.append(self._table_or_column(name, linker))
            except UnknownTableError as failure:
                message = f"the exposure {exposure.name} cannot read `{name}`: {failure.message}"
                problems.append(Problem(message, exposure.position, failure.hint, model=failure.table or exposure.name))
        return replace(exposure, reads=tuple(reads))

    def _table_or_column(self, name: str, linker: Linker) -> str:
        parts = tuple(name.split("."))
        try:
            linker.link(table := self.names.resolve(parts[:2]))
            rest = parts[2:]
        except UnknownTableError as failure:
            if len(parts) != 2:
                raise
            try:
                linker.link(table := self.names.resolve(parts[:1]))
            except UnknownTableError:
                raise failure from None
            rest = parts[1:]
        node, wanted = linker.nodes[table], ".".join(rest)
        if wanted and (column := node.column(wanted)):
            return f"{table}.{column.name}"
        if wanted and not node.column("*"):
            hint = did_you_mean(wanted, (column.name for column in node.columns))
            raise UnknownTableError(
                f"{table} has no column `{wanted}`", hint or "take it out of the exposure's `reads`", table
            )
        return table


def model_definition(model: Model, config: Config, problems: list[Problem]) -> ModelDefinition:
    """Return a loaded model with its hooks rendered. If they cannot be, it is broken, and `problems` gains why."""
    if model.language == "python" and not model.broken:
        model = with_imports(_with_context(model, config), config)
    hooks = (*model.settings.pre_sql, *model.settings.post_sql)
    if not hooks or model.broken:
        return ModelDefinition(model)

    def both_ways(hook: str) -> str:
        later = RunValues(THIS, PLACEHOLDER_NOW, True, PLACEHOLDER_NOW, PLACEHOLDER_NOW)
        rendered = render_hook(hook, model, config, None)
        return f"{rendered}\n;{render_hook(hook, model, config, later)}" if "is_incremental" in hook else rendered

    try:
        return ModelDefinition(model, tuple(map(both_ways, hooks)))
    except HeadwaterError as failure:
        problems += [replace(problem, model=model.name) for problem in failure.problems]
        return ModelDefinition(replace(model, broken=True))


def _unusable_sites(definitions: dict[str, ModelDefinition], catalog: Catalog, config: Config) -> list[Problem]:
    """Report the models whose `database` cannot be used, and mark them as broken."""
    problems = []
    for name, model in ((name, definition.model) for name, definition in definitions.items()):
        settings = model.settings
        try:
            if settings.database:
                catalog.site(settings.sink or settings.connection, settings.database)
        except HeadwaterError as failure:
            position = setting_position(model, "database", config=config)
            problems.append(replace(failure.problems[0], position=position, model=name))
            definitions[name] = ModelDefinition(replace(model, broken=True))
    return problems


def _with_context(model: Model, config: Config) -> Model:
    """Add what a Python model's context offers to its digest. Which variables it reads cannot be known."""
    mentioned = set(re.findall(r"\.\s*(env|now)\b", model.text))
    seen = digest(model.file_digest, repr(config.variables), "env" in mentioned and config.environment)
    return replace(model, file_digest=seen, run_values=("clock",) if "now" in mentioned else ())


def with_imports(model: Model, config: Config) -> Model:
    """Add the project's modules that a Python model imports to its digest."""
    from headwater.project.model_files.python_models import imported_code

    imported = imported_code(config.root, model.text)
    return replace(model, file_digest=digest(model.file_digest, imported)) if imported else model


def _former_names_in_use(models: Mapping[str, Model]) -> list[Problem]:
    """Report each `renamed_from` that another model has or claims, since two models must never write one table."""
    renamed = [model for model in models.values() if model.former_name]
    claims = {name.lower(): name for name in models} if renamed else {}
    return [
        Problem(
            f"{model.name} cannot take over the history of {model.former_name}, as {owner} has that",
            setting_position(model, "renamed_from"),
            "remove `renamed_from`; it is needed only until the move is done",
            model=model.name,
        )
        for model in renamed
        if (owner := claims.setdefault(str(model.former_name).lower(), model.name)) != model.name
    ]


def _sources_named_like_models(config: Config, models: Mapping[str, Model]) -> list[Problem]:
    by_folded = {name.lower(): model for name, model in models.items()} if config.sources else {}
    return [
        Problem(f"the source {name} has the name of {model.path}", source.position, "rename or remove one of them")
        for name, source in config.sources.items()
        if (model := by_folded.get(name.lower()))
    ]
