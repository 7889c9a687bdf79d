"""Lists the references and definitions of a resolved query, as plain values."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from sqlglot import exp

from headwater.lineage.places import (
    Definition,
    Place,
    QueryPlaces,
    Reference,
    Star,
    TableColumn,
    TableReference,
    Target,
)
from headwater.lineage.resolve.identifiers import display_name
from headwater.lineage.resolve.resolved import (
    STAR,
    Defined,
    FromTable,
    LaterBranch,
    Picked,
    ResolvedRelation,
    Value,
)
from headwater.lineage.resolve.scope import Mentions
from headwater.lineage.spans import span_of
from headwater.lineage.trails.extents import Extents
from headwater.sql.text import Span

Locate = Callable[[Span], Place]
"""From a span of the SQL that was parsed to its place in the user's file."""


def relation_of(node: exp.Expr) -> str | None:
    """Return the name of the CTE or subquery that a node is in: empty if it has none, None in the outermost query."""
    around: exp.Expr | None = node
    while around is not None:
        if isinstance(around, exp.TableAlias):
            return display_name(around.this) if around.this else ""
        alias = around.args.get("alias")
        is_relation = isinstance(around, exp.CTE | exp.Subquery | exp.Lateral | exp.Pivot)
        if isinstance(alias, exp.TableAlias) and alias.this and is_relation and around.arg_key != "expressions":
            return display_name(alias.this)
        if isinstance(around, exp.CTE):
            return display_name(alias.this) if alias else ""
        is_inner = isinstance(around, exp.Query) and around.parent is not None
        if is_inner and not isinstance(around.parent, exp.SetOperation | exp.Subquery | exp.CTE | exp.Lateral):
            return ""
        around = around.parent
    return None


class Names:
    """Turns the marks of one query into `QueryPlaces`."""

    def __init__(self, extents: Extents, locate: Locate, table_name: Callable[[str], str]) -> None:
        self._extents = extents
        self._locate = locate
        self._table_name = table_name
        self._definitions: dict[tuple[int, str], Definition] = {}

    def places(self, mentions: Mentions, relation: ResolvedRelation) -> QueryPlaces:
        """List them all. What the resolver met twice, as in a recursive CTE, is listed once."""
        stars: dict[int, tuple[Place, dict[Definition, None]]] = {}
        for mark in mentions.definitions:
            definition = self._definition(mark)
            if mark.kind in ("name", "star"):
                definition.copies = tuple(dict.fromkeys([*definition.copies, *self._targets(mark.value)]))
        for item, value in mentions.starred:
            columns = stars.setdefault(id(item), (self._locate(self._extents.item(item)), {}))[1]
            columns.update((each, None) for each in self._targets(value) if isinstance(each, Definition))
        references: dict[tuple[Span, str], Reference] = {}
        for each in mentions.references:
            span = self._extents.item(each.node) if each.kind == "natural" else span_of(each.node)
            known = references.get((span, each.kind))
            targets = dict.fromkeys([*(known.targets if known else ()), *self._targets(each.value)])
            references[span, each.kind] = Reference(self._locate(span), each.kind, tuple(targets), each.clause)
        tables = {span_of(named.path[-1]): named for named in mentions.tables}
        return QueryPlaces(
            tuple(references[key] for key in sorted(references)),
            tuple(sorted(self._definitions.values(), key=lambda definition: definition.item)),
            tuple(tuple(self._targets(field.value)) for field in relation.fields),
            tuple(Star(place, tuple(columns)) for place, columns in sorted(stars.values(), key=lambda star: star[0])),
            tuple(
                TableReference(
                    self._locate((span_of(named.path[0])[0], span[1])),
                    named.table and self._table_name(named.table),
                    self._place(named.cte),
                    self._place(named.alias),
                )
                for span, named in sorted(tables.items())
            ),
        )

    def _place(self, identifier: exp.Expr | None) -> Place | None:
        return self._locate(span_of(identifier)) if identifier else None

    def _definition(self, mark: Defined) -> Definition:
        key = id(mark.item), mark.name
        if key not in self._definitions:
            item, identifier = self._locate(self._extents.item(mark.item)), self._place(mark.identifier)
            self._definitions[key] = Definition(mark.name, mark.kind, relation_of(mark.item), item, identifier)
        return self._definitions[key]

    def _targets(self, value: Value) -> Iterator[Target]:
        """Yield what gives a value its name."""
        waiting = [(mark, "") for mark in reversed(value.marks)]
        while waiting:
            mark, picked = waiting.pop()
            if isinstance(mark, FromTable):
                for table, column in mark.value.origins:
                    yield TableColumn(self._table_name(table), picked if column == STAR and picked else column)
            elif isinstance(mark, Defined) and not (picked and mark.kind == "star"):
                yield self._definition(mark)
            elif not isinstance(mark, LaterBranch):
                picked = mark.name if isinstance(mark, Picked) else picked
                waiting += [(inner, picked) for inner in reversed(mark.value.marks)]
