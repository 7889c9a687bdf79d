"""The lineage of expressions that build, pass on or read structs, JSON values and lists.

`nested.py` recognises them, and `parts.py` keeps their parts apart. An expression that reads only a table's column
keeps the digest that its text gives it, so only what the SQL builds is told apart by digest.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Sequence

from msgspec.structs import replace
from sqlglot import exp

from headwater.lineage.resolve import types
from headwater.lineage.resolve.digests import digest_tree
from headwater.lineage.resolve.fields import nested
from headwater.lineage.resolve.fields.parts import (
    ELEMENT,
    element_of,
    field_of,
    is_built,
    is_list,
    is_nested,
    list_of,
    part_of,
    struct_of,
    with_mark,
)
from headwater.lineage.resolve.functions import name_of
from headwater.lineage.resolve.resolved import (
    AGGREGATED,
    UNSTABLE,
    WINDOWED,
    ResolvedRows,
    Value,
    aggregated,
    combine,
    digest_of,
    made_of,
)
from headwater.lineage.resolve.scope import Scope, StatementContext
from headwater.lineage.spans import span_of
from headwater.sql.text import Span

Evaluate = Callable[[exp.Expr, Scope], Value]


def read_part(node: exp.Expr, scope: Scope, evaluate: Evaluate) -> Value | None:
    """Return what a node reads of a struct, a JSON value or a list. None if it is no such node."""
    access = None if scope.context.in_receiver else nested.access_in(node)
    return follow(node, access, evaluate(access.operand, scope), scope, evaluate) if access else None


def follow(node: exp.Expr, access: nested.Access, value: Value, scope: Scope, evaluate: Evaluate) -> Value:
    """Return as small a part of the value as is sure to hold all that `node` reads of it."""
    context = scope.context
    keys = [evaluate(step, scope) for step in access.steps if isinstance(step, exp.Expr)]
    by_position, was_built = context.dialect.fields_go_by_position and not access.is_json, False
    is_exact, kind = not access.is_last, None if access.is_json else _type_at(value.type, access.steps)
    for step in access.steps:
        if isinstance(step, exp.Expr):
            part = element_of(value, by_position) if is_list(value) and type(step) is not exp.Slice else None
        else:
            part = element_of(value, by_position) if step == ELEMENT else field_of(value, step, by_position)
        if part is None:
            is_exact = False
            break
        value, was_built = part, was_built or is_built(value)
    outline = _outline(node, [access.operand], context) if was_built else ""

    def rebuild(parts: list[Value]) -> Value:
        return combine([*parts, *keys], digest=parts[0].digest and digest_of(parts[0].digest, outline))

    result = rebuild([value])
    if outline:
        context.meanings[id(node)] = result.digest
    return made_of(replace(result, type=value.type), [value], rebuild) if is_exact else replace(result, type=kind)


def _type_at(kind: str | None, steps: Sequence[str | exp.Expr]) -> str | None:
    for step in steps:
        if type(step) is not exp.Slice:
            kind = types.member(kind, step) if isinstance(step, str) and step != ELEMENT else types.element(kind)
    return kind


def built(node: exp.Expr, scope: Scope, evaluate: Evaluate) -> Value | None:
    """Return the struct or object that a node builds. None if it builds none, or its names are not all written out."""
    context = scope.context
    members = nested.members_in(node, by_position=context.dialect.fields_go_by_position)
    if members is None or len(dict(members)) < len(members):
        return None
    values = [evaluate(expression, scope) for _, expression in members]
    whole, mark = combine(values), ""
    if type(node) is exp.Cast:
        kinds = [field.sql() for field in node.to.expressions]
        values = [with_mark(combine([v], digest=v.digest), kind) for v, kind in zip(values, kinds, strict=True)]
    if context.detailed:
        whole = replace(whole, digest=digest_tree(node, context.meanings)[0])
        options = [(key, child) for key, child in sorted(node.args.items()) if key not in ("expressions", "this", "to")]
        mark = name_of(node) + digest_tree(options, context.meanings)[0]
        values = _with_own_spellings(values, [expression for _, expression in members], context)
    return struct_of(whole, {name: value for (name, _), value in zip(members, values, strict=True)}, mark)


def _with_own_spellings(values: list[Value], members: list[exp.Expr], context: StatementContext) -> list[Value]:
    """Give each member the spelling of its own text, so that it does not need that of the whole select item."""
    written = [span_of(member) for member in members if any(n.meta_get("start") is not None for n in member.walk())]
    pieces = context.select_spans().pieces_around(written) if len(written) == len(members) > 1 else []
    if len(pieces) not in (len(members), 2 * len(members)):
        return values
    context.built_spans.add((pieces[0][0], pieces[-1][1]))
    pieces = pieces if len(pieces) == len(members) else pieces[1::2]
    return [with_spelling(value, piece, context) for value, piece in zip(values, pieces, strict=True)]


def with_spelling(value: Value, span: Span, context: StatementContext, spelling: Sequence[str] | None = None) -> Value:
    """Put the spelling of a stretch of text into a value's digest. Its parts get what is in none of its members."""
    tokens = context.select_spans().spelled_in(span)
    whole = replace(value, digest=digest_of(value.digest, *(spelling or [text for _, text in tokens])))
    if not is_built(value):
        return whole
    inner = [(start, end) for start, end in context.built_spans if span[0] <= start and end <= span[1]]
    shared = [text for at, text in tokens if not any(start <= at < end for start, end in inner)]
    return made_of(whole, [value], lambda parts: with_mark(parts[0], *shared))


