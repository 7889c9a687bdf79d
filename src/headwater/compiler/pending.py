"""A model between the resolving of its table names and the linking of its parents."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from headwater.compiler.drafts import ModelDraft
from headwater.compiler.names import NameResolver, UnknownTableError
from headwater.errors import Position, Problem
from headwater.graph.graph import Node
from headwater.project.asking import NOT_RENDERED, Asking
from headwater.project.model import Model
from headwater.project.model_files.positions import setting_position
from headwater.records import Externals
from headwater.sql.text import TableName
from headwater.sql.tokens.calls import is_function

WhyNotWrite = Callable[[Model, str], tuple[str, str] | None]
"""Gives what a model's script or hook may not write, if a table is that, and the cure."""


class Pending:
    """A model whose names are resolved, and whose parents may still be to link."""

    def __init__(self, draft: ModelDraft, externals: Externals) -> None:
        self.draft = draft
        self.externals = replace(externals, changes_rows=True) if draft.outline.changes_rows else externals
        self.bindings: dict[tuple[str, ...], str] = {}
        self.parents: dict[str, TableName | None] = {}
        """With the place that names each, if the model's query does."""
        self.depends_on: list[str] = []
        self.asked: list[str] = []
        self.writes: list[str] = []
        self.problems: list[Problem] = []

    def bind(self, names: NameResolver, known: Mapping[tuple[str, ...], str], why_not_write: WhyNotWrite) -> None:
        """Resolve the names in the model's query, hooks and `depends_on`. Those that are `known` need no search."""
        model, outline = self.draft.model, self.draft.outline
        is_script = model.settings.materialized == "script"
        hook_key = "post_sql" if model.settings.post_sql else "pre_sql"
        written = {table.parts for table in outline.writes}

        def bound(parts: tuple[str, ...], position_of: Callable[[], Position] | None) -> str | None:
            """Resolve one name. Without a position to report, it may stay unknown."""
            if parts == (NOT_RENDERED,):
                return None
            try:
                name = known.get(parts) or names.resolve(parts, model)
                self.bindings[parts] = name if parts in written else names.read_as(name, model)
            except UnknownTableError as failure:
                if position_of:
                    problem = Problem(
                        failure.message, position_of(), failure.hint, model=model.name, code="unknown_table"
                    )
                    self.problems.append(problem)
            return self.bindings.get(parts)

        for table in outline.writes:
            target = bound(table.parts, None)
            if refusal := target and why_not_write(model, target):
                position = model.position(table.span) if is_script else setting_position(model, hook_key)
                message = f"a {'script' if is_script else 'hook'} may not write {refusal[0]}"
                self.problems.append(Problem(message, position, refusal[1], model=model.name))
            elif target:
                self.writes.append(target)
        for table in outline.reads:
            position_of = None if table.parts in written else _position_in(model, table)
            if (parent := bound(table.parts, position_of)) and not (is_script and parent in self.writes):
                self.parents.setdefault(parent, table)
        for table in (*outline.hooks_read, *outline.may_read):
            if table.parts not in written and (parent := bound(table.parts, None)):
                self.depends_on.append(parent)
        for name in model.settings.depends_on:
            if parent := bound(tuple(name.split(".")), lambda: setting_position(model, "depends_on")):
                self.depends_on.append(parent)
        for parent in self.depends_on:
            self.parents.setdefault(parent, None)

    def note_functions(self, linked: Mapping[str, Node]) -> None:
        """Take over what the functions that it calls do to rows, once they are linked."""
        called = (linked[name] for parts, name in self.bindings.items() if is_function(parts) and name in linked)
        if any(function.externals.changes_rows for function in called):
            self.externals = replace(self.externals, changes_rows=True)

    def bind_asked(self, asking: Asking, guess: Callable[[tuple[str, ...]], str | None]) -> None:
        """Add the tables that a template asks about, and those that SQL which nobody has seen yet is likely to read."""
        guessed = {parts: name for parts in asking.mentions if (name := guess(parts))}
        self.bindings |= {parts: name for parts, name in guessed.items() if parts not in self.bindings}
        if asking.in_job:
            self.depends_on += guessed.values()
            self.parents |= {name: None for name in guessed.values() if name not in self.parents}
        self.asked = [name for name in dict.fromkeys((*asking.tables, *guessed.values())) if name not in self.parents]
        self.parents |= dict.fromkeys(self.asked)


def cycle_problem(reader: Model, cycle: list[str], mention: TableName | None = None) -> Problem:
    """Return the error for a cycle, in which each name reads the next."""
    position = reader.position(mention.span) if mention else setting_position(reader, "depends_on")
    hint = "a model reads its own table as {{ this }}" if len(cycle) == 2 else "one must stop reading the next"
    message = f"models read each other in a cycle: {' -> '.join(cycle)}"
    if reader.function and mention and is_function(mention.parts):
        message, hint = f"functions call each other in a cycle: {' -> '.join(cycle)}", "write it as a recursive query"
        if len(cycle) == 2 and len(mention.parts) == 1:
            hint += "; if the built-in function of that name is meant, write its schema before it"
    return Problem(message, position, hint, model=reader.name, code="cycle")


def _position_in(model: Model, table: TableName) -> Callable[[], Position]:
    return lambda: model.position(table.span)
