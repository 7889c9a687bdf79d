"""Environments' names, and which entry of `environments` holds for one."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from headwater.digests import digest_of_text
from headwater.errors import error

_LONGEST = 30
_NAME = re.compile(r"[a-z0-9]+(_[a-z0-9]+)*")


def environment_name(given: str) -> str:
    """Return the name in lower case, or raise an error if it cannot be part of a schema's name."""
    name = given.lower()
    if len(name) > _LONGEST or not _NAME.fullmatch(name):
        hint = f"use at most {_LONGEST} letters, digits and single underscores, such as `{made_valid(given)}`"
        raise error(f"`{given}` is not a valid name for an environment", hint=hint)
    return name


def made_valid(given: str) -> str:
    """Return a valid name near `given`. Where letters are lost, a digest keeps two people's names apart."""
    name = "_".join(re.findall(r"[a-z0-9]+", given.lower()))
    if 0 < len(name) <= _LONGEST and given.isascii():
        return name
    return f"{name[: _LONGEST - 7].rstrip('_') or 'env'}_{digest_of_text(given.lower())[:6]}"


def matching_pattern(name: str, patterns: Iterable[str]) -> str | None:
    """Return the name itself if it is among the patterns, or else the first one that matches it."""
    matches = [pattern for pattern in patterns if fnmatchcase(name, _repaired(pattern))]
    return min(matches, key=lambda pattern: _repaired(pattern) != name, default=None)


def _repaired(pattern: str) -> str:
    """Repair a pattern as `made_valid` does a name, or `dev-*` would miss the environment of `dev-${USER}`."""
    return re.sub(r"(\[[^]]+\])|[^a-z0-9*?[]+", lambda found: found[1] or "_", pattern.lower())
