"""Finds known tables in SQL that is not parsed, from its tokens alone."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct, field

from headwater.sql.dialects import dialect_facts
from headwater.sql.text import Span
from headwater.sql.tokens.lexer import Token, code_tokens

_ENDS_FROM = frozenset(
    {"select", "where", "group", "having", "qualify", "window", "order", "limit", "offset", "fetch"}
    | {"union", "intersect", "except", "minus", "set", "returning", "when", ";"}
)
_JOIN_WORDS = frozenset(
    {"join", "inner", "left", "right", "full", "cross", "natural", "asof", "positional", "semi", "anti", "on", "using"}
)
_CANNOT_BE_AN_ALIAS = _ENDS_FROM | _JOIN_WORDS | {"", ",", ")"}
_BEFORE_A_TARGET = frozenset({"into", "update", "table", "pivot", "unpivot", "describe", "summarize", "truncate"})
_FUNCTIONS_WITH_FROM = frozenset({"extract", "substring", "trim", "overlay"})
_COMPARISONS = (("distinct", "is"), ("distinct", "not"))
_NOTHING = Token("symbol", "", 0)


class Mention(Struct, frozen=True):
    """One place where the text names a known table."""

    table: tuple[str, ...]
    span: Span
    name: str
    """The last part as written, without its quotes."""
    quoted: bool
    qualifies: bool = False
    """Whether a column follows, and not only for its type."""
    clause: int | None = None
    """Where its FROM starts, if it stands in one with no alias and could take one."""


class _Level(Struct):
    """What is known inside one pair of parentheses."""

    clause: int | None = None
    is_call: bool = False
    """Of a function such as EXTRACT, whose FROM names no table."""
    defines: str | None = None
    ctes: set[str] = field(default_factory=set)


def mentions(sql: str, dialect: str, tables: Iterable[tuple[str, ...]]) -> list[Mention]:
    """Find where the text names one of `tables`: in full anywhere, or by its last name where only a table can stand."""
    known = _spellings(tables)
    tokens = [_NOTHING] * 3 + code_tokens(sql, dialect) + [_NOTHING] * 2
    levels, found = [_Level()], []
    for index in range(3, len(tokens) - 2):
        token, before = tokens[index], tokens[index - 1].word
        if token.kind in ("word", "quoted") and before != ".":
            mention = _mention(tokens, index, levels, known, dialect)
            found += [mention] if mention else []
        if before != ".":
            _follow(tokens, index, levels)
    return found


def _spellings(tables: Iterable[tuple[str, ...]]) -> dict[tuple[str, ...], tuple[str, ...]]:
    full = {tuple(part.lower() for part in table): table for table in tables}
    bare: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
    for spelling, table in full.items():
        bare.setdefault(spelling[-1:], []).append(table)
    return {spelling: owners[0] for spelling, owners in bare.items() if len(owners) == 1} | full


def _follow(tokens: list[Token], index: int, levels: list[_Level]) -> None:
    """Keep track of parentheses, FROM clauses and CTEs."""
    word, before, level = tokens[index].word, tokens[index - 1].word, levels[-1]
    if word in ("(", "["):
        opens_cte = before == "as" and tokens[index - 3].word in ("with", "recursive", ",")
        levels.append(
            _Level(
                clause=level.clause if before in ("from", "join", ",", "(") and word == "(" else None,
                is_call=before in _FUNCTIONS_WITH_FROM,
                defines=tokens[index - 2].unquoted.lower() if opens_cte else None,
            )
        )
    elif word in (")", "]") and len(levels) > 1:
        if name := levels.pop().defines:
            levels[-1].ctes.add(name)
    elif word == "from" and not level.is_call and (before, tokens[index - 2].word) not in _COMPARISONS:
        level.clause = index
    elif word in _ENDS_FROM:
        level.clause = None
        if word == ";":
            level.ctes.clear()


def _mention(
    tokens: list[Token], index: int, levels: list[_Level], known: dict[tuple[str, ...], tuple[str, ...]], dialect: str
) -> Mention | None:
    last = index
    while tokens[last + 1].word == "." and tokens[last + 2].kind in ("word", "quoted"):
        last += 2
    before, clause = tokens[index - 1].word, levels[-1].clause
    in_from = clause is not None and before in ("from", "join", ",", "(", "only")
    suffix = tokens[last + 2].word if tokens[last + 1].word == "%" else ""
    is_table = in_from or before in _BEFORE_A_TARGET or before in ("using", "setof") or suffix == "rowtype"
    for end in (last,) if is_table else range(last, index - 1, -2):
        written = [token.unquoted for token in tokens[index : end + 1 : 2]]
        parts = ".".join(written).split(".") if dialect_facts(dialect).table_paths else written
        table, after = known.get(tuple(part.lower() for part in parts)), tokens[end + 1]
        if table is None or (after.word == "(" and before not in _BEFORE_A_TARGET):
            continue
        if len(parts) == 1 and (not is_table or any(parts[0].lower() in level.ctes for level in levels)):
            continue
        takes_alias = in_from and after.kind in ("word", "symbol") and after.word in _CANNOT_BE_AN_ALIAS
        span, quoted = (tokens[index].start, tokens[end].end), tokens[end].kind == "quoted"
        qualifies = after.word == "." and suffix != "type"
        return Mention(table, span, parts[-1], quoted, qualifies, clause if takes_alias else None)
    return None
