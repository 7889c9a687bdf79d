"""Any engine's rows to local CSV, JSON or Parquet files. DuckDB writes them, from its own tables or from Arrow."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from headwater.engines.duckdb.session import DuckDBSession
from headwater.engines.protocol import Column, EngineError, Session
from headwater.engines.registry import in_memory_session
from headwater.errors import did_you_mean
from headwater.sql.columns import spellings
from headwater.sql.spreadsheet_formulas import as_inert_text
from headwater.sql.types import WIDEST_INTEGER, sql_type

Purpose = Literal["csv", "json", "parquet", "records", "cells"]
"""The last two are Parquet too, with only the types that Avro and ORC, or a spreadsheet, can take over."""

_PART_BYTES = 256_000_000
_MEGABYTES_A_THREAD = 100
_HOLDS_ROWS = re.compile(r'"name": "[^"]*(JOIN|GROUP|ORDER|WINDOW|DISTINCT|CTE|PRODUCT|TOP)', re.IGNORECASE)
_IN_PARQUET = {"U?HUGEINT": WIDEST_INTEGER, "TIME WITH TIME ZONE|BIGNUM|BIT": "VARCHAR"}
_IN_RECORDS = _IN_PARQUET | {
    'INTERVAL|UUID|JSON|TIME|TIME_NS|"NULL"': "VARCHAR",
    "UBIGINT": "DECIMAL(20, 0)",
    "UINTEGER": "BIGINT",
    "USMALLINT|UTINYINT": "INTEGER",
    "TIMESTAMP_(?:S|MS|NS)": "TIMESTAMP",
}
_IN_CELLS = _IN_RECORDS | {"TIMESTAMP WITH TIME ZONE": "TIMESTAMP", "BLOB": "VARCHAR"}
_STAND_INS: dict[Purpose, Mapping[str, str]] = {"parquet": _IN_PARQUET, "records": _IN_RECORDS, "cells": _IN_CELLS}
_COUNTER = "headwater_escaped_cells"


class FileForm(Struct, frozen=True, kw_only=True):
    """The format of the files to write, with its options."""

    purpose: Purpose
    compression: str = "none"
    ending: str | None = None
    """The files' ending, if the target is a folder."""
    partition_by: tuple[str, ...] = ()
    header: bool = True
    separator: str = ","
    null_text: str = ""
    formulas: str | None = None
    """A pattern for the text that gets an apostrophe in front, so that a spreadsheet does not run it."""
    array: bool = False


class Written(Struct, frozen=True):
    """How many rows were written, and how many cells were escaped so that they are not formulas."""

    rows: int
    escaped_cells: int = 0


def write_files(session: Session, sql: str, target: Path, form: FileForm, timezone: str) -> Written:
    """Write a query's rows to a new file or folder, and count them."""
    if isinstance(session, DuckDBSession):
        return _copy_in_little_memory(session, sql, target, form)
    # Arrow carries JSON as text.
    documents = {column.name for column in session.describe(sql) if column.type.lower() in ("json", "jsonb")}
    with session.read(sql) as rows, in_memory_session(target.parent, timezone) as writer:
        assert isinstance(writer, DuckDBSession)
        with writer.reading(rows) as incoming:
            casts = ", ".join(f"CAST({name} AS JSON) AS {name}" for name in map(writer.quote, documents))
            return _copy(writer, f"SELECT * {f'REPLACE ({casts})' if casts else ''} FROM {incoming}", target, form)


def _copy_in_little_memory(session: Session, sql: str, target: Path, form: FileForm) -> Written:
    """Copy under a low memory limit where the query allows, and again without it if that is too little.

    DuckDB would otherwise keep every block that it reads, though none is read twice.
    """
    if form.partition_by or _HOLDS_ROWS.search(session.query(f"EXPLAIN (FORMAT json) {sql}").rows[0][1]):
        return _copy(session, sql, target, form)
    [(usual, threads)] = session.query("SELECT current_setting('memory_limit'), current_setting('threads')").rows
    # With less, the buffers of CSV go back to the system so often that it takes a fifth longer.
    shares = max(4 if form.purpose == "csv" else 2, threads)
    try:
        session.execute(f"SET memory_limit = '{_MEGABYTES_A_THREAD * shares}MB'")
        return _copy(session, sql, target, form)
    except EngineError as failure:
        if failure.code != "out_of_memory":
            raise
    finally:
        session.execute(f"SET memory_limit = {session.literal(usual)}")
    # The rows are too wide for that.
    if target.is_dir():
        shutil.rmtree(target)
    target.unlink(missing_ok=True)
    return _copy(session, sql, target, form)


