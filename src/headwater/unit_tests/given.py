"""Reads the rows that a test gives, and holds them against the tables that its model reads."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec import Struct

from headwater.compiler.model_sql import no_rows
from headwater.engines.protocol import Session
from headwater.errors import did_you_mean, error
from headwater.graph.columns import UNKNOWN, columns_read
from headwater.graph.graph import Graph, Node
from headwater.project.model import THIS
from headwater.project.settings import fields as nodes
from headwater.project.settings.fields import Faults
from headwater.project.unit_tests import Row, UnitTest
from headwater.sql.columns import spellings
from headwater.sql.types import family
from headwater.unit_tests.cells import TEXT, as_shown, as_written, cell_sql, guessed_type
from headwater.unit_tests.column_types import Types


class GivenTable(Struct, frozen=True):
    """One table of a test, with its rows and the types of its columns."""

    rows: Sequence[Row]
    types: Types
    second_guesses: dict[str, str]
    """For a column whose type is a guess, the one to try if the query will not take it."""

    def sql(self, session: Session) -> str:
        if not self.rows:
            return no_rows(self.types, session.quote)
        items = (
            ", ".join(cell_sql(session, row.get(name.lower()), type_) for name, type_ in self._typed()) or "NULL"
            for row in self.rows
        )
        places = {name: f"c{index}" for index, (name, _) in enumerate(self._typed())}
        columns = ", ".join(f"{places.get(name, 'NULL')} AS {session.quote(name)}" for name in self.types) or "NULL"
        values = ", ".join(f"({each})" for each in items)
        return f"SELECT {columns} FROM (VALUES {values}) AS given ({', '.join(places.values()) or 'c0'})"

    def _typed(self) -> list[tuple[str, str]]:
        return [(name, type_) for name, type_ in self.types.items() if type_]


def rows_by_table(graph: Graph, node: Node, test: UnitTest) -> dict[str, Sequence[Row]]:
    """Return a test's given rows by the node's name, or under `THIS` for the model's own table."""
    faults, tables, found = Faults(), _may_be_given(graph, node), dict[str, Sequence[Row]]()
    for entry, rows in test.given:
        with faults.gathered():
            name = _table_named(entry, node, tables)
            if name in found:
                raise error(f"`{entry.key}` is given twice", entry.key_position, "put its rows in one list")
            found[name] = rows
    faults.raise_any()
    return found


def given_table(session: Session, node: Node, rows: Sequence[Row], known: Types, readers: Iterable[Node]) -> GivenTable:
    """Make a table with every column that the node has. If those are not known, with all that are given or read."""
    types, faults, second_guesses = dict(known), Faults(), {}
    if node.column(UNKNOWN):
        read = (name for reader in readers for name in sorted(columns_read(reader).get(node.name, ())))
        for name in (*(cell.key for row in rows for cell in row.values()), *read):
            if name != UNKNOWN and name.lower() not in map(str.lower, types):
                types[name] = None
    require_columns(node.name, rows, list(types))
    given: list[tuple[str, nodes.YamlNode]] = []
    for name, type_ in types.items():
        cells = [cell for row in rows if (cell := row.get(name.lower())) and cell.value is not None]
        if type_ is None:
            type_ = types[name] = guessed_type(cells)
            if type_ is None or family(type_) == "time":
                second_guesses[name] = TEXT if type_ else "TIMESTAMP"
        given += [(name, cell) for cell in cells]
    texts = as_shown(session, [(cell, types[name] or TEXT) for name, cell in given])
    for (name, cell), shown in zip(given, texts, strict=True):
        if shown is None:
            message = f"{node.name}.{name} is {types[name]}, which cannot hold `{as_written(cell)[:60]}`"
            faults.add(message, cell.position, "change the value, or declare another `type` for the column")
    faults.raise_any()
    return GivenTable(rows, types, second_guesses)


def require_columns(table: str, rows: Iterable[Row], names: list[str]) -> None:
    """Raise if a row names a column that the table does not have."""
    faults, folded = Faults(), spellings(names)
    unknown = {name: cell for row in reversed(list(rows)) for name, cell in row.items() if name not in folded}
    for cell in unknown.values():
        hint = did_you_mean(cell.key, names) or f"its columns are {', '.join(names)}"
        faults.add(f"{table} has no column `{cell.key}`", cell.key_position, hint)
    faults.raise_any()


def _may_be_given(graph: Graph, node: Node) -> list[str]:
    """Return the tables that a test may give: the model's parents, and those of an ephemeral parent."""
    tables = list(node.parents)
    for name in tables:
        if graph.nodes[name].materialized in ("ephemeral", "function"):
            tables += [parent for parent in graph.nodes[name].parents if parent not in tables]
    return [name for name in tables if graph.nodes[name].materialized != "function"]


def _table_named(entry: nodes.YamlNode, node: Node, tables: list[str]) -> str:
    written = entry.key.lower()
    if written in ("this", node.name.lower()):
        if node.model and {"this", "is_incremental"} & set(node.model.run_values):
            return THIS
        raise error(f"{node.name} does not read its own table", entry.key_position, "leave it out")
    fitting = [name for name in tables if name.lower() == written]
    fitting = fitting or [name for name in tables if name.lower().endswith(f".{written}")]
    if len(fitting) > 1:
        options = " or ".join(f"`{name}`" for name in fitting)
        raise error(f"`{entry.key}` could mean {len(fitting)} tables", entry.key_position, f"write {options}")
    if not fitting:
        spellings = tables if "." in written else [name.rpartition(".")[2] for name in tables]
        hint = did_you_mean(written, spellings) or f"it reads {', '.join(tables) or 'no table'}"
        raise error(f"{node.name} does not read `{entry.key}`", entry.key_position, hint)
    return fitting[0]
