"""The web app: `serve`, and `docs` for the same pages as files."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from headwater.cli.options import fail_on_errors, project_command

if TYPE_CHECKING:
    from headwater.api.project import Project


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8642, metavar="N", help="Default: 8642. 0 picks a free one."
)
@click.option("--read-only", is_flag=True, help="Refuse to edit files and to apply plans.")
@click.option("--allow-host", "hosts", metavar="NAME", multiple=True, help="Also answer to a proxy's host name.")
@partial(project_command, optional=True)
def serve(project: Project | None, port: int, read_only: bool, hosts: tuple[str, ...]) -> None:
    """Start the web app and the HTTP API. Outside a project, just the playground."""
    from importlib.util import find_spec

    from headwater.errors import error, how_to_install

    if not (find_spec("starlette") and find_spec("uvicorn")):
        hint = how_to_install("server")
        raise error("`serve` needs a web server", hint=hint)
    from headwater.server.listen import Server

    server = Server(project, port, read_only=read_only, hosts=hosts)
    click.echo(server.link)
    click.echo(f"Serving {project.root if project else 'the playground'}. Ctrl-C stops it.", err=True)
    with suppress(KeyboardInterrupt):
        server.run()


@click.command()
@click.option(
    "--output", metavar="DIR", required=True, type=click.Path(file_okay=False, path_type=Path), help="Where to write."
)
@project_command
def docs(project: Project, output: Path) -> None:
    """Write the lineage and the catalog as a static site."""
    from headwater.server.site import write_site

    project.problems = write_site(project, output)
    click.echo(output / "index.html")
    fail_on_errors(project)
