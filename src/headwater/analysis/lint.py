"""The lint rules: what a project is allowed to do, but probably does not mean. To add one, list it in `RULES`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from headwater.analysis.usage import checks_of, marts, uses
from headwater.errors import Position, Problem, did_you_mean
from headwater.graph.columns import UNKNOWN
from headwater.graph.fields import column_and_path
from headwater.graph.graph import Graph, Node
from headwater.graph.tags import column_position, declaration_position, declared_columns
from headwater.project.model import Model
from headwater.project.settings.config import Config


class Finding(Struct, frozen=True):
    rule: str
    problem: Problem


class Lint(Struct, frozen=True):
    findings: tuple[Finding, ...]
    """In the order of their files and lines."""

    @property
    def ok(self) -> bool:
        return all(finding.problem.severity != "error" for finding in self.findings)


class LintedProject:
    """A project, and what several rules need to know of it."""

    def __init__(self, graph: Graph, config: Config) -> None:
        self.graph = graph
        self.config = config
        self.models = [(node, node.model) for node in graph.nodes.values() if node.model]

    @cached_property
    def marts(self) -> set[str]:
        return {node.name for node in marts(self.graph)}

    @cached_property
    def uses(self) -> dict[str, set[str]]:
        return uses(self.graph, self.config)

    @cached_property
    def inner_models(self) -> list[tuple[Node, Model]]:
        """The models that exist only for other models. Empty while an error may be hiding a reader."""
        if any(model.broken or (node.errors and not node.exact) for node, model in self.models):
            return []
        return [
            (node, model)
            for node, model in self.models
            if node.name not in self.marts and node.materialized != "script" and not model.settings.export
        ]


def _unused_model(project: LintedProject) -> Iterator[Problem]:
    for node, model in project.inner_models:
        if node.name not in project.uses:
            hint = "delete it, or list its reader under `exposures` in headwater.yml"
            yield Problem(f"nothing reads {node.name}", Position(model.path), hint, model=node.name)


def _unused_column(project: LintedProject) -> Iterator[Problem]:
    for node, model in project.inner_models:
        used = project.uses.get(node.name, {UNKNOWN})
        unused = [column.name for column in node.columns if column.name.lower() not in {*used, UNKNOWN}]
        if unused and UNKNOWN not in used and model.language != "seed":
            yield Problem(
                f"nothing uses {', '.join(f'{node.name}.{name}' for name in unused)}",
                column_position(node, unused[0], project.config),
                f"leave {'them' if unused[1:] else 'it'} out, or list the reader under `exposures`",
                model=node.name,
            )


def _ambiguous_name(project: LintedProject) -> Iterator[Problem]:
    namesakes: dict[str, list[str]] = {}
    for name in project.graph.nodes:
        namesakes.setdefault(name.rpartition(".")[2].lower(), []).append(name)
    for node, model in project.models:
        for parts, meant in node.bindings:
            others = [name for name in namesakes.get(parts[0].lower(), ()) if name not in (meant, node.name)]
            if len(parts) == 1 and others:
                message = f"`{parts[0]}` means {meant} here, but there is also {' and '.join(others)}"
                yield Problem(message, _table_position(node, model, parts), f"write `{meant}`", model=node.name)


def _lineage_warning(project: LintedProject) -> Iterator[Problem]:
    for node, _ in project.models:
        yield from (problem for problem in node.problems if problem.severity == "warning" and not node.exact)


def _stale_description(project: LintedProject) -> Iterator[Problem]:
    for node in project.graph.nodes.values():
        for name in declared_columns(node):
            if not (node.column(name) or node.column(UNKNOWN) or node.errors or any(column_and_path(node, name))):
                yield Problem(
                    f"{node.name} has no column `{name}`, which its `columns` describes",
                    declaration_position(node, project.config, "columns", name),
                    did_you_mean(name, (column.name for column in node.columns)) or "remove it",
                    model=node.name,
                )


def _missing_description(project: LintedProject) -> Iterator[Problem]:
    for node, model in project.models:
        if node.name in project.marts and not (node.description or model.broken):
            hint = "say what one row is, under `description`"
            yield Problem(f"{node.name} has no description", Position(model.path), hint, model=node.name)


def _check_on_view(project: LintedProject) -> Iterator[Problem]:
    live = {name: name for name, node in project.graph.nodes.items() if node.model is None}
    for node, model in project.models:
        source = next((live[parent] for parent in node.parents if parent in live), None)
        if source is None or node.materialized not in ("view", "ephemeral"):
            continue
        live[node.name] = source
        if any(check.severity == "error" for check in checks_of(node)):
            columns = model.settings.columns.items()
            key_paths = [("columns", name, "checks") for name, column in columns if column.checks]
            yield Problem(
                f"{node.name} is a view over {source}, so its checks cannot hold bad rows back",
                declaration_position(node, project.config, *(("checks",) if model.settings.checks else key_paths[0])),
                "set `materialized: table`, or give the checks `severity: warn`",
                model=node.name,
            )


RULES: dict[str, Callable[[LintedProject], Iterator[Problem]]] = {
    "unused_model": _unused_model,
    "unused_column": _unused_column,
    "ambiguous_name": _ambiguous_name,
    "lineage_warning": _lineage_warning,
    "stale_description": _stale_description,
    "missing_description": _missing_description,
    "check_on_view": _check_on_view,
}
"""Each warns, unless `rules` in headwater.yml says otherwise."""

_SEVERITIES: dict[str, Literal["warning", "error"]] = {"warn": "warning", "error": "error"}


def lint(graph: Graph, config: Config) -> Lint:
    """Run every rule that is not turned off."""
    return Lint(tuple(findings_in(LintedProject(graph, config))))


def findings_in(project: LintedProject) -> list[Finding]:
    """Return what the rules find in `project.models`, in the order of files and lines."""
    findings = [
        Finding(name, replace(problem, severity=severity))
        for name, rule in RULES.items()
        if (severity := _SEVERITIES.get(project.config.rules.get(name, "warn")))
        for problem in rule(project)
    ]
    return sorted(findings, key=_file_and_line)


def _file_and_line(finding: Finding) -> tuple[str, int]:
    position = finding.problem.position
    return (position.file, position.line) if position else ("", 0)


def _table_position(node: Node, model: Model, parts: tuple[str, ...]) -> Position:
    holes = node.statement.holes if node.statement and node.statement.verbatim else ()
    if span := next((hole.span for hole in holes if hole.table == parts), None):
        return model.position(span)
    found = re.search(rf"(?<![\w.]){re.escape(parts[0])}(?![\w.])", model.sql, re.I)
    return model.position(found.span()) if found else Position(model.path)
