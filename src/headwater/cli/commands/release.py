"""The commands for environments, releases and past runs: `env`, `rollback`, `abandon` and `history`."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import click

from headwater.cli.options import (
    format_option,
    model_names,
    print_json,
    print_problems,
    problem_json,
    project_command,
    wait_option,
)
from headwater.cli.output.text import aligned, time_text

if TYPE_CHECKING:
    from headwater.api.project import Project
    from headwater.records import Run


@click.group()
def env() -> None:
    """List, drop and prune environments."""


@env.command("list")
@format_option()
@project_command
def list_environments(project: Project, output_format: str) -> None:
    """Show the environments."""
    environments = project.environments()
    if output_format == "json":
        print_json({"environments": environments})
        return
    has_samples = any(environment.sample for environment in environments)
    rows = [
        [
            environment.name,
            str(environment.models),
            str(environment.differing),
            time_text(environment.used_at),
            time_text(environment.expires_at) if environment.expires_at else "never",
            *[environment.sample or ""] * has_samples,
        ]
        for environment in environments
    ]
    heading = ["environment", "models", "unlike prod", "last used (UTC)", "expires", *["sample"] * has_samples]
    click.echo("\n".join(aligned([heading, *rows])) if rows else "No environments yet.")


@env.command()
@click.argument("name")
@wait_option
@format_option()
@project_command
def drop(project: Project, name: str, wait: float | None, output_format: str) -> None:
    """Drop an environment, and the tables that only it needed."""
    from headwater.cli.output.progress import progress

    with progress(project):
        project.drop_environment(name, wait=wait)
    _show_dropped([name], output_format)


@env.command()
@wait_option
@format_option()
@project_command
def prune(project: Project, wait: float | None, output_format: str) -> None:
    """Drop the environments that went unused for `environment_ttl`."""
    from headwater.cli.output.progress import progress

    with progress(project):
        _show_dropped(project.prune_environments(wait=wait), output_format)


@click.command()
@wait_option
@format_option()
@project_command
def rollback(project: Project, wait: float | None, output_format: str) -> None:
    """Go back one release."""
    import msgspec

    from headwater.cli.output.progress import progress

    with progress(project):
        result = project.rollback(wait=wait)
    print_problems(result.problems)
    if output_format == "json":
        answer = msgspec.structs.asdict(result)
        print_json({"ok": True, "warnings": list(map(problem_json, answer.pop("problems"))), **answer})
        return
    lines = [
        *(f"restored     {name}" for name in result.restored),
        *(f"unpublished  {name}" for name in result.unpublished),
    ]
    held = f"`run` holds {', '.join(result.held)} until the file changes or a plan is applied."
    click.echo("\n".join([*lines, f"{result.environment} is back one release. {held}"]))


@click.command()
@click.argument("model", shell_complete=model_names)
@wait_option
@format_option()
@project_command
def abandon(project: Project, model: str, wait: float | None, output_format: str) -> None:
    """Give up a write that was cut short and cannot be finished."""
    from headwater.cli.output.progress import progress

    with progress(project):
        kept = project.abandon(model, wait=wait)
    if output_format == "json":
        print_json({"ok": True, "model": model, "kept": kept})
        return
    click.echo(f"Gave up the unfinished work of {model}.")
    for name in kept:
        click.echo(f"Its rows are left in {name}: take them over with `headwater adopt {model} --from`, or drop it.")


@click.command()
@click.argument("model", required=False, shell_complete=model_names)
@click.option(
    "--limit", metavar="N", type=click.IntRange(1), default=20, show_default=True, help="How many runs to show."
)
@format_option()
@project_command
def history(project: Project, model: str | None, limit: int, output_format: str) -> None:
    """Show past runs, newest first. With a MODEL, what they did with it."""
    runs = project.history(model, limit=limit)
    if output_format == "json":
        print_json({"runs": runs})
    else:
        rows = [_run_row(run, of_one_model=model is not None) for run in runs]
        click.echo("\n".join(aligned(rows)) if rows else "No runs yet.")


def _run_row(run: Run, *, of_one_model: bool) -> list[str]:
    if of_one_model:
        did = [f"{result.name} {result.status}: {result.reason}" for result in run.models]
    else:
        did = [f"{count} {status}" for status, count in Counter(result.status for result in run.models).items()]
    end = "unfinished" if run.seconds is None else "ok" if run.ok else "failed"
    seconds = "" if run.seconds is None else f"{run.seconds:.1f}s"
    release = "release" if run.release else ""
    return [time_text(run.started_at), run.command, end, seconds, release, ", ".join(did) or "nothing built"]


def _show_dropped(names: list[str], output_format: str) -> None:
    if output_format == "json":
        print_json({"ok": True, "dropped": names})
    else:
        click.echo(f"Dropped {', '.join(names)}." if names else "No environment has expired.")
