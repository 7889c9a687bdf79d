"""Counts, lists and long texts, as they stand in a sentence. It imports nothing of ours, so `--help` can use it."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, such as `1 row` or `1,200 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(names: Sequence[str], most: int) -> str:
    """List up to `most` names, and say how many more there are."""
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest} more" if rest > 0 else "")


def shortened(text: str, width: int) -> str:
    """Cut a text to a width, and end it with an ellipsis if it was longer."""
    return text if len(text) <= width else f"{text[: width - 1]}…"
