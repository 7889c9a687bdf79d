"""Gives what the compiler needs of a seed in any format: the names of its columns, and a digest of its bytes."""

from __future__ import annotations

import glob
import hashlib
from pathlib import Path

from headwater.errors import Position, error
from headwater.project.model import Model
from headwater.project.seeds.csv_layout import check_names, seed_layout
from headwater.project.seeds.text import head_text, opened_seed
from headwater.project.text_files import extension
from headwater.sql.quote import quote_literal


def file_digest(root: Path, path: str) -> str:
    with opened_seed(root, path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def seed_columns(root: Path, model: Model) -> tuple[str, ...]:
    """Return the names of a seed's columns, reading no more of it than its format needs."""
    kind = extension(model.path)
    if kind in (".csv", ".tsv"):
        return tuple(filter(None, seed_layout(model, head_text(root, model)).header))
    if kind == ".parquet":
        return _parquet_names(root, model)
    from headwater.project.seeds.records import json_names, sheet_layout

    return tuple(filter(None, sheet_layout(root, model).header)) if kind == ".xlsx" else json_names(root, model)


def parquet_table(root: Path, model: Model) -> str:
    """Return the DuckDB table function that reads a Parquet seed."""
    pattern = quote_literal(glob.escape(str((root / model.path).absolute())), "duckdb")
    return f"read_parquet({pattern}, hive_partitioning = false)"


def _parquet_names(root: Path, model: Model) -> tuple[str, ...]:
    import duckdb

    from headwater.sql.scratch import scratch_cursor

    try:
        with scratch_cursor() as connection:
            names = tuple(connection.sql(f"from {parquet_table(root, model)}").columns)
    except duckdb.Error as failure:
        raise error(f"this seed is not a Parquet file: {str(failure).splitlines()[0]}", Position(model.path)) from None
    check_names(names, Position(model.path))
    return names
