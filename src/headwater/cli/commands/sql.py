"""The commands that work on files of SQL: `transpile`, `format` and `parse`."""

from __future__ import annotations

import click

from headwater.cli.commands.editor import file_names
from headwater.cli.options import format_option, print_json, print_problems, problem_json, reports_errors


def _dialect(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    from headwater.sql_files.rewrite import dialect_hint

    if name is not None and (hint := dialect_hint(name.lower())):
        raise click.BadParameter(f"there is no dialect `{name}`; {hint}")
    return name and name.lower()


_dialect_option = click.option(
    "--dialect", metavar="D", callback=_dialect, help="For files that name none. Default: the project's, else ansi."
)


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, shell_complete=file_names)
@click.option("--from", "source", metavar="D", required=True, callback=_dialect, help="The dialect of the files.")
@click.option("--to", "target", metavar="D", required=True, callback=_dialect, help="The dialect to print.")
@format_option()
@reports_errors
def transpile(paths: tuple[str, ...], source: str, target: str, output_format: str) -> None:
    """Print SQL in another dialect. A PATH is a file, a folder, or - for standard input."""
    from headwater.sql_files.rewrite import transpile_files

    files = transpile_files(paths, source, target)
    if output_format == "json":
        print_json({"files": files})
    elif len(files) == 1:
        click.echo(files[0].sql, nl=False)
    else:
        click.echo("\n".join(f"-- {' '.join(file.file.splitlines())}\n{file.sql}" for file in files), nl=False)


@click.command("format")
@click.argument("paths", metavar="[PATH]...", nargs=-1, shell_complete=file_names)
@click.option("--check", is_flag=True, help="Change nothing, and fail if a file would change.")
@click.option(
    "--project", metavar="DIR", shell_complete=file_names, help="The project. Default: the nearest one upward."
)
@_dialect_option
@format_option()
@reports_errors
def format_(paths: tuple[str, ...], check: bool, project: str | None, dialect: str | None, output_format: str) -> None:
    """Lay out SQL files in place. With no PATH, the project's models."""
    from headwater.sql_files.rewrite import format_files

    result = format_files(paths, project=project, dialect=dialect, check=check)
    failed = bool(check and result.changed) or any(problem.severity == "error" for problem in result.problems)
    print_problems(result.problems)
    if output_format == "json":
        problems = [problem_json(problem) for problem in result.problems]
        print_json({"ok": not failed, "changed": result.changed, "unchanged": result.unchanged, "problems": problems})
    elif result.output:
        click.echo("".join(result.output), nl=False)
    else:
        for name in result.changed:
            click.echo(f"{'would format' if check else 'formatted'} {name}")
        click.echo(f"{len(result.changed)} {'to change' if check else 'changed'}, {len(result.unchanged)} unchanged")
    if failed:
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("path", metavar="PATH", shell_complete=file_names)
@_dialect_option
@format_option()
@reports_errors
def parse(path: str, dialect: str | None, output_format: str) -> None:
    """Print the syntax tree of a SQL file. A PATH of - is standard input."""
    from headwater.sql_files.rewrite import parse_file

    statements = parse_file(path, dialect)
    if output_format == "json":
        print_json({"statements": statements})
    else:
        click.echo("\n\n".join(map(str, statements)))
