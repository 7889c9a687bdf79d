"""The tables that a statement writes."""

from __future__ import annotations

from sqlglot import exp

from headwater.sql.tables import table_names
from headwater.sql.text import TableName

_WRITES_ITS_SUBJECT = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Alter, exp.Analyze, exp.Copy)
_OBJECTS_WITH_ROWS = frozenset({"TABLE", "VIEW"})


def written_tables(tree: exp.Expr, sql: str, dialect: str) -> list[TableName] | None:
    """None when the statement may change something other than a table that it names, or it is not known what."""
    if isinstance(tree, exp.Query) and tree.find(exp.Anonymous) and not tree.args.get("into"):
        # How a function is called for what it does.
        return None
    targets: list[exp.Expr | None] = []
    for statement in (tree, *(cte.this for cte in tree.find_all(exp.CTE))):
        found = _targets(statement)
        if found is None:
            return None
        targets += found
    tables = [target.find(exp.Table) if target else None for target in targets]
    if not all(tables):
        return None
    spellings = {tuple(part.name.lower() for part in table.parts) for table in tables if table}
    return [name for name in table_names(tree, sql, dialect) if tuple(p.lower() for p in name.parts) in spellings]


def only_reads(tree: exp.Expr) -> bool:
    """Whether it is a query with no INTO and no CTE that writes."""
    statements = (tree, *(cte.this for cte in tree.find_all(exp.CTE)))
    return all(isinstance(each, exp.Query | exp.Values | exp.Pivot) for each in statements) and not tree.find(exp.Into)


def _targets(statement: exp.Expr) -> list[exp.Expr | None] | None:
    kind = str(statement.args.get("kind") or "").upper()
    if isinstance(statement, exp.Query | exp.Values):
        return [into.this] if (into := statement.args.get("into")) else []
    if isinstance(statement, exp.Analyze | exp.Drop) and statement.args.get("tables"):
        return list(statement.args["tables"]) if kind in {"", *_OBJECTS_WITH_ROWS} else None
    if isinstance(statement, _WRITES_ITS_SUBJECT):
        return [statement.this]
    if isinstance(statement, exp.TruncateTable):
        return list(statement.expressions)
    if isinstance(statement, exp.Create) and kind == "INDEX":
        return [statement.this.args.get("table")]
    if isinstance(statement, exp.Create | exp.Drop | exp.Comment) and kind in _OBJECTS_WITH_ROWS:
        return [statement.this]
    if isinstance(statement, exp.Grant | exp.Revoke):
        return [statement.args.get("securable")]
    return [] if isinstance(statement, exp.Set | exp.Transaction | exp.Commit) else None
