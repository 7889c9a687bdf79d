"""Writes the bodies of a project's functions in the place of their calls, where no function may be created.

That is so for types, unit tests and `show`. A build never does it.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from headwater.compiler.model_sql import Tables, fill
from headwater.graph.graph import Node
from headwater.sql.dialects import dialect_facts
from headwater.sql.text import SqlError, spliced
from headwater.sql.tokens.calls import Call, Parts, calls_of, table_words
from headwater.sql.tokens.function_text import Function, closing_of, top_level
from headwater.sql.tokens.lexer import Token, code_tokens

_GIVEN = "headwater_given"
_PARAMETER = "headwater_parameter_"
_TAKES_A_LAMBDA = re.compile(r"(?:list_|array_)?(?:transform|apply|filter|reduce)|columns")
_SIZE = re.compile(r"\b(numeric|decimal|varchar|varying|timestamp(?:tz)?|time(?:tz)?)\s*\([\d\s,]+\)", re.IGNORECASE)
_OF_MANY_ROWS = re.compile(r"\)\s*over\b|\b(?:count|sum)\s*\(\s*(?:\*|\d*)\s*\)", re.IGNORECASE)
_BARE_NAME = re.compile(r"(?<![\w.:'])[^\W\d]\w*+(?![.('])")
_IN_A_QUERY = ("as", "from", "where", "limit")
_NO_ALIAS = re.compile(
    r"\s*(?:\Z|[,)]|(?:where|group|order|limit|having|qualify|window|union|except|intersect|on|using|join|inner|left"
    r"|right|full|cross|natural)\b)",
    re.IGNORECASE,
)


class NotWrittenOutError(SqlError):
    """A call that the engine takes, and that no SQL in its place can stand for."""


class Inlined(Struct, frozen=True):
    """A function whose body names nothing of the project any more."""

    name: str
    function: Function
    body: str


def inlined_function(node: Node, tables: Tables, called: Mapping[str, Inlined]) -> Inlined:
    """Return a function over these tables. `called` has the functions that it calls, by the names of their nodes."""
    model = node.model
    assert model is not None
    assert model.function is not None
    assert node.statement is not None
    body = model.function.body_in(fill(node.statement, tables), model.sql)
    if dialect_facts(model.dialect).family != "postgres":
        # Once other bodies are written into this one, their columns could not be told from its parameters.
        numbered = {each.name: f"{_PARAMETER}{n}" for n, each in enumerate(model.function.parameters) if each.name}
        body = _with_values(body, code_tokens(body, model.dialect), numbered, names_win=True)
    return Inlined(model.table, model.function, with_bodies(body, node, called))


def with_bodies(sql: str, caller: Node, functions: Mapping[str, Inlined]) -> str:
    """Return a model's SQL with each call of these functions written out."""
    assert caller.model is not None
    dialect = caller.model.dialect
    bound: dict[Parts, Inlined] = {parts: functions[name] for parts, name in caller.bindings if name in functions}
    # From the last on, so that a call's arguments are written out before it is. Its own start does not move.
    for start, is_in_from in reversed([(call.span[0], call.is_in_from) for call in calls_of(sql, dialect, bound)]):
        call = calls_of(sql[start:], dialect, bound)[0]
        written, end = _written_out(bound[call.parts], call, sql[start:], dialect), start + call.end
        if dialect == "postgres" and bound[call.parts].function.gives_rows != is_in_from:
            if not is_in_from:
                message = f"the function {bound[call.parts].name} gives rows, and can be written out only in FROM"
                raise NotWrittenOutError(message, hint="call it in a LATERAL join")
            # Only a call gives FROM a column that is named after its alias.
            written = f"COALESCE({written})" + f" AS {bound[call.parts].name}" * bool(_NO_ALIAS.match(sql, end))
        if bound[call.parts].function.gives_rows and _NO_ALIAS.match(sql, end):
            written += f" AS {bound[call.parts].name}"
        is_joined = bound[call.parts].function.gives_rows and re.search(r"(,|\bjoin)\s*\Z", sql[:start][-99:], re.I)
        sql = f"{sql[:start]}{'LATERAL ' * bool(is_joined and dialect == 'postgres')}{written}{sql[end:]}"
    return sql


