"""`orchestrate`: the definitions that make Airflow, Dagster or Snowflake run the project."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from headwater.cli.options import format_option, print_json, print_problems, problem_json, project_command, timestamp

if TYPE_CHECKING:
    from headwater.api.project import Project

_ONLY_FOR = {
    "single_task": ("airflow", "snowflake"),
    "project_path": ("airflow", "dagster"),
    "catch_up_from": ("airflow",),
    **dict.fromkeys(("compute_pool", "image", "secrets", "integrations"), ("snowflake",)),
}


@click.command()
@click.argument("orchestrator", type=click.Choice(["airflow", "dagster", "snowflake"]))
@click.option(
    "--output", metavar="DIR", required=True, type=click.Path(file_okay=False, path_type=Path), help="Where to write."
)
@click.option("--check", is_flag=True, help="Write nothing, and fail if the file there is out of date.")
@click.option("--single-task", is_flag=True, help="One task for each schedule, instead of one for each model.")
@click.option("--schedule", metavar="CRON", default="@daily", help="For models that follow none. Default: @daily.")
@click.option("--retries", metavar="N", type=click.IntRange(0), default=2, help="After a failure. Default: 2.")
@click.option("--project-path", metavar="DIR", help="Where tasks find the project. Default: as seen from --output.")
@click.option("--catch-up-from", metavar="TIME", callback=timestamp, help="Airflow: a run for each interval from then.")
@click.option("--compute-pool", metavar="NAME", help="Snowflake: where the containers run. Default: headwater.")
@click.option("--image", metavar="PATH", help="Snowflake: the image with Headwater and the project.")
@click.option("--secret", "secrets", metavar="NAME", multiple=True, help="Snowflake: a secret to pass as a variable.")
@click.option("--integration", "integrations", metavar="NAME", multiple=True, help="Snowflake: for external access.")
@format_option()
@project_command
def orchestrate(
    project: Project, orchestrator: str, output: Path, check: bool, output_format: str, **options: Any
) -> None:
    """Write definitions for Airflow, Dagster or Snowflake Tasks."""
    from headwater.errors import error

    for flag in orchestrate.params:
        if options.get(flag.name or "") and orchestrator not in _ONLY_FOR.get(flag.name or "", [orchestrator]):
            raise click.UsageError(f"{flag.opts[0]} is not for {orchestrator}")
    done = project.orchestrate(orchestrator, output, check=check, **options)
    print_problems(done.warnings)
    if check and done.changed:
        raise error(f"{done.path} is out of date", hint="run the same command without --check")
    if output_format == "json":
        warnings = [problem_json(warning) for warning in done.warnings]
        print_json({"ok": True, "path": done.path, "changed": done.changed, "warnings": warnings})
    else:
        click.echo(f"wrote {done.path}" if done.changed else f"{done.path} is up to date")
