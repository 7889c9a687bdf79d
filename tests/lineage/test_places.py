"""Each quoted clause holds the column that is credited to it, in generated queries and in the case files."""

import re

import pytest
from sqlglot import exp

from headwater.lineage.places import Place
from headwater.lineage.query import trace_query
from headwater.lineage.trails.query import PlacedQuery
from headwater.lineage.values import ROLES, ROW_ROLES, TableSchema
from headwater.sql.parsing.parser import parse
from tests.lineage.random_queries import TABLES, QueryMaker
from tests.lineage.test_cases import shape_of, single_queries
from tests.seeds import seeds

WITHOUT_NAMES = re.compile(
    r"\*|\b(all|natural|columns|pivot|unpivot|table)\b|^(group|order) by .*\d|[#$]\d|^from |^on \(.*\d"
)
"""The ways to use a column without writing its name."""


def generated_schema(parts):
    return TableSchema(parts[0], tuple(TABLES[parts[0]])) if parts[0] in TABLES else None


def hops_of(trace):
    for column in trace.columns:
        yield from ((source, role, column.name) for role in ROLES for source in getattr(column, role))
    yield from ((source, role, None) for role in ROW_ROLES for source in getattr(trace.rows, role))


def faults_in(sql, dialect, schema_of):
    trace = trace_query(parse(sql, dialect)[0], sql, dialect, schema_of)
    if any(finding.code != "ambiguous_column" and not finding.lacks_columns for finding in trace.findings):
        return
    query = PlacedQuery(sql, dialect, schema_of)
    references = query.places(Place).references
    indirect = {each.place.span for each in references if each.kind in ("row", "position")}
    for source, role, column in hops_of(trace):
        ways = query.ways(source, role, column)
        if not ways:
            yield f"no place gives {source} the role {role} in {column}"
        for way in ways:
            if not any(".".join(read.split(".")[:-1]) == source[0] for step in way.steps for read in step.reads):
                yield f"the way of {source} to {column} does not start at its table"
            for step in way.steps:
                text = sql[slice(*step.span)].lower()
                if text.count("(") != text.count(")"):
                    yield f"`{text}` is cut short"
                for name in (read.rpartition(".")[2].lower() for read in step.reads):
                    is_indirect = WITHOUT_NAMES.search(text) or indirect.intersection(step.references)
                    is_selected = step.clause in ("distinct", "union", "intersect", "except", "column list")
                    if name not in text and not (is_indirect or is_selected or name == "*"):
                        yield f"`{text}` is credited with {name}"


@pytest.mark.parametrize("schema_of", [generated_schema, lambda _: None], ids=["known columns", "unknown columns"])
def test_each_quoted_clause_of_a_generated_query_holds_its_column(schema_of):
    for seed in (first * 60 + number for first in seeds(1) for number in range(60)):
        sql = QueryMaker(seed).statement()
        assert list(faults_in(sql, "duckdb", schema_of)) == [], sql


def test_each_quoted_clause_of_the_cases_holds_its_column():
    # The stages of a pipe are queries that sqlglot makes up.
    cases = [(dialect, sql) for dialect, sql in single_queries() if "|>" not in sql]
    faults = {sql: found for dialect, sql in cases if (found := list(faults_in(sql, dialect, shape_of)))}
    assert faults == {}


def test_every_name_in_a_generated_query_is_a_reference():
    for seed in (first * 60 + number for first in seeds(1) for number in range(60)):
        sql = QueryMaker(seed).statement()
        listed = {each.place.span[0] for each in PlacedQuery(sql, "duckdb", generated_schema).places(Place).references}
        for column in parse(sql, "duckdb")[0].find_all(exp.Column):
            if isinstance(column.this, exp.Identifier) and column.table:
                assert listed & {part.meta["start"] for part in column.parts}, (column.sql(), sql)


def test_a_reference_points_at_what_gives_the_column_its_name():
    sql = (
        "with c(x) as (select a from t union all select c from u), d as (select * exclude (b), b as y from t) "
        "select x, y as z from c, d join u using (k) order by z"
    )
    places = PlacedQuery(sql, "duckdb", generated_schema).places(Place)

    def named(target):
        return f"{target.table}.{target.name}" if hasattr(target, "table") else f"{target.kind} {target.name}"

    assert [(sql[slice(*each.place.span)], each.kind, *map(named, each.targets)) for each in places.references] == [
        ("a", "name", "t.a"),
        ("c", "name", "u.c"),
        ("b", "exclude", "t.b"),
        ("b", "name", "t.b"),
        ("x", "name", "list x"),
        ("y", "name", "alias y"),
        ("k", "using", "star k", "u.k"),
        ("z", "name", "alias z"),
    ]
    assert [[named(*column.copies) for column in star.columns] for star in places.stars] == [["t.k", "t.a"]]
