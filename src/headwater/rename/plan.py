"""Works out a rename and proves it. Nothing here writes to the project."""

from __future__ import annotations

from msgspec import Struct

from headwater.editing.copies import Column, Roots, copies_of, declares_columns, same_as, way_back
from headwater.editing.identifiers import word_pattern
from headwater.editing.project import OpenProject
from headwater.editing.symbols import Symbol, Table
from headwater.errors import HeadwaterError, Position, Problem, error, refuse_errors
from headwater.graph.graph import Graph, Node, reachable
from headwater.graph.selectors import find
from headwater.rename.columns import ColumnRename, where_it_is_named
from headwater.rename.edits import FileChange
from headwater.rename.models import ModelRename
from headwater.rename.verify import Renaming, changed_copy, refuse_differences


class Rename(Struct, frozen=True):
    """A rename that leaves the project's meaning as it is."""

    old: str
    new: str
    files: tuple[FileChange, ...]
    renamed: tuple[str, ...] = ()
    """For a column, each table in which it gets the new name."""
    notes: tuple[str, ...] = ()

    def diff(self) -> str:
        """Return all changes as a unified diff."""
        return "\n".join(file.diff() for file in self.files)


def rename_by_name(project: OpenProject, name: str, new: str) -> Rename:
    """Plan to rename what `TABLE[.COLUMN]` means."""
    refuse_errors(project.faults)
    node, column = find(Graph(nodes=project.nodes), name)
    if column is None:
        return _of_model(project, node, new)
    new = new.removeprefix(f"{node.name}.").removeprefix(name[: -len(column.name)])
    is_query = node.model is not None and node.model.language == "sql"
    return _of_column(project, node, column.name, new, where_it_is_named(column.name) if is_query else None)


def rename_symbol(project: OpenProject, symbol: Symbol, new: str) -> Rename:
    """Plan to rename what a cursor is on. A column is renamed from the first model on that has it by this name."""
    refuse_errors(project.faults)
    if isinstance(symbol.meaning, Table) and symbol.meaning.name in project.nodes:
        return _of_model(project, project.nodes[symbol.meaning.name], new)
    if not isinstance(symbol.meaning, Column):
        raise error("only a column or a model can be renamed")
    way = [each for each in way_back(project, symbol.meaning) if each.table in project.nodes]
    if not way:
        raise error(f"the table of `{symbol.meaning.name}` is not known")
    # The name that a seed or a source gives is not a model's to change, and a star has no place for an alias.
    root = next((each for each in reversed(way) if each.definition and each.definition.kind != "star"), None)
    if root is None and (own := next((each for each in _own_items(symbol) if each.definition), None)):
        root = own
    root = root or way[-1]
    return _of_column(
        project, project.nodes[root.table], root.name, new, same_as(root.definition) if root.definition else None
    )


def _own_items(symbol: Symbol) -> list[Column]:
    """Return the select item that a symbol is, if it is a bare name."""
    items = (each for each in symbol.places.definitions if each.identifier and each.identifier.span == symbol.span)
    return [Column(symbol.model.name, each.name, each) for each in items]


def _of_model(project: OpenProject, node: Node, new: str) -> Rename:
    if node.model is None:
        raise error(f"{node.name} is a source, whose name the warehouse decides", hint="rename it in a staging model")
    _refuse_faulty(project, [node.name], node.model.table)
    work = ModelRename(project, node.model, new)
    if work.new_name == node.name:
        raise error(f"{node.name} has that name already")
    work.work_out()
    files = work.edits.changes()
    with changed_copy(project, files) as after:
        names = (name for name in after.nodes if name not in project.nodes and after.nodes[name].model)
        new_name = (
            node.name if node.name in after.nodes and after.nodes[node.name].model else next(names, work.new_name)
        )
        refuse_differences(project, after, Renaming({node.name: new_name}), [file.path for file in files])
    if new_name == node.name and not project.config.is_dbt_project:
        raise error(f"{node.name} would keep its name", Position(node.model.path), "take `CREATE` or `name` out of it")
    return Rename(node.name, new_name, files, notes=(*work.notes, *_appends(project, [node.name])))


def _of_column(project: OpenProject, node: Node, old: str, new: str, roots: Roots | None) -> Rename:
    if len(new) > 2 and new[0] == new[-1] and new[0] in '"`':
        new = new[1:-1]
    if not new.strip() or not new.isprintable() or new == "*" or set(new) & set(".'\"`\\{}"):
        raise error(f"{new!r} cannot name a column here", hint="give the new name alone, without dots or quotes")
    if new == old:
        raise error(f"{node.name}.{old} has that name already")
    if node.model is None or node.model.language == "python":
        what = "a source, whose columns the warehouse names" if node.model is None else "made by Python"
        raise error(f"{node.name} is {what}", hint="rename the column in a model that reads it")
    if node.model.function and not node.model.function.gives_rows:
        raise error(f"{node.name} is a function, whose one value has no name to change", hint=f"rename {node.name}")
    if declares_columns(node) and node.column(old):
        raise error(f"the RETURNS TABLE of {node.name} names `{old}`", Position(node.model.path), "rename it by hand")
    copies = copies_of(project, node.name, old, roots)
    _refuse_faulty(project, [node.name, *copies.tables], old)
    if roots and not any(each.roots for each in copies.renderings):
        message = f"the SQL of {node.name} does not show where `{old}` gets its name"
        raise error(message, Position(node.model.path), "list the column in its query")
    work = ColumnRename(project, copies, new)
    work.work_out()
    files = work.edits.changes()
    with changed_copy(project, files) as after:
        refuse_differences(project, after, Renaming({}, set(copies.tables), old, new), [file.path for file in files])
    notes = (*work.notes, *_appends(project, copies.tables))
    return Rename(f"{node.name}.{old}", f"{node.name}.{new}", files, tuple(copies.tables), notes)


def _appends(project: OpenProject, tables: list[str]) -> list[str]:
    """Warn of the models that add all their query's rows whenever they or their parents change."""
    models = (project.nodes[name].model for name in sorted(reachable(tables, project.readers)))
    return [
        f"{model.name} may append its query's rows at the next run even without new data, as after any edit"
        for model in models
        if model and model.settings.write.strategy == "append" and not model.settings.incremental
        if not model.reads_itself
    ]


def _refuse_faulty(project: OpenProject, tables: list[str], word: str) -> None:
    """Refuse while a model that may use the name has errors, since those can hide a use."""
    near = {*tables, *(reader for table in tables for reader in project.readers(table))}
    pattern = word_pattern(word)

    def may_hide_a_use(problem: Problem) -> bool:
        if problem.model not in project.nodes:
            return problem.model is None
        node = project.compiler.held.get(problem.model) or project.nodes[problem.model]
        is_unread = node.model is not None and not node.statement and bool(pattern.search(node.model.text))
        return problem.model in near or is_unread

    if errors := [each for each in project.problems() if each.severity == "error" and may_hide_a_use(each)]:
        raise HeadwaterError(Problem("these errors may hide a use of the name", hint="mend them first"), *errors)
