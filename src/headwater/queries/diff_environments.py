"""Compares every table that two environments do not share, and reads no more of each than can differ."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

from headwater.engines.protocol import ConnectionLostError, EngineError
from headwater.errors import HeadwaterError
from headwater.planner.upstream import fingerprints_read, tokens
from headwater.planner.warehouse_state import WarehouseState
from headwater.queries.diff import Sides, sides_of
from headwater.queries.diff_result import Diff, EnvironmentDiff
from headwater.records import SOURCE, Version
from headwater.workspace.workspace import Workspace


def diff_environments(workspace: Workspace, against: str, threads: int | None) -> EnvironmentDiff:
    sides, nodes = sides_of(workspace, against), workspace.graph.nodes
    old, new = _tables(sides.old), _tables(sides.new)
    history, wanted, skipped, shared = _History(sides.new), {}, {}, 0
    for name in [*(name for name in nodes if name in new), *sorted(new.keys() - nodes.keys())]:
        if name not in old:
            continue
        columns = history.columns_that_can_differ(old[name], new[name])
        if columns == set() and list(old[name].fingerprints.columns) == list(new[name].fingerprints.columns):
            shared += 1
        elif sample := new[name].sample or old[name].sample:
            skipped[name] = f"it is built from a sample ({sample})"
        elif name not in nodes or nodes[name].model is None:
            skipped[name] = "these files have no such model"
        else:
            wanted[name] = columns
    with ThreadPoolExecutor(threads or workspace.engine.threads) as pool:
        try:
            answers = list(pool.map(partial(_compared, workspace, sides), wanted, wanted.values()))
        finally:
            # After Ctrl-C, the pool would wait for them.
            sides.interrupt()
    skipped |= {name: answer for name, answer in zip(wanted, answers, strict=True) if isinstance(answer, str)}
    return EnvironmentDiff(
        environment=sides.new.environment,
        against=sides.old.environment,
        models=tuple(answer for answer in answers if isinstance(answer, Diff)),
        added=tuple(sorted(name for name in new.keys() - old.keys() if not new[name].sample)),
        # An environment lacks what the other has gained since it was made, so only the files tell what it removed.
        removed=tuple(sorted(old.keys() - new.keys() - nodes.keys())),
        skipped=skipped,
        shared=shared,
    )


def _tables(side: WarehouseState) -> dict[str, Version]:
    shown = ((name, side.version_of(each)) for name, each in side.own.items() if each.relation)
    return {name: version for name, version in shown if version and not version.relation.is_function}


def _compared(workspace: Workspace, sides: Sides, name: str, columns: set[str] | None) -> Diff | str:
    """Return a table's diff, or why there is none. One table's fault costs the others nothing."""
    try:
        return sides.compare(workspace.graph.nodes[name], (), only=columns)
    except ConnectionLostError:
        raise
    except HeadwaterError as failure:
        return failure.problems[0].message
    except EngineError:
        # The engine's words may quote a row, and this report is made to be posted.
        return f"the engine refused to compare it; `headwater diff {name}` says why"


class _History:
    """Tells from the records what two versions of a model have in common."""

    def __init__(self, found: WarehouseState) -> None:
        self._records = found.records
        self._by_state = {version.state: version.id for version in found.records.versions.values()}
        self._has_same_data = cache(self._same_data)

    def columns_that_can_differ(self, old: Version, new: Version) -> set[str] | None:
        """Return the columns, in lower case, whose values can differ where the rows cannot. None if those can."""
        if old.id == new.id or (old.store and old.store == new.store and old.columns == new.columns):
            return set()
        if old.kind == new.kind == "table" and old.state == new.state:
            return set()
        if old.store or new.store or not self._has_same_data(old.id, new.id):
            return None
        before, after = fingerprints_read(old, None)[0], fingerprints_read(new, None)[0]
        if before.rows != after.rows or "*" in after.columns:
            return None
        return {name.lower() for name, print_ in after.columns.items() if before.columns.get(name, print_) != print_}

    def _same_data(self, first: str, second: str) -> bool:
        """Tell whether two versions rest on the same rows of every source, whatever their code does with them."""
        old, new = self._records.versions.get(first), self._records.versions.get(second)
        if first == second and (old or first.startswith(SOURCE)):
            return True
        if old is None or new is None or old.kind != new.kind or old.reads_clock or new.reads_clock:
            return False
        if old.store or new.store:
            return old.store == new.store
        if old.kind == "view":
            return all(
                self._has_same_data(id_, new.parents[name]) for name, id_ in old.parents.items() if name in new.parents
            )
        if old.inputs and tokens(old.inputs) == tokens(new.inputs):
            return True
        if not (old.basis and new.basis):
            return not old.inputs and not new.inputs
        seen = (
            (each.state, new.basis.seen[name].state) for name, each in old.basis.seen.items() if name in new.basis.seen
        )
        return all(
            (was == now and was != "") or self._has_same_data(self._by_state.get(was, ""), self._by_state.get(now, "?"))
            for was, now in seen
        )
