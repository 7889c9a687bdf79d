"""Carries out a build with as little work as its inputs allow.

A table remembers the state of each input that it was computed from: its `Basis`. If the columns that it needs still
hold the same rows, the new version takes over the old table. If the changed rows are known and few, only the keys that
they affect are computed again. Otherwise, and whenever anything is in doubt, it is built whole.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain

from msgspec.structs import replace

from headwater.engines.protocol import Traits, unless_refused
from headwater.engines.protocol.row_scanner import RowScanner
from headwater.graph.column_needs import columns_needed
from headwater.planner.steps import BuildStep, Refresh
from headwater.records import Basis, Seen, Version
from headwater.runner.build import build
from headwater.runner.job import Job
from headwater.runner.refresh.flat_query import NotKeyedError
from headwater.runner.refresh.inputs import TableInput, have_same_rows
from headwater.runner.refresh.keyed_query import KeyedQuery
from headwater.runner.refresh.same_rows import keep_object, reads_same_objects
from headwater.warehouse.state.ledger import Transaction

LARGE = 250_000
"""A table whose inputs have fewer rows than this is built whole in the time that finding its keys would take."""
_MOST_CHANGED = 0.25
"""Beyond this share of an input's rows, following the changes costs more than it saves."""
_SAME = "the data that it uses is the same"


def build_or_refresh(job: Job, step: BuildStep) -> None:
    tracker = job.context.tracker
    _build_or_refresh(job, replace(step, version=tracker.restamped(step.version, job.context.request.nonce)))
    if job.outcome.version:
        tracker.note_stamps(step.version, job.outcome.version)


def _build_or_refresh(job: Job, step: BuildStep) -> None:
    if step.same_view and reads_same_objects(job, step, step.same_view):
        keep_object(job, step.same_view, step.version, "nothing that it uses changed", has_passed_checks=False)
    elif step.refresh and (scanner := job.session.row_scanner()):
        _Refresher(job, step, step.refresh, scanner).carry_out()
    else:
        build(job, step)


def modes_in_part(traits: Traits, scanner: RowScanner | None) -> tuple[str, ...]:
    """Return the values of `refresh` with which an engine refreshes in part."""
    # The many tables of a refresh could be read by other roles, were they not temporary.
    if scanner is None or ("grants" in traits.enforces and not traits.has_temporary_tables):
        return ()
    return ("auto", "partial") if scanner.is_cheap else ("partial",)


