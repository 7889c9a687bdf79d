"""What can be typed at a place in a model: a column, a table, a CTE, a macro or a key of the frontmatter."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice
from typing import Any, Literal

from msgspec import Struct

from headwater.editing.identifiers import written
from headwater.editing.macros import macros_of
from headwater.editing.project import OpenProject
from headwater.editing.scopes import Scopes
from headwater.project.model import Model
from headwater.project.settings.json_schemas import json_schema
from headwater.sql.template_tags import STRING, Tag, scan_tags
from headwater.sql.tokens.lexer import lex

Kind = Literal["column", "table", "cte", "macro", "key", "value"]
Schema = dict[str, Any]

_MOST_TABLES = 300
_QUALIFIED = re.compile(r"""((?:(?:[\w$]+|"[^"\n]*"|`[^`\n]*`)\.)*)([\w$]*)$""")
_TABLE_CALL = re.compile(r"""\b(ref|source)\s*\(\s*(?:['"]([^'"]*)['"]\s*,\s*)?['"]([\w.]*)$""")
_YAML_KEY = re.compile(r"( *)((?:- +)*)(?:([\w.]+):(?: +|$))?")
_NAME_COLUMNS = frozenset({"primary_key", "key", "partition_by", "cluster_by", "time_column", "column", "columns"})
_NAMES_OF_A_RUN = ("this", "var", "env_var", "is_incremental")


class Completion(Struct, frozen=True):
    label: str
    kind: Kind
    detail: str = ""
    text: str = ""
    """What to insert, with quotes if it needs them."""


class Completions(Struct, frozen=True):
    """Each item replaces the text from `start` to `end`."""

    start: int
    end: int
    items: tuple[Completion, ...] = ()
    is_whole: bool = True
    """False if there were too many, so that more letters may bring others."""


def complete(project: OpenProject, path: str, text: str, offset: int) -> Completions:
    """Return what fits at an offset. It compiles nothing, and asks no warehouse."""
    offset = max(0, min(offset, len(text)))
    if project.loaded is None or not path.lower().endswith(".sql"):
        return Completions(offset, offset)
    node, config = project.node_at(path), project.config
    dialect = config.dialect or config.connection.dialect
    model = node.model if node and node.model else Model(schema="", table="", path=path, dialect=dialect)
    opening = re.match(r"\s*/\*---", text)
    if (
        opening
        and not config.is_dbt_project
        and opening.end() <= offset <= text.find("---*/", opening.end()) % (len(text) + 1)
    ):
        columns = [column.name for column in node.columns if column.name != "*"] if node else []
        return _in_frontmatter(text[opening.end() : offset], offset, columns)
    tags = scan_tags(text) if model.template else ()
    if tag := next((each for each in tags if each.start < offset < each.end + (not each.closing)), None):
        return _in_tag(project, tag, text[tag.start : offset], offset)
    return _in_sql(project, model, Scopes(project, model, text), offset)


def _completions(typed: str, offset: int, items: Iterable[Completion], most: int | None = None) -> Completions:
    """With `most`, keep only so many of those that hold what is typed."""
    if most:
        items = islice((item for item in items if typed.lower() in item.label.lower()), most)
    found = {item.label: Completion(item.label, item.kind, item.detail, item.text or item.label) for item in items}
    return Completions(offset - len(typed), offset, tuple(found.values()), is_whole=not most)


def _in_sql(project: OpenProject, model: Model, scopes: Scopes, offset: int) -> Completions:
    for token in lex(scopes.sql, model.dialect):
        is_open = token.kind == "unclosed" or (token.kind == "comment" and not token.text.startswith("/*"))
        if token.kind in ("comment", "string", "unclosed") and token.start < offset < token.end + is_open:
            return Completions(offset, offset)
    found = _QUALIFIED.search(scopes.sql, max(0, offset - 300), offset)
    assert found is not None
    qualifier, typed = found[1].removesuffix("."), found[2]
    if _is_table_next([token.word for token in scopes.tokens if token.end <= found.start()]):
        ctes = (Completion(name, "cte", "CTE", written(name, model.dialect)) for name in scopes.ctes_at(offset))
        items = [*(() if qualifier else ctes), *_tables(project, model, qualifier, typed)]
        return _completions(typed, offset, items, _MOST_TABLES)
    relations = scopes.relations_at(offset)
    if qualifier:
        name = qualifier.rpartition(".")[2].strip('"`').lower()
        relations = [relation for relation in relations if relation.name.lower() == name][:1]
    columns: dict[str, Completion] = {}
    for relation in relations:
        for name, type_ in relation.columns.items():
            detail = " in ".join(filter(None, (type_, relation.name)))
            columns.setdefault(name, Completion(name, "column", detail, written(name, model.dialect)))
    named = (name for names in project.compiler.names.functions.values() for name in names)
    functions = [
        Completion(name.removeprefix(f"{qualifier}."), "macro", "function")
        for name in (named if not (qualifier and relations) else ())
        if name != model.name and (not qualifier or name.startswith(f"{qualifier}."))
    ]
    return _completions(typed, offset, [*columns.values(), *functions])


def _is_table_next(words: list[str]) -> bool:
    """Tell whether these words end where a FROM takes a table."""
    if words[-1:] not in (["from"], ["join"], [","]) or words[-2:] == ["distinct", "from"]:
        return False
    depth, has_from = 0, False
    for word in reversed(words):
        depth += (word == ")") - (word == "(")
        if depth < 0:
            # As in `extract(day from ...)`, unless the bracket starts with FROM.
            return False
        if not depth and word in ("select", "where", "by", "having", "qualify", "with"):
            return has_from
        has_from |= not depth and word in ("from", "join")
    return has_from


def _tables(project: OpenProject, model: Model, schema: str, typed: str) -> Iterator[Completion]:
    start, typed = f"{schema.lower()}." if schema else "", typed.lower()
    if project.config.is_dbt_project and not schema:
        for call, name in _dbt_calls(project):
            if typed in name.lower():
                yield Completion(name, "table", call.partition("(")[0], f"{{{{ {call} }}}}")
        return
    nodes = chain(project.nodes.values(), project.unused_tables.values())
    fitting = (
        node for node in nodes if node.name.lower().startswith(start) and typed in node.name[len(start) :].lower()
    )
    for node in islice((node for node in fitting if node.name != model.name), _MOST_TABLES):
        parts = node.name[len(start) :].split(".")
        text = ".".join(written(part, model.dialect) for part in parts)
        yield Completion(".".join(parts), "table", node.materialized, text)


def _dbt_calls(project: OpenProject) -> Iterator[tuple[str, str]]:
    """Yield the call that names each table of a dbt project, and the name alone."""
    for node in project.config.dbt.loader(project.config).reading.nodes:
        if node.kind == "source":
            yield f"source('{node.fqn[-2]}', '{node.name}')", f"{node.fqn[-2]}.{node.name}"
        elif node.kind != "test" and node.table.is_enabled:
            yield f"ref('{node.name}')", node.name


def _in_tag(project: OpenProject, tag: Tag, before: str, offset: int) -> Completions:
    if tag.is_comment or tag.is_raw:
        return Completions(offset, offset)
    if call := _TABLE_CALL.search(before):
        names = (Completion(name, "table") for name in _names_for(project, call[1], call[2]))
        return _completions(call[3], offset, names, _MOST_TABLES)
    if re.search(r"""['"]""", re.sub(STRING, "", before)):
        return Completions(offset, offset)
    typed = re.split(r"[^\w.]", before)[-1]
    own = ("ref", "source", "config") if project.config.dbt else ()
    macros = (Completion(name, "macro", macro.signature) for name, macro in macros_of(project.config).items())
    return _completions(typed, offset, [*macros, *(Completion(name, "macro") for name in (*own, *_NAMES_OF_A_RUN))])


def _names_for(project: OpenProject, function: str, first: str | None) -> Iterable[str]:
    if not project.config.is_dbt_project:
        return (
            name.rpartition(".")[2] for name, node in project.nodes.items() if bool(node.model) == (function == "ref")
        )
    names = [name for call, name in _dbt_calls(project) if call.startswith(function)]
    if function == "ref":
        return names
    pairs = [name.partition(".")[::2] for name in names]
    return [table for source, table in pairs if source == first] if first else [source for source, _ in pairs]


def _in_frontmatter(before: str, offset: int, columns: list[str]) -> Completions:
    *above, line = before.split("\n")
    typed = re.split(r"[^\w]", line)[-1]
    keys, is_value = _keys_around(above, line[: len(line) - len(typed)])
    schemas = [_model_schema()]
    for key in keys:
        schemas = [found for each in _choices(schemas) if (found := _under(each, key))]
    if "#" in line or "description" in keys or "'" in line or '"' in line:
        return Completions(offset, offset)
    choices = list(_choices(schemas))
    items = [
        Completion(str(each), "value") for schema in choices for each in schema.get("enum", ()) if isinstance(each, str)
    ]
    items += [
        Completion(each, "value") for each in ("true", "false") if any(s.get("type") == "boolean" for s in choices)
    ]
    if keys and keys[-1] in _NAME_COLUMNS:
        items += [Completion(name, "column") for name in columns]
    for schema in () if is_value else choices:
        described = schema.get("properties", {}).items()
        items += [Completion(key, "key", each.get("description", ""), f"{key}: ") for key, each in described]
    return _completions(typed, offset, items)


def _keys_around(above: list[str], line: str) -> tuple[list[str], bool]:
    """Return the keys that lead to the end of a line of YAML, and whether only a value can follow there."""
    head = _YAML_KEY.match(line)
    assert head is not None
    keys: list[str] = []
    indent = len(head[1]) + bool(head[2])
    for earlier in reversed(above):
        found = _YAML_KEY.match(earlier)
        if found and found[3] and len(found[1] + found[2]) < indent:
            keys.insert(0, found[3])
            indent = len(found[1]) + bool(found[2])
    opened: list[str | None] = [head[3]]
    is_value = bool(head[3])
    for key, sign in re.findall(r"([\w.]+):|([][{},])", line[head.end() :]):
        if sign in ("{", "["):
            opened.append(None)
        elif sign in ("}", "]"):
            opened = opened[:-1] or [None]
        else:
            opened[-1] = key or (None if opened[1:] else opened[-1])
        is_value = bool(key) or sign == "[" or (sign == "," and not opened[1:])
    return [*keys, *filter(None, opened)], is_value


def _choices(schemas: Iterable[Schema]) -> Iterator[Schema]:
    """Yield each form that a value can have, and those of a list's items."""
    for schema in schemas:
        yield schema
        items = [schema["items"]] if isinstance(schema.get("items"), dict) else []
        yield from _choices([*schema.get("anyOf", ()), *schema.get("oneOf", ()), *items])


def _under(schema: Schema, key: str) -> Schema | None:
    found = schema.get("properties", {}).get(key) or schema.get("additionalProperties")
    return found if isinstance(found, dict) else None


@cache
def _model_schema() -> Schema:
    return json_schema("model")
