"""One model on its way to becoming a node. It is parsed only if the cache cannot answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from headwater.compiler.parsing.adjust_lineage import with_written_keys
from headwater.compiler.parsing.outline import Outline, Translation
from headwater.compiler.parsing.unparsed import as_unparsed, assumed_warning, likely_tables
from headwater.digests import digest
from headwater.graph.graph import Bindings
from headwater.lineage.values import TableSchema
from headwater.project.model import Model
from headwater.records import Externals

if TYPE_CHECKING:
    from headwater.compiler.parsing.parse import ParsedModel


class ModelDefinition(Struct, frozen=True):
    """All that a node is made from, apart from its parents."""

    model: Model
    hooks: tuple[str, ...] = ()
    """`pre_sql`, then `post_sql`, rendered."""
    bindings: Bindings | None = None
    """Set when its table names were resolved before."""
    externals: Externals | None = None
    """None until they have been looked for."""
    calls: tuple[tuple[str, ...], ...] = ()
    """The names by which it calls the project's functions."""
    engine_dialect: str = ""
    """That of the connection where it runs."""
    text_key: str = ""
    """Covers all that its outline follows from."""

    def for_engine(self, dialect: str) -> ModelDefinition:
        """Return the definition with `engine_dialect` and `text_key` filled in."""
        model = self.model
        key = digest(
            (model.path, model.text, model.sql, model.incremental_sql, model.dialect, dialect, self.hooks),
            (model.function, self.calls),
            (model.settings.parse, model.settings.materialized == "script"),
            # What a hook may do on another day is read from its template and the macros that it calls.
            (model.settings.pre_sql, model.settings.post_sql, model.template, model.lookups if self.hooks else ()),
            (model.language, model.run_values, model.lines, model.incremental_lines, model.branches_on_time),
            [column.type for column in model.settings.columns.values()],
        )
        return replace(self, engine_dialect=dialect, text_key=key)


class ParentSchemas(Struct, frozen=True):
    """What a model is traced against."""

    schemas: tuple[tuple[tuple[str, ...], TableSchema], ...]
    """For each table name in it."""
    lenient: bool
    needs_text_digest: bool
    key: str


class CacheEntry(Struct, frozen=True):
    """What is cached of a model."""

    text_key: str
    outline: Outline
    link_key: str
    """Covers what the outline's names resolved to, and the columns of those tables."""
    translation: Translation


class ModelDraft:
    """One model while it is linked. It parses the model when the cache has no answer."""

    def __init__(
        self, definition: ModelDefinition, cached: CacheEntry | None, is_valid: Callable[[Model], bool] | None = None
    ) -> None:
        """`is_valid` asks the engine about a query that the parser refuses."""
        self.model = definition.model
        self._definition = definition
        self._key = definition.text_key
        self._parsed_model: ParsedModel | None = None
        if cached is None or cached.text_key != self._key:
            cached = CacheEntry(self._key, self._read().outline(), "", Translation())
        if cached.outline.assumed:
            self.model = as_unparsed(self.model)
        elif cached.outline.has_syntax_error and is_valid and is_valid(self.model):
            self.model, self._parsed_model = as_unparsed(self.model), None
            warning = assumed_warning(cached.outline.problems[0])
            outline = replace(self._read().outline(), assumed=warning, may_read=likely_tables(self.model))
            cached = CacheEntry(self._key, outline, "", Translation())
        self.known = cached
        """With an empty `link_key` until it has been traced."""
        self.outline = cached.outline

    def entry(self, parent_schemas: ParentSchemas) -> CacheEntry:
        """Return the model's cache entry for these parents, tracing it if they have changed."""
        # A worker process cannot ask the engine, so its entry may hold a syntax error that has since been lifted.
        if self.known.link_key == parent_schemas.key and self.known.outline.assumed == self.outline.assumed:
            return self.known
        outline, translation = self.outline, Translation()
        if not outline.problems:
            translation = self._read().translation(dict(parent_schemas.schemas), lenient=parent_schemas.lenient)
        if outline.assumed:
            translation = replace(translation, problems=(outline.assumed, *translation.problems))
        if self.model.environment_variables:
            trace, text = translation.trace, self.model.text
            written = {name: with_written_keys(each, text) for name, each in translation.written.items()}
            translation = replace(translation, trace=trace and with_written_keys(trace, text), written=written)
        is_vouched_for = translation.trace and not (translation.problems or translation.hooks)
        if not is_vouched_for or self.model.branches_on_time or parent_schemas.needs_text_digest:
            from headwater.compiler.parsing.parse import text_digest

            translation = replace(translation, text_digest=text_digest(self.model))
        self.forget_trees()
        return CacheEntry(self._key, outline, parent_schemas.key, translation)

    def forget_trees(self) -> None:
        self._parsed_model = None

    def _read(self) -> ParsedModel:
        from headwater.compiler.parsing.parse import ParsedModel

        self._parsed_model = self._parsed_model or ParsedModel(
            self.model, self._definition.hooks, self._definition.engine_dialect, self._definition.calls
        )
        return self._parsed_model
