"""Finds the values in a query's answer that a template may not use, since SQL is stored, shown and logged."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from headwater.compiler.rules.policy_flow import has_policy
from headwater.compiler.sources import schema_of
from headwater.graph.graph import Graph, Node
from headwater.graph.tags import TagFlow, declared_tags
from headwater.lineage.values import BaseColumn, TableSchema
from headwater.project.asking import Table
from headwater.project.templates.questions import Answer
from headwater.sql.columns import ColumnMap
from headwater.sql.text import SqlError

_CURE = "join that table in the SQL instead"


def without_personal_values(answer: Answer, sql: str, asker: Node, read: Mapping[Table, str], project: Graph) -> Answer:
    """Put in the place of each such value one that fails, with the reason, if the template uses it.

    `read` has the node that each name in the query means.
    """
    from jinja2 import StrictUndefined

    withheld = _withheld_columns(sql, answer.columns, asker, read, project) if answer.rows else {}
    instead = {place: StrictUndefined(hint=reason) for place, reason in withheld.items()}
    if not instead:
        return answer
    return Answer(answer.columns, [tuple(instead.get(*each) for each in enumerate(row)) for row in answer.rows])


def _withheld_columns(
    sql: str, columns: Sequence[str], asker: Node, read: Mapping[Table, str], project: Graph
) -> dict[int, str]:
    """Return why a column is withheld, by its place: it holds `pii`, or what a policy hides."""
    model = asker.model
    nodes = {table: project.nodes[name] for table, name in read.items() if name in project.nodes}
    bypassed = {name.lower() for name in (model.settings.bypasses_policies if model else ())}
    upstream = (project.nodes[name] for name in sorted(project.ancestors(node.name for node in nodes.values())))
    guarded = [n for n in upstream if n.model and has_policy(n.model.settings) and n.name.lower() not in bypassed]
    flow = TagFlow(project, "pii") if "pii" in declared_tags(project) else None
    if not guarded and not (flow and any(node.name in flow.carried for node in nodes.values())):
        return {}
    withheld = {}
    for place, origins in enumerate(_origins(sql, model.dialect if model else "", len(columns), nodes)):
        if tagged := next((each for origin in origins for each in (flow.carrying(origin) if flow else ())), None):
            why = f"{'.'.join(tagged)}, which is `pii`"
            withheld[place] = f"`{columns[place]}` comes from {why}, so it may not go into SQL: {_CURE}"
        elif table := _guarded_origin(origins, guarded, project):
            cure = f"{_CURE}, or add `bypasses_policies: [{table}]`"
            withheld[place] = (
                f"`{columns[place]}` holds what a policy of {table} hides, so it may not go into SQL: {cure}"
            )
    return withheld


def _origins(sql: str, dialect: str, count: int, nodes: Mapping[Table, Node]) -> list[Sequence[BaseColumn]]:
    """Return what each of a query's columns is made from. Where lineage cannot say, that is everything."""
    from headwater.lineage.query import trace_query
    from headwater.sql.parsing.parser import parse

    def schema(table: Table) -> TableSchema | None:
        return schema_of(nodes[table]) if table in nodes else None

    try:
        traced = trace_query(parse(sql, dialect)[0], sql, dialect, schema).columns if dialect else ()
    except SqlError:
        traced = ()
    if len(traced) == count and all(column.name != "*" for column in traced):
        return [column.origins for column in traced]
    return [[(node.name, "*") for node in nodes.values()]] * count


def _guarded_origin(origins: Sequence[BaseColumn], guarded: Sequence[Node], project: Graph) -> str | None:
    """Return a table whose masked column, or whose rows behind a policy, these columns are made from."""
    settings = {node.name: node.model.settings for node in guarded if node.model}
    waiting = [origin for origin in origins if origin[0] in project.nodes]
    for table, name in waiting:
        if own := settings.get(table):
            masked = ColumnMap({key: True for key, column in own.columns.items() if column.policy is not None})
            if own.row_policies or name == "*" or name in masked:
                return table
        columns = [each for each in project.nodes[table].columns if name == "*" or each.name in (name, "*")]
        further = {origin for column in columns for origin in column.origins if origin[0] in project.nodes}
        waiting += sorted(further.difference(waiting))
    return None
