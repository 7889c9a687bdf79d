"""Gives a dbt Python model its settings, as our decorator. Its code stays as it is."""

from __future__ import annotations

import ast
import json
from contextlib import suppress
from typing import Any

from headwater.errors import HeadwaterError
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.model_files.python_models import parse_python


def decorated(node: DbtNode, settings: dict[str, Any]) -> str:
    """Return the model's file with `@headwater.model(...)` over its function `model`."""
    lines, at = node.template.split("\n"), None
    with suppress(HeadwaterError):
        for each in parse_python(node.path, node.template).body:
            if isinstance(each, ast.FunctionDef) and each.name == "model":
                at = (each.decorator_list[0].lineno if each.decorator_list else each.lineno) - 1
    if at is None:
        return node.template
    # The decorator is read without running the file, so it takes only literals.
    literals = json.loads(json.dumps(settings, default=str))
    arguments = [f"    {key}={value!r}," for key, value in literals.items()]
    return "\n".join([*lines[:at], "import headwater", "", "", "@headwater.model(", *arguments, ")", *lines[at:]])
