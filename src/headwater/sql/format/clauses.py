"""The clauses of a statement, found by their keywords, and the keywords whose case the formatter may set."""

from __future__ import annotations

import re

from msgspec import Struct

from headwater.sql.format.pieces import Block, LayoutPiece, Part, flattened

_JOIN = (
    r"(?:(?:natural|asof|positional|inner|left|right|full|cross|outer|semi|anti) )*join"
    r"|(?:cross|outer) apply|lateral view(?: outer)?"
)
_QUERY_HEAD = re.compile(
    rf"(?:{_JOIN}|select(?: distinct| all)?|from|where|group by|having|qualify|window(?= \S* as)|order by"
    r"|(?:limit|offset)(?= [\d?])|fetch (?:first|next)|(?:union|intersect|except|minus)(?: all| distinct)?(?: by name)?"
    r"(?= select| with| from| values| table| \(query| \?| $)|\|>(?: \w+)?) "
)
_WRITE_HEAD = re.compile(r"(?:set|values|returning|using|when(?: not)? matched|on conflict) ")
_WINDOW_HEAD = re.compile(r"(?:partition by|order by|rows|range|groups) ")
_LOOK_AHEAD = 6
_NOT_BEFORE_A_CLAUSE = frozenset({"as", "with"})
_KEYWORDS = frozenset(
    {"all", "and", "as", "asc", "between", "case", "cast", "desc", "distinct", "else", "end", "exists", "false", "in"}
    | {"ilike", "interval", "is", "like", "not", "null", "on", "or", "over", "then", "true", "using", "when", "with"}
    | {"from", "where", "lateral", "recursive", "create", "table", "insert", "into", "update", "delete"}
)
_PHRASES = re.compile(
    r"(?:(?:partition|order) by|nulls (?:first|last)|(?:ignore|respect) nulls|within group|current row|or replace"
    r"|(?:rows|range|groups) between|(?:unbounded|0) (?:preceding|following)|filter(?= \()|merge into|view(?= \S* as)) "
)


class Clause(Struct, frozen=True):
    head: list[Part]
    """Empty for what comes before the first keyword."""
    body: list[Part]

    @property
    def name(self) -> str:
        return " ".join(part.word for part in self.head)


def query_clauses(parts: list[Part]) -> list[Clause]:
    """Split a statement into its clauses."""
    writes = any(part.word in ("insert", "update", "delete", "merge") for part in parts)
    return _clauses(parts, (_QUERY_HEAD, _WRITE_HEAD) if writes else (_QUERY_HEAD,))


def window_clauses(parts: list[Part]) -> list[Clause]:
    """Split the inside of an OVER into its clauses."""
    return _clauses(parts, (_WINDOW_HEAD,))


def split_after_commas(parts: list[Part]) -> list[list[Part]]:
    items: list[list[Part]] = [[]]
    for part in parts:
        items[-1].append(part)
        if part.word == ",":
            items.append([])
    return [item for item in items if item]


def split_before(parts: list[Part], words: tuple[str, ...]) -> list[list[Part]]:
    """Start a new group at each of the words. The AND of a BETWEEN starts none."""
    groups: list[list[Part]] = [[]]
    in_between = False
    for part in parts:
        if part.word in words and not (in_between and part.word == "and"):
            groups.append([])
        in_between = part.word == "between" or (in_between and part.word != "and")
        groups[-1].append(part)
    return [group for group in groups if group]


def lower_keywords(parts: list[Part], names: frozenset[int], *, is_query: bool) -> None:
    """Put keywords in lower case, in place.

    `names` holds the offsets of identifiers, which stay. So does a select item with no AS, whose text may name its
    column.
    """
    for clause in query_clauses(parts) if is_query else [Clause([], parts)]:
        _lower(clause.head, names)
        if not clause.name.startswith("select"):
            _lower_in_expression(clause.body, names)
            continue
        for item in filter(has_alias, split_after_commas(clause.body)):
            _lower_in_expression(item[: [part.word for part in item].index("as") + 1], names)


def has_alias(item: list[Part]) -> bool:
    return any(part.word == "as" for part in item)


def _lower_in_expression(parts: list[Part], names: frozenset[int]) -> None:
    words = [_pattern_word(part) for part in parts]
    for index, part in enumerate(parts):
        if isinstance(part, Block):
            _lower([part.opening, part.closing], names)
            lower_keywords(part.inside, names, is_query=part.is_query)
        elif index and words[index - 1] == "as":
            _lower([part] if part.word == "with" else [], names)
        elif phrase := _PHRASES.match(_ahead(words, index)):
            _lower(parts[index : index + phrase[0].count(" ")], names)
        elif part.word in _KEYWORDS:
            _lower([part], names)


def _lower(parts: list[Part], names: frozenset[int]) -> None:
    for piece in flattened(parts):
        if piece.word.isalpha() and piece.start not in names:
            piece.text = piece.word


def _clauses(parts: list[Part], heads: tuple[re.Pattern[str], ...]) -> list[Clause]:
    words = [_pattern_word(part) for part in parts]
    clauses, index = [Clause([], [])], 0
    while index < len(parts):
        ahead = _ahead(words, index)
        found = next(filter(None, (head.match(ahead) for head in heads)), None)
        if found and _may_start_clause(words, index):
            length = found[0].count(" ")
            clauses.append(Clause(parts[index : index + length], []))
            index += length
        else:
            clauses[-1].body.append(parts[index])
            index += 1
    return [clause for clause in clauses if clause.head or clause.body]


def _may_start_clause(words: list[str], index: int) -> bool:
    before, word = words[max(0, index - 2) : index], words[index]
    if word == "from":
        return before not in (["is", "distinct"], ["not", "distinct"]) and before[-1:] not in (["delete"], ["as"])
    if word == "using":
        return words[index + 1 : index + 2] != ["("]
    return word == "select" or not _NOT_BEFORE_A_CLAUSE.intersection(before[-1:])


def _ahead(words: list[str], index: int) -> str:
    return " ".join(words[index : index + _LOOK_AHEAD]) + " "


def _pattern_word(part: Part) -> str:
    """Return one word for the patterns: `0` is any number, `?` a template tag, and `_` any other name or value."""
    if isinstance(part, LayoutPiece):
        word = part.word if " " not in part.word else ""
        return word or ("?" if part.has_tag else "0" if part.text[:1].isdigit() else "_")
    return "(query" if part.is_query else "("
