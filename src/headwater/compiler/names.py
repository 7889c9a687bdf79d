"""What a table's name in a model means: a model, a seed or a source."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Protocol

from headwater.errors import did_you_mean
from headwater.lineage.values import Shape
from headwater.project.config import Source
from headwater.project.model import Model


class Catalog(Protocol):
    """The tables outside the project. It is asked only about names that no model has."""

    @property
    def database(self) -> str: ...

    @property
    def default_schema(self) -> str: ...

    def shape(self, name: str) -> Shape | None:
        """The table of that dotted name, in any letter case, under its own spelling."""

    def file_shape(self, source: Source) -> Shape | None: ...

    def is_ours(self, name: str) -> bool:
        """Whether this project itself published it."""

    def names(self) -> Iterable[str]: ...

    def trouble(self) -> str | None:
        """Why the warehouse could not be asked, if it could not."""


class UnknownTableError(Exception):
    def __init__(self, message: str, hint: str | None, table: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.table = table
        """Set when the table is known and only a column of it is not."""


class Names:
    def __init__(
        self,
        models: Mapping[str, Model],
        sources: Collection[str],
        catalog: Catalog,
        disabled: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        self._models = models
        self._catalog = catalog
        self._disabled = disabled
        self._full = {name.lower(): name for name in (*sources, *models)}
        self._bare: dict[str, list[str]] = {}
        for name in self._full.values():
            table = models[name].table if name in models else name.partition(".")[2]
            self._bare.setdefault(table.lower(), []).append(name)

    def resolve(self, parts: tuple[str, ...], reader: Model | None = None) -> str:
        """The name of the node that `parts` means inside `reader`."""
        parts = self._within_database(parts)
        written = ".".join(parts)
        found = self._bare_name(written, reader) if len(parts) == 1 else self._full.get(written.lower())
        return found or self._outside(parts, reader)

    def _within_database(self, parts: tuple[str, ...]) -> tuple[str, ...]:
        if len(parts) > 2 and parts[0].lower() == self._catalog.database.lower():
            return parts[1:]
        return parts

    def _bare_name(self, table: str, reader: Model | None) -> str | None:
        candidates = [name for name in self._bare.get(table.lower(), ()) if not reader or name != reader.name]
        neighbour = self._full.get(f"{reader.schema}.{table}".lower()) if reader else None
        if neighbour in candidates and neighbour in self._models:
            return neighbour
        if len(candidates) > 1:
            options = " or ".join(f"`{name}`" for name in sorted(candidates))
            raise UnknownTableError(f"the name `{table}` is ambiguous", f"write {options}")
        return next(iter(candidates), None)

    def _outside(self, parts: tuple[str, ...], reader: Model | None) -> str:
        catalog, written = self._catalog, ".".join(parts)
        name = f"{catalog.default_schema}.{written}" if len(parts) == 1 else written
        shape = None if reader and name.lower() == reader.name.lower() else catalog.shape(name)
        if not shape and len(parts) == 1 and written.startswith("pg_"):
            shape = catalog.shape(f"pg_catalog.{written}")
        if shape and not catalog.is_ours(shape.name):
            return shape.name
        if not shape and len(parts) == 2 and parts[0].lower() == catalog.database.lower():
            return self.resolve((catalog.default_schema, parts[1]), reader)
        if any(f".{each}".lower().endswith(f".{written}".lower()) for each in self._disabled()):
            raise UnknownTableError(
                f"the model `{written}` is disabled", "remove its `enabled: false`, or stop reading it"
            )
        known = [*self._full.values(), *(each for each in catalog.names() if not catalog.is_ours(each))]
        hint = self._nearest(written, [each for each in known if not reader or each != reader.name])
        if shape:
            message = f"`{written}` was published for a model that is no longer in the project"
            raise UnknownTableError(message, hint or "bring the model back, or stop reading it")
        advice = "declare it under `sources` in headwater.yml"
        trouble = catalog.trouble()
        raise UnknownTableError(
            f"there is no model, seed or source named `{written}`",
            hint
            or (f"{advice}; the warehouse could not be read ({trouble})" if trouble else f"create it, or {advice}"),
        )

    @staticmethod
    def _nearest(written: str, known: list[str]) -> str | None:
        if "." in written:
            return did_you_mean(written, known)
        return did_you_mean(written, (name.partition(".")[2] for name in known))
