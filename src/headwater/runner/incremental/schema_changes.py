"""Fits a stored table to the columns that come in, as `on_schema_change` says.

A new column is added. Where the types differ, the stored column is widened if one type holds both. Otherwise the
incoming values are cast to the stored type, after a look that no value would change by that.
"""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from headwater.engines.protocol import Column, ConnectionLostError, EngineError, Session
from headwater.planner.incremental.losses import ALLOW_LOSS, ALLOW_OTHER_COLUMNS
from headwater.planner.incremental.renames import undeclared_rename
from headwater.records import BOOKKEEPING, Store
from headwater.runner.incremental.column_renames import twins
from headwater.runner.incremental.target import WriteTarget
from headwater.sql.columns import ColumnMap, by_name, spellings
from headwater.sql.names import Relation, among
from headwater.sql.types import LONG_SCALE, family, holds, places, widened


def stored_types(session: Session, table: Relation) -> dict[str, str]:
    """Return a table's columns with their types, without those that `scd2` keeps for itself."""
    return {column.name: column.type for column in session.columns(table) if column.name not in BOOKKEEPING}


class SchemaChange:
    """The difference between a store's columns and those of the staged rows."""

    def __init__(
        self,
        target: WriteTarget,
        store: Store,
        stage: str,
        declared: ColumnMap[str],
        ours: frozenset[Relation],
        alterable: Callable[[], Relation],
    ) -> None:
        """`declared` are the columns that have a `type`. `ours` are the views that may be remade over the table.

        `alterable` gives the table to alter, which may be a clone that is made only then.
        """
        session, write = target.session, target.settings.write
        self._target = target
        self._session = session
        self._store = store
        self._stage = stage
        self._declared = declared
        self._ours = ours
        self._alterable = alterable
        self._incoming = by_name(session.describe(f"SELECT * FROM {stage}"))
        dates = spellings((write.valid_from, write.valid_to) if write.strategy == "scd2" else ())
        for name in (name for name in dates if name in self._incoming):
            hint = "rename it, or set `valid_from` and `valid_to`"
            raise target.errors.at(f"`scd2` keeps the column `{name.lower()}` itself", "write", hint=hint)
        types = stored_types(session, store.relation)
        self._stored = by_name(Column(name, type_) for name, type_ in types.items() if name not in dates)
        self._copies = {
            twin: column
            for column in self._incoming.values()
            for twin in twins(store.renamed, self._stored.spelling(column.name) or "")
            if twin not in self._incoming
        }
        """The stored columns that get an incoming one's values under its earlier or later name."""

    def dropped_columns(self, planned: tuple[str, ...]) -> tuple[str, ...]:
        """Return the columns that readers are no longer to see. Raises if `on_schema_change` forbids the change."""
        target = self._target
        policy, may_lose_data = target.settings.on_schema_change, target.work.may_lose_data
        accounted = {*planned, *self._copies}
        missing = [name for name in self._stored if name not in self._incoming and name not in accounted]
        new = [name for name in self._incoming if name not in self._stored]
        leaving = [name for name in missing if name in (self._store.written_columns or self._store.types)]
        # Where lineage knows the columns, the planner has looked for a rename.
        if target.node.column("*") and leaving and new and not may_lose_data:
            message, hint = undeclared_rename(leaving, new)
            raise target.errors.at(f"it {message}", hint=hint)
        if policy == "all" and missing and not may_lose_data:
            raise target.errors.at(f"it would drop the column `{missing[0]}`", "on_schema_change", hint=ALLOW_LOSS)
        if policy in ("none", "widen") and (differences := self._differences(missing, in_types=policy == "none")):
            message = f"its columns differ from the stored ones: {'; '.join(differences)}"
            raise target.errors.at(message, "on_schema_change", hint=ALLOW_OTHER_COLUMNS)
        return tuple(name for name in (*planned, *(missing if policy == "all" else ())) if name not in self._incoming)

    def _differences(self, missing: list[str], *, in_types: bool) -> list[str]:
        differences = [f"`{name}` is missing" for name in missing]
        for name, column in self._incoming.items():
            if (stored := self._stored.get(name)) is None:
                differences.append(f"`{name}` is new")
            elif in_types and stored.type != column.type:
                differences.append(f"`{name}` is {column.type}, and is stored as {stored.type}")
        return differences

    def apply(self, *, has_rows: bool) -> dict[str, str]:
        """Alter the table. Returns each stored column that comes in, with the expression for it over the stage.

        Without rows, only what readers need is done now; a type widens when the values arrive.
        """
        session, work, values = self._session, self._target.work, {}
        for name, column in (*self._incoming.items(), *self._copies.items()):
            stored, value = self._stored.get(name, column), session.quote(column.name)
            if name not in self._stored:
                session.add_column(self._to_alter(), column)
            elif has_rows and self._starts_afresh(stored.name):
                session.update(self._to_alter(), {stored.name: "NULL"}, "true")
            is_code = family(stored.type) in ("integer", "decimal", "time")
            if work.follows_sources and is_code and holds(column.type, "text"):
                # A source's codes have become text, which holds the stored ones too.
                self._retype(stored.name, column.type, using=session.quote(stored.name))
            elif stored.type != column.type and (has_rows or (name in self._declared and work.may_lose_data)):
                value = self._reconciled(stored, column)
            values[stored.name] = value
        return values

    def _to_alter(self) -> Relation:
        self._store = replace(self._store, relation=self._alterable())
        return self._store.relation

    def _starts_afresh(self, name: str) -> bool:
        """Whether a column was dropped before. One that a rollback shows again, or that was only renamed, was not."""
        store = self._store
        return name in store.dropped and name not in self._target.work.shown_columns and not twins(store.renamed, name)

    def _reconciled(self, stored: Column, incoming: Column) -> str:
        """Settle on one type for a column, and return the incoming value in it."""
        session, is_declared = self._session, stored.name in self._declared
        value, name = session.quote(incoming.name), session.quote(stored.name)
        table = session.qualify(self._store.relation)
        if not is_declared and not self._has_values(self._stage, value):
            # A bare NULL has whatever type the engine gives it, which says nothing.
            return f"CAST(NULL AS {stored.type})"
        if not holds(stored.type, incoming.type) and not self._has_values(f"{table} AS headwater_stored", name):
            self._retype(stored.name, incoming.type, using="NULL")
            return value

        type_ = incoming.type if is_declared else _common_type(stored.type, incoming.type)
        if type_ != stored.type:
            if not holds(type_, stored.type) and not self._target.work.may_lose_data:
                lost = self._changed_by_cast(f"{table} AS headwater_stored", stored, type_)
                if holds(stored.type, type_) or lost is not None:
                    message = f"the stored `{stored.name}` would go from {stored.type} to {type_}{lost or ''}"
                    hint = "keep the type, or select the model and add --allow-destructive"
                    raise self._target.errors.at(message, "columns", hint=hint)
            self._retype(stored.name, type_, using=name)
        fits = holds(type_, incoming.type) or holds(type_, "text") or self._is_quotient_for_double(incoming, type_)
        if not fits and (lost := self._changed_by_cast(self._stage, incoming, type_)) is not None:
            message = f"`{stored.name}` is stored as {type_}, which cannot hold the new {incoming.type} values{lost}"
            hint = "cast them in the query, or give the column a `type` that holds both"
            raise self._target.errors.at(message, "columns", hint=hint)
        return f"CAST({value} AS {type_})"

    def _is_quotient_for_double(self, incoming: Column, stored: str) -> bool:
        """Whether a translation's decimal, whose places never end, goes into a column that began as a double."""
        is_long = family(incoming.type) == "decimal" and places(incoming.type) >= LONG_SCALE
        return self._target.work.is_translated and is_long and holds(stored, "double")

    def _has_values(self, rows: str, column: str) -> bool:
        return bool(self._session.query(f"SELECT 1 FROM {rows} WHERE {column} IS NOT NULL LIMIT 1").rows)

    def _retype(self, column: str, type_: str, *, using: str) -> None:
        table = self._to_alter()
        with self._session.altering(table, among(self._ours, table.site)):
            self._session.retype(table, Column(column, type_), using)

    def _changed_by_cast(self, rows: str, column: Column, type_: str) -> str | None:
        """Return text that shows values which would not come back the same from another type. None if all would."""
        session, errors, name = self._session, self._target.errors, self._session.quote(column.name)
        there_and_back = session.comparable(f"CAST(CAST({name} AS {type_}) AS {column.type})", column.type)
        differs = f"{there_and_back} IS DISTINCT FROM {session.comparable(name, column.type)}"
        try:
            sample = errors.sample(session, f"SELECT {name} FROM {rows} WHERE {differs}")
        except ConnectionLostError:
            raise
        except EngineError as failure:
            return "" if errors.is_private(column.name) else f": {failure.message}"
        return f"\n{sample}" if sample else None


def _common_type(stored: str, incoming: str) -> str:
    """Return the type that holds both. Failing that, a finer incoming number wins, and else the stored type stays."""
    is_exact = family(stored) in ("integer", "decimal")
    is_finer = is_exact and (family(incoming) == "float" or places(incoming) > places(stored))
    return widened(stored, incoming) or (incoming if is_finer else stored)
