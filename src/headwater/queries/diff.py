"""Compares a model in two environments. The rows are compared in the warehouse, by `warehouse/row_diffs.py`."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from functools import partial
from itertools import islice
from typing import Any

from headwater.engines.protocol import Session
from headwater.errors import HeadwaterError, did_you_mean, error
from headwater.graph.graph import Node
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.settings.config import Config
from headwater.project.settings.config_file import load_config
from headwater.project.settings.environments import environment_name
from headwater.queries.diff_keys import declared_key, is_likely_key
from headwater.queries.diff_result import (
    ChangedRow,
    Diff,
    RowsDiff,
    Samples,
    Values,
    columns_diff,
    is_reordered,
    paired,
)
from headwater.queries.personal_columns import PersonalColumns
from headwater.runner.privacy.errors import HIDDEN
from headwater.sql.columns import ColumnMap, spellings
from headwater.sql.names import Relation
from headwater.warehouse.row_diffs import RowComparison, Shared, Tally
from headwater.workspace.locations import model_named, shown_at, warehouse_of
from headwater.workspace.workspace import Workspace

_KEYS_TRIED = 3
_ONE_WAREHOUSE = "a diff is computed in one warehouse, so both environments must be on one connection"


def diff(workspace: Workspace, model: str, against: str, key: Sequence[str]) -> Diff:
    """Compare a model's columns and rows with those in `against`, pairing rows by `key` or the model's own."""
    node = model_named(workspace, model)
    return sides_of(workspace, against).compare(node, key)


def sides_of(workspace: Workspace, against: str) -> Sides:
    against = environment_name(against)
    _require_comparable(workspace.config, against)
    warehouse = warehouse_of(workspace)
    new, old = (as_environment(warehouse, name) for name in (workspace.config.environment, against))
    return Sides(workspace, old, new)


class Sides:
    """Two environments in one warehouse. Several threads may compare at once."""

    def __init__(self, workspace: Workspace, old: WarehouseState, new: WarehouseState) -> None:
        self.old, self.new = old, new
        self._graph = workspace.graph
        self._engines = workspace.engines
        self._busy: set[Session] = set()
        self._personal = PersonalColumns(workspace, [old, new])

    def compare(self, node: Node, key: Sequence[str], only: Container[str] | None = None) -> Diff:
        """Compare one model. If `only` some columns can differ, and a key pairs the rows, no others are read."""
        environment, against = self.new.environment, self.old.environment
        if node.materialized in ("script", "function"):
            raise error(f"{node.name} is a {node.materialized}, which has no rows", hint="name a table or a view")
        old_table, new_table = shown_at(self.old, node.name), shown_at(self.new, node.name)
        if not self.new.inventory.are_joined(old_table.site, new_table.site):
            message = f"{node.name} is {old_table} in {against}, and {new_table} in {environment}"
            raise error(message, hint=_ONE_WAREHOUSE)
        with self._engines.borrowed(new_table.site) as session:
            self._busy.add(session)
            try:
                return self._compare(session, node, (old_table, new_table), key, only)
            finally:
                self._busy.remove(session)

    def interrupt(self) -> None:
        """Stop the queries that other threads are waiting for."""
        for session in self._busy.copy():
            session.interrupt()

    def _compare(
        self,
        session: Session,
        node: Node,
        tables: tuple[Relation, Relation],
        key: Sequence[str],
        only: Container[str] | None,
    ) -> Diff:
        (old_table, new_table), environment, against = tables, self.new.environment, self.old.environment
        old, new = session.columns(old_table), session.columns(new_table)
        shared = [Shared(*pair) for pair in paired(old, new)]
        in_both = spellings(pair.new.name for pair in shared)
        known = declared_key(node)
        # A key that has just been renamed pairs nothing.
        key = key or (known if all(name in in_both for name in known) else ())
        keyed = _key_indexes(node, key, [pair.new.name for pair in shared], [column.name for column in (*old, *new)])
        qualified = session.qualify(old_table), session.qualify(new_table)
        keyed = keyed or self._found_key(session, node, qualified, shared)
        keyed_by = tuple(shared[index].new.name for index in keyed)
        # Another key may pair a row with another row, which can differ in any column.
        pairs_alike = bool(keyed) and only is not None and not any(name.lower() in only for name in keyed_by)
        if only is not None and (pairs_alike or not only):
            is_read = [each.new.name.lower() in only or each.old.type != each.new.type for each in shared]
            shared = [each for each, reads in zip(shared, is_read, strict=True) if reads or each.new.name in keyed_by]
        names = [pair.new.name for pair in shared]
        indexes = [names.index(name) for name in keyed_by]
        comparison = RowComparison(session, qualified, shared, indexes)
        tally = comparison.tally()
        if tally.repeated_keys and only is not None:
            return self._compare(session, node, tables, key, None)
        rows, samples = rows_diff(tally, names, indexes, partial(self._personal.holds, node))
        columns = columns_diff(old, new)
        replaced = comparison.with_other_values() if not keyed and tally.added and tally.removed else []
        return Diff(
            node.name,
            environment,
            against,
            keyed_by,
            columns,
            rows,
            samples,
            is_reordered(old, new),
            tuple(names),
            tuple(names[index] for index in replaced),
        )

    def _found_key(self, session: Session, node: Node, tables: tuple[str, str], shared: list[Shared]) -> list[int]:
        """Return the index of a column that is likely to be the key and is in fact unique, if there is one."""
        likely = (at for at, each in enumerate(shared) if is_likely_key(self._graph, node, each.new.name))
        for at in islice(likely, _KEYS_TRIED):
            if RowComparison(session, tables, [shared[at]], [0]).is_unique():
                return [at]
        return []


def rows_diff(
    tally: Tally, names: list[str], key: list[int], is_personal: Callable[[str], bool]
) -> tuple[RowsDiff, Samples]:
    """Return a tally's counts and samples under the columns' names, without personal data."""
    by_column = {names[index]: count for index, count in tally.by_column.items()}
    rows = RowsDiff(
        tally.old_rows, tally.new_rows, tally.added, tally.removed, tally.changed, by_column, tally.repeated_keys
    )
    is_same = not (rows.added or rows.removed or rows.changed)
    return rows, Samples((), (), ()) if is_same else _samples(tally, names, key, is_personal)


def _require_comparable(config: Config, against: str) -> None:
    """Raise unless the two environments differ, and are in one warehouse."""
    if against == config.environment:
        hint = "name the other one with --env, such as `--env dev`, or with --against"
        raise error(f"both sides of the diff are the environment {against}", hint=hint)
    if config.is_dbt_project:
        return
    try:
        own, other = (
            load_config(config.root, environment=name, variables=dict.fromkeys(config.variables)).connection
            for name in (config.environment, against)
        )
    except HeadwaterError as failure:
        raise error(f"cannot tell where {against} is: {failure.problems[0].message}", hint=_ONE_WAREHOUSE) from None
    is_overridden = own.name != config.connection.name
    if not is_overridden and (own.type, own.options) != (other.type, other.options):
        message = f"{config.environment} is on the connection `{own.name}`, and {against} on `{other.name}`"
        raise error(message, hint=_ONE_WAREHOUSE)


def as_environment(warehouse: WarehouseState, environment: str) -> WarehouseState:
    """Return the state as one environment sees it. Raise if there is nothing to compare."""
    known = warehouse.records.environments
    if environment not in known:
        hint = did_you_mean(environment, known) or f"build it with `headwater run --env {environment}`"
        raise error(f"there is no environment `{environment}`", hint=hint)
    return WarehouseState(warehouse.records, warehouse.inventory, environment)


def _key_indexes(node: Node, key: Sequence[str], shared: list[str], either: list[str]) -> list[int]:
    """Return the indexes of the key's columns among the shared ones. `a,b` is two, unless a column has that name."""
    indexes = ColumnMap({name: number for number, name in enumerate(shared)})
    found = []
    for name in (part.strip() for given in key for part in ([given] if given in either else given.split(","))):
        if (index := indexes.get(name)) is not None:
            found.append(index)
        elif name in spellings(either):
            hint = "give --key columns that both have"
            raise error(f"the key `{name}` of {node.name} is in only one of the environments", hint=hint)
        else:
            hint = did_you_mean(name, shared) or f"its columns are {', '.join(shared)}"
            raise error(f"{node.name} has no column `{name}`", hint=hint)
    return list(dict.fromkeys(found))


def _samples(tally: Tally, names: list[str], key: list[int], is_personal: Callable[[str], bool]) -> Samples:
    hidden = {number for number, name in enumerate(names) if is_personal(name)}

    def shown(values: dict[int, Any]) -> Values:
        return {
            names[index]: HIDDEN if index in hidden and value is not None else value for index, value in values.items()
        }

    return Samples(
        added=tuple(shown(dict(enumerate(row))) for row in tally.added_samples),
        removed=tuple(shown(dict(enumerate(row))) for row in tally.removed_samples),
        changed=tuple(
            ChangedRow(
                shown({index: row.new[index] for index in key}),
                shown(row.old),
                shown({index: row.new[index] for index in row.old}),
            )
            for row in tally.changed_samples
        ),
    )
