"""Starts fakesnow on the port given, with what it lacks of Snowflake made up here, from Snowflake's manual.

What is shimmed proves that Headwater sends the statement, and no more. It runs in the emulator's own environment.
"""

import asyncio
import gzip
import json
import re
import sys
import threading
from importlib import import_module
from string import Template

import duckdb
import pyarrow
import snowflake_catalog
import snowflake_writes
import sqlglot
import uvicorn
from fakesnow import arrow, info_schema, rowtype, transforms, variables
from fakesnow.cursor import FakeSnowflakeCursor
from fakesnow.transforms.stage import internal_dir
from snowflake.connector.errors import ProgrammingError
from snowflake_catalog import MATERIALIZED, NAME, TEXT
from sqlglot import exp
from sqlglot.tokens import TokenType
from starlette.responses import JSONResponse
from starlette.routing import Route

# The package has a function of the same name.
server = import_module("fakesnow.server")
emulated = FakeSnowflakeCursor.execute
turns = {}
making_stage = threading.Lock()


def statements(text):
    cuts = [token.start for token in sqlglot.tokenize(text, "snowflake") if token.token_type is TokenType.SEMICOLON]
    pieces = (text[start + 1 : end].strip() for start, end in zip([-1, *cuts], [*cuts, len(text)], strict=True))
    return [piece for piece in pieces if piece]


def on_duckdb(cursor, sql):
    return cursor._duck_conn.execute(sql)


def comment(cursor, what, text):
    on_duckdb(cursor, f"COMMENT ON {what} IS {sqlglot.transpile(text, 'snowflake', 'duckdb')[0]}")


def kind_of(cursor, name):
    return (
        "VIEW" if on_duckdb(cursor, f"FROM duckdb_views() WHERE {is_named('view_name', name)}").fetchall() else "TABLE"
    )


def is_named(column, name):
    parts = [exp.Literal.string(part.name).sql() for part in exp.to_table(name, dialect="duckdb").parts]
    return f"(database_name, schema_name, {column}) = ({', '.join(parts)})"


def create(cursor, replace, kind, name, listed, text, query):
    """Comments, COPY GRANTS and MATERIALIZED. A list of columns must name all that the query has."""
    is_view = kind.endswith("VIEW")
    emulated(cursor, f"CREATE {replace or ''}{'VIEW' if is_view else 'TABLE'} {name} AS {query}")
    columns = re.findall(rf"({NAME})(?: COMMENT ({TEXT}))?", listed or "")
    real = [row[0] for row in on_duckdb(cursor, f"DESCRIBE {name}").fetchall()]
    if columns and [column[1:-1].replace('""', '"') for column, _ in columns] != real:
        raise ProgrammingError("Invalid column definition list", errno=2026)
    for column, column_text in columns:
        comment(cursor, f"COLUMN {name}.{column}", column_text or "NULL")
    comment(cursor, f"{'VIEW' if is_view else 'TABLE'} {name}", text or "NULL")
    if kind == "MATERIALIZED VIEW":
        on_duckdb(
            cursor,
            f"INSERT INTO {MATERIALIZED} SELECT view_oid FROM duckdb_views() WHERE {is_named('view_name', name)}",
        )


def clone(cursor, replace, name, original):
    """It would not replace a table, nor copy comments."""
    on_duckdb(cursor, f"CREATE {replace or ''}TABLE {name} AS FROM {original}")
    where = f"WHERE {is_named('table_name', original)} AND comment IS NOT NULL"
    texts = f"SELECT column_name, comment FROM duckdb_columns() {where} UNION ALL SELECT NULL, comment FROM duckdb_tables() {where}"
    for column, text in on_duckdb(cursor, texts).fetchall():
        what = f'COLUMN {name}."{column}"' if column else f"TABLE {name}"
        on_duckdb(cursor, f"COMMENT ON {what} IS {exp.Literal.string(text).sql('duckdb')}")


def comment_on_columns(cursor, name, items):
    for column, text in re.findall(rf"COLUMN ({NAME}) COMMENT ({TEXT})", items):
        comment(cursor, f"COLUMN {name}.{column}", text)


def merge(cursor, sql):
    on_duckdb(cursor, cursor._transform(sqlglot.parse_one(sql, "snowflake"), None).sql("duckdb"))


def cancel(cursor, session):
    for connection in list(server.sessions.values()):
        if id(connection) == int(session):
            connection._duck_conn.interrupt()


def copy(cursor, name, stage):
    """Its own knows few options, and no name that needs quotes."""
    folder = stage_folder(cursor, name)
    (count,) = on_duckdb(cursor, f"INSERT INTO {name} BY NAME FROM read_parquet('{folder}/*')").fetchone()
    return f'SELECT {count} AS "rows_loaded"'


