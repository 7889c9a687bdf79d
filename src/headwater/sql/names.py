"""The names of tables and views in a warehouse."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Literal

from msgspec import Struct

from headwater.digests import digest

ObjectKind = Literal["table", "view", "materialized view"]
FUNCTION = "()"
"""Ends the name of a function's `Relation`. Its kind is `view`, since it is versioned and published as one."""


class Site(Struct, frozen=True, array_like=True, order=True):
    """A database of a connection."""

    connection: str = ""
    """Empty for the environment's own."""
    database: str = ""
    """Empty for the connection's own."""

    def __str__(self) -> str:
        return ".".join(filter(None, (self.connection, self.database)))

    def relation(self, schema: str, name: str) -> Relation:
        return Relation(schema, name, self.database, self.connection)


HOME = Site()


class Relation(Struct, frozen=True, array_like=True, order=True):
    """The full name of a table or view."""

    schema: str
    """Empty for a temporary table."""
    name: str
    database: str = ""
    connection: str = ""

    @property
    def site(self) -> Site:
        return Site(self.connection, self.database)

    @property
    def is_function(self) -> bool:
        return self.name.endswith(FUNCTION)

    @property
    def own_name(self) -> str:
        """Its name as the engine has it."""
        return self.name.removesuffix(FUNCTION)

    def __str__(self) -> str:
        return ".".join(filter(None, (self.connection, self.database, self.schema, self.name)))

    def folded(self) -> Relation:
        """Return the name in lower case, for comparing."""
        return Relation(self.schema.lower(), self.name.lower(), self.database.lower(), self.connection)

    def beside(self, name: str) -> Relation:
        """Return a relation of another name in the same schema."""
        return Relation(self.schema, name, self.database, self.connection)


def may_mean(written: str, name: str) -> bool:
    """Tell whether a dotted name is another one or its last parts, in any letter case: `orders` of `marts.Orders`."""
    return f".{name}".lower().endswith(f".{written}".lower())


def site_of(location: Relation | str) -> Site:
    """Return the site of a relation. SQL that reads files runs on the environment's own connection."""
    return location.site if isinstance(location, Relation) else HOME


def among(relations: Collection[Relation], site: Site) -> Callable[[Relation], bool]:
    """Return a test for whether an object, as a session at `site` names it, is one of `relations`."""
    return lambda each: site.relation(each.schema, each.name) in relations


def fitted(name: str, suffix: str, limit: int) -> str:
    """Return `name + suffix` within `limit` bytes.

    A name that has to be cut ends in a digest, so that it stays unique.
    """
    if len((name + suffix).encode()) <= limit:
        return name + suffix
    ending = f"_{digest(name)[:6]}{suffix}"
    return name.encode()[: limit - len(ending.encode())].decode(errors="ignore") + ending
