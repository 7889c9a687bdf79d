"""SQLMesh's audits to checks: a built-in one where there is one, and else a query in `checks/`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from headwater.checks.arguments import ArgumentError
from headwater.checks.builtin.catalog import NAMES
from headwater.errors import Position, error
from headwater.importers.check_names import add_check_file, as_our_check
from headwater.importers.converted import Report
from headwater.importers.jinja_code import verbatim
from headwater.importers.sqlmesh import times
from headwater.importers.sqlmesh.files import Audit
from headwater.importers.sqlmesh.macros import Expander, MacroValues
from headwater.importers.sqlmesh.pieces import Piece, assignments, read_pieces, value_of, written
from headwater.project.source_yaml import without_empty
from headwater.sql.template_tags import find_tags

_READ = ("name", "blocking", "skip", "defaults", "dialect", "description", "standalone", "owner", "tags")
_IN_SQL = ("condition", "criteria")
_IN_CHECKS = ("where", "severity", "mostly", "this")


def name_of(audit: Audit) -> str:
    return str(value_of(audit.properties.get("name", []))).lower()


class Audits:
    def __init__(self, dialect: str, expander: Callable[[MacroValues, Report], Expander], report: Report) -> None:
        self._dialect, self._expander, self._report = dialect, expander, report
        self._shared: dict[str, Audit] = {}
        self._inline: list[Audit] = []
        self._used: set[Position] = set()
        self.files: dict[str, str] = {}

    def define(self, audit: Audit) -> None:
        self._shared[name_of(audit)] = audit

    def standalone(self) -> list[Audit]:
        return [each for each in self._shared.values() if value_of(each.properties.get("standalone", [])) is True]

    def note_unused(self) -> None:
        for audit in (*self._shared.values(), *self._inline):
            name = name_of(audit)
            if audit.properties.position() not in self._used:
                self._report.note(f"no model has the audit `{name}`, so it is left out", audit.properties.position())

    def checks(self, calls: list[list[Piece]], table: str, expander: Expander, inline: list[Audit]) -> list[Any]:
        own = {name_of(each): each for each in inline}
        self._inline += inline
        checks = []
        for call in calls:
            with self._report.catching(call[0].position):
                name, arguments = call[0].text.lower(), {k.lower(): v for k, v in assignments(call[1:]).items()}
                is_blocking = value_of(arguments.pop("blocking")) if "blocking" in arguments else None
                if audit := own.get(name) or self._shared.get(name):
                    given = {key: expander.sql(argument) for key, argument in arguments.items()}
                    checks.append(self.own(audit, given, is_blocking))
                else:
                    checks.append(self._built_in(name, arguments, table, expander, is_blocking))
        return [check for check in checks if check]

    def _built_in(
        self, written_name: str, given: dict[str, list[Piece]], table: str, expander: Expander, is_blocking: Any
    ) -> Any:
        name = written_name.removesuffix("_non_blocking")
        if name not in NAMES:
            raise error(f"there is no audit `{written_name}`", hint="write it as a query in checks/")
        texts = {key: (expander.sql if key in _IN_SQL else expander.fixed)(argument) for key, argument in given.items()}
        if _reads_interval(" ".join(texts.values())):
            raise _interval_error(name)
        where = texts.pop("condition", None)
        arguments = {key: self._argument(key, sql, expander) for key, sql in texts.items()}
        arguments |= {"trim": False} if name == "not_empty_string" else {}
        try:
            ours, arguments = as_our_check(name, without_empty(arguments), table)
        except ArgumentError as failure:
            raise error(f"the audit `{name}` is left out: it {failure.message}", hint="write it as a check") from None
        warns = name != written_name if is_blocking is None else not is_blocking
        body = arguments | without_empty({"where": where, "severity": "warn" if warns else None})
        return {ours: body} if body else ours

    def _argument(self, key: str, sql: str, expander: Expander) -> Any:
        if key == "criteria":
            return expander.caller.items(sql)
        if key == "partition_clause":
            return expander.caller.items(re.sub(r"(?i)^'?partition\s+by\s+|'$", "", sql))
        return value_of(read_pieces(sql, self._dialect, Position("")))

    def own(self, audit: Audit, given: dict[str, str], is_blocking: Any) -> Any:
        """Convert one of the project's own audits. Its arguments stay arguments, unless a macro needs their values."""
        about = audit.properties.with_values({key: value_of(entry) for key, entry in audit.properties.items()})
        self._used.add(about.position())
        self._report.report_unread(about, _READ)
        if about.get("skip") is True:
            self._report.note(f"the audit `{name_of(audit)}` is skipped, so it is left out", about.position("skip"))
            return None
        if about.text("dialect").lower() not in ("", self._dialect):
            hint = "rewrite its file in checks/, if that is another"
            self._report.unconverted("a check is in the dialect of its model", about.position("dialect"), hint)
        defaults = assignments(audit.properties.get("defaults", []))
        given = {key.lower(): written(default).strip() for key, default in defaults.items()} | given
        faults = Report()
        sql = self._query(audit, {key: f"{{{{ {key} }}}}" for key in given}, faults)
        is_plain = all(
            key.isidentifier() and key not in _IN_CHECKS and "{{" not in argument for key, argument in given.items()
        )
        if faults.problems("error") or not is_plain or not re.fullmatch(r"\w+", given.get("column", "_")):
            sql, given = self._query(audit, given, self._report), {}
        if _reads_interval(sql):
            raise _interval_error(name_of(audit))
        facts = [f"{key}: {about[key]}" for key in ("description", "owner", "tags") if about.get(key)]
        heading = [*audit.comments, *(f"-- {line}" for fact in facts for line in fact.splitlines())]
        name = add_check_file(
            self.files, name_of(audit), "".join(f"{verbatim(line)}\n" for line in heading) + sql + "\n"
        )
        warns = about.get("blocking") is False if is_blocking is None else not is_blocking
        body = {
            key: int(argument) if re.fullmatch(r"[1-9]\d{0,17}|0", argument) else argument
            for key, argument in given.items()
        }
        body |= {"severity": "warn"} if warns else {}
        return {name: body} if body else name

    def _query(self, audit: Audit, given: MacroValues, report: Report) -> str:
        expander = self._expander(given, report)
        if not (sql := "\n".join(filter(None, map(expander.sql, audit.statements)))):
            raise error("this audit has no query", audit.properties.position(), "write it as a query in checks/")
        return sql


def _interval_error(name: str) -> Exception:
    return error(f"the audit `{name}` is left out: it reads the interval", hint="a check sees the whole table")


def _reads_interval(template: str) -> bool:
    return any(times.READS_INTERVAL.search(tag.code) for tag in find_tags(template) if not tag.keyword)
