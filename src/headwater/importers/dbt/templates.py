"""A dbt template to ours: plain SQL as far as it goes, with its comments and layout.

Each tag is first rewritten to our names, and a plain `ref` becomes a table's name. Tags that only dbt can render are
then filled in from dbt's compiled SQL (`gaps.py`). If that fails, the compiled SQL is taken whole, and if there is
none, the tags are reported.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from jinja2 import TemplateSyntaxError
from msgspec import Struct

from headwater.dbt.compiled_sql import compiled_sql, respelled, spelling
from headwater.dbt.manifest import Manifest
from headwater.dbt.manifest import ManifestResource as Compiled
from headwater.errors import HeadwaterError, Position
from headwater.importers.converted import Report
from headwater.importers.dbt import gaps
from headwater.importers.dbt.configs import is_config
from headwater.importers.dbt.macros import PYTHONS_CLOCK, MacroWords
from headwater.importers.dbt.relations import DbtTable
from headwater.importers.dbt.resources import Resource, Template
from headwater.importers.dbt.rewrite import CALL, Rewriter
from headwater.importers.jinja_code import replace_in_tag, verbatim
from headwater.project.model import THIS, RunValue
from headwater.project.templates.context import TemplateContext
from headwater.project.templates.scope import TemplateScope
from headwater.sql.lexer import lex_loosely
from headwater.sql.template_tags import Tag, find_tags
from headwater.sql.text import Span

_CHANGING = ("run_started_at", "invocation_id", PYTHONS_CLOCK, "env_var", "is_incremental")
"""What one compile made of these does not hold for the next run."""
_UNTIDY = re.compile(r"(?<=\S)\s*\n[ \t]*(?:(?P<comma>,)(?=[ \t]*\n)|(?P<as>(?i:as))[ \t]*\n\s*)|[ \t]*\n(?:[ \t]*\n)*")
_WORD = re.compile(r"\w+")
_KEY_MARK = "_dbt_utils_surrogate_key_null_"


class TemplateOwner(Struct, frozen=True):
    """Whose template it is."""

    package: str
    own: DbtTable | None = None
    compiled: Compiled | None = None
    is_query: bool = False
    """Whether it is one that dbt compiles into its manifest."""
    tables: Mapping[str, str] = {}
    """By id, what to write for a table in place of its name."""
    given: Mapping[str, str] = {}
    """The names that it gets from its caller, each with what it is called here."""

    @property
    def is_never_incremental(self) -> bool:
        """In dbt only an incremental model ever is, and here any table that was written before."""
        return isinstance(self.own, Resource) and self.own.config.get("materialized") != "incremental"


class _Draft(Struct, frozen=True):
    """A template whose tags are in our names."""

    template: Template
    tags: list[Tag]
    codes: list[str]
    """The new code of each tag."""
    plain: dict[int, str]
    """By index, the SQL for each tag that need not be one."""

    def assembled(self, filled: Mapping[gaps.Gap, str]) -> str:
        replaced = {(index, index): text for index, text in self.plain.items()} | dict(filled)
        return _assembled(self.template.text, self.tags, self.codes, replaced)

    def position(self, index: int) -> Position:
        return self.template.position(self.tags[index].start, self.tags[index].end)


class TemplateConverter:
    def __init__(
        self, rewriter: Rewriter, scope: TemplateScope, macros: MacroWords, manifest: Manifest | None, report: Report
    ) -> None:
        self._rewriter, self._scope, self._macros, self._report = rewriter, scope, macros, report
        self.relations, self.manifest = rewriter.relations, manifest
        self.dialect = str(scope.config.dialect)
        self.used_words: set[str] = set()
        nodes = manifest.nodes | manifest.sources if manifest else {}
        tables: list[DbtTable] = [*self.relations.models, *self.relations.sources.values()]
        self._names: dict[str, dict[str, str]] = {}
        """Ours by dbt's spelling, under the last word of that, so that a query is searched only for a few."""
        for table in tables:
            if table.id in nodes and (spelled := spelling(nodes[table.id])):
                last_word = "".join(_WORD.findall(spelled)[-1:])
                self._names.setdefault(last_word, {})[spelled] = self.name_of(table)

    def name_of(self, relation: DbtTable) -> str:
        return TemplateContext(self._scope, self.dialect, {}).ref(relation.full_name)

    def compiled(self, resource: Resource) -> Compiled | None:
        """Return a resource's node in the manifest, unless its file has changed since."""
        node = self.manifest.nodes.get(resource.id) if self.manifest else None
        return node if node and node.written.split() == resource.template.text.split() else None

    def tables_read(self, template: Template, package: str) -> list[DbtTable]:
        calls = (call for tag in find_tags(template.text) for call in re.findall(rf"(?<![\w.]){CALL}", tag.code))
        return list({each.id: each for call in calls if (each := self.relations.meant_by(call, package))}.values())

    def converted(self, template: Template, owner: TemplateOwner, report: Report | None = None) -> tuple[str, bool]:
        """Return the new text, and whether it is whole. If not, what only dbt can render still stands in it."""
        report, draft = report or self._report, self._draft(template, owner)
        text = draft.assembled({})
        self.used_words |= self._macros.through(template.text)
        if owner.is_never_incremental and "is_incremental" in self._macros.through(text):
            message = "a macro asks `is_incremental()`, which is never true in dbt for this model, and can be here"
            report.unconverted(message, template.position(0), "take that branch out for this model")
        try:
            foreign = self._foreign_tags(draft, text, owner)
        except TemplateSyntaxError as failure:
            report.unconverted(f"invalid template: {failure.message}", template.position(0), "mend it")
            return text, False
        fault = None if foreign or owner.given else self._fault(text)
        if foreign or fault:
            return self._mended(draft, foreign, fault, owner, report)
        if self._contradicts_compiled(text, owner):
            hint = "compare the two; other variables, or a macro that has changed since, would explain it"
            report.note("this renders other SQL than dbt compiled", template.position(0), hint)
        return text, True

    def _draft(self, template: Template, owner: TemplateOwner) -> _Draft:
        tags = find_tags(template.text)
        plain = {index: text for index, tag in enumerate(tags) if (text := self._plain(tag, owner)) is not None}
        return _Draft(template, tags, [self._code(tag, owner) for tag in tags], plain)

    def _foreign_tags(self, draft: _Draft, text: str, owner: TemplateOwner) -> set[int]:
        """Return the indexes of those that only dbt can render. Raises TemplateSyntaxError."""
        names = self._rewriter.foreign_names(text) - {*owner.given.values(), "start_time", "end_time"}
        return {
            index
            for index, code in enumerate(draft.codes)
            if index not in draft.plain and self._rewriter.is_foreign(code, names, text)
        }

    def _mended(
        self, draft: _Draft, foreign: set[int], fault: str | None, owner: TemplateOwner, report: Report
    ) -> tuple[str, bool]:
        """Fill the gaps from dbt's compiled SQL, or else take that whole. Failing both, report each gap."""
        template, tags = draft.template, draft.tags
        found = gaps.find_gaps(tags, foreign)
        texts = [template.text[tags[first].start : tags[last].end] for first, last in found]
        obstacle = self._obstacle("".join(texts), owner)
        if not obstacle:
            if found and (filled := self._filled(draft, foreign, self._from_compiled(owner))) is not None:
                message = "what dbt's macros gave here is written out, as they gave it at the last `dbt compile`"
                report.note(message, draft.position(min(foreign)))
                return draft.assembled(filled), True
            if not (obstacle := self._obstacle(template.text, owner, "target")):
                report.note("this is taken whole from dbt's compiled SQL", template.position(0))
                return self.compiled_text(owner), True
            if "is_incremental" in obstacle:
                obstacle = "run `dbt compile` where the table exists and import again, or write it as SQL"
        for index in sorted(foreign):
            position = draft.position(index)
            if "unknown_" in draft.codes[index]:
                report.unconverted("this names no enabled model or source", position, "write the table's name")
            else:
                report.unconverted("only dbt can render this", position, obstacle)
        if fault:
            report.unconverted(f"this template does not render: {fault}", template.position(0), obstacle)
        return draft.assembled({}), False

    def compiled_text(self, owner: TemplateOwner) -> str:
        return _as_text(_tidied(self._from_compiled(owner), self.dialect))

    def _code(self, tag: Tag, owner: TemplateOwner) -> str:
        code = self._rewriter.rewritten(tag.code, owner.package, owner.own)
        if owner.is_never_incremental:
            code = replace_in_tag(code, r"is_incremental\s*\(\s*\)", lambda _: "false")
        for theirs, ours in owner.given.items():
            code = re.sub(rf"(?<![\w.'\"]){theirs}\b(?!['\"])", ours, code)
        return code

    def _plain(self, tag: Tag, owner: TemplateOwner) -> str | None:
        """Return the SQL for a tag that need not be one."""
        if is_config(tag):
            return ""
        is_call = not tag.keyword and re.fullmatch(CALL, tag.code.strip())
        relation = self.relations.meant_by(tag.code, owner.package) if is_call else None
        return owner.tables.get(relation.id) or self.name_of(relation) if relation else None

    def _obstacle(self, text: str, owner: TemplateOwner, *more: str) -> str | None:
        """Return what to do instead, if the compiled SQL cannot stand in for this text."""
        settled = {"is_incremental"} if owner.is_never_incremental else set()
        if changing := sorted(self._macros.through(text).intersection((*_CHANGING, *more)) - settled):
            return f"write it as SQL or as a macro: it uses `{changing[0]}`, so one compile of it is not enough"
        if owner.compiled is None or not compiled_sql(owner.compiled):
            return "run `dbt compile` and import again, or write it as SQL" if owner.is_query else "write it as SQL"
        return None

    def _from_compiled(self, owner: TemplateOwner) -> str:
        assert owner.compiled is not None
        sql = compiled_sql(owner.compiled)
        names = {theirs: ours for word in set(_WORD.findall(sql)) for theirs, ours in self._names.get(word, {}).items()}
        if owner.own and self.manifest:
            node = self.manifest.nodes.get(owner.own.id) or self.manifest.sources.get(owner.own.id)
            names |= {str(spelling(node)): THIS} if node else {}
        # A name in a string is a value, and stays as dbt spelled it.
        strings = [
            token.span for token in lex_loosely(sql, self.dialect) if token.kind == "string" and token.text[0] != "$"
        ]
        return _rewritten_between(strings, sql, lambda start, end: respelled(sql[start:end], names))

    def _filled(self, draft: _Draft, foreign: set[int], sql: str) -> dict[gaps.Gap, str] | None:
        """Return the text for each gap, or None unless all have one.

        Our `surrogate_key` stays, though dbt's differs.
        """
        keys = {(n, n) for n, code in enumerate(draft.codes) if code.strip().startswith("surrogate_key(")}
        found = gaps.find_gaps(draft.tags, foreign | {first for first, _ in keys})
        probe = draft.assembled({gap: gaps.mark(gap) for gap in found})
        for is_incremental in (True, False):
            try:
                texts = gaps.contents(self._rendered(probe, is_incremental), sql)
            except HeadwaterError:
                return None
            # A gap that was not reached is harmless only if no run can reach it.
            if texts is not None and (len(texts) == len(found) or not self._varies(probe)):
                filled = {gap: texts.get(gap[0], "") for gap in found}
                return {
                    gap: _as_text(_tidied(text, self.dialect))
                    for gap, text in filled.items()
                    if not (gap in keys and _KEY_MARK in text and re.fullmatch(r"\s*(md5|to_hex)\(.*\)\s*", text, re.S))
                }
        return None

    def _contradicts_compiled(self, text: str, owner: TemplateOwner) -> bool:
        is_comparable = self._macros.through(text).isdisjoint(("surrogate_key", "SL_CURRENT_TIMESTAMP"))
        if not (is_comparable and owner.compiled and (sql := self._from_compiled(owner))):
            return False
        try:
            return all(gaps.contents(self._rendered(text, each), sql) is None for each in (False, True))
        except HeadwaterError:
            return False

    def _varies(self, text: str) -> bool:
        return not self._macros.through(text).isdisjoint(("is_incremental", "target", "env_var"))

    def _fault(self, text: str) -> str | None:
        try:
            for is_incremental in (False, True) if find_tags(text) else ():
                self._rendered(text, is_incremental)
        except HeadwaterError as failure:
            problem = failure.problems[0]
            # dbt too leaves these to the command line and the environment.
            return None if problem.code == "undefined_variable" else problem.message
        return None

    def _rendered(self, text: str, is_incremental: bool) -> str:
        values: dict[str, tuple[RunValue, Any]] = {
            "this": ("this", THIS),
            "is_incremental": ("is_incremental", lambda: is_incremental),
            **dict.fromkeys(("SL_CURRENT_TIMESTAMP", "start_time", "end_time"), ("clock", "2000-01-01 00:00:00")),
        }
        return TemplateContext(self._scope, self.dialect, values).render("template", text)[0]


