"""The `headwater` command. Each command imports what it needs when it runs, so that `--help` stays quick."""

from __future__ import annotations

import click

from headwater.cli import (
    build_commands,
    graph_commands,
    project_commands,
    release_commands,
    sql_commands,
    trace_command,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="headwater")
def main() -> None:
    """Build warehouse tables from plain SQL files, and know where every column comes from."""


for _module in (project_commands, build_commands, release_commands, graph_commands, sql_commands, trace_command):
    for _command in _module.COMMANDS:
        main.add_command(_command)