def stage_folder(cursor, name):
    return internal_dir(f"{cursor._conn.database}.PUBLIC.{stage_name(name)}").removeprefix("file://").rstrip("/")


def stage_name(name):
    return "S" + name.replace("%", "").encode().hex().upper()[-120:]


def put(cursor, file, stage):
    named = f"{cursor._conn.database}.PUBLIC.{stage_name(sqlglot.parse_one(stage, 'snowflake').name[1:])}"
    # Two seeds load side by side, and in DuckDB two sessions that create one schema are in conflict.
    with making_stage:
        on_duckdb(cursor, f'CREATE SCHEMA IF NOT EXISTS "{cursor._conn.database}".PUBLIC')
        emulated(cursor, f"CREATE STAGE IF NOT EXISTS {named}")
    return f"PUT {file} @{named} AUTO_COMPRESS = FALSE"


def create_function(cursor, name, parameter, body):
    """A function of one integer, in SQL. It has none, so this is a macro."""
    on_duckdb(cursor, f"CREATE OR REPLACE MACRO {name}({parameter}) AS {body}")


def functions(cursor, database, schema_name):
    found = on_duckdb(
        cursor,
        "SELECT schema_name, function_name, macro_definition FROM duckdb_functions() "
        f"WHERE NOT internal AND database_name = '{database[1:-1]}' AND schema_name = {schema_name}",
    ).fetchall()
    rows = [f"SELECT '{schema}', '{name}', '', '', 'SQL', '{body}', true" for schema, name, body in found]
    return " UNION ALL ".join(rows) or "SELECT 1 WHERE false"


SHIMS = {
    **snowflake_catalog.SHIMS,
    r"CREATE OR REPLACE FUNCTION (\S+)\((\w+) INT\) RETURNS INT AS '(.*)'": create_function,
    rf"SELECT function_schema, .* FROM ({NAME})\.INFORMATION_SCHEMA\.FUNCTIONS WHERE function_schema = ({TEXT})": functions,
    rf"CREATE (OR REPLACE )?(TABLE|VIEW|MATERIALIZED VIEW) ({NAME})(?: COPY GRANTS)?(?: \(((?:{NAME}(?: COMMENT {TEXT})?(?:, )?)+)\))?(?: COPY GRANTS)?(?: COMMENT = ({TEXT}))? AS (.*)": create,
    rf"CREATE (OR REPLACE )?TABLE ({NAME}) CLONE ({NAME})(?: COPY GRANTS)?": clone,
    rf"COMMENT ON (?:TABLE|VIEW|MATERIALIZED VIEW) ({NAME}) IS ({TEXT})": lambda cursor, name, text: comment(cursor, f"{kind_of(cursor, name)} {name}", text),
    rf"ALTER (?:TABLE|VIEW|MATERIALIZED VIEW) ({NAME}) ALTER (COLUMN {NAME} COMMENT .*)": comment_on_columns,
    rf"ALTER (?:TABLE|MATERIALIZED VIEW) {NAME} (?:CLUSTER BY|RESUME RECLUSTER|ADD PRIMARY KEY).*": lambda cursor: None,
    rf"DROP MATERIALIZED VIEW IF EXISTS ({NAME})": lambda cursor, name: f"DROP VIEW IF EXISTS {name}",
    rf"SHOW PRIMARY KEYS IN TABLE {NAME}": lambda cursor: "SELECT 1 AS key_sequence WHERE false",
    r"SELECT SYSTEM\$CANCEL_ALL_QUERIES\((\d+)\)": cancel,
    r"(MERGE INTO .*)": merge,
    rf"PUT ({TEXT}) ({TEXT}) AUTO_COMPRESS = FALSE": put,
    rf"COPY INTO ({NAME}) FROM ({TEXT}) .*": copy,
}  # fmt: skip


def mind_case(cursor, sql):
    """DuckDB finds a column in any case, and Snowflake does not."""
    try:
        tree = sqlglot.parse_one(sql, "snowflake")
    except sqlglot.ParseError:
        return
    spelled = {each: each.name if each.quoted else each.name.upper() for each in tree.find_all(exp.Identifier)}
    used = {spelled[each.this] for each in tree.find_all(exp.Column) if each.this in spelled}
    tables = [table for table in tree.find_all(exp.Table) if table.db]
    if not used or not tables or any(table.db.upper() == "INFORMATION_SCHEMA" for table in tables):
        return
    known = {spelled[each] for each in tree.find_all(exp.Identifier) if not isinstance(each.parent, exp.Column)}
    for table in tables:
        name = ".".join(part.sql("duckdb") for part in table.parts)
        try:
            known |= {row[0] for row in on_duckdb(cursor, f"DESCRIBE {name}").fetchall()}
        except duckdb.Error:
            continue
    for name in used - known:
        if name.lower() in map(str.lower, known):
            raise ProgrammingError(f"SQL compilation error: invalid identifier '{name}'", errno=904)


