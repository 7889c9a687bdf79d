"""Lineage, names and digests against what DuckDB and Postgres do with random queries. No labels are involved.

HEADWATER_SOUNDNESS_QUERIES sets how many queries each test runs, and HEADWATER_SEEDS the first seed.
`pytest -s` prints the counts.
"""

import itertools
import os
import random
import re
import uuid
import zlib
from functools import partial

import duckdb
import pytest

from headwater.lineage.expand_stars import expand_stars
from headwater.lineage.paths import overlap, reads_of
from headwater.lineage.query import trace_query
from headwater.lineage.values import ROLES, ROW_ROLES, TableSchema
from headwater.sql.parsing.parser import parse
from headwater.sql_files.trace import trace
from tests.lineage.nested_queries import NestedQueryMaker
from tests.lineage.random_queries import PostgresQueryMaker, QueryMaker
from tests.lineage.random_tables import LEAVES, RandomTables, schema_for
from tests.seeds import seeds
from tests.workbench import PostgresWorkbench

QUERIES = int(os.environ.get("HEADWATER_SOUNDNESS_QUERIES", "60"))
# None of these touches the `n+1` and `n<` that end a recursion.
EDITS = {
    r"\b[a-fkxyz]\b": list("abcdefkxyz"),
    r"(?<![\w.+])\d\b(?!, \d| limit)": list("0123"),
    r"\bs\d+(?=\.)": [f"s{n}" for n in range(5)],
    r" [-+*] ": [" + ", " - ", " * "],
    r" (<|>|<=|=) ": [" < ", " > ", " = "],
    r"\b(sum|max|min|count)\b": ["sum", "max", "min", "count"],
    r"\b(left |right |full )?join\b": ["join", "left join", "right join", "full join"],
    r"(union all|union|except|intersect)(?= \()": ["union all", "union", "except", "intersect"],
    r"select (distinct )?": ["select ", "select distinct "],
    r"\b[tuv](?= s\d)": list("tuv"),
    r"(?<=')[xy](?=')": list("xy"),
    r"include nulls|rollup|not ": [""],
}


@pytest.fixture(scope="module", params=["duckdb", pytest.param("postgres", marks=pytest.mark.postgres)])
def tables(request, tmp_path_factory):
    if request.param == "duckdb":
        yield RandomTables(duckdb.connect(config={"threads": 1}), "duckdb")
        return
    server = request.getfixturevalue("postgres_server")
    workbench = PostgresWorkbench(tmp_path_factory.mktemp("soundness"), server, f"t_{uuid.uuid4().hex}")
    with workbench.connect(prepare_threshold=None) as connection:
        yield RandomTables(connection, "postgres")
    workbench.close()


@pytest.fixture(params=["flat", pytest.param("nested", marks=pytest.mark.slow)])
def queries(request, tables):
    """Queries that the engine runs, each with its result. Each test gets others."""

    def statement(seed):
        if request.param == "nested":
            return NestedQueryMaker(seed, tables.dialect).statement()
        return (QueryMaker if tables.dialect == "duckdb" else PostgresQueryMaker)(seed).statement()

    first = seeds(1).start + zlib.crc32(request.node.originalname.encode())
    ran = ((sql, tables.values(sql)) for sql in map(statement, itertools.count(first)))
    return itertools.islice(((sql, values) for sql, values in ran if values is not None), QUERIES)


def traced(sql, dialect):
    return trace_query(parse(sql, dialect)[0], sql, dialect, partial(shape_of, dialect))


def shape_of(dialect, parts):
    columns = schema_for(dialect).get(parts[0])
    return columns and TableSchema(parts[0], tuple(columns), tuple(columns.values()))


def may_depend_on(column, leaf):
    table, name, *_ = leaf.split(".")
    return any(base in (f"{table}.{name}", f"{table}.*") for role in ROLES for base in getattr(column, role))


