"""Lets Python models import the modules in their project's folder."""

from __future__ import annotations

import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_TURN = threading.Lock()
_at_work: dict[Path, tuple[int, set[str]]] = {}
"""For each project, how many of its models are running, and the modules that were loaded before the first."""


@contextmanager
def importing_from(root: Path) -> Iterator[None]:
    """Put the project's folder on the import path for the block.

    It comes last, so that a folder such as `tests` hides no installed package. Its modules are forgotten when its last
    model ends: the process may go on to a run of edited files, or of another project with modules of the same names.
    """
    with _TURN:
        if root not in _at_work:
            _at_work[root] = 0, set(sys.modules)
            sys.path.append(str(root))
            importlib.invalidate_caches()
        running, before = _at_work[root]
        _at_work[root] = running + 1, before
    try:
        yield
    finally:
        with _TURN:
            running, before = _at_work.pop(root)
            if running > 1:
                _at_work[root] = running - 1, before
            else:
                _forget(root, set(sys.modules) - before)
                sys.path.remove(str(root))


def _forget(root: Path, names: set[str]) -> None:
    """Unload the modules that lie right in the project's folder. A virtual environment further down is left alone."""
    own = {name for name in names if "." not in name and root in _folders_of(sys.modules.get(name))}
    for name in names:
        if name.partition(".")[0] in own:
            sys.modules.pop(name, None)


def _folders_of(module: object) -> list[Path]:
    spec = getattr(module, "__spec__", None)
    places = (spec.submodule_search_locations or [spec.origin]) if spec else []
    return [Path(place).parent for place in places if place]
