"""Libraries that the base install leaves out."""

from __future__ import annotations

from importlib.util import find_spec

from headwater.errors import Position, error, how_to_install


def require_extra(extra: str, module: str, needed_by: str, position: Position | None = None) -> None:
    """Raise an error that says which extra to install, if a module is missing."""
    if find_spec(module) is None:
        hint = how_to_install(extra)
        raise error(f"{needed_by} needs {module}", position, hint)
