"""The commands that start a project and look into it: `init`, `compile`, `ls`, `render`, `show`, `query`, `changes`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from headwater.cli.options import (
    fail_on_errors,
    format_option,
    model_names,
    print_json,
    print_problems,
    problem_json,
    project_command,
    reports_errors,
    selection_options,
)

if TYPE_CHECKING:
    from headwater.api.project import Project

_rows_format = format_option("table", "csv", "json", "text")


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@format_option()
@reports_errors
def init(folder: Path, output_format: str) -> None:
    """Write a small working project."""
    import shlex

    from headwater.api.commands.init import init as write_project

    files = write_project(folder)
    if output_format == "json":
        print_json({"path": str(folder), "files": files})
        return
    first = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    click.echo("\n".join([*(f"wrote {folder / file}" for file in files), f"\nNext: {first}headwater run"]))


@click.command("compile")
@format_option()
@project_command
def compile_(project: Project, output_format: str) -> None:
    """Check every model and trace every column. Nothing is written to the warehouse."""
    from headwater.cli.output.text import counted

    result = project.compile()
    print_problems(result.warnings)
    if output_format == "json":
        warnings = list(map(problem_json, result.warnings))
        coverage = {"coverage": result.coverage} if result.coverage else {}
        print_json({"ok": True, "models": result.models, "errors": [], "warnings": warnings, **coverage})
        return
    kinds = [model.materialized for model in result.models]
    seeds, sources = kinds.count("seed"), kinds.count("source")
    parts = [counted(len(kinds) - seeds - sources, "model"), counted(seeds, "seed"), counted(sources, "source")]
    click.echo(f"Compiled {', '.join(parts)}: {counted(sum(len(model.columns) for model in result.models), 'column')}.")
    if share := result.coverage:
        models, columns = counted(share.models, "model"), counted(share.columns, "column")
        click.echo(f"Fully traced {share.traced_models} of {models}, and {share.traced_columns} of their {columns}.")


@click.command()
@selection_options
@click.option("--columns", is_flag=True, help="List each model's columns, with their types.")
@format_option()
@project_command
def ls(
    project: Project, selectors: tuple[str, ...], exclude: tuple[str, ...], columns: bool, output_format: str
) -> None:
    """List the models, parents first."""
    from headwater.cli.output.text import aligned

    models = project.models(*selectors, exclude=exclude, types=columns or output_format == "json")
    if output_format == "json":
        print_json({"models": models})
    else:
        lines = []
        for model in models:
            typed = [["", name, type_ or "?"] for name, type_ in model.types.items()] if columns else []
            lines += [model.name, *aligned(typed)]
        click.echo("".join(f"{line}\n" for line in lines), nl=False)
    fail_on_errors(project)


@click.command()
@click.argument("model", shell_complete=model_names)
@click.option("--expand-stars", is_flag=True, help="Write every * out as its columns.")
@format_option()
@project_command
def render(project: Project, model: str, expand_stars: bool, output_format: str) -> None:
    """Print a model's SQL, rendered and in the engine's dialect."""
    sql = project.render(model, expand_stars=expand_stars)
    if output_format == "json":
        print_json({"model": model, "sql": sql})
    else:
        click.echo(sql)


@click.command()
@click.argument("sql", required=False)
@_rows_format
@project_command
def query(project: Project, sql: str | None, output_format: str) -> None:
    """Run a query, with model names resolved in the environment. Without SQL, or with -, it reads standard input."""
    from headwater.cli.output.progress import progress
    from headwater.cli.output.rows import show_rows

    if sql == "-" or (sql is None and not sys.stdin.isatty()):
        from headwater.sql_files.paths import read_input

        sql = read_input("-", None)
    if not (sql and sql.strip()):
        raise click.UsageError("give the query as an argument, or on standard input")
    # A program asked for what is published, and a line on standard error is a failure to cron and the like.
    has_reader = output_format not in ("csv", "json") or sys.stderr.isatty()
    with progress(project):
        show_rows([project.query(sql, warn_of_edits=has_reader)], output_format)


@click.command()
@click.argument("model", shell_complete=model_names)
@click.option("--cte", metavar="NAME", help="Show this CTE of the model instead.")
@click.option("--limit", type=click.IntRange(0, 10**12), default=100, metavar="N", help="The most rows. Default: 100.")
@_rows_format
@project_command
def show(project: Project, model: str, cte: str | None, limit: int, output_format: str) -> None:
    """Show a model's rows as its files are now, and store nothing."""
    from headwater.cli.output.progress import progress
    from headwater.cli.output.rows import show_rows

    with progress(project):
        shown = project.show(model, cte=cte, limit=limit)
    show_rows([shown], output_format)
    for note in (*shown.notes, *["there are more rows; --limit N shows them"] * shown.more):
        click.echo(f"note: {note}", err=True)


@click.command()
@click.argument("model", shell_complete=model_names)
@_rows_format
@project_command
def changes(project: Project, model: str, output_format: str) -> None:
    """Show a snapshot's rows, and what its last write changed."""
    from headwater.cli.output.progress import progress
    from headwater.cli.output.rows import show_rows

    with progress(project):
        show_rows(project.changes_in_parts(model), output_format)
