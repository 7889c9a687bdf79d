"""Makes the engine for a connection, from the declaration of its `type`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from headwater.engine_types import DEFAULT_TYPE, engine_type_names, find_engine_type
from headwater.engines.protocol import Engine, Session
from headwater.engines.urls import server_namespace
from headwater.errors import Position, did_you_mean, error


def engine_for(
    name: str, kind: str, options: Mapping[str, Any], *, root: Path, timezone: str, position: Position | None
) -> Engine:
    """Check a connection's type and keys, and return its engine. Nothing is connected to yet."""
    declared = find_engine_type(kind)
    if declared is None:
        known = engine_type_names()
        hint = did_you_mean(kind, known) or f"the types are {', '.join(known)}"
        raise error(f"the connection `{name}` has the type `{kind}`, which is not supported", position, hint)
    for key in options:
        if key not in declared.options:
            hint = did_you_mean(key, declared.options) or f"it takes {', '.join(sorted(declared.options))}"
            raise error(f"unknown key `{key}` in the connection `{name}`", position, hint)
    module, _, attribute = declared.factory.partition(":")
    try:
        factory = getattr(import_module(module), attribute)
    except (ImportError, AttributeError) as failure:
        hint = "upgrade or reinstall the package that it comes from"
        raise error(f"cannot load the engine `{kind}` from {declared.factory}: {failure}", position, hint) from None
    engine: Engine = factory(name, {key: value for key, value in options.items() if value is not None}, root, timezone)
    return engine


def dataset_address(kind: str, options: Mapping[str, Any], root: Path, *parts: str) -> tuple[str, str]:
    """Return OpenLineage's namespace and name for the table whose database, schema and own name are `parts`."""
    name, declared = ".".join(filter(None, parts)), find_engine_type(kind)
    if declared and declared.address:
        return declared.address(options, root, name)
    return server_namespace(kind, str(options.get("url") or options.get("remote") or ""), options), name


@contextmanager
def in_memory_session(root: Path, timezone: str) -> Iterator[Session]:
    """Open an empty database that lasts as long as the block, whatever the project's connection is."""
    engine = engine_for("memory", DEFAULT_TYPE, {}, root=root, timezone=timezone, position=None)
    with engine.scratch_session() as session:
        session.execute(f"SET TimeZone = {session.literal(timezone)}")
        session.execute(f"SET file_search_path = {session.literal(str(root))}")
        yield session
