"""Renders the templates that ask about tables, as the linker comes to them.

The compiler itself answers for columns, types and what exists. A query needs a run, so such a model gets its last
rendering: that of this run, else the published one, and before any a stand-in whose columns are unknown.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Protocol

from msgspec.structs import replace

from headwater.compiler.drafts import ModelDefinition
from headwater.compiler.names import Catalog, TableNames, UnknownTableError
from headwater.compiler.stored_code import restored
from headwater.compiler.types.judge import JudgingCatalog
from headwater.errors import HeadwaterError, Position, error
from headwater.graph.graph import Node
from headwater.lineage.values import TableSchema
from headwater.project.asking import Table
from headwater.project.model import Model
from headwater.project.secrets.hide import concealable, with_secrets_noted
from headwater.project.settings.config import Config
from headwater.project.templates.questions import Answer, AskError, Kind, NotYetError, Questions, answer_of
from headwater.project.templates.render import first_questions, with_sql
from headwater.project.templates.scope import scope_of
from headwater.records import Code
from headwater.sql.columns import ColumnMap

_RENDERED = "?rendered"
"""Follows a model's name in the cache's key for its rendering."""


class ProjectCatalog(JudgingCatalog, Protocol):
    """A catalog that knows the project's state too."""

    def published_code(self, model: str) -> Code | None:
        """Return the code that the environment shows for a model. Raises if the state cannot be read."""

    def shown_schema(self, model: Model) -> TableSchema | None:
        """Return the columns of the table under a model's name in this environment, or else in prod."""

    def has_column_policies(self, model: str) -> bool:
        """Tell whether what the environment shows for a model masks a column, or may."""

    def seed_types_to_keep(self, model: Model, stored: ColumnMap[str]) -> dict[str, str]:
        """Read a seed, and return each stored type that holds its column's values, though they read as another kind."""


class Tables(Protocol):
    """The nodes that a template may ask about. `node` and `typed_schema` may raise to say that one is not ready."""

    def model(self, name: str) -> Model | None: ...

    def node(self, name: str) -> Node: ...

    def typed_schema(self, name: str) -> TableSchema: ...

    def is_written_by_script(self, name: str) -> bool: ...


class ProjectAsker:
    """Answers one model's questions from the project's own compile."""

    def __init__(self, model: Model, config: Config, names: TableNames, catalog: Catalog, tables: Tables) -> None:
        self._model = model
        self._config = config
        self._names = names
        self._catalog = catalog
        self._tables = tables
        self.asked: dict[str, None] = {}
        """The nodes whose columns it was asked for."""
        self.waiting: Container[str] = ()
        """Those whose columns may still change in this run."""

    def columns(self, table: Table) -> tuple[str, ...] | None:
        # dbt's macros count on an empty list. Elsewhere a misspelt name would leave columns out in silence.
        if (name := self.existing(table, must_be_known=not self._config.dbt)) is None:
            return None
        self.asked[name] = None
        node = self._tables.node(name)
        if node.column("*") or node.former_columns != "none" or node.materialized == "script" or name in self.waiting:
            raise NotYetError
        return tuple(column.name for column in node.columns)

    def column_type(self, table: Table, column: str) -> str:
        if (name := self.existing(table)) is None:
            raise AskError(f"there is no table `{'.'.join(table)}`")
        self.asked[name] = None
        schema = self._tables.typed_schema(name)
        if name not in self.waiting and (
            found := ColumnMap(zip(schema.columns, schema.types, strict=False)).get(column)
        ):
            return found
        raise NotYetError

    def kind(self, table: Table) -> Kind | None:
        if (name := self.existing(table)) is None:
            return None
        if model := self._tables.model(name):
            return "view" if model.settings.materialized in ("view", "ephemeral") else "table"
        source = self._config.sources.get(name)
        return "table" if (source and source.path) or self._catalog.view_query(name) is None else "view"

    def query(self, sql: str) -> Answer:
        raise NotYetError

    def existing(self, table: Table, *, must_be_known: bool = False) -> str | None:
        """Return the node that a name means, unless there is none or it is a source that is only declared."""
        catalog = self._catalog
        try:
            name = self._names.resolve(table, self._model)
        except UnknownTableError as failure:
            if catalog.trouble():
                raise NotYetError from None
            if must_be_known:
                raise AskError(failure.message, failure.hint) from None
            return None
        source = self._config.sources.get(name)
        if source is None or source.path or self._tables.is_written_by_script(name) or catalog.table_schema(name):
            return name
        # With no warehouse to look at, a declaration has to do.
        is_unseen = catalog.trouble() or next(iter(catalog.names()), None) is None
        return name if is_unseen and source.columns and not source.has_more_columns else None