def _assembled(text: str, tags: list[Tag], codes: list[str], replaced: Mapping[gaps.Gap, str]) -> str:
    """Return the template with new code in its tags, and text in place of some stretches of them."""
    stretches: dict[int, tuple[int, str]] = {first: (last, new) for (first, last), new in sorted(replaced.items())}
    pieces, at, index = [], 0, 0
    while index < len(tags):
        first, (end, new) = tags[index], stretches.get(index, (index, None))
        last, before = tags[end], text[at : first.start]
        at, index = last.end, end + 1
        if new is None:
            pieces += [before, first.opening, codes[end], first.closing]
            continue
        trims_before, trims_after = first.opening.endswith("-"), last.closing.startswith("-")
        space = re.compile(r"\s*").match(text, at)
        assert space is not None
        if not new and not before.rpartition("\n")[2].strip() and "\n" in space[0]:
            # The tag had lines of its own, and they go with it.
            pieces.append(before.rstrip(" \t"))
            is_first = not "".join(pieces).strip() or pieces[-1].endswith("\n\n")
            at += space[0].rindex("\n") + 1 if is_first else space[0].index("\n") + 1
        else:
            before = before.rstrip() if trims_before else before
            at = space.end() if trims_after else at
            new = new.lstrip() if before[-1:] in (" ", "\n", "(") else new
            is_spaced = text[at : at + 1] in ("", " ", "\n", ",", ")") and "--" not in new.rstrip().rpartition("\n")[2]
            pieces += [before, new.rstrip() if is_spaced else new]
    return "".join(pieces) + text[at:]


