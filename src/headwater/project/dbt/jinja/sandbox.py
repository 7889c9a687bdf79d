"""Our sandbox, set up as dbt's is: a lenient Undefined, its filters, and macros that `return` values."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from jinja2 import TemplateRuntimeError, Undefined

from headwater.project.dbt.files.blocks import Macro
from headwater.project.templates.sandbox import compiled, new_sandbox

ACTIVE: ContextVar[Any] = ContextVar("dbt_context")
"""The `Context` of the rendering that is under way."""
MACRO_PREFIX = "dbt_macro__"


class HintedError(TemplateRuntimeError):
    """A template's fault, with its cure."""

    def __init__(self, message: str, hint: str | None = None, subject: str | None = None) -> None:
        super().__init__(message)
        self.hint = hint
        self.subject = subject
        """The variable that is not defined, if that is the fault."""


class Return(Exception):  # noqa: N818
    """Carries the value of `return(...)` out of a macro."""

    def __init__(self, data: Any = None) -> None:
        super().__init__("`return` is only for the macros in a folder of macros")
        self.data = data


class _Undefined(Undefined):
    """Prints as nothing. While `execute` is false, using it is no error, since no query has a result yet."""

    __slots__ = ()

    def _fail_with_undefined_error(self, *args: Any, **kwargs: Any) -> Any:
        return super()._fail_with_undefined_error() if ACTIVE.get().is_strict else self

    __call__ = __getitem__ = _fail_with_undefined_error


def _converting(kinds: type | tuple[type, ...], noun: str) -> Callable[[Any], Any]:
    """Return a filter such as `as_bool`, which converts only in YAML. In SQL it leaves its value alone."""

    def convert(value: Any) -> Any:
        if not (ACTIVE.get().is_native and isinstance(value, str)):
            return value
        try:
            converted = ast.literal_eval({"true": "True", "false": "False"}.get(value.strip(), value.strip()))
        except (ValueError, SyntaxError):
            converted = value
        if not isinstance(converted, kinds):
            raise TemplateRuntimeError(f"this value is not {noun}")
        return converted

    return convert


SANDBOX = new_sandbox(_Undefined, lambda value: value)
SANDBOX.filters.update(
    as_bool=_converting(bool, "true or false"),
    as_number=_converting((int, float), "a number"),
    as_native=_converting(object, ""),
    as_text=lambda value: str(value) if ACTIVE.get().is_native else value,
    is_list=lambda value: isinstance(value, list),
)


@lru_cache(maxsize=8192)
def callable_macro(macro: Macro) -> Callable[..., Any]:
    """Return a macro as a function. It is compiled at its first call, and looks its names up at each."""
    block, made = macro.block, list[Any]()

    def call(*args: Any, **kwargs: Any) -> Any:
        if not made:
            # Under another name, so that a call of its own name is looked up too, as a dispatch or an override needs.
            opening = re.sub(r"\w+(\s+)\w+", rf"macro\1{MACRO_PREFIX}{macro.name}", block.opening, count=1)
            closing = re.sub(r"end\w+\s*\w*", "endmacro ", block.closing)
            text = "\n" * (block.line - 1) + opening + block.body + closing
            made.append(getattr(compiled(macro.path, text, SANDBOX).make_module(), MACRO_PREFIX + macro.name))
        context = ACTIVE.get()
        outer, context.macro_package = context.macro_package, macro.package
        try:
            return made[0](*args, **kwargs)
        except Return as returned:
            return returned.data
        finally:
            context.macro_package = outer

    return call
