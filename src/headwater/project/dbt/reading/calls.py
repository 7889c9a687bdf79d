"""Reads calls of `ref`, `source` and `config`, without running anything."""

from __future__ import annotations

import ast
import re
from typing import Any

from headwater.errors import Position, error
from headwater.project.model_files.python_models import parse_python
from headwater.sql.template_tags import Tag


def python_calls(path: str, text: str) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the arguments of each `dbt.config(...)`, and each `dbt.ref` and `dbt.source` as `Tables.find` takes it."""
    tree, configs, calls = parse_python(path, text), [], []
    if not any(isinstance(each, ast.FunctionDef) and each.name == "model" for each in tree.body):
        raise error(
            "this file has no function `model(dbt, session)`", Position(path), "add it, or list the file in .dbtignore"
        )
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and (name := ast.unparse(call.func)) in ("dbt.config", "dbt.ref", "dbt.source"):
            try:
                args = [ast.literal_eval(each) for each in call.args]
                named = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
            except ValueError:
                raise error(f"the arguments of `{name}` must be written out", Position(path, call.lineno)) from None
            if name == "dbt.config":
                configs.append(named)
            else:
                calls.append(call_of(name.removeprefix("dbt."), args, named))
    return configs, calls


def call_of(function: str, args: Any, named: dict[str, Any]) -> str:
    """Return a call of `ref` or `source` as `Tables.find` takes it."""
    if function == "source":
        return ":".join(("source", *map(str, (*args, *named.values()))))
    return ":".join(("ref", *("", *map(str, args))[-2:], str(named.get("v", named.get("version", "")))))


def call_in(text: str) -> str | None:
    """Return the call that a text such as `ref('orders')` is, or None if it is anything else."""
    try:
        call = ast.parse(text.strip().removeprefix("{{").removesuffix("}}").strip(), mode="eval").body
        if isinstance(call, ast.Call) and (name := ast.unparse(call.func)) in ("ref", "source") and call.args:
            named = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
            return call_of(name, [ast.literal_eval(each) for each in call.args], named)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    return None


def is_config_call(tag: Tag) -> bool:
    """Tell whether a tag is a call of `config` and nothing else."""
    is_expression = tag.is_code and tag.opening.startswith("{{")
    return bool(is_expression and re.fullmatch(r"(?s)\s*config\s*\(.*\)\s*", tag.code) and ".set(" not in tag.code)