def with_passed_parts(whole: Value, node: exp.Expr, inputs: list[Value], scope: Scope, evaluate: Evaluate) -> Value:
    """Return the value of a CASE, a list, an aggregate or the like, with the parts of the values that it passes on.

    `inputs` are the values that it is made of. Its arguments are resolved again, so that is done only for nested ones.
    """
    if type(node) is exp.Array and len(inputs) == 1 and isinstance(next(iter(node.expressions), None), exp.Query):
        return list_of(whole, inputs, lambda parts: with_mark(parts[0], "array")) if is_nested(inputs[0]) else whole
    if name_of(node) in nested.GIVE_ITEMS:
        item = None if name_of(node).startswith("inline") else item_of(node, scope, evaluate)
        return made_of(whole, [item], lambda parts: with_mark(parts[0], name_of(node))) if item else whole
    if name_of(node) in nested.KEEP_THE_TYPE and any(map(is_nested, inputs)) and not node.find(exp.Query):
        return replace(whole, type=_struct_type([evaluate(next(node.iter_expressions()), _aside(scope))]))
    passing = nested.passing_in(node)
    if passing is None or not passing.options:
        return whole
    is_wanted = passing.gives_json or _is_read_in_part(node)
    if not (is_wanted or passing.is_call or any(map(is_nested, inputs))) or node.find(exp.Query):
        return whole
    aside = _aside(scope)
    options = [evaluate(option, aside) for option in passing.options]
    if not (is_wanted or any(map(is_nested, options))):
        return whole
    others = [evaluate(other, aside) for other in passing.others]
    if combine([*options, *others]).origins != whole.origins:
        return whole
    outline = _outline(node, passing.options, scope.context)
    is_aggregate = passing.is_call and whole.flags & AGGREGATED
    keys = Value(window=whole.window, own=whole.own, flags=whole.flags & (UNSTABLE | WINDOWED), marks=whole.marks)

    def rebuild(parts: list[Value]) -> Value:
        value = combine([*parts, *others])
        value = combine([aggregated(value) if is_aggregate else value, keys]) if passing.is_call else value
        digest = outline and digest_of(outline, *(part.digest for part in parts))
        return replace(value, digest=digest, type=None if passing.gives_json else _struct_type(parts))

    kind = _struct_type(options)
    if passing.gives_list:
        return list_of(replace(whole, type=whole.type or (kind and f"array<{kind}>")), options, rebuild)
    if passing.gives_json:
        return made_of(whole, options, rebuild, is_nested=True)
    return made_of(replace(whole, type=whole.type or kind), options, rebuild)


def _struct_type(values: Sequence[Value]) -> str | None:
    """Return the type that these values share, if it is a struct or a list of structs."""
    kinds = [value.type for value in values if value.type and types.holds_struct(value.type)]
    return kinds[0] if len(set(map(types.member_names, kinds))) == 1 else None


def item_of(call: exp.Expr, scope: Scope, evaluate: Evaluate) -> Value | None:
    """Return any one item of the list that a call unnests, if its parts can be followed."""
    arguments = [each for each in call.iter_expressions() if each.arg_key not in ("alias", "offset")]
    if name_of(call) not in nested.GIVE_ITEMS or len(arguments) != 1 or arguments[0].find(exp.Query):
        return None
    return part_of(evaluate(arguments[0], _aside(scope)), ELEMENT, scope.context.dialect.fields_go_by_position)


def _aside(scope: Scope) -> Scope:
    """Return a scope in which resolving an expression a second time adds nothing to the rows."""
    return replace(scope, rows=ResolvedRows(), notes=[], outer=scope.outer and replace(scope.outer))


def _is_read_in_part(node: exp.Expr) -> bool:
    while type(node.parent) is exp.Paren:
        node = node.parent
    return isinstance(node.parent, (*nested.READERS, exp.Unnest, exp.Explode)) and node.arg_key != "expression"


def _outline(node: exp.Expr, operands: Sequence[exp.Expr], context: StatementContext) -> str:
    """Return the digest of a node without its operands."""
    if not context.detailed:
        return ""
    context.meanings.pop(id(node), None)
    return digest_tree(node, ChainMap(dict.fromkeys(map(id, operands), "operand"), context.meanings))[0]
