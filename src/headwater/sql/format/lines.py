"""Decides where the lines of formatted SQL end, and how far each is indented."""

from __future__ import annotations

from headwater.sql.format.clauses import Clause, query_clauses, split_after_commas, split_before, window_clauses
from headwater.sql.format.pieces import Block, Comment, LayoutPiece, Part, flattened

WIDTH = 100
_INDENT = "    "
_CONDITIONS = ("where", "having", "qualify", "|> where")
_LOGIC = ("and", "or")


class LineWriter:
    """Writes pieces into lines. `depth` is always the indentation that a new line would get."""

    def __init__(self) -> None:
        self._lines: list[list[str]] = []
        self._column = 0
        self._next_depth: int | None = 0
        """The next piece starts a line at this depth."""
        self._blank_line = False
        self._after_comment = False

    def text(self, line_end: str) -> str:
        return "".join("".join(line) + line_end for line in self._lines)

    def new_line(self, depth: int, *, blank: bool = False) -> None:
        self._next_depth = depth
        self._blank_line |= blank

    def statement(self, parts: list[Part], depth: int) -> None:
        """Write a statement with each clause on a new line."""
        after_ctes = False
        for clause in query_clauses(parts):
            self.new_line(depth, blank=after_ctes and not depth)
            after_ctes = not clause.head and any(part.word == "with" for part in clause.body[:3])
            self.flat(clause.head, depth)
            if after_ctes:
                self._ctes(clause.body, depth)
            elif clause.name.endswith("join"):
                self._join(clause.body, depth)
            elif clause.name in _CONDITIONS:
                self._conditions(clause.body, depth)
            else:
                self._list(clause, depth)

    def flat(self, parts: list[Part], depth: int) -> None:
        """Write the parts without breaking a line, unless a comment does."""
        for piece in flattened(parts):
            self._piece(piece, depth)

    def _ctes(self, parts: list[Part], depth: int) -> None:
        for number, cte in enumerate(split_after_commas(parts)):
            if number:
                self.new_line(depth, blank=not depth)
            self._run(cte, depth)

    def _join(self, parts: list[Part], depth: int) -> None:
        table, *conditions = split_before(parts, ("on",)) or [[]]
        self._run(table, depth)
        for condition in conditions:
            terms = split_before(condition, _LOGIC)
            if len(terms) == 1 and self._fits(condition):
                self.flat(condition, depth)
            else:
                self._each_on_a_line(terms, depth + 1)

    def _conditions(self, parts: list[Part], depth: int) -> None:
        first, *others = split_before(parts, _LOGIC) or [[]]
        if others and not self._fits(first):
            self.new_line(depth + 1)
        self._expression(first, depth + bool(others))
        self._each_on_a_line(others, depth + 1)

    def _list(self, clause: Clause, depth: int) -> None:
        body, selects = clause.body, clause.name.startswith("select")
        if selects and len(body) > 2 and body[0].word in ("on", "top"):
            self.flat(body[:2], depth)
            body = body[2:]
        items = split_after_commas(body)
        if not clause.head or (len(items) == 1 and not selects):
            self._run(body, depth)
        elif self._fits(body) and not (selects and (len(items) > 1 or self._after_comment)):
            self.flat(body, depth)
        else:
            self._each_on_a_line(items, depth + 1)

    def _each_on_a_line(self, groups: list[list[Part]], depth: int) -> None:
        for group in groups:
            self.new_line(depth)
            self._expression(group, depth)

    def _expression(self, parts: list[Part], depth: int) -> None:
        """Write an expression.

        If it is too long, break it before its loosest operators, or else inside its brackets.
        """
        if self._fits(parts):
            self.flat(parts, depth)
            return
        too_long = self._used() + sum(part.width for part in parts) > WIDTH
        has_block_to_open = any(isinstance(part, Block) and part.breaks for part in parts)
        first, others = parts, []
        for operators in (_LOGIC, ("then",), ("||", "+", "-")) if too_long and not has_block_to_open else ():
            first, *others = _split_at_spaces(parts, operators)
            if others:
                break
        if others:
            self._expression(first, depth)
            self._each_on_a_line(others, depth + 1)
        else:
            self._run(parts, depth)

    def _run(self, parts: list[Part], depth: int) -> None:
        """Write the parts one after the other. If they do not fit, open the widest block to make room."""
        widths = [part.width if isinstance(part, Block) else 0 for part in parts]
        widest = widths.index(max(widths)) if parts else 0
        for index, part in enumerate(parts):
            if isinstance(part, LayoutPiece):
                self._piece(part, depth)
                continue
            rest = sum(part.width for part in parts[index + 1 :]) if index == widest else 0
            if part.inside and (part.breaks or self._used() + part.width + min(rest, WIDTH // 2) > WIDTH):
                self._open(part, depth, is_window=index > 0 and parts[index - 1].word == "over")
            else:
                self.flat([part], depth)

    def _open(self, block: Block, depth: int, *, is_window: bool) -> None:
        self._piece(block.opening, depth)
        if block.is_query:
            self.statement(block.inside, depth + 1)
        elif block.opening.word == "case":
            groups = split_before(block.inside, ("when", "else"))
            if groups[0][0].word not in ("when", "else"):
                self._run(groups.pop(0), depth + 1)
            self._each_on_a_line(groups, depth + 1)
        elif is_window:
            self._each_on_a_line([each.head + each.body for each in window_clauses(block.inside)], depth + 1)
        else:
            items = split_after_commas(block.inside)
            self._each_on_a_line(split_before(items[0], _LOGIC) if len(items) == 1 else items, depth + 1)
        self.new_line(depth)
        self._piece(block.closing, depth, comment_depth=depth + 1)

    def _used(self) -> int:
        return self._column if self._next_depth is None else self._next_depth * len(_INDENT) - 1

    def _fits(self, parts: list[Part]) -> bool:
        """Tell whether the parts fit on the current line. A comment among them that ends a line rules that out."""
        if self._used() + sum(part.width for part in parts) > WIDTH:
            return False
        if any(isinstance(part, Block) and part.breaks for part in parts):
            return False
        pieces = list(flattened(parts))
        comments = [comment for piece in pieces[:-1] for comment in piece.after]
        comments += [comment for piece in pieces[1:] for comment in piece.above]
        return not any(comment.ends_line for comment in comments) and not any(piece.starts_line for piece in pieces[1:])

    def _piece(self, piece: LayoutPiece, depth: int, comment_depth: int | None = None) -> None:
        if self._next_depth is None and (piece.starts_line or self._after_comment or _starts_line(piece.above)):
            self._next_depth = depth
        own_depth = depth if self._next_depth is None else self._next_depth
        for comment in piece.above:
            if self._next_depth is not None and comment.ends_line:
                self._next_depth = comment_depth or own_depth
            self._write(comment.text, spaced=True, blank_line=comment.blank_line_before)
            self._next_depth = own_depth if comment.ends_line else None
        if piece.text:
            self._write(piece.text, spaced=piece.spaced or bool(piece.above), blank_line=piece.blank_line_before)
        for comment in piece.after:
            self._write(comment.text, spaced=True, blank_line=False)
        self._after_comment = bool(piece.after) and piece.after[-1].ends_line

    def _write(self, text: str, *, spaced: bool, blank_line: bool) -> None:
        lead = " " * spaced
        if self._next_depth is not None:
            opens = bool(self._lines) and self._lines[-1][-1].lstrip() == "("
            if self._lines and (self._blank_line or blank_line) and not opens and text != ")":
                self._lines.append([""])
            self._lines.append([])
            lead, self._column = _INDENT * self._next_depth, 0
            self._next_depth, self._blank_line = None, False
        self._lines[-1].append(lead + text)
        self._column += len(lead) + len(text)


def _starts_line(comments: list[Comment]) -> bool:
    return any(comment.ends_line for comment in comments)


def _split_at_spaces(parts: list[Part], operators: tuple[str, ...]) -> list[list[Part]]:
    """Split before each operator that has a space on both sides, so that `-1` and `my-project` stay whole."""
    groups: list[list[Part]] = []
    for group in split_before(parts, operators):
        leading = list(flattened(group[:2]))[:2]
        if groups and not (len(leading) == 2 and all(piece.spaced for piece in leading)):
            groups[-1] += group
        else:
            groups.append(group)
    return groups
