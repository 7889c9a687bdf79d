"""What a coding agent may ask of a project, as plain data that holds no secret and no personal value."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from headwater.api.cells import cell_text, exact_json
from headwater.api.project import Project
from headwater.api.results import model_info
from headwater.errors import HeadwaterError, Problem
from headwater.graph.selectors import find
from headwater.graph.tags import TagFlow, declared_tags
from headwater.show.personal import PersonalData, hidden_tags, widened
from headwater.show.rows import show
from headwater.wording import shortened
from headwater.workspace.options import OpenOptions
from headwater.workspace.redact import hidden, secrets_of
from headwater.workspace.workspace import Workspace

_SECONDS = 30.0
"""How long a query may take, and how long a warehouse in use is waited for."""
_LONGEST_VALUE = 2000

Answer = dict[str, Any]


class AgentView:
    """Each method reads the files afresh, and may raise HeadwaterError. Pass its problems through `problems`."""

    def __init__(self, options: OpenOptions) -> None:
        self._options = replace(options, widen_pii=widened)

    def models(self, select: Sequence[str]) -> Answer:
        project = Project.from_options(self._options)
        keys = ("name", "materialized", "path", "description", "tags", "parents")
        models = [{key: getattr(each, key) for key in keys} for each in project.models(*select, types=False)]
        return self._answer({"models": models}, project.problems)

    def describe(self, name: str) -> Answer:
        with Workspace(self._options.load_config()) as workspace:
            workspace.compile()
            name = find(workspace.graph, name)[0].name
            workspace.add_types([name])
        graph, node = workspace.graph, workspace.graph.nodes[name]
        flows = {tag: TagFlow(graph, tag) for tag in declared_tags(graph)}
        columns = [
            {
                "name": column.name,
                "type": node.type_of(column),
                "description": node.column_descriptions.get(column.name),
                "tags": [tag for tag, flow in flows.items() if flow.carrying((name, column.name))],
                "from": [".".join(origin) for origin in column.origins],
            }
            for column in node.columns
        ]
        answer = msgspec.structs.asdict(model_info(node)) | {"columns": columns, "readers": graph.children()[name]}
        answer["checks"] = [{"check": each.declared.check.name, "column": each.declared.column} for each in node.checks]
        del answer["types"]
        return self._answer(answer, node.problems)

    def trace(self, name: str, *, downstream: bool) -> Answer:
        project = Project.from_options(self._options)
        found = project.impact(name) if downstream else project.lineage(name)
        return self._answer({"trace": found.draw("text")}, project.problems)

    def compile(self) -> Answer:
        try:
            problems = Project.from_options(self._options).compile().warnings
        except HeadwaterError as failure:
            problems = failure.problems
        ok = all(each.severity != "error" for each in problems)
        return self._answer(
            {"ok": ok, "warnings": self.problems(p for p in problems if p.severity != "error")}, problems
        )

    def plan(self, select: Sequence[str]) -> Answer:
        plan = Project.from_options(self._options).plan(*select, wait=_SECONDS)
        keys = ("model", "change", "category", "columns", "through", "destructive")
        answer = {key: getattr(plan, key) for key in ("environment", "ok", "planned", "spared", "exposures")}
        answer["changes"] = [{key: getattr(change, key) for key in keys} for change in plan.changes]
        answer["warnings"] = self.problems(each for each in plan.problems if each.severity != "error")
        return self._answer(answer, plan.problems)

    def show(self, model: str, cte: str | None, limit: int) -> Answer:
        shown = show(self._options, model, cte=cte, limit=limit, seconds=_SECONDS, wait=_SECONDS, mask_pii=True)
        rows = [[_cell(value) for value in row] for row in shown.rows]
        return self._answer(msgspec.structs.asdict(replace(shown, rows=[])) | {"rows": rows}, ())

    def problems(self, problems: Iterable[Problem]) -> list[Answer]:
        """Return problems without their lines of text. What is said of a file of personal data is withheld."""
        problems = list(problems)
        personal = self._personal_files() if problems else set()
        answers = []
        for each in problems:
            position, is_withheld = each.position, each.model in personal
            is_withheld |= position is not None and position.file in personal
            answers.append(
                {
                    "message": "a fault in a file that may hold `pii`; a person can see it with `headwater compile`"
                    if is_withheld
                    else each.message,
                    "hint": None if is_withheld else each.hint,
                    "model": each.model,
                    "file": position and position.file,
                    "line": (position and position.line) or None,
                }
            )
        return list(self._without_secrets(answers))

    def _personal_files(self) -> set[str]:
        """Return the names and paths of the seeds and file sources with personal data, which an error may quote."""
        found: set[str] = set()
        with suppress(HeadwaterError), Workspace(self._options.load_config()) as workspace:
            workspace.compile()
            personal = PersonalData(graph := workspace.graph)
            is_unsure = bool(hidden_tags(graph, workspace.config))
            for node in graph.nodes.values():
                seed = node.model if node.model and node.model.language == "seed" else None
                is_unread = bool(node.errors) and personal.is_anywhere()
                if (seed or (node.source and node.source.path)) and (
                    is_unsure or is_unread or personal.is_near(node.name)
                ):
                    found |= {node.name, seed.path} if seed else {node.name}
        return found

    def _answer(self, answer: Answer, problems: Iterable[Problem]) -> Answer:
        errors = self.problems(each for each in problems if each.severity == "error")
        return dict(self._without_secrets(answer)) | {"errors": errors}

    def _without_secrets(self, answer: object) -> Any:
        try:
            return hidden(answer, secrets_of(self._options.load_config(offline=True)))
        except HeadwaterError:
            return msgspec.to_builtins(answer)


def _cell(value: object) -> object:
    """Return a value as JSON has it. A number that JSON could round, and all that is nested, is text."""
    if value is None or isinstance(value, bool) or (isinstance(value, int) and abs(value) < 2**53):
        return value
    return json.loads(exact_json(value)) if isinstance(value, float) else shortened(cell_text(value), _LONGEST_VALUE)
