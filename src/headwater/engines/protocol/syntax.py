"""The names and expressions that Headwater's own SQL is made of, as one engine spells them. Nothing here sends any."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from headwater.engines.protocol.values import Merge
from headwater.sql.names import Relation
from headwater.sql.quote import null_columns, quote_identifier, quote_literal


class SqlSyntax(ABC):
    """Builds pieces of SQL in one dialect. The defaults are standard SQL."""

    dialect: str
    hash_name = ""
    """Kept beside a stored sum of `row_hash`, which cannot be compared with one under another name."""
    quantile_is_window = False
    """Whether `quantile` gives a window function, which has its value in every row, in place of an aggregate."""

    def quote(self, name: str) -> str:
        """Quote a name."""
        return quote_identifier(name, self.dialect)

    def stored_name(self, name: str) -> str:
        """Return a column's name in the letter case in which the engine keeps it."""
        return name if self.quote(name) == quote_identifier(name, self.dialect) else name.upper()

    def nulls(self, types: Mapping[str, str]) -> str:
        """Return a select list with a NULL of each type, under its `stored_name`. An empty type is left open."""
        return null_columns(types, lambda name: quote_identifier(name, self.dialect)) or "NULL AS headwater_nothing"

    def literal(self, value: Any) -> str:
        """Write a Python value as SQL."""
        return quote_literal(value, self.dialect)

    def qualify(self, relation: Relation) -> str:
        """Return an object's full, quoted name."""
        name = self.quote(relation.own_name)
        return f"{self.qualify_schema(relation.schema, relation.database)}.{name}" if relation.schema else name

    def name_at(self, location: Relation | str) -> str:
        """Return what stands for a table in a FROM: an object's full name, or else the SQL that reads its files."""
        return self.qualify(location) if isinstance(location, Relation) else location

    def qualify_schema(self, name: str, database: str = "") -> str:
        """Return a schema's full, quoted name."""
        return ".".join(map(self.quote, filter(None, (database, name))))

    def as_sent(self, sql: str) -> str:
        """Return a statement in the form that the engine gets, for showing it to someone who is to run it."""
        return sql

    def type_named(self, standard: str) -> str:
        """Return the engine's name for a standard type.

        The types are TEXT, BIGINT, DOUBLE PRECISION, DECIMAL(38, 15), TIMESTAMP and TIMESTAMP WITH TIME ZONE.
        """
        return standard

    def assignments(self, values: Mapping[str, str]) -> str:
        """Return the list that follows SET in an UPDATE."""
        return ", ".join(f"{self.quote(name)} = {value}" for name, value in values.items())

    def merge_clauses(self, merge: Merge) -> list[str]:
        """Return the WHEN clauses of a MERGE."""
        clauses = [f"WHEN MATCHED AND {merge.deletes_when} THEN DELETE"] if merge.deletes_when else []
        if merge.updated:
            clauses.append(f"WHEN MATCHED AND {merge.updates_when} THEN UPDATE SET {self.assignments(merge.updated)}")
        names, values = ", ".join(map(self.quote, merge.inserted)), ", ".join(merge.inserted.values())
        return [*clauses, f"WHEN NOT MATCHED AND {merge.inserts_when} THEN INSERT ({names}) VALUES ({values})"]

    def comparable(self, value: str, type_: str) -> str:
        """Return an expression of this type in a form that can be compared and hashed."""
        return value

    def exactly(self, value: str, type_: str) -> str:
        """Return an expression of this type in a form that equals only the very same value, whatever its collation."""
        return value

    @abstractmethod
    def same_key(self, left: str, right: str, *, nullable: bool) -> str:
        """Return a join condition under which NULL equals NULL, in a form that the engine joins by hashing."""

    def as_one(self, values: Sequence[str]) -> str:
        """Combine values into one expression for COUNT(DISTINCT). It is never NULL."""
        return f"({', '.join(values)}, 1)"

    @abstractmethod
    def row_hash(self, values: Mapping[str, str]) -> str:
        """Return an expression for a 64-bit hash of these expressions, each given with its type. There may be none."""

    def sum_of(self, hashed: str) -> str:
        """Return an aggregate for the exact sum of a `row_hash`, which 64 bits do not hold."""
        return f"sum({hashed})"

    def greatest(self, *values: str) -> str:
        """Return an expression for the greatest of those values that are not NULL."""
        return f"greatest({', '.join(values)})"

    def like(self, text: str, pattern: str) -> str:
        """Return a LIKE in whose pattern a backslash escapes. Engines differ on whether it does by default."""
        escape = " ESCAPE " + self.literal("\\") if "\\" in pattern else ""
        return f"{text} LIKE {self.literal(pattern)}{escape}"

    def regex_search(self, text: str, pattern: str) -> str:
        """Return a condition that holds if the regular expression matches anywhere in `text`."""
        return f"regexp_like({text}, {self.literal(pattern)})"

    def interval(self, count: float, unit: str) -> str:
        """Return an interval that can be added to a time. The unit is in the singular."""
        return f"INTERVAL {self.literal(f'{count} {unit}')}"

    def quantile(self, number: str, share: float) -> str:
        """Return an aggregate for a quantile, interpolated between values."""
        return f"percentile_cont({share!r}) WITHIN GROUP (ORDER BY {number})"

    def epoch(self, instant: str) -> str:
        """Return an expression for the seconds from 1970 to a timestamp with a time zone."""
        return f"extract(epoch FROM {instant})"
