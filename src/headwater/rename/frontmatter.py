"""Sets one value in a model's frontmatter, and leaves the rest as it is written."""

from __future__ import annotations

from collections.abc import Sequence

import yaml

from headwater.editing.settings_files import FRONTMATTER, Entry, frontmatter
from headwater.project.model import Model
from headwater.rename.edits import Edits, in_yaml


def set_value(edits: Edits, model: Model, keys: Sequence[str], value: str, *, known_as: str = "") -> None:
    """Put a value under these keys. `known_as` is what the second key is called so far, if it is there."""
    entry, text = frontmatter(model), model.text
    if entry is None:
        found = FRONTMATTER.match(text)
        line = _nested(keys, value)
        at, added = (found.end(1), f"\n{line}\n") if found else (0, f"/*---\n{line}\n---*/\n")
        edits.replace(model.path, (at, at), added)
        return
    for depth, key in enumerate(keys):
        wanted = (known_as if depth == 1 and known_as else key).lower()
        inner = next((each for name, each in entry.pairs() if name.value.lower() == wanted), None)
        if inner is None:
            _add(edits, entry, _nested(keys[depth:], value))
            return
        if depth + 1 == len(keys) or not isinstance(inner.node, yaml.MappingNode):
            written = f"{{{_nested(keys[depth + 1 :], value)}}}" if keys[depth + 1 :] else in_yaml(value)
            is_empty = inner.span[0] == inner.span[1]
            edits.replace(model.path, inner.span, " " * is_empty + written)
            return
        entry = inner


def _add(edits: Edits, mapping: Entry, pair: str) -> None:
    pairs = mapping.pairs()
    assert isinstance(mapping.node, yaml.MappingNode)
    if mapping.node.flow_style:
        at = pairs[-1][1].span[1] if pairs else mapping.span[0] + 1
        edits.replace(mapping.path, (at, at), f", {pair}" if pairs else pair)
        return
    # A block mapping ends where the next key starts, after any comments that belong to that.
    at, text = mapping.span[1], mapping.text
    while (start := text.rfind("\n", 0, at)) > pairs[-1][0].span[0] and text[start:at].strip()[:1] in ("", "#"):
        at = start
    edits.replace(mapping.path, (at, at), f"\n{' ' * pairs[0][0].node.start_mark.column}{pair}")


def _nested(keys: Sequence[str], value: str) -> str:
    inner = f"{{{_nested(keys[1:], value)}}}" if keys[1:] else in_yaml(value)
    return f"{in_yaml(keys[0])}: {inner}"
