"""`lsp`, `mcp`, `schema` and `completion`: help for editors, agents and shells."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from headwater.cli.options import project_command

if TYPE_CHECKING:
    from headwater.api.project import Project

file_names = click.Path().shell_complete
"""Lets the shell complete a path without having click check it."""


@click.command()
@click.argument("kind", type=click.Choice(["project", "model", "seed"]))
def schema(kind: str) -> None:
    """Print a JSON Schema of the settings. It is that of headwater.yml, of a model's frontmatter, or of a seed."""
    import json

    from headwater.api.editors import json_schema

    click.echo(json.dumps(json_schema(kind), indent=2))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script that completes commands, flags and models. Source it from your shell's profile."""
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer is not None
    click.echo(completer(context.find_root().command, {}, "headwater", "_HEADWATER_COMPLETE").source())


@click.command()
@click.option("--stdio", is_flag=True, hidden=True, help="Some editors pass this. There is no other way to talk.")
@partial(project_command, optional=True)
def lsp(project: Project | None, stdio: bool) -> None:
    """Run the language server on standard input and output."""
    _require("pygls", "lsp")
    from headwater.lsp.server import serve

    serve(project.root if project else None, **_chosen())


@click.command()
@project_command
def mcp(project: Project) -> None:
    """Run a read-only MCP server for a coding agent. It talks on standard input and output."""
    _require("mcp", "mcp")
    from headwater.mcp.server import serve

    serve(project)


def _chosen() -> dict[str, Any]:
    """Return the flags that hold for every project that an editor opens."""
    flags = click.get_current_context().params
    return {key: flags[key] for key in ("env", "connection", "variables", "now")}


def _require(module: str, extra: str) -> None:
    from importlib.util import find_spec

    from headwater.errors import error, how_to_install

    if not find_spec(module):
        raise error(f"`{extra}` needs the package {module}", hint=how_to_install(extra))
