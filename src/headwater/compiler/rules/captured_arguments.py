"""Refuses a call of a DuckDB macro that would read the macro's own column in the place of the caller's.

DuckDB pastes an argument into the body, so `where rate_of(id) > 1` compares the `id` of the table that the macro reads
with itself. The result is wrong in silence, and it rests on a column that lineage and tags know nothing of.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct
from sqlglot import exp

from headwater.compiler.parsing.function_lineage import parsed_with_calls
from headwater.errors import Problem
from headwater.graph.graph import Graph, Node
from headwater.sql.text import SqlError
from headwater.sql.tokens.calls import calls_of


class _InScope(Struct):
    """The names that have a meaning of their own where a body uses a parameter."""

    tables: set[str] = set()
    columns: set[str] = set()


def captured_argument_problems(graph: Graph) -> Iterator[Problem]:
    scopes: dict[str, dict[str, _InScope]] = {}
    for node in graph.nodes.values():
        model = node.model
        if not model or model.dialect != "duckdb" or model.language != "sql" or node.errors:
            continue
        if model.function or any(scopes.get(parent) for parent in node.parents):
            with suppress(SqlError):
                yield from _problems_of(node, graph, scopes)


def _problems_of(node: Node, graph: Graph, scopes: dict[str, dict[str, _InScope]]) -> Iterator[Problem]:
    """Yield the node's faulty calls. If it is a function, note in `scopes` what surrounds each of its parameters."""
    model, bound = node.model, dict(node.bindings)
    assert model is not None
    if not model.settings.parse or (model.function and not model.function.is_traced):
        return
    tree, calls = parsed_with_calls(model.sql, model.dialect, calls_of(model.sql, model.dialect, bound))
    parameters = {each.name for each in model.function.parameters} if model.function else set()
    own = scopes[node.name] = _around_parameters(node, tree, graph, parameters) if parameters else {}
    for called, call in calls:
        function = graph.nodes.get(bound[call.parts])
        for parameter, column in _passed(called, function) if function else ():
            if not (inside := scopes.get(bound[call.parts], {}).get(parameter)):
                continue
            if (first := column.parts[0].name.lower()) in parameters:
                own[first].tables |= inside.tables
                own[first].columns |= inside.columns
            elif _is_captured(column, called, inside):
                name, taken = column.name, ", ".join(sorted(inside.tables))
                message = f"DuckDB would take this `{name}` for a column inside the macro {bound[call.parts]}"
                hint = f"write it as `t.{name}`, with an alias for its table" + f" other than {taken}" * bool(taken)
                span = column.parts[0].meta["start"], column.parts[-1].meta["end"] + 1
                yield Problem(message, model.position(span), hint, model=node.name)


def _around_parameters(node: Node, tree: exp.Expr, graph: Graph, parameters: set[str]) -> dict[str, _InScope]:
    found: dict[str, _InScope] = defaultdict(_InScope)
    read = {column.name.lower() for name in node.parents if name in graph.nodes for column in graph.nodes[name].columns}
    listed = {name.lower() for each in tree.find_all(exp.TableAlias) for name in (c.name for c in each.columns)}
    named = listed | {each.alias.lower() for each in tree.find_all(exp.Alias)}
    for column in tree.find_all(exp.Column):
        if (first := column.parts[0].name.lower()) in parameters:
            for select in _selects_around(column):
                tables = _tables_of(select)
                found[first].tables |= tables
                found[first].columns |= read | named if tables else {e.alias.lower() for e in select.selects if e.alias}
    return found


def _passed(called: exp.Expr, function: Node) -> Iterator[tuple[str, exp.Column]]:
    """Yield each of the caller's columns in a call's arguments, with the parameter that takes it."""
    declared = function.model.function.parameters if function.model and function.model.function else ()
    for argument, at_its_place in zip(called.expressions, declared, strict=False):
        is_named = isinstance(argument, exp.PropertyEQ | exp.Kwarg)
        for column in (argument.expression if is_named else argument).find_all(exp.Column):
            inner = (_tables_of(each) for each in _selects_around(column) if each.depth > called.depth)
            if not any(tables and column.table.lower() in ("", *tables) for tables in inner):
                yield argument.this.name.lower() if is_named else at_its_place.name, column


def _is_captured(column: exp.Column, called: exp.Expr, inside: _InScope) -> bool:
    first, *rest = (part.name.lower() for part in column.parts)
    callers = {name for select in _selects_around(called) for name in _tables_of(select)}
    if rest and first in callers:
        return first in inside.tables and rest[0] in inside.columns
    return first in inside.columns and not (_is_qualified_first(column) and callers.isdisjoint(inside.tables))


def _is_qualified_first(column: exp.Expr) -> bool:
    """Tell whether DuckDB gives a bare column its table's name before it pastes it, as it does in a select list."""
    part = column
    while part.parent and not isinstance(part.parent, exp.Select):
        if isinstance(part.parent, exp.Window) and part.arg_key != "this":
            return False
        part = part.parent
    # In a subquery, it may be a column of the query around that, which stays bare.
    may_be_outer = any(map(_tables_of, list(_selects_around(column))[1:]))
    return part.arg_key == "expressions" and not may_be_outer


def _selects_around(part: exp.Expr) -> Iterator[exp.Select]:
    """Yield the SELECTs whose tables this part can see, the nearest first."""
    sees_next = True
    while parent := part.parent:
        sees_next &= not isinstance(parent, exp.With | exp.From)
        if isinstance(parent, exp.Select):
            yield from [parent] * sees_next
            sees_next = True
        part = parent


def _tables_of(select: exp.Select) -> set[str]:
    clauses = (select.args.get("from_"), *(select.args.get("joins") or ()))
    return {clause.this.alias_or_name.lower() or "(unnamed)" for clause in clauses if clause}
