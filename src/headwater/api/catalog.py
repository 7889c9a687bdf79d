"""The warehouse's tables, as the compiler asks about them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property

from headwater.api.access import Access
from headwater.engines.protocol import Column, ConnectionLostError, EngineError, Session
from headwater.errors import HeadwaterError, error
from headwater.lineage.values import Shape
from headwater.project.config import Source
from headwater.records import Inventory
from headwater.sql.names import Relation
from headwater.state.layout import SCHEMA


class WarehouseCatalog:
    """Unless it is `strict`, a warehouse that cannot be read is stood in for by what was read before."""

    def __init__(self, access: Access, remembered: dict[str, Shape], *, strict: bool) -> None:
        self._access = access
        self._remembered = remembered
        self._strict = strict
        self._trouble: str | None = None
        self._shapes: dict[str, Shape | None] = {}
        self.default_schema = access.engine.traits.default_schema

    @property
    def database(self) -> str:
        # A connection need not say which database it leads to.
        return self._access.engine.database or (self._inventory and self._access.engine.database) or ""

    def shape(self, name: str) -> Shape | None:
        if name not in self._shapes:
            self._shapes[name] = self._recalled(
                name.lower(), lambda: self._table_shape(name), self._inventory is not None
            )
        return self._shapes[name]

    def file_shape(self, source: Source) -> Shape | None:
        from headwater.files.sources import files_stamp, read_source_sql

        engine, root = self._access.engine, self._access.config.root
        if not engine.traits.reads_files:
            hint = "load the files as a seed, or into a table"
            raise error(f"the connection `{engine.name}` cannot read the files of {source.name} in place", hint=hint)
        sql = read_source_sql(root, source)
        key, known = f"{engine.name}/{source.name}", f"{sql} {files_stamp(root, source)}"
        if (shape := self._remembered.get(key)) is None or shape.name != known:
            try:
                with engine.scratch_session() as session:
                    shape = self._remembered[key] = _shape(known, session.describe(f"SELECT * FROM {sql}"))
            except EngineError as failure:
                raise error(f"the files of {source.name} cannot be read: {failure.message}") from None
        return Shape(source.name, shape.columns, shape.types)

    def is_ours(self, name: str) -> bool:
        return name.lower() in self._published

    def names(self) -> Iterable[str]:
        objects = self._inventory.objects if self._inventory else ()
        return (str(relation) for relation in objects if not relation.schema.startswith(SCHEMA))

    def trouble(self) -> str | None:
        return self._trouble

    @cached_property
    def _inventory(self) -> Inventory | None:
        if not self._access.engine.exists():
            return None
        try:
            return self._access.place().inventory()
        except HeadwaterError as failure:
            if self._strict:
                raise
            self._trouble = failure.problems[0].message
            return None

    @cached_property
    def _published(self) -> set[str]:
        if self._inventory is None or not self._access.place().has_state:
            return set()
        state, inventory = self._access.place().state, self._inventory
        shown = (
            each.relation
            for each in state.publications.read().values()
            if each.relation and inventory.kind_of(each.relation) == each.kind
        )
        return {
            str(relation).lower() for relation in (*shown, *(store.relation for store in state.stores.read().values()))
        }

    def _recalled(self, name: str, read: Callable[[], Shape | None], can_read: bool) -> Shape | None:
        key = f"{self._access.engine.name}/{name}"
        if name.partition(".")[0] in self._access.engine.traits.system_schemas:
            return Shape(name, complete=False)
        if not can_read:
            return None if self._strict else self._remembered.get(key)
        if shape := read():
            self._remembered[key] = shape
        else:
            self._remembered.pop(key, None)
        return shape

    def _table_shape(self, name: str) -> Shape | None:
        relation = self._inventory.find(name) if self._inventory else None
        return _described(self._access.place().session, relation) if relation else None


def _described(session: Session, relation: Relation) -> Shape:
    try:
        return _shape(str(relation), session.columns(relation))
    except ConnectionLostError:
        raise
    except EngineError:
        # It exists but cannot be read, as a broken view or without a grant. The engine will say why to its readers.
        return Shape(str(relation), complete=False)


def _shape(name: str, columns: list[Column]) -> Shape:
    return Shape(name, tuple(column.name for column in columns), tuple(column.type for column in columns))