@pytest.mark.parametrize("has_schema", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["a schema", "none"])
def test_a_base_column_that_changes_an_output_column_is_in_its_sets(tables, queries, has_schema):
    faults, tried = [], 0
    for sql, values in queries:
        (statement,) = trace(sql, tables.dialect, schema_for(tables.dialect) if has_schema else None).statements
        names = [column.name for column in statement.columns]
        is_open = "*" in names
        is_complete = not statement.warnings and names == [name for name, _ in values]
        # The fields of a struct are not always known, as those of Postgres's composite types. That has to be warned of.
        may_guess = not has_schema or re.search(r"from n\b", sql)
        if statement.error or not (is_complete or (may_guess and statement.warnings)):
            faults.append((sql, statement.error, *statement.warnings, names))
            continue
        is_open |= len(names) != len(values)
        candidates = [statement.columns if is_open else [statement.columns[n]] for n in range(len(values))]
        for leaf in LEAVES:
            is_listed = [any(may_depend_on(column, leaf) for column in columns) for columns in candidates]
            if re.search(rf"\b{leaf[0]}\b", sql) and not all(is_listed):
                tried += 1
                after = tables.values(sql, leaf) or values
                pairs = zip(values, after, is_listed, strict=True)
                faults += [(sql, old[0], leaf) for old, new, listed in pairs if old != new and not listed]
    print(f"{QUERIES} queries, {tried} runs with one column changed, {len(faults)} faults")
    assert tried > QUERIES / 2
    assert faults == []


@pytest.mark.slow
def test_a_field_that_changes_an_output_column_is_among_the_paths_that_it_reads(tables):
    faults, tried = [], 0
    statements = (NestedQueryMaker(seed, tables.dialect).statement() for seed in itertools.count(seeds(1).start))
    ran = ((sql, values) for sql in statements if (values := tables.values(sql)))
    for sql, values in itertools.islice(ran, QUERIES):
        found = traced(sql, tables.dialect)
        if len(found.columns) != len(values) or any(column.name == "*" for column in found.columns):
            continue
        shared = [read for role in ROW_ROLES for read in reads_of(found.rows, role)]
        reads = [shared + [read for role in ROLES for read in reads_of(each, role)] for each in found.columns]
        for leaf in (leaf for leaf in LEAVES if leaf.count(".") > 1):
            table, name, *path = leaf.split(".")
            is_listed = [any(r[:2] == (table, name) and overlap(r[2], tuple(path)) for r in each) for each in reads]
            is_spared = [any(r[:2] == (table, name) for r in each) for each in reads]
            if any(column and not field for column, field in zip(is_spared, is_listed, strict=True)):
                tried += 1
                pairs = zip(values, tables.values(sql, leaf) or values, is_listed, strict=True)
                faults += [(sql, old[0], leaf) for old, new, listed in pairs if old != new and not listed]
    print(f"{QUERIES} queries, {tried} runs with one field changed, {len(faults)} faults")
    assert tried > QUERIES / 5
    assert faults == []


def test_an_edit_that_changes_a_columns_values_changes_its_digest_or_that_of_the_rows(tables, queries):
    faults, effective, chance = [], 0, random.Random(0)
    for sql, values in queries:
        before = traced(sql, tables.dialect)
        places = [(found, choices) for pattern, choices in EDITS.items() for found in re.finditer(pattern, sql)]
        for found, choices in chance.sample(places, min(len(places), 5)):
            edited = sql[: found.start()] + chance.choice(choices) + sql[found.end() :]
            new_values = tables.values(edited) if edited != sql else None
            if new_values is None or new_values == values:
                continue
            after = traced(edited, tables.dialect)
            # A model with a warning is built again after any edit.
            if (
                before.findings
                or after.findings
                or (len(before.columns), len(after.columns)) != (len(values), len(new_values))
            ):
                continue
            effective += 1
            old = {
                (column.digest, before.rows.digest): v for column, (_, v) in zip(before.columns, values, strict=True)
            }
            for column, (_, new) in zip(after.columns, new_values, strict=True):
                if old.get((column.digest, after.rows.digest), new) != new:
                    faults.append((sql, edited, column.name))
    print(f"{effective} edits that changed a result, {len(faults)} faults")
    assert effective > QUERIES / 10
    assert faults == []


def test_a_query_gives_the_same_with_its_stars_written_out(tables, queries):
    dialect = tables.dialect
    for sql, values in queries:
        expanded = expand_stars(parse(sql, dialect)[0], sql, dialect, partial(shape_of, dialect))
        if expanded != sql:
            assert tables.values(expanded) == values, (sql, expanded)
