"""The `trace` command."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from headwater.cli.commands.editor import file_names
from headwater.cli.options import colour_allowed, format_option, print_json, print_problems, reports_errors

if TYPE_CHECKING:
    from headwater.sql_files.trace import ColumnLineage, TracedStatement


def _dialect(_context: click.Context, _option: click.Parameter, name: str) -> str:
    from headwater.sql.parsing.parser import dialect_named
    from headwater.sql.text import SqlError

    try:
        dialect_named(name)
    except SqlError as fault:
        raise click.BadParameter(f"{fault.message}; {fault.hint}") from None
    return name


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, shell_complete=file_names)
@click.option("--dialect", metavar="D", default="ansi", callback=_dialect, help="The dialect. Default: ansi.")
@click.option(
    "--schema",
    metavar="FILE",
    shell_complete=file_names,
    help="The tables' columns: YAML, JSON, or SQL that creates them.",
)
@format_option()
@reports_errors
def trace(paths: tuple[str, ...], dialect: str, schema: str | None, output_format: str) -> None:
    """Show the column lineage of any SQL. A PATH is a file, a folder, or - for standard input."""
    from headwater.sql_files.trace import trace_files
    from headwater.sql_files.trace_json import trace_document

    result = trace_files(paths, dialect, schema)
    if output_format == "json":
        print_json({"statements": trace_document(result).statements})
    else:
        for statement in result.statements:
            if statement.columns or statement.target or statement.tables:
                click.echo("\n".join(_as_text(statement)) + "\n", color=colour_allowed())
            print_problems(filter(None, [*statement.warnings, statement.error]))
    if not result.ok:
        sys.exit(1)


def _as_text(statement: TracedStatement) -> list[str]:
    """Format one statement's lineage. What all the columns share is shown once, after them."""
    from headwater.sql_files.trace import ROW_ROLES

    heading = click.style(f"{statement.file}:{statement.line}", bold=True)
    heading += f"  writes {statement.target}" if statement.target else ""
    lines = [heading + (f"  reads {', '.join(statement.tables)}" if statement.tables else "")]
    shared = {role: _in_all(role, statement.columns) for role in ROW_ROLES}
    width = min(max((len(column.name) for column in statement.columns), default=0), 40)
    for column in statement.columns:
        lines.append(f"  {column.name:<{width}}  {column.kind:<11}  {', '.join(column.origins)}".rstrip())
        for role in ("aggregates", "window", *ROW_ROLES):
            own = [base for base in getattr(column, role) if base not in shared.get(role, ())]
            if own and (role != "aggregates" or column.aggregates != column.origins):
                lines.append(f"  {'':<{width}}    {role + ':':<11} {', '.join(own)}")
    if any(shared.values()):
        lines.append("  every column also depends on")
        lines += [f"    {role + ':':<9} {', '.join(sorted(bases))}" for role, bases in shared.items() if bases]
    return lines


def _in_all(role: str, columns: tuple[ColumnLineage, ...]) -> set[str]:
    sets = [set(bases) for bases in {getattr(column, role) for column in columns}]
    return set.intersection(*sets) if sets else set()
