"""What a table's name in a model means: a model, a seed or a source."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Protocol

from headwater.compiler.parsing.unparsed import queries_of
from headwater.errors import did_you_mean
from headwater.lineage.values import TableSchema
from headwater.project.model import Model
from headwater.project.settings.config import Source
from headwater.project.settings.samples import SAMPLE_SCHEMA
from headwater.sql.access.rules import Protection
from headwater.sql.effects.user_functions import FunctionListing
from headwater.sql.names import FUNCTION, HOME, Site, may_mean
from headwater.sql.tokens.calls import Parts, calls_in, is_function

_MOST_SEARCHES = 50
_FEW_NAMES = 200
_NEIGHBOURS = 10


class Catalog(Protocol):
    """The tables outside the project. It is asked only about names that no model has."""

    @property
    def connections(self) -> Sequence[str]:
        """Their names, the environment's own first."""

    def site(self, connection: str | None, database: str | None = None) -> Site:
        """Return what these settings mean in this environment."""

    def dialect(self, site: Site) -> str: ...

    def enforces(self, site: Site) -> Collection[Protection]: ...

    def database(self, site: Site) -> str: ...

    def default_schema(self, site: Site) -> str: ...

    def look_on(self, connections: Collection[str]) -> None:
        """Name the other connections that models run on, before asking about any table."""

    def qualified(self, name: str) -> tuple[str | None, str]:
        """Return the connection that a dotted name starts with, if it does, and the rest of it."""

    def address(self, name: str) -> tuple[Site, str]:
        """Return the site of a table, and its name with the connection's before it, if that is another."""

    def table_schema(self, name: str) -> TableSchema | None:
        """Return the table of that dotted name, in any letter case, under its own spelling."""

    def settings(self, site: Site) -> Mapping[str, str]:
        """Return the settings of the site's connection that can change a result."""

    def functions(self, site: Site) -> FunctionListing: ...

    def view_query(self, name: str) -> str | None:
        """Return the SQL of the view of that dotted name, which is empty if it cannot be read. None for a table."""

    def file_schema(self, source: Source) -> TableSchema | None: ...

    def is_ours(self, name: str) -> bool:
        """Tell whether this project itself published it."""

    def names(self) -> Iterable[str]: ...

    def accepts_syntax(self, site: Site, query: str) -> bool:
        """Tell whether the site's engine can parse a query. False if it cannot be asked."""

    def trouble(self) -> str | None:
        """Return why the warehouse could not be asked, if it could not."""


