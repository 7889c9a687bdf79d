"""The command `erase`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from headwater.cli.options import format_option, print_json, project_command, wait_option
from headwater.cli.output.text import aligned
from headwater.wording import counted

if TYPE_CHECKING:
    from headwater.api.project import Project
    from headwater.erasure.report import Erased, Erasure


@click.command()
@click.argument("key", metavar="TABLE.COLUMN")
@click.argument("values", metavar="VALUE...", nargs=-1, required=True)
@click.option("--yes", "-y", is_flag=True, help="Erase without asking.")
@wait_option
@format_option()
@project_command
def erase(
    project: Project, key: str, values: tuple[str, ...], yes: bool, wait: float | None, output_format: str
) -> None:
    """Remove a person from every stored table, in all environments."""
    from headwater.cli.output.progress import progress
    from headwater.errors import error

    def review(final: Erasure) -> None:
        if shown and shown.tables != final.tables:
            raise error("the warehouse changed while the question was open", hint="nothing was erased; erase again")

    shown = None
    if not yes:
        with progress(project):
            shown = project.erase(key, *values, wait=wait)
        _show(shown, output_format)
        if not (output_format == "text" and sys.stdin.isatty() and sys.stdout.isatty()):
            click.echo("Nothing was changed. Erase with --yes.", err=True)
            raise click.exceptions.Exit(int(not shown.ok))
        if not click.confirm("Erase? It cannot be undone."):
            return
    with progress(project):
        result = project.erase(key, *values, apply=True, wait=wait, review=review)
    _show(result, output_format)
    raise click.exceptions.Exit(int(not result.ok))


def _show(erasure: Erasure, output_format: str) -> None:
    import msgspec

    if output_format == "json":
        print_json(msgspec.structs.asdict(erasure))
        return
    lines = [f"{erasure.key} leads to {', '.join(erasure.followed)}"] if erasure.followed else []
    rows = [[each.table, ", ".join(each.environments) or "not shown", _action(each)] for each in erasure.tables]
    lines += aligned(rows) if rows else ["No stored table has rows with that key."]
    for heading, is_failure in (("Stored tables that cannot be reached:", True), ("Left as it is:", False)):
        named = [each for each in erasure.unreached if (each.kind == "table") == is_failure]
        lines += [heading] * bool(named) + [f"  {each.name}: {each.reason}\n    {each.cure}" for each in named]
    if erasure.applied:
        changed = counted(len(erasure.tables), "stored table")
        lines.append(
            f"Erased from {changed}." if erasure.ok else f"Changed {changed}, but the erasure is not complete."
        )
    click.echo("\n".join(lines))


def _action(change: Erased) -> str:
    if change.action == "delete":
        return f"delete {counted(change.rows or 0, 'row')} by {', '.join(change.by)}"
    return "build again" if change.action == "rebuild" else "drop"
