"""SQL as the formatter sees it: pieces that carry their comments and their spacing, nested by their brackets."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct, field

from headwater.sql.dialects import dialect_facts
from headwater.sql.parsing.parser import MAX_NESTING
from headwater.sql.template_tags import MASK, has_whole_blocks
from headwater.sql.text import SqlError
from headwater.sql.tokens.brackets import nest
from headwater.sql.tokens.lexer import Token, lex

_OPERATOR_CHARACTERS = frozenset("+-*/<>=~!@#%^&|?:")
_SPACED_OPERATORS = frozenset({"=", "<", ">", "<=", ">=", "<>", "!=", "||", "+", "-", "*", "/"})
_BEFORE_AN_OPERAND = frozenset(
    {"select", "distinct", "where", "and", "or", "not", "when", "then", "else", "on", "by", "having", "qualify"}
    | {"between", "case", "in", "as", "from", "join", "using", "over", "exists", "filter", "values", "interval"}
)
_TYPES_WITH_ANGLES = frozenset({"array", "struct", "map", "range"})
_LINE_END = re.compile(r"\r\n|\r|\n")
_STAGE = re.compile(r"@[^\s,();']+")


class Comment(Struct, frozen=True):
    text: str
    blank_line_before: bool = False
    ends_line: bool = False


class LayoutPiece(Struct):
    """A token, or several that must stay as they are."""

    text: str
    word: str
    """In lower case if it may be a keyword, as it is if it is a symbol, and else empty."""
    start: int
    is_operand: bool = False
    has_tag: bool = False
    spaced: bool = False
    starts_line: bool = False
    """It has to, whatever the layout."""
    blank_line_before: bool = False
    above: list[Comment] = field(default_factory=list)
    after: list[Comment] = field(default_factory=list)

    @property
    def width(self) -> int:
        return self.spaced + len(self.text)

    @property
    def breaks(self) -> bool:
        """Whether it cannot share one line with both of its neighbours."""
        return self.starts_line or any(comment.ends_line for comment in self.above + self.after)


class Block(Struct):
    """Brackets, or CASE and END, with what is between them."""

    opening: LayoutPiece
    inside: list[LayoutPiece | Block]
    closing: LayoutPiece
    width: int
    breaks: bool
    word: str = ""

    @property
    def is_query(self) -> bool:
        return self.opening.word == "(" and starts_query(self.inside)


Part = LayoutPiece | Block


def starts_query(parts: list[Part]) -> bool:
    first = next((part for part in parts if not (isinstance(part, LayoutPiece) and part.has_tag)), None)
    if isinstance(first, Block):
        return first.is_query and any(part.word in ("union", "intersect", "except") for part in parts)
    return first is not None and first.word in ("select", "with", "from")


def flattened(parts: list[Part]) -> Iterator[LayoutPiece]:
    for part in parts:
        if isinstance(part, Block):
            yield from flattened([part.opening, *part.inside, part.closing])
        else:
            yield part


def pieces_of(text: str, masked: str, dialect: str) -> list[LayoutPiece]:
    """Cut SQL into pieces. The last has no text, and carries the comments that end the file."""
    pieces: list[LayoutPiece] = []
    above: list[Comment] = []
    tokens = [Token("symbol", "", 0), *_merged(lex(masked, dialect), masked, dialect), Token("symbol", "", len(text))]
    for before, token, following in zip(tokens, tokens[1:], [*tokens[2:], tokens[-1]], strict=False):
        written, lines = text[token.start : token.end], len(_LINE_END.findall(text, before.end, token.start))
        if token.kind == "unclosed":
            raise SqlError("this is never closed", (token.start, token.start + 1))
        if token.kind in ("string", "quoted") and not has_whole_blocks(written) and MASK in token.text:
            raise SqlError("a template's branch ends inside these quotes", token.span)
        if token.kind == "comment":
            ends_line = not written.startswith("/*") or bool(_LINE_END.search(text, token.end, following.start))
            after_comma = before.word == "," and (not ends_line or _leads_its_line(text, before))
            if pieces and not (lines or above or after_comma):
                pieces[-1].after.append(Comment(written, ends_line=ends_line))
            else:
                above.append(Comment(written, lines > 1, ends_line))
            continue
        next_to_a_dot = before.word == "." or following.word == "." or ":" in (before.word, following.word)
        is_name = token.kind == "word" and (next_to_a_dot or MASK in token.text)
        beside_a_tag = before.text.endswith(MASK) or token.text.startswith(MASK)
        piece = LayoutPiece(
            written,
            "" if is_name else token.word,
            token.start,
            is_operand=token.kind != "symbol" and (is_name or token.word not in _BEFORE_AN_OPERAND),
            has_tag=token.kind == "word" and MASK in token.text,
            spaced=token.start > before.end or before.kind == "comment",
            # A tag may render to a line comment, and Postgres joins two strings only across a line end.
            starts_line=bool(lines) and (beside_a_tag or before.kind == token.kind == "string"),
            blank_line_before=lines > 1,
        )
        if token.word == "," and pieces and not pieces[-1].has_tag:
            _take_comments(piece, pieces[-1])
        else:
            piece.above, above = above, []
        pieces.append(piece)
    _space(pieces, dialect)
    return pieces


def _leads_its_line(text: str, token: Token) -> bool:
    index = token.start
    while index and text[index - 1] in " \t":
        index -= 1
    return text[index - 1 : index] in ("\n", "\r")


def _take_comments(comma: LayoutPiece, before: LayoutPiece) -> None:
    """Move a leading comma up to its column, in front of that column's comment. Comments above it stay below."""
    if before.after and before.after[-1].ends_line:
        comma.after, before.after = before.after, []


