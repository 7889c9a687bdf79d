"""Finds templates that choose their SQL by the clock or the interval, of which the compiler sees only one branch.

Such a template is rendered again with times that can only be printed. If that fails, or a printed time goes missing, it
may have other branches, and any change to its text or to what it could look up has to count as a change.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from headwater.digests import digest_of_text
from headwater.errors import HeadwaterError
from headwater.project.model import Model, RunValue
from headwater.project.templates.context import TemplateContext
from headwater.project.templates.questions import Questions
from headwater.project.templates.sandbox import Printable
from headwater.project.templates.scope import TemplateScope
from headwater.sql.template_tags import scan_tags

_CHOICE = re.compile(r"\b(?:if|elif|for|and|or)\b(?!\s+(?:not\s+)?is_incremental\(\)\s*-?%\})")
_MARK = "1971 watched"


class _WatchedTime(Printable):
    """Can only be printed, and counts how often it is."""

    def __init__(self) -> None:
        self.printed = 0

    def __str__(self) -> str:
        self.printed += 1
        return _MARK

    def __eq__(self, other: object) -> bool:
        raise TypeError

    __hash__ = None  # type: ignore[assignment]


def with_branches_noted(
    model: Model,
    template: str,
    scope: TemplateScope,
    renderings: Iterable[tuple[Mapping[str, tuple[RunValue, Any]], Questions]],
) -> Model:
    """Mark a model that may have such branches, and let its `file_digest` cover all that they could be made from."""
    tags = _tags_in_reach(template, scope)
    if not _CHOICE.search(tags) or all(_only_prints_times(model, template, scope, *each) for each in renderings):
        return model
    lookups = tuple(sorted(lookups_in_reach(template, scope).union(model.lookups)))
    file_digest = digest_of_text(f"{template.strip()}{scope.found(lookups)}")
    return replace(model, lookups=lookups, branches_on_time=True, file_digest=file_digest)


def lookups_in_reach(template: str, scope: TemplateScope) -> set[str]:
    """Return a lookup of each kind for every word that a rendering of the template may come to."""
    words = re.findall(r"\w+", _tags_in_reach(template, scope))
    return {f"{kind}:{word}" for word in words for kind in ("macro", "var", "env_var")}


def _tags_in_reach(template: str, scope: TemplateScope) -> str:
    """Return a template's own tags, and those of each file of macros that they may lead to."""
    texts, found = [template], []
    for text in texts:
        found.append(_tags_in(text))
        files = {scope.macros[word].text for word in re.findall(r"\w+", found[-1]) if word in scope.macros}
        texts += files.difference(texts)
    return " ".join(found)


def _tags_in(text: str) -> str:
    """Return the text of all tags. Those inside a comment or a raw block count too, since stored digests hold them."""
    return " ".join(
        text[tag.start : tag.end] if tag.is_code else _tags_in(tag.code) if tag.closing else ""
        for tag in scan_tags(text)
    )


def _only_prints_times(
    model: Model, template: str, scope: TemplateScope, values: Mapping[str, tuple[RunValue, Any]], questions: Questions
) -> bool:
    """Tell whether a rendering does nothing with the clock and the interval but print them."""
    time = _WatchedTime()
    watched = {name: (kind, time if kind in ("clock", "interval") else value) for name, (kind, value) in values.items()}
    try:
        sql, _ = TemplateContext(scope, model.dialect, watched, questions.replayed()).render(model.path, template)
    except HeadwaterError:
        return False
    return sql.count(_MARK) == time.printed
