"""What differs between two graphs of one project, and all that the difference reaches."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from headwater.analysis.edges import qualified
from headwater.analysis.exposures import readings
from headwater.graph.fingerprints import fingerprint, source_fingerprints
from headwater.graph.graph import Graph
from headwater.records import Fingerprints
from headwater.wording import counted


class ChangedModel(Struct, frozen=True):
    model: str
    change: Literal["added", "removed", "modified", "indirect"]
    """`indirect` when its own code is the same."""
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    rows: bool = False
    """Whether it may hold other rows, which changes every column."""


class AffectedExposure(Struct, frozen=True):
    name: str
    reads: tuple[str, ...]
    """Those of its tables that change."""
    url: str | None
    owner: str | None


class Comparison(Struct, frozen=True, kw_only=True):
    changes: tuple[ChangedModel, ...]
    """Parents first, and then those that are gone."""
    models: tuple[str, ...]
    """Those that need rebuilding."""
    columns: tuple[str, ...]
    """Every column that is added, removed or changed."""
    exposures: tuple[AffectedExposure, ...]
    spared: tuple[str, ...]
    """The models downstream of a change that do not use it."""
    select: tuple[str, ...] = ()
    """`models` and the views that dbt drops with them, as its `--select` names them."""

    def draw(self, output_format: Literal["text", "markdown", "dbt"] = "text") -> str:
        """Format the comparison as text, as Markdown, or as the value of dbt's `--select`."""
        if output_format == "dbt":
            return " ".join(self.select) + "\n"
        if not self.changes:
            return "No column changes.\n"
        return "\n".join(_markdown(self) if output_format == "markdown" else _text(self)) + "\n"


def compare(old: Graph, new: Graph) -> Comparison:
    """Compare two graphs by their fingerprints, and list what differs and what that reaches."""
    before, now = _fingerprints(old), _fingerprints(new)
    changes = []
    for name, node in new.nodes.items():
        if node.model is None:
            continue
        prints = now[name]
        if name not in old.nodes or old.nodes[name].model is None:
            changes.append(ChangedModel(name, "added", added=tuple(prints.columns)))
        elif (was := before[name]) != prints or list(was.columns) != list(prints.columns):
            # Its own code is the same if its old self would give the same from today's parents.
            again = old.nodes[name]
            is_same = now.keys() >= set(again.parents) and fingerprint(again, now, "UTC").fingerprints == prints
            is_same = is_same or (again.model is not None and (again.model.sql or None) == node.model.sql)
            is_same = is_same and again.model is not None and again.model.file_digest == node.model.file_digest
            changes.append(_changed(name, "indirect" if is_same else "modified", was, prints))
    models = tuple(change.model for change in changes)
    changes += [
        ChangedModel(name, "removed", removed=tuple(before[name].columns))
        for name, node in old.nodes.items()
        if node.model and name not in new.nodes
    ]
    untouched = new.descendants(models) - set(models)
    return Comparison(
        changes=tuple(changes),
        models=models,
        columns=tuple(qualified(c.model, name) for c in changes for name in (*c.added, *c.removed, *c.changed)),
        exposures=tuple(_exposures(new, set(models))),
        spared=tuple(name for name in new.nodes if name in untouched),
    )


def _fingerprints(graph: Graph) -> dict[str, Fingerprints]:
    prints: dict[str, Fingerprints] = {}
    for name, node in graph.nodes.items():
        prints[name] = fingerprint(node, prints, "UTC").fingerprints if node.model else source_fingerprints(node)
    return prints


def _changed(name: str, change: Literal["modified", "indirect"], old: Fingerprints, new: Fingerprints) -> ChangedModel:
    return ChangedModel(
        name,
        change,
        added=tuple(column for column in new.columns if column not in old.columns),
        removed=tuple(column for column in old.columns if column not in new.columns),
        changed=tuple(column for column, value in new.columns.items() if old.columns.get(column, value) != value),
        rows=old.rows != new.rows,
    )


def _exposures(graph: Graph, changed: set[str]) -> Iterator[AffectedExposure]:
    for exposure in graph.exposures:
        if reads := tuple(dict.fromkeys(table for table, _ in readings(graph, exposure) if table in changed)):
            yield AffectedExposure(exposure.name, reads, exposure.url, exposure.owner)


def _summary(answer: Comparison) -> str:
    edited = sum(change.change != "indirect" for change in answer.changes)
    return (
        f"{counted(edited, 'model')} edited, {len(answer.changes) - edited} more reached, "
        f"{len(answer.spared)} downstream not affected; {counted(len(answer.columns), 'column')} in all."
    )


def _describe(change: ChangedModel, names: str) -> str:
    """Say which columns of a model change. `names` is the format string for one name."""

    def listed(columns: Iterable[str]) -> str:
        return ", ".join(names.format(_plain(column)) for column in columns)

    parts = {"added": change.added, "removed": change.removed, "changed": () if change.rows else change.changed}
    phrases = [f"{word} {listed(columns)}" for word, columns in parts.items() if columns]
    return (
        "; ".join([*(["the rows, and so every column"] if change.rows else []), *phrases]) or "the order of its columns"
    )


def _text(answer: Comparison) -> Iterator[str]:
    yield from (_summary(answer), "")
    yield from (f"{change.change:<8}  {change.model}: {_describe(change, '{}')}" for change in answer.changes)
    yield from (f"exposure  {exposure.name}: reads {', '.join(exposure.reads)}" for exposure in answer.exposures)


def _markdown(answer: Comparison) -> Iterator[str]:
    yield from (f"**{_summary(answer)}**", "", "| model | change | columns |", "| --- | --- | --- |")
    yield from (
        f"| `{_plain(change.model)}` | {change.change} | {_describe(change, '`{}`')} |" for change in answer.changes
    )
    if answer.exposures:
        yield from ("", "| exposure | owner | reads |", "| --- | --- | --- |")
    for exposure in answer.exposures:
        reads = ", ".join(f"`{_plain(table)}`" for table in exposure.reads)
        yield f"| `{_plain(exposure.name)}` | {f'`{_plain(exposure.owner)}`' if exposure.owner else ''} | {reads} |"


def _plain(name: str) -> str:
    """Blank out whatever could end a code span, a cell or a line of Markdown."""
    return re.sub(r"[`|\s]", " ", name)
