"""The `headwater` command. Each command imports what it needs when it runs, so that `--help` stays quick."""

from __future__ import annotations

import click

from headwater.cli.commands import (
    build,
    check,
    doctor,
    editor,
    export,
    graph,
    import_project,
    orchestrate,
    project,
    release,
    review,
    serve,
    sql,
    trace,
)

_GROUPS = (
    project,
    doctor,
    build,
    release,
    graph,
    check,
    review,
    export,
    sql,
    trace,
    import_project,
    orchestrate,
    serve,
    editor,
)


@click.group(
    commands=[command for group in _GROUPS for command in group.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="headwater")
def main() -> None:
    """Build warehouse tables from plain SQL files, and know where every column comes from."""
