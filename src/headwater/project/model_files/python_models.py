"""Reads a Python model's settings and imports, without running it."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from msgspec.structs import replace

from headwater.digests import digest_of_text
from headwater.errors import HeadwaterError, Position, error
from headwater.project.settings.fields import YamlNode
from headwater.project.text_files import read_text


def code_digest(path: str, text: str) -> str:
    """Return a digest of the code that stays the same when only comments and layout change."""
    return digest_of_text(ast.dump(parse_python(path, text)))


def imported_code(root: Path, text: str) -> dict[str, str]:
    """Return, by path, the `code_digest` of each of the project's own modules that a model imports."""
    return {
        path: "" if code is None else code_digest(path, code) for path, code in imported_modules(root, text).items()
    }


def imported_modules(root: Path, text: str) -> dict[str, str | None]:
    """Return, by path, the text of each of the project's own modules that a model imports, however indirectly.

    It is None for one that cannot be read or parsed, which fails the model when it is imported.
    """
    found: dict[str, str | None] = {}
    waiting = [("", text)]
    while waiting:
        for path in _importable_paths(*waiting.pop()):
            if path not in found and (root / path).is_file():
                found[path] = None
                with suppress(HeadwaterError):
                    code = read_text(root, path)
                    parse_python(path, code)
                    found[path] = code
                    waiting.append((path, code))
    return dict(sorted(found.items()))


def _importable_paths(path: str, text: str) -> Iterator[str]:
    """Yield each file that an `import` in this one could mean, from the project's folder."""
    for node in ast.walk(parse_python(path, text)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = []
            if isinstance(node, ast.ImportFrom):
                start = path.split("/")[: -node.level] + (node.module.split(".") if node.module else [])
            for parts in ([*start, *alias.name.split(".")] for alias in node.names):
                for module in accumulate(parts, "{}/{}".format):
                    yield from (f"{module}.py", f"{module}/__init__.py")


def decorator_settings(path: str, text: str) -> YamlNode:
    """Return the arguments of the file's one `@model`, as if they were YAML."""
    tree, literals = parse_python(path, text), _Literals(path, text)
    functions = [statement for statement in tree.body if isinstance(statement, ast.FunctionDef)]
    decorators = [found for function in functions for found in function.decorator_list if _is_model(found)]
    if not decorators:
        hint = "a file that only holds code for models to import has a name that starts with _"
        raise error("this file has no function under `@model`", Position(path), hint)
    if len(decorators) > 1:
        raise error("a file holds one model", literals.node(decorators[1]).position, "move this one to its own file")
    call = decorators[0]
    if not isinstance(call, ast.Call):
        return literals.node(call)
    if unnamed := [*call.args, *(keyword.value for keyword in call.keywords if not keyword.arg)]:
        raise error("`@model` takes only named arguments", literals.node(unnamed[0]).position, 'such as tags=["daily"]')
    settings = {str(keyword.arg): literals.entry(str(keyword.arg), keyword, keyword.value) for keyword in call.keywords}
    return replace(literals.node(call), value=settings)


def parse_python(path: str, text: str) -> ast.Module:
    """Parse a file, or raise its syntax error with the position."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, path)
    except SyntaxError as failure:
        position = Position(path, failure.lineno or 0, failure.offset or 1, 1, (failure.text or "").rstrip("\n"))
        raise error(f"invalid Python: {failure.msg}", position) from None
    except (RecursionError, MemoryError):
        raise error("this Python is nested too deep", Position(path)) from None


def _is_model(decorator: ast.expr) -> bool:
    function = decorator.func if isinstance(decorator, ast.Call) else decorator
    return ast.unparse(function) in ("model", "headwater.model")


class _Literals:
    """Turns literals into nodes. Python counts columns in bytes, and we in characters."""

    def __init__(self, path: str, text: str) -> None:
        self._path, self._text, self._lines = path, text, text.split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]

    def node(self, code: ast.expr | ast.keyword) -> YamlNode:
        start = self._offset(code.lineno, code.col_offset)
        end = self._offset(code.end_lineno or code.lineno, code.end_col_offset or code.col_offset)
        return YamlNode(None, self._path, self._text, (start, end))

    def entry(self, key: str, key_code: ast.expr | ast.keyword, code: ast.expr) -> YamlNode:
        start, end = self.node(key_code).span
        key_span = (start, start + len(key) if isinstance(key_code, ast.keyword) else end)
        return replace(self._literal(code, key), key_span=key_span)

    def _literal(self, code: ast.expr, key: str) -> YamlNode:
        node = replace(self.node(code), key=key)
        if isinstance(code, ast.List | ast.Tuple):
            return replace(node, value=[self._literal(item, key) for item in code.elts])
        if isinstance(code, ast.Dict) and all(code.keys):
            pairs = zip(filter(None, code.keys), code.values, strict=True)
            children = [self.entry(self._literal(name, key).written, name, value) for name, value in pairs]
            return replace(node, value={child.key: child for child in children})
        try:
            value = ast.literal_eval(code)
        except (ValueError, TypeError):
            value = code
        if not isinstance(value, str | int | float | None):
            raise error(f"`{key}` must be written out", node.position, "settings are read without running the file")
        return replace(node, value=value, written="" if value is None else str(value))

    def _offset(self, line: int, column: int) -> int:
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode())