def _copy(session: Session, sql: str, target: Path, form: FileForm) -> Written:
    columns = session.describe(sql)
    partitions = _partitions(columns, form)
    items = ", ".join(_item(session, column, form, is_partition=column.name in partitions) for column in columns)
    options: dict[str, str] = {"format": form.purpose if form.purpose in ("csv", "json") else "parquet"}
    options["compression"] = "uncompressed" if form.compression == "none" else form.compression
    if form.purpose == "csv":
        options |= {"header": str(form.header), "delimiter": form.separator, "null": form.null_text}
    elif form.purpose == "json":
        options["array"] = str(form.array)
    if form.ending:
        options |= {"filename_pattern": "part-{i}", "file_extension": form.ending}
        options["file_size_bytes"] = f"{_PART_BYTES}B"
    spelled = [f"{key} {session.literal(value)}" for key, value in options.items()]
    spelled += [f"partition_by ({', '.join(map(session.quote, partitions))})"] if partitions else []
    statement = f"COPY (SELECT {items} FROM ({sql}\n)) TO {session.literal(str(target))} ({', '.join(spelled)})"
    if not form.formulas:
        return Written(session.execute(statement) or 0)
    # A sequence counts the cells as they pass, since rows from another engine can be read only once.
    session.execute(f"CREATE OR REPLACE TEMPORARY SEQUENCE {_COUNTER}")
    rows = session.execute(statement) or 0
    names = [column.name for column in columns if form.header and column.name not in partitions]
    in_header = sum(as_inert_text(name, form.formulas) != name for name in names)
    return Written(rows, in_header + session.scalar(f"SELECT nextval('{_COUNTER}') - 1"))


def _partitions(columns: list[Column], form: FileForm) -> list[str]:
    """Return the columns to partition by, spelled as the query spells them."""
    names = spellings(column.name for column in columns)
    for name in form.partition_by:
        if name not in names:
            raise EngineError(f"there is no column `{name}` to partition by", hint=did_you_mean(name, names))
    partitions = list(dict.fromkeys(names[name] for name in form.partition_by))
    if len(partitions) == len(columns):
        raise EngineError("`partition_by` leaves no column for the files", hint="partition by fewer columns")
    return partitions


def _item(session: Session, column: Column, form: FileForm, *, is_partition: bool) -> str:
    """Return the select item that gives a column in a type which the format can hold."""
    value = name = session.quote(column.name)
    if is_partition:
        return name
    is_nested = sql_type(column.type).element or column.type.startswith(("STRUCT", "MAP", "UNION"))
    if is_nested and form.purpose in ("csv", "cells"):
        value = f"CAST(to_json({name}) AS VARCHAR)"
    elif form.purpose == "json" and column.type in ("FLOAT", "DOUBLE"):
        # JSON has no spelling for these but as text.
        value = f"CASE WHEN isfinite({name}) THEN to_json({name}) ELSE to_json(CAST({name} AS VARCHAR)) END"
    elif (stand_in := _stand_in(column.type, _STAND_INS.get(form.purpose, {}))) != column.type:
        value = f"CAST({name} AS {stand_in})"
    if form.formulas:
        if column.type.startswith(("VARCHAR", "ENUM", "BLOB", "VARIANT")) and not is_nested:
            text = f"CAST({name} AS VARCHAR)"
            escaped = f"CASE WHEN nextval('{_COUNTER}') > 0 THEN '''' || {text} END"
            # The first test settles nearly every cell, and costs far less than the second.
            is_formula = f"{text} < 'A' AND regexp_matches({text}, {session.literal(form.formulas)})"
            value = f"CASE WHEN {is_formula} THEN {escaped} ELSE {text} END"
        name = session.quote(as_inert_text(column.name, form.formulas))
    return f"{value} AS {name}"


def _stand_in(type_: str, stand_ins: Mapping[str, str]) -> str:
    """Replace each type that the format lacks, also inside lists, maps and structs."""
    for pattern, other in stand_ins.items():
        type_ = re.sub(rf"(?<!\w)(?:{pattern})(?=[,)\[]|$)", other, type_)
    return type_
