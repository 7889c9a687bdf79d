"""Turns expressions into terms. It answers only where every engine agrees on what a name means, and else gives None."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from sqlglot import exp

from headwater.lineage.keys.operators import Term, slots_in, substituted
from headwater.sql.parsing.parser import dialect_named

# A term is sent to the engine as sqlglot writes it, so it may hold only what sqlglot writes back faithfully.
_PLAIN = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Null, exp.Boolean, exp.Var, exp.Paren, exp.Interval),
    *(exp.Cast, exp.TryCast, exp.DataType, exp.DataTypeParam),
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Abs, exp.Floor, exp.Ceil),
    *(exp.DPipe, exp.Concat, exp.Lower, exp.Upper, exp.Trim, exp.Substring, exp.Left, exp.Right, exp.MD5),
    *(exp.Coalesce, exp.Nullif, exp.Case, exp.If, exp.And, exp.Or, exp.Not, exp.Is, exp.In, exp.Between),
    *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE),
    *(exp.DateTrunc, exp.TimestampTrunc, exp.Extract, exp.Year, exp.Quarter, exp.Month, exp.Day, exp.Date),
    *(exp.TsOrDsToDate, exp.TimeToStr, exp.AtTimeZone),
)
_PLACE = re.compile(r"headwater_place_(\d+)")

Named = list[tuple[str, Term | None]]
"""Columns in order, each with its name, which is empty if it has none."""


@dataclass
class Scope:
    """The names that an expression in one SELECT can use."""

    tables: dict[str, Named | None] = field(default_factory=dict)
    """By alias. None if the columns are not known."""
    columns: Named = field(default_factory=list)
    """What `*` and bare names see, with the columns of a USING merged."""
    is_complete: bool = True
    aliases: dict[str, Term | None] = field(default_factory=dict)
    outer: Scope | None = None


class Names:
    """Resolves names in one text."""

    def __init__(self, sql: str, dialect: str) -> None:
        self._sql = sql
        self._dialect = dialect_named(dialect)

    def folded(self, name: exp.Expr | str | None) -> str:
        """Return a name as the engine compares it. A plain string is a stored column's exact name."""
        if isinstance(name, str):
            name = exp.to_identifier(name, quoted=True)
        return self._dialect.normalize_identifier(name.copy()).name if isinstance(name, exp.Identifier) else ""

    def term(self, expression: exp.Expr, scope: Scope, *, alias_may_win: bool = False) -> Term | None:
        """Return an expression as a term, or None if it is more than a known function of one row's columns."""
        expression = expression.unalias()
        while isinstance(expression, exp.Paren):
            expression = expression.this
        if isinstance(expression, exp.Column):
            return self._column(expression, scope, alias_may_win)
        if any(type(node) not in _PLAIN for node in expression.walk()):
            return None
        copy, values = expression.copy(), dict[int, Term | None]()
        for place, column in enumerate(list(copy.find_all(exp.Column))):
            values[place] = self._column(column, scope, alias_may_win)
            column.replace(exp.column(f"headwater_place_{place}"))
        text = copy.sql(dialect=self._dialect, comments=False)
        # sqlglot respells patterns, and takes the column in `date_trunc(grain, x)` for the text 'GRAIN'.
        written, texts = (self._sql, text) if copy.find(exp.TimeToStr) else (self._sql.lower(), text.lower())
        if not all(each in written for each in re.findall(r"'[^']*'", texts)):
            return None
        pieces = tuple(int(piece) if odd % 2 else piece for odd, piece in enumerate(_PLACE.split(text)) if piece)
        # A text of the user's may look like a place.
        return substituted(pieces, values) if sum(isinstance(p, int) for p in pieces) == len(values) else None

    def equality(self, condition: exp.Expr, scope: Scope) -> tuple[Term, Term] | None:
        """Return the two sides of an `=` between columns."""
        if not isinstance(condition, exp.EQ):
            return None
        left, right = self.term(condition.this, scope), self.term(condition.expression, scope)
        return (left, right) if left and right and slots_in([left]) and slots_in([right]) else None

    def _column(self, column: exp.Column, scope: Scope, alias_may_win: bool) -> Term | None:
        name, table = self.folded(column.this), self.folded(column.args.get("table"))
        if not name or column.args.get("db"):
            return None
        if table in scope.tables:
            return only(scope.tables[table] or [], name) if table else None
        if any(known == (table or name) for known, _ in scope.columns):
            found = None if table else only(scope.columns, name)
            return None if alias_may_win and scope.aliases.get(name, found) != found else found
        if not scope.is_complete or (not table and name in scope.tables):
            return None
        if (table or name) in scope.aliases:
            return None if table or scope.outer else scope.aliases[name]
        return self._column(column, scope.outer, alias_may_win=True) if scope.outer else None


def only(columns: Named, name: str) -> Term | None:
    """Return the column of that name, if there is just one."""
    found = [term for known, term in columns if known == name]
    return found[0] if len(found) == 1 else None


def conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    """Return the parts of a condition that all have to hold."""
    found, waiting = [], [condition] if condition else []
    while waiting:
        part = waiting.pop()
        if isinstance(part, exp.Paren | exp.Where):
            waiting.append(part.this)
        elif isinstance(part, exp.And):
            waiting += [part.expression, part.this]
        else:
            found.append(part)
    return found


def offset_of(node: exp.Expr) -> int | None:
    """Return where a piece of SQL is: at the first name or value in it."""
    return min((each.meta["start"] for each in node.walk() if "start" in each.meta), default=None)
