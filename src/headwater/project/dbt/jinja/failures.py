"""Turns a failed rendering into a problem at the tag that failed."""

from __future__ import annotations

import re
from contextlib import suppress

from jinja2 import TemplateError, TemplateSyntaxError, UndefinedError

from headwater.errors import HeadwaterError, Position, did_you_mean, error
from headwater.project.dbt.files.scope import Scope
from headwater.project.dbt.jinja.built_in_macros import built_in_macros
from headwater.project.dbt.jinja.sandbox import MACRO_PREFIX, HintedError
from headwater.project.settings.secret_names import looks_secret
from headwater.project.templates.context import tag_position
from headwater.project.templates.sandbox import failing_lines

PART = "<part>"
"""The file of a template that is a part of a file. Compiled under one name, equal parts are compiled once."""


def explained(failure: Exception, start: Position, scope: Scope, package: str) -> HeadwaterError:
    """Return the error for a failure in the template at `start`, or in a macro that it calls."""
    if isinstance(failure, HeadwaterError):
        return failure
    frames = failing_lines(failure)
    if isinstance(failure, TemplateSyntaxError):
        frames.append((failure.filename or "", failure.lineno))
    placed = ((start.file, start.line) if file == PART else (file, line) for file, line in frames)
    lines = [(file, line) for file, line in placed if file and file != "<template>"] or [(start.file, start.line)]
    message, hint, word = f"this template fails: {failure}", getattr(failure, "hint", None), ""
    if isinstance(failure, TemplateSyntaxError):
        message = f"invalid template: {(failure.message or '').rstrip('.')}"
    elif isinstance(failure, UndefinedError) and (found := re.fullmatch(r"'(\w+)' is undefined", str(failure))):
        word = found[1]
        known = [*scope.macros[package], *scope.macros[scope.root.name], *scope.packages, *built_in_macros()]
        message = f"`{word}` is not defined"
        hint = (
            did_you_mean(word, known) or "define the macro; for a package, list it in packages.yml and run `dbt deps`"
        )
    elif isinstance(failure, UndefinedError) and (
        found := re.search(r"(\w+) object' has no attribute '(\w+)'", str(failure))
    ):
        word = found[2]
        message = (
            f"`{word}` is not defined in its package" if found[1] == "Namespace" else f"this {found[1]} has no `{word}`"
        )
        hint = did_you_mean(word, [*built_in_macros(), *(name for each in scope.macros.values() for name in each)])
    elif isinstance(failure, RecursionError):
        message = "this template nests too deep, or a macro calls itself without end"
    elif isinstance(failure, TemplateError) or hint:
        message = str(failure)
    file, line = lines[-1]
    if (file, line) != lines[0]:
        message += f" (in a macro that {lines[0][0]}:{lines[0][1]} calls)"
    text = ""
    with suppress(HeadwaterError):
        # A profile's lines may hold passwords.
        text = "" if not file or "profiles.y" in file else scope.root.text(file)
    position = tag_position(file, "" if file.endswith("ml") and _holds_secret(text, line) else text, line, word)
    message = message.replace(MACRO_PREFIX, "")
    if isinstance(failure, HintedError) and failure.subject:
        return error(message, position, hint, code="undefined_variable", subject=failure.subject)
    return error(message, position, hint, code="undefined_name" if word else "general", subject=word or None)


def _holds_secret(text: str, line: int) -> bool:
    return any(map(looks_secret, re.findall(r"(\w+)\W?:", "".join(text.split("\n")[line - 1 : line]))))
