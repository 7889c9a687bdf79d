"""Finds the stored tables and sources that may hold a person, her keys' values, and her rows in each."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from headwater.engines.protocol import TableLayout
from headwater.erasure.keys import Key, Keys
from headwater.erasure.notes import Notes
from headwater.erasure.place import Left, Place
from headwater.erasure.remains import Holding, Trace, holdings
from headwater.erasure.rows import Owned, Shape, Table, as_type
from headwater.erasure.stored import StoredTables, Traced
from headwater.erasure.tagged_values import TaggedValues
from headwater.errors import error
from headwater.files.sources.read import last_accepted_sql, read_source_sql
from headwater.graph.selectors import find
from headwater.lineage.values import BaseColumn
from headwater.planner.upstream import first_stamps
from headwater.records import BOOKKEEPING, SOURCE, Copy, Inventory, Mirror, Records, Store
from headwater.runner.working_tables import layout_of_store
from headwater.sql.names import Relation
from headwater.sql.types import family
from headwater.workspace.workspace import Workspace


class Search:
    """Where one person is. It changes nothing in the warehouse."""

    def __init__(self, workspace: Workspace, records: Records, inventory: Inventory, written: str) -> None:
        self.workspace, self.records, self.inventory = workspace, records, inventory
        self._warehouse = workspace.warehouse()
        code = (
            self._warehouse.state.code.read({each.code for each in records.versions.values()})
            if records.versions
            else {}
        )
        self.tables = list(StoredTables(workspace, records, inventory, code).all.values())
        node, column = find(workspace.graph, written)
        if column is None:
            raise error(
                f"`{written}` names no column", hint=f"write {node.name}.KEY, with the column that names a person"
            )
        self.key = f"{node.name}.{column.name}"
        self._given = node.name, column.name.lower()
        self.keys = Keys(workspace.graph, self.tables, self._start(), self.key)
        self.holdings = holdings(self.tables, self.keys, workspace.graph)
        hers = {each.name for each in self.holdings}
        hers |= workspace.graph.descendants(hers & workspace.graph.nodes.keys())
        self.others = {each.name for each in self.tables} - hers
        """The models and sources that her rows do not reach."""
        self.sources = list(self._sources())
        self.stored = list(self._stored())
        """Parents first."""
        self.namesakes: dict[Place, list[str]] = {}
        """The tables that no key leads to, with the columns that have a tagged value of an erased person."""
        self.notes = Notes(self._warehouse.state.notes.read() if records.versions else {}, self.keys.all[0])
        self.tagged = TaggedValues(workspace.graph, self.tables, self.keys, self.notes)
        self.place_of = {each: place for place in (*self.sources, *self.stored) for each in place.traced}

    def look_for(self, values: Sequence[str]) -> None:
        """Find her values of each key, and count her rows in each place."""
        first, places = self.keys.all[0], (*self.sources, *self.stored, *self._mirrors())
        typed = [(place, name) for place in places for name, key in place.keys.items() if key is first]
        if typed:
            place, name = min(typed, key=lambda pair: ((pair[0].name, pair[1]) != self._given, not pair[0].traced))
            type_ = place.table.columns[name].type
            first.values = {as_type(place.table.session, value, type_, self.key) for value in values}
        for key in self.keys.all[1:]:
            for place in places:
                for owner, name in (pair for pair in place.leads if place.keys[pair[1]] is key):
                    key.values |= place.table.values(name, {owner: place.keys[owner]})
        for place in (*self.sources, *self.stored):
            place.rows = place.table.count(place.keys)
            referring = {name: key for each in place.traced for name, key in self.keys.referring(each).items()}
            referring = {name: key for name, key in referring.items() if name in place.table.columns}
            rows, is_stored = place.table.count(referring), place not in self.sources
            for name in (name for name, key in referring.items() if is_stored and key.owner):
                place.left |= self.notes.left_in(place, name, referring[name])
            if rows or place.left:
                place.remains, place.is_referred_to = Trace.PERSONAL, True
                place.rows += 0 if is_stored else rows
        self._look_for_tagged_values()

    def left(self, *, without: Collection[Place] = ()) -> set[Left]:
        """Return the values that a later erasure can know only from a note."""
        return {left for place in (*self.stored, *self.namesakes) if place not in without for left in place.left}

    def has_unowned_rows(self, place: Place) -> bool:
        """Tell whether a table that has her through further keys has rows of which nothing says whose they are."""
        further = {name: key for name, key in place.keys.items() if key.owner}
        if len(further) < len(place.keys) and not self._needs_further_keys(place):
            return False
        led = {name for owner, name in place.leads if owner in further}
        return any(place.table.has_unowned(name, self._owners(key)) for name, key in further.items() if name not in led)

    def _needs_further_keys(self, place: Place) -> bool:
        return any(self.holdings[each].needs_further_keys for each in place.traced if each in self.holdings)

    def _owners(self, key: Key) -> Iterator[Owned]:
        """Yield the columns that say whose the values of a key are. For a message, that takes sender and recipient."""
        roles = sum(table == key.own[0] for table, _ in key.owner.members) if key.owner else 0
        for place in (*self.sources, *self.stored):
            leads = [pair for pair in place.leads if place.keys[pair[1]] is key]
            for owner, name in leads if len({owner for owner, _ in leads}) >= roles else ():
                # A NULL owner is nobody, unless an outer join may have put it there.
                yield Owned(place.table, name, owner if self._needs_further_keys(place) else None)

    def location_of(self, traced: Traced) -> Relation | str | None:
        """Return a version's object, a source's table or the SQL that reads its files. None if it is gone."""
        if version := traced.version:
            return version.relation if self.inventory.kind_of(version.relation) else None
        if (source := traced.node.source) and source.path:
            # This brings the typed copies of the files up to date.
            return (last_accepted_sql if self.workspace.graph.nodes[traced.name].errors else read_source_sql)(
                self.workspace.config.root, source
            )
        return self.inventory.find(traced.node.address or traced.name) if source else None

    def copies(self) -> list[Copy]:
        """Return the mirrors and change logs, but for those of tables that are known to have nothing of her."""
        names = self.others - {each.name for each in self.tables if self.tagged.columns(each)}
        others = {*names, *(SOURCE + name for name in names)}
        return [copy for copy in self.records.copies.values() if copy.table not in others]

    def _look_for_tagged_values(self) -> None:
        """Look in the tables that no key leads to, and in the histories whose earlier code cannot be traced."""
        places, searched = (*self.sources, *self.stored), {place.relation for place in self.stored}
        by_object = self._by_object(each for each in self.tables if each not in self.holdings)
        unlinked = {
            at: each for at, each in by_object.items() if at not in searched and any(map(self.tagged.columns, each))
        }
        histories = list(filter(self.tagged.of_earlier_code, self.stored))
        self.tagged.collect(places if unlinked or histories else ())
        for place in self._places(unlinked):
            if found := self.tagged.find_in(place):
                place.left.update(*found.values())
                self.namesakes[place] = list(found)
        shared = self.tagged.shared(places if histories else ())
        for place in histories:
            found = self.tagged.find_in(place)
            if left := {each for one in found.values() for each in one if each.value.strip().lower() not in shared}:
                place.left |= left
                place.remains, place.is_referred_to = Trace.PERSONAL, True

    def _start(self) -> set[BaseColumn]:
        name, column = self._given
        shown = self.records.shown_in(self.workspace.config.environment).get(name)
        having = [each for each in self.tables if each.name == name and column in each.origins]
        if not having:
            hint = "name the column in the source that it comes from"
            raise error(f"nothing that is stored has the column {self.key}", hint=hint)
        chosen = min(having, key=lambda each: not (shown and each.version and each.version.id == shown.version))
        return {origin.base for origin in chosen.origins[column]}

    def _sources(self) -> Iterator[Place]:
        for traced in (each for each in self.holdings if each.node.source):
            if found := self.location_of(traced):
                yield self._described(Place(traced.name, Table(self._warehouse, found), [traced]))

    def _mirrors(self) -> Iterator[Place]:
        """Yield the copies of sources, which may be the last to know which orders were hers."""
        sources = {SOURCE + each.name: each for each in self.holdings if each.node.source}
        for copy in self.records.copies.values():
            if isinstance(copy, Mirror) and copy.table in sources and self.inventory.kind_of(copy.relation):
                traced = sources[copy.table]
                yield self._described(Place("", Table(self._warehouse, copy.relation), [traced]))

    def _stored(self) -> Iterator[Place]:
        by_object = self._by_object(self.holdings)
        for store in self.records.stores.values():
            has_version = any(each.store == store.id for each in self.records.versions.values())
            read = first_stamps(store.inputs).keys() - {store.model}
            if not (has_version or (read and read <= self.others)):
                by_object[store.relation] = []
        return map(self._described, self._places(by_object))

    def _by_object(self, tables: Iterable[Traced]) -> dict[Relation, list[Traced]]:
        """Group versions by the objects that hold their rows."""
        by_object: dict[Relation, list[Traced]] = {}
        for traced in tables:
            if (version := traced.version) and (store := self.records.stores.get(version.store or "")):
                by_object.setdefault(store.relation, []).append(traced)
            elif version and version.kind != "view":
                by_object.setdefault(version.relation, []).append(traced)
        return by_object

    def _places(self, by_object: dict[Relation, list[Traced]]) -> Iterator[Place]:
        stores = {store.relation: store for store in self.records.stores.values()}
        for relation, all_traced in by_object.items():
            if self.inventory.kind_of(relation) in ("table", "materialized view"):
                all_traced.sort(key=lambda each: each.version.built_at.timestamp() if each.version else 0, reverse=True)
                store = stores.get(relation)
                table = Table(self._warehouse, relation, _shape(all_traced, store))
                yield Place(store.model if store else all_traced[0].name, table, all_traced, store)

    def _described(self, place: Place) -> Place:
        """Fill in a place's keys and what would remain, by the names that its columns have now."""
        renamed = {old.lower(): new.lower() for old, new in place.store.renamed.items()} if place.store else {}
        columns, told = place.table.columns, set(BOOKKEEPING)
        known = [each for each in place.traced if each.is_known] or place.traced
        for traced in known:
            holding = self.holdings.get(traced, Holding())
            now = {name: renamed.get(name, name) for name in traced.origins}
            keys = {now[name]: key for name, key in holding.keys.items() if now[name] in columns.keys() - told}
            place.keys |= keys
            leads = ((now[owner], now[name]) for owner, name in self.keys.leads(traced))
            place.leads |= {pair for pair in leads if keys.keys() >= set(pair)}
            for name, trace in holding.strays.items():
                column = columns.get(now.get(name, ""))
                is_a_figure = column is not None and family(column.type) in ("integer", "decimal", "float", "time")
                is_gathered = (each := traced.node.column(name)) is not None and each.kind == "aggregated"
                is_harmless = is_a_figure and is_gathered and trace == Trace.VALUES
                place.remains = max(place.remains, Trace.COUNTED if is_harmless else trace)
            told.update(now.values())
        if not place.keys and (columns.keys() - told or not place.remains):
            place.remains = Trace.PERSONAL
        elif place.keys and place.store and place.store.is_irreplaceable:
            # Rows from before the key had its present column are not found by it.
            personal = {
                renamed.get(name, name)
                for each in known
                for name, trace in self.holdings[each].columns.items()
                if trace == Trace.PERSONAL
            }
            if place.table.has_keyless_rows(place.keys, (columns.keys() - told) | (personal & columns.keys())):
                place.remains = Trace.PERSONAL
        return place


def _shape(traced: list[Traced], store: Store | None) -> Shape:
    if store:
        return Shape(layout_of_store(store), store.guard)
    version, model = traced[0].version, traced[0].node.model
    assert version is not None
    settings = model and model.settings
    layout = TableLayout(settings.partition_by, settings.cluster_by, settings.partitions) if settings else TableLayout()
    return Shape(layout, version.guard)
