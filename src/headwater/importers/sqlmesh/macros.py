"""Writes SQLMesh's macros out as plain SQL. Variables, times and conditions on them stay, as Jinja."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from msgspec import Struct

from headwater.errors import HeadwaterError, Position, error
from headwater.importers.converted import FromEnvironment, Report
from headwater.importers.jinja_code import verbatim
from headwater.importers.sqlmesh import times
from headwater.importers.sqlmesh.formulas import Jinja, evaluate_formula
from headwater.importers.sqlmesh.functions import FUNCTIONS, Caller
from headwater.importers.sqlmesh.pieces import Piece, assignment, code, items, split, unquoted, written
from headwater.project.source_yaml import as_list
from headwater.sql.quote import quote_literal

MacroValues = Mapping[str, str]
"""The SQL for each `@name`, and under the bare name for a lambda's parameter."""

_CLAUSES = ("with", "join", "where", "group_by", "having", "order_by", "limit")
_ENDS_A_CLAUSE = {*_CLAUSES, "group", "order", "qualify", "window", "union", "except", "intersect"}
_IN_NAME = re.compile(r"@\{(\w+)\}|@(\w+)")
_MAX_STEPS = 200_000
_MAX_CHARACTERS = 5_000_000


class _Maybe(Struct, frozen=True):
    """An item that is there only under a condition, so its comma is too."""

    condition: str
    sql: str


