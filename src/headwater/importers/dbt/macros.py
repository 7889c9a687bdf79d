"""The project's own macros: those that need nothing of dbt come along."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache

from jinja2 import TemplateSyntaxError

from headwater.graph.graph import reachable
from headwater.importers.converted import Report
from headwater.importers.dbt.packages import Macro
from headwater.importers.dbt.rewrite import Rewriter
from headwater.importers.jinja_code import names_in
from headwater.sql.template_tags import find_tags

PYTHONS_CLOCK = "modules.datetime"

_NAMING = ("generate_schema_name", "generate_alias_name", "generate_database_name")
_BUILT_IN = re.compile(
    r"ref|source|config|var|is_incremental|(\w+__)?(create_(table|view)_as|get_\w+_sql|snapshot_\w+)"
)
_RETURN = re.compile(r"\s*(?:do\s+)?return\s*\(\s*((?:adapter\.dispatch|['\"]).*)\)\s*", re.S)


class MacroWords:
    """The names that a template uses, through every macro that it may call."""

    def __init__(self, macros: Iterable[Macro]) -> None:
        self._bodies: dict[str, list[str]] = {}
        for macro in macros:
            for name in {macro.block.name, macro.block.name.rpartition("__")[2]}:
                self._bodies.setdefault(name, []).append(macro.body)
        self._of_macro = cache(lambda name: _words_in("".join(self._bodies.get(name, ()))))

    def through(self, text: str) -> set[str]:
        return reachable(_words_in(text), self._of_macro)


def _words_in(text: str) -> set[str]:
    """Return the names in a template's tags. `target.type` does not count, being the same for every target."""
    codes = (tag.code.replace("target.type", "") for tag in find_tags(text))
    found = {word for code in codes for word in names_in(code, attributes=True)}
    return found | {PYTHONS_CLOCK} if "modules" in found and found & {"now", "utcnow", "today"} else found


def portable_macros(own: list[Macro], rewriter: Rewriter) -> dict[str, str]:
    """Return the new text of the macros that need nothing of dbt, and leave just those in `rewriter.macros`."""
    texts = {
        macro.block.name: _rewritten(macro, rewriter)
        for macro in own
        if macro.block.keyword == "macro" and not macro.block.name.startswith("test_")
        if macro.block.name not in _NAMING and not _replaces_dbts(macro)
    }
    while True:
        rewriter.macros = set(texts)
        kept = {name: text for name, text in texts.items() if _is_portable(text, rewriter)}
        if len(kept) == len(texts):
            return kept
        texts = kept


def macro_files(own: list[Macro], portable: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Yield each file with its comments, and without the macros that stay behind."""
    by_file: dict[str, list[Macro]] = {}
    for macro in own:
        by_file.setdefault(macro.file.path, []).append(macro)
    for macros in by_file.values():
        texts = [portable.get(macro.block.name, "") if macro.block.keyword == "macro" else "" for macro in macros]
        text = macros[0].file_text
        for macro, new in reversed(list(zip(macros, texts, strict=True))):
            text = text[: macro.block.first.start] + new + text[macro.block.last.end :]
        if any(texts):
            yield f"macros/{macros[0].file.inner}", text.strip() + "\n"


def report_left_behind(own: list[Macro], portable: dict[str, str], used: set[str], report: Report) -> None:
    """Report each macro that is not carried over."""
    for macro in own:
        name = macro.block.name
        if macro.block.keyword == "materialization":
            report.unconverted(f"the materialization `{name}` has no equal", macro.position, "use `write`, or a script")
        elif macro.block.keyword != "macro" or name in portable or name in _NAMING or name.startswith("test_"):
            continue
        elif _replaces_dbts(macro):
            hint = "check that the models do not depend on what it changes"
            report.unconverted(f"`{name}` replaces a macro of dbt's own, and is left out", macro.position, hint)
        elif name.rpartition("__")[2] in used or name in used:
            report.note(f"the macro `{name}` needs dbt, and is left out", macro.position)
        else:
            hint = "if it is run by `dbt run-operation`, write it as a model with `materialized: script`"
            report.unconverted(f"the macro `{name}` needs dbt, and no model uses it", macro.position, hint)


def _replaces_dbts(macro: Macro) -> bool:
    name = macro.block.name
    return bool(_BUILT_IN.fullmatch(name)) and ("__" in name or not name.startswith(("get_", "snapshot_")))


def _rewritten(macro: Macro, rewriter: Rewriter) -> str:
    text, tags = macro.text, find_tags(macro.text)
    # A macro that only returns text may as well print it.
    if len(tags) == 3 and (only := _RETURN.fullmatch(tags[1].code)):
        code = rewriter.rewritten(only[1].strip(), macro.package)
        return f"{{%{tags[0].code.rstrip()} -%}}\n    {{{{ {code} }}}}\n{{%- endmacro %}}"
    for tag in reversed(tags[1:]):
        code = rewriter.rewritten(tag.code, macro.package)
        text = f"{text[: tag.start]}{tag.opening}{code}{tag.closing}{text[tag.end :]}"
    return text


def _is_portable(text: str, rewriter: Rewriter) -> bool:
    try:
        names = rewriter.foreign_names(text)
    except TemplateSyntaxError:
        return False
    return not names and not any(rewriter.is_foreign(tag.code, (), text) for tag in find_tags(text))
