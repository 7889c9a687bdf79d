"""What each engine declares about itself, and how the declaration is found from a connection's `type`.

Nothing lists the engines. A built-in one is a folder of `headwater.engines` with an `engine.py`, and with `ENGINE` in
its `__init__.py`. Any other comes from a package with an entry point in the group `headwater.engines`. A declaration
imports no driver, so reading a project can consult it. The engine is imported only when a connection is used.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from headwater.errors import error

ENTRY_POINT_GROUP = "headwater.engines"
DEFAULT_TYPE = "duckdb"
"""The engine of a project that names no connection."""

_BUILT_IN_FOLDER = Path(__file__).with_name("engines")


class EngineType(Struct, frozen=True, kw_only=True):
    """All that is known of an engine without importing its code."""

    factory: str
    """`module:name` of the Engine's class, or of a function that returns one.

    It is called with the connection's name, its options, the project's folder and the project's time zone.
    """
    options: tuple[str, ...]
    """The keys that a connection of this type takes."""
    dialect: str = ""
    """The SQL that it speaks. Empty if each connection says so, in an option `dialect`."""
    default_path: str = ""
    """Where its data is when the option `path` is not set, for an engine that keeps data on this machine."""
    unenforced_policies: Literal["warn", "error"] = "error"
    """The default for the connection's key of that name."""
    address: Callable[[Mapping[str, Any], Path, str], tuple[str, str]] | None = None
    """Returns a table's namespace and name in OpenLineage, given the options, the project's folder and the table's
    dotted name. By default the namespace is the type with the connection's host and port."""
    rank: int = 100
    """Its place in a list of types. The lowest comes first."""

    imported_options: tuple[str, ...] = ()
    """The options that `headwater import` copies from another tool's connection."""
    dbt_options: Mapping[str, str] | None = None
    """Our option for each key of a dbt profile. None if dbt has no adapter of this name."""
    file_options: tuple[str, ...] = ()
    """The options that name a file, and so are no secret, though their names look like one."""
    complete_import: Callable[[dict[str, Any]], dict[str, Any]] = dict
    """Returns an imported connection with what it needs here and the other tool left unsaid."""


def find_engine_type(name: str) -> EngineType | None:
    """Return the declaration for a connection's `type`, or None if there is no such engine.

    Installed packages are searched only for a type that is not built in, because that is slow.
    """
    return built_in_type(name) if _is_built_in(name) else _from_another_package(name)


def built_in_type(name: str) -> EngineType:
    """Return the declaration of an engine that comes with Headwater."""
    declared: EngineType = import_module(f"headwater.engines.{name}").ENGINE
    return declared


@cache
def built_in_types() -> dict[str, EngineType]:
    """Return the engines that come with Headwater, by name and in order of rank."""
    found = {
        folder.name: built_in_type(folder.name) for folder in _BUILT_IN_FOLDER.iterdir() if _is_built_in(folder.name)
    }
    return dict(sorted(found.items(), key=lambda named: (named[1].rank, named[0])))


def engine_type_names() -> list[str]:
    """Return every `type` that a connection can have: the built-in ones, then those of other packages."""
    from importlib.metadata import entry_points

    return list(dict.fromkeys((*built_in_types(), *sorted(entry_points(group=ENTRY_POINT_GROUP).names))))


def _is_built_in(name: str) -> bool:
    # Path.is_file raises for a name that is too long.
    return name.isidentifier() and os.path.isfile(_BUILT_IN_FOLDER / name / "engine.py")  # noqa: PTH113


def _from_another_package(name: str) -> EngineType | None:
    from importlib.metadata import entry_points

    found = [entry for entry in entry_points(group=ENTRY_POINT_GROUP) if entry.name.lower() == name]
    if not found:
        return None
    if len(targets := sorted({entry.value for entry in found})) > 1:
        raise error(f"several packages define the engine `{name}`: {', '.join(targets)}", hint="uninstall all but one")
    hint = "upgrade or reinstall the package that it comes from"
    try:
        declared = found[0].load()
    except Exception as failure:  # Another package's code can fail in any way.
        raise error(f"cannot load the engine `{name}` from {targets[0]}: {failure}", hint=hint) from None
    if not isinstance(declared, EngineType):
        raise error(f"cannot load the engine `{name}`: {targets[0]} is not an EngineType", hint=hint)
    return declared
