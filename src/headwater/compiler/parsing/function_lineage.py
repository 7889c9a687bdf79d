"""Lineage through the project's own functions.

A function is traced as a table, over the tables that its body reads. A call then depends on its arguments and on that
table, so the resolver needs to know nothing of functions.
"""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace
from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from headwater.lineage.resolve.functions import AGGREGATE_NAMES, SET_RETURNING, SET_RETURNING_NAMES, name_of
from headwater.lineage.values import QueryTrace, TableSchema
from headwater.sql.parsing.parser import parse_tokens, tokenize
from headwater.sql.text import SqlError
from headwater.sql.tokens.calls import Call
from headwater.sql.tokens.function_text import VALUE, Function

_CALLED = "headwater_call"


def parsed_with_calls(sql: str, dialect: str, calls: list[Call]) -> tuple[exp.Expr, list[tuple[exp.Expr, Call]]]:
    """Return a query's tree, and the node of each call in it. None is taken for a built-in function of its name."""
    by_start = {call.span[0]: call for call in calls}

    def renamed(tokens: list[Token]) -> list[Token]:
        result, end = [], 0
        for token in tokens:
            if call := by_start.get(token.start):
                end = call.span[1]
                result.append(Token(TokenType.VAR, _CALLED, token.line, token.col, token.start, end - 1))
            elif token.start >= end:
                result.append(token)
        return result

    [tree] = parse_tokens(renamed(tokenize(sql, 0, dialect)[0]), sql, dialect)
    called = (each for each in tree.find_all(exp.Anonymous) if each.name == _CALLED)
    return tree, [(node, by_start[node.meta["start"]]) for node in called]


def tree_with_calls(
    sql: str, dialect: str, calls: list[Call], schemas: Mapping[tuple[str, ...], TableSchema]
) -> exp.Expr:
    """Return a query's tree in which each call reads its function as a table. It is fit only for tracing."""
    tree, called = parsed_with_calls(sql, dialect, calls)
    for node, call in reversed(called):
        table = exp.Table(**dict(zip(("this", "db", "catalog"), map(_name, reversed(call.parts)), strict=False)))
        schema = schemas[call.parts]
        if call.alias and isinstance(node.parent, exp.Table | exp.Lateral) and not node.parent.alias:
            node.parent.set("alias", exp.TableAlias(this=exp.parse_identifier(call.alias.text[len(" AS ") :], dialect)))
        if isinstance(node.parent, exp.Table | exp.Lateral) and schema.complete and schema.columns != (VALUE,):
            _as_table(node.parent, node, table, schema)
        else:
            names = schema.columns if schema.complete else (VALUE,)
            read = exp.Select(expressions=[_call([exp.Column(this=_name(name)) for name in names])])
            node.append("expressions", exp.Subquery(this=read.from_(table, copy=False)))
    return tree


def _as_table(source: exp.Expr, call: exp.Expr, table: exp.Table, schema: TableSchema) -> None:
    """Put a query in the place of a call in FROM. Its rows and each of its columns may depend on every argument."""
    items = [
        exp.Alias(this=_call([exp.Column(this=_name(name), table=_name(_CALLED)), call.copy()]), alias=_name(name))
        for name in schema.columns
    ]
    if source.args.get("ordinality"):
        # A row's number follows the order that the body gives.
        items.append(exp.Alias(this=_call([item.this.copy() for item in items]), alias=_name("ordinality")))
    table.set("alias", exp.TableAlias(this=_name(_CALLED)))
    query = exp.Select(expressions=items, where=exp.Where(this=call.copy())).from_(table, copy=False)
    source.replace(exp.Lateral(this=exp.Subquery(this=query), alias=source.args.get("alias")))


def require_names(tree: exp.Expr, calls: list[Call]) -> None:
    """Refuse an output column that an engine would name after the stored function, whose name changes."""
    for item in _output_items(tree):
        called = (each for each in item.find_all(exp.Anonymous) if each.name == _CALLED)
        if not isinstance(item, exp.Alias) and not item.is_star and (first := next(called, None)):
            span = next(call.span for call in calls if call.span[0] == first.meta["start"])
            raise SqlError(
                "a column that calls one of the project's functions needs a name", span, "give it one with AS"
            )


def _output_items(query: exp.Expr) -> list[exp.Expr]:
    """Return a query's select list, with those of the subqueries and CTEs that a `*` in it may stand for."""
    items = list(query.selects) if isinstance(query, exp.Query) else []
    if any(item.is_star for item in items):
        tables = (each for each in query.find_all(exp.CTE, exp.Subquery) if not each.alias_column_names)
        named = (each for each in tables if isinstance(each.parent, exp.With | exp.From | exp.Join))
        items += [item for each in named if isinstance(each.this, exp.Query) for item in each.this.selects]
    return items


def with_parameters(tree: exp.Expr, function: Function, name: str) -> exp.Expr:
    """Return a function's body inside a query that gives its parameters, which come from no table."""
    body = tree.copy()
    if isinstance(body, exp.Select) and not function.gives_rows and len(body.expressions) == 1:
        body.set("expressions", [exp.Alias(this=body.expressions[0].unalias(), alias=_name(VALUE))])
    items = [
        exp.Alias(this=exp.Null(), alias=exp.to_identifier(each.name)) for each in function.parameters if each.name
    ]
    if not items:
        return body
    given = exp.Subquery(this=exp.Select(expressions=items), alias=exp.TableAlias(this=exp.to_identifier(name)))
    result = exp.Lateral(this=exp.Subquery(this=body), alias=exp.TableAlias(this=_name(_CALLED)))
    everything = exp.Column(this=exp.Star(), table=_name(_CALLED))
    return exp.Select(expressions=[everything], joins=[exp.Join(this=result)]).from_(given, copy=False)


def as_declared(trace: QueryTrace, function: Function) -> QueryTrace:
    """Give a function's columns the names in its RETURNS TABLE."""
    if len(function.columns) != len(trace.columns) or any(column.name == "*" for column in trace.columns):
        return trace
    pairs = zip(trace.columns, function.columns, strict=True)
    return replace(trace, columns=tuple(replace(column, name=each.name, spelled="") for column, each in pairs))


def changes_rows(function: Function, tree: exp.Expr | None, dialect: str) -> bool:
    """Tell whether a call in a select list may do more than compute a value from its own row."""
    if dialect == "postgres" or function.says("aggregate"):
        return function.gives_rows or function.says("aggregate")
    if tree is None or not function.is_expression:
        return tree is None and dialect == "duckdb" and not function.gives_rows
    return any(
        isinstance(node, (exp.AggFunc, exp.Window, exp.List, *SET_RETURNING))
        or (isinstance(node, exp.Anonymous) and name_of(node) in AGGREGATE_NAMES | SET_RETURNING_NAMES)
        for node in tree.walk(prune=lambda node: node is not tree and isinstance(node, exp.Query))
    )


def _call(arguments: list[exp.Expr]) -> exp.Expr:
    return exp.Anonymous(this=_CALLED + "_of", expressions=arguments)


def _name(text: str) -> exp.Identifier:
    return exp.Identifier(this=text, quoted=True)
