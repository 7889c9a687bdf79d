"""Parquet to Avro, ORC and Excel, a batch of rows at a time."""

from __future__ import annotations

from pathlib import Path

import pyarrow
from pyarrow import parquet

from headwater.errors import error
from headwater.files.exports.avro import write_avro
from headwater.files.exports.rows import FileRows
from headwater.files.exports.sheets import write_xls, write_xlsx
from headwater.files.progress import Meter
from headwater.project.settings.exports import ExportForm


def convert(source: Path, target: Path, form: ExportForm, meter: Meter) -> None:
    """Convert a Parquet file to the export's format."""
    write = {"avro": write_avro, "orc": _orc, "xlsx": write_xlsx, "xls": write_xls}[form.format]
    try:
        with parquet.ParquetFile(source) as file:
            write(FileRows(file, meter), target, form)
    except (OverflowError, pyarrow.ArrowException) as failure:
        raise error(f"a value does not fit {form.format}: {failure}", hint="cast its column to text") from None


def _orc(rows: FileRows, target: Path, form: ExportForm) -> None:
    from pyarrow import orc

    compression = "uncompressed" if form.compression == "none" else form.compression
    with orc.ORCWriter(str(target), compression=compression, stripe_size=16 << 20) as writer:
        writer.write(rows.schema.empty_table())
        for batch in rows.batches():
            writer.write(pyarrow.Table.from_batches([batch]))