def _written_out(inlined: Inlined, call: Call, sql: str, dialect: str) -> str:
    values = _arguments(inlined, call, sql, dialect)
    if dialect != "duckdb" and inlined.body != "NULL" and any(map(_is_of_many_rows, values.values())):
        inlined = _as_expression(inlined, dialect)
    function, body = inlined.function, inlined.body
    tokens = code_tokens(body, dialect)
    # In a query of the body, a column of its own tables could be taken for one that an argument names.
    apart = _kept_apart(inlined, values, dialect) if any(token.word == "from" for token in tokens) else {}
    reads_tables, given = bool(apart), ", ".join(f"{values[name]} AS {alias}" for name, alias in apart.items())
    values |= {name: f"{_GIVEN}.{alias}" for name, alias in apart.items()}
    if dialect_facts(dialect).family == "postgres":
        body = _with_values(body, tokens, values, names_win=not reads_tables)
    else:
        body = re.sub(rf"{_PARAMETER}(\d+)", lambda found: list(values.values())[int(found[1])], body)
    if not function.gives_rows:
        if dialect == "postgres" and function.is_traced and not function.is_expression and body != "NULL":
            body = f"SELECT * FROM ({body}\n) AS headwater_body LIMIT 1"
        body = f"CAST(({body}\n) AS {_as_cast(function.returns, dialect)})" if function.returns else f"({body}\n)"
        if values and function.says(r"strict|returns\s+null\s+on\s+null"):
            present = " AND ".join(f"{value} IS DISTINCT FROM NULL" for value in values.values())
            body = f"CASE WHEN {present} THEN {body} END"
        return f"(SELECT {body} FROM (SELECT {given}) AS {_GIVEN})" if reads_tables else body
    if function.columns:
        casts = ", ".join(
            f"CAST({each.name} AS {_as_cast(each.type, dialect)}) AS {each.name}" for each in function.columns
        )
        body = f"SELECT {casts} FROM ({body}\n) AS headwater_body({', '.join(each.name for each in function.columns)})"
    if reads_tables:
        return f"(SELECT headwater_rows.* FROM (SELECT {given}) AS {_GIVEN}, LATERAL ({body}\n) AS headwater_rows)"
    return f"({body}\n)"


def _kept_apart(inlined: Inlined, values: Mapping[str, str], dialect: str) -> dict[str, str]:
    """Return the parameters whose values are computed outside the body's query, each with its name there."""
    if dialect != "duckdb":
        return {name: name for name in values}
    if inlined.function.gives_rows:
        return {}  # DuckDB itself pastes these as they are.
    if not any(map(_is_of_many_rows, values.values())):
        # DuckDB would take a parameter's name for a column in a later argument.
        return {name: f"{_GIVEN}_{number}" for number, name in enumerate(values, 1)}
    if any(_BARE_NAME.search(value) for value in values.values() if not _is_of_many_rows(value)):
        raise _needs_one_row(inlined)
    return {}


def _needs_one_row(inlined: Inlined) -> NotWrittenOutError:
    message = f"the function {inlined.name} holds a query, and cannot be written out for a window or a count"
    return NotWrittenOutError(message, hint="compute that argument in a CTE")


def _is_of_many_rows(value: str) -> bool:
    """Tell whether a value has a window, or an aggregate of no column. In a subquery, those would see one row."""
    before, *found = _OF_MANY_ROWS.split(value)
    is_in_subquery = False
    for query in re.finditer(r"\(\s*(?:select|with)\b", before, re.IGNORECASE):
        rest = before[query.start() :]
        is_in_subquery |= min(accumulate((each == "(") - (each == ")") for each in rest)) > 0
    return bool(found) and not is_in_subquery


def _as_expression(inlined: Inlined, dialect: str) -> Inlined:
    """Return a function whose body is in no subquery. Raise if it needs one."""
    tokens = code_tokens(inlined.body, dialect)[not inlined.function.is_expression :]
    has_clauses = any(tokens[at].word in _IN_A_QUERY for at in top_level(tokens))
    if has_clauses or any(token.word == "select" for token in tokens):
        raise _needs_one_row(inlined)
    return Inlined(inlined.name, replace(inlined.function, is_expression=True), inlined.body[tokens[0].start :])


