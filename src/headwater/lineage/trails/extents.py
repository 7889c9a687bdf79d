"""The whole text of a clause or an item. sqlglot's tree has positions only for names and literals."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable

from msgspec import Struct
from sqlglot import exp
from sqlglot.tokenizer_core import TokenType as T

from headwater.lineage.resolve.functions import name_of
from headwater.lineage.spans import CLOSERS, OPENERS, SelectSpans, span_of
from headwater.sql.text import Span

_KEYWORDS: dict[type, tuple[str, T]] = {
    exp.Where: ("where", T.WHERE),
    exp.PreWhere: ("prewhere", T.PREWHERE),
    exp.Having: ("having", T.HAVING),
    exp.Qualify: ("qualify", T.QUALIFY),
    exp.Group: ("group by", T.GROUP_BY),
    exp.Order: ("order by", T.ORDER_BY),
    exp.Sort: ("sort by", T.SORT_BY),
    exp.Cluster: ("cluster by", T.CLUSTER_BY),
    exp.Distribute: ("distribute by", T.DISTRIBUTE_BY),
}
_ENDS = frozenset(
    {keyword for _, keyword in _KEYWORDS.values()}
    | {T.UNION, T.EXCEPT, T.INTERSECT, T.SEMICOLON, T.PIPE_GT, T.WINDOW, T.LIMIT, T.OFFSET, T.FETCH, T.SELECT, T.FOR}
    | {T.JOIN, T.LEFT, T.RIGHT, T.FULL, T.INNER, T.CROSS, T.NATURAL, T.SEMI, T.ANTI, T.ASOF, T.POSITIONAL, T.OUTER}
    | {T.ON, T.COMMA, T.LATERAL, T.PIVOT, T.UNPIVOT, T.START_WITH, T.CONNECT_BY, T.SETTINGS, T.FORMAT, T.USING}
)


class Clause(Struct, frozen=True):
    """A clause's name, and where it stands."""

    name: str
    whole: Span
    """With its keyword."""
    parts: tuple[Span, ...]
    """What follows the keyword, cut at each comma, AND and OR outside brackets."""


