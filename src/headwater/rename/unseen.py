"""Refuses a rename where a name may be used in a place that no compile looks at."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from headwater.editing.identifiers import word_pattern
from headwater.editing.project import OpenProject
from headwater.errors import Position, error
from headwater.graph.graph import reachable
from headwater.lineage.places import QueryPlaces
from headwater.project.model import Model
from headwater.rename.edits import Edits
from headwater.sql.template_tags import block_ends, find_tags, replace_tags
from headwater.sql.tokens.lexer import lex_loosely


def unread_readers(project: OpenProject, tables: Iterable[str]) -> list[str]:
    """Return the models whose code is not read as a query, and names one of these tables, be it a parent or not."""
    names = [table.rpartition(".")[2] for table in tables]
    pattern = word_pattern(*names)
    return [
        name
        for name, node in project.nodes.items()
        if node.model
        and (node.model.language == "python" or node.materialized == "script" or not node.model.settings.parse)
        if names and pattern.search(node.model.text)
    ]


def refuse_unread_uses(project: OpenProject, unread: Iterable[str], name: str) -> None:
    """Refuse if the word is in a reader whose SQL is not read, or in a model below it, which may get it from there."""
    word = word_pattern(name)
    for reader in unread:
        for node in map(project.node, sorted(reachable([reader], project.readers))):
            if node.model and (found := word.search(node.model.text)):
                message = f"`{name}` may be used here, but what {reader} does with it cannot be followed"
                hint = "Python, scripts, `parse: false` and templates that wait for a run need a rename by hand"
                raise error(message, Position.at(node.model.path, node.model.text, *found.span()), hint)


def refuse_unrendered_uses(model: Model, queries: Sequence[QueryPlaces], name: str, edits: Edits) -> None:
    """Refuse if the word stands in a branch of a template that these variables and this environment do not take."""
    tags = find_tags(model.text) if model.template else []
    blocks = [
        (tags[first].end, tags[last].start)
        for first, last in block_ends(tags).items()
        if tags[first].keyword in ("if", "for")
    ]
    if not blocks:
        return
    known = [
        place.span
        for places in queries
        for place in (
            *(each.place for each in places.references),
            *(each.identifier for each in places.definitions),
            *(place for each in places.tables for place in (each.place, each.alias, each.cte)),
        )
        if place and place.is_written
    ]
    tokens = list(lex_loosely(replace_tags(model.text, lambda tag: " " * (tag.end - tag.start)), model.dialect))
    for token, after in zip(tokens, [*(each.word for each in tokens[1:]), ""], strict=False):
        if token.kind not in ("word", "quoted") or token.unquoted.lower() != name.lower() or after in ("(", "."):
            continue
        is_known = edits.covers(model.path, token.span) or any(start <= token.start < end for start, end in known)
        if not is_known and any(start <= token.start < end for start, end in blocks):
            message = f"`{name}` is in a branch of the template that is not rendered now, so its meaning is not known"
            hint = "choose an --env or a --var that takes the branch, or make the rename by hand"
            raise error(message, Position.at(model.path, model.text, *token.span), hint)
