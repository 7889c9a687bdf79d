"""Finds where a column or a table is named outside the models' queries: in settings, checks, tests and exposures.

The SQL in a setting is a fragment, and is read by its tokens. A name there is taken for the column if the fragment is
about a table that has it. If it names another table with such a column too, the mention is in doubt.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from msgspec import Struct

from headwater.checks.arguments import ARGUMENTS
from headwater.editing.project import OpenProject
from headwater.editing.settings_files import Entry, SettingsFiles
from headwater.sql.dialects import words
from headwater.sql.template_tags import STRING, find_tags, replace_tags
from headwater.sql.text import Span
from headwater.sql.tokens.lexer import Token, lex_loosely

_WITH_COLUMNS = words(
    "primary_key indexes columns row_policies predicate freshness column write key timestamp check filter delete_when "
    "ignore incremental time_column partition_by cluster_by export pre_sql post_sql config unique_key updated_at "
    "check_cols event_time merge_update_columns merge_exclude_columns incremental_predicates field sort dist pre_hook "
    "post_hook pre-hook post-hook sql constraints expression versions include exclude loaded_at_field"
)
"""The keys under which there may be a column's name, or SQL."""
_CHECKS = ("checks", "tests", "data_tests")
_OTHER_TABLE = ("to", *ARGUMENTS["to"].spellings.split())
_OF_OTHER_TABLE = ("field", "to_where", "to_condition", "to_columns", "compare_field")
_DATA = re.compile(
    r"values|value_set|is_in|pairs|pattern|regex|like|types?$|severity|description|tags|meta|datepart|gaps"
)
"""Matches the checks and the arguments that hold values, and no names."""
_WITH_TABLES = ("depends_on", "bypasses_policies", *_OTHER_TABLE)
_CALL = r"""\bref\s*\(\s*(?:['"]+\w+['"]+\s*,\s*)?['"]+(?:\w+\.)?({})['"]+[^)]*\)"""


class Mention(Struct, frozen=True):
    """A name in a file, without any quotes."""

    path: str
    span: Span
    dialect: str = ""
    """Set if it is a bare name in SQL."""
    scalar: Span | None = None
    """The YAML scalar that it is in."""
    doubt: str = ""
    """Why it may mean something else."""


def column_mentions(project: OpenProject, tables: Collection[str], name: str) -> list[Mention]:
    """Return the mentions of the column that has this name in each of these tables."""
    return list(dict.fromkeys(_ColumnFinder(project, set(tables), name).mentions())) if tables else []


def table_mentions(project: OpenProject, name: str, *, calls: bool = True) -> list[Mention]:
    """Return the mentions of a model's own name, without its schema. With `calls`, each `ref` in a template too."""
    node = project.nodes.get(name)
    return list(dict.fromkeys(_TableFinder(project, name, calls).mentions())) if node and node.model else []


def known_as(project: OpenProject, name: str) -> str:
    """Return the word by which the project's files name a model: in dbt, that is not its alias."""
    config, model = project.config, project.nodes[name].model
    assert model is not None
    return str(config.dbt.node(model, config).name) if config.is_dbt_project else model.table


class _Finder:
    def __init__(self, project: OpenProject, word: str) -> None:
        self._project, self._word = project, word
        self._files = SettingsFiles(project, word)

    def _in_scalar(
        self, entry: Entry, starts: Collection[int], dialect: str = "", doubt: str = ""
    ) -> Iterator[Mention]:
        """Yield the mentions that start at these offsets of a scalar's value, which its quotes may have moved."""
        pattern = self._files.pattern
        for found, raw in zip(pattern.finditer(entry.value), pattern.finditer(entry.text, *entry.span), strict=False):
            if found.start() in starts:
                yield Mention(entry.path, raw.span(), dialect, entry.span, doubt)

    def _last_in(self, entry: Entry) -> Iterator[Mention]:
        return self._in_scalar(entry, [len(entry.value) - len(self._word)])

    def _is_word(self, text: str) -> bool:
        return text.lower() == self._word.lower()

    def _tables_in(self, sql: str, owner: str, path: str) -> Iterator[tuple[str, Token]]:
        """Yield the tables that a piece of SQL names, each with the last part of its name."""
        tokens = _tokens(sql)
        for at, token in enumerate(tokens):
            before = [each.word for each in tokens[max(0, at - 2) : at]]
            is_last = at + 1 == len(tokens) or tokens[at + 1].word != "."
            if token.kind in ("word", "quoted") and before[-1:] == ["."] and at > 1:
                if table := self._files.table(f"{tokens[at - 2].unquoted}.{token.unquoted}", path):
                    yield table, token
            elif is_last and before[-1:] in (["from"], ["join"]):
                yield from ((table, token) for table in [self._files.table(token.unquoted, path, owner)] if table)


