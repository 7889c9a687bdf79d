"""What the planner is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import Struct

from headwater.graph.graph import Graph
from headwater.planner.scope import RunScope
from headwater.planner.steps import Step
from headwater.records import Code, Lease
from headwater.sql.names import Site


class Progress(Struct, frozen=True, kw_only=True):
    """How far a run has come that plans again whenever templates get their answers."""

    unsettled: frozenset[str] = frozenset()
    """The models that it has still to render."""
    has_begun: bool = False
    done: Mapping[str, Step] = {}
    leased: frozenset[str] | None = None
    """The mirrors and versions that it has told other runs that it writes. None if it may write any."""


class PlanInputs(Struct, frozen=True, kw_only=True):
    """What the planner decides from, apart from the request and the records."""

    project: Graph
    """As the files say."""
    graph: Graph
    """The models that the scope writes, over their other parents as those are published."""
    scope: RunScope
    code: Mapping[str, Code]
    """Of each model that the scope writes."""
    code_ids: Mapping[str, str]
    shown_code: Mapping[str, Code] = {}
    """By id, what the environment shows for the models that were edited."""
    source_tokens: Mapping[str, str] = {}
    """For the sources that can say whether they changed."""
    row_tokens: Mapping[str, str] = {}
    feeding_appends: frozenset[str] = frozenset()
    """The models that leave the second stamp of a source aside."""
    other_runs: Sequence[Lease] = ()
    """Those that are alive."""
    edited_outside: frozenset[str] = frozenset()
    """The models upstream that run as they are published, although their files say something else."""
    file_sources: Mapping[str, str] = {}
    """The SQL that reads each."""
    identities: Mapping[str, str] = {}
    """Of the sources, where a view would stay with a table that was swapped out."""
    places: Mapping[str, str] = {}
    """A digest of where each source is that another checkout may find elsewhere: in files, or on another connection."""
    scanned: frozenset[Site] = frozenset()
    """Of the sites that incremental models read, those whose engine can compare rows."""
    compiler: str
    progress: Progress = Progress()
