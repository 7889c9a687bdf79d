"""Works out which sources and seeds a sample cuts down, and writes the model for each."""

from __future__ import annotations

from msgspec import Struct

from headwater.compiler.drafts import ModelDefinition
from headwater.compiler.names import Catalog
from headwater.compiler.samples.joins import BaseJoins, is_base
from headwater.errors import did_you_mean, error
from headwater.graph.graph import Graph, Node, reachable
from headwater.graph.selectors import find
from headwater.lineage.values import BaseColumn
from headwater.project.model import Model
from headwater.project.settings.model import Settings
from headwater.project.settings.samples import SAMPLE_SCHEMA, Sample, Share
from headwater.sql.dialects import dialect_facts
from headwater.sql.quote import quote_identifier
from headwater.sql.types import family

_DIGITS = 8


class Cut(Struct):
    """Which rows of a table are kept."""

    shares: dict[str, float] = {}
    """The columns whose own values decide, each with its percentage."""
    parents: list[tuple[str, BaseColumn]] = []
    """Each column that has to match a key in another table's sample."""


def sample_models(graph: Graph, sample: Sample, catalog: Catalog) -> dict[str, ModelDefinition]:
    """Return the model that takes the place of each table that is cut down, by that table's name."""
    read = {parent for node in graph.nodes.values() if node.materialized != "script" for parent in node.parents}
    cuts = _cuts(graph, sample) if sample.shares else {n: Cut() for n in sorted(read) if is_base(graph.nodes[n])}
    written = {node.stored_at.connection for node in graph.nodes.values() if node.model}
    definitions = {}
    for name, cut in cuts.items():
        site = graph.nodes[name].stored_at
        # A connection that the project only reads may be an application's own database.
        sink = catalog.connections[0] if site.connection and site.connection not in written else None
        settings = Settings(
            materialized="table", refresh="full", description=str(sample), connection=site.connection or None, sink=sink
        )
        definitions[name] = _definition(graph, graph.nodes[name], cut, settings, catalog.dialect(site))
    return definitions


def _cuts(graph: Graph, sample: Sample) -> dict[str, Cut]:
    """Follow joins away from keys. A table that sampled rows only look things up in stays whole, so all are found."""
    joins, cuts, depths = BaseJoins(graph), dict[str, Cut](), dict[str, int]()
    chosen: dict[BaseColumn, float] = {}
    for share in sample.shares:
        if chosen.setdefault(_column_of(graph, share), share.percent) != share.percent:
            raise error(f"the sample gives {share.column} two shares", hint="keep one")
    for (table, column), percent in chosen.items():
        if not (joins.equal.get((table, column)) or joins.is_key((table, column))):
            keys = [each.name for each in graph.nodes[table].columns if joins.is_key((table, each.name))]
            hint = (
                f"try {table}.{keys[0]}"
                if keys
                else "name a column that a model joins on, or give this one a `unique` test"
            )
            raise error(f"{table}.{column} is no key of anything", hint=hint)
        cuts.setdefault(table, Cut()).shares[column], depths[table] = percent, 0
    # A column that matches a key leads on too, and what it leads to has to match that key.
    key_of = {base: base for base in chosen}
    waiting = list(cuts)

    def matched_by(table: str) -> list[str]:
        return [key[0] for _, key in cuts[table].parents]

    for table in waiting:
        for base in sorted(each for each in joins.equal if each[0] == table and (each in key_of or joins.is_key(each))):
            for other in sorted(each for each in joins.equal[base] if each[0] != table and each not in key_of):
                key, is_further = key_of.get(base, base), depths.setdefault(other[0], depths[table] + 1) > depths[table]
                # A table that is cut already has to match too, unless the key's own sample is taken from it.
                if (is_further or not joins.is_key(other)) and other[0] not in reachable([key[0]], matched_by):
                    waiting += [other[0]] * (other[0] not in cuts)
                    key_of[other] = key
                    cuts.setdefault(other[0], Cut()).parents.append((other[1], key))
    return cuts


def _column_of(graph: Graph, share: Share) -> BaseColumn:
    node, column = find(graph, share.column)
    if not is_base(node):
        raise error(f"{node.name} is a model", hint="a sample is taken of a source or a seed, so name the column there")
    if not column:
        hint = did_you_mean("id", [each.name for each in node.columns])
        raise error(
            f"the sample `{share.column}` names no column", hint=hint or f"write {node.name}.KEY={share.percent:g}%"
        )
    return node.name, column.name


def sample_name(table: str) -> str:
    return f"{SAMPLE_SCHEMA}.{table.replace('.', '__')}"


def _definition(graph: Graph, node: Node, cut: Cut, settings: Settings, dialect: str) -> ModelDefinition:
    facts = dialect_facts(dialect)
    text_type = "STRING" if dialect == "bigquery" or facts.family == "spark" else "VARCHAR"

    def value(alias: str, column: str, as_text: bool) -> str:
        name = f"{alias}.{quote_identifier(facts.folded(column) if column.islower() else column, dialect)}"
        return f"CAST({name} AS {text_type})" if as_text else name

    def family_of(base: BaseColumn) -> str | None:
        column = graph.nodes[base[0]].column(base[1])
        return family(column.type) if column and column.type else None

    conditions = []
    for column, percent in ((column, percent) for column, percent in cut.shares.items() if percent < 100):
        hashed, bound = facts.md5_hex.format(value("t", column, True)), int(percent / 100 * 16**_DIGITS)
        conditions.append(f"SUBSTRING({hashed}, 1, {_DIGITS}) < '{bound:0{_DIGITS}x}'")
    bindings, optional = {("whole",): node.name}, len({column for column, _ in cut.parents}) > 1
    for number, (column, key) in enumerate(cut.parents):
        bindings[f"parent_{number}",] = sample_name(key[0])
        as_text = family_of(key) is None or family_of(key) != family_of((node.name, column))
        match = f"{value('t', column, as_text)} IN (SELECT {value('p', key[1], as_text)} FROM parent_{number} AS p)"
        conditions.append(f"({value('t', column, False)} IS NULL OR {match})" if optional else match)
    if optional:
        present = (f"{value('t', column, False)} IS NOT NULL" for column, _ in cut.parents)
        conditions.append(f"({' OR '.join(present)})")
    where = " AND ".join(conditions) or ("1 = 1" if cut.shares else "1 = 0")
    sql = f"SELECT * FROM whole AS t WHERE {where}"
    schema, _, table = sample_name(node.name).partition(".")
    model = Model(
        schema=schema,
        table=table,
        path=f"the sample of {node.name}",
        settings=settings,
        dialect=dialect,
        text=sql,
        sql=sql,
        template=False,
    )
    return ModelDefinition(model, bindings=tuple(bindings.items()))
