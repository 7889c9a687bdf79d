"""One model on its way to becoming a node. It is parsed only if the cache cannot answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from headwater.compiler.cache import Entry
from headwater.compiler.graph import Bindings
from headwater.compiler.outline import Translation
from headwater.digests import digest
from headwater.lineage.values import Shape
from headwater.project.model import Model

if TYPE_CHECKING:
    from headwater.compiler.reading import Reading


class Definition(Struct, frozen=True):
    """All that a node is made from, apart from its parents."""

    model: Model
    hooks: tuple[str, ...] = ()
    """`pre_sql`, then `post_sql`, rendered."""
    bindings: Bindings | None = None
    """Set when its table names were resolved before."""


class Draft:
    def __init__(self, definition: Definition, engine_dialect: str, cached: Entry | None) -> None:
        model = definition.model
        self.model = model
        self._definition = definition
        self._engine_dialect = engine_dialect
        self._key = digest(
            (model.path, model.text, model.sql, model.incremental_sql, model.dialect, engine_dialect, definition.hooks),
            (model.settings.parse, model.settings.materialized == "script", len(model.settings.pre_sql)),
        )
        self._cached = cached if cached and cached.text_key == self._key else None
        self._reading: Reading | None = None
        self.outline = self._cached.outline if self._cached else self._read().outline()

    def entry(self, shapes: Mapping[tuple[str, ...], Shape], shape_keys: list[str], *, lenient: bool) -> Entry:
        """The model traced against the shapes of the tables that it names."""
        link_key = digest(list(shapes), shape_keys, lenient)
        if self._cached and self._cached.link_key == link_key:
            return self._cached
        outline, translation = self.outline, Translation()
        if not outline.problems:
            translation = self._read().translation(shapes, lenient=lenient)
        if translation.trace is None or translation.problems or translation.hooks:
            from headwater.compiler.reading import text_digest

            outline = replace(outline, text_digest=text_digest(self.model))
        self._reading = None
        return Entry(self._key, outline, link_key, translation)

    def _read(self) -> Reading:
        from headwater.compiler.reading import Reading

        self._reading = self._reading or Reading(self.model, self._definition.hooks, self._engine_dialect)
        return self._reading
