"""Tries converted settings and templates now, so that a fault is listed at its place in the original."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from jinja2 import Environment, TemplateSyntaxError, meta

from headwater.errors import HeadwaterError, Position
from headwater.importers.converted import Report
from headwater.importers.yaml_layout import yaml_text
from headwater.project.model_files.frontmatter import read_frontmatter
from headwater.project.settings.defaults import Layer, combine, read_layer
from headwater.project.settings.model import MODEL_KEYS, SEED_KEYS
from headwater.project.source_yaml import without_empty

_OUR_NAMES = frozenset(
    {"var", "env_var", "env", "ref", "source", "surrogate_key", "this", "is_incremental"}
    | {"SL_CURRENT_DATE", "SL_CURRENT_TIME", "SL_CURRENT_TIMESTAMP"}
    | {"start_date", "end_date", "start_time", "end_time", "sl_start_date", "sl_end_date"}
    | {"end_date_inclusive", "end_time_inclusive"}
)
_PARSER = Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"], optimized=False)
_PARSER.filters |= dict.fromkeys(("literal", "identifier"), str)


def valid_settings(
    settings: dict[str, Any], position: Position, report: Report, *, is_seed: bool = False
) -> dict[str, Any]:
    """Return the settings that would load, and report the others."""

    def layer(some: dict[str, Any]) -> Layer:
        return read_layer(read_frontmatter("", f"/*---\n{yaml_text(some)}---*/"), SEED_KEYS if is_seed else MODEL_KEYS)

    kept: dict[str, Any] = {}
    read: Layer = {}
    for key, value in without_empty(settings).items():
        try:
            read |= layer({key: value})
            kept[key] = value
        except HeadwaterError as failure:
            message = f"`{key}` is left out: {failure.problems[0].message}"
            report.unconverted(message, position, f"write `{key}` in the model's settings")
    try:
        combine([read], materialized="seed" if is_seed else "view", versioned=True)
    except HeadwaterError as failure:
        for problem in failure.problems:
            report.unconverted(problem.message, position, f"in the new file, {problem.hint}")
    return kept


def unknown_names(template: str, known: Collection[str], start: Position, report: Report) -> dict[str, Position]:
    """Return the names that a template reads and nothing defines, each where it first comes.

    `start` is its first line.
    """

    def position(line: int) -> Position:
        return Position(start.file, max(start.line, 1) + line - 1)

    try:
        names = meta.find_undeclared_variables(_PARSER.parse(template))
    except TemplateSyntaxError as failure:
        report.unconverted(f"invalid template: {failure.message}", position(failure.lineno), "mend it in the new file")
        return {}
    firsts = {name: re.search(rf"\b{name}\b", template) for name in sorted(names - _OUR_NAMES - set(known))}
    return {
        name: position(template.count("\n", 0, found.start() if found else 0) + 1) for name, found in firsts.items()
    }
