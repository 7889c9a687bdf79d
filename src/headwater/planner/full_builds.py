"""Decides for a view, a seed or a table that can be computed again: keep it, reuse a stored version, or build."""

from __future__ import annotations

from msgspec.structs import replace

from headwater.planner.model_inputs import Decision, ModelInputs
from headwater.planner.upstream import ROWS_OF, Stamps, is_fresh_enough, moved_on
from headwater.records import Stamp, Version
from headwater.sql.names import Relation

MISSING = "its stored object was dropped"
ADOPTED = "the adopted table"


def decide(inputs: ModelInputs) -> Decision:
    """Keep the published version if it is up to date, else reuse one that fits, else build."""
    current = inputs.current if inputs.has_same_code(inputs.current) else None
    if inputs.node.name in inputs.request.adopt and inputs.fresh.kind == "table":
        # Nothing says what code made those rows, so they stand only until the next run.
        adopted = replace(inputs.fresh, inputs={ADOPTED: Stamp(inputs.request.nonce)})
        return Decision(
            action="build", reason=f"adopted from {inputs.request.adopt[inputs.node.name]}", version=adopted
        )
    if inputs.forced:
        return Decision(action="build", reason="forced" if current else None, version=inputs.fresh)
    reason = _why_stale(inputs, current) if current else MISSING if inputs.has_same_code(inputs.before) else None
    if current and reason is None:
        return Decision(action="keep", reason=_why_kept(inputs, current), version=current)
    # A seed that was tried before dbt's table was adopted has not been held against that table's types.
    is_untried = typed_seed(inputs) and inputs.current and ADOPTED in inputs.current.inputs
    for version in () if is_untried else inputs.warehouse.versions(inputs.node.name):
        if inputs.has_same_code(version) and _may_use(inputs, version) and _is_fit(inputs, version):
            return Decision(action="reuse", reason=f"built before, in {version.environment}", version=version)
    fresh = inputs.fresh
    if current and current.kind == "view":
        fresh = replace(fresh, salt=current.salt)
    return Decision(
        action="build", reason=reason, version=fresh, only_repoints=bool(current and _repointed(inputs, current))
    )


def typed_seed(inputs: ModelInputs) -> Relation | None:
    """Return the published table of a seed whose types dbt would keep, which it does until a full refresh."""
    current, request = inputs.current, inputs.request
    starts_anew = inputs.node.name in request.adopt or (inputs.selected and request.full_refresh)
    return current.relation if current and inputs.model.settings.read_as and not starts_anew else None


def _repointed(inputs: ModelInputs, version: Version) -> list[str]:
    """Return the parents with other versions, if the model's object has to be made again to read those."""
    parents = inputs.fresh.parents
    moved = [name for name in {**version.parents, **parents} if version.parents.get(name) != parents.get(name)]
    reads_swapped = version.holds_parents and any(
        not _is_versioned(inputs, version.parents.get(name)) for name in moved
    )
    return moved if version.kind == "view" or reads_swapped else []


def _why_stale(inputs: ModelInputs, version: Version) -> str | None:
    """Say why a version with the present code has to be built again, or return None."""
    if moved := _repointed(inputs, version):
        return f"re-pointed at {_first(moved)}"
    if version.kind == "view":
        return "reads the clock" if inputs.node.fixes_clock and inputs.request.takes_data else None
    if version.misread and inputs.request.takes_data:
        return "its source's files are read by new rules"
    return new_data(inputs, version.inputs) if inputs.takes_data(version.built_at) else None


def new_data(inputs: ModelInputs, built_from: Stamps) -> str | None:
    """Say which data has moved on since a table was built from these stamps, or return None."""
    origins = list(dict.fromkeys(each.removesuffix(ROWS_OF) for each in moved_on(built_from, inputs.stamps)))
    if ADOPTED in origins:
        return "first build since it was adopted"
    if others := [origin for origin in origins if origin != inputs.node.name]:
        return f"new data in {_first(others)}"
    if origins:
        return "reads files" if inputs.node.reads_files else inputs.node.unseen or "reads the clock"
    return None


def _why_kept(inputs: ModelInputs, version: Version) -> str:
    if inputs.request.takes_data and version.kind != "view" and new_data(inputs, version.inputs):
        return "its schedule is not due"
    return "nothing that it uses changed"


def _may_use(inputs: ModelInputs, version: Version) -> bool:
    """Whether the environment may show a version.

    Prod takes none whose sources were read elsewhere. Of those under a published name, others may use only prod's.
    """
    request = inputs.request
    if version.environment == request.environment:
        return True
    # One that was built under a later clock would keep its schedule from coming due until then.
    is_ahead = inputs.model.settings.schedule is not None and version.built_at > request.now
    if request.is_prod and (is_ahead or version.places != inputs.fresh.places):
        return False
    return version.versioned or version == inputs.warehouse.version_of(inputs.warehouse.prod.get(version.model))


def _is_fit(inputs: ModelInputs, version: Version) -> bool:
    if version.holds_parents and version.parents != inputs.fresh.parents:
        return False
    if version.kind == "view":
        rendered_now = inputs.node.fixes_clock and inputs.request.takes_data
        return not rendered_now and is_fresh_enough(version.inputs, inputs.fresh.inputs, inputs.fresh.inputs)
    if inputs.request.takes_data:
        return not version.misread and not moved_on(version.inputs, inputs.stamps)
    return is_fresh_enough(version.inputs, inputs.stamps, _shown(inputs))


def _shown(inputs: ModelInputs) -> Stamps:
    """Return the stamps of the data that a reused version must be at least as new as.

    That is the data that this model shows, or else the newest that the environment shows anywhere. What prod shows
    counts too, so that the version can be promoted.
    """
    in_prod = inputs.warehouse.version_of(inputs.warehouse.prod.get(inputs.node.name))
    own = [pair for version in (inputs.before, in_prod) if version for pair in version.inputs.items()]
    return inputs.warehouse.newest_stamps | dict(sorted(own, key=lambda pair: pair[1].seen_at or 0))


def _is_versioned(inputs: ModelInputs, version_id: str | None) -> bool:
    parent = inputs.warehouse.records.versions.get(version_id or "")
    return parent is None or parent.versioned


def _first(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"
