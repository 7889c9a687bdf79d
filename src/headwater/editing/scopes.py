"""Finds the tables and columns that are in reach at a place in a model's text, which need not parse.

Only the FROMs around the place are read from tokens. The columns of a CTE or a subquery come from the resolver, which
gets just that piece of the text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from headwater.compiler.names import UnknownTableError
from headwater.editing.project import OpenProject
from headwater.graph.graph import Node
from headwater.lineage.values import TableSchema
from headwater.project.dbt.reading.calls import call_in
from headwater.project.model import Model
from headwater.sql.dialects import words
from headwater.sql.template_tags import Tag, replace_tags
from headwater.sql.text import SqlError
from headwater.sql.tokens.ctes import Cte, closing_brackets, ctes_in_scope, find_ctes, query_of_cte, with_ctes
from headwater.sql.tokens.lexer import Token, code_tokens

_AFTER_FROM = words("where group having qualify window order limit offset fetch select union intersect except")
_NO_ALIAS = _AFTER_FROM | words(
    "on using join inner left right full cross natural lateral asof positional semi anti pivot unpivot tablesample"
)
_NEXT_QUERY = words("union intersect except minus ;")
_TAG = "_t"
"""Starts the word that stands for a tag which names a table."""

Columns = dict[str, str]
"""Each with its type, or with nothing."""


class Relation(Struct, frozen=True):
    """An item of a FROM."""

    name: str
    """What qualifies its columns."""
    columns: Columns


class Scopes:
    """One text of a model, with its template's tags masked so that all else keeps its offsets."""

    def __init__(self, project: OpenProject, model: Model, text: str) -> None:
        self._project, self._model = project, model
        self._tagged: dict[str, str] = {}
        self._guessed: list[int] = []
        """Where the tags are whose text is not known."""
        self.sql = replace_tags(text, self._masked) if model.template else text
        self.tokens = code_tokens(self.sql, model.dialect)
        self._closing = closing_brackets(self.tokens)
        self._ctes = find_ctes(self.tokens)

    def ctes_at(self, offset: int) -> list[str]:
        return [cte.name.unquoted for cte in ctes_in_scope(self._ctes, offset)]

    def relations_at(self, offset: int) -> list[Relation]:
        """Return the items of the FROM that the place belongs to, and then those of the queries around it."""
        tokens, at = self.tokens, sum(token.end <= offset for token in self.tokens)
        bodies = {cte.body[0] for cte in self._ctes}
        found: list[Relation] = []
        around = sorted(((start, end) for start, end in self._closing.items() if start < at <= end), reverse=True)
        for start, end in (*around, (-1, len(tokens))):
            own = list(self._outermost(start + 1, end))
            first = max((index for index in own if index < at and tokens[index].word in _NEXT_QUERY), default=-1)
            last = min((index for index in own if index >= at and tokens[index].word in _NEXT_QUERY), default=end)
            found += self._from_items([index for index in own if first < index < last])
            if start >= 0 and tokens[start].start in bodies:
                break
        return found

    def table(self, parts: tuple[str, ...]) -> Node | None:
        """Return the node that a name in the text means."""
        project = self._project
        with suppress(UnknownTableError):
            name = self._tagged.get(parts[0]) or project.compiler.names.known(parts, self._model)
            return project.nodes.get(name or "") or project.unused_tables.get((name or "").lower())
        return None

    def _masked(self, tag: Tag) -> str:
        length, word = tag.end - tag.start, ""
        if tag.opening.startswith("{{") and not re.match(r"\s*config\s*\(", tag.code):
            if name := table_of_tag(self._project, self._model, tag.code):
                self._tagged[word := f"{_TAG}{len(self._tagged)}"] = name
            else:
                word = "_x"
                self._guessed.append(tag.start)
        elif tag.keyword:
            self._guessed.append(tag.start)
        return word.ljust(length)[:length]

    def _outermost(self, start: int, end: int) -> Iterator[int]:
        """Yield the tokens of a stretch that are in no further bracket, with each opening bracket."""
        while start < end:
            yield start
            start = self._closing.get(start, start) + 1

    def _from_items(self, indexes: list[int]) -> Iterator[Relation]:
        is_inside, spelled = False, [self.tokens[index].word for index in indexes]
        for place, word in enumerate(spelled):
            starts = word == "from" and spelled[place - 1 : place] != ["distinct"]
            is_inside = starts or (is_inside and word not in _AFTER_FROM)
            if is_inside and word in ("from", "join", ",") and (item := self._item(indexes[place + 1 : place + 10])):
                yield item

    def _item(self, indexes: list[int]) -> Relation | None:
        indexes = indexes[1:] if indexes and self.tokens[indexes[0]].word == "lateral" else indexes
        tokens, parts = [self.tokens[index] for index in indexes], []
        if tokens and tokens[0].word == "(":
            end = self.tokens[min(self._closing[indexes[0]], len(self.tokens) - 1)].end
            query = f"SELECT * FROM {self.sql[tokens[0].start : end]} AS t"
            columns, rest = (
                self._traced(with_ctes(self.sql, ctes_in_scope(self._ctes, tokens[0].start), query)),
                tokens[1:],
            )
        else:
            rest = tokens
            while rest and _is_name(rest[0]):
                parts += rest[0].unquoted.split(".") if rest[0].text[0] == "`" else [rest[0].word or rest[0].unquoted]
                has_more = rest[1:] and rest[1].word == "."
                rest = rest[2:] if has_more else rest[1:]
                if not has_more:
                    break
            if not parts:
                return None
            columns = self._columns_of(tuple(parts), tokens[0].start)
        rest = rest[1:] if rest and rest[0].word == "as" else rest
        own = self._tagged.get(parts[-1], parts[-1]).rpartition(".")[2] if parts else ""
        return Relation(rest[0].unquoted if rest and _is_name(rest[0]) else own, columns)

    def _columns_of(self, parts: tuple[str, ...], offset: int) -> Columns:
        if len(parts) == 1 and (cte := _named(ctes_in_scope(self._ctes, offset), parts[0])):
            return self._of_cte(cte)
        node = self.table(parts)
        return {each.name: node.type_of(each) or "" for each in node.columns if each.name != "*"} if node else {}

    def _of_cte(self, cte: Cte) -> Columns:
        """Return a CTE's columns. If a macro writes part of it, they are those of the last rendering."""
        is_plain = not any(cte.start < start < cte.body[1] for start in self._guessed)
        own = self._traced(query_of_cte(self.sql, self._ctes, cte))
        # An earlier CTE may be the one that does not parse.
        own = own or self._traced(with_ctes(self.sql, [], f"SELECT * FROM {self.sql[slice(*cte.body)]} AS t"))
        if own and is_plain:
            return own
        ctes = find_ctes(code_tokens(self._model.sql, self._model.dialect))
        rendered = _named(ctes, cte.name.unquoted)
        own = {name: type_ for name, type_ in own.items() if name != "_x"}
        return (self._traced(query_of_cte(self._model.sql, ctes, rendered)) if rendered else {}) | own

    def _traced(self, sql: str) -> Columns:
        from headwater.lineage.query import trace_query
        from headwater.sql.parsing.parser import parse

        def schema(parts: tuple[str, ...]) -> TableSchema | None:
            if (node := self.table(parts)) is None:
                return None
            known = [column for column in node.columns if column.name != "*"]
            names, types = tuple(each.name for each in known), tuple(map(node.type_of, known))
            return TableSchema(node.name, names, types, len(known) == len(node.columns))

        try:
            traced = trace_query(parse(sql, self._model.dialect)[0], sql, self._model.dialect, schema)
        except SqlError:
            return {}
        return {column.name: column.type or "" for column in traced.columns if column.name != "*"}


def table_of_tag(project: OpenProject, model: Model, code: str) -> str | None:
    """Return the node that a tag names, if it is `this` or a plain call of `ref` or `source`."""
    config = project.config
    if code.strip() == "this":
        return model.name
    if (call := call_in(code)) is None:
        return None
    if config.is_dbt_project:
        reading = config.dbt.loader(config).reading
        table = reading.find(call, reading.package_of(model.path).name)
        return project.compiler.names.known(tuple(table.name.split(".")), model) if table else None
    parts = call.split(":")[1:3]
    with suppress(UnknownTableError):
        return project.compiler.names.known(tuple(".".join(filter(None, parts)).split(".")), model)
    return None


def _named(ctes: list[Cte], name: str) -> Cte | None:
    return next((cte for cte in reversed(ctes) if cte.name.unquoted.lower() == name.lower()), None)


def _is_name(token: Token) -> bool:
    return token.kind == "quoted" or (token.kind == "word" and token.word not in _NO_ALIAS and token.word != "from")
