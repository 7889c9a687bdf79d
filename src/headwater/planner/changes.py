"""Says how a model's code differs from what an environment shows, and whom that reaches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import msgspec

from headwater.graph.fingerprints import as_read
from headwater.graph.graph import Graph
from headwater.planner.model_inputs import Decision, ModelInputs
from headwater.planner.plan import Category, Change, ColumnChanges
from headwater.records import Code, Fingerprints, Publication, is_same_file

# The first release noted none of these. Of its models, an upgrade builds only the translated ones, so that comes first.
_CAUSES = {
    "translation": "its translation changed",
    "functions": "a function that it calls changed",
    "connection": "the connection's settings changed",
    "environment": "it can read the environment's name",
}


def change_of(inputs: ModelInputs, decision: Decision, shown: Publication | None, new: Publication) -> Change | None:
    """Describe how a model differs from what the environment shows, or return None if it does not."""
    name, before = inputs.node.name, inputs.before
    if shown is None:
        added = ColumnChanges(added=tuple(column.name for column in inputs.node.columns))
        category: Category = "forward_only" if decision.keeps_table else "non_breaking"
        return Change(model=name, change="added", category=category, columns=added, destructive=decision.losses)
    if before is None and shown.code != new.code:
        return Change(model=name, change="modified", category="breaking")
    if before is None or inputs.has_same_code(before):
        edited = shown.metadata != new.metadata
        return (
            Change(model=name, change="modified", category="metadata", destructive=decision.losses) if edited else None
        )
    old, now = before.fingerprints, inputs.traced.fingerprints
    if not decision.keeps_table:
        old, now = as_read(before), as_read(decision.version)
    columns = ColumnChanges(
        added=tuple(column for column in now.columns if column not in old.columns),
        removed=tuple(column for column in old.columns if column not in now.columns),
        changed=tuple(column for column, value in now.columns.items() if old.columns.get(column, value) != value),
    )
    breaks = bool(columns.removed or columns.changed) or old.rows != now.rows
    is_edited = not is_same_file(shown.code, new.code) if inputs.model.asking else shown.code != new.code
    return Change(
        model=name,
        change="modified" if is_edited and before.logic != inputs.traced.logic else "indirect",
        category="forward_only" if decision.keeps_table else "breaking" if breaks else "non_breaking",
        columns=columns,
        through=_through(before.reads, inputs.traced.reads, edited=is_edited),
        destructive=decision.losses,
    )


def reason_for(change: Change | None, inputs: ModelInputs, shown: Publication | None) -> str:
    """Say in a few words why a change makes a model build."""
    if change is None or change.change == "added":
        return "new model"
    if change.change == "modified":
        return _outside_cause(inputs, shown) or "its code changed"
    if inputs.before and inputs.before.timezone != inputs.request.timezone:
        return "the time zone changed"
    if not change.through:
        return "its SQL came out different" if inputs.node.asks_warehouse else "the columns of a parent changed"
    return f"reads {change.through[0]}" + (f" and {len(change.through) - 1} more" if len(change.through) > 1 else "")


def _outside_cause(inputs: ModelInputs, shown: Publication | None) -> str | None:
    """Say what else has changed, if the model's file has not."""
    if shown is None or not is_same_file(shown.code, inputs.fresh.code):
        return None
    old, new = inputs.plan_inputs.shown_code.get(shown.code), inputs.node.externals
    causes = (cause for name, cause in _CAUSES.items() if old and getattr(old.externals, name) != getattr(new, name))
    return next(causes, None)


def diff_of(old: Code, new: Code) -> str:
    """Return a unified diff of a model's file. If that is the same, diff its rendered SQL or else its settings."""
    from difflib import unified_diff

    texts = [(old.text, new.text), (old.sql.strip(), new.sql.strip()), (_settings(old), _settings(new))]
    if differing := next((pair for pair in texts if pair[0] != pair[1]), None):
        before, after = (text.splitlines() for text in differing)
        return "\n".join(unified_diff(before, after, old.path, new.path, lineterm="", n=2))
    return ""


def affected_exposures(graph: Graph, changes: Sequence[Change]) -> dict[str, tuple[str, ...]]:
    """Return, for each exposure that the changes reach, what it reads that changes."""
    touched = set()
    for change in changes:
        if change.change != "added" and change.category in ("breaking", "forward_only"):
            touched.add(change.model)
            touched.update(f"{change.model}.{column}" for column in (*change.columns.changed, *change.columns.removed))
    reached = {each.name: tuple(name for name in each.reads if name in touched) for each in graph.exposures}
    return {name: reads for name, reads in reached.items() if reads}


def _through(before: Mapping[str, Fingerprints], now: Mapping[str, Fingerprints], *, edited: bool) -> tuple[str, ...]:
    """Return the changed columns and tables that a model reads.

    In a model that was not edited, a column that it newly reads or no longer reads came through a `*`.
    """
    found: list[str] = []
    for parent, read in now.items():
        if (old := before.get(parent)) is None:
            continue
        if old.rows != read.rows:
            found.append(parent)
            continue
        names = [name for name in read.columns if name in old.columns] if edited else {**old.columns, **read.columns}
        found += [f"{parent}.{name}" for name in names if old.columns.get(name) != read.columns.get(name)]
        found += [f"{parent}.{key}" for key, new in read.fields.items() if old.fields.get(key, new) != new]
    return tuple(found)


def _settings(code: Code) -> str:
    return msgspec.json.format(msgspec.json.encode(code.settings)).decode()
