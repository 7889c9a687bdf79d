"""Lists the tables and views at each site: once, and again only when they may have changed.

Most engines list a whole database. One that is `ListedBySchema` lists only the schemas that hold the project's models
and state, and any other table is known only once it has been looked up.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator

from msgspec.structs import astuple, replace

from headwater.engines.by_schema import Described, ListedBySchema, in_parallel
from headwater.engines.protocol import Column, DeniedError
from headwater.errors import HeadwaterError, Problem, error
from headwater.planner.names import STORED_PREFIX, published_name
from headwater.records import PROD, EngineRules, Inventory, Records
from headwater.sql.names import FUNCTION, HOME, ObjectKind, Relation, Site, fitted
from headwater.warehouse.connections import Engines
from headwater.warehouse.state.format import SCHEMA

Objects = dict[Relation, ObjectKind]


class Listings:
    """The lists of objects that one command has read."""

    def __init__(
        self, engines: Engines, environment: str = PROD, model_schemas: Callable[[Site], Iterable[str]] = lambda _: ()
    ) -> None:
        """`model_schemas` gives the schemas of the models that are stored at a site, as prod names them."""
        self._engines = engines
        self._environment = environment
        self._model_schemas = model_schemas
        self._records = Records()
        self._listed: dict[Site, Objects] = {}
        self._schemas: dict[Site, set[str]] = {}
        """Those that `_listed` covers, on an engine that lists by schema."""
        self._refused: dict[Site, dict[str, DeniedError]] = {}
        self._sought: dict[Site, set[Relation]] = {}
        self._missing: dict[Site, set[Relation]] = {}
        """The tables that were sought and not found, until they may have come."""
        self._found: dict[Site, Objects] = {}
        self._functions: dict[Site, Objects] = {}
        self.lists_functions = False
        self._given_out: list[Objects] = []
        self._asked: set[Site] = set()
        self._unreachable: dict[Site, Problem] = {}
        self.columns: dict[Relation, list[Column]] = {}
        """Those that came with a look-up."""
        self.denied: set[Relation] = set()
        """The tables that may not be seen. They count as there, so that the engine tells their readers why."""

    def use_schemas_of(self, records: Records) -> None:
        """From now on, list the schemas that these records name too."""
        self._records = records

    def reuse_look_ups(self, earlier: Listings) -> None:
        """Take over the tables that another command has looked up."""
        self._sought = {site: set(tables) for site, tables in earlier._sought.items()}
        self._found = {site: dict(found) for site, found in earlier._found.items()}

    def at(self, site: Site) -> Objects:
        """Return a site's objects, by folded name unless names are case-sensitive there."""
        if session := self.by_schema(site):
            self._list(site, session, self._schemas_in_use(site))
            self._seek(site, session)
            schemas = {each.schema for each in self._listed[site]}
            elsewhere = {each: kind for each, kind in self._found.get(site, {}).items() if each.schema not in schemas}
            return elsewhere | self._listed[site]
        if site not in self._listed:
            found = self._engines.session(site).objects(site.database) if self._engines.at(site).exists() else {}
            self._listed[site] = self._keyed(site, found)
        return self._listed[site]

    def _functions_at(self, site: Site) -> Objects:
        """Return the functions at a site, if the project or its records have any."""
        is_needed = self.lists_functions or any(each.relation.is_function for each in self._records.versions.values())
        if is_needed and site not in self._functions and self._engines.at(site).exists():
            found = self._engines.session(site).functions_in(self._schemas_in_use(site), site.database)
            self._functions[site] = self._keyed(
                site, {Relation(schema, name + FUNCTION): "view" for schema, name in found}
            )
        return self._functions.get(site, {})

    def by_schema(self, site: Site) -> ListedBySchema | None:
        """Return a site's session, if it lists by schema."""
        engine = self._engines.at(site)
        session = None if engine.traits.has_one_writer or not engine.exists() else self._engines.session(site)
        return session if isinstance(session, ListedBySchema) else None

    def look_up(self, site: Site, tables: Collection[Relation]) -> None:
        """Make these tables known, if they exist, also to the inventories that were already given out."""
        sought = self._sought.setdefault(site, set())
        if not sought.issuperset(tables) and (session := self.by_schema(site)):
            sought.update(tables)
            found = self._seek(site, session)
            for objects in self._given_out:
                objects.update({each: kind for each, kind in found.items() if each not in objects})

    def forget(self, site: Site) -> None:
        self._forget([each for each in self._listed if self._are_joined(each, site)])

    def forget_what_may_change(self) -> None:
        """Forget all lists but those behind a lock that keeps other processes out."""
        held = self._engines.at
        self._forget([site for site, found in self._listed.items() if not (found and held(site).traits.has_one_writer)])

    def inventory(self, sites: Iterable[Site] = ()) -> Inventory:
        """List these sites, and all that were asked for before. Only the environment's own has to be reachable."""
        self._asked.update(sites)
        objects: Objects = {}
        rules = {}
        for site in sorted(self._asked - self._unreachable.keys()):
            try:
                traits = self._engines.at(site).traits
                rules[site.connection] = EngineRules(*(getattr(traits, name) for name in EngineRules.__struct_fields__))
                objects |= self.at(site) | self._functions_at(site)
            except HeadwaterError as failure:
                if site == HOME:
                    raise
                self._unreachable[site] = failure.problems[0]
        self._given_out += [objects] if self._schemas else []
        return Inventory(objects, rules, unreachable=dict(self._unreachable))

    def with_definitions(self, inventory: Inventory, sites: Iterable[Site]) -> Inventory:
        """Add the definitions of the views that may be published ones."""
        definitions = {
            inventory.key(site.relation(view.schema, view.name)): text
            for site in sites
            if site not in self._unreachable and self.at(site)
            for view, text in self._definitions(site, inventory).items()
        }
        return replace(inventory, definitions=definitions)

    def _definitions(self, site: Site, inventory: Inventory) -> dict[Relation, str]:
        if not (session := self.by_schema(site)):
            return self._engines.session(site).view_definitions(STORED_PREFIX, site.database)
        published = (each.relation for shown in self._records.publications.values() for each in shown.values())
        views = [each for each in published if each and each.site == site and inventory.kind_of(each) == "view"]
        views = [each for each in views if not each.is_function]
        # Snowflake gives a version's id in upper case.
        return {view: text.lower() for view, text in session.definitions(views).items()}

    def _schemas_in_use(self, site: Site) -> set[str]:
        """Return the schemas in which this environment may build or publish, and those that the records name."""
        limit, records = self._engines.at(site).traits.name_limit, self._records
        lent = (each.relation for each in records.publications.get(PROD, {}).values())
        models = set(self._model_schemas(site))
        shown = models.union(each.schema for each in lent if each and each.site == site)
        schemas = {published_name(schema, "", self._environment, limit, site).schema for schema in shown}
        schemas |= {fitted(STORED_PREFIX + schema, "", limit) for schema in models}
        schemas |= {each.schema for each in (*records.relations(), *_in_intents(records)) if each.site == site}
        return schemas | {SCHEMA} if schemas or site == HOME else schemas

    def _list(self, site: Site, session: ListedBySchema, schemas: set[str]) -> None:
        """List those of the schemas that are not listed yet. One that is denied is empty, unless it is needed."""
        if site not in self._listed:
            self._listed[site], self._schemas[site], self._refused[site] = {}, set(), {}
        if wanted := schemas - self._schemas[site]:
            listing = session.objects_in(sorted(wanted), site.database)
            self._listed[site] |= self._keyed(site, listing.objects)
            self._refused[site] |= listing.denied
            self._schemas[site] |= wanted
        # Each time, since the records may have come after the list. What they name would count as never built.
        for schema, failure in self._refused[site].items():
            if (site, schema) == (HOME, SCHEMA) or (self._engines.write and site.relation(schema, "") in self._own()):
                hint = "grant this account the right to list and read its tables"
                raise error(f"the schema `{schema}` cannot be listed: {failure.message}", hint=hint)

    def _own(self) -> set[Relation]:
        """Return the schemas that hold what this environment has published or writes in place."""
        records = self._records
        shown = (each.relation for each in records.publications.get(self._environment, {}).values())
        stores = (store.relation for store in records.stores.values() if store.environment == self._environment)
        return {each.beside("") for each in (*shown, *stores) if each}

    def _seek(self, site: Site, session: ListedBySchema) -> Objects:
        """Look for the sought tables that are not known: each by itself, and failing that in its schema's list."""
        known, missing = self._found.setdefault(site, {}), self._missing.setdefault(site, set())
        tables = sorted(
            each
            for each in self._sought.get(site, set()) - missing
            if each not in known and self._key(site, each) not in known
        )

        def ask(table: Relation) -> Described | DeniedError | None:
            try:
                return session.look_up(table)
            except DeniedError as failure:
                return failure

        found: Objects = {}
        for table, answer in zip(tables, in_parallel(ask, tables), strict=True):
            if isinstance(answer, Described):
                found[self._key(site, table)], self.columns[self._key(site, table)] = answer.kind, answer.columns
            elif answer:
                found[self._key(site, table)] = "table"
                self.denied.add(self._key(site, table))
        if left := [table for table in tables if self._key(site, table) not in found]:
            self._list(site, session, {table.schema for table in left})
            names = {table.folded() for table in left}
            found |= {each: kind for each, kind in self._listed[site].items() if each.folded() in names}
            missing.update(table for table in left if self._key(site, table) not in found)
        known |= found
        return found | self._listed.get(site, {})

    def _forget(self, sites: Iterable[Site]) -> None:
        for site in sites:
            del self._listed[site]
            self._missing.pop(site, None)
            self._functions.pop(site, None)

    def _keyed(self, site: Site, found: Objects) -> Objects:
        named = found if site == HOME else {site.relation(r.schema, r.name): kind for r, kind in found.items()}
        return named if self._engines.at(site).traits.case_sensitive else {r.folded(): k for r, k in named.items()}

    def _key(self, site: Site, table: Relation) -> Relation:
        return table if self._engines.at(site).traits.case_sensitive else table.folded()

    def _are_joined(self, known: Site, site: Site) -> bool:
        return known.connection == site.connection and self._engines.server(known) == self._engines.server(site)


def _in_intents(records: Records) -> Iterator[Relation]:
    """Yield the objects that unfinished work is about, whose models may have left the project since."""
    for intent in (lease.intent for lease in records.leases.values() if lease.intent):
        yield from [intent.table] if intent.table else ()
        for action in (action for stage in intent.stages for action in stage):
            yield from (value for value in astuple(action) if isinstance(value, Relation))
