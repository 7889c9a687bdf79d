"""Small pieces of text that many answers share."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

import click

from headwater.wording import counted

__all__ = ["aligned", "counted", "interval_text", "time_text"]


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Format rows as lines, with their cells in columns."""
    columns = [_padded(column) for column in zip(*rows, strict=True)]
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)] if columns else [""] * len(rows)


def _padded(cells: Sequence[str]) -> list[str]:
    widths = [len(click.unstyle(cell) if "\x1b" in cell else cell) for cell in cells]
    widest = max(widths)
    return [cell + " " * (widest - width) for cell, width in zip(cells, widths, strict=True)]


def time_text(instant: datetime) -> str:
    """Format a time, as just its date if it is midnight."""
    return f"{instant:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")


def interval_text(intervals: Sequence[tuple[datetime, datetime]]) -> str:
    return ", ".join(f"{time_text(start)} to {time_text(end)}" for start, end in intervals)
