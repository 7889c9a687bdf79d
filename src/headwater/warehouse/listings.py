"""Lists the tables and views at each site: once, and again only when they may have changed."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from headwater.errors import HeadwaterError, Problem
from headwater.planner.names import STORED_PREFIX
from headwater.records import EngineRules, Inventory
from headwater.sql.names import HOME, ObjectKind, Relation, Site
from headwater.warehouse.connections import Engines


class Listings:
    """The lists of objects that one command has read."""

    def __init__(self, engines: Engines) -> None:
        self._engines = engines
        self._listed: dict[Site, dict[Relation, ObjectKind]] = {}
        self._asked: set[Site] = set()
        self._unreachable: dict[Site, Problem] = {}

    def at(self, site: Site) -> dict[Relation, ObjectKind]:
        """Return a site's objects, by folded name unless names are case-sensitive there."""
        if site not in self._listed:
            engine = self._engines.at(site)
            found = self._engines.session(site).objects(site.database) if engine.exists() else {}
            named = found if site == HOME else {site.relation(r.schema, r.name): kind for r, kind in found.items()}
            self._listed[site] = named if engine.traits.case_sensitive else {r.folded(): k for r, k in named.items()}
        return self._listed[site]

    def forget(self, site: Site) -> None:
        for each in [each for each in self._listed if self._are_joined(each, site)]:
            del self._listed[each]

    def forget_what_may_change(self) -> None:
        """Forget all lists but those behind a lock that keeps other processes out."""
        self._listed = {
            site: found
            for site, found in self._listed.items()
            if found and self._engines.at(site).traits.has_one_writer
        }

    def inventory(self, sites: Iterable[Site] = ()) -> Inventory:
        """List these sites, and all that were asked for before. Only the environment's own has to be reachable."""
        self._asked.update(sites)
        objects: dict[Relation, ObjectKind] = {}
        rules = {}
        for site in sorted(self._asked - self._unreachable.keys()):
            try:
                traits = self._engines.at(site).traits
                rules[site.connection] = EngineRules(*(getattr(traits, name) for name in EngineRules.__struct_fields__))
                objects |= self.at(site)
            except HeadwaterError as failure:
                if site == HOME:
                    raise
                self._unreachable[site] = failure.problems[0]
        return Inventory(objects, rules, unreachable=dict(self._unreachable))

    def with_definitions(self, inventory: Inventory, sites: Iterable[Site]) -> Inventory:
        """Add the definitions of the views that may be published ones."""
        definitions = {
            inventory.key(site.relation(view.schema, view.name)): text
            for site in sites
            if site not in self._unreachable and self.at(site)
            for view, text in self._engines.session(site).view_definitions(STORED_PREFIX, site.database).items()
        }
        return replace(inventory, definitions=definitions)

    def _are_joined(self, known: Site, site: Site) -> bool:
        return known.connection == site.connection and self._engines.server(known) == self._engines.server(site)
