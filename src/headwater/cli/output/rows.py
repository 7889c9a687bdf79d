"""The rows of a query, as a table, CSV or JSON."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from itertools import chain, count
from typing import TYPE_CHECKING

import click

from headwater.api.cells import cell_text, exact_json
from headwater.cli.output.text import aligned, counted
from headwater.sql.spreadsheet_formulas import as_inert_text

if TYPE_CHECKING:
    from headwater.engines.protocol import Rows
    from headwater.show.rows import Shown


def show_rows(rows: Rows | Shown, output_format: str) -> None:
    """Print a query's rows as a table, CSV or JSON."""
    if output_format == "json":
        names = _distinct(rows.columns)
        click.echo(exact_json([dict(zip(names, row, strict=True)) for row in rows.rows]))
    elif output_format == "csv":
        _show_csv(rows)
    else:
        cells = [[_text(value, "NULL").replace("\n", "\\n") for value in row] for row in rows.rows]
        rule = ["-" * max(map(len, column)) for column in zip(rows.columns, *cells, strict=True)]
        click.echo("\n".join([*aligned([rows.columns, rule, *cells]), f"({counted(len(cells), 'row')})"]))


def _show_csv(rows: Rows | Shown) -> None:
    given: list[Sequence[object]] = [rows.columns, *rows.rows]
    inert = [[as_inert_text(value) if isinstance(value, str) else value for value in row] for row in given]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_text(value, "") for value in row] for row in inert)
    click.echo(text.getvalue(), nl=False)
    pairs = zip(chain.from_iterable(given), chain.from_iterable(inert), strict=True)
    if changed := sum(isinstance(old, str) and old != new for old, new in pairs):
        notice = f"{counted(changed, 'cell')} that a spreadsheet would run got a ' in front"
        click.echo(f"{notice}; --format json gives the values as they are", err=True)


def _text(value: object, null: str) -> str:
    return null if value is None else cell_text(value)


def _distinct(names: tuple[str, ...]) -> list[str]:
    """Number the names that repeat, so that two columns do not hide each other in a JSON object."""
    taken: dict[str, None] = {}
    for name in names:
        candidates = chain([name], (f"{name}_{number}" for number in count(1)))
        taken[next(candidate for candidate in candidates if candidate not in taken)] = None
    return list(taken)
