"""The statements of an erasure: finding a person's rows, deleting them, and filling a table again."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct

from headwater.engines.in_place import InPlaceSession
from headwater.engines.protocol import PLAIN, Column, ConnectionLostError, EngineError, Session, TableLayout
from headwater.erasure.keys import Key
from headwater.errors import error
from headwater.runner.working_tables import WorkingCopy
from headwater.sql.access.rules import OPEN, Guard
from headwater.sql.names import Relation, site_of
from headwater.sql.types import family
from headwater.warehouse.warehouse import Warehouse

_NUMBER = re.compile(r"[+-]?[0-9]{1,38}(\.[0-9]{1,38})?")
_NUMERIC = ("integer", "decimal", "float")
_LONGEST_LIST = 1000


class Shape(Struct, frozen=True):
    """What a clone of a table has to keep."""

    layout: TableLayout = PLAIN
    guard: Guard = OPEN


class Owned(NamedTuple):
    """A column whose values have a known owner: in all rows, or in those where another column is not NULL."""

    table: Table
    column: str
    unless_null: str | None = None


class Table:
    """A table, a view or the SQL that reads files. Its columns are named in lower case."""

    def __init__(self, warehouse: Warehouse, location: Relation | str, shape: Shape | None = None) -> None:
        self.location = location
        self._warehouse = warehouse
        self._shape = shape or Shape()
        self.session = session = warehouse.engines.session(site_of(location))
        if isinstance(location, Relation):
            session.refresh(location)
        self.name = session.name_at(location)
        self.columns = {each.name.lower(): each for each in session.describe(f"SELECT * FROM {self.name} AS t")}

    def count(self, keys: Mapping[str, Key]) -> int:
        """Count the rows in which any of these columns has one of her values."""
        where = self._hers(keys)
        return int(self.session.scalar(f"SELECT count(*) FROM {self.name} AS t WHERE {where}")) if where else 0

    def values(self, column: str, keys: Mapping[str, Key], unless: Mapping[str, Key] = {}) -> set[str]:
        """Return what a column has, as text, in the rows that are hers by `keys` and not by `unless`."""
        if not (where := self._hers(keys)) or column not in self.columns:
            return set()
        return set(self.all_values(column, unless, where))

    def all_values(self, column: str, unless: Mapping[str, Key], where: str = "1 = 1") -> Iterator[str]:
        """Yield each value of a column once, as text, but for the rows that are hers by `unless`."""
        where += f" AND NOT COALESCE({hers}, FALSE)" if (hers := self._hers(unless)) else ""
        found = self.columns[column]
        query = f"SELECT DISTINCT {_comparable(self.session, found)} FROM {self.name} AS t WHERE {where}"
        is_number = family(found.type) in _NUMERIC
        for part in self.session.query_in_parts(query):
            values = (each for (each,) in part.rows if each is not None)
            yield from (_plain(Decimal(str(each))) if is_number else str(each) for each in values)

    def has_keyless_rows(self, keys: Collection[str], columns: Collection[str]) -> bool:
        """Tell whether a row has none of the keys, but a value in one of these columns."""
        names = {name: f"t.{self.session.quote(each.name)}" for name, each in self.columns.items()}
        filled = " OR ".join(f"{names[name]} IS NOT NULL" for name in sorted(columns) if name not in keys)
        keyless = " AND ".join(f"{names[name]} IS NULL" for name in keys)
        query = f"SELECT 1 AS one FROM {self.name} AS t WHERE {keyless} AND ({filled}) LIMIT 1"
        return bool(filled and self.session.query(query).rows)

    def has_unowned(self, column: str, others: Iterable[Owned]) -> bool:
        """Tell whether a column has a value that none of these columns of other tables has."""

        def values(each: Owned, is_owned: int) -> str:
            key, owner = (name and f"t.{self.session.quote(each.table.columns[name].name)}" for name in each[1:])
            text = f"CAST({key} AS {self.session.type_named('TEXT')})"
            where = f" WHERE {owner} IS NOT NULL" if owner else ""
            return f"SELECT {text} AS k, {is_owned} AS is_owned FROM {each.table.name} AS t{where}"

        here = [each for each in others if site_of(each.table.location) == site_of(self.location)]
        parts = [values(Owned(self, column), 0), *(values(each, 1) for each in here)]
        rows = f"({' UNION ALL '.join(parts)}) AS u WHERE k IS NOT NULL"
        return bool(self.session.query(f"SELECT 1 AS one FROM {rows} GROUP BY k HAVING max(is_owned) = 0 LIMIT 1").rows)

    def delete(self, keys: Mapping[str, Key], run: str) -> None:
        """Delete her rows, all or none."""
        with self._writable(run, is_one_statement=True) as table:
            self.session.delete(table, self._hers(keys))

    def fill(self, query: str, run: str) -> None:
        """Replace all rows by those of a query, as one change."""
        session, columns = self.session, self.columns.values()
        given = {each.name.lower(): each for each in session.describe(query)}
        if not given.keys() >= self.columns.keys():
            raise EngineError("its query no longer gives its columns")
        items = (
            session.quote(given[name].name)
            if given[name].type == each.type
            else f"CAST({session.quote(given[name].name)} AS {each.type})"
            for name, each in self.columns.items()
        )
        rows = f"SELECT {', '.join(items)} FROM ({query}\n) AS headwater_result"
        with self._writable(run, is_one_statement=False) as table:
            session.delete(table, "1 = 1")
            session.insert(table, [each.name for each in columns], rows)

    @contextmanager
    def _writable(self, run: str, *, is_one_statement: bool) -> Iterator[Relation]:
        table, session, shape = self.location, self.session, self._shape
        assert isinstance(table, Relation)
        is_atomic = is_one_statement and isinstance(session, InPlaceSession)
        with self._warehouse.transaction(table.site, session) as change:
            if is_atomic or self._warehouse.engines.at(table.site).traits.has_transactions:
                yield table
            else:
                copy = WorkingCopy(session, change, table, shape.layout, shape.guard, run, is_sealed=False)
                yield copy.make()
                copy.put_in_place()

    def _hers(self, keys: Mapping[str, Key]) -> str:
        conditions = []
        for name, key in keys.items():
            column = self.columns[name]
            values: list[object] = [*sorted(key.values)]
            if family(column.type) in _NUMERIC:
                numbers = [Decimal(each) for each in sorted(key.values) if _NUMBER.fullmatch(each)]
                values = [int(each) if each == int(each) else each for each in numbers]
            form = ("{}" if key.is_exact else "LOWER(TRIM({}))").format
            for start in range(0, len(values), _LONGEST_LIST):
                listed = ", ".join(form(self.session.literal(each)) for each in values[start : start + _LONGEST_LIST])
                conditions.append(f"{form(_comparable(self.session, column))} IN ({listed})")
        return f"({' OR '.join(conditions)})" if conditions else ""


def as_type(session: Session, value: str, type_: str, column: str) -> str:
    """Return a value as a column of this type writes it. The error for one that it cannot hold does not repeat it."""
    kind = family(type_)
    if kind == "text":
        return value
    if kind in _NUMERIC:
        number = Decimal(value.strip()) if _NUMBER.fullmatch(value.strip()) else None
        if number is not None and (kind != "integer" or number == int(number)):
            return _plain(number)
    else:
        try:
            cast = f"CAST(CAST({session.literal(value)} AS {type_}) AS {session.type_named('TEXT')})"
            if (text := session.scalar(f"SELECT {cast}")) is not None:
                return str(text)
        except ConnectionLostError:
            raise
        except EngineError:
            pass
    raise error(f"a value does not fit {column}, whose type is {type_}", hint="nothing was changed")


def _comparable(session: Session, column: Column) -> str:
    """Return a column in a form that a literal can be compared with, without a cast that could fail."""
    name = f"t.{session.quote(column.name)}"
    return name if family(column.type) in (*_NUMERIC, "text") else f"CAST({name} AS {session.type_named('TEXT')})"


def _plain(number: Decimal) -> str:
    return str(int(number)) if number.is_finite() and number == int(number) else f"{number:f}".rstrip("0")