def _as_cast(type_: str, dialect: str) -> str:
    """Return a declared type as it acts on values. Postgres drops the size from a function's types."""
    return _SIZE.sub(r"\1", type_) if dialect == "postgres" else type_


def _arguments(inlined: Inlined, call: Call, sql: str, dialect: str) -> dict[str, str]:
    """Return each parameter's value, in order. One without a name gets one from its number."""
    parameters = inlined.function.parameters
    names = [each.name or f"{_GIVEN}_{number}" for number, each in enumerate(parameters, 1)]
    given = {}
    for position, tokens in enumerate(call.arguments):
        named = re.match(r"(\w+)\s*(?::=|=>)", text := sql[tokens[0].start : tokens[-1].end])
        given[named[1].lower() if named else "".join(names[position : position + 1])] = text[
            named.end() if named else 0 :
        ]
    values = {name: given.pop(name, each.default) for name, each in zip(names, parameters, strict=True)}
    if given or not all(values.values()):
        raise SqlError(
            f"the function {inlined.name} takes ({', '.join(each.name or each.type for each in parameters)})"
        )
    types = {name: each.type for name, each in zip(names, parameters, strict=True) if "any" not in each.type.lower()}
    return {
        name: f"CAST({value} AS {_as_cast(types[name], dialect)})" if types.get(name) else f"({value})"
        for name, value in values.items()
    }


def _with_values(body: str, tokens: list[Token], values: Mapping[str, str], *, names_win: bool) -> str:
    """Replace the parameters in a body. Unless `names_win` over columns, only `$1` and the like are replaced."""
    edits, ordered = [], list(values.values())
    starts = {token.start: index for index, token in enumerate(tokens) if token.kind != "string"}
    tables = table_words(tokens)
    own, table_names = _lambda_variables(tokens) | {t.start for t in tables}, {t.unquoted.lower() for t in tables}
    for found in re.finditer(r"\$(\d+)|[\w\"`]+", body):
        if (index := starts.get(found.start())) is None:
            continue
        after = body[found.end() :].lstrip()
        before = tokens[index - 1].word if index else ""
        is_key = before in ("{", ",", "select") and after.startswith(":") and not after.startswith("::")
        is_label = is_key or before in (".", "as") or after.startswith(("(", ":=", "=>")) or found.start() in own
        is_label |= after.startswith(".") and tokens[index].unquoted.lower() in table_names
        value = values.get(tokens[index].unquoted.lower()) if names_win and not is_label else None
        if value := "".join(ordered[int(found[1]) - 1 : int(found[1])]) if found[1] else value:
            edits.append((found.span(), value))
    return spliced(body, edits)


def _lambda_variables(tokens: list[Token]) -> set[int]:
    """Return the starts of the tokens that are a variable of a lambda or of a list comprehension, and no parameter."""
    own = set()
    for opening in (index for index, token in enumerate(tokens) if token.word in ("(", "[")):
        inner = tokens[opening + 1 : closing_of(tokens, opening)]
        *_, before, called = "", "", *(token.word for token in tokens[max(0, opening - 2) : opening])
        names: list[Token] = []
        scope: list[Token] = []
        if tokens[opening].word == "[" and (first := _first(inner, 0, "for")) < len(inner):
            last = _first(inner, first, "in")
            names, scope = inner[first + 1 : last], [*inner[:last], *inner[_first(inner, last, "if") :]]
        elif _TAKES_A_LAMBDA.fullmatch(called) and before != ")":  # Not the FILTER of an aggregate.
            # An arrow in the list before the lambda reads JSON.
            first = 0 if before == "." or called == "columns" else _first(inner, 0, ",") + 1
            if (last := _first(inner, first, "-", ":")) < len(inner):
                names, scope = inner[first:last], inner[first : _first(inner, last, ",")]
        declared = {token.unquoted.lower() for token in names}
        own |= {token.start for token in scope if token.unquoted.lower() in declared}
    return own


def _first(tokens: list[Token], start: int, *words: str) -> int:
    """Return the index of the first of these words from `start` on that is in no brackets, or else the end."""
    return next((index for index in top_level(tokens) if index >= start and tokens[index].word in words), len(tokens))
