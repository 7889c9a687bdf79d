"""The `headwater` command. Each command imports what it needs when it runs, so that `--help` stays quick."""

from __future__ import annotations

import click

from headwater.cli.commands import (
    build,
    check,
    doctor,
    editor,
    erase,
    explain,
    export,
    graph,
    import_project,
    orchestrate,
    project,
    release,
    rename,
    review,
    serve,
    sql,
    trace,
)

_JOBS: dict[str, list[click.Command]] = {
    "Start a project": [project.init, doctor.doctor, import_project.import_, review.verify],
    "Inspect it": [project.compile_, project.ls, project.render, explain.explain, project.show, project.query],
    "Build": [build.run, build.plan, release.history, export.export, orchestrate.orchestrate],
    "Manage environments": [release.env, review.diff, release.rollback, erase.erase],
    "Manage incremental models and snapshots": [build.adopt, project.changes, release.abandon],
    "Test": [check.check, check.freshness, review.test, review.lint],
    "Follow columns": [graph.dag, graph.lineage, graph.impact, review.tags, trace.trace, serve.serve, serve.docs],
    "Work on SQL text": [sql.transpile, sql.format_, sql.parse, rename.rename],
    "Set up an editor, an agent or a shell": [editor.lsp, editor.mcp, editor.schema, editor.completion],
}
"""Every command, under its heading in `--help`."""


class _CommandsByJob(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        room = formatter.width - width - 4
        for job, commands in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl(
                    [(f"{command.name:<{width}}", command.get_short_help_str(room)) for command in commands]
                )


@click.group(
    cls=_CommandsByJob,
    commands=[command for commands in _JOBS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="headwater")
def main() -> None:
    """Build warehouse tables from plain SQL files, and know where every column comes from."""