class Expander:
    """Expands the macros of one file, whose `@DEF`s it remembers."""

    def __init__(self, caller: Caller, variables: Mapping[str, Any], given: MacroValues, report: Report) -> None:
        self.caller, self._variables, self._report = caller, variables, report
        self._defined = {f"@{name.lower()}": sql for name, sql in given.items()}
        self._functions: dict[str, list[Piece]] = {}
        self._steps, self._is_fixed = 0, False

    def sql(self, pieces: Sequence[Piece]) -> str:
        """Expand the pieces to a template."""
        return self._expanded(pieces, {}).strip()

    def fixed(self, pieces: Sequence[Piece], names: MacroValues | None = None) -> str:
        """Expand them with the values that the variables have now, for where no template can stand."""
        before, self._is_fixed = self._is_fixed, True
        try:
            return self._expanded(pieces, names or {}).strip()
        finally:
            self._is_fixed = before

    def as_of_now(self, pieces: Sequence[Piece]) -> str:
        """Do as `fixed` does without reporting anything, for SQL that is only looked at."""
        report, self._report = self._report, Report()
        try:
            return self.fixed(pieces)
        finally:
            self._report = report

    def _expanded(self, pieces: Sequence[Piece], names: MacroValues) -> str:
        parts: list[str] = []
        index, comma = 0, None
        while index < len(pieces):
            piece, after = pieces[index], pieces[index + 1 : index + 2]
            is_call = piece.kind == "macro" and any(piece.text == "(" and piece.kind == "group" for piece in after)
            end = index + 1 + (is_call or (piece.word == "@" and any(_is_text(piece) for piece in after)))
            if is_call and piece.text[1:].lower() in _CLAUSES:
                ends = (n for n in range(end, len(pieces)) if pieces[n].text.lower().lstrip("@") in _ENDS_A_CLAUSE)
                end = next(ends, len(pieces))
            made = self._expanded_piece(pieces, index, end, names)
            if isinstance(made, _Maybe) or not made:
                before, behind = "", ""
                if comma is not None:
                    parts[comma], before = "", ", "
                elif any(piece.word == "," for piece in pieces[end : end + 1]):
                    end, behind = end + 1, ","
                if isinstance(made, _Maybe):
                    parts.append(f"{piece.gap}{{% if {made.condition} %}}{before}{made.sql}{behind}{{% endif %}}")
            else:
                line_start = piece.gap[piece.gap.rfind("\n") :] if "\n" in piece.gap else " "
                parts.append(piece.gap + (made if isinstance(made, str) else f",{line_start}".join(made)))
            comma = len(parts) - 1 if piece.word == "," else comma if piece.kind == "comment" else None
            index = end
        return "".join(parts)

    def _expanded_piece(
        self, pieces: Sequence[Piece], index: int, end: int, names: MacroValues
    ) -> str | list[str] | _Maybe:
        """Expand `pieces[index:end]`, which is one piece, or a macro with its arguments."""
        piece = pieces[index]
        if piece.kind == "group":
            return piece.text + self._expanded(piece.inner, names) + piece.closing
        if piece.kind == "word":
            return names.get(piece.word, piece.text)
        is_pattern = piece.kind == "pattern" or (piece.kind == "quoted" and "@" in piece.text)
        if piece.kind != "macro" and not is_pattern and end == index + 1:
            return piece.text if self._is_fixed or piece.kind == "jinja" else verbatim(piece.text)
        try:
            if piece.kind != "macro":
                text = pieces[end - 1].text
                return _IN_NAME.sub(lambda found: self._in_name(found, piece, names), text)
            if end > index + 1:
                return self._within_limits(self._called(piece, pieces[index + 1], pieces[index + 2 : end], names))
            is_name = any(piece.word == "." for piece in pieces[end : end + 1]) or (
                index > 0 and pieces[index - 1].word in (".", "as", "from", "join")
            )
            sql = self._value(piece.text[1:].lower(), piece.position, names)
            return _bare(sql) if is_name else sql
        except HeadwaterError as failure:
            if self._steps > _MAX_STEPS:
                raise
            problem = failure.problems[0]
            hint = problem.hint or "write its SQL out, or as a Jinja macro in macros/"
            self._report.unconverted(f"`{piece.text}` is left as it is: {problem.message}", piece.position, hint)
            return written(pieces[index:end]).lstrip()

    def _within_limits(self, made: str | list[str] | _Maybe) -> str | list[str] | _Maybe:
        self._steps += 1 + len(str(made)) * _MAX_STEPS // _MAX_CHARACTERS
        if self._steps > _MAX_STEPS:
            raise error("the macros of this file expand to too much", hint="write the SQL out")
        return made

    def _in_name(self, found: re.Match[str], piece: Piece, names: MacroValues) -> str:
        name = (found[1] or found[2]).lower()
        is_known = {f"@{name}"} & {*names, *self._defined} or name in self._variables or name in times.IN_JINJA
        return _bare(self._value(name, piece.position, names)) if is_known or piece.kind == "pattern" else found[0]

    def _value(self, name: str, position: Position, names: MacroValues) -> str:
        dialect = self.caller.dialect
        if (sql := names.get(f"@{name}", self._defined.get(f"@{name}"))) is not None:
            self._within_limits(sql)
            return sql
        if name in times.IN_JINJA:
            return times.in_sql(name, dialect)
        if name in self._variables:
            value = self._variables[name]
            if self._is_fixed:
                return self._value_now(name, position)
            is_clear = name.isidentifier() and name not in ("env", "this", "var", "ref", "source", "range", "dict")
            sql = f"{{{{ {name if is_clear else f'var({name!r})'} | literal }}}}"
            return f"({sql})" if isinstance(value, list) else sql
        known = {"this_model": "{{ this }}", "this_env": "{{ env | literal }}", "runtime_stage": "'evaluating'"}
        if name not in known:
            raise error("there is no such variable", hint=f"add it under `vars`, and write {{{{ {name} | literal }}}}")
        return known[name]

    def _value_now(self, name: str, position: Position) -> str:
        value = self._variables[name]
        if any(isinstance(each, FromEnvironment | dict | list | set | bytes) for each in as_list(value)):
            raise error("its value is needed here, and is not known", hint="write the value out")
        self._report.note(f"`{name}` is written out here, so this no longer follows the variable", position)
        sql = ", ".join(map(self._literal, value if isinstance(value, list) else [value]))
        return f"({sql})" if isinstance(value, list) else sql

    def _called(
        self, macro: Piece, group: Piece, clause: Sequence[Piece], names: MacroValues
    ) -> str | list[str] | _Maybe:
        name, arguments = macro.text[1:].lower(), split(code(group.inner))
        if name in ("each", "filter", "reduce") and arguments:
            return self._over_list(name, arguments, names)
        if name == "def" and len(arguments) == 2:
            defined = unquoted(written(arguments[0]).strip()).lower()
            if _lambda(arguments[1]):
                self._functions[defined] = arguments[1]
            else:
                self._defined[f"@{defined}"] = self._expanded(arguments[1], names).strip()
            return []
        if name == "if" and len(arguments) in (2, 3):
            return self._chosen(arguments[0], arguments[1], arguments[2] if arguments[2:] else None, names)
        if name in _CLAUSES and len(arguments) == 1:
            keyword = Piece("symbol", name.replace("_", " ").upper(), "", macro.position)
            if name in ("with", "join") and self._holds(arguments[0], names) is not True:
                raise error("its clause is not always there", hint="put the clause in {% if %} and {% endif %}")
            return self._chosen(arguments[0], [keyword, *clause], None, names)
        named = dict(filter(None, map(assignment, arguments)))
        given = [self._expanded(argument, names).strip() for argument in arguments if not assignment(argument)]
        if name in self._functions:
            return self._applied(self._functions[name], given, names)
        if name in ("var", "blueprint_var") and given:
            return self._variable(unquoted(given[0]).lower(), given[1:], name == "var", macro.position)
        if name == "eval" and len(arguments) == 1:
            value = self._holds(arguments[0], names)
            return f"{{{{ ({value}) | literal }}}}" if isinstance(value, Jinja) else self._literal(value)
        if name not in FUNCTIONS:
            raise error("it is a Python macro, or has no equal")
        return self._built_in(name, arguments, named, names)

    def _built_in(
        self, name: str, arguments: list[list[Piece]], named: dict[str, list[Piece]], names: MacroValues
    ) -> str | list[str]:
        def text(pieces: list[Piece]) -> str:
            needs_values = name in ("star", "union", "pivot", "deduplicate")
            return self.fixed(pieces, names) if needs_values else self._expanded(pieces, names).strip()

        given = [text(argument) for argument in arguments if not assignment(argument)]
        by_name = {key.lower(): text(argument) for key, argument in named.items()}
        try:
            inspect.signature(FUNCTIONS[name]).bind(self.caller, *given, **by_name)
        except TypeError:
            raise error("it does not take these arguments") from None
        return FUNCTIONS[name](self.caller, *given, **by_name)

    def _literal(self, value: Any) -> str:
        return quote_literal(value, self.caller.dialect)

    def _variable(self, name: str, default: list[str], is_global: bool, position: Position) -> str:
        if name in self._variables if is_global else f"@{name}" in self._defined:
            return self._value(name, position, {})
        sql = default[0] if default else "NULL"
        if self._is_fixed or not is_global or not re.fullmatch(r"(?i)'[^'{}]*'|-?[\d.]+|true|false|null", sql):
            return sql
        return f"{{{{ var({name!r}, {evaluate_formula(sql, self.caller.dialect)!r}) | literal }}}}"

    def _holds(self, condition: list[Piece], names: MacroValues) -> Any:
        return evaluate_formula(self._expanded(condition, names), self.caller.dialect)

    def _chosen(
        self, condition: list[Piece], then: list[Piece], otherwise: list[Piece] | None, names: MacroValues
    ) -> str | _Maybe:
        holds = self._holds(condition, names)
        if not isinstance(holds, Jinja):
            if not holds and otherwise is None and "@runtime_stage" in written(condition).lower():
                raise error("a build has no other stage than `evaluating`", hint="keep its SQL, or take it out")
            return self._expanded((then if holds else otherwise) or (), names).strip()
        sql = self._expanded(then, names).strip()
        if otherwise is None:
            return _Maybe(holds, sql)
        return f"{{% if {holds} %}}{sql}{{% else %}}{self._expanded(otherwise, names).strip()}{{% endif %}}"

    def _over_list(self, name: str, arguments: list[list[Piece]], names: MacroValues) -> str | list[str]:
        *lists, function = arguments
        texts = [self.fixed(pieces, names) for pieces in lists]
        if any(re.fullmatch(r"\{\{ \w+ \}\}", text) for text in texts):
            raise error("its list is not known")
        values = self.caller.items(texts[0]) if len(texts) == 1 else texts
        if name == "reduce":
            return reduce(lambda a, b: self._applied(function, [a, b], names), values) if values else []
        results = {index: self._applied(function, [value], names) for index, value in enumerate(values)}
        if name == "each":
            return [result for result in results.values() if result]
        verdicts = {index: evaluate_formula(result, self.caller.dialect) for index, result in results.items()}
        if any(isinstance(verdict, Jinja) for verdict in verdicts.values()):
            raise error("its condition reads a variable")
        return [values[index] for index, holds in verdicts.items() if holds]

    def _applied(self, function: list[Piece], given: list[str], names: MacroValues) -> str:
        if (found := _lambda(function)) is None:
            raise error("its last argument is not written as `x -> ...`")
        parameters, body = found
        values = self.caller.items(given[0]) if len(given) == 1 and parameters[1:] else given
        bound = {mark + name: sql for name, sql in zip(parameters, values, strict=False) for mark in ("", "@")}
        self._within_limits(sql := self._expanded(body, {**names, **bound}).strip())
        return sql


def _lambda(pieces: list[Piece]) -> tuple[list[str], list[Piece]] | None:
    if [piece.word for piece in pieces[1:3]] != ["-", ">"]:
        return None
    return [written(item).strip().lower() for item in items(pieces[:1])], pieces[3:]


def _is_text(piece: Piece) -> bool:
    return piece.kind in ("string", "quoted") and not piece.gap


def _bare(sql: str) -> str:
    """Return a value as part of a name."""
    return unquoted(sql).replace(" | literal }}", " }}")
