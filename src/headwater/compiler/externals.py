"""Works out what decides a model's rows besides its file and the tables that it names."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from headwater.compiler.drafts import ModelDefinition
from headwater.compiler.function_calls import FunctionCalls
from headwater.compiler.names import Catalog, TableNames
from headwater.digests import digest
from headwater.graph.graph import reachable
from headwater.project.model import Model
from headwater.project.settings.config import Config
from headwater.records import Externals
from headwater.sql.effects.volatile_functions import is_clock_string, mentions_chance, mentions_clock
from headwater.sql.names import Site
from headwater.sql.tokens.calls import Parts, is_function
from headwater.sql.tokens.word_scan import scan


class ExternalsFinder:
    """Finds the functions, settings and files that models depend on."""

    def __init__(
        self, config: Config, catalog: Catalog, names: TableNames, project: Mapping[str, ModelDefinition]
    ) -> None:
        self._config = config
        self._catalog = catalog
        self._names = names
        self._settings: dict[tuple[Site, Site], str] = {}
        self._project = project
        self._behind: dict[str, list[str]] = {}
        self.calls = FunctionCalls(project, names, catalog)

    def models_behind(self, table: str) -> list[str]:
        """Return the models and functions that a source reads if it is a view, itself or through other views."""

        def read_by(name: str) -> set[str]:
            is_file = (source := self._config.sources.get(name)) is not None and source.path
            return set() if name in self._project or is_file else self.calls.read_by_view(name)[0]

        if table in self._project:
            return []
        if table not in self._behind:
            self._behind[table] = sorted(reachable([table], read_by) & self._project.keys())
        return self._behind[table]

    def completed(self, definition: ModelDefinition, environment: str) -> ModelDefinition:
        """Return the definition with today's externals, unless it has some. The linker adds the translation."""
        model = definition.model
        if model.language == "sql" and (self._names.functions or definition.bindings):
            definition = replace(definition, calls=self._functions_called(definition))
        if model.broken or model.language == "seed" or definition.externals is not None:
            return definition
        if model.language == "python":
            from headwater.project.model_files.python_inputs import python_inputs

            inputs = python_inputs(self._config.root, model)
            found = self.calls.of(definition, (*inputs.queries, *definition.hooks))
            found = replace(
                found, unseen=inputs.unseen or found.unseen, environment=environment * inputs.reads_environment
            )
        else:
            # A branch that only a real date takes is in no rendering.
            texts = (model.sql, model.incremental_sql or "", model.text * model.branches_on_time, *definition.hooks)
            defaults = model.function.defaults if model.function else ""
            found = self.calls.of(definition, (*texts, defaults))
            found = _with_defaults(found, defaults, model.dialect) if defaults else found
            found = _with_body(found, model) if model.function and not model.function.is_traced else found
        connection = self._connection(self._names.sites(model))
        return replace(definition, externals=replace(found, connection=connection) if connection else found)

    def _functions_called(self, definition: ModelDefinition) -> tuple[Parts, ...]:
        if definition.bindings is not None:
            return tuple(sorted(parts for parts, _ in definition.bindings if is_function(parts)))
        model = definition.model
        defaults = model.function.defaults if model.function else ""
        sql = "\n;\n".join((model.sql, model.incremental_sql or "", defaults, *definition.hooks))
        return tuple(sorted(self._names.functions_called(sql, model)))

    def _connection(self, sites: tuple[Site, Site]) -> str:
        if sites not in self._settings:
            connections = dict.fromkeys(Site(site.connection) for site in sites)
            settings = [sorted(found.items()) for site in connections if (found := self._catalog.settings(site))]
            self._settings[sites] = digest(settings) if settings else ""
        return self._settings[sites]


def _with_defaults(found: Externals, defaults: str, dialect: str) -> Externals:
    """Add what the defaults of a function's parameters do, which its lineage does not hold."""
    words = scan(defaults, dialect)
    if mentions_clock(defaults, words) or any(map(is_clock_string, words.strings)):
        return replace(found, volatile=True, unseen="has a default that reads the clock")
    return replace(found, volatile=True) if mentions_chance(words) else found


def _with_body(found: Externals, model: Model) -> Externals:
    """Add what is unknown about a function that is not one query."""
    function = model.function
    assert function is not None
    if function.language in ("sql", "plpgsql"):
        words = scan(model.sql, model.dialect)
        if "execute" not in words.bare and ("execute",) not in words.calls:
            return found
        return replace(found, volatile=True, reads_any_table=True, unseen="builds its SQL when it runs")
    if function.says("immutable|(?<!not )deterministic"):
        return found
    return replace(found, volatile=True, unseen=f"is written in {function.language}, and not declared IMMUTABLE")
