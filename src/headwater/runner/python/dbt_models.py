"""Runs a dbt Python model, `model(dbt, session)`, as dbt-duckdb does.

Its session is a DuckDB of its own in memory. That holds only the tables that it names, and not the warehouse.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from headwater.project.dbt.reading.calls import call_of
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.dbt.reading.project import Reading
from headwater.sql.quote import quote_identifier
from headwater.sql.scratch import own_database

if TYPE_CHECKING:
    import pyarrow


class _Config:
    def __init__(self, node: DbtNode) -> None:
        self._config = node.config

    def __call__(self, **_: Any) -> None:
        """Do nothing: the call was read with the file."""

    def get(self, key: str, default: Any = None) -> Any:
        return self._config.values.get(key, default)

    def meta_get(self, key: str, default: Any = None) -> Any:
        return self._config.mapping("meta").get(key, default)


class _This:
    def __init__(self, node: DbtNode) -> None:
        self.database, self.schema, self.identifier = node.table.database, node.table.schema, node.table.identifier

    def __repr__(self) -> str:
        return ".".join(quote_identifier(part, "duckdb") for part in (self.schema, self.identifier))


class _Dbt:
    def __init__(self, node: DbtNode, read: Callable[[str], Any], is_incremental: bool) -> None:
        self.config, self.this, self.is_incremental, self._read = _Config(node), _This(node), is_incremental, read

    def ref(self, *names: str, **version: Any) -> Any:
        return self._read(call_of("ref", names, version))

    def source(self, *names: str) -> Any:
        return self._read(call_of("source", names, {}))


def run_dbt_model(
    function: Callable[..., Any],
    node: DbtNode,
    reading: Reading,
    rows_of: Callable[[str], pyarrow.Table],
    own_rows: Callable[[], pyarrow.Table] | None,
) -> Any:
    """Return what the model gives. `own_rows` reads its stored table, if it is incremental and has one."""
    import pyarrow

    with own_database() as session:

        def read(call: str) -> Any:
            table = reading.find(call, node.package)
            assert table is not None
            return session.from_arrow(rows_of(table.name))

        dbt = _Dbt(node, read, own_rows is not None)
        if own_rows and "dbt.this" in node.template:
            session.execute(f"create schema if not exists {quote_identifier(node.table.schema, 'duckdb')}")
            session.register("headwater_stored", own_rows())
            session.execute(f"create view {dbt.this} as from headwater_stored")
        result = function(dbt, session)
        if type(result).__module__.startswith("pandas"):
            # DuckDB's reading of a data frame has no index, and other types than Arrow's.
            result = session.from_df(result)
        return result if result is None else pyarrow.table(result)
