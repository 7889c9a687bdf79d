"""Chooses the key by which to refresh a table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import prod

from headwater.engines.protocol import Session
from headwater.engines.protocol.row_scanner import RowScanner, Types
from headwater.lineage.keys.find import Key
from headwater.lineage.keys.operators import Read, Term, slots_in
from headwater.lineage.keys.routes import Link
from headwater.records import Version
from headwater.runner.job import Job
from headwater.runner.refresh.inputs import TableInput
from headwater.runner.refresh.key_sets import term_sql
from headwater.sql.types import SqlType, sql_type

_FINE_ENOUGH = 16
"""A key with this many times fewer values than the finest still redoes few rows, and may be cheaper to follow."""
_MANY_VALUES = 10_000
_MATCHED = ("integer", "decimal", "time", "text", "boolean", "uuid")


def best_key(
    keys: Sequence[Key], job: Job, scanner: RowScanner, table: Version, types: Types, reads: Mapping[str, TableInput]
) -> Key | None:
    """Return the key to refresh a stored table by, which has columns of these types."""
    in_order = list(types.values())
    return next(
        (
            key
            for key in in_order_of_merit(keys, scanner, table, types)
            if _has_sound_types(key, [in_order[place] for place in key.places], job.session, scanner, reads)
        ),
        None,
    )


def in_order_of_merit(keys: Sequence[Key], scanner: RowScanner, table: Version, types: Mapping[str, str]) -> list[Key]:
    """Sort keys so that those come first that have many values and take few look-ups."""
    names = list(types)
    keys = [key for key in keys if all(_can_match(types[names[place]]) for place in key.places)]
    if len(keys) < 2:
        return keys
    places = sorted({place for key in keys for place in key.places})
    counts = dict(zip(places, scanner.distinct_counts(table.relation, [names[p] for p in places]), strict=True))

    def values(key: Key) -> float:
        return min(prod(counts[place] for place in key.places), table.rows or float("inf"))

    enough = max(max(map(values, keys)) / _FINE_ENOUGH, _MANY_VALUES)
    return sorted(keys, key=lambda key: (-min(values(key), enough), key.routes.lookups, len(key.places), -values(key)))


def _has_sound_types(
    key: Key, key_types: Sequence[str], session: Session, scanner: RowScanner, inputs: Mapping[str, TableInput]
) -> bool:
    """Tell whether all that a key's routes take for equal has one type, so that no cast or collation comes between."""
    groups = list(_equal_terms(key))
    terms: dict[Read, list[Term]] = {}
    for read, term in dict.fromkeys(pair for _, group in groups for pair in group):
        terms.setdefault(read, []).append(term)
    types = {pair: type_ for read, each in terms.items() for pair, type_ in _typed(read, each, session, inputs)}
    operands = [
        sql_type(inputs[read.name].types[read.columns[slot]])
        for read, each in terms.items()
        for slot in slots_in(term for term in each if len(term) > 1)
    ]
    if not all(map(_has_one_form, operands)):
        return False
    has_texts = any(each.family == "text" for each in operands)
    for key_place, group in groups:
        found = {_kind(types[pair]) for pair in group} | {_kind(t) for t in key_types[key_place:][:1] if key_place >= 0}
        if len(found) > 1 or not all(_can_match(types[pair]) for pair in group):
            return False
        has_texts |= any(sql_type(types[pair]).family == "text" for pair in group)
    return not (has_texts and scanner.has_loose_texts())


def _equal_terms(key: Key) -> Iterator[tuple[int, list[tuple[Read, Term]]]]:
    """Yield each group of terms that have to agree, after their place in the key, or -1 if they are not the key's."""
    by_link: dict[Link, list[tuple[Read, tuple[Term, ...]]]] = {}
    for demand in key.routes.demands:
        sources = [(source.read, terms) for source, terms in demand.link.sources]
        by_link.setdefault(demand.link, sources).append((demand.read, demand.terms))
    for link, members in by_link.items():
        for place in range(len(members[0][1])):
            yield -1 if link.sources else place, [(read, terms[place]) for read, terms in members]
    yield from ((-1, group) for group in key.routes.alike)


def _typed(
    read: Read, terms: list[Term], session: Session, inputs: Mapping[str, TableInput]
) -> Iterator[tuple[tuple[Read, Term], str]]:
    input_ = inputs[read.name]
    computed = [term for term in terms if len(term) > 1]
    items = ", ".join(f"{term_sql(session, read, term)} AS k{place}" for place, term in enumerate(computed))
    described = session.describe(f"SELECT {items} FROM {input_.steady_name} AS t") if computed else []
    yield from (((read, term), column.type) for term, column in zip(computed, described, strict=True))
    for term in terms:
        if len(term) == 1 and isinstance(term[0], int):
            yield (read, term), input_.types[read.columns[term[0]]]


def _can_match(type_: str) -> bool:
    known = sql_type(type_)
    return known.element is None and (known.family in (*_MATCHED, "float") or known.name.startswith("enum"))


def _has_one_form(type_: SqlType) -> bool:
    """Tell whether equal values are identical. If not, as with 1.0 and 1.00, an expression can split their group."""
    is_unscaled = type_.family == "decimal" and type_.precision is None
    return _can_match(type_.text) and type_.family != "float" and not is_unscaled


def _kind(type_: str) -> str:
    """Return the same for types whose values compare alike: all integers, and all texts that are not padded."""
    known = sql_type(type_)
    is_padded = known.name in ("character", "char", "bpchar")
    return known.family if known.family in ("integer", "text") and not is_padded else known.text
