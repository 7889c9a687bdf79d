"""Plans for columns that get another name in a table that is kept."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from headwater.errors import did_you_mean
from headwater.planner.model_inputs import ModelInputs
from headwater.project.model import Model
from headwater.records import Store, Version
from headwater.sql.columns import ColumnMap, spellings
from headwater.sql.types import family


def former_names(model: Model, stored: Iterable[str]) -> dict[str, str]:
    """Return the new name of each of these columns that a `renamed_from` names."""
    columns = model.settings.columns
    renamed = ColumnMap((column.renamed_from, name) for name, column in columns.items() if column.renamed_from)
    return {name: renamed[name] for name in stored if renamed.get(name, name).lower() != name.lower()}


def rename_refusal(inputs: ModelInputs, store: Store) -> tuple[str, str] | None:
    """Refuse a `renamed_from` that cannot be carried out, and what looks like a rename without one."""
    stored = spellings(store.types)
    for name, column in inputs.model.settings.columns.items() if stored else ():
        if not (former := column.renamed_from) or former.lower() == name.lower():
            continue
        if inputs.node.column(former):
            what = f"still has the column `{former}`, which `{name}` is `renamed_from`"
            return what, "take the old name out of the query, and use it again only in a later release"
        if former not in stored and name not in stored:
            hint = did_you_mean(former, store.types) or f"its stored columns are {', '.join(store.types)}"
            return f"has no stored column `{former}`, which `{name}` is `renamed_from`", hint

    before = inputs.before or inputs.warehouse.version_of(inputs.warehouse.publication(inputs.model.former_name or ""))
    if before is None or inputs.may_lose_data or not store.writes or inputs.node.column("*"):
        return None
    moved = former_names(inputs.model, store.types)
    known = spellings((*before.fingerprints.columns, *before.columns, *moved, *moved.values()))
    leaving = [
        n for n in before.fingerprints.columns if not inputs.node.column(n) and not former_names(inputs.model, [n])
    ]
    arriving = [column.name for column in inputs.node.columns if column.name not in known]
    if leaving and arriving and "*" not in leaving and _may_be_rename(inputs, store, before, leaving, arriving):
        return undeclared_rename(leaving, arriving)
    return None


def undeclared_rename(leaving: Sequence[str], arriving: Sequence[str]) -> tuple[str, str]:
    """Return what to say, after the model's name, of columns that come as others go, and the cure."""
    old, new = leaving[0], arriving[0]
    return (
        f"gains the column `{new}` as it loses `{old}`: if that is a rename, its stored rows would show NULL",
        f"give it `columns: {{{new}: {{renamed_from: {old}}}}}`; if they are unrelated, keep `null as {old}` in the "
        "query, or add --allow-destructive",
    )


def _may_be_rename(inputs: ModelInputs, store: Store, before: Version, leaving: list[str], arriving: list[str]) -> bool:
    """Whether columns that come as others go could be the same ones under new names."""
    if inputs.only_sources_changed:
        # A source's column that is renamed keeps its place and its kind of type.
        was, now = list(before.fingerprints.columns), inputs.node.columns
        return any(
            new.name in arriving
            and old in leaving
            and (new.type is None or _are_alike(new.type, store.types.get(old, new.type)))
            for old, new in zip(was, now, strict=False)
        )
    # They are unrelated if the query stopped reading columns that are still there, and reads new ones instead.
    unread = [
        (parent, column)
        for parent, read in before.reads.items()
        for column in read.columns
        if parent not in inputs.traced.reads or column not in inputs.traced.reads[parent].columns
    ]
    are_there = all(
        parent in inputs.parents and column in inputs.parents[parent].fingerprints.columns for parent, column in unread
    )
    return len(unread) < len(leaving) or not are_there


def _are_alike(first: str, second: str) -> bool:
    families = {family(first), family(second)}
    return len(families) == 1 or families <= {"integer", "decimal", "float"}