def execute(cursor, command, params=None, **options):
    try:
        for sql in statements(command):
            if found := re.match(rf"CREATE TEMPORARY (TABLE|VIEW) ({NAME})", sql):
                snowflake_writes.temporary(cursor, *found.groups())
                sql = sql.replace(" TEMPORARY", "", 1)
            sql = snowflake_catalog.without_extras(cursor, sql)
            for pattern, shim in SHIMS.items():
                if found := re.fullmatch(pattern, sql, re.S):
                    mind_case(cursor, found[6] if shim is create else sql if shim is merge else "SELECT 1")
                    emulated(cursor, shim(cursor, *found.groups()) or "SELECT 'done' AS status", params, **options)
                    break
            else:
                mind_case(cursor, sql)
                emulated(cursor, sql, params, **options)
    except (duckdb.Error, sqlglot.errors.SqlglotError) as failure:
        # It would answer with a 500, which a client repeats.
        raise ProgrammingError(str(failure), errno=1003) from failure
    return cursor


async def login(request):
    """It takes any password, and numbers no session."""
    sent = json.loads(gzip.decompress(await request.body()))["data"]
    if "wrong" in (sent.get("PASSWORD") or ""):
        return JSONResponse({"success": False, "code": "390100", "message": "Incorrect username or password was specified.", "data": {}})  # fmt: skip
    answer = json.loads((await server.login_request(request)).body)
    answer["data"]["sessionId"] = id(server.sessions[answer["data"]["token"]])
    # Without one the connector does not end its session.
    answer["data"]["masterToken"] = "made-up"
    return JSONResponse(answer)


async def query(request):
    """A session takes several statements at once, and its own only one. Cancelling must not wait its turn."""
    if b"SYSTEM$CANCEL" in gzip.decompress(await request.body()):
        return await server.query_request(request)
    async with turns.setdefault(request.headers.get("Authorization"), asyncio.Lock()):
        return await server.query_request(request)


def with_null_timestamps(values, convert=arrow.timestamp_to_sf_struct):
    """It would send 1970 for NULL."""
    converted = convert(values)
    mask = pyarrow.array(values.is_null().to_pylist(), pyarrow.bool_())
    return pyarrow.StructArray.from_arrays(converted.flatten(), fields=list(converted.type), mask=mask)


def first_statement(text):
    """Only the kind of statement is taken from it."""
    try:
        return sqlglot.parse_one(statements(text)[-1], "snowflake")
    except sqlglot.errors.SqlglotError:
        return exp.select("1")


def main():
    info_schema.SQL_CREATE_INFORMATION_SCHEMA_TABLES_VIEW = Template(f"""
        create view if not exists ${{catalog}}._fs_information_schema._fs_tables as
        select * from (
            select database_name as TABLE_CATALOG, schema_name as TABLE_SCHEMA, table_name as TABLE_NAME,
                'BASE TABLE' as TABLE_TYPE, comment as COMMENT from duckdb_tables
            union all select database_name, schema_name, view_name,
                if(view_oid in (from {MATERIALIZED}), 'MATERIALIZED VIEW', 'VIEW'), comment from duckdb_views
        ) where TABLE_CATALOG = '${{catalog}}' and TABLE_SCHEMA <> '_fs_information_schema'
    """)
    server.shared_fs.duck_conn.execute(f"CREATE TABLE {MATERIALIZED} (oid BIGINT); SET GLOBAL threads = 1")
    server.shared_fs.duck_conn.execute("SET GLOBAL autoinstall_known_extensions = false")
    rowtype.duckdb_to_sf_type |= {"SMALLINT": "fixed", "TINYINT": "fixed", "FLOAT": "real"}
    # It takes a $word in a string for a variable.
    variables.Variables.inline_variables = lambda _self, sql: sql
    # It would make a float of every sum.
    transforms.numeric_agg_implicit_cast = lambda node: node
    FakeSnowflakeCursor.execute = execute
    arrow.timestamp_to_sf_struct = with_null_timestamps
    server.parse_one = first_statement
    server.sessions = snowflake_writes.Sessions()
    server.app.router.routes.insert(0, Route("/session/v1/login-request", login, methods=["POST"]))
    server.app.router.routes.insert(0, Route("/queries/v1/query-request", query, methods=["POST"]))
    uvicorn.run(server.app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")


if __name__ == "__main__":
    main()
