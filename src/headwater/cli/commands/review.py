"""The commands that help to review a project or a change: `tags`, `lint`, `test`, `diff` and `verify`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from headwater.cli.options import (
    colour_allowed,
    fail_on_errors,
    format_option,
    model_names,
    print_json,
    print_problems,
    problem_json,
    project_command,
    selection_options,
)
from headwater.cli.output.text import counted

if TYPE_CHECKING:
    from headwater.api.project import Project

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("tag", required=False)
@format_option()
@project_command
def tags(project: Project, tag: str | None, output_format: str) -> None:
    """Show every column that tagged data reaches, with the path."""
    answer = project.tags(tag)
    if output_format == "json":
        print_json({"tags": answer.tags})
    else:
        click.echo(answer.text())
    fail_on_errors(project)


@click.command()
@format_option()
@project_command
def lint(project: Project, output_format: str) -> None:
    """Find what is unused, ambiguous or undocumented."""
    answer = project.lint()
    errors = [problem for problem in project.problems if problem.severity == "error"]
    if output_format == "json":
        findings = [
            {"rule": finding.rule, "severity": finding.problem.severity, **problem_json(finding.problem)}
            for finding in answer.findings
        ]
        print_json({"ok": answer.ok and not errors, "findings": findings, "errors": list(map(problem_json, errors))})
    else:
        for finding in answer.findings:
            label, _, rest = str(finding.problem).partition(":")
            styled = click.style(f"{label}[{finding.rule}]:", fg="red" if label == "error" else "yellow", bold=True)
            click.echo(styled + rest, color=colour_allowed())
        failing = sum(finding.problem.severity == "error" for finding in answer.findings)
        click.echo(f"{counted(failing + len(errors), 'error')}, {counted(len(answer.findings) - failing, 'warning')}.")
    fail_on_errors(project)
    if not answer.ok:
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("selectors", metavar="[TEST|FILE|SELECT]...", nargs=-1, shell_complete=model_names)
@click.option("--junit", metavar="FILE", type=_FILE, help="Also write the results as JUnit XML.")
@click.option(
    "--generate",
    metavar="MODEL",
    shell_complete=model_names,
    help="Draft a test for this model from real rows, and run none.",
)
@click.option("--output", metavar="FILE", type=_FILE, help="Write the draft to this new file.")
@format_option()
@project_command
def test(
    project: Project,
    selectors: tuple[str, ...],
    junit: Path | None,
    generate: str | None,
    output: Path | None,
    output_format: str,
) -> None:
    """Run the unit tests in tests/, with no warehouse."""
    from headwater.cli.output import unit_tests

    if generate is not None:
        if selectors or junit:
            raise click.UsageError("--generate runs no tests, so it takes no selection and no --junit")
        _draft(project, generate, output, output_format)
        return
    if output:
        raise click.UsageError("--output is for --generate; for results, use --junit")
    report = project.test(*selectors)
    if output_format == "json":
        print_json(unit_tests.as_json(report))
    else:
        click.echo("\n".join(unit_tests.lines(report)), color=colour_allowed())
        print_problems(report.problems)
    if junit:
        unit_tests.write(junit, report)
    if not report.ok:
        raise click.exceptions.Exit(1)


def _draft(project: Project, model: str, output: Path | None, output_format: str) -> None:
    from headwater.cli.output.progress import progress
    from headwater.errors import error

    if output and output.exists():
        raise error(f"{output} exists already", hint="name a new file, or leave --output out to print the draft")
    with progress(project):
        text = project.draft_test(model)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("x", encoding="utf-8") as file:
            file.write(text)
    if output_format == "json":
        print_json({"yaml": text})
    else:
        click.echo(f"Wrote {output}.\n" if output else text, nl=False)


@click.command()
@click.argument("model", required=False, shell_complete=model_names)
@click.argument("more_keys", metavar="", nargs=-1)
@click.option("--against", metavar="NAME", default="prod", help="The environment to compare with. Default: prod.")
@click.option("--key", metavar="COL...", multiple=True, help="The columns that pair rows. Default: the model's key.")
@format_option("text", "json", "markdown")
@project_command
def diff(
    project: Project,
    model: str | None,
    more_keys: tuple[str, ...],
    against: str,
    key: tuple[str, ...],
    output_format: str,
) -> None:
    """Compare a model in two environments, or all that differ."""
    from headwater.cli.output import diff as report

    if more_keys and not key:
        raise click.UsageError("diff takes one model")
    if model is None and key:
        raise click.UsageError("--key needs a model")
    if model is None:
        whole = project.diff_all(against=against)
        answer, lines = report.environment_json(whole), report.environment_lines(whole)
    else:
        one = project.diff(model, against=against, key=(*key, *more_keys))
        whole, answer, lines = one.alone(), report.as_json(one), report.lines(one)
    if output_format == "text":
        click.echo("\n".join(lines), color=colour_allowed())
    else:
        click.echo(answer if output_format == "json" else report.as_markdown(whole))


@click.command()
@selection_options
@click.option(
    "--against-schema",
    "schemas",
    metavar="[OURS=]SCHEMA",
    multiple=True,
    help="The other tool's schema, for all models or those of one. {schema} stands for ours. Default: the same.",
)
@click.option("--against-connection", metavar="NAME", help="Its connection, or a DuckDB file. Default: the same.")
@click.option("--ignore", metavar="[MODEL.]COL", multiple=True, help="Leave a column out, such as a time of loading.")
@click.option("--key", metavar="COL", multiple=True, help="Pair rows by these columns. Default: the model's key.")
@click.option("--decimals", type=click.IntRange(0, 15), metavar="N", help="Round floats to so many places first.")
@format_option()
@project_command
def verify(
    project: Project, selectors: tuple[str, ...], schemas: tuple[str, ...], output_format: str, **options: Any
) -> None:
    """Compare the tables with those that another tool built."""
    from headwater.cli.output import verify as report

    pairs = (given.rpartition("=") for given in schemas)
    answer = project.verify(*selectors, against_schema={ours or "*": theirs for ours, _, theirs in pairs}, **options)
    if output_format == "json":
        click.echo(report.as_json(answer))
    else:
        click.echo("\n".join(report.lines(answer)), color=colour_allowed())
    if not answer.ok:
        raise click.exceptions.Exit(1)
