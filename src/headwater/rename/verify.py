"""Compiles a copy of the project with a rename made, and refuses if anything but the name comes out different."""

from __future__ import annotations

import re
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct
from msgspec.structs import replace

from headwater.compiler.cache import FOLDER
from headwater.compiler.recompile import Recompiler
from headwater.editing.copies import places_of
from headwater.editing.detached import DetachedCatalog
from headwater.editing.project import OpenProject
from headwater.errors import HeadwaterError, Position, Problem, error
from headwater.graph.graph import Node
from headwater.lineage.places import Definition, QueryPlaces, Target
from headwater.lineage.values import ROLES, ROW_ROLES, BaseColumn
from headwater.rename.edits import FileChange
from headwater.workspace.file_stamps import file_stamps
from headwater.workspace.garbage_collection import few_collections

_AN_EXPRESSION = re.compile(r".*[(+*/|<>=-].+", re.DOTALL)
_NOTHING_CHANGED = "no file was changed"


class Renaming(Struct, frozen=True):
    """What is allowed to differ."""

    models: Mapping[str, str] = {}
    """From old names to new ones."""
    tables: Collection[str] = ()
    """Those whose column `old` becomes `new`."""
    old: str = ""
    new: str = ""

    def table(self, name: str) -> str:
        return self.models.get(name, name)

    def column(self, column: BaseColumn) -> BaseColumn:
        table, name = column
        is_renamed = table in self.tables and name.lower() == self.old.lower()
        return self.table(table), (self.new if is_renamed else name).lower()


@contextmanager
def changed_copy(project: OpenProject, changes: Iterable[FileChange]) -> Iterator[OpenProject]:
    """Give the project as it would compile with these changes."""
    config = project.config
    with TemporaryDirectory(prefix="headwater-") as folder, few_collections():
        # As deep as the project is, so that a path which starts with `..` stays inside.
        root = Path(folder, *config.root.parts[1:])
        _copy(project, root, changes)
        catalog = DetachedCatalog(config, project.cache.copy(), seeds_at=root)
        try:
            catalog.visit()
            options = replace(project.options, root=root, unsaved={})
            compiler = Recompiler(other := options.load_config(), catalog, project.cache.copy())
            compiler.start()
            yield OpenProject(options, other, compiler)
        finally:
            catalog.release()


def _copy(project: OpenProject, root: Path, changes: Iterable[FileChange]) -> None:
    config = project.config
    texts, moves = dict(config.unsaved), {}
    for change in changes:
        moves[change.path] = change.new_path
        texts |= {change.path: change.after} if change.edits else {}
    stamps = file_stamps(config.root, config.macro_paths)
    folders = (*config.macro_paths, *(f"models/{folder}" for folder in config.defaults))
    for folder in (folder for folder in folders if not Path(folder).is_absolute()):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for path in {*(path for path, stamp in stamps.items() if stamp), *texts, f"{FOLDER}/dbt"}:
        if Path(path).is_absolute():
            continue
        copy = root / moves.get(path, path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path in texts:
            copy.write_text(texts[path], encoding="utf-8")
            continue
        with suppress(FileNotFoundError):
            try:
                # The compile replaces what it keeps in .headwater/, and never writes through a link.
                copy.symlink_to((config.root / path).resolve(strict=True))
            except OSError:
                shutil.copy(config.root / path, copy)


def refuse_differences(before: OpenProject, after: OpenProject, renaming: Renaming, edited: Collection[str]) -> None:
    """Raise if there are new errors, or if a table or a name in one of the `edited` files means something else."""
    _refuse_new_errors(before, after, renaming)
    for name, old in before.nodes.items():
        new = after.nodes.get(renaming.table(name))
        if old.model is None:
            continue
        if new is None or (what := _difference(old, new, renaming)):
            what = what if new else "it would be gone"
            raise error(
                f"the rename would change {name} by more than a name: {what}",
                Position(old.model.path),
                _NOTHING_CHANGED,
            )
        if old.model.path in edited or not set(old.parents).isdisjoint(renaming.tables):
            for places, now in zip(places_of(before, name), places_of(after, new.name), strict=False):
                if span := _changed_meaning(places, now, renaming):
                    position = Position.at(old.model.path, old.model.text, *span)
                    raise error("after the rename, this name would mean another column", position, "take another name")


def _refuse_new_errors(before: OpenProject, after: OpenProject, renaming: Renaming) -> None:
    known = Counter(renaming.table(each.model or "") for each in before.problems() if each.severity == "error")
    errors = [each for each in after.problems() if each.severity == "error"]
    now = Counter(each.model or "" for each in errors)
    if new := [each for each in errors if now[each.model or ""] > known[each.model or ""]]:
        raise HeadwaterError(Problem("the project would not compile after the rename", hint=_NOTHING_CHANGED), *new)


def _difference(old: Node, new: Node, renaming: Renaming) -> str:
    """Say how a model differs, beyond the name."""

    def lineage(node: Node, named: Callable[[BaseColumn], BaseColumn]) -> dict[str, object]:
        def sets(trace: object, roles: Iterable[str]) -> object:
            return [sorted(map(named, getattr(trace, role))) for role in roles]

        # An engine makes the name of an expression without an alias from its text.
        names = [_AN_EXPRESSION.sub("", named((node.name, each.name))[1]) for each in node.columns]
        settings = node.model.settings if node.model else None
        return {
            "it would read other tables": sorted(named((parent, ""))[0] for parent in node.parents),
            "it would have other columns": names,
            "its columns would come from others": [(each.kind, sets(each, ROLES)) for each in node.columns],
            "its rows would be picked by other columns": sets(node.rows, ROW_ROLES),
            "it would be stored in another way": settings
            and (node.materialized, settings.write.strategy, node.stored_at),
            "it would have other checks": len(node.checks),
            "its columns would have other settings": settings
            and sorted(
                (named((node.name, name.partition(".")[0]))[1], each.tags, each.type or "", str(each.policy))
                for name, each in settings.columns.items()
                if each.tags or each.type or each.policy is not None
            ),
        }

    was, now = lineage(old, renaming.column), lineage(new, Renaming().column)
    found = next((what for what in was if was[what] != now[what]), "")
    types = zip(map(old.type_of, old.columns), map(new.type_of, new.columns), strict=False)
    return found or "its columns would have other types" * any(
        first and second and first != second for first, second in types
    )


def _changed_meaning(before: QueryPlaces, after: QueryPlaces, renaming: Renaming) -> tuple[int, int] | None:
    """Return the place of the first name that refers to something else afterwards."""

    def meanings(places: QueryPlaces, named: Callable[[BaseColumn], BaseColumn]) -> list[object]:
        numbers: dict[Target, int] = {each: number for number, each in enumerate(places.definitions)}
        return [
            {numbers.get(to) if isinstance(to, Definition) else named((to.table, to.name)) for to in each.targets}
            for each in places.references
        ]

    # A star that was written out adds names, and then lineage alone has to tell.
    if len(before.references) != len(after.references) or len(before.definitions) != len(after.definitions):
        return None
    pairs = zip(before.references, meanings(before, renaming.column), meanings(after, Renaming().column), strict=True)
    return next((reference.place.span for reference, was, now in pairs if was != now), None)
