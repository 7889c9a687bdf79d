"""Rewrites valid syntax that sqlglot refuses. It is tried only on a statement that has failed to parse.

Each mend looks at one place in the tokens, and gives where the form there ends and what takes its place, or None.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from sqlglot import exp
from sqlglot.tokenizer_core import Token
from sqlglot.tokenizer_core import TokenType as T

from headwater.sql.parsing.parser_fixes import closing_bracket, new_token, word_at

USING_ALIAS = "using alias"
"""The key in a join's `meta` for the `j` of `USING (id) AS j`."""

_Mended = tuple[int, list[Token]] | None
_Mend = Callable[[list[Token], int], _Mended]
_SIGNS = re.compile(r"[-+*/<>=~!@#%^&|`?]+")
_NORMAL_FORMS = ("NFC", "NFD", "NFKC", "NFKD")


def mended(tokens: list[Token], dialect: str, only_to_trace: bool) -> list[Token] | None:
    """Return the tokens with every known form mended, or None if there is none."""
    mends = _MENDS.get(dialect.lower(), ()) + (_LOSSY_MENDS.get(dialect.lower(), ()) if only_to_trace else ())
    result: list[Token] = []
    index, changed = 0, False
    while index < len(tokens):
        found = next(filter(None, (mend(tokens, index) for mend in mends)), None)
        index, new = found or (index + 1, [tokens[index]])
        result += new
        changed |= found is not None
    return result if changed else None


def mark(tree: exp.Expr, tokens: list[Token]) -> None:
    """Note on a mended tree what its original tokens had and it has no place for."""
    aliases = {
        tokens[index + 2].start: tokens[found[0] - 1].text
        for index in range(len(tokens))
        if (found := _using_alias(tokens, index))
    }
    for join in tree.find_all(exp.Join):
        for name in join.args.get("using") or ():
            if alias := aliases.get((name.find(exp.Identifier) or name).meta_get("start")):
                join.meta[USING_ALIAS] = alias


def _operator_call(at: Token, name: str) -> list[Token]:
    kinds = {T.OPERATOR: "OPERATOR", T.L_PAREN: "(", T.VAR: name, T.R_PAREN: ")"}
    return [new_token(at, kind, text) for kind, text in kinds.items()]


def _any_operator(tokens: list[Token], index: int) -> _Mended:
    """`a <<= b`: in Postgres, any run of signs is one operator."""
    end = index
    while _SIGNS.fullmatch(word_at(tokens, end)) and (end == index or tokens[end - 1].end + 1 == tokens[end].start):
        end += 1
    name = "".join(token.text for token in tokens[index:end])
    if end - index < 2 or (name[-1] in "+-" and not set(name) & set("~!@#%^&|`?")):
        return None
    return end, _operator_call(tokens[index], name)


def _is_normalized(tokens: list[Token], index: int) -> _Mended:
    end = index + 1 + (word_at(tokens, index + 1) == "NOT")
    end += word_at(tokens, end) in _NORMAL_FORMS
    if word_at(tokens, index) != "IS" or word_at(tokens, end) != "NORMALIZED":
        return None
    name = " ".join(token.text.lower() for token in tokens[index : end + 1])
    return end + 1, [*_operator_call(tokens[index], name), new_token(tokens[end], T.NULL, "NULL")]


def _negative_scale(tokens: list[Token], index: int) -> _Mended:
    """`numeric(4, -2)`."""
    if index < 4 or tokens[index - 4].token_type is not T.DECIMAL or word_at(tokens, index) != "-":
        return None
    digits = word_at(tokens, index + 1)
    return (index + 2, [new_token(tokens[index], T.NUMBER, "-" + digits)]) if digits.isdigit() else None


def _using_alias(tokens: list[Token], index: int) -> _Mended:
    if word_at(tokens, index) != "USING" or word_at(tokens, index + 1) != "(":
        return None
    end = closing_bracket(tokens, index + 1) + 1
    is_join = word_at(tokens, index + 2) not in ("SELECT", "WITH", "VALUES")
    return (end + 2, tokens[index:end]) if is_join and word_at(tokens, end) == "AS" and end + 1 < len(tokens) else None


