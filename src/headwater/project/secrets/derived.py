"""Finds what a template has made of an environment variable or a secret: a piece of it, or any other form.

The template is rendered again with another value of the same shape, and the text that differs came from the value.
"""

from __future__ import annotations

import re
import string
from collections.abc import Callable, Collection, Iterable, Iterator
from difflib import SequenceMatcher
from functools import partial
from typing import Any

from msgspec.structs import replace

from headwater.project.secrets.hide import SHORTEST_SECRET, concealable, known_forms, note_derived
from headwater.project.settings.config import Config

Change = Callable[[Any], Any]
"""Gives a copy of some plain inputs, with another value in place of a secret."""

_CHUNK = re.compile(r"""[^\s'"`(),]+""")
_DBT_PACKAGE = re.compile("^dbt:[^:]*:")
_ALPHABETS = (string.digits, "abcdef", "ABCDEF", string.ascii_lowercase[6:], string.ascii_uppercase[6:])
"""A hexadecimal digit stays one, so that the other value can be read in the same ways."""
_SHIFT = {ord(letter): alphabet[index - 1] for alphabet in _ALPHABETS for index, letter in enumerate(alphabet)}


def note_what_is_derived(
    config: Config, lookups: Collection[str], template: str, rendered: str, render: Callable[[Config], str]
) -> None:
    """Find what `rendered` took from the looked-up values, and have it hidden wherever they are.

    `render` renders the same template with another Config.
    """

    def again(change: Change) -> str:
        environment, variables = change(dict(config.process_environment)), change(config.variables)
        return render(replace(config, process_environment=environment, variables=variables))

    note_derived_from(values_read(config, lookups), template, rendered, again)


def note_derived_from(values: Iterable[str], template: str, rendered: str, again: Callable[[Change], str]) -> None:
    """Find what `rendered` took from each value. `again` renders once more, with its inputs put through the change."""
    for value in values:
        try:
            other = again(partial(_with_other_value, known_forms(value)))
        except Exception as failure:  # A template is a program, and may fail for another value in any way.
            other = str(failure)
        pieces = (piece for piece in _differences(rendered, other, value) if piece not in template)
        note_derived(value, pieces)


def values_read(config: Config, lookups: Collection[str]) -> set[str]:
    """Return the values that are to be hidden, of those that a template has looked up."""
    names: list[str] = []
    for kind, _, name in (_DBT_PACKAGE.sub("", lookup).partition(":") for lookup in lookups):
        if kind == "env_var":
            names.append(name)
        elif kind == "var":
            names += [f"var {name}", *config.variable_origins.get(name, ())]
    known = concealable(config) if names else {}
    return {value for name, value in known.items() if value and name.partition(" secret ")[0] in names}


def _with_other_value(forms: Collection[str], inputs: Any) -> Any:
    """Change a value wherever it is, and so what earlier templates have made of it."""
    if isinstance(inputs, dict):
        return {key: _with_other_value(forms, item) for key, item in inputs.items()}
    if isinstance(inputs, list):
        return [_with_other_value(forms, item) for item in inputs]
    for form in sorted(forms, key=len, reverse=True) if isinstance(inputs, str) else ():
        # A short value, such as `1`, is found by chance inside others.
        if inputs == form or len(form) >= SHORTEST_SECRET:
            inputs = inputs.replace(form, form.translate(_SHIFT))
    return inputs


def _differences(text: str, other: str, value: str) -> Iterator[str]:
    """Yield the pieces of `text` that differ from `other`, and so came from the value."""
    ours, theirs = _CHUNK.findall(text), _CHUNK.findall(other)
    if len(ours) == len(theirs):
        yield from (_without_common_ends(*pair) for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1])
        return
    # The value chose a branch, or the other one failed: most of what differs is then no secret.
    folded = value.lower()
    for chunk in set(ours).difference(theirs):
        common = SequenceMatcher(None, chunk.lower(), folded, autojunk=False).find_longest_match()
        yield chunk[common.a : common.a + common.size]


def _without_common_ends(chunk: str, other: str) -> str:
    start = _common_start(chunk, other)
    return chunk[start : len(chunk) - _common_start(chunk[start:][::-1], other[start:][::-1])]


def _common_start(first: str, second: str) -> int:
    return next((index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), 0)
