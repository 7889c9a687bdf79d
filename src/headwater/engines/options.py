"""Reads the kinds of value that the options of several engines have."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from headwater.errors import error


def path_from(root: Path, written: object) -> Path:
    """Return an option as a path, which starts at the project's folder or at `~`."""
    # Path.expanduser fails on a name such as `~old.json`.
    return root / os.path.expanduser(str(written))  # noqa: PTH111


def one_or_more(value: Any) -> list[str]:
    """Return an option as a list of texts. One value is a list of one."""
    return [str(item) for item in (value if isinstance(value, list) else [value] if value else [])]


def own_settings(connection: str, options: Mapping[str, Any], key: str) -> dict[str, str]:
    """Return an option that is a mapping for the engine or its driver, with its values as text."""
    given = options.get(key) or {}
    if not isinstance(given, Mapping) or any(isinstance(value, Mapping | list) for value in given.values()):
        message = f"`{key}` of the connection `{connection}` must be a mapping of names to plain values"
        raise error(message, hint=f"write it as {key}: {{name: value}}")
    texts = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in given.items()}
    return {name: text for name, text in texts.items() if given[name] is not None}
