"""How each dialect spells the building of a struct, a JSON object or a list, and the reading of a part of one."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec import Struct
from sqlglot import exp

from headwater.lineage.resolve.fields.parts import ELEMENT
from headwater.lineage.resolve.functions import name_of
from headwater.lineage.resolve.identifiers import display_name
from headwater.sql.dialects import words

_TAKE_A_PATH = words("json_value json_query json_extract_string json_extract_path json_extract_path_text")
_TAKE_KEYS = words(
    "jsonb_extract_path jsonb_extract_path_text struct_extract list_extract list_element array_extract tupleelement "
    "get_ignore_case"
)
_BUILD_FROM_PAIRS = words("json_build_object jsonb_build_object object")
_KEEP_NAMES = words("to_json to_jsonb row_to_json json jsonb to_variant")
_LISTS_OF_ROWS = words("json_agg jsonb_agg json_group_array")
KEEP_THE_TYPE = words(
    "struct_update array_append array_concat array_distinct array_filter array_reverse array_slice array_sort "
    "sort_array list_append list_concat list_distinct list_filter list_reverse list_slice list_sort"
)
"""The functions that give the type of their first argument, though not its parts as they are."""
GIVE_ITEMS = words("unnest explode explode_outer inline inline_outer json_array_elements jsonb_array_elements")
"""The table functions whose rows are the items of a list."""
_GIVE_JSON = (exp.JSONExtract, exp.JSONBExtract, exp.JSONExtractArray)
_GIVE_TEXT = (exp.JSONExtractScalar, exp.JSONBExtractScalar, exp.JSONValueArray, exp.JSONValue)
READERS = (exp.Dot, exp.Bracket, exp.StructExtract, exp.GetExtract, *_GIVE_JSON, *_GIVE_TEXT)
_GIVE_ROWS_AS_THEY_ARE = frozenset(
    {exp.AnyValue, exp.First, exp.Last, exp.FirstValue, exp.LastValue, exp.NthValue, exp.ArgMax, exp.ArgMin}
    | {exp.Lag, exp.Lead, exp.ArrayAgg, exp.JSONArrayAgg}
)
_JSON_TYPES = (exp.DType.JSON, exp.DType.JSONB, exp.DType.VARIANT)
_AROUND_A_CALL = (exp.Window, exp.Filter, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls)
_AROUND_AN_ARGUMENT = (exp.Order, exp.Limit, exp.IgnoreNulls, exp.RespectNulls, exp.HavingMax)
BUILDERS = (exp.Struct, exp.JSONObject)
MAY_PASS = frozenset(
    {exp.Case, exp.If, exp.Coalesce, exp.Array, exp.JSONArray, exp.ParseJSON, exp.Cast, exp.TryCast, exp.Anonymous}
    | {exp.ArrayAppend, exp.ArrayConcat, exp.ArrayDistinct, exp.ArrayFilter, exp.ArrayReverse, exp.ArraySlice}
    | {exp.ArraySort, exp.Explode, *_GIVE_ROWS_AS_THEY_ARE, *_AROUND_A_CALL}
)
_JSON_PATH = re.compile(r"(?:lax |strict )?\$((?:\.\w+|\[[#\d-]+\])*)")
_POINTER = re.compile(r"(?:/\w+)+")
_TEXT_ARRAY = re.compile(r"\{\w+(?:, *\w+)*\}")


class Access(Struct, frozen=True):
    """The reading of a part."""

    operand: exp.Expr
    steps: Sequence[str | exp.Expr]
    """Each a key, `ELEMENT`, or an expression that gives a key or a position."""
    is_last: bool = False
    """Whether what it gives is not that part as it is, but text or a search in it."""
    is_json: bool = False


class Passing(Struct, frozen=True):
    """An expression that gives one of some values as it is, or a list of them."""

    options: Sequence[exp.Expr]
    others: Sequence[exp.Expr] = ()
    """What decides which of them it gives, apart from the keys of a window."""
    gives_list: bool = False
    gives_json: bool = False
    is_call: bool = False
    """Whether it is an aggregate or a window function."""


def access_in(node: exp.Expr) -> Access | None:
    """Return the part that a node reads, if it reads one."""
    operand, key = node.this, node.expression
    if type(node) is exp.Dot:
        is_field = type(key) is exp.Identifier and type(_leftmost(node)) is not exp.Identifier
        return Access(operand, [display_name(key)]) if is_field else None
    if type(node) is exp.Bracket:
        return Access(operand, [_step(node.expressions[0])]) if len(node.expressions) == 1 else None
    if type(node) in (exp.StructExtract, exp.GetExtract):
        return Access(operand, [_step(key)]) if key else None
    if type(node) is exp.Anonymous:
        name, (operand, *keys) = name_of(node), node.expressions or [node]
        if name in _TAKE_KEYS and keys:
            return Access(operand, list(map(_step, keys)), name.endswith("_text"), name.startswith("json"))
        return _json_access(operand, keys[0], is_last=True) if name in _TAKE_A_PATH and len(keys) == 1 else None
    key = key or node.args.get("path")
    others = [child for name, child in node.args.items() if name not in ("this", "expression", "path") and child]
    if key is None or any(
        isinstance(child, list) or (isinstance(child, exp.Expr) and child.find(exp.Column)) for child in others
    ):
        return None
    return _json_access(operand, key, is_last=type(node) in _GIVE_TEXT)


def access_by_arrow(node: exp.Lambda) -> Access | None:
    """Return what `column -> 'key'` reads, where sqlglot has taken it for a lambda. More arrows may follow."""
    body, later = node.this, list[Access]()
    while type(body) in (*_GIVE_JSON, *_GIVE_TEXT) and (access := access_in(body)):
        body, later = body.this, [access, *later]
    steps: list[str | exp.Expr] = [*keys_in(body.name)] if body.is_string else []
    for access in later if steps else ():
        steps += access.steps
        if access.is_last:
            return Access(node.expressions[0], steps, is_last=True, is_json=True)
    return Access(node.expressions[0], steps, is_json=True) if steps else None


def _leftmost(node: exp.Expr) -> exp.Expr:
    while type(node) is exp.Dot and type(node.expression) is exp.Identifier:
        node = node.this
    return node


def _step(key: exp.Expr) -> str | exp.Expr:
    if key.is_string:
        return key.name
    return ELEMENT if key.is_int else key


def _json_access(operand: exp.Expr, path: exp.Expr, *, is_last: bool) -> Access | None:
    steps: list[str] = []
    if type(path) is exp.JSONPath and not path.find(exp.JSONPathFilter, exp.JSONPathScript):
        for part in path.expressions[type(next(iter(path.expressions), None)) is exp.JSONPathRoot :]:
            if type(part) is exp.JSONPathKey and isinstance(part.this, str):
                steps.append(part.this)
            elif type(part) is exp.JSONPathSubscript and isinstance(part.this, int):
                steps.append(ELEMENT)
            else:
                return Access(operand, steps, is_last=True, is_json=True)
    elif type(path) is exp.Array and type(path.parent) in (exp.JSONBExtract, exp.JSONBExtractScalar):
        return Access(operand, list(map(_step, path.expressions)), is_last, is_json=True)
    elif path.is_string:
        steps = keys_in(path.name, is_array=type(path.parent) in (exp.JSONBExtract, exp.JSONBExtractScalar))
    return Access(operand, steps, is_last, is_json=True) if steps else None


def keys_in(path: str, *, is_array: bool = False) -> list[str]:
    """Return the keys of a plain path that sqlglot has left as text. None for any other."""
    if found := _JSON_PATH.fullmatch(path):
        return [key or ELEMENT for key in re.findall(r"\.(\w+)|\[.*?\]", found[1])]
    is_plain = _TEXT_ARRAY.fullmatch(path) if is_array else _POINTER.fullmatch(path) or path.isidentifier()
    return re.findall(r"\w+", path) if is_plain else []


def members_in(node: exp.Expr, *, by_position: bool) -> list[tuple[str, exp.Expr]] | None:
    """Return the names and the expressions of a struct or object that a node builds, if all names are written out."""
    if type(node) is exp.Cast:
        return _cast_row(node, by_position=by_position)
    parts = node.expressions
    if type(node) is exp.Anonymous:
        if name_of(node) == "row" and not by_position and not any(part.is_star for part in parts):
            return [(f"f{number}", part) for number, part in enumerate(parts, 1)] or None
        if name_of(node) not in _BUILD_FROM_PAIRS or len(parts) % 2:
            return None
        pairs = list(zip(parts[::2], parts[1::2], strict=True))
    else:
        pairs = [_named(part, node) for part in parts]
    members = []
    for key, value in pairs:
        is_name = type(key) is exp.Identifier and type(node) is exp.Struct
        if not (key.is_string or is_name) or value.is_star:
            return None
        members.append((key.name, value))
    return members or None


def _named(part: exp.Expr, holder: exp.Expr) -> tuple[exp.Expr, exp.Expr]:
    if type(part) in (exp.PropertyEQ, exp.JSONKeyValue):
        return part.this, part.expression
    if type(part) is exp.Alias:
        return part.args["alias"], part.this
    return (part.this if type(part) is exp.Column and type(holder) is exp.Struct else exp.Null()), part


def _cast_row(cast: exp.Expr, *, by_position: bool) -> list[tuple[str, exp.Expr]] | None:
    """Return the members of `STRUCT<a INT>(x)` and `CAST(ROW(x) AS ROW(a INT))`, which the type names in order."""
    row, fields = cast.this.unnest(), cast.args["to"].expressions
    is_row = (type(row) is exp.Struct and by_position) or type(row) is exp.Tuple or name_of(row) == "row"
    if not is_row or len(row.expressions) != len(fields) or not all(type(field) is exp.ColumnDef for field in fields):
        return None
    parts = [part.expression if type(part) is exp.PropertyEQ else part.unalias() for part in row.expressions]
    return None if any(part.is_star for part in parts) else [(f.name, p) for f, p in zip(fields, parts, strict=True)]


def passing_in(node: exp.Expr) -> Passing | None:
    """Return the values that a node passes on, if it changes none of them."""
    kind = type(node)
    if kind is exp.Case:
        branches = node.args["ifs"]
        options = [*(each.args["true"] for each in branches), *filter(None, [node.args.get("default")])]
        return Passing(options, [*filter(None, [node.this]), *(each.this for each in branches)])
    if kind is exp.If:
        return Passing([node.args["true"], *filter(None, [node.args.get("false")])], [node.this])
    if kind is exp.Coalesce:
        return Passing([node.this, *node.expressions])
    if kind in (exp.Array, exp.JSONArray):
        return Passing(node.expressions, gives_list=True)
    if kind is exp.ParseJSON or (isinstance(node, exp.Cast) and node.to.this in _JSON_TYPES):
        return Passing([node.this], gives_json=True)
    if kind is exp.Anonymous and len(node.expressions) == 1 and name_of(node) in _KEEP_NAMES:
        return Passing(node.expressions, gives_json=True)
    return _passing_call(node)


def _passing_call(call: exp.Expr) -> Passing | None:
    while type(call) in _AROUND_A_CALL:
        call = call.this
    is_anonymous = type(call) is exp.Anonymous and len(call.expressions) == 1 and name_of(call) in _LISTS_OF_ROWS
    gives_list = is_anonymous or type(call) in (exp.ArrayAgg, exp.JSONArrayAgg) or bool(call.args.get("count"))
    if not (is_anonymous or type(call) in _GIVE_ROWS_AS_THEY_ARE):
        return None
    argument = call.expressions[0] if is_anonymous else call.this
    others = [
        each for each in call.iter_expressions() if each.arg_key not in ("default", "order") and each is not argument
    ]
    while type(argument) in _AROUND_AN_ARGUMENT and argument.this:
        others += filter(None, [argument.args.get("expression")])
        argument = argument.this
    if argument is None or type(argument) in (exp.Distinct, *_AROUND_AN_ARGUMENT) or argument.is_star:
        return None
    return Passing([argument, *filter(None, [call.args.get("default")])], others, gives_list, is_call=True)
