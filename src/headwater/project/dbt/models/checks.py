"""dbt's data tests as checks. Each runs as its macro says, or as a built-in check where that is the very same."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from headwater.digests import digest_of_text
from headwater.errors import HeadwaterError, Position, Problem, did_you_mean, error
from headwater.project.dbt.files.scope import DBT, Scope
from headwater.project.dbt.reading.calls import call_in
from headwater.project.dbt.reading.configs import Configs
from headwater.project.dbt.reading.project import Reading
from headwater.project.dbt.reading.tests import DataTest, as_template
from headwater.project.model import RunValue
from headwater.project.settings.checks import Check, DbtTest
from headwater.project.source_yaml import with_texts
from headwater.project.templates.questions import NotYetError, Questions
from headwater.project.templates.render import is_template
from headwater.sql.effects.volatile_functions import mentions_clock

if TYPE_CHECKING:
    from headwater.project.dbt.jinja.context import Context, Mode

JUDGING = ("fail_calc", "warn_if", "error_if", "limit")
_BUILT_IN = {"unique": set(), "not_null": set(), "accepted_values": {"values"}, "relationships": {"to", "field"}}


class Checks:
    """The checks of a project's tables."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._scope = reading, reading.scope
        self._tests: dict[str, DataTest] = {}
        self._is_storing_noted = False
        self._depth = cache(self._depth_of)
        self._is_ours = cache(self._is_not_overridden)
        self.by_table: dict[str, list[tuple[Check, Position]]] = {}
        """By the table's name in lower case. Those of tests that read no table are under the test's id."""
        self.problems: dict[str, list[Problem]] = {}
        """By the same names."""
        for test in reading.tests:
            owner = (test.tested or test.node).table.name.lower() if test.tested else test.node.id
            try:
                for table, check in self.of_test(test):
                    self.by_table.setdefault(table or owner, []).append((check, test.position))
            except HeadwaterError as failure:
                self.problems.setdefault(owner, []).extend(failure.problems)

    def test(self, id_: str) -> DataTest:
        """Return the test behind a check, with all its config."""
        return self._tests[id_]

    def sql(self, id_: str, values: Mapping[str, tuple[RunValue, Any]], questions: Questions) -> str:
        """Render a test for a run."""
        return self._rendered(self._scope, self._tests[id_], "query", questions, values)[0]

    def of_test(self, test: DataTest) -> Iterator[tuple[str | None, Check]]:
        """Yield a test's check, unless it is disabled or reads what is. A singular test's comes with its table."""
        if test.node.problems:
            raise HeadwaterError(*test.node.problems)
        test = self._reading.configured(test, [])
        if not test.node.config.is_enabled:
            return
        if test.node.config.get("store_failures") and not self._is_storing_noted:
            self._is_storing_noted = True
            message = "`store_failures` makes no table: a check that fails gives the query for its rows"
            self._reading.faults.problems.append(
                Problem(message, test.node.position("store_failures"), severity="warning")
            )
        if (check := self._built_in(test)) is None:
            configs, calls, stamp, reads_clock = self._tried(test)
            test = self._reading.configured(test, configs)
            read = [self._reading.node(call, test.node.package) for call in calls]
            tables = [node for node in read if node and node.table.is_enabled]
            if len(tables) < len(read) or not test.node.config.is_enabled:
                return
            id_ = digest_of_text(
                repr(
                    (
                        test.node.id,
                        test.tested and test.tested.id,
                        test.generic and test.generic.arguments,
                        test.node.config.values,
                    )
                )
            )[:16]
            self._tests[id_] = test
            judging = {key: str(value) for key in JUDGING if (value := test.node.config.get(key)) is not None}
            names = tuple(dict.fromkeys(node.table.name for node in ([test.tested] if test.tested else []) + tables))
            generic = test.generic
            check = Check(
                generic.label or generic.name.rpartition(".")[2] if generic else test.node.name,
                {"column": str(generic.column)} if generic and generic.column and not generic.label else {},
                _severity(test.node.config),
                dbt=DbtTest(id_, stamp, names, reads_clock, **judging),
            )
            if not test.tested and tables:
                yield max(tables, key=lambda node: self._depth(node.id)).table.name.lower(), check
                return
        yield None, check

    def _built_in(self, test: DataTest) -> Check | None:
        """Return one of dbt's four tests as our check of that name, which shares one scan with the table's others."""
        generic, config = test.generic, test.node.config
        if not generic or generic.label or _BUILT_IN.get(generic.name) != set(generic.arguments):
            return None
        if any(map(config.get, (*JUDGING, "where"))) or not self._is_ours(generic.macro, test.node.package):
            return None
        arguments = {"column": generic.column, **generic.arguments}
        if not all(re.fullmatch(r"[A-Za-z_]\w*", str(arguments.get(key, "a") or "")) for key in ("column", "field")):
            return None
        values = arguments.get("values", [0])
        if not (isinstance(values, list) and values and all(map(_is_plain_value, values))):
            return None
        if "to" in arguments:
            other = self._reading.find(call_in(str(arguments["to"])) or "source:", test.node.package)
            if not (other and other.is_enabled):
                return None
            arguments["to"] = other.name
        return Check(generic.name, arguments, _severity(config))

    def _is_not_overridden(self, macro: str, package: str) -> bool:
        owners = [f"{owner}." * bool(owner) for owner in self._scope.search_order(DBT)]
        names = [macro, "get_where_subquery", "ref", "source"]
        names += [
            f"{owner}{prefix}__{name}" for name in names[:2] for owner in owners for prefix in self._scope.prefixes
        ]
        return not any(self._scope.macro(name, package) for name in names)

    def _tried(self, test: DataTest) -> Any:
        """Render a test. Return its calls of `config` and of `ref`, a digest of its SQL, and if it reads the clock."""

        def compute(scope: Scope) -> tuple[Any, set[str]]:
            _, parsed = self._rendered(scope, test, "parse", None)
            calls, lookups, sql, reads_clock = list(parsed.calls), parsed.lookups | set(parsed.calls), "", True
            if all((table := self._reading.find(call, test.node.package)) and table.is_enabled for call in calls):
                try:
                    # In the real scope, since a digest that another secret changes would be taken for a piece of it.
                    sql, context = self._rendered(self._scope, test, "query", Questions(None, self._scope.dialect))
                    calls, lookups = list(parsed.calls | context.calls), lookups | context.lookups
                    reads_clock = "clock:" in lookups or mentions_clock(sql)
                except NotYetError:
                    # What it would go on to look up is not known.
                    lookups, reads_clock = lookups | {"macros:", "variables:"}, "clock:" in lookups
            lookups -= {"clock:"}
            stamp = digest_of_text(
                sql if sql and not reads_clock else repr((key, self._scope.answers(sorted(lookups), test.node.package)))
            )
            return (parsed.config.calls, calls, stamp, reads_clock), lookups

        generic = test.generic and (test.generic.name, test.generic.column, test.generic.arguments)
        key = "test", test.node.id, test.node.template, test.node.config.values, generic, test.tested and test.tested.id
        return self._reading.values.memo.get(self._scope, test.node.package, key, compute)

    def _rendered(
        self,
        scope: Scope,
        test: DataTest,
        mode: Mode,
        questions: Questions | None,
        values: Mapping[str, tuple[RunValue, Any]] = {},
    ) -> tuple[str, Context]:
        from headwater.project.dbt.jinja.context import Context

        node, generic, tested = test.node, test.generic, test.tested
        context = Context(
            scope,
            node.package,
            mode,
            node=self._reading.as_seen(node),
            table=node.table,
            questions=questions,
            values=values,
        )
        if not (generic and tested):
            return context.render(node.path, node.template)[0], context

        def call() -> str:
            if (macro := context.macros.named(generic.macro)) is None:
                known = (name[5:] for each in self._scope.macros.values() for name in each if name.startswith("test_"))
                hint = (
                    did_you_mean(generic.name, [*known, *_BUILT_IN])
                    or "define it, or install its package with `dbt deps`"
                )
                raise error(
                    f"there is no generic test `{generic.name}`",
                    test.position,
                    hint,
                    code="undefined_name",
                    subject=generic.name,
                )
            function = context.macros.named("source" if tested.kind == "source" else "ref")
            if tested.kind == "source":
                table = (function or context.source)(*tested.fqn[-2:])
            else:
                table = (function or context.ref)(tested.name, **({"v": tested.version} if tested.version else {}))
            where = context.macros.named("get_where_subquery")
            arguments = {"model": where and where(table), **generic.arguments}
            given = {
                key: with_texts(value, lambda text, _: context.native(as_template(text)))
                for key, value in arguments.items()
            }
            return str(macro(**given, **({} if generic.column is None else {"column_name": generic.column})))

        return context.evaluate(test.position.file, test.position.line, call), context

    def _depth_of(self, id_: str) -> int:
        """Return how many nodes come before one. A test goes with the last of the tables that it reads."""
        ancestors = [id_]
        for each in ancestors:
            ancestors += {parent.id for parent in self._reading.parents(self._reading.by_id[each])}.difference(
                ancestors
            )
        return len(ancestors)


def _severity(config: Configs) -> Any:
    return "warn" if str(config.get("severity")).strip().lower() == "warn" else "error"


def _is_plain_value(value: Any) -> bool:
    return type(value) is int or (isinstance(value, str) and "'" not in value and not is_template(as_template(value)))