class _ColumnFinder(_Finder):
    def __init__(self, project: OpenProject, tables: set[str], name: str) -> None:
        super().__init__(project, name)
        self._tables = tables

    def mentions(self) -> Iterator[Mention]:
        files = self._files
        for owner, entry in files.settings():
            yield from self._in_settings(entry, owner)
        for document in files.properties(or_word="fixture"):
            for test in document.get("unit_tests").items():
                yield from self._in_dbt_unit_test(test)
            for entry in document.get("semantic_models").items():
                yield from self._in_semantic_model(entry)
        if files.is_dbt:
            yield from self._in_config_calls()
            for path, text in files.texts(("tests",), ".sql"):
                starts, doubt = self._in_sql(text, "", path)
                spans = ((start, start + len(self._word)) for start in starts if "/generic/" not in path)
                yield from (Mention(path, span, files.dialect_of(""), None, doubt) for span in spans)
            return
        for document in files.documents("tests"):
            for _, test in document.pairs():
                model = files.table(test.get("model").value) or ""
                yield from self._in_rows(test.get("expect"), model)
                for key, rows in test.get("given").pairs():
                    yield from self._in_rows(rows, files.table(key.value, reader=model))
        for path, text in files.texts(("checks",), ".sql"):
            yield from self._in_check_file(path, text)
        for entry in _named_in(project) if (project := files.project_file()) else ():
            written = entry.value.partition("=")[0].rstrip()
            table, _, column = written.rpartition(".")
            if self._is_word(column) and table and files.table(table) in self._tables:
                yield from self._in_scalar(entry, [len(written) - len(column)])

    def _in_check_file(self, path: str, text: str) -> Iterator[Mention]:
        """Yield the mentions in a check of the project's own, which is about each table that uses it."""
        name, nodes = PurePosixPath(path).stem, self._project.nodes
        users = [user for user, node in nodes.items() if any(each.declared.check.name == name for each in node.checks)]
        found = {user: self._in_sql(text, user, path) for user in users or [""]}
        others = [user for user in users if not found[user][0] and nodes[user].column(self._word)]
        shared = f"{others[0]} has this check and a column `{self._word}` too" if others else ""
        for user, (starts, doubt) in found.items():
            for start in starts:
                span = start, start + len(self._word)
                yield Mention(path, span, self._files.dialect_of(user), None, doubt or shared)

    def _in_settings(self, entry: Entry, owner: str) -> Iterator[Mention]:
        for key, value in entry.pairs():
            if key.value in _CHECKS:
                for check in value.items():
                    yield from self._in_check(check, owner, is_name=True)
            elif key.value == "column_types":
                yield from self._in_rows(value, owner)
            elif key.value == "columns" and (value.pairs() or any(each.pairs() for each in value.items())):
                for name, column in value.pairs() or [(each.get("name"), each) for each in value.items()]:
                    # The name may go on with a path of fields.
                    is_own = self._is_word(name.value) or self._is_word(name.value.partition(".")[0])
                    yield from self._in_scalar(name, [0]) if is_own and owner in self._tables else ()
                    yield from self._in_settings(column, owner)
            elif key.value in _WITH_COLUMNS:
                for each in value.items() or [value]:
                    yield from self._in_settings(each, owner) if each.pairs() else self._in_value(each, owner)

    def _in_check(self, entry: Entry, owner: str, *, is_name: bool = False) -> Iterator[Mention]:
        yield from () if is_name else self._in_value(entry, owner)
        for item in entry.items():
            yield from self._in_check(item, owner)
        other = (
            self._files.table(entry.get(*_OTHER_TABLE).value, entry.path, owner)
            if entry.get(*_OTHER_TABLE).value
            else None
        )
        for key, value in entry.pairs():
            if key.value in _OTHER_TABLE:
                table, _, column = value.value.rpartition(".")
                if self._is_word(column) and table and self._files.table(table, reader=owner) in self._tables:
                    yield from self._last_in(value)
            elif key.value in _OF_OTHER_TABLE and entry.get(*_OTHER_TABLE).value:
                yield from self._in_check(value, other or "")
            elif (value.pairs() and not _DATA.fullmatch(key.value)) or not _DATA.search(key.value):
                yield from self._in_check(value, owner)

    def _in_value(self, entry: Entry, owner: str) -> Iterator[Mention]:
        if self._is_word(entry.value):
            yield from self._last_in(entry) if owner in self._tables else ()
        elif self._files.holds_word(entry.value):
            starts, doubt = self._in_sql(entry.value, owner, entry.path)
            yield from self._in_scalar(entry, starts, self._files.dialect_of(owner), doubt)

    def _in_sql(self, sql: str, owner: str, path: str) -> tuple[list[int], str]:
        """Return where a piece of SQL names the column, and why that is in doubt, if it is."""
        named = {table for table, _ in self._tables_in(sql, owner, path)}
        named |= {
            table
            for tag in find_tags(sql)
            if (table := self._files.table(tag.code.strip(), path, owner)) and "(" in tag.code
        }
        if (
            not named
            or re.search(r"\{\{-?\s*(this|model)\b", sql)
            or not re.match(r"(?is)\s*(select|with|insert|update|delete)\b", sql)
        ):
            named.add(owner)
        if named.isdisjoint(self._tables):
            return [], ""
        nodes = self._project.nodes
        others = sorted(table for table in named - self._tables if table in nodes and nodes[table].column(self._word))
        tokens = _tokens(sql)
        starts = [
            token.start + (token.kind == "quoted")
            for token, after in zip(tokens, [*(each.word for each in tokens[1:]), ""], strict=False)
            if token.kind in ("word", "quoted") and self._is_word(token.unquoted) and after not in ("(", ".")
        ]
        return starts, f"{others[0]} has a column `{self._word}` too" if others else ""

    def _in_rows(self, rows: Entry, table: str | None) -> Iterator[Mention]:
        if table not in self._tables:
            return
        for key, _ in (pair for row in rows.items() or [rows] for pair in row.pairs()):
            yield from self._last_in(key) if self._is_word(key.value) else ()
        header = rows.value.strip().partition("\n")[0]
        yield from self._in_scalar(
            rows, range(len(rows.value) if re.match(r"(?i)\s*select\b", header) else len(header) + 1)
        )

    def _in_dbt_unit_test(self, test: Entry) -> Iterator[Mention]:
        files = self._files
        model = files.table(f"ref('{test.get('model').value}')", test.path) or ""
        given = [(each, files.table(each.get("input").value, test.path, model)) for each in test.get("given").items()]
        for entry, table in (*given, (test.get("expect"), model)):
            yield from self._in_rows(entry.get("rows"), table)
            fixture = entry.get("fixture").value if table in self._tables else ""
            for path, text in files.texts(("tests",), f"/{fixture}.csv", f"/{fixture}.sql") if fixture else ():
                end = len(text if path.endswith(".sql") else text.partition("\n")[0])
                yield from (Mention(path, found.span()) for found in files.pattern.finditer(text, 0, end))

    def _in_semantic_model(self, entry: Entry) -> Iterator[Mention]:
        table = self._files.table(entry.get("model").value, entry.path) or ""
        for each in (each for key in ("entities", "dimensions", "measures") for each in entry.get(key).items()):
            yield from self._in_value(each.get("expr"), table)
            if not each.get("expr").value and self._is_word(each.get("name").value) and table in self._tables:
                yield Mention(entry.path, each.get("name").span, doubt="metrics use this name, so give it an `expr`")

    def _in_config_calls(self) -> Iterator[Mention]:
        """Yield the mentions in the strings of each `config(...)`."""
        for model in (model for model in self._files.models() if model.name in self._tables):
            for tag in (tag for tag in find_tags(model.text) if re.match(r"\s*config\s*\(", tag.code)):
                key = ""
                for found in re.compile(rf"(\w+)\s*=|{STRING}(?:\s*:)?").finditer(model.text, tag.start, tag.end):
                    key = found[1] or key
                    if key in _WITH_COLUMNS and not found[1] and not found[0].endswith(":"):
                        starts, doubt = self._in_sql(found[0][1:-1], model.name, model.path)
                        for start in (found.start() + 1 + each for each in starts):
                            yield Mention(model.path, (start, start + len(self._word)), doubt=doubt)


