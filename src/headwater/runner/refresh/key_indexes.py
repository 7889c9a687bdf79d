"""Indexes the large tables that a key's routes go through, on an engine that would otherwise read all their rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from headwater.engines.protocol import unless_refused
from headwater.engines.protocol.row_scanner import RowScanner
from headwater.lineage.keys.find import Key
from headwater.lineage.keys.operators import Read, Term
from headwater.records import Version
from headwater.runner.job import Job
from headwater.runner.refresh.inputs import TableInput
from headwater.sql.names import Relation

_WORTH_AN_INDEX = 500_000


def index_routes(
    job: Job, scanner: RowScanner, table: Version, names: Sequence[str], key: Key, reads: Mapping[str, TableInput]
) -> None:
    """Index a table by its key, whose columns are `names`, and its inputs by what is looked up in them.

    Only prod does, since the tables of other environments are often prod's own.
    """
    if not (scanner.needs_indexes and job.context.request.is_prod):
        return
    for relation, rows, columns in ((table.relation, table.rows or 0, names), *_looked_up(key, reads)):
        if rows >= _WORTH_AN_INDEX:
            with job.context.tracker.turns[str(relation)], unless_refused(job.raise_if_cancelled):
                scanner.index(relation, columns)


def _looked_up(key: Key, reads: Mapping[str, TableInput]) -> Iterator[tuple[Relation, int, list[str]]]:
    demands = key.routes.demands
    forward = ((demand.read, demand.terms) for demand in demands)
    sources = (pair for demand in demands for pair in demand.link.sources)
    backward = ((source.read, terms) for source, terms in sources if not set(source.terms) <= set(terms))
    for read, terms in (*forward, *backward):
        input_ = reads[read.name]
        if (columns := _bare_columns(read, terms)) and (relation := input_.own_table):
            yield relation, input_.rows, columns


def _bare_columns(read: Read, terms: Sequence[Term]) -> list[str] | None:
    slots = [term[0] for term in terms if len(term) == 1 and isinstance(term[0], int)]
    return [read.columns[slot] for slot in slots] if len(slots) == len(terms) else None
