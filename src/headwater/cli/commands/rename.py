"""`rename`: a model or a column, in every file."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from headwater.cli.options import format_option, model_names, print_json, project_command
from headwater.cli.output.text import counted

if TYPE_CHECKING:
    from headwater.api.project import Project


@click.command()
@click.argument("name", metavar="MODEL[.COLUMN]", shell_complete=model_names)
@click.argument("new")
@click.option("--dry-run", is_flag=True, help="Show the changes as a diff, and make none.")
@format_option()
@project_command
def rename(project: Project, name: str, new: str, dry_run: bool, output_format: str) -> None:
    """Rename a model or a column in every file that uses it."""
    done = project.rename(name, new, dry_run=dry_run)
    if output_format == "json":
        files = [{"path": file.path, "new_path": file.new_path, "diff": file.diff()} for file in done.files]
        answer = {"old": done.old, "new": done.new, "renamed": done.renamed, "files": files, "notes": done.notes}
        print_json({"ok": True, "applied": not dry_run, **answer})
        return
    if dry_run:
        click.echo(done.diff())
    for file in () if dry_run else done.files:
        click.echo(
            f"changed  {file.path}" if file.path == file.new_path else f"moved    {file.path} -> {file.new_path}"
        )
    tables = f", and so in {counted(len(done.renamed) - 1, 'more table')}" if done.renamed[1:] else ""
    summary = f"{done.old} to {done.new}{tables}: {counted(len(done.files), 'file')}."
    click.echo(f"Would rename {summary}" if dry_run else f"Renamed {summary}", err=dry_run)
    for note in done.notes:
        click.echo(f"note: {note}", err=True)