def _merged(tokens: list[Token], masked: str, dialect: str) -> Iterator[Token]:
    """Merge long operators, types such as `ARRAY<INT64>` and Snowflake's stage paths into one token each."""
    index = 0
    while index < len(tokens):
        first, last = tokens[index], index
        if dialect_facts(dialect).stage_paths and (stage := _STAGE.match(masked, first.start)):
            while last + 1 < len(tokens) and tokens[last + 1].end <= stage.end():
                last += 1
        elif first.word in _OPERATOR_CHARACTERS:
            while last + 1 < len(tokens) and _continues_operator(tokens[last], tokens[last + 1]):
                last += 1
        elif first.word in _TYPES_WITH_ANGLES:
            last = _end_of_angles(tokens, index)
        yield first if last == index else Token(first.kind, masked[first.start : tokens[last].end], first.start)
        index = last + 1


def _continues_operator(token: Token, following: Token) -> bool:
    return following.start == token.end and following.word in _OPERATOR_CHARACTERS


def _end_of_angles(tokens: list[Token], start: int) -> int:
    depth = 0
    for index in range(start + 1, min(len(tokens), start + 2000)):
        depth += (tokens[index].word == "<") - (tokens[index].word == ">")
        if tokens[index].kind in ("comment", "string") or tokens[index].word in ("from", "where", "and", "or", ";"):
            break
        if depth <= 0:
            return index if index > start + 1 else start
    return start


def _space(pieces: list[LayoutPiece], dialect: str) -> None:
    """Decide which pieces get a space before them. Tokens that touch stay so, unless a space surely means nothing."""
    for before, piece in pairwise(pieces):
        if piece.word in (",", ";", ")", "]") or before.word in ("(", "["):
            piece.spaced = False
        elif piece.word == "(":
            piece.spaced |= before.word == "," or before.word in _BEFORE_AN_OPERAND
        else:
            piece.spaced |= before.word == "," or (before.word == ")" and piece.word.isalpha())
    for left, operator, right in zip(pieces, pieces[1:], pieces[2:], strict=False):
        between_operands = (left.is_operand or left.word in (")", "]")) and (right.is_operand or right.word == "(")
        in_a_path = dialect_facts(dialect).table_paths and operator.word in ("-", "*") and not operator.spaced
        if operator.word in _SPACED_OPERATORS and between_operands and not (in_a_path or left.has_tag or right.has_tag):
            operator.spaced = right.spaced = not _is_exponent(left, operator) or operator.spaced


def _is_exponent(left: LayoutPiece, operator: LayoutPiece) -> bool:
    """Tell whether a sign belongs to a number. The lexer cuts `1.e-5` and `1e-5d` at the sign."""
    return operator.word in ("+", "-") and bool(re.fullmatch(r"[\d_]*[eE]", left.text))


def nested(pieces: list[LayoutPiece]) -> list[Part]:
    """Group the pieces into blocks by their brackets, and by CASE and END."""
    return nest(pieces, _block, MAX_NESTING, pairs_case=True)


def _block(opening: LayoutPiece, inside: list[Part], closing: LayoutPiece) -> Block:
    width = opening.width + sum(part.width for part in inside) + closing.width
    breaks = any(comment.ends_line for comment in opening.after + closing.above) or closing.starts_line
    breaks = breaks or any(part.breaks for part in inside) or any(map(_breaks_at_its_ends, inside))
    block = Block(opening, inside, closing, width, breaks)
    block.breaks |= block.is_query or (opening.word == "case" and sum(part.word == "when" for part in inside) > 1)
    return block


def _breaks_at_its_ends(part: Part) -> bool:
    return isinstance(part, Block) and (part.opening.breaks or part.closing.breaks)
