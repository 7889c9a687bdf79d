"""Follows one base column through a query, to the output column or the clause that it reaches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from headwater.lineage.resolve.fields.parts import base_columns
from headwater.lineage.resolve.identifiers import display_name
from headwater.lineage.resolve.resolved import (
    STAR,
    Aggregated,
    Defined,
    FromTable,
    Keyed,
    Picked,
    Referred,
    ResolvedRows,
    Value,
    reached_rows,
)
from headwater.lineage.spans import span_of
from headwater.lineage.trails.extents import Extents
from headwater.lineage.trails.names import relation_of
from headwater.lineage.values import BaseColumn
from headwater.sql.text import Span


class Step(Struct, frozen=True, gc=False):
    """A select item or a clause that a column passes. Its spans are in the SQL that was parsed."""

    clause: str
    relation: str | None
    column: str | None
    span: Span
    reads: tuple[str, ...]
    references: tuple[Span, ...]
    passes_on: bool = False


class Way(Struct, frozen=True):
    """One use of a column: the step to quote for it, and all the steps that lead to and from that one."""

    quoted: Step
    steps: tuple[Step, ...]


class _Stop(Struct, frozen=True):
    """A mark, and what is looked for behind it."""

    mark: Defined | FromTable
    role: str
    """`origins`, `aggregates`, `window`, or `used` for both origins and window."""
    picked: str = ""
    """The name that was picked, if the mark is on a `*`."""


_LONGEST_WHOLE = 100
_Input = tuple[Referred | None, _Stop]
_Use = tuple[exp.Expr, Value]


class Ways:
    """Finds the ways of columns through one resolved query."""

    def __init__(self, sql: str, extents: Extents) -> None:
        self._sql = sql
        self._extents = extents
        self._uses: dict[ResolvedRows, dict[tuple[str, BaseColumn], list[_Use]]] = {}
        self._steps: dict[tuple[_Stop, BaseColumn], Step] = {}
        self._items: dict[int, tuple[str, str | None, Span]] = {}
        self._inputs: dict[tuple[_Stop, BaseColumn], list[_Input]] = {}

    def to_value(self, value: Value, role: str, column: BaseColumn) -> list[Way]:
        """Return a way for each item that is the first to do more with the column than pass it on."""
        ends = [stop for _, stop in _inputs(value, role, column, "")]
        inputs = self._behind(ends, column)
        steps = {stop: self._defining(stop, behind, column) for stop, behind in inputs.items()}
        first: dict[_Stop, None] = {}
        # For the paths on which nothing has been computed yet, the best step to quote so far.
        passing: dict[_Stop, dict[_Stop, None]] = {}
        for stop, behind in inputs.items():
            so_far = [each for _, before in behind for each in passing.get(before, (before,))]
            if steps[stop].passes_on:
                passing[stop] = dict.fromkeys(stop if _rank(each) < _rank(stop) else each for each in so_far)
            else:
                passing[stop] = {}
                first.update({stop: None} if so_far else {})
        first.update((each, None) for end in ends for each in passing.get(end, ()))
        if len(first) == 1:
            return [Way(steps[next(iter(first))], _once(steps.values()))]
        readers: dict[_Stop, list[_Input]] = {stop: [] for stop in inputs}
        for stop, behind in inputs.items():
            for _, before in behind:
                readers.get(before, []).append((None, stop))
        order = {stop: position for position, stop in enumerate(inputs)}
        return [
            Way(steps[stop], _once(steps[each] for each in sorted(around, key=order.__getitem__)))
            for stop in first
            for around in [_closure(stop, inputs) | _closure(stop, readers)]
        ]

    def to_rows(self, rows: ResolvedRows, role: str, column: BaseColumn) -> list[Way]:
        """Return a way for each clause that gives the column a role in these rows."""
        clauses: dict[tuple[str, Span], tuple[exp.Expr, list[_Input]]] = {}
        for node, value in self._uses_in(rows).get((role, column), ()):
            for reference, stop in _inputs(value, "used", column, ""):
                clauses.setdefault(self._quote(node, reference, stop), (node, []))[1].append((reference, stop))
        ways = []
        for (name, span), (node, used) in clauses.items():
            last = Step(name, relation_of(node), None, span, self._names(used, column), _references(used))
            before = [
                self._defining(*each, column) for each in self._behind([stop for _, stop in used], column).items()
            ]
            ways.append(Way(last, _once([*before, last])))
        return ways

    def _uses_in(self, rows: ResolvedRows) -> dict[tuple[str, BaseColumn], list[_Use]]:
        if rows not in self._uses:
            found = self._uses[rows] = {}
            for role, values, clause in (use for each in reached_rows(rows) for use in each.uses):
                for value in values:
                    for column in base_columns(value.origins) | base_columns(value.window):
                        found.setdefault((role, column), []).append((clause, value))
        return self._uses[rows]

    def _quote(self, node: exp.Expr, reference: Referred | None, stop: _Stop) -> tuple[str, Span]:
        """Return the name of a clause, and as much of its text as shows this use."""
        if isinstance(node, exp.Query | exp.Distinct) and isinstance(stop.mark, Defined):
            # DISTINCT and UNION name nothing: they compare what is selected.
            return node.key if isinstance(node, exp.SetOperation) else "distinct", self._extents.item(stop.mark.item)
        clause = self._extents.clause(node)
        body = clause.parts[0][0], clause.parts[-1][1]
        # With no reference, it may be the item of a subquery in the clause.
        at = span_of(reference.node if reference else stop.mark.item if isinstance(stop.mark, Defined) else node)[0]
        if (reference and reference.kind != "name") or not body[0] <= at < body[1]:
            return clause.name, clause.whole
        if self._sql.find("\n", *body) < 0 and body[1] - body[0] <= _LONGEST_WHOLE:
            return clause.name, body
        return clause.name, next((part for part in clause.parts if part[0] <= at < part[1]), body)

    def _behind(self, ends: Iterable[_Stop], column: BaseColumn) -> dict[_Stop, list[_Input]]:
        """Return the definitions that lead to `ends`, each with its inputs and after them, without recursion."""
        done: dict[_Stop, list[_Input]] = {}
        opened: dict[_Stop, list[_Input]] = {}
        waiting = self._last_first(ends)
        while waiting:
            stop = waiting[-1]
            if stop in opened:
                done.setdefault(waiting.pop(), opened[stop])
                continue
            if (stop, column) not in self._inputs:
                self._inputs[stop, column] = list(_inputs(stop.mark.value, stop.role, column, stop.picked))
            opened[stop] = self._inputs[stop, column]
            waiting += self._last_first([before for _, before in opened[stop] if before not in opened])
        return done

    def _last_first(self, stops: Iterable[_Stop]) -> list[_Stop]:
        spans = {stop: self._item(stop.mark)[2] for stop in stops if isinstance(stop.mark, Defined)}
        return sorted(spans, key=spans.__getitem__, reverse=True)

    def _defining(self, stop: _Stop, inputs: Sequence[_Input], column: BaseColumn) -> Step:
        if (step := self._steps.get((stop, column))) is None:
            mark = stop.mark
            assert isinstance(mark, Defined)
            clause, relation, span = self._item(mark)
            name = stop.picked if mark.name == STAR and stop.picked else mark.name
            step = Step(clause, relation, name, span, self._names(inputs, column), _references(inputs), mark.passes_on)
            self._steps[stop, column] = step
        return step

    def _item(self, mark: Defined) -> tuple[str, str | None, Span]:
        """Return the clause, the relation and the text of a definition."""
        if id(mark.item) not in self._items:
            clause, item = "select", mark.item
            if mark.kind == "list":
                clause, item = "column list", item.find_ancestor(exp.TableAlias) or item
            elif mark.kind == "made" or isinstance(item, exp.Pivot):
                clause = self._extents.clause(item).name
            self._items[id(mark.item)] = clause, relation_of(mark.item), self._extents.item(item)
        return self._items[id(mark.item)]

    def _names(self, inputs: Iterable[_Input], column: BaseColumn) -> tuple[str, ...]:
        names = []
        for reference, stop in inputs:
            mark = stop.mark
            if isinstance(mark, FromTable):
                names.append(".".join(column))
                continue
            # A later branch of a union, or a function, may know the column by another name.
            written = (
                display_name(reference.node) if reference and reference.kind in ("name", "using", "rename") else None
            )
            if written or mark.kind != "unnamed":
                name, relation = written or stop.picked or mark.name, mark.kind != "made" and self._item(mark)[1]
                names.append(f"{relation}.{name}" if relation else name)
        return tuple(dict.fromkeys(names))


def _inputs(value: Value, role: str, column: BaseColumn, picked: str) -> Iterator[_Input]:
    """Yield the definitions and tables that a value has the column from, each with the reference to it."""
    waiting: list[tuple[Value, str, str, Referred | None]] = [(value, role, picked, None)]
    while waiting:
        value, role, picked, reference = waiting.pop()
        for mark in reversed(value.marks):
            inner_role, inner_picked = role, mark.name if isinstance(mark, Picked) else picked
            if isinstance(mark, Keyed):
                if role not in ("window", "used"):
                    continue
                inner_role = "used"
            elif isinstance(mark, Aggregated) and role == "aggregates":
                inner_role = "origins"
            if not _has(mark.value, inner_role, column, inner_picked):
                continue
            if isinstance(mark, Defined | FromTable):
                yield reference, _Stop(mark, inner_role, inner_picked)
            else:
                outermost = reference or (mark if isinstance(mark, Referred) else None)
                waiting.append((mark.value, inner_role, inner_picked, outermost))


def _has(value: Value, role: str, column: BaseColumn, picked: str) -> bool:
    if column in (value.origins if role == "used" else getattr(value, role)):
        return True
    sets = (value.origins, value.window) if role == "used" else (getattr(value, role),)
    is_picked = picked.lower() == column[1].lower()
    return any(column in each or (is_picked and (column[0], STAR) in each) for each in map(base_columns, sets))


def _closure(start: _Stop, neighbours: dict[_Stop, list[_Input]]) -> set[_Stop]:
    found, waiting = {start}, [start]
    while waiting:
        new = {stop for _, stop in neighbours[waiting.pop()] if stop in neighbours} - found
        found |= new
        waiting += new
    return found


def _rank(stop: _Stop) -> int:
    """Return how well a step that only passes a column on shows it: a name is better than a `*`."""
    return 0 if isinstance(stop.mark, FromTable) else 1 if stop.mark.kind == "star" else 2


def _references(inputs: Iterable[_Input]) -> tuple[Span, ...]:
    return tuple(sorted({span_of(reference.node) for reference, _ in inputs if reference}))


def _once(steps: Iterable[Step]) -> tuple[Step, ...]:
    """Merge the steps at one place, which a recursive CTE gives in each round."""
    merged: dict[tuple[str, str | None, Span], Step] = {}
    for step in steps:
        key = step.clause, step.column, step.span
        if (known := merged.setdefault(key, step)) is not step:
            reads, references = dict.fromkeys(known.reads + step.reads), {*known.references, *step.references}
            merged[key] = replace(known, reads=tuple(reads), references=tuple(sorted(references)))
    return tuple(merged.values())
