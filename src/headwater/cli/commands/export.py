"""The `export` command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from headwater.cli.commands.editor import file_names
from headwater.cli.options import format_option, model_names, print_json, project_command, wait_option
from headwater.cli.output.text import counted

if TYPE_CHECKING:
    from headwater.api.project import Project


def _options(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str | bool]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it as NAME=VALUE")
    split = (pair.split("=", 1) for pair in pairs)
    return {name: {"true": True, "false": False}.get(value, value) for name, value in split}


@click.command()
@click.argument("model", shell_complete=model_names)
@click.argument("file", metavar="PATH", shell_complete=file_names)
@click.option("--as", "file_format", metavar="FORMAT", help="The file's format. Default: by the path's ending.")
@click.option("--partition-by", metavar="COLUMN", multiple=True, help="Write a folder for each value of this column.")
@click.option("--option", "options", metavar="K=V", multiple=True, callback=_options, help="An option of the format.")
@wait_option
@format_option()
@project_command
def export(
    project: Project,
    model: str,
    file: str,
    file_format: str | None,
    partition_by: tuple[str, ...],
    options: dict[str, str | bool],
    wait: float | None,
    output_format: str,
) -> None:
    """Write a model's published rows to a file. A PATH that ends in / is a folder."""
    from headwater.cli.output.progress import progress

    # In a shell, a path starts where the user stands.
    target = file if "://" in file else f"{Path(file).expanduser().absolute()}{'/' * file.endswith('/')}"
    with progress(project):
        rows = project.export(model, target, format=file_format, partition_by=partition_by, options=options, wait=wait)
    if output_format == "json":
        print_json({"ok": True, "model": model, "path": file, "rows": rows})
    else:
        click.echo(f"exported {counted(rows, 'row')} to {file}")
