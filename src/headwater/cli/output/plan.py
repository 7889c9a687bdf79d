"""A plan as coloured text for a terminal, and as Markdown for a pull request."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from headwater.cli.output.markdown import code
from headwater.cli.output.text import aligned, counted, interval_text
from headwater.wording import first_few

if TYPE_CHECKING:
    from headwater.api.results import PlannedModel, RunResult
    from headwater.planner.plan import Change

_CATEGORY_COLOURS = {"breaking": "red", "non_breaking": "green", "forward_only": "yellow", "metadata": "blue"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_TABLE_HEAD = "| model | change | category | columns | through |\n| --- | --- | --- | --- | --- |"
_NAMES_SHOWN = 12
# GitHub refuses a comment over 65,536 characters.
_ROWS_IN_MARKDOWN = 100


def as_text(plan: RunResult) -> str:
    """Format a plan for a terminal."""
    blocks = [[click.style(f"Plan for {plan.environment}", bold=True)]]
    added = [change.model for change in plan.changes if change.change == "added" and not change.destructive]
    if added:
        blocks.append([f"{click.style('added', fg='green')} {_some(added)}"])
    blocks += [
        list(_change_lines(change))
        for change in plan.changes
        if change.change != "indirect" and change.model not in added
    ]
    if indirect := [change for change in plan.changes if change.change == "indirect"]:
        blocks.append(["Affected", *aligned([["", change.model, _reach(change)] for change in indirect])])
    if access := [["", change.model, line] for change in plan.changes for line in change.access]:
        blocks.append(["Access", *aligned(access)])
    if plan.exposures:
        blocks.append(
            ["Exposures", *aligned([["", name, f"reads {_some(reads)}"] for name, reads in plan.exposures.items()])]
        )
    if plan.spared:
        blocks.append(["Spared, as they use nothing that changes", f"  {_some(plan.spared)}"])
    if others := _other_work(plan):
        blocks.append(["Also", *aligned([["", model.name, _work(model)] for model in others])])
    return "\n\n".join("\n".join(block) for block in [*blocks, [click.style(_totals(plan), bold=True)]])


def as_markdown(plan: RunResult) -> str:
    """Format a plan for a pull request, within GitHub's limit on a comment."""
    blocks = [f"### Plan for {code(plan.environment)}", _totals(plan)]
    if plan.changes:
        rows = [
            f"| {code(c.model)} | {c.change} | {c.category} | {_columns_cell(c)} | {_codes(c.through)} |"
            for c in plan.changes[:_ROWS_IN_MARKDOWN]
        ]
        more = [f"\nAnd {len(plan.changes) - len(rows)} more."] if len(plan.changes) > len(rows) else []
        blocks.append("\n".join([_TABLE_HEAD, *rows, *more]))
    blocks += [f"**Destructive:** {code(c.model)} {_plain(loss)}" for c in plan.changes for loss in c.destructive]
    blocks += [
        f"**Types** {code(c.model)}: {_codes(_new_types(c))}" for c in plan.changes[:_ROWS_IN_MARKDOWN] if c.types
    ]
    blocks += [f"**Access** {code(c.model)}: {_codes(c.access)}" for c in plan.changes[:_ROWS_IN_MARKDOWN] if c.access]
    blocks += [f"**Exposure** {code(name)} reads {_codes(reads)}" for name, reads in plan.exposures.items()]
    blocks += [
        f"**Backfill** {code(model.name)}: {interval_text(model.intervals)}"
        for model in plan.planned
        if model.intervals
    ]
    if plan.spared:
        blocks.append(f"**Spared:** {_codes(plan.spared)}")
    for change in [change for change in plan.changes if change.diff][:_ROWS_IN_MARKDOWN]:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", change.diff))])
        blocks.append(
            f"<details><summary>{_html(change.model)}</summary>\n\n{fence}diff\n{change.diff}\n{fence}\n\n</details>"
        )
    return "\n\n".join(blocks)


def _change_lines(change: Change) -> Iterator[str]:
    category = click.style(change.category, fg=_CATEGORY_COLOURS[change.category])
    yield f"{change.change} {click.style(change.model, bold=True)}  {category}"
    for line in change.diff.split("\n")[2:]:
        yield "  " + click.style(line, fg=_DIFF_COLOURS.get(line[:1]), reset=line[:1] in _DIFF_COLOURS)
    if change.change != "removed":
        yield from (f"  columns {what}: {_some(names)}" for what, names in _column_groups(change))
    yield from (f"  type: {retyped}" for retyped in _new_types(change))
    yield from (click.style(f"  destructive: it {loss}", fg="red", bold=True) for loss in change.destructive)


def _column_groups(change: Change) -> list[tuple[str, tuple[str, ...]]]:
    columns = change.columns
    groups = (("added", columns.added), ("removed", columns.removed), ("changed", columns.changed))
    return [(what, names) for what, names in groups if names]


def _new_types(change: Change) -> list[str]:
    return [f"{each.column} goes from {each.old} to {each.new}" for each in change.types]


def _reach(change: Change) -> str:
    """Say how a change reaches a model downstream."""
    cause = f"through {_some(change.through)}" if change.through else "through a parent's columns"
    notes = ["keeps its table"] if change.category == "forward_only" else []
    return "; ".join([cause, *notes, *_new_types(change), *(f"destructive: it {loss}" for loss in change.destructive)])


def _other_work(plan: RunResult) -> list[PlannedModel]:
    """List the builds and backfills that the plan's changes do not already explain."""
    changed = {*(change.model for change in plan.changes), *plan.repointed}
    return [
        model for model in plan.planned if model.intervals or (model.action == "build" and model.name not in changed)
    ]


def _work(model: PlannedModel) -> str:
    return f"backfill {interval_text(model.intervals)}" if model.intervals else model.reason


def _totals(plan: RunResult) -> str:
    views = sum(model.action == "build" and model.materialized in ("view", "ephemeral") for model in plan.planned)
    scripts = sum(model.materialized == "script" for model in plan.planned)
    reused = sum(model.action == "reuse" for model in plan.planned)
    tables = len(plan.planned) - views - scripts - reused
    if not plan.planned:
        return "Nothing to build." if plan.changes else "No changes."
    parts = {
        f"{counted(tables, 'table')} to build": True,
        f"{counted(views, 'view')} to make": views,
        f"{counted(scripts, 'script')} to run": scripts,
        f"{reused} to reuse": reused,
        f"{len(plan.spared)} spared": plan.spared,
    }
    return ", ".join(text for text, count in parts.items() if count) + "."


def _some(names: Sequence[str]) -> str:
    return first_few(names, _NAMES_SHOWN)


def _columns_cell(change: Change) -> str:
    return "; ".join(f"{what} {_codes(names)}" for what, names in _column_groups(change))


def _codes(names: Sequence[str]) -> str:
    return _some([code(name) for name in names])


def _plain(text: str) -> str:
    return re.sub(r"([\\*\[\]])", r"\\\1", _html(text))


def _html(text: str) -> str:
    from html import escape

    return escape(text)
