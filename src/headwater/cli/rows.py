"""The rows of a query, as a table, CSV or JSON."""

from __future__ import annotations

import csv
import io
from typing import TYPE_CHECKING, Any

import click
import msgspec

from headwater.cli.layout import aligned, counted

if TYPE_CHECKING:
    from headwater.engines.protocol import Rows


def show_rows(rows: Rows, output_format: str) -> None:
    if output_format == "json":
        # A decimal is written as a number with all its digits, and never passes through a float.
        encoder = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
        objects = [dict(zip(_distinct(rows.columns), map(_finite, row), strict=True)) for row in rows.rows]
        click.echo(msgspec.json.format(encoder.encode(objects)))
    elif output_format == "csv":
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [rows.columns, *([_text(value, "") for value in row] for row in rows.rows)]
        )
        click.echo(text.getvalue(), nl=False)
    else:
        cells = [[_text(value, "NULL").replace("\n", "\\n") for value in row] for row in rows.rows]
        rule = ["-" * max(map(len, column)) for column in zip(rows.columns, *cells, strict=True)]
        click.echo("\n".join([*aligned([rows.columns, rule, *cells]), f"({counted(len(cells), 'row')})"]))


def _text(value: Any, null: str) -> str:
    return null if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _finite(value: Any) -> Any:
    return str(value) if hasattr(value, "is_finite") and not value.is_finite() else value


def _distinct(names: tuple[str, ...]) -> list[str]:
    """Two columns of one name must not hide each other in an object."""
    seen: list[str] = []
    for name in names:
        seen.append(
            next(each for each in (name, *(f"{name}_{n}" for n in range(1, len(names) + 1))) if each not in seen)
        )
    return seen
