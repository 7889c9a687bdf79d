"""The `doctor` command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from headwater.cli.options import errors_and_warnings, format_option, print_json, project_command

if TYPE_CHECKING:
    from headwater.api.project import Project
    from headwater.queries.doctor import ConnectionReport


@click.command()
@format_option()
@project_command
def doctor(project: Project, output_format: str) -> None:
    """Try each connection, and say what is missing. Nothing is changed."""
    from textwrap import indent

    diagnosis = project.doctor()
    if output_format == "json":
        print_json({"ok": diagnosis.ok, "connections": list(map(_as_json, diagnosis.connections))})
    else:
        for connection in diagnosis.connections:
            click.echo(f"{'ok' if connection.ok else 'failed':<6}  {connection.name} ({connection.type})")
            for problem in connection.problems:
                click.echo(indent(str(problem), " " * 8))
    if not diagnosis.ok:
        raise click.exceptions.Exit(1)


def _as_json(connection: ConnectionReport) -> dict[str, Any]:
    problems = errors_and_warnings(connection.problems)
    return {"name": connection.name, "type": connection.type, "ok": connection.ok, **problems}