def _several_search_columns(tokens: list[Token], index: int) -> _Mended:
    """`CYCLE a, b SET`. Under a name that no column has, all the columns count."""
    if word_at(tokens, index - 1) != "CYCLE" and (word_at(tokens, index - 2), word_at(tokens, index - 1)) != (
        "FIRST",
        "BY",
    ):
        return None
    end = index + 1
    while word_at(tokens, end) == ",":
        end += 2
    if end == index + 1 or word_at(tokens, end) != "SET":
        return None
    return end, [new_token(tokens[index], T.IDENTIFIER, "".join(token.text for token in tokens[index:end]))]


def _order_using(tokens: list[Token], index: int) -> _Mended:
    """`ORDER BY a USING >`."""
    sign = word_at(tokens, index + 1)
    if word_at(tokens, index) != "USING" or sign not in ("<", ">"):
        return None
    return index + 2, [new_token(tokens[index], T.ASC if sign == "<" else T.DESC, sign)]


def _bit_varying(tokens: list[Token], index: int) -> _Mended:
    is_there = (word_at(tokens, index), word_at(tokens, index + 1)) == ("BIT", "VARYING")
    return (index + 2, [new_token(tokens[index], T.VAR, "varbit")]) if is_there else None


def _catalog_type(tokens: list[Token], index: int) -> _Mended:
    """`::aclitem[]`: Redshift has the types of Postgres's catalog."""
    is_there = word_at(tokens, index - 1) == "::" and word_at(tokens, index) in ("ACLITEM", "INT2VECTOR", "OIDVECTOR")
    return (index + 1, [new_token(tokens[index], T.TEXT, "text")]) if is_there else None


def _compound_assignment(tokens: list[Token], index: int) -> _Mended:
    """`a += 1`, as `a = a + 1`."""
    if word_at(tokens, index) not in ("+", "-", "*", "/", "%", "&", "|", "^") or word_at(tokens, index + 1) != "=":
        return None
    start = index - 1 - (word_at(tokens, index - 2) == "@")
    while word_at(tokens, start - 1) == ".":
        start -= 2
    return index + 2, [tokens[index + 1], *tokens[start : index + 1]]


def _hint_before_columns(tokens: list[Token], index: int) -> _Mended:
    """`INSERT t WITH (TABLOCK) (a, b)`."""
    if word_at(tokens, index) != "WITH" or word_at(tokens, index + 1) != "(":
        return None
    end = closing_bracket(tokens, index + 1) + 1
    return (end, []) if word_at(tokens, end) == "(" else None


def _directory_format(tokens: list[Token], index: int) -> _Mended:
    """`INSERT OVERWRITE DIRECTORY '/out' USING csv OPTIONS (...)`."""
    if word_at(tokens, index) != "USING" or "DIRECTORY" not in (word_at(tokens, index - 1), word_at(tokens, index - 2)):
        return None
    end = index + 2
    while word_at(tokens, end) == ".":
        end += 2
    end = closing_bracket(tokens, end + 1) + 1 if word_at(tokens, end) == "OPTIONS" else end
    return end, [new_token(tokens[index], T.STRING, "")] * (word_at(tokens, index - 1) == "DIRECTORY")


def _title(tokens: list[Token], index: int) -> _Mended:
    """`a (TITLE 'A')`, which only heads a report's column."""
    is_there = [word_at(tokens, index + step) for step in range(4)] == ["(", "TITLE", "", ")"]
    return (index + 4, []) if is_there else None


def _xml_namespaces(tokens: list[Token], index: int) -> _Mended:
    """`WITH XMLNAMESPACES ('...' AS p)`, with or without CTEs after it."""
    if (word_at(tokens, index), word_at(tokens, index + 1)) != ("WITH", "XMLNAMESPACES"):
        return None
    end = closing_bracket(tokens, index + 2) + 1
    return (end + 1, [tokens[index]]) if word_at(tokens, end) == "," else (end, [])


_MENDS: dict[str, tuple[_Mend, ...]] = {
    "postgres": (
        _any_operator,
        _is_normalized,
        _negative_scale,
        _using_alias,
        _several_search_columns,
        _order_using,
        _bit_varying,
    ),
    "teradata": (_title,),
}
_LOSSY_MENDS: dict[str, tuple[_Mend, ...]] = {
    "redshift": (_catalog_type,),
    **dict.fromkeys(("tsql", "fabric"), (_compound_assignment, _hint_before_columns, _xml_namespaces)),
    **dict.fromkeys(("spark", "spark2", "databricks"), (_directory_format,)),
}
"""These keep the lineage but not the meaning, so no SQL may be generated from their trees."""
