"""The commands that build: `run`, `plan` and `adopt`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from headwater.cli.options import format_option, project_command, selection_options, timestamp, wait_option

if TYPE_CHECKING:
    from headwater.api.project import Project
    from headwater.api.results import RunResult

_recursive = click.option("--recursive", is_flag=True, help="Also the selection's ancestors.")
_sample = click.option(
    "--sample", metavar="KEY=N%", multiple=True, help="Build from this share of a key, and of all that joins to it."
)
_empty = click.option("--empty", is_flag=True, help="Build from no rows.")
_allow_destructive = click.option(
    "--allow-destructive", is_flag=True, help="Let the selected models lose history, or replace tables of others."
)


@click.command()
@selection_options
@_recursive
@_sample
@_empty
@click.option("--force", is_flag=True, help="Build the selection even if nothing changed.")
@click.option("--full-refresh", is_flag=True, help="Rebuild incremental models and snapshots from scratch.")
@_allow_destructive
@click.option("--dry-run", is_flag=True, help="Print the plan and change nothing.")
@click.option("--fail-fast", is_flag=True, help="Start no model after the first failure.")
@click.option("--run-id", metavar="ID", help="An append or a script is not repeated under the same id.")
@click.option("--waive", metavar="CHECK", multiple=True, help="Let this check only warn, this once. It is recorded.")
@click.option("--start", metavar="TIME", callback=timestamp, help="Process the intervals from this time, done or not.")
@click.option("--end", metavar="TIME", callback=timestamp, help="Process the intervals that are before this time.")
@wait_option
@format_option()
@project_command
def run(project: Project, selectors: tuple[str, ...], output_format: str, **options: Any) -> None:
    """Build what changed, in code or in data, and publish it."""
    from headwater.cli.output.progress import progress
    from headwater.cli.output.run import show_plan, show_result

    with progress(project):
        result = project.run(*selectors, **options)
    if options["dry_run"]:
        show_plan(result, output_format)
    else:
        show_result(result, output_format)


@click.command()
@selection_options
@_recursive
@_sample
@_empty
@click.option("--yes", "-y", is_flag=True, help="Apply the plan without asking.")
@click.option("--forward-only", is_flag=True, help="Keep incremental tables, and use their new logic from now on.")
@_allow_destructive
@wait_option
@format_option("text", "json", "markdown")
@project_command
def plan(project: Project, selectors: tuple[str, ...], yes: bool, output_format: str, **options: Any) -> None:
    """Show what the code changes need, then apply all or nothing."""
    from headwater.cli.output.progress import progress
    from headwater.cli.output.run import plan_text, show_plan, show_result
    from headwater.errors import error

    def review(final: RunResult) -> None:
        if shown and (shown.changes, shown.planned) != (final.changes, final.planned):
            raise error("the files or the warehouse changed while the question was open", hint="plan again")
        if not shown and output_format != "json":
            display.print(plan_text(final, output_format))

    shown = None
    if not yes:
        with progress(project):
            shown = project.plan(*selectors, **options)
        show_plan(shown, output_format)
        if not (shown.ok and (shown.changes or shown.planned) and output_format == "text"):
            return
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            click.echo("Nothing was changed. Apply it with --yes.", err=True)
            return
        if not click.confirm(f"Apply this to {shown.environment}?"):
            return
    with progress(project) as display:
        result = project.plan(*selectors, apply=True, review=review, **options)
    show_result(result, output_format)


@click.command()
@selection_options
@click.option(
    "--from", "from_table", metavar="TABLE", help="The table to take over, if not the one of the model's name."
)
@_allow_destructive
@wait_option
@format_option()
@project_command
def adopt(project: Project, selectors: tuple[str, ...], output_format: str, **options: Any) -> None:
    """Take over existing tables, with all their rows."""
    from headwater.cli.output.progress import progress
    from headwater.cli.output.run import show_result

    with progress(project):
        result = project.adopt(*selectors, **options)
    show_result(result, output_format)