class UnknownTableError(Exception):
    def __init__(self, message: str, hint: str | None, table: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.table = table
        """Set when the table is known and only a column of it is not."""


class NameResolver(Protocol):
    """What linking asks of `TableNames`."""

    def resolve(self, parts: tuple[str, ...], reader: Model | None = None) -> str: ...

    def sites(self, model: Model) -> tuple[Site, Site]: ...

    def connection_of(self, source: str) -> str: ...

    def dialect(self, site: Site) -> str: ...

    def has_valid_syntax(self, model: Model) -> bool: ...

    def read_as(self, name: str, reader: Model) -> str: ...


class TableNames:
    """Resolves table names to models, seeds and sources, asking the catalog about the rest."""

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
        self._searches = 0
        self._spellings: dict[bool, _Spellings] = {}
        catalog.look_on({model.settings.connection for model in models.values() if model.settings.connection})
        self._full = {name.lower(): name for name in (*sources, *models)}
        self._bare: dict[str, list[str]] = {}
        self.instead: Mapping[str, str] = {}
        """The model that queries read in the place of a table, in a run on a sample."""
        self.functions: dict[str, list[str]] = {}
        """The project's functions, by their own names in lower case."""
        for model in (each for each in models.values() if each.function):
            self.functions.setdefault(model.table.lower(), []).append(self._full.pop(model.name.lower()))
        for name in self._full.values():
            table = models[name].table if name in models else name.partition(".")[2]
            self._bare.setdefault(table.lower(), []).append(name)

    def resolve(self, parts: tuple[str, ...], reader: Model | None = None) -> str:
        """Return the name of the node that `parts` means inside `reader`."""
        if is_function(parts):
            return self._function(parts, reader)
        site = self.sites(reader)[0] if reader else HOME
        site = Site(site.connection)
        parts = self._within_database(parts, site)
        written = ".".join(parts)
        found = self._bare_name(written, reader) if len(parts) == 1 else self._full.get(written.lower())
        if found and found in self._models and not (reader and found == reader.name and site != self.sites(reader)[1]):
            return found
        if found and found not in self._models and not self._is_shadowed(found, site):
            return found
        return self._outside(parts, reader, site)

    def known(self, parts: tuple[str, ...], reader: Model) -> str | None:
        """Return the model or the declared source that a name means, or else the name. No warehouse is asked."""
        written = ".".join(parts[-2:])
        if len(parts) > 1:
            return self._full.get(written.lower(), written)
        return self._bare_name(written, reader) or f"{self._catalog.default_schema(HOME)}.{written}"

    def suggest_again(self) -> None:
        """Let unknown names have suggestions again, as in a new compile."""
        self._searches = 0

    def read_as(self, name: str, reader: Model) -> str:
        """Return the node whose rows a model gets when it names this one."""
        is_exempt = reader.schema == SAMPLE_SCHEMA or reader.settings.materialized == "script"
        return name if is_exempt else self.instead.get(name, name)

    def functions_meant(self, parts: tuple[str, ...]) -> list[str]:
        """Return the project's functions that a call may mean."""
        named = self.functions.get(parts[-1].removesuffix(FUNCTION), [])
        return [name for name in named if len(parts) == 1 or self._models[name].schema.lower() == parts[-2]]

    def functions_called(self, sql: str, reader: Model) -> list[Parts]:
        """Return the names by which a piece of a model's SQL calls the project's functions."""
        lower = sql.lower()
        calls = calls_in(sql, reader.dialect, self.functions) if any(name in lower for name in self.functions) else ()
        written = dict.fromkeys(call.parts for call in calls)
        return [
            parts
            for parts in written
            if (self.functions_meant(parts) or self._is_method(parts, reader)) and not _is_wrapped(parts, reader)
        ]

    def _is_method(self, parts: tuple[str, ...], reader: Model) -> bool:
        """Tell whether DuckDB would take a call such as `net.gross()` for one of a function that prod publishes."""
        named = self.functions_meant(("main", parts[-1]))
        return reader.dialect == "duckdb" and bool(named) and parts[0] not in ("system", "pg_catalog")

    def _function(self, parts: tuple[str, ...], reader: Model | None) -> str:
        meant, written = self.functions_meant(parts), ".".join(parts)
        if not meant and reader and self._is_method(parts, reader):
            message = f"`{parts[-1]}` is a function of the project, which cannot be called as a method"
            raise UnknownTableError(message, "put the value before the dot between its brackets")
        meant = [name for name in meant if reader and self._models[name].schema == reader.schema] or meant
        if len(meant) != 1:
            hint = "write " + " or ".join(f"`{name}`" for name in sorted(meant)) if meant else None
            raise UnknownTableError(f"the name `{written}` is {'ambiguous' if meant else 'unknown'}", hint)
        if reader and self.sites(self._models[meant[0]])[1].connection != self.sites(reader)[0].connection:
            raise UnknownTableError(f"the function {meant[0]} is on another connection", "give both one `connection`")
        return meant[0]

    def find(self, parts: tuple[str, ...], site: Site) -> str | None:
        """Return the name of the node that the engine at `site` would read under a qualified name, if there is one."""
        written = ".".join(self._within_database(parts, site))
        found = self._full.get(written.lower())
        if found and (self.sites(self._models[found])[1] == site if found in self._models else not site.database):
            return found
        schema = self._schema_at(site, f"{site.database}.{written}" if site.database else written)
        return self._source_name(schema.name) if schema and not self._catalog.is_ours(schema.name) else None

    def ending_in(self, table: str) -> list[str]:
        """Return the nodes and the warehouse's tables that have this name in any schema."""
        outside = (name for name in self._catalog.names() if name.lower().endswith(f".{table}"))
        found = (self.find(tuple(name.split(".", 1)), HOME) for name in outside)
        return sorted(set(filter(None, found)).union(self._bare.get(table, ())))

    def sites(self, model: Model) -> tuple[Site, Site]:
        """Return where its query runs, and where its result is stored."""
        settings, site = model.settings, self._catalog.site
        if model.broken or not (settings.connection or settings.sink or settings.database):
            return HOME, HOME
        stored = site(settings.sink or settings.connection, settings.database)
        runs = site(settings.connection)
        return stored if stored.connection == runs.connection or model.language == "seed" else runs, stored

    def connection_of(self, source: str) -> str:
        return self._catalog.address(source)[0].connection

    def dialect(self, site: Site) -> str:
        return self._catalog.dialect(site)

    def has_valid_syntax(self, model: Model) -> bool:
        """Tell whether a model is one query that its engine can parse."""
        queries, site = queries_of(model), self.sites(model)[0]
        return bool(queries) and all(self._catalog.accepts_syntax(site, query) for query in queries)

    def _within_database(self, parts: tuple[str, ...], site: Site) -> tuple[str, ...]:
        if len(parts) != 3:
            return parts
        model = self._models.get(self._full.get(".".join(parts[1:]).lower(), ""))
        holds_it = model is not None and (model.settings.database or "").lower() == parts[0].lower()
        return parts[1:] if holds_it or parts[0].lower() == self._catalog.database(site).lower() else parts

    def _is_shadowed(self, source: str, site: Site) -> bool:
        """Tell whether a reader has a table of a declared source's name on its own connection, and that is another."""
        catalog = self._catalog
        is_elsewhere = site != HOME and catalog.address(source)[0].connection != site.connection
        return is_elsewhere and catalog.table_schema(f"{site.connection}.{source}") is not None

    def _bare_name(self, table: str, reader: Model | None) -> str | None:
        candidates = [name for name in self._bare.get(table.lower(), ()) if not reader or name != reader.name]
        neighbour = self._full.get(f"{reader.schema}.{table}".lower()) if reader else None
        if neighbour in candidates and neighbour in self._models:
            return neighbour
        if len(candidates) > 1:
            options = " or ".join(f"`{name}`" for name in sorted(candidates))
            raise UnknownTableError(f"the name `{table}` is ambiguous", f"write {options}")
        return next(iter(candidates), None)

    def _outside(self, parts: tuple[str, ...], reader: Model | None, site: Site) -> str:
        catalog, written = self._catalog, ".".join(parts)
        name = f"{catalog.default_schema(site)}.{written}" if len(parts) == 1 else written
        is_itself = reader and name.lower() == reader.name.lower() and self.sites(reader)[1] == site
        schema = None if is_itself else self._schema_at(site, name)
        if not schema and len(parts) == 1 and written.startswith("pg_"):
            schema = self._schema_at(site, f"pg_catalog.{written}")
        if schema and not catalog.is_ours(schema.name):
            return self._source_name(schema.name)
        if not schema and len(parts) == 2 and parts[0].lower() == catalog.database(site).lower():
            return self.resolve((catalog.default_schema(site), parts[1]), reader)
        if functions := self.functions_meant((*parts[:-1], parts[-1].lower())):
            raise UnknownTableError(
                f"{functions[0]} is a function, and no table", "call it, with its arguments in brackets"
            )
        if any(may_mean(written, each) for each in self._disabled()):
            raise UnknownTableError(
                f"the model `{written}` is disabled", "remove its `enabled: false`, or stop reading it"
            )
        hint = self._nearest(written, reader)
        if schema:
            message = f"`{written}` was published for a model that is no longer in the project"
            raise UnknownTableError(message, hint or "bring the model back, or stop reading it")
        advice = "declare it under `sources` in headwater.yml"
        trouble = catalog.trouble()
        raise UnknownTableError(
            f"there is no model, seed or source named `{written}`",
            hint
            or (f"{advice}; the warehouse could not be read ({trouble})" if trouble else f"create it, or {advice}"),
        )

    def _schema_at(self, site: Site, name: str) -> TableSchema | None:
        """Look a table up from a site. A name that begins with a connection's means the same from anywhere."""
        catalog = self._catalog
        is_qualified = catalog.qualified(name)[0] is not None
        return catalog.table_schema(name if is_qualified else f"{site.connection or catalog.connections[0]}.{name}")

    def _source_name(self, address: str) -> str:
        """Return a source's name without its connection, unless that shorter name means something else."""
        plain = self._catalog.qualified(address)[1]
        if self._full.get(plain.lower()) in self._models or self._catalog.address(plain) != self._catalog.address(
            address
        ):
            return self._full.get(address.lower(), address)
        return self._full.get(plain.lower(), plain)

    def _nearest(self, written: str, reader: Model | None) -> str | None:
        """Suggest a similar name. Only the first few failures get one, since a search is slow."""
        self._searches += 1
        if self._searches > _MOST_SEARCHES:
            return None
        is_bare = "." not in written
        if is_bare not in self._spellings:
            outside = (name for name in self._catalog.names() if not self._catalog.is_ours(name))
            known = (*self._full.values(), *outside)
            self._spellings[is_bare] = _Spellings([name.partition(".")[2] if is_bare else name for name in known])
        near = self._spellings[is_bare].near(written)
        own = reader and (reader.table if is_bare else reader.name)
        if own in near and (not is_bare or len(self._bare.get(str(own).lower(), ())) < 2):
            near = [name for name in near if name != own]
        return did_you_mean(written, near)


class _Spellings:
    """Narrows many names down to those that a misspelt one may be: it starts like them, or ends like them."""

    def __init__(self, names: list[str]) -> None:
        self._by_start = sorted(names, key=str.lower)
        self._by_end = sorted(names, key=_backwards)

    def near(self, written: str) -> list[str]:
        if len(self._by_start) <= _FEW_NAMES:
            return self._by_start
        start = bisect(self._by_start, written.lower(), key=str.lower)
        end = bisect(self._by_end, _backwards(written), key=_backwards)
        return [
            *self._by_start[max(0, start - _NEIGHBOURS) : start + _NEIGHBOURS],
            *self._by_end[max(0, end - _NEIGHBOURS) : end + _NEIGHBOURS],
        ]


def _is_wrapped(parts: Parts, reader: Model) -> bool:
    """Tell whether a function calls the built-in of its own name. In a default schema, the engine would find itself."""
    name = reader.table.lower()
    if not reader.function or parts != (name + FUNCTION,) or reader.schema.lower() in ("main", "public", "default"):
        return False
    from headwater.sql.parsing.parser import is_built_in

    return is_built_in(name, reader.dialect)


def _backwards(name: str) -> str:
    return name.lower()[::-1]
