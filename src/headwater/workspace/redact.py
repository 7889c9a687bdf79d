"""Takes secrets out of whole answers, so that no new field can be forgotten."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Set
from functools import cache
from typing import Any

import msgspec

from headwater.graph.graph import Graph
from headwater.project.secrets.hide import conceal, redact
from headwater.project.settings.config import Config

Hide = Callable[[str], str]

_BETWEEN = "\n\0\n"
_NAMING_KEYS = frozenset(
    {"table", "tables", "parents", "children", "start", "path", "model", "materialized", "role", "kind", "digest"}
)
"""Pages find their way by these, so a password that happens to be `orders` must not change them."""
_FREE_KEYS = frozenset({"description", "facts", "fields", "rows"})
_WORD = re.compile(r"\w+")
_MARKER = re.compile(r"<<env:([^:<>]+):\w+>>")
_PLAIN_NAME = re.compile(r"[\w.]+(\([\w, ]*\))?")
"""Of a table, a column or a check."""


def secrets_of(config: Config) -> Hide:
    """Return a function that takes the project's secrets out of a text."""
    return lambda text: redact(text, config)


def environment_of(config: Config, graph: Graph, secrets: Hide | None = None) -> Hide:
    """Return a function that prepares a text for strangers.

    Besides secrets, it takes out every environment variable that the project reads, and the project's folder. What
    the files themselves say stays, though a variable's value may happen to be in it. `secrets` may be a `redactor`,
    which is quicker for many texts.
    """
    without_secrets = secrets or secrets_of(config)
    models = (node.model for node in graph.nodes.values() if node.model)
    settings = "" if config.manifest else config.read_text(config.file)
    names = set(re.findall(r"\$\{(\w+)", settings))
    names.update(name for model in models for name in model.environment_variables)
    values = {name: config.process_environment[name] for name in names & config.process_environment.keys()}

    words = {name: value for name, value in values.items() if _WORD.fullmatch(value)}
    phrases = {name: value for name, value in values.items() if name not in words}
    texts = (settings, *(node.model.text for node in graph.nodes.values() if node.model))
    files = cache(lambda: " ".join(" ".join(texts).split()))
    written = cache(lambda: written_words(graph).union(_WORD.findall(settings)))

    def without_values(text: str) -> str:
        concealed, spaced = conceal(text, values), " ".join(text.split())
        # A single word may as well be a variable's value.
        if concealed == text or (" " in spaced and spaced in files()):
            return text
        # A word of the project's own only happens to hold a value, as `billed` holds the user `bill`.
        own = {word for word in written().intersection(_WORD.findall(text)) if _holds_part(word, words)}
        if not own:
            return concealed
        kept = "|".join([_MARKER.pattern, *(rf"\b{word}\b" for word in own)])
        return _between_matches(kept, conceal(text, phrases), lambda part: conceal(part, words))

    def hide(joined: str) -> str:
        safe = without_secrets(joined).replace(f"{config.root}/", "")
        if conceal(safe, values) != safe:
            safe = _BETWEEN.join(map(without_values, safe.split(_BETWEEN)))
        return _MARKER.sub(r"${\1}", safe)

    return hide


def written_words(graph: Graph) -> set[str]:
    """Return the words that the models' files and the data's own columns spell out, which no variable has made."""
    texts = []
    for node in graph.nodes.values():
        is_data = node.model is None or node.model.language == "seed"
        texts += [node.name, node.model.text if node.model else "", *(each.name for each in node.columns if is_data)]
    return set(_WORD.findall(" ".join(texts)))


def _holds_part(word: str, values: Mapping[str, str]) -> bool:
    """Whether a word has one of the values in it, and more besides."""
    return not _MARKER.fullmatch(concealed := conceal(word, values)) and concealed != word


def _between_matches(pattern: str, text: str, change: Hide) -> str:
    parts, at = [], 0
    for found in re.finditer(pattern, text):
        parts += [change(text[at : found.start()]), found[0]]
        at = found.end()
    return "".join([*parts, change(text[at:])])


def hidden(answer: object, hide: Hide, *, only_names_of: Set[str] | None = None) -> Any:
    """Return an answer as plain data, with all its texts passed through `hide` in one call.

    A plain name is left alone: `join_key: id` looks like a secret, and a column may be named so. With `only_names_of`,
    that holds just for the names that are made of these words.
    """
    texts: dict[str, str] = {}

    @cache
    def is_name(text: str) -> bool:
        return bool(_PLAIN_NAME.fullmatch(text)) and (
            only_names_of is None or only_names_of >= set(_WORD.findall(text))
        )

    def mapped(value: object, change: Hide, is_free: bool) -> object:
        if isinstance(value, str):
            return value if not is_free and is_name(value) else change(value)
        if isinstance(value, dict):
            return {
                key: item if not item or key in _NAMING_KEYS else mapped(item, change, is_free or key in _FREE_KEYS)
                for key, item in value.items()
            }
        return [mapped(item, change, is_free) for item in value] if isinstance(value, list | tuple) else value

    plain = mapped(msgspec.to_builtins(answer), lambda text: texts.setdefault(text, text), False)
    before = _BETWEEN.join(text.replace("\0", "\ufffd") for text in texts)
    if (after := hide(before)) == before:
        return plain
    return mapped(plain, dict(zip(texts, after.split(_BETWEEN), strict=True)).__getitem__, False)
