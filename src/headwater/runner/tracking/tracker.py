"""What one run knows of its tables' contents. Its jobs share this, and keep it current as they commit."""

from __future__ import annotations

import threading
from collections import defaultdict
from functools import cached_property

from msgspec.structs import replace

from headwater.engines.protocol.row_scanner import RowScanner
from headwater.graph.column_needs import Needed, ProjectNeeds, needed_through
from headwater.planner.plan import Plan
from headwater.planner.steps import BuildStep, runs_other_writes
from headwater.planner.upstream import ROWS_OF
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import Copy, Mirror, Version
from headwater.runner.tracking.outside_tables import Looks, OutsideTable
from headwater.sql.names import Relation, Site, site_of
from headwater.warehouse.connections import Engines


class Tracker:
    def __init__(self, plan: Plan, found: WarehouseState, engines: Engines) -> None:
        records, kind_of = found.records, found.inventory.kind_of
        self.looks = Looks(ProjectNeeds(plan.project))
        self.versions: dict[str, Version] = dict(records.versions)
        self.copies: dict[str, Copy] = {
            id_: each for id_, each in records.copies.items() if each.relation is None or kind_of(each.relation)
        }
        self.turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        """One job at a time brings a table's mirror up to date."""
        self.in_use: set[str] = set()
        """The series whose mirror has to stay as it is for the rest of the run."""
        self._engines = engines
        self._moved: set[str] = set()
        self.follow(plan)

    def follow(self, plan: Plan) -> None:
        """Go by this plan from now on. No job may be running."""
        self.planned_tokens = plan.row_tokens
        self.may_mirror = plan.mirrored
        self._project = plan.project
        vars(self).pop("_names_a_collation", None)
        self._needed: dict[str, dict[str, Needed]] = {}
        self._readers: dict[str, list[BuildStep]] = {}
        for step in plan.steps.values():
            if isinstance(step, BuildStep) and step.refresh:
                for name in step.refresh.inputs:
                    self._readers.setdefault(name, []).append(step)
        self._comparable = plan.comparable
        self._has_writing_hooks = any(runs_other_writes(step, scripts=False) for step in plan.steps.values())

    def is_quiet(self, table: OutsideTable) -> bool:
        """Whether nothing can change a table while a job reads it. A script runs only when no other job does."""
        is_alone = self._engines.at(site_of(table.location)).traits.has_one_writer
        return is_alone and table.is_table and not self._has_writing_hooks

    def note_stamps(self, planned: Version, made: Version) -> None:
        """Note if a table has read other rows than the plan's stamps stand for. It passes on a stamp of each kind."""
        kinds = {name.endswith(ROWS_OF) for name, stamp in made.inputs.items() if stamp != planned.inputs.get(name)}
        if kinds:
            self._moved.add(made.model + ROWS_OF)
        if False in kinds:
            self._moved.add(made.model)

    def restamped(self, version: Version, token: str) -> Version:
        """Give a version a stamp that none repeats for each such table. The source may come back to the planned one."""
        moved = {name: replace(stamp, token=token) for name, stamp in version.inputs.items() if name in self._moved}
        return replace(version, inputs=version.inputs | moved) if moved else version

    def may_have_collations(self, scanner: RowScanner, site: Site) -> bool:
        """Whether any table or view at a site may have a collation of its own, now or later in the run."""
        return self._names_a_collation or bool(self.looks.collations(scanner, site))

    @cached_property
    def _names_a_collation(self) -> bool:
        return any(node.model and "collate" in node.model.sql.lower() for node in self._project.nodes.values())

    def needed_by(self, step: BuildStep) -> dict[str, Needed]:
        """Return the columns that a step needs of each of its inputs."""
        if step.name not in self._needed:
            self._needed[step.name] = needed_through(step.node, step.refresh.views if step.refresh else {})
        return self._needed[step.name]

    def needed_of(self, name: str) -> list[Needed]:
        """Return each set of an input's columns that some step needs."""
        return list(dict.fromkeys(self.needed_by(step).get(name) for step in self._readers.get(name, ())))

    def all_copies(self) -> list[Copy]:
        return list(self.copies.values())

    def table_in(self, state: str) -> Relation | None:
        """Return a stored table that holds a state of a model's rows."""
        version = self.versions.get(self._comparable.get(state, ""))
        return version.relation if version and version.state == state else None

    def has_mirror(self, table: str) -> bool:
        return any(each.table == table for each in self.all_copies())

    def mirrors(self, series: str) -> list[Mirror]:
        """Return the mirrors of a series, oldest first."""
        found = (each for each in self.all_copies() if isinstance(each, Mirror) and each.series == series)
        return sorted(found, key=lambda each: each.made_at)