class _Refresher:
    def __init__(self, job: Job, step: BuildStep, plan: Refresh, scanner: RowScanner) -> None:
        self._job = job
        self._step = step
        self._plan = plan
        self._scanner = scanner
        self._mode = step.model.settings.refresh
        # Most builds have no source to look at and nothing to compare with, so they pay for none of this.
        is_compared = plan.previous or any(each.kind != "table" for each in plan.inputs.values())
        needed = job.context.tracker.needed_by(step) if is_compared else {}
        self._inputs = {name: TableInput(job, name, each, needed.get(name)) for name, each in plan.inputs.items()}

    @property
    def _types(self) -> str:
        return self._job.context.tracker.looks.type_definitions(self._scanner, self._job.site)

    def carry_out(self) -> None:
        job, inputs, is_looked_at = self._job, self._inputs.values(), False
        with unless_refused(job.raise_if_cancelled):
            if is_looked_at := all(each.scanner and each.token() for each in inputs):
                self._find_mirrors()
                if self._without_a_full_build():
                    return
                if self._reads_mirrors() and self._query:
                    self._build(self._query.flat.over(self._mirror_for))
                    return
        if is_looked_at:
            self._build(None)
        else:
            build(job, self._step)

    @cached_property
    def _query(self) -> KeyedQuery | None:
        """The model's query with its keys, if it may be refreshed in part and that is worth it."""
        job, inputs = self._job, self._inputs
        if self._mode not in modes_in_part(job.traits, self._scanner) or job.sql.runs_elsewhere:
            return None
        if not all(each.is_here for each in inputs.values()):
            return None
        if self._mode == "auto" and sum(each.rows for each in inputs.values()) < LARGE:
            return None
        tables = {name: list(each.types) for name, each in inputs.items()}
        versions = job.context.tracker.versions
        functions = {name: job.session.qualify(versions[id_].relation) for name, id_ in self._plan.functions.items()}
        with suppress(NotKeyedError):
            return KeyedQuery(self._step.node, self._plan.views, job.session.dialect, tables, functions)
        return None

    def _find_mirrors(self) -> None:
        """Make or bring up to date the mirrors that a partial refresh of this table could use, now or later."""
        outside = [each for each in self._inputs.values() if each.outside]
        # Other environments come and go too often to be worth a copy of a source.
        may_create = self._job.context.request.is_prod or self._mode == "partial"
        for each in outside:
            if self._query and (each.may_move or self._query.keys_for([each.name])):
                each.find_mirror(may_create=may_create)

    def _without_a_full_build(self) -> bool:
        plan, previous = self._plan, self._plan.previous
        basis = previous and previous.basis
        if not previous or not basis or basis.seen.keys() != self._inputs.keys() or basis.types != self._types:
            return False
        is_same_logic = plan.has_same_code or (basis.recipe, basis.views) == (plan.recipe, plan.views_recipe)
        # An edit upstream may have given the same bytes another collation, which no hash of them shows.
        if not plan.has_same_code and (
            basis.recipe != plan.recipe or self._job.context.tracker.may_have_collations(self._scanner, self._job.site)
        ):
            return False
        changed = (name for name, each in self._inputs.items() if not each.is_same_as(basis.seen[name]))
        if first := next(changed, None):
            return is_same_logic and self._in_part(basis, chain([first], changed))
        seen = {name: each.kept(basis.seen[name]) for name, each in self._inputs.items()}
        if not (is_same_logic or self._views_give_the_same(previous, basis, seen)):
            return False
        version = self._vouched(self._step.version, seen)
        keep_object(self._job, previous, version, _SAME, has_passed_checks=plan.has_passed_checks)
        return True

    def _views_give_the_same(self, previous: Version, basis: Basis, seen: Mapping[str, Seen]) -> bool:
        """Tell whether the edited views that it reads give the rows that they gave before, over the same inputs."""
        versions, now = self._job.context.tracker.versions, self._step.version.parents
        # The old views may have needed other columns than the new ones do.
        is_as_before = all(
            each.state == basis.seen[name].state or (each.digest and each.digest == basis.seen[name].digest)
            for name, each in seen.items()
        )
        edited = {name: old for name, old in previous.parents.items() if name in self._plan.views and old != now[name]}
        if not is_as_before or not versions.keys() >= set(edited.values()):
            return False
        needed, compare = columns_needed(self._step.node), partial(have_same_rows, self._job.session, self._scanner)
        return all(
            compare(versions[old].relation, versions[now[name]].relation, needed[name]) for name, old in edited.items()
        ) and all(each.as_read(in_snapshot=False) for each in self._inputs.values())

    def _in_part(self, basis: Basis, changed: Iterable[str]) -> bool:
        query, is_forced = self._query, self._mode == "partial"
        if query is None or any(each.may_move and not each.mirror for each in self._inputs.values()):
            return False
        changes: dict[str, str] = {}
        for name in changed:
            input_, has_key = self._inputs[name], query.keys_for([*changes, name])
            found = input_.changes_since(basis.seen[name], however_many=is_forced) if has_key else None
            if found is None or not (is_forced or found[1] <= max(input_.rows, LARGE) * _MOST_CHANGED):
                return False
            changes[name] = self._job.session.qualify(found[0])
        from headwater.runner.refresh.in_part import PartialRefresh

        version = self._vouched(self._step.version, {name: each.now() for name, each in self._inputs.items()})
        refresh = PartialRefresh(self._job, self._step, self._scanner, query, self._inputs)
        return refresh.carry_out(version, changes, whatever_the_size=is_forced)

    def _reads_mirrors(self) -> bool:
        """Whether a full build reads the mirrors, because the sources themselves may be written meanwhile."""
        moving = [each for each in self._inputs.values() if each.may_move]
        is_mirrored = bool(moving) and all(each.mirror for each in moving)
        return is_mirrored and self._query is not None and not self._query.has_row_subqueries

    def _mirror_for(self, read: str) -> str:
        assert self._query is not None
        input_ = self._inputs[self._query.flat.reads[read]]
        return input_.with_all_columns(input_.steady_name) if input_.may_move else input_.steady_name

    def _build(self, over_mirrors: str | None) -> None:
        """Build the table whole, and record what it has read."""
        inputs, in_snapshot = self._inputs, list[bool]()
        may_move = over_mirrors is None and any(each.may_move for each in inputs.values())

        def begin() -> None:
            in_snapshot.append(may_move and not self._step.hooks and self._scanner.hold_snapshot())

        def finish(_: Transaction, version: Version) -> Version:
            if not may_move:
                return self._vouched(version, {name: each.now() for name, each in inputs.items()})
            return self._vouched(
                version, {name: each.as_read(in_snapshot=in_snapshot[0]) for name, each in inputs.items()}
            )

        build(self._job, self._step, query=over_mirrors, begin=begin, finish=finish)
        # After a change of data that was too large to follow, the next may be too, so indexes wait until it is not.
        if not (self._plan.previous and self._plan.has_same_code) and self._scanner.needs_indexes:
            with unless_refused(self._job.raise_if_cancelled):
                self._index()

    def _index(self) -> None:
        """Give a new table and its inputs the indexes that its first refresh would otherwise have to build."""
        job, table = self._job, self._job.outcome.version
        if table is None or not job.context.request.is_prod or (query := self._query) is None:
            return
        from headwater.runner.refresh.key_choice import best_key
        from headwater.runner.refresh.key_indexes import index_routes

        reads = {read: self._inputs[name] for read, name in query.flat.reads.items()}
        types = job.session.types_at(table.relation)
        if query.has_columns(types) and (key := best_key(query.keys_for(()), job, self._scanner, table, types, reads)):
            index_routes(job, self._scanner, table, [list(types)[place] for place in key.places], key, reads)

    def _vouched(self, version: Version, seen: Mapping[str, Seen | None]) -> Version:
        """Return a version with its basis. A source that has moved on since the plan gets a stamp that none repeats."""
        tracker, nonce = self._job.context.tracker, self._job.context.request.nonce
        known = {name: each for name, each in seen.items() if each}
        read = {name: known[name].state if name in known else "" for name in seen}
        outdated = {token for name, token in tracker.planned_tokens.items() if read.get(name, token) != token}
        stamps = {o: replace(s, token=nonce) if s.token in outdated else s for o, s in version.inputs.items()}
        basis = (
            Basis(self._plan.recipe, self._plan.views_recipe, known, self._types) if len(known) == len(seen) else None
        )
        return replace(version, basis=basis, inputs=stamps)
