"""Starlake's expectations to checks: a built-in one where there is one, and else the project's macro as a query."""

from __future__ import annotations

import ast
import re
from typing import Any

from headwater.checks.arguments import ArgumentError
from headwater.checks.builtin.catalog import DEFINITIONS, NAMES
from headwater.errors import error
from headwater.importers.check_names import add_check_file, as_our_check
from headwater.importers.converted import Report
from headwater.importers.jinja_code import names_in, with_names_replaced
from headwater.importers.starlake.metadata import in_our_jinja
from headwater.project.dbt.files.blocks import named_blocks
from headwater.project.source_yaml import Located, as_list
from headwater.sql.template_tags import find_tags

_ORDERS = {
    "column_values_to_be_null": "column mostly",
    "column_values_to_match_regex": "column pattern mostly",
    "column_values_to_not_match_like_pattern_list": "column like mostly",
    "column_value_lengths_to_equal": "column equals",
    "table_row_count_to_equal": "equals",
    "table_column_count_to_equal": "equals",
    "unexpected_rows_expectation": "to column",
}
"""Where Starlake's arguments are not in the order of ours."""
_LISTS = ("values", "pairs", "columns", "names", "quantiles", "lowers", "uppers")
_WORDS = {"true": True, "false": False, "none": None, "sl_this": "sl_this"}
_REWRITE = "write it as a check; `headwater check --list` has the built-in ones"


class Expectations:
    def __init__(self, macro_files: list[str], stop_the_job: bool, report: Report) -> None:
        self._stop_the_job, self._report = stop_the_job, report
        self._macros = {block.name: block for text in macro_files for block in named_blocks(text)}
        self.files: dict[str, str] = {}

    def checks(self, holder: Located, table: str) -> list[Any]:
        checks = []
        for each in as_list(holder.get("expectations")):
            entry = each if isinstance(each, Located) else holder.with_values({"expect": each}, "expectations")
            with self._report.catching(entry.position()):
                name, body = self._check(entry.text("expect"), table)
                stops = self._stop_the_job and str(entry.get("failOnError", True)).lower() == "true"
                body |= {} if stops else {"severity": "warn"}
                checks.append({name: body} if body else name)
        return checks

    def _check(self, written: str, table: str) -> tuple[str, dict[str, Any]]:
        call = _call(written)
        name = ast.unparse(call.func).rpartition(".")[2]
        given, named = (
            [_value(argument) for argument in call.args],
            {str(keyword.arg): _value(keyword.value) for keyword in call.keywords},
        )
        if name in NAMES and not (name in self._macros and name in DEFINITIONS):
            try:
                return _built_in(name, [argument for argument in given if not _is_own(argument, table)], named, table)
            except ArgumentError as failure:
                raise error(f"the expectation `{name}` is left out: it {failure.message}", hint=_REWRITE) from None
        if name not in self._macros:
            raise error(f"the expectation `{name}` is left out: no macro has its name", hint=_REWRITE)
        return self._own(name, given, named, table)

    def _own(self, name: str, given: list[Any], named: dict[str, Any], table: str) -> tuple[str, dict[str, Any]]:
        """Turn the project's macro into a check. Starlake's macro passes when it gives 0."""
        block = self._macros[name]
        signature = _call(block.opening.strip("{%-+} \t\n").removeprefix("macro"))
        defaults = {str(keyword.arg): _value(keyword.value) for keyword in signature.keywords}
        parameters = [*map(ast.unparse, signature.args), *defaults]
        values = defaults | dict(zip(parameters, given, strict=False)) | named
        own = {key for key, value in values.items() if _is_own(value, table)}
        query = with_names_replaced(in_our_jinja(block.body), dict.fromkeys(own, "this")).strip().removesuffix(";")
        used = {word for tag in find_tags(query) for word in names_in(tag.code)}
        sql = f"select found from (select (\n    {query}\n) as found) as expectation\nwhere found <> 0"
        return add_check_file(self.files, name, sql), {key: value for key, value in values.items() if key in used - own}


def _is_own(value: Any, table: str) -> bool:
    return isinstance(value, str) and value.lower() in ("sl_this", table.lower())


def _call(written: str) -> ast.Call:
    try:
        call = ast.parse(written.strip(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError):
        call = None
    if not isinstance(call, ast.Call):
        raise error("this expectation is left out: it is not one call of a macro", hint=_REWRITE)
    return call


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Name) and node.id.lower() in _WORDS:
        return _WORDS[node.id.lower()]
    if isinstance(node, ast.List | ast.Tuple):
        return [_value(item) for item in node.elts]
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise error(f"this expectation is left out: `{ast.unparse(node)}` is no plain value", hint=_REWRITE) from None


def _built_in(name: str, given: list[Any], named: dict[str, Any], table: str) -> tuple[str, dict[str, Any]]:
    order = _ORDERS.get(name.removeprefix("expect_"), "").split() or NAMES[name][0].parameters
    if len(given) > len(order):
        raise ArgumentError("has too many arguments")
    arguments = dict(zip(order, given, strict=False)) | named
    for key in _LISTS:
        if isinstance(text := arguments.get(key), str) and re.search(r"[,']", text):
            arguments[key] = (
                [_value(argument) for argument in _call(f"f({text.strip('()[]')})").args]
                if "'" in text
                else re.split(r"\s*,\s*", text)
            )
    mostly = arguments.pop("mostly", None)
    ours, arguments = as_our_check(name, arguments, table)
    return ours, arguments | ({} if mostly is None else {"mostly": mostly})
