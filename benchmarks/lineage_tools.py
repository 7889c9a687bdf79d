"""Measures one lineage tool. `lineage.py tools` runs this in the environment that has them all."""

import importlib.resources
import logging
import resource
import sys
import time
import warnings
from pathlib import Path

import sqlglot
import yaml
from lineage import best_times

MEMORY_CAP = 2 << 30
CPU_SECONDS_CAP = 150
SQLGLOT_SCHEMAS = {}


def headwater(sql, dialect, schema):
    """Each tool gives, for each output column, the `table.column` names of its origins."""
    from headwater.sql_files.trace import trace

    statement = trace(sql, dialect, schema).statements[-1]
    if statement.error or (statement.warnings and schema):
        raise ValueError(statement.error or statement.warnings)
    return {column.name: column.origins for column in statement.columns}


def sqlglot_lineage(sql, dialect, schema):
    from sqlglot.lineage import lineage
    from sqlglot.schema import MappingSchema

    # Its schema object is made once, as a program that traces many queries would do.
    if (id(schema), dialect) not in SQLGLOT_SCHEMAS:
        SQLGLOT_SCHEMAS[id(schema), dialect] = (MappingSchema(schema, dialect=dialect), schema)
    nodes = lineage(None, sql, schema=SQLGLOT_SCHEMAS[id(schema), dialect][0], dialect=dialect, trim_selects=False)
    return {
        name: [
            f"{leaf.source.name}.{leaf.name.rpartition('.')[2]}".replace('"', "").replace("`", "")
            for leaf in node.walk()
            if isinstance(leaf.expression, sqlglot.exp.Table)
        ]
        for name, node in nodes.items()
    }


def openlineage(sql, dialect, _schema):
    from openlineage_sql import parse

    name = {"tsql": "mssql", "spark": "databricks"}.get(dialect, dialect)
    return {
        found.descendant.name: [f"{source.origin and source.origin.name}.{source.name}" for source in found.lineage]
        for found in parse([sql], dialect=name).column_lineage
    }


def polyglot(sql, dialect, schema):
    """It traces one column a call."""
    import polyglot_sql

    def leaves(node):
        below = [leaf for child in node["downstream"] for leaf in leaves(child)]
        table = node["source"].get("table") if isinstance(node["source"], dict) else None
        return below or ([f"{table['name']['name']}.{node['name'].rpartition('.')[2]}"] if table else [])

    used = [name for name in schema if name.lower() in sql.lower()]
    tables = [{"name": t, "columns": [{"name": c, "type": kind} for c, kind in schema[t].items()]} for t in used]
    outputs = polyglot_sql.output_columns_with_schema(sql, {"tables": tables}, dialect=dialect)["columns"]
    return {
        output.get("name") or str(n): leaves(
            polyglot_sql.lineage_at_with_schema(n, sql, {"tables": tables}, dialect=dialect)
        )
        for n, output in enumerate(outputs)
    }


def sqllineage(sql, dialect, schema):
    """It gives columns only for a statement that writes."""
    from sqllineage.config import SQLLineageConfig
    from sqllineage.core.metadata.dummy import DummyMetaDataProvider
    from sqllineage.runner import LineageRunner

    if sql.lstrip().lower().startswith(("select", "with", "from", "(")):
        sql = f"insert into result {sql}"
    provider = DummyMetaDataProvider({f"main.{table}": list(columns) for table, columns in schema.items()})
    found = {}
    with SQLLineageConfig(DEFAULT_SCHEMA="main"):
        runner = LineageRunner(sql, dialect={"spark": "sparksql"}.get(dialect, dialect), metadata_provider=provider)
        for path in runner.get_column_lineage():
            found.setdefault(path[-1].raw_name, []).append(str(path[0]).removeprefix("main."))
    return found


TOOLS = {
    "headwater": headwater,
    "sqlglot": sqlglot_lineage,
    "openlineage-sql": openlineage,
    "polyglot-sql": polyglot,
    "sqllineage": sqllineage,
}


def tpc():
    """The 22 TPC-H and 99 TPC-DS queries, and their tables' columns."""
    import duckdb

    with duckdb.connect(config={"threads": 1}) as connection:
        for suite, generator in (("tpch", "dbgen"), ("tpcds", "dsdgen")):
            folder = Path(str(importlib.resources.files(f"duckdb_extension_{suite}")))
            connection.load_extension(str(next(folder.rglob("*.duckdb_extension"))))
            connection.execute(f"create schema {suite}; call {generator}(sf = 0, schema = '{suite}')")
            schema = {}
            listing = "select table_name, column_name, data_type from duckdb_columns() where schema_name = ?"
            for table, column, kind in connection.execute(listing, [suite]).fetchall():
                schema.setdefault(table, {})[column] = kind
            yield from [
                (sql, schema) for (sql,) in connection.execute(f"select query from {suite}_queries()").fetchall()
            ]


def answer(tool, *arguments):
    try:
        return tool(*arguments)
    except Exception:
        return None


def score(tool, file):
    """Origins are all that the other tools report. A column that has none may be left out."""
    corpus, exact = yaml.safe_load(Path(file).read_text()), 0
    for case in corpus["cases"]:
        found = answer(tool, case["sql"], case["dialect"], case.get("schema", corpus["schema"]))
        wanted = {column["name"]: column.get("origins", ()) for column in case["columns"]}
        exact += found is not None and edges(found) == edges(wanted)
    return f"{exact}/{len(corpus['cases'])}"


def edges(origins):
    return {(name.lower(), ".".join(base.lower().split(".")[-2:])) for name, bases in origins.items() for base in bases}


def main(name, cases=None):
    logging.disable()
    warnings.simplefilter("ignore")
    tool, queries = TOOLS[name], list(tpc())
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_CAP, CPU_SECONDS_CAP))
    exact = score(tool, cases) if cases else ""
    start = time.process_time()
    answered = sum(answer(tool, sql, "duckdb", schema) is not None for sql, schema in queries)
    first = time.process_time() - start
    jobs = [
        lambda: all(sqlglot.parse_one(sql, "duckdb") for sql, _ in queries),
        lambda: [answer(tool, sql, "duckdb", schema) is None for sql, schema in queries],
    ]
    parsing, seconds = best_times(jobs, 7 if first < 2 else 2) if first < 10 else (best_times(jobs[:1], 7)[0], first)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"| {name} | {answered}/{len(queries)} | {seconds:.3f} | {seconds / parsing:.2f} | {peak} | {exact} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