class LateRenderer:
    """Gives each model that asks its rendering, and renders it only if no earlier one still holds."""

    def __init__(
        self,
        config: Config,
        names: TableNames,
        catalog: ProjectCatalog,
        models: Mapping[str, Model],
        cached: Mapping[str, Model],
        given: Mapping[str, Model | None],
        with_externals: Callable[[ModelDefinition], ModelDefinition],
    ) -> None:
        """`given` are this run's renderings, by name. None asks for a stand-in."""
        self._config = config
        self._names = names
        self._catalog = catalog
        self._models = models
        self._cached = cached
        self._given = given
        self._with_externals = with_externals
        self.to_cache: dict[str, Model] = {}

    def asker(self, model: Model, tables: Tables) -> ProjectAsker:
        return ProjectAsker(model, self._config, self._names, self._catalog, tables)

    def likely_parents(self, model: Model) -> Iterator[str]:
        """Yield the nodes that a model may turn out to need, without rendering it."""
        earlier = self._given.get(model.name) or self._cached.get(model.name + _RENDERED)
        yield from earlier.asking.tables if earlier and earlier.asking else ()
        for table in filter(self._may_be_known, model.asking.mentions if model.asking else ()):
            with suppress(UnknownTableError):
                yield self._names.resolve(table, model)

    def guess(self, table: Table, model: Model, tables: Tables) -> str | None:
        """Return the node that a word in a template may mean."""
        with suppress(NotYetError):
            return self.asker(model, tables).existing(table) if self._may_be_known(table) else None
        return None

    def _may_be_known(self, table: Table) -> bool:
        """Tell a table's name from a CTE's or a column's, which is not worth a search of the warehouse."""
        return len(table) > 1 or table[0].lower() in self._bare_names

    @cached_property
    def _bare_names(self) -> set[str]:
        return {name.partition(".")[2].lower() for name in (*self._models, *self._config.sources)}

    def definition(self, loaded: ModelDefinition, tables: Tables) -> ModelDefinition:
        """Return a definition with its model rendered. Raises if the template fails."""
        return self._with_externals(replace(loaded, model=self._rendered(loaded.model, tables), externals=None))

    def _rendered(self, model: Model, tables: Tables) -> Model:
        """Return a loaded model, as far rendered as it can be."""
        asker = self.asker(model, tables)
        given, cached = self._given.get(model.name), self._cached.get(model.name + _RENDERED)
        if not (cached and cached.load_key and cached.load_key == model.load_key):
            cached = None
        if given and self._holds(given, model, asker):
            found = given
        elif cached and cached.asking and not cached.asking.needs_warehouse and self._holds(cached, model, asker):
            found = cached
        else:
            asker.asked = dict.fromkeys(given.asking.tables if given and given.asking else ())
            found = rendered_with(model, self._config, first_questions(model, asker), asker.asked)
            if found.asking and found.asking.is_awaited and model.name not in self._given:
                found = self._last_rendering(model, cached, asker) or found
        self.to_cache[model.name + _RENDERED] = found
        return found

    def _last_rendering(self, model: Model, cached: Model | None, asker: ProjectAsker) -> Model | None:
        try:
            code = self._catalog.published_code(model.name)
        except HeadwaterError:
            return cached if cached and self._holds(cached, model, asker) else None
        stored = restored(code, concealable(self._config)) if code and code.asking else None
        if code is None or stored is None:
            return None
        last = stored.model
        if cached and (cached.sql, cached.incremental_sql, cached.asking) == (
            last.sql,
            last.incremental_sql,
            code.asking,
        ):
            # It knows which line each piece of its SQL came from.
            last = cached
        else:
            rendered = ("sql", "incremental_sql", "run_values", "file_digest", "branches_on_time")
            last = replace(model, **{name: getattr(last, name) for name in rendered}, asking=code.asking)
            last = replace(last, environment_variables=_variables_read(last, self._config))
        return last if self._holds(last, model, asker) else None

    def _holds(self, earlier: Model, model: Model, asker: ProjectAsker) -> bool:
        """Tell whether a rendering is of this template, and the project would tell it the same today."""
        asking = earlier.asking
        if not (asking and model.asking) or asking.key != model.asking.key:
            return False
        if asking.looked_up != scope_of(self._config).digest_of(asking.lookups):
            return False
        for question, answer in asking.known:
            try:
                if answer_of(asker, question) != answer:
                    return False
            except NotYetError:
                if answer is not False:
                    return False
            except AskError:
                return False
        return all(self._is_there(name, model) for name in asking.tables)

    def _is_there(self, name: str, reader: Model) -> bool:
        try:
            return bool(self._names.resolve(tuple(name.split(".")), reader))
        except UnknownTableError:
            return False


def is_rendered_late(model: Model) -> bool:
    """Tell whether the linker has to render a loaded model again. One that only its job can render stays as it is."""
    asking = model.asking
    return asking is not None and not model.broken and (asking.is_rendered or not asking.in_job)


def rendered_with(model: Model, config: Config, questions: Questions, asked: Mapping[str, None]) -> Model:
    """Render a loaded model that asks. `asked` gains the nodes that its questions are about."""
    rendered, created = with_sql(model, scope_of(config), questions)
    if created and not (model.asking and model.asking.is_rendered):
        message = "a model that asks about tables cannot start with CREATE"
        raise error(message, Position(model.path), "leave only the query, and set `materialized` in the frontmatter")
    assert rendered.asking is not None
    rendered = replace(rendered, asking=replace(rendered.asking, tables=tuple(asked)))
    return with_secrets_noted([rendered], config)[0]


def _variables_read(model: Model, config: Config) -> tuple[str, ...]:
    """Return the environment variables that a stored rendering may hold."""
    names = set(with_secrets_noted([model], config)[0].environment_variables)
    for kind, _, name in (lookup.partition(":") for lookup in (model.asking.lookups if model.asking else ())):
        if kind == "env_var" and name in config.process_environment:
            names.add(name)
        elif kind == "var":
            names.update(config.variable_origins.get(name, ()))
    return tuple(sorted(names))
