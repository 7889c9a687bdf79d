"""The digest of an expression, with each reference standing for what it refers to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sqlglot import exp

from headwater.lineage.resolve.functions import MAY_BE_UNSTABLE, instability
from headwater.lineage.resolve.resolved import digest_of

_SCALARS = (str, int, float)
_PLAIN_VALUES = frozenset({*_SCALARS, bool, type(None)})
_HOLD_KEYWORDS = frozenset(
    {exp.Var, exp.Anonymous, exp.AnonymousAggFunc, exp.Window, exp.WindowSpec, exp.Trim, exp.Fetch, exp.HistoricalData}
)
_NAME_THEIR_PARTS = frozenset({exp.PropertyEQ, exp.Dot, exp.Alias, exp.ColumnDef, exp.XMLElement})
"""A name directly under one of these can be a key in the data, where its case matters."""
_TAKE_NAMES_FROM_COLUMNS = ("struct", "row", "alias", "xmlforest", "xmlattributes", "union_value", "json", "tuple")
_TAKE_WHOLE_VALUES = ("to_json", "to_jsonb", "_agg")


def digest_tree(root: object, meanings: Mapping[int, str]) -> tuple[str, int]:
    """Return the digest of a node or a list of nodes, and their VOLATILE and READS_CLOCK flags.

    `meanings` has, by `id`, the digests of the nodes that the resolver has bound. Every argument of every other node is
    hashed whatever it is, so that syntax which is new to us cannot be left out.
    """
    pieces, flags, waiting = [], 0, list[Any]([root])
    while waiting:
        node = waiting.pop()
        kind = type(node)
        if kind in _PLAIN_VALUES:
            pieces.append(repr(node))
        elif kind is list or kind is tuple:
            pieces.append(f"[{len(node)}")
            waiting += node
        elif (meaning := meanings.get(id(node))) is not None:
            pieces.append(meaning)
            if kind is exp.Column and _lends_its_name(node):
                pieces.append(node.name)
            if kind is exp.Column and node.args.get("join_mark"):
                pieces.append("(+)")
        elif kind is exp.Identifier:
            pieces.append(repr(node.name if node.quoted or _may_be_a_key(node) else node.name.lower()))
        elif kind is exp.Literal and not node.is_string:
            pieces.append(f"number {node.name.lower()}")
        elif isinstance(node, exp.Expr):
            if kind in MAY_BE_UNSTABLE:
                flags |= instability(node)
            outline, args = node.key, node.args
            for key in sorted(args):
                child = args[key]
                if child is None or (child is False and key == "desc") or (type(child) is list and not child):
                    continue
                outline = f"{outline} {key}"
                waiting.append(_keyword(child) if kind in _HOLD_KEYWORDS and type(child) is str else child)
            pieces.append(outline)
        else:
            pieces.append(repr(node) if isinstance(node, _SCALARS) else _described(node))
    return digest_of(*pieces), flags


def _may_be_a_key(name: exp.Identifier) -> bool:
    holder = name.parent
    qualifies_a_function = type(holder) is exp.Dot and isinstance(holder.expression, exp.Func) and name is holder.this
    return type(holder) in _NAME_THEIR_PARTS and not qualifies_a_function


def _keyword(text: str) -> str:
    return text if text.startswith("@") or "'" in text else text.lower()


def _described(thing: object) -> str:
    """Return an enum's member or a dialect, without the address that `repr` may hold."""
    return str(getattr(thing, "name", type(thing).__name__))


def _lends_its_name(column: exp.Column) -> bool:
    """Tell whether a column's name becomes part of the value, as in `struct_pack(a)`."""
    call = column.parent
    if type(call) is exp.Anonymous:
        name = call.name.lower()
        return any(word in name for word in _TAKE_NAMES_FROM_COLUMNS) and not name.endswith(_TAKE_WHOLE_VALUES)
    return type(call) is exp.Struct