class _TableFinder(_Finder):
    def __init__(self, project: OpenProject, name: str, calls: bool) -> None:
        super().__init__(project, known_as(project, name))
        self._name, self._calls = name, calls

    def mentions(self) -> Iterator[Mention]:
        files = self._files
        kinds = ("models", "snapshots", "seeds", "tests", "macros", "analyses" if files.is_dbt else "checks")
        for path, text in files.texts(kinds, ".sql", ".py", ".yml", ".yaml", ".jinja", ".j2"):
            if self._calls or path not in self._project.compiler.by_path:
                yield from self._in_calls(path, text)
            if path.startswith("checks/"):
                yield from (Mention(path, (start, start + len(self._word))) for start in self._in_sql(text, "", path))
        for owner, entry in files.settings():
            if files.is_dbt and owner == self._name:
                yield from self._last_in(entry.get("name"))
            yield from () if files.is_dbt else self._in_settings(entry, owner)
        for document in files.properties():
            for test in document.get("unit_tests").items():
                yield from self._last_in(test.get("model")) if self._is_word(test.get("model").value) else ()
        for document in () if files.is_dbt else files.documents("tests"):
            for _, test in document.pairs():
                yield from self._in_name(test.get("model"), "")
                for key, _ in test.get("given").pairs():
                    yield from self._in_name(key, files.table(test.get("model").value) or "")
        if project := files.project_file():
            yield from self._in_calls(project.path, project.text)
            yield from self._in_project_file(project)

    def _in_project_file(self, project: Entry) -> Iterator[Mention]:
        rules = (value for _, value in project.get("rules").get("no_tags").pairs())
        for entry in (*_named_in(project), *(each for rule in rules for each in rule.items() or [rule])):
            yield from self._in_name(entry, "")
        model = self._project.nodes[self._name].model
        folders = set(model.path.split("/")[:-1]) if model else set()
        waiting = [project.get(key) for key in ("models", "seeds", "snapshots")]
        for key, value in (pair for entry in waiting for pair in entry.pairs()):
            is_own = self._is_word(key.value) and not any(self._is_word(inner.value) for inner, _ in value.pairs())
            yield from self._last_in(key) if is_own and key.value not in folders else ()
            waiting.append(value)

    def _in_calls(self, path: str, text: str) -> Iterator[Mention]:
        for found in re.finditer(_CALL.format(re.escape(self._word)), text):
            if self._files.table(found[0].replace("''", "'"), path) == self._name:
                yield Mention(path, found.span(1))

    def _in_settings(self, entry: Entry, owner: str, key: str = "") -> Iterator[Mention]:
        if key in _WITH_TABLES:
            yield from self._in_name(entry, owner)
        elif self._files.holds_word(entry.value):
            yield from self._in_scalar(
                entry, self._in_sql(entry.value, owner, entry.path), self._files.dialect_of(owner)
            )
        for item in entry.items():
            yield from self._in_settings(item, owner, key)
        for inner, value in entry.pairs():
            if inner.value not in ("description", "meta", "renamed_from", "values", "export"):
                yield from self._in_settings(value, owner, inner.value)

    def _in_name(self, entry: Entry, owner: str) -> Iterator[Mention]:
        """Yield the mention in a table's name, a column's, or a selector."""
        for found in self._files.pattern.finditer(entry.value):
            written = re.split(r"[+,\s:]", entry.value[: found.end()])[-1]
            if written.count(".") < 2 and self._files.table(written, entry.path, owner) == self._name:
                yield from self._in_scalar(entry, [found.start()])

    def _in_sql(self, sql: str, owner: str, path: str) -> list[int]:
        found = [token for table, token in self._tables_in(sql, owner, path) if table == self._name]
        tokens = _tokens(sql) if found else []
        others = [
            (token, after)
            for before, token, after in zip(
                ["", *(each.word for each in tokens)], tokens, [*tokens[1:], None], strict=False
            )
            if token.kind in ("word", "quoted") and self._is_word(token.unquoted)
            if token not in found and before not in (".", "from", "join")
        ]
        # They qualify its columns, unless an alias or a CTE has the name.
        if all(after and after.word == "." for _, after in others):
            found += [token for token, _ in others]
        return [token.start + (token.kind == "quoted") for token in found]


def _named_in(project: Entry) -> list[Entry]:
    """Return the values of the project's file that name a table or a column: what is exposed, and what is sampled."""
    lists = [exposure.get("reads") for _, exposure in project.get("exposures").pairs()]
    lists += [environment.get("sample") for _, environment in project.get("environments").pairs()]
    return [each for entry in lists for each in entry.items() or [entry]]


def _tokens(sql: str) -> list[Token]:
    blanked = replace_tags(sql, lambda tag: ("0" if tag.opening.startswith("{{") else "").ljust(tag.end - tag.start))
    return [token for token in lex_loosely(blanked) if token.is_code]
