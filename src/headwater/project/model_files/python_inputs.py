"""Tells whether a Python model reads anything but its `ctx`, without running it.

A model is pure if it and the project's modules that it imports use only libraries that compute, and none of those
libraries' ways to a file or the clock.
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from headwater.project.model import Model
from headwater.project.model_files.python_models import imported_modules, parse_python
from headwater.sql.dialects import words
from headwater.sql.effects.file_reads import mentions_files
from headwater.sql.effects.volatile_functions import mentions_clock
from headwater.sql.tokens.word_scan import scan

_PURE_LIBRARIES = words(
    "__future__ abc array base64 binascii bisect calendar cmath collections contextlib copy dataclasses datetime "
    "decimal difflib enum fractions functools hashlib headwater heapq hmac html ipaddress itertools json logging math "
    "numbers numpy operator pandas polars pprint pyarrow random re statistics string struct textwrap time types typing "
    "typing_extensions unicodedata uuid warnings zlib zoneinfo"
)
_IMPURE_BUILTINS = words("open input eval exec compile globals locals vars getattr __import__ __builtins__")
_IMPURE_MEMBERS = re.compile(
    r"(?:read|scan|open)(?:_\w+)?|_\w+|load|loadtxt|genfromtxt|fromfile|fromregex|from_csv|memmap|open_memmap|memory_map"
    r"|input_stream|OSFile|DataSource|Excel\w+|HDFStore|deserialize|file_digest|sql|SQLContext|eval|attrgetter"
    r"|methodcaller|fs|dataset|parquet|csv|feather|orc|flight|io|lib|os|sys|ctypeslib|Project"
    r"|now|today|utcnow|time_ns|monotonic\w*|perf_counter\w*|process_time\w*|clock_\w+|localtime|gmtime|ctime|asctime"
    r"|uuid[167]|getnode"
)
_ONLY_THE_CLOCK = re.compile(r"uses \W?(?:now|today|utcnow|time|strftime|monotonic|perf_counter|uuid\d)\b")
_HARMLESS_MEMBERS = words("__name__ __init__ __post_init__ __doc__ _asdict _replace _fields _make")


class PythonInputs(Struct, frozen=True):
    """What a Python model may read."""

    unseen: str
    """What it may read besides `ctx`, as a reason to build it. Empty for a pure model."""
    reads_environment: bool
    """Whether code outside its own file, or code that is not followed, can read `ctx.env`."""
    queries: tuple[str, ...]
    """Its strings, if it calls `ctx.query`."""
    may_open_files: bool


def python_inputs(root: Path, model: Model) -> PythonInputs:
    """Return what a model and the project's modules that it imports may read."""
    modules = imported_modules(root, model.text)
    trees = {path: parse_python(path, text) for path, text in {model.path: model.text, **modules}.items() if text}
    own_packages = {path.partition("/")[0].removesuffix(".py") for path in modules} - sys.stdlib_module_names
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    own_names = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    own_names |= {name for node in nodes if (name := _assigned_name(node)) and name.startswith("_")}
    reasons = [
        f"uses {what} in {path}" for path, tree in trees.items() for what in _impurities(tree, own_packages, own_names)
    ]
    asks_queries = any(isinstance(node, ast.Attribute) and node.attr == "query" for node in nodes)
    strings = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    queries = tuple(strings) if asks_queries else ()
    for sql in queries:
        found = scan(sql, model.dialect)
        reasons += ["queries the clock or files"] * (mentions_clock(sql, found) or mentions_files(found))
    asks_for_name = any(re.search(r"\.\s*env\b", text or "") for text in modules.values())
    return PythonInputs(
        unseen=next(iter(reasons), ""),
        reads_environment=asks_for_name or (bool(reasons) and _gives_context_away(trees[model.path])),
        queries=queries,
        may_open_files=any(not _ONLY_THE_CLOCK.match(reason) for reason in reasons),
    )


def _assigned_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute | ast.Name) and isinstance(node.ctx, ast.Store):
        return node.attr if isinstance(node, ast.Attribute) else node.id
    return None


def _impurities(tree: ast.Module, own_packages: set[str], own_names: set[str]) -> Iterator[str]:
    """Yield each name in a file through which it may read something."""
    private = {name for name in own_names if name.startswith("_")}
    imported = (alias for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names)
    clocks = {alias.asname or alias.name for alias in imported if alias.name == "time"}

    def is_impure(member: str) -> bool:
        return bool(_IMPURE_MEMBERS.fullmatch(member)) and member not in _HARMLESS_MEMBERS and member not in private

    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in () if getattr(node, "level", 0) else (start + alias.name for alias in node.names):
                package, *members = name.split(".")
                is_clock = package == "time" and members not in ([], ["sleep"])
                is_unknown = package not in _PURE_LIBRARIES or "*" in members or any(map(is_impure, members))
                if package not in own_packages and (is_clock or is_unknown):
                    yield name
        elif isinstance(node, ast.Attribute):
            is_clock = (
                isinstance(node.value, ast.Name) and node.value.id in clocks and node.attr in ("time", "strftime")
            )
            if is_clock or is_impure(node.attr):
                yield f".{node.attr}"
        elif isinstance(node, ast.Name) and node.id in _IMPURE_BUILTINS and isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.Call) and re.search("time|date|period|stamp", ast.unparse(node.func), re.I):
            # As in `pandas.Timestamp("now")`.
            given = (*node.args, *(keyword.value for keyword in node.keywords))
            yield from (repr(a.value) for a in given if isinstance(a, ast.Constant) and a.value in ("now", "today"))


def _gives_context_away(tree: ast.Module) -> bool:
    """Tell whether the model does more with its `ctx` than ask it for a public attribute."""
    functions = (node for node in tree.body if isinstance(node, ast.FunctionDef) and node.decorator_list)
    names = {argument.arg for function in functions for argument in function.args.args[:1]}
    nodes = list(ast.walk(tree))
    asked = {id(node.value) for node in nodes if isinstance(node, ast.Attribute) and not node.attr.startswith("_")}
    return any(isinstance(node, ast.Name) and node.id in names and id(node) not in asked for node in nodes)
