"""A diff between two environments, as text, JSON and Markdown."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click
import msgspec

from headwater.api.cells import cell_text, exact_json
from headwater.cli.output.markdown import code
from headwater.cli.output.text import aligned, counted
from headwater.wording import first_few

if TYPE_CHECKING:
    from headwater.queries.diff_result import Diff, EnvironmentDiff, Values

_LONGEST_VALUE = 60
_TABLE_HEAD = "| model | rows | added | removed | changed | columns |\n| --- | ---: | ---: | ---: | ---: | --- |"
_NAMES_SHOWN = 8
# GitHub refuses a comment over 65,536 characters.
_ROWS_IN_MARKDOWN = 80


def lines(diff: Diff) -> Iterator[str]:
    """Format a diff for a terminal."""
    columns, rows, samples = diff.columns, diff.rows, diff.samples
    pairing = f"by {', '.join(diff.key)}" if diff.key else "as whole rows"
    yield f"{diff.model} in {diff.environment} against {diff.against}, {pairing}"
    if rows.duplicate_keys:
        keys = counted(rows.duplicate_keys, "duplicate key")
        yield click.style(f"The key is not unique: the rows of {keys} are compared as whole rows.", fg="yellow")
    if diff.same:
        yield f"No differences in {counted(rows.new, 'row')}."
        return
    changes = [
        *([click.style("+", fg="green"), column.name, column.type] for column in columns.added),
        *([click.style("-", fg="red"), column.name, column.type] for column in columns.removed),
        *([click.style("~", fg="yellow"), column.name, f"{column.old} -> {column.new}"] for column in columns.retyped),
    ]
    yield from _section("Columns", changes)
    if diff.reordered:
        yield "\nThe columns are in another order."
    changed = f", {rows.changed:,} changed" if diff.key else ""
    yield f"\nRows: {rows.old:,} -> {rows.new:,} ({rows.added:,} added, {rows.removed:,} removed{changed})"
    yield from _indented([[name, f"differs in {counted(n, 'row')}"] for name, n in rows.changed_by_column.items()])
    yield from _indented([[name, "has other values"] for name in diff.other_values])
    yield from _section(_title("Added", len(samples.added), rows.added), _table(samples.added))
    yield from _section(_title("Removed", len(samples.removed), rows.removed), _table(samples.removed))
    edits = [
        [
            ", ".join(f"{name} = {_cell(value)}" for name, value in row.key.items()),
            name,
            f"{_cell(old)} -> {_cell(row.new[name])}",
        ]
        for row in samples.changed
        for name, old in row.old.items()
    ]
    yield from _section(_title("Changed", len(samples.changed), rows.changed), edits)
    if not diff.key and rows.added and rows.removed:
        yield "\nTo see which values changed, pair the rows with --key."


def as_json(diff: Diff) -> bytes:
    return exact_json({"version": 1, "same": diff.same, **msgspec.structs.asdict(diff)})


def environment_lines(diff: EnvironmentDiff) -> Iterator[str]:
    """Format the diff of a whole environment for a terminal."""
    for each in (each for each in diff.models if not each.same):
        yield from (*lines(each), "")
    yield from (
        f"{word} {name}" for word, names in (("added", diff.added), ("removed", diff.removed)) for name in names
    )
    yield from (f"not compared {name}: {reason}" for name, reason in diff.skipped.items())
    yield f"{diff.environment} against {diff.against}: {_totals(diff)}"


def environment_json(diff: EnvironmentDiff) -> bytes:
    models = [{"same": each.same, **msgspec.structs.asdict(each)} for each in diff.models]
    return exact_json({"version": 1, "same": diff.same, **msgspec.structs.asdict(diff), "models": models})


def as_markdown(diff: EnvironmentDiff) -> str:
    """Format a diff for a pull request. It has counts and no values, since a comment is kept and widely read."""
    differing = [each for each in diff.models if not each.same]
    blocks = [f"### Data in {code(diff.environment)} against {code(diff.against)}", f"{_totals(diff)}."]
    if differing:
        rows = map(_markdown_row, differing[:_ROWS_IN_MARKDOWN])
        more = [f"\nAnd {len(differing) - _ROWS_IN_MARKDOWN} more."] * (len(differing) > _ROWS_IN_MARKDOWN)
        blocks.append("\n".join([_TABLE_HEAD, *rows, *more]))
    for word, names in (("Added", diff.added), ("Removed", diff.removed), ("Not compared", tuple(diff.skipped))):
        blocks += [f"**{word}:** {first_few([code(name) for name in names], _NAMES_SHOWN)}"] * bool(names)
    return "\n\n".join(blocks)


def _markdown_row(diff: Diff) -> str:
    rows, columns = diff.rows, diff.columns
    notes = [
        *(f"{code(name)} in {counted(count, 'row')}" for name, count in rows.changed_by_column.items()),
        *(f"other values in {code(name)}" for name in diff.other_values),
        *(f"added {code(column.name)}" for column in columns.added),
        *(f"removed {code(column.name)}" for column in columns.removed),
        *(f"{code(column.name)} from {code(column.old)} to {code(column.new)}" for column in columns.retyped),
        *["another order"] * diff.reordered,
    ]
    changed = f"{rows.changed:,}" if diff.key else "no key"
    cells = code(diff.model), f"{rows.old:,} → {rows.new:,}", f"{rows.added:,}", f"{rows.removed:,}", changed
    return f"| {' | '.join(cells)} | {first_few(notes, _NAMES_SHOWN)} |"


def _totals(diff: EnvironmentDiff) -> str:
    differing = sum(not each.same for each in diff.models)
    counts = {
        "different": differing,
        "the same": diff.shared + len(diff.models) - differing,
        "added": len(diff.added),
        "removed": len(diff.removed),
        "not compared": len(diff.skipped),
    }
    return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count) or "no tables"


def _title(word: str, shown: int, total: int) -> str:
    return word if shown == total else f"{word} ({shown} of {total:,})"


def _table(rows: Sequence[Values]) -> list[list[str]]:
    return [list(rows[0]), *([_cell(value) for value in row.values()] for row in rows)] if rows and rows[0] else []


def _section(title: str, rows: list[list[str]]) -> list[str]:
    return [f"\n{title}", *_indented(rows)] if rows else []


def _indented(rows: list[list[str]]) -> list[str]:
    return [f"  {line}" for line in aligned(rows)]


def _cell(value: Any) -> str:
    text = "NULL" if value is None else repr(value) if isinstance(value, str) else cell_text(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