class Extents:
    """Widens the positions in a tree to whole clauses, by the tokens around them."""

    def __init__(self, select_spans: SelectSpans) -> None:
        self._select_spans = select_spans
        self._tokens = select_spans.tokens
        self._starts = [token.start for token in self._tokens]
        self._clauses: dict[int, Clause] = {}
        self._partners: dict[int, int] = {}
        opened = []
        for index, token in enumerate(self._tokens):
            if token.token_type in OPENERS:
                opened.append(index)
            elif token.token_type in CLOSERS and opened:
                self._partners[index] = opened.pop()
                self._partners[self._partners[index]] = index

    def item(self, node: exp.Expr) -> Span:
        """Return the text of a select item, a call, a pivot or any other node."""
        is_listed = isinstance(node.parent, exp.Select) and node.arg_key == "expressions"
        source = node.parent.args.get("from_") if node.parent and is_listed and type(node) is exp.Star else None
        if source and not self._is_written(node):
            # A query that starts with FROM or PIVOT has a `*` that nobody wrote.
            if isinstance(pivot := source.this.unnest(), exp.Pivot):
                return self.item(pivot)
            first, last = self._leaves(source)
            return self._span(*self._balanced(self._back(first, lambda at: self._kind(at) is T.FROM), last))
        if is_listed and node.parent and node.index is not None and (items := self._select_spans.items(node.parent)):
            return self._select_spans.span(items[node.index])
        if isinstance(node, exp.Func) and type(node.parent) is exp.Dot:
            node = node.parent
        first, last = self._leaves(node)
        if isinstance(node, exp.Func) and (alias := node.args.get("alias")):
            last = max(self._leaves(alias)[0] - 1, first)
            last -= self._kind(last) is T.ALIAS
        if isinstance(node, exp.Values):
            first = self._back(first, lambda at: self._kind(at) is T.VALUES)
        elif isinstance(node, exp.MatchRecognize):
            first = self._back(first, lambda at: self._kind(at) is T.MATCH_RECOGNIZE)
        elif isinstance(node, exp.Pivot):
            first = self._back(first, lambda at: self._tokens[at].text.lower() in ("pivot", "unpivot"))
        elif isinstance(node, exp.Func) and self._kind(first + 1) is not T.L_PAREN:
            first = self._back(first, lambda at: self._tokens[at].text.lower() == name_of(node))
        elif isinstance(node, exp.Join):
            first = self._back(first, lambda at: self._kind(at) is (T.NATURAL if node.method == "NATURAL" else T.JOIN))
        return self._span(*self._balanced(first, last))

    def clause(self, node: exp.Expr) -> Clause:
        """Return the clause that the resolver knows by this node."""
        if id(node) not in self._clauses:
            self._clauses[id(node)] = self._clause(node)
        return self._clauses[id(node)]

    def _clause(self, node: exp.Expr) -> Clause:
        listed = node.parent if type(node.parent) is exp.Column else node
        if listed.arg_key == "using" and isinstance(listed.parent, exp.Join):
            return self._bracketed("using", T.USING, node)
        if node.arg_key == "on" and isinstance(node.parent, exp.Distinct):
            return self._bracketed("distinct on", T.ON, node)
        name, keyword = ("on", T.ON) if node.arg_key == "on" else _KEYWORDS.get(type(node), (_name(node), None))
        if keyword is None:
            whole = self.item(node)
            return Clause(name, whole, (whole,))
        first, last = self._leaves(node)
        if any(part.meta_get("start") is not None for part in node.walk()):
            start = self._back(first, lambda at: self._kind(at) is keyword)
        else:
            start = last = self._keyword_of_query(node, keyword)
        if self._kind(start) is not keyword:
            return Clause(name, self.item(node), (self.item(node),))
        parts = self._parts(start + 1, last, is_list=isinstance(node, exp.Group | exp.Order))
        return Clause(name, (self._starts[start], parts[-1][1]), parts)

    def _is_written(self, star: exp.Expr) -> bool:
        return star.meta_get("start") is not None and self._kind(self._leaves(star)[0]) is T.STAR

    def _keyword_of_query(self, node: exp.Expr, keyword: T) -> int:
        """Find a clause that holds no name, such as GROUP BY ALL, by going on from its query's FROM."""
        query = node.parent or node
        first = self._leaves(query.args.get("from_") or query.args.get("expression") or query)[1]
        at = first
        while at < len(self._tokens) and self._kind(at) is not keyword:
            at = max(at, self._partners.get(at, at)) + 1
        return at if at < len(self._tokens) else first

    def _bracketed(self, name: str, keyword: T, node: exp.Expr) -> Clause:
        first, last = self._leaves(node)
        whole = self._span(*self._balanced(self._back(first, lambda at: self._kind(at) is keyword), last))
        return Clause(name, whole, (whole,))

    def _parts(self, start: int, last_leaf: int, *, is_list: bool) -> tuple[Span, ...]:
        parts, at, cases, in_between = [], start, 0, False
        while (kind := self._kind(at)) is not None and kind not in CLOSERS:
            is_call = kind in (T.LEFT, T.RIGHT) and self._kind(at + 1) is T.L_PAREN
            if at > max(last_leaf, start) and kind in _ENDS and not is_call:
                break
            cases += (kind is T.CASE) - (kind is T.END and cases > 0)
            if not cases and (kind is T.COMMA if is_list else kind in (T.AND, T.OR) and not in_between):
                parts.append(self._span(start, at - 1))
                start = at + 1
            in_between = kind is T.BETWEEN or (in_between and kind is not T.AND)
            at = self._partners.get(at, at) + 1
        return (*parts, self._span(min(start, at - 1), at - 1))

    def _back(self, start: int, is_wanted: Callable[[int], bool]) -> int:
        """Return the nearest wanted token from `start` back, outside closed brackets. `start` if there is none."""
        at = start
        while at >= 0 and not is_wanted(at):
            at = min(at, self._partners.get(at, at)) - 1
        return at if at >= 0 else start

    def _balanced(self, first: int, last: int) -> tuple[int, int]:
        last += self._kind(last + 1) is T.L_PAREN and first == last
        partners = [self._partners[at] for at in range(first, last + 1) if at in self._partners]
        return min([first, *partners]), max([last, *partners])

    def _leaves(self, node: exp.Expr) -> tuple[int, int]:
        start, end = span_of(node)
        first = max(bisect_right(self._starts, start) - 1, 0)
        return first, max(bisect_left(self._starts, end) - 1, first)

    def _kind(self, at: int) -> T | None:
        return self._tokens[at].token_type if at < len(self._tokens) else None

    def _span(self, first: int, last: int) -> Span:
        return self._starts[first], self._tokens[last].end + 1


def _name(node: exp.Expr) -> str:
    if isinstance(node, exp.Join):
        return f"{node.method or node.kind} join".lower().strip()
    if isinstance(node, exp.Pivot):
        return "unpivot" if node.args.get("unpivot") else "pivot"
    if isinstance(node, exp.Func | exp.Table | exp.Dot | exp.Values):
        return "select" if isinstance(node.find_ancestor(exp.Select, exp.From, exp.Join), exp.Select) else "from"
    return {"matchrecognize": "match_recognize", "connect": "connect by"}.get(node.key, node.key)
