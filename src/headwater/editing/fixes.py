"""The edits that an editor can offer: correcting a misspelt name, and writing out a `*`."""

from __future__ import annotations

import re

from msgspec import Struct

from headwater.compiler.sources import schema_of
from headwater.editing.identifiers import written
from headwater.editing.project import OpenProject
from headwater.errors import Problem
from headwater.graph.graph import Node
from headwater.project.written_places import WrittenText
from headwater.sql.text import Span, SqlError, offset_at

_SUGGESTION = re.compile(r"did you mean [`\"']([^`\"']+)[`\"']", re.IGNORECASE)
_NAME = re.compile(r'[\w$]+|"[^"]+"')


class Fix(Struct, frozen=True):
    title: str
    span: Span
    text: str
    problem: Problem | None = None


def fixes(project: OpenProject, path: str, text: str, span: Span) -> list[Fix]:
    """Return the fixes for what a stretch of a file's compiled text touches."""
    node, found = project.node_at(path), []
    for problem in (*project.problems(), *(each.problem for each in project.lint(path))):
        if problem.position and problem.position.file == path and problem.position.line:
            start = offset_at(text, problem.position.line, problem.position.column - 1) or 0
            marked = start, start + problem.position.length
            if _touch(marked, span) and (fix := _spelling(problem, text, marked, node)):
                found.append(fix)
    if node and node.model and node.model.text == text and "*" in text[max(0, span[0] - 1) : span[1] + 1]:
        stars = written_out_stars(project, node).items()
        found += [Fix("Write out the columns of *", at, items) for at, items in stars if _touch(at, span)]
    return found


def written_out_stars(project: OpenProject, node: Node) -> dict[Span, str]:
    """Return the list of columns for each `*` in a model's file, if they are all known."""
    from headwater.lineage.expand_stars import star_lists
    from headwater.sql.parsing.parser import parse

    model = node.model
    assert model is not None
    schemas = {parts: schema_of(project.nodes[name]) for parts, name in node.bindings if name in node.parents}
    try:
        lists = star_lists(parse(model.sql, model.dialect)[0], model.sql, model.dialect, schemas.get)
    except (SqlError, IndexError):
        return {}
    places = WrittenText(model.text, model.sql, model.lines)
    found: dict[Span, set[str]] = {}
    for span, items in lists.items():
        place, is_written = places.span(span)
        if is_written and model.text[slice(*place)] == model.sql[slice(*span)]:
            found.setdefault(place, set()).add(items)
    # A star in a loop may stand for other columns at each turn.
    return {place: items.pop() for place, items in found.items() if len(items) == 1}


def _spelling(problem: Problem, text: str, marked: Span, node: Node | None) -> Fix | None:
    """Put a problem's suggestion in the place of the marked name, or of the part of it that is most like it."""
    from difflib import SequenceMatcher

    if (suggested := _SUGGESTION.search(f"{problem.hint} {problem.message}")) is None:
        return None
    meant, names = suggested[1], list(_NAME.finditer(text, *marked))
    count = meant.count(".") + 1
    runs = [(first.start(), last.end()) for first, last in zip(names, names[count - 1 :], strict=False)]
    runs = [run for run in runs if text.count(".", *run) == count - 1] or [marked]
    span = max(runs, key=lambda run: SequenceMatcher(None, text[slice(*run)].lower(), meant.lower()).ratio())
    if SequenceMatcher(None, text[slice(*span)].lower(), meant.lower()).ratio() < 0.5:
        return None
    is_sql = node and node.model and span[0] > text.find("---*/") and text[span[0] - 1] not in "'\""
    if is_sql and node and node.model and "{{" not in text[slice(*marked)] and "(" not in text[span[1] : span[1] + 1]:
        meant = ".".join(written(part, node.model.dialect) for part in meant.split("."))
    return Fix(f"Change to {meant}", span, meant, problem)


def _touch(first: Span, second: Span) -> bool:
    return first[0] <= second[1] and second[0] <= first[1]
