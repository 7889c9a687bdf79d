"""Build warehouse tables from plain SQL files, with column lineage.

The names in `__all__` are the public API, with the values that they return. Every submodule is private.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headwater.api.project import Project
    from headwater.api.results import RunResult
    from headwater.errors import HeadwaterError, Problem
    from headwater.python_model import model
    from headwater.sql_files.trace import trace

__all__ = ["HeadwaterError", "Problem", "Project", "RunResult", "model", "trace"]

# Loaded on first use, so that the command line starts without them.
_HOMES = {
    "HeadwaterError": "errors",
    "Problem": "errors",
    "Project": "api.project",
    "RunResult": "api.results",
    "model": "python_model",
    "trace": "sql_files.trace",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'headwater' has no attribute {name!r}")
    return getattr(import_module(f"headwater.{_HOMES[name]}"), name)
