"""Shows a template the `information_schema` that its environment will have once the run has published.

The engine's own lists the stored objects and every environment's views, and lacks what is built but not published. So
a query reads a copy in which those are left out, and each model stands once, under its plain name.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Mapping

from headwater.engines.protocol import Session
from headwater.graph.graph import Graph, Node
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.asking import Table
from headwater.runner.asking import Locate
from headwater.runner.publish.cleanup import own_objects
from headwater.sql.names import Relation
from headwater.warehouse.state.format import SCHEMA

_LISTS = (("information_schema", "tables"), ("information_schema", "columns"))
_CONDITION = r"""\b{}["`)\s]*(=|i?like\b|in\b)\s*(?:(?:lower|upper)\s*)?\(?\s*('[^']*'(?:\s*,\s*'[^']*')*)"""


def as_published(
    table: Table,
    sql: str,
    session: Session,
    asker: Node,
    graph: Graph,
    found: WarehouseState,
    locate: Locate,
    waiting: Container[str],
) -> str | None:
    """Return what a query reads in place of one of the engine's lists. None for any other table.

    The models that its conditions pick are waited for. Any others are as they were published.
    """
    if tuple(part.lower() for part in table[-2:]) not in _LISTS:
        return None
    schema_test, name_test = (_test_of(column, sql) for column in ("table_schema", "table_name"))
    below, stored = graph.descendants([asker.name]), dict[tuple[str, str], Relation]()
    for node in graph.nodes.values():
        model = node.model
        if not (model and model.settings.is_published) or node.materialized in ("script", "function"):
            continue
        verdicts = [test(name) for test, name in ((schema_test, model.schema), (name_test, model.table)) if test]
        # Two templates that each list their own schema cannot both come first.
        is_picked = (
            verdicts
            and all(verdicts)
            and (node.name not in waiting or (name_test and name_test(model.table) == "named"))
        )
        if node.name in below or node.stored_at != asker.runs_at:
            continue
        version, located = found.readable(node.name), locate((model.schema, model.table)) if is_picked else None
        if isinstance(at := located[1] if located else version and version.relation, Relation):
            stored[model.schema, model.table] = at
    return _listing(session, ".".join(table[-2:]).lower(), stored, found)


def _test_of(column: str, sql: str) -> Callable[[str], str] | None:
    """Return a test of whether a query's conditions on a column have a name `named` or `matched`. None for none."""
    conditions = [
        (operator.lower().endswith("like") and "%" in text, text)
        for operator, texts in re.findall(_CONDITION.format(column), sql, re.IGNORECASE)
        for text in re.findall("'([^']*)'", texts)
    ]
    named = {text.lower() for is_pattern, text in conditions if not is_pattern}
    patterns = [re.escape(text).replace("%", ".*").replace("_", ".") for is_pattern, text in conditions if is_pattern]

    def test(name: str) -> str:
        is_matched = any(re.fullmatch(pattern, name, re.IGNORECASE) for pattern in patterns)
        return "named" if name.lower() in named else "matched" * is_matched

    return test if conditions else None


def _listing(session: Session, name: str, stored: Mapping[tuple[str, str], Relation], found: WarehouseState) -> str:
    literal, columns = session.literal, [column.name for column in session.describe(f"SELECT * FROM {name}")]
    whole = "lower(t.table_schema || '.' || t.table_name)"
    hidden = {f"{each.schema}.{each.name}".lower() for each in own_objects(found.records)}
    hidden.update(f"{schema}.{table}".lower() for schema, table in stored)
    others = f"lower(substr(t.table_schema || '__', 1, {len(SCHEMA) + 2})) <> {literal(f'{SCHEMA}__')}"
    others += f" AND {whole} NOT IN ({', '.join(map(literal, sorted(hidden)))})" if hidden else ""
    parts = [f"SELECT * FROM {name} AS t WHERE {others}"]
    if stored:
        rows = (
            f"({', '.join(map(literal, (f'{at.schema}.{at.name}'.lower(), *map(session.stored_name, shown))))})"
            for shown, at in stored.items()
        )
        items = (
            f"{'m' if column.lower() in ('table_schema', 'table_name') else 't'}.{session.quote(column)}"
            for column in columns
        )
        models = f"(VALUES {', '.join(rows)}) AS m (stored_as, table_schema, table_name)"
        parts.append(f"SELECT {', '.join(items)} FROM {name} AS t JOIN {models} ON {whole} = m.stored_as")
    return f"({' UNION ALL '.join(parts)})"
