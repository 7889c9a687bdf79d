"""`schema` and `completion`: help for editors and shells."""

from __future__ import annotations

import click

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
