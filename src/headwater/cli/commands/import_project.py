"""`import`: another tool's project to one of ours."""

from __future__ import annotations

from pathlib import Path

import click

from headwater.cli.options import format_option, print_json, print_problems, problem_json, reports_errors

_FOLDER = click.Path(path_type=Path)


@click.command("import")
@click.argument("tool", type=click.Choice(["dbt", "sqlmesh", "starlake", "leapsql"]))
@click.argument("folder", metavar="DIR", type=_FOLDER)
@click.option("--output", metavar="DIR", required=True, type=_FOLDER, help="A new or empty folder.")
@click.option(
    "--target", metavar="NAME", help="The target, gateway or environment to convert for. Default: the project's own."
)
@click.option("--profiles-dir", metavar="DIR", type=_FOLDER, help="Where dbt's profiles.yml is.")
@format_option()
@reports_errors
def import_(
    tool: str, folder: Path, output: Path, target: str | None, profiles_dir: Path | None, output_format: str
) -> None:
    """Convert another tool's project. It is only read, and none of its code is run."""
    import shlex

    from headwater.api.importing import import_project
    from headwater.cli.output.text import counted

    result = import_project(tool, folder, output, target=target, profiles_dir=profiles_dir)
    print_problems((*result.warnings, *result.unconverted))
    if output_format == "json":
        print_json(
            {
                "ok": not result.unconverted,
                "path": str(output),
                "models": result.models,
                "files": result.files,
                "errors": list(map(problem_json, result.unconverted)),
                "warnings": list(map(problem_json, result.warnings)),
            }
        )
    else:
        click.echo(f"Wrote {counted(len(result.models), 'model')} to {output}.")
        if result.unconverted:
            click.echo(f"{counted(len(result.unconverted), 'thing')} could not be converted: see NOT_CONVERTED.md.")
        click.echo(f"Next: cd {shlex.quote(str(output))} && headwater plan")
    if result.unconverted:
        raise click.exceptions.Exit(1)
