"""A model whose file says `CREATE FUNCTION` or `CREATE MACRO`."""

from __future__ import annotations

from msgspec.structs import replace

from headwater.digests import digest
from headwater.errors import Position, error
from headwater.project.model import Model
from headwater.project.model_files.bare_query import Created
from headwater.project.model_files.frontmatter import blank
from headwater.project.settings.defaults import Layer
from headwater.sql.tokens.function_text import Function, created_function
from headwater.sql.tokens.lexer import Token, code_tokens

_SETTINGS = frozenset(
    {"name", "schema", "database", "connection", "enabled", "template", "description", "owner", "tags", "meta"}
    | {"columns", "depends_on", "parse", "dialect"}
)


def as_function(model: Model) -> tuple[Model, Created] | None:
    """Return the model with all but its function's body blanked, if it creates one. An expression gets a SELECT."""
    if not (created := created_function(model.sql, model.dialect)):
        return None
    function, sql = created.function, model.sql
    start, end = function.body
    before = blank(sql[:start])
    if function.is_expression:
        before = before[: created.start] + "select" + before[created.start + len("select") :]
    # Its parameters and options are no part of its lineage.
    body = sql[start:end]
    if model.dialect == "postgres" and function.language in ("sql", "plpgsql"):
        body = _without_own_name(body, created.name[-1], function)
    tokens = code_tokens(body, model.dialect) if function.language in ("sql", "plpgsql") else [Token("string", body, 0)]
    tokens += code_tokens(function.before + function.after, model.dialect)
    texts = [token.word or token.text for token in tokens]
    model = replace(model, sql=before + body + blank(sql[end:]), function=function, file_digest=digest(texts))
    return model, Created(created.name, "function", created.span)


def _without_own_name(body: str, name: str, function: Function) -> str:
    """Write `$1` for a parameter that the function's name qualifies, since it is stored under another."""
    tokens = code_tokens(body, "postgres")
    words = [token.unquoted.lower() if token.kind != "string" else "" for token in tokens]
    numbers = {each.name: f"${number}" for number, each in enumerate(function.parameters, 1) if each.name}
    places = [index for index, word in enumerate(words) if word == name.lower()]
    # Anywhere else, the name may be a table's or an alias.
    if all(words[index + 1 : index + 2] == ["."] for index in places):
        for index in (each for each in places if "".join(words[each + 2 : each + 3]) in numbers):
            start, end = tokens[index].start, tokens[index + 2].end
            body = body[:start] + numbers[words[index + 2]].ljust(end - start) + body[end:]
    return body


def function_layers(model: Model, layers: list[Layer]) -> list[Layer]:
    """Return the layers without what folders say of their tables. Raise if the file itself says such a thing."""
    *defaults, stated, own = layers
    for key in own.keys() - _SETTINGS:
        raise error(f"`{key}` is not for a function", own[key].node.key_position, "remove it")
    if model.run_values or model.asking:
        hint = "pass that value to it as an argument"
        raise error("a function's template cannot use what only a run knows", Position(model.path), hint)
    return [*({key: given for key, given in layer.items() if key in _SETTINGS} for layer in defaults), stated, own]
