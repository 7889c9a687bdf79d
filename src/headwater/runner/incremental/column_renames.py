"""Moves a stored column's values to its new name.

The old column is not renamed, since the published view and a rollback still read it. Its values are copied, and every
write fills both until no version shows the old one, which clean-up then drops.
"""

from __future__ import annotations

from msgspec.structs import replace

from headwater.engines.protocol import Column
from headwater.graph.graph import reachable
from headwater.planner.incremental.renames import former_names
from headwater.records import Store
from headwater.runner.job import Job


def moved_columns(job: Job, store: Store) -> Store:
    """Carry out each `renamed_from` that is still to do. Returns the store with its new columns noted."""
    session, types = job.session, dict(store.types)
    renamed = {old: new for old, new in store.renamed.items() if old in types and new in types}
    for old in [old for old, new in renamed.items() if job.node.column(old) and job.node.column(new)]:
        # The old name is in use again, for other values.
        session.update(store.relation, {old: "NULL"}, "true")
        del renamed[old]
    for old, wanted in former_names(job.model, store.types).items():
        new = next((name for name in types if name.lower() == wanted.lower()), None)
        if new and new in twins(renamed, old):
            continue
        if new is None:
            new = column.name if (column := job.node.column(wanted)) else wanted
            session.add_column(store.relation, Column(new, types[old]))
            new = next(each.name for each in session.columns(store.relation) if each.name.lower() == new.lower())
            types[new] = types[old]
        # A column that came before its `renamed_from` did has values of its own by now.
        moved = f"CAST({session.quote(old)} AS {types[new]})"
        session.update(store.relation, {new: moved}, f"{session.quote(new)} IS NULL")
        renamed[old] = new
    return replace(store, types=types, renamed=renamed)


def twins(renamed: dict[str, str], column: str) -> list[str]:
    """Return the stored columns that hold the same values as this one under an earlier or a later name."""
    pairs = [*renamed.items(), *((new, old) for old, new in renamed.items())]
    return sorted(reachable([column], lambda name: (second for first, second in pairs if first == name)) - {column})
