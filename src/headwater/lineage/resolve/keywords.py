"""Tells a bare word that is a keyword or a date part, such as `sysdate` or `day`, from a column."""

from __future__ import annotations

from sqlglot import exp

from headwater.lineage.resolve.functions import COMMON_KEYWORD_VALUES, DATE_PARTS, KEYWORD_VALUES, is_about_time
from headwater.lineage.resolve.resolved import (
    COMPUTED,
    Value,
    digest_of,
)

_AFTER_IS = frozenset({"normalized", "nfc", "nfd", "nfkc", "nfkd", "document"})


def keyword_value(name: exp.Expr, sure: bool) -> Value | None:
    """Return the value of a word that is no column. With `sure`, only of one that no table is likely to have."""
    if name.args.get("quoted"):
        return None
    folded, call = name.name.lower(), name.parent and name.parent.parent
    flags = KEYWORD_VALUES.get(folded)
    if folded in _AFTER_IS and type(call) is exp.Is and call.expression is name.parent:
        flags = 0
    if flags is None and folded in DATE_PARTS and isinstance(call, exp.Func):
        first = isinstance(call, exp.Anonymous) and len(call.expressions) > 2 and call.expressions[0] is name.parent
        flags = 0 if (first and is_about_time(call)) or (not sure and _may_take_date_part(call)) else None
    if flags is None and folded in COMMON_KEYWORD_VALUES:
        select = name.parent_select
        in_hierarchy = select is not None and select.args.get("connect")
        flags = 0 if (in_hierarchy if folded == "level" else not sure) else None
    return None if flags is None else Value(flags=COMPUTED | flags, digest=digest_of("keyword", folded))


def _may_take_date_part(call: exp.Expr) -> bool:
    return isinstance(call, exp.Anonymous) or (is_about_time(call) and not isinstance(call, exp.Cast))