def _tidied(sql: str, dialect: str) -> str:
    """Remove the blank lines that Jinja leaves, and join lines that hold only a comma or an `as`."""

    def tidy(found: re.Match[str]) -> str:
        return "," if found["comma"] else f" {found['as']} " if found["as"] else "\n"

    def tidy_code(start: int, end: int) -> str:
        # The pattern asks whether something stands before it, so a letter stands in for the kept text.
        lead = "x" if start and not sql[start - 1].isspace() else ""
        return _UNTIDY.sub(tidy, lead + sql[start:end]).removeprefix(lead)

    # A line comment keeps its line end, so that nothing moves up into it.
    kept = [
        (token.start, token.end + (not token.is_code and not token.text.startswith("/*")))
        for token in lex_loosely(sql, dialect)
        if token.kind in ("string", "quoted", "comment")
    ]
    return _rewritten_between(kept, sql, tidy_code)


def _rewritten_between(kept: list[Span], sql: str, rewrite: Callable[[int, int], str]) -> str:
    """Return the SQL with each stretch between the kept spans replaced by `rewrite(start, end)`."""
    pieces, done = [], 0
    for start, end in kept:
        pieces += [rewrite(done, start), sql[start:end]]
        done = end
    return "".join([*pieces, rewrite(done, len(sql))])


def _as_text(sql: str) -> str:
    return verbatim(sql).replace(THIS, "{{ this }}")
