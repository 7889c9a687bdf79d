"""The commands that ask a question of the compiled project: `dag`, `lineage` and `impact`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from headwater.cli.commands.editor import file_names
from headwater.cli.options import (
    fail_on_errors,
    format_option,
    model_names,
    project_command,
    selection_options,
)

if TYPE_CHECKING:
    from headwater.analysis.compare import Comparison
    from headwater.analysis.dag import Dag
    from headwater.analysis.impact import Impact
    from headwater.analysis.lineage import Lineage
    from headwater.api.project import Project

Format = Literal["text", "json", "mermaid", "dot", "svg"]

_DRAWINGS = ("mermaid", "dot", "svg")
_REPORTS = ("markdown", "dbt")
_format_option = format_option("text", "json", *_DRAWINGS)
_output_option = click.option(
    "--output", metavar="FILE", type=click.Path(dir_okay=False, path_type=Path), help="Write the answer to a file."
)


@click.command()
@selection_options
@_format_option
@_output_option
@project_command
def dag(
    project: Project, selectors: tuple[str, ...], exclude: tuple[str, ...], output_format: Format, output: Path | None
) -> None:
    """Show which model reads which."""
    _show(project, project.dag(*selectors, exclude=exclude), output_format, output)


@click.command()
@click.argument("name", metavar="[TABLE[.COLUMN]]", required=False, shell_complete=model_names)
@format_option("text", "json", *_DRAWINGS, "openlineage")
@_output_option
@project_command
def lineage(project: Project, name: str | None, output_format: str, output: Path | None) -> None:
    """Show where a model or a column comes from, hop by hop."""
    if output_format == "openlineage":
        import json

        _write(project, "".join(f"{json.dumps(event)}\n" for event in project.openlineage(name)), output)
    else:
        _show(project, project.lineage(name), output_format, output)


@click.command()
@click.argument("name", metavar="[TABLE[.COLUMN]]", required=False, shell_complete=model_names)
@click.option(
    "--against",
    metavar="MANIFEST",
    shell_complete=file_names,
    help="For a dbt project: start from what differs from this manifest.",
)
@format_option("text", "json", *_DRAWINGS, *_REPORTS)
@_output_option
@project_command
def impact(project: Project, name: str | None, against: str | None, output_format: str, output: Path | None) -> None:
    """Show every column, model and exposure that a change reaches."""
    if name is not None and against is None and output_format not in _REPORTS:
        _show(project, project.impact(name), output_format, output)
    elif against is not None and name is None and output_format not in _DRAWINGS:
        _show(project, project.compare(against), output_format, output)
    elif (name is None) == (against is None):
        raise click.UsageError("give either TABLE[.COLUMN] or --against MANIFEST")
    else:
        raise click.UsageError(f"--format {output_format} is {'not ' if against else 'only '}for --against")


def _show(
    project: Project, answer: Dag | Lineage | Impact | Comparison, output_format: Any, output: Path | None
) -> None:
    import msgspec

    if output_format == "json":
        document = msgspec.json.encode({"version": 1, **msgspec.structs.asdict(answer)})
        text = msgspec.json.format(document).decode() + "\n"
    else:
        text = answer.draw(output_format)
    _write(project, text, output)


def _write(project: Project, text: str, output: Path | None) -> None:
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8")
    else:
        click.echo(text, nl=False)
    fail_on_errors(project)
