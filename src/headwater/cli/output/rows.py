"""The rows of a query, as a table, CSV or JSON."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING, TypeVar

import click
import msgspec

from headwater.api.cells import cell_text, exact_json
from headwater.cli.output.text import aligned, counted
from headwater.sql.spreadsheet_formulas import as_inert_text

if TYPE_CHECKING:
    from headwater.engines.protocol import Rows
    from headwater.show.rows import Shown

T = TypeVar("T")

_HELD_BYTES = 1 << 24


def show_rows(parts: Iterable[Rows | Shown], output_format: str) -> None:
    """Print a query's rows, which come in one part or more, as a table, CSV or JSON.

    All are read before any is printed, so that a failure prints none and a pager does not hold the warehouse.
    """
    {"json": _show_json, "csv": _show_csv}.get(output_format, _show_table)(parts)


def _show_json(parts: Iterable[Rows | Shown]) -> None:
    def items(part: Rows | Shown) -> bytes:
        names = _distinct(part.columns)
        return exact_json([dict(zip(names, row, strict=True)) for row in part.rows])[1:-2]

    before = b"["
    for text in _all_first(items(part) for part in parts if part.rows):
        click.echo(before + text, nl=False)
        before = b","
    click.echo(b"[]" if before == b"[" else b"\n]")


def _show_csv(parts: Iterable[Rows | Shown]) -> None:
    changed = 0

    def inert(value: object) -> str:
        nonlocal changed
        if not isinstance(value, str):
            return _text(value, "")
        changed += (text := as_inert_text(value)) != value
        return text

    def lines(rows: Iterable[Sequence[object]]) -> str:
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(inert, row) for row in rows)
        return text.getvalue()

    for text in _all_first(lines(part.rows if at else [part.columns, *part.rows]) for at, part in enumerate(parts)):
        click.echo(text, nl=False)
    if changed:
        notice = f"{counted(changed, 'cell')} that a spreadsheet would run got a ' in front"
        click.echo(f"{notice}; --format json gives the values as they are", err=True)


def _show_table(parts: Iterable[Rows | Shown]) -> None:
    rule: list[str] = []

    def texts(part: Rows | Shown) -> tuple[Sequence[str], list[list[str]]]:
        cells = [[_text(value, "NULL").replace("\n", "\\n") for value in row] for row in part.rows]
        rule[:] = ["-" * max(map(len, column)) for column in zip(rule or part.columns, *cells, strict=True)]
        return part.columns, cells

    rows = 0
    for at, (names, cells) in enumerate(_all_first(map(texts, parts))):
        if lines := aligned([names, rule, *cells])[2 if at else 0 :]:
            click.echo("\n".join(lines))
        rows += len(cells)
    click.echo(f"({counted(rows, 'row')})")


def _all_first(values: Iterable[T]) -> Iterator[T]:
    """Yield the values once the last has come. Beyond a few megabytes, they wait in a temporary file."""
    with SpooledTemporaryFile(_HELD_BYTES) as file:
        sizes = [file.write(msgspec.msgpack.encode(value)) for value in values]
        file.seek(0)
        yield from (msgspec.msgpack.decode(file.read(size)) for size in sizes)


def _text(value: object, null: str) -> str:
    return null if value is None else cell_text(value)


def _distinct(names: tuple[str, ...]) -> list[str]:
    """Number the names that repeat, so that two columns do not hide each other in a JSON object."""
    taken: dict[str, None] = {}
    for name in names:
        candidates = chain([name], (f"{name}_{number}" for number in count(1)))
        taken[next(candidate for candidate in candidates if candidate not in taken)] = None
    return list(taken)
