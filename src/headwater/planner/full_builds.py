"""Decides for a view, a seed or a table that can be computed again: keep it, reuse a stored version, or build."""

from __future__ import annotations

from msgspec.structs import replace

from headwater.planner.model_inputs import Decision, Situation
from headwater.planner.upstream import Stamps, is_fresh_enough, moved_on
from headwater.records import Stamp, Version

MISSING = "its stored object was dropped"
ADOPTED = "the adopted table"


def decide(it: Situation) -> Decision:
    current = it.current if it.has_same_code(it.current) else None
    if it.node.name in it.request.adopt and it.fresh.kind == "table":
        # Nothing says what code made those rows, so they stand only until the next run.
        adopted = replace(it.fresh, inputs={ADOPTED: Stamp(it.request.nonce)})
        return Decision(action="build", reason=f"adopted from {it.request.adopt[it.node.name]}", version=adopted)
    if it.forced:
        return Decision(action="build", reason="forced" if current else None, version=it.fresh)
    reason = _why_stale(it, current) if current else MISSING if it.has_same_code(it.before) else None
    if current and reason is None:
        return Decision(action="keep", reason=_why_kept(it, current), version=current)
    for version in it.warehouse.versions(it.node.name):
        if it.has_same_code(version) and _may_use(it, version) and _is_fit(it, version):
            return Decision(action="reuse", reason=f"built before, in {version.environment}", version=version)
    fresh = it.fresh
    if current and current.kind == "view":
        fresh = replace(fresh, salt=current.salt)
    return Decision(action="build", reason=reason, version=fresh)


def _why_stale(it: Situation, version: Version) -> str | None:
    moved = [
        name
        for name in {**version.parents, **it.fresh.parents}
        if version.parents.get(name) != it.fresh.parents.get(name)
    ]
    if version.kind == "view":
        if moved:
            return f"re-pointed at {_first(moved)}"
        return "reads the clock" if it.node.fixes_clock and it.request.takes_data else None
    if version.holds_parents and any(not _is_versioned(it, version.parents.get(name)) for name in moved):
        return f"re-pointed at {_first(moved)}"
    if version.misread and it.request.takes_data:
        return "its source's files are read by new rules"
    return new_data(it, version.inputs) if it.takes_data(version.built_at) else None


def new_data(it: Situation, built_from: Stamps) -> str | None:
    origins = moved_on(built_from, it.inputs)
    if ADOPTED in origins:
        return "first build since it was adopted"
    if others := [origin for origin in origins if origin != it.node.name]:
        return f"new data in {_first(others)}"
    if origins:
        return "reads files" if it.node.reads_files else it.node.unseen or "reads the clock"
    return None


def _why_kept(it: Situation, version: Version) -> str:
    if it.request.takes_data and version.kind != "view" and new_data(it, version.inputs):
        return "its schedule is not due"
    return "nothing that it uses changed"


def _may_use(it: Situation, version: Version) -> bool:
    """An object that takes the published name belongs to its environment. Others may only look at prod's."""
    if version.versioned or version.environment == it.request.environment:
        return True
    return version == it.warehouse.version_of(it.warehouse.prod.get(version.model))


def _is_fit(it: Situation, version: Version) -> bool:
    if version.holds_parents and version.parents != it.fresh.parents:
        return False
    if version.kind == "view":
        rendered_now = it.node.fixes_clock and it.request.takes_data
        return not rendered_now and is_fresh_enough(version.inputs, it.fresh.inputs, it.fresh.inputs)
    if it.request.takes_data:
        return not version.misread and not moved_on(version.inputs, it.inputs)
    return is_fresh_enough(version.inputs, it.inputs, _shown(it))


def _shown(it: Situation) -> Stamps:
    """The data that this model shows, or else the newest that the environment shows anywhere.

    What prod shows counts too, so that the version can be promoted.
    """
    in_prod = it.warehouse.version_of(it.warehouse.prod.get(it.node.name))
    own = [pair for version in (it.before, in_prod) if version for pair in version.inputs.items()]
    return it.warehouse.newest_stamps | dict(sorted(own, key=lambda pair: pair[1].seen_at or 0))


def _is_versioned(it: Situation, version_id: str | None) -> bool:
    parent = it.warehouse.records.versions.get(version_id or "")
    return parent is None or parent.versioned


def _first(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"
