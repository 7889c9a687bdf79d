"""The decorator that marks a Python model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, overload

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def model(function: Function, /) -> Function: ...
@overload
def model(**settings: Any) -> Callable[[Function], Function]: ...
def model(function: Function | None = None, /, **settings: Any) -> Function | Callable[[Function], Function]:
    """Mark a function as its file's model. The settings are read from the file's text, so they must be literals."""

    def mark(marked: Function) -> Function:
        vars(marked)["__headwater_model__"] = True
        return marked

    return mark if function is None else mark(function)
