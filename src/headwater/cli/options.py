"""What commands share: their common flags, and how they answer and fail."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from headwater.api.project import Project
    from headwater.errors import Problem

Callback = Callable[..., None]
Decorator = Callable[[Callback], Callback]

INTERRUPTED = 130


def format_option(*formats: str) -> Decorator:
    """Add `--format`, passed as `output_format`. The first format is the default."""
    choices = formats or ("text", "json")
    return click.option(
        "--format", "output_format", type=click.Choice(choices), default=choices[0], help="How to print the answer."
    )


def reports_errors(command: Callback) -> Callback:
    """Add `--debug`. Without it, a failure is printed as problems and never as a traceback."""

    @click.option("--debug", is_flag=True, help="Show the traceback of an error.")
    @functools.wraps(command)
    def reporting(*, debug: bool, **options: Any) -> None:
        from headwater.errors import HeadwaterError, Problem

        try:
            command(**options)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            sys.exit(INTERRUPTED)
        except Exception as failure:
            if debug:
                raise
            problems: Iterable[Problem]
            if isinstance(failure, HeadwaterError):
                problems = failure.problems
            elif isinstance(failure, OSError):
                problems = [Problem(f"{failure.filename or 'the system says'}: {failure.strerror or failure}")]
            else:
                hint = "this is a fault in Headwater; --debug shows the traceback for a report"
                problems = [Problem(f"{type(failure).__name__}: {failure}", hint=hint)]
            print_problems(problems)
            if options.get("output_format") == "json":
                print_json({"ok": False, "errors": [problem_json(problem) for problem in problems]})
            sys.exit(1)

    return reporting


def project_command(command: Callback, *, optional: bool = False) -> Callback:
    """Add the flags that choose a project, and pass the project as `project`: if `optional`, None outside any."""

    @reports_errors
    @click.option(
        "--project",
        "path",
        metavar="DIR",
        shell_complete=click.Path().shell_complete,
        help="The project's folder, or a dbt manifest.json. Default: the nearest upward.",
    )
    @click.option("--env", metavar="NAME", help="The environment. Default: `default_env`, else prod.")
    @click.option("--connection", metavar="NAME", help="The connection. Default: the environment's, else the first.")
    @click.option("--var", "variables", metavar="K=V", multiple=True, callback=_pairs, help="Set a variable.")
    @click.option("--now", metavar="TIMESTAMP", callback=timestamp, help="The clock, in UTC, for replays and tests.")
    @click.option("--threads", type=click.IntRange(1), metavar="N", help="How many models to build at once.")
    @functools.wraps(command)
    def opening(**options: Any) -> None:
        from headwater.api.project import Project
        from headwater.errors import HeadwaterError

        chosen = {key: options.pop(key) for key in ("path", "env", "connection", "variables", "now", "threads")}
        try:
            project: Project | None = Project(**chosen)
        except HeadwaterError:
            if not optional or chosen["path"]:
                raise
            project = None
        command(project=project, **options)

    return opening


def model_names(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    """List the model names that the shell can complete to. A leading `+` is kept."""
    from headwater.api.editors import names_by_path

    plus, _, start = typed.rpartition("+")
    names = names_by_path(context.params.get("path"))
    return [f"{plus}+{name}" if "+" in typed else name for name in names if name.startswith(start)]


def selection_options(command: Callback) -> Callback:
    """Add the SELECT arguments, passed as `selectors`, and `--exclude`."""
    excluding = click.option(
        "--exclude", metavar="SELECT", multiple=True, shell_complete=model_names, help="Leave these models out."
    )(command)
    return click.argument("selectors", metavar="[SELECT]...", nargs=-1, shell_complete=model_names)(excluding)


def wait_option(command: Callback) -> Callback:
    """Add `--wait`, passed in seconds."""
    explanation = "How long to wait for another run or a reader, such as 30s. Default: 10m."
    return click.option("--wait", metavar="TIME", callback=_seconds, help=explanation)(command)


def fail_on_errors(project: Project) -> None:
    """Print the project's errors and exit with 1, if it has any: the answer that was given may be incomplete."""
    if errors := [problem for problem in project.problems if problem.severity == "error"]:
        print_problems(errors)
        raise click.exceptions.Exit(1)


def print_json(answer: dict[str, Any]) -> None:
    """Print an answer, with the version of the JSON contract."""
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode({"version": 1, **answer})))


def print_problems(problems: Iterable[Problem]) -> None:
    """Print problems to standard error."""
    for problem in problems:
        label, _, rest = str(problem).partition(":")
        colour = "red" if problem.severity == "error" else "yellow"
        click.echo(click.style(f"{label}:", fg=colour, bold=True) + rest, err=True, color=colour_allowed())


def problem_json(problem: Problem) -> dict[str, Any]:
    """Return a problem as the commands' JSON has it."""
    position = problem.position
    location = (
        {"file": position.file, "line": position.line or None, "column": position.column if position.line else None}
        if position
        else {}
    )
    return {"message": problem.message, "hint": problem.hint, "model": problem.model, "code": problem.code, **location}


def errors_and_warnings(problems: Collection[Problem]) -> dict[str, Any]:
    """Return the keys `errors` and `warnings` of a command's JSON."""
    return {
        f"{severity}s": [problem_json(problem) for problem in problems if problem.severity == severity]
        for severity in ("error", "warning")
    }


def colour_allowed() -> bool | None:
    """Return the value for click's `color`: False under NO_COLOR, else None, which lets it look at the terminal."""
    return False if os.environ.get("NO_COLOR") else None


def timestamp(_context: click.Context, _option: click.Parameter, text: str | None) -> object:
    """Parse an option's value as a date or a time."""
    from datetime import datetime

    try:
        moment = None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a time; write 2024-01-31 or 2024-01-31T15:00:00") from None
    if moment and not 1000 <= moment.year < 3000:
        raise click.BadParameter(f"the year {moment.year} is out of range; write one from 1000 to 2999")
    return moment


def _seconds(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    from headwater.durations import seconds_in

    if text is None:
        return None
    seconds = seconds_in(f"{text}s" if text.isdecimal() else text)
    if seconds is None:
        raise click.BadParameter(f"{text!r} is not a length of time; write 30s, 10m or 1h")
    return seconds


def _pairs(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    variables = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or not name:
            raise click.BadParameter("write it as NAME=VALUE")
        variables[name] = value
    return variables
