"""The connections of `application.sl.yml` to ours."""

from __future__ import annotations

import re
from typing import Any

from headwater.importers.connections import connection
from headwater.importers.converted import FromEnvironment, Report
from headwater.project.dbt.files.scope import dialect_of
from headwater.project.source_yaml import Located

_SPELLINGS: dict[str, str | None] = {
    **dict.fromkeys(
        ("driver", "quoteIdentifiers", "keep_column_case", "autopushdown", "schema", "sfSchema", "sfschema")
    ),
    **dict.fromkeys(
        ("authType", "authScopes", "writeMethod", "temporaryGcsBucket", "gcsBucket", "allowUnderscoresInHost")
    ),
    "db": "database",
    "projectId": "project",
    "jsonKeyfile": "keyfile",
    "sfUrl": None,
    **{f"sf{key.title()}": key for key in ("account", "user", "password", "warehouse", "database", "role")},
}
_URL = re.compile(r"jdbc:(?P<engine>\w+):(?P<rest>.*)", re.S)
_SERVER = re.compile(r"//(?P<host>(?:\$\{\w+\}|[^:/?@])+)(?::(?P<port>[^/?@]+))?/(?P<database>[^?]*)")


def is_files(entry: Located) -> bool:
    return entry.text("type").lower() in ("fs", "filesystem", "spark", "local", "hive", "databricks")


def converted_connection(name: str, entry: Located, report: Report) -> dict[str, Any] | None:
    options, kind, spellings = entry.mapping("options"), entry.text("type").lower(), _SPELLINGS
    report.report_unread(entry, ("type", "options", "sparkFormat", "loader", "quote", "separator", "_transpileDialect"))
    url, given = _URL.fullmatch(options.text("url")), {key: value for key, value in options.items() if key != "url"}
    engine = url["engine"] if url else "snowflake" if "sfUrl" in options else {"bq": "bigquery"}.get(kind, kind)
    if is_files(entry):
        engine = "spark"
    elif engine == "duckdb":
        given["path"] = _text(url["rest"].removeprefix("./")) if url else None
    elif engine == "postgresql" and url and (server := _SERVER.fullmatch(url["rest"])):
        engine = "postgres"
        given |= {key: int(each) if each.isdecimal() else _text(each) for key, each in server.groupdict("").items()}
    elif engine == "snowflake":
        host = (url["rest"] if url else options.text("sfUrl")).removeprefix("//")
        given.setdefault("account", _text(host.partition(".snowflakecomputing")[0]))
    elif url:
        hint = "list the driver's files under the connection's `jars`, and check its `dialect`"
        report.unconverted(f"`{name}` needs its JDBC driver", options.position("url"), hint)
        dialect = dialect_of({"postgresql": "postgres"}.get(engine, engine))
        engine, given, spellings = "jdbc", {**options, "dialect": dialect}, spellings | {"driver": "driver"}
    return connection(name, engine, options.with_values(given), spellings, report)


def _text(text: str) -> str:
    return FromEnvironment(text) if "${" in text else text
